"""Parquet. Timestamps keep their stored precision."""

import functools
import io
from collections.abc import Iterator

import pyarrow as pa
from pyarrow import parquet

from streamenc.core.errors import InputError
from streamenc.io.arrow_values import table_to_records
from streamenc.io.column_names import make_unique_names, match_expected_names
from streamenc.io.formats.base import InputStream, Source, TableWriter
from streamenc.io.json_text import format_json
from streamenc.io.rows import RowBatch

_BATCH_ROW_COUNT = 50_000
_INDEX_PREFIX = "__index_level_"


def read_parquet(stream: InputStream) -> Source:
    try:
        file = _open_parquet(stream.binary)
    except pa.ArrowException as error:
        raise InputError(f"the input is not a complete Parquet file: {error}") from None
    # pandas stores an unnamed index as a column, which is not data.
    fields = [field for field in file.schema_arrow if not field.name.startswith(_INDEX_PREFIX)]
    names = match_expected_names([field.name for field in fields], stream.options.expected)
    names, original_names = make_unique_names(names)
    schema = pa.schema(map(pa.Field.with_name, fields, names, strict=True))
    return Source(
        _iter_batches(file, schema), schema, row_unit="row", original_names=original_names
    )


def _open_parquet(binary: io.BufferedReader) -> parquet.ParquetFile:
    """Open the file with Spark's INT96 timestamps in nanoseconds, or microseconds on overflow.

    Nanoseconds cover only the years 1677 to 2262, and Arrow wraps around silently.
    """
    open_file = functools.partial(parquet.ParquetFile, binary, buffer_size=2**20, pre_buffer=False)
    nanosecond_file = open_file()
    if paths := [field.path for field in nanosecond_file.schema if field.physical_type == "INT96"]:
        microsecond_file = open_file(coerce_int96_timestamp_unit="us")
        for nanoseconds, microseconds in zip(
            nanosecond_file.iter_batches(columns=paths, use_threads=False),
            microsecond_file.iter_batches(columns=paths, use_threads=False),
            strict=True,
        ):
            if not nanoseconds.cast(microseconds.schema, safe=False).equals(microseconds):
                return microsecond_file
    return nanosecond_file


def _iter_batches(file: parquet.ParquetFile, schema: pa.Schema) -> Iterator[RowBatch]:
    row_number, stored_names = 1, file.schema_arrow.names
    indices = [
        index for index, name in enumerate(stored_names) if not name.startswith(_INDEX_PREFIX)
    ]
    for batch in file.iter_batches(_BATCH_ROW_COUNT, use_threads=False):
        table = pa.table(batch.select(indices).columns, schema=schema)
        yield RowBatch(table, functools.partial(_get_origin, table, row_number))
        row_number += len(batch)


def _get_origin(table: pa.Table, first_row_number: int, row_index: int) -> tuple[int, str]:
    return first_row_number + row_index, format_json(table_to_records(table.slice(row_index, 1))[0])


class ParquetWriter(TableWriter):
    is_typed = True

    def __init__(self, file: io.BufferedIOBase, schema: pa.Schema) -> None:
        super().__init__(file, schema)
        self._writer = parquet.ParquetWriter(file, schema)

    def write_table(self, table: pa.Table) -> None:
        self._writer.write_table(table)

    def close(self) -> None:
        self._writer.close()
