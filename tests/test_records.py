"""Reading a file of records from Python."""

import subprocess
import sys
from compression import zstd

import pyarrow as pa
import pytest
from pyarrow import parquet
from sklearn.datasets import dump_svmlight_file

import streamenc as se


def test_skips_title_and_preserves_line_numbers(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text('Report\n\ncity;note\nКиев;"a\nb"\nОмск;007\n', encoding="cp1251")
    assert list(se.read_records(path, expected=["city"], charset="cp1251")) == [
        (4, {"city": "Киев", "note": "a\nb"}),
        (6, {"city": "Омск", "note": "007"}),
    ]


def test_json_lines_and_parquet_keep_their_types(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"a": 1}\n{"a": 2}\n')
    parquet.write_table(pa.table({"a": [1, 2]}), tmp_path / "a.parquet")
    for name in "a.jsonl", "a.parquet":
        assert list(se.read_records(tmp_path / name)) == [(1, {"a": 1}), (2, {"a": 2})]


def test_reading_stops_at_the_first_bad_row(tmp_path):
    (tmp_path / "a.csv").write_text("a,b\n1,2\n3,4,5\n6,7\n")
    records = se.read_records(tmp_path / "a.csv")
    assert next(records) == (2, {"a": "1", "b": "2"})
    with pytest.raises(se.InputError, match=r"a\.csv: line 3: expected 2 columns"):
        next(records)


def test_prints_nothing_and_imports_neither_click_nor_rich(tmp_path):
    # The command prints a notice for the title, the charset and the empty row.
    (tmp_path / "a.csv").write_text("Report\n\ncity,y\n,\nZürich,1\n", encoding="cp1252")
    script = (
        "import sys, streamenc as se\n"
        "assert list(se.read_records(sys.argv[1])) == [(5, {'city': 'Z\\xfcrich', 'y': '1'})]\n"
        "assert not {'click', 'rich', 'streamenc.cli'} & set(sys.modules)"
    )
    result = subprocess.run([sys.executable, "-c", script, tmp_path / "a.csv"], capture_output=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, b"", b"")


def test_error_names_parameter_not_flag(tmp_path):
    (tmp_path / "a.csv").write_bytes(b"city\nGen\xe8ve\n")
    with pytest.raises(se.InputError, match=r"a\.csv: line 2: .*; pass charset=$"):
        list(se.read_records(tmp_path / "a.csv", charset="utf-8"))


def test_reads_compressed_parquet(tmp_path):
    path = tmp_path / "a.zst"
    parquet.write_table(pa.table({"a": [1]}), path)
    path.write_bytes(zstd.compress(path.read_bytes()))
    assert list(se.read_records(path)) == [(1, {"a": 1})]


def test_reads_svmlight(tmp_path):
    path = tmp_path / "a.svm"
    dump_svmlight_file([[0, 2.5], [1, 0]], [1, 0], str(path), zero_based=False, comment="note")
    records = [record for _, record in se.read_records(path)]
    assert records == [{"label": 1, "2": 2.5}, {"label": 0, "1": 1}]


@pytest.mark.parametrize("line", ["1 2", "1 2:x", "1 2:1 2:3"])
def test_rejects_invalid_svmlight_line(line, tmp_path):
    (tmp_path / "a.svm").write_text(line)
    with pytest.raises(se.InputError, match=f"line 1: .*{line}"):
        list(se.read_records(tmp_path / "a.svm"))
