"""`encode` and `compare` with late labels, saved unions, and misordered rows."""

import json
import math
import random

import pandas as pd
import pytest
from river import compose
from test_cli_harness import Command, write_input

import streamenc as se

LATE = "-t y --time t --label-time known --label-timeout 1m"


def make_payments(size=300):
    rng, rows = random.Random(0), []
    for number in range(size):
        t, card = 1_700_000_000 + 5 * (number // 2), rng.randint(0, 5)
        y = int(rng.random() < card / 6)
        known = t + rng.choice([0, 5, 30, 60, 90]) if y else None
        rows.append({"t": t, "card": f"c{card}", "amount": number / 4, "y": y, "known": known})
    return rows


def write_rows(name, rows):
    if name.endswith(".parquet"):
        pd.DataFrame(rows).to_parquet(name)
    else:
        write_input("\n".join(map(json.dumps, rows)) if name.endswith(".jsonl") else rows, name)
    return name


def replay_rows(encoder, rows, **options):
    X = pd.DataFrame(rows)
    joiner = se.LabelJoiner(encoder, 60, **options)
    return joiner.replay(X, X["y"], at="t", label_at="known")


def approx_column(rows, name):
    return pytest.approx([float(row[name]) for row in rows])


FILES = ["in.csv", "in.parquet", "in.jsonl"]


class TestEncode(Command):
    @pytest.mark.parametrize("name", FILES)
    @pytest.mark.parametrize("eager", [False, True])
    def test_output_equals_replay(self, name, eager):
        flags = f"-e woe --half-life 5m {LATE} {'--eager' * eager}"
        rows = self.run(f"encode {write_rows(name, make_payments())} {flags}").rows
        encoder = se.WoEEncoder(["card", "amount"], half_life="5m", time="t")
        expected = replay_rows(encoder, make_payments(), eager=eager)
        assert list(rows[0]) == ["card:woe", "amount:woe", "t", "y", "known"]
        assert list(expected["card:woe"]) == approx_column(rows, "card:woe")

    def test_encoder_needs_no_time_parameter(self):
        rows = self.run(f"encode {write_rows('in.jsonl', make_payments())} -e table {LATE}").rows
        expected = replay_rows(se.TableEncoder(), make_payments())
        assert list(expected["card:evidence"]) == approx_column(rows, "card:evidence")
        assert not [name for name in rows[0] if name.startswith(("t:", "known:"))]

    def test_saved_joiner_keeps_pending_labels(self):
        union = se.CountEncoder("card") + se.WoEEncoder("card") + compose.Select("amount")
        se.LabelJoiner(union, 60, eager=True).save("state")
        rows = []
        for day in make_payments()[:101], make_payments()[101:]:
            write_input(day)
            rows += self.run("encode in.csv --state state -t y --time t --label-time known").rows
        for name, expected in replay_rows(union, make_payments(), eager=True).items():
            assert list(expected) == approx_column(rows, name)
        assert len(self.run("encode in.csv --state state --no-learn").rows) == 199
        assert "timeout is 60" in self.run(f"encode in.csv --state state {LATE[:-1]}h").error

    def test_resumes_saved_union(self):
        union = se.OneHotEncoder("card") + se.TargetEncoder("card", half_life="1m", time="t")
        union.save("state")
        write_input(make_payments())
        rows, X = self.run("encode in.csv --state state -t y").rows, pd.DataFrame(make_payments())
        for name, expected in union.learn_transform_many(X, X["y"]).items():
            assert list(expected) == approx_column(rows, name)
        assert se.load("state").summary() == union.summary()
        assert "smoothing" in self.run("encode in.csv --state state -t y --smoothing 1").error

    @pytest.mark.parametrize(
        ("flags", "message"),
        [
            ("-e woe --label-time known --time t", "--label-timeout"),
            ("-e woe --label-timeout 1m", "--time"),
            ("-e woe --label-timeout soon --time t", "--label-timeout"),
            (f"-e woe {LATE} --fields known", "leak"),
            (f"-e woe {LATE} --classes a,b", "--default-label"),
            (f"-e table {LATE} --eager", "unlearn"),
        ],
    )
    def test_error_names_cause(self, flags, message):
        write_input(make_payments())
        assert message in self.run(f"encode in.csv -t y {flags}").error


@pytest.mark.parametrize("name", FILES)
class TestOrder(Command):
    @pytest.mark.parametrize("output", ["out.csv", "out.jsonl"])
    def test_rejects_file_sorted_by_label(self, name, output, tmp_path):
        rows = sorted(make_payments(1000), key=lambda row: row["y"])
        line = f"encode {write_rows(name, rows)} -e target -t y --fields card -o {output} --state s"
        assert "--no-check-order" in self.run(line).error
        assert [path.name for path in tmp_path.iterdir()] == [name]
        assert self.run(line, "--no-check-order").code == 0
        assert "sorted by label" in self.run(line).error  # also for a resumed state

    @pytest.mark.parametrize("flags", ["-t y --time t --half-life 1m", LATE])
    def test_rejects_concatenated_classes(self, name, flags):
        rows = [row | {"y": int(index % 25 == 0)} for index, row in enumerate(make_payments(1000))]
        write_rows(name, sorted(rows, key=lambda row: row["y"]))
        assert "--no-check-order" in self.run(f"encode {name} -e woe --fields card {flags}").error

    @pytest.mark.parametrize("output", ["out.csv", "out.jsonl"])
    def test_does_not_encode_a_copy_of_the_target(self, name, output, tmp_path):
        rows = [row | {"verdict": f"class {row['y']}"} for row in make_payments(1000)]
        assert self.run(f"encode {write_rows(name, rows)} -e woe -t y -o {output}").code == 0
        text = (tmp_path / output).read_text()
        assert "card:woe" in text
        assert "verdict:woe" not in text

    @pytest.mark.parametrize("flags", ["-t y --time t --half-life 1m", LATE])
    def test_rejects_file_far_from_time_order(self, name, flags):
        line, rows = f"encode {name} -e woe --fields card {flags}", make_payments()
        rows[9]["t"] += 30_000_000
        write_rows(name, rows)
        assert self.run(line).code == 0
        write_rows(name, sorted(rows, key=lambda row: row["card"]))
        assert "time order" in self.run(line).error
        assert self.run(line, "--no-check-order").code == 0


class TestCompare(Command):
    def compute_losses(self, flags):
        ranking = json.loads(self.run(f"compare in.csv --json --fields card {flags}").out)
        return {row["encoder"]: row["log loss"] for row in ranking}

    def test_learns_nothing_before_timeout(self):
        write_input(make_payments())
        losses = self.compute_losses("-t y --time t --label-timeout 1d")
        assert losses == pytest.approx(dict.fromkeys(losses, math.log(2)))

    def test_zero_timeout_equals_no_delay(self):
        write_input(make_payments())
        flags = "-t y --time t -e woe,onehot"
        assert self.compute_losses(f"{flags} --label-timeout 0") == pytest.approx(
            self.compute_losses(flags)
        )

    def test_replays_rows_in_time_order(self):
        rows = make_payments()[::2]
        write_input(rows)
        expected = self.compute_losses(f"{LATE} --eager")
        write_input(rows[::-1])
        assert self.compute_losses(f"{LATE} --eager") == expected


class TestTypeInference(Command):
    @pytest.mark.parametrize("fields", [None, ["amount", "card", "age"]])
    @pytest.mark.parametrize("output", ["csv", "jsonl"])
    def test_a_csv_is_binned_as_its_frame_is(self, fields, output):
        rng = random.Random(0)
        X = pd.DataFrame(make_payments(900))[["amount", "card"]].sample(frac=1, random_state=0)
        X["age"] = [rng.randint(18, 90) for _ in range(len(X))]
        y = pd.Series([int(rng.random() < (age / 90) ** 3) for age in X["age"]], X.index)
        X.assign(y=y).to_csv("in.csv", index=False)
        flags = f"--fields {','.join(fields)}" if fields else ""
        self.run(f"encode in.csv -e woe -t y --state state --format {output} {flags}")
        encoder = se.WoEEncoder(fields)
        encoder.learn_many(X, y)
        assert se.load("state").summary() == encoder.summary()
        assert encoder.kinds()["amount"] == "quantity"
        assert encoder.kinds()["age"] == ("category" if fields else "quantity")
