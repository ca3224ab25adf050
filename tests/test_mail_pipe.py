"""The spam filter in a mail pipe."""

import io
import subprocess
import sys

import pytest
import spam_filter
from mail_pipe import PREFIX_BYTES, copy_with_headers
from mail_reading import parse_message
from spam_files import save_filter
from spam_model import SpamFilter

ENVELOPE = b"From pat@example.com Mon Jan  1 10:00:00 2024\n"
FORGED_HEADERS = b"x-spam-FLAG : NO\n\tfolded\nTo: a\n b\nX-Spam-Score:\n 0\nX-Spam-Flagged: kept\n"
OTHER_HEADERS = b"To: a\n b\nX-Spam-Flagged: kept\n"
BODY = b"\nX-Spam-Flag: NO\n\xff\0\r no last newline"


def copy_message(data):
    target = io.BytesIO()
    copy_with_headers(io.BytesIO(data), target, lambda _: ["New: 1"])
    return target.getvalue()


def run_filter(data, *arguments, python_flags=()):
    command = [sys.executable, *python_flags, spam_filter.__file__, "filter", *map(str, arguments)]
    return subprocess.run(command, input=data, capture_output=True, check=True)


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
@pytest.mark.parametrize("prefix", [b"", ENVELOPE, b"\xef\xbb\xbf", b" folded onto nothing\n"])
def test_changes_only_verdict_headers(prefix, newline):
    message, expected = FORGED_HEADERS + BODY, b"New: 1\n" + OTHER_HEADERS + BODY
    assert copy_message(prefix + message.replace(b"\n", newline)) == prefix + expected.replace(
        b"\n", newline
    )


@pytest.mark.parametrize("length", [*range(PREFIX_BYTES - 9, PREFIX_BYTES), 3 * PREFIX_BYTES])
def test_removes_forged_headers_after_long_header(length):
    long_header, body = b"A: " + b"a" * length + b"\n", BODY * 100_000
    assert (
        copy_message(long_header + FORGED_HEADERS + body)
        == b"New: 1\n" + long_header + OTHER_HEADERS + body
    )


def test_removes_forged_header_after_lone_crlf():
    assert copy_message(b"To: a\n\r\nX-Spam-Flag: NO\n\nhi") == b"New: 1\nTo: a\n\r\n\nhi"


@pytest.mark.parametrize(("threshold", "flag"), [(0.5, "YES"), (1, "NO")])
def test_adds_flag_and_score_headers(tmp_path, threshold, flag):
    model, message = SpamFilter(10), parse_message(io.BytesIO(OTHER_HEADERS + BODY))
    model.learn_one(message, True)
    save_filter(model, tmp_path / "model")
    headers = f"X-Spam-Flag: {flag}\nX-Spam-Score: {model.score(message):.4f}\n".encode()
    result = run_filter(
        FORGED_HEADERS + BODY, "--model", tmp_path / "model", "--threshold", threshold
    )
    assert result.stdout == headers + OTHER_HEADERS + BODY


@pytest.mark.parametrize(
    ("python_flags", "arguments", "cause"),
    [
        ([], ["--model", "missing"], b"No such file"),
        ([], ["--model", __file__], b"no verdict"),
        ([], ["--model", "missing", "--threshold", "90"], b"invalid probability"),
        ([], [], b"required: --model"),
        (["-S"], ["--model", "missing"], b"install streamenc[spam]"),
    ],
)
def test_delivers_mail_after_any_error(python_flags, arguments, cause):
    result = run_filter(FORGED_HEADERS + BODY, *arguments, python_flags=python_flags)
    assert result.stdout == OTHER_HEADERS + BODY
    assert cause in result.stderr
