"""Isotonic regression over bins, by the pool-adjacent-violators algorithm."""

from streamenc.core.arrays import allocate_floats, allocate_ints
from streamenc.core.context import RecordContext
from streamenc.core.formulas import Formula, Sums
from streamenc.core.retention import RetentionPolicy


class IsotonicRegression:
    """It is refitted for each read, since any record, or elapsed time alone, can change the pools.

    Pool `i` ends with the bin `last_bins[i]`.
    """

    def __init__(self) -> None:
        self.weights = self.totals = self.values = allocate_floats(0)
        self.last_bins, self.last_bin = allocate_ints(0), 0

    def fit_pools(
        self,
        policy: RetentionPolicy,
        bin_count: int,
        column: int,
        mean: Formula,
        sums: Sums,
        prior: float,
        context: RecordContext,
    ) -> None:
        """Pool adjacent violators, in the direction of the weighted linear trend of the bins."""
        if bin_count > len(self.weights):
            self.weights, self.totals = allocate_floats(bin_count), allocate_floats(bin_count)
            self.values, self.last_bins = allocate_floats(bin_count), allocate_ints(bin_count)
        weight = index_sum = trend = 0.0
        has_labels = column < policy.accumulators.width
        for index in range(bin_count):
            slot = policy.read_row(index + 1, context.time, context)
            self.weights[index] = policy.accumulators.get_value(slot, 0)
            self.totals[index] = policy.accumulators.get_value(slot, column) if has_labels else 0.0
            self._update_value(index, mean, sums, prior)
            weight += self.weights[index]
            index_sum += self.weights[index] * index
        for index in range(bin_count if weight > 0 else 0):
            offset = index - index_sum / weight
            trend += self.weights[index] * offset * (self.values[index] - prior)
        sign, top = -1.0 if trend < 0 else 1.0, -1
        for index in range(bin_count):
            top += 1
            self.weights[top], self.totals[top] = self.weights[index], self.totals[index]
            self.values[top], self.last_bins[top] = self.values[index], index
            while top > 0 and (
                sign * self.values[top] <= sign * self.values[top - 1]
                or min(self.weights[top], self.weights[top - 1]) <= 0
            ):
                top -= 1
                self.weights[top] += self.weights[top + 1]
                self.totals[top] += self.totals[top + 1]
                self.last_bins[top] = index
                self._update_value(top, mean, sums, prior)

    def _update_value(self, index: int, mean: Formula, sums: Sums, prior: float) -> None:
        sums.weight, sums.total = self.weights[index], self.totals[index]
        self.values[index] = mean.compute_value(sums, prior)

    def load_pool(self, bin_index: int, sums: Sums) -> None:
        """Write the sums of a bin's pool to `sums`, and set `last_bin` to the pool's last bin."""
        pool = 0
        while self.last_bins[pool] < bin_index:
            pool += 1
        self.last_bin = self.last_bins[pool]
        sums.weight, sums.total = self.weights[pool], self.totals[pool]
