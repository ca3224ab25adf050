"""Time numeric binning against categorical fields, and against optbinning if it is installed."""

import importlib.util

import numpy as np
import pandas as pd
import records
import timing
import workloads
lazy from optbinning import BinningProcess

import streamenc as se


def make_amounts(row_count, field_count=10):
    """Return log-normal amounts with two decimals, and labels that depend on every field."""
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(row_count, field_count))
    y = (scores.sum(axis=1) / 3 + rng.logistic(size=row_count) > 1.5).astype(int)
    return pd.DataFrame(np.exp(scores + 4).round(2)).add_prefix("f"), y


def run_benchmarks(data_directory):
    """Weight of evidence for ten numbers."""
    X, y = make_amounts(100_000)
    numbers = list(zip(X.to_dict("records"), y.tolist(), strict=True))
    categories = records.make_record_setup(
        se.WoEEncoder, workloads.make_synthetic_stream(len(y), 10, 1000)
    )
    setup = records.make_record_setup(se.WoEEncoder, numbers)
    yield timing.compare_timings(
        "Per record", setup, {"ten categories": categories}, item_count=len(y)
    )
    if importlib.util.find_spec("optbinning"):
        X, y = make_amounts(1_000_000)
        peer_class = BinningProcess  # resolve the lazy import outside the timed call
        peer = {"optbinning": lambda: lambda: peer_class(list(X)).fit(X, y)}
        yield timing.compare_timings(
            "A million rows", lambda: lambda: se.WoEEncoder().learn_many(X, y), peer, round_count=2
        )


if __name__ == "__main__":
    timing.run_suite(run_benchmarks)
