"""One record's features as a sparse vector, indexed by the hashes of their names."""

import numbers
import re

import mmh3

from streamenc.core.arrays import allocate_floats, allocate_longs, grow_array
from streamenc.core.categories import format_verbatim
from streamenc.core.errors import InputError, format_value
from streamenc.core.features import FeatureSink, OutputColumns
from streamenc.core.labels import as_float
from streamenc.core.types import Record

_ID_BITS = 32
_ID_MASK = 2**32 - 1
_MULTIPLIER = 0x61C88647  # odd, so it permutes the low bits of an id without collisions
_MAX_CACHED_NAMES = 2**16
_NUMERIC_SUFFIX = re.compile(r"(?:0|[1-9][0-9]{0,9})\Z")


def hash_feature_name(name: object) -> int:
    """Return a feature's id, which depends only on its name and is equal in every process.

    A numeric suffix is added to the hash of the preceding text. So a hasher's slots need no
    strings, and up to 2**bits of them never share a weight.

    >>> hash_feature_name(7) == hash_feature_name("7") != hash_feature_name("07")
    True
    """
    if type(name) is int and 0 <= name <= _ID_MASK:
        number = name
        return number * _MULTIPLIER & _ID_MASK
    if isinstance(name, frozenset):  # its iteration order differs between processes
        name = sorted(map(repr, name))
    text = format_verbatim(name) if isinstance(name, numbers.Real) else str(name)
    suffix = _NUMERIC_SUFFIX.search(text, max(len(text) - 10, 0))
    stem, number = (text[: suffix.start()], int(suffix[0])) if suffix else (text + "\0", 0)
    stem_hash = mmh3.hash(stem.encode("utf-8", "surrogatepass"), 0, False)
    return (stem_hash + number) * _MULTIPLIER & _ID_MASK


class FeatureVector(FeatureSink):
    """A sparse vector. After `end_row`, it is the first `size` entries of `ids` and `values`.

    `end_row` sorts the entries of `raw_ids` and `raw_values` by id, and sums duplicates. So a
    model's floating-point results depend on neither the features' order nor the code path.
    """

    def __init__(self) -> None:
        self.skips_zeros = True
        self.size = self.raw_size = 0
        self.raw_ids, self.raw_values = allocate_longs(0), allocate_floats(0)
        self._grow_buffers(64)
        self.id_cache: dict[object, int] = {}
        # The latest hashed outputs, whose ids are computed from `first_id` without their names.
        self.sequential_outputs: OutputColumns | None = None
        self.first_id = 0

    def _grow_buffers(self, capacity: int) -> None:
        self.ids, self.values = allocate_longs(capacity), allocate_floats(capacity)
        self.bucket_offsets = allocate_longs(2 * capacity)
        self.raw_ids = grow_array(self.raw_ids, capacity)
        self.raw_values = grow_array(self.raw_values, capacity)

    def clear(self) -> None:
        self.size = self.raw_size = 0

    def add(self, feature_id: int, value: float) -> None:
        if value:
            if self.raw_size == len(self.raw_values):
                self._grow_buffers(4 * self.raw_size)
            self.raw_ids[self.raw_size], self.raw_values[self.raw_size] = feature_id, value
            self.raw_size += 1

    def put_value(self, outputs: OutputColumns, column: int, value: float) -> None:
        if value - value != 0:  # NaN or infinite
            raise make_feature_error(outputs.get_name(column), value)
        if outputs is self.sequential_outputs or (
            outputs.is_hashed and self._use_sequential_ids(outputs)
        ):
            self.add(self.first_id + column * _MULTIPLIER & _ID_MASK, value)
        else:
            name = (
                outputs.names[column] if column < len(outputs.names) else outputs.get_name(column)
            )
            self.add(self._get_id(name), value)

    def _use_sequential_ids(self, outputs: OutputColumns) -> bool:
        """Use computed ids for `outputs` and return True, unless its prefix ends in a digit."""
        if outputs.name_prefix and outputs.name_prefix[len(outputs.name_prefix) - 1].isdigit():
            return False
        self.sequential_outputs, self.first_id = outputs, self._get_id(outputs.get_name(0))
        return True

    def put_dict(self, features: Record) -> None:
        for name, raw_value in features.items():
            value = raw_value if type(raw_value) is float else as_float(raw_value)
            if value - value != 0:
                raise make_feature_error(name, raw_value)
            self.add(self._get_id(name), value)

    def _get_id(self, name: object) -> int:
        if type(name) is int:
            return hash_feature_name(name)
        feature_id = self.id_cache.get(name)
        if feature_id is None:
            if len(self.id_cache) == _MAX_CACHED_NAMES:
                self.id_cache.clear()
            feature_id = self.id_cache[name] = hash_feature_name(name)
        return feature_id

    def end_row(self) -> None:
        self._sort_into_buckets()
        size = 0
        for entry in range(self.raw_size):
            feature_id, value = self.ids[entry], self.values[entry]
            index = size
            while index and self.ids[index - 1] > feature_id:
                index -= 1
            if index and self.ids[index - 1] == feature_id:
                self.values[index - 1] += value
                continue
            for moved in range(size, index, -1):
                self.ids[moved], self.values[moved] = self.ids[moved - 1], self.values[moved - 1]
            self.ids[index], self.values[index] = feature_id, value
            size += 1
        self.size = size

    def _sort_into_buckets(self) -> None:
        """Counting-sort by the ids' top bits, so that the insertion sort is nearly linear."""
        bucket_count, shift = 1, _ID_BITS
        while bucket_count < self.raw_size:
            bucket_count, shift = 2 * bucket_count, shift - 1
        for bucket in range(bucket_count + 1):
            self.bucket_offsets[bucket] = 0
        for entry in range(self.raw_size):
            self.bucket_offsets[(self.raw_ids[entry] >> shift) + 1] += 1
        for bucket in range(bucket_count):
            self.bucket_offsets[bucket + 1] += self.bucket_offsets[bucket]
        for entry in range(self.raw_size):
            bucket = self.raw_ids[entry] >> shift
            index = self.bucket_offsets[bucket]
            self.bucket_offsets[bucket] = index + 1
            self.ids[index], self.values[index] = self.raw_ids[entry], self.raw_values[entry]


def make_feature_error(name: object, value: object) -> InputError:
    hint = "; put an encoder before the model" if isinstance(value, str) else ""
    return InputError(
        f"the feature {format_value(name)} is {format_value(value)}, not a finite number{hint}"
    )
