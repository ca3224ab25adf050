"""The operator of the statistical encoders: counts, means and weights of evidence."""

from typing import Self

from streamenc.core.accumulators import AccumulatorArray
from streamenc.core.arrays import allocate_floats, allocate_longs
from streamenc.core.column_executor import ColumnExecutor
from streamenc.core.context import RecordContext
from streamenc.core.errors import InputError, format_value
from streamenc.core.features import DenseSink, FeatureSink, OutputColumns
from streamenc.core.formulas import Formula, Sums
from streamenc.core.inputs import Input, InputType
from streamenc.core.keys import Key
from streamenc.core.labels import MAX_LABEL
from streamenc.core.names import FieldName, InputName, get_input_names
from streamenc.core.retention import RetentionPolicy
from streamenc.core.signals import call_with_signals_deferred
from streamenc.core.types import Row, State
from streamenc.operators.binning.binner import NEGLIGIBLE_SHARE, Binner
from streamenc.operators.binning.discretizer import MAX_DROPPED_BITS
from streamenc.operators.binning.inference import parse_key_number
from streamenc.operators.binning.isotonic import IsotonicRegression
from streamenc.operators.config import StatisticConfig
from streamenc.operators.keyed import KeyedOperator
from streamenc.operators.summaries import summarize_statistic

_NEGLIGIBLE_WEIGHT = 1e-150
_NAN = float("nan")
_NUMBER = InputType.NUMBER


def _get_dense_sink(executor: ColumnExecutor) -> DenseSink | None:
    return executor.features if isinstance(executor.features, DenseSink) else None


class StatisticOperator(KeyedOperator):
    """Has an output for each horizon and class, or none if it is only a parent (not `has_outputs`).

    Attributes:
        output_table: The table that outputs are read from: the bin table if `is_binned`.
        bin_count: The number of its first rows that are the bins of a single field.
        is_plain: Whether an output is the formula of one row of undecayed sums, a fast path.
    """

    def __init__(self, name: FieldName, config: StatisticConfig, has_outputs: bool = True) -> None:
        outputs = config.make_outputs(name) if has_outputs else OutputColumns([])
        types = config.types
        discretizers = types.make_discretizers(get_input_names(name)) if types else None
        self.binner = Binner(discretizers, config) if discretizers else None
        table = config.make_table() if self.binner is None else self.binner.make_cell_table()
        super().__init__(name, outputs, config.unknown, table, config.event_sums)
        self.config, self.formula, self.mean = config, config.formula, config.mean
        self.class_count, self.horizon_count = len(config.classes), len(config.retention.lengths)
        self.has_horizon = config.retention.has_horizon
        self.sums, self.results = Sums(), allocate_floats(self.class_count * self.horizon_count)
        self.isotonic = IsotonicRegression() if config.is_monotonic else None
        self._refresh_derived_state()

    def _refresh_derived_state(self) -> None:
        """Recompute the attributes that depend on the inputs' current types."""
        self.is_binned, self.output_table, self.bin_count = False, self.table, 0
        if self.binner is not None and self.binner.bin_table is not None:
            self.is_binned, self.output_table = True, self.binner.bin_table
            if self.binner.single_discretizer is not None:
                self.bin_count = len(self.binner.single_discretizer.edges) + 1
        self.always_prepares = self.is_binned or len(self.inputs) > 1
        is_pooled = self.isotonic is not None and self.bin_count > 0
        self.is_plain = (
            self.table.is_plain and bool(self.outputs.names) and not (self.is_strict or is_pooled)
        )

    def get_kinds(self) -> dict[InputName, str]:
        discretizers = [] if self.binner is None else self.binner.discretizers
        kinds = [
            "quantity" if discretizer.is_numeric else "category" for discretizer in discretizers
        ]
        return dict(zip(self.inputs, kinds or ["category"] * len(self.inputs), strict=True))

    def describe_inputs(self) -> list[Input]:
        if self.binner is None:
            return KeyedOperator.describe_inputs(self)
        pairs = zip(self.inputs, self.binner.discretizers, strict=True)
        return [Input(name, discretizer.input_type) for name, discretizer in pairs]

    def get_learned_bin_inputs(self) -> list[InputName]:
        if self.binner is None:
            return []
        pairs = zip(self.inputs, self.binner.discretizers, strict=True)
        return [
            name
            for name, discretizer in pairs
            if discretizer.is_numeric and not discretizer.is_fixed
        ]

    def contains_key(self, key: Key) -> bool | None:
        return None if self.is_binned else KeyedOperator.contains_key(self, key)

    def may_reject(self) -> bool:
        discretizers = [] if self.binner is None else self.binner.discretizers
        input_types = [discretizer.input_type for discretizer in discretizers]
        return len(self.inputs) > 1 or InputType.NUMBER in input_types

    def prepare_key(self, key: Key) -> None:
        if not self.is_binned:
            KeyedOperator.prepare_key(self, key)
        elif self.bin_count and (number := parse_key_number(key)) == number:
            key.number = number  # a bin needs no text, and this avoids parsing it again
        else:
            KeyedOperator.prepare_key(self, key)
            self._validate_numbers(key)

    def _validate_numbers(self, key: Key) -> None:
        """Reject a value of a declared numeric input that is neither a number nor missing."""
        assert self.binner is not None
        for index in range(len(self.inputs)):
            discretizer = self.binner.discretizers[index]
            if discretizer.input_type is _NUMBER:
                part = key if self.bin_count else key.parts[index]
                for item in part.get_items():
                    number = parse_key_number(item)
                    if number != number and not item.is_missing():
                        text = format_value(item.get_value())
                        raise InputError(f"{text} is not a finite number within ±{MAX_LABEL:g}")

    # Encoding

    def find_row(self, key: Key) -> int:
        """Return the key's row in `output_table`, or 0."""
        if self.is_binned and self.binner is not None:
            return self.binner.find_bin_row(key)
        return self.table.index.find_row(key.code)

    def emit_features(self, key: Key, context: RecordContext, features: FeatureSink) -> None:
        if self.is_plain and key.items is None and self.parent is None:
            row = self.find_row(key)
            for output in range(self.class_count):
                features.put_value(self.outputs, output, self._compute_plain_value(row, output + 1))
        elif self.outputs.names:
            self.compute_results(self.formula, key, context, self.is_strict)
            for output in range(len(self.results)):
                features.put_value(self.outputs, output, self.results[output])

    def _compute_plain_value(self, row: int, column: int) -> float:
        self.sums.undecayed_weight = self.output_table.undecayed_weight
        self._load_row_sums(self.output_table.longest_policy.accumulators, row, 0, column)
        return self.formula.compute_value(self.sums, self.formula.compute_prior(self.sums))

    def compute_results(
        self, formula: Formula, key: Key, context: RecordContext, is_strict: bool
    ) -> None:
        """Fill `results` with a formula's values for a key, or their means over a collection."""
        if self.parent is not None:
            assert isinstance(self.parent, StatisticOperator)
            assert key.parent is not None
            parent = self.parent
            parent.compute_results(parent.mean, key.parent, context, False)
        for output in range(len(self.results)):
            self.results[output] = 0.0
        if key.items is None:
            self._add_results(formula, key, context, is_strict)
        else:
            for item in key.items:
                self._add_results(formula, item, context, is_strict)
            for output in range(len(self.results)):
                self.results[output] /= len(key.items)

    def _add_results(
        self, formula: Formula, key: Key, context: RecordContext, is_strict: bool
    ) -> None:
        row, output = self.find_row(key), 0
        for horizon_index in range(self.horizon_count):
            policy = self.output_table.policies[horizon_index]
            slot, totals_slot = policy.read_row(row, context.time, context) if row else 0, 0
            if formula.needs_totals:
                totals_slot = policy.read_row(0, context.time, context)
                self._load_field_sums(formula, horizon_index, context)
            for column in range(1, self.class_count + 1):
                self._load_row_sums(policy.accumulators, slot, totals_slot, column)
                if self.parent is None:
                    prior = formula.compute_prior(self.sums)
                else:
                    assert isinstance(self.parent, StatisticOperator)
                    parent = self.parent
                    prior = parent.results[output]
                if self.isotonic is not None and 0 < row <= self.bin_count:
                    self._load_pool_sums(policy, row, column, prior, context)
                if not is_strict or self.is_row_seen(row):
                    self.results[output] += formula.compute_value(self.sums, prior)
                else:
                    self.results[output] += self.encode_unseen(key)
                output += 1

    def is_row_seen(self, row: int) -> bool:
        """Return whether `row`, whose sums are loaded, is a known category or a bin.

        Without a horizon, a category whose records were all unlearned is unseen again.
        """
        return row > 0 and (self.sums.weight > 0 or self.has_horizon or row <= self.bin_count)

    def _load_field_sums(
        self, formula: Formula, horizon_index: int, context: RecordContext
    ) -> None:
        self.sums.undecayed_weight = self.output_table.undecayed_weight
        if formula.needs_smoothing or formula.needs_variance:
            anovas = self.output_table.anovas
            anova = anovas[min(horizon_index, len(anovas) - 1)]
            if formula.needs_smoothing:
                self.sums.smoothing = anova.compute_smoothing(context)
            else:
                is_binary = anova.has_binary_labels(context)
                self.sums.variance = _NAN if is_binary else anova.compute_label_variance(context)

    def _load_row_sums(
        self, accumulators: AccumulatorArray, slot: int, totals_slot: int, column: int
    ) -> None:
        """Load `sums` from a category's `slot`, which is 0 if it is unseen, and the totals."""
        start, totals_start = slot * accumulators.stride, totals_slot * accumulators.stride
        weight = accumulators.data[start] if slot else 0.0
        self.sums.weight = weight if weight > _NEGLIGIBLE_WEIGHT else 0.0
        self.sums.field_weight = accumulators.data[totals_start]
        if column < accumulators.width:
            self.sums.total = accumulators.data[start + column] if slot else 0.0
            self.sums.field_total = accumulators.data[totals_start + column]

    def _load_pool_sums(
        self, policy: RetentionPolicy, row: int, column: int, prior: float, context: RecordContext
    ) -> None:
        assert self.isotonic is not None
        self.isotonic.fit_pools(
            policy, self.bin_count, column, self.mean, self.sums, prior, context
        )
        self.isotonic.load_pool(row - 1, self.sums)

    def load_sums(self, row: int, horizon_index: int, column: int, context: RecordContext) -> Sums:
        """Return the formula's inputs for a row of `output_table`, one horizon and one class."""
        policy = self.output_table.policies[horizon_index]
        slot = policy.read_row(row, context.time, context) if row else 0
        self._load_field_sums(self.formula, horizon_index, context)
        self._load_row_sums(
            policy.accumulators, slot, policy.read_row(0, context.time, context), column
        )
        if self.isotonic is not None and 0 < row <= self.bin_count:
            self._load_pool_sums(
                policy, row, column, self.formula.compute_prior(self.sums), context
            )
        return self.sums

    # Learning

    def learn_record(self, key: Key, context: RecordContext) -> bool:
        is_due = False
        if key.items is not None:
            for item in key.items:
                is_due = self.learn_record(item, context) or is_due
        elif self.binner is None:
            self.table.add_record(self.table.get_or_insert(key, context), context)
        else:
            if key.number == key.number or self.binner.single_discretizer is None:
                self.binner.count_floats(key)
            if self.is_binned:
                is_due = self.binner.learn_record(self.table, key, context)
            else:
                self.table.add_record(self.table.get_or_insert(key, context), context)
                is_due = self.binner.is_monitoring and self.binner.count_record(
                    self.table, context.weight, context.label_value
                )
        return is_due or (self.table.evicted_count > 0 and not self.has_warned)

    def run_maintenance(self, context: RecordContext) -> str | None:
        if self.binner is not None and self.binner.is_refit_due:
            call_with_signals_deferred(self._refit_bins, context)
        return KeyedOperator.run_maintenance(self, context)

    def _refit_bins(self, context: RecordContext) -> None:
        assert self.binner is not None
        self.table = self.binner.infer_types(self.table, context)
        self._refresh_derived_state()

    def find_learned_row(self, key: Key) -> int:
        """Search coarser cells too, since drift can refine the cells after a record is learned."""
        if self.binner is None or not self.is_binned:
            return self.table.index.find_row(key.code)
        dropped_bits = max([discretizer.dropped_bits for discretizer in self.binner.discretizers])
        for extra_bits in range(MAX_DROPPED_BITS - dropped_bits + 1):
            cell = self.binner.discretize_key(key, False, extra_bits)
            row = self.table.index.find_row(cell.code)
            if row or not self.has_horizon:
                break
        return row

    def may_have_dropped(self, weight: float, time: float, context: RecordContext) -> bool:
        """Allow for a numeric field dropping cells that decay to a negligible share."""
        decayed_weight = weight * self.table.longest_policy.compute_decay_factor(context.now - time)
        total = self.table.get_weight(0, context.now, context)
        is_negligible = decayed_weight <= 10 * NEGLIGIBLE_SHARE * total
        return self.bin_count > 0 and self.has_horizon and is_negligible

    def unlearn_record(self, key: Key, context: RecordContext) -> None:
        KeyedOperator.unlearn_record(self, key, context)
        for item in key.get_items() if self.is_binned else []:
            self.retract_record(self.output_table, self.find_row(item), context)

    # Column sweeps. They are in this module so that the C compiler can inline the formula.

    def learn_column(self, executor: ColumnExecutor, start: int, stop: int) -> None:
        has_collections = any([cursor.has_collections for cursor in executor.cursors])
        has_fractions = any([cursor.has_fractions for cursor in executor.cursors])
        while start < stop:
            if has_collections or not self.is_plain:
                executor.run_steps(start, stop)
                break
            table = self.table
            if has_fractions or self.is_binned:
                start = self._sweep_numbers(executor, start, stop)
            else:
                start = self._sweep_categories(executor, start, stop)
            executor.stage.pending_maintenance.append(self)
            executor.stage.run_maintenance(executor.buffer.context)
            if self.table is not table:
                executor.row_cache = allocate_longs(0)

    def _sweep_numbers(self, executor: ColumnExecutor, start: int, stop: int) -> int:
        """Run steps without the stage until maintenance is due, and return the next step."""
        binding, context = executor.buffer.bindings[0], executor.buffer.context
        features = _get_dense_sink(executor)
        for step in range(start, stop):
            executor.load_row(executor.row_indices[step])
            if features is not None and executor.emits_at(step):
                self._write_outputs(features, self.find_row(binding.key))
            if not executor.learns_at(step):
                executor.run_unlearn_step(step)
                continue
            executor.contexts.load_context(context, step)
            if context.weight and self.learn_record(binding.key, context):
                return step + 1
        return stop

    def _sweep_categories(self, executor: ColumnExecutor, start: int, stop: int) -> int:
        """Run steps as `_sweep_numbers` does, at a third of the cost, by caching each key's row.

        A cache entry includes the table's generation, so renumbering the rows invalidates it.
        """
        binding, context = executor.buffer.bindings[0], executor.buffer.context
        features = _get_dense_sink(executor)
        table, contexts = self.table, executor.contexts
        accumulators = table.longest_policy.accumulators
        monitor = self.binner if self.binner is not None and self.binner.is_monitoring else None
        if not len(executor.row_cache):
            executor.row_cache = allocate_longs(executor.row_count)
        for step in range(start, stop):
            row_index, generation_offset = executor.row_indices[step], table.generation << 32
            row = executor.row_cache[row_index] - generation_offset
            if row <= 0:
                executor.load_row(row_index)
                row = table.index.find_row(binding.key.code)
                executor.row_cache[row_index] = generation_offset + row
            if features is not None and executor.emits_at(step):
                self._write_outputs(features, row)
            if not executor.learns_at(step):
                executor.run_unlearn_step(step)
                continue
            weight = contexts.weights[step]
            column, value = contexts.label_columns[step], contexts.label_values[step]
            if not weight:
                continue
            if not row:
                row = table.get_or_insert(binding.key, context)
                executor.row_cache[row_index] = (table.generation << 32) + row
            # An inlined `table.add_record`, whose calls would take most of the loop's time.
            table.undecayed_weight += weight
            accumulators.data[0] += weight
            accumulators.data[row * accumulators.stride] += weight
            if column:
                accumulators.data[column] += weight * value
                accumulators.data[row * accumulators.stride + column] += weight * value
            if monitor is not None and monitor.count_record(table, weight, value):
                return step + 1
        return stop

    def _write_outputs(self, features: DenseSink, row: int) -> None:
        for output in range(self.class_count):
            features.values[output, features.row] = self._compute_plain_value(row, output + 1)
        features.row += 1

    # Merging, saving and reports

    def merge_state(self, other: Self, shift: float, context: RecordContext) -> None:
        if self.binner is None:
            self.table.merge_state(other.table, shift, context)
        else:
            assert other.binner is not None
            self.table = self.binner.merge_state(
                self.table, other.binner, other.table, shift, context
            )
        self.evict_after_merge(other.table, context)
        self._refresh_derived_state()

    def export_state(self) -> State:
        binning = {} if self.binner is None else {"binning": self.binner.export_state()}
        return self.table.export_state() | binning

    def restore_state(self, state: State) -> None:
        if self.binner is None:
            KeyedOperator.restore_state(self, state)
        else:
            index = self.binner.restore_state(state["binning"], state["keys"])
            self.table.restore_state(state, index)
            self.has_warned = self.table.evicted_count > 0
        self._refresh_derived_state()

    def get_usage(self, context: RecordContext) -> list[Row]:
        [usage] = KeyedOperator.get_usage(self, context)
        return [usage | {"categories": len(self.output_table.index.keys)}]

    def get_summary(self, context: RecordContext) -> list[Row]:
        return summarize_statistic(self, context)
