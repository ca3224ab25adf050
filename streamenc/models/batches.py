"""Reads batches of features, labels and weights for `Learner.process_rows`."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from streamenc.core.errors import InputError, format_value
from streamenc.core.labels import as_float, validate_weight
from streamenc.core.types import Data, Value
from streamenc.io.frames.frame import Frame, NamedArrays
from streamenc.io.frames.integrity import validate_sparse_matrix
from streamenc.models.learners import FeatureRows, Learner, SoftmaxLearner, check_class_count
from streamenc.models.vector import hash_feature_name, make_feature_error

type ColumnNames = Sequence[Value] | Callable[[NDArray[np.intp]], list[Value]] | None
"""The names of a matrix's columns, or a function from column indices to names."""


def read_feature_rows(X: Data, names: ColumnNames = None) -> FeatureRows:
    """Convert a frame or a matrix to CSR form. Only the names of non-zero columns are hashed."""
    if not (isinstance(X, np.ndarray) or sparse.issparse(X)):
        frame = Frame(X)
        names, X = list(frame.names), _read_frame_values(frame)
    if X.ndim != 2 or X.dtype.kind not in "biuf":
        raise InputError(f"X must be a matrix of numbers, not {X.dtype} with shape {X.shape}")
    if not (names is None or callable(names) or len(names) == X.shape[1]):
        raise InputError(f"X has {X.shape[1]:,} columns but {len(names):,} names")
    matrix = validate_sparse_matrix(X) if sparse.issparse(X) else _convert_dense_matrix(X)
    is_hypersparse = matrix.shape[1] > 8 * matrix.nnz
    used_columns = (
        np.unique(matrix.indices) if is_hypersparse else np.flatnonzero(np.bincount(matrix.indices))
    )
    if callable(names):
        used_names = _call_for_names(names, used_columns)
    else:
        used_names = (
            used_columns.tolist()
            if names is None
            else [names[column] for column in used_columns.tolist()]
        )
    for entry in np.flatnonzero(~np.isfinite(matrix.data))[:1]:
        name = used_names[np.searchsorted(used_columns, matrix.indices[entry])]
        raise make_feature_error(name, float(matrix.data[entry]))
    ids = np.zeros(matrix.shape[1], np.uint32)  # untouched pages are never allocated
    ids[used_columns] = list(map(hash_feature_name, used_names))
    return matrix.indptr, ids[matrix.indices], matrix.data


def _convert_dense_matrix(X: NDArray[np.generic]) -> sparse.csr_matrix:
    # SciPy supports neither half precision nor a foreign byte order.
    is_supported = X.dtype.isnative and X.dtype != np.float16
    return sparse.csr_matrix(X if is_supported else X.astype(float), dtype=float)


def _call_for_names(
    get_names: Callable[[NDArray[np.intp]], list[Value]], columns: NDArray[np.intp]
) -> list[Value]:
    names = get_names(columns.copy())
    if not hasattr(names, "__len__") or len(name_list := list(names)) != len(columns):
        raise InputError(
            f"names returned {format_value(names)}; expected {len(columns):,} names, one per index"
        )
    return name_list


def _read_frame_values(frame: Frame) -> NDArray[np.float64]:
    values = np.empty((frame.row_count, len(frame.names)))
    for column, name in enumerate(frame.names):
        series = frame.get_series(name)
        if series.dtype.is_numeric() and not series.null_count():
            values[:, column] = series.to_numpy()
            continue
        raw_values = frame.read_columns([name])[name].to_list()
        values[:, column] = list(map(as_float, raw_values))
        for row in np.flatnonzero(np.isnan(values[:, column]))[:1]:
            raise make_feature_error(name, raw_values[row])
    return values


def read_labels_and_weights(
    learner: Learner, row_count: int, y: Data, w: Data
) -> tuple[list[Value], list[float]]:
    """Return each row's parsed label and weight, or raise `InputError` if any is invalid."""
    frame = Frame(NamedArrays(rows=np.empty(row_count)))
    labels = list(map(learner.parse_label, frame.align_column(y, "y").to_list()))
    if isinstance(learner, SoftmaxLearner):
        check_class_count(len({*learner.labels, *labels}))
    if hasattr(w, "__len__"):
        return labels, list(map(validate_weight, frame.align_column(w, "w").to_list()))
    return labels, [validate_weight(1.0 if w is None else w)] * row_count
