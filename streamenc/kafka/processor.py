"""Applies records to a model atomically, and encodes their outputs."""

import threading
from collections import deque

from streamenc.compose.rollback import Savepoint
from streamenc.core.errors import InputError
from streamenc.core.types import Record, Value
from streamenc.encoders.base import Encoder
from streamenc.kafka.adapters import make_adapter
from streamenc.kafka.config import RunnerConfig
from streamenc.kafka.decoder import MessageDecoder
from streamenc.kafka.json_codec import encode_json, preserve_precision
from streamenc.kafka.merging import DecodedMessage
from streamenc.kafka.models import needs_label
from streamenc.kafka.progress import UnseenSampler
from streamenc.kafka.snapshots import Snapshot
from streamenc.kafka.validation import check_magnitudes

# A snapshot, and a redo log with one entry for each record that was fully processed after it.
type ProcessorState = tuple[Snapshot, list[Value]]

_LOSS_WINDOW_SIZE = 1000


class RecordProcessor:
    """Owns a model that no rejected record changes, and that is consistent while `lock` is free.

    A river model can fail partway through learning, and an output can prove too large only after
    its record was learned. The model is then rolled back, by replaying the redo log on the last
    snapshot. That is slow, so records are validated before learning wherever possible.
    """

    def __init__(self, config: RunnerConfig, snapshot: Snapshot) -> None:
        self.lock = threading.RLock()
        self.losses: deque[float] = deque(maxlen=_LOSS_WINDOW_SIZE)
        self.unseen_sampler = UnseenSampler()
        self._decode_payload = MessageDecoder(config).decode_payload
        self._is_json_input = config.decoder is None
        self._target = config.target
        self._has_output = config.output_topic is not None
        self._needs_label = needs_label(config.pipeline)
        self._has_river_steps = snapshot.pickle_bytes is not None
        self._snapshot = snapshot
        self._redo_log: list[Value] = []
        self.restore_state(self.export_state())

    def process_record(
        self, decoded: DecodedMessage, x: Record, max_output_bytes: int
    ) -> tuple[bytes | None, bool]:
        """Learn `x`, the record of `decoded`. Return its output, and whether it was learned."""
        with self.lock:
            return self._apply_record(decoded, x, max_output_bytes)

    def _apply_record(
        self, decoded: DecodedMessage, x: Record, max_output_bytes: int
    ) -> tuple[bytes | None, bool]:
        target, adapter, payload = self._target, self.adapter, decoded.message.value or b""
        label_field = {target: x.pop(target)} if target in x else {}
        y = label_field.get(target)
        passthrough = self._get_passthrough(x, label_field, payload)
        if self._has_river_steps:
            check_magnitudes(adapter.model, x)
        self.unseen_sampler.sample_record(adapter.input_encoders, x)
        is_example = self._is_training_example(y)
        if not is_example and not adapter.learns_unlabelled:
            output = self._encode_output(passthrough | adapter.compute_output(x), max_output_bytes)
            return output, False
        prediction = adapter.prepare_record(x, y) if is_example else {}
        loss = adapter.compute_loss(prediction, y) if prediction else None
        features = None
        try:
            features = adapter.learn_record(x, y) if is_example else adapter.learn_unlabelled(x)
            output = self._encode_output(
                {**passthrough, **prediction, **features}, max_output_bytes
            )
        except Exception as error:
            # An encoder that rejects a record has learned none of it.
            was_rejected = features is None and isinstance(error, InputError)
            if not (was_rejected and isinstance(adapter.model, Encoder)):
                self._roll_back()
            raise
        self._redo_log.append(payload)
        if loss is not None:
            self.losses.append(loss)
        return output, is_example

    def _is_training_example(self, y: Value) -> bool:
        return not self._needs_label or not (y is None or y == "")

    def _get_passthrough(self, x: Record, removed_fields: Record, payload: bytes) -> Record:
        """Return the input fields of the output, including those that were removed from `x`."""
        if not self._has_output:
            return {}
        passthrough = self.adapter.get_passthrough(x) | removed_fields
        return preserve_precision(passthrough, payload) if self._is_json_input else passthrough

    def _encode_output(self, record: Record, max_bytes: int) -> bytes:
        if not self._has_output:
            return b""
        output = encode_json(record)
        if len(output) > max_bytes:
            raise InputError(
                f"too large: the output has {len(output):,} bytes, "
                f"and output_topic accepts at most {max(max_bytes, 0):,}"
            )
        return output

    def take_snapshot(self) -> Snapshot:
        """Return a snapshot of the current model, and truncate the redo log."""
        if self._redo_log:
            with self.lock:  # some river steps add keys even in `transform_one`
                self._snapshot, self._redo_log = self._build_snapshot(), []
        return self._snapshot

    def _build_snapshot(self) -> Snapshot:
        return Snapshot.from_model(self.adapter.model)

    def _roll_back(self) -> None:
        # The exported state excludes the failed record, so the savepoint can be created after the
        # failure, and valid records pay nothing for it.
        Savepoint([self]).roll_back()

    def export_state(self) -> ProcessorState:
        """Return the state after the last fully processed record."""
        return self._snapshot, self._redo_log.copy()

    def restore_state(self, state: ProcessorState, /) -> None:
        """Rebuild the model from a snapshot and a redo log of message values."""
        self._snapshot, self._redo_log = state
        adapter = make_adapter(self._snapshot.restore())
        for payload in self._redo_log:
            x = self._decode_payload(payload)
            y = x.pop(self._target, None)
            if self._is_training_example(y):
                adapter.prepare_record(x, y)
                adapter.learn_record(x, y)
            else:
                adapter.learn_unlabelled(x)
        self.adapter = adapter
        self.take_snapshot()  # so that consecutive failures replay each record only once
