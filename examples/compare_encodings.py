"""Compare ten classic encodings of real flights, with a linear model and a neural network.

Each is fitted on a training split through `to_sklearn()`, and scored on held-out flights.
"""

import argparse
import warnings

import pyarrow as pa
from flight_data import load_flights
from rich.console import Console
from rich.progress import track
from rich.table import Table
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler

import streamenc as se

FIELDS = ["carrier", "origin", "dest", "hour"]


def make_encoders(X_train):
    levels = {name: sorted(set(X_train[name].to_pylist()), key=get_sort_key) for name in FIELDS}
    return {
        "one-hot": se.OneHotEncoder(FIELDS),
        "label": se.LabelEncoder(FIELDS),
        "ordinal": se.OrdinalEncoder(levels),
        "binary": se.BinaryEncoder(FIELDS),
        "Helmert": se.HelmertEncoder(FIELDS, max_categories=None),
        "frequency": se.FrequencyEncoder(FIELDS),
        "target mean": se.TargetEncoder(FIELDS),
        "weight of evidence": se.WoEEncoder(FIELDS),
        "probability ratio": se.ProbabilityRatioEncoder(FIELDS),
        "hashing": se.HashingEncoder(FIELDS, bits=8),
    }


def get_sort_key(text):
    """Return a key that sorts digit strings numerically, and equally long codes alphabetically."""
    return len(text), text


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=30_000, help="the number of flights")
    flights = load_flights(parser.parse_args().rows)
    train, test = train_test_split(flights, test_size=0.25, random_state=0)
    X_train, X_test = (pa.Table.from_pylist([x for x, _ in split]) for split in (train, test))
    y_train, y_test = ([y for _, y in split] for split in (train, test))
    models = [LogisticRegression(max_iter=300), MLPClassifier([32], max_iter=20, random_state=0)]
    warnings.simplefilter("ignore", ConvergenceWarning)

    scores = {}
    for name, encoder in track(make_encoders(X_train).items(), "Fitting", transient=True):
        scores[name] = []
        for model in models:
            pipeline = make_pipeline(encoder.to_sklearn(), MaxAbsScaler(), model)
            probabilities = pipeline.fit(X_train, y_train).predict_proba(X_test)[:, 1]
            scores[name].append(roc_auc_score(y_test, probabilities))

    table = Table("Encoding", "LogisticRegression", "MLPClassifier", title="Held-out AUC")
    for name in sorted(scores, key=scores.get, reverse=True):
        table.add_row(name, *[f"{score:.4f}" for score in scores[name]])
    Console().print(table)


if __name__ == "__main__":
    main()
