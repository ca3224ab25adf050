"""Label times that are dates. Beside times of day, such a label is known when its day ends."""

import datetime as dt

from streamenc.core.categories import format_category
from streamenc.core.times import to_epoch_seconds
from streamenc.core.types import Value

SECONDS_PER_DAY = 86_400.0
_MAX_DATE_LENGTH = len("2025-03-01")


def is_date(value: Value) -> bool:
    """Return whether a valid time has no time of day."""
    if isinstance(value, float | int | dt.datetime):
        return False
    if isinstance(value, dt.date):
        return True
    text = (value if isinstance(value, str) else str(value)).strip()
    return len(text) <= _MAX_DATE_LENGTH and text[4:5] == "-"


def get_utc_offset(value: Value) -> float:
    """Return the UTC offset of a valid time in seconds, or 0 if it has none."""
    if not isinstance(value, dt.datetime):
        text = format_category(value).strip()
        if text[4:5] != "-" and "T" not in text:
            return 0.0
        value = dt.datetime.fromisoformat(text)
    offset: dt.timedelta | None = value.utcoffset()
    return offset.total_seconds() if offset else 0.0


def parse_label_time(label_at: Value, at: Value) -> float:
    """Return when a label is known. A date ends in the time zone of the event's time `at`."""
    seconds = to_epoch_seconds(label_at)
    if is_date(label_at) and not is_date(at):
        return seconds + SECONDS_PER_DAY - get_utc_offset(at)
    return seconds
