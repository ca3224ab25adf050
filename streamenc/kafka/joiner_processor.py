"""Applies events and their late labels to a `LabelJoiner`."""

import contextlib

from streamenc.core.errors import InputError, format_value
from streamenc.core.times import is_missing
from streamenc.core.types import Record, Value
from streamenc.joiner import LabelJoiner
from streamenc.kafka.adapters import make_adapter
from streamenc.kafka.config import RunnerConfig
from streamenc.kafka.errors import FATAL_ERRORS, RunError, format_cause
from streamenc.kafka.merging import DecodedMessage
from streamenc.kafka.models import find_time_field
from streamenc.kafka.processor import ProcessorState, RecordProcessor
from streamenc.kafka.snapshots import Snapshot, make_journal_entry, replay_journal
from streamenc.kafka.validation import check_magnitudes


class JoinerRecordProcessor(RecordProcessor):
    """A processor whose redo log holds journal entries, which the next checkpoint stores."""

    joiner: LabelJoiner

    def __init__(self, config: RunnerConfig, snapshot: Snapshot) -> None:
        super().__init__(config, snapshot)
        self._label_topic = config.label_topic
        self._id_field = config.id_field
        self._excluded_fields = [*config.excluded_fields, config.target]
        # If the encoders read the runner's time field, it defaults to the Kafka timestamp.
        is_encoder_time = config.time_field == find_time_field(config.pipeline)
        self._encoder_time_field = config.time_field if is_encoder_time else None

    def _apply_record(
        self, decoded: DecodedMessage, x: Record, max_output_bytes: int
    ) -> tuple[bytes | None, bool]:
        event_id = x.get(self._id_field)
        if decoded.message.topic == self._label_topic:
            if (y := x.get(self._target)) is None or y == "":
                raise InputError(
                    f"the label has no value for the target {format_value(self._target)}; "
                    f"its fields are {format_value(list(x))}"
                )
            self.adapter.check_label(y)
            self._update_joiner(event_id, decoded.time, None, y)
            return None, False
        adapter, payload = self.adapter, decoded.message.value or b""
        removed_fields = {name: x.pop(name) for name in self._excluded_fields if name in x}
        passthrough = self._get_passthrough(x, removed_fields, payload)
        if self._encoder_time_field is not None and is_missing(x.get(self._encoder_time_field)):
            x[self._encoder_time_field] = decoded.time
        self.unseen_sampler.sample_record(adapter.input_encoders, x)
        if self._has_river_steps:
            check_magnitudes(adapter.model, x)
        # A large joiner is slow to roll back, so an event that might fail gets a dry run first.
        if self._has_river_steps or 2 * len(payload) > max_output_bytes > 0:
            self._encode_output(passthrough | adapter.compute_output(x), max_output_bytes)
        features = self._update_joiner(event_id, decoded.time, x, None)
        try:
            output = passthrough | adapter.features_to_output(features)
            return self._encode_output(output, max_output_bytes), True
        except Exception:
            self._redo_log.pop()
            self._roll_back()
            raise

    def _update_joiner(self, event_id: Value, time: float, x: Record | None, y: Value) -> Record:
        """Pass an event or a label to the joiner, and return the event's features."""
        try:
            features, _ = self.joiner.take(event_id, time, x, y)
        except (InputError, *FATAL_ERRORS):
            raise
        except Exception as error:  # an earlier event failed, and would reject all later records
            raise RunError(f"an event could not be learned: {format_cause(error)}") from error
        self._redo_log.append(make_journal_entry(event_id, time, x, y))
        return features or {}

    def _record_loss(self, features: Record, y: Value) -> None:
        with contextlib.suppress(InputError):
            loss = self.adapter.compute_loss(self.adapter.features_to_output(features), y)
            if loss is not None:
                self.losses.append(loss)

    def _build_snapshot(self) -> Snapshot:
        return self._snapshot.append_journal(self.joiner, self._redo_log)

    def restore_state(self, state: ProcessorState, /) -> None:
        """Rebuild the joiner from a snapshot and a redo log of journal entries."""
        self._snapshot, self._redo_log = state
        joiner = self._snapshot.restore()
        replay_journal(joiner, self._redo_log)
        joiner.watch_training(self._record_loss)
        self.joiner, self.adapter = joiner, make_adapter(joiner.encoder)
