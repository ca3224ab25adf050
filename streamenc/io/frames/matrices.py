"""Encodes a batch as a NumPy or SciPy matrix, whose columns are `feature_names()`."""

import numpy as np
from numpy.typing import NDArray
lazy from scipy import sparse

from streamenc.core.errors import InputError
from streamenc.core.layout import ColumnLayout
from streamenc.core.names import InputName
from streamenc.io.frames.batch import Batch
from streamenc.io.frames.blocks import (
    DenseBlock,
    build_dense_columns,
    build_sparse_matrix,
    check_dense_size,
)
from streamenc.io.frames.frame import Frame


def build_matrix(batch: Batch, is_sparse: bool) -> NDArray[np.float64] | sparse.csr_matrix:
    """Run the batch, and return the selected columns and then the learned fields' outputs."""
    selected = [_read_numbers(batch.frame, name) for name in batch.plan.selected]
    blocks = batch.execute_steps()
    # A stage that has learned no field has no column order yet, so it takes the frame's.
    outputs = [
        group
        for run in batch.runs
        for group in run.stage.get_outputs() or run.stage.get_outputs(run.operators)
    ]
    layout = ColumnLayout(outputs)
    if not is_sparse:
        check_dense_size(batch.step_count, layout.width)
    if is_sparse or not all(isinstance(block, DenseBlock) for block in blocks):
        matrix = build_sparse_matrix(blocks, layout, batch.step_count)
        matrix = matrix if is_sparse else matrix.toarray()
    else:
        names, values = build_dense_columns(blocks, outputs, batch.step_count, np.float64)
        if names != (expected_names := layout.get_names(np.arange(layout.width))):
            index_by_name = {name: index for index, name in enumerate(names)}
            values = values[[index_by_name[name] for name in expected_names]]
        matrix = values.T
    if batch.order is not None:
        inverse = np.empty_like(batch.order)
        inverse[batch.order] = np.arange(batch.step_count)
        matrix = matrix[inverse] if is_sparse else np.take(matrix.T, inverse, axis=1).T
    if not selected:
        return matrix
    if is_sparse:
        return sparse.hstack([sparse.csr_matrix(np.column_stack(selected)), matrix], "csr")
    return np.hstack([np.column_stack(selected), matrix])


def _read_numbers(frame: Frame, name: InputName) -> NDArray[np.float64]:
    column = frame.read_columns([name])[name]
    try:
        values = np.array(column.values, np.float64)
    except TypeError, ValueError:
        raise InputError(f"the selected field {name!r} must be numeric to be in a matrix") from None
    numbers: NDArray[np.float64] = values[column.indices]
    return numbers
