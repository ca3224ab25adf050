"""Reading a file of records from Python, by the same rules as the command."""

import math
import os
from collections.abc import Collection, Iterator

from streamenc.core.errors import InputError
from streamenc.core.types import Record
lazy from streamenc.io.errors import add_location
lazy from streamenc.io.options import ReadOptions
lazy from streamenc.io.source import open_source


def read_records(
    path: str | os.PathLike[str],
    *,
    expected: Collection[str] = (),
    separator: str | None = None,
    charset: str | None = None,
) -> Iterator[tuple[int, Record]]:
    """Stream a CSV, TSV, JSON Lines, Parquet or svmlight file in bounded memory.

    The file may be compressed with gzip, zstd, bzip2 or xz. Nothing is printed: notices, such as
    a skipped title or a detected charset, go to the `streamenc` logger at level INFO.

    Args:
        path: The file, or `"-"` for standard input.
        expected: Column names that help to distinguish the header from a title above it.
            They are not required, and every column is returned.
        separator: The character between columns. By default it is detected.
        charset: The file's character set, such as `"cp1251"`. By default it is detected.

    Yields:
        Each record's line number (in Parquet, its row number), counted from 1, and the record.
        The values of a CSV or TSV are strings. A repeated column name gets a suffix, as in
        `note.1`, unless it is `expected`, which is an error.

    Raises:
        InputError: The format is unsupported, or a row is invalid. The message names the file
            and the line. The records before that line have been yielded.
        OSError: The file cannot be read.
    """
    path = os.fspath(path)
    try:
        with open_source(path, ReadOptions(expected, separator, charset)) as source:
            for batch in source.batches:
                bad_row = min(batch.bad_rows, default=None)
                end_line = math.inf if bad_row is None else bad_row.line_number
                for row_index, record in enumerate(batch.to_records()):
                    if (line_number := batch.get_origin(row_index)[0]) < end_line:
                        yield line_number, record
                if bad_row is not None:
                    raise add_location(bad_row.error, f"{source.row_unit} {end_line}")
    except InputError as error:
        # Callers expect exactly `InputError`, with the remedy in the message.
        raise InputError(f"{path}: {error}") from None
