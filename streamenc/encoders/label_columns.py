"""Finds the columns of a frame that are its labels, so that they are not encoded."""

from collections.abc import Collection, Sequence
from typing import override

import numpy as np
from numpy.typing import NDArray

from streamenc.core.columns import Column
from streamenc.core.errors import InputError
from streamenc.core.names import InputName
from streamenc.core.types import Data, Value
from streamenc.encoders.spec import Spec
from streamenc.io.frames.frame import Frame

# In fewer rows, an ordinary feature can match the labels by chance.
MIN_LABEL_ROWS = 1000
# Numeric labels with more distinct values in `MIN_LABEL_ROWS` rows are continuous.
_MAX_CLASSES = 100
# Most columns are ruled out by this many rows.
_PREFIX_ROWS = 32


class FeatureFrame(Frame):
    """A view of `frame` without the `hidden` columns. It factorises each column only once."""

    def __init__(self, frame: Frame, hidden: Collection[InputName] = ()) -> None:
        self._columns: dict[InputName, Column] = {}
        self.__dict__.update(frame.__dict__)
        self.names = {name: None for name in frame.names if name not in hidden}
        self._columns = {name: self._columns[name] for name in self._columns if name not in hidden}

    @override
    def read_columns(self, names: Sequence[InputName]) -> dict[InputName, Column]:
        self._columns |= super().read_columns([name for name in names if name not in self._columns])
        return {name: self._columns[name] for name in names}


def find_label_columns(spec: Spec, frame: Frame, y: Data) -> list[InputName]:
    """Return the columns that hold the labels `y`, and that `spec` encodes without naming them.

    Such a column has the name and the values of the series `y`. From `MIN_LABEL_ROWS` rows, it is
    also any column whose values map one-to-one to the labels. Since that is true of any two
    continuous columns, the mapping to continuous labels must be monotonic.
    """
    if y is None or not spec.reads_all:
        return []
    named = {*spec.inputs, *spec.passed_through(())}
    names = [name for name in frame.names if name not in named and spec.encodes(name)]
    y_name: Value = getattr(y, "name", None)  # only a series has a name
    is_series_of_frame = (
        not frame.arrays
        and y_name in names
        and np.array_equal(frame.get_series(y_name).to_numpy(), y)
    )
    found: list[InputName] = [y_name] if is_series_of_frame else []
    if frame.row_count < MIN_LABEL_ROWS:
        return found
    try:
        labels = frame.align_column(y, "y")
    except InputError:
        return found  # reported by the caller, if it uses the labels
    first_labels = _get_row_keys(labels, MIN_LABEL_ROWS)
    is_continuous = (
        len(np.unique(first_labels)) > _MAX_CLASSES
        and _read_numbers(labels, MIN_LABEL_ROWS) is not None
    )
    matches = _is_monotonic if is_continuous else _is_one_to_one
    return found + [
        name
        for name, column in frame.read_columns(
            [name for name in names if name not in found]
        ).items()
        if all(matches(column, labels, stop) for stop in (_PREFIX_ROWS, MIN_LABEL_ROWS, None))
    ]


def _is_one_to_one(column: Column, labels: Column, stop: int | None) -> bool:
    """Test the rows before `stop`. The entire column must also have at least two values."""
    keys, label_keys = _get_row_keys(column, stop), _get_row_keys(labels, stop)
    if stop is not None:
        values, label_values = keys.tolist(), label_keys.tolist()
        pairs = set(zip(values, label_values, strict=True))
        return len(pairs) == len(set(values)) == len(set(label_values))
    distinct, first_rows, codes = np.unique(keys, return_index=True, return_inverse=True)
    mapping = label_keys[first_rows]
    return 1 < len(distinct) == len(np.unique(mapping)) and np.array_equal(
        mapping[codes], label_keys
    )


def _is_monotonic(column: Column, labels: Column, stop: int | None) -> bool:
    """Return whether the rows before `stop` have the ranks of their labels, or the reverse."""
    numbers, label_numbers = _read_numbers(column, stop), _read_numbers(labels, stop)
    if numbers is None or label_numbers is None:
        return False
    label_ranks = np.unique(label_numbers, return_inverse=True)[1]
    return any(
        np.array_equal(np.unique(sign * numbers, return_inverse=True)[1], label_ranks)
        for sign in (1, -1)
    )


def _get_row_keys(column: Column, stop: int | None) -> NDArray[np.integer]:
    """Return an integer for each row before `stop`. Rows with equal values have equal integers."""
    indices = column.indices[:stop]
    if isinstance(column.values, list):
        return indices
    keys: NDArray[np.integer] = column.values[indices].view(np.int64)  # an array may repeat values
    return keys


def _read_numbers(column: Column, stop: int | None) -> NDArray[np.float64] | None:
    """Return the rows before `stop` as floats, or None if they are not numeric."""
    values, indices = column.values, column.indices[:stop]
    if not isinstance(values, list):
        return np.asarray(values[indices], float)
    try:
        numbers = np.array([values[index] for index in indices.tolist()], float)
    except TypeError, ValueError, OverflowError:
        return None
    return numbers if numbers.ndim == 1 else None
