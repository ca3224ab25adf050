"""Output files, which are replaced atomically and compressed according to their suffix."""

import contextlib
import io
from collections.abc import Iterator
from pathlib import Path

lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from streamenc.io.compression import find_compression
from streamenc.state.files import replace_atomically


@contextlib.contextmanager
def open_output_file(path: str) -> Iterator[io.BufferedIOBase]:
    """Open a file that replaces `path` on success. A device or a pipe is written directly."""
    with contextlib.ExitStack() as stack:
        target = Path(path)
        if target.is_file() or not target.exists():
            target = stack.enter_context(replace_atomically(path))
        file = stack.enter_context(target.open("wb"))
        codec = find_compression(path)
        yield file if codec is None else stack.enter_context(codec.open_writer(file))


def write_lines(file: io.BufferedIOBase, lines: pa.Array) -> None:
    """Write each string in `lines`, followed by a newline, in a single call."""
    terminated = pa.concat_arrays([lines, pa.array([""])])
    as_one_list = pa.ListArray.from_arrays([0, len(terminated)], terminated)
    file.write(pc.binary_join(as_one_list, "\n")[0].as_buffer())
