"""The evidence on whether a field is categorical or numeric, shared by all the encoders."""

import math

import numpy as np

from streamenc.core.arrays import allocate_floats, as_integers
from streamenc.core.context import RecordContext
from streamenc.core.keys import Key, KeyValue, decode_integer, is_integer_code
from streamenc.core.table import CategoryTable

_NAN = float("nan")
_MAX_NUMBER = 1e75
_PI = 3.141592653589793
_SAMPLE_SIZE = 16
_BASIS_SIZE = 8
_MIN_EVENTS = 15.0
_MIN_EXPLAINED_SHARE = 0.4
# The critical values of the chi-square distribution at p = 0.001, by degrees of freedom.
_CRITICAL_VALUES = frozendict({1: 10.8, 3: 16.3, 8: 26.1})


def parse_key_number(key: Key) -> float:
    """Return the number that `key` holds or whose text it holds, or NaN."""
    if key.number == key.number:
        return key.number if abs(key.number) <= _MAX_NUMBER else _NAN
    if is_integer_code(key.code):
        return float(decode_integer(key.code))
    return _NAN if key.text is None else parse_number(key.text)


def parse_number(text: str) -> float:
    for character in text:  # rejects most text without the cost of an exception
        if character not in "0123456789.-+eE ":
            return _NAN
    try:
        number = float(text) if text else _NAN
    except ValueError:
        return _NAN
    return number if abs(number) <= _MAX_NUMBER else _NAN


def parse_value_number(key_value: KeyValue) -> float:
    """Return the number that a stored key holds or whose text it holds, or NaN."""
    if isinstance(key_value, str):
        return parse_number(key_value)
    return _NAN if isinstance(key_value, tuple) else float(key_value)


def _get_part(key_value: KeyValue, part: int) -> KeyValue:
    return key_value[part] if part >= 0 and isinstance(key_value, tuple) else key_value


def may_hold_numbers(table: CategoryTable, part: int) -> bool:
    """Return whether a small sample of the keys has a number, to avoid profiling a text field."""
    keys = table.index.keys
    for index in range(0, len(keys), len(keys) // _SAMPLE_SIZE + 1):
        number = parse_value_number(_get_part(keys[index], part))
        if number == number:
            return True
    return False


class NumericProfile:
    """The distinct numbers among a table's keys in ascending order, each with its current sums.

    Args:
        table: The table, whose longest policy is read.
        part: The index of an input in a cross, or -1 for a single field.
        class_count: The number of label sums to read.
        context: Gives the current time.

    Attributes:
        size: The number of valid `numbers` and `weights`. `totals` has `class_count` for each.
        fraction_count: The number of `numbers` that are not integers.
        non_numeric_count: The number of keys that are neither numbers nor missing.
    """

    def __init__(
        self, table: CategoryTable, part: int, class_count: int, context: RecordContext
    ) -> None:
        self.size = self.fraction_count = self.non_numeric_count = 0
        self.class_count = class_count
        self._read_table(table, part, context)

    def _read_table(self, table: CategoryTable, part: int, context: RecordContext) -> None:
        keys, policy = table.index.keys, table.longest_policy
        numbers, count, non_numeric = allocate_floats(len(keys)), 0, set()
        for index in range(len(keys)):
            key_value = _get_part(keys[index], part)
            number = parse_value_number(key_value)
            numbers[index] = number if number == number else 2 * _MAX_NUMBER  # sorts last
            if number == number:
                count += 1
            elif key_value:
                non_numeric.add(key_value)
        order = as_integers(np.asarray(numbers).argsort(), np.longlong)
        self.numbers, self.weights = allocate_floats(count), allocate_floats(count)
        self.totals = allocate_floats(count * self.class_count)
        self.non_numeric_count = len(non_numeric)
        for index in range(count):
            number = numbers[order[index]]
            if not self.size or number != self.numbers[self.size - 1]:
                self.numbers[self.size] = number
                self.fraction_count += number != math.floor(number)
                self.size += 1
            slot = policy.read_row(order[index] + 1, context.now, context)
            self.weights[self.size - 1] += policy.accumulators.get_value(slot, 0)
            for column in range(self.class_count):
                offset = (self.size - 1) * self.class_count + column
                self.totals[offset] += policy.accumulators.get_value(slot, column + 1)

    def has_many_numbers(self, bin_count: int) -> bool:
        """Return whether numbers outnumber both the bins and the other keys.

        A field with few values, such as a rating, is better encoded as categories.
        """
        return self.size > bin_count and self.size > self.non_numeric_count

    def is_mostly_fractions(self) -> bool:
        """Return whether over a third of the distinct numbers are not integers.

        Weights are ignored, so that neither a frequent 0 nor a single outlier decides.
        """
        return 3 * self.fraction_count > self.size

    def has_significant_trend(self, variance: float, strictness: float = 1.0) -> bool:
        """Return whether the labels depend on the numbers' order, as for ages and not for ids.

        Args:
            variance: The variance of the labels, or NaN if every sum counts events.
            strictness: A factor on the critical value.
        """
        for column in range(self.class_count):
            score = self._compute_trend_score(column, variance)
            if score > strictness * (1 + math.log(self.class_count) / 7):
                return True
        return False

    def _compute_trend_score(self, column: int, variance: float) -> float:
        """Return a chi-square statistic for a smooth trend, divided by its critical value.

        The mean labels are projected on low-frequency cosines of the numbers' ranks. Each number is
        one observation, whose noise includes the variance between numbers. So ids with individual
        rates are no evidence at any weight, nor is a trend that explains little of that variance.
        """
        weight = total = repeats = between_variance = 0.0
        for index in range(self.size):
            weight += self.weights[index]
            total += self.totals[index * self.class_count + column]
        mean = total / weight if weight > 0 else 0.0
        if variance != variance:
            has_enough_events = min(total, weight - total) >= _MIN_EVENTS
            variance = mean * (1 - mean) if has_enough_events else 0.0
        if variance <= 0 or weight < 4 * _MIN_EVENTS:
            return 0.0
        for index in range(self.size):
            if self.weights[index] > 1:
                total = self.totals[index * self.class_count + column]
                residual = total - mean * self.weights[index]
                between_variance += residual * residual / self.weights[index] - variance
                repeats += self.weights[index] - 1
        between_variance = max(between_variance, 0.0) / (repeats + 4 * _MIN_EVENTS)
        factors, total_precision, weighted_total = allocate_floats(self.size), 0.0, 0.0
        for index in range(self.size):
            if self.weights[index] > 0:
                factors[index] = 1 / (variance + between_variance * self.weights[index])
                total_precision += factors[index] * self.weights[index]
                weighted_total += factors[index] * self.totals[index * self.class_count + column]
        projections, squares = allocate_floats(_BASIS_SIZE), allocate_floats(_BASIS_SIZE)
        rank = 0.0
        for index in range(self.size):
            precision = factors[index] * self.weights[index]
            total = self.totals[index * self.class_count + column]
            residual = factors[index] * total - precision * weighted_total / total_precision
            first_cosine = math.cos(_PI * (rank + precision / 2) / total_precision)
            previous_cosine, cosine, rank = 1.0, first_cosine, rank + precision
            for term in range(_BASIS_SIZE):  # the Chebyshev recurrence gives each next frequency
                projections[term] += cosine * residual
                squares[term] += cosine * cosine * residual * residual
                previous_cosine, cosine = cosine, 2 * first_cosine * cosine - previous_cosine
        best_score = chi_square = 0.0
        min_excess = _MIN_EXPLAINED_SHARE * between_variance * total_precision
        for term in range(_BASIS_SIZE):
            # Outliers among the labels make the observed noise exceed the expected noise.
            noise = max(total_precision / 2, 0.8 * squares[term])
            chi_square += projections[term] * projections[term] / noise
            if term + 1 in _CRITICAL_VALUES and chi_square - term - 1 >= min_excess:
                best_score = max(best_score, chi_square / _CRITICAL_VALUES[term + 1])
        return best_score
