"""Time decay, eviction, saving, loading and merging."""

import os
import pickle
import tempfile
import warnings
from pathlib import Path

import records
import timing
import workloads

import streamenc as se

CATEGORY_COUNT = 1_000_000


def benchmark_options():
    """Compare each option with the default parameters: a ratio of 0.67 is 1.5 times the cost."""
    stream = workloads.make_synthetic_stream(50_000, 10, 100_000)
    fields = list(stream[0][0])
    stream = [(x | {"time": 1.7e9 + row}, y) for row, (x, y) in enumerate(stream)]
    options = {
        "half_life in records": {"half_life": 1000},
        "half_life in event time": {"half_life": 1000, "time": "time"},
        "max_categories, evicting": {"max_categories": 1000},
        'smoothing="auto"': {"smoothing": "auto"},
    }
    baseline = {
        "default parameters": records.make_record_setup(lambda: se.TargetEncoder(fields), stream)
    }
    for name, option in options.items():
        run = records.make_record_setup(
            lambda option=option: se.TargetEncoder(fields, **option), stream
        )
        yield timing.compare_timings(name, run, baseline, item_count=len(stream), round_count=5)


def benchmark_storage(directory):
    streamenc_encoder, river_encoder = se.TargetEncoder("id"), records.make_target_aggs(["id"])
    for number in range(CATEGORY_COUNT):
        for encoder in streamenc_encoder, river_encoder:
            encoder.learn_one({"id": f"id{number}"}, number % 2)
    state_path, pickle_path = directory / "state", directory / "pickle"

    def dump_pickle():
        with pickle_path.open("wb") as file:
            pickle.dump(river_encoder, file, pickle.HIGHEST_PROTOCOL)
            os.fsync(file.fileno())

    peer = "pickled TargetAgg"
    yield timing.compare_timings(
        "save a million",
        lambda: lambda: streamenc_encoder.save(state_path),
        {peer: lambda: dump_pickle},
    )
    yield timing.compare_timings(
        "load a million",
        lambda: lambda: se.load(state_path),
        {peer: lambda: lambda: pickle.loads(pickle_path.read_bytes())},
        round_count=2,
    )
    sizes = [path.stat().st_size / CATEGORY_COUNT for path in (state_path, pickle_path)]
    yield timing.Result("file size per category", peer, *sizes, "B")

    def merge_dicts():
        merged = {key: list(sums) for key, sums in as_dict.items()}
        for key, (count, total) in as_dict.items():
            sums = merged.setdefault(key, [0.0, 0.0])
            sums[0] += count
            sums[1] += total

    as_dict = {f"id{number}": (1.0, number % 2) for number in range(CATEGORY_COUNT)}
    other = se.load(state_path)
    yield timing.compare_timings(
        "merge a million",
        lambda: lambda: streamenc_encoder.merge(other),
        {"dicts, by hand": lambda: merge_dicts},
    )


def run_benchmarks(data_directory):
    """Endless streams."""
    warnings.simplefilter("ignore", se.StreamWarning)
    yield from benchmark_options()
    with tempfile.TemporaryDirectory() as directory:
        yield from benchmark_storage(Path(directory))


if __name__ == "__main__":
    timing.run_suite(run_benchmarks)
