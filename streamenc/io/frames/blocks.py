"""Blocks of encoded rows, and their assembly into a matrix or a dataframe."""

from dataclasses import dataclass
from typing import NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import DTypeLike, NDArray
lazy from scipy import sparse

from streamenc.core.errors import InputError
from streamenc.core.features import OutputColumns, SparseSink
from streamenc.core.layout import ColumnLayout
from streamenc.core.names import InputName
from streamenc.core.types import Data
from streamenc.io.frames.frame import Frame

MAX_DENSE_CELLS = 500_000_000
# A hasher with more slots than this has a dense column only for each slot in use.
MAX_DENSE_SLOTS = 1024
# A result with at most this many columns is never rejected as too large.
_ALWAYS_ALLOWED_WIDTH = 2000


class Entries(NamedTuple):
    """Features in CSR form. Entry `i` is in column `columns[i]` of `owners[owner_ids[i] - 1]`."""

    owners: list[OutputColumns]
    owner_ids: NDArray[np.integer]
    columns: NDArray[np.integer]
    values: NDArray[np.float64]
    row_offsets: NDArray[np.integer]


@dataclass
class DenseBlock:
    """`values[column, row]` of some outputs. With `row_indices`, result row `i` is that row."""

    outputs: list[OutputColumns]
    values: NDArray[np.float64]
    row_indices: NDArray[np.integer] | None = None

    def get_entries(self) -> Entries:
        widths = [outputs.count_columns() for outputs in self.outputs]
        row_count = self.values.shape[1]
        return Entries(
            self.outputs,
            np.tile(np.repeat(np.arange(len(widths)) + 1, widths), row_count),
            np.tile(np.concatenate([np.arange(width) for width in widths]), row_count),
            self.values.T.ravel(),
            np.arange(row_count + 1) * sum(widths),
        )


@dataclass
class SparseBlock:
    """With a `first_record_index`, the rows were encoded only after all had been learned."""

    sink: SparseSink
    row_indices: NDArray[np.integer] | None = None
    first_record_index: int | None = None

    def get_entries(self) -> Entries:
        return Entries(self.sink.get_owners(), *self.sink.get_arrays())


type Block = DenseBlock | SparseBlock


def build_sparse_matrix(
    blocks: list[Block], layout: ColumnLayout, row_count: int
) -> sparse.csr_matrix:
    parts = []
    for block in blocks:
        owners, owner_ids, columns, values, row_offsets = block.get_entries()
        indices = layout.locate_columns(owners, owner_ids, columns)
        if len(indices) and indices.min() < 0:  # outputs of fields that were never learned
            values, indices = np.where(indices < 0, 0.0, values), np.maximum(indices, 0)
        shape = len(row_offsets) - 1, max(layout.width, 1)
        part = sparse.csr_matrix((values, indices, row_offsets), shape)
        parts.append(part if block.row_indices is None else part[block.row_indices])
    if not parts or not layout.width:
        return sparse.csr_matrix((row_count, layout.width))
    matrix = parts[0]
    if len(parts) > 1:  # stacking and folding the column indices is faster than adding the parts
        stacked = sparse.hstack(parts, format="csr")
        folded = stacked.data, stacked.indices % layout.width, stacked.indptr
        matrix = sparse.csr_matrix(folded, (row_count, layout.width))
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def build_dense_columns(
    blocks: list[Block], outputs: list[OutputColumns], row_count: int, dtype: DTypeLike
) -> tuple[list[InputName], NDArray[np.number]]:
    """Return the column names, and `values[column, row]`. Hashed slots come last."""
    sparse_blocks: list[Block] = [block for block in blocks if isinstance(block, SparseBlock)]
    emitted = [owner for block in sparse_blocks for owner in block.get_entries().owners]
    named = [group for group in dict.fromkeys(outputs + emitted) if not group.is_hashed]
    offsets = np.cumsum([0, *[group.count_columns() for group in named]]).tolist()
    check_dense_size(row_count, offsets[-1])
    names = [group.get_name(column) for group in named for column in range(group.count_columns())]
    hashed = [group for group in outputs if group.is_hashed]
    slot_names, slots = _collect_slots(sparse_blocks, hashed, row_count) if hashed else ([], None)

    shared = _find_shared_array(blocks, named)
    if shared is not None and shared.shape == (len(names), row_count):
        return names, shared.astype(dtype, copy=False)
    check_dense_size(row_count, len(names) + len(slot_names))
    values = np.zeros((len(names) + len(slot_names), row_count), dtype)
    offset_by_group = dict(zip(named, offsets, strict=False))
    for block in blocks:
        if isinstance(block, DenseBlock):
            _write_dense_block(block, offset_by_group, values)
        else:
            _write_sparse_block(block, offset_by_group, values)
    if slots is not None:
        values[len(names) + slots.col, slots.row] = slots.data
    return names + slot_names, values


def _find_shared_array(
    blocks: list[Block], named: list[OutputColumns]
) -> NDArray[np.float64] | None:
    """Return the array that all blocks are consecutive views of, which can be used with no copy."""
    views = [
        block for block in blocks if isinstance(block, DenseBlock) and block.row_indices is None
    ]
    if not views or len(views) < len(blocks):
        return None
    base = views[0].values.base
    is_shared = all(block.values.base is base for block in views)
    is_in_order = [group for block in views for group in block.outputs] == named
    return base if is_shared and is_in_order else None


def _collect_slots(
    blocks: list[Block], hashed: list[OutputColumns], row_count: int
) -> tuple[list[InputName], sparse.coo_matrix]:
    """Return the names of the slots that get a column, and a matrix with those columns."""
    layout = ColumnLayout(hashed)
    matrix = build_sparse_matrix(blocks, layout, row_count)
    in_use = np.unique(matrix.indices).astype(np.int64)
    names: list[InputName] = []
    included, offset = [], 0
    for group in layout.outputs:
        width = group.count_columns()
        if width <= MAX_DENSE_SLOTS:
            slots = np.arange(width)
        else:
            slots = in_use[(in_use >= offset) & (in_use < offset + width)] - offset
        included.append(slots + offset)
        names += map(group.get_name, slots.tolist())
        offset += width
    entries = matrix.tocoo()
    entries.col = np.searchsorted(np.concatenate(included), entries.col)
    return names, entries


def _write_dense_block(
    block: DenseBlock, offsets: dict[OutputColumns, int], result: NDArray[np.number]
) -> None:
    target = result[offsets[block.outputs[0]] :][: len(block.values)]
    if block.row_indices is None:
        target[:] = block.values
    else:
        np.take(block.values.astype(result.dtype, copy=False), block.row_indices, 1, target, "clip")


def _write_sparse_block(
    block: SparseBlock, offsets: dict[OutputColumns, int], result: NDArray[np.number]
) -> None:
    """Write the block's named columns, and skip its hashed ones."""
    owners, owner_ids, columns, values, row_offsets = block.get_entries()
    row_count = len(row_offsets) - 1
    rows = np.repeat(np.arange(row_count), np.diff(row_offsets))
    if block.row_indices is None:
        entry_offsets = np.array([0, *[offsets.get(owner, -1) for owner in owners]])[owner_ids]
        is_named = entry_offsets >= 0
        result[(entry_offsets + columns)[is_named], rows[is_named]] = values[is_named]
    elif owners and owners[0] in offsets:
        [outputs] = owners
        distinct = np.zeros((outputs.count_columns(), row_count), result.dtype)
        distinct[columns, rows] = values
        target = result[offsets[outputs] :][: len(distinct)]
        np.take(distinct, block.row_indices, 1, target, "clip")
        is_one_hot = len(values) <= row_count and (values == 1).all()
        if block.first_record_index is not None and not is_one_hot:
            # In the record loop, a row has no value in the columns that later rows added.
            for column, added_at in enumerate(outputs.first_record_indices):
                target[column, : max(added_at - block.first_record_index, 0)] = 0


def check_dense_size(row_count: int, column_count: int) -> None:
    if row_count * column_count > MAX_DENSE_CELLS and column_count > _ALWAYS_ALLOWED_WIDTH:
        raise InputError(
            f"a dense result of {row_count:,} rows by {column_count:,} columns exceeds the limit "
            f"of {MAX_DENSE_CELLS:,} cells; use transform_sparse, or smaller batches"
        )


def build_frame(
    frame: Frame, names: list[InputName], values: NDArray[np.number], passthrough: list[InputName]
) -> Data:
    """Return `values[column, row]` and the `passthrough` columns, in the library of `frame`."""
    library = nw.get_native_namespace(frame.data)
    native = frame.data.to_native()
    if frame.data.implementation.is_pandas_like():
        encoded = library.DataFrame(values.T, native.index, names, copy=False)
        return library.concat([encoded, native[passthrough]], axis=1) if passthrough else encoded
    if not names:
        return frame.data.select(map(str, passthrough)).to_native()
    encoded = nw.from_dict(dict(zip(map(str, names), values, strict=True)), backend=library)
    return encoded.with_columns(map(frame.get_series, passthrough)).to_native()
