"""Feature hashing: any value maps to one of 2**bits slots, and no vocabulary is stored."""

import functools
import math
from collections.abc import Callable, Iterable
from typing import ClassVar, Self

from river import base

from streamenc.core.categories import format_verbatim
from streamenc.core.errors import format_value
from streamenc.core.fields import FieldSet
from streamenc.core.labels import LabelParser
from streamenc.core.names import FieldName, InputName
from streamenc.core.operator import Operator
from streamenc.core.stage import Stage
from streamenc.core.types import Parameters, Value
from streamenc.encoders import validation
from streamenc.encoders.single import SingleEncoder
from streamenc.encoders.spec import Traits
from streamenc.encoders.validation import Fields
from streamenc.operators.hashing import HashedColumns, HashingOperator
from streamenc.operators.idf import IdfStage, IdfTextOperator
from streamenc.operators.text import TextOperator
from streamenc.operators.tokens import normalize_text, to_word_shapes

MAX_BITS = 31
MAX_IDF_BITS = 26
MAX_NGRAM = 16
MAX_TEXT_FIELDS = 1000
# The parameters that do not affect which slots a text hashes to.
_STATE_INDEPENDENT_PARAMETERS = {"binary", "norm", "signed", "prefix", "safe_names", "keep_rest"}


def _build_stateless_stage(
    make_operator: Callable[[FieldName], Operator], names: list[FieldName] | None
) -> Stage:
    declared = list(map(make_operator, names or ()))
    return Stage(
        FieldSet(make_operator, declared, names is None, stores_operators=False),
        LabelParser(),
        is_stateless=True,
    )


class _Hasher(SingleEncoder):
    _class_traits: ClassVar[Traits] = {"is_sparse": True}
    bits: int
    seed: int
    signed: bool
    _columns: HashedColumns

    def _make_columns(self, is_integer: bool = True) -> HashedColumns:
        bits = validation.validate_integer("bits", self.bits, 1, MAX_BITS)
        seed = validation.validate_integer("seed", self.seed, 0, 2**32 - 1)
        prefix = None if self.prefix is None else self._naming("")
        self._columns = HashedColumns(bits, seed, self.signed, prefix, is_integer)
        return self._columns

    def collision_rate(self, vocabulary_size: int) -> float:
        """Return the expected fraction of distinct values that share a slot with another.

        Args:
            vocabulary_size: The number of distinct values.

        Raises:
            ValueError: `vocabulary_size` is negative or not a number.
        """
        size = validation.validate_number("vocabulary_size", vocabulary_size, 0, 1e30)
        other_count = max(size - 1, 0)
        return -math.expm1(other_count * math.log1p(-(2.0**-self.bits)))


class HashingEncoder(_Hasher):
    """Adds 1 at slot `abs(murmur3("field=category", seed)) % 2**bits`, as scikit-learn does.

    Outputs are named by their slot indices. `prefix="h"` names them "h0", "h1", ….

    >>> HashingEncoder(bits=10).transform_one({"city": "Oslo"})
    {...: 1}
    """

    def __init__(
        self,
        fields: Fields = None,
        bits: int = 20,
        *,
        seed: int = 0,
        signed: bool = False,
        prefix: str | None = None,
        safe_names: bool = False,
        keep_rest: bool = False,
    ) -> None:
        self._initialize_from_parameters(locals())

    def _build_stage(self) -> Stage:
        make_operator = functools.partial(HashingOperator, slots=self._make_columns())
        return _build_stateless_stage(make_operator, validation.parse_field_names(self.fields))

    def slot(self, field: str | int, value: Value) -> str | int:
        """Return the name of the output that a category hashes to.

        Args:
            field: The field's name.
            value: The category.

        Raises:
            InputError: The value has no stable text.
        """
        digest = self._columns.hash_text(f"{field}={format_verbatim(value)}")
        return self._columns.get_name(self._columns.get_column(digest))


class TextHasher(_Hasher):
    """Hashes the tokens of a string, or of a record's `field`. Several fields hash separately.

    Outputs are named by their slot indices, after any `prefix`. With `idf` it learns document
    frequencies, and a text is encoded before it is learned.

    >>> hasher = TextHasher(binary=False)
    >>> hasher.transform_one("Free, FREE!") == {hasher.slot("free"): 2, hasher.slot("!"): 1}
    True
    """

    _class_traits: ClassVar[Traits] = {"is_sparse": True, "takes_text": True}
    field: Fields
    tokenizer: Callable[[str], Iterable[Value]] | None
    ngram_range: tuple[int, int] | None
    char_ngram_range: tuple[int, int] | None
    shapes: bool
    binary: bool
    idf: bool
    norm: str | None

    def __init__(
        self,
        field: Fields = None,
        bits: int = 20,
        *,
        binary: bool = True,
        idf: bool = False,
        norm: str | None = None,
        ngram_range: tuple[int, int] | None = (1, 1),
        char_ngram_range: tuple[int, int] | None = None,
        shapes: bool = False,
        tokenizer: Callable[[str], Iterable[Value]] | None = None,
        seed: int = 0,
        signed: bool = False,
        prefix: str | None = None,
        safe_names: bool = False,
        keep_rest: bool = False,
    ) -> None:
        self._initialize_from_parameters(locals())

    def _more_tags(self) -> set[str]:
        return {base.tags.TEXT_INPUT}

    def _build_stage(self) -> Stage:
        declared_names = validation.parse_field_names(self.field)
        self._field_names = validation.parse_input_names("field", self.field) or ["text"]
        validation.validate_integer(
            "the number of text fields", len(self._field_names), 1, MAX_TEXT_FIELDS
        )
        if self.tokenizer is not None and (self.shapes or not callable(self.tokenizer)):
            raise ValueError(
                "tokenizer must be callable, and requires shapes=False; "
                f"got {format_value(self.tokenizer)} with shapes={self.shapes}"
            )
        if self.ngram_range is None and self.char_ngram_range is None:
            raise ValueError("ngram_range and char_ngram_range cannot both be None")
        if self.idf:
            validation.validate_integer("with idf, bits", self.bits, 1, MAX_IDF_BITS)
        is_normalized = validation.validate_choice("norm", self.norm, None, "l2") == "l2"
        make_operator = functools.partial(
            IdfTextOperator if self.idf else TextOperator,
            slots=self._make_columns(is_integer=not (is_normalized or self.idf)),
            is_apart=len(self._field_names) > 1,
            tokenizer=self.tokenizer,
            word_range=_parse_ngram_range("ngram_range", self.ngram_range),
            character_range=_parse_ngram_range("char_ngram_range", self.char_ngram_range),
            shapes=self.shapes,
            binary=self.binary,
            l2=is_normalized,
        )
        if not self.idf:
            return _build_stateless_stage(make_operator, declared_names)
        declared: list[Operator] = list(map(make_operator, declared_names or ()))
        return IdfStage(FieldSet(make_operator, declared, not declared_names), self._columns)

    def _get_parameter_traits(self) -> Traits:
        return {"encodes_first": self.idf}

    def clone(self, new_params: Parameters | None = None, include_attributes: bool = False) -> Self:
        if self.idf and include_attributes and new_params:
            changed = set(self._diff_parameters(self.clone(new_params)))
            for name in sorted(changed - _STATE_INDEPENDENT_PARAMETERS):
                raise ValueError(f"the learned state is incompatible with another {name}")
        return super().clone(new_params, include_attributes)

    def _get_bare_name(self) -> InputName | None:
        return self._field_names[0] if len(self._field_names) == 1 else None

    def slot(self, word: str, field: str | int | None = None) -> str | int:
        """Return the name of the output that a token hashes to.

        Args:
            word: One token.
            field: The field that contains it, if there are several.

        Raises:
            ValueError: There are several fields, and `field` is not one of them.
        """
        if len(self._field_names) > 1:
            validation.validate_choice("field", field, *self._field_names)
        if self.tokenizer is None:
            word = to_word_shapes(word) if self.shapes else normalize_text(word)
        token = f"{field}={word}" if len(self._field_names) > 1 else word
        return self._columns.get_name(self._columns.get_column(self._columns.hash_text(token)))


def _parse_ngram_range(name: str, value: object) -> tuple[int, int]:
    if value is None:
        return 0, 0
    if not isinstance(value, (tuple, list)) or len(value) != 2:
        raise ValueError(f"{name} must be a pair such as (1, 2), not {format_value(value)}")
    min_length = validation.validate_integer(name, value[0], 1, MAX_NGRAM)
    return min_length, validation.validate_integer(name, value[1], min_length, MAX_NGRAM)
