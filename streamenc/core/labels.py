"""Parsing and validation of labels and weights."""

import numbers
from collections.abc import Sequence
from decimal import Decimal, InvalidOperation

import numpy as np

from streamenc.core.categories import format_category
from streamenc.core.context import RecordContext
from streamenc.core.errors import InputError, format_value
from streamenc.core.types import Value

# With these limits no running sum, nor its square, can overflow.
MAX_LABEL = _MAX_LABEL = 1e75
MAX_WEIGHT = _MAX_WEIGHT = 1e30

_NUMBER_TYPES = (numbers.Real, Decimal, np.bool_)
_ZERO, _ONE = 0, 1  # Python objects, for identity tests in compiled code
# A `positive` label that matches none of this many labels gives a warning.
_UNMATCHED_WARNING_COUNT = 1000
_MAX_CACHED_LABELS = 100


def normalize_label(label: Value) -> str:
    """Return the canonical text by which labels are compared.

    >>> {normalize_label(label) for label in (True, 1, "1.0", " TRUE ")}
    {'1'}
    """
    text = format_category(label).strip().casefold()
    if text in ("true", "false"):
        return "1" if text == "true" else "0"
    try:
        return format_category(Decimal(text))
    except (InvalidOperation, InputError):  # fmt: skip
        return text


def validate_weight(w: Value) -> float:
    weight = w if type(w) is float else as_float(w)
    if not 0 <= weight <= _MAX_WEIGHT:
        raise InputError(
            f"the weight w must be a non-negative number up to {MAX_WEIGHT:g}, "
            f"not {format_value(w)}"
        )
    return weight


def as_float(value: Value) -> float:
    """Return `value` as a float, or NaN if it is not a number that a float can represent."""
    try:
        if type(value) is int or type(value) is bool or isinstance(value, _NUMBER_TYPES):
            return float(value)
    except (OverflowError, ValueError, TypeError):  # fmt: skip
        pass
    return float("nan")


class LabelParser:
    """Maps a label to an accumulator column and a value. The base class ignores labels."""

    def __init__(self) -> None:
        self.sum_count = 0
        self.is_binary = False
        self.is_monitoring = False

    def parse_label(self, y: Value, context: RecordContext) -> None:
        """Set the `label_column` and `label_value` of `context`, or raise `InputError`."""

    def monitor_label(self, y: Value, context: RecordContext) -> str | None:
        """Observe a learned label, and return a warning if the labels look misconfigured."""
        return None


class NumericLabelParser(LabelParser):
    """Accepts finite numbers or, if `binary`, only 0 and 1."""

    def __init__(self, binary: bool) -> None:
        super().__init__()
        self.sum_count = 1
        self.is_binary = binary

    def parse_label(self, y: Value, context: RecordContext) -> None:
        if y is True or y is _ONE:
            value = 1.0
        elif y is False or y is _ZERO:
            value = 0.0
        else:
            value = y if type(y) is float else as_float(y)
        if not ((value == 0 or value == 1) if self.is_binary else abs(value) <= _MAX_LABEL):
            raise InputError(self._describe_invalid_label(y))
        context.label_column, context.label_value = 1, value

    def _describe_invalid_label(self, y: Value) -> str:
        _normalize_required_label(y)
        hint = "name the event with positive=, or list the labels with classes="
        if isinstance(y, str):
            return f"the label {format_value(y)} is a string; {hint}"
        if self.is_binary:
            return f"the label {format_value(y)} is not 0, 1 or a boolean; {hint}"
        return f"the label {format_value(y)} is not a finite number within ±{MAX_LABEL:g}"


class ClassLabelParser(LabelParser):
    """Has one accumulator per class in `names`. If `exhaustive`, other labels are rejected."""

    def __init__(self, names: Sequence[Value], exhaustive: bool) -> None:
        super().__init__()
        self.names = list(names)
        self.columns = {normalize_label(name): index + 1 for index, name in enumerate(names)}
        if "" in self.columns or len(self.columns) != len(names):
            raise ValueError(f"labels must be distinct and not missing: {format_value(names)}")
        self.sum_count = len(names)
        self.is_binary = True
        self.exhaustive = exhaustive
        self.is_monitoring = not exhaustive
        self.column_cache: dict[str, int] = {}
        self.unmatched_labels: dict[str, None] = {}
        self.label_count = 0

    def parse_label(self, y: Value, context: RecordContext) -> None:
        text = format_category(y)
        column = self.column_cache.get(text)
        if column is None:
            column = self.columns.get(_normalize_required_label(y), 0)
            if self.exhaustive and not column:
                raise InputError(f"the label {format_value(y)} is not among classes={self.names!r}")
            if len(self.column_cache) < _MAX_CACHED_LABELS:
                self.column_cache[text] = column
        context.label_column, context.label_value = column, 1.0

    def monitor_label(self, y: Value, context: RecordContext) -> str | None:
        self.label_count += 1
        if context.label_column:
            self.is_monitoring = False
        elif len(self.unmatched_labels) < 10:
            self.unmatched_labels[format_category(y)] = None
        if (
            not self.is_monitoring
            or self.label_count < _UNMATCHED_WARNING_COUNT
            or len(self.unmatched_labels) < 2
        ):
            return None
        self.is_monitoring = False
        return (
            f"positive={self.names[0]!r} matched none of {self.label_count:,} labels; "
            f"they include {', '.join(map(format_value, self.unmatched_labels))}"
        )


def _normalize_required_label(y: Value) -> str:
    """Return the normalized label, or raise `InputError` if it is missing or has no text."""
    try:
        text = normalize_label(y)
    except InputError as error:
        raise InputError(f"the label: {error}") from None
    if not text:
        raise InputError(f"the label is missing or NaN (y={format_value(y)})")
    return text
