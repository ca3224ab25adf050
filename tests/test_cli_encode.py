"""`streamenc encode` equals the record loop, and changes no file when it fails."""

import datetime as dt
import gzip
import json
import os
import signal
import subprocess
from pathlib import Path

import pyarrow as pa
import pytest
from pyarrow import parquet
from sklearn.datasets import load_svmlight_file
from test_cli_harness import COMMAND, Command, make_sales, write_input

import streamenc as se
from streamenc.cli import feature_writer

CITIES = ["Zürich", "7", "007"]
CASES = {
    "onehot": se.OneHotEncoder(),
    "onehot --drop-first --max-categories 9": se.OneHotEncoder(drop_first=True, max_categories=9),
    "label": se.LabelEncoder(),
    "ordinal --categories city=Zürich,7,007": se.OrdinalEncoder({"city": CITIES}),
    "binary": se.BinaryEncoder(),
    "basen --base 3": se.BaseNEncoder(base=3),
    "helmert": se.HelmertEncoder(),
    "polynomial --categories city=Zürich,7,007": se.PolynomialEncoder(categories={"city": CITIES}),
    "count --half-life 20": se.CountEncoder(half_life=20),
    "frequency --fields city*shop": se.FrequencyEncoder([("city", "shop")]),
    "target --smoothing sigmoid:3,1": se.TargetEncoder(smoothing=se.Sigmoid(3, 1)),
    "target --classes 0,1": se.TargetEncoder(classes=[0, 1]),
    "target --parents shop=city": se.TargetEncoder(parents={"shop": "city"}),
    "woe --no-center --smoothing auto": se.WoEEncoder(center=False, smoothing="auto"),
    "ratio --positive 0": se.ProbabilityRatioEncoder(positive=0),
    "hashing --signed --bits 3": se.HashingEncoder(bits=3, signed=True),
    "hashing --prefix h": se.HashingEncoder(prefix="h"),
    "text --fields city --no-binary": se.TextHasher("city", binary=False),
    "table --texts city": se.TableEncoder(texts=["city"]),
}


def run_record_loop(encoder, records):
    encoder, encoded = encoder.clone(), []
    for record in records:
        x, y = {name: record[name] for name in record if name != "y"}, record["y"]
        encoded.append(encoder.transform_one(x) if y == "" else encoder.learn_transform_one(x, y))
    return encoded


def assert_same_features(rows, expected):
    for row, features in zip(rows, expected, strict=True):
        actual = {name: float(row[name]) for name in row.keys() - {"city", "shop", "y"}}
        nonzero = {str(name): value for name, value in features.items() if value}
        assert {name: value for name, value in actual.items() if value} == pytest.approx(nonzero)


def format_json_lines(records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


@pytest.mark.filterwarnings("ignore::streamenc.StreamWarning")
class TestResults(Command):
    @pytest.mark.parametrize("flags", CASES)
    def test_every_format_equals_record_loop(self, flags):
        records = make_sales()
        expected = run_record_loop(CASES[flags], records)
        write_input(records)
        write_input(format_json_lines(records), "in.jsonl")
        parquet.write_table(pa.Table.from_pylist(records), "in.parquet")
        for name in "in.csv", "in.jsonl", "in.parquet":
            rows = self.run(f"encode {name} -t y -e {flags}").rows
            assert_same_features(rows, expected)
            assert [row["y"] for row in rows] == [str(record["y"]) for record in records]
        self.run(f"encode in.csv -t y -e {flags} -o out.jsonl.gz")
        assert_same_features(
            map(json.loads, gzip.decompress(Path("out.jsonl.gz").read_bytes()).splitlines()),
            expected,
        )
        self.run(f"encode in.csv -t y -e {flags} -o out.parquet")
        assert_same_features(parquet.read_table("out.parquet").to_pylist(), expected)

    @pytest.mark.parametrize("half_life", [None, 10])
    def test_a_row_with_no_label_is_encoded_and_not_learned(self, half_life):
        records = [
            row | {"y": ""} if index % 3 == 0 else row for index, row in enumerate(make_sales())
        ]
        write_input(records)
        result = self.run("encode in.csv -t y -e woe" + " --half-life 10" * bool(half_life))
        assert_same_features(
            result.rows, run_record_loop(se.WoEEncoder(half_life=half_life), records)
        )
        assert "67 rows with no label" in result.err

    def test_decays_by_event_time(self):
        write_input("ts,a\n2024-01-01,x\n2024-01-08,x\n")
        rows = self.run("encode in.csv -e count --time ts --half-life 1w").rows
        assert (float(rows[1]["a:count"]), rows[1]["ts"]) == (pytest.approx(0.5), "2024-01-08")

    def test_svmlight_indices_are_hash_slots(self):
        records = [row | {"y": ["ham", "spam"][row["y"]]} for row in make_sales()]
        write_input(records)
        self.run("encode in.csv -t y -e hashing --positive spam -o out.svm")
        X, y = load_svmlight_file("out.svm", n_features=2**20, zero_based=False)
        assert y.tolist() == [row["y"] == "spam" for row in records]
        actual = [dict(zip(row.indices, row.data, strict=True)) for row in X]
        assert actual == run_record_loop(se.HashingEncoder(), records)

    def test_other_columns_keep_their_values_and_types(self):
        records = [{"a": "x", "n": 1, "tags": ["p"], "day": dt.date(2024, 1, 2), "id": "007"}]
        parquet.write_table(pa.Table.from_pylist(records), "in.parquet")
        self.run("encode in.parquet -e label --fields a -o out.parquet")
        assert parquet.read_table("out.parquet").drop(["a:label"]).to_pylist() == [
            {name: records[0][name] for name in ("n", "tags", "day", "id")}
        ]
        assert self.run("encode in.parquet -e label --fields a").out.endswith(
            '1,1,"[""p""]",2024-01-02,007\n'
        )

    @pytest.mark.parametrize("name", ["count", "table"])
    def test_nanoseconds_pass_through(self, name):
        timestamps = pa.array([1, 2], pa.timestamp("ns"))
        parquet.write_table(
            pa.table({"a": ["x", "x"], "y": [0, 1], "at": timestamps}), "in.parquet"
        )
        line = [*COMMAND, *f"encode in.parquet -t y -e {name} --fields a".split()]
        assert b"00:00:00.000000002" in subprocess.check_output(line)
        subprocess.run([*line, "-o", "out.parquet"], check=True)
        assert parquet.read_table("out.parquet")["at"].combine_chunks() == timestamps

    def test_ragged_json_keeps_every_column(self):
        write_input(
            '{"a": ["x", 7], "n": 1}\n' * 40 + '{"a": "7", "n": 2.5, "late": true}\n', "in.jsonl"
        )
        self.run("encode in.jsonl -e count --fields a -o out.parquet")
        last = parquet.read_table("out.parquet").to_pylist()[-1]
        assert last == {"a:count": 40, "n": 2.5, "late": True}

    def test_escapes_formula_in_header(self):
        write_input("=cmd,@b\n=1+1,-2\n")
        assert self.run("encode in.csv -e onehot --fields =cmd").out == "\\=cmd==1+1,'@b\n1,-2\n"


class TestState(Command):
    @pytest.mark.parametrize("name", ["woe", "label"])
    def test_resuming_equals_one_run(self, name):
        write_input(make_sales())
        write_input(make_sales()[:90], "first.csv")
        write_input(make_sales()[90:], "second.csv")
        rows = self.run(f"encode first.csv -t y -e {name} --state s").rows
        rows += self.run("encode second.csv -t y --state s").rows
        assert rows == self.run(f"encode in.csv -t y -e {name}").rows

    def test_no_learn_preserves_state_and_needs_no_target(self):
        encoder = se.WoEEncoder()
        for row in make_sales():
            encoder.learn_one({"city": row["city"]}, row["y"])
        encoder.save("s")
        before = Path("s").read_bytes()
        write_input(make_sales())
        expected = [encoder.transform_one({"city": row["city"]}) for row in make_sales()]
        assert_same_features(self.run("encode in.csv --state s --no-learn").rows, expected)
        assert Path("s").read_bytes() == before

    def test_rejects_conflicting_parameter_by_name(self):
        write_input(make_sales())
        self.run("encode in.csv -t y -e woe --state s")
        assert (
            "smoothing is 10 and 3" in self.run("encode in.csv -t y --state s --smoothing 3").error
        )
        assert "WoEEncoder, CountEncoder" in self.run("encode in.csv -e count --state s").error

    def test_resumed_file_may_lack_positive_label(self):
        write_input("a,y\nx,bad\nx,ok\n")
        self.run("encode in.csv -t y -e woe --positive bad --state s")
        write_input("a,y\nx,ok\n")
        assert self.run("encode in.csv -t y --state s").rows

    def test_error_leaves_files_unchanged(self):
        write_input(make_sales())
        line = "encode in.csv -t y -e woe --state s -o out.csv"
        self.run(line)
        write_input([*make_sales(), {"city": "x", "shop": "x", "y": "maybe"}])
        before = {path: path.read_bytes() for path in Path().iterdir()}
        assert "line 202: the label 'maybe'" in self.run(line).error
        assert {path: path.read_bytes() for path in Path().iterdir()} == before


class TestErrors(Command):
    @pytest.mark.parametrize(
        ("flags", "message"),
        [
            ("-e woe -t y --fields citty", "no column 'citty'; did you mean 'city'?"),
            ("-e woe", "--target"),
            ("-e woe -t y --fields city,y", "would leak"),
            ("-e woe -t y --positive bad", "the labels are '0', '1'"),
            ("-e woe -t y --bits 3", "has no --bits"),
            ("-e ordinal", "needs --categories"),
            ("-e woe -t y --smoothing much", "--smoothing"),
            ("-e count -o ./in.csv", "would overwrite the input"),
            ("-e count -o s --state s", "would overwrite --state"),
            ("-e count --rejects in.csv", "would overwrite the input"),
            ("-e count --state s --no-learn", "No such file"),
            ("-e count --state nowhere/s", "No such file"),
            ("-e count --charset klingon", "not a known character set"),
        ],
    )
    def test_invalid_flags_give_error_and_no_output(self, flags, message):
        write_input("city,y\nx,0\nx,1\n")
        result = self.run(f"encode in.csv {flags}")
        assert message in result.error
        assert not result.out

    def test_rejects_output_name_collision(self):
        write_input("a,a:count\nx,1\n")
        for format_name in "csv", "jsonl":
            assert (
                "'a:count'"
                in self.run(f"encode in.csv -e count --fields a --format {format_name}").error
            )

    def test_rejects_output_over_column_limit(self, monkeypatch):
        monkeypatch.setattr(feature_writer, "MAX_COLUMNS", 10)
        write_input(make_sales())
        assert "svmlight" in self.run("encode in.csv -e onehot").error


@pytest.mark.skipif(os.name != "posix", reason="uses signals and a pseudo-terminal")
class TestProcess(Command):
    def start_process(self, line, **streams):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        return subprocess.Popen([*COMMAND, *line.split()], **pipes | streams)

    def test_live_pipe_is_unbuffered_and_sigint_saves_nothing(self):
        with self.start_process("encode -e count --state s") as process:
            for count in range(3):
                process.stdin.write('{"a": "é"}\n'.encode())
                process.stdin.flush()
                assert json.loads(process.stdout.readline()) == {"a:count": count}
            process.send_signal(signal.SIGINT)
            assert process.wait() == 130
            assert b"Traceback" not in process.stderr.read()
        assert not list(Path().iterdir())

    def test_concurrently_saved_state_is_not_overwritten(self):
        with self.start_process("encode -e count --state s") as process:
            process.stdin.write(b'{"a": 1}\n')
            process.stdin.flush()
            process.stdout.readline()
            se.LabelEncoder().save("s")
            assert b"another run" in process.communicate()[1]
        assert isinstance(se.load("s"), se.LabelEncoder)

    def test_closed_pipe_prints_no_error(self):
        write_input(make_sales())
        with self.start_process("encode in.csv -e count") as process:
            process.stdout.close()
            assert process.stderr.read() == b""

    def test_a_pipe_closed_during_the_last_write_saves_no_state(self, monkeypatch):
        monkeypatch.setenv("PYTHONUNBUFFERED", "1")
        write_input("a,b\n" + f"x,{'y' * 100}\n" * 10_000)
        with self.start_process("encode in.csv -e count --fields a --state s") as process:
            process.stdout.read(1000)
            process.stdout.close()
            assert process.wait() == 141
        assert not Path("s").exists()

    def test_escapes_control_sequences_on_terminal(self):
        write_input("a\n\x1b[31mred\n")
        screen, terminal = os.openpty()
        with self.start_process("encode in.csv -e onehot", stdout=terminal) as process:
            process.wait()
        assert os.read(screen, 100).startswith(rb"a=\x1b[31mred")
        os.close(screen)
        os.close(terminal)
