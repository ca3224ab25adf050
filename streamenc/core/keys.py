"""Keys: the parsed form of a field value, identified by a 64-bit code.

Equal categories have equal codes. The encodings are:

- An integer below 10**18 in magnitude, as a number or as text: `_INTEGER_OFFSET` plus its value.
- Up to eight ASCII characters: a leading 1 bit, then seven bits per character.
- Other text: Python's keyed string hash, with a collision probability of 2**-61 per pair.
- A cross: a hash of its parts' codes.
- The missing category: `_MISSING`.
- A collection, or a non-integer number whose text is not yet materialized: 0.

Codes differ between processes and are never stored.
"""

import datetime as dt
import itertools
import math
import re
from decimal import Decimal
from math import prod

import mmh3
import numpy as np

from streamenc.core.arrays import allocate_longs, as_floats
from streamenc.core.categories import compose_unicode, format_category, format_verbatim
from streamenc.core.errors import InputError
from streamenc.core.types import Value

KeyValue = str | int | float | tuple["KeyValue", ...]
"""The stored form of a key: its text or number or, for a cross, a tuple of those."""

MAX_ITEMS = 100_000
UNLIMITED_LENGTH = 2**62

_INTEGER_OFFSET = 3 * 2**61
_INTEGER_LIMIT = 10**18
_INTEGER_LOWER_BOUND, _INTEGER_UPPER_BOUND = -(10**18), 10**18  # the same, as Python objects
_HASHED_TEXT_BIT = 2**61
_MISSING = 1 - 2**63
_HASH_MULTIPLIER = 0x1E3779B97F4A7C15
_MASK_62_BITS = 2**62 - 1
_SEED = hash("streamenc")
_NAN = float("nan")
# Compiled, `_BITS` and `_FLOAT` reinterpret one shared word, and testing this flag is free.
_IS_COMPILED = not __file__.endswith((".py", ".pyc"))
_BITS = allocate_longs(1)
_FLOAT = as_floats(np.asarray(_BITS).view(np.float64))
_COLLECTION_TYPES = (list, tuple, set, frozenset, np.ndarray)
_FLOAT_TYPES = (float, np.floating, Decimal)
_CROSSED_PART = re.compile(r"((?:[^*\\]|\\.)*+)\*", re.DOTALL)
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)


class Key:
    """A reusable holder for one parsed value.

    Attributes:
        code: The 64-bit code; see the module docstring.
        number: The value of a non-integer number, or else NaN.
        text: The category's text. It is None for a number until `materialize_text`, because
            binning does not need it.
        items: The keys of a collection's distinct items, or None for a scalar.
        parts: The keys that a cross or a derived field consists of.
        parent: The key of the operator's parent field in the same record.
        operand: The key of a field that the operator aggregates but does not encode.
        max_length: Longer text is abbreviated.
        is_verbatim: Whether text is neither NFC-normalized nor abbreviated.
    """

    def __init__(self, max_length: int = UNLIMITED_LENGTH, is_verbatim: bool = False) -> None:
        self.max_length, self.is_verbatim = max_length, is_verbatim
        self.code, self.number, self.is_date = _MISSING, _NAN, False
        self.text: str | None = ""
        self.items: list[Key] | None = None
        self.parts: list[Key] = []
        self.parent: Key | None = None
        self.operand: Key | None = None

    def clone_empty(self) -> Key:
        return Key(self.max_length, self.is_verbatim)

    def read_value(self, value: Value) -> None:
        if type(value) is str:
            # `learn_one` often follows `transform_one` with the same string object.
            if value is not self.text or self.is_date or self.number == self.number:
                self.set_text(value)
        elif type(value) is int and _INTEGER_LOWER_BOUND < value < _INTEGER_UPPER_BOUND:
            self.set_code(encode_integer(value), _NAN)
        elif type(value) is float:
            self.set_number(value)
        elif value is None:
            self.set_text("")
        else:
            self._read_other(value)

    def _read_other(self, value: Value) -> None:
        if isinstance(value, np.ndarray) and value.ndim == 0:
            value = value[()]
        format_item = format_verbatim if self.is_verbatim else format_category
        if isinstance(value, _COLLECTION_TYPES):
            _check_item_count(len(value))
            texts = [format_item(item) for item in value]
            if isinstance(value, (set, frozenset)):
                texts.sort()  # set order differs between processes
            self.set_code(0, _NAN)
            self.items = [self._make_item(text) for text in dict.fromkeys(texts or [""])]
        else:
            text = format_item(value)
            self.set_text(text)
            if text and isinstance(value, _FLOAT_TYPES) and not is_integer_code(self.code):
                self.number = float(text)
            self.is_date = bool(text) and isinstance(value, (dt.date, np.datetime64))

    def _make_item(self, text: str) -> Key:
        item = self.clone_empty()
        item.set_text(text)
        return item

    def set_text(self, text: str) -> None:
        code = _encode_short_text(text)
        if not code:
            if not (self.is_verbatim or (text.isascii() and len(text) <= self.max_length)):
                text = abbreviate_text(compose_unicode(text), self.max_length)
            code = encode_text(text)
        self.code, self.number, self.is_date = code, _NAN, False
        self.text = text
        if self.items is not None:
            self.items = None

    def set_code(self, code: int, number: float) -> None:
        self.code, self.number, self.is_date = code, number, False
        if self.text is not None:
            self.text = None
        if self.items is not None:
            self.items = None

    def set_number(self, number: float) -> None:
        if number != number:
            self.set_code(_MISSING, _NAN)
            self.text = ""
        elif -_INTEGER_LIMIT < number < _INTEGER_LIMIT and number == (integer := int(number)):
            self.set_code(encode_integer(integer), _NAN)
        else:
            self.set_code(0, number)

    def set_numeric_key(self, number: float) -> None:
        """Set a number whose code comes from its float value rather than from its text."""
        self.set_number(number)
        self.code = self.code or float_to_ordinal(number)

    def copy_from(self, other: Key) -> None:
        self.code, self.number, self.is_date = other.code, other.number, other.is_date
        self.text, self.items = other.text, other.items

    def is_missing(self) -> bool:
        return self.code == _MISSING

    def materialize_text(self) -> None:
        """Compute the text and the code of a non-integer number."""
        if not self.code and self.items is None:
            number = self.number
            self.set_text(format_verbatim(number) if self.is_verbatim else format_category(number))
            self.number = number

    def combine_parts(self) -> None:
        """Set this key to the cross of its `parts`. Collections give their Cartesian product."""
        code = 0
        for part in self.parts:
            part.materialize_text()
            if part.items is not None:
                self.set_code(0, _NAN)
                self.items = _make_product_keys(self.parts)
                break
            code = combine_codes(code, part.code)
        else:
            self.set_code(code, _NAN)

    def get_value(self) -> KeyValue:
        if self.text is not None:
            return self.text
        if is_integer_code(self.code):
            return self.code - _INTEGER_OFFSET
        if self.number == self.number:
            return self.number
        return tuple([part.get_value() for part in self.parts])

    def get_items(self) -> list[Key]:
        return [self] if self.items is None else self.items


def _make_product_keys(parts: list[Key]) -> list[Key]:
    for part in parts:
        part.materialize_text()
    items_by_part = [part.get_items() for part in parts]
    _check_item_count(prod(map(len, items_by_part)))
    keys = []
    for combination in itertools.product(*items_by_part):
        key = Key()
        key.parts = list(combination)
        key.combine_parts()
        keys.append(key)
    return keys


def _check_item_count(count: int) -> None:
    if count > MAX_ITEMS:
        raise InputError(f"a value contains {count:,} categories; the limit is {MAX_ITEMS:,}")


def abbreviate_text(text: str, max_length: int) -> str:
    """Return `text` or, if it exceeds `max_length`, a prefix and a digest of the full text."""
    if len(text) <= max_length:
        return text
    digest = mmh3.hash_bytes(text.encode("utf-8", "surrogatepass")).hex()[:24]
    return f"{text[: max_length - 27]}...{digest}"


def is_integer_code(code: int) -> bool:
    return _INTEGER_OFFSET - _INTEGER_LIMIT < code < _INTEGER_OFFSET + _INTEGER_LIMIT


def encode_integer(integer: int) -> int:
    return _INTEGER_OFFSET + integer


def decode_integer(code: int) -> int:
    return code - _INTEGER_OFFSET


def encode_text(text: str) -> int:
    code = _encode_short_text(text) or _encode_integer_text(text)
    # Python hashes a string's bytes, which strings of different character widths can share.
    return code or (hash(text) ^ len(text)) & _MASK_62_BITS | _HASHED_TEXT_BIT


def _encode_short_text(text: str) -> int:
    """Return the code of up to eight ASCII characters, or 0 for any other text."""
    if len(text) > 8:
        return 0
    packed, bit_union = 1, 0
    for character in text:
        bit_union |= ord(character)
        packed = packed << 7 | ord(character)
    if bit_union >= 128:
        return 0
    if bit_union >= 64:  # not an integer: digits and "-" are below 64
        return packed
    return (_encode_integer_text(text) or packed) if text else _MISSING


def _encode_integer_text(text: str) -> int:
    """Return the code of the integer whose canonical text is `text`, or 0 if there is none."""
    if len(text) > 19:
        return 0
    integer, digits, sign = 0, 0, 1
    for character in text:
        if character == "-" and sign == 1 and not digits:
            sign = -1
        elif 48 <= ord(character) <= 57 and (integer or not digits) and digits < 18:
            integer, digits = 10 * integer + ord(character) - 48, digits + 1
        else:
            return 0
    return _INTEGER_OFFSET + sign * integer if integer or (digits and sign == 1) else 0


def float_to_ordinal(number: float) -> int:
    """Return a float's rank among all floats: an order-preserving integer from its bits."""
    if _IS_COMPILED:  # the GIL is held across both statements
        _FLOAT[0] = abs(number)
        bits = _BITS[0]
    else:
        bits = int(np.float64(abs(number)).view(np.int64))
    return bits if number >= 0 else -bits


def ordinal_to_float(ordinal: int) -> float:
    """Invert `float_to_ordinal`."""
    if _IS_COMPILED:
        _BITS[0] = abs(ordinal)
        number = _FLOAT[0]
    else:
        number = float(np.int64(abs(ordinal)).view(np.float64))
    return number if ordinal >= 0 else -number


def number_to_key_value(number: float) -> KeyValue:
    is_integer = -_INTEGER_LIMIT < number < _INTEGER_LIMIT and number == math.floor(number)
    return int(number) if is_integer else number


def combine_codes(first: int, second: int) -> int:
    """Hash an ordered pair of codes to a positive code."""
    code = (first + (second ^ _SEED) * _HASH_MULTIPLIER + (second >> 40)) & _MASK_62_BITS
    code = (code ^ code >> 31) * _HASH_MULTIPLIER & _MASK_62_BITS
    return (code ^ code >> 29) + 1


def encode_key_value(key_value: KeyValue) -> int:
    if type(key_value) is str:
        return encode_text(key_value)
    if type(key_value) is int:
        return encode_integer(key_value)
    if type(key_value) is float:
        return float_to_ordinal(key_value)
    assert isinstance(key_value, tuple)
    code = 0
    for part in key_value:
        code = combine_codes(code, encode_key_value(part))
    return code


def format_key(key_value: KeyValue) -> str:
    r"""Return a category's text. The parts of a cross are escaped and joined by `*`.

    >>> format_key(("a*b", 7)), split_cross_key(r"a\*b*7")
    ('a\\*b*7', ('a*b', '7'))
    """
    if type(key_value) is str:
        return key_value
    if type(key_value) is tuple:
        return "*".join([_escape_part(format_key(part)) for part in key_value])
    return str(key_value)


def split_cross_key(text: str) -> tuple[str, ...]:
    """Invert `format_key` for a cross."""
    if "\\" not in text:
        return tuple(text.split("*"))
    return tuple([_ESCAPE.sub(r"\1", part) for part in _CROSSED_PART.findall(text + "*")])


def _escape_part(text: str) -> str:
    for character in text:
        if character == "*" or character == "\\":
            return text.replace("\\", "\\\\").replace("*", "\\*")
    return text
