"""Transferred state equals the state of an encoder that always had the new parameters."""

import random

import pytest

import streamenc as se
from streamenc.compose.reconfiguration import reconfigure_estimator


def train_encoder(encoder):
    rng = random.Random(0)
    for t in range(600):
        shop = int(rng.paretovariate(0.6))
        x = {"shop": f"s{shop}", "city": rng.choice("AB"), "price": rng.random(), "t": t}
        encoder.learn_one(x, int(rng.random() < (0.8 if shop % 2 else 0.2)))
    return encoder


PROBE = {"shop": "s2", "city": "A", "price": 0.3, "t": 600}


@pytest.mark.parametrize(
    ("parameters", "before", "after"),
    [
        ({}, 10, "auto"),
        ({"classes": [0, 1]}, 10, "auto"),
        ({}, "auto", 3),
        ({"half_life": 100}, "auto", 3),
        ({"window": [100, 300], "time": "t"}, "auto", 3),
    ],
)
def test_smoothing_changes_to_and_from_auto(parameters, before, after):
    old, new = (
        se.WoEEncoder(["shop", "price"], smoothing=smoothing, **parameters)
        for smoothing in (before, after)
    )
    reconfigured = reconfigure_estimator(train_encoder(old), new)
    assert reconfigured.transform_one(PROBE) == pytest.approx(
        train_encoder(new).transform_one(PROBE)
    )


@pytest.mark.filterwarnings("ignore::streamenc.StreamWarning")
@pytest.mark.parametrize(
    "encoder",
    [
        se.CountEncoder("shop"),
        se.TargetEncoder("shop", half_life=1000),
        se.AggregateEncoder("shop", on="price", stats="sum"),
    ],
)
def test_lower_max_categories_keeps_the_heaviest_categories(encoder):
    bounded = train_encoder(encoder).clone({"max_categories": 8}, include_attributes=True)
    assert bounded.usage()[0]["categories"] == 8 < encoder.usage()[0]["categories"]
    assert bounded.transform_one(PROBE) == pytest.approx(encoder.transform_one(PROBE))


def test_matches_parts_in_any_order_and_starts_added_fields_empty():
    fast = se.CountEncoder("shop", half_life=10, prefix="fast_")
    old = train_encoder(fast + se.CountEncoder(["shop", "city"]))
    new = se.CountEncoder(["shop", "price"], numeric="price") + se.CountEncoder("t") + fast
    retained = {name: value for name, value in old.transform_one(PROBE).items() if "shop" in name}
    assert reconfigure_estimator(old, new).transform_one(PROBE) == retained | {
        "price:count": 0,
        "t:count": 0,
    }


def test_field_added_to_an_eager_joiner_counts_pending_events():
    old, new = (
        se.LabelJoiner(se.TargetEncoder(fields), 9, eager=True) for fields in ("a", ["a", "b"])
    )
    for event_id in range(4):
        old.serve(event_id, {"a": "x", "b": "x"}, event_id)
    reconfigured = reconfigure_estimator(old, new)
    reconfigured.label(0, 1)
    assert reconfigured.encoder.transform_one({"a": "x", "b": "x"}) == {
        "a:mean": 0.25,
        "b:mean": 0.25,
    }


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (se.TargetEncoder("shop"), se.TargetEncoder("shop", smoothing="auto"), "sums of squares"),
        (se.TargetEncoder("shop"), se.WoEEncoder("shop"), "no field or part"),
        (se.WoEEncoder("shop"), se.CountEncoder() + se.WoEEncoder("shop", positive=0), "positive"),
        (*(se.HashingEncoder(seed=seed) | se.LinearClassifier(8) for seed in (0, 1)), "slots"),
    ],
)
def test_rejects_incompatible_parameters(old, new, message):
    with pytest.raises(ValueError, match=message):
        reconfigure_estimator(train_encoder(old), new)
