"""Handling of bad rows: either the first one ends the run, or `--rejects` collects them."""

import contextlib
from collections.abc import Callable, Iterator

import pyarrow as pa

from streamenc.cli.outputs import open_output
from streamenc.cli.terminal import format_count, format_error, print_notice
from streamenc.core.errors import InputError
from streamenc.io.arrow_values import make_string_array
from streamenc.io.formats.delimited import CsvWriter, escape_csv_formula
from streamenc.io.rows import BadRow

type BadRowHandler = Callable[[list[BadRow]], None]


@contextlib.contextmanager
def handle_bad_rows(path: str | None, row_unit: str) -> Iterator[BadRowHandler]:
    """Yield a handler that writes bad rows to `path` or, if that is None, raises `InputError`."""
    schema = pa.schema({row_unit: pa.int64(), "cause": pa.string(), "text": pa.string()})
    row_count = 0

    def raise_first(rows: list[BadRow]) -> None:
        if row := min(rows, default=None):
            raise InputError(
                f"{row_unit} {row.line_number}: {format_error(row.error)}. "
                "(--rejects FILE sets bad rows aside.)"
            )

    def write_rows(rows: list[BadRow]) -> None:
        nonlocal row_count
        if rows := sorted(rows):
            row_count += len(rows)
            causes = [escape_csv_formula(format_error(row.error)) for row in rows]
            texts = [escape_csv_formula(row.text.removesuffix("\n")) for row in rows]
            columns = [[row.line_number for row in rows], *map(make_string_array, (causes, texts))]
            writer.write_table(pa.table(columns, schema=schema))

    if path is None:
        yield raise_first
        return
    with open_output(path) as file:
        writer = CsvWriter(file, schema)
        yield write_rows
    print_notice(f"Set aside {format_count(row_count, 'bad row')} in {path}.")
