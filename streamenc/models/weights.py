"""A hashed weight table, trained by AdaGrad with normalised updates.

`docs/linear-model.md` gives the update rule.
"""

import math

import numpy as np

from streamenc.core.arrays import allocate_floats, allocate_longs, as_floats, validate_array
from streamenc.core.types import State
from streamenc.models.vector import FeatureVector

MAX_CLASSES = 1000

# The columns of a table row. The last two are per feature, and shared by all its outputs.
_WEIGHT = 0
_SQUARED_GRADIENTS = 1
_SCALE_EXCESS = 2  # the feature's scale minus 1, where the scale is the mean of max(|x|, 1)
_TOTAL_WEIGHT = 3
_ROW_SIZE = 4

_EPSILON = 0.02  # keeps a first, tiny gradient from taking a full step
_MAGNITUDE_GAIN = 1.25  # a large weight is likely to need further growth
_SCALE_GAIN = 3.0  # a feature that had to be scaled down tends to need a larger weight
# Clipping limits, so that one outlier distorts neither a feature's scale nor its later steps.
_MAX_SCALE_RATIO = 30.0
_MAX_SQUARED_GRADIENT = 1e4
_MAX_INPUT = 1000.0
_MAX_INITIAL_SCALE = 1e100


class Weights:
    """2**bits rows of weights. A feature's weight for output `k` is `k` rows after its own row.

    The first `size` entries of `offsets` and `inputs` hold the loaded record, intercept last.
    """

    def __init__(self, bits: int, rate: float) -> None:
        self.mask, self.rate = (1 << bits) - 1, rate
        self.intercept_row = self.mask + MAX_CLASSES
        self.table = allocate_floats(_ROW_SIZE * (self.intercept_row + MAX_CLASSES))
        self.size = 0
        self._allocate_buffers(0)

    def _allocate_buffers(self, capacity: int) -> None:
        self.offsets = allocate_longs(capacity)
        self.inputs, self.steps = allocate_floats(capacity), allocate_floats(capacity)

    def load_features(self, vector: FeatureVector, weight: float) -> None:
        """Load and scale a record's features. A non-zero `weight` first updates their scales."""
        size = vector.size
        if size >= len(self.inputs):
            self._allocate_buffers(2 * size + 64)
        for entry in range(size):
            offset, value = _ROW_SIZE * (vector.ids[entry] & self.mask), vector.values[entry]
            if weight:
                self._update_scale(offset, abs(value), weight)
            self.offsets[entry], self.inputs[entry] = offset, self._scale_value(offset, value)
        self.offsets[size], self.inputs[size] = _ROW_SIZE * self.intercept_row, 1.0
        self.size = size + 1

    def _update_scale(self, offset: int, magnitude: float, weight: float) -> None:
        excess, total_weight = (
            self.table[offset + _SCALE_EXCESS],
            self.table[offset + _TOTAL_WEIGHT],
        )
        self.table[offset + _TOTAL_WEIGHT] = total_weight + weight
        if magnitude > 1 or excess:
            limit = _MAX_SCALE_RATIO * (1 + excess) if total_weight else _MAX_INITIAL_SCALE
            magnitude = max(1.0, min(magnitude, limit))
            self.table[offset + _SCALE_EXCESS] += (magnitude - 1 - excess) * (
                weight / (total_weight + weight)
            )

    def _scale_value(self, offset: int, value: float) -> float:
        scaled = value / (1 + self.table[offset + _SCALE_EXCESS])
        return max(-_MAX_INPUT, min(scaled, _MAX_INPUT))

    def compute_score(self, output: int) -> float:
        total = 0.0
        for entry in range(self.size):
            total += (
                self.table[self.offsets[entry] + _ROW_SIZE * output + _WEIGHT] * self.inputs[entry]
            )
        return total

    def compute_contribution(self, feature_id: int, value: float, output: int) -> float:
        """Return the term that one feature adds to the score of `output`."""
        offset = _ROW_SIZE * (feature_id & self.mask)
        return self.table[offset + _ROW_SIZE * output + _WEIGHT] * self._scale_value(offset, value)

    def apply_gradient(self, output: int, error: float, curvature: float, weight: float) -> None:
        """Take one AdaGrad step for `output` on the loaded record.

        `error` is -dL/dscore for the loss L, and `curvature` is d²L/dscore².
        """
        sensitivity = 0.0
        for entry in range(self.size):
            value, feature_offset = self.inputs[entry], self.offsets[entry]
            offset, excess = (
                feature_offset + _ROW_SIZE * output,
                self.table[feature_offset + _SCALE_EXCESS],
            )
            squared_gradient = min(error * value * error * value, _MAX_SQUARED_GRADIENT)
            gradient_sum = self.table[offset + _SQUARED_GRADIENTS] + weight * squared_gradient
            self.table[offset + _SQUARED_GRADIENTS] = gradient_sum
            gain = 1 + _MAGNITUDE_GAIN * min(abs(self.table[offset + _WEIGHT]), _MAX_INPUT)
            if excess:
                gain += _SCALE_GAIN * excess / (1 + excess)
            self.steps[entry] = gain * value / math.sqrt(gradient_sum + _EPSILON)
            sensitivity += self.steps[entry] * value
        # A Newton correction prevents overshooting with many features or a large `weight`.
        step_size = self.rate * weight * error / (1 + self.rate * weight * curvature * sensitivity)
        for entry in range(self.size):
            self.table[self.offsets[entry] + _ROW_SIZE * output + _WEIGHT] += (
                step_size * self.steps[entry]
            )

    def assign_weights(self, weights: FeatureVector, intercept: float) -> None:
        for entry in range(weights.size):
            self.table[_ROW_SIZE * (weights.ids[entry] & self.mask) + _WEIGHT] += weights.values[
                entry
            ]
        self.table[_ROW_SIZE * self.intercept_row + _WEIGHT] = intercept

    def export_state(self) -> State:
        """Return the non-zero rows."""
        rows = np.asarray(self.table).reshape(-1, _ROW_SIZE)
        used_rows = np.flatnonzero((rows != 0).view(np.uint32))  # four booleans as one integer
        return {"rows": used_rows.astype(float), "values": rows[used_rows].ravel()}

    def restore_state(self, state: State) -> None:
        used_rows = validate_array(state["rows"], len(state["rows"]), 0).astype(np.int64)
        values = validate_array(state["values"], _ROW_SIZE * len(used_rows)).reshape(-1, _ROW_SIZE)
        validate_array(values[:, _SQUARED_GRADIENTS:].ravel(), (_ROW_SIZE - 1) * len(used_rows), 0)
        rows = np.zeros((len(self.table) // _ROW_SIZE, _ROW_SIZE))
        rows[used_rows] = values
        self.table = as_floats(rows.ravel())
