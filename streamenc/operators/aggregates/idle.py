"""The `idle` statistic: the time since a category's latest record."""

from typing import Self

import numpy as np

from streamenc.core.accumulators import AccumulatorArray
from streamenc.core.arrays import validate_array
from streamenc.core.context import RecordContext
from streamenc.core.keys import Key
from streamenc.core.retention import ExponentialDecay, RowStore
from streamenc.core.types import State
from streamenc.operators.aggregates.aggregator import Accumulator, Observation, RowAggregator
from streamenc.operators.aggregates.registry import register_aggregator
from streamenc.operators.config import RetentionConfig

_NEVER = -1e18
_EARLIEST_TIME_COUNT = 8
_SECONDS_PER_WEEK = 604_800.0


class IdleTime(RowAggregator):
    """Reads a category's latest visible time from a decayed count. The default is the stream's age.

    The stream starts at the first of its `earliest_times` that is no outlier. An outlier precedes
    the next time by more than a week, and by more than 16 times the range of those that follow.
    """

    name = "idle"
    input_type = None
    uses_totals = True
    needs_clock = True
    outlives_horizons = True

    def make_store(self, retention: RetentionConfig) -> RowStore:
        self.counts = ExponentialDecay(AccumulatorArray(1), max(retention.lengths.values()))
        self.counts_records, self.result = retention.time is None, 0.0
        self._set_earliest_times([])
        return self.counts

    def add_to_row(self, row: int, value: Key, context: RecordContext) -> None:
        self.counts.add_record(row, context, context.weight)
        if context.time < self.earliest_time_limit:
            time = 0.0 if self.counts_records else context.time
            self._set_earliest_times([*self.earliest_times, time])

    def _set_earliest_times(self, times: list[float]) -> None:
        times = self.earliest_times = sorted(times)[:_EARLIEST_TIME_COUNT]
        last = len(times) - 1
        self.earliest_time_limit = times[last] if len(times) == _EARLIEST_TIME_COUNT else -_NEVER
        self.start_time = times[0] if times else -_NEVER
        for index in range(1, 0 if self.counts_records else last // 2 + 1):
            gap = times[index] - times[index - 1]
            if gap > max(_SECONDS_PER_WEEK, 16 * (times[last] - times[index])):
                self.start_time = times[index]

    def select_row(self, row: int, context: RecordContext) -> None:
        latest = self.counts.get_read_time(row, _NEVER, context) if row else _NEVER
        self.result = max(context.time - (self.start_time if latest == _NEVER else latest), 0.0)

    def get_result(self, state: Accumulator, record: Observation) -> float:
        return self.result

    def get_default(self, totals: Accumulator, record: Observation) -> float:
        return self.result

    def merge_state(self, other: Self, shift: float) -> None:
        shifted_times = [time + shift for time in other.earliest_times]
        self._set_earliest_times(self.earliest_times + shifted_times)

    def export_state(self) -> State:
        return {"earliest": np.array(self.earliest_times, float)}

    def restore_state(self, state: State) -> None:
        times = validate_array(state["earliest"], len(state["earliest"]))
        self._set_earliest_times(times.tolist())


register_aggregator(IdleTime)
