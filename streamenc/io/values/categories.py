"""Normalization of untyped text, so that `35000.0` and `TRUE` equal the Python values."""

import functools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable

import pyarrow as pa
import pyarrow.compute as pc

from streamenc.core.categories import format_category
from streamenc.core.types import Row
from streamenc.io.values.numbers import SPREADSHEET_ERROR_PATTERN, fits_in_float

# An integer with a leading zero, or with more digits than a float preserves, is an identifier.
_INTEGER = r"[1-9]\d{0,15}"
_NUMBER = rf"[+-]?((0|{_INTEGER})(\.\d*)?|\.\d+)(e[+-]?\d{{1,3}})?"
_LITERAL = rf"(?i)^( *{_NUMBER} *|true|false)$"
# Python formats these numbers identically, apart from trailing zeros in the fraction.
_CANONICAL_NUMBER = rf"^(0|-?{_INTEGER}(\.\d*)?|-?0\.0{{0,3}}[1-9]\d*)$"


class CategoryNormalizer:
    """Normalizes each numeric or boolean literal, independently of the other values in its column.

    A known category is never changed. `list_known` returns these as rows with the keys "field" and
    "category". It may be slow, so it is called at most once, and only when needed.

    Attributes:
        numeric_columns: The columns in which a spreadsheet error, such as `#N/A`, is missing.
    """

    def __init__(self, list_known: Callable[[], Iterable[Row]]) -> None:
        self.numeric_columns: set[str] = set()
        self._list_known = list_known

    def normalize_array(self, name: str, texts: pa.Array) -> pa.Array:
        """Return the categories of column `name`, or `texts` itself if no value changes."""
        if name in self.numeric_columns and pc.starts_with(texts, "#").true_count:
            texts = self._clear_spreadsheet_errors(name, texts)
        is_literal = pc.invert(pc.ascii_is_decimal(texts))
        if is_literal.true_count:
            is_literal = pc.and_(is_literal, pc.match_substring_regex(texts, _LITERAL))
        if not is_literal.true_count:
            return texts
        literals = texts.filter(is_literal)
        normalized = _normalize_literals(literals)
        if normalized.equals(literals):
            return texts
        if preserved := self._preserved_literals.get(name):
            is_preserved = [text in preserved for text in literals.tolist()]
            normalized = pc.if_else(is_preserved, literals, normalized)
        return pc.replace_with_mask(texts, is_literal, normalized)

    def _clear_spreadsheet_errors(self, name: str, texts: pa.Array) -> pa.Array:
        errors = texts.filter(pc.match_substring_regex(texts, SPREADSHEET_ERROR_PATTERN)).unique()
        unknown_errors = set(errors.tolist()) - self.known_categories.get(name, set())
        return pc.if_else(pc.is_in(texts, pa.array(unknown_errors, pa.string())), "", texts)

    def normalize_dictionary(self, name: str, column: pa.DictionaryArray) -> pa.DictionaryArray:
        texts = column.dictionary
        categories = self.normalize_array(name, texts)
        if categories is texts:
            return column
        return categories.dictionary_encode().take(column.indices)

    @functools.cached_property
    def known_categories(self) -> dict[str, set[str]]:
        """The known categories by column name."""
        categories = defaultdict(set)
        for row in self._list_known():
            field, category = str(row["field"]), str(row["category"])
            categories[field].add(category)
            if "*" in field or "::" in field:  # a cross, or a name with an escaped colon
                for name, part in zip(_split_cross(field), _split_cross(category), strict=False):
                    categories[name.replace("::", ":")].add(part)
        return dict(categories)

    @functools.cached_property
    def _preserved_literals(self) -> dict[str, set[str]]:
        """The known categories that normalization would change, by column name."""
        preserved = {}
        for name, categories in self.known_categories.items():
            texts = pa.array([text for text in categories if text.isascii()], pa.string())
            literals = texts.filter(pc.match_substring_regex(texts, _LITERAL))
            is_changed = pc.not_equal(literals, _normalize_literals(literals))
            preserved[name] = set(literals.filter(is_changed).tolist())
        return preserved


def _split_cross(text: str) -> list[str]:
    return re.split(r"(?<!\\)\*", text)


def _normalize_literals(literals: pa.Array) -> pa.Array:
    without_zeros = pc.ascii_rtrim(pc.ascii_rtrim(literals, "0"), ".")
    trimmed = pc.if_else(pc.match_substring(literals, "."), without_zeros, literals)
    needs_parsing = pc.invert(pc.match_substring_regex(literals, _CANONICAL_NUMBER))
    parsed = pa.array(map(_normalize_literal, literals.filter(needs_parsing).tolist()), pa.string())
    return pc.replace_with_mask(trimmed, needs_parsing, parsed)


@functools.lru_cache(maxsize=1024)
def _normalize_literal(text: str) -> str:
    if text.isalpha():
        return text.capitalize()
    return format_category(float(text)) if fits_in_float(text) else text
