"""Writes the fixtures of release 0.2.0, commit c6c6669. See `release/generation.py` for usage."""

import contextlib
import datetime as dt
import sys
import tempfile
from decimal import Decimal
from pathlib import Path

import pandas as pd
from release import probes
from release.fixtures import Fixture
from release.generation import FixtureWriter
from release.synthetic_data import GRADES, TRAINING_COUNT, Stream, get_label_time
from release.v0_1 import generate as previous_release
from river import compose, linear_model, preprocessing

import streamenc as se

FIELDS = ["shop", "city"]
DAY_SECONDS = 86_400
SPEND, GRADE = {"label": "spend"}, {"label": "grade"}
STATISTICS = ["sum", "mean", "std", "min", "max", "zscore", "distinct", "idle"]
DECAYING_STATISTICS = [name for name in STATISTICS if name not in ("min", "max")]
AMOUNTS = {"columns": [*FIELDS, "amount", "visitor", "age", "t"]}
NUMBERS = {"columns": ["amount", "score", "age", "size", "t"]}
FEATURES = {"columns": ["price", "age", "rating", "amount"]}
TABLE = {"columns": ["shop", "size", "amount", "score", "rating", "opened", "review", "coupon"]}
# The state is saved while the clock has neither accepted nor rejected each of these jumps.
TIME_JUMPS = {
    "outlier": (TRAINING_COUNT - 1, TRAINING_COUNT, 10 * DAY_SECONDS),
    "permanent": (TRAINING_COUNT - 3, 10 * TRAINING_COUNT, 10 * DAY_SECONDS),
    "reverted": (TRAINING_COUNT - 9, TRAINING_COUNT - 3, 10 * DAY_SECONDS),
    "short": (TRAINING_COUNT - 4, TRAINING_COUNT - 2, DAY_SECONDS // 2),
}


# Each `iter_*_cases` yields a fixture's name, its estimator, and the options of its `Stream`.


def iter_window_cases():
    yield "count-window-records", se.CountEncoder(FIELDS, window=50), {}
    yield "frequency-window-time", se.FrequencyEncoder(FIELDS, window="1d", time="t"), {}
    yield "target-windows", se.TargetEncoder(FIELDS, window=["6h", "7d"], time="t"), SPEND
    yield "target-auto-window", se.TargetEncoder(FIELDS, smoothing="auto", window=200), SPEND
    yield "woe-half-lives-records", se.WoEEncoder(FIELDS, half_life=[10, 500]), {}
    yield (
        "ratio-half-lives-time",
        se.ProbabilityRatioEncoder(half_life=["2h", "3d"], time="t"),
        {"columns": [*FIELDS, "coupon", "t"]},
    )
    evicting = se.CountEncoder("age", window=["1d", "3d"], time="t", max_categories=20)
    yield "count-window-evicted", evicting, {}
    evicting = se.TargetEncoder("age", half_life="7d", time="t", max_categories=20)
    yield "target-half-life-evicted", evicting, SPEND
    for name, time_jump in TIME_JUMPS.items():
        union = (
            se.CountEncoder("city", window=["6h", "2d"], time="t")
            + se.TargetEncoder("city", half_life="12h", time="t", smoothing="auto")
            + se.AggregateEncoder("size", on="age", stats=STATISTICS, window="1d", time="t")
        )
        yield f"clock-jump-{name}", union, {"time_jump": time_jump}
    # This outlier is close enough, relative to the half-life, to set the time of earlier records.
    outlier = {"time_jump": (TRAINING_COUNT - 1, TRAINING_COUNT, DAY_SECONDS)}
    yield "clock-jump-tolerated", se.CountEncoder("city", half_life="3d", time="t"), outlier


def iter_binning_cases():
    yield "bins-declared", se.WoEEncoder(numeric=["amount"], categorical=["age"], bins=6), NUMBERS
    yield "bins-edges", se.CountEncoder("age", bins={"age": [25, 40, 65], "amount": 4}), NUMBERS
    monotonic = se.WoEEncoder(["age", "score"], numeric=["age", "score"], monotonic=True)
    yield "bins-monotonic", monotonic, NUMBERS
    yield "bins-cross", se.TargetEncoder([("amount", "size")], bins=4), NUMBERS | SPEND
    decaying = se.TargetEncoder("amount", half_life="3d", time="t", smoothing="auto")
    yield "bins-half-life", decaying, NUMBERS | SPEND | {"learned": 400}
    yield "bins-window", se.FrequencyEncoder("amount", window=300, max_categories=64), NUMBERS
    yield "bins-classes", se.WoEEncoder("amount", classes=GRADES, bins=4), NUMBERS | GRADE
    columns = {"columns": ["amount", "score", "age"], "continuation_count": 300}
    for count in 0, 5, 60, 400:
        yield f"inference-after-{count}", se.WoEEncoder(), columns | {"learned": count}
    # The label's stored mean and variance decide when "score" becomes a quantity.
    options = {"columns": ["score"], "learned": 40, "continuation_count": 300}
    yield "inference-numeric-label", se.TargetEncoder(), options | SPEND
    for name, encoder, field, options in [
        ("floats", se.CountEncoder(), "amount", {}),
        ("named-floats", se.WoEEncoder("amount"), "amount", {}),
        ("integers", se.WoEEncoder(), "score", {}),
        ("integers-numeric-label", se.TargetEncoder(), "score", SPEND),
        ("table-floats", se.TableEncoder(bits=8), "amount", {}),
        ("table-integers", se.TableEncoder(bits=8), "score", {}),
        ("table-text", se.TableEncoder(bits=8), "review", {}),
        ("tree-integers", se.TableEncoder(model="tree"), "account", {}),
    ]:
        options = options | {"columns": [field, "size"]}
        count = count_records_before_inference(encoder.clone(), field, Stream(**options))
        yield f"inference-imminent-{name}", encoder, options | {"learned": count}


def count_records_before_inference(encoder, field, stream):
    """Return the index of the record whose learning makes `field` something but a category."""
    for index, (x, y) in enumerate(stream.make_examples(0, TRAINING_COUNT)):
        encoder.learn_one(x, y)
        if encoder.kinds().get(field, "category") != "category":
            return index
    raise ValueError(f"field {field!r} is still a category after {TRAINING_COUNT} records")


def iter_aggregate_cases():
    for name, statistics, settings in [
        ("unbounded", STATISTICS, {}),
        ("window-records", STATISTICS, {"window": 60}),
        ("windows-time", STATISTICS, {"window": ["6h", "3d"], "time": "t"}),
        ("half-life-records", DECAYING_STATISTICS, {"half_life": 20}),
        ("half-lives-time", DECAYING_STATISTICS, {"half_life": ["2h", "1d"], "time": "t"}),
    ]:
        encoder = se.AggregateEncoder(["city", "size"], on="age", stats=statistics, **settings)
        yield f"aggregate-{name}", encoder, {}
    evicting = se.AggregateEncoder("shop", on="price", stats=STATISTICS, max_categories=10)
    yield "aggregate-evicted", evicting, {}
    evicting = se.AggregateEncoder("age", on="price", half_life="7d", time="t", max_categories=20)
    yield "aggregate-half-life-evicted", evicting, {}
    yield "aggregate-cross", se.AggregateEncoder([("city", "size")], on="amount"), AMOUNTS
    yield "aggregate-idle-records", se.AggregateEncoder(FIELDS, stats="idle"), {}
    yield "aggregate-idle-time", se.AggregateEncoder(FIELDS, stats="idle", time="t"), {}
    # The first timestamp is an outlier, and too few have followed to establish that.
    early_outlier = {"learned": 2, "time_jump": (0, 1, -400 * DAY_SECONDS)}
    yield "aggregate-idle-early", se.AggregateEncoder("shop", stats="idle", time="t"), early_outlier
    # Above 4,096 values a category's distinct count is estimated from a sample.
    # The field "coupon" is absent from these records, so all are in the missing category.
    sampled = se.AggregateEncoder("coupon", on="visitor", stats="distinct", window=6000)
    yield "aggregate-distinct-sampled", sampled, {"columns": ["visitor"], "learned": 7000}


def iter_text_cases():
    texts = {"columns": ["note", "review"]}
    yield "text-idf", se.TextHasher("review", 8, idf=True, norm="l2"), texts
    counted = se.TextHasher(["note", "review"], 8, idf=True, binary=False, signed=True, seed=5)
    yield "text-idf-fields", counted, texts
    shapes = se.TextHasher("note", 8, ngram_range=None, char_ngram_range=(2, 3), shapes=True)
    yield "text-shapes", shapes, {}


def iter_table_cases():
    for model in "linear", "tree":
        for name, settings, label in [
            ("binary", {"positive": "lost"}, {"label": "outcome"}),
            ("classes", {"classes": GRADES}, GRADE),
            ("numeric", {}, SPEND),
        ]:
            encoder = se.TableEncoder(model=model, bits=8, max_categories=100, **settings)
            options = (
                {"columns": ["shop", "size", "amount", "rating"]} if name != "binary" else TABLE
            )
            yield f"table-{model}-{name}", encoder, options | label | {"continuation_count": 60}
        declared = se.TableEncoder(
            model=model,
            categorical=["till"],
            dates={"closed": "%d/%m/%Y"},
            bins={"age": [30, 50]},
            bits=8,
            prefix="t_",
            safe_names=True,
        )
        options = {"columns": ["till", "closed", "age"], "learned": 300}
        yield f"table-{model}-declared", declared, options
    ids = {"columns": ["account", "size"], "continuation_count": 40}
    yield "table-ordered-ids", se.TableEncoder(bits=8), ids
    # The continuation is long enough for the crosses to be selected again.
    options = {"columns": [*FIELDS, "size", "till", "note"], "continuation_count": 1000}
    yield "table-crosses-early", se.TableEncoder(model="tree"), options | {"learned": 150}


def iter_setting_cases():
    names = {"columns": ['odd: "name"', "size", "coupon"]}
    yield "onehot-safe-names", se.OneHotEncoder(prefix="p_", safe_names=True), names
    yield "woe-safe-names", se.WoEEncoder(prefix="p_", safe_names=True, unknown="nan"), names
    yield "count-absent-field", se.CountEncoder(["size", "coupon"]), names
    levels = {
        "day": [dt.datetime(2024, 1, 5, 9), dt.datetime(2024, 2, 6, 18), dt.date(2024, 3, 1)],
        "price": [Decimal("0.5"), Decimal("2.25"), 12],
    }
    yield "ordinal-typed-levels", se.OrdinalEncoder(levels), {}
    parents = {("shop", "size"): "shop", "shop": "city"}
    hierarchy = se.WoEEncoder([("shop", "size")], parents=parents, half_life=300)
    yield "woe-parents", hierarchy, {}


def iter_composition_cases():
    hashers = se.HashingEncoder(FIELDS, 4) + se.TextHasher("note", 4, idf=True)
    yield "union-hashers", hashers, {}
    # Outputs are ordered by the record that introduced them, and "coupon" first occurs late.
    union = se.CountEncoder() + se.AggregateEncoder(stats="idle") + se.OneHotEncoder()
    yield "union-late-field", union, {"columns": ["size", "coupon"], "learned": TRAINING_COUNT + 50}
    yield (
        "union-renamers",
        (
            (se.CountEncoder("city") | compose.Prefixer("a_"))
            + (se.WoEEncoder("city") | compose.Suffixer("_b"))
            + (se.LabelEncoder("size") | compose.Renamer({"size": "code"}))
        ),
        {},
    )
    yield "chain-statistics", se.LabelEncoder(FIELDS) | se.TargetEncoder(half_life=100), {}
    yield "classifier", se.LinearClassifier(8, rate=0.2, margin=1.0), FEATURES
    yield "classifier-classes", se.LinearClassifier(8), FEATURES | GRADE
    yield "classifier-one-class", se.LinearClassifier(8), FEATURES | GRADE | {"learned": 1}
    imported = se.LinearClassifier.from_weights({"rating": 0.4, "age": -0.01}, -0.5, bits=8)
    yield "classifier-from-weights", imported, FEATURES | {"learned": 0}
    yield "regressor", se.LinearRegressor(8, rate=0.05), FEATURES | SPEND
    yield from iter_linear_pipeline_cases()


def iter_linear_pipeline_cases():
    table = se.TableEncoder(["shop", "size", "price"], bits=8)
    yield "pipeline-classifier", table | se.LinearClassifier(10), {}
    yield "pipeline-classes", se.OneHotEncoder(FIELDS) | se.LinearClassifier(10), GRADE
    union = se.TargetEncoder(FIELDS) + se.OneHotEncoder("size")
    yield "pipeline-regressor", union | se.LinearRegressor(10), SPEND


def iter_state_cases():
    yield from previous_release.iter_state_cases()
    yield from iter_window_cases()
    yield from iter_binning_cases()
    yield from iter_aggregate_cases()
    yield from iter_text_cases()
    yield from iter_table_cases()
    yield from iter_setting_cases()
    yield from iter_composition_cases()


def iter_pickle_cases():
    """A pickle names its class by module path, so every class has a case."""
    cases = {}
    for case in iter_state_cases():
        cases.setdefault(type(case[1]), case)
    for name, estimator, options in cases.values():
        yield name, estimator, options | {"continuation_count": 30}
    yield from previous_release.iter_pickle_cases()
    yield from iter_linear_pipeline_cases()
    yield "text-tokenizer", se.TextHasher("note", 8, idf=True, tokenizer=se.tokenize), {}
    scaled = se.TargetEncoder(FIELDS) | preprocessing.StandardScaler()
    yield "pipeline-river-regressor", scaled | linear_model.LinearRegression(), SPEND
    pipeline = compose.Discard("size") | se.WoEEncoder() | se.LinearClassifier(8)
    yield "pipeline-river-first", pipeline, {"columns": [*FIELDS, "size"]}


def iter_joiner_cases():
    """Yield each fixture's name, its joiner, the method that feeds it, and the stream options."""

    def make_joiner(encoder, **settings):
        return se.LabelJoiner(encoder, "6h", **{"max_pending": 100} | settings)

    def make_union():
        return se.CountEncoder("size", window="1d", time="t") + se.TargetEncoder(FIELDS)

    for suffix in "state", "pickle":
        yield f"joiner.{suffix}", make_joiner(make_union()), "serve", {}
        yield f"joiner-eager.{suffix}", make_joiner(make_union(), eager=True), "take", {}
        pipeline = make_union() | se.LinearClassifier(8)
        yield f"joiner-linear-model.{suffix}", make_joiner(pipeline), "serve", {}
    pipeline = se.WoEEncoder(FIELDS) | linear_model.LogisticRegression()
    yield "joiner-river-model.pickle", make_joiner(pipeline, eager=True), "take", {}
    yield "joiner-replay.state", make_joiner(make_union(), eager=True), "replay_one", {}
    yield "joiner-full.state", make_joiner(make_union(), max_pending=10), "serve", {}
    classes = se.WoEEncoder("size", classes=GRADES) + se.CountEncoder(["day", "tags"])
    yield "joiner-classes.state", make_joiner(classes, default="low"), "serve", GRADE
    # The joiner accepts the last timestamp only if the next one confirms it.
    jump = {"time_jump": (TRAINING_COUNT - 1, 10 * TRAINING_COUNT, 10 * DAY_SECONDS)}
    yield "joiner-time-jump.state", make_joiner(make_union()), "take", jump
    # Whether this outlier is accepted depends on the stored number of served events.
    jump = {"time_jump": (TRAINING_COUNT + 5, TRAINING_COUNT + 6, 10 * DAY_SECONDS)}
    yield "joiner-time-outlier.state", make_joiner(make_union()), "take", jump


def write_joiners(writer):
    for name, joiner, method, stream_options in iter_joiner_cases():
        probes.feed_joiner(joiner, Stream(**stream_options), 0, TRAINING_COUNT, method)
        writer.write_object(name, joiner, stream_options | {"method": method, "detailed": True})

    joiner = se.LabelJoiner(se.TargetEncoder(FIELDS), "6h", eager=True)
    stream = Stream(columns=[*FIELDS, "t"])
    records, labels = zip(*stream.make_examples(0, TRAINING_COUNT), strict=True)
    history = pd.DataFrame(records).assign(id=range(TRAINING_COUNT))
    history["reported"] = history["id"].map(get_label_time)
    joiner.replay(history, list(labels), at="t", label_at="reported", id="id")
    joiner.serve(TRAINING_COUNT - 1, records[-1], records[-1]["t"])  # counted as a repeat
    writer.write_object("joiner-replay-frame.state", joiner, {"detailed": True})

    # If training raises, the released examples stay in the state until they are returned.
    def fail_training(x, y):
        raise InterruptedError

    joiner = se.LabelJoiner(se.TargetEncoder(FIELDS) | se.LinearClassifier(8), "6h", 0, 100)
    probes.feed_joiner(joiner, Stream(), 0, TRAINING_COUNT)
    joiner.watch_training(fail_training)
    with contextlib.suppress(InterruptedError):
        joiner.release(get_label_time(TRAINING_COUNT))
    writer.write_object("joiner-interrupted.state", joiner, {"detailed": True})


def write_adapters(writer):
    union = se.WoEEncoder("shop") + se.OneHotEncoder([("city", "size")])
    kept = se.OneHotEncoder("shop", keep_rest=True)
    for name, adapter, as_array in [
        ("woe", se.WoEEncoder().to_sklearn(shuffle=False, random_state=7), False),
        ("onehot", se.OneHotEncoder(["city", "size"]).to_sklearn(), False),
        ("union", union.to_sklearn(sparse_output=False), False),
        ("array", se.TargetEncoder().to_sklearn(), True),
        ("keep-rest", kept.to_sklearn(), False),
        ("frame-output", se.CountEncoder().to_sklearn().set_output(transform="pandas"), False),
        ("table", se.TableEncoder(model="tree").to_sklearn(), False),
    ]:
        # With few rows, `partial_fit` adds one-hot columns after the ones that are passed through.
        count = 20 if name == "keep-rest" else TRAINING_COUNT
        adapter.fit(*probes.make_training_frame(0, count, as_array))
        options = {"as_array": as_array, "learned": count, "detailed": True}
        writer.write_object(f"sklearn-{name}.pickle", adapter, options)


def write_drift_baselines(writer):
    """`psi` stores nothing itself: its baseline is a saved encoder."""
    options = {"columns": ["shop", "size", "amount"], "learned": 400}
    encoder = probes.train_estimator(se.CountEncoder(), Stream(**options), 0, options["learned"])
    writer.write_object("drift-baseline.state", encoder, options)


def write_migrated_fixtures(writer):
    """Write objects of release 0.1 as release 0.2 saves them, with their compatibility flags."""
    for name in "woe-floats.state", "table-numeric-label.state", "sklearn-onehot.pickle":
        source = Fixture("v0_1", name)
        options = source.read_recording()[0] | {"detailed": True}
        writer.write_object(name.replace(".", "-migrated."), source.load_object(), options)


def write_command_states(writer):
    writer.write_command_state(
        "command.state", ["-e", "woe", "--fields", "limit,city,limit*size"], detailed=True
    )
    flags = ["-e", "target", "--fields", "shop,city", "--time", "t", "--window", "6h,7d"]
    writer.write_command_state("command-time.state", flags, detailed=True)
    flags = ["-e", "target", "--fields", "shop,city", "--label-timeout", "6h"]
    writer.write_command_state("command-label-timeout.state", flags, flags=["--time", "t"])
    writer.write_command_state(
        "command-eager.state",
        [*flags, "--eager", "--half-life", "1d", "--default-label", "0"],
        flags=["--time", "t", "--label-time", "reported"],
    )


def write_spam_models(writer):
    path = writer.temporary_directory / "spam.model"
    # It is saved during a run of spam, which triggers retraining in the continuation.
    probes.train_spam_model(writer.examples_directory, path, 0, 60, "--bits", 8)
    writer.write_spam_model(path, learned=60, continuation_count=30)
    path = path.with_name("spam-migrated.model")
    path.write_bytes(Fixture("v0_1", "spam.model").read_bytes())
    probes.train_spam_model(writer.examples_directory, path, 0, 60)
    writer.write_spam_model(path, learned=60, continuation_count=30)


def main(checkout):
    with tempfile.TemporaryDirectory() as directory:
        writer = FixtureWriter("v0_2", "0.2.0", checkout, directory)
        for suffix, cases in ("state", iter_state_cases()), ("pickle", iter_pickle_cases()):
            for name, estimator, stream_options in cases:
                writer.write_estimator(f"{name}.{suffix}", estimator, stream_options, detailed=True)
        write_joiners(writer)
        write_adapters(writer)
        write_drift_baselines(writer)
        write_migrated_fixtures(writer)
        write_command_states(writer)
        write_spam_models(writer)
        writer.write_kafka_directories()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
