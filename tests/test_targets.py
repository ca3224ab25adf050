"""Labels, priors, parents, automatic smoothing and the WoE summary."""

import math
import random

import numpy as np
import pandas as pd
import pytest
from river import evaluate, linear_model, metrics, naive_bayes

import streamenc as se


def encode_scalar(encoder, **x):
    (value,) = encoder.transform_one(x).values()
    return value


@pytest.mark.parametrize(
    ("encoder_type", "y", "message"),
    [
        (se.TargetEncoder, None, "missing"),
        (se.TargetEncoder, math.nan, "NaN"),
        (se.TargetEncoder, pd.NA, "missing"),
        (se.TargetEncoder, math.inf, "finite"),
        (se.TargetEncoder, 10**400, "finite"),
        (se.TargetEncoder, "1", "positive="),
        (se.WoEEncoder, "bad", "'bad'.*positive="),
        (se.ProbabilityRatioEncoder, 2, "0, 1"),
        (lambda: se.WoEEncoder(positive="bad"), " ", "missing"),
        (lambda: se.WoEEncoder(classes=["a", "b"]), "c", "'c'.*classes"),
    ],
)
def test_rejects_invalid_label_without_changing_state(encoder_type, y, message):
    encoder = encoder_type()
    with pytest.raises(se.InputError, match=message):
        encoder.learn_one({"a": "x"}, y)
    assert se.dumps(encoder) == se.dumps(encoder_type())


@pytest.mark.parametrize(
    ("positive", "events", "non_events"),
    [
        ("bad", ["bad", " BAD"], ["good", 0]),
        (1, [True, "1.0", "true", np.True_], [0, "10", False, 2]),
    ],
)
def test_labels_are_normalized_before_matching(positive, events, non_events):
    encoder = se.TargetEncoder(positive=positive, smoothing=0)
    for name, labels in ("event", events), ("other", non_events):
        for y in labels:
            encoder.learn_one({"a": name}, y)
    assert (encode_scalar(encoder, a="event"), encode_scalar(encoder, a="other")) == (1, 0)


@pytest.mark.parametrize("encoder_type", [se.WoEEncoder, se.TableEncoder])
def test_warns_once_if_positive_label_never_occurs(encoder_type):
    encoder = encoder_type(positive="fraud")
    with pytest.warns(se.StreamWarning, match="'fraud'.*'yes', 'no'") as caught:
        [encoder.learn_one({"a": "x"}, y) for y in ["yes", "no"] * 1500]
    assert len(caught) == 1


def test_two_non_events_are_evidence_against_a_rare_event():
    encoder = se.WoEEncoder()
    encoder.learn_one({"a": "common"}, 1, w=10)
    encoder.learn_one({"a": "common"}, 0, w=988)
    encoder.learn_one({"a": "rare"}, 0, w=2)
    assert encode_scalar(encoder, a="rare") == pytest.approx(
        math.log(0.1 / 11.9) - math.log(0.01 / 0.99)
    )


def test_rates_are_clipped_half_a_record_from_0_and_1():
    encoder = se.ProbabilityRatioEncoder(smoothing=0)
    assert encode_scalar(encoder, a="x") == 1
    encoder.learn_one({"a": "x"}, 1, w=9)
    assert encode_scalar(encoder, a="x") == pytest.approx(0.95 / 0.05)
    assert encode_scalar(se.ProbabilityRatioEncoder(prior=0.001), a="x") == pytest.approx(
        0.001 / 0.999
    )


def test_a_child_backs_off_to_its_parent_even_when_unseen():
    encoder = se.TargetEncoder("zip", parents={"zip": "city", "city": "state"}, smoothing=2)
    for zip_code, city, state, y in [
        (1, "a", "A", 8),
        (2, "a", "A", 4),
        (3, "b", "A", 0),
        (4, "c", "B", 20),
    ]:
        encoder.learn_one({"zip": zip_code, "city": city, "state": state}, y)
    state = (12 + 2 * 8) / (3 + 2)
    city = (12 + 2 * state) / (2 + 2)
    assert encode_scalar(encoder, zip=1, city="a", state="A") == pytest.approx((8 + 2 * city) / 3)
    assert encode_scalar(encoder, zip=9, city="a", state="A") == pytest.approx(city)
    assert encode_scalar(encoder, zip=9, city="new", state="A") == pytest.approx(state)


@pytest.mark.parametrize("half_life", [None, 20_000])
@pytest.mark.parametrize("m", [2, 10, 40])
def test_auto_smoothing_recovers_the_prior_strength(m, half_life):
    rng = np.random.default_rng(0)
    rates, ids = rng.beta(0.3 * m, 0.7 * m, 2000), rng.integers(0, 2000, 60_000)
    encoder = se.TargetEncoder(smoothing="auto", half_life=half_life)
    encoder.learn_many(pd.DataFrame({"a": ids}), rng.random(60_000) < rates[ids])
    encoder.learn_one({"a": "once"}, 1)
    prior = encode_scalar(encoder, a="unseen")
    assert (1 - prior) / (encode_scalar(encoder, a="once") - prior) - 1 == pytest.approx(m, rel=0.2)


def test_count_features_match_between_training_and_serving():
    rng = random.Random(0)
    seen, stream = set(), []
    for _ in range(3000):
        user = rng.randrange(2000)
        stream.append(({"user": user}, user in seen))
        seen.add(user)
    model = se.CountEncoder() | linear_model.LogisticRegression()
    assert evaluate.progressive_val_score(stream, model, metrics.Accuracy()).get() > 0.8


@pytest.mark.parametrize("encoder", [se.OneHotEncoder(), se.HashingEncoder(), se.TextHasher("a")])
def test_naive_bayes_learns_from_indicators(encoder):
    stream = [({"a": word}, word == "spam") for word in ["spam", "ham", "eggs"] * 30]
    model = encoder | naive_bayes.MultinomialNB()
    assert evaluate.progressive_val_score(stream, model, metrics.Accuracy()).get() > 0.95


def test_summary_matches_the_woe_and_iv_formulas():
    encoder = se.WoEEncoder("grade", smoothing=0)
    for grade, events, non_events in ("a", 10, 90), ("b", 30, 70):
        encoder.learn_one({"grade": grade}, 1, events)
        encoder.learn_one({"grade": grade}, 0, non_events)
    a, b, missing = encoder.summary()
    woe = [math.log((10 / 40) / (90 / 160)), math.log((30 / 40) / (70 / 160))]
    iv = [(10 / 40 - 90 / 160) * woe[0], (30 / 40 - 70 / 160) * woe[1]]
    expected = {"count": 100, "events": 10, "rate": 0.1, "woe": woe[0], "iv_share": iv[0] / sum(iv)}
    assert {name: a[name] for name in expected} == pytest.approx(expected)
    assert b["value"] == b["woe"] == encode_scalar(encoder, grade="b")
    assert (missing["category"], missing["count"], missing["rate"]) == ("", 0, None)


def test_psi_is_zero_for_equal_distributions_and_finite_for_new_categories():
    small, large = se.CountEncoder(), se.WoEEncoder()
    for city, weight in ("Oslo", 1), ("Rome", 3):
        small.learn_one({"city": city}, w=weight)
        large.learn_one({"city": city}, 1, w=10 * weight)
    assert se.psi(small, large) == {"city": 0}
    large.learn_one({"city": "Lima"}, 1, w=40)
    expected = sum(
        (a - e) * math.log(a / e) for e, a in [(0.25, 0.125), (0.75, 0.375), (0.125, 0.5)]
    )
    assert se.psi(small, large) == se.psi(large, small) == pytest.approx({"city": expected})
