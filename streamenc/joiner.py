"""The public class that joins late labels with their events. `joining` implements it."""

import copy
import warnings
from collections.abc import Callable
from typing import NamedTuple, Self

from streamenc.compose.documents import build_document
from streamenc.compose.reconfiguration import inherit_state
from streamenc.core.errors import StreamWarning
from streamenc.core.locks import Lock
from streamenc.core.names import InputName
from streamenc.core.signals import call_with_signals_deferred
from streamenc.core.times import is_missing, to_epoch_seconds
from streamenc.core.types import Data, Estimator, Record, State, Value
from streamenc.encoders import validation
from streamenc.joining.dates import parse_label_time
from streamenc.joining.processor import JoinProcessor
from streamenc.joining.state import ANONYMOUS_PREFIX, JoinState, TrainingExample, make_event_key
from streamenc.joining.steps import StagedPipeline
from streamenc.state import files
from streamenc.state.migrations.joiner import migrate_joiner_state
from streamenc.state.values import from_plain, to_plain
lazy from streamenc.joining.replay import replay_frame

# `release` defers a signal for at most this many timeouts and labels.
_CHUNK_ACTIONS = 1000


class Taken(NamedTuple):
    """An event's `features`, or None for a label, and the training examples `released` first."""

    features: Record | None
    released: list[TrainingExample]


class LabelJoiner:
    """Encodes events on arrival, and keeps each one pending for `timeout`, to join its label.

    Unsupervised parts learn an event when it is served. Supervised parts learn it when it expires,
    even if its label arrived earlier: frauds and clicks are reported sooner than their absence is
    known, so learning only the labels that have arrived would inflate every rate.

    >>> import streamenc as se
    >>> joiner = se.LabelJoiner(se.TargetEncoder("ad"), timeout="1m", default=0)
    >>> for event_id, at in ("a", 0), ("b", 10):
    ...     features = joiner.serve(event_id, {"ad": "shoes"}, at)
    >>> joiner.label("b", 1)
    >>> joiner.release(now=70)
    [({'ad:mean': 0.0}, 0), ({'ad:mean': 0.0}, 1)]
    >>> joiner.encoder.transform_one({"ad": "shoes"})
    {'ad:mean': 0.5}

    Args:
        encoder: An encoder, or a river pipeline or union. If a pipeline ends in a model, the model
            learns each event when it expires, with its point-in-time features.
        timeout: How long an event is pending: a timedelta, seconds, or text such as `"7d"`.
        default: The label of an event that expires without one.
        max_pending: The maximum number of pending events. Beyond it, a uniform sample stays
            pending, and supervised encoders weight each event by the number that it represents.
            It also limits the stored early labels and finished ids.
        eager: Learn each event at once with `default`, and correct it when its label arrives.

    Attributes:
        model: The model that ends the pipeline, or None. Pass it the features to predict.
        lock: Held by every method. Hold it to predict while another thread updates the joiner.

    Raises:
        ValueError: A parameter is invalid; a supervised part cannot unlearn, with `eager`; or its
            window is no longer than `timeout`, without `eager`.
    """

    def __init__(
        self,
        encoder: Estimator,
        timeout: validation.Duration,
        default: Value = 0,
        max_pending: int = 1_000_000,
        eager: bool = False,
    ) -> None:
        self._initialize(encoder, timeout, default, max_pending, eager)
        if not self.eager:
            for step in self._pipeline.encoder_steps:
                step.check_windows(self.timeout)

    @classmethod
    def _from_stored(cls, encoder: Estimator, *arguments: Value, **parameters: Value) -> Self:
        """Return a joiner without checking its windows, which earlier releases did not check."""
        joiner = cls.__new__(cls)
        joiner._initialize(encoder, *arguments, **parameters)
        return joiner

    def _initialize(
        self,
        encoder: Estimator,
        timeout: validation.Duration,
        default: Value = 0,
        max_pending: int = 1_000_000,
        eager: bool = False,
    ) -> None:
        self.encoder, self.default = encoder, default
        self.timeout = validation.validate_duration("timeout", timeout, 0)
        self.max_pending = validation.validate_integer("max_pending", max_pending, 1, 2**40)
        self.eager = bool(validation.validate_choice("eager", eager, False, True))
        self.lock = Lock()
        self._pipeline = pipeline = StagedPipeline(encoder, default)
        self.model: Estimator = pipeline.model_step.estimator if pipeline.model_step else None
        pipeline.check_label(default)
        if eager and not all(step.can_unlearn for step in pipeline.supervised_steps):
            raise ValueError(
                "eager=True requires that every supervised part can unlearn. TableEncoder and "
                "river's transformers cannot, and a half_life or window can only with time="
            )
        self._processor = JoinProcessor(
            pipeline, self.timeout, default, self.max_pending, self.eager
        )

    def _get_state(self) -> JoinState:
        with self.lock:
            return self._processor.materialize_state()

    def __len__(self) -> int:
        """Return the number of pending events."""
        return len(self._get_state().pending)

    @property
    def counts(self) -> dict[str, int]:
        """The counters `labelled`, `defaulted`, `skipped`, `repeats`, `late` and `corrected`."""
        return self._get_state().counts

    @property
    def latest_time(self) -> float | None:
        """The watermark: the latest time of an event, or of a label in `take`, in epoch seconds.

        A time that jumps by more than a week counts only once the next time confirms it.
        """
        return self._get_state().watermark.latest_time

    def serve(self, event_id: Value, x: Value, at: Value) -> Record:
        """Encode an event, and make it pending.

        A repeated id is not stored or learned again, unless `at` is after the earlier deadline.

        Args:
            event_id: The id by which its label refers to it.
            x: The record.
            at: Its time: a datetime, an ISO 8601 string or epoch seconds.

        Returns:
            Its features.

        Raises:
            InputError: The id, the record or the time is invalid. The state is unchanged.
        """
        key, time = make_event_key(event_id), to_epoch_seconds(at)
        return self._run_update(
            call_with_signals_deferred, self._processor.serve_and_observe, key, x, time
        )

    def label(self, event_id: Value, y: Value) -> None:
        """Label an event, before or after `serve`. A later label replaces an earlier one.

        Args:
            event_id: The event's id.
            y: Its label.

        Raises:
            InputError: The id or the label is invalid. The state is unchanged.
        """
        key = make_event_key(event_id)
        with self.lock:
            self._pipeline.check_label(y)
            self._run_update(call_with_signals_deferred, self._processor.apply_live_label, key, y)

    def release(self, now: Value) -> list[TrainingExample]:
        """Expire each event whose timeout has ended, oldest first.

        Args:
            now: The current time, which is trusted. For timestamps from records, use `take`.

        Returns:
            The training examples: each event's features as they were served, and its label.

        Raises:
            InputError: The time is invalid.
        """
        processor, time = self._processor, to_epoch_seconds(now)
        with self.lock:
            processor.materialize_state()
            while processor.has_due_actions(time):
                call_with_signals_deferred(processor.run_due_actions, time, True, _CHUNK_ACTIONS)
            self._pipeline.flush_warnings()
            return self._drain_released()

    def take(self, event_id: Value, at: Value, x: Value = None, y: Value = None) -> Taken:
        """Process the next event or label of a stream, after releasing what is due by its time.

        At one timestamp, pass labels before events. A time that jumps more than a week ahead
        releases nothing until the next time confirms it, so one wrong time expires no event early.

        Args:
            event_id: The event's id.
            at: The time of the event or label.
            x: The record, for an event.
            y: The label. With `x`, it is known as soon as the event is served.

        Returns:
            The event's `features`, or None for a label, and the training examples `released`.

        Raises:
            InputError: The id, the time, the record or the label is invalid. The state is
                unchanged.
        """
        key, time = make_event_key(event_id), to_epoch_seconds(at)
        return self._take_message(x, y, lambda: self._processor.process_message(key, time, x, y))

    @staticmethod
    def rank(event_id: Value, is_label: bool) -> tuple[bool, bool, float | str]:
        """Return a sort key that orders one timestamp's labels and events as `replay` does.

        Args:
            event_id: The event's id.
            is_label: Whether the message is the event's label, rather than the event.

        Raises:
            InputError: The id is invalid.
        """
        key = make_event_key(event_id)
        is_number = isinstance(event_id, (int, float))
        return (not is_label, not is_number, event_id if is_number else key)

    def may_have_served(self, event_id: Value) -> bool:
        """Return whether the id is pending or finished, or the last pending event has no id.

        Args:
            event_id: The event's id.

        Raises:
            InputError: The id is invalid.
        """
        with self.lock:
            key, state = make_event_key(event_id), self._get_state()
            is_last_anonymous = next(reversed(state.pending), "").startswith(ANONYMOUS_PREFIX)
            return key in state.pending or key in state.finished_keys or is_last_anonymous

    def watch_training(self, watcher: Callable[[Record, Value], object]) -> None:
        """Register a callback that receives each live training example before the model does.

        Args:
            watcher: Called with the example's features and its label.
        """
        self._pipeline.training_callback = watcher

    def replay(
        self,
        X: Data,
        y: Data,
        *,
        at: InputName,
        label_at: InputName | None = None,
        id: InputName | None = None,
    ) -> Data:
        """Process a history in time order, as `label`, `release` and `serve` would have.

        At one timestamp, labels come first, then timeouts, then events by id, or by row. It stops
        at the last event, and stores later labels until their time, so the joiner can continue
        live or with the next frame. A live label supersedes a stored one.

        Args:
            X: A pandas, polars or Arrow frame of events, in any order. The columns named below,
                and a column that holds `y`, are not encoded unless an encoder names them, here or
                in later records.
            y: Their labels, as a series, array or list. A missing label never arrives.
            at: The column of the events' times.
            label_at: The column of the labels' arrival times. A label without one arrives at the
                end of its event's timeout. Beside times of day, a date means the end of that day.
            id: The column of ids, by which live labels can refer to these events.

        Returns:
            Each row's point-in-time features, in a frame of the same library and row order.

        Raises:
            InputError: A column is absent, or a row is invalid. The state is unchanged.
        """
        return self._run_update(replay_frame, self._processor, X, y, at, label_at, id)

    def replay_one(self, x: Value, y: Value, *, at: Value, label_at: Value = None) -> Taken:
        """Replay one row, without an id, of a history that is already in time order.

        Args:
            x: The record.
            y: Its label, or None. The joiner stores it until `label_at`.
            at: The event's time, which updates the watermark as in `take`.
            label_at: When the label arrives. By default, at the end of the timeout. Beside a time
                of day, a date means the end of that day.

        Returns:
            The event's `features`, and the training examples `released` before it.

        Raises:
            InputError: A time, the record or the label is invalid. The state is unchanged.
        """
        time = to_epoch_seconds(at)
        label_time = None if is_missing(label_at) else parse_label_time(label_at, at)
        return self._take_message(
            x, y, lambda: self._processor.process_anonymous_event(time, label_time, x, y)
        )

    def _take_message(self, x: Value, y: Value, process: Callable[[], Record | None]) -> Taken:
        """Validate a message first, so that an invalid one expires no event."""
        with self.lock:
            if x is None or y is not None:
                self._pipeline.check_label(y)
            if x is not None:
                self._pipeline.check_event(x)
            return Taken(
                self._run_update(call_with_signals_deferred, process), self._drain_released()
            )

    def _run_update[*Arguments, T](
        self, update: Callable[[*Arguments], T], *arguments: *Arguments
    ) -> T:
        """Call `update` under the lock, and issue its warnings once the state is consistent."""
        with self.lock:
            had_skipped = self._processor.materialize_state().counts["skipped"]
            result = update(*arguments)
            if not had_skipped and self._processor.state.counts["skipped"]:
                message = (
                    f"the number of pending events has reached max_pending={self.max_pending:,}; "
                    "all events are served, but labels are learned from a weighted sample of them"
                )
                warnings.warn(message, StreamWarning, skip_file_prefixes=(__file__,))
            self._pipeline.flush_warnings()
        return result

    def _drain_released(self) -> list[TrainingExample]:
        state = self._processor.state
        examples, state.released = state.released, []
        return examples

    def save(self, path: files.PathLike) -> None:
        """Write the encoder and the pending events. `streamenc.load` reads the file.

        Args:
            path: The file to write. An existing file is replaced atomically.

        Raises:
            InputError: The joiner contains code, such as a function, a river model or a subclass.
                Pickle it instead.
            OSError: The file cannot be written.
        """
        files.write_atomically(path, files.pack_document(self.as_data()))

    def as_data(self) -> State:
        """Return the document that `save` writes."""
        with self.lock:
            return self._export_document() | {"encoder": build_document(self.encoder)}

    def _export_document(self) -> State:
        """Return the document without the encoder."""
        names = "timeout", "default", "max_pending", "eager"
        parameters = {name: to_plain(getattr(self, name)) for name in names}
        state = self._get_state().to_document()
        return {"type": "LabelJoiner", "settings": parameters, "state": state}

    def restore(self, state: State) -> None:
        """Replace all state but the encoder's by a state from any release.

        Args:
            state: The `"state"` entry of the document that `as_data` returned.
        """
        with self.lock:
            self._processor.load_document(migrate_joiner_state(state))

    def _reconfigure_from(self, old: LabelJoiner) -> LabelJoiner:
        """Return a joiner with these parameters, and the state and pending events of `old`."""
        if (old.eager, old.default) != (self.eager, self.default):
            raise ValueError(
                f"pending events require eager={old.eager} and default={old.default!r}, as before; "
                f"got eager={self.eager} and default={self.default!r}"
            )
        encoder, state = self.encoder.clone(), old._get_state()
        if self.eager:  # added fields must learn the pending events, for labels to correct them
            pipeline = StagedPipeline(encoder, self.default)
            for key in state.pending:
                y, weight = state.labels.get(key, self.default), state.weights.get(key, 1)
                pipeline.learn_label(state.get_records(key)[1:], y, weight)
        parameters = self.timeout, self.default, self.max_pending, self.eager
        joiner = LabelJoiner._from_stored(inherit_state(old.encoder, encoder), *parameters)
        joiner.restore(state.to_document())
        return joiner

    def __getstate__(self) -> tuple[Estimator, State]:
        with self.lock:
            return copy.deepcopy(self.encoder), self._export_document()

    def __setstate__(self, state: tuple[Estimator, State]) -> None:
        encoder, document = state
        parameters = {name: from_plain(value) for name, value in document["settings"].items()}
        self._initialize(encoder, **parameters)
        self.restore(document["state"])
