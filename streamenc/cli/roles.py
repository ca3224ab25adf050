"""The role of each column, derived from the typed inputs that encoders declare."""

import dataclasses
from collections.abc import Container, Iterable
from typing import cast

import click

from streamenc.cli.encoder_flags import EncoderFlags, get_signature
from streamenc.core.inputs import Input, InputType
from streamenc.core.names import InputName
from streamenc.core.types import Parameters
from streamenc.encoders.base import Encoder

# Stands for every column that no parameter names. No flag can contain a NUL character.
_UNNAMED = "\0unnamed"
_BINNED_TYPES = {InputType.INFERRED, InputType.CATEGORY_OR_FLOAT}
_CATEGORICAL_TYPES = {InputType.CATEGORY, *_BINNED_TYPES}


@dataclasses.dataclass(frozen=True)
class ColumnRoles:
    """How the command treats each column.

    Attributes:
        named: The columns that are encoded.
        encodes_unnamed: Whether any other column is encoded too, unless it has another role.
        auxiliary: The columns that are read but not encoded, such as the time. They pass through.
        target: The column of labels.
        time: The column of event times.
        label_time: The column of the times at which labels became known.
        times: The columns of times whose format is not an encoder parameter.
        types: The types that each column is read as. `_UNNAMED` gives the default.
        label_copies: The unnamed columns that map one-to-one to the target. They pass through.
    """

    named: dict[str, None]
    encodes_unnamed: bool
    auxiliary: list[str]
    target: str | None
    time: str | None
    label_time: str | None
    times: list[str]
    types: dict[str, set[InputType]]
    label_copies: tuple[str, ...] = ()

    @property
    def required(self) -> list[str]:
        return [name for name in (*self.named, self.target, *self.auxiliary) if name is not None]

    @property
    def numeric(self) -> list[str]:
        return [name for name, types in self.types.items() if InputType.NUMBER in types]

    def _get_types(self, name: str) -> set[InputType]:
        is_read = self.is_encoded(name) or name in self.auxiliary
        return self.types.get(name, self.types[_UNNAMED]) if is_read else set()

    def is_encoded(self, name: str) -> bool:
        if name in (self.target, self.time, *self.label_copies):
            return False
        return name in self.named or (self.encodes_unnamed and name not in self.auxiliary)

    def holds_categories(self, name: str) -> bool:
        types = self._get_types(name)
        return bool(types) and types <= _CATEGORICAL_TYPES

    def may_be_binned(self, name: str) -> bool:
        is_categorical = self.is_encoded(name) and self.holds_categories(name)
        return is_categorical and not self._get_types(name).isdisjoint(_BINNED_TYPES)

    def is_binned_if_float(self, name: str) -> bool:
        """Return whether the encoder would bin the column's floats, but not the same as text."""
        return InputType.CATEGORY_OR_FLOAT in self._get_types(name)

    def select_inputs(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if self.is_encoded(name) or name in self.auxiliary]

    def select_passthrough(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if not self.is_encoded(name)]


def get_encoder_roles(
    encoder: Encoder, learn: bool, target: str | None, time: str | None, label_time: str | None
) -> ColumnRoles:
    """Return the roles for `encode`. `time` is for a joiner, whose encoder may have none."""
    spec = encoder.spec
    inputs = [] if time is None else [Input(time, InputType.EVENT_TIME, is_encoded=False)]
    # The columns that a union selects are written among its outputs, so they must be numbers.
    inputs += [Input(name, InputType.NUMBER) for name in spec.plan.selected]
    inputs += spec.describe_inputs()
    declared_names = {item.name for item in inputs}
    learned_names = [name for name in spec.learned_inputs if name not in declared_names]
    has_learned_fields = spec.reads_all and bool(learned_names)
    inputs += spec.describe_inputs([*_get_encoded_names(inputs), *learned_names, _UNNAMED])
    # Applying a state that has learned its fields must not encode a label as an additional one.
    encodes_unnamed = learn if has_learned_fields else spec.reads_all
    return _build_roles(inputs, encodes_unnamed, target, label_time)


def get_comparison_roles(
    encoder_names: list[str], parameters: Parameters, target: str, label_time: str | None
) -> ColumnRoles:
    """Return the roles for `compare`, which must read the file before it builds its encoders.

    They are those of a count encoder, so that numbers are parsed for binning, together with as
    many of the compared encoders as it takes to use every parameter.
    """
    used = parameters.keys() & {"fields", "numeric", "categorical", "bins", "time"}
    prototypes = [
        EncoderFlags("count", None, {key: parameters[key] for key in used}).build_encoder()
    ]
    for name in encoder_names:
        signature = get_signature(name)
        # `TextHasher` would declare every field as text, for the other encoders too.
        if name != "text" and parameters.keys() & (signature.keys() - used):
            used |= signature.keys()
            flags = EncoderFlags(name, None, parameters).drop_unsupported(set(parameters))
            prototypes.append(flags.build_encoder())
    input_lists = [encoder.spec.describe_inputs([_UNNAMED]) for encoder in prototypes]
    encodes_unnamed = all(any(item.name == _UNNAMED for item in items) for items in input_lists)
    inputs = [item for items in input_lists for item in items]
    inputs += prototypes[0].spec.describe_inputs(_get_encoded_names(inputs))
    return _build_roles(inputs, encodes_unnamed, target, label_time)


def _get_encoded_names(inputs: list[Input]) -> list[InputName]:
    return [item.name for item in inputs if item.is_encoded]


def _build_roles(
    inputs: list[Input], encodes_unnamed: bool, target: str | None, label_time: str | None
) -> ColumnRoles:
    types: dict[str, set[InputType]] = {_UNNAMED: set()}
    named, auxiliary = list[str](), list[str]()
    event_times, dates = [], []
    for item in inputs:
        name = cast(str, item.name)  # an integer name is later reported as a missing column
        types.setdefault(name, set()).add(item.type)
        if name != _UNNAMED:
            (named if item.is_encoded else auxiliary).append(name)
        if item.type is InputType.EVENT_TIME:
            event_times.append(name)
        elif item.type is InputType.DATE and item.date_format is None:
            dates.append(name)
    for role, column in ("The target", target), ("--label-time", label_time):
        if column in types:
            raise click.UsageError(f"{role} {column!r} cannot also be encoded: it would leak.")
    label_times = [] if label_time is None else [label_time]
    return ColumnRoles(
        named=dict.fromkeys(named),
        encodes_unnamed=encodes_unnamed,
        auxiliary=list(dict.fromkeys(event_times + auxiliary + label_times)),
        target=target,
        time=next(iter(event_times), None),
        label_time=label_time,
        times=list(dict.fromkeys(dates + event_times + label_times)),
        types=types | {name: {InputType.EVENT_TIME} for name in label_times},
    )


def infers_unnamed_types(parameter_names: Container[str]) -> bool:
    """Return whether an encoder with these parameters infers only the types of unnamed fields."""
    return "bins" in parameter_names and "texts" not in parameter_names
