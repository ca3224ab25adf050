"""An epoch time in any unit equals its datetime, through every interface."""

import datetime as dt

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import streamenc as se
from streamenc.core.times import to_epoch_seconds

EPOCH = dt.datetime(1970, 1, 1)
MILLISECONDS = [1_717_243_200_000 + 61_007 * index for index in range(60)]
DATETIMES = [EPOCH + dt.timedelta(milliseconds=number) for number in MILLISECONDS]
FACTORS = [1, 10**3, 10**6]


def make_encoder():
    return se.TargetEncoder("a", half_life="10m", time="t")


@pytest.mark.parametrize("factor", FACTORS)
@pytest.mark.parametrize("convert", [int, float, str])
def test_scalar_equals_datetime(factor, convert):
    for number in *MILLISECONDS, -300_000_000_001, 40_000_000_001, 4_000_000_000_001:
        assert to_epoch_seconds(convert(number * factor)) == number / 1000


@pytest.mark.parametrize("factor", FACTORS)
@pytest.mark.parametrize("make_frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_frame_equals_datetime_records(factor, make_frame):
    times, labels = [number * factor for number in MILLISECONDS], [0, 1, 1] * 20
    times[7] = MILLISECONDS[7] * 1000  # units may be mixed
    frame = make_frame({"a": ["x"] * 60, "t": times})
    batched, looped = make_encoder(), make_encoder()
    batched.learn_many(frame, labels)
    for time, y in zip(DATETIMES, labels, strict=True):
        looped.learn_one({"a": "x", "t": time}, y)
    assert se.dumps(batched) == se.dumps(looped)
    assert pa.table(frame)["t"].to_pylist() == times


@pytest.mark.parametrize("factor", FACTORS)
def test_replay_equals_datetimes(factor):
    def replay_history(times):
        frame = pl.DataFrame({"a": ["x"] * 58, "t": times[:-2], "known": times[2:]})
        joiner = se.LabelJoiner(make_encoder(), timeout="5m")
        return joiner.replay(frame, [0, 1] * 29, at="t", label_at="known")["a:mean"].to_list()

    assert replay_history([number * factor for number in MILLISECONDS]) == replay_history(DATETIMES)


def test_datetime_column_out_of_range_is_not_scaled():
    frame = pl.DataFrame({"a": ["x"], "t": [dt.datetime(9999, 12, 31)]})
    with pytest.raises(se.InputError, match="outside"):
        make_encoder().learn_many(frame, [1])
    with pytest.raises(se.InputError, match="outside"):
        se.LabelJoiner(make_encoder(), timeout="5m").replay(frame, [1], at="t")
