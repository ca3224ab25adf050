"""The state of a join: pending events, their labels, and the watermark."""

import copy
import heapq
import itertools
import math
import struct
from collections import OrderedDict
from typing import Self

import numpy as np

from streamenc.core.arrays import validate_array
from streamenc.core.categories import format_category
from streamenc.core.errors import InputError, StateError, format_value
from streamenc.core.types import Record, State, Value
from streamenc.joining.hidden_fields import HiddenFields
from streamenc.joining.packing import RecordPacker, from_plain_list, to_plain_list
from streamenc.joining.watermark import JoinWatermark

type TrainingExample = tuple[Record, Value]
type ScheduledLabel = tuple[float, int, str, Value]

# Starts the key of an event that was replayed without an id, so that it collides with no id.
ANONYMOUS_PREFIX = "\0"

_INITIAL_COUNTERS = "labelled", "defaulted", "repeats", "late", "skipped"
_DEADLINE = struct.Struct("<d")


def make_event_key(event_id: Value) -> str:
    """Return the text of an id, under which the state stores its event."""
    key = format_category(event_id)
    if not key:
        raise InputError(f"event_id must not be missing or empty; got {format_value(event_id)}")
    return key


class JoinState:
    """Events and labels by event key.

    The *records* of an event are its features as served, then the input of each supervised step.

    Attributes:
        pending: The deadline and packed records of each pending event, in the order of serving.
        deadlines: A heap of (deadline, sequence number, key), one for each pending event. Deletion
            is lazy in every heap, but the top of this one and of `scheduled_labels` is never stale.
        weights: The sample weight of each pending event whose weight is not 1.
        labels: The labels that pending events have received.
        scheduled_labels: A heap of (time, sequence number, key, label), for labels that a replay
            supplied ahead of their time.
        early_labels: Labels that arrived before their events. The oldest are evicted.
        late_labels: The time and value of labels that are dated after their key's deadline, and so
            may belong to its next event. The oldest are evicted.
        finished_keys: The deadline of each expired or skipped event. The oldest are evicted.
        hidden_fields: The columns that a replay did not encode, so that live records match it.
        released: The training examples of expired events. They stay here until the caller has
            received them, so that an exception loses none.
    """

    def __init__(self, max_pending: int) -> None:
        self.max_pending = max_pending
        self.served_count = 0
        self.counts = dict.fromkeys(_INITIAL_COUNTERS, 0)
        self.watermark = JoinWatermark()
        self.pending: dict[str, bytes] = {}
        self.deadlines: list[tuple[float, int, str]] = []
        self.weights: dict[str, int] = {}
        self.labels: dict[str, Value] = {}
        self.scheduled_labels: list[ScheduledLabel] = []
        self.early_labels: OrderedDict[str, Value] = OrderedDict()
        self.late_labels: OrderedDict[str, tuple[float, Value]] = OrderedDict()
        self.finished_keys: OrderedDict[str, float] = OrderedDict()
        self.hidden_fields = HiddenFields()
        self.released: list[TrainingExample] = []
        self._packer = RecordPacker()
        self._original_records: dict[str, list[Value]] = {}  # where packing may be lossy
        self._sequence_number = 0  # breaks ties in the heaps
        self._scheduled_by_key: dict[str, tuple[ScheduledLabel, ...]] = {}
        # A heap of (weight, *entry of `deadlines`). It is empty until `max_pending` is reached.
        self._weight_heap: list[tuple[int, float, int, str]] = []

    def copy(self) -> Self:
        """Return an independent copy."""
        duplicate = copy.copy(self)
        vars(duplicate).update({name: copy.copy(value) for name, value in vars(self).items()})
        duplicate._packer = copy.deepcopy(self._packer)
        return duplicate

    def increment_count(self, name: str, amount: int = 1) -> None:
        self.counts[name] = self.counts.get(name, 0) + amount

    def add_pending(self, key: str, deadline: float, records: list[Value], weight: int = 1) -> None:
        packed, is_lossless = self._packer.pack_records(records)
        if not is_lossless:
            self._original_records[key] = list(map(_copy_record, records))
        self.pending[key] = _DEADLINE.pack(deadline) + packed
        self._sequence_number += 1
        heapq.heappush(self.deadlines, (deadline, self._sequence_number, key))
        if weight != 1:
            self.weights[key] = weight
        if len(self._weight_heap) > 2 * len(self.pending):
            self._weight_heap = []
        elif self._weight_heap:
            heapq.heappush(self._weight_heap, (weight, deadline, self._sequence_number, key))

    def get_deadline(self, key: str) -> float:
        """Return the deadline of a pending or finished event, or infinity for an unknown key."""
        if (row := self.pending.get(key)) is None:
            return self.finished_keys.get(key, math.inf)
        deadline: float = _DEADLINE.unpack_from(row)[0]
        return deadline

    def _is_pending(self, key: str, deadline: float) -> bool:
        """Return whether a heap entry refers to a pending event, rather than being stale."""
        return key in self.pending and self.get_deadline(key) == deadline

    def find_lightest(self) -> str:
        """Return the key of the pending event with the least weight, then the earliest deadline."""
        if not self._weight_heap:
            self._weight_heap = sorted((1, *entry) for entry in self.deadlines)
        heap = self._weight_heap
        while True:  # a weight in the heap is a lower bound, since weights only increase
            weight, deadline, sequence_number, key = heap[0]
            if not self._is_pending(key, deadline):
                heapq.heappop(heap)
            elif weight < self.weights.get(key, 1):
                heapq.heapreplace(heap, (self.weights[key], deadline, sequence_number, key))
            else:
                return key

    def get_records(self, key: str) -> list[Value]:
        """Return the records of a pending event."""
        try:
            if records := self._original_records.get(key):
                return records
            return self._packer.unpack_records(self.pending[key][_DEADLINE.size :])
        except (ValueError, TypeError, LookupError, struct.error) as error:
            # Loading does not unpack the records, so corruption is first detected here.
            raise StateError(f"the saved event {key!r:.60} is malformed") from error

    def remove_pending(self, key: str) -> None:
        """Finish a pending event, and discard its records, label and weight."""
        self.mark_finished(key, _DEADLINE.unpack_from(self.pending.pop(key))[0])
        self._original_records.pop(key, None)
        self.labels.pop(key, None)
        self.weights.pop(key, None)
        heap = self.deadlines
        if heap[0][2] == key:
            heapq.heappop(heap)
        if len(heap) > 2 * len(self.pending):
            self.deadlines = sorted(entry for entry in heap if self._is_pending(entry[2], entry[0]))
        elif len(heap) > len(self.pending):
            while not self._is_pending(heap[0][2], heap[0][0]):
                heapq.heappop(heap)

    def mark_finished(self, key: str, deadline: float) -> None:
        if not key.startswith(ANONYMOUS_PREFIX):
            self._insert_bounded(self.finished_keys, key, deadline)

    def add_late_label(self, key: str, time: float, y: Value) -> None:
        self._insert_bounded(self.late_labels, key, (time, y))

    def add_early_label(self, key: str, y: Value) -> None:
        self._insert_bounded(self.early_labels, key, y)

    def _insert_bounded[T](self, entries: OrderedDict[str, T], key: str, value: T) -> None:
        entries[key] = value
        if len(entries) > self.max_pending:
            entries.popitem(last=False)

    def schedule_label(self, time: float, key: str, y: Value) -> None:
        """Store a label, to be applied at `time`."""
        self._sequence_number += 1
        entry = time, self._sequence_number, key, y
        heapq.heappush(self.scheduled_labels, entry)
        self._scheduled_by_key[key] = (*self._scheduled_by_key.get(key, ()), entry)

    def pop_scheduled_label(self) -> ScheduledLabel:
        """Remove and return the earliest scheduled label."""
        entry = heapq.heappop(self.scheduled_labels)
        if len(entries := self._scheduled_by_key.pop(entry[2])) > 1:
            self._scheduled_by_key[entry[2]] = tuple(item for item in entries if item is not entry)
        self._prune_scheduled_labels()
        return entry

    def cancel_scheduled_labels(self, key: str) -> tuple[ScheduledLabel, ...]:
        """Remove and return the scheduled labels of `key`."""
        if entries := self._scheduled_by_key.pop(key, ()):
            self._prune_scheduled_labels()
        return entries

    def _prune_scheduled_labels(self) -> None:
        heap = self.scheduled_labels
        while heap and heap[0] not in self._scheduled_by_key.get(heap[0][2], ()):
            heapq.heappop(heap)

    def to_document(self) -> State:
        """Return the state in the stored format."""
        sizes = np.fromiter(map(len, self.pending.values()), float, len(self.pending))
        padding = bytes(-int(sizes.sum()) % 8)  # a state file stores only float64 arrays
        scheduled = sorted(itertools.chain.from_iterable(self._scheduled_by_key.values()))
        return {
            "ids": list(self.pending),
            "sizes": sizes,
            "rows": np.frombuffer(b"".join([*self.pending.values(), padding]), "<f8"),
            "ready": [self._packer.pack_records([x, y])[0].hex() for x, y in self.released],
            "headers": list(map(to_plain_list, self._packer.headers)),
            "labels": [list(self.labels), to_plain_list(self.labels.values())],
            "coming": [to_plain_list(entry[index] for entry in scheduled) for index in (0, 2, 3)],
            "early": [list(self.early_labels), to_plain_list(self.early_labels.values())],
            "finished": list(self.finished_keys),
            "served": self.served_count,
            "counts": dict(self.counts),
            "times": [self.watermark.latest_time, self.watermark.unconfirmed_time],
            # Release 0.2 stored none of the following keys.
            "finished_deadlines": np.fromiter(self.finished_keys.values(), float),
            "weights": np.array([self.weights.get(key, 1) for key in self.pending], float)
            if self.weights
            else None,
            "late": [to_plain_list([key, *entry]) for key, entry in self.late_labels.items()],
            "hidden_fields": list(map(to_plain_list, self.hidden_fields)),
        }

    @classmethod
    def from_document(cls, document: State, max_pending: int, timeout: float) -> Self:
        """Invert `to_document`."""
        state = cls(max_pending)
        state._restore_pending(document)
        state.labels = dict(zip(*map(from_plain_list, document["labels"]), strict=True))
        for time, key, y in zip(*map(from_plain_list, document["coming"]), strict=True):
            state.schedule_label(float(time), str(key), y)
        state.early_labels.update(zip(*map(from_plain_list, document["early"]), strict=True))
        for key, time, y in map(from_plain_list, document.get("late", ())):
            state.add_late_label(str(key), float(time), y)
        hidden_names = map(from_plain_list, document.get("hidden_fields", ()))
        state.hidden_fields = HiddenFields(*map(tuple, hidden_names))
        examples = map(state._packer.unpack_records, map(bytes.fromhex, document["ready"]))
        state.released = [(x, y) for x, y in examples]
        state.served_count = int(document["served"])
        state.counts |= {str(name): int(count) for name, count in document["counts"].items()}
        latest, unconfirmed = [None if time is None else float(time) for time in document["times"]]
        state.watermark = JoinWatermark(latest, unconfirmed)
        keys = document["finished"]
        if (deadlines := document.get("finished_deadlines")) is None:  # use an upper bound
            deadlines = np.full(len(keys), math.inf if latest is None else latest + timeout)
        state.finished_keys = OrderedDict(zip(keys, map(float, deadlines), strict=True))
        return state

    def _restore_pending(self, document: State) -> None:
        keys, data = list(map(str, document["ids"])), document["rows"].tobytes()
        sizes = validate_array(document["sizes"], len(keys), _DEADLINE.size)
        offsets = [0, *sizes.astype(int).cumsum().tolist()]
        rows = [data[start:stop] for start, stop in itertools.pairwise(offsets)]
        self.pending = dict(zip(keys, rows, strict=True))
        if len(self.pending) != len(keys):
            raise ValueError(f"'ids' has {len(keys) - len(self.pending):,} duplicates")
        if max(offsets) > len(data):
            raise ValueError(f"'rows' has {len(data):,} bytes; expected {max(offsets):,}")
        deadlines = np.frombuffer(b"".join([row[: _DEADLINE.size] for row in rows]), "<f8")
        deadline_list = validate_array(deadlines, len(keys)).tolist()
        self.deadlines = list(zip(deadline_list, itertools.count(), keys))
        heapq.heapify(self.deadlines)
        self._sequence_number, self._packer = len(keys), RecordPacker(document["headers"])
        if (stored_weights := document.get("weights")) is not None:
            weights = map(int, validate_array(stored_weights, len(keys), 1).tolist())
            self.weights = {key: w for key, w in zip(keys, weights, strict=True) if w != 1}


def _copy_record(record: Value) -> Value:
    if not isinstance(record, dict):
        return copy.copy(record)
    return {name: copy.copy(value) for name, value in record.items()}
