"""Snapshots of operators as tables from keys to outputs, for export to other languages."""

from collections.abc import Callable
from dataclasses import dataclass

from streamenc.core.context import RecordContext
from streamenc.core.formulas import Odds, Sums
from streamenc.core.keys import KeyValue, format_key
from streamenc.core.names import InputName
from streamenc.operators.codes import CodeOperator
from streamenc.operators.codings import Coding
from streamenc.operators.statistics import StatisticOperator
from streamenc.operators.summaries import get_key_parts

type Values = list[float | None]


@dataclass(frozen=True)
class LookupTable:
    """A key has a string for each input: its category or, for a number, the index of its bin.

    Attributes:
        edges: For each input, the edges of its bins, or None if it is a category.
        rows: Each key's values. A value is None if `unknown` decides it.
        unseen: The values of any other key.
    """

    inputs: tuple[InputName, ...]
    edges: list[list[float] | None]
    rows: dict[tuple[str, ...], Values]
    unseen: Values


def _format_keys(key_values: list[KeyValue]) -> list[tuple[str, ...]]:
    return [tuple(map(format_key, get_key_parts(key))) for key in key_values]


def tabulate_codes(operator: CodeOperator, coding: Coding) -> LookupTable:
    keys = _format_keys(operator.index.keys)
    rows: dict[tuple[str, ...], Values] = {
        key: [coding.value(row, 0, len(keys))] for row, key in enumerate(keys, 1)
    }
    unseen: Values = [None if operator.is_strict else 0]
    return LookupTable(operator.inputs, [None] * len(operator.inputs), rows, unseen)


def _tabulate_statistic(
    statistic: StatisticOperator,
    context: RecordContext,
    compute_values: Callable[[Sums], list[float]],
    is_strict: bool,
) -> LookupTable:
    """Tabulate `compute_values`, concatenated over the horizons and classes."""

    def compute_row(row: int) -> Values:
        values: Values = []
        for horizon_index in range(statistic.horizon_count):
            for column in range(1, statistic.class_count + 1):
                sums = statistic.load_sums(row, horizon_index, column, context)
                is_unknown = is_strict and not statistic.is_row_seen(row)
                values += [None if is_unknown else value for value in compute_values(sums)]
        return values

    edges: list[list[float] | None] = [None] * len(statistic.inputs)
    if statistic.binner is not None:
        edges = [
            list(discretizer.edges) if discretizer.is_numeric else None
            for discretizer in statistic.binner.discretizers
        ]
    keys = _format_keys(statistic.output_table.index.keys)
    rows = {key: compute_row(row) for row, key in enumerate(keys, 1)}
    return LookupTable(statistic.inputs, edges, rows, compute_row(0))


def tabulate_outputs(statistic: StatisticOperator, context: RecordContext) -> LookupTable:
    """Tabulate the outputs of a statistic that has no parent."""
    formula = statistic.formula
    return _tabulate_statistic(
        statistic,
        context,
        lambda sums: [formula.compute_value(sums, formula.compute_prior(sums))],
        statistic.is_strict,
    )


def tabulate_estimates(
    statistic: StatisticOperator, context: RecordContext, is_strict: bool
) -> LookupTable:
    """Tabulate `a` and `b` for each output, whose smoothed mean is `a + b·(the parent's mean)`."""
    mean = statistic.mean

    def compute_coefficients(sums: Sums) -> list[float]:
        if statistic.parent is None:
            return [mean.compute_value(sums, mean.compute_prior(sums)), 0.0]
        intercept, sums.total = mean.compute_value(sums, 0.0), 0.0
        return [intercept, mean.compute_value(sums, 1.0)]

    return _tabulate_statistic(statistic, context, compute_coefficients, is_strict)


def tabulate_odds(
    statistic: StatisticOperator, context: RecordContext
) -> list[tuple[float, float]]:
    """Return the clipping margin of the rate, and the output at even odds, for each odds output."""
    formula, results = statistic.formula, []
    if isinstance(formula, Odds):
        odds_formula = Odds(formula.smoother, formula.get_fixed_prior())
        for horizon_index in range(statistic.horizon_count):
            for column in range(1, statistic.class_count + 1):
                sums = statistic.load_sums(0, horizon_index, column, context)
                min_odds = odds_formula.compute_value(sums, 0.0)
                results.append((min_odds / (1 + min_odds), formula.compute_value(sums, 0.5)))
    return results
