"""Fit a monotonic weight-of-evidence model to a CSV of loans, and write its chart and SQL.

    python examples/credit.py german_credit.csv --target creditability --bad bad

With no file, it generates a small synthetic table. It needs the `sklearn`, `plot` and `sql` extras.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import streamenc as se


def made_up_loans(size: int = 2000) -> pa.Table:
    """Return `size` synthetic loans, with the outcome in the column "class"."""
    rng = np.random.default_rng(0)
    age, amount = rng.integers(19, 75, size), rng.lognormal(8, 0.7, size).round(2)
    home = rng.choice(["own", "rent", "family"], size)
    log_odds = (35 - age) / 20 + np.log(amount / 3000) + 0.8 * (home == "rent") - 1
    outcome = np.where(rng.logistic(size=size) < log_odds, "bad", "good")
    branch = [f"B{number}" for number in rng.integers(0, 400, size)]
    return pa.table(
        {"age": age, "amount": amount, "home": home, "branch": branch, "class": outcome}
    )


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("csv", nargs="?", help="a table with one loan per row")
    parser.add_argument("--target", help="the outcome column (default: the last)")
    parser.add_argument("--bad", default="bad", help="the outcome that marks a default")
    parser.add_argument("--output", type=Path, default=Path("credit"), help="the output directory")
    options = parser.parse_args(arguments)

    loans = pyarrow.csv.read_csv(options.csv) if options.csv else made_up_loans()
    options.target = options.target or loans.column_names[-1]
    if options.target not in loans.column_names:
        parser.error(f"--target must be one of {loans.column_names}; got {options.target!r}")
    loans = loans.take(np.random.default_rng(0).permutation(len(loans)))
    outcomes = loans[options.target].cast("string").to_pylist()
    y = np.array([outcome == options.bad for outcome in outcomes])
    if y.all() or not y.any():
        parser.error(f"--bad={options.bad!r} must match some, but not all, of {options.target!r}")
    X, train_size = loans.drop_columns(options.target), len(loans) * 3 // 4

    # A scorecard treats numeric columns as ordered, so declare them and skip type inference.
    numeric_fields = [field.name for field in X.schema if field.type in (pa.int64(), pa.float64())]
    encoder = se.WoEEncoder(numeric=numeric_fields, monotonic=True)
    # Each loan is encoded from the loans before it, so the model never sees a loan's own label.
    features = encoder.learn_transform_many(X[:train_size], y[:train_size])
    model = LogisticRegression().fit(np.asarray(features), y[:train_size])
    probabilities = model.predict_proba(np.asarray(encoder.transform_many(X[train_size:])))[:, 1]
    auc = roc_auc_score(y[train_size:], probabilities)
    print(f"AUC on {len(probabilities)} held-out loans: {auc:.3f}")

    options.output.mkdir(parents=True, exist_ok=True)
    state_path, chart_path, query_path = (
        options.output / f"woe.{suffix}" for suffix in ("state", "png", "sql")
    )
    encoder.save(state_path)
    query_path.write_text(encoder.to_sql("loans"), encoding="utf-8")
    command = [sys.executable, "-m", "streamenc", "inspect", state_path, "--plot", chart_path]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    print(f"Log odds of default: {model.intercept_[0]:.3f}")
    for name, weight in zip(features.column_names, model.coef_[0], strict=True):
        print(f"  {weight:+.3f} × {name!r}")
    print(f"Wrote {state_path}, {chart_path} and {query_path}")


if __name__ == "__main__":
    main()
