"""The operator that aggregates the field `on` for each category of another field."""

import math
from typing import Self

from streamenc.core.arrays import allocate_floats
from streamenc.core.context import RecordContext
from streamenc.core.errors import InputError, format_value
from streamenc.core.features import FeatureSink
from streamenc.core.inputs import Input, InputType
from streamenc.core.keys import Key, format_key
from streamenc.core.labels import MAX_LABEL
from streamenc.core.names import FieldName, InputName, get_input_names
from streamenc.core.retention import RetentionPolicy, RowStore
from streamenc.core.stage import Stage
from streamenc.core.table import CategoryTable
from streamenc.core.types import Row, State
from streamenc.operators.aggregates.aggregator import Accumulator, RowAggregator
from streamenc.operators.aggregates.config import AggregateConfig
from streamenc.operators.aggregates.slots import AggregatorArray, SlotLayout
from streamenc.operators.binning.inference import parse_key_number
from streamenc.operators.keyed import KeyedOperator

_NEGLIGIBLE_WEIGHT = 1e-150
_NAN = math.nan
_NUMBER_BY_TEXT = frozendict({"true": 1.0, "false": 0.0, "nan": _NAN, "": _NAN})


class AggregateOperator(KeyedOperator):
    """Has an output for each horizon and aggregator. A key's `operand` holds the `on` field.

    Attributes:
        policies: One per horizon, over the accumulators of the `aggregators`.
        row_aggregators: The `aggregators` that have their own stores.
        persistent_aggregators: Those of them that outlive the horizons.
    """

    def __init__(self, name: FieldName, config: AggregateConfig) -> None:
        self.config, self.is_numeric = config, config.is_numeric
        self.needs_value, self.reads_categories = config.on is not None, config.reads_categories
        self.irreversible_statistic = config.find_irreversible_statistic()
        self.aggregators = config.make_aggregators()
        self.row_aggregators = [
            aggregator for aggregator in self.aggregators if isinstance(aggregator, RowAggregator)
        ]
        self.persistent_aggregators = [
            aggregator for aggregator in self.row_aggregators if aggregator.outlives_horizons
        ]
        self.layout = SlotLayout(self.aggregators, self.is_numeric)
        self.record, self.state = self.layout.record, Accumulator(self.layout.scratch)
        self.policies: list[RetentionPolicy] = [
            config.retention.policy_type(AggregatorArray(self.layout), length)
            for length in config.retention.lengths.values()
        ]
        super().__init__(name, config.make_outputs(name), "default", self._make_table(), 0)
        self.inputs += () if config.on is None else (config.on,)
        self.always_prepares = True
        self.results = allocate_floats(len(self.outputs.names))

    def _make_table(self) -> CategoryTable:
        retention = self.config.retention
        stores: list[RowStore] = list(self.policies)
        for aggregator in self.row_aggregators:
            # The first of the longest policies ranks the rows for eviction.
            index = 0 if aggregator.outlives_horizons else len(stores)
            stores.insert(index, aggregator.make_store(retention))
        drops_decayed = retention.drops_decayed and not self.persistent_aggregators
        return CategoryTable(stores, [], retention.max_categories, drops_decayed)

    # Inputs

    def bind_input_keys(self, key: Key) -> list[Key]:
        key.operand = key.clone_empty()
        key.parts = [key.clone_empty() for _ in self.name] if isinstance(self.name, tuple) else []
        return [*(key.parts or [key]), key.operand][: len(self.inputs)]

    def prepare_key(self, key: Key) -> None:
        if key.parts:
            key.combine_parts()
        else:
            key.materialize_text()
        self._parse_value(key)
        if self.reads_categories:
            _get_operand(key).materialize_text()

    def describe_inputs(self) -> list[Input]:
        inputs = [Input(name, InputType.CATEGORY) for name in get_input_names(self.name)]
        if self.config.on is not None:
            value_type = InputType.NUMBER if self.is_numeric else InputType.CATEGORY
            inputs.append(Input(self.config.on, value_type, is_encoded=False))
        return inputs

    def may_reject(self) -> bool:
        return self.is_numeric or len(get_input_names(self.name)) > 1

    def _parse_value(self, key: Key) -> float:
        """Return the `on` field as a number, or NaN if it is missing or need not be numeric."""
        operand = _get_operand(key)
        if operand.is_missing() or not self.is_numeric:
            return _NAN
        number = parse_key_number(operand)
        if number == number:
            return number
        description = "a collection"
        if operand.items is None:
            text = format_key(operand.get_value()).strip().lower()
            if text in _NUMBER_BY_TEXT:
                return _NUMBER_BY_TEXT[text]
            description = format_value(operand.get_value())
        raise InputError(
            f"on={self.config.on!r} must be a finite number within ±{MAX_LABEL:g}, "
            f"not {description}"
        )

    def _load_record(self, key: Key, context: RecordContext) -> bool:
        """Fill `record`, and return False if its `on` field is missing."""
        self.record.value, self.record.context = self._parse_value(key), context
        if self.is_numeric:
            return self.record.value == self.record.value
        return not (self.needs_value and _get_operand(key).is_missing())

    # Encoding

    def emit_features(self, key: Key, context: RecordContext, features: FeatureSink) -> None:
        self._load_record(key, context)
        items = key.items
        if items is None:
            self._compute_results(self.table.index.find_row(key.code), context)
            for output in range(len(self.results)):
                features.put_value(self.outputs, output, self.results[output])
        else:
            totals = [0.0] * len(self.results)
            for item in items:
                self._compute_results(self.table.index.find_row(item.code), context)
                for output in range(len(totals)):
                    totals[output] += self.results[output]
            for output in range(len(totals)):
                features.put_value(self.outputs, output, totals[output] / len(items))

    def _compute_results(self, row: int, context: RecordContext) -> None:
        """Fill `results` for `row`, which is 0 for an unseen category."""
        for row_aggregator in self.row_aggregators:
            row_aggregator.select_row(row, context)
        state, output = self.state, 0
        for horizon_index in range(len(self.policies)):
            policy = self.policies[horizon_index]
            state.array, state.horizon_index = policy.accumulators, horizon_index
            start = policy.read_row(row, context.time, context) * state.array.stride if row else 0
            state.weight = state.array.data[start] if row else 0.0
            is_seen, has_totals = state.weight > _NEGLIGIBLE_WEIGHT, False
            for aggregator in self.aggregators:
                if not is_seen and aggregator.reads_totals and not has_totals:
                    start = policy.read_row(0, context.time, context) * state.array.stride
                    state.weight, has_totals = state.array.data[start], True
                state.start, state.width = start + aggregator.offset, aggregator.column_count
                if is_seen:
                    self.results[output] = aggregator.get_result(state, self.record)
                else:
                    self.results[output] = aggregator.get_default(state, self.record)
                output += 1
        self.layout.raise_deferred_error()

    # Learning

    def learn_record(self, key: Key, context: RecordContext) -> bool:
        has_value = self._load_record(key, context)
        if key.items is None:
            self._add_record(key, _get_operand(key), has_value, context)
        else:
            for item in key.items:
                self._add_record(item, _get_operand(key), has_value, context)
        self.layout.raise_deferred_error()
        return self.table.evicted_count > 0 and not self.has_warned

    def _add_record(self, key: Key, operand: Key, has_value: bool, context: RecordContext) -> None:
        needs_row = has_value or len(self.persistent_aggregators) > 0
        row = self.table.get_or_insert(key, context) if needs_row else 0
        for aggregator in self.row_aggregators if has_value else self.persistent_aggregators:
            aggregator.add_to_row(row, operand, context)
        if has_value:
            for policy in self.policies:
                policy.add_record(0, context, context.weight)
                policy.add_record(row, context, context.weight)

    def check_learned(self, key: Key, context: RecordContext) -> None:
        if self.irreversible_statistic is not None:
            raise self.make_input_error(
                f"cannot unlearn: {self.irreversible_statistic} does not support retraction"
            )
        if self._load_record(key, context):
            KeyedOperator.check_learned(self, key, context)

    def unlearn_record(self, key: Key, context: RecordContext) -> None:
        for item in key.get_items():
            if self._load_record(key, context):
                row = self.table.index.find_row(item.code)
                self.table.subtract_record(0, context, 0)
                if row:
                    if self.is_numeric:
                        self.record.value = self.get_retracted_value(
                            self.table, row, self.record.value, context
                        )
                    self.table.subtract_record(row, context, 0)
        self.layout.raise_deferred_error()

    # Merging, saving and reports

    def merge_state(self, other: Self, shift: float, context: RecordContext) -> None:
        self.layout.time_shift = shift
        super().merge_state(other, shift, context)
        for aggregator, source in zip(self.row_aggregators, other.row_aggregators, strict=True):
            aggregator.merge_state(source, shift)
        self.layout.raise_deferred_error()

    def export_state(self) -> State:
        state = super().export_state()
        for aggregator in self.row_aggregators:
            state |= aggregator.export_state()
        return state

    def restore_state(self, state: State) -> None:
        super().restore_state(state)
        for aggregator in self.row_aggregators:
            aggregator.restore_state(state)

    def get_summary(self, context: RecordContext) -> list[Row]:
        """Return a row per category and horizon, with the statistics that need no record."""
        summary = []
        self.record.value, self.record.context = _NAN, context
        for row, category in enumerate(self.table.index.format_keys(), 1):
            is_expired = self.table.get_weight(row, context.time, context) <= 0
            if is_expired and not self.persistent_aggregators:
                continue
            self._compute_results(row, context)
            results = iter(list(self.results))
            for policy, suffix in zip(self.policies, self.config.retention.lengths, strict=True):
                slot = policy.read_row(row, context.time, context)
                count = policy.accumulators.get_value(slot, 0)
                entry = {"field": self.stem, "category": category, "count": count}
                entry |= {"horizon": suffix[1:]} if suffix else {}
                for aggregator, result in zip(self.aggregators, results, strict=False):
                    if not aggregator.reads_current_value:
                        entry[aggregator.statistic_name] = result
                summary.append(entry)
        return summary


class AggregateStage(Stage):
    def encodes_field(self, name: InputName) -> bool:
        """Return False for the `on` field, which passes through as the time field does."""
        if self.fields.is_open:
            return name not in self.fields.excluded
        return any([name in get_input_names(operator.name) for operator in self.fields.declared])


def _get_operand(key: Key) -> Key:
    assert key.operand is not None
    return key.operand
