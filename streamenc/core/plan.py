"""The record executor, which applies each record to a list of stages atomically."""

import sys
import warnings
from collections.abc import Collection, Iterable

from streamenc.core.errors import InputError, StreamWarning, format_value
from streamenc.core.features import DictSink, FeatureSink
from streamenc.core.locks import Lock
from streamenc.core.names import InputName
from streamenc.core.record_buffer import RecordBuffer
from streamenc.core.signals import call_with_signals_deferred
from streamenc.core.stage import Stage
from streamenc.core.types import Record, Value

# `_IS_COMPILED` is a C flag, which the per-record path tests at no cost.
COMPILED = _IS_COMPILED = not __file__.endswith((".py", ".pyc"))


class Plan:
    """An encoder has a plan of one stage, and a union has a plan of its members' stages.

    Args:
        stages: The stages that read, encode and learn a record.
        passthrough_stages: The stages that pass through the fields that they do not encode.
        selected: Further names that pass through.
        bare_name: The field of a scalar that is passed instead of a record.
        lock: Guards the stages and their buffers. Encoding writes to the buffers, so it locks too.
    """

    def __init__(
        self,
        stages: list[Stage],
        passthrough_stages: Iterable[Stage] = (),
        selected: Iterable[InputName] = (),
        bare_name: InputName | None = None,
        lock: Lock | None = None,
    ) -> None:
        self.stages, self.passthrough_stages, self.selected = (
            stages,
            list(passthrough_stages),
            list(selected),
        )
        self.bare_name = bare_name
        self.lock = lock or Lock()
        self.frozen_stages: list[Stage] = []  # stages that encode, but do not learn
        self.dict_sink = DictSink()
        self.checked_passthrough: list[Value] = []
        self.buffers = [RecordBuffer([]) for _ in stages]
        self.last_buffers: list[RecordBuffer] = []
        self.dict_template: Record | None = None

    def process_record(self, record: Value, y: Value, w: Value, encode: bool, learn: bool) -> Value:
        """Learn a record, encode it, or both. Return the features, or None unless `encode`."""
        values = self.process_without_warnings(record, y, w, encode, learn)
        self.flush_warnings()
        return values

    def process_without_warnings(
        self, record: Value, y: Value, w: Value, encode: bool, learn: bool
    ) -> Value:
        """Do as `process_record`, but leave any warnings for a later `flush_warnings`."""
        x = record if type(record) is dict else self.as_dict(record)
        values: Value = None
        self.lock.acquire()
        try:
            buffers = self.read_record(x, y, w, learn)
            if encode:
                passthrough = (
                    self.get_passthrough_values(x, buffers)
                    if self.passthrough_stages or self.selected
                    else None
                )
                values = self.dict_sink.values = self._make_output_dict(buffers)
                self.process_buffers(x, y, buffers, self.dict_sink, learn)
                if passthrough:
                    values.update(passthrough)
            else:
                self.process_buffers(x, y, buffers, None, learn)
        finally:
            self.lock.release()
        return values

    def as_dict(self, record: Value) -> Record:
        if type(record) is not str and hasattr(record, "items"):
            return dict(record.items())
        if self.bare_name is None:
            raise InputError(f"a record must be a dict of fields, not {format_value(record)}")
        return {self.bare_name: record}

    def read_record(self, x: Record, y: Value, w: Value, learn: bool) -> list[RecordBuffer]:
        """Return each stage's buffer for a record. They are valid while the lock is held."""
        buffers = self.buffers
        for index in range(len(self.stages)):
            stage = self.stages[index]
            buffer = stage.read_record(x, y, w, learn)
            if buffer is not buffers[index]:  # copy on write: list identity tracks the schema
                buffers = self.buffers = buffers.copy()
                buffers[index] = buffer
        return buffers

    def process_buffers(
        self,
        x: Record,
        y: Value,
        buffers: list[RecordBuffer],
        features: FeatureSink | None,
        learn: bool,
    ) -> None:
        """Encode and learn a record that was read. All checks precede any state change."""
        for index in range(len(buffers)):
            stage, buffer = self.stages[index], buffers[index]
            if features is not None and learn and stage.learns_first:
                stage.check_learnable(buffer)
            elif features is not None:
                stage.emit_features(buffer, features)
            if stage.fields.possible_typos:
                stage.pending_warnings.extend(stage.fields.detect_typos(x))
        if learn:
            self._learn_buffers(x, y, buffers, features)

    def _learn_buffers(
        self, x: Record, y: Value, buffers: list[RecordBuffer], features: FeatureSink | None
    ) -> None:
        if _IS_COMPILED:
            self.update_state(x, buffers)
        else:
            call_with_signals_deferred(self.update_state, x, buffers)
        for index in range(len(buffers)):
            stage, buffer = self.stages[index], buffers[index]
            if stage.pending_maintenance:
                stage.run_maintenance(buffer.context)
            if stage.labels.is_monitoring and stage not in self.frozen_stages:
                stage.monitor_label(y)
            if features is not None and stage.learns_first:
                stage.emit_features(buffer, features)

    def update_state(self, x: Record, buffers: list[RecordBuffer]) -> None:
        """Learn the record in every stage. Compiled, no signal handler can run during this."""
        record_index = self.get_record_count() + 1
        for index in range(len(buffers)):
            stage, buffer = self.stages[index], buffers[index]
            if self.frozen_stages and stage in self.frozen_stages:
                continue
            stage.record_count = buffer.context.record_index = record_index
            if stage.fields.has_new_fields or stage.fields.unobserved:
                stage.fields.register_fields(x, buffer.operators, record_index)
            stage.learn_record(buffer)

    def get_record_count(self) -> int:
        """Return the index of the last learned record."""
        record_count = 0
        for stage in self.stages:
            if not (self.frozen_stages and stage in self.frozen_stages):
                record_count = max(record_count, stage.record_count)
        return record_count

    def unlearn_record(self, record: Value, y: Value, w: Value) -> None:
        with self.lock:
            buffers = self.read_record(self.as_dict(record), y, w, True)
            pairs = list(zip(self.stages, buffers, strict=True))
            for stage, buffer in pairs:
                stage.check_learned(buffer)
            call_with_signals_deferred(_unlearn_buffers, pairs)

    def _make_output_dict(self, buffers: list[RecordBuffer]) -> Record:
        """Return a dict for the features. Above five names, copying a template beats growing."""
        if buffers is not self.last_buffers:
            self.last_buffers, self.dict_template = buffers, None
            return {}
        if self.dict_template is None:
            operators = [operator for buffer in buffers for operator in buffer.operators]
            is_dense = all([operator.is_dense for operator in operators])
            names = [name for operator in operators if is_dense for name in operator.outputs.names]
            self.dict_template = dict.fromkeys(names)
        return self.dict_template.copy() if len(self.dict_template) > 5 else {}

    # Passthrough fields

    def get_passthrough_names(self, names: Collection[Value]) -> list[Value]:
        """Return the selected names, and those of `names` that pass through."""
        passthrough = [
            name
            for stage in self.passthrough_stages
            for name in names
            if not stage.encodes_field(name)
        ]
        return list(dict.fromkeys(self.selected + passthrough))

    def get_passthrough_values(self, x: Record, buffers: list[RecordBuffer]) -> Record:
        passthrough = self.get_passthrough_names(x)
        if passthrough != self.checked_passthrough or buffers is not self.last_buffers:
            self.check_passthrough_names(passthrough, buffers)
            self.checked_passthrough = passthrough
        try:
            return {name: x[name] for name in passthrough}
        except KeyError as error:
            raise InputError(f"the selected field {error} is absent") from None

    def check_passthrough_names(
        self, passthrough: list[Value], buffers: list[RecordBuffer]
    ) -> None:
        """Raise `InputError` if an output could overwrite a passthrough field."""
        for stage, buffer in zip(self.stages, buffers, strict=True):
            for outputs in stage.get_outputs(buffer.operators):
                for name in filter(outputs.may_have_name, passthrough):
                    raise InputError(
                        "an output would collide with, and overwrite, "
                        f"the field {format_value(name)}"
                    )

    def flush_warnings(self) -> None:
        for stage in self.stages:
            while stage.pending_warnings:
                message = stage.pending_warnings.pop(0)
                warnings.warn(message, StreamWarning, stacklevel=_find_caller_stack_level())


def _unlearn_buffers(pairs: list[tuple[Stage, RecordBuffer]]) -> None:
    for stage, buffer in pairs:
        stage.unlearn_record(buffer)


def _find_caller_stack_level() -> int:
    """Return the `stacklevel` of the first frame outside streamenc and river."""
    frame, depth = sys._getframe(0 if COMPILED else 1), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("streamenc.", "river.")):
        frame, depth = frame.f_back, depth + 1
    return depth
