"""The dataframe methods of encoders. The dataframe libraries are imported on first use."""

import contextlib
import functools
from collections.abc import Iterator

import numpy as np

from streamenc.compose.rollback import Savepoint
from streamenc.core.column_executor import EMIT, LEARN
from streamenc.core.errors import InputError, format_value
from streamenc.core.layout import ColumnLayout, validate_column_indices
from streamenc.core.record_methods import RecordMethods
from streamenc.core.types import Data, Parameters, Value
from streamenc.encoders.spec import Spec
lazy from streamenc.encoders.label_columns import FeatureFrame, find_label_columns
lazy from streamenc.encoders.row_order import check_row_order
lazy from streamenc.io.frames.batch import Batch
lazy from streamenc.io.frames.blocks import build_dense_columns, build_frame
lazy from streamenc.io.frames.frame import Frame, as_frame
lazy from streamenc.io.frames.integrity import validate_permutation
lazy from streamenc.io.frames.matrices import build_matrix

_MIN_ROWS_FOR_WARM_START_WARNING = 1000


def prepare_frame(spec: Spec, X: Data, y: Data) -> Frame:
    """Return `X` as the `Frame` that an encoder reads.

    A text encoder also accepts a series, array or list. The columns that hold `y` are hidden if
    only `fields=None` selects them, which prevents target leakage. A `Frame` is already prepared.
    """
    if isinstance(X, Frame):
        return X
    frame = Frame(as_frame(X, list(spec.inputs or ["text"])) if spec.takes_text else X)
    if y is None or not spec.reads_all:
        return frame
    frame = FeatureFrame(frame)
    return FeatureFrame(frame, find_label_columns(spec, frame, y))


def _make_sklearn_hint(name: str) -> property:
    """Return a property that explains a missing method. scikit-learn needs `hasattr` false."""

    def raise_error(encoder: object) -> None:
        raise AttributeError(
            f"an encoder has no {name}: call to_sklearn() for a scikit-learn transformer, "
            "or use learn_many and transform_many"
        )

    return property(raise_error)


class FrameMethods(RecordMethods):
    fit, partial_fit, transform, fit_transform = map(
        _make_sklearn_hint, ["fit", "partial_fit", "transform", "fit_transform"]
    )

    @functools.cached_property
    def spec(self) -> Spec:
        """The description of this encoder's inputs and outputs."""
        raise NotImplementedError

    def learn_many(self, X: Data, y: Data = None, w: Data = None) -> None:
        """Learn each row of a frame, as `learn_one` does.

        Args:
            X: A pandas, polars or Arrow frame.
            y: The labels, as a series, array or list, if the encoder needs them.
            w: The weights, in the same form.

        Raises:
            InputError: A row is invalid, or a named column is absent. Nothing is learned.
        """
        with self._open_batch(X, y, w, LEARN) as batch:
            batch.execute_steps()

    def transform_many(self, X: Data) -> Data:
        """Encode each row of a frame, as `transform_one` does.

        Args:
            X: A pandas, polars or Arrow frame.

        Returns:
            A frame of the same library, with 0 where a record would lack a feature.

        Raises:
            InputError: A row is invalid, or the result would be too large to be dense.
        """
        with self._open_batch(X, None, None, EMIT) as batch:
            return self._build_output_frame(batch)

    def learn_transform_many(
        self, X: Data, y: Data = None, w: Data = None, *, check_order: bool = True
    ) -> Data:
        """Encode and learn each row in order, as `learn_transform_one` does.

        Statistics are point-in-time: a row is encoded from the rows before it. The result has the
        format of `transform_many`.

        Args:
            X: A pandas, polars or Arrow frame.
            y: The labels, as a series, array or list, if the encoder needs them.
            w: The weights, in the same form.
            check_order: Whether to reject rows that are sorted by label, or that are far from the
                order of the encoder's `time=`, if that would change the result.

        Raises:
            InputError: A row or the row order is invalid. Nothing is learned.
        """
        with self._open_batch(X, y, w, EMIT | LEARN, check_order=check_order) as batch:
            return self._build_output_frame(batch)

    def transform_sparse(self, X: Data) -> Data:
        """Encode each row of a frame into a sparse matrix.

        Args:
            X: A pandas, polars or Arrow frame.

        Returns:
            A SciPy CSR matrix, whose columns are `feature_names()`.

        Raises:
            InputError: A row is invalid, or `keep_rest` would pass a column through.
        """
        return self.encode_matrix(X)

    def check_many(self, X: Data, y: Data = None, w: Data = None) -> None:
        """Validate a frame without learning it.

        Args:
            X: A pandas, polars or Arrow frame.
            y: The labels, as a series, array or list, if the encoder needs them.
            w: The weights, in the same form.

        Raises:
            InputError: `learn_many` would reject the frame.
        """
        with self._open_batch(X, y, w, LEARN):
            pass

    def encode_matrix(
        self,
        X: Data,
        y: Data = None,
        w: Data = None,
        *,
        order: Data = None,
        sparse: bool = True,
        check_order: bool = True,
    ) -> Data:
        """Return a matrix whose columns are `feature_names()`, regardless of the frame's columns.

        Args:
            X: A pandas, polars or Arrow frame.
            y: The labels, if the rows are to be learned.
            w: Their weights.
            order: A permutation of the row indices. If set, the rows are learned in it, as
                `learn_transform_one` would. The result keeps the order of `X`.
            sparse: Whether to return a SciPy CSR matrix or a NumPy array. An array omits the
                columns that `keep_rest` would pass through.
            check_order: As in `learn_transform_many`.

        Raises:
            InputError: A row or the row order is invalid. Nothing is learned.
        """
        action = EMIT if order is None else EMIT | LEARN
        with self._open_batch(
            X, y, w, action, order, known_only=True, check_order=check_order
        ) as batch:
            passthrough = [
                name for name in batch.passthrough_names if name not in self._plan.selected
            ]
            if sparse and passthrough:
                raise InputError(
                    f"a sparse matrix cannot keep the columns {format_value(passthrough)}"
                )
            return build_matrix(batch, sparse)

    def feature_names(self, places: Data = None) -> list[Value]:
        """Return the current output names in order of arrival, including every slot of a hasher.

        Args:
            places: The column indices to name, which avoids naming every slot. By default, all.

        Raises:
            IndexError: One of `places` is not an integer from 0 to the last column's index.
        """
        with self._plan.lock:
            outputs = [output for stage in self._plan.stages for output in stage.get_outputs()]
            layout, selected = ColumnLayout(outputs), self._plan.selected
            offset = len(selected)
            width = offset + layout.width
            indices = np.arange(width) if places is None else validate_column_indices(places, width)
            names = iter(layout.get_names(indices[indices >= offset] - offset))
            return [
                selected[index] if index < offset else next(names) for index in indices.tolist()
            ]

    @contextlib.contextmanager
    def _open_batch(
        self,
        X: Data,
        y: Data,
        w: Data,
        action: int,
        order: Data = None,
        known_only: bool = False,
        check_order: bool = False,
    ) -> Iterator[Batch]:
        """Yield a validated batch under the lock. Roll back if it can still fail, and does."""
        spec = self.spec
        frame = prepare_frame(spec, X, y)
        has_labels = y is not None and spec.needs_labels
        labels = frame.align_column(y, "y") if has_labels else frame.make_constant_column(None)
        weights = frame.make_constant_column(1.0 if w is None else w)
        weights = frame.align_column(w, "w") if hasattr(w, "__len__") else weights
        if order is not None:
            order = validate_permutation(order, frame.row_count)
            labels, weights = labels.take_rows(order), weights.take_rows(order)
        with self._plan.lock:
            batch = Batch(self._plan, frame, action, labels, weights, order, known_only)
            if check_order and action == EMIT | LEARN:
                check_row_order(spec, frame, labels, order)
            may_grow_wide = not (spec.is_dense or spec.is_stateless or known_only)
            needs_rollback = action == EMIT | LEARN and (
                spec.refuses_unseen or (may_grow_wide and batch.may_grow_too_wide())
            )
            with Savepoint(self._plan.stages) if needs_rollback else contextlib.nullcontext():
                yield batch
        self._plan.flush_warnings()

    def _build_output_frame(self, batch: Batch) -> Data:
        blocks = batch.execute_steps()
        names, values = build_dense_columns(
            blocks, batch.get_outputs(), batch.emitted_count, self.spec.dtype
        )
        return build_frame(batch.frame, names, values, batch.passthrough_names)

    # `river.compose.Pipeline.learn_many` calls these two, before and after it transforms a batch.

    def _learn_many_before(self, X: Data, params: Parameters) -> None:
        if not self.spec.encodes_first:
            self.learn_many(X, None, params.get("w"))
        if not hasattr(X, "index") and self.spec.has_integer_names:
            self._emit_warning(
                "hashed columns have string names in this frame library but integer names in "
                "records, so the model cannot match them; set prefix=, or use warm_start"
            )

    def _learn_many_after(self, X: Data, y: Data, params: Parameters) -> None:
        if self.spec.encodes_first:
            record_count = self._plan.get_record_count()
            self.learn_many(X, y, params.get("w"))
            if len(X) >= _MIN_ROWS_FOR_WARM_START_WARNING and len(X) > record_count:
                self._emit_warning(
                    f"Pipeline.learn_many encoded {len(X):,} rows from only {record_count:,} "
                    "earlier records, so the features are uninformative; use streamenc.warm_start"
                )

    def _emit_warning(self, message: str) -> None:
        self._plan.stages[0].pending_warnings.append(message)
        self._plan.flush_warnings()
