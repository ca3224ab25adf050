"""Detection of rows that are sorted by label, or far from time order."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import streamenc as se
from streamenc.encoders.row_order import is_sorted_by_label

ROW_COUNT = 1200
RNG = np.random.default_rng(0)
IDS = pd.DataFrame({"id": RNG.integers(0, 300, ROW_COUNT).astype(str)})
HALVES = np.arange(ROW_COUNT) >= ROW_COUNT // 2
PAYMENTS = pd.DataFrame(
    {
        "card": RNG.integers(0, 20, 300).astype(str),
        "shop": RNG.integers(0, 5, 300).astype(str),
        "t": 1.7e9 + RNG.exponential(3600, 300).cumsum(),
    }
)
FRAUD = pd.Series(RNG.random(300) < 0.2)
BY_CARD = PAYMENTS.sort_values("card", kind="stable")


def shuffle_fraction(labels, fraction):
    labels, rows = labels.copy(), np.flatnonzero(RNG.random(len(labels)) < fraction)
    labels[rows] = labels[RNG.permutation(rows)]
    return labels


SORTED = {
    "two classes": HALVES,
    "descending": ~HALVES,
    "a rare class": np.arange(ROW_COUNT) >= ROW_COUNT - 15,
    "nearly": shuffle_fraction(HALVES, 0.2),
    "named classes, nearly": shuffle_fraction(np.repeat(["b", "c", "a"], ROW_COUNT // 3), 0.1),
    "two sorted files": np.tile(HALVES, 2),
    "amounts": np.sort(RNG.lognormal(size=ROW_COUNT)),
    "descending amounts, nearly": shuffle_fraction(-np.sort(RNG.lognormal(size=ROW_COUNT)), 0.1),
    "many rows": np.arange(100_000) > 99_000,
}
UNSORTED = {
    "random": RNG.random(ROW_COUNT) < 0.3,
    "constant": np.zeros(ROW_COUNT),
    "none": [],
    "two late events": np.arange(ROW_COUNT) >= ROW_COUNT - 2,
    "bursts": np.repeat(RNG.random(60) < 0.3, 50),
    "a drifting rate": RNG.random(ROW_COUNT) < np.linspace(0.1, 0.7, ROW_COUNT),
    "a late rise": RNG.random(20_000) < np.repeat([0.001, 0.05], [16_000, 4000]),
    "a random walk": RNG.normal(size=ROW_COUNT).cumsum(),
    "a smooth cycle": np.sin(np.arange(ROW_COUNT) / 100),
    "periodic bursts": np.arange(ROW_COUNT) % 30 < 15,
    "a noisy trend": np.arange(ROW_COUNT) + RNG.normal(0, 50, ROW_COUNT),
    "many classes": RNG.integers(0, 500, ROW_COUNT).astype(str).astype(object) + "x",
}


@pytest.mark.parametrize("name", SORTED | UNSORTED)
def test_distinguishes_sorted_labels_from_real_streams(name):
    assert is_sorted_by_label((SORTED | UNSORTED)[name]) == (name in SORTED)


def test_encoder_rejects_sorted_labels_and_learns_nothing():
    encoder = se.CountEncoder() + se.WoEEncoder()
    with pytest.raises(se.InputError, match="sorted by label"):
        encoder.learn_transform_many(IDS, HALVES)
    with pytest.raises(se.InputError, match="sorted by label"):
        encoder.encode_matrix(IDS, HALVES, order=np.arange(ROW_COUNT))
    assert encoder.summary() == []
    assert len(encoder.learn_transform_many(IDS, HALVES, check_order=False)) == ROW_COUNT
    with pytest.raises(se.InputError, match="sorted by label"):
        encoder.learn_transform_many(IDS, HALVES)
    assert len(se.CountEncoder().learn_transform_many(IDS, HALVES)) == ROW_COUNT


@pytest.mark.parametrize("retention", [{"half_life": "1d"}, {"window": "1d"}])
def test_counts_of_a_frame_sorted_by_key_equal_those_in_time_order(retention):
    encoder = se.CountEncoder("card", time="t", **retention)
    actual = encoder.clone().learn_transform_many(BY_CARD).sort_index()
    pd.testing.assert_frame_equal(actual, encoder.learn_transform_many(PAYMENTS))


@pytest.mark.parametrize("make_frame", [pd.DataFrame, pl.from_pandas, pa.table])
@pytest.mark.parametrize(
    ("encoder_type", "fields"),
    [(se.WoEEncoder, "card"), (se.FrequencyEncoder, "card"), (se.CountEncoder, None)],
)
def test_rejects_an_order_that_would_change_the_result(encoder_type, fields, make_frame):
    encoder, labels = encoder_type(fields, half_life="1d", time="t"), FRAUD[BY_CARD.index]
    frame = make_frame(BY_CARD.assign(t=pd.to_datetime(BY_CARD["t"], unit="s")))
    with pytest.raises(se.InputError, match="sort them by 't'"):
        encoder.learn_transform_many(frame, labels)
    assert len(encoder.learn_transform_many(frame, labels, check_order=False)) == len(frame)


def test_late_and_outlying_times_match_the_record_loop():
    late = PAYMENTS.assign(t=PAYMENTS["t"] - RNG.exponential(20_000, 300))
    late.loc[[0, 50, 200], "t"] += [3e7, -3e7, 3e8]
    encoder = se.TargetEncoder("card", half_life="1d", time="t")
    actual = encoder.clone().learn_transform_many(late, FRAUD).to_dict("records")
    assert actual == list(
        map(encoder.learn_transform_one, late.to_dict("records"), FRAUD, strict=True)
    )
