"""Opening of a file or standard input, with detection of its compression and format."""

import contextlib
import io
import os
import re
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import cast

from streamenc.core.errors import InputError
from streamenc.io.column_names import check_not_repeated
from streamenc.io.compression import open_decompressed
from streamenc.io.formats.base import InputStream, Source
from streamenc.io.formats.registry import (
    DEFAULT_FORMAT,
    FORMATS,
    LIVE_FORMAT,
    FileFormat,
    find_format,
    list_format_titles,
)
from streamenc.io.options import ReadOptions
from streamenc.state.files import MAGIC

_UNSUPPORTED_FORMATS = {
    b"PK\3\4": "a zip archive or a workbook",
    b"\xd0\xcf\x11\xe0": "a workbook",
    MAGIC: "a saved state",
}


@contextlib.contextmanager
def open_source(path: str, options: ReadOptions) -> Iterator[Source]:
    """Open `path`, or standard input for "-". The content takes priority over the suffix."""
    with contextlib.ExitStack() as stack:
        file = cast(io.BufferedReader, sys.stdin.buffer)
        if path != "-":
            file = stack.enter_context(Path(path).open("rb"))
        status = os.fstat(file.fileno())
        is_pipe = not stat.S_ISREG(status.st_mode)
        binary = open_decompressed(file)
        prefix = binary.peek()
        if file_format := _detect_binary_format(path, prefix):
            if is_pipe or binary is not file:  # the reader of a binary format may seek
                binary = stack.enter_context(_copy_to_temporary_file(binary))
            stream = InputStream(binary, options, is_live=False)
        else:
            is_live = is_pipe and not options.separator and _starts_live_stream(prefix)
            stream = InputStream(binary, options, is_live)
            file_format = LIVE_FORMAT if is_live else _detect_text_format(path, stream.first_block)
        source = file_format.load_reader()(stream)
        check_not_repeated(source.original_names, lambda name: name in options.expected)
        source.is_live = stream.is_live
        if not is_pipe:
            source.byte_count, source.get_offset = status.st_size, file.tell
        yield source


def _detect_binary_format(path: str, prefix: bytes) -> FileFormat | None:
    for magic, description in _UNSUPPORTED_FORMATS.items():
        if prefix.startswith(magic):
            raise InputError(f"the input is {description}; expected {list_format_titles()}")
    for file_format in FORMATS.values():
        if file_format.magic and prefix.startswith(file_format.magic):
            return file_format
    by_suffix = find_format(path)
    return by_suffix if by_suffix and by_suffix.magic else None


def _detect_text_format(path: str, first_block: str) -> FileFormat:
    for file_format in FORMATS.values():
        if file_format.text_pattern and re.match(file_format.text_pattern, first_block):
            return file_format
    return find_format(path) or DEFAULT_FORMAT


def _starts_live_stream(prefix: bytes) -> bool:
    """Return whether a pipe starts with a JSON object, or is empty and so has no records."""
    return not prefix or prefix.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{")


@contextlib.contextmanager
def _copy_to_temporary_file(binary: io.BufferedReader) -> Iterator[io.BufferedReader]:
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(binary, copy)
        copy.seek(0)
        with open(copy.fileno(), "rb", closefd=False) as reader:
            yield reader
