"""Sums one record's values by column, without a Python object per value."""

import math

from streamenc.core.arrays import allocate_floats, allocate_ints

_DEFAULT_CAPACITY = 2**12


class SparseAccumulator:
    """A sparse vector: entry `i < size` is `values[i]` at `columns[i]`, in insertion order.

    `index` is an open-addressing table with linear probing, whose buckets hold `i + 1`, or 0 if
    empty. `positions[i]` is the bucket of entry `i`, so that clearing takes O(size).
    """

    def __init__(self) -> None:
        self._allocate_arrays(_DEFAULT_CAPACITY)

    def _allocate_arrays(self, capacity: int) -> None:
        self.size = 0
        self.columns = allocate_ints(capacity)
        self.values = allocate_floats(capacity)
        # Columns are already hashes, so their low bits select the bucket.
        self.index = allocate_ints(2 * capacity)
        self.positions = allocate_ints(capacity)

    def clear(self) -> None:
        if len(self.values) > _DEFAULT_CAPACITY:
            self._allocate_arrays(_DEFAULT_CAPACITY)
        for entry in range(self.size):
            self.index[self.positions[entry]] = 0
        self.size = 0

    def add(self, column: int, amount: float, overwrite: bool) -> None:
        """Add `amount` to `column`, or set the column to `amount` if `overwrite`."""
        mask = len(self.index) - 1
        bucket = column & mask
        while entry := self.index[bucket]:
            if self.columns[entry - 1] == column:
                self.values[entry - 1] = amount if overwrite else self.values[entry - 1] + amount
                break
            bucket = (bucket + 1) & mask
        else:
            self._append_entry(bucket, column, amount)

    def _append_entry(self, bucket: int, column: int, amount: float) -> None:
        self.columns[self.size], self.values[self.size] = column, amount
        self.positions[self.size] = bucket
        self.size += 1
        self.index[bucket] = self.size
        if self.size == len(self.values):
            self._grow_arrays()

    def _grow_arrays(self) -> None:
        columns, values = self.columns, self.values
        self._allocate_arrays(4 * len(values))
        for entry in range(len(values)):
            self.add(columns[entry], values[entry], True)

    def normalize_l2(self) -> None:
        squares = 0.0
        for entry in range(self.size):
            squares += self.values[entry] * self.values[entry]
        norm = math.sqrt(squares) or 1.0
        for entry in range(self.size):
            self.values[entry] /= norm
