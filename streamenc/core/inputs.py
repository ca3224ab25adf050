"""Typed descriptions of the record fields that operators read."""

import enum
from dataclasses import dataclass

from streamenc.core.names import InputName


class InputType(enum.StrEnum):
    """How an operator interprets the values of a field."""

    CATEGORY = "category"
    """Always a category."""
    CATEGORY_OR_FLOAT = "category_or_float"
    """A category, unless its values are floats, which are binned. Text is never parsed."""
    INFERRED = "inferred"
    """Inferred from the values and the labels. Numbers may arrive as text."""
    NUMBER = "number"
    DATE = "date"
    TEXT = "text"
    EVENT_TIME = "event_time"


@dataclass(frozen=True)
class Input:
    """One record field, as one operator or clock reads it.

    Attributes:
        name: Its name in a record.
        type: How its values are interpreted.
        is_encoded: False for an event time or an aggregated value, which are read but not encoded.
        date_format: The `strptime` format of a date, or None for ISO 8601 and epoch seconds.
    """

    name: InputName
    type: InputType
    is_encoded: bool = True
    date_format: str | None = None
