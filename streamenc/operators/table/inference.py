"""Infers the types of `TableEncoder`'s undeclared fields, and re-keys their statistics."""

import functools
from collections.abc import Callable

from streamenc.core.arrays import allocate_ints
from streamenc.core.context import RecordContext
from streamenc.core.keys import KeyValue, encode_key_value
from streamenc.core.moments import Moments
from streamenc.core.signals import call_with_signals_deferred
from streamenc.core.table import CategoryTable
from streamenc.operators.binning.inference import (
    NumericProfile,
    may_hold_numbers,
    parse_value_number,
)
from streamenc.operators.statistics import StatisticOperator
from streamenc.operators.table.derivation import compute_band, format_magnitude
from streamenc.operators.table.fields import FieldProfile
from streamenc.operators.table.parts import BAND, EXACT, LEVEL, PART_SUFFIXES
from streamenc.operators.table.state import TableState

# Adding a z-score to a categorical field is cheap and reversible, so it needs less significance.
_Z_SCORE_STRICTNESS = 0.6
_FULL_STRICTNESS_VALUE_COUNT = 30
_MIN_ID_COUNT = 200

type KeyMapper = Callable[[KeyValue], KeyValue]


class TableTypeInferrer:
    """A maintenance task that infers the type of each of `pending_profiles`."""

    def __init__(self, state: TableState) -> None:
        self.state = state
        self.pending_profiles: list[FieldProfile] = []

    def run_maintenance(self, context: RecordContext) -> None:
        call_with_signals_deferred(self._infer_pending_types, context)

    def _infer_pending_types(self, context: RecordContext) -> None:
        while self.pending_profiles:
            profile, max_bins = self.pending_profiles.pop(), self.state.max_bins
            levels = self.state.derived_fields[profile.name].cumulative
            key_count = len(levels.table.index.keys)
            # Small tables need their types early, and large ones are expensive to scan.
            backoff = 1.25 if key_count < 2000 else 2.0
            profile.next_inference_weight = backoff * levels.table.undecayed_weight
            profile.max_key_count = 4 * key_count if key_count > max_bins else 0
            profile.is_ordered = False
            if may_hold_numbers(levels.table, -1):
                self._infer_numeric_type(profile, levels, context)
            if (
                profile.inferred_type is None
                and key_count > max_bins
                and _has_many_phrases(levels.table)
            ):
                profile.inferred_type = "phrase"

    def _infer_numeric_type(
        self, profile: FieldProfile, levels: StatisticOperator, context: RecordContext
    ) -> None:
        numbers = NumericProfile(levels.table, -1, levels.class_count, context)
        variance = levels.load_sums(0, 0, 1, context).variance
        if numbers.has_many_numbers(self.state.max_bins) and (
            numbers.is_mostly_fractions() or numbers.has_significant_trend(variance)
        ):
            self.convert_to_numeric(profile, context)
        elif numbers.has_many_numbers(2):
            # Each distinct value is one observation, so few values cannot reach full significance.
            strictness = _Z_SCORE_STRICTNESS * min(numbers.size / _FULL_STRICTNESS_VALUE_COUNT, 1.0)
            if numbers.has_significant_trend(variance, strictness):
                profile.is_ordered = self._replace_moments(profile, numbers, context)

    def _replace_moments(
        self, profile: FieldProfile, numbers: NumericProfile, context: RecordContext
    ) -> bool:
        """Set the moments of `profile` from `numbers`, and return whether there are any numbers."""
        moments = Moments()
        for index in range(numbers.size):
            moments.add(numbers.weights[index], numbers.numbers[index], 0.0)
        if moments.weight:
            self.state.add_moments(profile, context.record_index, *moments.export_state())
            profile.moments = moments
        return moments.weight > 0

    def convert_to_numeric(self, profile: FieldProfile, context: RecordContext) -> None:
        """Make a field numeric. Its categories are re-keyed by bin, so no history is lost."""
        state, profile.inferred_type = self.state, "number"
        levels = state.derived_fields[profile.name]
        numbers = NumericProfile(levels.cumulative.table, -1, 0, context)
        if not self._replace_moments(profile, numbers, context):
            return
        # Many distinct integers may be ids despite a significant trend, as flight numbers are.
        profile.is_ordered = numbers.size > _MIN_ID_COUNT and not numbers.is_mostly_fractions()
        mappers: dict[int, KeyMapper] = {EXACT: lambda value: value} if profile.is_ordered else {}
        mappers |= {BAND: functools.partial(_map_to_band, profile), LEVEL: _map_to_magnitude}
        for part, map_key in mappers.items():
            field = state.get_or_make_field(profile.name + PART_SUFFIXES[part])
            state.register_field(field, context.record_index)
            for source, target in zip(levels.get_statistics(), field.get_statistics(), strict=True):
                _rekey_statistic(source, target, map_key, context)
        for pair in state.selector.registered.values():
            if profile.name in pair.parts:
                map_key = functools.partial(_map_pair_to_magnitude, pair.parts.index(profile.name))
                _rekey_statistic(pair.statistic, pair.statistic, map_key, context)


def _has_many_phrases(table: CategoryTable) -> bool:
    """Return whether over a third of the distinct values (and at least two) hold a space."""
    phrase_count = sum(type(key) is str and " " in key.strip() for key in table.index.keys)
    return 3 * phrase_count > max(len(table.index.keys), 3)


def _map_to_magnitude(key_value: KeyValue) -> KeyValue:
    number = parse_value_number(key_value)
    return format_magnitude(number) if number == number else key_value


def _map_to_band(profile: FieldProfile, key_value: KeyValue) -> KeyValue:
    number = parse_value_number(key_value)
    return compute_band(profile.compute_z_score(number)) if number == number else ""


def _map_pair_to_magnitude(part: int, key_value: KeyValue) -> KeyValue:
    assert isinstance(key_value, tuple)
    first, second = key_value
    return (first, _map_to_magnitude(second)) if part else (_map_to_magnitude(first), second)


def _rekey_statistic(
    source: StatisticOperator, target: StatisticOperator, map_key: KeyMapper, context: RecordContext
) -> None:
    """Replace the table of `target` with the sums of `source`, grouped by `map_key`."""
    table, rows = source.config.make_table(), allocate_ints(len(source.table.index.keys) + 1)
    for row, key_value in enumerate(map(map_key, source.table.index.keys), 1):
        code = encode_key_value(key_value)
        rows[row] = table.index.find_row(code) or table.append_key(code, key_value)
    table.merge_rows(rows, source.table, 0.0, context)
    target.table.restore_state(table.export_state(), table.index)
