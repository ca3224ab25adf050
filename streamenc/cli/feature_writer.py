"""Writes encoded batches in any output format. The set of features may grow between batches."""

import contextlib
import io
import itertools
import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import IO

import numpy as np
import pyarrow as pa

from streamenc.cli.blocks import (
    EncodedBatch,
    EncodedBlock,
    EncodedRow,
    FeatureName,
    build_block,
    check_no_collision,
)
from streamenc.core.errors import InputError
from streamenc.core.types import Value
from streamenc.encoders.base import Encoder
from streamenc.io.arrow_values import make_string_array
from streamenc.io.column_names import MAX_COLUMNS
from streamenc.io.formats.base import MatrixWriter, RecordWriter, TableWriter
from streamenc.io.frames.blocks import MAX_DENSE_SLOTS
from streamenc.io.record_schema import SchemaBuilder, make_string_table

_MAX_CELLS_PER_TABLE = 2**23


def write_record_batches(writer: RecordWriter, batches: Iterable[list[EncodedRow]]) -> None:
    """Write and flush each batch, so that a live input is answered immediately."""
    for rows in batches:
        for row in rows:
            check_no_collision(row.features, row.passthrough)
        writer.write_records(row.features | row.passthrough for row in rows)
        writer.file.flush()


class BlockWriter:
    """Writes all batches under one header. `passthrough_schema` is None if the input has none.

    Unless the header is known in advance, blocks are spooled to a temporary file until the input
    ends. `original_names` is as in `Source`.
    """

    def __init__(
        self,
        encoder: Encoder,
        writer_class: type[TableWriter | MatrixWriter],
        passthrough_schema: pa.Schema | None,
        original_names: dict[str, str],
    ) -> None:
        self._encoder, self._writer_class = encoder, writer_class
        self._passthrough_schema, self._original_names = passthrough_schema, original_names
        self._is_matrix = issubclass(writer_class, MatrixWriter)
        self._has_growing_header = not encoder.spec.is_dense
        self._seen_names: dict[FeatureName, None] = {}
        self._schema_builder = SchemaBuilder()

    def write_batches(
        self,
        file: io.BufferedIOBase,
        batches: Iterable[EncodedBatch],
        label_to_number: Callable[[Value], float],
    ) -> None:
        """Write `batches` to `file`. Only a `MatrixWriter` uses `label_to_number`."""
        blocks: Iterator[EncodedBlock] = map(self._register_batch, filter(len, batches))
        with contextlib.ExitStack() as stack:
            if self._has_growing_header or self._passthrough_schema is None:
                blocks = _spool_blocks(blocks, stack.enter_context(tempfile.TemporaryFile()))
            # Reading ahead completes the header, and an early error then leaves no output.
            blocks = itertools.chain(list(itertools.islice(blocks, 1)), blocks)
            if issubclass(self._writer_class, MatrixWriter):
                self._write_matrices(self._writer_class(file), blocks, label_to_number)
            else:
                self._write_tables(self._writer_class, file, blocks)

    def _register_batch(self, batch: EncodedBatch) -> EncodedBlock:
        """Return `batch` as a block with Arrow passthrough columns, and record its names."""
        if isinstance(batch, list):
            batch = build_block(batch, [row.passthrough for row in batch], self._has_growing_header)
        self._seen_names |= dict.fromkeys(batch.names)
        if isinstance(batch.passthrough, list):
            names = self._schema_builder.add_records(batch.passthrough)
            self._check_width(len(self._seen_names))
            # The values are strings until the input ends, since a later row may change a type.
            batch.passthrough = make_string_table(batch.passthrough, names)
        self._check_width(len(self._seen_names))
        return batch

    def _check_width(self, feature_count: int) -> None:
        if not self._is_matrix and feature_count + len(self._schema_builder) > MAX_COLUMNS:
            raise InputError(
                f"the output would exceed the limit of {MAX_COLUMNS:,} columns; use --format "
                "svmlight or jsonl, which are sparse, or lower --max-categories or --bits"
            )

    def _get_slot(self, name: FeatureName) -> int:
        """Return the slot index in the name of a hashed feature."""
        return int(str(name).removeprefix(self._encoder.spec.settings.get("prefix") or ""))

    def _build_header(self) -> list[FeatureName]:
        spec = self._encoder.spec
        if spec.is_stateless and spec.slots > MAX_DENSE_SLOTS:
            return sorted(self._seen_names, key=self._get_slot)
        if spec.is_stateless or self._is_matrix:
            names = self._encoder.feature_names()
        else:
            names = [
                name for name in spec.named_outputs() if name in self._seen_names or not spec.slots
            ]
        return list(dict.fromkeys(names) | self._seen_names)

    def _write_matrices(
        self,
        writer: MatrixWriter,
        blocks: Iterable[EncodedBlock],
        label_to_number: Callable[[Value], float],
    ) -> None:
        index_by_name = {name: index for index, name in enumerate(self._build_header())}
        get_index = self._get_slot if self._encoder.spec.is_stateless else index_by_name.__getitem__
        for block in blocks:
            labels = block.labels
            labels = labels if isinstance(labels, list | None) else labels.to_pylist()
            numbers = list(map(label_to_number, labels or [None] * len(block)))
            writer.write_matrix(block.values, list(map(get_index, block.names)), numbers)

    def _write_tables(
        self,
        writer_class: type[TableWriter],
        file: io.BufferedIOBase,
        blocks: Iterable[EncodedBlock],
    ) -> None:
        header = self._build_header()
        self._check_width(len(header))
        passthrough_schema = self._passthrough_schema
        # A record with no schema may lack a dense feature's field, which gives null.
        is_nullable = passthrough_schema is None and not self._has_growing_header
        if passthrough_schema is None:
            passthrough_schema = self._schema_builder.build_schema(writer_class.is_typed)
        check_no_collision(header, set(passthrough_schema.names))
        dtype = np.dtype(float) if is_nullable else self._encoder.spec.dtype
        names = make_string_array(list(map(str, header))).to_pylist()
        feature_fields = [(name, pa.from_numpy_dtype(dtype)) for name in names]
        # Most readers of a typed format reject repeated names.
        original_names = {} if writer_class.is_typed else self._original_names
        passthrough_fields = [
            field.with_name(original_names.get(field.name, field.name))
            for field in passthrough_schema
        ]
        schema = pa.schema([*feature_fields, *passthrough_fields])
        if not schema.names:
            return
        index_by_name = {name: index for index, name in enumerate(header)}
        step = _MAX_CELLS_PER_TABLE // len(schema)
        with _write_in_background(writer_class(file, schema)) as write_table:
            for block in blocks:
                for start in range(0, len(block), step):
                    rows = block.values[start : start + step]
                    row_count = rows.shape[0]
                    values = np.full((len(header), row_count), np.nan if is_nullable else 0, dtype)
                    dense = rows if isinstance(rows, np.ndarray) else rows.astype(dtype).toarray()
                    values[[index_by_name[name] for name in block.names]] = dense.T
                    columns = [pa.array(column, from_pandas=True) for column in values]
                    passthrough = block.passthrough[start : start + step]
                    columns += _cast_columns(passthrough, passthrough_schema, row_count)
                    write_table(pa.table(columns, schema=schema))


@contextlib.contextmanager
def _write_in_background(writer: TableWriter) -> Iterator[Callable[[pa.Table], None]]:
    """Yield a function that writes on a thread: formatting numbers costs as much as encoding."""
    with contextlib.closing(writer), ThreadPoolExecutor(1) as pool:
        pending = pool.submit(lambda: None)

        def submit_table(table: pa.Table) -> None:
            nonlocal pending
            pending.result()
            pending = pool.submit(writer.write_table, table)

        yield submit_table
        pending.result()


def _spool_blocks(blocks: Iterable[EncodedBlock], spool: IO[bytes]) -> Iterator[EncodedBlock]:
    """Consume all `blocks` before yielding the first. `spool` must be private to this process."""
    block_count = 0
    for block in blocks:
        pickle.dump(block, spool)
        block_count += 1
    spool.seek(0)
    for _ in range(block_count):
        yield pickle.load(spool)


def _cast_columns(table: pa.Table, schema: pa.Schema, row_count: int) -> list[pa.ChunkedArray]:
    """Return the columns of `schema`, with nulls for those that `table` lacks."""
    names = set(table.column_names)
    return [
        table[field.name].cast(field.type)
        if field.name in names
        else pa.nulls(row_count, field.type)
        for field in schema
    ]
