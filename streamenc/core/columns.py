"""Dictionary-encoded frame columns. Each distinct value is parsed once, not once per row."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from streamenc.core.arrays import allocate_ints, allocate_longs, as_floats, as_integers
from streamenc.core.categories import format_verbatim
from streamenc.core.context import RecordContext
from streamenc.core.errors import InputError
from streamenc.core.keys import Key, encode_integer
from streamenc.core.labels import LabelParser, NumericLabelParser, validate_weight
from streamenc.core.operator import Operator
from streamenc.core.stage import Stage
from streamenc.core.times import validate_epoch_seconds
from streamenc.core.types import Value

_NAN = math.nan
# `expand_to_rows` checks up to this many values for being constant.
_MAX_CONSTANT_CHECK_SIZE = 4096
# A numeric dictionary up to this size is parsed in advance, as a list is.
_MAX_PREPARSED_SIZE = 256


@dataclass(frozen=True)
class Column:
    """Row `i` holds `values[indices[i]]`. `values` is a list, or an int64 or float64 array."""

    values: list[Value] | NDArray[Value]
    indices: NDArray[np.integer]

    def get_value_list(self) -> list[Value]:
        return self.values if isinstance(self.values, list) else self.values.tolist()

    def to_list(self) -> list[Value]:
        values = self.get_value_list()
        return [values[row_index] for row_index in self.indices.tolist()]

    def take_rows(self, row_indices: NDArray[np.integer]) -> Column:
        return Column(self.values, self.indices[row_indices])

    def expand_to_rows(self, numbers: NDArray[Value]) -> NDArray[Value]:
        """Expand one number per distinct value to one per row, by broadcasting if constant."""
        if len(numbers) == 1 or (
            0 < len(numbers) <= _MAX_CONSTANT_CHECK_SIZE and (numbers == numbers[0]).all()
        ):
            return np.broadcast_to(numbers[:1], len(self.indices))
        expanded: NDArray[Value] = numbers.take(self.indices)
        return expanded


def factorize_values(values: list[Value]) -> Column:
    """Dictionary-encode arbitrary objects by type and text.

    Equality is not sufficient, because `True == 1` and lists are unhashable.
    """
    distinct: list[Value] = []
    index_by_identity: dict[object, int] = {}
    indices = allocate_ints(len(values))
    for row in range(len(values)):
        value = values[row]
        identity: object = value
        if type(value) is not str and type(value) is not int:
            try:
                identity = type(value), format_verbatim(value)
            except InputError:
                identity = None, row  # a collection, or a value that an operator will reject
        index = index_by_identity.get(identity)
        if index is None:
            index = index_by_identity[identity] = len(distinct)
            distinct.append(value)
        indices[row] = index
    return Column(distinct, np.asarray(indices))


class ColumnCursor:
    """Loads any row of a column into a key. The constructor raises for an invalid value.

    A large numeric dictionary is read directly from `integers` or `numbers`. Any other is parsed
    in advance into `codes` and `texts`.
    """

    def __init__(self, column: Column, operator: Operator, key: Key) -> None:
        self.indices, self.has_integers = as_integers(column.indices), False
        self.has_collections = self.has_fractions = False
        # Per distinct value, its text, or a `Key` if text and code do not describe it fully.
        self.texts: list[Value] | None = None
        values = column.values
        if isinstance(values, list) or key.is_verbatim or len(values) <= _MAX_PREPARSED_SIZE:
            self._parse_values(column.get_value_list(), operator, key)
        elif values.dtype.kind == "f":
            self.numbers = as_floats(values)
            self.has_fractions = bool(((values != np.rint(values)) & (values == values)).any())
        elif values.min() > -(10**18) and values.max() < 10**18:
            self.integers, self.has_integers = as_integers(values, np.longlong), True
        else:
            self._parse_values(column.get_value_list(), operator, key)

    def _parse_values(self, values: list[Value], operator: Operator, key: Key) -> None:
        self.codes, self.texts = allocate_longs(len(values)), []
        for index in range(len(values)):
            operator.read_value(values[index], key)
            key.materialize_text()
            self.codes[index] = key.code
            if key.items is None and key.number != key.number and not key.is_date:
                self.texts.append(key.text)
            else:
                copy = key.clone_empty()
                copy.copy_from(key)
                self.texts.append(copy)
                self.has_collections = self.has_collections or key.items is not None
                self.has_fractions = self.has_fractions or key.number == key.number

    def load_key(self, key: Key, row: int) -> None:
        index = self.indices[row]
        if self.texts is None:
            if self.has_integers:
                key.set_code(encode_integer(self.integers[index]), _NAN)
            else:
                key.set_number(self.numbers[index])
        elif type(self.texts[index]) is Key:
            key.copy_from(self.texts[index])
        else:
            key.set_code(self.codes[index], _NAN)
            key.text = self.texts[index]


class ContextColumns:
    """The labels, weights and times of a frame's rows, all validated before any is learned."""

    def __init__(
        self, stage: Stage, labels: Column, weights: Column, times: Column, learn: bool
    ) -> None:
        columns, values = _read_labels(stage.labels if learn else LabelParser(), labels)
        self.label_columns = labels.expand_to_rows(columns).data
        self.label_values = labels.expand_to_rows(values).data
        self.weights = weights.expand_to_rows(_parse_numbers(weights, validate_weight)).data
        self.times = times.expand_to_rows(_read_times(stage, times, learn)).data

    def load_context(self, context: RecordContext, row: int) -> None:
        context.label_column, context.label_value = self.label_columns[row], self.label_values[row]
        context.weight = self.weights[row]

    def has_zero_weight(self) -> bool:
        return not np.asarray(self.weights).all()


def _parse_numbers(column: Column, parse: Callable[[Value], float]) -> NDArray[np.float64]:
    """Convert each value with `parse`.

    `parse` accepts an interval of numbers, so an array is validated by its minimum and maximum.
    """
    if isinstance(column.values, list) or not len(column.values):
        return np.array([parse(value) for value in column.values], float)
    parse(column.values.min().item())
    parse(column.values.max().item())
    return column.values.astype(float, copy=False)


def _read_labels(
    labels: LabelParser, column: Column
) -> tuple[NDArray[np.intc], NDArray[np.float64]]:
    """Return the label column and the label value of each distinct label."""
    context = RecordContext()

    def parse_value(y: Value) -> float:
        labels.parse_label(y, context)
        return context.label_value

    if isinstance(labels, NumericLabelParser) and not labels.is_binary:
        values = _parse_numbers(column, parse_value)
        return np.ones(min(len(values), 1), np.intc), values
    pairs = [(parse_value(y), context.label_column) for y in column.get_value_list()]
    values, columns = np.array(pairs, float).reshape(-1, 2).T
    return columns.astype(np.intc), values


def _read_times(stage: Stage, column: Column, required: bool) -> NDArray[np.float64]:
    clock = stage.clock
    if clock is None or isinstance(column.values, list):
        return np.array(
            [clock.parse_time(value, required) if clock else 0 for value in column.values], float
        )
    times = column.values.astype(float, copy=False)
    for time in validate_epoch_seconds(times)[np.isnan(times)][:1].tolist():
        clock.parse_time(time, required)
    return times
