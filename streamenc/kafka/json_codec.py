"""Decodes and encodes JSON with msgspec, and falls back to `json` for input that it rejects."""

import json
from collections.abc import Iterable
from typing import NoReturn

import msgspec
import numpy as np

from streamenc.core.categories import format_category
from streamenc.core.errors import InputError
from streamenc.core.types import Record

MAX_DEPTH = 64

_TYPES_WITH_FLOATS = frozenset([float, dict, list])


def _to_json_value(value: object) -> object:
    return value.tolist() if isinstance(value, (np.generic, np.ndarray)) else format_category(value)


_decode_value = msgspec.json.Decoder().decode
_decode_raw_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_encode_value = msgspec.json.Encoder(enc_hook=_to_json_value).encode


def decode_json(payload: bytes) -> object:
    """Return the value of `payload`. Raise `InputError` if it is invalid or nested too deeply."""
    try:
        try:
            value = _decode_value(payload)
        except ValueError:  # `json` also accepts a byte-order mark and unpaired surrogates
            value = json.loads(payload.decode("utf-8-sig"), parse_constant=_reject_constant)
    except RecursionError:
        raise _make_depth_error() from None
    except ValueError as error:
        raise InputError(f"not JSON: {error}") from None
    if payload.count(b"{") + payload.count(b"[") > MAX_DEPTH:
        _check_depth(value)
    return value


def preserve_precision(fields: Record, payload: bytes) -> Record:
    """Return `fields` of the JSON object `payload` in a form that encodes with all their digits."""
    if _TYPES_WITH_FLOATS.isdisjoint(map(type, fields.values())):
        return fields
    try:
        raw_fields = _decode_raw_fields(payload)
    except ValueError:
        raw_fields = json.loads(payload.decode("utf-8-sig"), parse_float=msgspec.Raw)
    return {name: raw_fields[name] for name in fields}


def encode_json(value: object) -> bytes:
    try:
        return _encode_value(value)
    except UnicodeEncodeError:  # an unpaired surrogate, which only `json` escapes
        if isinstance(value, dict):
            members = [
                encode_json(format_category(name)) + b":" + encode_json(item)
                for name, item in value.items()
            ]
            return b"{%b}" % b",".join(members)
        if isinstance(value, (list, tuple)):
            return b"[%b]" % b",".join(map(encode_json, value))
        return json.dumps(value).encode()


def _check_depth(value: object) -> None:
    nodes: Iterable[object] = [value]
    for _ in range(MAX_DEPTH):
        nodes = [
            child
            for node in nodes
            if isinstance(node, (dict, list))
            for child in (node.values() if isinstance(node, dict) else node)
            if type(child) in (dict, list)
        ]
    if nodes:
        raise _make_depth_error()


def _make_depth_error() -> InputError:
    return InputError(f"too deep: nested more than {MAX_DEPTH} levels")


def _reject_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value; use null")
