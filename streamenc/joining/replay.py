"""Replay of a frame of past events: read it, schedule it, and run it atomically."""

from typing import Any

from streamenc.compose.rollback import Savepoint
from streamenc.core.names import InputName
from streamenc.core.types import Data, Value
from streamenc.encoders.label_columns import FeatureFrame, find_label_columns
from streamenc.io.frames.frame import Frame
from streamenc.joining.action_log import Scheduler
from streamenc.joining.column_replay import can_replay_columns, replay_columns
from streamenc.joining.hidden_fields import HiddenFields
from streamenc.joining.history import History
from streamenc.joining.processor import JoinProcessor
from streamenc.joining.record_replay import replay_records


def replay_frame(
    processor: JoinProcessor,
    X: Data,
    y: Data,
    at: InputName,
    label_at: InputName | None,
    id: InputName | None,
) -> Data:
    """Implement `LabelJoiner.replay`. Any exception rolls back the state and the pipeline."""
    frame = Frame(X)
    frame.check_all_columns()
    scheduler = Scheduler(History(processor, frame, y, at, label_at, id), processor)

    label_names = [getattr(y, "name", None)]
    specs = [step.encoder.spec for step in processor.pipeline.encoder_steps]
    if any(spec.reads_all for spec in specs):
        view = FeatureFrame(frame, [name for name in (at, label_at, id) if name is not None])
        label_names += [name for spec in specs for name in find_label_columns(spec, view, y)]
        view.names, frame = frame.names, view  # reuse the columns that the view has factorised

    with Savepoint[Any]([processor, *processor.pipeline.get_restorables()], BaseException):
        _hide_columns(processor, frame, [at, id], label_names, label_at)
        execute = replay_columns if can_replay_columns(processor, scheduler) else replay_records
        return execute(processor, scheduler, frame)


def _hide_columns(
    processor: JoinProcessor,
    frame: Frame,
    metadata_names: list[Value],
    label_names: list[Value],
    label_at: InputName | None,
) -> None:
    """Hide `label_at`, and the other columns unless an encoder names them, in later records too."""
    pipeline, state = processor.pipeline, processor.state
    specs = [step.encoder.spec for step in pipeline.encoder_steps]
    named = {name for spec in specs for name in (*spec.inputs, *spec.times, *spec.plan.selected)}
    unnamed = frame.names.keys() - named
    metadata = [name for name in metadata_names if name in unnamed]
    labels = [name for name in label_names if name in unnamed and name not in metadata]
    if label_at is not None and label_at not in metadata_names:
        labels.append(label_at)
    state.hidden_fields = hidden = HiddenFields(
        tuple(dict.fromkeys([*state.hidden_fields.metadata, *metadata])),
        tuple(dict.fromkeys([*state.hidden_fields.labels, *labels])),
    )
    pipeline.set_hidden_fields(hidden)
    has_river_steps = pipeline.single_step is None
    for name in hidden.labels if has_river_steps else hidden.labels + hidden.metadata:
        frame.names.pop(name, None)
