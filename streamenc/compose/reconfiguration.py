"""Compares the parameters of estimators, and transfers learned state to new parameters."""

import inspect
from collections.abc import Iterator, Mapping
from typing import Protocol, Self, runtime_checkable

from river import base

from streamenc.compose.documents import MAX_NESTING
from streamenc.compose.traversal import get_children, is_pipeline, is_union, replace_children
from streamenc.core.types import Estimator, Parameters, Value


@runtime_checkable
class _InheritsState(Protocol):
    """An encoder or linear model of this package."""

    def _inherit_state(self, old: Estimator, has_consumer: bool) -> Estimator | None:
        """Return an estimator with these parameters and the state of `old`, if its class fits."""


@runtime_checkable
class _Wrapper(Protocol):
    """A `LabelJoiner`, which has state of its own around an estimator."""

    def _reconfigure_from(self, old: Self) -> Self: ...


@runtime_checkable
class _HasComparableSettings(Protocol):
    def comparable_settings(self) -> Parameters: ...


def reconfigure_estimator(old: Estimator, new: Estimator) -> Estimator:
    """Return an estimator with the parameters of `new` and the learned state of `old`.

    Added fields and parts start empty. Discard `old`, since the result may share steps with it.

    Args:
        old: An encoder, pipeline, union or `LabelJoiner`.
        new: One of the same kind. It is not modified, and its learned state is ignored.

    Raises:
        ValueError: The state would have another meaning under the new parameters.
    """
    if isinstance(new, _Wrapper):
        return new._reconfigure_from(old)
    return inherit_state(old, new.clone())


def inherit_state(old: Estimator, new: Estimator, has_consumer: bool = False) -> Estimator:
    """Like `reconfigure_estimator`, but may modify `new`, and keeps its state for added fields.

    With `has_consumer`, a later pipeline step has learned from the outputs.
    """
    result = new._inherit_state(old, has_consumer) if isinstance(new, _InheritsState) else None
    if result is not None:
        return result
    old_children, new_children = get_children(old), get_children(new)
    is_sequential = is_pipeline(new) and is_pipeline(old)
    is_parallel = is_union(new) and is_union(old)
    if (is_sequential or is_parallel) and len(old_children) == len(new_children):
        children = [
            inherit_state(
                source, target, has_consumer or (is_sequential and target is not new_children[-1])
            )
            for source, target in zip(old_children, new_children, strict=True)
        ]
        return replace_children(new, children)
    if dict(iter_parameters(old)) != dict(iter_parameters(new)):
        raise ValueError(
            f"the learned state of a {type(old).__name__} cannot be transferred to other parameters"
        )
    return old


def iter_parameters(
    value: object, path: tuple[str, ...] = (), with_defaults: bool = True
) -> Iterator[tuple[str, Value]]:
    """Yield each parameter's dotted name with a JSON value that is stable across processes.

    Without `with_defaults`, the parameters of encoders that have their default values are omitted.
    """
    name = ".".join(path) or "model"
    children: Mapping[Value, object] = {}
    if isinstance(value, base.Base):
        yield name, "TransformerUnion" if is_union(value) else type(value).__name__
        if isinstance(value, _HasComparableSettings) and not get_children(value):
            children = value.comparable_settings()
            for key, parameter in inspect.signature(type(value)).parameters.items():
                if not with_defaults and repr(getattr(value, key)) == repr(parameter.default):
                    del children[key]
        else:
            is_composite = is_pipeline(value) or is_union(value)
            children = dict(enumerate(get_children(value))) if is_composite else value._get_params()
    elif isinstance(value, Mapping):
        children = value
    else:
        yield name, _to_json_value(value, 0)
    for key, item in children.items():
        yield from iter_parameters(item, (*path, str(key)), with_defaults)


def _to_json_value(value: object, depth: int) -> Value:
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, float):
        return value if value == value else "nan"
    if depth < MAX_NESTING and isinstance(value, (base.Base, Mapping)):
        return dict(iter_parameters(value))
    if depth < MAX_NESTING and isinstance(value, (list, tuple, set, frozenset)):
        items = [_to_json_value(item, depth + 1) for item in value]
        return items if isinstance(value, (list, tuple)) else sorted(items, key=repr)
    # The repr of any other object may contain a memory address or a secret.
    return getattr(value, "__qualname__", type(value).__qualname__)
