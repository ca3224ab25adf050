"""The operator of `AggregateEncoder`, and its statistics. Each statistic is an `Aggregator`."""

# Importing a module registers its statistics. The documentation lists them in this order.
from streamenc.operators.aggregates import numeric, distinct, idle  # noqa: F401, I001
from streamenc.operators.aggregates.aggregator import Accumulator, Aggregator, Observation
from streamenc.operators.aggregates.registry import format_statistic_names, register_aggregator

__all__ = [
    "Accumulator",
    "Aggregator",
    "Observation",
    "format_statistic_names",
    "register_aggregator",
]
