"""The spam filter finds every message in each mailbox format, and skips other files."""

import gzip
import io
import mailbox

import pytest
from mail_sources import iter_entries, iter_labelled_entries
from test_mail_reading import make_mail

import streamenc as se

MBOX = "".join(
    f"From pat@example.com Mon Jan  1 10:00:00 2024\nTo: a\n\n{text}\n\n"
    for text in ("one\n\nFrom here on", "two")
)
TEXTS = ["one From here on", "two"]


def read_texts(source):
    return [entry.read_message().text for entry in iter_entries(str(source))]


@pytest.mark.parametrize("mailbox_class", [mailbox.mbox, mailbox.Maildir, mailbox.MH])
def test_reads_each_mailbox_format(mailbox_class, tmp_path):
    box = mailbox_class(tmp_path / "box")
    for text in "one", "two":
        box.add(make_mail(text))
    box.close()
    if mailbox_class is mailbox.Maildir:
        (tmp_path / "box" / "dovecot-uidlist").write_text("not mail")
    assert sorted(entry.read_message().text for entry in iter_entries(str(tmp_path / "box"))) == [
        "one",
        "two",
    ]


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("charset", ["utf-8", "utf-8-sig", "utf-16"])
def test_splits_mbox_from_file_directory_and_stdin(
    compress, newline, charset, tmp_path, monkeypatch
):
    data = compress(MBOX.replace("\n", newline).encode(charset))
    (tmp_path / "box").write_bytes(data)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(data))))
    assert read_texts(tmp_path / "box") == read_texts(tmp_path) == read_texts("-") == TEXTS


def test_error_names_corrupt_gzip_file(tmp_path):
    (tmp_path / "box.gz").write_bytes(gzip.compress(MBOX.encode())[:-9])
    with pytest.raises(se.InputError, match=r"box\.gz is a corrupt gzip file"):
        read_texts(tmp_path)


def test_skips_metadata_files_in_directory(tmp_path):
    box = mailbox.Maildir(tmp_path / "Maildir")
    box.add(make_mail("inbox"))
    mailbox.Maildir(tmp_path / "Maildir/.Work").add(make_mail("work"))
    (tmp_path / "Maildir/.Work/maildirfolder").touch()
    for name in "dovecot.index.cache", "Inbox.msf", "Maildir/tmp/1", "Maildir/.Work/anything":
        (tmp_path / name).write_text("not mail")
    (tmp_path / "unknown.index").write_bytes(b"\1\0\0\0")
    (tmp_path / "Empty").touch()
    assert sorted(read_texts(tmp_path)) == ["inbox", "work"]


def test_junk_and_listed_subdirectories_do_not_inherit_label(tmp_path, caplog):
    box = mailbox.Maildir(tmp_path / "box")
    box.add(make_mail("inbox"))
    for name in "Junk", "Offers":
        mailbox.Maildir(tmp_path / f"box/.{name}").add(make_mail(name))
    entries = iter_labelled_entries([str(tmp_path / "box/.Offers")], [str(tmp_path / "box")])
    assert [(entry.read_message().text, entry.is_spam) for entry in entries] == [
        ("Offers", True),
        ("inbox", False),
    ]
    assert ".Junk' is not learned as ham" in caplog.text
