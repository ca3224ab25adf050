"""`streamenc compare`, `inspect` and `merge`."""

import json
import math
import random
from pathlib import Path

import pytest
from river import compose
from sklearn import metrics
from test_cli_harness import Command, make_sales, write_input

import streamenc as se
from streamenc.kafka import Runner
from streamenc.kafka.snapshots import Snapshot
from streamenc.kafka.state_directory import StateDirectory


class TestCompare(Command):
    def run_ranking(self, flags):
        result = self.run(f"compare in.csv -t y --json {flags}")
        assert result.code == 0, result.err
        return {row["encoder"]: row for row in json.loads(result.out)}

    def test_scores_equal_river_pipeline(self):
        records = make_sales(400)
        write_input(records)
        model = se.OneHotEncoder("city") | se.LinearClassifier()
        probabilities, labels = [], [row["y"] for row in records]
        for count, row in enumerate(records):
            probabilities.append((model.predict_proba_one(row)[True] * count + 1) / (count + 2))
            model.learn_one(row, row["y"])
        actual = self.run_ranking("-e onehot --fields city")
        assert actual["onehot"]["log loss"] == pytest.approx(
            metrics.log_loss(labels, probabilities)
        )
        assert actual["onehot"]["AUC"] == pytest.approx(
            metrics.roc_auc_score(labels, probabilities)
        )
        laplace = [(sum(labels[:count]) + 1) / (count + 2) for count in range(400)]
        assert actual["(base rate)"]["log loss"] == pytest.approx(metrics.log_loss(labels, laplace))

    @pytest.mark.parametrize("model", ["linear", "tree"])
    @pytest.mark.parametrize(
        ("label", "measure"),
        [
            (lambda row: ["ok", "bad"][row["y"]], "AUC"),
            (lambda row: ["red", "green", "blue"][len(row["city"]) % 3], "accuracy"),
            (lambda row: 50_000.5 + 9000 * len(row["city"]) + row["y"], "MAE"),
        ],
    )
    def test_predictive_field_beats_base_rate(self, model, label, measure):
        write_input([row | {"y": label(row)} for row in make_sales(1200)])
        actual = self.run_ranking(f"--model {model} --fields city")
        assert actual["target"]["gain"] > 0.05
        assert measure in actual["target"]

    def test_an_identifier_leaks_nothing(self):
        rng = random.Random(0)
        write_input([{"id": row, "y": rng.randint(0, 1)} for row in range(1000)])
        assert self.run_ranking("-e target")["target"]["log loss"] > math.log(2) - 0.01

    def test_reports_file_sorted_by_label(self):
        write_input(sorted(make_sales(), key=lambda row: row["y"]))
        assert "sorted by label" in self.run("compare in.csv -t y -e woe").err
        assert "sorted by label" in self.run("compare in.csv -t y -e woe --rows 20").error
        assert not self.run("compare in.csv -t y -e woe --shuffle").err

    def test_error_names_cause(self):
        write_input([*make_sales(), {"city": "x", "shop": "x", "y": "maybe"}])
        assert "line 202" in self.run("compare in.csv -t y").error
        assert "1 bad row " in self.run("compare in.csv -t y -e woe --rejects bad.csv").err
        assert "labels are" in self.run("compare in.csv -t y --positive bad").error
        assert "has --bits" in self.run("compare in.csv -t y -e woe --bits 3").error

    @pytest.mark.parametrize(
        "flags",
        [
            "-e ordinal --categories city=Zürich,7,007",
            "-e text --bits 5",
            "-e aggregate --on shop --stats distinct",
        ],
    )
    def test_accepts_encoder_specific_parameters(self, flags):
        write_input(make_sales())
        assert flags.split()[1] in self.run_ranking(flags)

    def test_plot_labels_each_curve(self):
        write_input(make_sales())
        self.run("compare in.csv -t y -e woe,count --plot curves.svg")
        assert all(name in Path("curves.svg").read_text() for name in ("woe", "count", "base rate"))


def train_encoder(encoder, records):
    for row in records:
        encoder.learn_one({"city": row["city"], "shop": row["shop"]}, row["y"])
    return encoder


class TestStates(Command):
    def test_json_contains_summary(self):
        encoder = train_encoder(se.WoEEncoder(smoothing=se.Sigmoid(2)), make_sales())
        encoder.save("s")
        report = json.loads(self.run("inspect s --json").out)
        assert report["bytes"] == Path("s").stat().st_size
        assert report["encoders"][0]["summary"] == encoder.summary()

    def test_categories_are_not_parsed_as_markup(self):
        names = ["[bold]x[/]", "\x1b[31m:smile:", r"$\frac$"]
        records = [{"city": name, "shop": "", "y": index % 2} for index, name in enumerate(names)]
        train_encoder(se.WoEEncoder(), records).save("s")
        output = self.run("inspect s --plot woe.svg").out
        assert all(name in output for name in ("[bold]x[/]", r"\x1b[31m:smile:", "(missing)"))
        assert r"$\frac$" in Path("woe.svg").read_text()

    def test_merging_equals_learning_everything(self):
        def make_union():
            return se.WoEEncoder("city") + se.CountEncoder("shop") + compose.Select("n")

        se.save(train_encoder(make_union(), make_sales()[:80]), "a")
        se.save(se.LabelJoiner(train_encoder(make_union(), make_sales()[80:]), 60), "b")
        assert "waiting" in self.run("inspect b").out
        assert self.run("merge a b -o both").code == 0
        x = {"city": "NA", "shop": "s1", "n": 2}
        assert se.load("both").transform_one(x) == pytest.approx(
            train_encoder(make_union(), make_sales()).transform_one(x)
        )

    def test_accepts_kafka_state_directory(self):
        encoder = train_encoder(se.CountEncoder("city"), make_sales())
        runner = Runner(encoder, bootstrap="unused", topic="t", state="run")
        directory = StateDirectory(runner)
        with directory.acquire_lock():
            store = directory.get_checkpoint_store(frozenset())
            store.mark_committed(store.write_pending(None, Snapshot(se.dumps(encoder), None), {}))
        report = json.loads(self.run("inspect run --json").out)
        assert report["encoders"][0]["summary"] == encoder.summary()
        encoder.save("s")
        self.run("merge run s -o both")
        assert se.load("both").summary() == encoder.merge(encoder).summary()
        write_input("city\nNA\n")
        (row,) = self.run("encode in.csv --state run --no-learn").rows
        assert float(row["city:count"]) == sum(row["city"] == "NA" for row in make_sales())

    def test_error_names_cause(self):
        se.WoEEncoder().save("a")
        se.WoEEncoder(smoothing=1).save("b")
        se.CountEncoder().save("c")
        write_input(make_sales())
        assert "smoothing" in self.run("merge a b -o out").error
        assert "CountEncoder" in self.run("merge a c -o out").error
        assert "twice" in self.run("merge a ./a -o out").error
        assert "overwrite" in self.run("merge a b -o a").error
        assert "not a streamenc state" in self.run("inspect in.csv").error
        assert "events" in self.run("inspect c --plot c.png").error
        assert not Path("out").exists()
