"""The statistics of a numeric field. Each extends the accumulator of its parent class."""

import math

from streamenc.core.moments import ROUNDING, Moments
from streamenc.operators.aggregates.aggregator import Accumulator, Aggregator, Observation
from streamenc.operators.aggregates.registry import register_aggregator

# The columns after the sum. Their order is part of the stored format.
_MEAN, _SQUARED_DEVIATIONS, _MIN, _MAX = 1, 2, 3, 4
_ROUNDING = ROUNDING


class Sum(Aggregator):
    name = "sum"
    width = 1

    def add(self, state: Accumulator, record: Observation) -> None:
        state.array.data[state.start] += record.weight * record.value

    def retract(self, state: Accumulator, record: Observation) -> None:
        state.array.data[state.start] -= record.weight * record.value

    def get_result(self, state: Accumulator, record: Observation) -> float:
        return state.array.data[state.start]


class Mean(Sum):
    name = "mean"
    uses_totals = True

    def get_result(self, state: Accumulator, record: Observation) -> float:
        return _compute_mean(state)


class StandardDeviation(Sum):
    """The population standard deviation, from a running mean and the squared deviations from it."""

    name = "std"
    width = 3
    uses_totals = True

    def __init__(self, statistic_name: str) -> None:
        super().__init__(statistic_name)
        self.scratch = Moments()

    def add(self, state: Accumulator, record: Observation) -> None:
        self._update_moments(state, record.weight * record.value, record.weight, record.value, 0.0)

    def retract(self, state: Accumulator, record: Observation) -> None:
        weight = -record.weight
        self._update_moments(state, weight * record.value, weight, record.value, 0.0)

    def merge(self, state: Accumulator, other: Accumulator, decay: float) -> None:
        self._update_moments(
            state,
            decay * other.array.data[other.start],
            decay * other.weight,
            other.array.data[other.start + _MEAN],
            decay * other.array.data[other.start + _SQUARED_DEVIATIONS],
        )

    def _update_moments(
        self, state: Accumulator, total: float, weight: float, mean: float, deviations: float
    ) -> None:
        start = state.start
        self.scratch.set_values(
            state.weight,
            state.array.data[start + _MEAN],
            state.array.data[start + _SQUARED_DEVIATIONS],
        )
        self.scratch.add(weight, mean, deviations)
        state.array.data[start] += total
        state.array.data[start + _MEAN] = self.scratch.mean
        state.array.data[start + _SQUARED_DEVIATIONS] = self.scratch.squared_deviations

    def get_result(self, state: Accumulator, record: Observation) -> float:
        return _compute_standard_deviation(state)


class Minimum(StandardDeviation):
    """The stored format keeps both extremes after the moments. The default is the field's mean."""

    name = "min"
    width = 5
    supports_half_life = False

    def add(self, state: Accumulator, record: Observation) -> None:
        _widen_range(state, record.value, record.value)
        StandardDeviation.add(self, state, record)

    def merge(self, state: Accumulator, other: Accumulator, decay: float) -> None:
        _widen_range(
            state, other.array.data[other.start + _MIN], other.array.data[other.start + _MAX]
        )
        StandardDeviation.merge(self, state, other, decay)

    def get_result(self, state: Accumulator, record: Observation) -> float:
        return state.array.data[state.start + _MIN]

    def get_default(self, totals: Accumulator, record: Observation) -> float:
        return _compute_mean(totals) if totals.weight > 0 else 0.0


class Maximum(Minimum):
    name = "max"

    def get_result(self, state: Accumulator, record: Observation) -> float:
        return state.array.data[state.start + _MAX]


class ZScore(StandardDeviation):
    """The record's standard score: 0 if its value is missing or the deviation is rounding error."""

    name = "zscore"
    uses_totals = False
    reads_current_value = True

    def get_result(self, state: Accumulator, record: Observation) -> float:
        value, deviation = record.value, _compute_standard_deviation(state)
        if value != value or deviation <= _ROUNDING * abs(value):
            return 0.0
        return (value - state.array.data[state.start + _MEAN]) / deviation


def _compute_mean(state: Accumulator) -> float:
    return state.array.data[state.start] / state.weight


def _compute_standard_deviation(state: Accumulator) -> float:
    """Return the standard deviation, or 0 if it is within the rounding error of the mean."""
    squared_deviations = max(state.array.data[state.start + _SQUARED_DEVIATIONS], 0.0)
    deviation = math.sqrt(squared_deviations / state.weight)
    return deviation if deviation > _ROUNDING * abs(state.array.data[state.start + _MEAN]) else 0.0


def _widen_range(state: Accumulator, low: float, high: float) -> None:
    if not state.weight or low < state.array.data[state.start + _MIN]:
        state.array.data[state.start + _MIN] = low
    if not state.weight or high > state.array.data[state.start + _MAX]:
        state.array.data[state.start + _MAX] = high


# Cython allows no decorator on a compiled class.
register_aggregator(Sum)
register_aggregator(Mean)
register_aggregator(StandardDeviation)
register_aggregator(Minimum)
register_aggregator(Maximum)
register_aggregator(ZScore)
