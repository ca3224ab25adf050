"""A hash index from key codes to rows. Rows count from 1 in insertion order; 0 means unseen."""

from collections.abc import Iterable

from streamenc.core.arrays import Integers, allocate_ints, allocate_longs, grow_array
from streamenc.core.errors import format_value
from streamenc.core.keys import Key, KeyValue, encode_key_value, format_key, split_cross_key

_FIBONACCI_MULTIPLIER = -0x61C8864680B583EB  # 2**64 / golden ratio, as a signed 64-bit integer
_SEED = hash("index")  # randomized per process, against hash flooding


class HashIndex:
    """Open addressing with linear probing and Fibonacci hashing, at most one third full.

    A dict would need a Python object for each lookup.

    Attributes:
        keys: `keys[row - 1]` is the row's key value.
        codes: `codes[row]` is the row's key code.
        rows: The buckets, a power of two in number. Each holds a row, or 0 if it is empty.
    """

    def __init__(self) -> None:
        self.keys: list[KeyValue] = []
        self.codes = allocate_longs(8)
        self._rebuild_buckets(0)

    def find_row(self, code: int) -> int:
        return self.rows[self._find_bucket(code)]

    def contains_all(self, key: Key) -> bool:
        """Return whether the key, or each item of a collection, has a row."""
        return all([self.find_row(item.code) for item in key.get_items()])

    def _find_bucket(self, code: int) -> int:
        """Return the bucket that holds `code`, or the empty bucket that ends its probe sequence."""
        bucket = (code ^ _SEED) * _FIBONACCI_MULTIPLIER >> self.shift & self.mask
        while self.rows[bucket] and self.codes[self.rows[bucket]] != code:
            bucket = (bucket + 1) & self.mask
        return bucket

    def append_key(self, code: int, key_value: KeyValue) -> int:
        """Insert a key that is not in the index, and return its row."""
        row = len(self.keys) + 1
        if row == len(self.codes):
            self.codes = grow_array(self.codes, 2 * row)
        if 3 * row > self.mask:
            self._rebuild_buckets(row)
        self.keys.append(key_value)
        self.codes[row] = code
        self.rows[self._find_bucket(code)] = row
        return row

    def retain_rows(self, retained_rows: Integers) -> None:
        """Keep only `retained_rows`, which must ascend, and renumber them from 1."""
        keys = []
        for index in range(len(retained_rows)):
            keys.append(self.keys[retained_rows[index] - 1])
            self.codes[index + 1] = self.codes[retained_rows[index]]
        self.keys = keys
        self._rebuild_buckets(len(keys))

    def _rebuild_buckets(self, capacity: int) -> None:
        bits = 7
        while 1 << bits <= 3 * capacity + 1:
            bits += 1
        self.rows, self.mask, self.shift = allocate_ints(1 << bits), (1 << bits) - 1, 64 - bits
        for row in range(1, len(self.keys) + 1):
            self.rows[self._find_bucket(self.codes[row])] = row

    def format_keys(self) -> list[str]:
        return [format_key(key) for key in self.keys]


def build_index(texts: Iterable[str], part_count: int = 1) -> HashIndex:
    """Build the index of stored keys, each a cross of `part_count` parts if that exceeds 1."""
    index = HashIndex()
    for text in texts:
        if type(text) is not str:
            raise ValueError(f"a stored category must be a string, not {format_value(text)}")
        key_value = text if part_count == 1 else split_cross_key(text)
        if index.find_row(encode_key_value(key_value)) or (
            part_count > 1 and len(key_value) != part_count
        ):
            raise ValueError(
                f"the category {text!r} is a duplicate, or does not have {part_count} parts"
            )
        index.append_key(encode_key_value(key_value), key_value)
    return index
