"""CSV and TSV. Every value is read as a string, so `007` is not `7`, and `NA` may be Namibia."""

import csv
import functools
import io
import itertools
from collections import deque
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from streamenc.core.errors import InputError
from streamenc.io.arrow_values import column_to_values, make_string_array
from streamenc.io.csv_layout import detect_layout
from streamenc.io.formats.base import InputStream, Source, TableWriter
from streamenc.io.output import write_lines
from streamenc.io.rows import BadRow, RowBatch
from streamenc.io.spreadsheets import check_spreadsheet
from streamenc.io.text import MAX_LINE_LENGTH, check_decoded, split_lines

_FORMULA_PREFIXES = ("=", "+", "-", "@")


def read_delimited(stream: InputStream) -> Source:
    reader, options = _DelimitedReader(stream), stream.options
    batches = check_spreadsheet(reader, options.on_notice) if options.checks_spreadsheet else reader
    return Source(
        batches,
        reader.schema,
        reader.layout.separator,
        is_untyped=True,
        original_names=reader.layout.original_names,
    )


class _DelimitedReader:
    """Parses a block with Arrow if it has exactly one row per line, and with `csv` otherwise.

    Arrow reports neither a row's line number nor an unclosed quote.
    """

    def __init__(self, stream: InputStream) -> None:
        csv.field_size_limit(MAX_LINE_LENGTH)
        blocks = stream.iter_blocks()
        first_block = next(blocks)
        self.layout = detect_layout(first_block, stream.options)
        self.schema = pa.schema([(name, pa.string()) for name in self.layout.names])
        body = first_block.split("\n", self.layout.header_end_line)[-1]
        self._blocks = itertools.chain([body], blocks)
        self._line_number = self.layout.header_end_line + 1
        self._pending_lines: deque[str] = deque()
        self._empty_row_count = 0
        self._on_notice = stream.options.on_notice

    def __iter__(self) -> Iterator[RowBatch]:
        while (block := "".join(self._pending_lines) or next(self._blocks, None)) is not None:
            self._pending_lines.clear()
            yield self._parse_with_arrow(block) or self._parse_with_csv(block)
        if count := self._empty_row_count:
            noun = "row" if count == 1 else "rows"
            self._on_notice(f"Skipped {count:,} {noun} in which every value is empty.")

    def _parse_with_arrow(self, block: str) -> RowBatch | None:
        if self.layout.has_initial_space:
            return None
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(encoded := block.encode()),
                pyarrow.csv.ReadOptions(
                    column_names=self.layout.names,
                    use_threads=False,
                    block_size=8 * MAX_LINE_LENGTH,
                ),
                pyarrow.csv.ParseOptions(delimiter=self.layout.separator, newlines_in_values=True),
                pyarrow.csv.ConvertOptions(column_types=self.schema, check_utf8=False),
            )
        except pa.ArrowInvalid, UnicodeEncodeError:
            return None
        ends_inside_quote = len(table) and "\n" in table.columns[-1][-1].as_py()
        line_count = np.count_nonzero(np.frombuffer(encoded, np.uint8) == ord("\n"))
        if len(table) != line_count or ends_inside_quote or _has_blank_row(table):
            return None
        first_line, get_lines = self._line_number, functools.cache(lambda: split_lines(block))
        self._line_number += len(table)
        return RowBatch(table, lambda index: (first_line + index, get_lines()[index]))

    def _parse_with_csv(self, block: str) -> RowBatch:
        self._pending_lines.extend(split_lines(block))
        end_line = self._line_number + len(self._pending_lines)
        rows, origins, bad_rows = [], [], []
        while self._line_number < end_line:
            row_lines: list[str] = []
            try:
                if cells := self._parse_next_row(row_lines):
                    rows.append(cells)
                    origins.append((self._line_number, "".join(row_lines)))
            except InputError as error:
                bad_rows.append(BadRow(self._line_number, "".join(row_lines), error))
            self._line_number += len(row_lines)
        columns = list(zip(*rows, strict=True)) or [()] * len(self.schema)
        table = pa.table(columns, schema=self.schema)
        return RowBatch(table, origins.__getitem__, bad_rows)

    def _parse_next_row(self, row_lines: list[str]) -> list[str]:
        """Return the next row's cells (none if it is blank), appending its lines to `row_lines`."""
        try:
            cells = self._parse_cells(self._consume_lines(row_lines), strict=False)
            if len(row_lines) > 1 or (cells[-1:] and cells[-1].endswith("\n")):
                self._parse_cells(iter(row_lines), strict=True)
        except csv.Error:
            # The lines after an unclosed quote are parsed again, as separate rows.
            self._pending_lines.extendleft(reversed(row_lines[1:]))
            del row_lines[1:]
            raise InputError(
                f"a quote is not closed, or not within {MAX_LINE_LENGTH:,} characters"
            ) from None
        width, text = len(self.schema), "".join(cells)
        if not text.strip() and (width > 1 or '"' not in row_lines[0]):
            self._empty_row_count += len(cells) > 1
            return []
        check_decoded(text)
        if len(cells) < self.layout.min_width or "".join(cells[width:]).strip():
            raise InputError(f"expected {width} columns, as in the header, but found {len(cells)}")
        return cells[:width] if len(cells) >= width else cells + [""] * (width - len(cells))

    def _parse_cells(self, lines: Iterator[str], strict: bool) -> list[str]:
        separator, has_space = self.layout.separator, self.layout.has_initial_space
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=has_space, strict=strict)
        return next(reader)

    def _consume_lines(self, row_lines: list[str]) -> Iterator[str]:
        while self._pending_lines or self._load_next_block():
            row_lines.append(self._pending_lines.popleft())
            yield row_lines[-1]

    def _load_next_block(self) -> bool:
        self._pending_lines.extend(split_lines(next(self._blocks, "")))
        return bool(self._pending_lines)


def _has_blank_row(table: pa.Table) -> bool:
    is_blank = True
    for column in table.columns:
        is_blank = pc.and_(is_blank, pc.equal(pc.utf8_trim_whitespace(column), ""))
        if not pc.any(is_blank).as_py():
            return False
    return True


def escape_csv_formula(text: str) -> str:
    """Return `text`, prefixed with an apostrophe if a spreadsheet would evaluate it."""
    return f"'{text}" if text.lstrip().startswith(_FORMULA_PREFIXES) else text


class CsvWriter(TableWriter):
    """Quotes only where needed. Arrow's writer quotes every string, so also numbers from a CSV."""

    separator = ","

    def __init__(self, file: io.BufferedIOBase, schema: pa.Schema) -> None:
        super().__init__(file, schema)
        names = make_string_array(list(map(escape_csv_formula, schema.names)))
        header = self._format_cells(pa.chunked_array([names])).to_pylist()
        file.write(f"{self.separator.join(header)}\n".encode())

    def write_table(self, table: pa.Table) -> None:
        cells = list(map(self._format_cells, table.columns))
        lines = pc.binary_join_element_wise(*cells, self.separator, null_handling="replace")
        if len(cells) == 1:  # an empty line would not be read as a row
            lines = pc.if_else(pc.equal(lines, ""), '""', lines)
        write_lines(self.file, lines.combine_chunks())

    def _format_cells(self, column: pa.ChunkedArray) -> pa.ChunkedArray:
        if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
            return column.cast(pa.string())
        if column.type != pa.string():
            column = pa.chunked_array([make_string_array(column_to_values(column))])
        # A spreadsheet may also split at semicolons and tabs.
        special_characters = f'"\r\n;\t{self.separator}'
        # Searching the data buffers is many times faster than searching each value.
        content = b"".join(chunk.buffers()[2] or b"" for chunk in column.chunks)
        if not any(byte in content for byte in special_characters.encode()):
            return column
        needs_quotes = pc.match_substring_regex(column, f"[{special_characters}]")
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(column, '"', '""'), '"', "")
        return pc.if_else(needs_quotes, quoted, column)


class TsvWriter(CsvWriter):
    separator = "\t"
