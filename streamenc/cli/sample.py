"""Reads the labelled rows that `streamenc compare` holds in memory."""

import heapq
import itertools
import random
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamenc import CountEncoder, Encoder, TableEncoder
from streamenc.cli.delay_flags import DelayFlags
from streamenc.cli.input_flags import InputFlags
from streamenc.cli.input_parser import InputParser, check_has_positive
from streamenc.cli.rejects import BadRowHandler, handle_bad_rows
from streamenc.cli.roles import ColumnRoles
from streamenc.cli.tasks import infer_task
from streamenc.cli.terminal import format_count, print_notice
from streamenc.core.categories import format_category
from streamenc.core.errors import InputError, format_value
from streamenc.core.times import is_missing, to_epoch_seconds
from streamenc.core.types import Parameters, Record, Row, Value
from streamenc.encoders.row_order import is_sorted_by_label
from streamenc.evaluation import Delay, Kind, Task
from streamenc.io.column_names import require_columns
from streamenc.io.rows import BadRow
from streamenc.io.values.categories import CategoryNormalizer
from streamenc.io.values.labels import LabelColumnParser
from streamenc.io.values.numbers import NumberParser
from streamenc.joining.dates import parse_label_time


class _ParsedRow(NamedTuple):
    x: Record
    raw_label: Value
    line_number: int
    text: str


@dataclass
class Sample:
    """The labels in `stream` are numbers or class indices. `description` describes the task."""

    stream: list[tuple[Record, float]]
    fields: list[str]
    task: Task
    description: str
    delay: Delay | None


def read_sample(
    input_flags: InputFlags,
    delay_flags: DelayFlags,
    roles: ColumnRoles,
    parameters: Parameters,
    kind: Kind | None,
    max_rows: int | None,
    shuffle: bool,
) -> Sample:
    with (
        input_flags.open_source(roles.required, has_progress_bar=True) as source,
        handle_bad_rows(input_flags.rejects_path, source.row_unit) as on_bad_rows,
    ):
        if source.schema is not None:
            require_columns(roles.required, source.schema.names)
        categories = parameters.get("categories")
        normalizer = CategoryNormalizer(lambda: _list_categories(categories, source.schema))
        parser = InputParser(roles, input_flags, source, normalizer)
        validators: list[Encoder] = [CountEncoder(time=roles.time)]
        if "dates" in parameters:
            validators.append(TableEncoder(dates=parameters["dates"]))
        names: dict[str, None] = {}
        has_late_labels = delay_flags.timeout is not None
        valid_rows = _iter_valid_rows(parser, validators, on_bad_rows, names, has_late_labels)
        rows = _select_rows(valid_rows, max_rows, shuffle)
        if not names:
            raise InputError("there are no rows")
        require_columns(roles.required, names)
        number_parser = NumberParser(input_flags.decimal_mark, source.separator)
        raw_labels = [row.raw_label for row in rows]
        task, label_parser, description = infer_task(raw_labels, number_parser, parameters, kind)
        stream = _parse_labels(rows, task, label_parser, on_bad_rows)
        check_has_positive(label_parser)
    fields = [name for name in names if roles.is_encoded(name)]
    if not fields:
        raise InputError("there is no column to encode besides the target")
    delay = None
    if delay_flags.timeout is not None:
        stream.sort(key=lambda row: _get_times(row[0], roles)[0])
        times, label_times = np.array([_get_times(x, roles) for x, _ in stream]).reshape(-1, 2).T
        for x, _ in stream:
            x.pop(roles.label_time or "", None)
        label = delay_flags.default_label
        default = 0 if label is None else _encode_label(label, task, label_parser)
        delay = Delay(times, label_times, delay_flags.timeout, delay_flags.eager, default)
    _check_labels([y for _, y in stream])
    return Sample(stream, fields, task, f"{format_value(roles.target)} is {description}", delay)


def _get_times(x: Record, roles: ColumnRoles) -> tuple[float, float]:
    """Return the event time, and the label time or NaN."""
    at, label_at = x.get(roles.time or ""), x.get(roles.label_time or "")
    return to_epoch_seconds(at), np.nan if is_missing(label_at) else parse_label_time(label_at, at)


def _list_categories(categories: Value, schema: pa.Schema | None) -> list[Row]:
    """Return the value of `--categories` in the form of an encoder's summary."""
    if not isinstance(categories, dict):
        categories = dict.fromkeys(schema.names if schema else (), categories or ())
    return [{"field": name, "category": level} for name in categories for level in categories[name]]


def _iter_valid_rows(
    parser: InputParser,
    validators: list[Encoder],
    on_bad_rows: BadRowHandler,
    names: dict[str, None],
    has_late_labels: bool,
) -> Iterator[_ParsedRow]:
    """Yield the rows that all `validators` accept, and add their column names to `names`."""
    for batch in parser.iter_batches():
        rows = []
        for row_index, record, x, _ in parser.parse_records(batch):
            names |= dict.fromkeys(record)
            raw_label = record.get(parser.roles.target)
            try:
                for validator in validators:
                    validator.check_one(x, 0)
                format_category(raw_label)
                if has_late_labels:
                    _get_times(x, parser.roles)
                rows.append(_ParsedRow(x, raw_label, *batch.get_origin(row_index)))
            except InputError as error:
                batch.reject_row(row_index, error)
        on_bad_rows(batch.bad_rows)
        yield from rows


def _select_rows(
    rows: Iterator[_ParsedRow], max_rows: int | None, shuffle: bool
) -> list[_ParsedRow]:
    if shuffle:
        rng = random.Random(0)
        return heapq.nsmallest(max_rows or sys.maxsize, rows, key=lambda row: rng.random())
    selected = list(itertools.islice(rows, max_rows))
    if next(rows, None) is not None:
        print_notice(f"Using the first {format_count(len(selected), 'row')}. --rows 0 uses all.")
    return selected


def _parse_labels(
    rows: list[_ParsedRow], task: Task, parser: LabelColumnParser, on_bad_rows: BadRowHandler
) -> list[tuple[Record, float]]:
    stream, bad_rows, unlabelled_count = [], [], 0
    for row in rows:
        try:
            if parser.parse_value(row.raw_label) is None:
                unlabelled_count += 1
            else:
                stream.append((row.x, _encode_label(row.raw_label, task, parser)))
        except InputError as error:
            bad_rows.append(BadRow(row.line_number, row.text, error))
    on_bad_rows(bad_rows)
    if unlabelled_count:
        print_notice(f"Skipped {format_count(unlabelled_count, 'row')} with no label.")
    return stream


def _encode_label(raw_label: Value, task: Task, parser: LabelColumnParser) -> float:
    y = parser.to_number(parser.parse_value(raw_label))
    if task.kind != "numeric" and y not in range(task.classes):
        raise InputError(f"the label {format_value(raw_label)} is not one of the classes")
    return y if task.kind == "numeric" else int(y)


def _check_labels(labels: list[float]) -> None:
    if len(set(labels)) < 2:
        raise InputError(
            "the rows that were read have fewer than two distinct labels; "
            "if the file is sorted by label, use --shuffle"
        )
    if is_sorted_by_label(labels):
        print_notice(
            "Warning: the file is sorted by label, so the ranking favours models that track the "
            "most recent labels. Use --shuffle."
        )
