"""Inference of an Arrow schema from records that have none."""

from collections import defaultdict

import pyarrow as pa

from streamenc.core.types import Record, Value
from streamenc.io.arrow_values import make_string_array
from streamenc.io.json_text import VerbatimNumber
from streamenc.io.values.numbers import fits_in_float

_MAX_EXACT_INTEGER = 2**53


class SchemaBuilder:
    """Collects the fields of records, and the types that represent their values exactly."""

    def __init__(self) -> None:
        self._types: dict[str, set[type]] = defaultdict(set)

    def __len__(self) -> int:
        return len(self._types)

    def add_records(self, records: list[Record]) -> list[str]:
        """Register the values of `records`, and return their field names."""
        names: dict[str, None] = {}
        for record in records:
            for name, value in record.items():
                self._types[name].add(_get_exact_type(value))
                names[name] = None
        return list(names)

    def build_schema(self, is_typed: bool) -> pa.Schema:
        """Return the schema of all records so far. Unless `is_typed`, every field is a string."""
        return pa.schema(
            (name, _get_arrow_type(types) if is_typed else pa.string())
            for name, types in self._types.items()
        )


def make_string_table(records: list[Record], names: list[str]) -> pa.Table:
    """Return the fields `names` as string columns, which can be cast to the inferred schema."""
    return pa.table(
        {name: make_string_array([record.get(name) for record in records]) for name in names}
    )


def make_uniform_table(records: list[Record], names: list[str]) -> pa.Table | None:
    """Return the fields `names` as a table, or None if Arrow would change a value.

    Arrow's JSON reader would convert strings to timestamps, and absent fields to nulls.
    """
    columns = {name: [record[name] for record in records] for name in names}
    for values in columns.values():
        if set(map(type, values)) - {type(None)} not in ({str}, {int}, {float}, {bool}):
            return None
    try:
        return pa.table(columns) if columns else None
    except ValueError, OverflowError:  # a lone surrogate, or an integer of over 64 bits
        return None


def _get_exact_type(value: Value) -> type:
    if isinstance(value, VerbatimNumber):
        return float if fits_in_float(value.text) else str
    return str if type(value) is int and abs(value) > _MAX_EXACT_INTEGER else type(value)


def _get_arrow_type(types: set[type]) -> pa.DataType:
    types = types - {type(None)}
    if types == {bool}:
        return pa.bool_()
    if types and types <= {int, float}:
        return pa.float64() if float in types else pa.int64()
    return pa.string()
