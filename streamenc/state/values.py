"""Converts parameters and record values to JSON values, and back."""

import datetime as dt
import re
from collections.abc import Mapping
from decimal import Decimal

import numpy as np

from streamenc.core.categories import format_category
from streamenc.core.errors import InputError, format_value
from streamenc.core.formulas import Sigmoid
from streamenc.core.types import Value

_ISO_TO_MICROSECONDS = re.compile(r"\d{4}-\d\d-\d\d(T[\d:]{8}(\.\d{6})?([+-][\d:]+)?)?")


def to_plain(value: Value) -> Value:
    """Return the JSON form of a value. One with no such form is saved as its category text."""
    if value is None or type(value) in (bool, float, str):
        return value
    if type(value) is int and abs(value) < 10**100:
        return value
    if isinstance(value, (np.bool_, np.number)) and not isinstance(value, np.timedelta64):
        return to_plain(value.item())
    if isinstance(value, (list, np.ndarray)):
        return [to_plain(item) for item in value]
    if isinstance(value, (set, frozenset)):
        return [to_plain(item) for item in sorted(value, key=format_category)]
    if isinstance(value, tuple):
        return {"tuple": [to_plain(item) for item in value]}
    if isinstance(value, Mapping):
        return {"pairs": [[to_plain(key), to_plain(item)] for key, item in value.items()]}
    if isinstance(value, dt.timedelta):
        return {"seconds": value.total_seconds()}
    if isinstance(value, (dt.date, np.datetime64)) and _ISO_TO_MICROSECONDS.fullmatch(
        format_category(value)
    ):
        return {"time": format_category(value)}
    if isinstance(value, Decimal):
        return {"decimal": str(value)}
    if isinstance(value, Sigmoid):
        return {"sigmoid": [float(value.k), float(value.midpoint)]}
    if callable(value):
        raise InputError(
            f"{format_value(value)} is code, and a state file holds only data; "
            "pickle this encoder instead"
        )
    return format_category(value)


def from_plain(value: Value) -> Value:
    """Invert `to_plain`."""
    match value:
        case list():
            return [from_plain(item) for item in value]
        case {"tuple": items}:
            return tuple(from_plain(items))
        case {"pairs": pairs}:
            return dict(from_plain(pairs))
        case {"seconds": seconds}:
            return dt.timedelta(seconds=seconds)
        case {"time": text}:
            return (dt.datetime if "T" in text else dt.date).fromisoformat(text)
        case {"decimal": text}:
            return Decimal(text)
        case {"sigmoid": [k, midpoint]}:
            return Sigmoid(k, midpoint)
    return value
