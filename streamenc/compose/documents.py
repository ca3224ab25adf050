"""Converts an estimator tree to the document that a state file holds."""

import contextlib
from typing import Protocol, runtime_checkable

from river import base
lazy from river import compose

from streamenc.compose.traversal import get_named_children, is_pipeline, iter_leaves
from streamenc.core.errors import InputError
from streamenc.core.locks import Lock
from streamenc.core.types import Estimator, State
from streamenc.state.values import to_plain

MAX_NESTING = 16


@runtime_checkable
class Serializable(Protocol):
    """An encoder or linear model of this package."""

    @property
    def lock(self) -> Lock: ...

    def as_data(self) -> State: ...


def build_document(estimator: Estimator) -> State:
    """Return an encoder, pipeline or union as plain data, with all its parts as of one instant."""
    if isinstance(estimator, Serializable):
        return estimator.as_data()
    # A model's lock is always acquired after those of the encoders, which `as_data` does.
    encoder_locks = [
        leaf.lock
        for leaf in iter_leaves(estimator)
        if isinstance(leaf, Serializable) and isinstance(leaf, base.Transformer)
    ]
    with contextlib.ExitStack() as stack:
        for lock in sorted(encoder_locks, key=id):
            stack.enter_context(lock)
        return _build_node(estimator, 0)


def _build_node(estimator: Estimator, depth: int) -> State:
    if depth > MAX_NESTING:
        raise InputError(f"cannot save pipelines and unions nested more than {MAX_NESTING} deep")
    if isinstance(estimator, Serializable):
        return estimator.as_data()
    cls = type(estimator)
    if cls in (compose.Select, compose.Discard):
        return {"type": cls.__name__, "keys": to_plain(estimator.keys)}
    if cls in (compose.Prefixer, compose.Suffixer, compose.Renamer):
        parameters = {name: to_plain(value) for name, value in estimator._get_params().items()}
        return {"type": cls.__name__, "settings": parameters}
    is_own_pipeline = is_pipeline(estimator) and cls.__module__.startswith("streamenc.")
    if not is_own_pipeline and cls not in (compose.Pipeline, compose.TransformerUnion):
        raise InputError(
            f"a {cls.__name__} cannot be saved as data: only streamenc's encoders and models can, "
            "and river's Select, Discard, Prefixer, Suffixer and Renamer. "
            "Pickle the model, or save the encoder alone"
        )
    children = get_named_children(estimator).items()
    return {
        "type": cls.__name__,
        "steps": [[name, _build_node(child, depth + 1)] for name, child in children],
    }
