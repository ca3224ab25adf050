"""The column executor of an action log: compiled batches, with no Python object per event."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from streamenc.core.column_executor import EMIT, LEARN
from streamenc.core.columns import Column
from streamenc.core.plan import Plan
from streamenc.core.record_buffer import RecordBuffer
from streamenc.core.types import Data, Record, Value
from streamenc.io.frames.batch import Batch
from streamenc.io.frames.blocks import build_dense_columns, build_frame
from streamenc.io.frames.frame import Frame
from streamenc.joining.action_log import ENCODER_ACTIONS, Scheduler
from streamenc.joining.history import Indices
from streamenc.joining.processor import JoinProcessor
from streamenc.joining.state import JoinState
from streamenc.joining.steps import EncoderStep

_CHUNK_ROWS = 1000
_WATERMARK_EVENT_COUNT = 16  # the watermark depends only on the last few sorted timestamps


class _Features(NamedTuple):
    """Encoded events, as `values[column, event]`, and the fields that pass through."""

    names: list[Value]
    values: NDArray[np.number]
    is_dense: NDArray[np.bool_]
    passthrough_names: list[Value]

    def iter_records(self, rows: Frame | None) -> Iterator[Record]:
        """Yield each event's features as `serve` returns them, without sparse zeros.

        `rows` has the same events. It may be None if no field passes through.
        """
        records = rows.iter_records() if rows is not None and self.passthrough_names else None
        name_array = np.array(self.names, object)
        for start in range(0, self.values.shape[1], _CHUNK_ROWS):
            chunk = self.values[:, start : start + _CHUNK_ROWS].T
            if self.is_dense.all():
                encoded = [dict(zip(self.names, row, strict=True)) for row in chunk.tolist()]
            else:
                encoded = [
                    dict(zip(name_array[mask], row[mask].tolist(), strict=True))
                    for row, mask in zip(chunk, self.is_dense | (chunk != 0), strict=True)
                ]
            for features in encoded:
                x = next(records) if records else {}
                yield features | {name: x[name] for name in self.passthrough_names}


def can_replay_columns(processor: JoinProcessor, scheduler: Scheduler) -> bool:
    """Return whether there is one encoder, no earlier event or label, and no repeat or skip."""
    state = processor.state
    return (
        processor.pipeline.single_step is not None
        and not (state.pending or state.early_labels or state.finished_keys)
        and not state.scheduled_labels
        and not scheduler.history.has_repeats
        and not scheduler.exceeds_capacity(state.max_pending)
    )


def replay_columns(processor: JoinProcessor, scheduler: Scheduler, frame: Frame) -> Data:
    """Run the log in batches, and return the features in the order of the frame's rows.

    The update of the `JoinState` is deferred, since only a joiner that goes live needs it.
    """
    history, pipeline, expired_count = (
        scheduler.history,
        processor.pipeline,
        scheduler.expired_count,
    )
    assert pipeline.single_step is not None
    features = _encode_events(pipeline.single_step, scheduler, processor.state, frame)
    events, values = np.arange(history.event_count), features.values
    if history.row_order is not None:
        event_of_row = np.empty_like(history.row_order)
        event_of_row[history.row_order] = events
        values = values.take(event_of_row, axis=1)
    result = build_frame(frame, features.names, values, features.passthrough_names)

    labels = Column(history.labels.values, scheduler.final_label_indices)
    if pipeline.linear_model is not None:
        sorted_result = nw.from_native(result)[history.get_row_indices(events)].to_native()
        weights = (events < expired_count).astype(float)  # pending events are only validated
        pipeline.linear_model.learn_many(sorted_result, labels.to_list(), weights)
    elif pipeline.model_step is not None:
        expired = features._replace(values=features.values[:, :expired_count])
        rows = (
            history.copy_rows(frame, events[:expired_count]) if expired.passthrough_names else None
        )
        for x, y in zip(expired.iter_records(rows), labels.to_list(), strict=False):
            pipeline.model_step.learn_record(x, y)

    # Copies, so that the joiner keeps neither the caller's frame nor the result alive.
    processor.deferred_update = functools.partial(
        _update_state,
        scheduler,
        features._replace(values=features.values[:, expired_count:].copy()),
        history.copy_rows(frame, events[expired_count:]),
        bool(pipeline.supervised_steps),
    )
    return result


def _encode_events(
    step: EncoderStep, scheduler: Scheduler, state: JoinState, frame: Frame
) -> _Features:
    """Run the unsupervised stages over the sorted events, and the others over the log."""
    history, spec = scheduler.history, step.encoder.spec
    passthrough_names = spec.passed_through(frame.names)
    frame.check_selected(passthrough_names)
    batches = []
    if step.unsupervised_plan.stages:
        labels = frame.make_constant_column(None)
        batches.append(
            _make_batch(step.unsupervised_plan, frame, EMIT | LEARN, labels, history.row_order)
        )
    if step.supervised_plan.stages:
        log = scheduler.build_log(state, encoder_steps_only=True)
        actions = log.actions & ENCODER_ACTIONS
        labels = Column(history.labels.values, log.label_indices)
        row_indices = history.get_row_indices(log.events)
        batches.append(_make_batch(step.supervised_plan, frame, actions, labels, row_indices))
    blocks = [block for batch in batches for block in batch.execute_steps()]

    stages = step.plan.stages
    operators = {run.stage: run.operators for batch in batches for run in batch.runs}
    buffers = [RecordBuffer(operators[stage]) for stage in stages]
    step.plan.check_passthrough_names(passthrough_names, buffers)
    outputs = [columns for stage in stages for columns in stage.get_outputs(operators[stage])]
    names, values = build_dense_columns(blocks, outputs, frame.row_count, spec.dtype)
    dense_parts = [part for part in step.encoder.parts if part.spec.is_dense]
    dense_names = {name for part in dense_parts for name in part.feature_names()}
    is_dense = np.array([name in dense_names for name in names], bool)
    return _Features(names, values, is_dense, passthrough_names)


def _make_batch(
    plan: Plan, frame: Frame, actions: int | Indices, labels: Column, row_indices: Indices | None
) -> Batch:
    weights = Column([1.0], np.broadcast_to(np.intc(0), len(labels.indices)))
    return Batch(plan, frame, actions, labels, weights, row_indices)


def _update_state(
    scheduler: Scheduler,
    pending_features: _Features,
    pending_rows: Frame,
    stores_inputs: bool,
    state: JoinState,
) -> None:
    """Bring `state` to where the record executor would have left it."""
    history, expired_count = scheduler.history, scheduler.expired_count
    labelled_count = int(scheduler.is_labelled[:expired_count].sum())
    is_late = ~scheduler.is_labelled & (history.label_times <= history.end_time)
    state.increment_count("labelled", labelled_count)
    state.increment_count("defaulted", expired_count - labelled_count)
    state.increment_count("late", int(is_late.sum()))
    if history.ids is not None:
        finished = np.arange(max(expired_count - state.max_pending, 0), expired_count)
        deadlines = history.deadlines[finished].tolist()
        state.finished_keys.update(zip(history.make_keys(finished), deadlines, strict=True))

    events = np.arange(expired_count, history.event_count)
    for event, key, features, x, y in zip(
        events,
        history.make_keys(events),
        pending_features.iter_records(pending_rows),
        pending_rows.iter_records(),
        history.labels.take_rows(events).to_list(),
        strict=True,
    ):
        records = [features, x] if stores_inputs else [features]
        state.add_pending(key, float(history.deadlines[event]), records)
        if scheduler.is_labelled[event]:
            state.labels[key] = y
    scheduler.store_future_labels(state)

    state.served_count += history.event_count
    for time in history.times[-_WATERMARK_EVENT_COUNT:].tolist():
        state.watermark.observe_time(time, state.served_count)
