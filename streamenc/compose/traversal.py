"""Traversal of river pipelines and unions. No other module reads their `steps` or `transformers`.

A *composite* is a pipeline, a union or a product. Any other estimator is a *leaf*.
"""

from collections.abc import Callable, Iterable, Iterator

lazy from river import compose

from streamenc.core.types import Estimator


def is_pipeline(estimator: Estimator) -> bool:
    return isinstance(estimator, compose.Pipeline)


def is_union(estimator: Estimator) -> bool:
    """Return whether it merges its members' outputs. river's product, a subclass, does not."""
    return isinstance(estimator, compose.TransformerUnion) and not isinstance(
        estimator, compose.TransformerProduct
    )


def get_named_children(estimator: Estimator) -> dict[str, Estimator]:
    """Return the steps or members of a composite by name, or nothing for a leaf."""
    if isinstance(estimator, compose.Pipeline):
        return dict(estimator.steps)
    return dict(estimator.transformers) if isinstance(estimator, compose.TransformerUnion) else {}


def get_children(estimator: Estimator) -> list[Estimator]:
    return list(get_named_children(estimator).values())


def replace_children(composite: Estimator, children: Iterable[Estimator]) -> Estimator:
    """Return a new composite of the same class, with `children` under the same names."""
    return type(composite)(*zip(get_named_children(composite), children, strict=True))


def flatten_pipeline(estimator: Estimator) -> list[Estimator]:
    """Return the steps of nested pipelines in order. Any other estimator is its own only step."""
    if not is_pipeline(estimator):
        return [estimator]
    return [step for child in get_children(estimator) for step in flatten_pipeline(child)]


def iter_leaves(estimator: Estimator, first_only: bool = False) -> Iterator[Estimator]:
    """Yield the leaves in order or, with `first_only`, those that receive the raw record."""
    children = get_children(estimator)
    if not children:
        yield estimator
    for child in children[:1] if first_only and is_pipeline(estimator) else children:
        yield from iter_leaves(child, first_only)


def fold_estimator[T](
    estimator: Estimator,
    visit_leaf: Callable[[Estimator], T],
    combine_steps: Callable[[list[T]], T],
    combine_members: Callable[[list[T]], T],
    is_leaf: Callable[[Estimator], bool] = lambda estimator: False,
) -> T:
    """Reduce an estimator tree to one value, visiting the leaves in order.

    Args:
        estimator: The root of the tree.
        visit_leaf: Returns the value of a leaf. A product is a leaf here.
        combine_steps: Combines the values of a pipeline's steps.
        combine_members: Combines the values of a union's members.
        is_leaf: Selects composites that are passed whole to `visit_leaf`.
    """
    if is_leaf(estimator) or not (is_pipeline(estimator) or is_union(estimator)):
        return visit_leaf(estimator)
    values = [
        fold_estimator(child, visit_leaf, combine_steps, combine_members, is_leaf)
        for child in get_children(estimator)
    ]
    return combine_steps(values) if is_pipeline(estimator) else combine_members(values)
