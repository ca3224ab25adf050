"""Validation and conversion of the `X` and `y` that scikit-learn passes."""

from collections.abc import Sequence
from typing import cast

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa
from sklearn.utils import check_array

from streamenc.core.errors import InputError, format_value
from streamenc.core.labels import normalize_label
from streamenc.core.types import Data, Value
from streamenc.encoders.spec import Spec
from streamenc.io.frames.frame import Frame, as_frame
from streamenc.io.frames.integrity import check_column
from streamenc.sklearn.parameters import Adaptable


def make_initial_frame(spec: Spec, X: Data, min_row_count: int = 1) -> Data:
    """Return `X` as a frame, for an adapter that has no fitted columns yet."""
    names = list(dict.fromkeys([*spec.learned_inputs, *spec.times, *spec.passed_through(())]))
    if _has_names(X):
        return as_frame(X, names)
    array = _validate_array(X, len(names) == 1, min_row_count)
    is_unambiguous = len(names) == 1 or any(type(name) is int for name in names)
    frame = as_frame(array, names if is_unambiguous else [])
    if missing := [name for name in names if name not in frame]:
        raise InputError(
            f"X is an array, so it has no columns named {format_value(missing)}; "
            "pass a frame, as after set_output(transform='pandas'), or give the fields as positions"
        )
    return frame


def make_fitted_frame(
    spec: Spec, X: Data, columns: Sequence[Value], optional: Sequence[Value], is_learning: bool
) -> Data:
    """Return `X` as a frame of only the `columns` that the adapter was fitted on.

    A frame may lack those in `optional`.
    """
    if not _has_names(X):
        array = _validate_array(X, len(columns) == 1, 0)
        if (width := array.shape[1] if array.ndim > 1 else 1) != len(columns):
            raise InputError(
                f"X has {width} features, but SklearnEncoder is expecting {len(columns)} features "
                "as input"
            )
        return as_frame(array, list(columns), keep_integer_names=True)
    frame = Frame(as_frame(X, list(columns)))
    required = [*filter(spec.encodes, columns), *spec.passed_through(columns)]
    if missing := [name for name in required if name not in frame.names and name not in optional]:
        raise InputError(f"X lacks the columns {format_value(missing)}, which it had when fitted")
    expected = {*columns, *spec.times, *spec.inputs}
    extra: list[Value] = [name for name in frame.names if name not in expected]
    if extra and is_learning and spec.reads_all:
        raise InputError(f"X has the columns {format_value(extra)}, which it lacked when fitted")
    return (frame.data.drop(cast("list[str]", extra)) if extra else frame.data).to_native()


def validate_labels(encoder: Adaptable, y: Data) -> Data:
    """Return `y` in a form that encoders accept, and reject None if labels are required."""
    if y is None and encoder.spec.needs_labels:
        raise InputError("this encoder requires y to be passed, but the target y is None")
    return unwrap_array_like(y)


def unwrap_array_like(values: Data) -> Data:
    """Convert an object that has `__array__` but no length to an array. Return others as is."""
    is_opaque = hasattr(values, "__array__") and not hasattr(values, "__len__")
    return np.asarray(values) if is_opaque and not np.isscalar(values) else values


def check_named_labels(encoder: Adaptable, frame: Data, y: Data) -> None:
    """Reject a training set in which no label matches the encoder's `positive` or `classes`."""
    for part in encoder.parts:
        for parameter in "positive", "classes":
            if (value := part.spec.settings.get(parameter)) is None:
                continue
            labels = Frame(frame).align_column(y, "y").get_value_list()
            expected_labels = map(normalize_label, value if parameter == "classes" else [value])
            if len(labels) > 1 and set(map(normalize_label, labels)).isdisjoint(expected_labels):
                raise InputError(
                    f"{parameter}={format_value(value)} matches none of the labels "
                    f"{format_value(labels)}. "
                    "Stacking, voting and cross_val_predict recode labels as 0, 1, ... in sorted "
                    "order: inside them, name the labels by those numbers"
                )


def _has_names(X: Data) -> bool:
    return isinstance(
        nw.from_native(X, allow_series=True, pass_through=True),
        (nw.DataFrame, nw.LazyFrame, nw.Series),
    ) or isinstance(X, pa.RecordBatch)


def _validate_array(X: Data, is_one_column: bool, min_row_count: int) -> Data:
    check_column(X, "X")
    # NumPy would convert a list of mixed types to strings.
    X = np.array(X, dtype=object) if isinstance(X, (list, tuple, pa.Array)) else X
    # A 1-D numeric array is ambiguous: a row or a column. A 1-D array of texts is a column.
    is_numeric = isinstance(X, np.ndarray) and X.dtype.kind in "iuf"
    return check_array(
        X,
        dtype=None,
        ensure_all_finite=False,
        ensure_2d=is_numeric and not is_one_column,
        ensure_min_samples=min_row_count,
    )
