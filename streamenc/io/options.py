"""The options for reading a file."""

import logging
from collections.abc import Callable, Collection
from dataclasses import dataclass

TIME_UNITS = ("seconds", "milliseconds", "spreadsheet")
"""The time formats that denote a column of numbers."""

_logger = logging.getLogger(__name__)


def _log_charset_guess(charset: str) -> None:
    _logger.info("The charset is detected as %s.", charset)


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. By default the callbacks log at level INFO.

    Attributes:
        expected: Column names that help to locate the header. They match in any letter case.
        separator: The character between columns, or None to detect it.
        charset: The character set, or None to detect it.
        checks_spreadsheet: Whether to skip a last row of totals and to report stray whitespace.
        on_notice: Receives a message about skipped or suspicious input.
        on_charset_guess: Receives the detected charset, if that is neither ASCII nor Unicode.
    """

    expected: Collection[str] = ()
    separator: str | None = None
    charset: str | None = None
    checks_spreadsheet: bool = False
    on_notice: Callable[[str], None] = _logger.info
    on_charset_guess: Callable[[str], None] = _log_charset_guess
