"""The columns of a history that describe its events, and so are not encoded unless named."""

from collections.abc import Collection
from typing import NamedTuple

lazy from river import compose

from streamenc.core.types import Estimator, Record, Value


class HiddenFields(NamedTuple):
    """The fields that are removed from each record before the first step.

    Attributes:
        metadata: The time and the id. A river step that reads them still receives them.
        labels: The fields that reveal the label. No step receives them.
    """

    metadata: tuple[Value, ...] = ()
    labels: tuple[Value, ...] = ()

    def split_record(self, x: Record) -> tuple[Record, Record]:
        """Return the visible fields of `x`, and its metadata."""
        visible = dict(x)
        for name in self.labels:
            visible.pop(name, None)
        return visible, {name: visible.pop(name) for name in self.metadata if name in visible}


def has_user_code(estimator: Estimator) -> bool:
    """Return whether a step is a function or a custom class, and so may read any field."""
    is_builtin = type(estimator).__module__.partition(".")[0] == "river"
    return not is_builtin or isinstance(estimator, compose.FuncTransformer)


def find_named_fields(estimator: Estimator, names: Collection[Value]) -> list[Value]:
    """Return those of `names` that one of river's own steps has as a parameter."""
    values: list[Value] = []
    for attribute in "on", "by", "keys", "mapping":
        value = getattr(estimator, attribute, None)
        values += value if isinstance(value, list | tuple | set | dict) else [value]
    return [name for name in names if name in values]
