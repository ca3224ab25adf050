"""Strict parsing of dates and times of day with dateutil.

By itself, dateutil fills in missing fields, swaps the day and the month when one is out of range,
and ignores unknown time zones. Each result is therefore checked against the text.

dateutil takes tens of microseconds per call, so a timestamp is split into a date and an hour with
its suffix. Both have few distinct values and are cached. Minutes and seconds are copied as text.
"""

import datetime as dt
import functools
import re
from typing import NamedTuple

lazy from dateutil import parser

FIELD_ORDERS = ("dmy", "mdy", "ymd")
# Valid in both Python and Arrow (RE2). It admits only zones that have a fixed offset.
TIMESTAMP_PATTERN = (
    r"(?i)^(?P<date>[^:]*?),?[\sT]+(?P<hour>[0-9]{1,2}):(?P<minute>[0-5]?[0-9])"
    r"(?::(?P<second>[0-5]?[0-9])(?P<fraction>\.[0-9]+)?)?"
    r"(?P<suffix>(?:\s*[AP]M)?(?:\s*(?:Z|UTC|GMT|[+-][0-9]{2}(?::?[0-5][0-9])?))?)$"
)

_TOKEN = re.compile(r"(\d+)(?:st|nd|rd|th)?|([a-z]+)|(\s+)|.", re.IGNORECASE)
# By convention, 13.03.24 and 13-Mar-24 never start with the year, nor 1. 3. 2024 with the month.
_UNCONVENTIONAL_FORMAT = re.compile(r"%y(\.|.*%b)(?=.*%d)|%m\. %d\. %[yY]")
_DEFAULT = dt.datetime(2000, 1, 1)
_MAX_DATE_LENGTH = 64
_CACHE_SIZE = 2**17


class ParsedDate(NamedTuple):
    """A date, and its format in `strptime` notation, where `%b` and `%a` also mean full names."""

    date: dt.date
    date_format: str


@functools.cache
def _load_parser() -> parser.parser:
    class Vocabulary(parser.parserinfo):
        JUMP = [*parser.parserinfo.JUMP, "年", "月", "日"]  # noqa: RUF012

        def convertyear(self, year: int, century_specified: bool = False) -> int:
            """Map two digits to 1969-2068 as POSIX does, regardless of today's date."""
            if century_specified or year >= 100:
                return year
            return year + (1900 if year >= 69 else 2000)

    return parser.parser(Vocabulary())


def parse_date(text: str, field_order: str) -> ParsedDate | None:
    """Parse a date that has exactly a day, a month and a year, in `field_order`, or return None.

    >>> parse_date("13.03.24", "dmy")
    ParsedDate(date=datetime.date(2024, 3, 13), date_format='%d.%m.%y')
    >>> parse_date("13.03.24", "mdy"), parse_date("March 2024", "mdy")
    (None, None)
    """
    return _parse_short_date(text, field_order) if len(text) <= _MAX_DATE_LENGTH else None


@functools.lru_cache(_CACHE_SIZE)
def _parse_short_date(text: str, field_order: str) -> ParsedDate | None:
    described = _describe_date(text, field_order)
    if described is None:
        return None
    date_format, fields = described
    try:
        result = _load_parser().parse(
            text,
            default=_DEFAULT,
            dayfirst=field_order == "dmy",
            yearfirst=field_order == "ymd",
            ignoretz=True,
        )
    except ValueError, OverflowError:
        return None
    is_consistent = (
        result.time() == dt.time()
        and result.day == int(fields["d"])
        and result.year % 100 == int(fields["y"]) % 100
        and (fields["m"].isalpha() or result.month == int(fields["m"]))
    )
    return ParsedDate(result.date(), date_format) if is_consistent else None


def _describe_date(text: str, field_order: str) -> tuple[str, dict[str, str]] | None:
    """Return the format of `text` and its fields by letter, or None if `field_order` fails."""
    vocabulary = _load_parser().info
    date_format, fields = "", dict[str, str]()
    for token in _TOKEN.finditer(text):
        digits, word, whitespace = token.groups()
        field = field_order[len(fields) : len(fields) + 1]
        if digits and field == "y" and len(digits) in (2, 4):
            date_format += "%y" if len(digits) == 2 else "%Y"
            fields[field] = digits
        elif digits and field in ("d", "m") and len(digits) <= 2:
            date_format += f"%{field}"
            fields[field] = digits
        elif word and field == "m" and vocabulary.month(word):
            date_format += "%b"
            fields[field] = word
        elif digits or (word and vocabulary.month(word)):
            return None
        elif word and vocabulary.weekday(word) is not None:
            date_format += "%a"
        else:
            date_format += " " if whitespace else token[0]
    is_valid = len(fields) == 3 and not _UNCONVENTIONAL_FORMAT.search(date_format)
    return (date_format, fields) if is_valid else None


@functools.lru_cache(1024)
def parse_hour(hour: str, suffix: str) -> tuple[str, str] | None:
    """Return the ISO 8601 hour and offset for the groups of `TIMESTAMP_PATTERN`, or None.

    >>> parse_hour("1", " pm +0530")
    ('13', '+05:30')
    """
    try:
        text = " ".join(f"{hour}:00{suffix}".upper().split())
        iso_text = _load_parser().parse(text, default=_DEFAULT, tzinfos=_get_offset).isoformat()
    except ValueError, OverflowError:
        return None
    return iso_text[11:13], iso_text[19:]


def _get_offset(zone_name: str | None, offset_seconds: int | None) -> dt.timezone | None:
    """Return a fixed offset. By default, dateutil may read "GMT" as the machine's local zone."""
    return None if offset_seconds is None else dt.timezone(dt.timedelta(seconds=offset_seconds))
