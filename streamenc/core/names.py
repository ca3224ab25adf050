"""Field names, and the output names derived from them."""

import numbers
import re
from dataclasses import dataclass

from streamenc.core.errors import InputError, format_value

type InputName = str | int
"""A key of a record."""

type FieldName = InputName | tuple[InputName, ...]
"""A field's name. A tuple of names is a cross."""

_STEM_ESCAPES = str.maketrans({"\\": "\\\\", "=": "\\=", "*": "\\*"})
# Characters that LightGBM or XGBoost reject, and any % that could be read as an escape.
_UNSAFE = re.compile(r'[",:\[\]{}<\x00-\x1f]|%(?=[0-9A-F]{2})')


def validate_name(name: object) -> InputName:
    if isinstance(name, str):
        return str(name)
    if isinstance(name, numbers.Integral):
        return int(name)
    raise InputError(f"a field's name must be a string or an integer, not {format_value(name)}")


def get_input_names(name: FieldName) -> tuple[InputName, ...]:
    """Return the record keys that a field reads."""
    return name if isinstance(name, tuple) else (name,)


def format_stem(name: FieldName) -> str:
    """Return the prefix of a field's output names, escaped so that it is unique."""
    return "*".join([str(part).translate(_STEM_ESCAPES) for part in get_input_names(name)])


@dataclass(frozen=True)
class OutputNaming:
    """Formats an encoder's output names. If `is_safe`, unsafe characters are percent-encoded.

    >>> OutputNaming("fast_")("a,b", "woe"), OutputNaming(is_safe=True)("a,b", "woe")
    ('fast_a,b:woe', 'a%2Cb_woe')
    """

    prefix: str = ""
    is_safe: bool = False

    def __call__(self, stem: str, *suffixes: str) -> str:
        parts = map(self.escape_text, [self.prefix + stem, *suffixes])
        return ("_" if self.is_safe else ":").join(parts)

    def escape_text(self, text: str) -> str:
        return _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", text) if self.is_safe else text
