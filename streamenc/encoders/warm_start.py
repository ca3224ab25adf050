"""Trains a river pipeline on a dataframe."""

from streamenc.core.types import Data, Estimator
from streamenc.models.base import LinearModel
lazy from streamenc.encoders.pipeline import learn_frame


def warm_start(pipeline: Estimator, X: Data, y: Data = None, w: Data = None) -> None:
    """Train a river pipeline on a dataframe, with the same result as the record loop.

    Each row is encoded from the rows before it. `encoder | LinearClassifier()` runs over columns.

    Args:
        pipeline: The estimator to train.
        X: A pandas, polars or Arrow frame.
        y: The labels, as a series, array or list.
        w: The weights, in the same form.

    Raises:
        InputError: The first step, or a linear model directly after it, rejects a row, or the rows
            are sorted by a label that an encoder needs. Nothing is learned.
    """
    if isinstance(pipeline, LinearModel):
        pipeline.learn_many(X, y, w)
    else:
        learn_frame(pipeline, X, y, w)
