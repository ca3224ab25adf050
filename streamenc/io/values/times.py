"""A column of times, which has a single date format."""

import contextlib
import datetime as dt
import re
from collections import Counter
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from streamenc.core.categories import format_category
from streamenc.core.errors import InputError, format_value
from streamenc.core.times import parse_datetime, validate_epoch_seconds, validate_seconds
from streamenc.core.types import Value
from streamenc.io.errors import AmbiguousValueError, Option, OptionError
from streamenc.io.values.dates import FIELD_ORDERS, TIMESTAMP_PATTERN, parse_date, parse_hour
from streamenc.io.values.numbers import is_missing_text
from streamenc.io.values.numeric_times import (
    COMPACT_FORMATS,
    INFERRED_UNIT,
    TO_EPOCH_SECONDS,
    infer_numeric_format,
    parse_finite_number,
)

_ISO_FORMAT = "%Y-%m-%d"
_SAMPLE_SIZE = 200
_TIMESTAMP = re.compile(TIMESTAMP_PATTERN)
_TIME_OF_DAY = r",?[ T]+\d{1,2}:\d\d.*$"
_MIN_EPOCH_SECONDS = 1e8  # among dates, a smaller number is a serial date or YYYYMMDD
_MAX_TEXT_LENGTH = 1000
_UTC_NAMES = ("UTC", "GMT", "Z")
_CLOCK_TIME = r"\d{1,2}:\d\d(:\d\d)?(\.\d+)?"
_MAX_TWO_DIGIT_YEAR_SPAN = 66


class TimeParser:
    """Converts the times of column `name` to ISO 8601 strings or epoch times.

    `time_format` is a `strptime` format or one of `TIME_UNITS`. If it is None, `infer_format`
    selects the format that parses the most values. A date may be followed by a time of day.

    Attributes:
        ambiguity: The error to raise unless later values determine the order of day and month.
    """

    def __init__(self, name: str, time_format: str | None) -> None:
        self.ambiguity: AmbiguousValueError | None = None
        self._name = name
        self._formats = [time_format] if time_format else []  # the candidates; the first is used
        self._field_orders: dict[str, str] = {}  # of the formats that dateutil parses
        self._has_hour = bool(re.search("%[HIXcTRrkl]", time_format or ""))
        self._text_by_year: dict[int, str] = {}  # an example of each two-digit year

    def infer_format(self, values: pa.ChunkedArray | list[Value]) -> None:
        """Narrow the candidate formats, using values that are about to be parsed."""
        if len(self._formats) == 1:
            return
        texts = _get_distinct_texts(values)
        if not self._formats:
            sample = [text for text in texts[:_SAMPLE_SIZE].tolist() if not is_missing_text(text)]
            self._formats = self._find_candidates(sample)
        if len(self._formats) > 1:
            dates = pc.replace_substring_regex(texts, _TIME_OF_DAY, "").unique().tolist()
            self._formats = self._select_formats(self._formats, dates, 1) or self._formats
            previous = self.ambiguity if len(self._formats) > 1 else None
            self.ambiguity = self._find_ambiguity(dates) or previous

    def check_century(self, values: pa.ChunkedArray | list[Value]) -> None:
        """Raise `InputError` if the column's two-digit years may wrap around the POSIX pivot."""
        if not self._formats or not re.search("%[yDx]", self._formats[0]):
            return
        texts = _get_distinct_texts(values)
        dates = pc.replace_substring_regex(texts, _CLOCK_TIME, "")
        for text in texts.take(pc.index_in(dates.unique(), dates)).tolist():
            with contextlib.suppress(InputError):  # such a row is rejected when it is parsed
                if iso_text := self._parse_text(text, self._formats[0]):
                    self._text_by_year.setdefault(int(iso_text[:4]), text)
        first, last = min(self._text_by_year, default=0), max(self._text_by_year, default=0)
        if last - first > _MAX_TWO_DIGIT_YEAR_SPAN:
            raise InputError(
                f"column {format_value(self._name)}: the century is ambiguous, as "
                f"{format_value(self._text_by_year[first])} would be in {first} and "
                f"{format_value(self._text_by_year[last])} in {last}; write four-digit years"
            )

    def _find_candidates(self, sample: list[str]) -> list[str]:
        numbers = [number for number in map(parse_finite_number, sample) if number is not None]
        dates = [
            re.sub(_TIME_OF_DAY, "", text) for text in sample if parse_finite_number(text) is None
        ]
        self._field_orders = {
            parsed.date_format: field_order
            for field_order in FIELD_ORDERS
            for text in dates
            if (parsed := parse_date(text, field_order))
        }
        formats = self._select_formats(self._field_orders, dates, 0.5)
        if len(numbers) > (len(dates) if formats else 0):
            self._field_orders = {}
            return [infer_numeric_format(self._name, numbers)]
        return formats

    def _select_formats(self, formats: Iterable[str], dates: list[str], share: float) -> list[str]:
        """Return the formats that parse some `dates`, and at least `share` of the best count."""
        distinct_dates, counts = set(dates), Counter[str]()
        for date_format in formats:
            counts[date_format] = sum(
                self._parse_date(text, date_format) is not None for text in distinct_dates
            )
        min_count = max(1, share * max(counts.values(), default=0))
        return [date_format for date_format, count in counts.items() if count >= min_count]

    def _find_ambiguity(self, dates: list[str]) -> AmbiguousValueError | None:
        for text in dates if len(self._formats) > 1 else ():
            formats_by_date = {
                date: date_format
                for date_format in self._formats
                if (date := self._parse_date(text, date_format))
            }
            if len(formats_by_date) > 1:
                alternatives = " or ".join(f"{date.day} {date:%B %Y}" for date in formats_by_date)
                return AmbiguousValueError(
                    f"column {format_value(self._name)}: the day and the month cannot be told "
                    f"apart, as {format_value(text)} may be {alternatives}",
                    *(Option("time_format", value) for value in formats_by_date.values()),
                )
        return None

    def _parse_date(self, text: str, date_format: str) -> dt.date | None:
        if date_format not in self._field_orders:
            timestamp = _parse_with_format(text, date_format)
            return None if timestamp is None else timestamp.date()
        parsed = parse_date(text, self._field_orders[date_format])
        return parsed.date if parsed and parsed.date_format == date_format else None

    def parse_value(self, value: Value) -> Value:
        """Parse a string or a number, or return None if missing. Other types are unchanged."""
        if type(value) not in (str, int, float):
            return value
        text = format_category(value).strip()
        if is_missing_text(text):
            return None
        time_format = self._formats[0] if self._formats else _ISO_FORMAT
        number = parse_finite_number(text)
        if number is None:
            if time_format == _ISO_FORMAT or time_format in TO_EPOCH_SECONDS:
                with contextlib.suppress(ValueError):
                    dt.datetime.fromisoformat(text)
                    return text
        elif time_format in TO_EPOCH_SECONDS:
            # Unchecked, a time that is out of range would later be read in another unit.
            return validate_seconds(TO_EPOCH_SECONDS[time_format](number), value)
        elif time_format == _ISO_FORMAT and abs(number) >= _MIN_EPOCH_SECONDS:
            return number
        elif time_format in COMPACT_FORMATS.values():
            text = format_category(number)  # pandas writes 20240101.0 in a column with nulls
            text = text if COMPACT_FORMATS.get(len(text)) == time_format else ""
        if iso_text := self._parse_text(text, time_format):
            return iso_text
        if _has_zone_name_only(time_format) and not any(name in text for name in _UTC_NAMES):
            raise InputError(
                f"{format_value(value)} has no zone name UTC or GMT for %Z; other names are "
                "ambiguous, so write an offset such as -0500, with %z"
            )
        expected = f"the column's format, {time_format}" if self._formats else "a known format"
        raise OptionError(
            f"{format_value(value)} is not a time in {expected}", Option("time_format")
        )

    def _parse_text(self, text: str, time_format: str) -> str | None:
        may_split = not self._has_hour and len(text) <= _MAX_TEXT_LENGTH
        if may_split and (match := _TIMESTAMP.match(text)):
            date_text, hour_text, minute, second, fraction, suffix = match.groups("")
            date, hour = self._parse_date(date_text, time_format), parse_hour(hour_text, suffix)
            if date and hour:
                return f"{date}T{hour[0]}:{minute:0>2}:{second:0>2}{fraction[:7]}{hour[1]}"
        if time_format in self._field_orders:
            date = self._parse_date(text, time_format)
            return None if date is None else date.isoformat()
        if (timestamp := _parse_with_format(text, time_format)) is None:
            return None
        # A date stays a date: as a label time, it means the end of its day.
        iso_text = timestamp.isoformat()
        return iso_text if self._has_hour else iso_text.removesuffix("T00:00:00")

    def parse_column(self, column: pa.ChunkedArray) -> pa.ChunkedArray | None:
        """Parse `column` with Arrow. Return None if its values must be parsed individually."""
        if pa.types.is_temporal(column.type):
            return column
        time_format = self._formats[0] if self._formats else ""
        if time_format in (INFERRED_UNIT, "seconds"):
            with contextlib.suppress(pa.ArrowException):
                numbers = column.cast(pa.float64(), safe=False)  # nanoseconds exceed 2**53
                if time_format == "seconds":
                    validate_epoch_seconds(numbers.to_numpy())
                return numbers
        if column.type not in (pa.string(), pa.large_string()) or column.null_count:
            return None
        first_text = column[0].as_py()
        if (
            time_format == _ISO_FORMAT
            and pc.all(pc.equal(pc.find_substring(column, "-"), 4)).as_py()
        ):
            with contextlib.suppress(ValueError):
                dt.datetime.fromisoformat(first_text)
                return column
        self.parse_value(first_text)
        texts = column.combine_chunks().cast(pa.string())
        if "%M" in time_format and not re.search("%:?[fzZ]", time_format):
            iso_texts = _parse_array_with_format(texts, time_format)
        elif "%" in time_format and not self._has_hour and ":" in first_text:
            iso_texts = self._parse_timestamp_array(texts, time_format)
        else:
            return None  # dates with no time of day have few distinct values
        is_unparsed = iso_texts.is_null()
        retried = pa.array(map(self.parse_value, texts.filter(is_unparsed).tolist()), pa.string())
        return pa.chunked_array([pc.replace_with_mask(iso_texts, is_unparsed, retried)])

    def _parse_timestamp_array(self, texts: pa.Array, date_format: str) -> pa.Array:
        """Apply `_parse_text` to an array, giving null for each value that it cannot split."""
        parts = pc.extract_regex(texts, TIMESTAMP_PATTERN).flatten()
        date_texts, hour_texts, minutes, seconds, fractions, suffixes = parts
        date_codes = date_texts.dictionary_encode()
        dates = [self._parse_date(text, date_format) for text in date_codes.dictionary.tolist()]
        hour_codes = pc.binary_join_element_wise(hour_texts, suffixes, "|").dictionary_encode()
        hours = [parse_hour(*text.split("|")) for text in hour_codes.dictionary.tolist()]
        return pc.binary_join_element_wise(
            pa.array([date and f"{date}T" for date in dates], pa.string()).take(date_codes.indices),
            pa.array([hour and hour[0] for hour in hours], pa.string()).take(hour_codes.indices),
            ":",
            pc.ascii_lpad(minutes, 2, "0"),
            ":",
            pc.ascii_lpad(seconds, 2, "0"),
            pc.utf8_slice_codeunits(fractions, 0, 7),
            pa.array([hour and hour[1] for hour in hours], pa.string()).take(hour_codes.indices),
            "",
        )


def _has_zone_name_only(time_format: str) -> bool:
    return "%Z" in time_format and "%z" not in time_format and "%:z" not in time_format


def _parse_with_format(text: str, time_format: str) -> dt.datetime | None:
    if _has_zone_name_only(time_format):
        # `strptime` would also accept the machine's own zone names, and ignore their offsets.
        timestamps = (
            _parse_with_format(text, time_format.replace("%Z", name)) for name in _UTC_NAMES
        )
        return next(filter(None, timestamps), None)
    try:
        return parse_datetime(text, time_format)
    except ValueError, re.PatternError:  # the latter if the format repeats a directive
        return None


def _parse_array_with_format(texts: pa.Array, time_format: str) -> pa.Array:
    """Return ISO 8601 strings, with null for each value that Arrow cannot parse correctly.

    The format must have neither a fraction nor a zone: Arrow would not keep the local hour.
    """
    timestamps = pc.strptime(texts, time_format, "s", error_is_null=True)
    # Arrow accepts "24" for %Y.
    return pc.if_else(pc.less(pc.year(timestamps), 1000), None, timestamps.cast(pa.string()))


def _get_distinct_texts(values: pa.ChunkedArray | list[Value]) -> pa.Array:
    if isinstance(values, list):
        texts = (format_category(value) for value in values if type(value) in (str, int, float))
        column = pa.array([text.encode(errors="replace") for text in texts], pa.string())
    elif pa.types.is_temporal(values.type) or pa.types.is_nested(values.type):
        column = pa.array([], pa.string())
    else:
        column = values.cast(pa.string())
    return pc.utf8_trim_whitespace(column).unique().drop_null()
