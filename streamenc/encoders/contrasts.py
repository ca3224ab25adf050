"""Contrast codings, which have about one column per level."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from streamenc.core.names import FieldName
from streamenc.core.types import Parameters
from streamenc.encoders.codes import Categories, CodeEncoder
from streamenc.encoders.validation import Fields
from streamenc.operators import codings


class HelmertEncoder(CodeEncoder):
    """Helmert contrasts: compares each level with the mean of the preceding levels.

    For level `i` from 0, column `j` is -1 if `i ≤ j`, `j + 1` if `i = j + 1`, and otherwise 0.

    Outputs are named `field:helmert0`, `field:helmert1` and so on.

    >>> HelmertEncoder(categories={"size": ["S", "M", "L"]}).transform_one({"size": "M"})
    {'size:helmert0': 1, 'size:helmert1': -1}
    """

    _suffix = "helmert{}"
    _dtype = np.int32

    def __init__(
        self,
        fields: Fields = None,
        *,
        categories: Categories = None,
        max_categories: int | None = 64,
        unknown: str = "default",
        prefix: str | None = None,
        safe_names: bool = False,
        keep_rest: bool = False,
    ) -> None:
        self._initialize_from_parameters(locals())

    def _coding(self, name: FieldName) -> codings.Coding:
        return codings.Helmert()


class DeclaredLevelsEncoder(CodeEncoder):
    """A coding that depends on the number of levels, so `categories` must declare them."""

    _max_levels: ClassVar[int] = 10_000

    def __init__(
        self,
        fields: Fields = None,
        *,
        categories: Categories = None,
        unknown: str = "default",
        prefix: str | None = None,
        safe_names: bool = False,
        keep_rest: bool = False,
    ) -> None:
        self._initialize_from_parameters(locals())

    @classmethod
    def _unit_test_params(cls) -> Iterator[Parameters]:
        yield {"categories": {"ordinal_date": [736389, 736390, 736391]}}

    def _get_levels(self, name: FieldName) -> list[str]:
        levels = super()._get_levels(name)
        if levels is None or len(levels) > self._max_levels:
            raise ValueError(
                f"{type(self).__name__} needs categories=, with up to {self._max_levels:,} levels "
                "for each field, because its columns depend on all the levels and their order"
            )
        return levels


class ThermometerEncoder(DeclaredLevelsEncoder):
    """Thermometer (unary) coding: a 1 for the level and for each lower level.

    Outputs are named `field:thermometer0`, `field:thermometer1` and so on.

    >>> ThermometerEncoder(categories={"size": ["S", "M", "L"]}).transform_one({"size": "M"})
    {'size:thermometer0': 1, 'size:thermometer1': 1, 'size:thermometer2': 0}
    """

    _suffix = "thermometer{}"
    _dtype = np.int8

    def _coding(self, name: FieldName) -> codings.Coding:
        return codings.Thermometer()


class SumEncoder(DeclaredLevelsEncoder):
    """Sum contrasts: compares each level with the grand mean. The last is -1 in every column.

    Outputs are named `field:sum0`, `field:sum1` and so on.

    >>> SumEncoder(categories={"size": ["S", "M", "L"]}).transform_one({"size": "L"})
    {'size:sum0': -1, 'size:sum1': -1}
    """

    _suffix = "sum{}"
    _dtype = np.int8

    def _coding(self, name: FieldName) -> codings.Coding:
        return codings.Deviation()


class BackwardDifferenceEncoder(DeclaredLevelsEncoder):
    """Backward difference contrasts: compares each level with the preceding level.

    Outputs are named `field:difference0`, `field:difference1` and so on.

    >>> BackwardDifferenceEncoder(categories={"size": ["S", "L"]}).transform_one({"size": "L"})
    {'size:difference0': 0.5}
    """

    _suffix = "difference{}"
    _dtype = np.float64

    def _coding(self, name: FieldName) -> codings.Coding:
        return codings.BackwardDifference()


class PolynomialEncoder(DeclaredLevelsEncoder):
    """Orthogonal polynomial contrasts: linear and higher trends over evenly spaced levels.

    Outputs are named `field:polynomial0`, `field:polynomial1` and so on.

    >>> PolynomialEncoder(categories={"size": ["S", "M", "L"]}).transform_one({"size": "L"})
    {'size:polynomial0': 0.7071..., 'size:polynomial1': 0.4082...}
    """

    _suffix = "polynomial{}"
    _dtype = np.float64
    _max_levels = 500

    def _coding(self, name: FieldName) -> codings.Coding:
        return codings.make_polynomial_coding(len(self._get_levels(name)))
