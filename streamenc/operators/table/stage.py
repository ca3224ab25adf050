"""The stage of `TableEncoder`: it splits each record into derived fields, and learns them."""

import functools
from typing import Self

from streamenc.core.clock import Clock
from streamenc.core.context import RecordContext
from streamenc.core.errors import InputError
from streamenc.core.fields import MAX_FIELDS, FieldSet
from streamenc.core.keys import Key
from streamenc.core.names import FieldName, InputName
from streamenc.core.operator import Operator
from streamenc.core.record_buffer import Binding, RecordBuffer
from streamenc.core.stage import Stage
from streamenc.core.types import Row, State
from streamenc.operators.table.config import TableConfig
from streamenc.operators.table.derivation import FieldDeriver, as_deriver
from streamenc.operators.table.fields import DerivedField, FieldProfile
from streamenc.operators.table.inference import TableTypeInferrer
from streamenc.operators.table.interactions import CandidatePair
from streamenc.operators.table.parts import LEVEL, PART_SUFFIXES, WORDS
from streamenc.operators.table.state import TableState

# What `kinds()` reports for each type. Any other type is "date" or a date format.
_PUBLIC_KINDS = frozendict(category="category", number="quantity", phrase="text", text="text")


class DerivedRecord:
    """One record's derived fields, grouped by raw field, with all the word fields last.

    Attributes:
        keys: Each field's key.
        full_keys: The same, but with long categories not abbreviated, for hashing.
        candidates: The pairs of fields to learn from this record.
    """

    def __init__(self) -> None:
        self.fields: list[DerivedField] = []
        self.keys: list[Key] = []
        self.full_keys: list[Key] = []
        self.candidates: list[CandidatePair] = []


def _make_deriver(state: TableState, name: FieldName) -> Operator:
    assert not isinstance(name, tuple)
    declared_type, edges = state.config.declared_types.get(name), state.config.edges.get(name)
    return FieldDeriver(name, state.get_or_make_profile(name), declared_type, edges)


class TableStage(Stage):
    """Learns a `TableState`. Subclasses emit the features for one family of models."""

    def __init__(self, config: TableConfig) -> None:
        self.config = config
        self.state = TableState(config, self.has_fixed_columns())
        self.inferrer = TableTypeInferrer(self.state)
        make_deriver = functools.partial(_make_deriver, self.state)
        declared = list(map(make_deriver, config.names or ()))
        fields = FieldSet(
            make_deriver,
            declared,
            not config.names,
            (),
            config.declared_types,
            stores_operators=False,
        )
        super().__init__(fields, config.labels, Clock())

    def has_fixed_columns(self) -> bool:
        """Return whether a raw field has all its output columns from its first record on."""
        return False

    def prepare_buffer(self, buffer: RecordBuffer) -> None:
        record = buffer.derived = DerivedRecord()
        for binding in buffer.bindings:
            for part in range(WORDS):
                key = binding.key.parts[part]
                if key.code or key.items is not None:
                    self._append_part(record, binding, part)
        names = []
        for index in range(len(record.keys)):
            field, key = record.fields[index], record.keys[index]
            names.append(field.name if key.items is None else None)
        record.candidates = self.state.selector.select_candidates(tuple(names))
        for binding in buffer.bindings:
            key = binding.key.parts[WORDS]
            if key.items is not None:
                self._append_part(record, binding, WORDS)

    def _append_part(self, record: DerivedRecord, binding: Binding, part: int) -> None:
        key, profile = binding.key.parts[part], as_deriver(binding.operator).profile
        field = profile.derived_fields[part]
        if field is None:
            if len(self.state.derived_fields) >= MAX_FIELDS:
                raise InputError(
                    f"field {profile.source!r} exceeds the limit of {MAX_FIELDS:,} fields"
                )
            field = self.state.get_or_make_field(profile.name + PART_SUFFIXES[part])
            profile.derived_fields[part], field.is_words = field, part == WORDS
        record.fields.append(field)
        record.keys.append(key)
        is_text_level = part == LEVEL and key.number != key.number and binding.key.text is not None
        record.full_keys.append(binding.key if is_text_level and not key.is_missing() else key)

    def learn_record(self, buffer: RecordBuffer) -> None:
        record, context, state = buffer.derived, buffer.context, self.state
        assert isinstance(record, DerivedRecord)
        assert self.clock is not None
        self.clock.advance_time(context)
        for index in range(len(record.fields)):
            field = record.fields[index]
            state.register_field(field, context.record_index)
            if context.weight and field.cumulative.learn_record(record.keys[index], context):
                self.pending_maintenance.append(field.cumulative)
            if context.weight and field.recent is not None:
                field.recent.learn_record(record.keys[index], context)
        state.selector.learn_record(
            record.candidates, record.keys, context, self.pending_maintenance
        )
        for binding in buffer.bindings:
            deriver = as_deriver(binding.operator)
            profile, level = deriver.profile, binding.key.parts[LEVEL]
            state.register_profile(profile, context.record_index)
            if context.weight and profile.inferred_type is None and deriver.declared_type is None:
                deriver.count_dates(binding.key)
                self._schedule_inference(profile, profile.derived_fields[LEVEL])
            if context.weight and level.number == level.number:
                state.add_moments(profile, context.record_index, context.weight, level.number, 0.0)

    def _schedule_inference(self, profile: FieldProfile, level_field: DerivedField | None) -> None:
        """Queue `profile` for type inference if its weight or its cardinality has grown enough."""
        if level_field is not None and profile.date_lead <= 0:
            table = level_field.cumulative.table
            has_grown = len(table.index.keys) > max(profile.max_key_count, self.state.max_bins)
            if has_grown or table.undecayed_weight >= profile.next_inference_weight:
                self.inferrer.pending_profiles.append(profile)
                self.pending_maintenance.append(self.inferrer)

    def get_kinds(self) -> dict[InputName, str]:
        types = dict.fromkeys(self.config.names or (), "category")
        for profile in self.state.profiles.values():
            is_date = profile.date_lead > 0 and profile.inferred_type != "number"
            types[profile.source] = "date" if is_date else profile.inferred_type or "category"
        types |= self.config.declared_types
        return {name: _PUBLIC_KINDS.get(field_type, "date") for name, field_type in types.items()}

    def get_reported_operators(self) -> list[Operator]:
        return [field.cumulative for field in self.state.derived_fields.values()]

    def get_usage(self) -> list[Row]:
        context = self.make_current_context()
        operators = self.get_reported_operators()
        operators += [pair.statistic for pair in self.state.selector.registered.values()]
        return [row for operator in operators for row in operator.get_usage(context)]

    def export_state(self) -> State:
        return super().export_state() | self.state.export_state()

    def restore_state(self, state: State) -> None:
        super().restore_state(state)
        self.inferrer.pending_profiles.clear()
        self.state.restore_state(state)
        self._rebind_derivers()

    def merge_extra_state(self, other: Self, shift: float, context: RecordContext) -> None:
        source = self._align_numeric_fields(other, context).state
        self.pending_maintenance += self.state.merge_state(source, shift, context)
        for name in source.profiles:
            profile = self.state.profiles[name]
            if profile.inferred_type is None and profile.source not in self.config.declared_types:
                profile.next_inference_weight = 0.0
                self._schedule_inference(profile, self.state.derived_fields.get(name))
        self._rebind_derivers()

    def _align_numeric_fields(self, other: Self, context: RecordContext) -> Self:
        """Make each field that is numeric in either stage numeric in both.

        Returns:
            `other`, or a copy of it if any of its fields had to change.
        """
        aligned = other
        for name, target in self.state.profiles.items():
            source = aligned.state.profiles.get(name)
            if source is None:
                continue
            if source.inferred_type == "number" and target.inferred_type != "number":
                self.inferrer.convert_to_numeric(target, context)
            elif target.inferred_type == "number" and source.inferred_type != "number":
                if aligned is other:
                    aligned = type(other)(other.config)
                    aligned.restore_state(other.export_state())
                aligned.inferrer.convert_to_numeric(
                    aligned.state.profiles[name], aligned.make_current_context()
                )
        return aligned

    def _rebind_derivers(self) -> None:
        """Discard the cached profiles and fields, which a restore or a merge may have replaced."""
        unobserved = self.fields.unobserved
        self.fields.reset_fields()
        self.fields.mark_observed(unobserved)
        for profile in self.state.profiles.values():
            profile.derived_fields[:] = [None] * len(PART_SUFFIXES)
        for operator in self.fields.declared:
            as_deriver(operator).profile = self.state.get_or_make_profile(operator.inputs[0])
