"""Measure the effect of `half_life` and `smoothing` on log loss, on real streams."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import workloads
from river import linear_model, optim
lazy import matplotlib.pyplot as plt

import streamenc as se

HALF_LIVES = None, 100_000, 10_000, 1000, 300, 100, 30
FIXED_SMOOTHINGS = 1, 2, 5, 10, 20, 50, 100


def compute_log_losses(probabilities, labels):
    probabilities = np.clip(probabilities, 1e-3, 1 - 1e-3)
    return -np.log(np.where(labels, probabilities, 1 - probabilities))


def compute_model_losses(encoder, stream):
    """Return each record's prequential loss under a logistic regression."""
    model, probabilities = linear_model.LogisticRegression(optim.AdaGrad(0.1)), []
    for x, y in stream:
        features = encoder.learn_transform_one(x, y)
        probabilities.append(model.predict_proba_one(features)[True])
        model.learn_one(features, y)
    return compute_log_losses(probabilities, [y for _, y in stream])


def compute_direct_losses(encoder, stream):
    """Return the loss of each field's target mean, used directly as a prediction."""
    labels = np.array([y for _, y in stream])
    estimates = encoder.learn_transform_many(pd.DataFrame([x for x, _ in stream]), labels)
    return compute_log_losses(estimates.to_numpy(), labels[:, None])


def compare_smoothings(streams):
    for name, stream in streams.items():
        for method, score, encoder_class in [
            ("direct", compute_direct_losses, se.TargetEncoder),
            ("modelled", compute_model_losses, se.WoEEncoder),
        ]:
            losses = {m: score(encoder_class(smoothing=m), stream).mean() for m in FIXED_SMOOTHINGS}
            best, auto = (
                min(losses, key=losses.get),
                score(encoder_class(smoothing="auto"), stream).mean(),
            )
            gap = auto / losses[best] - 1
            print(
                f"{name}, {method}:",
                f"auto {auto:.4f}, m={best} {losses[best]:.4f}, {gap:+.2%}",
            )


def compare_half_lives(plot_path):
    year = workloads.load_flights(None)
    losses = {
        half_life: compute_model_losses(se.WoEEncoder(half_life=half_life, center=False), year)
        for half_life in HALF_LIVES
    }
    names = [
        f"{half_life // 1000}k" if half_life and half_life >= 1000 else str(half_life)
        for half_life in HALF_LIVES
    ]
    for name, loss in zip(names, losses.values(), strict=True):
        print(f"half_life {name}: log loss {loss.mean():.4f}")
    figure, (overall, over_time) = plt.subplots(1, 2, figsize=(10, 3.4), width_ratios=[2, 3])
    overall.plot(names, [loss.mean() for loss in losses.values()], "o-")
    overall.set(xlabel="half_life, in flights", ylabel="log loss", title="The whole year")
    for half_life in None, 10_000, 100:
        recent = pd.Series(losses[half_life]).rolling(15_000).mean()[::500]
        over_time.plot(recent.index / 1000, recent, label=f"half_life={half_life}")
    over_time.set(xlabel="thousands of flights", title="Mean of the last 15,000 flights")
    over_time.legend(frameon=False)
    figure.tight_layout()
    if plot_path:
        figure.savefig(plot_path, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data_directory", type=Path, nargs="?", help="the directory of real data sets"
    )
    parser.add_argument(
        "--plot", dest="plot_path", type=Path, help="the output file for the half_life chart"
    )
    arguments = parser.parse_args()
    streams = {"Flights": workloads.load_flights()}
    if data_directory := arguments.data_directory:
        credit = workloads.read_rows(data_directory / "german_credit.csv.gz")
        streams |= {
            "Amazon access": workloads.load_amazon(data_directory),
            "Criteo": workloads.load_criteo(data_directory),
        }
        streams["German credit"] = [(row, row.pop("creditability") == "bad") for row in credit]
    compare_smoothings(streams)
    compare_half_lives(arguments.plot_path)


if __name__ == "__main__":
    main()
