"""Time windowed aggregates against river and polars."""

import datetime as dt

import numpy as np
import polars as pl
from river import feature_extraction, stats, utils
from timing import compare_timings, run_suite

import streamenc as se

WINDOWS = {"1h": dt.timedelta(hours=1), "1d": dt.timedelta(days=1), "7d": dt.timedelta(days=7)}
RECORD_COUNT = 100_000


def load_payments(data_directory):
    """Return card_fraud.parquet or, without a data directory, synthetic data of its size."""
    if data_directory:
        frame = pl.read_parquet(data_directory / "card_fraud.parquet")
    else:
        rng, row_count = np.random.default_rng(0), 670_000
        times = np.sort(rng.integers(70 * 86_400, size=row_count)) + 1_500_000_000
        amounts = rng.exponential(50, row_count).round(2)
        frame = pl.DataFrame(
            {"card": rng.integers(5000, size=row_count), "amount": amounts, "t": times}
        )
    return frame.select("card", "amount", pl.from_epoch("t"))


def make_encoder(windows=tuple(WINDOWS)):
    retention = {"window": windows, "time": "t"}
    amounts = se.AggregateEncoder("card", on="amount", stats=["sum", "mean"], **retention)
    return se.CountEncoder("card", **retention) + amounts


def make_record_setup(records, *windows):
    def run():
        encoder = make_encoder(*windows)
        for x in records:
            encoder.learn_transform_one(x)

    return lambda: run


def make_river_setup(records):
    # River has no rolling count, so it sums a column of ones.
    records = [x | {"one": 1} for x in records]

    def run():
        measures = [("one", stats.Sum), ("amount", stats.Sum), ("amount", stats.Mean)]
        aggregates = [
            feature_extraction.Agg(on, "card", utils.TimeRolling(stat, period=period))
            for period in WINDOWS.values()
            for on, stat in measures
        ]
        for x in records:
            for aggregate in aggregates:
                aggregate.transform_one(x)
                aggregate.learn_one(x, t=x["t"])

    return lambda: run


def run_polars_query(frame):
    columns = {}
    for window in WINDOWS:
        window_options = {"by": "t", "window_size": window, "closed": "left"}
        columns[f"count_{window}"] = pl.col("one").rolling_sum_by(**window_options).over("card")
        columns[f"sum_{window}"] = pl.col("amount").rolling_sum_by(**window_options).over("card")
        columns[f"mean_{window}"] = pl.col("amount").rolling_mean_by(**window_options).over("card")
    return frame.with_columns(one=1).select(**columns)


def run_benchmarks(data_directory):
    """Count, sum and mean for each card, over windows of an hour, a day and a week."""
    frame = load_payments(data_directory)
    records = frame.head(RECORD_COUNT).to_dicts()

    def make_frame_setup(*windows):
        return lambda: lambda: make_encoder(*windows).learn_transform_many(frame)

    river = {"river Agg, TimeRolling": make_river_setup(records)}
    yield compare_timings("Per record", make_record_setup(records), river, RECORD_COUNT)
    yield compare_timings(
        "As a frame",
        make_frame_setup(),
        {"polars rolling": lambda: lambda: run_polars_query(frame)},
    )
    baseline = "One window, of a day"
    yield compare_timings(
        "Per record",
        make_record_setup(records),
        {baseline: make_record_setup(records, "1d")},
        RECORD_COUNT,
    )
    yield compare_timings("As a frame", make_frame_setup(), {baseline: make_frame_setup("1d")})


if __name__ == "__main__":
    run_suite(run_benchmarks)
