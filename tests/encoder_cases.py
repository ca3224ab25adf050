"""Configurations of every encoder, a stream to train them on, and helpers to compare outputs."""

import datetime as dt
import inspect
import random

import pandas as pd
import pyarrow as pa

import streamenc as se
from streamenc.encoders.catalog import ENCODERS

FIELDS = ["city", "shop"]
LEVELS = {"city": ["Oslo", "Rome", "Lima", None], "shop": list(range(12))}
STATS = ["sum", "mean", "std", "zscore", "distinct", "idle"]
START = dt.datetime(2024, 1, 1)


def make_stream(record_count, seed=0):
    rng = random.Random(seed)
    stream = []
    for row in range(record_count):
        x = {
            "city": rng.choice(["Oslo", "Oslo", "Rome", "Lima", "Pune", None]),
            "shop": int(rng.paretovariate(0.6)),
            "at": START + dt.timedelta(seconds=row * 5 - rng.randrange(40)),
            "amount": [None, 0, 2.5, row, row % 7][row % 5],
        }
        stream.append((x, int(rng.random() < (0.7 if x["city"] == "Oslo" else 0.15))))
    return stream


def make_factory(encoder_class, **overrides):
    parameters = inspect.signature(encoder_class).parameters
    if "on" in parameters:
        overrides = {"on": "amount", "stats": STATS} | overrides
    if "categories" in parameters and "max_categories" not in parameters:
        return lambda: encoder_class(categories=LEVELS, **overrides)
    return lambda: encoder_class(FIELDS, **overrides)


ENCODER_FACTORIES = {
    name: make_factory(encoder_class) for name, encoder_class in ENCODERS.items()
} | {
    "dummy": make_factory(se.OneHotEncoder, drop_first=True, zeros=True),
    "onehot, bounded": make_factory(se.OneHotEncoder, max_categories=4),
    "label, bounded": make_factory(se.LabelEncoder, max_categories=4),
    "helmert, bounded": make_factory(se.HelmertEncoder, max_categories=6),
    "count, record clock": make_factory(se.CountEncoder, half_life=0.7),
    "count, event time": make_factory(se.CountEncoder, half_life=60, time="at"),
    "target, bounded": make_factory(se.TargetEncoder, max_categories=5, half_life=50),
    "target, sigmoid": make_factory(se.TargetEncoder, smoothing=se.Sigmoid(2, 5)),
    "target, classes": make_factory(se.TargetEncoder, classes=[0, 1], smoothing="auto"),
    "woe, parents": make_factory(se.WoEEncoder, parents={"shop": "city"}),
    "woe, everything": make_factory(
        se.WoEEncoder, smoothing="auto", half_life=3, time="at", max_categories=7, center=False
    ),
    "woe, cross": lambda: se.WoEEncoder(["city", ("city", "shop")]),
    "count, windows": make_factory(se.CountEncoder, window=["1m", "10m"], time="at"),
    "woe, record window": make_factory(se.WoEEncoder, window=40, smoothing="auto"),
    "aggregate, sums": make_factory(se.AggregateEncoder, stats=["sum", "mean"]),
    "aggregate, half-lives": make_factory(se.AggregateEncoder, half_life=["1m", "1h"], time="at"),
    "aggregate, bounded": make_factory(se.AggregateEncoder, window=30, max_categories=5),
    "aggregate, windows": lambda: se.AggregateEncoder(
        ["city", ("city", "shop")], on="amount", stats=[*STATS, "min", "max"], window=99, time="at"
    ),
    "hashing, small": make_factory(se.HashingEncoder, bits=2, signed=True, prefix="h"),
    "text, idf": make_factory(se.TextHasher, bits=6, idf=True, norm="l2"),
    "text, options": make_factory(
        se.TextHasher, bits=6, norm="l2", char_ngram_range=(2, 3), shapes=True
    ),
}
STREAM = make_stream(300)
PROBES = [x for x, _ in make_stream(40, seed=1)]


def train_encoder(encoder, stream=STREAM):
    for x, y in stream:
        encoder.learn_one(x, y)
    return encoder


def encode_probes(encoder):
    return [encoder.transform_one(x) for x in PROBES]


def drop_zeros(record):
    return {str(name): value for name, value in record.items() if value}


def to_records(frame):
    if isinstance(frame, pd.DataFrame):
        return frame.to_dict("records")
    return frame.to_pylist() if isinstance(frame, pa.Table) else frame.to_dicts()
