"""Writes the fixtures of release 0.1.0, commit f4b45d5. See `release/generation.py` for usage."""

import datetime as dt
import sys
import tempfile
from pathlib import Path

from release import probes
from release.generation import FixtureWriter
from release.synthetic_data import GRADES, SIZES, TRAINING_COUNT, Stream
from river import compose, linear_model

import streamenc as se

BY_TIME = {"half_life": dt.timedelta(hours=1), "time": "t"}
LEVELS = {"size": SIZES}
FIELDS = ["shop", "city"]


def iter_state_cases():
    """Yield each fixture's name, its estimator, and the options of its `Stream`."""
    yield "onehot", se.OneHotEncoder(["shop", "tags"], max_categories=12), {}
    yield "onehot-fixed", se.OneHotEncoder(categories=LEVELS, drop_first=True, zeros=True), {}
    yield "label", se.LabelEncoder(["shop", "till", "price"], unknown="nan"), {}
    yield "ordinal", se.OrdinalEncoder(LEVELS), {}
    yield "binary", se.BinaryEncoder("shop", max_categories=100), {}
    yield "gray", se.GrayEncoder("shop", max_categories=100), {}
    yield "basen", se.BaseNEncoder("shop", base=3, max_categories=100), {}
    yield "helmert", se.HelmertEncoder("city"), {}
    yield "thermometer", se.ThermometerEncoder(categories=LEVELS), {}
    yield "sum", se.SumEncoder(categories=LEVELS), {}
    yield "difference", se.BackwardDifferenceEncoder(categories=LEVELS), {}
    yield "polynomial", se.PolynomialEncoder(categories=LEVELS), {}
    hasher = se.HashingEncoder([*FIELDS, ("city", "size")], bits=8, seed=3, signed=True, prefix="h")
    yield "hashing", hasher, {}
    yield "text", se.TextHasher("note", bits=8, ngram_range=(1, 2), norm="l2"), {}

    yield "count-open", se.CountEncoder(), {"columns": ["shop", "till", "tags", "day", "price"]}
    yield "count-by-records", se.CountEncoder(FIELDS, half_life=3), {}
    yield "count-by-time", se.CountEncoder(FIELDS, **BY_TIME), {}
    yield "count-evicted", se.CountEncoder("shop", max_categories=10), {}
    yield "frequency-evicted", se.FrequencyEncoder("shop", max_categories=10, **BY_TIME), {}
    spend, grade = {"label": "spend"}, {"label": "grade"}
    yield "target-rest", se.TargetEncoder("shop", keep_rest=True), {"columns": FIELDS} | spend
    yield "target-by-time", se.TargetEncoder(FIELDS, prior=0.3, **BY_TIME), {}
    yield "target-auto", se.TargetEncoder(FIELDS, smoothing="auto"), spend
    yield "target-auto-by-records", se.TargetEncoder(FIELDS, smoothing="auto", half_life=3), spend
    yield "target-auto-by-time", se.TargetEncoder(FIELDS, smoothing="auto", **BY_TIME), {}
    yield "target-auto-evicted", se.TargetEncoder("shop", smoothing="auto", max_categories=10), {}
    yield "target-classes", se.TargetEncoder("shop", classes=GRADES, smoothing="auto"), grade
    yield "target-parents", se.TargetEncoder("shop", parents={"shop": "city"}), spend
    yield "woe-crosses", se.WoEEncoder([("city", "size"), "tags"], smoothing=se.Sigmoid(2, 5)), {}
    yield "woe-by-records", se.WoEEncoder(FIELDS, half_life=3, center=False), {}
    yield "woe-classes", se.WoEEncoder("size", classes=GRADES), grade
    yield "woe-floats", se.WoEEncoder(), {"columns": ["price", "age", "day", "note"]}
    yield "ratio", se.ProbabilityRatioEncoder(FIELDS, positive="lost"), {"label": "outcome"}

    undeclared = {"columns": ["shop", "size", "till", "price", "day", "note"]}
    yield "table", se.TableEncoder(max_categories=24, bits=10), undeclared
    declared = se.TableEncoder(["size"], numeric=["age"], texts=["note"], bits=10)
    yield "table-numeric-label", declared, spend
    yield "table-classes", se.TableEncoder(["city", "size"], classes=GRADES, bits=10), grade
    # The recent evidence was rescaled every 12,800 records.
    yield "table-long", se.TableEncoder(["city", "size"], bits=10), {"learned": 25_550}

    yield "union", make_union() + compose.Select("t"), {}
    overlapping = se.CountEncoder("shop", half_life=3), se.CountEncoder(FIELDS)
    yield "union-same-names", compose.TransformerUnion(*overlapping), {}
    chain = compose.Discard("age") | se.LabelEncoder(FIELDS) | se.HashingEncoder(bits=8)
    yield "chain", chain, {}


def iter_pickle_cases():
    yield "sigmoid", se.TargetEncoder(FIELDS, smoothing=se.Sigmoid(2, 5)), {}
    yield "model", se.WoEEncoder(FIELDS) | linear_model.LogisticRegression(), {}
    yield "union-model", make_union() | linear_model.LogisticRegression(), {}
    table = se.TableEncoder(["city", "size", "price"], bits=10)
    yield "table-model", table | linear_model.LogisticRegression(), {}


def make_union():
    return se.FrequencyEncoder("shop") + se.WoEEncoder("city") + se.OneHotEncoder("size")


def write_joiners(writer):
    for name, encoder in [
        ("joiner.state", se.WoEEncoder(FIELDS)),
        ("joiner.pickle", se.TargetEncoder(FIELDS)),
        ("joiner-counts.state", make_union()),
    ]:
        joiner = se.LabelJoiner(encoder, timeout=dt.timedelta(hours=6), max_pending=100)
        probes.feed_joiner(joiner, Stream(), 0, TRAINING_COUNT)
        writer.write_object(name, joiner, {})


def write_adapters(writer):
    for name, encoder in ("woe", se.WoEEncoder()), ("onehot", se.OneHotEncoder(["city", "size"])):
        adapter = encoder.to_sklearn().fit(*probes.make_training_frame(0, TRAINING_COUNT))
        writer.write_object(f"sklearn-{name}.pickle", adapter, {})


def write_spam_model(writer):
    path = writer.temporary_directory / "spam.model"
    table = (writer.examples_directory / "made_up_messages.csv").read_text()
    probes.run_spam_filter(writer.examples_directory, "learn", path, table, "--bits", 8)
    writer.write_spam_model(path)


def main(checkout):
    with tempfile.TemporaryDirectory() as directory:
        writer = FixtureWriter("v0_1", "0.1.0", checkout, directory)
        for suffix, cases in ("state", iter_state_cases()), ("pickle", iter_pickle_cases()):
            for name, estimator, stream_options in cases:
                writer.write_estimator(f"{name}.{suffix}", estimator, stream_options)
        write_joiners(writer)
        write_adapters(writer)
        flags = "--encoder", "woe", "--fields", "limit,city,limit*size"
        writer.write_command_state("command.state", flags)
        write_spam_model(writer)
        writer.write_kafka_directories()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
