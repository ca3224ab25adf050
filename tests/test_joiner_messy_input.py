"""`LabelJoiner` with short windows, reused ids, dates, extra columns and too many events."""

import datetime as dt
import pickle
import random

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import compose, feature_extraction, preprocessing, stats

import streamenc as se
from streamenc.state import files

pytestmark = pytest.mark.filterwarnings("ignore::streamenc.StreamWarning")

DAY = 86_400


def make_mean(**options):
    return se.TargetEncoder("ad", smoothing=0, **options)


@pytest.mark.parametrize("window", ["1d", ["30d", DAY], dt.timedelta(1)])
@pytest.mark.parametrize("timeout", ["1d", "7d"])
def test_rejects_supervised_window_within_the_timeout(window, timeout):
    encoder = se.CountEncoder("ad") + se.WoEEncoder("ad", window=window, time="t")
    with pytest.raises(ValueError, match=f"WoEEncoder has window='1d'.* timeout='{timeout}'"):
        se.LabelJoiner(encoder | compose.Prefixer("p"), timeout)
    se.LabelJoiner(encoder, timeout, eager=True)
    se.LabelJoiner(encoder, "23h")
    se.LabelJoiner(se.CountEncoder("ad", window=window, time="t") + make_mean(window=5), timeout)


def test_stored_joiner_with_a_short_window_still_opens():
    document = se.LabelJoiner(make_mean(window="1d", time="t"), "1h").as_data()
    document["settings"]["timeout"] = 7.0 * DAY
    joiner = se.loads(files.pack_document(document))
    assert pickle.loads(pickle.dumps(joiner)).timeout == 7 * DAY


@pytest.mark.parametrize("eager", [False, True])
@pytest.mark.parametrize("label_time", [None, 50])
@pytest.mark.parametrize("y", [0, 1])
def test_live_label_supersedes_a_replayed_one(y, label_time, eager):
    joiner = se.LabelJoiner(make_mean(), 100, eager=eager)
    history = pd.DataFrame({"id": [1, 2], "t": [0, 10], "ad": "a", "label_time": label_time})
    joiner.replay(history, [y, y], at="t", label_at="label_time", id="id")
    joiner.take(1, 50, y=1)
    joiner.take(2, 50, y=1)
    assert [label for _, label in se.loads(se.dumps(joiner)).release(999)] == [1, 1]
    joiner.release(999)
    assert joiner.encoder.transform_one({"ad": "a"}) == {"ad:mean": 1}
    assert joiner.counts == {"labelled": 2, "defaulted": 0, "repeats": 0, "late": 0, "skipped": 0}


@pytest.mark.parametrize(("period", "label_delay"), [(DAY, 0), (DAY, 60), (400 * DAY, 60)])
def test_ids_that_restart_are_new_events(period, label_delay):
    rows = [
        {"id": id, "t": day * period + 100 * id, "ad": "a"} for day in range(3) for id in range(3)
    ]
    live, replayed = (se.LabelJoiner(se.CountEncoder("ad") + make_mean(), "1h") for _ in range(2))
    for x in rows:
        if not label_delay:
            live.take(x["id"], x["t"], y=1)
        live = se.loads(se.dumps(live))
        live.take(x["id"], x["t"], x)
        if label_delay:
            live.take(x["id"], x["t"] + label_delay, y=1)
    history = pd.DataFrame(rows).eval(f"label_time = t + {label_delay}")
    replayed.replay(history, [1] * 9, at="t", label_at="label_time", id="id")
    for joiner in live, replayed:
        joiner.serve(0, rows[0], 0)  # a repeat from the first day
        joiner.release(9 * period)
        assert joiner.encoder.transform_one({"ad": "a"}) == {"ad:count": 9, "ad:mean": 1}
        assert (joiner.counts["labelled"], joiner.counts["late"]) == (9, 0)


TIMES = ["2025-03-01 09:00", "2025-03-01 09:05", "2025-03-01 23:59", "2025-03-02 00:00"]
TIME_COLUMNS = {
    "text": TIMES,
    "text with an offset": [f"{time}-08:00" for time in TIMES],
    "datetime": pd.to_datetime(TIMES),
    "zoned datetime": pd.to_datetime(TIMES).tz_localize("America/Los_Angeles"),
    "epoch": [pd.Timestamp(time).timestamp() for time in TIMES],
}


@pytest.mark.parametrize("make_frame", [pd.DataFrame, lambda d: pl.from_pandas(pd.DataFrame(d))])
@pytest.mark.parametrize("times", TIME_COLUMNS)
@pytest.mark.parametrize("date", ["2025-03-01", dt.date(2025, 3, 1), pd.Timestamp("2025-03-01")])
def test_date_beside_times_of_day_is_known_when_the_day_ends(date, times, make_frame):
    history = make_frame({"t": TIME_COLUMNS[times], "ad": "a", "known": [date, None, None, None]})
    joiner = se.LabelJoiner(make_mean(), "7d", eager=True)
    features = joiner.replay(history, [1, 0, 0, 0], at="t", label_at="known")
    assert list(features["ad:mean"]) == [0, 0, 0, 1 / 3]


@pytest.mark.parametrize("times", TIME_COLUMNS)
@pytest.mark.parametrize("date", ["2025-03-01", dt.date(2025, 3, 1), np.datetime64("2025-03-01")])
def test_replay_one_reads_a_date_as_the_end_of_its_day(date, times):
    joiner = se.LabelJoiner(make_mean(), "7d", eager=True)
    means = [
        joiner.replay_one({"ad": "a"}, y, at=at, label_at=date).features["ad:mean"]
        for y, at in zip([1, 0, 0, 0], TIME_COLUMNS[times], strict=True)
    ]
    assert means == [0, 0, 0, 1 / 3]


@pytest.mark.parametrize("parse", [list, pd.to_datetime])
def test_date_beside_dates_is_unchanged(parse):
    times, label_times = parse(["2025-03-01", "2025-03-02"]), parse(["2025-03-02", None])
    history = pd.DataFrame({"t": times, "ad": "a", "known": label_times})
    joiner = se.LabelJoiner(make_mean(), "7d", eager=True)
    assert list(joiner.replay(history, [1, 0], at="t", label_at="known")["ad:mean"]) == [0, 1]


def add_hour(x):
    return {**x, "hour": x["t"] // 3600}


PIPELINES = {
    "open": (se.CountEncoder, {"amount:count"}),
    "keep_rest": (lambda: se.CountEncoder(["amount"], keep_rest=True), {"amount:count"}),
    "scaler": (preprocessing.StandardScaler, {"amount"}),
    "function": (lambda: add_hour | se.CountEncoder(), {"amount:count", "hour:count"}),
    "later function": (lambda: se.CountEncoder() | add_hour, {"amount:count", "hour"}),
    "select": (lambda: compose.Select("t") | compose.Prefixer("p_"), {"p_t"}),
    "agg": (lambda: feature_extraction.Agg("t", "amount", stats.Max()), {"t_max_by_amount"}),
}


@pytest.mark.parametrize("name", PIPELINES)
def test_take_after_replay_gives_the_same_columns(name):
    make_pipeline, expected_names = PIPELINES[name]
    history = pd.DataFrame({"id": range(6), "t": range(0, 12_000, 2000), "amount": [1, 2] * 3})
    history = history.assign(y=[0, 0, 1] * 2, known=history["t"] + 1)

    def replay_history(row_count):
        joiner, rows = se.LabelJoiner(make_pipeline(), 10), history[:row_count]
        return joiner, joiner.replay(rows, rows["y"], at="t", label_at="known", id="id")

    expected = replay_history(6)[1].to_dict("records")[5]
    joiner, x = pickle.loads(pickle.dumps(replay_history(5)[0])), history.to_dict("records")[5]
    assert joiner.take(x["id"], x["t"], x).features == expected
    assert expected.keys() == expected_names


@pytest.mark.parametrize(
    ("fields", "expected"), [(None, ["ad:mean"]), (["ad", "status"], ["ad:mean", "status:mean"])]
)
def test_column_that_maps_to_the_label_is_not_encoded_unless_named(fields, expected):
    statuses = np.random.default_rng(0).choice(["good", "bad"], 1000)
    history = pd.DataFrame({"t": range(1000), "ad": "a", "status": statuses})
    joiner = se.LabelJoiner(se.TargetEncoder(fields), 10)
    assert list(joiner.replay(history, statuses == "bad", at="t")) == expected
    assert list(joiner.take(1, 1000, {"t": 1000, "ad": "a", "status": "bad"}).features) == expected


@pytest.mark.parametrize("eager", [False, True])
def test_sample_past_max_pending_is_uniform_and_weighted(eager):
    rng, means, sampled_times = random.Random(0), [], []
    encoder = make_mean(window=3000, time="t") + compose.Select("t")
    joiner = se.LabelJoiner(encoder, 2000, max_pending=400, eager=eager)
    for t in range(10_000):
        features, released = joiner.take(t, t, {"ad": "a", "t": t}, int(rng.random() < 0.3))
        means.append(features["ad:mean"])
        sampled_times += [x["t"] for x, _ in released]
        assert len(joiner) <= 400
    assert means[3000:] == pytest.approx([0.3] * 7000, abs=0.1)
    assert np.histogram(sampled_times, 16, (0, 8000))[0] == pytest.approx([100] * 16, rel=0.35)


@pytest.mark.parametrize("eager", [False, True])
def test_weights_keep_the_rate_unbiased_across_a_burst(eager):
    joiner = se.LabelJoiner(make_mean(), 100, max_pending=200, eager=eager)
    times = [*range(0, 1000), *[2000] * 3000, *range(3000, 4000)]
    for index, t in enumerate(times):
        joiner.take(index, t, {"ad": "a"})
        joiner.take(index, t, y=int(t == 2000))
    joiner.release(9999)
    assert joiner.encoder.transform_one({"ad": "a"}) == {"ad:mean": pytest.approx(0.6)}
    assert joiner.counts["skipped"] == 2800
