"""Numbers with a locale's decimal mark and digit grouping, a currency or a percent sign."""

import math
import re
from decimal import Context, Decimal
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from streamenc.core.errors import InputError, format_value
from streamenc.core.types import Value
from streamenc.io.errors import AmbiguousValueError, Option

# Excel's error values, such as #N/A, #DIV/0!, #NAME? and their translations. Valid in Arrow too.
SPREADSHEET_ERROR_PATTERN = r"^ *#(N/[ADB]|NV|[^ 0-9#!?][^ #!?]*[!?]) *$"

_SPREADSHEET_ERROR = re.compile(SPREADSHEET_ERROR_PATTERN)
_MISSING_TEXTS = {"", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n"}
# The next three tables are keyed by decimal mark.
_GROUP_SEPARATORS = {".": ", '’\u00a0\u2009\u202f", ",": ". '’\u00a0\u2009\u202f"}
_DIGIT_PATTERNS = {
    # Groups of two digits are the Indian convention: 12,34,567.
    mark: re.compile(
        rf"(\d*|[1-9]\d{{0,2}}([{group}]\d{{3}})+|[1-9]\d?([{group}]\d\d)+[{group}]\d{{3}})"
        rf"([{mark}]\d*)?([eE][+-]?\d+)?"
    )
    for mark, group in _GROUP_SEPARATORS.items()
}
_TO_FLOAT_SYNTAX = {
    mark: str.maketrans(dict.fromkeys(group) | {mark: "."})
    for mark, group in _GROUP_SEPARATORS.items()
}
_CURRENCY = r"[A-Z]{0,2}[$£¥￥\u20a0-\u20c0]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|kr\.?|zł|Kč"
_AMOUNT = re.compile(
    rf"(?P<prefix>[-+(]?\s*+(?:{_CURRENCY})?\s*+[-+(]?)(?P<digits>[\d.,](?:.*?[\d.,])??)"
    rf"(?P<suffix>[-)]?\s?(?:{_CURRENCY}|%)?[-)]?)"
)
_SIGNS = {"": 1, "+": 1, "-": -1, "()": -1}
_TO_ASCII = str.maketrans("−–－．，％０１２３４５６７８９", "---.,%0123456789")
_MAX_AMOUNT_LENGTH = 1000


def is_missing_text(text: str) -> bool:
    return text.casefold() in _MISSING_TEXTS or (text[0] == "#" and is_spreadsheet_error(text))


def is_spreadsheet_error(text: str) -> bool:
    return _SPREADSHEET_ERROR.match(text) is not None


def fits_in_float(text: str) -> bool:
    """Return whether the nearest float preserves every significant digit of `text`."""
    exact, number = Decimal(text.strip(), Context(traps=[])), float(text)
    digit_count = len("".join(map(str, exact.as_tuple().digits)).rstrip("0"))
    return exact in (Decimal(repr(number)), Decimal(f"{number:.{max(digit_count - 1, 0)}e}"))


class _Amount(NamedTuple):
    """The parts of a formatted number. `unit` is a currency, "%" or empty."""

    digits: str
    sign: int = 1
    unit: str = ""
    has_english_prefix: bool = False
    """Whether it starts with a currency or a parenthesis, as English amounts do."""

    def to_float(self, decimal_mark: str) -> float | None:
        if not _DIGIT_PATTERNS[decimal_mark].fullmatch(self.digits):
            return None
        text = self.digits.translate(_TO_FLOAT_SYNTAX[decimal_mark])
        try:
            return self.sign * float(Decimal(text) / 100 if "%" in self.unit else text)
        except ValueError, ArithmeticError:
            return None

    def find_valid_marks(self) -> list[str]:
        return [mark for mark in _DIGIT_PATTERNS if self.to_float(mark) is not None]


def _split_amount(text: str) -> _Amount:
    """Return the parts of `text`. Its `digits` are empty if it is not an amount."""
    if text.isascii() and text[:1].isdecimal() and text[-1].isdecimal():
        return _Amount(text)
    match = (
        _AMOUNT.fullmatch(text.translate(_TO_ASCII)) if len(text) <= _MAX_AMOUNT_LENGTH else None
    )
    if match is None:
        return _Amount("")
    affixes = match["prefix"] + match["suffix"]
    signs, unit = re.sub(r"[^-+()]", "", affixes), re.sub(r"[-+()\s]", "", affixes)
    if signs not in _SIGNS or ("%" in unit and unit != "%"):
        return _Amount("")
    has_english_prefix = match["prefix"].strip("+-") != "" and unit != "%"
    return _Amount(match["digits"], _SIGNS[signs], unit, has_english_prefix)


class NumberParser:
    """Parses one column. Unless given, its decimal mark is that of the first unambiguous value.

    Until the mark is known, `1,234` is rejected, and so is `1.234` if `separator` is a semicolon
    or the amount is in euros. In `$1,200` and `(1,200)` the comma groups digits. All values must
    have the same currency, or be percentages.
    """

    def __init__(self, decimal_mark: str | None, separator: str) -> None:
        self._decimal_mark = decimal_mark
        self._expects_point = separator != ";"
        self._unit = ""

    def parse_column(self, column: pa.ChunkedArray) -> pa.ChunkedArray | None:
        """Cast `column` to floats. Return None if its values must be parsed individually."""
        if self._decimal_mark == "," or not (self._decimal_mark or self._expects_point):
            return None
        try:
            numbers = column.cast(pa.float64())
        except pa.ArrowException:
            return None
        return numbers if pc.all(pc.is_finite(numbers), skip_nulls=False).as_py() else None

    def infer_format(self, values: list[Value]) -> None:
        """Infer the decimal mark from values that are about to be parsed."""
        for value in values:
            if self._decimal_mark is not None:
                return
            if isinstance(value, str) and ("." in value or "," in value):
                marks = _split_amount(value.strip()).find_valid_marks()
                self._decimal_mark = marks[0] if len(marks) == 1 else None

    def parse_value(self, value: Value) -> Value:
        """Return the float in a string, or None if it is missing. Other types are unchanged."""
        if not isinstance(value, str):
            return None if value != value else value
        text = value.strip()
        if is_missing_text(text):
            return None
        amount = _split_amount(text)
        number = amount.to_float(self._decimal_mark or ".")
        if number is None or not math.isfinite(number):
            detail = f" with the decimal mark {self._decimal_mark!r}" if self._decimal_mark else ""
            raise InputError(f"{format_value(value)} is not a finite number{detail}")
        if self._decimal_mark is None and self._is_ambiguous(amount):
            raise AmbiguousValueError(
                f"{format_value(value)} may be {number:g} or {amount.to_float(','):g}",
                Option("decimal", "point"),
                Option("decimal", "comma"),
            )
        self._unit = self._unit or amount.unit
        if amount.unit not in ("", self._unit):
            raise InputError(
                f"{format_value(value)} is in {amount.unit}; earlier values are in {self._unit}"
            )
        return number

    def _is_ambiguous(self, amount: _Amount) -> bool:
        if "," in amount.digits:
            is_english = amount.has_english_prefix
        else:
            is_english = amount.unit in ("", "%", "$", "£")
        if is_english and self._expects_point:
            return False
        return amount.to_float(",") not in (None, amount.to_float("."))


class AmountParser(NumberParser):
    """Parses a column that was inferred to hold amounts. A non-numeric value stays a category."""

    def parse_value(self, value: Value) -> Value:
        if not isinstance(value, str) or is_amount(value):
            return super().parse_value(value)
        return value if value and not is_spreadsheet_error(value) else None


def is_amount(text: str) -> bool:
    return bool(_split_amount(text.strip()).find_valid_marks())


def is_formatted_amount(text: str, separator: str) -> bool:
    """Return whether `text` is an amount that `float` cannot parse, such as `$5`, `13%` or `1,5`.

    If `separator` is a comma, a quoted `1,5` does not count, since it is as likely to be a list.
    """
    amount = _split_amount(text.strip())
    if not amount.find_valid_marks():
        return False
    has_numeric_comma = "," in amount.digits and (separator != "," or "." in amount.digits)
    return bool(amount.unit) or has_numeric_comma or not text.isascii()
