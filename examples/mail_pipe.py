"""Byte-exact copying of a message of any size, with its X-Spam headers replaced."""

import codecs
import io
import re
import shutil

PREFIX_BYTES = 2**20  # larger than mail_reading.MAX_BYTES, the most that is parsed
VERDICT_HEADER = re.compile(rb"(?i)x-spam-(flag|score)\s*(:|\Z)")


def copy_with_headers(source, target, make_headers):
    """Copy a message between binary files, and drop its own verdict headers, which may be forged.

    `make_headers` receives the first `PREFIX_BYTES`, and returns the header lines to add.
    """
    prefix = source.read(PREFIX_BYTES)
    new_headers = make_headers(prefix)
    buffer = io.BytesIO(prefix)
    if prefix.startswith(codecs.BOM_UTF8):
        target.write(buffer.read(len(codecs.BOM_UTF8)))
    _copy_header_section(_iter_lines(buffer, source), target, new_headers)
    for file in buffer, source:
        shutil.copyfileobj(file, target)
    target.flush()


def _iter_lines(buffer, source):
    """Yield each line, or chunk of a very long line, and whether it starts a line."""
    is_line_start = True
    while True:
        chunk = buffer.readline()
        if not chunk.endswith(b"\n"):
            chunk += source.readline(PREFIX_BYTES)
        if not chunk:
            return
        yield chunk, is_line_start
        is_line_start = chunk.endswith(b"\n")


def _copy_header_section(lines, target, new_headers):
    newline, is_verdict = None, False
    for index, (line, is_line_start) in enumerate(lines):
        # New headers go first, but after an mbox envelope line and never before a folded line.
        is_envelope = index == 0 and line.startswith(b"From ")
        if is_line_start and not is_envelope and not line.startswith((b" ", b"\t")):
            if newline is None:
                newline = b"\r\n" if line.endswith(b"\r\n") else b"\n"
                target.writelines(header.encode() + newline for header in new_headers)
            is_verdict = VERDICT_HEADER.match(line)
        if not is_verdict:
            target.write(line)
        # In a message with LF line endings, procmail does not end the header at a lone CRLF.
        if is_line_start and line in (b"\n", newline):
            return
