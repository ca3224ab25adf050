"""The times, ids and labels of a frame of past events, validated and sorted by time."""

import math

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streamenc.core.categories import format_category
from streamenc.core.columns import Column
from streamenc.core.errors import InputError, format_value
from streamenc.core.names import InputName
from streamenc.core.times import (
    is_missing,
    scale_epoch_times,
    to_epoch_seconds,
    validate_epoch_seconds,
)
from streamenc.core.types import Data
from streamenc.io.frames.frame import Frame
from streamenc.joining.dates import SECONDS_PER_DAY, get_utc_offset, is_date
from streamenc.joining.processor import JoinProcessor
from streamenc.joining.state import ANONYMOUS_PREFIX
from streamenc.joining.watermark import get_max_gap

type Times = NDArray[np.float64]
type Indices = NDArray[np.integer]


class History:
    """Arrays by *event index*: the position of an event when sorted by time, then by id or row.

    It keeps no reference to the frame. The other arguments are those of `LabelJoiner.replay`.

    Attributes:
        row_order: The row index of each event, or None if the rows are already sorted.
        watermarks: The time up to which actions are due at each event. It is the event's time,
            except for a last event whose time is unconfirmed.
        end_time: The last watermark, at which the replay stops.
        labels: The label of each event, or the default if it has none.
        default_index: The index of the default in `labels.values`.
        label_times: When each label arrives. Infinite for an event without a label.
    """

    def __init__(
        self,
        processor: JoinProcessor,
        frame: Frame,
        y: Data,
        at: InputName,
        label_at: InputName | None,
        id: InputName | None,
    ) -> None:
        for parameter, name in {"at": at, "label_at": label_at, "id": id}.items():
            if (name is not None or parameter == "at") and name not in frame.names:
                names = format_value(list(frame.names))
                raise InputError(
                    f"{parameter}={format_value(name)} is not among the columns {names}"
                )
        self.event_count, self._served_count = frame.row_count, processor.state.served_count

        row_times = _read_times(frame, at, is_required=True)
        self.ids = None if id is None else _read_ids(frame, id)
        id_ranks, self.has_repeats = (None, False) if self.ids is None else _rank_ids(self.ids)
        self.row_order = _sort_rows(row_times, id_ranks)
        self.times = self.watermarks = self._to_event_order(row_times)
        max_gap = get_max_gap(self._served_count + self.event_count)
        if self.event_count > 1 and self.times[-1] - self.times[-2] > max_gap:
            self.watermarks = np.append(self.times[:-1], self.times[-2])
        self.end_time = float(self.watermarks[-1]) if self.event_count else -math.inf
        self.deadlines = self.times + processor.timeout

        labels, is_present = _read_labels(processor, frame.align_column(y, "y"))
        self.labels = Column(labels.values, self._to_event_order(labels.indices))
        self.default_index = len(labels.values) - 1
        self.label_times = self.deadlines
        if label_at is not None:
            label_times = self._to_event_order(_read_label_times(frame, label_at, at, row_times))
            self.label_times = np.where(np.isnan(label_times), self.deadlines, label_times)
        if not is_present.all():
            self.label_times = np.where(is_present[self.labels.indices], self.label_times, math.inf)

    def _to_event_order[T: np.generic](self, row_values: NDArray[T]) -> NDArray[T]:
        return row_values if self.row_order is None else row_values[self.row_order]

    def get_row_indices(self, events: Indices) -> Indices:
        return events if self.row_order is None else self.row_order[events]

    def make_keys(self, events: Indices) -> list[str]:
        """Return the keys under which `JoinState` stores `events`."""
        if self.ids is None:
            numbers = (events + self._served_count).tolist()
            return [f"{ANONYMOUS_PREFIX}{number}" for number in numbers]
        format_id = str if pa.types.is_integer(self.ids.type) else format_category
        return list(map(format_id, self.ids.take(self.get_row_indices(events)).to_pylist()))

    def copy_rows(self, frame: Frame, events: Indices) -> Frame:
        """Return a copy of the rows of `events`, with the same visible columns as `frame`."""
        subset = Frame(frame.data[self.get_row_indices(events)].to_native())
        subset.names = frame.names
        return subset


def _read_times(frame: Frame, name: InputName, is_required: bool) -> Times:
    """Return a column in epoch seconds, with NaN for a missing time."""
    series = frame.get_series(name)
    try:
        if series.dtype.is_integer() or series.dtype.is_float():
            seconds = validate_epoch_seconds(scale_epoch_times(series.cast(nw.Float64).to_numpy()))
        elif isinstance((column := frame.read_times(name)).values, list):
            parsed = [
                math.nan if is_missing(time) else to_epoch_seconds(time) for time in column.values
            ]
            seconds = np.array(parsed, float)[column.indices]
        else:
            seconds = validate_epoch_seconds(column.values)[column.indices]
        if is_required and np.isnan(seconds).any():
            raise InputError(f"the time is missing in row {np.isnan(seconds).argmax():,}")
    except InputError as error:
        raise InputError(f"column {name!r}: {error}") from None
    return np.asarray(seconds, float)


def _read_label_times(frame: Frame, name: InputName, at: InputName, event_times: Times) -> Times:
    """Return when each row's label is known: `parse_label_time`, for a column."""
    times = _read_times(frame, name, is_required=False)
    is_label_date = _find_dates(frame, name, times)
    if not is_label_date.any() or _find_dates(frame, at, event_times).all():
        return times
    has_zone = getattr(frame.get_series(name).dtype, "time_zone", None) not in (None, "UTC")
    offsets = 0.0 if has_zone else _read_utc_offsets(frame, at)
    return np.where(is_label_date, times + SECONDS_PER_DAY - offsets, times)


def _find_dates(frame: Frame, name: InputName, times: Times) -> NDArray[np.bool_]:
    """Return which rows hold a date. pandas stores dates as a datetime column of midnights."""
    dtype = frame.get_series(name).dtype
    if dtype == nw.Datetime:
        is_present = ~np.isnan(times)
        local_times = (times + _read_utc_offsets(frame, name))[is_present]
        return is_present & (not (local_times % SECONDS_PER_DAY).any())
    if dtype.is_numeric():
        return np.zeros(len(times), bool)
    column = frame.read_times(name)
    is_date_value = np.array(list(map(is_date, column.get_value_list())), np.bool_)
    return np.asarray(is_date_value[column.indices], np.bool_)


def _read_utc_offsets(frame: Frame, name: InputName) -> Times | float:
    """Return the UTC offset of each time of a column, in seconds."""
    series = frame.get_series(name)
    if getattr(series.dtype, "time_zone", None):
        local_times = pc.local_timestamp(times := series.to_arrow())
        offsets = pc.seconds_between(times.cast(local_times.type), local_times)
        return np.asarray(offsets.to_numpy(zero_copy_only=False), float)
    if series.dtype == nw.Datetime or series.dtype.is_numeric():
        return 0.0
    column = frame.read_times(name)
    value_offsets = np.array(list(map(get_utc_offset, column.get_value_list())), np.float64)
    return np.asarray(value_offsets[column.indices], np.float64)


def _read_ids(frame: Frame, name: InputName) -> pa.Array:
    """Return a column as numbers or as strings."""
    series = frame.get_series(name)
    if series.dtype.is_integer() or series.dtype.is_float():
        ids = series.to_arrow()
    else:
        column = frame.read_columns([name])[name]
        keys = [format_category(value) or None for value in column.get_value_list()]
        ids = pa.array(keys, pa.large_string()).take(column.indices)
    is_null = pc.is_null(ids, nan_is_null=True)
    if pc.any(is_null).as_py():
        row_index = pc.index(is_null, True).as_py()
        raise InputError(f"column {name!r}: the id is missing in row {row_index:,}")
    return ids


def _rank_ids(ids: pa.Array) -> tuple[Indices | None, bool]:
    """Return the dense ranks, or None if the ids strictly increase, and whether any id repeats."""
    if len(ids) < 2 or pc.all(pc.less(ids[:-1], ids[1:])).as_py():
        return None, False
    ranks = pc.rank(ids, tiebreaker="dense").to_numpy()
    return ranks, bool(ranks.max() < len(ids))


def _sort_rows(times: Times, id_ranks: Indices | None) -> Indices | None:
    if id_ranks is not None:
        return np.lexsort((id_ranks, times))
    return None if (times[1:] >= times[:-1]).all() else np.argsort(times, kind="stable")


def _read_labels(processor: JoinProcessor, column: Column) -> tuple[Column, NDArray[np.bool_]]:
    """Return the validated labels, and which of the column's values are present.

    The default replaces each missing value, and is also appended to the values.
    """
    values = column.get_value_list()
    is_present = [not is_missing(y) for y in values]
    labels = [y if flag else processor.default for y, flag in zip(values, is_present, strict=True)]
    for y in labels:
        processor.pipeline.check_label(y)
    return Column([*labels, processor.default], column.indices), np.array(is_present, bool)
