"""Serialization of records to bytes, so that pending events are compact and quick to save."""

import json
import struct
from collections.abc import Iterable

from streamenc.core.errors import InputError
from streamenc.core.types import Value
from streamenc.state.values import from_plain, to_plain

_JSON_SCALAR_TYPES = frozenset([str, int, float, bool, type(None)])
_MAX_HEADERS = 256
_encode_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_decode_json = json.JSONDecoder().raw_decode


class RecordPacker:
    """Packs a list of records as one line of JSON, followed by their floats in binary.

    The line has a pair `[header, values]` for each record, with 0.0 in place of each float. If
    every value is a float, as in most features, `values` is only their count.

    Args:
        headers: The lists of field names that records refer to by index. Beyond `_MAX_HEADERS`,
            as with sparse features, a record lists its names inline.
    """

    def __init__(self, headers: Iterable[list[Value]] = ()) -> None:
        self.headers = [tuple(from_plain(names)) for names in headers]
        self._header_indices = {names: index for index, names in enumerate(self.headers)}

    def pack_records(self, records: list[Value], convert_all: bool = False) -> tuple[bytes, bool]:
        """Return the bytes of some dicts or bare values, and whether they are certainly lossless.

        With `convert_all`, even JSON scalars go through `to_plain`.
        """
        floats: list[float] = []
        entries, is_lossless = [], True
        for record in records:
            is_dict = isinstance(record, dict)
            values = list(record.values()) if is_dict else [record]
            value_types = set(map(type, values))
            if convert_all or not value_types <= _JSON_SCALAR_TYPES:
                values, is_lossless = list(map(_to_plain_or_none, values)), False
                value_types = set(map(type, values))
            json_values: list[Value] | int = values
            if value_types == {float}:
                floats += values
                json_values = len(values)
            elif float in value_types:
                floats += [value for value in values if type(value) is float]
                json_values = [0.0 if type(value) is float else value for value in values]
            entries.append((self._pack_header(tuple(record)) if is_dict else None, json_values))
        try:
            line = _encode_json(entries).encode()
        except ValueError:  # an integer exceeds Python's limit on digits
            return self.pack_records(records, convert_all=True)
        return b"%b\n%b" % (line, struct.pack(f"<{len(floats)}d", *floats)), is_lossless

    def _pack_header(self, names: tuple[Value, ...]) -> int | list[Value]:
        index = self._header_indices.get(names)
        if index is None and len(self.headers) < _MAX_HEADERS:
            index = self._header_indices[names] = len(self.headers)
            self.headers.append(names)
        return to_plain_list(names) if index is None else index

    def unpack_records(self, packed: bytes) -> list[Value]:
        line, _, binary = packed.partition(b"\n")
        floats = list(struct.unpack(f"<{len(binary) // 8}d", binary))
        records = []
        for header, json_values in _decode_json(line.decode())[0]:
            if type(json_values) is int:
                values, floats = floats[:json_values], floats[json_values:]
            elif floats:
                remaining = iter(floats)
                values = from_plain_list(
                    [next(remaining) if type(value) is float else value for value in json_values]
                )
                floats = list(remaining)
            else:
                values = from_plain_list(json_values)
            if header is None:
                records.append(values[0])
            else:
                names = self.headers[header] if type(header) is int else from_plain_list(header)
                records.append(dict(zip(names, values, strict=True)))
        return records


def to_plain_list(values: Iterable[Value]) -> list[Value]:
    """Apply `to_plain` to each value, with a fast path for JSON scalars."""
    value_list = list(values)
    if _JSON_SCALAR_TYPES.issuperset(map(type, value_list)):
        return value_list
    return list(map(_to_plain_or_none, value_list))


def from_plain_list(values: list[Value]) -> list[Value]:
    """Invert `to_plain_list`."""
    if _JSON_SCALAR_TYPES.issuperset(map(type, values)):
        return values
    return list(map(from_plain, values))


def _to_plain_or_none(value: Value) -> Value:
    """Return None for an unserializable value. An encoder that read it would have rejected it."""
    try:
        return to_plain(value)
    except InputError, RecursionError:
        return None
