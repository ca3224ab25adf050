"""Exponential decay, eviction under `max_categories`, and unlearning."""

import datetime as dt
import gc
import math
import random
import tracemalloc
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamenc as se

pytestmark = pytest.mark.filterwarnings("ignore:.*max_categories:streamenc.StreamWarning")

NOON = dt.datetime(2024, 6, 1, 12, tzinfo=dt.UTC)


def get_count(encoder, value, **extra_fields):
    return encoder.transform_one({"a": value} | extra_fields)["a:count"]


def test_count_based_decay_ignores_later_weights():
    encoder = se.CountEncoder(half_life=10)
    encoder.learn_one({"a": "x"})
    assert get_count(encoder, "x") == 1
    for weight in range(20):
        encoder.learn_one({"a": "y"}, w=weight)
    assert get_count(encoder, "x") == pytest.approx(0.25)


def test_count_converges_and_decayed_categories_are_dropped():
    encoder = se.CountEncoder(half_life=2)
    for row in range(30_000):
        encoder.learn_one({"a": "x", "b": row})
    assert get_count(encoder, "x") == pytest.approx(1 / (1 - 2**-0.5))
    assert encoder.usage()[1]["categories"] < 2000


@given(
    st.lists(
        st.tuples(st.sampled_from("xy"), st.integers(-2000, 2000), st.integers(0, 9)), min_size=1
    )
)
def test_event_time_decay_matches_formula_in_any_order(events):
    encoder = se.TargetEncoder("a", half_life=10, time="t", smoothing=1e-9, prior=0)
    for value, time, y in events:
        encoder.learn_one({"a": value, "t": time}, y)
    now = max(time for _, time, _ in events) + 5
    decayed = [(2 ** ((time - now) / 10), y) for value, time, y in events if value == "x"]
    mean = sum(w * y for w, y in decayed) / (sum(w for w, _ in decayed) + 1e-9)
    assert encoder.transform_one({"a": "x", "t": now}) == pytest.approx({"a:mean": mean})


@pytest.mark.parametrize(
    "time",
    [
        NOON.replace(tzinfo=None),
        NOON.astimezone(dt.timezone(dt.timedelta(hours=-7))),
        "2024-06-01T14:00:00+02:00",
        "2024-06-01 12:00",
        "2024-06-01T12:00:00Z",
        NOON.timestamp(),
        str(int(NOON.timestamp())),
        np.int64(NOON.timestamp()),
        np.datetime64("2024-06-01T12:00", "ns"),
        pd.Timestamp(NOON).tz_convert("Asia/Tokyo"),
    ],
    ids=repr,
)
def test_time_representations_are_equivalent(time):
    looped, batched = (se.CountEncoder(half_life=dt.timedelta(hours=1), time="t") for _ in range(2))
    looped.learn_one({"a": "x", "t": time})
    batched.learn_many(pd.DataFrame({"a": ["x"], "t": [time]}))
    for encoder in looped, batched:
        later = {"a": "x", "t": NOON + dt.timedelta(hours=2)}
        assert encoder.transform_one(later) == pytest.approx({"a:count": 0.25})
        assert get_count(encoder, "x", t=0) == get_count(encoder, "x") == 1


@pytest.mark.parametrize(
    ("time", "message"),
    [
        (None, "missing"),
        (pd.NaT, "missing"),
        (math.nan, "missing"),
        (NOON.timestamp() * 1e12, "outside"),
        (20240601120000, "outside"),
        (-(2**63), "outside"),
        (math.inf, "outside"),
        ("202406011200", "ambiguous"),
        (dt.datetime.max, "outside"),
        (10**400, "not a datetime"),
        ("yesterday", "not a datetime"),
        (True, "not a datetime"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_rejects_invalid_time_without_changing_state(time, message):
    encoder = se.CountEncoder(half_life=60, time="t")
    encoder.learn_one({"a": "x", "t": NOON})
    with pytest.raises(se.InputError, match=f"'t'.*{message}"):
        encoder.learn_one({"a": "x", "t": time})
    assert get_count(encoder, "x") == 1


def test_fully_decayed_category_gives_prior():
    encoder = se.TargetEncoder(half_life=1, time="t")
    for value, y in ("x", 1), ("y", 0):
        encoder.learn_one({"a": value, "t": 0}, y)
    assert encoder.learn_transform_one({"a": "x", "t": 1e7}, 0) == {"a:mean": 0.5}
    assert encoder.transform_one({"a": "y"}) == {"a:mean": 0}


def test_merge_aligns_ends_of_count_based_clocks():
    long, short = se.CountEncoder(half_life=1), se.CountEncoder(half_life=1)
    for encoder, values in (long, "z" * 500 + "xy"), (short, "xyy"):
        for value in values:
            encoder.learn_one({"a": value})
    assert get_count(long.merge(short), "x") == get_count(short.merge(long), "x") == 0.5 + 0.25


@pytest.mark.parametrize("max_categories", [1, 2, 50])
def test_eviction_respects_size_and_error_bounds(max_categories):
    rng, true_counts = random.Random(0), Counter()
    shards = [se.CountEncoder(max_categories=max_categories) for _ in range(2)]
    for row in range(20_000):
        value = int(rng.paretovariate(0.4))
        true_counts[value] += 1
        shards[row % 2].learn_one({"a": value})
    merged = shards[0].merge(shards[1])
    (usage,) = merged.usage()
    assert usage["categories"] <= max_categories
    assert usage["max_error"] <= 2 * 20_000 / max_categories
    assert all(
        n - usage["max_error"] <= get_count(merged, value) <= n for value, n in true_counts.items()
    )


def test_eviction_preserves_totals_and_warns_once():
    encoder = se.TargetEncoder(max_categories=10)
    with pytest.warns(se.StreamWarning, match="max_categories=10") as caught:
        [encoder.learn_one({"a": row}, row) for row in range(1000)]
    assert len(caught) == 1
    assert encoder.transform_one({"a": "unseen"}) == {"a:mean": 499.5}


def test_newly_frequent_key_displaces_old_keys():
    encoder = se.CountEncoder(max_categories=100)
    for old in range(100):
        encoder.learn_one({"a": f"old{old}"}, w=50)
    for row in range(30_000):
        encoder.learn_one({"a": "late" if row % 40 == 0 else row})
    assert get_count(encoder, "late") > 0.7 * 30_000 / 40


def test_codes_are_stable_at_max_categories():
    encoder = se.LabelEncoder(max_categories=2)
    codes = [encoder.learn_transform_one({"a": value})["a:label"] for value in "xyzzzx"]
    assert codes == [1, 2, 0, 0, 0, 1]
    encoder.unlearn_one({"a": "x"})
    assert encoder.inverse_transform_one({"a:label": 1}) == {"a": "x"}


@pytest.mark.parametrize("encoder", [se.WoEEncoder(max_categories=500), se.HashingEncoder()])
def test_memory_is_bounded(encoder):
    tracemalloc.start()
    for row in range(20_000):
        encoder.learn_transform_one({"a": f"key{row}"}, row % 2)
        if row == 10_000:
            halfway = tracemalloc.get_traced_memory()[0]
    growth = tracemalloc.get_traced_memory()[0] - halfway
    tracemalloc.stop()
    assert growth < 50_000


@pytest.mark.parametrize("options", [{}, {"half_life": 30, "time": "t"}, {"smoothing": "auto"}])
def test_label_correction_equals_learning_correct_label(options):
    rng = random.Random(0)
    stream = [({"a": rng.randrange(9), "t": row}, rng.randrange(2)) for row in range(200)]
    reference, corrected = se.WoEEncoder("a", **options), se.WoEEncoder("a", **options)
    for row, (x, y) in enumerate(stream):
        reference.learn_one(x, y, 0.3)
        corrected.learn_one(x, y if row % 3 else 1 - y, 0.3)
    for x, y in stream[::3]:
        corrected.unlearn_one(x, 1 - y, 0.3)
        corrected.learn_one(x, y, 0.3)
    assert corrected.summary() == [pytest.approx(row) for row in reference.summary()]


def test_unlearning_leaves_no_residue_or_negative_weight():
    encoder = se.TargetEncoder(smoothing=0, positive=1)
    for weight in 0.1, 0.2:
        encoder.learn_one({"a": "x"}, 1, weight)
    encoder.learn_one({"a": "y"}, 0)
    for x, y in ({"a": "new"}, 1), ({"a": "x"}, 0), ({"a": "y"}, 1):
        with pytest.raises(se.InputError, match="not learned"):
            encoder.unlearn_one(x, y, 0.1)
    encoder.unlearn_one({"a": "x"}, 1, 0.3)
    assert [(row["category"], row["count"]) for row in encoder.summary()] == [("y", 1), ("", 0)]


def test_unlearning_evicted_record_updates_totals():
    encoder = se.TargetEncoder(max_categories=2)
    for value, y in ("x", 30), ("y", 1), ("z", 3):
        encoder.learn_one({"a": value}, y)
    encoder.unlearn_one({"a": "x"}, 30)
    assert encoder.transform_one({"a": "x"}) == {"a:mean": 2}


@pytest.mark.parametrize("parameters", [{"half_life": 5}, {"half_life": 5, "time": "t"}])
def test_rejects_stored_clock_count_above_limit(parameters):
    encoder = se.CountEncoder("a", **parameters)
    state = encoder.as_data()["state"]
    if "time" in parameters:
        state["clock"]["verdict"][4] = 2.0**53
    else:
        state["clock"]["now"] = 2.0**53
    with pytest.raises(ValueError, match=str(2**52)):
        encoder.restore(state)


def test_count_based_clock_rejects_unlearning():
    with pytest.raises(se.InputError, match="time="):
        se.CountEncoder(half_life=5).unlearn_one({"a": "x"})


def test_unlearning_from_reinserted_category_keeps_mean_in_range():
    encoder = se.TargetEncoder(max_categories=4)
    for value, y in [("k", 1000), *[(row, 1) for row in range(8)], ("k", 1), ("k", 1)]:
        encoder.learn_one({"a": value}, y)
    encoder.unlearn_one({"a": "k"}, 1000)
    assert encoder.transform_one({"a": "k"}) == pytest.approx({"a:mean": 1})


def test_rejects_state_transfer_to_other_half_life():
    with pytest.raises(ValueError, match="half_life"):
        se.CountEncoder(half_life=100).clone({"half_life": 200}, include_attributes=True)


@pytest.mark.parametrize(
    "make_encoder",
    [
        se.WoEEncoder,
        se.OneHotEncoder,
        se.TableEncoder,
        lambda: se.CountEncoder() + se.LabelEncoder(),
    ],
)
def test_state_is_freed_without_cycle_collector(make_encoder):
    encoder = make_encoder()
    encoder.learn_many(pd.DataFrame({"a": [f"id{row}" for row in range(3000)]}), [0, 1] * 1500)
    data = se.dumps(encoder)
    gc.disable()
    tracemalloc.start()
    try:
        for _ in range(10):
            encoder = se.loads(data)
            encoder.transform_one({"a": 1})
        bytes_after_ten_loads, _ = tracemalloc.get_traced_memory()
        extra_copy = se.loads(data)
        bytes_per_load = tracemalloc.get_traced_memory()[0] - bytes_after_ten_loads
    finally:
        tracemalloc.stop()
        gc.enable()
    assert se.dumps(extra_copy) == data
    assert bytes_after_ten_loads < 2 * bytes_per_load


def test_record_updates_only_its_fields():
    encoder = se.CountEncoder(half_life=1)
    encoder.learn_one({"old": "x"})
    before = repr(encoder.as_data()["state"]["fields"][0])
    for row in range(300):
        encoder.learn_one({f"new{row}": "x"})
    assert repr(encoder.as_data()["state"]["fields"][0]) == before
    assert encoder.transform_one({"old": "x"}) == {"old:count": 2.0**-300}


def test_long_texts_are_counted_by_digest():
    encoder = se.CountEncoder()
    for row in range(200):
        encoder.learn_one({"a": "x" * 50_000 + str(row % 100)})
    assert (
        get_count(encoder, "x" * 50_000 + "7")
        == get_count(se.loads(se.dumps(encoder)), "x" * 50_000 + "7")
        == 2
    )
    assert len(se.dumps(encoder)) < 150_000


def test_auto_smoothing_is_invariant_to_label_offset():
    rng = random.Random(0)
    stream = [({"a": (a := rng.randrange(30))}, a % 3 + rng.random()) for _ in range(600)]
    plain, halves = se.TargetEncoder(smoothing="auto"), []
    for part in stream[:300], stream[300:]:
        halves.append(plain.clone())
        for x, y in part:
            plain.learn_one(x, y)
            halves[-1].learn_one(x, 1e9 + y)
    shifted = halves[0].merge(halves[1]).transform_one({"a": 2})["a:mean"]
    assert shifted - 1e9 == pytest.approx(plain.transform_one({"a": 2})["a:mean"], abs=1e-5)
