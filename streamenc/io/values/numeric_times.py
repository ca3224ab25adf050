"""Times that are numbers: epoch times, spreadsheet serial dates and compact dates."""

import datetime as dt
import math
from collections.abc import Callable

from streamenc.core.categories import format_category
from streamenc.core.errors import format_value
from streamenc.core.times import scale_epoch_time
from streamenc.io.errors import AmbiguousValueError, Option

COMPACT_FORMATS = frozendict({8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"})
"""By digit count."""

INFERRED_UNIT = "epoch time"
"""The format of epoch times whose unit follows from their magnitude."""

_EPOCH_SERIAL_DATE = 25_569
_MIN_SERIAL_DATE, _MAX_SERIAL_DATE = 10_000, 80_000  # the years 1927 to 2119
TO_EPOCH_SECONDS: dict[str, Callable[[float], float]] = {
    INFERRED_UNIT: scale_epoch_time,
    "seconds": float,
    "milliseconds": lambda number: number / 1000,
    # The fraction of a day is saved with few digits, so noon may be stored as just before noon.
    "spreadsheet": lambda number: round((number - _EPOCH_SERIAL_DATE) * 86_400, 0),
}


def parse_finite_number(text: str) -> float | None:
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def infer_numeric_format(column_name: str, numbers: list[float]) -> str:
    """Return `INFERRED_UNIT` or one of `COMPACT_FORMATS`, for a column that starts with `numbers`.

    Raises:
        AmbiguousValueError: The numbers are valid as seconds, and as spreadsheet serial dates.
    """
    texts = list(map(format_category, numbers))
    for digit_count, time_format in COMPACT_FORMATS.items():
        candidates = [text for text in texts if len(text) == digit_count and "19" <= text < "22"]
        if 2 * sum(_is_compact_time(text, time_format) for text in candidates) >= len(numbers):
            return time_format
    in_range = [number for number in numbers if _MIN_SERIAL_DATE <= number < _MAX_SERIAL_DATE]
    if 2 * len(in_range) > len(numbers) and max(numbers) < _MAX_SERIAL_DATE:
        raise AmbiguousValueError(
            f"column {format_value(column_name)}: times such as "
            f"{format_category(in_range[0])} may be spreadsheet serial dates or seconds",
            Option("time_format", "spreadsheet"),
            Option("time_format", "seconds"),
        )
    return INFERRED_UNIT


def _is_compact_time(text: str, time_format: str) -> bool:
    try:
        dt.datetime.strptime(text, time_format)
    except ValueError:
        return False
    return True
