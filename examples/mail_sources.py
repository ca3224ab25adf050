"""Iteration over the messages in an mbox, a Maildir, a directory, a single file or a table."""

import contextlib
import gzip
import io
import itertools
import logging
import re
import sys
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from mail_reading import MAX_BYTES, Message, normalize_whitespace, parse_message, select_file_codec

from streamenc import InputError, read_records

COLUMNS = ["label", "text", "path"]
IS_SPAM_BY_LABEL = frozendict(spam=True, ham=False)
TABLE_SUFFIX = re.compile(r"(?i)\.[ct]sv(\.gz)?$")
JUNK_MAILBOX_NAME = re.compile(r"(?i)(^|\.)(junk|spam)( e-?mail| mail)?($|\.)")
# The index and configuration files of mail servers and clients.
METADATA_FILE_NAME = re.compile(
    r"\..*|.*\.(msf|lock|sieve)|dovecot(-.*|\.index.*)|courier(imap|pop).*|cyrus\..*"
    r"|maildirfolder|maildirsize|subscriptions|msgFilterRules\.dat|popstate\.dat|filterlog\.html"
)
# A body line may also start with "From ", but has no such date, and no header follows it.
ENVELOPE_LINE = re.compile(r"From (\S+ +[A-Z][a-z]{2} [A-Z][a-z]{2} +\d+ \d+:\d\d|.*\n[\w-]+:\s)")


class Entry(NamedTuple):
    """A message that has been located, but not yet parsed."""

    name: str
    read_message: Callable[[], Message]
    is_spam: bool | None = None


def iter_entries(source, charset=None, is_excluded=lambda path: False):
    """Yield the entries of `source`. In a directory, skip the paths that `is_excluded` matches."""
    if source != "-" and Path(source).is_dir():
        for path in _iter_mail_files(Path(source), is_excluded):
            yield from _iter_file_entries(str(path), skip_binary=True)
    elif TABLE_SUFFIX.search(source):
        yield from iter_table_entries(source, is_labelled=False, charset=charset)
    else:
        yield from _iter_file_entries(source)


def iter_labelled_entries(spam_sources, ham_sources, charset=None):
    """Return an iterator that alternates between spam and ham entries.

    A subdirectory inherits its parent's label, unless it is a source itself, or is a junk mailbox
    inside a ham source.
    """
    source_paths = {Path(source).resolve() for source in [*spam_sources, *ham_sources]}

    def is_excluded(is_spam, path):
        if path.resolve() in source_paths:
            return True
        is_junk = not is_spam and JUNK_MAILBOX_NAME.search(path.name) and path.suffix != ".eml"
        if is_junk:
            logging.warning("%r is not learned as ham. Pass it to --spam or --ham.", str(path))
        return is_junk

    def label_entries(sources, is_spam):
        for source in sources:
            for entry in iter_entries(source, charset, partial(is_excluded, is_spam)):
                yield entry._replace(is_spam=is_spam)

    spam, ham = label_entries(spam_sources, True), label_entries(ham_sources, False)
    return filter(None, itertools.chain.from_iterable(itertools.zip_longest(spam, ham)))


def _is_maildir(path):
    return (path / "cur").is_dir() or ((path / "new").is_dir() and (path / "tmp").is_dir())


def _iter_mail_files(directory, is_excluded):
    in_maildir = _is_maildir(directory)
    for path in sorted(directory.iterdir()):
        if path.is_file():
            is_mail = not (in_maildir or METADATA_FILE_NAME.fullmatch(path.name))
            if is_mail and not is_excluded(path):
                yield path
        elif path.is_dir() and (in_maildir or not path.is_symlink()):
            # Maildir++ mailbox names start with a dot, and tmp holds partly delivered mail.
            may_hold_mail = path.name in ("cur", "new") if in_maildir else path.name[0] != "."
            if (may_hold_mail or _is_maildir(path)) and not is_excluded(path):
                yield from _iter_mail_files(path, is_excluded)


@contextlib.contextmanager
def _open_source(name):
    """Open a file, or standard input for "-", in binary mode, and decompress gzip."""
    with contextlib.nullcontext(sys.stdin.buffer) if name == "-" else Path(name).open("rb") as file:
        try:
            yield gzip.GzipFile(fileobj=file) if file.peek(1).startswith(b"\x1f") else file
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InputError(f"{name} is a corrupt gzip file: {error}") from None


def _iter_file_entries(name, skip_binary=False):
    with _open_source(name) as file:
        reader = io.TextIOWrapper(file, *select_file_codec(file.peek(2)), newline="")
        first_line = reader.readline(MAX_BYTES)
        if not first_line or (skip_binary and "\0" in first_line):  # empty, or a binary index
            return
        lines = itertools.chain([first_line], iter(partial(reader.readline, MAX_BYTES), ""))
        in_maildir = Path(name).parent.name in ("cur", "new") and _is_maildir(Path(name).parents[1])
        messages = _split_messages(lines, is_mbox=first_line.startswith("From ") and not in_maildir)
        lookahead = list(itertools.islice(messages, 2))
        for number, data in enumerate(itertools.chain(lookahead, messages), 1):
            entry_name = f"{name}:{number}" if len(lookahead) > 1 else name
            yield Entry(entry_name, lambda data=data: parse_message(io.BytesIO(data)))


def _split_messages(lines, is_mbox):
    """Yield about `MAX_BYTES` of each message. Unlike `mailbox`, this needs no seekable file."""
    data, at_line_start = bytearray(), False
    for line, next_line in itertools.pairwise(itertools.chain(lines, [""])):
        if is_mbox and at_line_start and ENVELOPE_LINE.match(line + next_line):
            yield data
            data = bytearray()
        if len(data) < MAX_BYTES:
            data += line.encode(errors="surrogateescape")
        at_line_start = line.endswith("\n")
    yield data


def iter_table_entries(table, is_labelled=True, charset=None):
    """Yield an entry per row of a CSV with a `text` column, or a `path` relative to the CSV."""
    for line_number, record in read_records(table, expected=COLUMNS, charset=charset):
        row = {name.lower(): "" if value is None else str(value) for name, value in record.items()}
        try:
            read_message = _make_row_reader(row, Path(table).parent)
            is_spam = _parse_label(row) if is_labelled else None
        except InputError as error:
            raise InputError(f"{table}: line {line_number}: {error}") from None
        yield Entry(f"{table}:{line_number}", read_message, is_spam)


def _parse_label(row):
    if "label" not in row:
        raise InputError(f"the table has no label column; its columns are {list(row)!r:.200}")
    is_spam = IS_SPAM_BY_LABEL.get(row["label"].strip().lower())
    if is_spam is None:
        raise InputError(f"the label is {row['label']!r:.80}; expected 'spam' or 'ham'")
    return is_spam


def _make_row_reader(row, directory):
    if path := row.get("path", "").strip():
        return partial(_read_message_file, directory / path)
    if "text" not in row:
        raise InputError(
            "the path is empty" if "path" in row else "the table has no text or path column"
        )
    return lambda: Message(normalize_whitespace(row["text"]))


def _read_message_file(path):
    with _open_source(path) as file:
        return parse_message(file)
