"""Labels in files: numbers, boolean words or class names."""

import math
from collections.abc import Iterable

import pyarrow as pa

from streamenc.core.errors import InputError
from streamenc.core.labels import normalize_label
from streamenc.core.types import Value
from streamenc.io.errors import MAX_LISTED_VALUES, AmbiguousValueError, Option, OptionError
from streamenc.io.values.numbers import NumberParser

_BOOLEAN_WORDS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}


class LabelColumnParser:
    """Parses a column of labels, which are numbers unless `positive` or `classes` is given.

    Attributes:
        observed_labels: The first distinct class labels, for error messages.
    """

    def __init__(
        self,
        number_parser: NumberParser,
        positive: Value = None,
        classes: Iterable[Value] | None = None,
    ) -> None:
        self.positive = positive
        self.observed_labels: dict[Value, None] = {}
        self._number_parser = number_parser
        self._is_numeric = positive is None and classes is None
        self._positive_text = None if positive is None else normalize_label(positive)
        self._class_indices = {
            normalize_label(label): index for index, label in enumerate(classes or ())
        }
        self._has_positive = False

    @property
    def lacks_positive(self) -> bool:
        """Whether `positive` is given and labels were parsed, but none of them equals it."""
        return self.positive is not None and bool(self.observed_labels) and not self._has_positive

    def parse_column(self, column: pa.ChunkedArray) -> pa.ChunkedArray | None:
        return self._number_parser.parse_column(column) if self._is_numeric else None

    def infer_format(self, values: list[Value]) -> None:
        if self._is_numeric:
            self._number_parser.infer_format(values)

    def parse_value(self, value: Value) -> Value:
        """Return a label that the encoders accept, or None if it is missing."""
        if not self._is_numeric:
            return self._parse_class(value)
        if isinstance(value, str) and (word := value.strip().casefold()) in _BOOLEAN_WORDS:
            return _BOOLEAN_WORDS[word]
        try:
            return self._number_parser.parse_value(value)
        except AmbiguousValueError:
            raise
        except InputError as error:
            raise OptionError(f"the label {error}", Option("positive"), Option("classes")) from None

    def _parse_class(self, value: Value) -> Value:
        text = normalize_label(value)
        if not text:
            return None
        if len(self.observed_labels) <= MAX_LISTED_VALUES:
            self.observed_labels[value] = None
        if self._positive_text in ("0", "1") and text in _BOOLEAN_WORDS:
            value = _BOOLEAN_WORDS[text]
        self._has_positive = self._has_positive or normalize_label(value) == self._positive_text
        return value

    def to_number(self, label: Value) -> float:
        """Convert a parsed label to its value, its class index, or 1 if positive and else 0.

        A missing label, or one outside `classes`, gives NaN.
        """
        if label is None:
            return math.nan
        if self._is_numeric:
            return float(label)
        text = normalize_label(label)
        if self._class_indices:
            return self._class_indices.get(text, math.nan)
        return float(text == self._positive_text)
