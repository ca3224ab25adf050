"""The interfaces of a file format: what its reader takes and returns, and its kinds of writer."""

import functools
import io
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
lazy from scipy.sparse import csr_matrix

from streamenc.core.errors import InputError
from streamenc.core.types import Record
from streamenc.io.options import ReadOptions
from streamenc.io.rows import BadRow, RowBatch
from streamenc.io.text import check_decoded, iter_text_blocks, split_lines

type FeatureMatrix = NDArray[np.float64] | csr_matrix
type Reader = Callable[[InputStream], Source]
type Writer = TableWriter | RecordWriter | MatrixWriter


class InputStream:
    """Decompressed input. A reader uses either `binary` or `iter_blocks`, not both.

    A live stream is a pipe that may never end, so a reader must not wait for further input.
    """

    def __init__(self, binary: io.BufferedReader, options: ReadOptions, is_live: bool) -> None:
        self.binary, self.options, self.is_live = binary, options, is_live
        self._blocks = iter_text_blocks(binary, options.charset, is_live, options.on_charset_guess)

    @functools.cached_property
    def first_block(self) -> str:
        """The text up to the end of the first block that is not blank."""
        text = ""
        while not text.strip() and (block := next(self._blocks, "")):
            text += block
        return text

    def iter_blocks(self) -> Iterator[str]:
        """Return the text as blocks of complete lines, starting with `first_block`."""
        return itertools.chain([self.first_block], self._blocks)


@dataclass
class Source:
    """The rows of an open file.

    Attributes:
        batches: The rows. They can be iterated once.
        schema: The columns, or None if each record has its own fields.
        separator: The column separator, which is evidence of the decimal mark.
        row_unit: What a row's number counts: "line" or "row".
        is_untyped: Whether every value is a string.
        is_live: As for `InputStream`.
        byte_count: The size of the file, or None for a pipe.
        get_offset: Returns how many of those bytes have been read.
        original_names: The name in the file of each column that was renamed to be unique.
    """

    batches: Iterable[RowBatch]
    schema: pa.Schema | None = None
    separator: str = ","
    row_unit: str = "line"
    is_untyped: bool = False
    is_live: bool = False
    byte_count: int | None = None
    get_offset: Callable[[], int] = lambda: 0
    original_names: dict[str, str] = field(default_factory=dict)


class TableWriter(ABC):
    """Writes tables that share a schema. `is_typed` is whether the format stores column types."""

    is_typed: ClassVar[bool] = False

    def __init__(self, file: io.BufferedIOBase, schema: pa.Schema) -> None:
        self.file, self.schema = file, schema

    @abstractmethod
    def write_table(self, table: pa.Table) -> None: ...

    def close(self) -> None:  # noqa: B027
        """Write the footer, if the format has one. `file` stays open."""


class RecordWriter(ABC):
    """Writes records whose fields may differ."""

    def __init__(self, file: io.BufferedIOBase) -> None:
        self.file = file

    @abstractmethod
    def write_records(self, records: Iterable[Record]) -> None: ...


class MatrixWriter(ABC):
    """Writes numbered features and a numeric label for each row, and no other columns."""

    def __init__(self, file: io.BufferedIOBase) -> None:
        self.file = file

    @abstractmethod
    def write_matrix(self, values: FeatureMatrix, indices: list[int], labels: list[float]) -> None:
        """Write rows. `indices` has the zero-based feature index of each column of `values`."""


def parse_record_lines(
    stream: InputStream,
    parse_line: Callable[[str], Record | None],
    parse_verbatim: Callable[[str], Record] | None = None,
) -> Iterator[RowBatch]:
    """Yield the batches of a text format that has one record per line.

    `parse_line` returns None to skip a line, and raises `ValueError` to reject it.
    """
    line_number = 0
    for block in stream.iter_blocks():
        records, origins, bad_rows = [], [], []
        for line in split_lines(block):
            line_number += 1
            try:
                check_decoded(line)
                if not line.isspace() and (record := parse_line(line)) is not None:
                    records.append(record)
                    origins.append((line_number, line))
            except ValueError as error:
                cause = error if isinstance(error, InputError) else InputError(str(error))
                bad_rows.append(BadRow(line_number, line, cause))
        yield RowBatch(records, origins.__getitem__, bad_rows, parse_verbatim)
