"""The features that `TableEncoder` emits for a linear model.

An optimizer uses one learning rate for all weights, so a feature's scale sets its effective rate.
"""

import math

from streamenc.core.arrays import allocate_floats
from streamenc.core.context import RecordContext
from streamenc.core.features import FeatureSink, OutputColumns
from streamenc.core.formulas import Smoother, StandardizedEvidence
from streamenc.core.operator import Operator
from streamenc.core.record_buffer import RecordBuffer
from streamenc.core.sparse_accumulator import SparseAccumulator
from streamenc.operators.binning.inference import parse_key_number
from streamenc.operators.statistics import StatisticOperator
from streamenc.operators.table.config import TableConfig
from streamenc.operators.table.derivation import as_deriver
from streamenc.operators.table.parts import BAND
from streamenc.operators.table.stage import DerivedRecord, TableStage

# With more derived fields, all features are scaled down, or their joint update would overshoot.
_MAX_FIELDS_AT_FULL_SCALE = 6.0
_INTERACTION_SCALE = 0.5
_NOVELTY_SCALE = 0.7
_LEVEL_SCALE = 0.6
_WORD_SCALE = 2.0
_TREND_SCALE = 2.0
_ZERO_NOVELTY_WEIGHT = 100.0
_MIN_EVIDENCE = 0.07


def _put_results(
    features: FeatureSink, statistic: StatisticOperator, scale: float, score: float
) -> None:
    """Emit `scale * score * result`. Omit small results, since a model's cost is per feature."""
    for output in range(len(statistic.results)):
        value = score * statistic.results[output]
        if abs(value) >= _MIN_EVIDENCE:
            features.put_value(statistic.outputs, output, scale * value)


class LinearFeatureStage(TableStage):
    """Emits sparse features: target statistics, interactions, z-scores and hashed levels."""

    def __init__(self, config: TableConfig) -> None:
        super().__init__(config)
        naming, classes = config.cumulative.naming, config.cumulative.class_suffixes
        self.slots = config.slots
        self.overall_formula = StandardizedEvidence(Smoother(2.0))
        self.overall = OutputColumns([naming("all", "overall", *suffixes) for suffixes in classes])
        self.trend = OutputColumns([naming("all", "trend")] if config.recent else [])
        self.totals = allocate_floats(len(classes))
        self.slot_values = SparseAccumulator()

    def get_outputs(self, operators: list[Operator] | None = None) -> list[OutputColumns]:
        fields = self.state.derived_fields.values()
        return [
            *[field.cumulative.outputs for field in fields],
            *[field.recent.outputs for field in fields if field.recent],
            *[pair.statistic.outputs for pair in self.state.selector.registered.values()],
            *[profile.outputs for profile in self.state.numeric_profiles],
            *[field.novelty for field in fields],
            *[self.overall, self.trend, self.slots],
        ]

    def emit_features(self, buffer: RecordBuffer, features: FeatureSink) -> None:
        record, context = buffer.derived, buffer.context
        assert isinstance(record, DerivedRecord)
        scale = min(1.0, _MAX_FIELDS_AT_FULL_SCALE / max(len(record.fields), 1))
        self._emit_cumulative(features, record, context, scale)
        if self.trend.names:
            self._emit_recent(features, record, context, scale)
        self._emit_interactions(features, record, context, scale * _INTERACTION_SCALE)
        scale = math.sqrt(scale)
        for binding in buffer.bindings:
            profile, band = as_deriver(binding.operator).profile, binding.key.parts[BAND]
            if band.code:
                features.put_value(profile.outputs, 0, scale * band.number)
            elif profile.is_ordered and (number := parse_key_number(binding.key)) == number:
                features.put_value(profile.outputs, 0, scale * profile.compute_z_score(number))
        self._emit_levels(features, record, scale)

    def _emit_cumulative(
        self, features: FeatureSink, record: DerivedRecord, context: RecordContext, scale: float
    ) -> None:
        """Emit each field's `:evidence` and `:novelty`, and their mean evidence `all:overall`."""
        for output in range(len(self.totals)):
            self.totals[output] = 0.0
        for index in range(len(record.fields)):
            field, key = record.fields[index], record.keys[index]
            field.cumulative.compute_results(field.cumulative.formula, key, context, False)
            _put_results(features, field.cumulative, scale, 1.0)
            field.cumulative.compute_results(self.overall_formula, key, context, False)
            for output in range(len(self.totals)):
                self.totals[output] += field.cumulative.results[output]
            weight = field.cumulative.sums.weight
            if key.items is None and weight < _ZERO_NOVELTY_WEIGHT:
                novelty = 1 / math.sqrt(1 + weight) - 1 / math.sqrt(1 + _ZERO_NOVELTY_WEIGHT)
                features.put_value(field.novelty, 0, scale * _NOVELTY_SCALE * novelty)
        for output in range(len(self.totals)):
            features.put_value(
                self.overall, output, self.totals[output] / max(len(record.fields), 1)
            )

    def _emit_recent(
        self, features: FeatureSink, record: DerivedRecord, context: RecordContext, scale: float
    ) -> None:
        """Emit each field's `:recent`, and the standardised drift of the label, `all:trend`."""
        trend = 0.0
        for index in range(len(record.fields)):
            field = record.fields[index]
            assert field.recent is not None
            field.recent.compute_results(field.recent.formula, record.keys[index], context, False)
            _put_results(features, field.recent, scale, 1.0)
            anova = field.cumulative.table.anovas[0]
            if label_variance := anova.compute_label_variance(context):
                recent_prior = self.overall_formula.compute_prior(field.recent.sums)
                prior = self.overall_formula.compute_prior(field.cumulative.sums)
                trend += (recent_prior - prior) / math.sqrt(label_variance)
        features.put_value(self.trend, 0, _TREND_SCALE * trend / max(len(record.fields), 1))

    def _emit_interactions(
        self, features: FeatureSink, record: DerivedRecord, context: RecordContext, scale: float
    ) -> None:
        for candidate in record.candidates:
            if candidate.pair.score:
                statistic = candidate.pair.statistic
                key = self.state.selector.make_pair_key(candidate, record.keys)
                statistic.compute_results(statistic.formula, key, context, False)
                if statistic.sums.weight:
                    _put_results(features, statistic, scale, candidate.pair.score)

    def _emit_levels(self, features: FeatureSink, record: DerivedRecord, scale: float) -> None:
        """Emit the hashed levels and words. Each text's words have a constant L2 norm."""
        slot_values = self.slot_values
        slot_values.clear()
        for index in range(len(record.fields)):
            field, key = record.fields[index], record.full_keys[index]
            if key.items is None:
                slot_values.add(
                    self.slots.get_column(field.hasher.hash_key(key)), scale * _LEVEL_SCALE, True
                )
                continue
            value = scale * _LEVEL_SCALE
            if field.is_words:
                value = scale * _WORD_SCALE / math.sqrt(len(key.items))
            for item in key.items:
                slot_values.add(self.slots.get_column(field.hasher.hash_key(item)), value, True)
        for entry in range(slot_values.size):
            features.put_value(self.slots, slot_values.columns[entry], slot_values.values[entry])
