"""Decoding of a byte stream into blocks of complete lines."""

import codecs
import io
from collections.abc import Callable, Iterator

lazy import chardet

from streamenc.core.errors import InputError
from streamenc.io.errors import Option, OptionError

MAX_LINE_LENGTH = 2**22
_BLOCK_BYTES = 2**21
_ASCII_BYTES = bytes(range(128))
# Tables contain little prose, so a second single-byte candidate would misread "Café" or "€5".
_CANDIDATE_CHARSETS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp932", "gb18030", "cp949"),
)


def iter_text_blocks(
    stream: io.BufferedReader,
    charset: str | None,
    is_live: bool,
    on_charset_guess: Callable[[str], None],
) -> Iterator[str]:
    r"""Yield blocks that end with "\n", to which all line endings are translated.

    If `is_live`, a block is yielded as soon as one line is available. `on_charset_guess` receives
    the detected charset if that is neither ASCII nor Unicode.
    """
    newline_decoder = io.IncrementalNewlineDecoder(None, translate=True)
    partial_line, line_number = "", 1
    for text in _decode_stream(stream, charset, is_live, on_charset_guess):
        text = partial_line + newline_decoder.decode(text)
        if len(text) > MAX_LINE_LENGTH and not 0 <= text.find("\n") <= MAX_LINE_LENGTH:
            raise InputError(
                f"line {line_number} is longer than the limit of {MAX_LINE_LENGTH:,} characters"
            )
        end = text.rfind("\n") + 1
        partial_line = text[end:]
        if end:
            line_number += text.count("\n")
            yield text[:end]
    if partial_line:
        yield partial_line + "\n"


def split_lines(block: str) -> list[str]:
    # `str.splitlines` would also split at form feeds and Unicode line separators.
    return io.StringIO(block, newline="\n").readlines()


def check_decoded(text: str) -> None:
    """Raise `OptionError` if `text` contains bytes that were invalid in the file's charset."""
    try:
        text.encode()
    except UnicodeEncodeError:
        raise OptionError("some bytes are invalid in the charset", Option("charset")) from None


def _decode_stream(
    stream: io.BufferedReader,
    charset: str | None,
    is_live: bool,
    on_charset_guess: Callable[[str], None],
) -> Iterator[str]:
    read_bytes = stream.read1 if is_live else stream.read
    decoder, is_final = _make_decoder(charset or "ascii"), charset is not None
    while chunk := read_bytes(_BLOCK_BYTES):
        # ASCII is no evidence of a charset, and any corrupt byte looks like Windows-1252.
        if not is_final and (not chunk.isascii() or b"\0" in chunk):
            if not chunk.endswith(b"\n"):
                chunk += stream.readline(_BLOCK_BYTES)  # completes the last character
            detected = _detect_charset(chunk)
            if detected != charset and not detected.startswith("utf"):
                on_charset_guess(detected)
            charset, decoder, is_final = (
                detected,
                _make_decoder(detected),
                detected != "windows-1252",
            )
        yield decoder.decode(chunk)
    yield decoder.decode(b"", final=True)


def _detect_charset(sample: bytes) -> str:
    # chardet rules out UTF-8 at the first invalid byte, so one corrupt row would garble the file.
    valid = sample.decode(errors="ignore").encode()
    if (
        2 * (len(sample) - len(valid)) <= len(valid.translate(None, _ASCII_BYTES))
        and b"\0" not in valid
    ):
        sample = valid
    result = chardet.detect(sample, max_bytes=len(sample), include_encodings=_CANDIDATE_CHARSETS)
    if result["encoding"] is None:
        raise OptionError("the input is not text in a detectable charset", Option("charset"))
    return "utf-8" if result["encoding"] == "ascii" else result["encoding"].lower()


def _make_decoder(charset: str) -> codecs.IncrementalDecoder:
    """Return a decoder that skips a UTF-8 byte-order mark, and escapes invalid bytes."""
    try:
        b"\0\0\0\0".decode(charset)  # unlike `codecs.lookup`, this rejects codecs such as "hex"
    except LookupError:
        raise InputError(f"charset {charset!r} is not a known character set") from None
    name = codecs.lookup(charset).name
    return codecs.getincrementaldecoder("utf-8-sig" if name == "utf-8" else name)("surrogateescape")
