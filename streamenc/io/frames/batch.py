"""Runs a dataframe through a plan, with the same result as the record loop."""

import itertools

import numpy as np
from numpy.typing import NDArray

from streamenc.core.column_executor import EMIT, LEARN, ColumnExecutor
from streamenc.core.columns import Column, ContextColumns
from streamenc.core.errors import InputError
from streamenc.core.features import DenseSink, OutputColumns, SparseSink
from streamenc.core.operator import Operator
from streamenc.core.plan import Plan
from streamenc.core.record_buffer import RecordBuffer
from streamenc.core.signals import call_with_signals_deferred
from streamenc.core.stage import Stage
from streamenc.io.frames.blocks import MAX_DENSE_CELLS, Block, DenseBlock, SparseBlock
from streamenc.io.frames.factorize import factorize_rows
from streamenc.io.frames.frame import Frame
from streamenc.operators.codes import CodeOperator

# Signals are deferred while a chunk runs, so this bounds the latency of Ctrl-C.
_CHUNK_STEPS = 2**16
_MONITORED_LABELS = 1000


class Batch:
    """A frame that has been read and validated, but not yet run. Use it under the plan's lock.

    A *step* applies some actions to one row. A row may occur in several steps.

    Args:
        plan: The stages that encode and learn.
        frame: The records.
        actions: The actions of each step, or of all: a union of `EMIT`, `LEARN` and `UNLEARN`.
        labels: The label of each step.
        weights: The weight of each step.
        order: The row index of each step. By default each row is one step, in order.
        known_only: Whether to encode only the learned fields, whatever columns the frame has.
    """

    def __init__(
        self,
        plan: Plan,
        frame: Frame,
        actions: int | NDArray[np.integer],
        labels: Column,
        weights: Column,
        order: NDArray[np.integer] | None = None,
        known_only: bool = False,
    ) -> None:
        self.plan, self.frame, self.order = plan, frame, order
        self.labels, self.weights = labels, weights
        self.step_count = frame.row_count if order is None else len(order)
        if not len(labels.indices) == len(weights.indices) == self.step_count:
            raise InputError(
                f"{self.step_count:,} steps have {len(labels.indices):,} labels and "
                f"{len(weights.indices):,} weights"
            )
        self.actions = np.broadcast_to(np.asarray(actions, np.uint8), self.step_count)
        self.is_uniform = np.ndim(actions) == 0
        all_actions = int(np.bitwise_or.reduce(np.ravel(actions), initial=0))
        self.emits, self.learns = bool(all_actions & EMIT), bool(all_actions & ~EMIT)
        self.emitted_count = self.count_steps(EMIT, 0, self.step_count)
        self.first_record_index = plan.get_record_count() + 1

        buffers = [self._select_buffer(stage, known_only) for stage in plan.stages]
        self.passthrough_names = plan.get_passthrough_names(frame.names) if self.emits else []
        plan.check_passthrough_names(self.passthrough_names, buffers)
        frame.check_selected(self.passthrough_names)
        operators = [operator for buffer in buffers for operator in buffer.operators]
        input_names = [name for operator in operators for name in operator.inputs]
        self.columns = frame.read_columns(list(dict.fromkeys(input_names)))
        self.runs = [StageRun(self, *pair) for pair in zip(plan.stages, buffers, strict=True)]

        # The dense stages share one array, so that a union's result needs no copy.
        unassigned = np.empty((sum(run.dense_width for run in self.runs), self.emitted_count))
        for run in self.runs if self.emits else ():
            run.attach_sinks(unassigned[: run.dense_width])
            unassigned = unassigned[run.dense_width :]

    def _select_buffer(self, stage: Stage, known_only: bool) -> RecordBuffer:
        stage.version += 1
        fields = stage.fields
        for name in fields.unobserved if self.frame.row_count else ():
            if name not in self.frame.names:
                raise InputError(fields.describe_missing_field(name, self.frame.names))
        if known_only and not self.learns and fields.get_stored_operators():
            return RecordBuffer(fields.get_stored_operators())
        return fields.select_buffer(self.frame.names)

    def count_steps(self, action: int, start: int, stop: int) -> int:
        """Count the steps with `action` in a range. If all steps are alike, count them all."""
        if self.is_uniform:
            return stop - start
        return int(np.count_nonzero(self.actions[start:stop] & action))

    def execute_steps(self) -> list[Block]:
        """Run every step, and return the encoded rows."""
        for start in range(0, self.step_count, _CHUNK_STEPS):
            stop = min(start + _CHUNK_STEPS, self.step_count)
            call_with_signals_deferred(self._execute_chunk, start, stop)
        for stage in self.plan.stages if self.learns else ():
            if stage.labels.is_monitoring:
                self._monitor_labels(stage)
        return [block for run in self.runs for block in run.collect_blocks()] if self.emits else []

    def _execute_chunk(self, start: int, stop: int) -> None:
        for run in self.runs:
            run.execute_chunk(start, stop)

    def _monitor_labels(self, stage: Stage) -> None:
        first_labels = self.labels.take_rows(np.arange(min(self.step_count, _MONITORED_LABELS)))
        for y in itertools.chain(first_labels.to_list(), self.labels.get_value_list()):
            if stage.labels.is_monitoring:
                stage.monitor_label(y)

    def get_outputs(self) -> list[OutputColumns]:
        """Return the output columns of the encoded fields."""
        return [outputs for run in self.runs for outputs in run.stage.get_outputs(run.operators)]

    def may_grow_too_wide(self) -> bool:
        """Return whether learning could add more columns than a dense result may have."""
        executors = [executor for run in self.runs for executor in run.executors]
        cursors = [cursor for executor in executors for cursor in executor.cursors]
        width = sum(outputs.count_columns() for outputs in self.get_outputs())
        max_cells = self.step_count * (width + self.step_count * len(cursors))
        return max_cells > MAX_DENSE_CELLS or any(cursor.has_collections for cursor in cursors)


class StageRun:
    """The execution of one stage over a batch.

    Attributes:
        is_per_operator: Whether each operator runs over all rows by itself, which keeps one table
            in the CPU cache.
        emits_distinct: Whether an output depends only on the value, so that each distinct value
            is encoded once, after all learning.
        dense_width: How many columns it writes to the batch's dense array.
    """

    def __init__(self, batch: Batch, stage: Stage, buffer: RecordBuffer) -> None:
        self.batch, self.stage, self.operators = batch, stage, buffer.operators
        frame, time_field = batch.frame, stage.clock.field if stage.clock else None
        times = (
            frame.make_constant_column(None) if time_field is None else frame.read_times(time_field)
        )
        if batch.order is not None:
            times = times.take_rows(batch.order)
        self.contexts = ContextColumns(stage, batch.labels, batch.weights, times, batch.learns)

        self.learns = batch.learns and not stage.is_stateless
        self.is_per_operator = stage.is_separable and (batch.is_uniform or not stage.learns_first)
        has_stable_codes = stage.learns_first and not self.contexts.has_zero_weight()
        self.emits_distinct = (
            batch.emits and self.is_per_operator and (has_stable_codes or not self.learns)
        )
        self.actions = batch.actions
        if self.emits_distinct:
            self.actions = np.broadcast_to(np.uint8(LEARN), batch.step_count)

        self.row_indices: list[NDArray[np.integer]] = []
        groups = [[item] for item in self.operators] if self.is_per_operator else [self.operators]
        self.executors = [self._make_executor(group) for group in groups]
        self.blocks: list[Block] = []
        self.learned_count = 0
        self.is_dense = bool(self.operators) and all(item.is_dense for item in self.operators)
        writes_dense = batch.emits and self.is_dense and not self.emits_distinct
        self.dense_width = _count_columns(self.operators) if writes_dense else 0

    def _make_executor(self, operators: list[Operator]) -> ColumnExecutor:
        batch = self.batch
        columns = [batch.columns[name] for operator in operators for name in operator.inputs]
        row_indices: NDArray[np.integer]
        if self.is_per_operator:
            columns, row_indices = factorize_rows(columns)
            row_indices = row_indices if batch.order is None else row_indices[batch.order]
        else:
            row_indices = np.arange(batch.step_count) if batch.order is None else batch.order
        self.row_indices.append(row_indices)
        for operator in operators:
            if operator.may_reject():
                inputs = [batch.columns[name] for name in operator.inputs]
                self._bind_columns([operator], inputs, row_indices[:0]).validate_rows()
        return self._bind_columns(operators, columns, row_indices)

    def _bind_columns(
        self, operators: list[Operator], columns: list[Column], row_indices: NDArray[np.integer]
    ) -> ColumnExecutor:
        buffer, first_index = RecordBuffer(operators), self.batch.first_record_index
        return ColumnExecutor(
            self.stage, buffer, columns, row_indices, self.contexts, self.actions, first_index
        )

    def attach_sinks(self, values: NDArray[np.float64]) -> None:
        """Give each executor its feature sink. Dense ones fill `values[column, row]`."""
        if self.emits_distinct:
            return
        if not self.is_dense:
            for executor in self.executors:
                executor.features = sink = SparseSink()
                self.blocks.append(SparseBlock(sink))
            return
        self.blocks.append(DenseBlock([operator.outputs for operator in self.operators], values))
        start = 0
        for executor in self.executors:
            stop = start + _count_columns(executor.buffer.operators)
            executor.features, start = DenseSink(values[start:stop]), stop

    def execute_chunk(self, start: int, stop: int) -> None:
        batch, stage = self.batch, self.stage
        if batch.learns:
            stage.fields.register_fields(
                batch.frame.names, self.operators, batch.first_record_index
            )
            self.learned_count += batch.count_steps(LEARN, start, stop)
            stage.record_count = batch.first_record_index + self.learned_count - 1
        for executor in self.executors:
            if self.is_per_operator and self.learns:
                executor.buffer.operators[0].learn_column(executor, start, stop)
            elif not self.emits_distinct and (self.learns or batch.emits):
                executor.run_steps(start, stop)

    def collect_blocks(self) -> list[Block]:
        if self.emits_distinct:
            return list(
                map(self._encode_distinct_rows, self.executors, self.row_indices, strict=True)
            )
        return self.blocks

    def _encode_distinct_rows(
        self, executor: ColumnExecutor, row_indices: NDArray[np.integer]
    ) -> Block:
        [operator] = executor.buffer.operators
        if operator.is_dense or (isinstance(operator, CodeOperator) and not self.learns):
            values = np.empty((operator.outputs.count_columns(), executor.row_count))
            executor.emit_distinct_rows(DenseSink(values))
            return DenseBlock([operator.outputs], values, row_indices)
        sink = SparseSink()
        executor.emit_distinct_rows(sink)
        return SparseBlock(
            sink, row_indices, self.batch.first_record_index if self.learns else None
        )


def _count_columns(operators: list[Operator]) -> int:
    return sum(operator.outputs.count_columns() for operator in operators)
