"""The information value of a field, and its distribution if the labels were independent of it."""

import math
from collections import Counter
from collections.abc import Hashable

import numpy as np
from numpy.typing import NDArray

from streamenc.core.context import RecordContext
from streamenc.core.formulas import Mean, Sums, WeightOfEvidence
from streamenc.core.types import Row
from streamenc.operators.statistics import StatisticOperator

_MAX_OUTCOMES = 48
_MIN_Z_SCORE = 3
_MIN_EXCESS = 1e-4


def compute_binomial_pmf(size: int, rate: float) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return a grid of event counts around the binomial mean, and normalized probabilities."""
    radius = 5 * math.sqrt(size * rate * (1 - rate)) + 3
    low, high = max(int(size * rate - radius), 0), min(int(size * rate + radius), size)
    events = np.arange(low, high + 1, (high - low) // _MAX_OUTCOMES + 1, dtype=float)
    log_coefficients = [-math.lgamma(count + 1) - math.lgamma(size - count + 1) for count in events]
    log_probabilities = np.array(log_coefficients) + events * math.log(rate / (1 - rate))
    probabilities = np.exp(log_probabilities - log_probabilities.max())
    return events, probabilities / probabilities.sum()


def compute_information_value(
    statistic: StatisticOperator, context: RecordContext
) -> dict[str, float]:
    """Return a field's `iv`, and `net_iv`: its excess over the null mean, or 0 if not significant.

    With several classes or horizons, these belong to the output with the largest `net_iv`.
    """
    if not isinstance(statistic.formula, Mean):
        return {}
    rows_by_output: dict[Hashable, list[Row]] = {}
    for row in statistic.get_summary(context):
        rows_by_output.setdefault((row.get("horizon"), row.get("class")), []).append(row)
    results = []
    for output, rows in enumerate(rows_by_output.values()):
        if "iv" in rows[0]:
            horizon_index, class_index = divmod(output, statistic.class_count)
            sums = statistic.load_sums(0, horizon_index, class_index + 1, context)
            iv = sum(row["iv"] for row in rows)
            mean, deviation = _compute_null_moments(rows, statistic.formula, sums)
            is_significant = iv - mean > _MIN_Z_SCORE * deviation + _MIN_EXCESS
            results.append((iv - mean if is_significant else 0.0, iv))
    if not results:
        return {}
    net_iv, iv = max(results)
    return {"iv": iv, "net_iv": net_iv}


def _compute_null_moments(rows: list[Row], formula: Mean, sums: Sums) -> tuple[float, float]:
    """Return the mean and standard deviation of the IV of these counts under permuted labels."""
    weight, total = sum(row["count"] for row in rows), sum(row["events"] for row in rows)
    if not 0 < total < weight:
        return 0.0, 0.0
    woe_formula = WeightOfEvidence(formula.smoother, formula.get_fixed_prior())
    prior = formula.compute_prior(sums)
    moments = np.zeros(4)
    for count, multiplicity in Counter(round(row["count"], 3) for row in rows).items():
        size = max(round(count), 1)  # a decayed category still has at least one record
        events, probabilities = compute_binomial_pmf(size, total / weight)
        events, sums.weight, woe = events * count / size, count, []
        for sums.total in events.tolist():
            woe.append(woe_formula.compute_value(sums, prior))
        iv = (events / total - (sums.weight - events) / (weight - total)) * woe
        centered_iv, centered_events = iv - probabilities @ iv, events - probabilities @ events
        terms = [iv, centered_iv**2, centered_iv * centered_events, centered_events**2]
        moments += multiplicity * np.array(terms) @ probabilities
    mean, variance, covariance, event_variance = moments
    # A permutation fixes the number of events, so the variance is conditional on that number.
    return float(mean), math.sqrt(max(variance - covariance**2 / (event_variance or 1), 0))
