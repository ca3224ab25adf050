"""Build a point-in-time training set from payments, train a model, and serve equal features.

Usage: python examples/fraud.py [FILE]

FILE is Parquet or CSV, with the columns id, t, card, terminal, amount, fraud and reported.
The times are epoch seconds or datetimes. With no file, a small history is simulated.
"""

import sys

import numpy as np
import pandas as pd
from river import compose
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import average_precision_score

import streamenc as se

DAY = 86_400
TIMEOUT = 7 * DAY
COLUMNS = ["id", "t", "card", "terminal", "amount", "fraud", "reported"]
LIVE_PAYMENT_COUNT = 5000


def make_joiner():
    """Return the feature definition that training and serving share."""
    decay = {"half_life": ["1d", "7d", "30d"], "time": "t"}
    # Windows resolve when a terminal's frauds began, which exponential decay does not.
    windows = {"window": ["3d", "7d", "14d", "21d", "28d", "35d"], "time": "t"}
    unsmoothed = {"smoothing": 0, "prior": 0}
    features = (
        se.CountEncoder(["card", "terminal"], **decay)
        + se.AggregateEncoder("card", on="amount", stats=["mean", "zscore"], **decay)
        + se.AggregateEncoder("card", on="amount", stats="zscore")
        + se.AggregateEncoder("card", on="amount", stats="max", window=["3d", "14d"], time="t")
        + se.TargetEncoder(["card", "terminal"], **unsmoothed, **decay)
        + se.TargetEncoder("terminal", prefix="within_", **unsmoothed, **windows)
        + compose.Select("amount")
    )
    return se.LabelJoiner(features, TIMEOUT, eager=True)


def replay_payments(joiner, payments):
    return joiner.replay(payments, payments["fraud"], at="t", label_at="reported", id="id")


def serve_live(payments, start):
    """Replay the payments before row `start`, then serve the others and return their features."""
    joiner = make_joiner()
    replay_payments(joiner, payments[:start])
    reports = payments[
        payments["reported"].between(joiner.latest_time, payments["t"].max(), "right")
    ]
    stream = [(row.reported, 0, row.id, None, row.fraud) for row in reports.itertuples()]
    for x in payments[start:].drop(columns=["fraud", "reported"]).to_dict("records"):
        stream.append((x["t"], 1, x["id"], x, None))
    stream.sort(key=lambda message: message[:2])  # at equal timestamps, labels come first
    outputs = [joiner.take(key, at, x, y).features for at, _, key, x, y in stream]
    return pd.DataFrame([row for row in outputs if row is not None], payments.index[start:])


def split_by_time(payments):
    """Return the training and test masks.

    The first days are a warm-up period. The test period starts once all training labels are known.
    """
    days = (payments["t"] - payments["t"].min()) // DAY
    train_start, test_start = (round(fraction * (days.max() + 1)) for fraction in (0.4, 0.8))
    return days.between(train_start, test_start - TIMEOUT / DAY, "left"), days >= test_start


def train_model(features, fraud):
    parameters = {"learning_rate": 0.05, "max_iter": 200, "max_leaf_nodes": 15, "max_features": 0.5}
    model = HistGradientBoostingClassifier(
        **parameters, l2_regularization=10, early_stopping=False, random_state=0
    )
    return model.fit(features, fraud)


def compute_average_precision(model, features, fraud):
    return average_precision_score(fraud, model.predict_proba(features)[:, 1])


def main(path=None):
    payments = (simulate_payments() if path is None else read_payments(path)).sort_values(
        ["t", "id"]
    )
    features, fraud = replay_payments(make_joiner(), payments), payments["fraud"]
    is_training, is_test = split_by_time(payments)
    if fraud[is_training].nunique() < 2 or not fraud[is_test].any():
        sys.exit("The history is too short: it needs frauds over a month or more.")
    model = train_model(features[is_training], fraud[is_training])
    precision = compute_average_precision(model, features[is_test], fraud[is_test])
    print(f"{len(payments):,} payments, {fraud.mean():.2%} of them frauds.")
    print(f"Trained on {is_training.sum():,} payments with {features.shape[1]} features.")
    print(f"Average precision on the last {is_test.sum():,}: {precision:.3f}")

    live_features = serve_live(payments, len(payments) - min(LIVE_PAYMENT_COUNT, is_test.sum()))
    np.testing.assert_allclose(
        live_features[features.columns], features[-len(live_features) :], 1e-9, 1e-9
    )
    print(f"Served live, the last {len(live_features):,} payments get the same features.")
    return precision


def read_payments(path):
    payments = pd.read_parquet(path) if path.endswith(".parquet") else pd.read_csv(path)
    if missing := [name for name in COLUMNS if name not in payments]:
        sys.exit(f"{path} lacks the columns {', '.join(missing)}.")
    for name in "t", "reported":
        if not pd.api.types.is_numeric_dtype(payments[name]):
            times = pd.to_datetime(payments[name], utc=True, format="ISO8601")
            payments[name] = (times - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
    # A fraud with no report time becomes known at its timeout, both live and in a replay.
    is_undated = payments["reported"].isna() & (payments["fraud"] == 1)
    payments["reported"] = payments["reported"].mask(is_undated, payments["t"] + TIMEOUT)
    return payments[COLUMNS]


def simulate_payments(size=30_000, card_count=300, terminal_count=400, day_count=70):
    """Return payments in which some terminals are compromised for 14 days, and some cards for 7."""
    rng = np.random.default_rng(0)
    t = np.sort(rng.integers(day_count * DAY, size=size))
    card, terminal = rng.integers(card_count, size=size), rng.integers(terminal_count, size=size)

    def sample_compromised(count, entity_ids, fraction, duration_days):
        is_affected = rng.random(count) < fraction
        start = np.where(is_affected, rng.uniform(0, day_count, count), np.inf)[entity_ids]
        return (start <= t / DAY) & (t / DAY < start + duration_days)

    is_stolen = sample_compromised(card_count, card, 0.2, 7) & (rng.random(size) < 0.5)
    fraud = is_stolen | sample_compromised(terminal_count, terminal, 0.08, 14)
    amount = (
        rng.uniform(10, 90, card_count)[card]
        * rng.gamma(6, 1 / 6, size)
        * np.where(is_stolen, 4, 1)
    )
    delay = np.minimum(rng.exponential(2.5 * DAY, size), TIMEOUT).round()
    t += 1_735_689_600
    columns = range(size), t, card, terminal, amount.round(2), fraud.astype(int)
    return pd.DataFrame(
        dict(zip(COLUMNS, [*columns, np.where(fraud, t + delay, np.nan)], strict=True))
    )


if __name__ == "__main__":
    main(*sys.argv[1:2])
