"""Parsing of timestamps and durations to seconds."""

import datetime as dt
import functools
import re
from decimal import Decimal

import numpy as np
from numpy.typing import NDArray

from streamenc.core.arrays import Floats, as_floats
from streamenc.core.categories import format_category
from streamenc.core.errors import InputError, format_value
from streamenc.core.types import Value

SECONDS_PER_UNIT = {"w": 604_800, "d": 86_400, "h": 3600, "m": 60, "s": 1}

_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_NAIVE_EPOCH = dt.datetime(1970, 1, 1)
_EARLIEST = (dt.datetime(1000, 1, 1) - _NAIVE_EPOCH).total_seconds()
_LATEST = (dt.datetime(3000, 1, 1) - _NAIVE_EPOCH).total_seconds()
# A narrower range for inferred units rejects YYYYMMDDhhmmss and the limits of int64.
_EARLIEST_SCALED = (dt.datetime(1900, 1, 1) - _NAIVE_EPOCH).total_seconds()
_LATEST_SCALED = (dt.datetime(2200, 1, 1) - _NAIVE_EPOCH).total_seconds()
_DURATION = re.compile(r"\s*([\d.]+(?:e[+-]?\d+)?)\s*([wdhms])\s*")
_DIRECTIVE = re.compile(r"%[-_0^#]*[0-9]*[OE]?(.)")
_COMPACT_DATE = re.compile(
    r"(19|20|21)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(([01]\d|2[0-3])[0-5]\d)?"
)


def to_epoch_seconds(value: Value) -> float:
    """Convert a datetime, date, ISO 8601 string or epoch time to epoch seconds. Naive is UTC.

    A number too large for seconds is milliseconds, microseconds or nanoseconds, by magnitude.

    >>> to_epoch_seconds(1_700_000_000_500), to_epoch_seconds("2023-11-14T22:13:20.5")
    (1700000000.5, 1700000000.5)
    """
    try:
        seconds = _convert_to_seconds(value)
    except InputError:
        raise
    except (ValueError, OverflowError):  # fmt: skip
        if not format_category(value).strip():
            raise InputError("the time is missing") from None
        raise InputError(
            f"the time {format_value(value)} is not a datetime, an ISO 8601 string or an epoch time"
        ) from None
    if seconds != seconds:
        raise InputError("the time is missing")
    return validate_seconds(seconds, value)


def _convert_to_seconds(value: Value) -> float:
    if type(value) is float or type(value) is int:
        return scale_epoch_time(float(value))
    if isinstance(value, dt.datetime):
        return (value - (_NAIVE_EPOCH if value.tzinfo is None else _EPOCH)).total_seconds()
    if isinstance(value, (float, np.number, Decimal)):
        return scale_epoch_time(float(value))
    text = format_category(value).strip()
    if text[4:5] == "-" or "T" in text:
        return _convert_to_seconds(dt.datetime.fromisoformat(text))
    if len(text) in (8, 12) and _COMPACT_DATE.fullmatch(text):
        time_of_day = f"T{text[8:10]}:{text[10:]}" if text[8:] else ""
        raise InputError(
            f"the time {text!r} is ambiguous: write '{text[:4]}-{text[4:6]}-{text[6:8]}"
            f"{time_of_day}' for a date, or give a number for an epoch time"
        )
    return scale_epoch_time(float(text))


def scale_epoch_time(number: float) -> float:
    """Return an epoch time in seconds, or `number` itself if it is valid in no unit."""
    if _EARLIEST <= number < _LATEST:
        return number
    if _EARLIEST * 1e3 <= number < _LATEST * 1e3:
        seconds = number / 1e3
    elif _EARLIEST * 1e6 <= number < _LATEST * 1e6:
        seconds = number / 1e6
    else:  # rounding to microseconds gives exactly the seconds of the equal datetime
        seconds = (number / 1e3 + 0.5) // 1.0 / 1e6
    return seconds if _EARLIEST_SCALED <= seconds < _LATEST_SCALED else number


def scale_epoch_times(numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    """Apply `scale_epoch_time` to each element. `numbers` is not modified."""
    if not ((numbers < _EARLIEST) | (numbers >= _LATEST)).any():
        return numbers
    seconds = as_floats(numbers.copy())
    _scale_array(seconds)
    return np.asarray(seconds)


def _scale_array(numbers: Floats) -> None:
    for index in range(len(numbers)):
        numbers[index] = scale_epoch_time(numbers[index])


def validate_seconds(seconds: float, value: Value) -> float:
    """Return `seconds`, after checking that it is in range. The error message shows `value`."""
    if seconds < _EARLIEST or seconds >= _LATEST:
        raise InputError(
            f"the time {format_value(value)} is outside the years 1000 to 2999, "
            "or 1900 to 2199 for epoch milliseconds, microseconds and nanoseconds"
        )
    return seconds


def validate_epoch_seconds(seconds: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return `seconds`, after checking that each is NaN or in range. No unit is inferred."""
    for number in seconds[(seconds < _EARLIEST) | (seconds >= _LATEST)][:1].tolist():
        validate_seconds(number, number)
    return seconds


def parse_datetime(text: str, time_format: str) -> dt.datetime:
    """Parse `text` by a `strptime` format. If that has a day but no year, the year is 1900.

    29 February then raises `InputError`: any substitute date would reorder the records.

    >>> parse_datetime("Mar 7", "%b %d")
    datetime.datetime(1900, 3, 7, 0, 0)
    """
    if not _lacks_year(time_format):
        return dt.datetime.strptime(text, time_format)
    try:  # `strptime` rejects a format with a day but no year
        return dt.datetime.strptime(f"{text};1900", f"{time_format};%Y")
    except ValueError:
        # Raise the parse error, unless the text is valid in a leap year.
        dt.datetime.strptime(f"{text};1904", f"{time_format};%Y")
    raise InputError(
        f"the date {format_value(text)} is 29 February, but its format {time_format!r} has no "
        "year, and the default year 1900 is not a leap year; add the year, with %Y"
    )


@functools.lru_cache(maxsize=64)
def _lacks_year(time_format: str) -> bool:
    directives = set(_DIRECTIVE.findall(time_format))
    return bool(directives & set("de")) and not directives & set("YyGCcxDF")


def is_missing(value: Value) -> bool:
    if type(value) is float or type(value) is int:
        return value != value
    return type(value) is not dt.datetime and not format_category(value)


def parse_duration(duration: Value) -> Value:
    """Convert a timedelta, or text such as "90s" or "7d", to seconds. Return others unchanged.

    >>> parse_duration("1.5h"), parse_duration(dt.timedelta(1)), parse_duration(30)
    (5400.0, 86400.0, 30)
    """
    if isinstance(duration, dt.timedelta):
        return duration.total_seconds()
    match = _DURATION.fullmatch(duration) if isinstance(duration, str) else None
    return float(match[1]) * SECONDS_PER_UNIT[match[2]] if match else duration
