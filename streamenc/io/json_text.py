"""JSON parsing and formatting that preserve the digits of numbers."""

import json
from dataclasses import dataclass

from streamenc.core.categories import format_category
from streamenc.core.errors import InputError
from streamenc.core.types import Value


@dataclass(frozen=True)
class VerbatimNumber:
    """A JSON number whose text would not round-trip through a float, such as `1.10` or `1e999`."""

    text: str


def _parse_float(text: str) -> float | VerbatimNumber:
    return number if repr(number := float(text)) == text else VerbatimNumber(text)


parse_json_verbatim = json.JSONDecoder(parse_float=_parse_float).decode
"""Parse JSON so that `format_json` writes its numbers unchanged."""


def format_json(value: Value, indent: int | None = None) -> str:
    """Return JSON text. A value with no JSON type, such as a date, is written as its category."""
    if isinstance(value, VerbatimNumber):
        return value.text
    try:
        return json.dumps(value, ensure_ascii=False, default=format_category, indent=indent)
    except InputError:  # it contains a `VerbatimNumber`, which `json` cannot write
        if isinstance(value, dict):
            pairs = (f"{format_json(str(key))}: {format_json(item)}" for key, item in value.items())
            return f"{{{', '.join(pairs)}}}"
        if isinstance(value, list):
            return f"[{', '.join(map(format_json, value))}]"
        raise
