"""Output columns, and the sinks that operators write features to by column index."""

import itertools
from typing import cast

import numpy as np
from numpy.typing import NDArray

from streamenc.core.arrays import allocate_floats, allocate_ints, allocate_longs, grow_array
from streamenc.core.index import HashIndex
from streamenc.core.keys import KeyValue
from streamenc.core.types import Record

OutputName = str | int
"""A feature's name. A hashed feature without a prefix is named by its slot."""

_SERIALS = itertools.count(1)


class OutputColumns:
    """The output columns of one operator, indexed from 0. A column's index never changes.

    Attributes:
        is_integer: Whether the values are emitted as integers.
        is_hashed: Whether the columns are hash slots, in which colliding values are summed.
        name_prefix: The prefix of every name if the set of columns can grow, or else None.
        first_record_indices: For a growing set, the index of the record that added each column.
        first_record_index: For a fixed set, the index of the record that added all the columns.
        serial: An identifier that is unique within the process.
    """

    def __init__(
        self, names: list[str], is_integer: bool = False, name_prefix: str | None = None
    ) -> None:
        self.names, self.is_integer, self.name_prefix = names, is_integer, name_prefix
        self.is_hashed = False
        self.first_record_index = 0
        self.first_record_indices: list[int] = []
        self.serial = next(_SERIALS)

    def count_columns(self) -> int:
        return len(self.names if self.name_prefix is None else self.first_record_indices)

    def get_name(self, column: int) -> OutputName:
        return self.names[column]

    def may_have_name(self, name: object) -> bool:
        """Return whether a current or future column can have this name."""
        if self.name_prefix is None or type(name) is not str:
            return name in self.names
        return name.startswith(self.name_prefix) and name[len(self.name_prefix) :].isdigit()


class FeatureSink:
    """Receives features row by row. Values for the same hashed column are summed."""

    def __init__(self) -> None:
        self.skips_zeros = True

    def put_value(self, outputs: OutputColumns, column: int, value: float) -> None:
        raise NotImplementedError

    def end_row(self) -> None:
        pass


class DictSink(FeatureSink):
    """Collects one record's features in a dict, by name."""

    def __init__(self) -> None:
        self.skips_zeros = False
        self.values: Record = {}

    def put_value(self, outputs: OutputColumns, column: int, value: float) -> None:
        name = outputs.names[column] if column < len(outputs.names) else outputs.get_name(column)
        number: float
        if outputs.is_integer and abs(value) < 1e15:
            integer = int(value)
            number = integer
        else:
            number = value
        if outputs.is_hashed:
            size = len(self.values)
            previous = self.values.setdefault(name, number)
            if len(self.values) == size:
                self.values[name] = previous + number
        else:
            self.values[name] = number


class DenseSink(FeatureSink):
    """Fills `values[column, row]`, for operators that emit all their columns in every row."""

    def __init__(self, values: NDArray[np.float64]) -> None:
        self.skips_zeros = False
        self.values = values
        self.column = self.row = 0

    def put_value(self, outputs: OutputColumns, column: int, value: float) -> None:
        self.values[self.column, self.row] = value
        self.column += 1

    def end_row(self) -> None:
        self.column, self.row = 0, self.row + 1


class SparseSink(FeatureSink):
    """Collects entries in compressed sparse row (CSR) form.

    An entry's column is relative to its `OutputColumns`, which `owners` indexes by serial.
    """

    def __init__(self) -> None:
        self.skips_zeros = True
        self.owners = HashIndex()
        self.owner_rows, self.columns = allocate_ints(64), allocate_ints(64)
        self.values = allocate_floats(64)
        self.row_offsets = allocate_longs(64)
        self.size = self.row_count = 0

    def put_value(self, outputs: OutputColumns, column: int, value: float) -> None:
        size = self.size
        if size == len(self.values):
            self.owner_rows = grow_array(self.owner_rows, 4 * size)
            self.columns = grow_array(self.columns, 4 * size)
            self.values = grow_array(self.values, 4 * size)
        owner = self.owner_rows[size - 1] if size else 0
        if self.owners.codes[owner] != outputs.serial:
            owner = self.owners.find_row(outputs.serial) or self.owners.append_key(
                outputs.serial, cast(KeyValue, outputs)
            )
        self.owner_rows[size], self.columns[size], self.values[size] = owner, column, value
        self.size += 1

    def end_row(self) -> None:
        self.row_count += 1
        if self.row_count == len(self.row_offsets):
            self.row_offsets = grow_array(self.row_offsets, 4 * self.row_count)
        self.row_offsets[self.row_count] = self.size

    def get_owners(self) -> list[OutputColumns]:
        """Return the `OutputColumns` of owner rows 1, 2, ..., which `owners` stores as keys."""
        return cast(list[OutputColumns], self.owners.keys)

    def get_arrays(
        self,
    ) -> tuple[NDArray[np.intc], NDArray[np.intc], NDArray[np.float64], NDArray[np.longlong]]:
        """Return each entry's owner row (from 1), column and value, and the row offsets."""
        return (
            np.asarray(self.owner_rows)[: self.size],
            np.asarray(self.columns)[: self.size],
            np.asarray(self.values)[: self.size],
            np.asarray(self.row_offsets)[: self.row_count + 1],
        )
