"""One interface for applying a record to a transformer or to a pipeline that ends in a model."""

import functools
import math
from abc import ABC, abstractmethod

from river import base

from streamenc.core.categories import format_category
from streamenc.core.errors import InputError, format_value
from streamenc.core.types import Estimator, Record, Value
from streamenc.encoders.base import Encoder, find_encoders
from streamenc.joining.steps import StagedPipeline
from streamenc.kafka.models import ends_in_predictor, get_final_step
from streamenc.kafka.validation import MAX_MAGNITUDE

_MIN_PROBABILITY = 1e-15


class ModelAdapter(ABC):
    """Trains `model` on records, and computes their outputs.

    Attributes:
        input_encoders: The encoders that receive the raw record.
        learns_unlabelled: Whether some encoder has state that needs no label.
    """

    def __init__(self, model: Estimator) -> None:
        encoders = find_encoders(model)
        self.model = model
        self.input_encoders = find_encoders(model, first_only=True)
        self.learns_unlabelled = not all(
            encoder.spec.needs_labels or encoder.spec.is_stateless for encoder in encoders
        )
        self._downstream_encoders = [
            encoder for encoder in encoders if encoder not in self.input_encoders
        ]

    @functools.cached_property
    def _staged_pipeline(self) -> StagedPipeline:
        # Its default label is validated but never learned, so any valid label will do.
        class_lists = [
            encoder.spec.settings.get("classes") for encoder in find_encoders(self.model)
        ]
        return StagedPipeline(self.model, next(filter(None, class_lists), [0])[0])

    @abstractmethod
    def compute_output(self, x: Record) -> Record:
        """Return the output for `x`, without learning."""

    @abstractmethod
    def features_to_output(self, features: Record) -> Record:
        """Return the output for a record that is already encoded."""

    @abstractmethod
    def get_passthrough(self, x: Record) -> Record:
        """Return the fields of `x` that are copied to its output."""

    @abstractmethod
    def check_label(self, y: Value) -> None:
        """Raise `InputError` for a label that the final model cannot learn."""

    @abstractmethod
    def compute_loss(self, output: Record, y: Value) -> float | None:
        """Return the loss of `output`, or None if the model has no loss."""

    def prepare_record(self, x: Record, y: Value) -> Record:
        """Validate a record, and return the part of its output that precedes learning."""
        if not isinstance(self.model, Encoder):  # a single encoder rejects a record atomically
            for encoder in self.input_encoders:
                encoder.check_one(x, y)
            for encoder in self._downstream_encoders:
                encoder.spec.check_label(y)
        return {}

    @abstractmethod
    def learn_record(self, x: Record, y: Value) -> Record:
        """Learn a prepared record, and return the remainder of its output."""

    def learn_unlabelled(self, x: Record) -> Record:
        """Update the steps that need no label, and return the output."""
        features = self._staged_pipeline.serve_event(x)[0]
        self._staged_pipeline.flush_warnings()
        return self.features_to_output(features)


class TransformerAdapter(ModelAdapter):
    """Outputs features, which replace the fields that they encode."""

    def __init__(self, model: Estimator) -> None:
        super().__init__(model)
        self._last_names: list[object] = []
        self._passthrough_names: list[object] = []

    def compute_output(self, x: Record) -> Record:
        features: Record = self.model.transform_one(x)
        return features

    def features_to_output(self, features: Record) -> Record:
        return features

    def get_passthrough(self, x: Record) -> Record:
        names = list(x)
        if names != self._last_names:  # consecutive records usually have the same fields
            self._last_names, self._passthrough_names = names, self._select_passthrough(names)
        return {name: x[name] for name in self._passthrough_names}

    def _select_passthrough(self, names: list[object]) -> list[object]:
        specs = [encoder.spec for encoder in self.input_encoders]
        passthrough = [name for name in names if not any(spec.encodes(name) for spec in specs)]
        for spec in specs:
            spec.check_no_output_is(passthrough)
        return passthrough

    def check_label(self, y: Value) -> None:
        """Accept every label. The encoders validate their own."""

    def compute_loss(self, output: Record, y: Value) -> None:
        return None

    def learn_record(self, x: Record, y: Value) -> Record:
        features: Record
        if isinstance(self.model, Encoder):
            features = self.model.learn_transform_one(x, y)
        else:
            features, *step_inputs = self._staged_pipeline.serve_event(x)
            self._staged_pipeline.learn_label(step_inputs, y)
            self._staged_pipeline.flush_warnings()
        return features


class PredictorAdapter(ModelAdapter):
    """Outputs the record and its prediction, which is made before the record is learned."""

    def __init__(self, model: Estimator) -> None:
        super().__init__(model)
        self._predictor = predictor = get_final_step(model)
        self._is_classifier = self._has_probabilities = isinstance(predictor, base.Classifier)
        self._is_regressor = isinstance(predictor, base.Regressor)
        self._can_predict = hasattr(predictor, "predict_one")  # an anomaly detector only scores
        if not self._can_predict and not hasattr(predictor, "score_one"):
            raise ValueError(f"a {type(predictor).__name__} neither transforms nor predicts")

    def compute_output(self, x: Record) -> Record:
        return self._compute_prediction(self.model, x)

    def features_to_output(self, features: Record) -> Record:
        return self._compute_prediction(self._predictor, features)

    def _compute_prediction(self, model: Estimator, x: Record) -> Record:
        if self._has_probabilities:
            try:
                probabilities = model.predict_proba_one(x)
            except NotImplementedError:
                self._has_probabilities = False
            else:
                return {
                    "prediction": max(probabilities, key=probabilities.get, default=None),
                    "probabilities": {
                        format_category(label): probabilities[label] for label in probabilities
                    },
                }
        return {"prediction": model.predict_one(x) if self._can_predict else model.score_one(x)}

    def get_passthrough(self, x: Record) -> Record:
        for name in x.keys() & {"prediction", "probabilities"}:
            raise InputError(f"an output would overwrite the field {name!r}")
        return dict(x)

    def check_label(self, y: Value) -> None:
        # river's models accept any label, and an invalid one corrupts their weights permanently.
        if self._is_classifier:
            if isinstance(y, (list, dict)):
                raise InputError(f"the label {format_value(y)} is not a single class")
            if not self._predictor._multiclass and y not in (0, 1):
                raise InputError(f"the label {format_value(y)} is not 0, 1 or a boolean")
        elif self._is_regressor:
            if isinstance(y, (str, list, dict)) or not math.isfinite(y):
                raise InputError(f"the label {format_value(y)} is not a finite number")
            if abs(y) > MAX_MAGNITUDE:
                raise InputError(f"the label {format_value(y)} is beyond ±{MAX_MAGNITUDE:g}")

    def compute_loss(self, output: Record, y: Value) -> float | None:
        """Raise `InputError` if the loss is not finite, since the gradient would not be either."""
        prediction, probabilities = output["prediction"], output.get("probabilities")
        if prediction is None or not (self._is_classifier or self._is_regressor):
            return None
        if self._is_regressor:
            loss = float(prediction - y) * float(prediction - y)
        elif probabilities:
            # A binary classifier's classes are False and True, even if its labels are 0 and 1.
            is_boolean = y in (0, 1) and format_category(y) not in probabilities
            probability = probabilities.get(format_category(bool(y) if is_boolean else y), 0.0)
            loss = -math.log(max(probability, _MIN_PROBABILITY))
        else:
            loss = float(prediction != y)
        if not math.isfinite(loss):
            raise InputError("the model's prediction is not finite; a feature may be NaN")
        return loss

    def prepare_record(self, x: Record, y: Value) -> Record:
        super().prepare_record(x, y)
        self.check_label(y)
        return self.compute_output(x)

    def learn_record(self, x: Record, y: Value) -> Record:
        if self.model._supervised:
            self.model.learn_one(x, y)
        else:
            self.model.learn_one(x)
        return {}


def make_adapter(model: Estimator) -> ModelAdapter:
    return PredictorAdapter(model) if ends_in_predictor(model) else TransformerAdapter(model)
