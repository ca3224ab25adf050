"""The base class of the linear classifier and the linear regressor."""

import numbers
from typing import Self

from river import base

from streamenc.core.errors import InputError, format_value
from streamenc.core.labels import as_float
from streamenc.core.locks import Lock
from streamenc.core.signals import call_with_signals_deferred
from streamenc.core.types import Data, Estimator, Parameters, State, Value
from streamenc.models.learners import Learner, Prediction
from streamenc.state import files
lazy from streamenc.models.batches import read_feature_rows, read_labels_and_weights

MAX_BITS = 26
MAX_RATE = 1000


class LinearModel[LearnerType: Learner = Learner](base.Estimator):
    """The river interface and the persistence of a `Learner`."""

    bits: int
    rate: float

    def __init__(self, bits: int = 20, rate: float = 0.12) -> None:
        if type(bits) is bool or not isinstance(bits, numbers.Integral) or not 0 < bits <= MAX_BITS:
            raise ValueError(
                f"bits must be an integer from 1 to {MAX_BITS}, not {format_value(bits)}"
            )
        if not 0 < as_float(rate) <= MAX_RATE:
            raise ValueError(
                f"rate must be a number above 0 and at most {MAX_RATE}, not {format_value(rate)}"
            )
        self.bits, self.rate = int(bits), float(rate)
        self._learner: LearnerType = self._make_learner()

    def _make_learner(self) -> LearnerType:
        raise NotImplementedError

    @property
    def lock(self) -> Lock:
        """The lock that every method holds. Acquire an encoder's lock before it, never after."""
        return self._learner.lock

    def learn_one(self, x: Value, y: Value, w: float = 1.0) -> None:
        """Learn a record.

        Args:
            x: A mapping from feature names to finite numbers. An absent feature is 0.
            y: The label.
            w: The sample weight, which approximates that many repeats.

        Raises:
            InputError: A feature, the label or the weight is invalid. Nothing is learned.
        """
        self._learner.process_record(x, y, w, True)

    def check_label(self, y: Value) -> None:
        """Validate a label without learning it.

        Args:
            y: The label.

        Raises:
            InputError: `learn_one` would reject it.
        """
        self._learner.parse_label(y)

    def learn_many(self, X: Data, y: Data, w: Data = None, names: Data = None) -> None:
        """Learn each row in order, as `learn_one` would.

        Args:
            X: A frame of numbers, a NumPy array or a SciPy sparse matrix.
            y: The labels, as a series, array or list.
            w: The weights, in the same form.
            names: The names of a matrix's columns, as in `predict_learn_many`.

        Raises:
            InputError: A feature, a label or a weight is invalid. Nothing is learned.
        """
        self._process_batch(X, y, w, names, predicts=False)

    def predict_learn_many(
        self, X: Data, y: Data, w: Data = None, names: Data = None
    ) -> list[Prediction]:
        """Predict each row of features and then learn it, exactly as the record loop would.

        For rows that are already encoded, such as the features that were served. To encode them
        too, call this method of `encoder | model`.

        Args:
            X: A pandas, polars or Arrow frame of numbers, a NumPy array or a SciPy sparse matrix.
            y: The labels, as a series, array or list.
            w: The weights, in the same form. A row of weight 0 is only predicted.
            names: The names of a matrix's columns, such as `encoder.feature_names()`, or that
                method itself, which is then called only for the non-zero columns. The default is
                the column indices, which is how a hasher names its slots.

        Returns:
            For each row, the result of `predict_proba_one`, or of a regressor's `predict_one`.

        Raises:
            InputError: A feature, a label or a weight is invalid. Nothing is learned.
        """
        return self._process_batch(X, y, w, names, predicts=True)

    def _process_batch(
        self, X: Data, y: Data, w: Data, names: Data, predicts: bool
    ) -> list[Prediction]:
        rows = read_feature_rows(X, names)
        with self.lock:
            labels, weights = read_labels_and_weights(self._learner, len(rows[0]) - 1, y, w)
            return call_with_signals_deferred(
                self._learner.process_rows, rows, labels, weights, predicts
            )

    def _predict_batch(self, X: Data) -> list[Prediction]:
        rows = read_feature_rows(X)
        with self.lock:
            return self._learner.process_rows(rows, [], [0.0] * (len(rows[0]) - 1), True)

    def explain_one(self, x: Value) -> dict[Value, float]:
        """Return each feature's contribution to the prediction, the largest first."""
        raise NotImplementedError

    def debug_one(self, x: Value) -> str:
        """Format `explain_one` as text, for a river pipeline's `debug_one`.

        Args:
            x: A mapping from feature names to finite numbers.

        Raises:
            InputError: A feature is not a finite number.
        """
        contributions = self.explain_one(x)
        return "\n".join(
            f"{contribution:+12.5g}  {name!r}" for name, contribution in contributions.items()
        )

    # State

    def save(self, path: files.PathLike) -> None:
        """Write the full state, atomically and as data only. `streamenc.load` reads it.

        Args:
            path: The file to write. An existing file is replaced only once the new one is complete.

        Raises:
            InputError: The model is a subclass, or its labels are not plain data. Use `pickle`.
            OSError: The file cannot be written.
        """
        files.write_atomically(path, files.pack_document(self.as_data()))

    def as_data(self) -> State:
        """Return the document that `save` writes: JSON values and arrays of floats."""
        if not type(self).__module__.startswith("streamenc."):
            raise InputError(f"load could not rebuild a {type(self).__name__}; pickle it instead")
        return {
            "type": type(self).__name__,
            "settings": self._get_params(),
            "state": self._export_state(),
        }

    def _export_state(self) -> State:
        with self.lock:
            return self._learner.export_state()

    def restore(self, state: State) -> None:
        """Replace the learned state.

        Args:
            state: The `"state"` entry of the result of `as_data`.
        """
        with self.lock:
            self._learner.restore_state(state)

    def clone(self, new_params: Parameters | None = None, include_attributes: bool = False) -> Self:
        """Return a new model with the same parameters.

        Args:
            new_params: Parameters to change.
            include_attributes: Whether to copy the learned state.

        Raises:
            ValueError: `include_attributes` is true and `new_params` changes `bits`.
        """
        clone = type(self)(**self._get_params() | (new_params or {}))
        if include_attributes:
            if clone.bits != self.bits:
                raise ValueError(
                    f"state learned with bits={self.bits} cannot be kept with bits={clone.bits}"
                )
            clone._learner.restore_state(self._export_state())
        return clone

    def _inherit_state(self, old: Estimator, has_consumer: bool) -> Estimator | None:
        if type(old) is not type(self):
            return None
        return old.clone(self._get_params(), include_attributes=True)

    def __getstate__(self) -> State:
        # Stored pickles have the key "_learner", so that attribute cannot be renamed.
        return self.__dict__ | {"_learner": self._export_state()}

    def __setstate__(self, state: State) -> None:
        self.__dict__.update(state)
        self._learner = self._make_learner()
        self._learner.restore_state(state["_learner"])

    def __setattr__(self, name: str, value: object) -> None:
        if name in ("bits", "rate", "margin") and name in self.__dict__:
            raise AttributeError(
                f"parameter {name} is read-only; use clone({{{name!r}: ...}}) to change it"
            )
        super().__setattr__(name, value)
