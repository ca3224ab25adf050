"""Reports on one field of a statistical encoder: each category's counts, output and evidence."""

import math
from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from streamenc.core.context import RecordContext
from streamenc.core.formulas import Formula, Mean, Sums, WeightOfEvidence
from streamenc.core.keys import KeyValue, float_to_ordinal, format_key, ordinal_to_float
from streamenc.core.names import InputName
from streamenc.core.table import CategoryTable
from streamenc.core.types import Row
from streamenc.operators.binning.binner import Binner
from streamenc.operators.binning.discretizer import Discretizer
from streamenc.operators.binning.inference import parse_value_number
from streamenc.operators.binning.isotonic import IsotonicRegression
from streamenc.operators.config import StatisticConfig


class Statistic(Protocol):
    """What this module reads of `StatisticOperator`, whose module imports this one."""

    stem: str
    inputs: tuple[InputName, ...]
    config: StatisticConfig
    table: CategoryTable
    output_table: CategoryTable
    bin_count: int
    binner: Binner | None
    isotonic: IsotonicRegression | None

    def load_sums(
        self, row: int, horizon_index: int, column: int, context: RecordContext
    ) -> Sums: ...


class Cell(NamedTuple):
    """A category, or a cell of a `Discretizer`. Its numbers, if any, are in [`low`, `high`)."""

    text: str
    low: float | None = None
    high: float = math.inf
    is_binned: bool = False


type CellWeights = dict[tuple[Cell, ...], float]


def get_cell_weights(statistic: Statistic, context: RecordContext) -> CellWeights:
    """Return the weights before cells are grouped into bins. A key has one cell per input."""
    table, binner = statistic.table, statistic.binner
    discretizers = [None] * len(statistic.inputs) if binner is None else binner.discretizers
    return {
        tuple(map(_make_cell, get_key_parts(key), discretizers, strict=True)): weight
        for row, key in enumerate(table.index.keys, 1)
        if (weight := table.get_weight(row, context.time, context)) > 0
    }


def get_key_parts(key_value: KeyValue) -> tuple[KeyValue, ...]:
    """Return a stored key's value for each input."""
    return key_value if isinstance(key_value, tuple) else (key_value,)


def _make_cell(key_value: KeyValue, discretizer: Discretizer | None) -> Cell:
    text, low = format_key(key_value), parse_value_number(key_value)
    if low != low:
        return Cell(text)
    if discretizer is None or not discretizer.is_numeric:
        return Cell(text, low, math.nextafter(low, math.inf))
    if discretizer.is_fixed:
        bin_index = discretizer.find_bin(low)
        return Cell(text, *discretizer.get_bounds(bin_index, bin_index), is_binned=True)
    high = ordinal_to_float(float_to_ordinal(low) + (1 << discretizer.dropped_bits))
    return Cell(text, low, high, is_binned=True)


def summarize_statistic(statistic: Statistic, context: RecordContext) -> list[Row]:
    """Return a row per bin or category, class and horizon. The missing category comes last."""
    table = statistic.output_table
    row_by_category = {
        _format_category(statistic, key_value): row
        for row, key_value in enumerate(table.index.keys, 1)
        if row > statistic.bin_count and table.get_weight(row, context.time, context) > 0
    }
    row_by_category[""] = row_by_category.pop("", 0)
    summary = []
    for horizon_index, suffix in enumerate(statistic.config.retention.lengths):
        for column, label in enumerate(statistic.config.classes, 1):
            entries = list(_iter_bins(statistic, horizon_index, column, context))
            entries += [({"category": text}, row) for text, row in row_by_category.items()]
            rows = [row for _, row in entries]
            metrics = _compute_metrics(statistic, rows, horizon_index, column, context)
            counts = metrics.pop("count")
            shared = {"horizon": suffix[1:]} if suffix else {}
            shared |= {} if label is None else {"class": label}
            for (names, _), count, *values in zip(entries, counts, *metrics.values(), strict=True):
                entry = {"field": statistic.stem} | names | {"count": count} | shared
                summary.append(entry | dict(zip(metrics, values, strict=True)))
    return summary


def _format_category(statistic: Statistic, key_value: KeyValue) -> str:
    """Return a key's text. A numeric part of a cross is a bin index, shown as its interval."""
    if not isinstance(key_value, tuple) or statistic.binner is None:
        return format_key(key_value)
    parts = [
        discretizer.format_interval(int(bin_index), int(bin_index))
        if discretizer.is_numeric and (bin_index := parse_value_number(part)) >= 0
        else part
        for discretizer, part in zip(statistic.binner.discretizers, key_value, strict=True)
    ]
    return format_key(tuple(parts))


def _iter_bins(
    statistic: Statistic, horizon_index: int, column: int, context: RecordContext
) -> Iterator[tuple[Row, int]]:
    """Yield the bounds of each bin or pool of bins, and the table row of its first bin."""
    if statistic.binner is None or (discretizer := statistic.binner.single_discretizer) is None:
        return
    first = 0
    while first < statistic.bin_count:
        statistic.load_sums(first + 1, horizon_index, column, context)
        last = statistic.isotonic.last_bin if statistic.isotonic else first
        low, high = discretizer.get_bounds(first, last)
        category = discretizer.format_interval(first, last)
        yield {"category": category, "low": low, "high": high}, first + 1
        first = last + 1


def _compute_metrics(
    statistic: Statistic, rows: list[int], horizon_index: int, column: int, context: RecordContext
) -> dict[str, list[float | None]]:
    """Return the numeric columns of the summary, with a value for each of `rows`."""
    formula, woe_formula = statistic.config.formula, Formula()
    if isinstance(formula, Mean):
        woe_formula = WeightOfEvidence(formula.smoother, formula.get_fixed_prior())
    row_metrics = []
    for row in rows:
        sums = statistic.load_sums(row, horizon_index, column, context)
        prior = formula.compute_prior(sums)
        outputs = formula.compute_value(sums, prior), woe_formula.compute_value(sums, prior)
        row_metrics.append((sums.weight, sums.total, *outputs))
    weights, events, values, woe = np.array(row_metrics).T
    if not isinstance(formula, Mean):
        return {"count": weights.tolist(), "value": values.tolist()}
    rates = [total / weight if weight else None for weight, total, _, _ in row_metrics]
    columns = {"count": weights.tolist(), "events": events.tolist(), "rate": rates}
    columns["value"] = values.tolist()
    if ((events >= 0) & (events <= weights * (1 + 1e-9) + 1e-100)).all() and 0 <= prior <= 1:
        iv = (_compute_shares(events) - _compute_shares(weights - events)) * woe
        columns |= {"woe": woe.tolist(), "iv": iv.tolist()}
        columns["iv_share"] = _compute_shares(iv).tolist()
    return columns


def _compute_shares(values: NDArray[np.float64]) -> NDArray[np.float64]:
    return values / (float(values.sum()) or 1.0)
