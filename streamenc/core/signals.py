"""Deferral of signal handlers, so that Ctrl-C cannot interrupt a state update."""

# `signal` wraps `_signal` in enum conversions, at ten times the cost.
import _signal  # type: ignore[import-not-found]
import ctypes
import functools
import itertools
import sys
import threading
from collections.abc import Callable
from types import FrameType

_SIGNALS = list(_signal.valid_signals())
_SIGACTION_SIZE = 512  # at least `sizeof(struct sigaction)` on every platform
_get_c_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))
_is_deferring = False
# The address of the C function through which the interpreter receives signals, once it is known.
_interpreter_c_handler = -1


def call_with_signals_deferred[**Arguments, Result](
    function: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Result:
    """Call `function`, and run the handlers of any signals received meanwhile afterwards."""
    global _is_deferring
    # Python runs signal handlers only on the main thread.
    if _is_deferring or threading.current_thread() is not threading.main_thread():
        return function(*args, **kwargs)
    has_handler = map(callable, map(_signal.getsignal, _SIGNALS))
    handlers = {
        signal_number: _signal.getsignal(signal_number)
        for signal_number in itertools.compress(_SIGNALS, has_handler)
    }
    pending_signals: dict[int, FrameType | None] = {}
    is_done = False

    def defer_signal(signal_number: int, frame: FrameType | None) -> None:
        if is_done:  # another signal interrupted the loop that restores the handlers
            _set_python_handler(signal_number, handlers[signal_number])
            handlers[signal_number](signal_number, frame)
        else:
            pending_signals[signal_number] = frame

    try:
        for signal_number in handlers:
            _set_python_handler(signal_number, defer_signal)
        _is_deferring = True
        return function(*args, **kwargs)
    finally:
        _is_deferring, is_done = False, True
        for signal_number, handler in handlers.items():
            _set_python_handler(signal_number, handler)
        for signal_number, frame in pending_signals.items():
            handlers[signal_number](signal_number, frame)


def _set_python_handler(
    signal_number: int, handler: Callable[[int, FrameType | None], object]
) -> None:
    """Set the Python handler, and keep any C handler that a library such as polars installed.

    `signal.signal` also installs the interpreter's C handler, and `signal.getsignal` cannot see
    the one that it replaces.
    """
    global _interpreter_c_handler
    if _get_c_handler(signal_number) == _interpreter_c_handler:
        _signal.signal(signal_number, handler)
        return
    restore_c_handler = _save_c_handler(signal_number)
    try:
        _signal.signal(signal_number, handler)
        _interpreter_c_handler = _get_c_handler(signal_number)
    finally:
        restore_c_handler()


def _save_c_handler(signal_number: int) -> Callable[[], object]:
    """Return a function that restores it. That runs no bytecode, so it cannot be interrupted."""
    if sys.platform == "win32":
        address = ctypes.c_void_p(_get_c_handler(signal_number))
        return functools.partial(ctypes.pythonapi.PyOS_setsig, signal_number, address)
    action = ctypes.create_string_buffer(_SIGACTION_SIZE)
    ctypes.pythonapi.sigaction(signal_number, None, action)
    return functools.partial(ctypes.pythonapi.sigaction, signal_number, action, None)
