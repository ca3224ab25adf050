"""The binary format of state files, and atomic writes. `docs/state.md` specifies the format."""

import contextlib
import hashlib
import json
import os
import secrets
import shutil
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from streamenc.core.errors import StateError
from streamenc.core.types import State, Value

type PathLike = str | os.PathLike[str]

MAGIC = b"\x89streamenc\r\n"
VERSION = 2
_HEADER = struct.Struct("<12sIQQ")  # magic, version, JSON size in bytes, float array size in bytes
_CHECKSUM_SIZE = 32


def pack_document(document: Value, version: int = VERSION) -> bytes:
    """Serialize a document of JSON values and one-dimensional float arrays."""
    arrays = []

    def extract_array(array: NDArray[np.float64]) -> dict[str, int]:
        arrays.append(array.astype("<f8", copy=False).data)
        return {"$floats": len(array)}

    text = json.dumps(document, default=extract_array, ensure_ascii=False, separators=(",", ":"))
    body = text.encode("utf-8", "surrogatepass")
    header = _HEADER.pack(MAGIC, version, len(body), sum(array.nbytes for array in arrays))
    content = b"".join([header, body, *arrays])
    return content + hashlib.sha256(content).digest()


def unpack_document(data: bytes) -> Value:
    """Verify and deserialize the result of `pack_document`."""
    text_size, float_size = _parse_header(data, len(data))
    content = memoryview(data)[:-_CHECKSUM_SIZE]
    if hashlib.sha256(content).digest() != data[-_CHECKSUM_SIZE:]:
        raise StateError("the state is damaged: its checksum does not match")
    floats = np.frombuffer(content, "<f8", float_size // 8, _HEADER.size + text_size)

    def restore_array(node: State) -> State | NDArray[np.float64]:
        nonlocal floats
        if "$floats" not in node:
            return node
        if not 0 <= node["$floats"] <= len(floats):
            raise ValueError(f"an array has length {node['$floats']}; {len(floats)} floats remain")
        array, floats = floats[: node["$floats"]], floats[node["$floats"] :]
        return array

    with translate_state_errors():
        text = str(content[_HEADER.size : _HEADER.size + text_size], "utf-8", "surrogatepass")
        return json.loads(text, object_hook=restore_array)


def _parse_header(header: bytes, total: int) -> tuple[int, int]:
    """Validate the header against the `total` size, and return the sizes of the two sections."""
    if not header or not MAGIC.startswith(header[: len(MAGIC)]):
        raise StateError("not a streamenc state file" + ("" if header else ": it is empty"))
    if len(header) < _HEADER.size:
        raise StateError(f"the state is truncated: it has only {total} bytes")
    _, version, text_size, float_size = _HEADER.unpack_from(header)
    if version > VERSION:
        raise StateError(
            f"the state has format version {version}, newer than this streamenc's {VERSION}; "
            "upgrade streamenc"
        )
    expected = _HEADER.size + text_size + float_size + _CHECKSUM_SIZE
    if total != expected or version < 1:
        cause = "truncated or damaged" if total < expected else "damaged"
        raise StateError(
            f"the state is {cause}: it has {total:,} bytes and should have {expected:,}"
        )
    return text_size, float_size


@contextlib.contextmanager
def translate_state_errors() -> Iterator[None]:
    """Raise `StateError` for a malformed document. A valid checksum does not rule one out."""
    try:
        yield
    except StateError:
        raise
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        ArithmeticError,
        RecursionError,
    ) as error:
        raise StateError(f"the state is malformed: {error!r:.300}") from error


def read_state_file(path: PathLike) -> bytes:
    """Return the bytes of a state file. Any other file is rejected after reading its header."""
    with Path(path).open("rb") as file:
        _parse_header(file.read(_HEADER.size), os.fstat(file.fileno()).st_size)
        file.seek(0)
        return file.read()


def write_atomically(path: PathLike, data: bytes) -> None:
    with replace_atomically(path) as temporary:
        temporary.write_bytes(data)


@contextlib.contextmanager
def replace_atomically(path: PathLike) -> Iterator[Path]:
    """Yield a temporary file, which replaces `path` once it is complete and flushed to disk."""
    target = Path(path).resolve()
    temporary = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.tmp")
    try:
        temporary.touch(exist_ok=False)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    try:
        if target.exists():
            shutil.copymode(target, temporary)
        yield temporary
        _fsync_path(temporary, os.O_RDWR)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
    if os.name == "posix":
        _fsync_path(target.parent, os.O_RDONLY)


def _fsync_path(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
