"""Prequential evaluation of encoders: a model behind each predicts a row, and then learns it."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from river import tree
from scipy.stats import rankdata

from streamenc.core.types import Estimator, Record, Value
from streamenc.encoders.base import Encoder
from streamenc.io.frames.frame import records_to_arrays
from streamenc.joiner import LabelJoiner
from streamenc.models.linear import LinearClassifier, LinearRegressor

type Stream = Sequence[tuple[Record, Value]]
type Floats = NDArray[np.float64]
type Kind = Literal["binary", "multiclass", "numeric"]
type Prediction = Value
"""A number, or a dict of class probabilities."""

BASELINE = "(base rate)"
_BATCH_ROWS = 20_000
_REPORT_INTERVAL_ROWS = 1000


@dataclass(frozen=True)
class Task:
    """Labels are numbers, or class indices below `classes`. The positive class is 1."""

    kind: Kind
    classes: int = 2

    @property
    def loss(self) -> str:
        return "RMSE" if self.kind == "numeric" else "log loss"

    def make_model(self, family: str) -> Estimator:
        if family == "tree" and self.kind == "numeric":
            return tree.HoeffdingTreeRegressor(leaf_prediction="mean")
        if family == "tree":
            return tree.HoeffdingTreeClassifier(leaf_prediction="mc", tau=0.1)
        return LinearRegressor() if self.kind == "numeric" else LinearClassifier()

    def predict_record(self, model: Estimator, features: Record | None) -> Prediction:
        return (model.predict_one if self.kind == "numeric" else model.predict_proba_one)(features)

    def stack_predictions(self, predictions: list[Prediction]) -> Floats:
        if self.kind == "numeric":
            return np.array(predictions, float)
        return np.array(
            [[row.get(label, 0.0) for row in predictions] for label in range(self.classes)]
        ).T

    def compute_base_rates(self, labels: Floats) -> Floats:
        """Return, for each row, the mean of the earlier labels or the share of each class."""
        values = labels if self.kind == "numeric" else np.eye(self.classes)[labels.astype(int)]
        earlier_sums = np.cumsum(values, axis=0) - values
        rates: Floats = (earlier_sums.T / np.maximum(np.arange(len(labels)), 1)).T
        return rates

    def score_predictions(
        self,
        name: str,
        predictions: Floats,
        labels: Floats,
        label_counts: NDArray[np.intp],
        speed: float | None,
    ) -> Result:
        """`label_counts` is the number of labels that were learned before each prediction."""
        counts = np.arange(1, len(labels) + 1)
        if self.kind == "numeric":
            errors = predictions - labels
            curve = np.sqrt(np.cumsum(errors**2) / counts)
            return Result(name, curve, {"MAE": float(np.abs(errors).mean())}, speed)
        # Laplace smoothing keeps the loss finite for a class that the model has not seen.
        weights = predictions * label_counts[:, None] + 1
        probabilities = weights / weights.sum(axis=1, keepdims=True)
        curve = np.cumsum(-np.log(probabilities[counts - 1, labels.astype(int)])) / counts
        if self.kind == "binary":
            return Result(
                name, curve, {"AUC": _compute_auc(probabilities[:, 1], labels == 1)}, speed
            )
        return Result(
            name, curve, {"accuracy": float((probabilities.argmax(1) == labels).mean())}, speed
        )


@dataclass(frozen=True)
class Result:
    """`curve` is the running loss after each row. `speed` is in rows per second, with the model."""

    name: str
    curve: Floats
    measures: dict[str, float]
    speed: float | None

    @property
    def loss(self) -> float:
        return float(self.curve[-1])


@dataclass(frozen=True)
class Delay:
    """Delayed labels, for a stream in time order. See `LabelJoiner`.

    Attributes:
        times: Each row's time, in epoch seconds.
        label_times: When each label was known, or NaN if at its timeout.
        timeout: The seconds until the model learns a row. If every row has a label, None
            learns each as soon as its label is known.
        eager: Whether the encoders learn the `default` at once, and each label when it arrives.
        default: The label that is learned if none arrives before the timeout.
    """

    times: Floats
    label_times: Floats
    timeout: float | None = None
    eager: bool = False
    default: float = 0

    def order_labels(self, labels: Floats) -> tuple[Floats, NDArray[np.intp]]:
        """Return the labels in learning order, and how many are learned before each row."""
        deadlines = self.label_times if self.timeout is None else self.times + self.timeout
        order = np.argsort(deadlines, kind="stable")
        label_counts = np.searchsorted(deadlines[order], self.times, "right")
        learned = np.where(self.label_times > deadlines, self.default, labels)
        return learned[order], np.minimum(label_counts, np.arange(len(label_counts)))

    def iter_features(self, pipeline: Estimator, stream: Stream) -> Iterator[Record | None]:
        """Yield each row's point-in-time features, training the pipeline as labels become known."""
        joiner = LabelJoiner(pipeline, self.timeout or 0, self.default, len(stream), self.eager)
        times = zip(self.times.tolist(), self.label_times.tolist(), strict=True)
        for row, ((x, y), (at, label_at)) in enumerate(zip(stream, times, strict=True)):
            if self.timeout is None:  # dated by its label and with no timeout, it is released then
                joiner.release(at)
                joiner.label(row, y)
                yield joiner.serve(row, x, label_at)
            else:
                yield joiner.replay_one(x, y, at=at, label_at=label_at).features


def compare(
    encoders: Mapping[str, Encoder],
    stream: Stream,
    task: Task,
    family: str = "linear",
    report: Callable[[int, str], None] = lambda done, name: None,
    delay: Delay | None = None,
) -> list[Result]:
    """Rank the encoders and the base rate by loss. `report` receives the total of rows done."""
    labels = np.array([y for _, y in stream], float)
    learned, label_counts = (
        (labels, np.arange(len(labels))) if delay is None else delay.order_labels(labels)
    )
    rates = task.compute_base_rates(learned)[label_counts]
    results = [task.score_predictions(BASELINE, rates, labels, label_counts, None)]
    for encoder_index, (name, encoder) in enumerate(encoders.items()):
        start, predictions = time.perf_counter(), []
        for row, prediction in enumerate(_iter_predictions(encoder, stream, task, family, delay)):
            if not row % _REPORT_INTERVAL_ROWS:
                report(encoder_index * len(stream) + row, name)
            predictions.append(prediction)
        speed = len(stream) / (time.perf_counter() - start)
        results.append(
            task.score_predictions(
                name, task.stack_predictions(predictions), labels, label_counts, speed
            )
        )
    return sorted(results, key=lambda result: (math.isnan(result.loss), result.loss))


def _iter_predictions(
    encoder: Encoder, stream: Stream, task: Task, family: str, delay: Delay | None
) -> Iterator[Prediction]:
    model = task.make_model(family)
    if delay is not None:
        for features in delay.iter_features(encoder | model, stream):
            yield task.predict_record(model, features)
    elif family == "linear":
        for start in range(0, len(stream), _BATCH_ROWS):
            records, labels = map(list, zip(*stream[start : start + _BATCH_ROWS], strict=True))
            X, order = records_to_arrays(records), range(len(records))
            matrix = encoder.encode_matrix(X, labels, order=order, check_order=False)
            yield from model.predict_learn_many(matrix, labels, names=encoder.feature_names)
    else:
        for x, y in stream:
            features = encoder.learn_transform_one(x, y)
            yield task.predict_record(model, features)
            model.learn_one(features, y)


def _compute_auc(probabilities: Floats, events: NDArray[np.bool_]) -> float:
    """Return the ROC AUC, from the Mann-Whitney U statistic."""
    positives, negatives = int(events.sum()), int((~events).sum())
    u_statistic = rankdata(probabilities)[events].sum() - positives * (positives + 1) / 2
    return float(u_statistic / (positives * negatives)) if positives and negatives else math.nan
