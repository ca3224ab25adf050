"""`encoder | model`: a river pipeline that parses each record once."""

from collections.abc import Callable

from river import compose

from streamenc.compose.rollback import Savepoint
from streamenc.core.signals import call_with_signals_deferred
from streamenc.core.types import Data, Estimator, Value
from streamenc.encoders.base import Encoder, find_encoders
from streamenc.encoders.frame_methods import prepare_frame
from streamenc.models.base import LinearModel
from streamenc.models.fused_pipeline import FusedPipeline
from streamenc.models.linear import LinearClassifier, LinearRegressor
lazy from streamenc.encoders.label_columns import FeatureFrame, find_label_columns
lazy from streamenc.encoders.row_order import check_label_order
lazy from streamenc.io.frames.frame import Frame
lazy from streamenc.models.batches import read_feature_rows, read_labels_and_weights

# Bounds the memory of a frame's features, and the latency of an interrupt.
_CHUNK_ROWS = 2**15

# Takes a record, its label, its weight and whether to learn it. Returns the prediction.
type _RecordProcessor = Callable[[Value, Value, Value, bool], Value]


class Pipeline(compose.Pipeline):
    """A river pipeline with identical results, where no step learns a record that is rejected.

    An encoder followed only by a linear model is fused with it, so no feature dict is built.

    Args:
        *steps: Transformers and optionally a final model, each alone or as a (name, step) pair.
    """

    def _build_plan(self) -> Estimator:
        steps: list[tuple[str, Estimator]] = list(self.steps.items())
        (_, first), *later_steps = steps
        last: Estimator = self._last_step
        self._first_step: Estimator = first
        self._later_steps = (
            compose.Pipeline(*later_steps) if later_steps and isinstance(first, Encoder) else None
        )
        self._label_checks = [
            step.spec.check_label for _, step in later_steps if isinstance(step, Encoder)
        ]
        self._label_checks += [last.check_label] if isinstance(last, LinearModel) else []
        self._process_fused: _RecordProcessor | None = None
        # A subclass may override any method, so it is not fused.
        is_builtin_encoder = self._later_steps and type(first).__module__.startswith("streamenc.")
        if (
            is_builtin_encoder
            and len(later_steps) == 1
            and type(last) in (LinearClassifier, LinearRegressor)
        ):
            self._process_fused = FusedPipeline(first._plan, last._learner).process_record
        self._is_fused_classifier = (
            self._process_fused is not None and type(last) is LinearClassifier
        )
        return super()._build_plan()

    @property
    def is_coupled(self) -> bool:
        """Whether the steps are a built-in encoder and a built-in linear model, which are fused."""
        return self._process_fused is not None and not self._LEARN_UNSUPERVISED_DURING_PREDICT

    def learn_one(self, x: Value, y: Value = None, **params: Value) -> None:
        """Update every step with a record. The model's features exclude the record's own label.

        Args:
            x: A mapping from field names to values.
            y: The label.
            **params: Passed to the steps that accept them, such as the weight `w`.

        Raises:
            InputError: An encoder rejects the record. No step learns it.
        """
        if self._plan is None:
            self._build_plan()
        if self._later_steps is None or self._LEARN_UNSUPERVISED_DURING_PREDICT:
            super().learn_one(x, y, **params)
        elif self._process_fused is not None:
            self._process_fused(x, y, params.get("w", 1.0) if params else 1.0, True)
        else:
            for check in self._label_checks:
                check(y)
            features = self._first_step.learn_transform_one(x, y, params.get("w", 1.0))
            self._later_steps.learn_one(features, y, **params)

    def learn_many(self, X: Data, y: Data = None, **params: Value) -> None:
        """Update every step with a frame, as `warm_start` does.

        If no encoder computes statistics and the model is river's, it learns one mini-batch.

        Args:
            X: A pandas, polars or Arrow frame.
            y: The labels, as a series, array or list.
            **params: Passed to the steps that accept them, such as the weights `w`.

        Raises:
            InputError: As for `warm_start`.
        """
        if self.is_coupled or any(encoder.spec.encodes_first for encoder in find_encoders(self)):
            w = params.pop("w", None)
            weights = w if w is None or hasattr(w, "__len__") else [w] * len(X)
            learn_frame(self, X, y, weights, **params)
        else:
            super().learn_many(X, y, **params)

    def predict_proba_one(self, x: Value, **params: Value) -> Value:
        """Return the probability of each class, as a dict. No step is modified.

        Args:
            x: A mapping from field names to values.
            **params: Passed to the steps that accept them.

        Raises:
            InputError: An encoder rejects the record.
        """
        if self._is_fused_classifier and not self._LEARN_UNSUPERVISED_DURING_PREDICT:
            assert self._process_fused is not None
            return self._process_fused(x, None, None, False)
        return super().predict_proba_one(x, **params)

    def predict_one(self, x: Value, **params: Value) -> Value:
        """Return the prediction of the last step. No step is modified.

        Args:
            x: A mapping from field names to values.
            **params: Passed to the steps that accept them.

        Raises:
            InputError: An encoder rejects the record.
        """
        if self._process_fused is None or self._LEARN_UNSUPERVISED_DURING_PREDICT:
            return super().predict_one(x, **params)
        prediction = self._process_fused(x, None, None, False)
        return max(prediction, key=prediction.get) if self._is_fused_classifier else prediction

    def explain_one(self, x: Value, **options: Value) -> dict[Value, float]:
        """Encode a record, and return each feature's contribution to the linear prediction.

        Args:
            x: A mapping from field names to values.
            **options: Those of the model's `explain_one`, such as `label`.

        Raises:
            InputError: An encoder rejects the record.
        """
        model: Estimator
        features, model = self._transform_one(x, {})
        contributions: dict[Value, float] = model.explain_one(features, **options)
        return contributions

    def predict_learn_many(self, X: Data, y: Data, w: Data = None) -> list[Value]:
        """Predict and then learn each row of a frame (prequentially), as the record loop would.

        It needs `encoder | LinearClassifier()` or `encoder | LinearRegressor()`. Rows that are
        already encoded go to the model's own `predict_learn_many`.

        Args:
            X: A pandas, polars or Arrow frame.
            y: The labels, as a series, array or list.
            w: The weights, in the same form.

        Returns:
            For each row, what `predict_proba_one` or a regressor's `predict_one` returned for it.

        Raises:
            InputError: A row is invalid, a named column is absent, or the rows are sorted by
                label. Nothing is learned.
            TypeError: The pipeline has other steps.
        """
        return self.play(X, y, w, predicts=True)

    def play(self, X: Data, y: Data, w: Data, predicts: bool) -> list[Value]:
        """Run `predict_learn_many`, with the same errors, optionally without predicting.

        Args:
            X: A pandas, polars or Arrow frame.
            y: The labels.
            w: The weights, or None.
            predicts: Whether to return the predictions, or an empty list.
        """
        if not self.is_coupled:
            raise TypeError(f"expected one encoder followed by a linear model, not {self}")
        encoder, model, spec = self._first_step, self[1], self._first_step.spec
        frame = prepare_frame(spec, X, y)
        spec.check_columns(frame.names if frame.row_count else spec.inputs)
        with encoder.lock, model.lock:
            labels, weights = read_labels_and_weights(model._learner, frame.row_count, y, w)
            if predicts or spec.needs_labels:
                check_label_order(spec, frame, frame.align_column(y, "y"))
            # Codes differ before and after learning, so one columnar pass is not enough.
            plan = encoder._plan
            needs_record_loop = (
                frame.arrays
                or plan.passthrough_stages
                or any(stage.learns_first for stage in plan.stages)
            )
            process_rows = self._process_records if needs_record_loop else self._process_columns
            with Savepoint([*plan.stages, model._learner]):
                return process_rows(frame, labels, weights, predicts)

    def _process_records(
        self, frame: Frame, labels: list[Value], weights: list[float], predicts: bool
    ) -> list[Value]:
        assert self._process_fused is not None
        predictions = []
        for x, label, weight in zip(frame.iter_records(), labels, weights, strict=True):
            if predicts:
                predictions.append(self._process_fused(x, None, None, False))
            self._process_fused(x, label, weight, True)
        return predictions

    def _process_columns(
        self, frame: Frame, labels: list[Value], weights: list[float], predicts: bool
    ) -> list[Value]:
        def process_chunk(X: Frame, y: list[Value], w: list[float]) -> list[Value]:
            matrix = self._first_step.encode_matrix(X, y, w, order=range(len(y)), check_order=False)
            predictions: list[Value] = self[1]._learner.process_rows(
                read_feature_rows(matrix, self._first_step.feature_names), y, w, predicts
            )
            return predictions

        predictions = []
        for start in range(0, frame.row_count, _CHUNK_ROWS):
            rows = slice(start, start + _CHUNK_ROWS)
            chunk = Frame(frame.data[rows].to_native())
            chunk.names = frame.names
            predictions += call_with_signals_deferred(
                process_chunk, chunk, labels[rows], weights[rows]
            )
        return predictions

    def __getstate__(self) -> list[tuple[str, Estimator]]:
        return list(self.steps.items())

    def __setstate__(self, state: list[tuple[str, Estimator]]) -> None:
        Pipeline.__init__(self, *state)

    def __add__(self, other: Estimator) -> Estimator:
        return compose.TransformerUnion(self, other)


def learn_frame(pipeline: Estimator, X: Data, y: Data, w: Data, **params: Value) -> None:
    """Implement `warm_start` for any river estimator. `params` are passed to its `learn_one`."""
    if isinstance(pipeline, Pipeline) and pipeline.is_coupled:
        pipeline.play(X, y, w, predicts=False)
        return
    frame = Frame(X)
    labels = frame.make_constant_column(None) if y is None else frame.align_column(y, "y")
    weights = frame.make_constant_column(1.0) if w is None else frame.align_column(w, "w")
    first_encoders = find_encoders(pipeline, first_only=True)
    for encoder in first_encoders:
        frame = FeatureFrame(frame, find_label_columns(encoder.spec, frame, y))
    for encoder in first_encoders:
        encoder.check_many(frame, y, w)
    for encoder in find_encoders(pipeline):
        if encoder.spec.needs_labels and (encoder in first_encoders or not encoder.spec.times):
            check_label_order(encoder.spec, frame, labels)
    for x, label, weight in zip(
        frame.iter_records(), labels.to_list(), weights.to_list(), strict=True
    ):
        pipeline.learn_one(x, label, **(params if w is None else params | {"w": weight}))
