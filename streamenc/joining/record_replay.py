"""The record executor of an action log. It supports every pipeline, history and initial state."""

import numbers
from collections.abc import Iterator

import narwhals.stable.v2 as nw
import numpy as np

from streamenc.core.column_executor import EMIT
from streamenc.core.types import Data, Record, Value
from streamenc.io.frames.blocks import build_frame, check_dense_size
from streamenc.io.frames.frame import Frame
from streamenc.joining.action_log import CARRIED_OVER, EXPIRE, LABEL, Scheduler
from streamenc.joining.processor import JoinProcessor
from streamenc.joining.steps import EncoderStep

type SparseColumns = dict[Value, dict[int, Value]]
"""Feature values by name and row index."""


def replay_records(processor: JoinProcessor, scheduler: Scheduler, frame: Frame) -> Data:
    """Run the log step by step, and return the features in the order of the frame's rows."""
    history = scheduler.history
    row_indices = history.get_row_indices(np.arange(history.event_count)).tolist()
    columns: SparseColumns = {}
    for row_index, features in zip(row_indices, _run_log(processor, scheduler, frame), strict=True):
        for name, value in features.items():
            columns.setdefault(name, {})[row_index] = value
    return _build_result(columns, frame, processor.pipeline.single_step)


def _run_log(processor: JoinProcessor, scheduler: Scheduler, frame: Frame) -> Iterator[Record]:
    """Apply each step to `processor`, and yield the features of each event."""
    history, state = scheduler.history, processor.state
    events = np.arange(history.event_count)
    keys, times = history.make_keys(events), history.times.tolist()
    labels, records = (
        history.labels.get_value_list(),
        history.copy_rows(frame, events).iter_records(),
    )
    carried_deadlines = iter(sorted(entry[0] for entry in state.deadlines))
    carried_label_times = iter(sorted(entry[0] for entry in state.scheduled_labels))
    served_count = 0
    undelivered, state.released = state.released, []

    log = scheduler.build_log(state)
    for actions, event, label_index in zip(*(array.data for array in log), strict=True):
        if actions & EMIT:
            yield processor.serve_and_observe(keys[event], next(records), times[event])
            served_count += 1
        elif actions & EXPIRE:
            # The step of a repeat or of a skipped event finds nothing due.
            time = next(carried_deadlines) if event == CARRIED_OVER else history.deadlines[event]
            if state.deadlines and state.deadlines[0][0] <= time:
                processor.expire_oldest()
                state.released.clear()  # a replay returns features, not training examples
        elif actions & LABEL and event == CARRIED_OVER:
            time = next(carried_label_times)
            if state.scheduled_labels and state.scheduled_labels[0][0] <= time:
                processor.apply_scheduled_label()
        elif actions & LABEL:
            time, y = float(history.label_times[event]), labels[label_index]
            processor.apply_replayed_label(keys[event], y, time, is_served=event < served_count)

    state.released = undelivered
    scheduler.store_future_labels(state)


def _build_result(columns: SparseColumns, frame: Frame, single_step: EncoderStep | None) -> Data:
    """Return a frame with 0 for an absent number, and None for any other absent value."""
    passthrough_names = single_step.encoder.spec.passed_through(frame.names) if single_step else []
    names = [name for name in columns if name not in passthrough_names]
    check_dense_size(frame.row_count, len(names))
    values, non_numeric = np.zeros((len(names), frame.row_count)), {}
    for name, output in zip(names, values, strict=True):
        column = columns[name]
        value_types = set(map(type, column.values()))
        if all(issubclass(value_type, numbers.Real) for value_type in value_types):
            output[list(column)] = list(column.values())
        else:
            non_numeric[name] = list(map(column.get, range(frame.row_count)))
    values = values.astype(single_step.encoder.spec.dtype if single_step else float, copy=False)
    result = nw.from_native(build_frame(frame, names, values, passthrough_names))
    backend = nw.get_native_namespace(result)
    series = [nw.new_series(name, column, backend=backend) for name, column in non_numeric.items()]
    return (result.with_columns(series) if series else result).to_native()
