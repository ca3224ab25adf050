"""Conversion between Arrow data and Python values."""

import pyarrow as pa

from streamenc.core.categories import format_category
from streamenc.core.types import Record, Value
from streamenc.io.json_text import VerbatimNumber, format_json

type ArrowColumn = pa.Array | pa.ChunkedArray


class OutOfRangeTime(str):
    """The text of a time outside the years 1 to 9999. It can pass through, but not be encoded."""


def table_to_records(table: pa.Table) -> list[Record]:
    names, columns = table.column_names, map(column_to_values, table.columns)
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def column_to_values(column: ArrowColumn) -> list[Value]:
    try:
        return list(column.to_pylist())
    except ValueError, OverflowError:  # `datetime` has neither nanoseconds nor a year 10000
        return list(map(_scalar_to_value, column))


def _scalar_to_value(scalar: pa.Scalar) -> Value:
    """Return the Python value or, for a time that has none, the text that pandas would give."""
    try:
        return scalar.as_py()
    except (ValueError, OverflowError) as error:
        if isinstance(scalar, pa.StructScalar):
            return {name: _scalar_to_value(scalar[name]) for name in scalar}
        if isinstance(scalar, pa.ListScalar):
            return column_to_values(scalar.values)
        if isinstance(scalar, pa.TimestampScalar) and scalar.type.unit == "ns":
            microseconds, nanoseconds = divmod(scalar.value, 1000)
            timestamp = pa.scalar(microseconds, pa.timestamp("us", scalar.type.tz)).as_py()
            text = timestamp.isoformat(timespec="microseconds")
            return f"{text[:26]}{nanoseconds:03}{text[26:]}"
        text = scalar.cast(pa.string()).as_py()
        return OutOfRangeTime(text) if isinstance(error, OverflowError) else text


def make_string_array(values: list[Value]) -> pa.Array:
    """Return the text of each value. None becomes null, and lone surrogates are escaped."""
    texts = [None if value is None else _encode_value(value) for value in values]
    return pa.array(texts, pa.string())


def _encode_value(value: Value) -> bytes:
    if type(value) is int or type(value) is float:
        return repr(value).encode()  # the same text as JSON's, and several times faster
    is_json = isinstance(value, (bool, list, dict, VerbatimNumber))
    text = format_json(value) if is_json else format_category(value)
    return text.encode(errors="backslashreplace")
