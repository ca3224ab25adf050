"""Online binning of one field or cross.

The operator's table holds sums by cell, so the bins can be refitted at any time. The bin table
holds the same sums by bin, and outputs are read from it. A value that is not a number, such as a
missing one, is a category in both.
"""

import numpy as np

from streamenc.core.arrays import (
    allocate_floats,
    allocate_ints,
    as_floats,
    validate_array,
    validate_count,
)
from streamenc.core.categories import format_category
from streamenc.core.context import RecordContext
from streamenc.core.index import HashIndex, build_index
from streamenc.core.inputs import InputType
from streamenc.core.keys import Key, KeyValue, encode_integer, encode_key_value, number_to_key_value
from streamenc.core.moments import Moments, restore_moments
from streamenc.core.table import CategoryTable
from streamenc.core.types import State
from streamenc.operators.binning.discretizer import Discretizer
from streamenc.operators.binning.inference import (
    NumericProfile,
    may_hold_numbers,
    parse_key_number,
    parse_value_number,
)
from streamenc.operators.config import StatisticConfig

MAX_CELLS = 1024
# Integers stay exact up to a higher limit, since the labels may still show that they are ids.
_MAX_EXACT_NUMBERS = 16_384
_MAX_BIN_GROWTH = 0.4
NEGLIGIBLE_SHARE = 1e-7
_NAN = float("nan")
_CATEGORY_OR_FLOAT = InputType.CATEGORY_OR_FLOAT


class Binner:
    """Maps keys to cells and bins, and schedules `infer_types`, which refits the types and bins.

    A refit is due when a bin exhausts its `capacities` entry, but not before record
    `min_refit_record`; after record `max_refit_record`; and above `max_keys` keys.

    Attributes:
        single_discretizer: The only discretizer, or None for a cross.
        bin_table: None while no input is numeric.
        is_monitoring: Whether any input is or may become numeric, so that records are counted.
    """

    def __init__(self, discretizers: list[Discretizer], config: StatisticConfig) -> None:
        self.discretizers, self.config = discretizers, config
        self.single_discretizer = discretizers[0] if len(discretizers) == 1 else None
        self.scratch_key, self.scratch_parts = Key(), [Key() for _ in discretizers]
        self.scratch_key.parts = list(self.scratch_parts)
        self.label_moments = Moments()
        self.needs_variance = config.has_labels and not config.event_sums
        self.is_monitoring = self._needs_monitoring()
        self.record_count = self.min_refit_record = 0
        self.max_bins = min([discretizer.max_bins for discretizer in discretizers])
        self.max_refit_record = self.max_keys = self.max_bins
        self.capacities, self.is_refit_due = allocate_floats(1), False
        self.bin_table: CategoryTable | None = None
        if self._has_numeric_input():
            self.bin_table, self.max_refit_record = self._make_bin_table(), 0

    def _needs_monitoring(self) -> bool:
        return any([discretizer.needs_monitoring() for discretizer in self.discretizers])

    def _has_numeric_input(self) -> bool:
        return any([discretizer.is_numeric for discretizer in self.discretizers])

    def make_cell_table(self) -> CategoryTable:
        """Return an empty table. `max_categories` does not limit a declared number's cells."""
        discretizer = self.single_discretizer
        is_declared = discretizer is not None and discretizer.input_type is InputType.NUMBER
        return self.config.make_table(4 * MAX_CELLS if is_declared else 0)

    def _make_bin_table(self) -> CategoryTable:
        table = self.config.make_table(is_bounded=False)
        if self.single_discretizer is not None:
            for bin_index in range(len(self.single_discretizer.edges) + 1):
                table.append_key(encode_integer(bin_index), bin_index)
        return table

    # Records

    def discretize_key(self, key: Key, to_bin: bool, extra_bits: int = 0) -> Key:
        """Return `key` with each number replaced by its bin or cell, valid until the next call.

        A cell is coarser than the current ones by `extra_bits`.
        """
        if self.single_discretizer is not None:
            return self._discretize_part(
                self.single_discretizer, key, self.scratch_key, to_bin, extra_bits
            )
        for index in range(len(self.discretizers)):
            discretizer, part = self.discretizers[index], key.parts[index]
            self.scratch_key.parts[index] = self._discretize_part(
                discretizer, part, self.scratch_parts[index], to_bin, extra_bits
            )
        self.scratch_key.combine_parts()
        return self.scratch_key

    def _discretize_part(
        self, discretizer: Discretizer, key: Key, target: Key, to_bin: bool, extra_bits: int
    ) -> Key:
        number = parse_key_number(key) if discretizer.is_numeric else _NAN
        if number != number:
            return key
        if to_bin:
            target.set_code(encode_integer(discretizer.find_bin(number)), _NAN)
        else:
            dropped_bits = discretizer.dropped_bits + extra_bits
            target.set_numeric_key(discretizer.find_cell(number, dropped_bits))
        return target

    def find_bin_row(self, key: Key) -> int:
        """Return the key's row in `bin_table`. For a single field, the first rows are its bins."""
        assert self.bin_table is not None
        if self.single_discretizer is not None and (number := parse_key_number(key)) == number:
            return self.single_discretizer.find_bin(number) + 1
        return self.bin_table.index.find_row(self.discretize_key(key, True).code)

    def learn_record(self, table: CategoryTable, key: Key, context: RecordContext) -> bool:
        """Add a record to both tables, and return whether a refit is due."""
        assert self.bin_table is not None
        table.add_record(table.get_or_insert(self.discretize_key(key, False), context), context)
        row = self.find_bin_row(key)
        if not row:
            row = self.bin_table.get_or_insert(self.discretize_key(key, True), context)
        self.bin_table.add_record(row, context)
        row = row if row < len(self.capacities) else 0
        self.capacities[row] -= context.weight
        if self.capacities[row] < 0 and self.record_count >= self.min_refit_record:
            self.is_refit_due = True
        if len(self.bin_table.index.keys) > 2 * table.max_categories + len(self.capacities):
            self.is_refit_due = True  # it still holds the keys that `table` has evicted
        return self.count_record(table, context.weight, context.label_value)

    def count_floats(self, key: Key) -> None:
        """Count the floats of the inputs that are categories until floats arrive."""
        for index in range(len(self.discretizers)):
            discretizer = self.discretizers[index]
            part = key if self.single_discretizer is not None else key.parts[index]
            is_candidate = discretizer.input_type is _CATEGORY_OR_FLOAT
            if is_candidate and not discretizer.is_numeric and part.number == part.number:
                discretizer.float_count += 1
                self.is_monitoring = True

    def count_record(self, table: CategoryTable, weight: float, label: float) -> bool:
        """Count a learned record, and return whether a refit is due."""
        self.record_count += 1
        # After 1,024 records, every 32nd label is enough to estimate the variance.
        if self.needs_variance and (self.record_count < 1024 or not self.record_count & 31):
            self.label_moments.add(weight, label, 0.0)
        if self.record_count > self.max_refit_record or len(table.index.keys) > self.max_keys:
            self.is_refit_due = True
        return self.is_refit_due

    # Refitting

    def infer_types(self, table: CategoryTable, context: RecordContext) -> CategoryTable:
        """Infer the types and refit the bins. Return the cell table that replaces `table`."""
        is_single = self.single_discretizer is not None
        for part, discretizer in enumerate(self.discretizers, self._get_first_part()):
            if discretizer.is_fixed:
                continue
            if not (discretizer.is_numeric or _may_become_numeric(discretizer, table, part)):
                continue
            if discretizer.is_final and is_single and self.config.retention.has_horizon:
                total_weight = table.get_weight(0, context.now, context)
                table.drop_light_rows(NEGLIGIBLE_SHARE * total_weight, context)
            is_inferred = discretizer.input_type is InputType.INFERRED
            uses_labels = is_inferred and not discretizer.is_final and self.config.has_labels
            profile = NumericProfile(table, part, len(self.config.classes) * uses_labels, context)
            previous = discretizer.is_numeric, discretizer.dropped_bits
            self._infer_type(discretizer, profile)
            if discretizer.is_numeric:
                self._fit_cells(discretizer, profile, table.max_categories)
            if (discretizer.is_numeric, discretizer.dropped_bits) != previous:
                table = self.rekey_table(table, self.make_cell_table(), False, 0.0, context)
                profile = NumericProfile(table, part, 0, context)
            if discretizer.is_numeric:
                size = profile.size
                discretizer.fit_edges(profile.numbers[:size], profile.weights[:size])
        self.bin_table = None
        if self._has_numeric_input():
            self.bin_table = self.rekey_table(table, self._make_bin_table(), True, 0.0, context)
        self._schedule_refit(table, context)
        return table

    def _get_first_part(self) -> int:
        """Return the `part` of the first input, as `NumericProfile` takes it."""
        return 0 if self.single_discretizer is None else -1

    def _infer_type(self, discretizer: Discretizer, profile: NumericProfile) -> None:
        if discretizer.is_final or not profile.has_many_numbers(discretizer.max_bins):
            discretizer.is_numeric = discretizer.is_final
        elif profile.is_mostly_fractions():
            discretizer.is_numeric = discretizer.is_final = (
                discretizer.input_type is InputType.INFERRED
                or 2 * discretizer.float_count >= profile.fraction_count
            )
        else:
            moments, variance = self.label_moments, _NAN
            if self.needs_variance:
                variance = moments.squared_deviations / (moments.weight or 1.0)
            # Hysteresis: a numeric input stays numeric on weaker evidence.
            strictness = 0.5 if discretizer.is_numeric else 1.0
            discretizer.is_numeric = profile.has_significant_trend(variance, strictness)

    def _fit_cells(self, discretizer: Discretizer, profile: NumericProfile, capacity: int) -> None:
        """Set `dropped_bits` so that the cells fill at most half of a table of this `capacity`."""
        if profile.size > min(_MAX_EXACT_NUMBERS, capacity // 2):
            discretizer.is_final = True
        if not discretizer.is_final:
            return
        max_cells = max(min(MAX_CELLS, capacity // 2), 1)
        if profile.size > max_cells:
            discretizer.coarsen_cells(profile.numbers[: profile.size], max_cells)
        elif self.config.retention.has_horizon and 8 * profile.size < max_cells:
            # The stream has drifted to a narrower range, which needs finer cells.
            discretizer.dropped_bits = max(discretizer.dropped_bits - 2, 0)

    def _schedule_refit(self, table: CategoryTable, context: RecordContext) -> None:
        key_count, count = len(table.index.keys), self.record_count
        self.is_refit_due, self.min_refit_record = False, count + min(count // 64, key_count // 2)
        self.max_keys = self.max_bins if key_count <= self.max_bins else 4 * key_count
        # A small table needs its types early, and a large one is expensive to scan.
        is_early = (
            count < 2000
            and key_count > self.max_bins
            and may_hold_numbers(table, self._get_first_part())
        )
        self.max_refit_record = count * 5 // 4 if is_early else 3 * count
        if self.single_discretizer is not None and self.single_discretizer.is_final:
            max_cells = min(MAX_CELLS, table.max_categories // 2)
            limit = max(table.max_categories - 1, key_count)
            self.max_keys = min(max(2 * max_cells, 2 * key_count), limit)
        if self.bin_table is not None:
            self.capacities = allocate_floats(len(self.bin_table.index.keys) + 1)
            mean_weight = self.bin_table.get_weight(0, context.now, context) / self.max_bins
            for row in range(len(self.capacities)):
                weight = self.bin_table.get_weight(row, context.now, context) if row else 0.0
                self.capacities[row] = _MAX_BIN_GROWTH * max(weight, mean_weight)

    def rekey_table(
        self,
        source: CategoryTable,
        target: CategoryTable,
        to_bin: bool,
        shift: float,
        context: RecordContext,
    ) -> CategoryTable:
        """Add `source` to `target`, with each key mapped to its bin or current cell."""
        rows = allocate_ints(len(source.index.keys) + 1)
        for row in range(1, len(rows)):
            key_value = self._convert_key_value(source.index.keys[row - 1], to_bin)
            code = encode_key_value(key_value)
            rows[row] = target.index.find_row(code) or target.append_key(code, key_value)
        target.merge_rows(rows, source, shift, context)
        return target

    def _convert_key_value(self, key_value: KeyValue, to_bin: bool) -> KeyValue:
        if self.single_discretizer is not None:
            return _convert_part(self.single_discretizer, key_value, to_bin)
        assert isinstance(key_value, tuple)
        parts = []
        for index in range(len(self.discretizers)):
            parts.append(_convert_part(self.discretizers[index], key_value[index], to_bin))
        return tuple(parts)

    # Merging and saving

    def merge_state(
        self,
        table: CategoryTable,
        other: Binner,
        other_table: CategoryTable,
        shift: float,
        context: RecordContext,
    ) -> CategoryTable:
        """Merge `other` and its cell table, and refit. Return the table that replaces `table`."""
        for discretizer, source in zip(self.discretizers, other.discretizers, strict=True):
            discretizer.merge_state(source)
        moments = other.label_moments
        self.label_moments.add(moments.weight, moments.mean, moments.squared_deviations)
        self.record_count += other.record_count
        self.is_monitoring = self.is_refit_due = self.is_monitoring or other.is_monitoring
        if self.bin_table is None and other.bin_table is None:
            table.merge_state(other_table, shift, context)
            return table
        table = self.rekey_table(table, self.make_cell_table(), False, 0.0, context)
        table = self.rekey_table(other_table, table, False, shift, context)
        return self.infer_types(table, context)

    def export_state(self) -> State:
        counts = [self.record_count, self.min_refit_record, self.max_refit_record, self.max_keys]
        return {
            "scales": [discretizer.export_state() for discretizer in self.discretizers],
            "labels": self.label_moments.export_state(),
            "counts": counts,
            "room": np.array(self.capacities),
            "coarse": None if self.bin_table is None else self.bin_table.export_state(),
        }

    def restore_state(self, state: State, keys: list[str]) -> HashIndex:
        """Restore `state`, and return the index of the cell table with these stored `keys`."""
        self.bin_table, self.is_refit_due = None, False
        index = build_index(keys, len(self.discretizers))
        for discretizer, discretizer_state in zip(self.discretizers, state["scales"], strict=True):
            discretizer.restore_state(discretizer_state)
        self.is_monitoring = self._needs_monitoring()
        self.label_moments = restore_moments(state["labels"])
        counts = map(validate_count, state["counts"])
        self.record_count, self.min_refit_record, self.max_refit_record, self.max_keys = counts
        self.capacities = as_floats(validate_array(state["room"], max(len(state["room"]), 1)))
        if not self._has_numeric_input():
            return index
        bin_table, bin_state = self._make_bin_table(), state["coarse"]
        bin_keys = bin_table.index.format_keys()
        if bin_state is None or bin_state["keys"][: len(bin_keys)] != bin_keys:
            raise ValueError("the stored bins of a numeric field do not match its edges")
        bin_table.restore_state(bin_state, build_index(bin_state["keys"], len(self.discretizers)))
        self.bin_table = bin_table
        return self._build_cell_index(index)

    def _build_cell_index(self, stored_index: HashIndex) -> HashIndex:
        """Return `stored_index` with its numeric strings converted to cells."""
        index = HashIndex()
        for stored_key in stored_index.keys:
            key_value = self._convert_key_value(stored_key, False)
            if index.find_row(encode_key_value(key_value)):
                raise ValueError(f"the stored state lists the cell {key_value!r} twice")
            index.append_key(encode_key_value(key_value), key_value)
        return index


def _may_become_numeric(discretizer: Discretizer, table: CategoryTable, part: int) -> bool:
    is_undecided = discretizer.input_type is InputType.INFERRED or (
        discretizer.input_type is InputType.CATEGORY_OR_FLOAT and discretizer.float_count > 1
    )
    has_many_keys = len(table.index.keys) > discretizer.max_bins
    return is_undecided and has_many_keys and may_hold_numbers(table, part)


def _convert_part(discretizer: Discretizer, key_value: KeyValue, to_bin: bool) -> KeyValue:
    """Return one input's value as its category, its bin index or its current cell."""
    if not discretizer.is_numeric:
        return format_category(key_value) if type(key_value) is float else key_value
    number = parse_value_number(key_value)
    if number != number:
        return key_value
    if to_bin:
        return discretizer.find_bin(number)
    return number_to_key_value(discretizer.find_cell(number, discretizer.dropped_bits))
