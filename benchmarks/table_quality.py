"""Compare the prequential loss of `TableEncoder` with river's pipelines, on real tables."""

import argparse
import time
from pathlib import Path

import numpy as np
import workloads
from rich import box
from rich.console import Console
from rich.table import Table
from river import compose, feature_extraction, linear_model, optim, preprocessing, stats
lazy import matplotlib.pyplot as plt

import streamenc as se

FEATURE_KINDS = (
    ":evidence",
    ":recent",
    ":novelty",
    ":cross",
    "level",
    ":words",
    ":overall",
    ":trend",
)


def load_salaries(data_directory):
    rows = workloads.read_rows(data_directory / "employee_salaries.csv.gz")
    return [(row, float(row.pop("current_annual_salary"))) for row in rows]


def load_midwest(data_directory):
    """Return the survey without the respondent's id and the ZIP code, which leaks the label."""
    rows = workloads.read_rows(data_directory / "midwest_survey.csv.gz")
    rows = [
        {name: value for name, value in row.items() if "ZIP" not in name and name != "RespondentID"}
        for row in rows
    ]
    return [(row, row.pop("Census_Region")) for row in rows]


class ClassRate(feature_extraction.TargetAgg):
    """River's target encoding, for one class against the rest."""

    def learn_one(self, x, y):
        super().learn_one(x, y == self.target_name)


class Task:
    """A stream, with the pipelines and the loss that suit its labels."""

    def __init__(self, stream):
        self.stream = stream
        self.fields = list(stream[0][0])
        labels = [y for _, y in stream]
        self.is_regression = isinstance(labels[0], float)
        self.classes = sorted(set(labels)) if isinstance(labels[0], str) else None
        self.mean = None if self.classes else float(np.mean(labels))

    def make_model(self, optimizer):
        if self.is_regression:
            return preprocessing.TargetStandardScaler(linear_model.LinearRegression(optimizer))
        model_class = (
            linear_model.SoftmaxRegression if self.classes else linear_model.LogisticRegression
        )
        return model_class(optimizer)

    def make_target_aggs(self):
        mean = stats.BayesianMean(self.mean or 1 / len(self.classes), prior_weight=10)
        if self.classes:
            aggs = [ClassRate(name, mean, label) for name in self.fields for label in self.classes]
        else:
            aggs = [feature_extraction.TargetAgg(name, mean) for name in self.fields]
        return compose.TransformerUnion(*aggs) | preprocessing.StandardScaler()

    def make_pipeline(self):
        return se.TableEncoder(classes=self.classes) | self.make_model(optim.AdaGrad(0.1))

    def make_streamenc_pipeline(self):
        model = se.LinearRegressor() if self.is_regression else se.LinearClassifier()
        return se.TableEncoder(classes=self.classes) | model

    def make_ablated_pipeline(self, feature_kind):
        def drop_features(features):
            return {name: value for name, value in features.items() if feature_kind not in name}

        return (
            se.TableEncoder(classes=self.classes)
            | drop_features
            | self.make_model(optim.AdaGrad(0.1))
        )

    def iter_peers(self):
        optimizers = {"SGD 0.01": optim.SGD(0.01), "SGD 0.1": optim.SGD(0.1)}
        optimizers |= {f"AdaGrad {rate}": optim.AdaGrad(rate) for rate in (0.03, 0.1, 0.3)}
        for name, optimizer in optimizers.items():
            one_hot = preprocessing.OneHotEncoder(drop_zeros=True)
            yield f"one-hot, {name}", one_hot | self.make_model(optimizer.clone())
        for name in "SGD 0.01", "AdaGrad 0.1":
            yield (
                f"TargetAgg, {name}",
                self.make_target_aggs() | self.make_model(optimizers[name].clone()),
            )

    def evaluate_model(self, model):
        """Return the cumulative loss after each record, and the microseconds per record."""
        predict = model.predict_one if self.is_regression else model.predict_proba_one
        predictions = []
        start = time.process_time()
        for x, y in self.stream:
            predictions.append(predict(x))
            model.learn_one(x, y)
        microseconds = (time.process_time() - start) / len(self.stream) * 1e6
        record_counts = np.arange(1, len(self.stream) + 1)
        pairs = zip(predictions, self.stream, strict=True)
        if self.is_regression:
            return np.sqrt(
                np.cumsum([(prediction - y) ** 2 for prediction, (_, y) in pairs]) / record_counts
            ), microseconds
        # A class that the model has not seen yet gets the uniform probability.
        probabilities = [
            prediction.get(y, 1 / len(self.classes or "01")) for prediction, (_, y) in pairs
        ]
        return np.cumsum(-np.log(np.clip(probabilities, 1e-15, 1))) / record_counts, microseconds


def iter_tasks(data_directory):
    yield "Flights", Task(workloads.load_flights())
    if data_directory:
        yield "Amazon access", Task(workloads.load_amazon(data_directory))
        yield "Criteo", Task(workloads.load_criteo(data_directory))
        yield "Salaries (RMSE)", Task(load_salaries(data_directory))
        yield "Midwest survey", Task(load_midwest(data_directory))


def report_ablations(data_directory):
    """Print each stream's relative increase in loss when one kind of feature is removed."""
    streams = dict(iter_tasks(data_directory))
    baselines = [task.evaluate_model(task.make_pipeline())[0][-1] for task in streams.values()]
    table = Table("Without", *streams, box=box.MARKDOWN)
    for feature_kind in FEATURE_KINDS:
        scores = [
            task.evaluate_model(task.make_ablated_pipeline(feature_kind))[0][-1]
            for task in streams.values()
        ]
        table.add_row(
            f"`{feature_kind}`", *[f"{gap:+.2%}" for gap in np.divide(scores, baselines) - 1]
        )
    Console(width=140).print(table)


def draw_curves(curves, path):
    figure, axes = plt.subplots(1, len(curves), figsize=(3.2 * len(curves), 3), squeeze=False)
    for ax, (name, lines) in zip(axes[0], curves.items(), strict=True):
        for label, curve in lines.items():
            start = len(curve) // 20
            ax.plot(range(start, len(curve)), curve[start:], label=label)
        ax.set(title=name, xlabel="records")
        ax.margins(y=0.25)
        ax.legend(loc="upper right", frameon=False, fontsize=8)
    axes[0, 0].set_ylabel("loss so far")
    figure.tight_layout()
    figure.savefig(path, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data_directory", type=Path, nargs="?", help="the directory of real data sets"
    )
    parser.add_argument("--plot", type=Path, help="the output file for the learning curves")
    arguments = parser.parse_args()
    headings = "Stream", "TableEncoder", "With our model", "River's best", "Which"
    headings += "µs, TableEncoder", "µs, TargetAgg"
    table, curves = Table(*headings, box=box.MARKDOWN), {}
    for name, task in iter_tasks(arguments.data_directory):
        streamenc_curve, microseconds = task.evaluate_model(task.make_pipeline())
        peers = {label: task.evaluate_model(model) for label, model in task.iter_peers()}
        best = min(peers, key=lambda label: np.nan_to_num(peers[label][0][-1], nan=np.inf))
        reported_curves = (
            streamenc_curve,
            task.evaluate_model(task.make_streamenc_pipeline())[0],
            peers[best][0],
        )
        scores = [f"{curve[-1]:,.{0 if task.is_regression else 4}f}" for curve in reported_curves]
        table.add_row(
            name, *scores, best, f"{microseconds:.0f}", f"{peers['TargetAgg, AdaGrad 0.1'][1]:.0f}"
        )
        curves[name] = {"TableEncoder": streamenc_curve, f"river: {best}": peers[best][0]}
    Console(width=140).print(table)
    report_ablations(arguments.data_directory)
    if arguments.plot:
        draw_curves(curves, arguments.plot)


if __name__ == "__main__":
    main()
