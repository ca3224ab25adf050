"""Adapts aggregators to `AccumulatorArray`, on which the retention policies work."""

from streamenc.core.accumulators import AccumulatorArray
from streamenc.operators.aggregates.aggregator import Accumulator, Aggregator, Observation
from streamenc.operators.aggregates.numeric import Sum
from streamenc.operators.aggregates.registry import find_defining_class


class SlotLayout:
    """Assigns the columns of a slot to one operator's aggregators, and runs their updates.

    A slot holds the weight, then the accumulator of `Sum` and its subclasses if the input is
    numeric, then any others. So column 1 is the sum, as in every other table.

    Attributes:
        updaters: One aggregator per accumulator, whose `add`, `merge` and `retract` are called.
        is_additive: Whether all the updaters have the default `merge`, which has a fast path.
        record: The record being learned or encoded. The operator sets it.
        time_shift: The offset of the times of a state that is being merged in.
        error: An exception from an updater. The compiled retention policies cannot propagate it,
            so the operator calls `raise_deferred_error`.
    """

    def __init__(self, aggregators: list[Aggregator], is_numeric: bool) -> None:
        self.updaters: list[Aggregator] = []
        stateful = [aggregator for aggregator in aggregators if aggregator.column_count]
        for aggregator in [Sum(Sum.name), *stateful] if is_numeric else stateful:
            self._add_updater(aggregator)
        self._assign_columns(stateful)
        self.record, self.time_shift = Observation(), 0.0
        self.error: BaseException | None = None
        # Views point here between calls, since an array that referred to itself would be a cycle.
        self.scratch = AccumulatorArray(self.width)
        self.scratch.reserve_slots(1)
        self.target, self.source = Accumulator(self.scratch), Accumulator(self.scratch)

    def _add_updater(self, aggregator: Aggregator) -> None:
        for index in range(len(self.updaters)):
            if _contains_state(aggregator, self.updaters[index]):
                self.updaters[index] = aggregator
                return
            if _contains_state(self.updaters[index], aggregator):
                return
        self.updaters.append(aggregator)

    def _assign_columns(self, aggregators: list[Aggregator]) -> None:
        self.width, self.is_additive = 1, True
        for updater in self.updaters:
            updater.offset = self.width
            self.width += updater.column_count
            self.is_additive &= find_defining_class(type(updater), "merge") is Aggregator
        for aggregator in aggregators:
            for updater in self.updaters:
                if _contains_state(updater, aggregator):
                    aggregator.offset = updater.offset
                    break

    def add_record(self, array: AccumulatorArray, slot: int, weight: float) -> None:
        """Add `record` to a slot, or retract it if `weight` is negative."""
        start, target = slot * array.stride, self.target
        target.array, target.weight, self.record.weight = array, array.data[start], abs(weight)
        try:
            for updater in self.updaters:
                target.start, target.width = start + updater.offset, updater.column_count
                if weight < 0:
                    updater.retract(target, self.record)
                else:
                    updater.add(target, self.record)
        except BaseException as error:
            self.error = error
        array.data[start] += weight
        target.array = self.scratch

    def merge_slots(
        self,
        array: AccumulatorArray,
        slot: int,
        other: AccumulatorArray,
        first: int,
        end: int,
        decay: float,
    ) -> None:
        """Merge the slots of `other` from `first` up to `end` into a slot of `array`."""
        start, target, source = slot * array.stride, self.target, self.source
        target.array, source.array = array, other
        source.time_shift = 0.0 if other is array or other is self.scratch else self.time_shift
        try:
            for source_slot in range(first, end):
                source_start = source_slot * other.stride
                target.weight, source.weight = array.data[start], other.data[source_start]
                if decay * source.weight > 0:
                    for updater in self.updaters:
                        target.start = start + updater.offset
                        source.start = source_start + updater.offset
                        target.width = source.width = updater.column_count
                        updater.merge(target, source, decay)
                    array.data[start] += decay * source.weight
        except BaseException as error:
            self.error = error
        target.array = source.array = self.scratch

    def raise_deferred_error(self) -> None:
        if self.error is not None:
            error, self.error = self.error, None
            raise error


class AggregatorArray(AccumulatorArray):
    """The slots of one horizon. They aggregate `layout.record`, and ignore the label."""

    def __init__(self, layout: SlotLayout) -> None:
        super().__init__(layout.width)
        self.layout = layout

    def add_record(self, slot: int, weight: float, decay: float, column: int, value: float) -> None:
        self.layout.add_record(self, slot, weight * decay)

    def merge_slot(self, slot: int, other: AccumulatorArray, source: int, decay: float) -> None:
        if self.layout.is_additive:
            AccumulatorArray.merge_slot(self, slot, other, source, decay)
        else:
            self.layout.merge_slots(self, slot, other, source, source + 1, decay)

    def merge_range(self, slot: int, start: int, end: int) -> None:
        if self.layout.is_additive:
            AccumulatorArray.merge_range(self, slot, start, end)
        else:
            self.clear_slot(slot)
            self.layout.merge_slots(self, slot, self, start, end, 1.0)

    def scale_slot(self, slot: int, decay: float) -> None:
        if self.layout.is_additive:
            AccumulatorArray.scale_slot(self, slot, decay)
        else:
            start, scratch = slot * self.stride, self.layout.scratch
            for column in range(self.width):
                scratch.data[column] = self.data[start + column]
                self.data[start + column] = 0.0
            self.layout.merge_slots(self, slot, scratch, 0, 1, decay)


def _contains_state(container: Aggregator, aggregator: Aggregator) -> bool:
    """Return whether the accumulator of `container` starts with that of `aggregator`."""
    container_type = find_defining_class(type(container), "add", "merge", "retract", "width")
    state_type = find_defining_class(type(aggregator), "add", "merge", "retract", "width")
    is_wider = container.column_count > aggregator.column_count
    return container_type is state_type or (is_wider and issubclass(container_type, state_type))
