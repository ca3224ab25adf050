"""A stage: the operators of one encoder, with the label parser and the clock that they share."""

import math
from collections.abc import Iterable
from typing import Protocol, Self

from streamenc.core.arrays import validate_count
from streamenc.core.clock import Clock
from streamenc.core.context import RecordContext
from streamenc.core.errors import InputError
from streamenc.core.features import FeatureSink, OutputColumns
from streamenc.core.fields import ANY_FIELD, FieldSet
from streamenc.core.inputs import Input, InputType
from streamenc.core.labels import LabelParser, validate_weight
from streamenc.core.names import InputName
from streamenc.core.operator import Operator
from streamenc.core.record_buffer import RecordBuffer
from streamenc.core.types import Record, Row, State, Value


class Maintainable(Protocol):
    """An object with infrequent work, such as re-binning, that runs between records."""

    def run_maintenance(self, context: RecordContext, /) -> str | None:
        """Do the deferred work, and return a warning message or None."""


class Stage:
    """Reads, encodes and learns records for one encoder.

    Attributes:
        learns_first: Whether a record that is both learned and encoded is learned first.
        is_separable: Whether each operator can process a frame independently of the others.
        record_count: The index of the last learned record.
        version: Incremented whenever the state or a buffer may have changed.
        pending_maintenance: The objects whose `run_maintenance` is due.
        pending_warnings: Warnings deferred until the state is consistent, because a warnings
            filter may turn them into exceptions.
    """

    def __init__(
        self,
        fields: FieldSet,
        labels: LabelParser,
        clock: Clock | None = None,
        learns_first: bool = False,
        is_stateless: bool = False,
    ) -> None:
        self.fields, self.labels, self.clock = fields, labels, clock
        self.learns_first, self.is_stateless = learns_first, is_stateless
        self.is_separable = clock is None and not any(
            [operator.parent for operator in fields.declared]
        )
        self.record_count = self.version = 0
        self.pending_maintenance: list[Maintainable] = []
        self.pending_warnings: list[str] = []

    def encodes_field(self, name: Value) -> bool:
        is_time = self.clock is not None and name == self.clock.field
        return name in self.fields.sources or (self.fields.is_open and not is_time)

    def describe_inputs(self, names: Iterable[InputName]) -> list[Input]:
        inputs = self.fields.describe_inputs(names)
        if self.clock is not None and self.clock.field is not None:
            inputs.append(Input(self.clock.field, InputType.EVENT_TIME, is_encoded=False))
        return inputs

    # One record

    def read_record(self, x: Record, y: Value, w: Value, learn: bool) -> RecordBuffer:
        self.version += 1
        buffer = self.fields.read_record(x)
        if self.clock is not None:
            field = self.clock.field
            time = 0.0 if field is None else self.clock.parse_time(x.get(field), learn)
            self.clock.set_context_times(buffer.context, time)
        if learn:
            self.read_label_and_weight(buffer, y, w)
        self.prepare_buffer(buffer)
        return buffer

    def read_label_and_weight(self, buffer: RecordBuffer, y: Value, w: Value) -> None:
        """Parse the label and the weight, which only learning needs, into the buffer."""
        self.labels.parse_label(y, buffer.context)
        buffer.context.weight = validate_weight(w)

    def prepare_buffer(self, buffer: RecordBuffer) -> None:
        """Compute whatever depends on the keys of several operators."""

    def emit_features(self, buffer: RecordBuffer, features: FeatureSink) -> None:
        for binding in buffer.bindings:
            binding.operator.emit_features(binding.key, buffer.context, features)

    def check_learnable(self, buffer: RecordBuffer) -> Operator | None:
        """Return the first operator that would emit NaN even after learning, or None."""
        for binding in buffer.bindings:
            if not binding.operator.is_strict:
                break
            if not binding.operator.check_learnable(binding.key, buffer.context):
                return binding.operator
        return None

    def learn_record(self, buffer: RecordBuffer) -> None:
        context = buffer.context
        if self.clock is not None:
            self.clock.advance_time(context)
        if context.weight:
            for binding in buffer.bindings:
                if binding.operator.learn_record(binding.key, context):
                    self.pending_maintenance.append(binding.operator)

    def run_maintenance(self, context: RecordContext) -> None:
        while self.pending_maintenance:
            task = self.pending_maintenance[len(self.pending_maintenance) - 1]
            if warning := task.run_maintenance(context):
                self.pending_warnings.append(warning)
            self.pending_maintenance.pop()

    def monitor_label(self, y: Value) -> None:
        """Warn of a mistyped `positive`, unless the state has events from before a restart."""
        context = RecordContext()
        self.labels.parse_label(y, context)
        warning = self.labels.monitor_label(y, context)
        if warning and not any([row.get("events") for row in self.get_summary()]):
            self.pending_warnings.append(warning)

    def check_learned(self, buffer: RecordBuffer) -> None:
        if self.clock is not None and self.clock.field is None:
            raise InputError(
                "cannot unlearn with a half_life or window in records, because record ages are "
                "not stored; set time= to use event time"
            )
        for binding in buffer.bindings:
            binding.operator.check_learned(binding.key, buffer.context)

    def unlearn_record(self, buffer: RecordBuffer) -> None:
        if buffer.context.weight:
            for binding in buffer.bindings:
                binding.operator.unlearn_record(binding.key, buffer.context)

    # The full state

    def make_current_context(self) -> RecordContext:
        """Return the context of a record without a time, to read the state as of now."""
        context = RecordContext()
        context.record_index = self.record_count
        if self.clock is not None:
            self.clock.set_context_times(context, math.nan)
        return context

    def get_outputs(self, operators: list[Operator] | None = None) -> list[OutputColumns]:
        """Return the distinct outputs of `operators`, by default of all registered operators."""
        if operators is None:
            operators = list(self.fields.registered.values())
            if self.is_stateless and not operators:
                operators = [self.fields.make_operator(ANY_FIELD)]
        return list(dict.fromkeys([operator.outputs for operator in operators]))

    def get_reported_operators(self) -> list[Operator]:
        """Return the operators whose categories a summary lists."""
        return self.fields.get_stored_operators()

    def get_summary(self) -> list[Row]:
        context = self.make_current_context()
        return [
            row
            for operator in self.get_reported_operators()
            for row in operator.get_summary(context)
        ]

    def get_kinds(self) -> dict[InputName, str]:
        """Return each input's type. A field's own operator takes precedence over a cross."""
        operators = sorted(self.fields.registered.values(), key=_is_cross)
        kinds: dict[InputName, str] = {}
        for operator in operators:
            for name, kind in operator.get_kinds().items():
                kinds.setdefault(name, kind)
        return kinds

    def get_usage(self) -> list[Row]:
        context = self.make_current_context()
        return [
            row
            for operator in self.fields.get_stored_operators()
            for row in operator.get_usage(context)
        ]

    def export_state(self) -> State:
        return {
            "records": self.record_count,
            "clock": None if self.clock is None else self.clock.export_state(),
            "uncarried": list(self.fields.unobserved),
            "fields": [
                {"name": operator.name, "born": operator.outputs.first_record_index}
                | operator.export_state()
                for operator in self.fields.get_stored_operators()
            ],
        }

    def restore_state(self, state: State) -> None:
        """Validate `state`, and replace the learned state with it."""
        self.version += 1
        self.record_count = validate_count(state["records"])
        self.pending_maintenance, self.pending_warnings = [], []
        if self.clock is not None:
            self.clock.restore_state(state["clock"])
        self.fields.reset_fields()
        self.fields.mark_observed(state["uncarried"])
        for field_state in state["fields"]:
            name = (
                tuple(field_state["name"])
                if isinstance(field_state["name"], list)
                else field_state["name"]
            )
            self.fields.get_or_insert(name, validate_count(field_state["born"])).restore_state(
                field_state
            )

    def merge_state(self, other: Stage) -> None:
        """Add the state of `other`, as if its records had followed those of this stage."""
        self.version += 1
        shift = 0.0
        if self.clock is not None and other.clock is not None:
            shift = self.clock.merge_state(other.clock)
        context = self.make_current_context()
        self.fields.mark_observed(other.fields.unobserved)
        for source in other.fields.get_stored_operators():
            first_record_index = self.record_count + source.outputs.first_record_index
            target = self.fields.get_or_insert(source.name, first_record_index)
            target.merge_state(source, shift, context)
            self.pending_maintenance.append(target)
        self.merge_extra_state(other, shift, context)
        self.record_count += other.record_count
        self.run_maintenance(context)

    def merge_extra_state(self, other: Self, shift: float, context: RecordContext) -> None:
        """Add any state of `other` that does not belong to an operator."""


def _is_cross(operator: Operator) -> bool:
    return isinstance(operator.name, tuple)
