"""Type inference, and the binning of numeric fields."""

import math
import pickle
from decimal import Decimal
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import streamenc as se

SIZE = 4000


def make_rng(seed=0):
    return np.random.default_rng(seed)


DISTRIBUTIONS = {
    "normal": make_rng().normal(size=SIZE),
    "long tail": make_rng().lognormal(0, 4, SIZE),
    "negative": -make_rng().exponential(1e6, SIZE),
    "narrow": 1e9 + make_rng().random(SIZE) / 100,
    "tiny": make_rng().normal(size=SIZE) * 1e-200,
    "sorted": np.sort(make_rng().normal(size=SIZE)),
    "descending": np.sort(make_rng().random(SIZE))[::-1],
}


def make_labels(values, seed=1):
    ranks = pd.Series(values).rank(pct=True).to_numpy()
    return (make_rng(seed).random(len(values)) < 0.1 + 0.5 * ranks).astype(int)


def learn_values(encoder, values, labels=None, **others):
    labels = make_labels(values) if labels is None else labels
    encoder.learn_many(pd.DataFrame({"v": values} | others), labels)
    return encoder


def get_bins(encoder):
    return [row for row in encoder.summary() if "low" in row]


def assert_sums_are_exact(encoder, values, labels, weights=1.0):
    rows = get_bins(encoder)
    assert (rows[0]["low"], rows[-1]["high"]) == (-math.inf, math.inf)
    assert all(first["high"] == second["low"] for first, second in pairwise(rows))
    for row in rows:
        bin_weights = ((row["low"] <= values) & (values < row["high"])) * weights
        assert (row["count"], row["events"]) == pytest.approx(
            (bin_weights.sum(), bin_weights @ labels)
        )


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_bins_have_about_equal_weights_and_exact_sums(distribution):
    values = DISTRIBUTIONS[distribution]
    encoder = learn_values(se.WoEEncoder("v"), values)
    assert_sums_are_exact(encoder, values, make_labels(values))
    counts = [row["count"] for row in get_bins(encoder)]
    assert 18 <= len(counts) <= 20
    assert max(counts) < 1.7 * SIZE / 20
    for row in get_bins(encoder)[1:]:
        assert encoder.transform_one({"v": row["low"]}) == {"v:woe": row["value"]}


def test_frequent_value_and_missing_value_have_separate_bins():
    values = np.where(make_rng().random(SIZE) < 0.6, 0.0, make_rng(2).normal(3, 2, SIZE))
    values[::10] = np.nan
    encoder = learn_values(se.CountEncoder("v"), values)
    assert encoder.transform_one({"v": 0}) == {"v:count": (values == 0).sum()}
    assert encoder.transform_one({"v": None}) == {"v:count": SIZE / 10}
    assert 15 <= len(get_bins(encoder)) <= 20


@pytest.mark.parametrize("horizon", [{"half_life": 100}, {"window": 400}])
def test_bins_follow_a_drifting_stream(horizon):
    values = np.append(make_rng().normal(0, 1, 2000), make_rng(1).normal(500, 1, 10_000))
    encoder = learn_values(se.FrequencyEncoder("v", **horizon), values)
    assert max(row["value"] for row in get_bins(encoder)) < 0.2


def test_fixed_edges_belong_to_the_upper_bin():
    encoder = se.CountEncoder("age", bins={"age": [25, 40]})
    for age in 24.9, 25, "39", 40, 90, -1:
        encoder.learn_one({"age": age})
    assert [(row["low"], row["high"], row["count"]) for row in get_bins(encoder)] == [
        (-math.inf, 25, 2),
        (25, 40, 2),
        (40, math.inf, 2),
    ]
    with pytest.raises(se.InputError, match=r"'age'.*'old' is not a finite number"):
        encoder.learn_one({"age": "old"})


@pytest.mark.parametrize("options", [{}, {"half_life": 300}, {"bins": {"v": [-1, 0, 0.1, 1, 9]}}])
@pytest.mark.parametrize("sign", [1, -1])
def test_monotonic_outputs_follow_label_trend(sign, options):
    encoder, values = se.WoEEncoder("v", monotonic=True, **options), DISTRIBUTIONS["normal"]
    grid = pd.DataFrame({"v": np.linspace(-4, 10, 141)})
    labels = make_labels(sign * values)
    for start in range(0, 2000, 250):
        learn_values(encoder, values[start : start + 250], labels[start : start + 250])
        steps = sign * np.diff(encoder.transform_many(grid)["v:woe"])
        assert (steps.min() >= 0, steps.max() > 0) == (True, True)
    if "half_life" not in options:
        assert_sums_are_exact(encoder, values[:2000], labels[:2000])


AGES = make_rng().integers(18, 80, SIZE)
IDS = make_rng().integers(0, 300, SIZE)
LABELS_BY_ID = (make_rng(1).random(SIZE) < make_rng(2).random(300)[IDS]).astype(int)
PRICES = np.round(make_rng().lognormal(3, 1, SIZE), 2)


@pytest.mark.parametrize(
    ("values", "labels", "options", "kind"),
    [
        (PRICES, None, {"fields": "v"}, "quantity"),
        (
            [Decimal(str(price)) for price in PRICES],
            make_labels(PRICES),
            {"fields": "v"},
            "quantity",
        ),
        (PRICES.astype(np.float32), None, {"fields": "v"}, "quantity"),
        (PRICES, None, {"categorical": "v"}, "category"),
        (np.round(PRICES % 5 * 2) / 2, None, {}, "category"),
        (PRICES.astype(str), make_labels(PRICES), {"fields": "v"}, "category"),
        (PRICES.astype(str), make_labels(PRICES), {}, "quantity"),
        (AGES, None, {"fields": "v"}, "category"),
        (AGES, None, {}, "quantity"),
        (AGES, make_labels(abs(AGES - 50)), {}, "quantity"),
        (AGES.astype(str), make_labels(AGES), {}, "quantity"),
        (IDS, LABELS_BY_ID, {}, "category"),
        (IDS, LABELS_BY_ID, {"numeric": "v"}, "quantity"),
        (np.append(0.5, IDS[1:]), LABELS_BY_ID, {}, "category"),
        (np.array(["n/a", *PRICES[1:]], object), make_labels(PRICES), {}, "quantity"),
    ],
)
def test_infers_field_type(values, labels, options, kind):
    assert learn_values(se.WoEEncoder(**options), values, labels).kinds() == {"v": kind}


def test_detects_trend_with_numeric_and_multiclass_labels():
    noisy = 1e7 + AGES + make_rng(3).normal(0, 40, SIZE)
    assert learn_values(se.TargetEncoder(), AGES, noisy).kinds() == {"v": "quantity"}
    classes = np.where(make_labels(AGES), "old", make_rng(4).choice(["a", "b"], SIZE))
    encoder = se.TargetEncoder(classes=["a", "b", "old"])
    assert learn_values(encoder, AGES, classes).kinds() == {"v": "quantity"}


@pytest.mark.parametrize("seed", range(10))
def test_inferred_ids_equal_declared_categories(seed):
    ids = make_rng(seed).zipf(1.3, 2000) * 7919 % 10_007
    labels = make_rng(seed).random(2000) < make_rng(seed + 1).beta(1, 3, 10_007)[ids]
    inferred, named = se.TargetEncoder(), se.TargetEncoder("v")
    frame = pd.DataFrame({"v": ids})
    assert inferred.learn_transform_many(frame, labels).equals(
        named.learn_transform_many(frame, labels)
    )


ENCODER_FACTORIES = {
    "open": se.WoEEncoder,
    "auto": lambda: se.TargetEncoder(["v", "age"], numeric="age", smoothing="auto"),
    "cross": lambda: se.WoEEncoder([("v", "city"), "v"], bins=5),
    "parent": lambda: se.TargetEncoder("city", parents={"city": "v"}, monotonic=True),
    "windows": lambda: se.TargetEncoder("v", window=[100, 1000], time="t"),
    "half-life": lambda: se.WoEEncoder("v", half_life=500, time="t", classes=[0, 1]),
    "bounded": lambda: se.CountEncoder("v", max_categories=64),
}
FRAME = pd.DataFrame(
    {
        "v": np.where(make_rng(5).random(SIZE) < 0.05, np.nan, DISTRIBUTIONS["normal"]),
        "age": AGES,
        "city": make_rng(6).choice(["Oslo", "Rome*", "Lima"], SIZE),
        "t": np.arange(SIZE),
    }
)[:2500]
LABELS = make_labels(DISTRIBUTIONS["normal"] + AGES / 20)[:2500]
RECORDS = FRAME.to_dict("records")


@pytest.mark.parametrize("name", ENCODER_FACTORIES)
def test_batches_and_restarts_equal_the_record_loop(name):
    looped, batched, weights = (
        ENCODER_FACTORIES[name](),
        ENCODER_FACTORIES[name](),
        np.arange(2500) % 4 / 2,
    )
    expected = pd.DataFrame(map(looped.learn_transform_one, RECORDS, LABELS, weights, strict=True))
    parts = []
    for (start, end), codec in zip(pairwise([0, 30, 1100, 2500]), [se, pickle, se], strict=True):
        rows = slice(start, end)
        parts.append(batched.learn_transform_many(FRAME[rows], LABELS[rows], weights[rows]))
        batched = codec.loads(codec.dumps(batched))
    assert pd.concat(parts).equals(expected)
    assert se.dumps(batched) == se.dumps(looped)
    assert batched.transform_many(FRAME[:50]).equals(
        pd.DataFrame(map(looped.transform_one, RECORDS[:50]))
    )


@pytest.mark.parametrize("name", ["auto", "cross", "half-life"])
def test_merge_is_independent_of_order(name):
    a, b, c = parts = [ENCODER_FACTORIES[name]() for _ in range(3)]
    for part, rows in zip(parts, [slice(15), slice(15, 900), slice(900, None)], strict=True):
        part.learn_many(FRAME[rows], LABELS[rows])
    first, *others = [
        sorted(merged.summary(), key=lambda row: (row["field"], row["category"]))
        for merged in (a.merge(b).merge(c), c.merge(b.merge(a)), a.merge(c).merge(b))
    ]
    assert others == [[pytest.approx(row) for row in first]] * 2


def test_merge_adds_sums_exactly():
    values = np.append(DISTRIBUTIONS["normal"], DISTRIBUTIONS["long tail"])
    labels = make_labels(values)
    halves = [
        learn_values(se.WoEEncoder(), values[rows], labels[rows])
        for rows in (slice(SIZE), slice(SIZE, None))
    ]
    assert_sums_are_exact(halves[0].merge(halves[1]), values, labels)


def test_unlearning_subtracts_record_from_bin():
    values = DISTRIBUTIONS["normal"]
    labels = make_labels(values)
    encoder = learn_values(se.WoEEncoder("v"), values)
    for value, label in zip(values[:500].tolist(), labels, strict=False):
        encoder.unlearn_one({"v": value}, label)
    assert_sums_are_exact(encoder, values[500:], labels[500:])
    with pytest.raises(se.InputError, match="not learned"):
        encoder.unlearn_one({"v": 99.5}, 1)


def test_cross_counts_by_bin():
    encoder = se.CountEncoder([("v", "city")], bins={"v": [0]})
    encoder.learn_many(FRAME)
    expected = ((FRAME["v"] >= 0) & (FRAME["city"] == "Oslo")).sum()
    assert encoder.transform_one({"v": 0.3, "city": "Oslo"}) == {"v*city:count": expected}
    assert {row["category"]: row["count"] for row in encoder.summary()}["[0, inf)*Oslo"] == expected


def test_random_floats_have_almost_no_information_value():
    encoder = learn_values(se.WoEEncoder(), make_rng().random(SIZE), make_rng(1).random(SIZE) < 0.3)
    assert sum(row["iv"] for row in encoder.summary()) < 0.05


def test_numeric_field_state_is_bounded():
    encoder = learn_values(se.WoEEncoder(), make_rng().normal(size=30_000))
    assert len(se.dumps(encoder)) < 100_000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bins": 1}, "bins"),
        ({"bins": {"a": [2, 1]}}, "bins.*'a'"),
        ({"bins": {"a": [math.nan]}}, "edge"),
        ({"numeric": "a", "categorical": "a"}, "'a'"),
    ],
)
def test_rejects_invalid_binning_parameters(options, message):
    with pytest.raises(ValueError, match=message):
        se.WoEEncoder(**options)
