"""Compressed files: detected by magic number on input, and chosen by suffix on output."""

import io
import re
from collections.abc import Buffer, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO
lazy from compression import bz2, gzip, lzma, zlib, zstd

from streamenc.core.errors import InputError


@dataclass(frozen=True)
class Compression:
    """A codec. Its callables defer the import, since each module is optional in a Python build.

    `get_errors` returns what the codec raises for corrupt data, besides `EOFError`.
    """

    name: str
    suffix: str
    magic_pattern: bytes
    open_reader: Callable[[IO[bytes]], io.BufferedIOBase]
    open_writer: Callable[[IO[bytes]], io.BufferedIOBase]
    get_errors: Callable[[], tuple[type[Exception], ...]]


COMPRESSIONS = (
    Compression(
        "gzip",
        ".gz",
        rb"\x1f\x8b",
        lambda file: gzip.GzipFile(fileobj=file, mode="rb"),
        # With no name and no time in the header, equal content gives equal bytes.
        lambda file: gzip.GzipFile("", "wb", 6, file, mtime=0),
        lambda: (gzip.BadGzipFile, zlib.error),
    ),
    Compression(
        "zstd",
        ".zst",
        rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",  # a data frame, or a skippable frame
        lambda file: zstd.ZstdFile(file),
        lambda file: zstd.ZstdFile(file, "wb"),
        lambda: (zstd.ZstdError,),
    ),
    Compression(
        "bzip2",
        ".bz2",
        rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",  # a block, or the end of an empty stream
        lambda file: bz2.BZ2File(file),
        lambda file: bz2.BZ2File(file, "wb"),
        lambda: (OSError,),
    ),
    Compression(
        "xz",
        ".xz",
        rb"\xfd7zXZ",
        lambda file: lzma.LZMAFile(file),
        lambda file: lzma.LZMAFile(file, "wb"),
        lambda: (lzma.LZMAError,),
    ),
)


def find_compression(path: str) -> Compression | None:
    """Return the codec that the suffix of `path` denotes, if any."""
    return next((codec for codec in COMPRESSIONS if path.lower().endswith(codec.suffix)), None)


def get_format_suffix(path: str) -> str:
    """Return the lowercase suffix of `path`, ignoring a compression suffix.

    >>> get_format_suffix("events.JSONL.zst")
    '.jsonl'
    """
    codec = find_compression(path)
    return Path(path.lower().removesuffix(codec.suffix if codec else "")).suffix


def open_decompressed(file: io.BufferedReader) -> io.BufferedReader:
    """Return a stream of the decompressed content, or `file` itself if it is not compressed."""
    for codec in COMPRESSIONS:
        if re.match(codec.magic_pattern, file.peek()):
            return io.BufferedReader(_DecompressedStream(file, codec))
    return file


class _DecompressedStream(io.RawIOBase):
    """Raises `InputError` for corrupt or truncated data."""

    def __init__(self, file: IO[bytes], codec: Compression) -> None:
        self._codec, self._reader = codec, codec.open_reader(file)
        self._errors: tuple[type[Exception], ...] = (EOFError, *codec.get_errors())

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        try:
            return self._reader.readinto1(buffer)
        except self._errors as error:
            raise InputError(f"the input is a damaged {self._codec.name} file: {error}") from None
