"""Fault injection. A profiler hook interrupts a worker at a chosen point of its unmodified code."""

import os
import resource
import signal
import sys
import threading

from streamenc.kafka.checkpoints import CheckpointStore
from streamenc.kafka.shard import Shard
from streamenc.state import files

# A step is the call or the return of a function that changes the disk or the broker.
_STEP_CALLERS = {
    Shard.commit_checkpoint.__code__,
    CheckpointStore.delete_superseded.__code__,
    files.replace_atomically.__wrapped__.__code__,
}
_STEP_FUNCTIONS = {
    "write_bytes",
    "replace",
    "commit_offsets",
    "mark_committed",
    "delete_superseded",
    "unlink",
}
_TRANSACTION_FUNCTIONS = {"send_offsets_to_transaction", "commit_transaction"}


def _is_step(frame):
    name = frame.f_code.co_name
    return name in _TRANSACTION_FUNCTIONS or (
        name in _STEP_FUNCTIONS and frame.f_back.f_code in _STEP_CALLERS
    )


def _install_hook(hook):
    threading.setprofile(hook)
    sys.setprofile(hook)


def kill_at_step(step_index):
    """Kill this process at a step of its first checkpoint with records, or exit with 0 after it."""
    remaining_steps, is_armed = step_index, False

    def handle_event(frame, event, _):
        nonlocal remaining_steps, is_armed
        if event not in ("call", "return"):
            return
        if frame.f_code is Shard.commit_checkpoint.__code__:
            if is_armed:
                os._exit(0)
            is_armed = bool(frame.f_locals["self"].counts)
        elif is_armed and _is_step(frame):
            remaining_steps -= 1
            if remaining_steps < 0:
                os.kill(os.getpid(), signal.SIGKILL)

    _install_hook(handle_event)


def suspend_before(function_name):
    """Suspend this process at the first call of `function_name` after it has processed a record."""
    is_armed = was_suspended = False

    def handle_event(frame, event, _):
        nonlocal is_armed, was_suspended
        is_armed |= frame.f_code is Shard.process_message.__code__
        is_match = event == "call" and frame.f_code.co_name == function_name
        if is_armed and is_match and not was_suspended:
            was_suspended = True
            # The signal must go to this thread. Otherwise it could run on until another handles it.
            signal.raise_signal(signal.SIGSTOP)

    _install_hook(handle_event)


def limit_file_size(max_bytes):
    """Make writes beyond `max_bytes` fail after a partial write, as on a full disk."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, max_bytes))
