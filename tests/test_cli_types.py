"""The command infers types as the library does."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from test_cli_harness import Command

import streamenc as se


def make_loans(size=800, seed=0):
    rng = np.random.default_rng(seed)
    age, ratio = rng.integers(18, 80, size), rng.random(size).round(5)
    columns = {"age": age, "ratio": ratio, "shop": rng.integers(0, 60, size)}
    return pd.DataFrame(columns | {"bad": (rng.random(size) < (age - 10) / 80).astype(int)})


class TestTypeInference(Command):
    @pytest.mark.parametrize("format_name", ["csv", "jsonl"])
    @pytest.mark.parametrize(
        ("flags", "parameters", "numeric_names"),
        [
            ("", {}, "age ratio"),
            ("--fields age,ratio", {"fields": ["age", "ratio"]}, "ratio"),
            ("--categorical ratio", {"categorical": "ratio"}, "age"),
            ("--numeric shop --bins 5", {"numeric": "shop", "bins": 5}, "age ratio shop"),
            ("--bins age=30,50", {"bins": {"age": [30, 50]}}, "age ratio"),
            (
                "--fields age --numeric age --monotonic",
                {"fields": "age", "numeric": "age", "monotonic": True},
                "age",
            ),
        ],
    )
    def test_csv_equals_typed_frame(self, flags, parameters, numeric_names, format_name):
        table = make_loans()
        table.to_csv("in.csv", index=False)
        result = self.run(
            f"encode in.csv -e woe -t bad --state s -o out --format {format_name} {flags}"
        )
        assert result.code == 0, result.err
        kinds = se.load("s").kinds()
        assert sorted(name for name in kinds if kinds[name] == "quantity") == numeric_names.split()
        expected = se.WoEEncoder(**parameters).learn_transform_many(table.iloc[:, :3], table.bad)
        actual = pd.read_csv("out") if format_name == "csv" else pd.read_json("out", lines=True)
        np.testing.assert_allclose(actual[expected.columns], expected, atol=1e-9)

    def test_words_among_named_fractions_stay_categories(self):
        table = make_loans()
        table.assign(ratio=table.ratio.where(table.index % 9 > 0, "n/k")).to_csv("in.csv")
        assert self.run("encode in.csv -e count --fields ratio --state s").code == 0
        assert se.load("s").kinds() == {"ratio": "quantity"}
        assert se.load("s").transform_one({"ratio": "n/k"}) == {"ratio:count": 89}

    @pytest.mark.parametrize("flags", ["-e woe", "-e table", "-e woe --fields ratio"])
    @pytest.mark.parametrize(
        ("format_amount", "separator"),
        [(lambda value: f"{value:.2f}".replace(".", ","), ";"), ("${:,.2f}".format, ",")],
    )
    def test_formatted_amounts_equal_plain_numbers(self, format_amount, separator, flags):
        table = make_loans().assign(ratio=lambda frame: (frame.ratio * 3000).round(2))
        formatted = table.assign(ratio=table.ratio.map(format_amount))
        for rows in slice(790), slice(790, None):  # a short file keeps the state's types
            table[rows].to_csv("plain.csv", index=False)
            formatted[rows].to_csv("formatted.csv", index=False, sep=separator)
            plain = self.run(f"encode plain.csv -t bad --state a --format jsonl {flags}")
            result = self.run(f"encode formatted.csv -t bad --state b --format jsonl {flags}")
            assert result.code == 0
            assert result.out == plain.out
        assert se.load("b").kinds()["ratio"] == "quantity"

    def test_low_cardinality_amounts_stay_categories(self):
        Path("in.csv").write_text("plan\n$5\n$10\n$5\n")
        self.run("encode in.csv -e count --state s")
        assert se.load("s").transform_one({"plan": "$5"}) == {"plan:count": 2}

    def test_a_column_with_edges_is_read_as_numbers(self):
        Path("in.csv").write_text('price\n"$1,200"\n$5\n$700\n')
        rows = self.run("encode in.csv -e count --bins price=100").rows
        assert [row["price:count"] for row in rows] == ["0", "0", "1"]

    def test_resumed_state_does_not_encode_label(self):
        make_loans().to_csv("in.csv", index=False)
        first = self.run("encode in.csv -e count -t bad --state s").rows
        assert list(self.run("encode in.csv --state s").rows[0]) == list(first[0])
        assert "bad" not in se.load("s").kinds()

    def test_compare_bins_amounts(self):
        table = make_loans()
        table.assign(age=table.age + table.ratio)[["age", "bad"]].to_csv("in.csv", index=False)
        for flags in "", "--fields age":
            ranking = json.loads(self.run(f"compare in.csv -t bad -e woe --json {flags}").out)
            assert ranking[0]["AUC"] > 0.68
