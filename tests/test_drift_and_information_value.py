"""The population stability index, net information value, and their reports in `inspect`."""

import json
import re
from pathlib import Path

import credit
import duckdb
import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from test_cli_harness import Command

import streamenc as se


def make_loans(size=4000, seed=0, rate=0.3):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "unique": [f"u{seed}-{index}" for index in range(size)],
            "zipf": [f"z{rank}" for rank in rng.zipf(1.3, size)],
            "uniform": rng.integers(0, size // 5, size),
            "income": rng.lognormal(10, 1, size),
            "balance": rng.lognormal(7, 1, size).astype(int),
            "grade": rng.choice(list("ABC"), size),
            "noise": rng.normal(size=size),
        }
    )
    risk = (table.grade == "C") + 1.0 * (table.income < 15_000) + 0.3
    return table, (rng.random(size) < rate * risk).astype(int)


def learn_frame(encoder, table, y=None):
    encoder.learn_many(table, y)
    return encoder


@pytest.mark.parametrize("split", [2000, 3200])
def test_psi_is_near_zero_between_random_parts_and_large_for_tripled_amounts(split):
    table, _ = make_loans()
    fields = [*table, ("income", "grade")]
    old, new = (
        learn_frame(se.CountEncoder(fields), part) for part in (table[:split], table[split:])
    )
    assert old.kinds()["balance"] == "category"
    assert max(se.psi(old, new).values()) < 0.06
    tripled = table[split:].assign(balance=table.balance * 3, income=table.income * 3)
    shifted_psi = se.psi(old, learn_frame(se.CountEncoder(fields), tripled))
    # Between normal distributions, the index is the square of the shift in deviations.
    for field in "balance", "income", "income*grade":
        assert shifted_psi[field] == pytest.approx(np.log(3) ** 2, rel=0.25)


def test_psi_detects_new_ids_and_compares_fixed_with_learned_bins():
    table, _ = make_loans()
    old = learn_frame(se.CountEncoder(bins={"income": [2**14, 2**15]}), table)
    new = learn_frame(se.CountEncoder(), table.assign(uniform="n" + table.uniform.astype(str)))
    indices = se.psi(old, new)
    assert indices["uniform"] > 1
    assert indices["income"] == pytest.approx(0, abs=1e-9)


def test_decayed_ids_have_no_drift_or_net_information_value():
    table, y = make_loans(8000)
    halves = [
        learn_frame(se.CountEncoder(half_life=1000), part) for part in (table[:4000], table[4000:])
    ]
    assert max(se.psi(*halves).values()) < 0.06
    information = learn_frame(se.WoEEncoder(half_life=1000), table, y).spec.information()
    assert {field for field in information if information[field]["net_iv"]} == {"grade", "income"}


class TestInspect(Command):
    @pytest.mark.parametrize("rate", [0.02, 0.3])
    @pytest.mark.parametrize("smoothing", [0, 10, "auto"])
    def test_ranks_random_ids_last(self, rate, smoothing):
        table, y = make_loans(16_000 if rate < 0.1 else 4000, rate=rate)
        learn_frame(se.WoEEncoder(smoothing=smoothing), table, y).save("s")
        text = self.run("inspect s --json").out
        fields = json.loads(text, parse_constant=pytest.fail)["encoders"][0]["fields"]
        kinds = {field["field"]: field["kind"] for field in fields[:2]}
        assert kinds == {"grade": "category", "income": "quantity"}
        assert fields[-1]["field"] == "unique"
        assert max(field["net_iv"] for field in fields[2:]) < 0.02

    def test_reports_psi_against_older_state(self):
        table, _ = make_loans()
        learn_frame(se.CountEncoder(), table[:2000]).save("old")
        learn_frame(se.CountEncoder(), table[2000:].assign(balance=table.balance * 3)).save("new")
        report = json.loads(self.run("inspect new --against old --json").out)
        assert report["psi"] == se.psi(se.load("old"), se.load("new"))
        assert self.run("inspect new --against old").out.splitlines()[2].startswith("balance")

    def test_sql_query_equals_transform(self):
        table, y = make_loans(300)
        encoder = learn_frame(se.WoEEncoder(["grade", "income"]), table, y)
        encoder.save("s")
        outputs = duckdb.from_df(table).query("loans", self.run("inspect s --sql loans").out).df()
        np.testing.assert_allclose(outputs, encoder.transform_many(table))
        assert "dialect" in self.run("inspect s --sql loans --dialect abacus").error

    def test_chart_orders_bins_shows_riskiest_category_and_fits_page(self):
        table, y = make_loans(1000)
        table.loc[y[y == 1].index[:8], "zipf"] = "worst"
        learn_frame(se.WoEEncoder(["income", "zipf"]), table, y).save("s")
        self.run("inspect s --plot woe.svg")
        svg = Path("woe.svg").read_text()
        lows = [float(text.replace(",", "")) for text in re.findall(r"<!-- ([\d,.]+) to ", svg)]
        assert len(lows) > 10
        assert lows == sorted(lows)
        assert "worst (8)" in svg
        assert " others (" in svg
        wide_table = pd.concat([table.income.rename(f"x{index}") for index in range(30)], axis=1)
        learn_frame(se.WoEEncoder(), wide_table, y).save("s")
        self.run("inspect s --plot woe.png")
        height, width, _ = imread("woe.png").shape
        assert height < 1.42 * width


def test_credit_example_writes_model_chart_and_query(tmp_path, capsys):
    credit.main(["--output", str(tmp_path)])
    assert float(re.search(r"loans: ([\d.]+)", capsys.readouterr().out)[1]) > 0.68
    assert imread(tmp_path / "woe.png").size
    loans = duckdb.from_arrow(credit.made_up_loans()).order("age")
    ages = loans.query("loans", (tmp_path / "woe.sql").read_text()).df()
    assert ages.shape == (2000, 4)
    bins = [row for row in se.load(tmp_path / "woe.state").summary() if row["field"] == "age"]
    values = [row["woe"] for row in bins if "low" in row]
    assert values == sorted(set(ages["age:woe"]), reverse=True)
