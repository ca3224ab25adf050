"""The effect of one event, label or timeout on a join's state and pipeline."""

import math
import sys
from collections.abc import Callable

import mmh3

from streamenc.core.labels import normalize_label
from streamenc.core.signals import call_with_signals_deferred
from streamenc.core.types import Record, State, Value
from streamenc.joining.state import ANONYMOUS_PREFIX, JoinState
from streamenc.joining.steps import StagedPipeline
from streamenc.state.values import from_plain


class JoinProcessor:
    """The rules of a join. The caller locks, and passes valid keys, epoch seconds and labels.

    Attributes:
        deferred_update: What a columnar replay has yet to write to `state`. Call
            `materialize_state` before any other use of the processor.
    """

    def __init__(
        self,
        pipeline: StagedPipeline,
        timeout: float,
        default: Value,
        max_pending: int,
        is_eager: bool,
    ) -> None:
        self.pipeline, self.state = pipeline, JoinState(max_pending)
        self.timeout, self.default, self.is_eager = timeout, default, is_eager
        self.deferred_update: Callable[[JoinState], None] | None = None

    def materialize_state(self) -> JoinState:
        """Apply any deferred update, and return the state."""
        if self.deferred_update is not None:
            call_with_signals_deferred(self._apply_update, self.deferred_update)
        return self.state

    def _apply_update(self, update: Callable[[JoinState], None]) -> None:
        self.deferred_update = None
        update(self.state)

    # Single actions

    def serve_event(self, key: str, x: Value, time: float) -> Record:
        """Encode an event. It becomes pending unless it is a repeat or is not sampled."""
        state = self.state
        is_known = key in state.pending or key in state.finished_keys
        if is_known and time > state.get_deadline(key):
            self.pipeline.check_event(x)
            self._reuse_key(key, time)
            is_known = False
        if is_known and key in state.pending:
            state.increment_count("repeats")
            return dict(state.get_records(key)[0])
        records = self.pipeline.serve_event(x, learn=not is_known)
        if is_known:
            state.increment_count("repeats")
        elif weight := 1 if len(state.pending) < state.max_pending else self._sample_event():
            state.add_pending(key, time + self.timeout, records, weight)
            if key in state.early_labels:
                state.labels[key] = state.early_labels.pop(key)
            if self.is_eager:
                self.pipeline.learn_label(records[1:], state.labels.get(key, self.default), weight)
        else:
            state.early_labels.pop(key, None)
            state.mark_finished(key, time + self.timeout)
        state.served_count += 1
        features: Record = records[0]
        return features

    def _reuse_key(self, key: str, time: float) -> None:
        """Forget the earlier event of `key`, for a new event at `time`, after its deadline."""
        state = self.state
        if key in state.pending:
            deadline = state.get_deadline(key)
            for label_time, _, _, y in sorted(state.cancel_scheduled_labels(key)):
                if label_time <= deadline:
                    self.apply_label(key, y)
            self._expire_event(key)
        state.finished_keys.pop(key, None)
        label_time, y = state.late_labels.pop(key, (-math.inf, None))
        if label_time >= time:  # the label is the new event's, and arrived before it
            state.increment_count("late", -1)
            state.add_early_label(key, y)

    def _sample_event(self) -> int:
        """Skip a new event or the lightest pending one. Return the new one's weight, or 0.

        This is Unbiased Space Saving (Ting, 2018). One of the two is kept, with probability
        proportional to its weight, and gets the sum of their weights. So every event's expected
        weight is 1, whatever its label. The random number is a hash of the event's index.
        """
        state = self.state
        key = state.find_lightest()
        weight, y = state.weights.get(key, 1), state.labels.get(key, self.default)
        step_inputs = state.get_records(key)[1:] if self.is_eager else []
        state.increment_count("skipped")
        if mmh3.hash(str(state.served_count), signed=False) % (weight + 1):
            state.weights[key] = weight + 1
            self.pipeline.learn_label(step_inputs, y)
            return 0
        state.remove_pending(key)
        self.pipeline.unlearn_label(step_inputs, y, weight)
        return weight + 1

    def apply_label(self, key: str, y: Value, time: float = -math.inf) -> None:
        """Store a label. If eager, also replace the label that its event was learned with."""
        state = self.state
        if key in state.finished_keys:
            state.increment_count("late")
            if time > state.finished_keys[key]:
                state.add_late_label(key, time, y)
            return
        labels = state.labels if key in state.pending else state.early_labels
        previous_label = labels.get(key, self.default)
        is_unchanged = is_same_label(previous_label, y)
        if key in labels:
            state.increment_count("repeats" if is_unchanged else "corrected")
        if key not in state.pending:
            state.add_early_label(key, y)
            return
        if self.is_eager and not is_unchanged:
            step_inputs, weight = state.get_records(key)[1:], state.weights.get(key, 1)
            self.pipeline.unlearn_label(step_inputs, previous_label, weight)
            self.pipeline.learn_label(step_inputs, y, weight)
        state.labels[key] = y

    def apply_live_label(self, key: str, y: Value, time: float = -math.inf) -> None:
        """Apply a label that supersedes any that a replay scheduled for the same event."""
        if self.state.scheduled_labels:
            self.state.cancel_scheduled_labels(key)
        self.apply_label(key, y, time)

    def apply_scheduled_label(self) -> None:
        """Apply the earliest scheduled label."""
        time, _, key, y = self.state.pop_scheduled_label()
        self.apply_replayed_label(key, y, time, is_served=True)

    def apply_replayed_label(self, key: str, y: Value, time: float, is_served: bool) -> None:
        """Apply a label from a history, whose event may be anonymous and so never `finished`."""
        if is_served and key.startswith(ANONYMOUS_PREFIX) and key not in self.state.pending:
            self.state.increment_count("late")
        else:
            self.apply_label(key, y, time)

    def expire_oldest(self) -> None:
        """Release and learn the pending event with the earliest deadline."""
        self._expire_event(self.state.deadlines[0][2])

    def _expire_event(self, key: str) -> None:
        state = self.state
        features, *step_inputs = state.get_records(key)
        state.increment_count("labelled" if key in state.labels else "defaulted")
        y, weight = state.labels.get(key, self.default), state.weights.get(key, 1)
        state.remove_pending(key)
        state.released.append((features, y))
        if not self.is_eager:
            self.pipeline.learn_label(step_inputs, y, weight)
        self.pipeline.train_model(features, y)

    # Online scheduling. `action_log` computes the same order for a whole history.

    def has_due_actions(self, now: float) -> bool:
        heaps = self.state.deadlines, self.state.scheduled_labels
        return any(heap and heap[0][0] <= now for heap in heaps)

    def run_due_actions(
        self, now: float, includes_now: bool = True, max_actions: int = sys.maxsize
    ) -> None:
        """Apply the scheduled labels and timeouts up to `now`, in time order, labels first.

        Pass `includes_now=False` while more labels may arrive with the timestamp `now`.
        """
        state = self.state
        for _ in range(max_actions):
            deadline = state.deadlines[0][0] if state.deadlines else math.inf
            label_time = state.scheduled_labels[0][0] if state.scheduled_labels else math.inf
            time = label_time if label_time <= deadline else deadline
            if time > now or (time == now and not includes_now):
                return
            if label_time <= deadline:
                self.apply_scheduled_label()
            else:
                self.expire_oldest()

    def observe_time(self, time: float) -> float:
        """Update the watermark, and return the time up to which actions are due."""
        return self.state.watermark.observe_time(time, self.state.served_count)

    def serve_and_observe(self, key: str, x: Value, time: float) -> Record:
        """Serve an event and update the watermark, without running the due actions."""
        features = self.serve_event(key, x, time)
        self.observe_time(time)
        return features

    def process_message(self, key: str, time: float, x: Value, y: Value) -> Record | None:
        """Run the due actions, then apply the label `y` and serve the event `x`, unless None."""
        self.run_due_actions(self.observe_time(time), includes_now=x is not None)
        if y is not None:
            if x is not None and time > self.state.get_deadline(key):
                self._reuse_key(key, time)
            self.apply_live_label(key, y, time)
        return None if x is None else self.serve_event(key, x, time)

    def process_anonymous_event(
        self, time: float, label_time: float | None, x: Value, y: Value
    ) -> Record:
        """Process an event that has no id, and schedule its label `y`, unless None."""
        state, deadline = self.state, time + self.timeout
        key = f"{ANONYMOUS_PREFIX}{state.served_count}"
        label_time = deadline if label_time is None else label_time
        self.run_due_actions(self.observe_time(time))
        if y is not None and label_time <= time:
            self.apply_label(key, y)
        features = self.serve_event(key, x, time)
        if y is not None and label_time > time:
            if label_time <= deadline and key in state.pending:
                state.schedule_label(label_time, key, y)
            else:
                state.increment_count("late")
        return features

    # Rollback (the `Restorable` protocol) and loading

    def export_state(self) -> JoinState:
        """Return the state and continue on a copy, so that a caller's `counts` stays unchanged."""
        snapshot = self.materialize_state()
        self.state = snapshot.copy()
        return snapshot

    def restore_state(self, state: JoinState, /) -> None:
        self.state, self.deferred_update = state, None
        self.pipeline.set_hidden_fields(state.hidden_fields)

    def load_document(self, document: State) -> None:
        """Replace the state by a stored one, in the current format.

        A migration has no pipeline and no packer, so it may add two optional entries:

        - `unlearned_events`: (key, deadline, record, features) of pending events that no step has
          learned. The unsupervised steps learn them now, and they update the watermark.
        - `unpacked_examples`: (features, label) of released training examples.
        """
        state = JoinState.from_document(document, self.state.max_pending, self.timeout)
        for key, deadline, x, features in document.get("unlearned_events", ()):
            if key in state.pending:
                raise ValueError(f"the pending event {key!r} is listed twice")
            step_inputs = self.pipeline.serve_event(from_plain(x))[1:]
            state.add_pending(str(key), float(deadline), [dict(from_plain(features)), *step_inputs])
            state.watermark.observe_time(deadline - self.timeout, served_count=0)
        for features, y in from_plain(document.get("unpacked_examples", [])):
            state.released.append((dict(features), y))
        self.restore_state(state)


def is_same_label(first: Value, second: Value) -> bool:
    if type(first) is type(second) is int:
        return first == second
    return normalize_label(first) == normalize_label(second)
