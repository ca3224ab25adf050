"""Converts the values in a file to an encoder's inputs, according to each column's role."""

import functools
import os
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import click
import pyarrow as pa
import pyarrow.compute as pc

from streamenc.cli.input_flags import InputFlags
from streamenc.cli.roles import ColumnRoles
from streamenc.cli.terminal import print_notice
from streamenc.core.categories import format_category
from streamenc.core.errors import InputError, format_value
from streamenc.core.types import Record, Value
from streamenc.io.arrow_values import OutOfRangeTime
from streamenc.io.column_names import check_not_repeated
from streamenc.io.errors import add_location, format_values
from streamenc.io.formats.base import Source
from streamenc.io.rows import RowBatch
from streamenc.io.values.categories import CategoryNormalizer
from streamenc.io.values.labels import LabelColumnParser
from streamenc.io.values.numbers import (
    AmountParser,
    NumberParser,
    is_amount,
    is_formatted_amount,
    is_spreadsheet_error,
)
from streamenc.io.values.times import TimeParser

_MAX_LOOKAHEAD_BYTES = 2**27
_ESTIMATED_RECORD_BYTES = 1000
_SAMPLE_ROW_COUNT = 1000
_TYPE_SAMPLE_SIZE = 50
_MAX_CATEGORICAL_CARDINALITY = 20
_FRACTION = r"^-?[0-9]+\.[0-9]+$"
_INTEGER = r"0|-?[1-9][0-9]{0,14}"
_FRACTION_TEXT = re.compile(_FRACTION)
_AMOUNT_TEXT = re.compile(rf"{_FRACTION}|{_INTEGER}|#[!-~]+|")
_STRINGS = (pa.string(), pa.large_string())


class InputParser:
    """Parses the labels, numbers and times of `source` and, if it is untyped, its categories.

    In a typed source, strings are categories as written, except for amounts that may be binned.
    """

    def __init__(
        self,
        roles: ColumnRoles,
        flags: InputFlags,
        source: Source,
        normalizer: CategoryNormalizer,
        label_parser: LabelColumnParser | None = None,
    ) -> None:
        check_not_repeated(source.original_names, roles.is_encoded)
        self.roles, self.label_parser, self._source = roles, label_parser, source
        self._normalizer = None if flags.as_written else normalizer
        self._decimal_mark, self._has_sampled = flags.decimal_mark, False
        formats = flags.time_formats
        for name in formats.keys() - {"", *roles.times}:
            raise click.UsageError(f"--time-format: {name!r} is not a column of times.")
        self._time_parsers = {
            name: TimeParser(name, formats.get(name, formats.get(""))) for name in roles.times
        }
        self._number_parsers = {
            name: NumberParser(flags.decimal_mark, source.separator) for name in roles.numeric
        }
        self._parsers = self._number_parsers | self._time_parsers

    def iter_batches(self) -> Iterator[RowBatch]:
        """Yield the source's batches, buffering them while a date format is ambiguous."""
        buffered, byte_count, ambiguity = [], 0, None
        for batch in self._source.batches:
            if self._normalizer is not None and len(batch) and not self._has_sampled:
                self._infer_amount_columns(batch.data[:_SAMPLE_ROW_COUNT], self._normalizer)
            for name, parser in self._time_parsers.items():
                parser.infer_format(batch.get_column(name))
            ambiguities = (parser.ambiguity for parser in self._time_parsers.values())
            ambiguity = next(filter(None, ambiguities), None)
            buffered.append(batch)
            if isinstance(batch.data, list):
                byte_count += _ESTIMATED_RECORD_BYTES * len(batch)
            else:
                byte_count += batch.data.nbytes
            if ambiguity is None:
                for ready_batch in buffered:
                    for name, parser in self._time_parsers.items():
                        parser.check_century(ready_batch.get_column(name))
                    yield ready_batch
                buffered, byte_count = [], 0
            elif self._source.is_live or byte_count > _MAX_LOOKAHEAD_BYTES:
                break
        if ambiguity is not None:
            raise ambiguity

    def _infer_amount_columns(
        self, sample: pa.Table | list[Record], normalizer: CategoryNormalizer
    ) -> None:
        """Find the numeric columns, and add a parser for each that has formatted amounts."""
        self._has_sampled, separator = True, self._source.separator
        if isinstance(sample, list):
            names = dict.fromkeys(name for record in sample for name in record)
        else:
            names = dict.fromkeys(field.name for field in sample.schema if field.type in _STRINGS)
        for name in filter(self.roles.may_be_binned, names):
            if isinstance(sample, list):
                texts = _get_distinct_strings([record.get(name) for record in sample])
            else:
                texts = _get_distinct_strings(sample[name].unique().to_pylist())
            values = [text for text in texts if text and not is_spreadsheet_error(text)]
            if 2 * sum(map(is_amount, values[:_TYPE_SAMPLE_SIZE])) > len(
                values[:_TYPE_SAMPLE_SIZE]
            ):
                normalizer.numeric_columns.add(name)
            amounts = [text for text in texts if is_formatted_amount(text, separator)]
            if 3 * len(amounts) <= len(texts):
                continue
            # A resumed state keeps its earlier decision, however few rows this file has.
            known = normalizer.known_categories.get(name)
            if known and any(is_formatted_amount(text, separator) for text in known):
                continue
            if known or len(texts) > _MAX_CATEGORICAL_CARDINALITY:
                parser = AmountParser(self._decimal_mark, separator)
                self._parsers[name] = self._number_parsers[name] = parser
                print_notice(
                    f"Reading column {format_value(name)} as numbers, "
                    f"such as {format_value(amounts[0])}."
                )

    def _holds_categories(self, name: str) -> bool:
        return name not in self._parsers and self.roles.holds_categories(name)

    def parse_records(self, batch: RowBatch) -> Iterator[tuple[int, Record, Record, Value]]:
        """Yield each row's index, raw record, inputs and label. An invalid row is rejected."""
        records, roles, label_parser = batch.to_records(), self.roles, self.label_parser
        for name, parser in [*self._number_parsers.items(), (roles.target, label_parser)]:
            if parser is not None and name is not None:
                parser.infer_format([record.get(name) for record in records])
        normalized_columns = self._normalize_columns(batch.data) if self._source.is_untyped else {}
        amounts_by_column = {
            name: amounts
            for name in self._amount_text_columns
            if (amounts := self._parse_amount_texts(name, [record.get(name) for record in records]))
        }
        for row_index, record in enumerate(records):
            x = {name: record[name] for name in roles.select_inputs(record)}
            for name, amounts in amounts_by_column.items():
                if type(value := x.get(name)) is str:
                    x[name] = amounts.get(value, value)
            for name, categories in normalized_columns.items():
                x[name] = categories[row_index]
            try:
                self._parse_values(x)
                y = label_parser.parse_value(record.get(roles.target)) if label_parser else None
            except InputError as error:
                batch.reject_row(row_index, error)
            else:
                yield row_index, record, x, y

    def _parse_values(self, x: Record) -> None:
        for name, value in x.items():
            try:
                if type(value) is OutOfRangeTime:
                    raise InputError(f"{format_value(value)} is outside the years 1 to 9999")
                if name in self._parsers:
                    x[name] = self._parsers[name].parse_value(value)
            except InputError as error:
                raise add_location(error, f"column {format_value(name)}") from None

    def _normalize_columns(self, table: pa.Table) -> dict[str, list[Value]]:
        """Return the values of those categorical columns that normalization changes."""
        changed = {}
        if self._normalizer is not None:
            for name in filter(self._holds_categories, table.column_names):
                texts = table[name].combine_chunks()
                categories = self._normalizer.normalize_array(name, texts)
                if self._has_fractions(name, categories):
                    changed[name] = list(map(_parse_exact_float, categories.tolist()))
                elif categories is not texts:
                    changed[name] = categories.tolist()
        return changed

    @functools.cached_property
    def _amount_text_columns(self) -> list[str]:
        """The columns of a typed source whose strings must become floats to be binned."""
        names = () if self._source.is_untyped else self.roles.named
        return list(filter(self.roles.is_binned_if_float, filter(self._holds_categories, names)))

    def _parse_amount_texts(self, name: str, values: list[Value]) -> dict[str, Value]:
        """Map each amount in `values` to its value in a CSV. Empty unless one has a fraction."""
        texts = _get_distinct_strings(values)
        if self._normalizer is None or not any(map(_FRACTION_TEXT.match, texts)):
            return {}
        texts = [text for text in texts if _AMOUNT_TEXT.fullmatch(text)]
        categories = self._normalizer.normalize_array(name, pa.array(texts, pa.string()))
        return dict(zip(texts, map(_parse_exact_float, categories.tolist()), strict=True))

    def _has_fractions(self, name: str, texts: pa.Array) -> bool:
        """Return whether column `name` must be converted to floats for the encoder to bin it."""
        is_candidate = self.roles.is_binned_if_float(name)
        return is_candidate and pc.match_substring_regex(texts, _FRACTION).true_count > 0

    def parse_table(self, table: pa.Table) -> tuple[pa.Table, pa.ChunkedArray | None]:
        """Return the inputs and the labels. Any invalid value raises an error."""
        X = table.select(self.roles.select_inputs(table.column_names))
        columns = dict(zip(X.column_names, X.columns, strict=True))
        for name in self._amount_text_columns:
            if name in columns and X[name].type in _STRINGS:
                column = pc.dictionary_encode(X[name]).combine_chunks()
                values = column.dictionary.tolist()
                if amounts := self._parse_amount_texts(name, values):
                    floats = pa.array([amounts.get(value, value) for value in values], pa.float64())
                    columns[name] = floats.take(column.indices)
        if self._normalizer is not None and self._source.is_untyped:
            names = list(filter(self._holds_categories, columns))
            # Encoders reuse the dictionary, so dictionary encoding adds no net cost.
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                encoded = list(pool.map(pc.dictionary_encode, X.select(names).columns))
            for name, column in zip(names, encoded, strict=True):
                columns[name] = self._normalizer.normalize_dictionary(name, column.combine_chunks())
                if self._has_fractions(name, texts := columns[name].dictionary):
                    # Arrow raises for non-numeric values, and the caller then encodes by record.
                    floats = pa.array(list(map(_parse_exact_float, texts.tolist())), pa.float64())
                    columns[name] = floats.take(columns[name].indices)
        for name in self._parsers.keys() & columns.keys():
            columns[name] = _parse_column(X[name], self._parsers[name])
        y = (
            _parse_column(table[self.roles.target], self.label_parser)
            if self.label_parser
            else None
        )
        return pa.table(columns) if columns else X, y


def check_has_positive(label_parser: LabelColumnParser) -> None:
    if label_parser.lacks_positive:
        raise InputError(
            f"no row has the label {label_parser.positive!r} given as --positive; "
            f"the labels are {format_values(label_parser.observed_labels)}"
        )


def _get_distinct_strings(values: list[Value]) -> list[str]:
    return list(dict.fromkeys(value for value in values if type(value) is str))


def _parse_exact_float(text: str) -> float | str | None:
    """Return the float whose category is `text` if there is one, else `text`, or None if empty."""
    is_fraction = re.match(_FRACTION, text) and format_category(float(text)) == text
    return float(text) if is_fraction or re.fullmatch(_INTEGER, text) else text or None


def _parse_column(
    column: pa.ChunkedArray, parser: LabelColumnParser | NumberParser | TimeParser
) -> pa.ChunkedArray:
    if (parsed := parser.parse_column(column)) is not None:
        return parsed
    encoded = pc.dictionary_encode(column).combine_chunks()
    values = encoded.dictionary.to_pylist()
    parser.infer_format(values)
    return pa.chunked_array([pa.array(map(parser.parse_value, values)).take(encoded.indices)])
