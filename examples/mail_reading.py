"""Parsing of mail into headers and visible text, in bounded time for any input."""

import base64
import codecs
import contextlib
import email
import email.errors
import email.header
import email.message
import re
from typing import NamedTuple

import charset_normalizer
import webencodings
from mail_html import extract_text_and_tags

MAX_BYTES = 2**17
MAX_HEADER_LENGTH = 1000
MAX_DEPTH = 10

# Other filters and mail clients record their verdicts in these headers, which would leak the label.
LEAKING_HEADER = re.compile(
    r"spam|junk|bogosity|scanner|crm114|label|folder|^x-mozilla|\b(scl|status|keywords|uid)$"
)
# Without this restriction, the detector assigns rare charsets to short texts.
COMMON_CHARSETS = ["cp1252", "cp1251", "koi8_r", "cp874", "cp932", "euc_jp", "gbk", "big5", "cp949"]
UTF16_BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
SUPERSET_CODECS = frozendict(iso2022_jp="iso2022_jp_ext", gbk="gb18030")
SURROGATE = re.compile(r"[\ud800-\udfff]")


class Message(NamedTuple):
    text: str  # the visible text: the subject, then the body
    headers: str = ""  # one per line
    tags: str = ""  # the HTML tags, with their attributes


class MimePart(email.message.Message):
    """A MIME part with truncated headers. At `MAX_DEPTH`, it is parsed as plain text."""

    depth = 0

    def attach(self, payload):
        payload.depth = self.depth + 1
        super().attach(payload)

    def get_content_type(self):
        return super().get_content_type() if self.depth < MAX_DEPTH else "text/plain"

    def set_raw(self, name, value):
        super().set_raw(name, value[:MAX_HEADER_LENGTH])

    def get_body_bytes(self):
        """Return the content with its transfer encoding removed.

        Unlike `get_payload`, this accepts a malformed encoding name and truncated base64.
        """
        header = str(self.get("content-transfer-encoding", "")).lower()
        encoding = re.search(r"[\w-]+|$", header)[0]
        part = email.message.Message()
        part.set_payload(self._payload)
        if encoding != "base64":
            part["content-transfer-encoding"] = encoding
            return part.get_payload(decode=True)
        digits = re.sub(rb"(?s)=.*|[^A-Za-z0-9+/]", b"", part.get_payload(decode=True))
        return base64.b64decode((digits[:-1] if len(digits) % 4 == 1 else digits) + b"==")


class CharsetDecoder:
    """Decodes the parts and headers of one message, whose charsets are often missing or wrong."""

    detected_codec = None  # cached, since a message can have thousands of parts

    def decode(self, data, declared_charset=None):
        """Decode `data` as declared, unless that fails for most of its non-ASCII characters."""
        text = _decode_bytes(data, _list_codecs(data, declared_charset or "ascii"))
        non_ascii_count = len(text) - len(text.encode("ascii", "ignore"))
        if data.isascii() or 2 * text.count("\ufffd") <= non_ascii_count:
            return text
        return _decode_bytes(data, [self._detect_codec(data)])

    def _detect_codec(self, data):
        if not re.search(rb"[\x80-\xff]{4}", data):  # isolated accents are too few for detection
            return "cp1252"
        if self.detected_codec is None:
            match = charset_normalizer.from_bytes(data, cp_isolation=COMMON_CHARSETS).best()
            self.detected_codec = match.encoding if match else "cp1252"
        return self.detected_codec


def _list_codecs(data, charset):
    """Return the codecs to try for `data` in the declared `charset`. The last one cannot fail."""
    if data.startswith((codecs.BOM_UTF8, *UTF16_BOMS)):  # a BOM overrides the declaration
        return [select_file_codec(data)[0]]
    default = SUPERSET_CODECS["iso2022_jp"] if b"\x1b$B" in data else "utf-8"
    if "ascii" in charset:  # senders declare it by default, whatever the content
        return [default]
    # Mail clients resolve charset labels as browsers do: ISO-8859-1 means Windows-1252, and so on.
    encoding = webencodings.lookup(charset)
    name = encoding.codec_info.name if encoding and encoding.name != "replacement" else charset
    return [SUPERSET_CODECS.get(name, name), default]


def _decode_bytes(data, codec_names):
    """Decode `data` with the first usable codec, and replace invalid bytes."""
    for name in codec_names:
        with contextlib.suppress(LookupError, ValueError):
            if codecs.lookup(name).name != "punycode":  # meant for host names; takes quadratic time
                return SURROGATE.sub("?", data.decode(name, "replace"))  # UTF-7 allows surrogates
    raise LookupError(f"none of the codecs {codec_names} is a text encoding")


def select_file_codec(prefix):
    """Return the codec and error handler that strip a file's BOM and preserve its other bytes."""
    is_utf16 = prefix.startswith(UTF16_BOMS)
    return ("utf-16", "replace") if is_utf16 else ("utf-8-sig", "surrogateescape")


def parse_message(file):
    """Return the `Message` in the first `MAX_BYTES` of a binary file."""
    data = file.read(MAX_BYTES)
    data = data.decode(*select_file_codec(data)).encode(errors="surrogateescape")
    # The obsolete syntax "Name : value" is valid, but `email` treats it as the start of the body.
    header, *body = re.split(rb"(\n\r?\n)", data, maxsplit=1)
    if not data.startswith((b"\n", b"\r\n")):
        data = b"".join([re.sub(rb"(?m)^([\w-]+)[ \t]+:", rb"\1:", header), *body])
    try:
        return _extract_contents(email.message_from_bytes(data, MimePart))
    except TypeError, ValueError:  # `email` raises these for some malformed MIME parameters
        return Message(CharsetDecoder().decode(data))


def normalize_whitespace(text):
    return " ".join(text.split())


def _extract_contents(mail):
    texts, tags, decoder = [], [], CharsetDecoder()
    for part in mail.walk():
        # A multipart whose boundary never occurs has no parts, but mail clients show its text.
        if part.is_multipart() or part.get_content_maintype() not in ("text", "multipart"):
            continue
        text = decoder.decode(part.get_body_bytes(), part.get_content_charset())
        if part.get_content_subtype() == "html":
            text, part_tags = extract_text_and_tags(text)
            tags += part_tags
        texts.append(text)
    # Headers are decoded last, because the body is a better sample for charset detection.
    texts.insert(0, _decode_header(mail.get("subject", ""), decoder))
    headers = [
        f"{name}: {_decode_header(value, decoder)}"
        for name, value in mail.items()
        if not LEAKING_HEADER.search(name.lower())
    ]
    return Message(normalize_whitespace(" ".join(texts)), "\n".join(headers), " ".join(tags))


def _decode_header(value, decoder):
    try:
        chunks = email.header.decode_header(value)
    except email.errors.HeaderParseError:
        chunks = [(value, None)]
    texts = [
        chunk if isinstance(chunk, str) else decoder.decode(chunk, charset)
        for chunk, charset in chunks
    ]
    return normalize_whitespace("".join(texts))
