"""Properties of the runner's model: an encoder, or a river pipeline that contains encoders."""

from river import base, compose

from streamenc.compose.documents import build_document
from streamenc.compose.traversal import (
    flatten_pipeline,
    fold_estimator,
    get_children,
    is_pipeline,
    is_union,
)
from streamenc.core.errors import InputError
from streamenc.core.names import InputName
from streamenc.core.types import Estimator
from streamenc.encoders.base import Encoder, find_encoders
from streamenc.joiner import LabelJoiner

_RENAMER_TYPES = (compose.Prefixer, compose.Suffixer, compose.Renamer)


def extract_encoder(model: Estimator) -> Estimator | None:
    """Return the serializable encoder in `model`, the union of several, or None."""
    encoders = _collect_encoders(model)
    if len(encoders) > 1:
        return compose.TransformerUnion(*encoders)
    return encoders[0] if encoders else None


def _collect_encoders(model: Estimator) -> list[Estimator]:
    """Return each serializable encoder, in a pipeline with any steps that rename its outputs."""
    if not is_pipeline(model) and not is_union(model):
        return [model] if isinstance(model, Encoder) and is_serializable(model) else []
    encoders: list[Estimator] = []
    for child in get_children(model):
        if is_pipeline(model) and type(child) in _RENAMER_TYPES:
            encoders = [compose.Pipeline(encoder, child) for encoder in encoders]
        else:
            encoders += _collect_encoders(child)
    return encoders


def is_serializable(model: Estimator) -> bool:
    """Return whether a state file can hold all of `model`, so that it needs no pickle."""
    try:
        build_document(model)
    except InputError:
        return False
    return True


def get_final_step(model: Estimator) -> Estimator:
    return flatten_pipeline(model)[-1]


def ends_in_predictor(model: Estimator) -> bool:
    return not isinstance(get_final_step(model), base.Transformer)


def needs_label(model: Estimator) -> bool:
    def is_supervised(leaf: Estimator) -> bool:
        # A count encoder sets `_supervised` only so that river transforms before it learns.
        return leaf.spec.needs_labels if isinstance(leaf, Encoder) else bool(leaf._supervised)

    return fold_estimator(model, is_supervised, any, any)


def find_time_field(model: Estimator) -> InputName | None:
    """Return the first field that an encoder in `model` reads event time from."""
    return next((name for encoder in find_encoders(model) for name in encoder.spec.times), None)


def find_named_fields(model: Estimator) -> set[object]:
    """Return the fields that the parameters of the encoders in `model` name."""

    def get_fields(leaf: Estimator) -> set[object]:
        if not isinstance(leaf, Encoder):
            return set()
        return {*leaf.spec.inputs, *leaf.spec.times, *leaf.spec.passed_through([])}

    def merge_fields(field_sets: list[set[object]]) -> set[object]:
        return {name for fields in field_sets for name in fields}

    return fold_estimator(
        model, get_fields, merge_fields, merge_fields, lambda node: isinstance(node, Encoder)
    )


def get_latest_time(model: Estimator | LabelJoiner) -> float | None:
    """Return the latest event time that `model` has learned, or None if it has none."""
    if isinstance(model, LabelJoiner):
        return get_latest_time(model.encoder) if model.latest_time is None else model.latest_time
    times = [encoder.spec.latest_time for encoder in find_encoders(model)]
    return max((time for time in times if time is not None), default=None)
