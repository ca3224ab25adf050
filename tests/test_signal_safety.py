"""A signal at any moment leaves only fully learned records, and a loadable state."""

import random
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import streamenc as se

pytestmark = pytest.mark.filterwarnings("ignore::streamenc.StreamWarning")

ENCODER_FACTORIES = {
    "evicting": lambda: se.WoEEncoder(max_categories=40, smoothing="auto"),
    "union": lambda: (
        se.OneHotEncoder("id", safe_names=True)
        + se.CountEncoder([("id", "city"), "amount"], window=[50, 500], time="t")
        + se.TargetEncoder("id", half_life=2)
        + se.AggregateEncoder("city", on="amount", stats=["std", "distinct"], time="t")
    ),
    "table": lambda: se.TableEncoder(max_categories=64),
}


def make_frame(size):
    rng = np.random.default_rng(0)
    columns = {"id": rng.integers(0, 300, size), "city": rng.choice(["Oslo", "Rome"], size)}
    return pd.DataFrame(columns | {"amount": rng.random(size), "t": np.arange(size)})


@pytest.fixture
def interrupt_after():
    """Yield a function that schedules a `KeyboardInterrupt` on a timer, or cancels it with 0."""
    previous_handler = signal.signal(signal.SIGALRM, signal.default_int_handler)
    # Python discards an exception raised in a finalizer, so the timer repeats.
    yield lambda seconds: signal.setitimer(signal.ITIMER_REAL, seconds, 10)
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, previous_handler)


def collect_table_weights(encoder):
    """Return the undecayed weights of all tables in the state, except those of crosses."""
    weights, nodes = set(), [encoder.as_data()]
    while nodes:
        node = nodes.pop()
        if isinstance(node, dict):
            weights |= {node["unfaded_weight"]} if "unfaded_weight" in node else set()
            nodes += [node[name] for name in node if name not in ("crosses", "keys")]
        elif isinstance(node, list):
            nodes += node
    return weights


@pytest.mark.parametrize("name", ENCODER_FACTORIES)
def test_record_update_is_atomic_under_interrupt(name, interrupt_after):
    frame = make_frame(3000).drop(columns="amount" if name == "table" else [])
    records, encoder, rng = frame.to_dict("records"), ENCODER_FACTORIES[name](), random.Random(0)
    for _ in range(150):
        with pytest.raises(KeyboardInterrupt):  # noqa: PT012
            interrupt_after(rng.uniform(1e-5, 1e-3))
            while True:
                encoder.learn_transform_one(records[encoder.spec.records % 3000], 1)
        interrupt_after(0)
        assert collect_table_weights(encoder) <= {0, encoder.spec.records}
    assert se.dumps(se.loads(se.dumps(encoder))) == se.dumps(encoder)


@pytest.mark.parametrize("name", ["evicting", "union"])
def test_interrupted_frame_learns_prefix_of_rows(name, interrupt_after, monkeypatch):
    monkeypatch.setattr("streamenc.io.frames.batch._CHUNK_STEPS", 64)
    frame, rng = make_frame(20_000 if se.COMPILED else 1500), random.Random(0)
    labels, learned_counts = frame["id"] % 2, set()
    for _ in range(6):
        encoder, reference = ENCODER_FACTORIES[name](), ENCODER_FACTORIES[name]()
        with pytest.raises(KeyboardInterrupt):  # noqa: PT012
            interrupt_after(rng.uniform(0.005, 0.03))
            encoder.learn_many(frame, labels)
            signal.pause()
        interrupt_after(0)
        learned_counts.add(learned_count := encoder.spec.records)
        reference.learn_many(frame[:learned_count], labels[:learned_count])
        assert se.dumps(se.loads(se.dumps(encoder))) == se.dumps(reference)
    assert min(learned_counts) < len(frame)


C_HANDLER_SCRIPT = """
import faulthandler, signal
import streamenc as se
from streamenc.core.signals import call_with_signals_deferred

def interrupt():
    signal.raise_signal(signal.SIGINT)
    print("completed")

signal.signal(signal.SIGINT, signal.default_int_handler)
call_with_signals_deferred(int)
faulthandler.register(signal.SIGINT, all_threads=False, chain=True)
for _ in range(2):
    try:
        call_with_signals_deferred(interrupt)
    except KeyboardInterrupt:
        print("interrupted")
try:
    interrupt()
except KeyboardInterrupt:
    print("interrupted")
"""

POLARS_SCRIPT = """
import os, signal, threading
signal.signal(signal.SIGINT, signal.default_int_handler)
import polars as pl
import streamenc as se

se.CountEncoder().learn_many(pl.DataFrame({"a": [1]}))
rows = pl.LazyFrame({"a": range(10**6)})
query = rows.join(rows, how="cross").select((pl.col("a") * pl.col("a_right")).sum())
threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
try:
    query.collect(engine="streaming")
except KeyboardInterrupt:
    os.write(1, b"interrupted")
finally:
    os._exit(0)
"""


def run_script(script):
    command = [sys.executable, "-c", script]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=60)


def test_c_handler_receives_signals_during_and_after_deferral():
    result = run_script(C_HANDLER_SCRIPT)
    assert result.stdout.split() == ["completed", "interrupted"] * 2 + ["interrupted"]
    assert result.stderr.count("most recent call first") == 3


def test_polars_query_can_be_interrupted_after_learning():
    assert run_script(POLARS_SCRIPT).stdout == "interrupted"
