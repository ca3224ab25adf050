"""Checks for spreadsheet exports: a last row of totals, and stray whitespace."""

import contextlib
from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa

from streamenc.core.errors import InputError, format_value
from streamenc.io.rows import RowBatch
from streamenc.io.values.numbers import NumberParser

_SAMPLE_ROW_COUNT = 1000
_MAX_CATEGORY_LENGTH = 40  # a longer value is free text
_TOTAL_WORDS = {"total", "totals", "grand total", "sum", "summe", "gesamt", "totale", "totaal"}


def check_spreadsheet(
    batches: Iterable[RowBatch], on_notice: Callable[[str], None]
) -> Iterator[RowBatch]:
    """Yield `batches` without a last row of totals. Report stray whitespace in the first rows."""
    pending: list[RowBatch] = []  # a batch that ends in totals, and the empty batches after it
    recent_rows: pa.Table | None = None
    for batch in batches:
        if len(batch):
            tables = [batch.data[-_SAMPLE_ROW_COUNT:]]
            if recent_rows is None:
                _report_whitespace(batch.data[:_SAMPLE_ROW_COUNT], on_notice)
            else:
                tables.insert(0, recent_rows[-_SAMPLE_ROW_COUNT:])
            recent_rows = pa.concat_tables(tables)
            yield from pending
            pending = []
        if pending or (len(batch) and _ends_in_totals(recent_rows)):
            pending.append(batch)
        else:
            yield batch
    if pending:
        line_number, text = pending[0].get_origin(len(pending[0]) - 1)
        on_notice(f"Skipped line {line_number}, a row of totals: {format_value(text.strip())}.")
        pending[0].data = pending[0].data[:-1]
    yield from pending


def _report_whitespace(table: pa.Table, on_notice: Callable[[str], None]) -> None:
    for name, column in zip(table.column_names, table.columns, strict=True):
        values = dict.fromkeys(column.unique().to_pylist())
        for value in values:
            stripped = value.strip()
            if len(value) <= _MAX_CATEGORY_LENGTH and value != stripped and stripped in values:
                on_notice(
                    f"Warning: column {format_value(name)} has {format_value(value)} and "
                    f"{format_value(stripped)}, which are different categories."
                )
                return


def _ends_in_totals(table: pa.Table) -> bool:
    """Return whether the last row is a word such as "Total", followed only by numbers.

    "Total" is also a company, so one number must lie outside the range of its column.
    """
    word, *cells = (column[-1].as_py() for column in table.columns)
    if word.strip(" :").casefold() not in _TOTAL_WORDS or word in table.columns[0][:-1].to_pylist():
        return False
    if any(cell.strip() and not _parse_numbers([cell]) for cell in cells):
        return False
    for cell, column in zip(cells, table.columns[1:], strict=True):
        *previous, last = _parse_numbers(column.to_pylist()) or [0]
        if cell.strip() and previous and not min(previous) <= last <= max(previous):
            return True
    return False


def _parse_numbers(texts: list[str]) -> list[float]:
    """Return the numbers in `texts`, under the decimal mark that parses more of them."""
    numbers_by_mark: dict[str, list[float]] = {".": [], ",": []}
    for decimal_mark, numbers in numbers_by_mark.items():
        parser = NumberParser(decimal_mark, ",")
        for text in texts:
            with contextlib.suppress(InputError):
                if (number := parser.parse_value(text)) is not None:
                    numbers.append(number)
    return max(numbers_by_mark.values(), key=len)
