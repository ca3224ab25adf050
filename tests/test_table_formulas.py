"""Each of `TableEncoder`'s features, against a reference implementation of its formula."""

import datetime as dt
import functools
import math
import random
from collections import defaultdict
from statistics import fmean, pstdev, pvariance

import mmh3
import pytest

import streamenc as se

approx = functools.partial(pytest.approx, rel=1e-9)

MIN_EVIDENCE = 0.07
CLASSES = ["low", "fair", "high"]
QUERY = {"city": "Oslo", "shop": "a"}


def train_encoder(stream, **parameters):
    encoder = se.TableEncoder(**parameters)
    for x, y in stream:
        encoder.learn_one(x, y)
    return encoder


def make_stream(make_label, count=640):
    """Return records labelled by `make_label(x, progress, noise)`, both of which are in [0, 1)."""
    rng = random.Random(0)
    cities, shops = ["Oslo", "Rome", "Lima"], "abc"
    records = [{"city": rng.choice(cities), "shop": rng.choice(shops)} for _ in range(count)]
    return [(x, make_label(x, index / count, rng.random())) for index, x in enumerate(records)]


def make_binary_label(x, progress, noise):
    """Return an event whose probability is higher in Oslo, lower in shop a, and rises over time."""
    return int(noise < 0.25 + 0.3 * (x["city"] == "Oslo") - 0.2 * (x["shop"] == "a") + progress / 3)


def make_numeric_label(x, progress, noise):
    return 50 + 30 * (x["city"] == "Oslo") - 20 * (x["shop"] == "a") + 25 * progress + 40 * noise


def make_class_label(x, progress, noise):
    return CLASSES[int(1.9 * noise + (x["city"] == "Oslo" and x["shop"] != "b"))]


def make_rare_interaction_label(x, progress, noise):
    return int(noise < (0.13 if x == QUERY else 0.01))


def make_numeric_interaction_label(x, progress, noise):
    return 10 * noise + 3 * (x == QUERY)


def logit(rate):
    return math.log(rate / (1 - rate))


def compute_evidence(stream, category, m, half_life=math.inf):
    """Return the m-estimate of the records that match `category`, minus the prior.

    The unit is log-odds for binary labels, and standard deviations for others.
    """
    labels, weights = [y for _, y in stream], compute_decay_weights(stream, half_life)
    prior = fmean(labels, weights)
    matching = [
        (y, w) for (x, y), w in zip(stream, weights, strict=True) if matches_category(x, category)
    ]
    estimate = (sum(y * w for y, w in matching) + m * prior) / (sum(w for _, w in matching) + m)
    if set(labels) <= {0, 1}:
        return logit(estimate) - logit(prior)
    return (estimate - prior) / math.sqrt(fmean([(y - prior) ** 2 for y in labels], weights))


def matches_category(x, category):
    return category.items() <= x.items()


def compute_decay_weights(stream, half_life):
    return [0.5 ** (age / half_life) for age in reversed(range(len(stream)))]


def binarize_labels(stream, name):
    return [(x, int(y == name)) for x, y in stream]


def compute_explained_variance(stream, pair=("city", "shop")):
    """Return the pair's intraclass correlation, shrunk by a pseudo-count of 50 records."""
    groups = defaultdict(list)
    for x, y in stream:
        groups[x[pair[0]], x[pair[1]]].append(y)
    labels, degrees_of_freedom = [y for _, y in stream], len(groups) - 1
    between = sum(len(group) * (fmean(group) - fmean(labels)) ** 2 for group in groups.values())
    effective_size = (
        len(labels)
        - sum(len(group) ** 2 for group in groups.values()) / len(labels)
        - degrees_of_freedom
    )
    return (between / pvariance(labels) - degrees_of_freedom) / (effective_size + 50)


def hash_levels(value, *levels, bits=18):
    return {f"level{abs(mmh3.hash(level)) % 2**bits}": value for level in levels}


def select_levels(features):
    return {name: value for name, value in features.items() if name.startswith("level")}


def compute_z_score(value, earlier):
    return 3 * math.tanh((value - fmean(earlier)) / pstdev(earlier) / 3)


parametrize_label = pytest.mark.parametrize("make_label", [make_binary_label, make_numeric_label])


@parametrize_label
def test_evidence_is_smoothed_by_thirty_records(make_label):
    stream = make_stream(make_label)
    features = train_encoder(stream).transform_one(QUERY)
    assert features["city:evidence"] == approx(compute_evidence(stream, {"city": "Oslo"}, 30))
    assert features["shop:evidence"] == approx(compute_evidence(stream, {"shop": "a"}, 30))
    assert features["shop:evidence"] < 0 < features["city:evidence"]


@parametrize_label
def test_recent_evidence_halves_every_hundred_records_and_is_smoothed_by_five(make_label):
    stream = make_stream(make_label)
    expected = compute_evidence(stream, {"city": "Oslo"}, 5, half_life=100)
    assert train_encoder(stream).transform_one(QUERY)["city:recent"] == approx(expected)


@parametrize_label
def test_overall_is_the_mean_of_the_fields_evidence_smoothed_by_two(make_label):
    stream = make_stream(make_label)
    expected = fmean(
        [compute_evidence(stream, {"city": "Oslo"}, 2), compute_evidence(stream, {"shop": "b"}, 2)]
    )
    features = train_encoder(stream).transform_one({"city": "Oslo", "shop": "b"})
    assert features["all:overall"] == approx(expected)
    assert expected > 0


@parametrize_label
def test_trend_is_twice_the_standardized_label_drift(make_label):
    stream = make_stream(make_label)
    labels = [y for _, y in stream]
    shift = (fmean(labels, compute_decay_weights(stream, 100)) - fmean(labels)) / pstdev(labels)
    assert train_encoder(stream).transform_one(QUERY)["all:trend"] == approx(2 * shift)
    assert shift > 0


@pytest.mark.parametrize("count", [0, 1, 8, 99, 100, 150])
def test_novelty_reaches_zero_at_100_records(count):
    encoder = train_encoder([({"city": "Rome"}, 1)] + [({"city": "Oslo"}, 0)] * count)
    expected = approx(0.7 * ((1 + count) ** -0.5 - 101**-0.5)) if count < 100 else None
    assert encoder.transform_one({"city": "Oslo"}).get("city:novelty") == expected


def test_omits_evidence_below_threshold():
    emitted = set()
    for events in range(44, 57):
        stream = [({"city": "Oslo"}, int(n < events)) for n in range(100)]
        stream += [({"city": "Rome"}, int(n >= events)) for n in range(100)]
        expected = compute_evidence(stream, {"city": "Oslo"}, 30)
        actual = train_encoder(stream).transform_one({"city": "Oslo"}).get("city:evidence")
        assert actual == (approx(expected) if abs(expected) >= MIN_EVIDENCE else None)
        emitted.add(actual is not None)
    assert emitted == {False, True}


def test_an_unseen_category_has_only_novelty_and_a_level():
    features = train_encoder(make_stream(make_binary_label)).transform_one(
        {"city": "Quito", "shop": "z"}
    )
    assert features.keys() - select_levels(features).keys() == {
        "city:novelty",
        "shop:novelty",
        "all:overall",
        "all:trend",
    }
    assert features["all:overall"] == approx(0)


def test_interaction_score_increases_with_event_rarity():
    stream = make_stream(make_rare_interaction_label, 1280)
    rarity = math.sqrt(pvariance([y for _, y in stream]) / 0.055)
    score = compute_explained_variance(stream) / (0.3 * rarity)
    assert rarity < 0.8
    assert 0.1 < score < 1
    expected = 0.5 * score * compute_evidence(stream, QUERY, 0.5)
    assert train_encoder(stream).transform_one(QUERY)["city+shop:cross"] == approx(expected)


def test_interaction_score_follows_explained_variance_of_numeric_labels():
    stream = make_stream(make_numeric_interaction_label)
    score = compute_explained_variance(stream) / 0.3
    assert 0.1 < score < 1
    expected = 0.5 * score * compute_evidence(stream, QUERY, 0.5)
    assert train_encoder(stream).transform_one(QUERY)["city+shop:cross"] == approx(expected)


def test_interaction_score_is_at_most_one():
    stream = make_stream(make_numeric_label)
    assert compute_explained_variance(stream) > 0.3
    expected = 0.5 * compute_evidence(stream, QUERY, 0.5)
    assert train_encoder(stream).transform_one(QUERY)["city+shop:cross"] == approx(expected)


def test_interactions_are_scored_every_64_records():
    stream = make_stream(make_numeric_interaction_label, 640 + 63)
    expected = (
        0.5 * compute_explained_variance(stream[:640]) / 0.3 * compute_evidence(stream, QUERY, 0.5)
    )
    assert train_encoder(stream).transform_one(QUERY)["city+shop:cross"] == approx(expected)
    assert "city+shop:cross" not in train_encoder(
        make_stream(make_numeric_label, 63)
    ).transform_one(QUERY)


def test_omits_interaction_below_minimum_score():
    rare = {"city": "Oslo", "shop": "z"}
    stream = make_stream(lambda x, progress, noise: 10 * noise, 636) + [(rare, 10.5)] * 4
    score = compute_explained_variance(stream) / 0.3
    assert score < 0.1
    assert score * compute_evidence(stream, rare, 0.5) > MIN_EVIDENCE
    assert "city+shop:cross" not in train_encoder(stream).transform_one(rare)


@pytest.mark.parametrize("shared_shops", [0, 1, 2])
def test_full_score_needs_30_percent_more_cardinality_than_either_field(shared_shops):
    pairs = [("Oslo", shop) for shop in "abcde"] + [("Rome", shop) for shop in "fghij"]
    pairs += [("Rome", shop) for shop in "bc"[:shared_shops]]
    rng = random.Random(0)
    records = [dict(zip(QUERY, rng.choice(pairs), strict=True)) for _ in range(640)]
    stream = [(x, make_numeric_interaction_label(x, 0, rng.random() / 2)) for x in records]
    score = compute_explained_variance(stream) / 0.3 * (shared_shops / 10) / 0.3
    actual = train_encoder(stream).transform_one(QUERY).get("city+shop:cross", 0)
    assert actual == approx(0.5 * score * compute_evidence(stream, QUERY, 0.5))


def test_ranking_selects_three_interactions_per_two_fields():
    rng = random.Random(0)
    records = [{name: rng.choice("xy") for name in "abcde"} for _ in range(1024)]
    informative = {"ab", "ac", "ad", "ae", "bc", "bd", "be", "cd"}
    stream = [(x, sum(x[a] == x[b] for a, b in informative)) for x in records]

    def get_interactions(count):
        features = train_encoder(stream[:count]).transform_one(dict.fromkeys("abcde", "x"))
        return {name[0] + name[2] for name in features if name.endswith(":cross")}

    assert get_interactions(960) == informative
    assert get_interactions(1024) == informative - {
        min(informative, key=lambda pair: compute_explained_variance(stream, pair))
    }


def test_classes_have_one_vs_rest_evidence_and_no_recent_features():
    stream = make_stream(make_class_label)
    features = train_encoder(stream, classes=CLASSES).transform_one(QUERY)
    for name in "low", "high":
        events = binarize_labels(stream, name)
        assert features[f"city:evidence:{name}"] == approx(
            compute_evidence(events, {"city": "Oslo"}, 30)
        )
        field_evidence = [
            compute_evidence(events, {field: value}, 2) for field, value in QUERY.items()
        ]
        assert features[f"all:overall:{name}"] == approx(fmean(field_evidence))
    assert not [name for name in features if ":recent" in name or ":trend" in name]


def test_positive_label_is_equivalent_to_binary_labels():
    stream = make_stream(make_binary_label)
    named = train_encoder([(x, ["good", "bad"][y]) for x, y in stream], positive="bad")
    assert named.transform_one(QUERY) == approx(train_encoder(stream).transform_one(QUERY))


@pytest.mark.parametrize("bits", [6, 18])
def test_a_category_sets_the_slot_of_its_hash(bits):
    features = se.TableEncoder(bits=bits).transform_one(QUERY)
    assert select_levels(features) == approx(hash_levels(0.6, "city=Oslo", "shop=a", bits=bits))


AGES = [20, 31, 35, 44, 58, 62]


def encode_age(age):
    encoder = train_encoder(
        [({"age": learned_age}, learned_age % 2) for learned_age in AGES], numeric=["age"]
    )
    return encoder.transform_one({"age": age})


@pytest.mark.parametrize("age", [-500, 18, 42, 70, 10**9])
def test_number_is_a_soft_clipped_z_score(age):
    assert encode_age(age)["age:number"] == approx(compute_z_score(age, AGES))


@pytest.mark.parametrize(
    ("age", "magnitude"),
    [(0, "0"), (0.3, "+-4"), (1, "+0"), (1.5, "+1"), (45, "+10"), (46, "+11"), (-46, "-11")],
)
def test_a_number_has_a_level_per_factor_of_root_two_and_per_third_of_its_score(age, magnitude):
    band = round(3 * compute_z_score(age, AGES))
    assert select_levels(encode_age(age)) == approx(
        hash_levels(0.6, f"age={magnitude}", f"age:band={band}")
    )


def test_a_missing_number_has_a_level_and_no_score():
    features = encode_age(None)
    assert select_levels(features) == approx(hash_levels(0.6, "age="))
    assert "age:number" not in features


@pytest.mark.parametrize(
    ("text", "month", "weekday", "hour"),
    [("2024-03-04T09:30", "2024-03", 0, 9), ("2023-12-31T23:59+05:00", "2023-12", 6, 23)],
)
def test_date_has_z_score_and_levels_in_local_time(text, month, weekday, hour):
    def count_days(text):
        local_time = dt.datetime.fromisoformat(text).replace(tzinfo=None)
        return (local_time - dt.datetime(2024, 1, 1)) / dt.timedelta(days=1)

    earlier = ["2024-01-10T08:00", "2024-02-01T12:00", "2024-02-20T17:00"]
    features = train_encoder([({"at": at}, 0) for at in earlier], dates=["at"]).transform_one(
        {"at": text}
    )
    score = compute_z_score(count_days(text), list(map(count_days, earlier)))
    levels = f"at={month}", f"at:weekday={weekday}", f"at:hour={hour}"
    assert features["at:number"] == approx(score)
    assert select_levels(features) == approx(
        hash_levels(0.6, *levels, f"at:band={round(3 * score)}")
    )


def test_word_slots_have_l2_norm_two():
    features = se.TableEncoder(texts=["note"]).transform_one({"note": "Late gift card"})
    words = [f"note:words={word}" for word in ("late", "gift", "card")]
    assert select_levels(features) == approx(hash_levels(2 / math.sqrt(3), *words))


def test_a_texts_evidence_is_the_mean_of_its_words():
    stream = [({"word": x["city"].lower()}, y) for x, y in make_stream(make_binary_label)]
    encoder = train_encoder([({"note": x["word"]}, y) for x, y in stream], texts=["note"])
    expected = fmean(
        compute_evidence(stream, {"word": word}, 30) for word in ("oslo", "rome", "quito")
    )
    features = encoder.transform_one({"note": "Oslo Rome Quito"})
    assert features["note:words:evidence"] == approx(expected)


def test_scales_features_down_above_six_derived_fields():
    # Constant fields add levels and nothing else. The number has two levels, and the text one.
    extra = {"p": "x", "q": "x", "r": "x", "s": "x", "note": "gift"}
    stream = [
        (x | extra | {"age": AGES[n % 6]}, y)
        for n, (x, y) in enumerate(make_stream(make_numeric_label))
    ]
    encoder = train_encoder(stream, numeric=["age"], texts=["note"])
    features = encoder.transform_one(QUERY | extra | {"age": 700, "s": "new"})
    scale, oslo = 6 / 9, {"city": "Oslo"}
    score = compute_z_score(700, [x["age"] for x, _ in stream])
    expected = {
        "city:evidence": scale * compute_evidence(stream, oslo, 30),
        "city:recent": scale * compute_evidence(stream, oslo, 5, half_life=100),
        "city+shop:cross": scale * 0.5 * compute_evidence(stream, QUERY, 0.5),
        "s:novelty": scale * 0.7 * (1 - 101**-0.5),
        "age:number": math.sqrt(scale) * score,
        "all:overall": (
            compute_evidence(stream, oslo, 2) + compute_evidence(stream, {"shop": "a"}, 2)
        )
        / 9,
        **hash_levels(math.sqrt(scale) * 0.6, "city=Oslo"),
        **hash_levels(math.sqrt(scale) * 2, "note:words=gift"),
    }
    assert {name: features[name] for name in expected} == approx(expected)
