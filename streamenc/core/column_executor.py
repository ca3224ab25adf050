"""The record loop over the columns of a frame, with no dict per record."""

import math

import numpy as np
from numpy.typing import NDArray

from streamenc.core.arrays import allocate_longs, as_integers
from streamenc.core.columns import Column, ColumnCursor, ContextColumns
from streamenc.core.errors import InputError
from streamenc.core.features import FeatureSink
from streamenc.core.record_buffer import RecordBuffer
from streamenc.core.stage import Stage

EMIT = _EMIT = 1
LEARN = _LEARN = 2
UNLEARN = _UNLEARN = 4


class ColumnExecutor:
    """Runs some or all of a stage's operators over a frame, one step at a time.

    A step applies actions to one row. The constructor raises `InputError` for an invalid value.

    Args:
        stage: The stage that owns the operators.
        buffer: The record buffer of the operators to run.
        columns: One column per input of `buffer`, all of equal length.
        row_indices: For each step, its row in `columns`.
        contexts: For each step, the label, the weight and the time.
        actions: For each step, a bit mask of `EMIT`, `LEARN` and `UNLEARN`.
        first_record_index: The record index of the first step that learns.
    """

    def __init__(
        self,
        stage: Stage,
        buffer: RecordBuffer,
        columns: list[Column],
        row_indices: NDArray[np.integer],
        contexts: ContextColumns,
        actions: NDArray[np.uint8],
        first_record_index: int,
    ) -> None:
        self.stage, self.buffer, self.contexts = stage, buffer, contexts
        self.row_indices, self.actions = as_integers(row_indices), actions.data
        self.first_record_index = first_record_index
        self.row_count = len(columns[0].indices) if columns else 0
        self.non_learning_steps = 0
        self.features: FeatureSink | None = None
        # Scratch space for `Operator.learn_column`: one integer per row of the columns.
        self.row_cache = allocate_longs(0)
        self.cursors = []
        for binding, column in zip(buffer.inputs, columns, strict=True):
            try:
                self.cursors.append(ColumnCursor(column, binding.operator, binding.key))
            except InputError as error:
                raise binding.operator.make_input_error(error) from None

    def load_row(self, row_index: int) -> None:
        """Load one row of the columns into the buffer's keys."""
        for index in range(len(self.cursors)):
            binding, cursor = self.buffer.inputs[index], self.cursors[index]
            cursor.load_key(binding.key, row_index)
            binding.finish_key()

    def validate_rows(self) -> None:
        """Raise now any `InputError` that `load_row` would raise partway through a run."""
        try:
            for row_index in range(self.row_count):
                self.load_row(row_index)
        except InputError as error:
            raise self.buffer.operators[0].make_input_error(error) from None

    def run_steps(self, start: int, stop: int) -> None:
        stage, buffer, context = self.stage, self.buffer, self.buffer.context
        for step in range(start, stop):
            action = self.actions[step]
            self.load_row(self.row_indices[step])
            self.contexts.load_context(context, step)
            context.record_index = self.first_record_index + step - self.non_learning_steps
            if not action & _LEARN:
                self.non_learning_steps += 1
            if stage.clock is not None:
                stage.clock.set_context_times(context, self.contexts.times[step])
            stage.prepare_buffer(buffer)
            if action & _UNLEARN:
                stage.unlearn_record(buffer)
            if action & _EMIT and not stage.learns_first:
                assert self.features is not None
                stage.emit_features(buffer, self.features)
            if action & _LEARN:
                stage.learn_record(buffer)
                if stage.pending_maintenance:
                    stage.run_maintenance(context)
            if action & _EMIT:
                assert self.features is not None
                if stage.learns_first:
                    stage.emit_features(buffer, self.features)
                self.features.end_row()

    def emits_at(self, step: int) -> bool:
        return self.actions[step] & _EMIT != 0

    def learns_at(self, step: int) -> bool:
        return self.actions[step] & _LEARN != 0

    def run_unlearn_step(self, step: int) -> None:
        """Run `step` if it unlearns. For `learn_column`, such a step has no other action."""
        if self.actions[step] & _UNLEARN:
            self.run_steps(step, step + 1)

    def emit_distinct_rows(self, features: FeatureSink) -> None:
        """Encode each row once, for operators whose outputs depend only on the row."""
        if self.stage.clock is not None:
            self.stage.clock.set_context_times(self.buffer.context, math.nan)
        for row_index in range(self.row_count):
            self.load_row(row_index)
            self.stage.emit_features(self.buffer, features)
            features.end_row()
