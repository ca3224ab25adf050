"""The interface that every statistic of `AggregateEncoder` implements."""

import math
from typing import Self, cast

from streamenc.core.accumulators import AccumulatorArray
from streamenc.core.context import RecordContext
from streamenc.core.inputs import InputType
from streamenc.core.keys import Key
from streamenc.core.retention import RowStore
from streamenc.core.types import State
from streamenc.operators.config import RetentionConfig


class Observation:
    """The record that is being learned or encoded, as an aggregator sees it.

    Attributes:
        value: The `on` field as a number. It is NaN if that is missing, which `add` never sees, or
            if no statistic of the encoder is numeric.
        weight: In `add` and `retract`, the record's weight after decay.
        context: Its `time` is the record's, in seconds or in records.
    """

    def __init__(self) -> None:
        self.value, self.weight, self.context = math.nan, 1.0, RecordContext()


class Accumulator:
    """A view of an aggregator's state for a set of records: `width` floats, read as `state[i]`.

    It is valid only during the call that receives it.

    Attributes:
        weight: The total weight of those records, before the current update. If it is 0, the
            state is empty, and must not be read as a value.
        time_shift: In `merge`, the offset to add to any time that is stored in `other`.
        horizon_index: In `get_result`, the index of the window or half-life.
    """

    def __init__(self, array: AccumulatorArray) -> None:
        self.array, self.start, self.width, self.horizon_index = array, 0, 0, 0
        self.weight = self.time_shift = 0.0

    def __getitem__(self, index: int) -> float:
        return self.array.data[self._locate_column(index)]

    def __setitem__(self, index: int, value: float) -> None:
        self.array.data[self._locate_column(index)] = value

    def _locate_column(self, index: int) -> int:
        """Return the offset of a column in the array. Compiled code checks no bounds itself."""
        if not 0 <= index < self.width or self.start + index >= len(self.array.data):
            raise IndexError(f"index {index} is outside an accumulator of width {self.width}")
        return self.start + index


class Aggregator:
    """A statistic whose state is a fixed number of floats, initially zero.

    A subclass sets `name` and `width`, implements `add` and `get_result`, and is passed to
    `register_aggregator`. The operator stores one accumulator per category and pane, and does the
    windowing, decay, eviction, merging and saving. States and results must be finite. An exception
    from a method propagates, but leaves the record partly learned.

    A subclass of another statistic that inherits `add` and `merge` shares its accumulator. One that
    increases `width` shares it too, and must update the inherited columns as the parent does.

    Attributes:
        name: Its value in `stats`, and the suffix of its output names.
        width: The number of floats in its state.
        input_type: How it reads the `on` field: `NUMBER`, `CATEGORY`, or None if it needs no `on`.
        supports_half_life: Whether `merge` is meaningful with a `decay` below 1.
        uses_totals: Whether an output can depend on the records of other categories.
        needs_clock: Whether it reads `context.time` even without a window or a half-life.
        reads_current_value: Whether a result depends on `record.value`. Summaries omit it.
    """

    name = ""
    width = 0
    input_type = cast("InputType | None", InputType.NUMBER)  # Cython allows no annotation here
    supports_half_life = True
    uses_totals = False
    needs_clock = False
    reads_current_value = False

    @classmethod
    def get_names(cls) -> list[str]:
        """Return the names that the class implements. A parameterized family has several."""
        return [cls.name]

    def __init__(self, statistic_name: str) -> None:
        self.statistic_name = statistic_name
        # Per-record code reads these C fields instead of the class attributes.
        self.column_count, self.reads_totals = self.width, self.uses_totals
        self.offset = 0  # of its first column in a slot; the operator assigns it

    def add(self, state: Accumulator, record: Observation) -> None:
        """Add `record.value` with `record.weight` to `state`."""

    def merge(self, state: Accumulator, other: Accumulator, decay: float) -> None:
        """Add the records of the non-empty `other`, with their weights multiplied by `decay`.

        The default suits a state of weighted sums. Decay is a merge into an empty `state`.
        """
        for index in range(self.column_count):
            state.array.data[state.start + index] += decay * other.array.data[other.start + index]

    def retract(self, state: Accumulator, record: Observation) -> None:
        """Undo `add`. A class that defines `add` without this method cannot unlearn."""
        raise NotImplementedError

    def get_result(self, state: Accumulator, record: Observation) -> float:
        """Return the statistic of a non-empty `state`, for the `record` being encoded."""
        raise NotImplementedError

    def get_default(self, totals: Accumulator, record: Observation) -> float:
        """Return the output for a category with no records in the horizon.

        It is the statistic of the whole field if `uses_totals` is set, and otherwise 0. `totals` is
        the state of the whole field only if `uses_totals` is set.
        """
        return self.get_result(totals, record) if self.reads_totals and totals.weight > 0 else 0.0


class RowAggregator(Aggregator):
    """A statistic whose state has a variable size or outlives the horizons, in its own `RowStore`.

    The table appends, evicts, merges and saves the rows of that store together with its own.

    Attributes:
        outlives_horizons: Whether it learns records without an `on` value, and keeps a category
            after its windows have emptied. Its store must then be a `RetentionPolicy`, whose
            weights rank the categories for eviction.
    """

    outlives_horizons = False

    def make_store(self, retention: RetentionConfig) -> RowStore:
        """Create and return the store. It is called once."""
        raise NotImplementedError

    def add_to_row(self, row: int, value: Key, context: RecordContext) -> None:
        """Add a record, whose `on` field is `value`, to `row` of the store."""
        raise NotImplementedError

    def select_row(self, row: int, context: RecordContext) -> None:
        """Prepare `get_result` and `get_default` for `row`, which is 0 for an unseen category."""
        raise NotImplementedError

    def merge_state(self, other: Self, shift: float) -> None:
        """Merge any state that is not in the store."""

    def export_state(self) -> State:
        """Return any state that is not in the store, as entries of the operator's state."""
        return {}

    def restore_state(self, state: State) -> None:
        """Restore what `export_state` returned, from the operator's state."""
