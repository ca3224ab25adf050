"""The mapping from operators' output columns to the column indices of a matrix."""

import numbers

import numpy as np
from numpy.typing import NDArray

from streamenc.core.errors import format_value
from streamenc.core.features import OutputColumns, OutputName
from streamenc.core.types import Data


class ColumnLayout:
    """Orders columns by first record index, so that new columns never move existing ones.

    Hashers with the same prefix share one block of slots.
    """

    def __init__(self, outputs: list[OutputColumns]) -> None:
        widest: dict[object, OutputColumns] = {}
        for block in outputs:
            key = _get_block_key(block)
            if block.count_columns() >= widest.setdefault(key, block).count_columns():
                widest[key] = block
        self.outputs = list(widest.values())
        # An item is one column, or a block of hash slots, which may have billions of columns.
        first_record_indices = [_get_first_record_indices(block) for block in self.outputs]
        counts = np.array(list(map(len, first_record_indices)), int)
        widths = np.repeat(
            [block.count_columns() if block.is_hashed else 1 for block in self.outputs], counts
        )
        self._order = np.argsort(np.concatenate([[], *first_record_indices]), kind="stable")
        self._offsets = np.empty(len(widths), np.int64)
        self._offsets[self._order] = widths[self._order].cumsum() - widths[self._order]
        self._starts = dict(zip(widest, (counts.cumsum() - counts).tolist(), strict=True))
        self.width = int(widths.sum())

    def locate_columns(
        self,
        owners: list[OutputColumns],
        owner_rows: NDArray[np.integer],
        columns: NDArray[np.integer],
    ) -> NDArray[np.integer]:
        """Return each entry's matrix column, or -1 if the layout lacks it.

        Entry `i` is column `columns[i]` of `owners[owner_rows[i] - 1]`.
        """
        starts = np.array([-1, *[self._starts.get(_get_block_key(block), -1) for block in owners]])
        is_hashed = np.array([False, *[block.is_hashed for block in owners]])
        offsets: NDArray[np.int64] = np.append(self._offsets, -1)
        if len(owners) == 1 and is_hashed[1] and offsets[starts[1]] == 0:
            return columns
        if len(owners) == 1 and starts[1] >= 0:
            start = int(starts[1])
            return int(offsets[start]) + columns if is_hashed[1] else offsets[start + columns]
        slot_offsets = np.where(is_hashed[owner_rows], columns, 0)
        items = starts[owner_rows]
        item_offsets: NDArray[np.int64] = offsets[
            np.where(items < 0, -1, items + columns - slot_offsets)
        ]
        return item_offsets + slot_offsets

    def get_names(self, matrix_columns: NDArray[np.integer]) -> list[OutputName]:
        """Return the names of these matrix columns, or raise `IndexError`."""
        matrix_columns = validate_column_indices(matrix_columns, self.width)
        items = self._order[
            np.searchsorted(self._offsets[self._order], matrix_columns, "right") - 1
        ]
        starts = np.array(list(self._starts.values()), int)
        owners = np.searchsorted(starts, items, "right") - 1
        columns = items - starts[owners] + matrix_columns - self._offsets[items]
        pairs = zip(owners.tolist(), columns.tolist(), strict=True)
        return [self.outputs[owner].get_name(column) for owner, column in pairs]


def validate_column_indices(values: Data, column_count: int) -> NDArray[np.int64]:
    """Return a copy of `values`. Raise `IndexError` unless all are in `range(column_count)`."""
    is_integer_array = type(values) is np.ndarray and values.dtype.kind in "iu"
    indices = values if is_integer_array else np.array(values, object)
    if indices.ndim != 1 or not (is_integer_array or all(map(_is_integer, indices))):
        raise IndexError(f"column indices must be a list of integers, not {format_value(values)}")
    for index in indices[(indices < 0) | (indices >= column_count)][:1].tolist():
        raise IndexError(
            f"column index {format_value(index)} is out of range for {column_count:,} columns"
        )
    return np.array(indices, np.int64)


def _is_integer(value: object) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def _get_block_key(outputs: OutputColumns) -> object:
    return outputs.name_prefix if outputs.is_hashed else outputs


def _get_first_record_indices(outputs: OutputColumns) -> list[int]:
    if outputs.is_hashed:
        return [0]
    if outputs.name_prefix is None:
        return [outputs.first_record_index] * outputs.count_columns()
    return outputs.first_record_indices
