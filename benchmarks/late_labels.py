"""Time `LabelJoiner`: `replay` against encoding with no delay, serving, and saving.

Usage: python benchmarks/late_labels.py DATA_DIRECTORY, which holds card_fraud.parquet.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import polars as pl

import streamenc as se

PENDING_EVENT_COUNT = 1_000_000
ENCODERS: dict[str, Callable[[], se.Encoder]] = {
    "windows and rates": lambda: (
        se.CountEncoder(["card", "terminal"], window=["1h", "1d", "7d"], time="t")
        + se.WoEEncoder(["card", "terminal"], half_life=["1d", "30d"], time="t")
    ),
    "decayed rates": lambda: se.TargetEncoder(["card", "terminal"], half_life="7d", time="t"),
    "plain rates": lambda: se.WoEEncoder(["card", "terminal"]),
}


def measure_cpu_seconds(function: Callable[[], object], run_count: int = 3) -> float:
    """Return the minimum CPU time of `run_count` calls."""
    times = []
    for _ in range(run_count):
        start = time.process_time()
        function()
        times.append(time.process_time() - start)
    return min(times)


def time_replay(name: str, payments: pl.DataFrame) -> None:
    make_encoder, y = ENCODERS[name], payments["fraud"]

    def run_replay(eager: bool) -> None:
        joiner = se.LabelJoiner(make_encoder(), "7d", eager=eager)
        joiner.replay(payments, y, at="t", label_at="reported", id="id")

    baseline = measure_cpu_seconds(lambda: make_encoder().learn_transform_many(payments, y))
    deferred, eager = (
        measure_cpu_seconds(lambda: run_replay(False)),
        measure_cpu_seconds(lambda: run_replay(True)),
    )
    print(
        f"{name}: {baseline:.2f} s with no delay; replay takes {deferred / baseline:.1f}x that, ",
        end="",
    )
    print(f"or {eager / baseline:.1f}x if eager")


def time_pending_events(payments: pl.DataFrame) -> None:
    joiner = se.LabelJoiner(ENCODERS["windows and rates"](), "365d", eager=True)
    records = payments.select("t", "card", "terminal", "amount").to_dicts()

    def serve_events() -> None:
        for number in range(PENDING_EVENT_COUNT):
            x = records[number * len(records) // PENDING_EVENT_COUNT]
            joiner.take(number, x["t"], x)

    print(
        f"take: {PENDING_EVENT_COUNT / measure_cpu_seconds(serve_events, 1):,.0f} events a second"
    )
    saved = se.dumps(joiner)
    save_seconds, load_seconds = (
        measure_cpu_seconds(lambda: se.dumps(joiner)),
        measure_cpu_seconds(lambda: se.loads(saved), 1),
    )
    print(f"{len(joiner):,} pending events are {len(saved) / 1e6:.0f} MB, ", end="")
    print(f"saved in {save_seconds:.1f} s and loaded in {load_seconds:.1f} s")


if __name__ == "__main__" and len(sys.argv) > 1:
    history = pl.read_parquet(Path(sys.argv[1]) / "card_fraud.parquet")
    for encoder in ENCODERS:
        time_replay(encoder, history)
    time_pending_events(history)
