"""Canonical text of values. Two values are one category if their texts are equal.

The text of a missing value is the empty string.
"""

import datetime as dt
import enum
import ipaddress
import math
import pathlib
import unicodedata
import uuid
from decimal import Decimal

import numpy as np

from streamenc.core.errors import InputError, format_value
from streamenc.core.types import Value

MAX_DIGITS = 10_000

# NFC normalization is quadratic in a run of combining marks, so longer texts skip it.
_MAX_NORMALIZED_LENGTH = 1000
_STABLE_STR_TYPES = (uuid.UUID, pathlib.PurePath, ipaddress.IPv4Address, ipaddress.IPv6Address)
_INTEGER_LIMIT = 10**MAX_DIGITS


def format_category(value: Value) -> str:
    """Return the canonical text of a value.

    >>> [format_category(value) for value in (7, 7.0, "007", True, None, np.float32(0.1))]
    ['7', '7', '007', 'True', '', '0.1']
    """
    if type(value) is str:
        return compose_unicode(value)
    if isinstance(value, (np.float32, np.float16)) and not float(value).is_integer():
        value = float(str(value))
    text = format_verbatim(value)
    if isinstance(value, float) and len(text) > 9 and (math.frexp(value)[0] * 2**24).is_integer():
        # A float32 that was widened to float64 has spurious trailing digits.
        float32_text = repr(float(str(np.float32(value)))) if abs(value) < 2**23 else text
        return float32_text if len(text) - len(float32_text) >= 5 and float(float32_text) else text
    return compose_unicode(text)


def compose_unicode(text: str) -> str:
    """Return `text` in Unicode normalization form C (NFC)."""
    if text.isascii() or len(text) > _MAX_NORMALIZED_LENGTH:
        return text
    return unicodedata.normalize("NFC", text)


def format_verbatim(value: Value) -> str:
    """Return the text that hashers use: no NFC normalization, and no float32 shortening."""
    if type(value) is str:
        return value
    if type(value) is int:
        if abs(value) >= _INTEGER_LIMIT:
            raise InputError(f"a number has more than {MAX_DIGITS:,} digits")
        # `str(int)` is subject to `sys.set_int_max_str_digits`, and `str(Decimal)` is not.
        return str(value if value.bit_length() < 64 else Decimal(value))
    if value is None:
        return ""
    if type(value) is float:
        number = value
        if number != number:
            return ""
        return format_verbatim(int(value)) if value.is_integer() else repr(value)
    if type(value) is bool:
        return "True" if value else "False"
    return _format_other(value)


def _format_decimal(value: Decimal) -> str:
    if value.is_nan():
        return ""
    if value.is_finite() and abs(value.adjusted()) >= MAX_DIGITS:
        raise InputError(f"a number has more than {MAX_DIGITS:,} digits")
    if value.is_finite() and value == value.to_integral_value():
        return format_verbatim(int(value))
    nearest = repr(float(value))
    return nearest if Decimal(nearest) == value else format(value, "f").rstrip("0")


def _format_numpy_time(value: Value) -> str:
    if np.isnat(value):
        return ""
    if type(value.item()) is not int:
        return format_verbatim(value.item())
    # `item` returns a plain integer for units finer than microseconds.
    microseconds = value.astype(f"{value.dtype.kind}8[us]")
    return format_verbatim(microseconds.item()) if microseconds == value else str(value)


def _format_other(value: Value) -> str:
    if isinstance(value, enum.Enum):
        return format_verbatim(value.value)
    if isinstance(value, str):
        return "".join([value, ""])  # a subclass may override `__str__`
    if isinstance(value, (np.datetime64, np.timedelta64)):
        return _format_numpy_time(value)
    if isinstance(value, (int, np.integer)):
        return format_verbatim(int(value))
    if isinstance(value, (float, np.floating)):
        return format_verbatim(float(value))
    if isinstance(value, np.bool_):
        return format_verbatim(bool(value))
    if isinstance(value, Decimal):
        return _format_decimal(value)
    if type(value).__name__ in ("NAType", "NaTType"):  # by name, to avoid importing pandas
        return ""
    if isinstance(value, (dt.date, dt.time)):
        return value.isoformat()
    if isinstance(value, dt.timedelta):
        return f"PT{format_verbatim(value.total_seconds())}S"
    if type(value).__name__ == "Interval":
        opening, closing = "[" if value.closed_left else "(", "]" if value.closed_right else ")"
        return f"{opening}{format_verbatim(value.left)}, {format_verbatim(value.right)}{closing}"
    if isinstance(value, _STABLE_STR_TYPES) or type(value).__name__ == "Period":
        return str(value)
    if isinstance(value, bytes):
        return value.decode("utf-8", "surrogateescape")
    type_name = type(value).__name__
    raise InputError(f"{format_value(value)} is a {type_name}, which has no stable text")
