"""The base class of the operators that have a `CategoryTable`."""

from typing import Self

from streamenc.core.context import RecordContext
from streamenc.core.errors import format_value
from streamenc.core.features import OutputColumns
from streamenc.core.index import build_index
from streamenc.core.keys import Key, format_key
from streamenc.core.names import FieldName, get_input_names
from streamenc.core.operator import Operator
from streamenc.core.table import CategoryTable
from streamenc.core.types import Row, State

MAX_KEY_LENGTH = 1000


class KeyedOperator(Operator):
    """Learns, unlearns, bounds and saves a table.

    The first `event_sums` sums of a row count events, so they lie between 0 and its weight.
    """

    def __init__(
        self,
        name: FieldName,
        outputs: OutputColumns,
        unknown: str,
        table: CategoryTable,
        event_sums: int,
    ) -> None:
        super().__init__(name, outputs, unknown)
        self.table, self.event_sums = table, event_sums
        self.is_dense, self.has_warned = True, False

    def make_key(self) -> Key:
        return Key(MAX_KEY_LENGTH)

    def learn_record(self, key: Key, context: RecordContext) -> bool:
        if key.items is None:
            self.table.add_record(self.table.get_or_insert(key, context), context)
        else:
            for item in key.items:
                self.table.add_record(self.table.get_or_insert(item, context), context)
        return self.table.evicted_count > 0 and not self.has_warned

    def run_maintenance(self, context: RecordContext) -> str | None:
        if self.has_warned or not self.table.evicted_count:
            return None
        self.has_warned = True
        return (
            f"field {self.name!r} reached max_categories={self.table.max_categories:,}; "
            "rare categories are now dropped"
        )

    def contains_key(self, key: Key) -> bool | None:
        return self.table.index.contains_all(key)

    def find_learned_row(self, key: Key) -> int:
        """Return the row of `table` to which a record with this key was added, or 0."""
        return self.table.index.find_row(key.code)

    def may_have_dropped(self, weight: float, time: float, context: RecordContext) -> bool:
        """Return whether `weight`, as of `time`, can have been dropped without any `max_error`."""
        return False

    def check_learned(self, key: Key, context: RecordContext) -> None:
        policy = self.table.longest_policy
        for item in key.get_items():
            row = self.find_learned_row(item)
            age = policy.get_read_time(row, context.time, context) - context.time
            slot = policy.read_row(row, context.time, context)
            stored_weight = policy.accumulators.get_value(slot, 0) if row else 0.0
            if row and self.event_sums:
                events = policy.accumulators.get_value(slot, context.label_column or 1)
                is_event = context.label_column != 0 and context.label_value != 0
                stored_weight = events if is_event else stored_weight - events
            required_weight = context.weight * (policy.compute_decay_factor(age) - 1e-6)
            deficit = required_weight - stored_weight - self.table.get_max_error(context.time)
            if deficit > 0 and not self.may_have_dropped(deficit, context.time + age, context):
                raise self.make_input_error(
                    f"cannot unlearn {format_value(format_key(item.get_value()))}: "
                    "it was not learned with this label and weight"
                )

    def unlearn_record(self, key: Key, context: RecordContext) -> None:
        for item in key.get_items():
            self.retract_record(self.table, self.find_learned_row(item), context)

    def retract_record(self, table: CategoryTable, row: int, context: RecordContext) -> None:
        """Subtract a record from the totals of `table`, and from `row` unless that is 0."""
        table.subtract_record(0, context, self.event_sums)
        if row:
            label = context.label_value
            if context.label_column and not self.event_sums:
                context.label_value = self.get_retracted_value(table, row, label, context)
            table.subtract_record(row, context, self.event_sums)
            context.label_value = label

    def get_retracted_value(
        self, table: CategoryTable, row: int, value: float, context: RecordContext
    ) -> float:
        """Return `value`, or the row's mean if eviction may have removed the record.

        Subtracting a value that the row does not contain could leave an arbitrary mean.
        """
        if not table.get_row_error(row, context.time):
            return value
        slot = table.longest_policy.read_row(row, context.time, context)
        accumulators = table.longest_policy.accumulators
        return accumulators.get_value(slot, 1) / (accumulators.get_value(slot, 0) or 1.0)

    def merge_state(self, other: Self, shift: float, context: RecordContext) -> None:
        self.table.merge_state(other.table, shift, context)
        self.evict_after_merge(other.table, context)

    def evict_after_merge(self, source: CategoryTable, context: RecordContext) -> None:
        """Enforce `max_categories`, without repeating a warning that `source` has caused."""
        self.has_warned = self.has_warned or source.evicted_count > 0
        if len(self.table.index.keys) > self.table.max_categories:
            self.table.evict_rows(self.table.max_categories, context)

    def export_state(self) -> State:
        return self.table.export_state()

    def restore_state(self, state: State) -> None:
        self.table.restore_state(state, build_index(state["keys"], len(get_input_names(self.name))))
        self.has_warned = self.table.evicted_count > 0

    def get_usage(self, context: RecordContext) -> list[Row]:
        table = self.table
        sizes = {"categories": len(table.index.keys), "evicted": table.evicted_count}
        return [{"field": self.stem} | sizes | {"max_error": table.get_max_error(context.now)}]
