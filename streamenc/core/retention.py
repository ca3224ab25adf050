"""Retention policies: unbounded, exponential decay, and sliding window.

A policy maps each row of a table to slots of an `AccumulatorArray`. Row 0 holds the field's
totals. Each row stores its own times, so updating one row never decays or expires another.
"""

import math

import numpy as np

from streamenc.core.accumulators import AccumulatorArray
from streamenc.core.arrays import (
    Integers,
    allocate_ints,
    as_floats,
    as_integers,
    grow_array,
    validate_array,
)
from streamenc.core.context import RecordContext
from streamenc.core.types import State

# Reserved slots of a timed policy: two for read results, and one that absorbs expired records.
_TOTALS_RESULT_SLOT, _ROW_RESULT_SLOT, _DISCARD_SLOT, _FIRST_SLOT = 0, 1, 2, 3
_MAX_PANES = 64
_PANES_PER_WINDOW = 16.0
# Totals decay for at most this many half-lives, so their ratios survive any idle period.
_MAX_TOTALS_HALF_LIVES = 300.0


class RowStore:
    """State for each row of a `CategoryTable`, which keeps the rows aligned with its keys."""

    def append_row(self, row: int) -> None:
        """Initialize `row`, which must be the next unused row."""
        raise NotImplementedError

    def merge_row(
        self, row: int, other: RowStore, source: int, shift: float, context: RecordContext
    ) -> None:
        """Add row `source` of a store of the same type, with `shift` added to its times."""
        raise NotImplementedError

    def retain_rows(self, retained_rows: Integers) -> None:
        """Keep only the totals and `retained_rows`, which must ascend, renumbered from 1."""
        raise NotImplementedError

    def export_state(self, row_count: int) -> State:
        raise NotImplementedError

    def restore_state(self, state: State, row_count: int) -> None:
        raise NotImplementedError


class RetentionPolicy(RowStore):
    """Unbounded retention: row `i` is slot `i` of `accumulators`.

    `length` is a subclass's half-life or window length, in seconds or in records.
    """

    def __init__(self, accumulators: AccumulatorArray, length: float = math.inf) -> None:
        self.accumulators, self.length = accumulators, length
        self.append_row(0)

    def append_row(self, row: int) -> None:
        self.accumulators.reserve_slots(row + 1)
        self.accumulators.clear_slot(row)

    def clear_row(self, row: int) -> None:
        self.accumulators.clear_slot(row)

    def clear_sums(self, row: int) -> None:
        """Set the row's accumulators to 0, but keep the times at which they expire."""
        self.accumulators.clear_slot(row)

    def read_row(self, row: int, time: float, context: RecordContext) -> int:
        """Return a slot with the row's state as of `time`, or of its latest record if later.

        The slot may be a scratch slot, which the next read overwrites. Row 0 has its own.
        """
        return row

    def get_read_time(self, row: int, time: float, context: RecordContext) -> float:
        """Return the time as of which `read_row` reads."""
        return time

    def compute_decay_factor(self, age: float) -> float:
        """Return the factor on the weight of a record of this age."""
        return 1.0

    def add_record(self, row: int, context: RecordContext, weight: float) -> int:
        """Add a record to `row`, and return the slot that received it."""
        self.accumulators.add_record(row, weight, 1.0, context.label_column, context.label_value)
        return row

    def merge_slot(
        self,
        row: int,
        accumulators: AccumulatorArray,
        slot: int,
        time: float,
        context: RecordContext,
    ) -> None:
        """Add a slot of another array, whose state is as of `time`, to `row`."""
        self.accumulators.merge_slot(row, accumulators, slot, 1.0)

    def merge_row(
        self, row: int, other: RowStore, source: int, shift: float, context: RecordContext
    ) -> None:
        assert isinstance(other, RetentionPolicy)
        source_policy = other
        self.accumulators.merge_slot(row, source_policy.accumulators, source, 1.0)

    def retain_rows(self, retained_rows: Integers) -> None:
        for index in range(len(retained_rows)):
            self.accumulators.copy_slot(index + 1, retained_rows[index])

    def export_state(self, row_count: int) -> State:
        return {"cells": np.array(self.accumulators.data[: row_count * self.accumulators.stride])}

    def restore_state(self, state: State, row_count: int) -> None:
        self.accumulators.data = as_floats(
            validate_array(state["cells"], row_count * self.accumulators.stride)
        )


class TimedRetention(RetentionPolicy):
    """Stores each row as a contiguous run of panes, in time order.

    A pane is a slot with a time: that of its latest record. Each time beyond the watermark has a
    separate pane, so that a read can exclude it. `spans[3 * row : 3 * row + 3]` holds the row's
    first slot, pane count and capacity. A row that outgrows its run moves to the end of the array,
    and `retain_rows` compacts the array.
    """

    def __init__(self, accumulators: AccumulatorArray, length: float) -> None:
        accumulators.add_time_column()
        self.spans, self.used_slot_count = allocate_ints(12), _FIRST_SLOT
        super().__init__(accumulators, length)
        self.accumulators.reserve_slots(_FIRST_SLOT)

    def append_row(self, row: int) -> None:
        if 3 * row >= len(self.spans):
            self.spans = grow_array(self.spans, 6 * row)
        self.spans[3 * row] = self.spans[3 * row + 1] = self.spans[3 * row + 2] = 0

    def clear_row(self, row: int) -> None:
        self.spans[3 * row + 1] = 0

    def clear_sums(self, row: int) -> None:
        for slot in range(self.spans[3 * row], self.spans[3 * row] + self.spans[3 * row + 1]):
            self.accumulators.clear_slot(slot)

    def get_pane_time(self, slot: int) -> float:
        return self.accumulators.data[slot * self.accumulators.stride + self.accumulators.width]

    def _set_pane_time(self, slot: int, time: float) -> None:
        self.accumulators.data[slot * self.accumulators.stride + self.accumulators.width] = time

    def find_visible_end(self, row: int, context: RecordContext) -> int:
        """Return the slot after the row's last pane that is visible to the record."""
        start = self.spans[3 * row]
        end = start + self.spans[3 * row + 1]
        # A row that lies entirely beyond a gap has no earlier panes for the gap to expire.
        is_beyond_gap = end > start and self.get_pane_time(start) > context.visible_until
        limit = context.now if is_beyond_gap else context.visible_until
        while end > start and self.get_pane_time(end - 1) > limit:
            end -= 1
        return end

    def get_read_time(self, row: int, time: float, context: RecordContext) -> float:
        end = self.find_visible_end(row, context)
        return max(time, self.get_pane_time(end - 1)) if end > self.spans[3 * row] else time

    def read_row(self, row: int, time: float, context: RecordContext) -> int:
        raise NotImplementedError

    def add_record(self, row: int, context: RecordContext, weight: float) -> int:
        slot = self.find_or_insert_pane(row, context.time, context.watermark)
        age = self.get_pane_time(slot) - context.time
        decay = self.compute_decay_factor(age) if age else 1.0
        self.accumulators.add_record(slot, weight, decay, context.label_column, context.label_value)
        return slot

    def merge_slot(
        self,
        row: int,
        accumulators: AccumulatorArray,
        slot: int,
        time: float,
        context: RecordContext,
    ) -> None:
        target = self.find_or_insert_pane(row, time, context.watermark)
        decay = self.compute_decay_factor(self.get_pane_time(target) - time)
        self.accumulators.merge_slot(target, accumulators, slot, decay)

    def merge_row(
        self, row: int, other: RowStore, source: int, shift: float, context: RecordContext
    ) -> None:
        assert isinstance(other, TimedRetention)
        source_policy = other  # typed in the .pxd
        start = source_policy.spans[3 * source]
        for slot in range(start, start + source_policy.spans[3 * source + 1]):
            self.merge_slot(
                row,
                source_policy.accumulators,
                slot,
                source_policy.get_pane_time(slot) + shift,
                context,
            )

    def find_or_insert_pane(self, row: int, time: float, watermark: float) -> int:
        """Return the slot for a record at `time`. The pane's time is then at least `time`."""
        raise NotImplementedError

    def can_share_pane(self, earlier: float, later: float) -> bool:
        """Return whether two times may share a pane once the watermark has passed both."""
        return True

    def insert_pane(self, row: int, index: int, time: float, watermark: float) -> int:
        """Insert an empty pane at `index` within the row, and return its slot."""
        if self.spans[3 * row + 1] == _MAX_PANES:
            self.merge_with_next_pane(row, self._find_closest_panes(row, watermark))
            return self.find_or_insert_pane(row, time, watermark)
        start, count = self.spans[3 * row], self.spans[3 * row + 1]
        if count == self.spans[3 * row + 2]:
            # Move the row to a larger run. A full window needs 18 panes.
            capacity = _grow_capacity(count)
            self.accumulators.reserve_slots(self.used_slot_count + capacity)
            for slot in range(count):
                self.accumulators.copy_slot(self.used_slot_count + slot, start + slot)
            start, self.used_slot_count = self.used_slot_count, self.used_slot_count + capacity
            self.spans[3 * row], self.spans[3 * row + 2] = start, capacity
        for slot in range(start + count, start + index, -1):
            self.accumulators.copy_slot(slot, slot - 1)
        self.spans[3 * row + 1] = count + 1
        self.accumulators.clear_slot(start + index)
        self._set_pane_time(start + index, time)
        return start + index

    def _find_closest_panes(self, row: int, watermark: float) -> int:
        """Return the slot of a full row whose merge with the next pane loses the least."""
        closest, min_distance = self.spans[3 * row], math.inf
        for slot in range(self.spans[3 * row], self.spans[3 * row] + _MAX_PANES - 1):
            earlier, later = self.get_pane_time(slot), self.get_pane_time(slot + 1)
            if later <= watermark and self.can_share_pane(earlier, later):
                return slot
            if earlier > watermark and later - earlier < min_distance:
                closest, min_distance = slot, later - earlier
        return closest

    def merge_with_next_pane(self, row: int, slot: int) -> None:
        """Merge the pane in `slot` with the next one. The result is in `slot`."""
        decay = self.compute_decay_factor(self.get_pane_time(slot + 1) - self.get_pane_time(slot))
        self.accumulators.merge_slot(slot + 1, self.accumulators, slot, decay)
        self.remove_panes(row, slot, 1)

    def remove_panes(self, row: int, first: int, count: int) -> None:
        self.spans[3 * row + 1] -= count
        end, stride = self.spans[3 * row] + self.spans[3 * row + 1], self.accumulators.stride
        for offset in range(first * stride, end * stride):
            self.accumulators.data[offset] = self.accumulators.data[offset + count * stride]

    def retain_rows(self, retained_rows: Integers) -> None:
        old, stride = self.accumulators.data, self.accumulators.stride
        self.accumulators.data, self.used_slot_count = grow_array(old[:0], len(old)), _FIRST_SLOT
        for row in range(len(retained_rows) + 1):
            source = 3 * retained_rows[row - 1] if row else 0
            start, count = self.spans[source], self.spans[source + 1]
            target = self.used_slot_count * stride
            for offset in range(count * stride):
                self.accumulators.data[target + offset] = old[start * stride + offset]
            self.spans[3 * row] = self.used_slot_count
            self.spans[3 * row + 1] = self.spans[3 * row + 2] = count
            self.used_slot_count += count

    def export_state(self, row_count: int) -> State:
        starts, counts, _ = np.asarray(self.spans)[: 3 * row_count].reshape(row_count, 3).T
        slots = np.repeat(starts - (counts.cumsum() - counts), counts) + np.arange(counts.sum())
        panes = np.asarray(self.accumulators.data).reshape(-1, self.accumulators.stride)[slots]
        return {"cells": panes.ravel(), "slots": counts.astype(float)}

    def restore_state(self, state: State, row_count: int) -> None:
        counts = np.minimum(validate_array(state["slots"], row_count, 0), _MAX_PANES).astype(int)
        panes = validate_array(state["cells"], counts.sum() * self.accumulators.stride)
        starts = _FIRST_SLOT + counts.cumsum() - counts
        self.spans = as_integers(np.column_stack([starts, counts, counts]).ravel())
        self.used_slot_count = _FIRST_SLOT + counts.sum()
        self.accumulators.data = as_floats(
            np.append(np.zeros(_FIRST_SLOT * self.accumulators.stride), panes)
        )


def _grow_capacity(count: int) -> int:
    return 1 if not count else 4 if count < 4 else 9 if count < 9 else count // 18 * 18 + 18


class ExponentialDecay(TimedRetention):
    """Exponential decay with a half-life of `length`, applied lazily on reads and updates.

    A row has one pane as of its latest record, and one more per time beyond the watermark.
    """

    def compute_decay_factor(self, age: float) -> float:
        return math.exp2(-age / self.length) if age > 0 else 1.0

    def read_row(self, row: int, time: float, context: RecordContext) -> int:
        result_slot = _ROW_RESULT_SLOT if row else _TOTALS_RESULT_SLOT
        self.accumulators.clear_slot(result_slot)
        end = self.find_visible_end(row, context)
        for slot in range(self.spans[3 * row], end):
            latest = self.get_pane_time(end - 1)
            idle = (
                time - latest if row else min(time - latest, _MAX_TOTALS_HALF_LIVES * self.length)
            )
            age = max(idle, 0.0) + (latest - self.get_pane_time(slot))
            self.accumulators.merge_slot(
                result_slot, self.accumulators, slot, self.compute_decay_factor(age)
            )
        return result_slot

    def find_or_insert_pane(self, row: int, time: float, watermark: float) -> int:
        start = self.spans[3 * row]
        while self.spans[3 * row + 1] > 1 and self.get_pane_time(start + 1) <= watermark:
            self.merge_with_next_pane(row, start)
        for slot in range(start, start + self.spans[3 * row + 1]):
            latest = self.get_pane_time(slot)
            if latest == time or max(latest, time) <= watermark:
                if time > latest:
                    self.accumulators.scale_slot(slot, self.compute_decay_factor(time - latest))
                    self._set_pane_time(slot, time)
                return slot
            if latest > time:
                return self.insert_pane(row, slot - start, time, watermark)
        return self.insert_pane(row, self.spans[3 * row + 1], time, watermark)


class SlidingWindow(TimedRetention):
    """A sliding window of `length`, aggregated in panes of 1/16 of the window.

    Pane number `floor(time * rate)` exists in a row only if the row has a record in it. A pane
    expires when its latest record leaves the window.
    """

    def __init__(self, accumulators: AccumulatorArray, length: float) -> None:
        self.rate = _PANES_PER_WINDOW / length
        super().__init__(accumulators, length)

    def compute_decay_factor(self, age: float) -> float:
        return 1.0 if age < self.length else 0.0

    def read_row(self, row: int, time: float, context: RecordContext) -> int:
        result_slot = _ROW_RESULT_SLOT if row else _TOTALS_RESULT_SLOT
        start = self.spans[3 * row]
        stride, width = self.accumulators.stride, self.accumulators.width
        end = start + self.spans[3 * row + 1]
        if end > start and self.accumulators.data[(end - 1) * stride + width] > min(
            time, context.visible_until
        ):
            end = self.find_visible_end(row, context)
            time = self.get_read_time(row, time, context)
        while start < end and time - self.accumulators.data[start * stride + width] >= self.length:
            start += 1
        self.accumulators.merge_range(result_slot, start, end)
        return result_slot

    def _get_pane_number(self, time: float) -> float:
        return math.floor(time * self.rate)

    def can_share_pane(self, earlier: float, later: float) -> bool:
        return self._get_pane_number(earlier) == self._get_pane_number(later)

    def find_or_insert_pane(self, row: int, time: float, watermark: float) -> int:
        start = self.spans[3 * row]
        stride, width = self.accumulators.stride, self.accumulators.width
        slot = end = start + self.spans[3 * row + 1]
        pane_number = math.floor(time * self.rate)
        latest = self.accumulators.data[(end - 1) * stride + width] if end > start else time
        if latest <= time <= watermark:  # in order and confirmed: no search is needed
            if end > start and latest * self.rate >= pane_number:
                return self._extend_pane(row, end - 1, time)
            oldest_number = pane_number - _PANES_PER_WINDOW
        else:
            while slot > start and self.get_pane_time(slot - 1) > watermark:
                slot -= 1
            oldest_number = self._get_pane_number(
                self.get_pane_time(slot - 1) if slot > start else min(time, watermark)
            )
            oldest_number = (
                oldest_number if time > watermark else max(oldest_number, pane_number)
            ) - _PANES_PER_WINDOW
            while slot < end and self.get_pane_time(slot) <= time:
                slot += 1
            while (
                slot > start and self._get_pane_number(self.get_pane_time(slot - 1)) > pane_number
            ):
                slot -= 1
            if slot > start and self._get_pane_number(self.get_pane_time(slot - 1)) == pane_number:
                if time <= watermark:
                    return self._extend_pane(row, slot - 1, time)
                if self.get_pane_time(slot - 1) == time:
                    return slot - 1
            if pane_number < oldest_number:
                return _DISCARD_SLOT
        first_live = start
        while (
            first_live < slot
            and self.accumulators.data[first_live * stride + width] * self.rate < oldest_number
        ):
            first_live += 1
        if first_live > start:
            self.remove_panes(row, start, first_live - start)
        return self.insert_pane(row, slot - first_live, time, watermark)

    def _extend_pane(self, row: int, slot: int, time: float) -> int:
        """Merge the slots of one pane, which unconfirmed times split, and advance it to `time`."""
        stride, pane_number = self.accumulators.stride, math.floor(time * self.rate)
        offset = slot * stride + self.accumulators.width
        while (
            slot > self.spans[3 * row]
            and self.accumulators.data[offset - stride] * self.rate >= pane_number
        ):
            slot, offset = slot - 1, offset - stride
            self.merge_with_next_pane(row, slot)
        self.accumulators.data[offset] = max(self.accumulators.data[offset], time)
        return slot
