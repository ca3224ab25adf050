"""The `distinct` statistic: the cardinality of the `on` field for each category and horizon."""

import bisect
import math
from operator import attrgetter

from streamenc.core.accumulators import AccumulatorArray
from streamenc.core.arrays import Integers
from streamenc.core.context import RecordContext
from streamenc.core.inputs import InputType
from streamenc.core.keys import Key
from streamenc.core.retention import RetentionPolicy, RowStore
from streamenc.core.types import State
from streamenc.operators.aggregates.aggregator import Accumulator, Observation, RowAggregator
from streamenc.operators.aggregates.registry import register_aggregator
from streamenc.operators.aggregates.sketches import (
    Sketch,
    export_sketches,
    hash_key,
    restore_sketches,
)
from streamenc.operators.config import RetentionConfig

_NEVER = -math.inf
_MAX_PENDING = 100_000
# The totals have no sketch, so their row is free for reads that include pending values.
_SCRATCH_ROW = 0


class DistinctCount(RowAggregator):
    """Each item of a collection counts, and missing values do not."""

    name = "distinct"
    input_type = InputType.CATEGORY

    def make_store(self, retention: RetentionConfig) -> RowStore:
        lengths = retention.lengths.values()
        counts = [retention.policy_type(AccumulatorArray(1), length) for length in lengths]
        self.store, self.selected_row = SketchStore(counts), 0
        return self.store

    def add_to_row(self, row: int, value: Key, context: RecordContext) -> None:
        for item in value.get_items():
            if not item.is_missing():
                self.store.add_value(row, hash_key(item), context)

    def select_row(self, row: int, context: RecordContext) -> None:
        self.selected_row = self.store.resolve_row(row, context) if row else 0

    def get_result(self, state: Accumulator, record: Observation) -> float:
        return self.store.estimate_count(state.horizon_index, self.selected_row, record.context)


class SketchStore(RowStore):
    """A `Sketch` for each row, and the cardinality that it implies under each horizon.

    Each value is in `counts` once, at its latest time. So it decays or leaves a window as any
    count does, and a read does not scan the sketch. A pane expires with its latest record, even if
    that record's value has moved on, so expiry does not depend on when a row is rebuilt or merged.

    Attributes:
        keeps_pane_times: False for a state of release 0.2, in which a rebuild resets each pane's
            time to that of its latest remaining value.
    """

    def __init__(self, counts: list[RetentionPolicy]) -> None:
        self.counts, self.sketches = counts, [Sketch()]
        self.longest_policy = max(counts, key=attrgetter("length"))
        self.has_horizon = math.isfinite(self.longest_policy.length)
        self.keeps_pane_times = True
        # The watermark of a new context is infinite, so the counts accept every time.
        self.delta, self.default_context = AccumulatorArray(1), RecordContext()
        self.delta.reserve_slots(1)

    def append_row(self, row: int) -> None:
        self.sketches.append(Sketch())
        for count in self.counts:
            count.append_row(row)

    def add_value(self, row: int, value_hash: float, context: RecordContext) -> None:
        sketch = self.sketches[row]
        if sketch.pending and sketch.pending[0][0] <= context.watermark:
            self._flush_pending(row, sketch, context.watermark)
        if self.has_horizon and context.time > context.watermark:
            # Moving a value to a wrong future time would remove it from the current counts.
            bisect.insort(sketch.pending, (context.time, value_hash))
            del sketch.pending[_MAX_PENDING:]
        else:
            time = context.time if self.has_horizon else 0.0
            self._update_value(row, sketch, sketch.exact, value_hash, time)
        if len(sketch.exact) > sketch.capacity:
            self._rebuild_row(row, sketch, sketch.list_entries(0.0))

    def _flush_pending(self, row: int, sketch: Sketch, watermark: float) -> None:
        end = bisect.bisect(sketch.pending, (watermark, 1.0))
        for time, value_hash in sketch.pending[:end]:
            self._update_value(row, sketch, sketch.exact, value_hash, time)
        del sketch.pending[:end]

    def _update_value(
        self, row: int, sketch: Sketch, exact: dict[float, float], value_hash: float, time: float
    ) -> None:
        """Move a value to `time` in `exact` and in the counts, unless it has a later time."""
        previous_time = exact.get(value_hash, _NEVER)
        if time > previous_time:
            exact[value_hash] = time
            self._move_weight(row, previous_time, time, 1.0)
            if value_hash in sketch.sampled:
                # A dropped value counts twice if it recurs. This subtraction removes that bias.
                sample_time, weight = sketch.sampled[value_hash]
                self._move_weight(
                    row, min(previous_time, sample_time), min(time, sample_time), -weight
                )
        elif time < previous_time and self.keeps_pane_times:  # a late record still extends its pane
            self._move_weight(row, _NEVER, time, 0.0)

    def _move_weight(self, row: int, previous_time: float, time: float, weight: float) -> None:
        for count in self.counts:
            self.delta.data[0] = weight
            count.merge_slot(row, self.delta, 0, time, self.default_context)
            if previous_time != _NEVER:
                self.delta.data[0] = -weight
                count.merge_slot(row, self.delta, 0, previous_time, self.default_context)

    def _rebuild_row(self, row: int, sketch: Sketch, entries: list[tuple[float, float]]) -> None:
        sketch.resample_entries(entries, self.longest_policy)
        for count in self.counts:
            if self.keeps_pane_times:
                count.clear_sums(row)
            else:
                count.clear_row(row)
        for time in sketch.exact.values():
            self._move_weight(row, _NEVER, time, 1.0)
        for time, weight in sketch.sampled.values():
            self._move_weight(row, _NEVER, time, weight)

    def _clear_counts(self, row: int) -> None:
        for count in self.counts:
            count.clear_row(row)

    def resolve_row(self, row: int, context: RecordContext) -> int:
        """Return `row`, or a scratch copy that includes the pending values visible to `context`."""
        sketch = self.sketches[row]
        if not sketch.pending:
            return row
        # As in `TimedRetention`, a row with only later times has no earlier state to protect.
        is_all_later = not sketch.exact and sketch.pending[0][0] > context.visible_until
        limit = context.now if is_all_later else context.visible_until
        visible = sketch.pending[: bisect.bisect(sketch.pending, (limit, 1.0))]
        if not visible:
            return row
        self._clear_counts(_SCRATCH_ROW)
        for count in self.counts:
            count.merge_row(_SCRATCH_ROW, count, row, 0.0, self.default_context)
        exact = {value_hash: sketch.exact.get(value_hash, _NEVER) for _, value_hash in visible}
        for time, value_hash in visible:
            self._update_value(_SCRATCH_ROW, sketch, exact, value_hash, time)
        return _SCRATCH_ROW

    def estimate_count(self, horizon_index: int, row: int, context: RecordContext) -> float:
        count = self.counts[horizon_index]
        return max(count.accumulators.get_value(count.read_row(row, context.time, context), 0), 0.0)

    def merge_row(
        self, row: int, other: RowStore, source: int, shift: float, context: RecordContext
    ) -> None:
        assert isinstance(other, SketchStore)
        source_store = other
        sketch, source_sketch = self.sketches[row], source_store.sketches[source]
        sketch.pending = sorted(sketch.pending + source_sketch.pending)[:_MAX_PENDING]
        shift = shift if self.has_horizon else 0.0
        # This adds the source's pane times. The rebuild then recomputes the sums.
        for count, source_count in zip(self.counts, source_store.counts, strict=True):
            count.merge_row(row, source_count, source, shift, self.default_context)
        source_entries = source_sketch.list_entries(shift)
        self._rebuild_row(row, sketch, sketch.list_entries(0.0) + source_entries)
        self._flush_pending(row, sketch, context.watermark)

    def retain_rows(self, retained_rows: Integers) -> None:
        retained = [self.sketches[retained_rows[index]] for index in range(len(retained_rows))]
        self.sketches = [Sketch(), *retained]
        for count in self.counts:
            count.retain_rows(retained_rows)

    def export_state(self, row_count: int) -> State:
        self._clear_counts(_SCRATCH_ROW)
        counts = [count.export_state(row_count) for count in self.counts]
        state = {"counts": counts, "keeps_pane_times": self.keeps_pane_times}
        return export_sketches(self.sketches) | state

    def restore_state(self, state: State, row_count: int) -> None:
        self.sketches = restore_sketches(state, row_count)
        self.keeps_pane_times = state.get("keeps_pane_times") is True
        for count, count_state in zip(self.counts, state["counts"], strict=True):
            count.restore_state(count_state, row_count)


register_aggregator(DistinctCount)
