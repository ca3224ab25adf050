"""The features that `TableEncoder` emits for trees: the same dense columns for every field.

A field's type may be inferred late, so the columns do not depend on it. A tree splits on a number
directly and would only overfit target statistics of it, so a column that adds nothing is 0.
"""

import math

from streamenc.core.arrays import allocate_floats
from streamenc.core.context import RecordContext
from streamenc.core.features import FeatureSink, OutputColumns
from streamenc.core.keys import Key, KeyValue
from streamenc.core.operator import Operator
from streamenc.core.record_buffer import RecordBuffer
from streamenc.operators.binning.inference import parse_key_number, parse_value_number
from streamenc.operators.table.config import TableConfig
from streamenc.operators.table.derivation import FieldDeriver, as_deriver
from streamenc.operators.table.fields import DerivedField
from streamenc.operators.table.parts import BAND, LEVEL
from streamenc.operators.table.stage import DerivedRecord, TableStage

_NAN = float("nan")
_SAMPLE_KEY_COUNT = 5
# A field's columns. From `_EVIDENCE` on there are three groups, each with a column per class.
_NUMBER, _SHARE, _EVIDENCE = 0, 1, 2
_SIGNIFICANCE_SIGMAS = 3.0


def list_tree_columns(classes: tuple[tuple[str, ...], ...]) -> list[tuple[str, ...]]:
    """Return the name suffixes of a field's columns, in the order that they are emitted."""
    groups = ("evidence", "detail", "cross")
    per_class = [(group, *suffixes) for group in groups for suffixes in classes]
    return [("number",), ("share",), *per_class]


class TreeFeatureStage(TableStage):
    """Emits `:number`, `:share`, `:evidence`, `:detail` and `:cross` for each raw field."""

    def __init__(self, config: TableConfig) -> None:
        super().__init__(config)
        self.class_count = len(config.cumulative.classes)
        self.field_values = allocate_floats(len(config.column_suffixes))
        self.interaction_sums = allocate_floats(0)

    def get_outputs(self, operators: list[Operator] | None = None) -> list[OutputColumns]:
        if operators is None:
            return [profile.outputs for profile in self.state.profiles.values()]
        return [as_deriver(operator).profile.outputs for operator in operators]

    def has_fixed_columns(self) -> bool:
        return True

    def emit_features(self, buffer: RecordBuffer, features: FeatureSink) -> None:
        record, context = buffer.derived, buffer.context
        assert isinstance(record, DerivedRecord)
        self._sum_interactions(record, context)
        index = 0  # into `record.fields`, whose order this loop follows, apart from word fields
        for binding in buffer.bindings:
            deriver = as_deriver(binding.operator)
            for output in range(len(self.field_values)):
                self.field_values[output] = 0.0
            for part in range(len(binding.key.parts)):
                key = binding.key.parts[part]
                if key.code or key.items is not None:
                    field = deriver.profile.derived_fields[part]
                    assert field is not None
                    if part == LEVEL:
                        self._add_level(deriver, binding.key, field, context)
                    elif part < BAND or field.is_words:
                        self._add_evidence(field, key, context, _EVIDENCE + self.class_count)
                    if not field.is_words:
                        self._add_interactions(index)
                        index += 1
            for output in range(len(self.field_values)):
                features.put_value(deriver.profile.outputs, output, self.field_values[output])

    def _sum_interactions(self, record: DerivedRecord, context: RecordContext) -> None:
        """Sum, for each derived field, the evidence of its pairs that have a significant field."""
        if len(self.interaction_sums) < len(record.fields) * self.class_count:
            self.interaction_sums = allocate_floats(len(record.fields) * self.class_count)
        for output in range(len(self.interaction_sums)):
            self.interaction_sums[output] = 0.0
        for candidate in record.candidates:
            first, second = candidate.first_index, candidate.second_index
            if candidate.pair.score and (
                self._is_significant(record.fields[first], record.keys[first], context)
                or self._is_significant(record.fields[second], record.keys[second], context)
            ):
                statistic = candidate.pair.statistic
                key = self.state.selector.make_pair_key(candidate, record.keys)
                statistic.compute_results(statistic.formula, key, context, False)
                for output in range(self.class_count):
                    weighted = candidate.pair.score * statistic.results[output]
                    self.interaction_sums[first * self.class_count + output] += weighted
                    self.interaction_sums[second * self.class_count + output] += weighted

    def _add_interactions(self, index: int) -> None:
        first_column = _EVIDENCE + 2 * self.class_count
        for output in range(self.class_count):
            evidence = self.interaction_sums[index * self.class_count + output]
            self.field_values[first_column + output] += evidence

    def _add_level(
        self, deriver: FieldDeriver, raw_key: Key, field: DerivedField, context: RecordContext
    ) -> None:
        level, table = raw_key.parts[LEVEL], field.cumulative.table
        is_numeric_type = (
            deriver.declared_type == "number" or deriver.profile.inferred_type == "number"
        )
        holds_numbers = is_numeric_type or (
            deriver.declared_type is None and _starts_with_numbers(table.index.keys)
        )
        self.field_values[_NUMBER] = self._compute_number(deriver, raw_key, field, holds_numbers)
        is_significant = not is_numeric_type and self._is_significant(field, level, context)
        if is_significant or not holds_numbers or level.items is not None:
            self._add_evidence(field, level, context, _EVIDENCE)
        if is_significant and level.items is None:
            self.field_values[_SHARE] = field.cumulative.sums.weight / table.undecayed_weight

    def _add_evidence(
        self, field: DerivedField, key: Key, context: RecordContext, first_column: int
    ) -> None:
        field.cumulative.compute_results(field.cumulative.formula, key, context, False)
        for output in range(self.class_count):
            self.field_values[first_column + output] += field.cumulative.results[output]

    def _is_significant(self, field: DerivedField, key: Key, context: RecordContext) -> bool:
        """Return whether a field has over `max_bins` categories, with significant label effects."""
        if key.number == key.number:
            return False
        table = field.cumulative.table
        key_count, anova = len(table.index.keys), table.anovas[0]
        chi_squared_excess = (
            anova.compute_intraclass_correlation(context, 0.0) * table.undecayed_weight
        )
        return (
            key_count > self.state.max_bins
            and chi_squared_excess > _SIGNIFICANCE_SIGMAS * math.sqrt(2.0 * key_count)
        )

    def _compute_number(
        self, deriver: FieldDeriver, raw_key: Key, field: DerivedField, holds_numbers: bool
    ) -> float:
        """Return the numeric value, a collection's size, or a category's ordinal code.

        A missing value, or text in a field of numbers or dates, gives NaN.
        """
        level, index = raw_key.parts[LEVEL], field.cumulative.table.index
        if level.number == level.number:
            return level.number
        if level.items is not None:
            return len(level.items)
        if level.is_missing() or deriver.profile.date_lead > 0:
            return _NAN
        number = parse_key_number(raw_key) if deriver.declared_type is None else _NAN
        if holds_numbers or number == number:
            return number
        return min(index.find_row(level.code) or len(index.keys) + 1, self.state.max_bins + 1)


def _starts_with_numbers(keys: list[KeyValue]) -> bool:
    """Return whether at least half of the non-missing keys among the first few are numbers."""
    number_lead = 0
    for index in range(min(len(keys), _SAMPLE_KEY_COUNT)):
        number = parse_value_number(keys[index])
        number_lead += 1 if number == number else -1 if keys[index] else 0
    return number_lead >= 0
