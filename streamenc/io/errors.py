"""Input errors that a reading option can fix, independent of how the caller names its options."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from streamenc.core.errors import InputError, format_value

MAX_LISTED_VALUES = 20


class Option(NamedTuple):
    """The name of an option, with a suggested value if one is known."""

    name: str
    value: str | None = None


def _format_keyword(option: Option) -> str:
    return f"{option.name}={'' if option.value is None else repr(option.value)}"


class OptionError(InputError):
    """A `problem` that any one of `remedies` fixes. `str` shows them as keyword arguments.

    >>> print(OptionError("the text is not UTF-8", Option("charset", "cp1252")))
    the text is not UTF-8; pass charset='cp1252'
    """

    def __init__(self, problem: str, *remedies: Option) -> None:
        super().__init__(problem, *remedies)
        self.problem, self.remedies = problem, remedies

    def __str__(self) -> str:
        return self.format_message(_format_keyword)

    def format_message(self, format_option: Callable[[Option], str]) -> str:
        """Return the message, with each remedy formatted by `format_option`."""
        return f"{self.problem}; pass {' or '.join(map(format_option, self.remedies))}"


class AmbiguousValueError(OptionError):
    """A value has two valid interpretations."""


def add_location(error: InputError, location: str) -> InputError:
    """Return `error` with a prefix such as "line 3", keeping its remedies."""
    if isinstance(error, OptionError):
        return type(error)(f"{location}: {error.problem}", *error.remedies)
    return InputError(f"{location}: {error}")


def format_values(values: Collection[object]) -> str:
    """Return the first `MAX_LISTED_VALUES` values, separated by commas, for an error message."""
    text = ", ".join(map(format_value, list(values)[:MAX_LISTED_VALUES]))
    return f"{text}, ..." if len(values) > MAX_LISTED_VALUES else text
