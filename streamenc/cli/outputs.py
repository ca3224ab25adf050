"""The command's outputs: files and standard output."""

import contextlib
import io
import itertools
import os
import re
import stat
import sys
from collections.abc import Buffer, Mapping
from pathlib import Path
from typing import TextIO

import click

from streamenc.cli.terminal import escape_controls
from streamenc.io.output import open_output_file


def check_distinct_files(input_path: str, output_paths: Mapping[str, str | None]) -> None:
    """Reject outputs that would overwrite the input or each other. They are keyed by flag."""
    identities = {"the input": _get_file_identity(input_path, sys.stdin)}
    for flag, path in output_paths.items():
        identities[flag] = None if path is None else _get_file_identity(path, sys.stdout)
    for first, second in itertools.combinations(identities, 2):
        if identities[first] is not None and identities[first] == identities[second]:
            raise click.UsageError(f"{second} would overwrite {first}: they are the same file.")


def _get_file_identity(path: str, standard_stream: TextIO) -> Path | tuple[int, int] | None:
    """Return a value that is equal for all paths of one file, or None for a device or a pipe."""
    if path != "-" and not Path(path).exists():
        return Path(path).resolve()
    status = os.fstat(standard_stream.fileno()) if path == "-" else Path(path).stat()
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


class _TerminalOutput(io.BufferedIOBase):
    """Writes to standard output, escaping control characters other than newlines and tabs."""

    def write(self, buffer: Buffer, /) -> int:
        text = re.sub(r"[^\n\t]+", lambda match: escape_controls(match[0]), bytes(buffer).decode())
        return sys.stdout.buffer.write(text.encode())

    def flush(self) -> None:
        sys.stdout.buffer.flush()


def open_output(path: str) -> contextlib.AbstractContextManager[io.BufferedIOBase]:
    """Open `path` as `open_output_file` does, or standard output for "-"."""
    if path != "-":
        return open_output_file(path)
    if sys.stdout.isatty():
        return _TerminalOutput()
    # Under PYTHONUNBUFFERED, `sys.stdout.buffer` can write partially without raising.
    return os.fdopen(sys.stdout.fileno(), "wb", closefd=False)
