"""Each variant of a file gives the reference file's result, or an error that names the cause."""

import csv
import json
import sys
from compression import bz2, gzip, lzma, zstd
from pathlib import Path

import pytest
from test_cli_harness import Command, format_csv, make_sales, write_input

from streamenc.cli.batch_encoder import BatchEncoder
from streamenc.io import text
from streamenc.io.csv_layout import detect_layout
from streamenc.io.options import ReadOptions

# The first non-ASCII character comes after several blocks of ASCII.
RECORDS = [{"city": "Oslo", "shop": "two\nlines", "y": 0}] * 50 + make_sales(100)
REFERENCE = format_csv(RECORDS)
CODECS = {".gz": gzip, ".zst": zstd, ".bz2": bz2, ".xz": lzma}
HEADER, BODY = REFERENCE.split("\n", 1)


def format_with_labels(no, yes):
    return format_csv([row | {"y": [no, yes][row["y"]]} for row in RECORDS])


VARIANTS = {
    "semicolons": format_csv(RECORDS, delimiter=";"),
    "tabs": format_csv(RECORDS, delimiter="\t"),
    "quoted": format_csv(RECORDS, quoting=csv.QUOTE_ALL),
    "byte-order mark": REFERENCE.encode("utf-8-sig"),
    "crlf": REFERENCE.replace("\n", "\r\n"),
    "cr": REFERENCE.replace("\n", "\r"),
    "windows": REFERENCE.encode("cp1252"),
    "utf-16": REFERENCE.encode("utf-16"),
    "utf-16 without byte-order mark": REFERENCE.encode("utf-16-le"),
    **{suffix: codec.compress(REFERENCE.encode()) for suffix, codec in CODECS.items()},
    "title": f"Sales, 2024\n\n{REFERENCE}",
    "padded title": f"Sales,,\n,,\n{REFERENCE}",
    "blank rows": f"\n{HEADER}\n\n,,\n  \n{BODY},,\n\n",
    "spaced header": f"city , shop,y \n{BODY}",
    "no last line end": REFERENCE.rstrip(),
    "TRUE": format_with_labels("FALSE", "TRUE"),
    "Yes": format_with_labels("no", " Yes"),
    "1.0": format_with_labels("0.0", "1.0"),
}


class TestFileVariants(Command):
    def encode_content(self, content, flags="-e woe"):
        write_input(content)
        rows = self.run(f"encode in.csv -t y {flags}").rows
        return [{name: row[name] for name in row if name != "y"} for row in rows]

    @pytest.mark.parametrize("variant", VARIANTS)
    def test_variant_equals_reference(self, variant):
        assert self.encode_content(VARIANTS[variant]) == self.encode_content(REFERENCE)
        assert self.encode_content(VARIANTS[variant], "-e onehot") == self.encode_content(
            REFERENCE, "-e onehot"
        )

    @pytest.mark.parametrize(
        ("content", "flags", "first"),
        [
            ("a;y\nx;12,5\nx;1\n", "", 12.5),
            ("a;y\nx;1.234\nx;1,5\n", "", 1234),
            ("a;y\nx;1.234\nx;1.5\n", "", 1.234),
            ("a;y\nx;1 234,5\nx;1\n", "", 1234.5),
            ('a,y\nx,"1,234.5"\nx,1\n', "", 1234.5),
            ("a,y\nx,1.234\nx,1\n", "", 1.234),
            ("a;y\nx;1,234\nx;1\n", "--decimal comma", 1.234),
            ("Report\nBy me\nToday\n\na;y\nx;2\nx;1\n", "", 2),
            ("a, y\nx, 2e1\nx, 1\n", "", 20),
        ],
    )
    def test_infers_decimal_mark(self, content, flags, first):
        assert float(self.encode_content(content, f"-e target {flags}")[1]["a:mean"]) == first

    @pytest.mark.parametrize("separator", ",;\t")
    @pytest.mark.parametrize("line", ["a; text; c", "a | b", "a,b,c,d,e", 'a\t"b"\tc'])
    @pytest.mark.parametrize("length", [3, 150])
    def test_layout_ignores_quoted_lines(self, separator, line, length):
        table = format_csv(
            [{"label": "ham", "text": f"{line}\n" * length}] * 2, delimiter=separator
        )
        for expected_names in [], ["text"]:
            layout = detect_layout(table, ReadOptions(expected_names))
            assert (layout.separator, layout.names) == (separator, ["label", "text"])

    @pytest.mark.parametrize("charset", ["utf-8", "cp1252", "utf-16-be"])
    @pytest.mark.parametrize(
        "value", ["charset=windows-1252 Grüße", "<meta charset=cp1252>é", "€5 £3", "½°±"]
    )
    def test_decodes_charset(self, value, charset):
        assert self.encode_content(f"a,y\n{value},1\n".encode(charset), "-e onehot") == [
            {f"a={value}": "1"}
        ]

    def test_charset_flag_overrides_detection(self):
        rows = self.encode_content("a,y\nМосква,1\n".encode("cp1251"), "-e onehot --charset cp1251")
        assert rows == [{"a=Москва": "1"}]

    def test_preserves_and_reports_stray_whitespace(self):
        write_input("a,y\nx,1\nx ,2\n")
        result = self.run("encode in.csv -t y -e count")
        assert [row["a:count"] for row in result.rows] == ["0", "0"]
        assert "'x ' and 'x'" in result.err

    @pytest.mark.parametrize(
        ("end", "kept_count"),
        [
            ("Total,,9", 0),
            ("Total,,9\n,,", 0),
            ("Total,s,9", 1),
            ("Total,,1", 1),
            ("Sum,,9\nx,,1", 2),
        ],
    )
    def test_skips_only_a_row_of_totals(self, end, kept_count):
        write_input(f"{REFERENCE}{end}\n")
        result = self.run("encode in.csv -t y -e count")
        assert len(result.rows) == len(RECORDS) + kept_count
        assert ("a row of totals" in result.err) == (not kept_count)

    def test_counts_empty_rows(self):
        write_input("a,b\n,\nx,y\n\n,\n")
        assert "Skipped 2 rows" in self.run("encode in.csv -e count").err

    @pytest.mark.parametrize("before", [0, 3, 2000])
    def test_invalid_byte_rejects_only_its_row(self, before):
        good = "Zürich\n".encode()
        write_input(b"a\n" + good * before + b"Gen\xe8ve\n" + good * 3)
        result = self.run("encode in.csv -e onehot --rejects bad.csv")
        assert result.rows == [{"a=Zürich": "1"}] * (before + 3)
        assert f'\n{before + 2},"some bytes' in Path("bad.csv").read_text()

    @pytest.mark.parametrize("charset", ["utf-8", "cp1252"])
    def test_detects_charset_after_ascii_blocks(self, charset, monkeypatch):
        monkeypatch.setattr(text, "_BLOCK_BYTES", 512)
        write_input(b"a\n" + b"Oslo\n" * 300 + "Zürich\n".encode(charset))
        assert self.run("encode in.csv -e onehot").rows[-1]["a=Zürich"] == "1"

    def test_early_invalid_byte_does_not_garble_later_rows(self):
        write_input(b"a\nGen\xe8ve\n" + b"Oslo\n" * 300 + "Zürich\n".encode())
        assert self.run("encode in.csv -e onehot --rejects bad.csv").rows[-1]["a=Zürich"] == "1"

    @pytest.mark.parametrize(
        ("value", "charset"),
        [
            ("Genève", "cp1252"),
            ("さいたま市", "shift_jis"),
            ("北京市朝阳区", "gbk"),
            ("서울특별시", "euc-kr"),
        ],
    )
    def test_detects_and_reports_legacy_charset(self, value, charset):
        write_input(f"a,y\n{value},1\n".encode(charset))
        result = self.run("encode in.csv -t y -e onehot")
        assert result.rows == [{f"a={value}": "1", "y": "1"}]
        assert "--charset" in result.err

    @pytest.mark.parametrize(("suffix", "codec"), CODECS.items())
    def test_compresses_output_by_suffix(self, suffix, codec):
        write_input(REFERENCE)
        self.run(f"encode in.csv -e count -o out.tsv{suffix}")
        content = codec.decompress(Path(f"out.tsv{suffix}").read_bytes()).decode()
        assert content == self.run("encode in.csv -e count --format tsv").out

    def test_table_encoder_parses_numbers_and_dates(self):
        clean = "n,day,y\n1.5,2024-01-31,1\n1200.5,2024-02-13,0\n3,2024-02-14,1\n"
        saved = "n;day;y\n1,5;31.01.2024;1\n1.200,5;13.02.2024;0\n3;14.02.2024;1\n"
        rows = self.encode_content(clean, "-e table --numeric n --dates day")
        assert float(rows[2]["n:number"]) < 0
        assert self.encode_content(saved, "-e table --numeric n --dates day=%d.%m.%Y") == rows

    def test_writes_header_for_no_rows(self):
        write_input("a,y\n")
        assert self.run("encode in.csv -t y -e woe").out == "a:woe,y\n"


class TestJsonFiles(Command):
    @pytest.mark.parametrize(
        "flags",
        [
            "-e woe",
            "-e target --positive 1 --fields city*shop,n --format svmlight",
            "-e count --half-life 9 --time n",
            "-e onehot",
            "-e binary",
            "-e label --fields n,late",
            "-e hashing --bits 12",
            "-e text --fields city",
        ],
    )
    def test_frame_path_equals_record_path(self, flags, monkeypatch):
        records = [row | {"n": n // 9, "late": n % 3 > 0} for n, row in enumerate(make_sales())]
        for index, outlier in enumerate([None, 7, 7.0, True, 2**70, "\ud800", "2024-01-01"]):
            records[20 * index]["city"] = outlier
        records[150]["y"] = None
        del records[170]["shop"]
        write_input("\n".join(map(json.dumps, records)), "in.jsonl")
        batch_sizes, encode_records = [], BatchEncoder.encode_records
        monkeypatch.setattr(
            BatchEncoder,
            "encode_records",
            lambda self, batch: batch_sizes.append(len(batch)) or encode_records(self, batch),
        )
        fast = self.run(f"encode in.jsonl -t y {flags}")
        assert fast.code == 0
        assert sum(batch_sizes) < len(records) / 2
        monkeypatch.setattr(BatchEncoder, "_encode_frame", lambda *_: None)
        assert fast == self.run(f"encode in.jsonl -t y {flags}")


class TestInvalidInput(Command):
    @pytest.mark.parametrize(
        ("flags", "message"),
        [
            ("-e woe", "(See --positive and --classes.)"),
            ("-e woe --classes 0,1", "(See --classes.)"),
            ("-e count --half-life 1d", "(See --half-life and --time.)"),
            ("-e hashing --bits 99", "--bits"),
            ("-e table --dates a", "'time=3' is not a time in a known format; pass --time-format"),
        ],
    )
    def test_messages_name_flags(self, flags, message):
        write_input("a,y\ntime=3,2\n")
        assert message in self.run(f"encode in.csv -t y {flags}").error

    def test_missing_extra_names_install_command(self, monkeypatch):
        monkeypatch.setitem(sys.modules, "matplotlib", None)
        assert 'pip install ".[plot]"' in self.run("compare in.csv -t y --plot a.png").error

    @pytest.mark.parametrize(
        ("content", "message"),
        [
            ("", "empty"),
            ("a,a,y\n1,2,3\n", "2 columns are named 'a'"),
            ('a,y\n"x\nx",1\n\nx,1,2\n', "line 5: expected 2 columns"),
            ("a,y\nx,1\nx,0\nx,1,3\n", "line 4: expected 2 columns"),
            ('y,a\n1,x\n0,"x\n1,x\n', "line 3: a quote is not closed"),
            ('y,a\n1,x\n0,"x\n', "line 3: a quote is not closed"),
            ("a,y\nx,1\nx,inf\n", "line 3: the label 'inf'"),
            ("a;y\nx;1,234\n", "line 2: '1,234' may be 1234 or 1.234"),
            ('{"a": 1, "y": 1}\n\n{"a": \n', "line 3: not JSON"),
            ('{"a": {"b": 1}, "y": 1}\n', "line 1: field 'a'"),
            ('{"a": 1, "Y": 1}\n', "did you mean 'Y'"),
            ('{"a":' * 40 + "1" + "}" * 40, "nested deeper"),
            ('{"a":' * 5000, "nested deeper"),
            (gzip.compress(REFERENCE.encode(), mtime=0)[:-30], "damaged gzip"),
            (zstd.compress(REFERENCE.encode())[:-30], "damaged zstd"),
            (bz2.compress(REFERENCE.encode())[:20] + bytes(900), "damaged bzip2"),
            (lzma.compress(REFERENCE.encode())[:20] + bytes(900), "damaged xz"),
            (bytes(range(32)) * 9, "pass --charset"),
            (b"PAR1\x15 and no more", "not a complete Parquet"),
            (b"PK\3\4", "workbook"),
        ],
        ids=lambda value: repr(value[:30]),
    )
    def test_error_names_cause(self, content, message):
        write_input(content)
        assert message in self.run("encode in.csv -t y -e target").error

    def test_brackets_in_json_strings_are_not_nesting(self):
        write_input(json.dumps({"a": '"[{' * 99, "b": [[1]] * 99}), "in.jsonl")
        assert len(self.run("encode in.jsonl -e count --fields a").rows) == 1

    def test_rejects_line_over_length_limit(self, monkeypatch):
        monkeypatch.setattr(text, "MAX_LINE_LENGTH", 1000)
        write_input("a\nx\n" + "x" * 2000)
        assert "line 3 is longer" in self.run("encode in.csv -e count").error

    def test_rejected_rows_are_written_and_not_learned(self):
        bad = ["=short", "x,x,maybe", 'x,"open,1', "x,x,1,extra"]
        write_input(REFERENCE + "\n".join([*bad, BODY]))
        result = self.run("encode in.csv -t y -e woe --rejects bad.csv")
        write_input(REFERENCE + BODY)
        assert result.rows == self.run("encode in.csv -t y -e woe").rows
        assert "4 bad rows" in result.err
        rejected = list(csv.DictReader(Path("bad.csv").read_text().splitlines()))
        assert [row["text"] for row in rejected] == ["'=short", *bad[1:]]
        assert [int(row["line"]) - REFERENCE.count("\n") for row in rejected] == [1, 2, 3, 4]

    def test_preserves_lone_surrogate(self):
        write_input('{"a": "\\ud800"}\n', "in.jsonl")
        assert json.loads(self.run("encode in.jsonl -e onehot --format jsonl").out) == {
            "a=\ud800": 1
        }
        assert self.run("encode in.jsonl -e onehot").rows == [{"a=\\ud800": "1"}]
