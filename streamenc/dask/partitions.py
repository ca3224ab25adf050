"""Splitting of a Dask dataframe into validated, delayed batches."""

import re

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.delayed import Delayed, delayed

from streamenc.core.categories import format_category
from streamenc.core.errors import InputError, format_value
from streamenc.core.types import Data, Value
from streamenc.encoders.label_columns import MIN_LABEL_ROWS, find_label_columns
from streamenc.encoders.row_order import MAX_SAMPLE_ROWS, check_row_order, sample_evenly
from streamenc.encoders.spec import Spec
from streamenc.io.frames.frame import Frame

type Batch = tuple[Data, Data, Data]
"""A partition's features, labels and weights."""

_STRING_SAMPLE_SIZE = 200
_MIN_SAMPLE_ROWS = 1000
_COLLECTION_REPR = re.compile(r"[\[({](?:['\"].*['\"]|-?\d[\d. -]*,[\d., -]*),?[\])}]")
_REMEDY = 'build the frame and call this under dask.config.set({"dataframe.convert-string": False})'


def split_batches(spec: Spec, frame: Data, y: Data, w: Data) -> tuple[list[Delayed], Data]:
    """Return a delayed `Batch` per partition, and an empty frame with the feature columns."""
    names, excluded = [], []
    for column_name, source in ("__label", y), ("__weight", w):
        if isinstance(source, dd.Series):
            is_field = source.name in spec.inputs or not spec.encodes(source.name)
            excluded += [source.name] if source.name in frame.columns and not is_field else []
            frame, source = frame.assign(**{column_name: source}), column_name
        elif np.ndim(source) or (source is not None and source not in frame.columns):
            raise InputError(
                f"{format_value(source)} is neither a column of the frame nor a Dask series"
            )
        names.append(source)
    excluded += [name for name in names if name is not None]
    if spec.reads_all and names[0] is not None:
        excluded += _find_label_copies(spec, frame, names[0], excluded)
    parts = [
        delayed(_split_partition)(part, *names, excluded)
        for part in list_partitions(spec, frame, excluded)
    ]
    return parts, frame._meta.drop(columns=excluded)


def _find_label_copies(spec: Spec, frame: Data, y: Value, excluded: list[Value]) -> list[Value]:
    """Return the label columns of the first partitions that also match in the entire frame."""
    parts = []
    for partition in frame.partitions:
        parts.append(partition.compute())
        if sum(map(len, parts)) >= MIN_LABEL_ROWS:
            break
    head = pd.concat(parts)
    if head[y].nunique(dropna=False) < 2:  # rare labels: add a row of each
        head = pd.concat([head, frame.drop_duplicates(subset=[y]).compute()])
    found: list[Value] = []
    for name in find_label_columns(spec, Frame(head.drop(columns=excluded)), head[y].array):
        pairs = frame[[name, y]].drop_duplicates().compute()
        if pairs[name].is_unique and pairs[y].is_unique:
            found.append(name)
    return found


def list_partitions(spec: Spec, frame: Data, excluded: list[Value]) -> list[Delayed]:
    """Return the delayed partitions. Reject columns that Dask's string conversion would alter."""
    string_columns = [
        name
        for name, dtype in frame.dtypes.items()
        if isinstance(dtype, pd.StringDtype) and spec.encodes(name) and name not in excluded
    ]
    sources = [node for node in frame.expr.walk() if not node.dependencies()]
    originals: list[Data] = [getattr(node, "frame", None) for node in sources]
    converts_strings = dask.config.get("dataframe.convert-string", None) is not False
    if converts_strings and not all(hasattr(original, "columns") for original in originals):
        return [
            delayed(_reject_stringified_lists)(part, string_columns) for part in frame.to_delayed()
        ]
    for original in originals:
        for name in string_columns:
            if name in getattr(original, "columns", ()):
                _check_string_conversion(name, original.loc[:, name])
    return list(frame.to_delayed())


def sample_batches(batches: list[Delayed]) -> list[Delayed]:
    """Return, delayed, each batch's row count and a sample that suffices for `check_order`."""
    max_row_count = max(2 * MAX_SAMPLE_ROWS // len(batches), _MIN_SAMPLE_ROWS)
    return [delayed(_sample_batch)(batch, max_row_count) for batch in batches]


def check_order(spec: Spec, samples: list[tuple[int, Batch]]) -> None:
    """Raise the `InputError` for the row order that a single process would raise."""
    sampling_rate = min(
        [len(rows[0]) / row_count for row_count, rows in samples if row_count], default=1
    )
    subsamples = [
        _subsample_batch(rows, round(row_count * sampling_rate)) for row_count, rows in samples
    ]
    frame = Frame(pd.concat([X for X, _, _ in subsamples]))
    labels = [y for _, y, _ in subsamples if y is not None]
    column = (
        frame.align_column(pd.concat(labels), "y") if labels else frame.make_constant_column(None)
    )
    check_row_order(spec, frame, column)


def _sample_batch(batch: Batch, max_row_count: int) -> tuple[int, Batch]:
    return len(batch[0]), _subsample_batch(batch, max_row_count)


def _subsample_batch(batch: Batch, max_row_count: int) -> Batch:
    X, y, _ = batch
    rows = sample_evenly(np.arange(len(X)), max_row_count)
    return X.iloc[rows], None if y is None else y.iloc[rows], None


def _split_partition(part: Data, y: Data, w: Data, excluded: list[Value]) -> Batch:
    return (
        part.drop(columns=excluded),
        None if y is None else part[y],
        None if w is None else part[w],
    )


def _check_string_conversion(name: Value, original: Data) -> None:
    if original.dtype != object or pd.api.types.infer_dtype(original) == "string":
        return
    for value in original.dropna():
        if not pd.api.types.is_scalar(value) or format_category(value) != str(value):
            raise InputError(
                f"Dask converts the column {name!r} to strings, which changes the category of "
                f"{format_value(value)}; {_REMEDY}"
            )


def _reject_stringified_lists(part: Data, names: list[Value]) -> Data:
    """Detect converted collections by their repr, when the original values are unavailable."""
    for name in names:
        values = part[name].array[:_STRING_SAMPLE_SIZE].to_numpy(object, na_value="")
        for value in filter(_COLLECTION_REPR.fullmatch, values):
            raise InputError(
                f"Dask seems to have converted lists in the column {name!r} to strings, such as "
                f"{format_value(value)}; {_REMEDY}"
            )
    return part
