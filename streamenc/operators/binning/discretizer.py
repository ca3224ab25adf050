"""The cells of a numeric input, which are fine and fixed, and its bins, which group cells.

A cell is a float with its lowest bits cleared. That suits any range and does not depend on the
order of the records, so sums by cell merge exactly.
"""

import numpy as np

from streamenc.core.arrays import Floats, as_floats, validate_array
from streamenc.core.categories import format_verbatim
from streamenc.core.inputs import InputType
from streamenc.core.keys import float_to_ordinal, ordinal_to_float
from streamenc.core.types import State

MAX_DROPPED_BITS = 58
_LOWEST_CELL = -1e75

# The names of the input types in stored states and in `TypeConfig.rules`.
INPUT_TYPE_BY_RULE = frozendict(
    category=InputType.CATEGORY,
    named=InputType.CATEGORY_OR_FLOAT,
    open=InputType.INFERRED,
    quantity=InputType.NUMBER,
)
_RULE_BY_INPUT_TYPE = frozendict({value: rule for rule, value in INPUT_TYPE_BY_RULE.items()})


class Discretizer:
    """Whether one input is numeric and, if so, its cells and bins.

    Args:
        input_type: The declared type, one of the values of `INPUT_TYPE_BY_RULE`.
        max_bins: The maximum number of bins.
        edges: Fixed edges, if any. Bin `i` is the interval [`edges[i - 1]`, `edges[i]`).

    Attributes:
        is_final: Whether the input is permanently numeric, so that its cells may be lossy.
        dropped_bits: The number of low bits that are cleared in a cell.
        float_count: The number of non-integer values that arrived as numbers, not as text.
    """

    def __init__(
        self, input_type: InputType, max_bins: int, edges: list[float] | None = None
    ) -> None:
        self.input_type, self.max_bins = input_type, max_bins
        self.is_numeric = self.is_final = input_type is InputType.NUMBER
        self.is_fixed, self.edges = edges is not None, as_floats(edges or [])
        self.dropped_bits = self.float_count = 0

    def needs_monitoring(self) -> bool:
        """Return whether the input is declared numeric, is inferred, or has received floats."""
        return self.input_type in (InputType.INFERRED, InputType.NUMBER) or self.float_count > 0

    def find_cell(self, number: float, dropped_bits: int) -> float:
        """Return the lower bound of the cell that contains `number`."""
        if self.is_fixed:
            bin_index = self.find_bin(number)
            return self.edges[bin_index - 1] if bin_index else _LOWEST_CELL
        ordinal = float_to_ordinal(number) >> dropped_bits << dropped_bits
        return max(ordinal_to_float(ordinal), _LOWEST_CELL)

    def find_bin(self, number: float) -> int:
        """Return the number of edges at or below `number`."""
        low, size = 0, len(self.edges)
        while size > 32:
            half = size >> 1
            low += half * (self.edges[low + half - 1] <= number)
            size -= half
        # Bisection is a serial dependency chain, so a linear count is faster for a few edges.
        count = low
        for index in range(low, low + size):
            count += self.edges[index] <= number
        return count

    def coarsen_cells(self, numbers: Floats, max_cells: int) -> None:
        """Increase `dropped_bits` until the ascending `numbers` fall in at most `max_cells`."""
        low, high = self.dropped_bits, MAX_DROPPED_BITS
        while low < high:
            middle = (low + high) // 2
            if self._count_cells(numbers, middle) <= max_cells:
                high = middle
            else:
                low = middle + 1
        self.dropped_bits = low

    def _count_cells(self, numbers: Floats, dropped_bits: int) -> int:
        count, previous_cell = 0, 0.0
        for index in range(len(numbers)):
            cell = self.find_cell(numbers[index], dropped_bits)
            if not index or cell != previous_cell:
                count += 1
            previous_cell = cell
        return count

    def fit_edges(self, numbers: Floats, weights: Floats) -> None:
        """Set the edges of bins of about equal weight. A cell with a bin's weight is one bin."""
        total_weight = light_weight = 0.0
        for index in range(len(weights)):
            total_weight += weights[index]
        heavy_threshold = 0.0 if len(weights) <= self.max_bins else total_weight / self.max_bins
        light_bins = self.max_bins
        for index in range(len(weights)):
            if weights[index] >= heavy_threshold:
                light_bins -= 1
            else:
                light_weight += weights[index]
        starts, sizes, cumulative_weight, previous_group = [], [], 0.0, -1.0
        for index in range(len(weights)):
            group = -1.0
            if weights[index] < heavy_threshold:
                midpoint = cumulative_weight + weights[index] / 2
                group = midpoint * light_bins // light_weight if light_weight > 0 else 0.0
                cumulative_weight += weights[index]
            if group < 0 or group != previous_group:
                starts.append(numbers[index])
                # The extra size makes heavy cells the last to be merged with a neighbour.
                sizes.append(total_weight if group < 0 else 0.0)
            sizes[len(sizes) - 1] += weights[index]
            previous_group = group
        while len(starts) > self.max_bins:
            lightest = int(np.argmin(np.add(sizes[1:], sizes[: len(sizes) - 1])))
            sizes[lightest] += sizes.pop(lightest + 1)
            del starts[lightest + 1]
        self.edges = as_floats(starts[1:])

    def get_bounds(self, first: int, last: int) -> tuple[float, float]:
        """Return the lower bound of bin `first` and the upper bound of bin `last`."""
        edges = [-np.inf, *np.asarray(self.edges).tolist(), np.inf]
        return edges[first], edges[last + 1]

    def format_interval(self, first: int, last: int) -> str:
        low, high = self.get_bounds(first, last)
        return f"{'[' if first else '('}{format_verbatim(low)}, {format_verbatim(high)})"

    def merge_state(self, other: Discretizer) -> None:
        """Keep the permanent decisions of both. The next refit repeats the others."""
        self.is_numeric = self.is_final = self.is_final or other.is_final
        self.dropped_bits = max(self.dropped_bits, other.dropped_bits)
        self.float_count += other.float_count
        if other.input_type is InputType.CATEGORY:
            self.input_type = InputType.CATEGORY

    def export_state(self) -> State:
        return {
            "rule": _RULE_BY_INPUT_TYPE[self.input_type],
            "kind": "settled" if self.is_final else "quantity" if self.is_numeric else "category",
            "edges": np.array(self.edges),
            "cut": self.dropped_bits,
            "floats_seen": self.float_count,
        }

    def restore_state(self, state: State) -> None:
        counts = np.minimum(validate_array([state["cut"], state["floats_seen"]], 2, 0), 2**52)
        self.dropped_bits, self.float_count = min(int(counts[0]), MAX_DROPPED_BITS), int(counts[1])
        if self.input_type is not InputType.NUMBER:
            if state["rule"] == "category":
                self.input_type = InputType.CATEGORY
            self.is_final = state["kind"] == "settled"
            self.is_numeric = self.is_final or state["kind"] == "quantity"
        if not self.is_fixed:
            self.edges = as_floats(np.sort(validate_array(state["edges"], len(state["edges"]))))
