"""Validation of the indices and offsets inside a caller's data.

pandas, Arrow and SciPy can all construct inconsistent arrays, and then read them without bounds
checks, as our compiled code does.
"""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
lazy from scipy import sparse

from streamenc.core.errors import InputError, format_value
from streamenc.core.types import Data

# Offsets are validated without UTF-8, which is cheaper to validate once per distinct value.
_BINARY_TYPES = frozendict(
    {
        pa.string().id: pa.binary(),
        pa.large_string().id: pa.large_binary(),
        pa.string_view().id: pa.binary_view(),
    }
)


def check_column(column: Data, description: str) -> None:
    """Raise `InputError` for invalid codes or offsets in a pandas or Arrow column."""
    try:
        _check_array(column)
    except (pa.ArrowException, InputError) as error:
        raise InputError(f"{description} is corrupt: {error}") from None


def _check_array(array: Data) -> None:
    if isinstance(array, pa.ChunkedArray):
        for chunk in array.chunks:
            _check_array(chunk)
    elif isinstance(array, pa.Array):
        binary_type = _BINARY_TYPES.get(array.type.id)
        (array if binary_type is None else array.view(binary_type)).validate(full=True)
    elif getattr(dtype := getattr(array, "dtype", None), "storage", None) == "pyarrow":
        _check_array(pa.array(getattr(array, "array", array)))
    elif getattr(dtype, "name", None) == "category":
        categorical: Data = getattr(array, "array", array)
        _check_array(categorical.categories)
        check_index_range(categorical.codes, -1, len(categorical.categories), "categorical codes")


def check_index_range(indices: NDArray[np.integer], start: int, stop: int, name: str) -> None:
    """Raise `InputError` unless `indices` is a vector of integers in `[start, stop)`."""
    if indices.ndim != 1 or (len(indices) and indices.dtype.kind not in "iu"):
        raise InputError(f"{name} must be a sequence of integers, not {format_value(indices)}")
    for index in (indices.min(), indices.max()) if len(indices) else ():
        if not start <= index < stop:
            raise InputError(f"{name} must be in [{start}, {stop}), but include {index}")


def validate_permutation(order: Data, row_count: int) -> NDArray[np.intp]:
    """Return a copy of `order`, which must hold each index below `row_count` once."""
    message = "order must be a permutation of the row indices"
    check_column(order, "order")
    try:
        indices = np.array(order)
        check_index_range(indices, 0, row_count, "they")
    except ValueError as error:
        raise InputError(f"{message}: {error}") from None
    indices = indices.astype(np.intp, copy=False)
    if len(indices) != row_count or not np.bincount(indices, minlength=row_count).all():
        raise InputError(f"{message}: each of the {row_count:,} must occur once")
    return indices


def validate_sparse_matrix(X: Data) -> sparse.csr_matrix:
    """Return a SciPy matrix of any format as CSR, in arrays that the caller cannot mutate."""
    try:
        matrix = sparse.csr_matrix(_copy_sparse_matrix(X), dtype=float)
        check_index_range(matrix.indices, 0, matrix.shape[1], "indices")
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(f"X is a corrupt {X.format.upper()} matrix: {error}") from None
    return matrix


def _copy_sparse_matrix(X: Data) -> Data:
    """Return a copy that SciPy can convert to CSR without reading or writing out of bounds."""
    match X.format:
        case "csr" | "csc" | "bsr":
            return _copy_compressed_matrix(X)
        case "coo":  # this constructor and the next validate their arguments
            return sparse.coo_matrix((X.data, X.coords), X.shape, copy=True)
        case "dia":
            return sparse.dia_matrix((X.data, X.offsets), X.shape, copy=True)
        case "lil":
            lengths = list(map(len, X.rows))
            if len(lengths) != X.shape[0] or lengths != list(map(len, X.data)):
                raise InputError("rows and data must have lists of equal length for each row")
    return X.tocsr()


def _copy_compressed_matrix(X: Data) -> Data:
    # SciPy's `check_format` modifies the matrix, and skips `indptr` if its last offset is 0.
    data, indices, indptr = np.array(X.data), np.array(X.indices), np.array(X.indptr)
    check_index_range(indptr, 0, len(indices) + 1, "indptr")
    if (indptr[1:] < indptr[:-1]).any():
        raise InputError("indptr must be non-decreasing")
    matrix = type(X)((data, indices, indptr), X.shape)
    index_count = X.shape[0 if X.format == "csc" else 1]
    if X.format == "bsr":
        if np.remainder(X.shape, matrix.blocksize).any():
            raise InputError(f"the shape {X.shape} is not a multiple of {matrix.blocksize}")
        index_count //= matrix.blocksize[1]
    check_index_range(indices[: indptr[-1]], 0, index_count, "indices")
    return matrix
