"""Checks that a model suits the runner's parameters, and that a record cannot corrupt it."""

import numpy as np
from river import compose

from streamenc.compose.traversal import get_children, is_pipeline
from streamenc.core.errors import InputError, format_value
from streamenc.core.types import Estimator, Record
from streamenc.encoders.base import Encoder, find_encoders
from streamenc.kafka.models import ends_in_predictor, is_serializable, needs_label

# river squares and multiplies its inputs unchecked, and one overflow makes a model NaN permanently.
MAX_MAGNITUDE = 1e100

_NUMBER_TYPES: tuple[type, ...] = (float, int, np.floating)


def check_fields(model: Estimator, target: str | None) -> None:
    """Raise `ValueError` if `model` cannot learn records whose label is in the field `target`."""
    if target is None and needs_label(model):
        raise ValueError("target is required: this encoder or model learns from labels")
    for encoder in find_encoders(model, first_only=True):
        if encoder.spec.takes_text and encoder.spec.reads_all:
            raise ValueError("a TextHasher needs the name of the field that holds the text")
        if target in encoder.spec.inputs:
            raise ValueError(f"{target!r} is the target, so it cannot also be an encoded field")


def check_mergeable(model: Estimator) -> None:
    """Raise `ValueError` unless the per-partition copies of `model` in a group can be merged."""
    if not is_serializable(model) or ends_in_predictor(model):
        raise ValueError(
            "a group cannot run a model, or any step that must be pickled: "
            "the workers' copies cannot be merged. Use a single consumer"
        )
    for encoder in find_encoders(model):
        if encoder.spec.numbers_by_arrival:
            raise ValueError(
                f"a group cannot run a {type(encoder).__name__} without categories=: "
                "codes follow the order of arrival, which differs between workers"
            )
        if encoder.spec.fades_by_records:
            raise ValueError(
                f"a group cannot run this {type(encoder).__name__}: its half-life or window is "
                "measured in records, and each worker counts only its own. Use half_life with time="
            )
    if _has_chained_encoders(model):
        raise ValueError(
            "a group cannot run one encoder after another: "
            "the second would learn outputs that differ between workers"
        )


def _has_chained_encoders(model: Estimator) -> bool:
    children = [child for child in get_children(model) if find_encoders(child)]
    return (is_pipeline(model) and len(children) > 1) or any(map(_has_chained_encoders, children))


def check_magnitudes(model: Estimator, x: Record) -> None:
    """Raise `InputError` if a river step would read NaN or a number beyond `MAX_MAGNITUDE`."""
    extreme_fields = {
        name: value
        for name, value in x.items()
        if isinstance(value, _NUMBER_TYPES) and not abs(x[name]) <= MAX_MAGNITUDE
    }
    if extreme_fields:
        _propagate_extreme_fields(model, extreme_fields)


def _propagate_extreme_fields(model: Estimator, fields: Record) -> Record:
    """Return the `fields` that `model` passes through. Raise if a river step reads one."""
    if is_pipeline(model):
        for step in get_children(model):
            fields = _propagate_extreme_fields(step, fields)
        return fields
    if members := get_children(model):
        outputs = [_propagate_extreme_fields(member, fields) for member in members]
        return {name: value for output in outputs for name, value in output.items()}
    if isinstance(model, Encoder):
        return fields if model.spec.settings["keep_rest"] else {}
    if isinstance(model, (compose.Select, compose.Discard)):
        is_select = isinstance(model, compose.Select)
        return {name: fields[name] for name in fields if (name in model.keys) == is_select}
    for name, value in fields.items():
        raise InputError(
            f"the field {format_value(name)} is {format_value(value)}, but a "
            f"{type(model).__name__} accepts only finite numbers up to {MAX_MAGNITUDE:g}"
        )
    return {}
