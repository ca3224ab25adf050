"""Encoding of a training set without label leakage, and with little training-serving skew."""

import numpy as np
from scipy import sparse
from sklearn.utils import check_random_state

from streamenc.core.types import Data
from streamenc.encoders.row_order import (
    RowIndices,
    has_sorted_ties,
    is_sorted_by_label,
    read_epoch_seconds,
)
from streamenc.encoders.spec import Spec
from streamenc.io.frames.frame import Frame
from streamenc.sklearn.parameters import Adaptable

type RandomSeed = int | np.random.RandomState | None


def needs_ordered_encoding(spec: Spec) -> bool:
    """Return whether each row must be encoded from the rows before it, not from the final state.

    A count without retention only grows, so its running values differ from those served later.
    """
    return spec.needs_labels or bool(spec.times) or spec.fades_by_records


def choose_row_order(
    encoder: Adaptable, frame: Frame, y: Data, shuffle: bool | None, random_state: RandomSeed
) -> RowIndices:
    """Return the row indices in learning order, as documented for `SklearnEncoder`'s `shuffle`."""
    times = [name for name in encoder.spec.times if shuffle is None and name in frame.names]
    seconds = read_epoch_seconds(frame, times[0], None) if times else None
    if shuffle is None:
        shuffle = not any(
            part.spec.settings.get(name) is not None
            for part in encoder.parts
            for name in ("half_life", "window")
        )
        if not shuffle and y is not None:
            labels = frame.align_column(y, "y")
            shuffle = (
                is_sorted_by_label(labels, has_retention=True)
                if seconds is None
                else has_sorted_ties(labels, seconds)
            )
    order = np.arange(frame.row_count)
    if shuffle:
        check_random_state(random_state).shuffle(order)
    return order if seconds is None else order[seconds[order].argsort(kind="stable")]


def learn_and_encode(
    encoder: Adaptable, X: Data, y: Data, w: Data, order: RowIndices, is_sparse: bool
) -> Data:
    """Learn and encode the rows in `order`. Parts that need no order use their final state."""
    running = encoder.encode_matrix(X, y, w, order=order, sparse=is_sparse, check_order=False)
    unordered_specs = [part.spec for part in encoder.parts if not needs_ordered_encoding(part.spec)]
    indices = [index for spec in unordered_specs for index in encoder.spec.places_of(spec)]
    if not indices:
        return running
    final = encoder.encode_matrix(X, sparse=is_sparse)
    if not is_sparse:
        running[:, indices] = final[:, indices]
        return running
    running.data[np.isin(running.indices, indices)] = 0
    final.data[~np.isin(final.indices, indices)] = 0
    return sparse.csr_matrix(running + final)
