"""Factorises NumPy, pandas, polars and Arrow columns into distinct values and row indices."""

import itertools

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streamenc.core.columns import Column, factorize_values
from streamenc.core.errors import InputError
from streamenc.core.types import Data, Value

_CARDINALITY_SAMPLE = 2000


def factorize_numpy(array: NDArray[np.generic]) -> Column:
    if array.dtype.kind in "biuf" and array.dtype.itemsize <= 8:
        # Arrow requires the native byte order.
        return factorize_arrow(pa.array(array.astype(array.dtype.newbyteorder("="), copy=False)))
    return factorize_values(array.tolist() if array.dtype.kind in "OUS" else list(array))


def factorize_series(series: nw.Series[Data]) -> Column:
    native = series.to_native()
    if series.implementation.is_pandas():
        if native.dtype == "category":
            return Column([None, *native.cat.categories], native.cat.codes.to_numpy(np.intc) + 1)
        # Arrow would coerce mixed values to one type, and cannot hold every Python string.
        if native.dtype == object or getattr(native.dtype, "storage", None) == "python":
            return factorize_values(native.tolist())
        if isinstance(native.dtype, np.dtype) and not native.dtype.isnative:
            return factorize_numpy(native.to_numpy())
    if series.dtype in (nw.Object, nw.Unknown, nw.Int128, nw.UInt128):
        return factorize_values(series.to_list())
    if series.dtype == nw.String and series.implementation.is_polars():
        native = pa.chunked_array(native)  # string views, where `to_arrow` would copy every string
    try:
        array = native if isinstance(native, pa.ChunkedArray) else series.to_arrow()
    except pa.ArrowException, TypeError:  # Arrow lacks the type, as for a list of 128-bit integers
        return factorize_values(series.to_list())
    return factorize_arrow(array)


def factorize_arrow(array: pa.Array | pa.ChunkedArray) -> Column:
    if not len(array):
        return factorize_values([])
    is_float = array.type == pa.float64()
    if is_float and 2 * len(array[:_CARDINALITY_SAMPLE].unique()) > _CARDINALITY_SAMPLE:
        return wrap_numbers(array.to_numpy(zero_copy_only=False))
    try:
        encoded = pc.dictionary_encode(array)
        if isinstance(encoded, pa.ChunkedArray):
            encoded = encoded.chunk(0) if encoded.num_chunks == 1 else encoded.combine_chunks()
    except pa.ArrowNotImplementedError, pa.ArrowInvalid:  # lists, or incompatible dictionaries
        return factorize_values(array.to_pylist())
    dictionary, indices = encoded.dictionary, encoded.indices
    try:
        dictionary.validate(full=True)
    except pa.ArrowInvalid as error:
        raise InputError(f"a column's distinct values are corrupt: {error}") from None
    has_nulls = bool(indices.null_count)
    if has_nulls:
        indices = indices.cast(pa.int32()).fill_null(len(dictionary))
    # A dictionary array's indices are the caller's memory, which could change after validation.
    row_indices = np.array(indices, np.intc, copy=pa.types.is_dictionary(array.type) or None)
    return Column(_convert_dictionary(dictionary, has_nulls), row_indices)


def _convert_dictionary(
    dictionary: pa.Array, has_nulls: bool
) -> list[Value] | NDArray[np.int64] | NDArray[np.float64]:
    """Return a dictionary's values, followed by a missing value if the column `has_nulls`."""
    if dictionary.type == pa.float64():
        return np.append(dictionary.to_numpy(zero_copy_only=False), [np.nan] * has_nulls)
    if pa.types.is_signed_integer(dictionary.type) and not (dictionary.null_count or has_nulls):
        return np.asarray(dictionary.to_numpy(), np.int64)
    # Conversion through NumPy is several times faster, and keeps the type of a narrow float.
    values: list[Value]
    if "string" in str(dictionary.type):
        values = dictionary.to_numpy(zero_copy_only=False).tolist()
    elif pa.types.is_floating(dictionary.type):
        values = list(dictionary.to_numpy(zero_copy_only=False))
    else:
        values = dictionary.to_pylist()
    return values + [None] * has_nulls


def wrap_numbers(numbers: NDArray[np.float64]) -> Column:
    """Return a column with one value per row, for measurements that seldom repeat."""
    return Column(numbers, np.arange(len(numbers), dtype=np.intc))


def drop_unused_values(column: Column) -> Column:
    """Drop the declared levels of a categorical that no row has, so that they are not validated."""
    if not isinstance(column.values, list):
        return column
    is_used = np.bincount(column.indices, minlength=len(column.values)) > 0
    if is_used.all():
        return column
    values = list(itertools.compress(column.values, is_used))
    return Column(values, (is_used.cumsum() - 1)[column.indices])


def factorize_rows(columns: list[Column]) -> tuple[list[Column], NDArray[np.integer]]:
    """Return the columns with each distinct row once, and each original row's index in those."""
    if len(columns) == 1:
        return [Column(columns[0].values, np.arange(len(columns[0].values)))], columns[0].indices
    indices, distinct_count = columns[0].indices, 0
    for column in columns[1:]:
        pairs = pc.dictionary_encode(indices.astype(np.int64) * len(column.values) + column.indices)
        indices, distinct_count = pairs.indices.to_numpy(), len(pairs.dictionary)
    representatives = np.empty(distinct_count, np.intp)
    representatives[indices] = np.arange(len(indices))
    return [column.take_rows(representatives) for column in columns], indices
