"""One run of `streamenc encode`."""

import contextlib
import dataclasses
import io
import itertools
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import click
import pyarrow as pa

from streamenc.cli.batch_encoder import BatchEncoder
from streamenc.cli.delay_flags import DelayFlags
from streamenc.cli.encoder_flags import EncoderFlags
from streamenc.cli.feature_writer import BlockWriter, write_record_batches
from streamenc.cli.input_flags import InputFlags
from streamenc.cli.input_parser import InputParser, check_has_positive
from streamenc.cli.outputs import check_distinct_files, open_output
from streamenc.cli.rejects import BadRowHandler, handle_bad_rows
from streamenc.cli.resuming import resume_encoder
from streamenc.cli.roles import ColumnRoles, get_encoder_roles, infers_unnamed_types
from streamenc.cli.row_order import RowOrderChecker
from streamenc.cli.terminal import format_count, print_notice
from streamenc.core.errors import InputError
from streamenc.core.types import Record
from streamenc.encoders.label_columns import find_label_columns
from streamenc.io.arrow_values import table_to_records
from streamenc.io.column_names import require_columns
from streamenc.io.formats.base import MatrixWriter, RecordWriter, Source, Writer
from streamenc.io.formats.registry import DEFAULT_FORMAT, LIVE_FORMAT, FileFormat
from streamenc.io.frames.frame import Frame, records_to_arrays
from streamenc.io.rows import RowBatch
from streamenc.io.values.categories import CategoryNormalizer
from streamenc.io.values.labels import LabelColumnParser
from streamenc.io.values.numbers import NumberParser
from streamenc.joiner import LabelJoiner
from streamenc.persistence import dumps
from streamenc.state.files import replace_atomically

_LABEL_SAMPLE_ROWS = 5000
_MAX_TRACKED_NAMES = 10_000


class EncodeJob:
    """The constructor validates the flags, and builds or loads the encoder."""

    def __init__(
        self,
        input_flags: InputFlags,
        encoder_flags: EncoderFlags,
        delay_flags: DelayFlags,
        output_path: str,
        output_format: FileFormat | None,
        state_path: str | None,
        learn: bool,
    ) -> None:
        self._writes_to_terminal = output_path == "-" and sys.stdout.isatty()
        if input_flags.path == "-" and sys.stdin.isatty():
            raise click.UsageError("Pass a FILE, or pipe rows to standard input.")
        if not learn and state_path is None:
            raise click.UsageError("--no-learn requires --state.")
        if output_format and output_format.magic and self._writes_to_terminal:
            raise click.UsageError(f"{output_format.title} is binary: pass a file with -o.")
        check_distinct_files(
            input_flags.path,
            {"--state": state_path, "--output": output_path, "--rejects": input_flags.rejects_path},
        )
        self._input_flags, self._encoder_flags = input_flags, encoder_flags
        self._delay_flags, self._learn = delay_flags, learn
        self._output_path, self._output_format = output_path, output_format
        self._state_path, self._state_version = state_path, _get_file_version(state_path)
        self._is_resumed = state_path is not None and (Path(state_path).exists() or not learn)
        self._writes_labels = bool(
            output_format and issubclass(output_format.load_writer(), MatrixWriter)
        )
        # The command itself uses these parameters, so the encoder need not accept them.
        self._command_parameters = {"positive", "classes"} if self._writes_labels else set()
        self._command_parameters |= set() if delay_flags.timeout is None else {"time"}
        self._joiner: LabelJoiner | None = None
        self._label_copies: tuple[str, ...] = ()
        if state_path and self._is_resumed:
            if learn and Path(state_path).is_dir():
                raise click.UsageError(
                    f"{state_path} is a directory; a Kafka state requires --no-learn."
                )
            self._encoder, self._joiner = resume_encoder(
                state_path, encoder_flags, delay_flags, self._command_parameters
            )
        else:
            self._encoder = encoder_flags.drop_unsupported(self._command_parameters).build_encoder()
        if learn and self._encoder.spec.needs_labels and encoder_flags.target is None:
            raise click.UsageError("This encoder learns from labels, so it requires --target.")
        if self._joiner is None:
            delay_flags.check_has_timeout()
        self._has_late_labels = learn and (
            self._joiner is not None or delay_flags.timeout is not None
        )
        if self._has_late_labels and self._get_roles().time is None:
            raise click.UsageError("Late labels require --time.")

    def encode_file(self, check_order: bool) -> None:
        roles = self._get_roles()
        # Files are committed in reverse order, so the state is never newer than the output.
        with contextlib.ExitStack() as stack:
            temporary_state = None
            if self._learn and self._state_path is not None:
                temporary_state = stack.enter_context(replace_atomically(self._state_path))
            source = stack.enter_context(
                self._input_flags.open_source(roles.required, not self._writes_to_terminal)
            )
            if self._learn and roles.encodes_unnamed and not source.is_live:
                self._label_copies = self._find_label_copies(source, roles)
                roles = self._get_roles()
            if source.schema is not None:
                roles = self._bind_columns(source, source.schema.names, roles)
            on_bad_rows = stack.enter_context(
                handle_bad_rows(self._input_flags.rejects_path, source.row_unit)
            )
            batch_encoder = self._make_batch_encoder(roles, source, check_order)
            file = stack.enter_context(open_output(self._output_path))
            self._write_output(file, source, batch_encoder, on_bad_rows)
            if temporary_state is not None:
                if _get_file_version(self._state_path) != self._state_version:
                    raise InputError(
                        f"another run has saved {self._state_path} since this run loaded it"
                    )
                estimator = self._encoder if self._joiner is None else self._joiner
                temporary_state.write_bytes(dumps(estimator))
        if count := batch_encoder.unlabelled_count:
            print_notice(f"Encoded but did not learn {format_count(count, 'row')} with no label.")

    def _get_roles(self) -> ColumnRoles:
        time, label_time = None, None
        if self._has_late_labels:
            time = self._encoder_flags.parameters.get("time")
            label_time = self._delay_flags.label_time
        target = self._encoder_flags.target
        roles = get_encoder_roles(self._encoder, self._learn, target, time, label_time)
        return dataclasses.replace(roles, label_copies=self._label_copies)

    def _find_label_copies(self, source: Source, roles: ColumnRoles) -> tuple[str, ...]:
        """Return the columns that map one-to-one to the target in the first rows of `source`."""
        if roles.target is None:
            return ()
        batches, first_batches = iter(source.batches), []
        records: list[Record] = []
        for batch in batches:
            first_batches.append(batch)
            rows = batch.data[: _LABEL_SAMPLE_ROWS - len(records)]
            records += rows if isinstance(rows, list) else table_to_records(rows)
            if len(records) == _LABEL_SAMPLE_ROWS:
                break
        source.batches = itertools.chain(first_batches, batches)
        labels = [record.get(roles.target) for record in records]
        frame = Frame(records_to_arrays(records))
        frame.names = dict.fromkeys(name for name in frame.names if roles.is_encoded(str(name)))
        found = find_label_columns(self._encoder.spec, frame, labels)
        for name in found:
            print_notice(f"Not encoding column {name!r}, which maps one-to-one to the target.")
        return tuple(map(str, found))

    def _bind_columns(self, source: Source, names: list[str], roles: ColumnRoles) -> ColumnRoles:
        """Validate the header, and return the final roles. A new encoder may be rebuilt."""
        require_columns(roles.required, names)
        fields = [name for name in names if roles.is_encoded(name)]
        if not fields:
            raise InputError("there is no column to encode besides the target")
        if self._encoder.spec.has_found_kinds:
            # Its fields are inferred, not named, but an additional column could be the label.
            return dataclasses.replace(roles, encodes_unnamed=False)
        if self._is_resumed or not roles.encodes_unnamed:
            return roles
        if infers_unnamed_types(self._encoder.spec.settings) and _peek_has_rows(source):
            return roles
        # Named fields give a header even for no rows, and are saved in the state.
        flags = self._encoder_flags.drop_unsupported(self._command_parameters)
        self._encoder = flags.build_encoder(fields=fields)
        return self._get_roles()

    def _make_batch_encoder(
        self, roles: ColumnRoles, source: Source, check_order: bool
    ) -> BatchEncoder:
        if self._has_late_labels and self._joiner is None:
            self._joiner = self._delay_flags.build_joiner(self._encoder)
        joiner, order_checker = self._joiner if self._has_late_labels else None, None
        if check_order and self._learn and not source.is_live:
            timeout = None if joiner is None else joiner.timeout
            order_checker = RowOrderChecker(self._encoder, roles.time, timeout)
        normalizer = CategoryNormalizer(self._encoder.summary)
        label_parser = None if roles.target is None else self._make_label_parser(source)
        parser = InputParser(roles, self._input_flags, source, normalizer, label_parser)
        return BatchEncoder(self._encoder, parser, self._learn, joiner, order_checker)

    def _make_label_parser(self, source: Source) -> LabelColumnParser | None:
        """Return None if the labels only pass through."""
        if not (self._writes_labels or (self._learn and self._encoder.spec.needs_labels)):
            return None
        part_parameters = [part.spec.settings for part in self._encoder.parts]
        values = {
            name: value
            for parameters in (*part_parameters, self._encoder_flags.parameters)
            for name, value in parameters.items()
            if value is not None
        }
        number_parser = NumberParser(self._input_flags.decimal_mark, source.separator)
        return LabelColumnParser(number_parser, values.get("positive"), values.get("classes"))

    def _write_output(
        self,
        file: io.BufferedIOBase,
        source: Source,
        batch_encoder: BatchEncoder,
        on_bad_rows: BadRowHandler,
    ) -> None:
        def encode_batches[T](encode: Callable[[RowBatch], T]) -> Iterator[T]:
            batches = self._iter_encoded(batch_encoder, encode, on_bad_rows)
            return batches if source.is_live else _delay_by_one(batches)

        output_format = self._output_format or (LIVE_FORMAT if source.is_live else DEFAULT_FORMAT)
        writer_class: type[Writer] = output_format.load_writer()
        if issubclass(writer_class, RecordWriter):
            write_record_batches(writer_class(file), encode_batches(batch_encoder.encode_records))
            return
        roles, label_parser = batch_encoder.parser.roles, batch_encoder.parser.label_parser
        schema = source.schema
        if schema is not None:
            schema = pa.schema([field for field in schema if not roles.is_encoded(field.name)])
        BlockWriter(self._encoder, writer_class, schema, source.original_names).write_batches(
            file,
            encode_batches(batch_encoder.encode_batch),
            label_parser.to_number if label_parser else lambda label: 0.0,
        )

    def _iter_encoded[T](
        self,
        batch_encoder: BatchEncoder,
        encode: Callable[[RowBatch], T],
        on_bad_rows: BadRowHandler,
    ) -> Iterator[T]:
        """Yield the encoded batches, and then run the checks that need the entire input."""
        roles, label_parser = batch_encoder.parser.roles, batch_encoder.parser.label_parser
        names: dict[str, None] = {}
        for batch in batch_encoder.parser.iter_batches():
            if isinstance(batch.data, list):
                for record in batch.data:
                    has_capacity = len(names) < _MAX_TRACKED_NAMES
                    names |= dict.fromkeys(
                        record if has_capacity else record.keys() & roles.required
                    )
            encoded = encode(batch)
            on_bad_rows(batch.bad_rows)
            yield encoded
        if names:  # with no header, a field may first appear in the last record
            self._check_field_names(roles, names, uses_target=label_parser is not None)
        # A file may lack the positive label if the resumed state has seen it.
        if (
            label_parser is not None
            and label_parser.lacks_positive
            and not any(row.get("events") for row in self._encoder.summary())
        ):
            check_has_positive(label_parser)
        if batch_encoder.order_checker is not None:
            batch_encoder.order_checker.check_order()

    def _check_field_names(
        self, roles: ColumnRoles, names: dict[str, None], uses_target: bool
    ) -> None:
        for name in roles.required:
            try:
                require_columns([name], names)
            except InputError as error:
                if not self._is_resumed or (name == roles.target and uses_target):
                    raise
                print_notice(f"Warning: {error}")  # a saved field may be rare, but is not a typo


def _peek_has_rows(source: Source) -> bool:
    batches = iter(source.batches)
    first_batches = list(itertools.islice(batches, 2))
    source.batches = itertools.chain(first_batches, batches)
    return len(first_batches) > 1 or any(map(len, first_batches))


def _get_file_version(path: str | None) -> tuple[int, int] | None:
    status = Path(path).stat() if path and Path(path).exists() else None
    return None if status is None else (status.st_ino, status.st_mtime_ns)


def _delay_by_one[T](batches: Iterator[T]) -> Iterator[T]:
    """Yield each batch after the next is ready, so a small file that fails prints nothing."""
    pending = list(itertools.islice(batches, 1))
    for batch in batches:
        yield pending.pop()
        pending.append(batch)
    yield from pending
