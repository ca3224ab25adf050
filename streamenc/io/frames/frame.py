"""Reads the columns, labels and records of a pandas, polars or Arrow dataframe."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import cast

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamenc.core.columns import Column, factorize_values
from streamenc.core.errors import InputError
from streamenc.core.names import InputName
from streamenc.core.times import scale_epoch_times
from streamenc.core.types import Data, Record, Value
from streamenc.io.frames.factorize import (
    drop_unused_values,
    factorize_arrow,
    factorize_numpy,
    factorize_series,
    wrap_numbers,
)
from streamenc.io.frames.integrity import check_column

_MIN_ROWS_FOR_THREADS = 20_000
_RECORD_CHUNK_ROWS = 10_000


class NamedArrays(dict[InputName, NDArray[np.generic]]):
    """NumPy columns by name, for input that is not a dataframe."""


def records_to_arrays(records: list[Record]) -> NamedArrays:
    """Convert records to columns, with None where a record lacks a field."""
    names = dict.fromkeys(itertools.chain.from_iterable(records)) or [""]
    return NamedArrays(
        {name: np.fromiter([x.get(name) for x in records], object) for name in names}
    )


class Frame:
    """An eager dataframe of any library that narwhals supports, or `NamedArrays`.

    Attributes:
        data: The frame. For `NamedArrays` it has only their shape, as Arrow has no mixed columns.
        arrays: The `NamedArrays`, or an empty dict.
        names: The names of the columns that are visible to encoders, as an ordered set.
    """

    def __init__(self, native: Data) -> None:
        self.arrays = native if isinstance(native, NamedArrays) else NamedArrays()
        if self.arrays:
            native = pa.table({str(name): pa.nulls(len(native[name])) for name in native})
        if isinstance(native, pa.RecordBatch):
            native = pa.Table.from_batches([native])
        try:
            self.data: nw.DataFrame[Data] = nw.from_native(native, eager_only=True)
        except TypeError:
            raise InputError(
                f"X must be a pandas, polars or Arrow dataframe, not a {type(native).__name__}"
            ) from None
        except nw.exceptions.DuplicateError as error:
            raise InputError(str(error)) from None
        self.names: dict[InputName, None] = dict.fromkeys(self.arrays or self.data.columns)
        self.row_count = len(self.data)
        self._checked_names: set[InputName] = set()

    def get_series(self, name: InputName) -> nw.Series[Data]:
        """Return a column, or raise `InputError` if its codes or offsets are invalid."""
        series = self.data.get_column(cast("str", name))  # pandas also has integer names
        self._check_column(name, series.to_native())
        return series

    def _check_column(self, name: InputName, column: Data) -> None:
        if name not in self._checked_names:
            check_column(column, f"column {name!r}")
            self._checked_names.add(name)

    def check_all_columns(self) -> None:
        """Validate the unread columns too, which a selection of rows from `data` would index."""
        for name in self.data.columns:
            self.get_series(name)

    def check_selected(self, names: Iterable[InputName]) -> None:
        """Raise `InputError` if a column that is to pass through is absent."""
        for name in names:
            if name not in self.names:
                raise InputError(f"the selected field {name!r} is absent")

    def read_columns(self, names: Sequence[InputName]) -> dict[InputName, Column]:
        """Return the named columns. An absent column has only missing values."""
        if self.row_count < _MIN_ROWS_FOR_THREADS or len(names) < 2:
            return {name: self._read_column(name) for name in names}
        # Arrow releases the GIL while it factorises, which is most of a batch's cost.
        with ThreadPoolExecutor(os.process_cpu_count()) as pool:
            return dict(zip(names, pool.map(self._read_column, names), strict=True))

    def _read_column(self, name: InputName) -> Column:
        if name not in self.names:
            return self.make_constant_column(None)
        if self.arrays:
            return factorize_numpy(self.arrays[name])
        if self.data.implementation.is_pandas():
            # pandas stores strings in Arrow, and narwhals would double a small frame's cost.
            series = self.data.to_native()[name]
            if getattr(series.dtype, "storage", None) == "pyarrow":
                self._check_column(name, array := pa.array(series.array))
                return factorize_arrow(array)
        return factorize_series(self.get_series(name))

    def read_times(self, name: InputName) -> Column:
        """Return a column of event times. Its values are a list, or an array of epoch seconds."""
        if name not in self.names or self.arrays or self.get_series(name).dtype != nw.Datetime:
            column = drop_unused_values(self._read_column(name))
            if isinstance(column.values, list):
                return column
            seconds = scale_epoch_times(column.values.astype(float, copy=False))
            return Column(seconds, column.indices)
        times = self.get_series(name).to_arrow()
        microseconds = times.cast(pa.timestamp("us", times.type.tz), safe=False).cast(pa.int64())
        return wrap_numbers(microseconds.to_numpy(zero_copy_only=False) / 1e6)

    def make_constant_column(self, value: Value) -> Column:
        return Column(
            [value] if self.row_count else [], np.broadcast_to(np.intc(0), self.row_count)
        )

    def align_column(self, values: Data, name: str) -> Column:
        """Return labels or weights, matched to the rows by position. Errors call them `name`."""
        if isinstance(values, (str, dict)) or not hasattr(values, "__len__"):
            raise InputError(f"{name} must be a series, array or list, not {values!r:.60}")
        if len(values) != self.row_count:
            raise InputError(f"X has {self.row_count:,} rows but {name} has {len(values):,}")
        index = nw.maybe_get_index(self.data)
        if index is not None and _is_permutation(index, getattr(values, "index", None)):
            raise InputError(
                f"X and {name} have the same index in different orders, and rows are matched by "
                f"position; pass {name}.loc[X.index], or {name}.to_numpy() to keep positions"
            )
        column = _factorize_vector(values, name)
        if len(column.indices) != self.row_count:
            raise InputError(
                f"{name} has the length {self.row_count:,} but {len(column.indices):,} items"
            )
        return column

    def _read_values(self, name: InputName, rows: slice) -> list[Value]:
        try:
            return self.get_series(name)[rows].to_list()
        except UnicodeDecodeError as error:
            raise InputError(f"column {name!r} is corrupt: {error}") from None

    def iter_records(self) -> Iterator[Record]:
        for start in range(0, self.row_count, _RECORD_CHUNK_ROWS):
            rows = slice(start, start + _RECORD_CHUNK_ROWS)
            columns = [
                self.arrays[name][rows] if self.arrays else self._read_values(name, rows)
                for name in self.names
            ]
            for row in zip(*columns, strict=True):
                yield dict(zip(self.names, row, strict=True))


def _factorize_vector(values: Data, name: str) -> Column:
    if len(getattr(values, "shape", ())) > 1:
        if values.shape[1:] != (1,):
            raise InputError(f"{name} must be one column, not of shape {values.shape}")
        if hasattr(values, "columns"):
            Frame(values).check_all_columns()
        values = np.asarray(values).ravel()
    if isinstance(values, np.ndarray):
        return factorize_numpy(values)
    check_column(values, name)
    series = nw.from_native(values, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        return drop_unused_values(factorize_series(series))
    if isinstance(values, pa.Array):
        return drop_unused_values(factorize_arrow(values))
    return factorize_values(list(values))


def _is_permutation(index: Data, other: Data) -> bool:
    """Return whether `other` is also a pandas index, with the same labels in another order."""
    if getattr(other, "nlevels", None) != index.nlevels or index.equals(other):
        return False
    return bool(index.isin(other).all() and other.isin(index).all())


def as_frame(X: Data, names: Sequence[InputName], keep_integer_names: bool = False) -> Data:
    """Convert a series, array or list to a frame, and return any other `X` unchanged.

    The columns get `names` if there are as many. Integer names are column positions, unless
    `keep_integer_names` is set.
    """
    series = nw.from_native(X, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        name = cast("str", names[0]) if len(names) == 1 else series.name or "x0"
        return series.alias(name).to_frame().to_native()
    if not isinstance(X, (list, tuple, np.ndarray, pa.Array)):
        return X
    check_column(X, "X")
    array = X if isinstance(X, np.ndarray) else np.array(X, dtype=object)
    array = np.asarray(array) if isinstance(array, np.matrix) else array  # its rows are 2-D
    if array.ndim not in (1, 2):
        raise InputError(f"X must have one or two dimensions, not the shape {array.shape}")
    columns = [array] if array.ndim == 1 else list(array.T)
    is_positional = not keep_integer_names and any(type(name) is int for name in names)
    if is_positional or len(names) != len(columns):
        names = [index if is_positional else f"x{index}" for index in range(len(columns))]
    return NamedArrays(zip(names, columns, strict=True))
