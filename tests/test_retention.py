"""Windows, half-lives and aggregates, compared with a reference model that stores every event."""

import datetime as dt
import math
import pickle
import random

import numpy as np
import pandas as pd
import pytest

import streamenc as se

LENGTHS = [20, 150]
ADDITIVE_STATS = ["sum", "mean", "std", "zscore"]
CARDS = ["a", "a", "a", "b", "c", None]


def make_stream(seed, size=150):
    """Return examples of which a fifth are late and a tenth are duplicated."""
    rng, now, stream = random.Random(seed), 1e9, []
    while len(stream) < size:
        now += rng.choice([0, 1, rng.expovariate(0.2)])
        x = {
            "card": rng.choice(CARDS) if rng.random() < 0.95 else rng.randrange(4),
            "city": "xyz"[len(stream) % 3],
            "amount": rng.choice([None, 0, 5, rng.randrange(-9, 99) / 4]),
            "t": now - (rng.uniform(0, 35) if rng.random() < 0.2 else 0),
        }
        stream += [(x, rng.randrange(2), rng.choice([1, 1, 0.5, 3]))] * (1 + (rng.random() < 0.1))
    return stream


def list_window_views(events, time, policy, length):
    """Return the events with their decay factors, once per cutoff that pane rounding allows."""
    latest = max([time] + [x["t"] for x, _, _ in events])
    aged = [(x, y, w, latest - x["t"]) for x, y, w in events]
    if policy != "window":
        return [[(x, y, w, 2 ** (-age / length)) for x, y, w, age in aged]]
    edges = {-1} | {age for *_, age in aged if length <= age < length * 17 / 16}
    return [
        [(x, y, w, 1) for x, y, w, age in aged if age < length or age <= edge] for edge in edges
    ]


def compute_statistics(view, amount):
    weights = {}
    for x, _, w, decay in view:
        weights.setdefault(x["amount"], []).append((w * decay, decay))
    values = np.array(list(weights), float)
    totals = np.array([sum(w for w, _ in pairs) for pairs in weights.values()])
    mean = np.average(values, weights=totals) if view else 0.0
    std = math.sqrt(np.average((values - mean) ** 2, weights=totals)) if len(values) > 1 else 0.0
    return {
        "sum": values @ totals,
        "mean": mean,
        "std": std,
        "zscore": (amount - mean) / std if std and amount is not None else 0.0,
        "min": min(values, default=0),
        "max": max(values, default=0),
        "distinct": sum(max(decay for _, decay in pairs) for pairs in weights.values()),
    }


def compute_expected_values(events, x, policy, length):
    """Return the acceptable values of each output."""
    card_events = [event for event in events if event[0]["card"] == x["card"]]
    times = [event[0]["t"] for event in events]
    since = max([event[0]["t"] for event in card_events], default=min(times, default=x["t"]))
    rows = [{"idle": max(x["t"] - since, 0)}]
    for view in list_window_views(card_events, x["t"], policy, length):
        count = sum(w * decay for _, _, w, decay in view)
        positive_weight = sum(w * decay * y for _, y, w, decay in view)
        rows.append({"count": count, "mean": (positive_weight + 2 * 0.3) / (count + 2)})
    amount_events, card_events = (
        [event for event in subset if event[0]["amount"] is not None]
        for subset in (events, card_events)
    )
    for view in list_window_views(card_events, x["t"], policy, length):
        statistics = [compute_statistics(view, x["amount"])]
        if not view:
            overall = [
                compute_statistics(total_view, None)
                for total_view in list_window_views(amount_events, x["t"], policy, length)
            ]
            statistics = [
                statistics[0]
                | dict.fromkeys(["mean", "min", "max"], prior["mean"])
                | {"std": prior["std"]}
                for prior in overall
            ]
        rows += [{f"amount_{name}": value for name, value in stats.items()} for stats in statistics]
    return {name: [other[name] for other in rows if name in other] for row in rows for name in row}


def assert_features_match(features, events, x, policy):
    for length in LENGTHS if policy else [math.inf]:
        suffix = f"_{length}" if policy else ""
        expected = compute_expected_values(events, x, policy, length)
        names = [name for name in features if name.endswith(suffix)]
        assert names
        for name in names:
            choices = expected[name.removeprefix("card:").removesuffix(suffix)]
            assert features[name] in [pytest.approx(value, abs=1e-6) for value in choices], name


def make_encoder(policy, stats=None, time="t"):
    parameters = {"time": time} | ({policy: LENGTHS} if policy else {})
    stats = stats or ADDITIVE_STATS + ["distinct", "idle"] + ["min", "max"] * (
        policy != "half_life"
    )
    return (
        se.CountEncoder("card", **parameters)
        + se.TargetEncoder("card", smoothing=2, prior=0.3, **parameters)
        + se.AggregateEncoder("card", on="amount", stats=stats, **parameters)
    )


def train_encoder(encoder, stream):
    for example in stream:
        encoder.learn_one(*example)
    return encoder


def assert_state_matches(encoder, events, policy):
    now = max(x["t"] for x, _, _ in events)
    for card in "a", "c", 1, "unseen":
        for time in now - 10, now, now + 15, now + 100:
            x = {"card": card, "amount": 7, "t": time}
            assert_features_match(encoder.transform_one(x), events, x, policy)
        x = {"card": card, "amount": 7}
        assert_features_match(encoder.transform_one(x), events, x | {"t": now}, policy)


each_policy = pytest.mark.parametrize("policy", ["window", "half_life", None])
each_seed = pytest.mark.parametrize("seed", range(3))


@each_policy
@each_seed
def test_records_frames_and_reloads_match_reference(policy, seed):
    stream, encoder, rng = make_stream(seed), make_encoder(policy), random.Random(seed)
    learned_count = 0
    while learned_count < len(stream):
        part = stream[learned_count : learned_count + rng.choice([1, 1, 9])]
        if len(part) == 1:
            outputs = [encoder.learn_transform_one(*part[0])]
        else:
            xs, ys, ws = zip(*part, strict=True)
            frame = pd.DataFrame(xs, dtype=object)
            outputs = encoder.learn_transform_many(frame, ys, ws).to_dict("records")
        for features in outputs:
            assert_features_match(
                features, stream[:learned_count], stream[learned_count][0], policy
            )
            learned_count += 1
        if rng.random() < 0.2:
            encoder = rng.choice([se.loads(se.dumps(encoder)), pickle.loads(pickle.dumps(encoder))])
    assert_state_matches(encoder, stream, policy)
    assert se.dumps(encoder) == se.dumps(train_encoder(make_encoder(policy), stream))


@each_policy
@each_seed
@pytest.mark.parametrize("split", ["interleaved", "contiguous"])
def test_merged_partitions_match_reference(policy, seed, split):
    stream = make_stream(seed)
    runs = [stream[140:], stream[:5], stream[5:140]]
    parts = runs if split == "contiguous" else [stream[start::3] for start in range(3)]
    first, second, third = (train_encoder(make_encoder(policy), part) for part in parts)
    assert_state_matches(first.merge(second).merge(third), stream, policy)
    assert_state_matches(third.merge(second.merge(first)), stream, policy)


@each_policy
@each_seed
def test_unlearning_equals_never_learning(policy, seed):
    stream, rng = make_stream(seed), random.Random(seed)
    encoder = train_encoder(make_encoder(policy, ADDITIVE_STATS), stream)
    now = max(x["t"] for x, _, _ in stream)
    for _ in range(60):
        encoder.unlearn_one(*stream.pop(rng.randrange(len(stream))))
    for card in "a", "b", "c", 1:
        x = {"card": card, "amount": 7, "t": now}
        assert_features_match(encoder.transform_one(x), stream, x, policy)


@pytest.mark.parametrize("policy", ["window", "half_life"])
@each_seed
def test_count_based_horizons_match_reference(policy, seed):
    encoder, events = make_encoder(policy, time=None), []
    for x, y, w in make_stream(seed, 200):
        features = encoder.learn_transform_one(x, y, w)
        if any(earlier["card"] == x["card"] for earlier, _, _ in events):
            assert_features_match(features, events, x | {"t": len(events)}, policy)
        else:
            assert features["card:idle_20"] == len(events)
        events.append((x | {"t": len(events) + 1}, y, w))


@pytest.mark.parametrize("policy", ["window", "half_life"])
@pytest.mark.parametrize(
    "options", [{}, {"smoothing": "auto"}, {"parents": {"card": "city"}}, {"classes": [0, 1]}]
)
def test_horizon_list_equals_one_encoder_per_horizon(policy, options):
    combined = se.TargetEncoder("card", time="t", **options, **{policy: LENGTHS})
    encoder_by_length = {length: combined.clone({policy: length}) for length in LENGTHS}
    for example in make_stream(0):
        expected = {
            f"{name}_{length}": value
            for length, encoder in encoder_by_length.items()
            for name, value in encoder.learn_transform_one(*example).items()
        }
        assert combined.learn_transform_one(*example) == pytest.approx(expected)


@pytest.mark.parametrize(
    "encoder_type", [se.WoEEncoder, se.TargetEncoder, se.ProbabilityRatioEncoder]
)
@pytest.mark.parametrize("options", [{}, {"parents": {"card": "city"}}])
def test_window_equals_encoder_trained_on_its_contents(encoder_type, options):
    stream = make_stream(1)
    windowed = train_encoder(encoder_type("card", window=16, **options), stream)
    fresh = train_encoder(encoder_type("card", **options), stream[-16:])
    for x, _, _ in stream[:30]:
        assert windowed.transform_one(x) == pytest.approx(fresh.transform_one(x))


def test_auto_smoothing_in_long_window_equals_unbounded():
    stream = make_stream(2)
    windowed = train_encoder(se.TargetEncoder("card", window=1000, smoothing="auto"), stream)
    plain = train_encoder(se.TargetEncoder("card", smoothing="auto"), stream)
    assert windowed.summary() == [pytest.approx(row) for row in plain.summary()]


def test_output_names_have_horizon_suffix():
    horizons = ["90m", dt.timedelta(days=7), 30]
    names = se.CountEncoder("card", window=horizons, time="t").feature_names()
    assert names == ["card:count_90m", "card:count_7d", "card:count_30"]
    assert se.CountEncoder("card", window="1h", time="t").feature_names() == ["card:count"]


@pytest.mark.parametrize("time", ["t", None])
def test_eviction_prefers_expired_categories(time):
    encoder = se.CountEncoder("card", window=32, time=time, max_categories=100)
    for t in range(2000):
        encoder.learn_one({"card": "regular" if t % 4 == 0 else t, "t": t})
    [usage] = encoder.usage()
    assert (usage["evicted"], usage["max_error"]) == (0, 0)
    assert usage["categories"] <= 100
    assert encoder.transform_one({"card": "regular"})["card:count"] in (8, 9)
    assert encoder.transform_one({"card": 1990}) == {"card:count": 1}


@pytest.mark.filterwarnings("ignore::streamenc.StreamWarning")
@each_seed
def test_undercount_is_within_max_error(seed):
    rng = random.Random(seed)
    bounded = se.CountEncoder("card", window=400, time="t", max_categories=30)
    exact = bounded.clone({"max_categories": None})
    for t in range(1500):
        x = {"card": int(rng.paretovariate(0.4)), "t": t if t < 1000 else 1000 + (t - 1000) / 2}
        if t >= 500 and t % 250 > 100:
            x["card"] = 1
        [actual], [exact_count] = (
            encoder.learn_transform_one(x).values() for encoder in (bounded, exact)
        )
        assert actual <= exact_count
    assert bounded.usage()[0]["evicted"]
    for row in exact.summary():
        [actual] = bounded.transform_one({"card": row["category"]}).values()
        assert row["count"] - actual <= bounded.usage()[0]["max_error"]


def test_frequent_category_has_bounded_state_size():
    encoder, sizes = make_encoder("window"), []
    for t in range(3000):
        encoder.learn_one({"card": 1, "amount": t, "t": t}, 0)
        sizes += [len(se.dumps(encoder))] if t in (500, 2999) else []
    assert sizes[1] < 1.2 * sizes[0]
