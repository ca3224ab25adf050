"""The schedule of a replay: a time-ordered log of actions, which either executor runs.

Each step of the log applies a union of these flags to one event, with one label:

                         By default      With `eager`
    An event is served   EMIT            EMIT | LEARN
    Its label arrives    LABEL           LABEL, or to correct it: UNLEARN, then LABEL | LEARN
    It expires           EXPIRE | LEARN  EXPIRE

`EMIT`, `LEARN` and `UNLEARN` act on the supervised stages, and assume that every event becomes
pending. The column executor runs them. `EMIT`, `LABEL` and `EXPIRE` act on the `JoinState`. The
record executor passes them to the `JoinProcessor`, which also handles repeats and skipped events.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamenc.core.column_executor import EMIT, LEARN, UNLEARN
from streamenc.joining.history import History, Indices, Times
from streamenc.joining.processor import JoinProcessor, is_same_label
from streamenc.joining.state import JoinState

LABEL = 8
EXPIRE = 16
ENCODER_ACTIONS = EMIT | LEARN | UNLEARN

# The event index of a step for an entry that was in one of the state's heaps before the replay.
# Such steps are in the order of their heap.
CARRIED_OVER = -1


class ActionLog(NamedTuple):
    """The actions of each step, its event index, and its index in `History.labels.values`."""

    actions: NDArray[np.uint8]
    events: Indices
    label_indices: Indices


class _TimedSteps(NamedTuple):
    """Steps of one kind, before they are merged into the log. They need not be sorted."""

    times: Times
    log: ActionLog


class Scheduler:
    """Computes when each event of a history is served, labelled and expired.

    Attributes:
        expired_count: How many events expire during the replay. They are the first ones.
        is_labelled: Whether each event's label arrives by its deadline, and during the replay.
        final_label_indices: The label of each event at its deadline, or at the end of the replay.
    """

    def __init__(self, history: History, processor: JoinProcessor) -> None:
        self.history, self._is_eager, self._default = history, processor.is_eager, processor.default
        due_count = int(np.searchsorted(history.deadlines, history.end_time, "right"))
        self.expired_count = min(due_count, max(history.event_count - 1, 0))
        self.is_labelled = history.label_times <= np.minimum(history.deadlines, history.end_time)
        self.final_label_indices = np.where(
            self.is_labelled, history.labels.indices, history.default_index
        )

    def exceeds_capacity(self, max_pending: int) -> bool:
        """Return whether more than `max_pending` of the history's events are ever pending."""
        history = self.history
        return bool((history.deadlines[:-max_pending] > history.watermarks[max_pending:]).any())

    def build_log(self, state: JoinState, encoder_steps_only: bool = False) -> ActionLog:
        """Return the log of a replay that starts from `state`.

        With `encoder_steps_only`, omit the history's steps that have no `ENCODER_ACTIONS`. That
        avoids sorting every label by time.
        """
        history, events = self.history, np.arange(self.history.event_count, dtype=np.intc)
        serve_labels, is_correction = self.final_label_indices, np.zeros(len(events), bool)
        if self._is_eager:
            is_correction = self._find_corrections()
            serve_labels = np.where(is_correction, history.default_index, serve_labels)
        has_label = is_correction if encoder_steps_only else history.label_times <= history.end_time
        expired_count = 0 if encoder_steps_only and self._is_eager else self.expired_count

        serves = _make_log(EMIT | LEARN if self._is_eager else EMIT, events, serve_labels)
        expiries = _make_log(
            EXPIRE if self._is_eager else EXPIRE | LEARN,
            events[:expired_count],
            self.final_label_indices[:expired_count],
        )
        # At one timestamp the steps run in this order, and the events are served last.
        steps_by_priority = [
            self._carry_over(LABEL, [entry[0] for entry in state.scheduled_labels]),
            self._schedule_labels(events[has_label], is_correction),
            self._carry_over(EXPIRE, [entry[0] for entry in state.deadlines]),
            _TimedSteps(history.deadlines[:expired_count], expiries),
        ]
        return _merge_steps(steps_by_priority, _TimedSteps(history.watermarks, serves))

    def store_future_labels(self, state: JoinState) -> None:
        """Schedule in `state` the labels that are due after the replay.

        Those that will only be counted as late are stored while there are fewer than `max_pending`.
        """
        history, times = self.history, self.history.label_times
        events = np.flatnonzero((times > history.end_time) & np.isfinite(times))
        keys, labels = history.make_keys(events), history.labels.take_rows(events).to_list()
        for time, key, y in zip(times[events].tolist(), keys, labels, strict=True):
            is_on_time = key in state.pending and time <= state.get_deadline(key)
            if is_on_time or len(state.scheduled_labels) < state.max_pending:
                state.schedule_label(time, key, y)

    def _find_corrections(self) -> NDArray[np.bool_]:
        """Return whether each event is learned with the default, and later gets another label."""
        history = self.history
        labels = history.labels.get_value_list()
        differs = np.array([not is_same_label(y, self._default) for y in labels], np.bool_)
        return differs[self.final_label_indices] & (history.label_times > history.times)

    def _schedule_labels(self, events: Indices, is_correction: NDArray[np.bool_]) -> _TimedSteps:
        """Return a step for the label of each of `events`, after an `UNLEARN` if it corrects."""
        history = self.history
        events = events.repeat(1 + is_correction[events])
        log = _make_log(LABEL, events, history.labels.indices[events])
        retractions, relearnings = np.flatnonzero(is_correction[events]).reshape(-1, 2).T
        log.actions[retractions], log.label_indices[retractions] = UNLEARN, history.default_index
        log.actions[relearnings] = LABEL | LEARN
        return _TimedSteps(history.label_times[events], log)

    def _carry_over(self, actions: int, heap_times: list[float]) -> _TimedSteps:
        """Return a step for each entry of one of the state's heaps that is due in the replay."""
        times = np.array(heap_times, float)
        times = times[times <= self.history.end_time]
        events = np.full(len(times), CARRIED_OVER, np.intc)
        label_indices = np.full(len(times), self.history.default_index, np.intc)
        return _TimedSteps(times, _make_log(actions, events, label_indices))


def _make_log(actions: int, events: Indices, label_indices: Indices) -> ActionLog:
    action_array = np.full(len(events), actions, np.uint8)
    return ActionLog(action_array, events, label_indices.astype(np.intc, copy=False))


def _merge_steps(steps_by_priority: list[_TimedSteps], serves: _TimedSteps) -> ActionLog:
    """Sort all steps by time, then by priority, then by their present order. `serves` is sorted."""
    logs = [steps.log for steps in steps_by_priority]
    others = ActionLog._make(map(np.concatenate, zip(*logs, strict=True)))
    # The stable sort merges runs that are already sorted in linear time.
    times = np.concatenate([steps.times for steps in [*steps_by_priority, serves]])
    order = times.argsort(kind="stable")
    positions = np.flatnonzero(order < len(others.events))
    other_order = order[positions]
    others = ActionLog._make(array[other_order] for array in others)

    # With a timeout of 0, an event's deadline ties with its time. It must still be served first.
    min_served_counts = np.where(others.actions & EXPIRE, others.events + 1, 0)
    positions = np.maximum(positions, min_served_counts + np.arange(len(positions)))

    is_serve = np.ones(len(times), bool)
    is_serve[positions] = False
    log = ActionLog._make(np.empty(len(times), array.dtype) for array in others)
    for merged, other_values, serve_values in zip(log, others, serves.log, strict=True):
        merged[positions], merged[is_serve] = other_values, serve_values
    return log
