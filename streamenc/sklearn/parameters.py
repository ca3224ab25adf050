"""The encoder protocol of the adapter, and encoder parameters under scikit-learn's flat names."""

import inspect
from collections.abc import Sequence
from typing import Protocol, Self

from streamenc.core.types import Data, Parameters, Value
from streamenc.encoders.spec import Spec


class Adaptable(Protocol):
    """An encoder or a union. Importing `Encoder` here would create an import cycle."""

    @property
    def spec(self) -> Spec: ...
    @property
    def parts(self) -> Sequence[Adaptable]: ...
    def clone(
        self, new_params: Parameters | None = None, include_attributes: bool = False
    ) -> Self: ...
    def learn_many(self, X: Data, y: Data = None, w: Data = None) -> None: ...
    def feature_names(self) -> list[Value]: ...
    def encode_matrix(
        self,
        X: Data,
        y: Data = None,
        w: Data = None,
        *,
        order: Data = None,
        sparse: bool = True,
        check_order: bool = True,
    ) -> Data: ...


def get_parameters(encoder: Adaptable) -> Parameters:
    """Return the parameters by name. In a union, names have a prefix: `WoEEncoder__smoothing`."""
    members = getattr(encoder, "transformers", {"": encoder})
    return {
        f"{member}__{name}".removeprefix("__"): getattr(part, name)
        for member, part in members.items()
        if part in encoder.parts
        for name in inspect.signature(type(part)).parameters
    }


def clone_with_parameters(
    encoder: Adaptable, changes: Parameters, keep_state: bool = False
) -> Adaptable:
    """Return a clone with `changes` applied, which are named as by `get_parameters`."""
    nested: Parameters = {}
    for path, value in changes.items():
        member, _, name = path.rpartition("__")
        (nested.setdefault(member, {}) if member else nested)[name] = value
    return encoder.clone(nested, keep_state)
