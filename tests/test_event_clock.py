"""The event-time clock under outlier timestamps, real gaps and out-of-order records."""

import random

import pandas as pd
import pytest

import streamenc as se

HOUR, DAY, START = 3600, 86_400, 1.7e9
TIME_ERRORS = {"hour": HOUR, "day": DAY, "month": 30 * DAY, "years": 3000 * DAY}
STATS = ["sum", "mean", "std", "distinct", "idle"]
# The number of records that outvote a time close enough to be ordinary disorder.
OUTVOTE_RECORD_COUNT = 8

each_policy = pytest.mark.parametrize("policy", ["window", "half_life"])


def make_encoder(policy, lengths=("1h", "7d")):
    parameters = {policy: list(lengths), "time": "t"}
    return (
        se.CountEncoder("card", **parameters)
        + se.TargetEncoder("card", **parameters)
        + se.AggregateEncoder("card", on="amount", stats=STATS, **parameters)
    )


def make_stream(size=120, step=10, seed=0, card_count=3):
    rng = random.Random(seed)
    return [
        {"card": rng.randrange(card_count), "amount": rng.randrange(9), "t": START + step * row}
        for row in range(size)
    ]


def encode_stream(encoder, stream):
    return [encoder.learn_transform_one(x, x["amount"] % 2) for x in stream]


def shift_time(x, seconds, **changes):
    return x | {"t": x["t"] + seconds} | changes


def approx_rows(rows):
    return [pytest.approx(row, abs=1e-8) for row in rows]


@each_policy
@pytest.mark.parametrize("error", TIME_ERRORS)
@pytest.mark.parametrize("position", [0, 1, 2, 10, 70, 119])
@pytest.mark.parametrize("card", [0, "other"])
def test_future_outlier_does_not_affect_other_records(policy, error, position, card):
    stream, encoder = make_stream(), make_encoder(policy)
    encode_stream(
        encoder, [*stream[:position], shift_time(stream[position], TIME_ERRORS[error], card=card)]
    )
    # At the start, a tied vote cannot distinguish an outlier from a read of the past.
    skip_count = OUTVOTE_RECORD_COUNT if TIME_ERRORS[error] <= DAY else position < 2
    actual, expected = (
        encode_stream(encoder, stream[position:]),
        encode_stream(make_encoder(policy), stream)[position:],
    )
    assert actual[skip_count:] == approx_rows(expected[skip_count:])


@each_policy
@pytest.mark.parametrize("error", ["month", "years"])
@pytest.mark.parametrize("position", [0, 1, 2, 10, 70, 119])
@pytest.mark.parametrize("card", [0, "other"])
def test_past_outlier_expires(policy, error, position, card):
    stream = make_stream()
    encoder, clean = make_encoder(policy, ["1h", "12h"]), make_encoder(policy, ["1h", "12h"])
    encode_stream(
        encoder, [*stream[:position], shift_time(stream[position], -TIME_ERRORS[error], card=card)]
    )
    encode_stream(clean, stream[:position])
    actual, expected = (
        encode_stream(encoder, stream[position:]),
        encode_stream(clean, stream[position:]),
    )
    # Until every card has appeared, the outlier may be a card's only record.
    skip_count = max(10 - position, 0)
    assert actual[skip_count:] == approx_rows(expected[skip_count:])
    assert encoder.transform_one({"card": 9}) == pytest.approx(clean.transform_one({"card": 9}))


@each_policy
@pytest.mark.parametrize("error", ["hour", "day"])
@pytest.mark.parametrize("position", [0, 1, 70, 119])
def test_slightly_old_timestamp_is_late_record(policy, error, position):
    stream = make_stream()
    late = shift_time(stream[position], -TIME_ERRORS[error])
    encoder, in_order = make_encoder(policy), make_encoder(policy)
    encode_stream(encoder, [*stream[:position], late, *stream[position:]])
    encode_stream(in_order, [late, *stream])
    for card in 0, 1, 2, "unseen":
        x = {"card": card}
        assert encoder.transform_one(x) == pytest.approx(in_order.transform_one(x))


@each_policy
@pytest.mark.parametrize("is_one_year", [True, False])
def test_scattered_outliers_do_not_affect_other_records(policy, is_one_year):
    stream, encoder, rng, actual = make_stream(900), make_encoder(policy), random.Random(0), []
    for row, x in enumerate(stream):
        if row % 10 == 5:
            encode_stream(
                encoder, [shift_time(x, DAY * (365 if is_one_year else rng.randrange(30, 9000)))]
            )
        actual += encode_stream(encoder, [x])
    assert actual == approx_rows(encode_stream(make_encoder(policy), stream))


@each_policy
@pytest.mark.parametrize("position", [0, 70])
@pytest.mark.parametrize("length", [2, 5, 15])
def test_short_outlier_burst_is_outvoted(policy, position, length):
    stream, encoder = make_stream(), make_encoder(policy)
    encode_stream(encoder, stream[:position] + [shift_time(x, 365 * DAY) for x in stream[:length]])
    actual, expected = (
        encode_stream(encoder, stream[position:]),
        encode_stream(make_encoder(policy), stream)[position:],
    )
    assert actual[length:] == approx_rows(expected[length:])


def test_mean_ignores_record_one_year_ahead():
    encoder = se.TargetEncoder("a", half_life="7d", time="t")
    encoder.learn_one({"a": 1, "t": START + 365 * DAY}, 0)
    frame = pd.DataFrame({"a": 1, "t": [START + 60 * row for row in range(10_000)]})
    encoder.learn_many(frame, [row % 100 > 0 for row in range(10_000)])
    assert encoder.transform_one({"a": 1}) == {"a:mean": pytest.approx(0.99, abs=1e-3)}


@each_policy
def test_latest_time_is_accepted_until_contradicted(policy):
    stream, encoder = make_stream(), make_encoder(policy)
    encode_stream(encoder, stream)
    before = encoder.transform_one(stream[-1])
    encode_stream(encoder, [shift_time(stream[-1], 365 * DAY)])
    assert encoder.spec.latest_time == stream[-1]["t"] + 365 * DAY
    assert encoder.transform_one(stream[-1]) == before
    encode_stream(encoder, stream[-1:])
    assert encoder.spec.latest_time == stream[-1]["t"]


def compute_expected_counts(stream, policy, length):
    """Return each record's count of earlier records of its card. No age is at a window edge."""
    earlier, actual = {}, []
    for x in stream:
        ages = [x["t"] - t for t in earlier.setdefault(x["card"], [])]
        actual.append(
            sum(age < length if policy == "window" else 2 ** (-age / length) for age in ages)
        )
        earlier[x["card"]].append(x["t"])
    return actual


@each_policy
@pytest.mark.parametrize("run_length", [1, 3, 20, 100])
def test_long_real_gaps_give_exact_counts(policy, run_length):
    stream = [
        shift_time(x, row // run_length * 200 * DAY) for row, x in enumerate(make_stream(300))
    ]
    encoder = se.CountEncoder("card", time="t", **{policy: "1d"})
    for x, expected in zip(stream, compute_expected_counts(stream, policy, DAY), strict=True):
        assert encoder.learn_transform_one(x) == pytest.approx({"card:count": expected})
        assert encoder.transform_one({"card": x["card"]})["card:count"] == pytest.approx(
            expected + 1
        )


@each_policy
def test_late_records_after_gap_do_not_rewind_clock(policy):
    stream, encoder = make_stream(), make_encoder(policy)
    encode_stream(encoder, stream)
    for row, x in enumerate(stream):
        encode_stream(encoder, [shift_time(x, 200 * DAY)] + [x] * (row % 3 == 2))
        assert encoder.spec.latest_time == x["t"] + 200 * DAY


@each_policy
@pytest.mark.parametrize("step", [1, HOUR, DAY, 40 * DAY])
@pytest.mark.parametrize("card_count", [2, 30, 150])
def test_key_sorted_frame_equals_time_sorted(policy, step, card_count):
    stream = make_stream(300, step, card_count=card_count)
    frame, encoder = (
        pd.DataFrame(stream),
        se.CountEncoder("card", time="t", **{policy: 15.5 * step}),
    )
    by_card = encoder.learn_transform_many(frame.sort_values(["card", "t"])).sort_index()
    assert by_card["card:count"].tolist() == pytest.approx(
        compute_expected_counts(stream, policy, 15.5 * step)
    )


@each_policy
@pytest.mark.parametrize("step", [1, HOUR, DAY, 4 * DAY, 20 * DAY])
@pytest.mark.parametrize("gap", [0, 200 * DAY])
@pytest.mark.parametrize("seed", range(2))
def test_shuffled_frame_is_read_as_of_latest_time(policy, step, gap, seed):
    stream = [shift_time(x, gap * (row >= 500)) for row, x in enumerate(make_stream(1000, step))]
    frame = pd.DataFrame(stream)
    encoders = [make_encoder(policy, [16 * step, 300 * step]) for _ in range(2)]
    for encoder, rows in zip(
        encoders, [frame, frame.sample(frac=1, random_state=seed)], strict=True
    ):
        encoder.learn_many(rows, rows["amount"] % 2)
    for card in 0, 1, "unseen":
        expected, actual = (encoder.transform_one({"card": card}) for encoder in encoders)
        assert actual == pytest.approx(expected, abs=1e-6)


def test_category_decays_by_its_records_and_read_time_only():
    encoder = se.CountEncoder("card", half_life="1d", time="t")
    for card, day in ("a", 0), ("a", 1), ("b", 3):
        encoder.learn_one({"card": card, "t": START + day * DAY})
    times = [START, START + DAY, START + 2 * DAY, None]
    actual = [encoder.transform_one({"card": "a", "t": t})["card:count"] for t in times]
    assert actual == [1.5, 1.5, 0.75, 0.375]
