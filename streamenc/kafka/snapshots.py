"""Serializes a model for a checkpoint.

A joiner may hold a million pending events, which is too many to write every second. So it is
written in full only occasionally, and each checkpoint in between appends a journal of the new
events and labels.
"""

import dataclasses
import hashlib
import pickle

from streamenc import persistence
from streamenc.core.errors import InputError, StateError
from streamenc.core.types import Estimator, Record, Value
from streamenc.joiner import LabelJoiner
from streamenc.joining.packing import from_plain_list, to_plain_list
from streamenc.kafka.errors import RunError
from streamenc.kafka.models import extract_encoder
from streamenc.state import files

# An id, a time and a label. For an event, its field names and then its values follow.
type JournalEntry = list[Value]

_MAX_JOURNAL_COUNT = 256
_CHECKSUM_SIZE = hashlib.sha256().digest_size


@dataclasses.dataclass(frozen=True)
class Snapshot:
    """A serialized model.

    Attributes:
        state_bytes: A state file of the model or, if the model must be pickled, of its encoders.
        pickle_bytes: The pickled model, if a state file cannot hold it.
        joiner_segments: For a joiner, its last full serialization, and then the later journals.
    """

    state_bytes: bytes | None
    pickle_bytes: bytes | None
    joiner_segments: tuple[bytes, ...] = ()

    @classmethod
    def from_model(cls, model: Estimator | LabelJoiner) -> Snapshot:
        if isinstance(model, LabelJoiner):
            snapshot = cls.from_model(model.encoder)
            if snapshot.pickle_bytes:
                joiner_bytes = _append_checksum(_pickle_model(model))
            else:
                joiner_bytes = persistence.dumps(model)
            return dataclasses.replace(snapshot, joiner_segments=(joiner_bytes,))
        try:
            return cls(persistence.dumps(model), None)
        except InputError:
            encoder = extract_encoder(model)
            state_bytes = None if encoder is None else persistence.dumps(encoder)
            return cls(state_bytes, _pickle_model(model))

    def append_journal(self, joiner: LabelJoiner, journal: list[JournalEntry]) -> Snapshot:
        """Return a snapshot of `joiner`, which has processed `journal` since this snapshot.

        Once the journals are too many, or reach half the joiner's size, it is written in full.
        """
        joiner_bytes, *journals = segments = (*self.joiner_segments, files.pack_document(journal))
        if len(journals) > _MAX_JOURNAL_COUNT or 2 * sum(map(len, journals)) > len(joiner_bytes):
            return self.from_model(joiner)
        return dataclasses.replace(self.from_model(joiner.encoder), joiner_segments=segments)

    def restore(self) -> Estimator:
        """Return a new copy of the model, or of the joiner if there is one."""
        if not self.joiner_segments:
            if self.pickle_bytes:
                return pickle.loads(self.pickle_bytes)
            return persistence.loads(self.state_bytes or b"")
        joiner_bytes, *journals = self.joiner_segments
        if not self.pickle_bytes:
            joiner = persistence.loads(joiner_bytes)
        elif _append_checksum(joiner_bytes[:-_CHECKSUM_SIZE]) == joiner_bytes:
            joiner = pickle.loads(joiner_bytes)
        else:
            raise StateError("the joiner is corrupt: its checksum does not match")
        for journal in journals:
            replay_journal(joiner, files.unpack_document(journal))
        return joiner


def make_journal_entry(event_id: Value, time: float, x: Record | None, y: Value) -> JournalEntry:
    """Return the arguments of `LabelJoiner.take` as plain data."""
    return to_plain_list([event_id, time, y] if x is None else [event_id, time, y, *x, *x.values()])


def replay_journal(joiner: LabelJoiner, journal: list[JournalEntry]) -> None:
    for entry in journal:
        event_id, time, y, *fields = from_plain_list(entry)
        names, values = fields[: len(fields) // 2], fields[len(fields) // 2 :]
        joiner.take(event_id, time, dict(zip(names, values, strict=True)) if y is None else None, y)


def is_untrained(model: Estimator) -> bool:
    """Return True if `model` serializes exactly as a fresh clone does."""
    return Snapshot.from_model(model) == Snapshot.from_model(model.clone())


def _pickle_model(model: Estimator) -> bytes:
    try:
        return pickle.dumps(model)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise RunError(f"the model cannot be pickled for a checkpoint: {error}") from error


def _append_checksum(data: bytes) -> bytes:
    return data + hashlib.sha256(data).digest()
