"""Categories, times and numbers in files equal their Python values, or give an error."""

import datetime as dt
import json
import subprocess
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from test_cli_harness import COMMAND, Command, write_input

import streamenc as se
from streamenc.cli import input_parser
from streamenc.core.errors import InputError
from streamenc.io.values import dates
from streamenc.io.values.numbers import NumberParser
from streamenc.io.values.times import TimeParser

# The thirteenth day, which determines the order of day and month, comes only after several blocks.
TIMESTAMPS = [dt.datetime(2024, 3, 1) + dt.timedelta(hours=7 * n, minutes=n) for n in range(110)]


def load_categories(path, field):
    return {row["category"] for row in se.load(path).summary() if row["field"] == field} - {""}


class TestCategories(Command):
    @pytest.mark.parametrize("format_name", ["csv", "jsonl"])
    def test_state_equals_learning_from_pandas(self, format_name):
        frame = pd.DataFrame(
            {
                "pay": [35000, None, 100, -0.0, 1e22, 1e-7, 0.125, 2.0**40],
                "typed": ["1.50", "1e3", "+5", ".5", " 7 ", "0.00001", "-0.50", "10."],
                "flag": ["TRUE", "true", "True", "FALSE"] * 2,
            }
        )
        frame.to_csv("in.csv", index=False)
        assert self.run(f"encode in.csv -e count --state s --format {format_name}").code == 0
        expected = se.CountEncoder()
        expected.learn_many(pd.read_csv("in.csv"))
        assert se.load("s").summary() == expected.summary()

    def test_preserves_identifiers_and_passthrough_text(self):
        codes = [
            "007",
            "07.0",
            "12345678901234567890",
            "9007199254740993e0",
            "1e999",
            "1.2.0",
            "x ",
        ]
        write_input([{"a": code, "b": "1.50"} for code in [*codes, "2.0"]])
        rows = self.run("encode in.csv -e count --fields a --state s").rows
        assert load_categories("s", "a") == {*codes, "2"}
        assert {row["b"] for row in rows} == {"1.50"}

    @pytest.mark.parametrize("format_name", ["csv", "jsonl"])
    @pytest.mark.parametrize("flags", ["woe", "label", "count --fields a*b", "table"])
    def test_known_categories_are_not_normalized(self, flags, format_name):
        write_input([{"a": f"{n % 3}.0", "b": "TRUE", "y": n % 3 // 2} for n in range(30)])
        self.run(f"encode in.csv -t y -e {flags} --state s --as-written")
        line = f"encode in.csv -t y --state s --no-learn --format {format_name}"
        assert self.run(line) == self.run(f"{line} --as-written")
        assert all(".0" in row["category"] for row in se.load("s").summary()[:3])

    @pytest.mark.parametrize("levels", ["a=1.0,2.0", "a=1,2"])
    def test_listed_categories_match(self, levels):
        write_input("a\n2.0\n1.0\n")
        rows = self.run(f"encode in.csv -e ordinal --unknown error --categories {levels}").rows
        assert float(rows[0]["a:rank"]) == float(rows[1]["a:rank"]) + 1

    def test_header_matches_case_insensitively_if_unique(self):
        write_input("CITY,Y\nx,1\n")
        parquet.write_table(pa.table({"CITY": ["x"], "Y": [1]}), "in.parquet")
        for name in "in.csv", "in.parquet":
            assert self.run(f"encode {name} -e woe -t y --fields city").out == "city:woe,y\n0,1\n"
        write_input("CITY,City\nx,y\n")
        assert "no column 'city'" in self.run("encode in.csv -e count --fields city").error


class TestTimes(Command):
    def encode_times(self, times, flags=""):
        write_input([{"t": time, "a": "x", "y": n % 2} for n, time in enumerate(times)])
        counts = self.run(f"encode in.csv -e count --fields a --time t --half-life 2d {flags}").rows
        assert [row["t"] for row in counts] == list(map(str, times))
        table = self.run(f"encode in.csv -t y -e table --dates t {flags}").rows
        return [row["a:count"] for row in counts], table

    @pytest.mark.parametrize(
        "time_format",
        [
            *("%Y%m%d", "%Y%m%d.0", "%Y/%m/%d", "%d.%m.%Y", "%d.%m.%y", "%m/%d/%Y", "%d %b %Y"),
            *("%B %d, %Y", "%d-%b-%y", "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M:%S %p", "%Y%m%d%H%M%S"),
            *("%Y-%m-%d %I:%M %p", "%Y/%m/%d %H:%M:%S.%f", "%a, %d %b %Y %H:%M:%S +0000"),
        ],
    )
    def test_format_equals_iso(self, time_format):
        iso = [timestamp if "%M" in time_format else timestamp.date() for timestamp in TIMESTAMPS]
        assert self.encode_times(
            [timestamp.strftime(time_format) for timestamp in TIMESTAMPS]
        ) == self.encode_times(iso)

    @pytest.mark.parametrize(
        ("format_time", "time_format"),
        [
            (lambda timestamp: f"{timestamp:%d/%m/%Y %H:%M}", "%d/%m/%Y"),
            (
                lambda timestamp: (timestamp - dt.datetime(1899, 12, 30)) / dt.timedelta(1),
                "spreadsheet",
            ),
        ],
    )
    def test_ambiguity_error_names_time_format(self, format_time, time_format):
        times = list(map(format_time, TIMESTAMPS[:30]))
        write_input([{"t": time, "a": "x"} for time in times])
        result = self.run("encode in.csv -e count --time t --rejects bad.csv")
        assert f"--time-format {time_format}" in result.error
        assert self.encode_times(times, f"--time-format t={time_format}") == self.encode_times(
            TIMESTAMPS[:30]
        )

    @pytest.mark.parametrize(
        ("units_per_second", "flags"),
        [(10**3, ""), (10**6, ""), (10**9, ""), (10**3, "--time-format milliseconds")],
    )
    def test_epoch_unit_equals_iso(self, units_per_second, flags):
        seconds = [int(time.replace(tzinfo=dt.UTC).timestamp()) for time in TIMESTAMPS]
        times = [number * units_per_second for number in seconds]
        assert self.encode_times(times, flags) == self.encode_times(TIMESTAMPS)

    @pytest.mark.parametrize("unit", ["seconds", "milliseconds"])
    def test_explicit_unit_is_not_overridden(self, unit):
        write_input(f"t,a\n{17 * 10**14},x\n")
        assert "outside" in self.run(f"encode in.csv -e count --time t --time-format {unit}").error

    def test_lookahead_is_bounded(self, monkeypatch):
        monkeypatch.setattr(input_parser, "_MAX_LOOKAHEAD_BYTES", 100)
        write_input([{"t": f"{timestamp:%d/%m/%Y %H:%M}", "a": "x"} for timestamp in TIMESTAMPS])
        assert "cannot be told apart" in self.run("encode in.csv -e count --time t").error

    @pytest.mark.parametrize(
        ("good", "outlier"),
        [
            ("13/03/2024 10:00", "03/14/2024 10:00"),
            ("13/03/2024 10:00", "30/02/2024 10:00"),
            ("13/03/2024 10:00", "13/03/24 10:00"),
            ("20240313", "2024111"),
            ("2024-03-13", "45352"),
        ],
    )
    def test_rejects_second_format_in_column(self, good, outlier):
        write_input([{"t": time, "a": "x"} for time in (good, good.replace("13", "15"), outlier)])
        assert "line 4: column 't'" in self.run("encode in.csv -e count --time t").error

    @pytest.mark.parametrize("format_name", ["csv", "jsonl"])
    def test_label_date_is_known_at_end_of_day(self, format_name):
        outputs = []
        for date in "2025-03-13", "13.03.2025", "20250313":
            write_input(f"t,a,y,known\n2025-03-13 09:00,x,1,{date}\n2025-03-13 09:05,x,0,\n")
            flags = f"--time t --label-time known --label-timeout 7d --eager --format {format_name}"
            result = self.run(f"encode in.csv -e target -t y {flags}")
            assert result.code == 0
            outputs.append(result.out.splitlines()[-1])
        assert outputs == outputs[:1] * 3

    @pytest.mark.parametrize("format_name", ["csv", "jsonl"])
    def test_time_format_without_year(self, format_name):
        write_input("t,a\nMar 07 23:59:30,x\nMar 08 00:00:30,x\n")
        line = f"encode in.csv -e count --time t --half-life 1m --format {format_name} --state s"
        assert self.run(line, "--time-format", "%b %d %H:%M:%S").code == 0
        expected = dt.datetime(1900, 3, 8, 0, 0, 30, tzinfo=dt.UTC)
        assert se.load("s").spec.latest_time == expected.timestamp()
        assert se.load("s").summary()[0]["count"] == pytest.approx(1.5)

    @pytest.mark.parametrize("flags", [[], ["--time-format", "%m/%d/%y %H:%M"]])
    @pytest.mark.parametrize("years", [(68, 69), (69, 68), (55, 85)])
    def test_rejects_ambiguous_century(self, years, flags):
        write_input(
            [{"t": f"12/31/{year} 10:{n:02}", "a": "x"} for year in years for n in range(50)]
        )
        assert "century" in self.run("encode in.csv -e count --time t", *flags).error

    @pytest.mark.parametrize("years", [(99, 0), (70, 26)])
    def test_two_digit_years_may_span_2000(self, years):
        write_input([{"t": f"12/31/{year:02}", "a": "x"} for year in years])
        assert len(self.run("encode in.csv -e count --time t").rows) == 2

    @pytest.mark.parametrize(("zone", "is_valid"), [("EST", False), ("EDT", False), ("UTC", True)])
    def test_zone_name_is_never_ignored(self, zone, is_valid, monkeypatch):
        monkeypatch.setenv("TZ", "EST5EDT")  # `strptime` accepts the local zone's names
        write_input(f"t,a\n2024-11-03 01:30 GMT,x\n2024-11-03 01:30 {zone},x\n")
        flags = ["-e", "count", "--time", "t", "--time-format", "%Y-%m-%d %H:%M %Z"]
        result = subprocess.run([*COMMAND, "encode", "in.csv", *flags], capture_output=True)
        assert (result.returncode == 0, b"with %z" in result.stderr) == (is_valid, not is_valid)

    def test_other_numbers_are_seconds(self):
        for start in 0, 15_000_000, 1_700_000_000:
            write_input(f"t,a\n{start},x\n{start + 60},x\n")
            rows = self.run("encode in.csv -e count --time t --half-life 1m").rows
            assert float(rows[1]["a:count"]) == pytest.approx(0.5)

    def test_format_inference_ignores_words(self):
        write_input("t,a\nsoon,x\nnever,x\n60,x\n")
        rows = self.run("encode in.csv -e count --time t --half-life 1m --rejects bad.csv").rows
        assert [row["t"] for row in rows] == ["60"]

    def test_parses_integer_dates_in_json_and_parquet(self):
        records = [{"t": 20240229, "a": "x"}, {"t": 20240301, "a": "x"}]
        write_input("\n".join(map(json.dumps, records)), "in.jsonl")
        parquet.write_table(pa.Table.from_pylist(records), "in.parquet")
        for name in "in.jsonl", "in.parquet":
            rows = self.run(f"encode {name} -e count --time t --half-life 1d").rows
            assert float(rows[1]["a:count"]) == pytest.approx(0.5)


def parse_times(texts, time_format=None):
    """Return the parsed times, after checking that the Arrow path gives the same."""
    parser = TimeParser("t", time_format)
    parser.infer_format(texts)
    if parser.ambiguity:
        raise parser.ambiguity
    times = [dt.datetime.fromisoformat(parser.parse_value(text)).isoformat() for text in texts]
    if (column := parser.parse_column(pa.chunked_array([texts]))) is not None:
        assert [dt.datetime.fromisoformat(text).isoformat() for text in column.to_pylist()] == times
    return times


@pytest.mark.parametrize(
    ("text", "expected"),
    {
        "13.03.24": "2024-03-13T00:00:00",
        "12/31/68": "2068-12-31T00:00:00",
        "12/31/69": "1969-12-31T00:00:00",
        "01Mar2024": "2024-03-01T00:00:00",
        "1. 3. 2024": "2024-03-01T00:00:00",
        "01-Mar-24": "2024-03-01T00:00:00",
        "1. March 2024": "2024-03-01T00:00:00",
        "2024. 03. 01.": "2024-03-01T00:00:00",
        "2024年3月1日": "2024-03-01T00:00:00",
        "March 1st, 2024": "2024-03-01T00:00:00",
        "Friday, 1 Mar 2024, 12:05\u202fam": "2024-03-01T00:05:00",
        "3/13/2024 1:05:09.25 PM -0330": "2024-03-13T13:05:09.250000-03:30",
        "13/03/2024 13:05 GMT": "2024-03-13T13:05:00+00:00",
    }.items(),
)
def test_parses_time(text, expected):
    assert parse_times([text]) == [expected]


@pytest.mark.parametrize(
    "text",
    [
        *("March 2024", "1 March", "13/2024", "Friday", "10:30", "1h Mar 2024"),  # incomplete
        *("01/03/2024", "13/03/24", "2024/13/03"),  # ambiguous, or swapped by dateutil
        *("13/03/2024 10:00 EST", "13/03/2024 10:00 GMT+3"),  # ignored or negated by dateutil
        *("13/03/2024 13:00 PM", "13/03/2024 24:00", "13/03/2024 10:60", "13/03/2024 1:00 +9900"),
    ],
)
def test_never_guesses_time(text):
    with pytest.raises(InputError, match="time_format="):
        parse_times([text])


@pytest.mark.parametrize("text", ["30/02/2024 10:00", "13/03/24 10:00"])
def test_explicit_format_rejects_invalid_time_in_column(text):
    column = pa.chunked_array([["13/03/2024 10:00", text]])
    with pytest.raises(InputError, match=text):
        TimeParser("t", "%d/%m/%Y %H:%M").parse_column(column)


def test_dateutil_is_called_per_date_and_hour_not_per_value(monkeypatch):
    parser, calls = dates._load_parser(), []
    parse = parser.parse
    monkeypatch.setattr(parser, "parse", lambda text, **kw: calls.append(text) or parse(text, **kw))
    times = [dt.datetime(2031, 5, 13) + dt.timedelta(seconds=97 * n) for n in range(3000)]
    texts = [f"{time:%m/%d/%Y %I:%M:%S %p}" for time in times]
    assert parse_times(texts) == [time.isoformat() for time in times]
    assert 0 < len(calls) <= 4 * len(dates.FIELD_ORDERS) + 24


def parse_numbers(*texts, separator=","):
    parser = NumberParser(None, separator)
    parser.infer_format(list(texts))
    return list(map(parser.parse_value, texts))


@pytest.mark.parametrize(
    ("text", "number"),
    {
        **{"13.5%": 0.135, "13,5 %": 0.135, "$1,200": 1200, "-$1,200.50": -1200.5, "$-5": -5},
        **{"1.200,50 €": 1200.5, "(1,200)": -1200, "($3.25)": -3.25, "−5": -5, "5-": -5},
        **{"CHF 1’200.50": 1200.5, "₹12,34,567": 1234567, "R$ 9,90": 9.9, "-1e-3": -0.001},
        "１２００．５": 1200.5,
    }.items(),
)
def test_parses_formatted_numbers(text, number):
    assert parse_numbers(text) == [number]


@pytest.mark.parametrize(
    "texts",
    ["1,200", "-1,200", "1.200 €", "1,200%", "$5|€5", "(5", "--5", "5-6", "12 kg", "$", "$5%"],
)
def test_rejects_ambiguous_and_malformed_numbers(texts):
    with pytest.raises(InputError):
        parse_numbers(*texts.split("|"))


class TestAmounts(Command):
    @pytest.mark.parametrize("format_name", ["csv", "jsonl"])
    @pytest.mark.parametrize(
        ("template", "flags"),
        [("{}.50", "--numeric a"), ("{}.50", "--fields a"), ("{}.50", ""), ("${}.50", "")],
    )
    def test_spreadsheet_errors_are_missing(self, template, flags, format_name):
        outputs = []
        for missing in ["#N/A", "#DIV/0!", "#NAME?", "#NV", "#WERT!"], [""] * 5:
            amounts = [template.format(n) for n in range(200)]
            amounts[3::40] = missing
            write_input([{"a": amount} for amount in amounts])
            outputs.append(self.run(f"encode in.csv -e count {flags} --format {format_name}"))
        assert outputs[0].code == 0
        assert outputs[0].out == outputs[1].out

    @pytest.mark.parametrize("format_name", ["csv", "jsonl"])
    @pytest.mark.parametrize("template", ["{:.2f}", "${:,.2f}"])
    def test_amount_strings_equal_csv(self, template, format_name, monkeypatch):
        monkeypatch.setattr("streamenc.io.text._BLOCK_BYTES", 4096)
        records = [{"a": template.format(n * 37 % 1009 / 4), "y": n % 2} for n in range(600)]
        records[300]["a"], records[400]["a"] = "n/k", "#N/A"
        write_input(records)
        write_input("\n".join(map(json.dumps, records)), "in.jsonl")
        parquet.write_table(pa.Table.from_pylist(records), "in.parquet")
        for name in "csv", "jsonl", "parquet":
            line = f"encode in.{name} -e woe -t y --fields a --state {name} --format {format_name}"
            assert self.run(line).code == 0
            assert se.load(name).kinds() == {"a": "quantity"}
            assert se.load(name).summary() == se.load("csv").summary()
        assert self.run("compare in.jsonl -t y -e woe --fields a").code == 0

    def test_spreadsheet_error_among_words_is_a_category(self):
        write_input("a\nred\n#N/A\n")
        self.run("encode in.csv -e count --state s")
        assert load_categories("s", "a") == {"red", "#N/A"}


class TestPassthrough(Command):
    @pytest.mark.parametrize(
        ("content", "expected"),
        [
            ("shop,amount,\na,1,x\nb,2\n", "shop:count,amount,column3\n0,1,x\n0,2,\n"),
            (
                "shop,amount,,,\na,1,,,\nb,2,,x,\n",
                "shop:count,amount,column3,column4\n0,1,,\n0,2,,x\n",
            ),
            ("shop,amount,\na,1,\n", "shop:count,amount\n0,1\n"),
            ("n,shop,n,n.1\n1,a,2,3\n", "shop:count,n,n,n.1\n0,1,2,3\n"),
        ],
    )
    def test_unnamed_and_repeated_columns(self, content, expected):
        write_input(content)
        assert self.run("encode in.csv -e count --fields shop").out == expected

    @pytest.mark.parametrize("name", ["in.csv", "in.parquet"])
    def test_name_may_repeat_only_if_unused(self, name):
        write_input("n,shop,n\n1,a,2\n")
        parquet.write_table(pa.table([["1"], ["a"], ["2"]], ["n", "shop", "n"]), "in.parquet")
        line = f"encode {name} -e count"
        output = self.run(f"{line} --fields shop --format jsonl").out
        assert json.loads(output) == {"shop:count": 0, "n": "1", "n.1": "2"}
        for flags in "", "--fields n", "--fields shop -t n", "--fields shop --time n":
            assert "2 columns are named 'n'" in self.run(f"{line} {flags}").error

    def test_json_numbers_keep_their_digits(self):
        passthrough = '"big": 1234567890123456.78, "n": 1.10, "far": 1e999, "in": [{"x": 1E2}, 0.5]'
        write_input(f'{{"a": 1.10, {passthrough}}}\n{{"a": 1.1, {passthrough}}}\n', "in.jsonl")
        line = "encode in.jsonl -e count --fields a"
        assert self.run(f"{line} --format jsonl").out.endswith(
            f'{{"a:count": 1.0, {passthrough}}}\n'
        )
        written = ["1234567890123456.78", "1.10", "1e999", '[{"x": 1E2}, 0.5]']
        assert list(self.run(line).rows[1].values()) == ["1", *written]
        self.run(f"{line} -o out.parquet")
        row = parquet.read_table("out.parquet").to_pylist()[0]
        assert (row["big"], row["n"], row["far"]) == (written[0], 1.1, "1e999")

    @pytest.mark.parametrize(
        "times", [pa.array([dt.datetime(9999, 12, 31)]), pa.array([1], pa.timestamp("ns"))]
    )
    def test_preserves_int96_timestamps(self, times):
        table = pa.table({"a": ["x"], "at": times})
        parquet.write_table(table, "in.parquet", use_deprecated_int96_timestamps=True)
        self.run("encode in.parquet -e count --fields a -o out.parquet")
        assert parquet.read_table("out.parquet")["at"].combine_chunks() == times

    @pytest.mark.parametrize("zone", [None, "UTC", "+05:30"])
    def test_timestamp_category_is_independent_of_batch(self, zone):
        times = pa.array([1_700_000_000 * 10**9, 1], pa.timestamp("ns", zone))
        parquet.write_table(pa.table({"at": times}), "in.parquet")
        # In a subprocess the command blocks pandas, which would represent nanoseconds.
        subprocess.check_output([*COMMAND, "encode", "in.parquet", "-e", "count", "--state", "s"])
        assert load_categories("s", "at") == {time.isoformat() for time in times.to_pandas()}

    @pytest.mark.parametrize("flags", ["count", "table -t y", "count --time day --half-life 1d"])
    def test_rejects_out_of_range_date(self, flags):
        days = pa.array([19_000, 3_000_000], pa.date32())
        parquet.write_table(pa.table({"day": days, "y": [0, 1]}), "in.parquet")
        assert len(self.run(f"encode in.parquet -e {flags} --rejects bad.csv").rows) == 1
        assert "2,column 'day'" in Path("bad.csv").read_text()
