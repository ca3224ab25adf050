"""`SklearnEncoder`. Stored pickles name this module, so the class must stay here."""

import collections
import copy
from collections.abc import Sequence
from typing import Self

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils._set_output import _get_output_config
from sklearn.utils.validation import _check_feature_names_in, check_is_fitted

from streamenc.core.errors import InputError, format_value
from streamenc.core.names import OutputNaming
from streamenc.core.types import Data, Parameters, State, Value
from streamenc.encoders.frame_methods import prepare_frame
from streamenc.encoders.label_columns import FeatureFrame
from streamenc.io.frames.blocks import build_frame
from streamenc.io.frames.frame import Frame
from streamenc.sklearn import inputs, names, training
from streamenc.sklearn.parameters import Adaptable, clone_with_parameters, get_parameters
from streamenc.state.migrations.sklearn import migrate_adapter_state


class SklearnEncoder(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """An encoder or a union as a transformer. Grid searches can set the encoder's parameters.

    Args:
        encoder: The template, which is never modified. If it is already trained, `transform` and
            `partial_fit` continue from its state.
        shuffle: Whether `fit_transform` learns the rows in random order or in input order. By
            default it shuffles, unless the encoder has a `half_life` or `window`: then it sorts by
            `time=`, or else uses the input order. Rows that are sorted by label, or ties in time
            that are, are shuffled even then.
        random_state: Seeds the shuffle.
        sparse_output: Whether to return a CSR matrix. By default, one-hot, hashed and table
            features are sparse, unless `set_output` requests a frame.

    Attributes:
        encoder_: The fitted encoder.
    """

    # The values before `fit`. Renaming one needs a migration, since pickles store them.
    _columns: Sequence[Value] = ()
    _label_columns: Sequence[Value] = ()  # those of `_columns` that held `y`, and are ignored
    _has_safe_names = True
    _passthrough_index: int | None = None  # of the first `keep_rest` output; None means last

    def __init__(
        self,
        encoder: Adaptable,
        shuffle: bool | None = None,
        random_state: training.RandomSeed = 0,
        sparse_output: bool | None = None,
    ) -> None:
        self.encoder = encoder
        self.shuffle = shuffle
        self.random_state = random_state
        self.sparse_output = sparse_output

    def get_params(self, deep: bool = True) -> Parameters:
        """Return the adapter's parameters.

        Args:
            deep: Whether to include the encoder's parameters.
        """
        parameters: Parameters = super().get_params(deep=False)
        # scikit-learn requires that an invalid `encoder` raise no error before `fit`.
        if deep and hasattr(self.encoder, "parts"):
            return parameters | get_parameters(self.encoder)
        return parameters

    def set_params(self, **params: object) -> Self:
        """Set parameters of the adapter or of its encoder.

        Args:
            **params: New values, by the names that `get_params` lists.

        Raises:
            ValueError: A name is unknown, or a value is invalid.
        """
        adapter_names = self.get_params(deep=False)
        super().set_params(
            **{name: value for name, value in params.items() if name in adapter_names}
        )
        changes = {
            name.removeprefix("encoder__"): value
            for name, value in params.items()
            if name not in adapter_names
        }
        current = get_parameters(self.encoder) if changes else {}
        if unknown := changes.keys() - current.keys():
            raise ValueError(
                f"unknown parameters {sorted(unknown)}; expected any of {list(current)}"
            )
        if any(value is not current[name] for name, value in changes.items()):
            self.encoder = clone_with_parameters(self.encoder, changes)
        return self

    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Learn the rows with an untrained clone of the encoder.

        Args:
            X: A frame or an array.
            y: The labels, if the encoder needs them.
            sample_weight: The rows' weights.

        Raises:
            InputError: A row is invalid, `X` is empty, all weights are 0, or no label matches
                `positive`.
        """
        encoder, frame, y, weights = self._prepare_fit(X, y, sample_weight)
        features = prepare_frame(encoder.spec, frame, y)
        encoder.learn_many(features, y, weights)
        return self._finish_fit(encoder, frame, features, X)

    def partial_fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Learn more rows. New outputs are appended, so existing columns keep their indices.

        Args:
            X: A frame or an array.
            y: The labels, if the encoder needs them.
            sample_weight: The rows' weights.

        Raises:
            InputError: A row is invalid, or the columns do not match those of `fit`.
        """
        y, weights = (
            inputs.validate_labels(self.encoder, y),
            inputs.unwrap_array_like(sample_weight),
        )
        if hasattr(self, "encoder_"):
            features = prepare_frame(self.encoder_.spec, self._make_frame(X, is_learning=True), y)
            self.encoder_.learn_many(FeatureFrame(features, self._label_columns), y, weights)
            return self
        encoder, frame = copy.copy(self.encoder), self._make_frame(X)
        features = prepare_frame(encoder.spec, frame, y)
        encoder.learn_many(features, y, weights)
        return self._finish_fit(encoder, frame, features, X)

    def transform(self, X: Data) -> Data:
        """Return the rows' features, computed from the final learned state.

        Args:
            X: A frame or an array.

        Returns:
            An array, a CSR matrix or a frame, whose columns are `get_feature_names_out()`.

        Raises:
            InputError: A row is invalid, or the columns do not match those of `fit`.
            NotFittedError: The encoder is untrained.
        """
        check_is_fitted(self)
        frame = self._make_frame(X)
        features = FeatureFrame(Frame(frame), self._label_columns)
        encoded = self._get_encoder().encode_matrix(features, sparse=self._is_sparse())
        return self._insert_passthrough_columns(frame, encoded)

    def fit_transform(self, X: Data, y: Data = None, sample_weight: Data = None) -> Data:
        """Fit, and return training features, none of which depends on its own row's label.

        Args:
            X: A frame or an array.
            y: The labels, if the encoder needs them.
            sample_weight: The rows' weights.

        Raises:
            InputError: A row is invalid, `X` is empty, all weights are 0, or no label matches
                `positive`.
        """
        if not training.needs_ordered_encoding(self.encoder.spec):
            return self.fit(X, y, sample_weight).transform(X)
        encoder, frame, y, weights = self._prepare_fit(X, y, sample_weight)
        features = prepare_frame(encoder.spec, frame, y)
        order = training.choose_row_order(encoder, features, y, self.shuffle, self.random_state)
        encoded = training.learn_and_encode(encoder, features, y, weights, order, self._is_sparse())
        self._finish_fit(encoder, frame, features, X)
        return self._insert_passthrough_columns(frame, encoded)

    def get_feature_names_out(self, input_features: Data = None) -> NDArray[np.object_]:
        """Return the output names, in a form that LightGBM and XGBoost accept.

        Args:
            input_features: The names of the columns, if `fit` was given an array.
        """
        check_is_fitted(self)
        encoder, naming = self._get_encoder(), OutputNaming(is_safe=self._has_safe_names)
        encoded_names = (
            names.get_safe_feature_names(encoder) if naming.is_safe else encoder.feature_names()
        )
        outputs, renames = list(map(str, encoded_names)), {}
        if input_features is not None and self._columns:
            new_names = _check_feature_names_in(self, input_features)
            name_by_column = dict(zip(self._columns, new_names, strict=True))
            renames = {old: new for old, new in name_by_column.items() if old != new}
            if renames:
                outputs = names.rename_fields(encoder, outputs, name_by_column, naming)
        selected, passthrough = encoder.spec.passed_through(()), self._get_passthrough_columns()
        input_names = [
            naming.escape_text(str(renames.get(name, name))) for name in [*selected, *passthrough]
        ]
        outputs[: len(selected)] = input_names[: len(selected)]
        index = self._get_passthrough_index(len(outputs))
        outputs[index:index] = input_names[len(selected) :]
        if input_names and len(set(outputs)) < len(outputs):
            [(name, _)] = collections.Counter(outputs).most_common(1)
            raise InputError(f"an output would collide with the column {format_value(name)}")
        return np.array(outputs, dtype=object)

    def _prepare_fit(self, X: Data, y: Data, weights: Data) -> tuple[Adaptable, Data, Data, Data]:
        encoder, weights = self.encoder.clone(), inputs.unwrap_array_like(weights)
        frame, y = inputs.make_initial_frame(encoder.spec, X), inputs.validate_labels(encoder, y)
        inputs.check_named_labels(encoder, frame, y)
        if weights is not None and not np.any(np.asarray(weights)):
            raise InputError("every sample weight is zero; sample_weight needs a positive value")
        return encoder, frame, y, weights

    def _finish_fit(self, encoder: Adaptable, frame: Data, features: Frame, X: Data) -> Self:
        self.encoder_, self._has_safe_names = encoder, True
        self._columns = list(Frame(frame).names)
        self._label_columns = [name for name in self._columns if name not in features.names]
        self._passthrough_index = (
            len(encoder.feature_names()) if self._get_passthrough_columns() else 0
        )
        self.n_features_in_ = len(self._columns)
        self.__dict__.pop("feature_names_in_", None)
        if frame is X and all(isinstance(name, str) for name in self._columns):
            self.feature_names_in_ = np.array(self._columns, dtype=object)
        return self

    def _get_encoder(self) -> Adaptable:
        encoder: Adaptable = getattr(self, "encoder_", self.encoder)
        return encoder

    def _get_passthrough_index(self, output_count: int) -> int:
        return output_count if self._passthrough_index is None else self._passthrough_index

    def _make_frame(self, X: Data, is_learning: bool = False) -> Data:
        if hasattr(self, "encoder_"):
            return inputs.make_fitted_frame(
                self.encoder_.spec, X, self._columns, self._label_columns, is_learning
            )
        return inputs.make_initial_frame(self.encoder.spec, X, min_row_count=0)

    def _get_passthrough_columns(self) -> list[Value]:
        """Return the `keep_rest` columns. Those of a `Select` are already in the matrix."""
        spec = self._get_encoder().spec
        columns = [name for name in self._columns if name not in self._label_columns]
        return spec.passed_through(columns)[len(spec.passed_through(())) :]

    def _insert_passthrough_columns(self, X: Data, encoded: Data) -> Data:
        """Add the `keep_rest` columns. To preserve their dtypes, return a frame for a frame."""
        if not (passthrough := self._get_passthrough_columns()):
            return encoded
        frame, index = Frame(X), self._get_passthrough_index(encoded.shape[1])
        if frame.arrays:
            arrays = [frame.arrays[name] for name in passthrough]
            encoded = encoded if arrays[0].dtype.kind == "f" else encoded.astype(object)
            return np.column_stack([encoded[:, :index], *arrays, encoded[:, index:]])
        outputs = self.get_feature_names_out().tolist()
        encoded_names = outputs[:index] + outputs[index + len(passthrough) :]
        joined = nw.from_native(
            build_frame(frame, encoded_names, encoded.T, passthrough), eager_only=True
        )
        return joined.rename(dict(zip(passthrough, outputs[index:], strict=False)))[
            outputs
        ].to_native()

    def _is_sparse(self) -> bool:
        if self.sparse_output is not None:
            return self.sparse_output
        outputs_frame = _get_output_config("transform", self)["dense"] != "default"
        has_passthrough = any(part.spec.settings.get("keep_rest") for part in self.encoder.parts)
        return self.encoder.spec.is_sparse and not outputs_frame and not has_passthrough

    def __sklearn_is_fitted__(self) -> bool:
        spec = self.encoder.spec
        return hasattr(self, "encoder_") or spec.is_stateless or not spec.is_new

    def __sklearn_tags__(self) -> Tags:
        tags, spec = super().__sklearn_tags__(), self.encoder.spec
        tags.input_tags.categorical = tags.input_tags.string = tags.input_tags.allow_nan = True
        tags.input_tags.one_d_array = spec.takes_text
        tags.requires_fit = not spec.is_stateless
        tags.target_tags.required = spec.needs_labels
        tags.transformer_tags.preserves_dtype = []
        return tags

    def __sklearn_clone__(self) -> Self:
        clone: Self = super().__sklearn_clone__()
        clone.encoder = self.encoder.clone()  # a clone must be untrained
        return clone

    def __setstate__(self, state: State) -> None:
        super().__setstate__(migrate_adapter_state(state))
