"""Measure the fraud example's average precision for each way of building its training set.

Usage: python benchmarks/fraud_quality.py DATA_DIRECTORY, which holds card_fraud.parquet.
"""

import functools
import operator
import sys
from pathlib import Path

from river import compose

import streamenc as se

sys.path.append(str(Path(__file__).parents[1] / "examples"))
import fraud

if __name__ == "__main__":
    payments = fraud.read_payments(str(Path(sys.argv[1]) / "card_fraud.parquet"))
    y, (is_training, is_test) = payments["fraud"], fraud.split_by_time(payments)
    eager = fraud.replay_payments(fraud.make_joiner(), payments)
    # Without `eager`, a supervised window must be longer than the timeout.
    encoder = fraud.make_joiner().encoder
    windows = {"window": ["14d", "21d", "28d", "35d"], "time": "t", "smoothing": 0, "prior": 0}
    parts = [part for part in encoder.parts if part.spec.settings.get("prefix") != "within_"]
    parts += [se.TargetEncoder("terminal", prefix="within_", **windows), compose.Select("amount")]
    deferred_joiner = se.LabelJoiner(functools.reduce(operator.add, parts), fraud.TIMEOUT)
    deferred = fraud.replay_payments(deferred_joiner, payments)
    leaky = fraud.make_joiner().encoder.learn_transform_many(payments, y)
    print("| Training set | Offline | Served |\n|---|---|---|")
    for name, offline, served in [
        ("`replay`, with `eager=True`", eager, eager),
        ("`replay`, with labels learned at the time-out", deferred, deferred),
        ("`learn_transform_many`, then served by an eager joiner", leaky, eager),
    ]:
        model = fraud.train_model(offline[is_training], y[is_training])
        scores = [
            fraud.compute_average_precision(model, X[is_test], y[is_test])
            for X in (offline, served)
        ]
        print(f"| {name} | {scores[0]:.3f} | {scores[1]:.3f} |")
