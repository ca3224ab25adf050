"""Detects row orders that would leak labels or future data into point-in-time encoding.

Label order is judged by the Wald-Wolfowitz runs test: the number of label changes between
neighbouring rows, against its expectation in the order that the timestamps justify.
"""

import numpy as np
from numpy.typing import NDArray

from streamenc.core.columns import Column, factorize_values
from streamenc.core.errors import InputError, format_value
from streamenc.core.names import InputName
from streamenc.core.times import to_epoch_seconds
from streamenc.core.types import Data
from streamenc.encoders.label_columns import MIN_LABEL_ROWS
from streamenc.encoders.spec import Spec
from streamenc.io.frames.factorize import factorize_rows
from streamenc.io.frames.frame import Frame, NamedArrays

MAX_SAMPLE_ROWS = 20_000
MIN_TIME_ROWS = 100
_MAX_CLASSES = 20
# Labels are sorted if they change less than this fraction of the expected number of times, by
# `_MIN_Z_SCORE` standard deviations. Significance alone would reject every large real stream.
_MAX_RUNS_RATIO = 0.5
_MIN_Z_SCORE = 2.5
# Without retention, a burst leaks only if it is a large part of its class.
_LAGS_PER_CLASS = 20
# The same limit for short runs, which real bursts also produce.
_MAX_BURST_RATIO = 0.3
# Ties leak little, and real logs often order them by outcome, unless most rows are in one.
_MIN_TIED_FRACTION = 0.75

type RowIndices = NDArray[np.integer]


def check_row_order(
    spec: Spec, frame: Frame, labels: Column, order: RowIndices | None = None
) -> None:
    """Reject rows whose order would produce misleading features.

    Args:
        spec: Describes the encoder.
        frame: The rows.
        labels: Their labels, in the order of learning.
        order: The row indices in the order of learning, if it is not the frame's.

    Raises:
        InputError: The rows are sorted by label. Or they are far from time order, and would be
            encoded differently in it.
    """
    remedy = "pass check_order=False if they really arrive in this order"
    for time in spec.times if frame.row_count >= MIN_TIME_ROWS else ():
        rows = np.arange(frame.row_count) if order is None else order
        if _is_far_from_sorted(
            read_epoch_seconds(frame, time, sample_evenly(rows, MAX_SAMPLE_ROWS // 10))
        ) and (spec.uses_totals or _has_unsorted_category(spec, frame, time, rows)):
            raise InputError(
                "the rows are far from time order, so they would be encoded from later ones; sort "
                f"them by {format_value(time)}, or {remedy}"
            )
    if spec.needs_labels:
        check_label_order(spec, frame, labels, order, remedy)


def check_label_order(
    spec: Spec,
    frame: Frame,
    labels: Column,
    order: RowIndices | None = None,
    remedy: str = "call learn_one for each row if they really arrive in this order",
) -> None:
    """Raise `InputError` if the rows are sorted by label, beyond what their timestamps justify.

    The arguments are those of `check_row_order`. `remedy` ends the error message.
    """
    if frame.row_count < MIN_LABEL_ROWS:
        return
    action = None
    if not spec.times and is_sorted_by_label(labels, spec.fades_by_records):
        action = "shuffle them"
    for name in spec.times:
        times = read_epoch_seconds(frame, name, order)
        if has_sorted_ties(labels, times) or is_sorted_against_time(labels, times):
            action = f"shuffle them and then sort them by {format_value(name)}"
    if action is not None:
        raise InputError(
            "the rows are sorted by label, entirely or in blocks, so the preceding rows leak each "
            f"row's label; {action}, or {remedy}"
        )


def is_sorted_by_label(labels: Data, has_retention: bool = False) -> bool:
    """Return whether rows without timestamps have too few label runs.

    Args:
        labels: Classes or numbers, as a list, an array or a `Column`.
        has_retention: Whether recent rows have more weight, so that short runs also leak.
            Otherwise the runs must persist over lags in proportion to the size of the classes.

    >>> is_sorted_by_label(["ham"] * 50 + ["spam"] * 50), is_sorted_by_label([0, 0, 1, 1] * 25)
    (True, False)
    """
    ranks = _LabelRanks(labels)
    codes, expected = ranks.codes, ranks.expected_changes
    observed = ranks.count_changes(np.diff(codes))
    if not _has_too_few_runs(observed, expected):
        return False
    if has_retention and observed < _MAX_BURST_RATIO * expected:
        return True
    rows, max_lag = np.arange(len(codes)), 1 + int(expected / _LAGS_PER_CLASS)
    # The lags vary, since a fixed one could be a multiple of the labels' period.
    later_rows = rows + np.random.default_rng(0).integers(1, max_lag + 1, len(rows))
    steps = codes.take(later_rows, mode="clip") - codes
    return ranks.count_changes(steps) < _MAX_RUNS_RATIO * expected


def has_sorted_ties(labels: Data, times: NDArray[np.float64]) -> bool:
    """Return whether the rows that share a timestamp have too few label runs."""
    order = times.argsort(kind="stable")
    is_tied = np.diff(times[order]) == 0
    if np.count_nonzero(is_tied) <= _MIN_TIED_FRACTION * len(times):
        return False
    ranks = _LabelRanks(labels)
    codes = ranks.codes[order]
    observed = ranks.count_changes(np.diff(codes)[is_tied])
    groups = np.append(0, (~is_tied).cumsum())
    cells, counts = np.unique(groups * ranks.class_count + codes, return_counts=True)
    expected = len(codes) - (counts**2 / np.bincount(groups)[cells // ranks.class_count]).sum()
    return _has_too_few_runs(observed, expected)


def is_sorted_against_time(labels: Data, times: NDArray[np.float64]) -> bool:
    """Return whether the rows have too few label runs, compared with the same rows by time."""
    if (times[1:] >= times[:-1]).all():
        return False
    ranks = _LabelRanks(labels)
    expected = ranks.count_changes(np.diff(ranks.codes[times.argsort(kind="stable")]))
    return _has_too_few_runs(ranks.count_changes(np.diff(ranks.codes)), expected)


def _has_too_few_runs(observed_changes: float, expected_changes: float) -> bool:
    limit = _MAX_RUNS_RATIO * expected_changes
    return bool(observed_changes < limit - _MIN_Z_SCORE * limit**0.5)


class _LabelRanks:
    """Labels as integer codes, which are in ascending order if the labels are numbers.

    Attributes:
        expected_changes: The mean number of label changes in a random permutation.
    """

    def __init__(self, labels: Data) -> None:
        column = labels if isinstance(labels, Column) else factorize_values(list(labels))
        try:
            numbers = np.asarray(column.values, float).reshape(len(column.values))
        except TypeError, ValueError, OverflowError:
            ranks, is_numeric = np.arange(len(column.values)), False
        else:
            ranks, is_numeric = np.unique(numbers, return_inverse=True)[1], True
        self.codes: NDArray[np.intp] = ranks[column.indices]
        counts, row_count = np.bincount(self.codes), len(self.codes)
        self.class_count = len(counts)
        self.expected_changes = float(row_count - counts @ counts / max(row_count, 1))
        used_count = np.count_nonzero(counts)
        self._is_ordinal = used_count == 2 or (is_numeric and used_count > _MAX_CLASSES)

    def count_changes(self, steps: NDArray[np.intp]) -> int:
        """Count the run boundaries among differences of codes.

        A run of ordinal labels is monotonic, so only steps in the rarer direction end it. They
        count twice, which gives both kinds of label the same expectation.
        """
        ascents, descents = int(np.count_nonzero(steps > 0)), int(np.count_nonzero(steps < 0))
        return 2 * min(ascents, descents) if self._is_ordinal else ascents + descents


def read_epoch_seconds(
    frame: Frame, time: InputName, rows: RowIndices | None
) -> NDArray[np.float64]:
    """Return the event times of `rows`, or of all rows, in epoch seconds."""
    if rows is None:
        column = frame.read_times(time)
    elif frame.arrays:
        column = Frame(NamedArrays({time: frame.arrays[time][rows]})).read_times(time)
    else:
        column = Frame(frame.get_series(time)[rows].to_frame().to_native()).read_times(time)
    values = column.values
    seconds = [to_epoch_seconds(value) for value in values] if isinstance(values, list) else values
    times: NDArray[np.float64] = np.asarray(seconds, float).take(column.indices)
    return times


def sample_evenly(rows: RowIndices, max_rows: int) -> RowIndices:
    """Return at most `max_rows` of the rows, evenly spaced."""
    return rows if len(rows) <= max_rows else rows[np.arange(max_rows) * len(rows) // max_rows]


def _is_far_from_sorted(times: NDArray[np.float64]) -> bool:
    distances = np.abs(times.argsort(kind="stable") - np.arange(len(times)))
    return bool(np.median(distances) > len(times) / 10)


def _has_unsorted_category(spec: Spec, frame: Frame, time: InputName, rows: RowIndices) -> bool:
    times = read_epoch_seconds(frame, time, rows)
    for names in spec.keys_in(frame.names):
        columns, categories = factorize_rows(list(frame.read_columns(list(names)).values()))
        values = [
            value
            for column in columns
            if isinstance(column.values, list)
            for value in column.values
        ]
        if any(isinstance(value, (list, tuple, set, frozenset, np.ndarray)) for value in values):
            return True  # different collections may share a category
        grouped = categories[rows].argsort(kind="stable")
        if ((np.diff(categories[rows][grouped]) == 0) & (np.diff(times[grouped]) < 0)).any():
            return True
    return False
