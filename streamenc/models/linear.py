"""The linear classifier and the linear regressor."""

from collections.abc import Callable
from typing import Self

from river import base
lazy import narwhals.stable.v2 as nw

from streamenc.core.errors import InputError, format_value
from streamenc.core.labels import as_float
from streamenc.core.types import Data, State, Value
from streamenc.models.base import LinearModel
from streamenc.models.learners import SoftmaxLearner, SquaredLossLearner
from streamenc.models.vector import hash_feature_name
from streamenc.state.values import from_plain, to_plain

MAX_MARGIN = 100


class LinearClassifier(LinearModel[SoftmaxLearner], base.Classifier):
    """Logistic or softmax regression, trained by AdaGrad with a running scale for each feature.

    Labels may be any hashable values. Until it has seen another label, its classes are `False`
    and `True`, which 0 and 1 also mean.

    Args:
        bits: There are 2**bits weights, of 32 bytes each, which all classes share.
        rate: The initial learning rate.
        margin: The log-odds subtracted from the true class's score during training. It improves
            the ranking of texts, but makes the probabilities overconfident.

    Raises:
        ValueError: A parameter is invalid. The message names it.

    Examples:
        >>> model = LinearClassifier()
        >>> model.learn_one({"barks": 1}, "dog")
        >>> model.learn_one({"purrs": 1}, "cat")
        >>> model.predict_one({"purrs": 1})
        'cat'
    """

    def __init__(self, bits: int = 20, rate: float = 0.12, margin: float = 0.0) -> None:
        if not 0 <= as_float(margin) <= MAX_MARGIN:
            raise ValueError(
                f"margin must be a number from 0 to {MAX_MARGIN}, not {format_value(margin)}"
            )
        self.margin = float(margin)
        super().__init__(bits, rate)

    def _make_learner(self) -> SoftmaxLearner:
        return SoftmaxLearner(self.bits, self.rate, self.margin)

    @classmethod
    def from_weights(cls, weights: dict[Value, float], intercept: float, **settings: Value) -> Self:
        """Create a classifier from the coefficients of a fitted logistic regression.

        Args:
            weights: For each feature's name, what a value of 1 adds to the log-odds of `True`.
                Features should be within ±1, since larger ones are scaled once it learns.
            intercept: The log-odds of a record with no features.
            **settings: The constructor's arguments.

        Raises:
            ValueError: A weight is not a finite number.
        """
        model = cls(**settings)
        model._learner.set_initial_weights(weights, intercept)
        return model

    @property
    def _multiclass(self) -> bool:
        return True

    @property
    def classes(self) -> list[Value]:
        """The keys of a prediction, in its order."""
        return list(self.predict_proba_one({}))

    def predict_proba_one(self, x: Value, **kwargs: object) -> dict[Value, float]:
        """Return a dict from each class to its probability.

        Args:
            x: A mapping from feature names to finite numbers.
            **kwargs: Ignored. River passes some to every classifier.

        Raises:
            InputError: A feature is not a finite number.
        """
        probabilities: dict[Value, float] = self._learner.process_record(x, None, None, False)
        return probabilities

    def predict_proba_many(self, X: Data) -> Data:
        """Return `predict_proba_one` for each row, as a frame with a column for each class.

        Args:
            X: A pandas, polars or Arrow frame of features.

        Raises:
            InputError: A feature is not a finite number.
        """
        with self.lock:
            predictions, classes = self._predict_batch(X), self.classes
        return _build_frame_like(
            X, {label: [row[label] for row in predictions] for label in classes}
        )

    def predict_many(self, X: Data) -> Data:
        """Return `predict_one` for each row, as a series.

        Args:
            X: A pandas, polars or Arrow frame of features.

        Raises:
            InputError: A feature is not a finite number.
        """
        return _build_frame_like(
            X, {"y": [max(row, key=row.get) for row in self._predict_batch(X)]}
        )["y"]

    def explain_one(self, x: Value, label: Value = None) -> dict[Value, float]:
        """Return each feature's contribution to a prediction, the largest first.

        Args:
            x: The features.
            label: The class to explain. By default, the one that is predicted.

        Returns:
            Each feature's term in the log-odds of that class against the most probable other class.

        Raises:
            InputError: A feature is not a finite number, or the label is none of the classes.
        """
        with self.lock:
            probabilities, classes = self.predict_proba_one(x), self._learner.classes
            ranked = sorted(probabilities, key=lambda name: -probabilities[name])
            label = ranked[0] if label is None else label
            if label not in ranked:
                raise InputError(
                    f"the label {format_value(label)} is not among {format_value(ranked)}"
                )
            label_index = classes.index(label)
            runner_up_index = next((classes.index(name) for name in ranked if name != label), 1)

            def compute_contribution(feature_id: int, value: float, output: int) -> float:
                has_weights = output == 0 or len(classes) > 2
                return (
                    self._learner.weights.compute_contribution(feature_id, value, output)
                    if has_weights
                    else 0.0
                )

            return _rank_contributions(
                x,
                lambda feature_id, value: (
                    compute_contribution(feature_id, value, label_index)
                    - compute_contribution(feature_id, value, runner_up_index)
                ),
            )

    def as_data(self) -> State:
        document = super().as_data()
        labels = document["state"]["labels"]
        document["state"]["labels"] = plain = to_plain(labels)
        if from_plain(plain) != labels:
            raise InputError(
                f"the classes {format_value(labels)} are not plain data; pickle the model"
            )
        return document

    def restore(self, state: State) -> None:
        super().restore(state | {"labels": from_plain(state["labels"])})


class LinearRegressor(LinearModel[SquaredLossLearner], base.Regressor):
    """Least squares, trained by AdaGrad with a running scale for each feature and for the label.

    Args:
        bits: There are 2**bits weights, of 32 bytes each.
        rate: The initial learning rate.

    Raises:
        ValueError: A parameter is invalid. The message names it.

    Examples:
        >>> model = LinearRegressor()
        >>> for rooms in [1, 2, 3, 4] * 200:
        ...     model.learn_one({"rooms": rooms}, 50_000 * rooms)
        >>> round(model.predict_one({"rooms": 3}), -4)
        150000.0
    """

    def _make_learner(self) -> SquaredLossLearner:
        return SquaredLossLearner(self.bits, self.rate)

    def predict_one(self, x: Value) -> float:
        """Return the predicted label.

        Args:
            x: A mapping from feature names to finite numbers.

        Raises:
            InputError: A feature is not a finite number.
        """
        prediction: float = self._learner.process_record(x, None, None, False)
        return prediction

    def predict_many(self, X: Data) -> Data:
        """Return `predict_one` for each row, as a series.

        Args:
            X: A pandas, polars or Arrow frame of features.

        Raises:
            InputError: A feature is not a finite number.
        """
        return _build_frame_like(X, {"y": self._predict_batch(X)})["y"]

    def explain_one(self, x: Value) -> dict[Value, float]:
        """Return each feature's contribution to the prediction, the largest first.

        Args:
            x: A mapping from feature names to finite numbers.

        Raises:
            InputError: A feature is not a finite number.
        """
        with self.lock:
            self.predict_one(x)
            compute_contribution, label_scale = (
                self._learner.weights.compute_contribution,
                self._learner.deviation,
            )
            return _rank_contributions(
                x,
                lambda feature_id, value: label_scale * compute_contribution(feature_id, value, 0),
            )


def _rank_contributions(
    x: Value, compute_contribution: Callable[[int, float], float]
) -> dict[Value, float]:
    contributions = [
        (name, compute_contribution(hash_feature_name(name), float(value)))
        for name, value in x.items()
        if value
    ]
    return dict(sorted(contributions, key=lambda pair: -abs(pair[1])))


def _build_frame_like(X: Data, columns: dict[Value, list[Value]]) -> Data:
    """Return `columns` as a frame of the same library as `X`."""
    frame = nw.from_native(X, eager_only=True)
    library = nw.get_native_namespace(frame)
    if frame.implementation.is_pandas_like():
        return library.DataFrame(columns, X.index)
    return nw.from_dict({str(name): columns[name] for name in columns}, backend=library).to_native()
