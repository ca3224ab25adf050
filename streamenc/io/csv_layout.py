"""Detection of a CSV's separator and header row.

General-purpose sniffers treat the rows above a ragged row as a title, and drop them. Here a title
must be narrower than the header, and the expected column names take priority over both heuristics.
"""

import contextlib
import csv
import itertools
import re
import statistics
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from streamenc.core.errors import InputError, format_value
from streamenc.io.column_names import MAX_COLUMNS, make_unique_names, match_expected_names
from streamenc.io.options import ReadOptions
from streamenc.io.text import check_decoded, split_lines

_SAMPLE_LINE_COUNT = 100
_SEPARATORS = ",;\t|"
_CELL_BOUNDARY = rf"[{_SEPARATORS}\n]"
# A quoted cell under any separator. The sample may end inside one.
_QUOTED_CELL = re.compile(rf'(?:^|{_CELL_BOUNDARY}) *"((?:[^"]|"")*+)(?="{_CELL_BOUNDARY}|\Z)')


@dataclass(frozen=True)
class CsvLayout:
    """The layout of a file.

    Attributes:
        has_initial_space: Whether a space follows each separator.
        names: The unique column names. `original_names` is as in `Source`.
        min_width: The number of cells that a row must have: up to the last named column.
    """

    separator: str
    has_initial_space: bool
    names: list[str]
    original_names: dict[str, str]
    min_width: int
    header_end_line: int


class _Row(NamedTuple):
    cells: list[str]
    end_line: int
    untrimmed_width: int


def detect_layout(first_block: str, options: ReadOptions) -> CsvLayout:
    """Return the layout of a file that starts with the complete lines in `first_block`."""
    lines = [f"{line}\n" for line in first_block.split("\n", _SAMPLE_LINE_COUNT)[:-1]]
    folded_names = {str(name).casefold() for name in options.expected}
    separator = options.separator or _detect_separator(lines, folded_names)
    rows = _parse_rows(lines, separator)
    if not rows:
        raise InputError("the input is empty")
    header = _find_header(rows, folded_names)
    if header is not rows[0]:
        title = format_value(separator.join(rows[0].cells))
        options.on_notice(f"The header is line {header.end_line}. Skipped above it: {title}.")
    check_decoded("".join(header.cells))
    line = lines[header.end_line - 1]
    has_initial_space = 0 < line.count(separator) == line.count(f"{separator} ")
    cells = header.cells + [""] * _count_trailing_columns(first_block, separator, header)
    names = [name or f"column{number}" for number, name in enumerate(cells, 1)]
    if len(names) > MAX_COLUMNS:
        raise InputError(f"the header has {len(names):,} columns; the limit is {MAX_COLUMNS:,}")
    names, original_names = make_unique_names(match_expected_names(names, options.expected))
    return CsvLayout(
        separator, has_initial_space, names, original_names, len(header.cells), header.end_line
    )


def _count_trailing_columns(block: str, separator: str, header: _Row) -> int:
    """Count the unnamed columns at the end of `header`, up to the last with a value in `block`.

    Spreadsheets also export columns that are entirely empty, which are not data.
    """
    width = len(header.cells)
    if width < header.untrimmed_width:
        lines = split_lines(block)[header.end_line :]
        with contextlib.suppress(csv.Error):  # the reader reports an unclosed quote
            for cells in csv.reader(lines, delimiter=separator, skipinitialspace=True):
                while len(cells) <= header.untrimmed_width and "".join(cells[width:]).strip():
                    width += 1
    return width - len(header.cells)


def _detect_separator(lines: list[str], folded_names: set[str]) -> str:
    # Under a wrong separator quotes are not recognized, so quoted text would affect its score.
    masked_lines = split_lines(_QUOTED_CELL.sub(_mask_boundaries, "".join(lines)))
    return max(
        _SEPARATORS,
        key=lambda separator: (
            any(_has_name(row, folded_names) for row in _parse_rows(masked_lines, separator)),
            _score_regularity(masked_lines, separator),
        ),
    )


def _mask_boundaries(quoted: re.Match[str]) -> str:
    return quoted[0].removesuffix(quoted[1]) + re.sub(_CELL_BOUNDARY, " ", quoted[1])


def _score_regularity(lines: list[str], separator: str) -> tuple[int, bool]:
    """Score `separator` by the rows that it splits, and by those that have the modal width.

    The score is zero unless it splits at least half of the rows.
    """
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    widths = [len(cells) for cells in reader if "".join(cells).strip()]
    width_counts = Counter(width for width in widths if width > 1)
    if not width_counts or 2 * width_counts.total() < len(widths):
        return 0, False
    # Decimal commas can be as regular as the separator, but they do not split the header.
    return width_counts.total() + max(width_counts.values()), widths[0] > 1


def _parse_rows(lines: list[str], separator: str) -> list[_Row]:
    """Return the non-blank rows, with cells stripped and trailing empty cells removed."""
    reader, rows = csv.reader(lines, delimiter=separator, skipinitialspace=True), []
    for cells in reader:
        reversed_cells = itertools.dropwhile(lambda cell: not cell, map(str.strip, reversed(cells)))
        if trimmed := list(reversed_cells)[::-1]:
            rows.append(_Row(trimmed, reader.line_num, len(cells)))
    return rows


def _has_name(row: _Row, folded_names: set[str]) -> bool:
    return len(row.cells) > 1 and not folded_names.isdisjoint(map(str.casefold, row.cells))


def _find_header(rows: list[_Row], folded_names: set[str]) -> _Row:
    candidates = [rows[0]]
    for row in rows:
        if len(row.cells) > len(candidates[-1].cells):
            candidates.append(row)
    median_width = statistics.median_low(len(row.cells) for row in rows[len(rows) // 2 :])
    return max(
        candidates,
        key=lambda row: (_has_name(row, folded_names), 2 * len(row.cells) > median_width),
    )
