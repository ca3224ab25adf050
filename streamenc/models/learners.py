"""The losses of the linear models: softmax cross-entropy, and squared error."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamenc.core.arrays import allocate_floats, as_floats, as_integers, validate_array
from streamenc.core.errors import InputError, format_value
from streamenc.core.labels import MAX_LABEL, as_float, validate_weight
from streamenc.core.locks import Lock
from streamenc.core.moments import Moments
from streamenc.core.plan import COMPILED
from streamenc.core.signals import call_with_signals_deferred
from streamenc.core.types import State, Value
from streamenc.models.vector import FeatureVector
from streamenc.models.weights import MAX_CLASSES, Weights

_MAX_SCORE = 1e308
_IS_COMPILED = COMPILED

Prediction = Any
"""A classifier's probabilities by label, or a regressor's float. Cython has no generic classes."""

FeatureRows = tuple[NDArray[np.integer], NDArray[np.integer], NDArray[np.float64]]
"""A matrix in CSR form: the row offsets, and each entry's feature id and value."""


class Learner:
    """Weights and a loss. Callers must hold `lock` around every method but `process_record`."""

    def __init__(self, bits: int, rate: float) -> None:
        self.weights = Weights(bits, rate)
        self.vector = FeatureVector()
        self.lock = Lock()

    def parse_label(self, y: Value) -> Value:
        """Return the label as `learn` takes it, or raise `InputError`."""
        raise NotImplementedError

    def compute_prediction(self) -> Prediction:
        """Return the prediction for the features that `weights` has loaded."""
        raise NotImplementedError

    def update_weights(self, label: Value, weight: float) -> None:
        """Take a gradient step on the features that `weights` has loaded."""
        raise NotImplementedError

    def export_state(self) -> State:
        raise NotImplementedError

    def restore_state(self, state: State) -> None:
        raise NotImplementedError

    def predict(self, vector: FeatureVector) -> Prediction:
        self.weights.load_features(vector, 0.0)
        return self.compute_prediction()

    def learn(self, vector: FeatureVector, label: Value, weight: float) -> None:
        self.weights.load_features(vector, weight)
        self.update_weights(label, weight)

    def process_record(self, x: Value, y: Value, w: Value, learn: bool) -> Prediction:
        """Learn a dict of features, or predict from it."""
        if type(x) is not dict and not hasattr(x, "items"):
            raise InputError(f"features must be a dict of numbers, not {format_value(x)}")
        self.lock.acquire()
        try:
            self.vector.clear()
            self.vector.put_dict(x if type(x) is dict else dict(x.items()))
            self.vector.end_row()
            if not learn:
                return self.predict(self.vector)
            label, weight = self.parse_label(y), validate_weight(w)
            if weight and _IS_COMPILED:
                self.learn(self.vector, label, weight)
            elif weight:
                call_with_signals_deferred(self.learn, self.vector, label, weight)
        finally:
            self.lock.release()

    def process_rows(
        self, rows: FeatureRows, labels: list[Value], weights: ArrayLike, predicts: bool
    ) -> list[Prediction]:
        """Predict each row if `predicts`, and then learn it unless its weight is 0."""
        row_offsets, ids = as_integers(rows[0], np.longlong), as_integers(rows[1], np.longlong)
        values, row_weights = as_floats(rows[2]), as_floats(weights)
        predictions = []
        for row in range(len(row_offsets) - 1):
            self.vector.clear()
            for entry in range(row_offsets[row], row_offsets[row + 1]):
                self.vector.add(ids[entry], values[entry])
            self.vector.end_row()
            if predicts:
                predictions.append(self.predict(self.vector))
            if row_weights[row]:
                self.learn(self.vector, labels[row], row_weights[row])
        return predictions


class SoftmaxLearner(Learner):
    """Softmax regression over `labels`, which are in order of arrival.

    With two classes the second has a fixed score of 0, which is binary logistic regression.
    """

    def __init__(self, bits: int, rate: float, margin: float) -> None:
        super().__init__(bits, rate)
        self.margin, self.probabilities = margin, allocate_floats(MAX_CLASSES)
        self._set_labels([])

    def _set_labels(self, labels: list[Value]) -> None:
        self.labels = labels
        self.label_indices = {label: index for index, label in enumerate(labels)}
        self.classes = _list_classes(labels)
        self.is_boolean = self.classes is not labels

    def parse_label(self, y: Value) -> Value:
        try:
            if y in self.label_indices:
                return y
            is_missing = y is None or bool(y != y) or y == ""
        except (TypeError, ValueError):  # fmt: skip
            raise InputError(
                f"the label {format_value(y)} cannot be a class: it must be a hashable scalar"
            ) from None
        if is_missing:
            raise InputError(f"the label is missing or NaN (y={format_value(y)})")
        check_class_count(len(self.labels) + 1)
        return y.item() if isinstance(y, (np.number, np.bool_, np.str_)) else y

    def set_initial_weights(self, weights: dict[Value, float], intercept: float) -> None:
        self._set_labels([True, False])
        self.vector.put_dict(weights)
        self.vector.end_row()
        self.weights.assign_weights(self.vector, validate_array([intercept], 1)[0])

    def compute_probabilities(self, true_index: int) -> int:
        """Fill `probabilities`, and return the number of classes.

        `margin` is subtracted from the score of class `true_index`, which is -1 for a prediction.
        """
        class_count, max_score = max(len(self.labels), 2), -_MAX_SCORE
        for index in range(class_count):
            score = self.weights.compute_score(index) if class_count > 2 or not index else 0.0
            self.probabilities[index] = score - self.margin if index == true_index else score
            max_score = max(max_score, self.probabilities[index])
        total = 0.0
        for index in range(class_count):
            self.probabilities[index] = math.exp(self.probabilities[index] - max_score)
            total += self.probabilities[index]
        for index in range(class_count):
            self.probabilities[index] /= total
        return class_count

    def compute_prediction(self) -> Prediction:
        class_count = self.compute_probabilities(-1)
        if self.is_boolean:
            false_index = 1 if self.classes[0] is True else 0
            return {
                False: self.probabilities[false_index],
                True: self.probabilities[1 - false_index],
            }
        if len(self.labels) == 1:
            return {self.labels[0]: 1.0}
        return {self.labels[index]: self.probabilities[index] for index in range(class_count)}

    def update_weights(self, label: Value, weight: float) -> None:
        if label not in self.label_indices:
            self._set_labels([*self.labels, label])
        true_index = self.label_indices[label]
        class_count = self.compute_probabilities(true_index)
        for index in range(class_count if class_count > 2 else 1):
            probability = self.probabilities[index]
            error = 1 - probability if index == true_index else -probability
            self.weights.apply_gradient(index, error, probability * (1 - probability), weight)

    def export_state(self) -> State:
        return {"labels": list(self.labels)} | self.weights.export_state()

    def restore_state(self, state: State) -> None:
        labels = list(state["labels"])
        if len(labels) > MAX_CLASSES or len(set(labels)) != len(labels):
            raise ValueError(
                f"the stored labels must be at most {MAX_CLASSES:,} distinct values, "
                f"not {format_value(labels)}"
            )
        self.weights.restore_state(state)
        self._set_labels(labels)


def _list_classes(labels: list[Value]) -> list[Value]:
    """Return `labels` or, if all are 0 or 1, both booleans in order of arrival."""
    for label in labels:
        if label != 0 and label != 1:
            return labels
    return [True, False] if labels and labels[0] else [False, True]


def check_class_count(class_count: int) -> None:
    if class_count > MAX_CLASSES:
        raise InputError(
            f"a classifier takes {MAX_CLASSES:,} classes at most; for numbers, use LinearRegressor"
        )


class SquaredLossLearner(Learner):
    """Least squares, on labels standardised by their running mean and standard deviation."""

    def __init__(self, bits: int, rate: float) -> None:
        super().__init__(bits, rate)
        self.total_weight = self.mean = self.deviation = 0.0
        self.scratch = Moments()

    def parse_label(self, y: Value) -> Value:
        value = y if type(y) is float else as_float(y)
        if not abs(value) <= MAX_LABEL:
            raise InputError(
                f"the label {format_value(y)} is not a finite number within ±{MAX_LABEL:g}"
            )
        return value

    def compute_prediction(self) -> Prediction:
        return self.mean + self.deviation * self.weights.compute_score(0)

    def update_weights(self, label: Value, weight: float) -> None:
        value = label
        self._update_moments(value, weight)
        if self.deviation:
            error = (value - self.mean) / self.deviation - self.weights.compute_score(0)
            self.weights.apply_gradient(0, error, 1.0, weight)

    def _update_moments(self, value: float, weight: float) -> None:
        """Add a label to the running mean and standard deviation.

        `scratch` is reloaded from the stored values each time, so that a restored model continues
        bit for bit. Weights are normalised, so that extreme ones neither overflow nor underflow.
        """
        total = self.total_weight + weight
        old_share, moments = self.total_weight / total, self.scratch
        moments.set_values(old_share, self.mean, old_share * self.deviation * self.deviation)
        moments.add(weight / total, value, 0.0)
        self.total_weight, self.mean = total, moments.mean
        self.deviation = math.sqrt(moments.squared_deviations / moments.weight)

    def export_state(self) -> State:
        return {
            "moments": [self.total_weight, self.mean, self.deviation]
        } | self.weights.export_state()

    def restore_state(self, state: State) -> None:
        moments = validate_array(state["moments"], 3)
        validate_array(moments[::2], 2, 0)
        self.weights.restore_state(state)
        self.total_weight, self.mean, self.deviation = moments.tolist()
