"""Unsupervised encodings of a category's code, which stay valid as new categories arrive."""

import functools
import math
import numbers
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import ClassVar

import numpy as np
from numpy.typing import DTypeLike

from streamenc.core.categories import format_category
from streamenc.core.errors import InputError, format_value
from streamenc.core.fields import FieldSet
from streamenc.core.keys import format_key
from streamenc.core.labels import LabelParser
from streamenc.core.names import FieldName
from streamenc.core.operator import Operator
from streamenc.core.stage import Stage
from streamenc.core.types import Parameters, Record, Value
from streamenc.encoders import validation
from streamenc.encoders.single import SingleEncoder
from streamenc.encoders.spec import Traits
from streamenc.encoders.validation import DEFAULT_MAX_CATEGORIES, Fields
from streamenc.operators import codings
from streamenc.operators.codes import CodeOperator, OneHotOperator

type Categories = Mapping[Value, Iterable[Value]] | Iterable[Value] | None
type OperatorFactory = Callable[[FieldName, list[str] | None, codings.Coding], Operator]


class CodeEncoder(SingleEncoder):
    """A subclass defines `_coding` and `_suffix`, in which `{}` stands for the column index."""

    _suffix: ClassVar[str]
    _dtype: DTypeLike = np.int64
    fields: Fields = None
    categories: Value
    max_categories: int | None = None
    unknown: str

    def __init__(
        self,
        fields: Fields = None,
        *,
        categories: Categories = None,
        max_categories: int | None = DEFAULT_MAX_CATEGORIES,
        unknown: str = "default",
        prefix: str | None = None,
        safe_names: bool = False,
        keep_rest: bool = False,
    ) -> None:
        self._initialize_from_parameters(locals())

    def _coding(self, name: FieldName) -> codings.Coding:
        return codings.Coding()

    def _get_coding_factory(self) -> Callable[[FieldName], codings.Coding]:
        return self._coding

    def _make_operator_factory(self, max_categories: int) -> OperatorFactory:
        naming, unknown, suffix = self._naming, self.unknown, self._suffix
        return lambda name, levels, coding: CodeOperator(
            name, naming, unknown, levels, max_categories, coding, suffix
        )

    def _build_stage(self) -> Stage:
        make_operator = self._make_operator_factory(
            validation.parse_max_categories(self.max_categories)
        )
        validation.validate_choice("unknown", self.unknown, "default", "nan", "error")
        names = validation.parse_field_names(self.fields)
        if isinstance(self.categories, Mapping):
            names = names or validation.parse_field_names(list(self.categories)) or []
            for name in self.categories.keys() - names:
                raise ValueError(f"categories names {name!r}, which is not among the fields")
        elif names is None or self.categories is not None:
            validation.check_declared_size(names, self._get_levels("any") or (), "categories")
        declared = [
            make_operator(name, self._get_levels(name), self._coding(name)) for name in names or ()
        ]
        # Discovered fields share one list of levels, so the factory does not reference `self`.
        shared = {} if names else {"levels": self._get_levels("any"), "coding": self._coding("any")}
        fields = FieldSet(functools.partial(make_operator, **shared), declared, names is None)
        return Stage(fields, LabelParser(), learns_first=True)

    def _get_parameter_traits(self) -> Traits:
        names = list(self._plan.stages[0].fields.registered) or ["any"]
        return {
            "dtype": np.dtype(self._dtype),
            "is_dense": "{}" not in self._suffix,
            "numbers_by_arrival": any(self._get_levels(name) is None for name in names),
        }

    def _get_levels(self, name: FieldName) -> list[str] | None:
        """Return the declared levels of a field, if any. A single list applies to every field."""
        declared = (
            self.categories.get(name) if isinstance(self.categories, dict) else self.categories
        )
        if declared is None:
            return None
        levels = _format_levels(list(declared)) if isinstance(declared, (list, tuple, dict)) else []
        if not levels or len(set(levels)) != len(levels):
            raise ValueError(
                f"categories of {name!r} must list distinct levels: {format_value(declared)}"
            )
        return levels


def _format_levels(declared: list[Value]) -> list[str]:
    """Format levels as text. One that differs only in Unicode normalization keeps its index."""
    seen, levels = {level for level in declared if isinstance(level, str)}, []
    for level in declared:
        text = format_category(level)
        is_alias = isinstance(level, str) and not level.isascii() and text in seen
        levels.append(level if is_alias else text)
        seen.add(text)
    return levels


class OneHotEncoder(CodeEncoder):
    """One-hot encoding: an indicator named `field=category`.

    `zeros=True` adds a 0 for each other level. `drop_first=True` omits each field's first level.

    >>> encoder = OneHotEncoder("city")
    >>> encoder.learn_transform_one({"city": "Oslo"}), encoder.transform_one({"city": "Lima"})
    ({'city=Oslo': 1}, {})
    """

    _suffix = "={}"
    _class_traits: ClassVar[Traits] = {"is_sparse": True}
    _dtype = np.int8
    drop_first: bool
    zeros: bool

    def __init__(
        self,
        fields: Fields = None,
        *,
        drop_first: bool = False,
        zeros: bool = False,
        categories: Categories = None,
        max_categories: int | None = DEFAULT_MAX_CATEGORIES,
        unknown: str = "default",
        prefix: str | None = None,
        safe_names: bool = False,
        keep_rest: bool = False,
    ) -> None:
        self._initialize_from_parameters(locals())

    def _make_operator_factory(self, max_categories: int) -> OperatorFactory:
        naming, unknown, drop_first, zeros = self._naming, self.unknown, self.drop_first, self.zeros
        return lambda name, levels, coding: OneHotOperator(
            name, naming, unknown, levels, max_categories, drop_first, zeros
        )


class LabelEncoder(CodeEncoder):
    """Integer codes 1, 2, … in order of arrival, and 0 for an unseen category.

    The output is named `field:label`.

    >>> encoder = LabelEncoder("city")
    >>> [encoder.learn_transform_one({"city": city}) for city in ("Oslo", "Rome", "Oslo")]
    [{'city:label': 1}, {'city:label': 2}, {'city:label': 1}]
    >>> encoder.inverse_transform_one({"city:label": 2})
    {'city': 'Rome'}
    """

    _suffix = "label"

    def inverse_transform_one(self, x: Record) -> Record:
        """Decode the codes in a record into categories.

        Args:
            x: A record such as `transform_one` returns.

        Returns:
            Each field's category as text, or None for an unseen one. Other names are unchanged.

        Raises:
            InputError: No category has one of the codes.
        """
        decoded = {}
        with self.lock:
            operators = {
                operator.outputs.get_name(0): operator
                for operator in self._plan.stages[0].fields.get_stored_operators()
                if isinstance(operator, CodeOperator)
            }
            for name, code in x.items():
                if name not in operators:
                    decoded[name] = code
                    continue
                field_name, keys = operators[name].name, operators[name].index.keys
                if code == code and not (
                    isinstance(code, numbers.Real) and code in range(len(keys) + 1)
                ):
                    raise InputError(
                        f"field {field_name!r}: no category has the code {format_value(code)}"
                    )
                decoded[field_name] = format_key(keys[int(code) - 1]) if code > 0 else None
        return decoded


class OrdinalEncoder(CodeEncoder):
    """Ranks 1, 2, … in a declared order, or declared numbers. Any other category is 0.

    The output is named `field:rank`.

    >>> encoder = OrdinalEncoder({"size": ["S", "M", "L"], "grade": {"A": 4.0, "B": 3.3}})
    >>> encoder.transform_one({"size": "M", "grade": "B"})
    {'size:rank': 2, 'grade:rank': 3.3}
    """

    _suffix = "rank"

    def __init__(
        self,
        categories: Mapping[Value, Iterable[Value]],
        *,
        unknown: str = "default",
        prefix: str | None = None,
        safe_names: bool = False,
        keep_rest: bool = False,
    ) -> None:
        if not isinstance(categories, Mapping) or None in map(categories.get, categories):
            raise ValueError(
                f"categories must map each field to its order, not {format_value(categories)}"
            )
        self._initialize_from_parameters(locals())

    @classmethod
    def _unit_test_params(cls) -> Iterator[Parameters]:
        yield {"categories": {"ordinal_date": [736389, 736390]}}

    def _coding(self, name: FieldName) -> codings.Coding:
        ranks = self.categories[name]
        if not isinstance(ranks, dict):
            return codings.Coding()
        if not all(
            isinstance(rank, numbers.Real) and math.isfinite(rank) for rank in ranks.values()
        ):
            raise ValueError(f"the ranks of {name!r} must be finite numbers: {format_value(ranks)}")
        self._dtype = np.float64
        return codings.LookupCoding([[rank] for rank in ranks.values()])


class BinaryEncoder(CodeEncoder):
    """The bits of the label code, least significant first, so new bits change no encoding.

    Outputs are named `field:bit0`, `field:bit1` and so on.

    >>> encoder = BinaryEncoder("city")
    >>> [encoder.learn_transform_one({"city": city}) for city in ("Oslo", "Rome")]
    [{'city:bit0': 1}, {'city:bit0': 0, 'city:bit1': 1}]
    """

    _suffix = "bit{}"
    _dtype = np.int8

    def _coding(self, name: FieldName) -> codings.Coding:
        return codings.Bits(2)


class GrayEncoder(CodeEncoder):
    """The Gray code of the label code, least significant bit first.

    Adjacent levels differ in one bit. Outputs are named `field:gray0`, `field:gray1` and so on.

    >>> GrayEncoder(categories={"size": ["S", "M", "L"]}).transform_one({"size": "M"})
    {'size:gray0': 1, 'size:gray1': 1}
    """

    _suffix = "gray{}"
    _dtype = np.int8

    def _coding(self, name: FieldName) -> codings.Coding:
        return codings.Gray(2)


class BaseNEncoder(CodeEncoder):
    """The digits of the label code in any base, least significant first.

    Outputs are named `field:digit0`, `field:digit1` and so on.

    >>> BaseNEncoder("day", base=3, categories=range(1, 8)).transform_one({"day": 5})
    {'day:digit0': 2, 'day:digit1': 1}
    """

    _suffix = "digit{}"
    base: int

    def __init__(
        self,
        fields: Fields = None,
        *,
        base: int = 2,
        categories: Categories = None,
        max_categories: int | None = DEFAULT_MAX_CATEGORIES,
        unknown: str = "default",
        prefix: str | None = None,
        safe_names: bool = False,
        keep_rest: bool = False,
    ) -> None:
        self._dtype = (
            np.int8 if validation.validate_integer("base", base, 2, 2**30) <= 128 else np.int64
        )
        self._initialize_from_parameters(locals())

    def _coding(self, name: FieldName) -> codings.Coding:
        return codings.Digits(self.base)
