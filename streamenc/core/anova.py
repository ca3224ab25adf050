"""An incremental one-way analysis of variance (ANOVA) of the labels, grouped by category."""

from streamenc.core.accumulators import AccumulatorArray
from streamenc.core.arrays import validate_array
from streamenc.core.context import RecordContext
from streamenc.core.retention import RetentionPolicy
from streamenc.core.types import State

_SQUARED_LABELS, _EXPLAINED, _DEGREES_OF_FREEDOM, _SQUARED_WEIGHTS = 0, 1, 2, 3
# The prior on the intraclass correlation, and its strength. 1/11 gives a smoothing of 10.
_PRIOR_CORRELATION = 1.0 / 11
_PRIOR_STRENGTH = 50.0
_MIN_SMOOTHING = 1.0
_MAX_SMOOTHING = 100.0
_NEVER = -1e18  # earlier than any valid time


class RunningAnova:
    """Maintains the ANOVA sums of a category table in constant time per record.

    `sums` has one row of four accumulators, which decay under the same policy as the table:

    - `_SQUARED_LABELS`: the weighted sum of squared labels.
    - `_EXPLAINED`: the sum over categories of `label_sum**2 / weight`.
    - `_DEGREES_OF_FREEDOM`: the sum over categories of `squared_decay_weight / weight`. A
      category's mean uses one degree of freedom without decay, and less as it decays.
    - `_SQUARED_WEIGHTS`: the sum over categories of `weight**2`.

    Evicted categories stay in the sums. Labels are centered on `origin`, the first label, because a
    large offset would cause catastrophic cancellation. `delta` is a scratch slot for one update.
    """

    def __init__(self, policy: RetentionPolicy) -> None:
        self.policy = policy
        self.sums = type(policy)(AccumulatorArray(3, True), policy.length)
        self.delta = AccumulatorArray(3, True)
        self.delta.reserve_slots(1)
        self.origin = 0.0

    def add_label(self, context: RecordContext, weight: float, is_first: bool) -> None:
        """Add the record's squared label. The first label becomes the `origin`, unless it is 1."""
        if is_first and context.label_value != 1:
            self.origin = context.label_value
        label = context.label_value - self.origin if context.label_column else 0.0
        self.delta.clear_slot(0)
        self.delta.data[_SQUARED_LABELS] = weight * label * label
        self.sums.merge_slot(0, self.delta, 0, context.time, context)

    def add_row_terms(
        self, policy: RetentionPolicy, row: int, sign: float, shift: float, context: RecordContext
    ) -> None:
        """Add (`sign` 1) or remove (`sign` -1) a row's terms, with times shifted by `shift`."""
        time = policy.get_read_time(row, _NEVER, context)
        slot, accumulators = policy.read_row(row, time, context), policy.accumulators
        weight = accumulators.get_value(slot, 0)
        if row and weight > 0:
            self.delta.data[_SQUARED_LABELS] = 0.0
            self.delta.data[_EXPLAINED] = sign * self._compute_explained_squares(accumulators, slot)
            self.delta.data[_DEGREES_OF_FREEDOM] = (
                sign * accumulators.get_value(slot, accumulators.width - 1) / weight
            )
            self.delta.data[_SQUARED_WEIGHTS] = sign * weight * weight
            self.sums.merge_slot(0, self.delta, 0, time + shift, context)

    def _compute_explained_squares(self, accumulators: AccumulatorArray, slot: int) -> float:
        squares = 0.0
        for column in range(1, accumulators.width - 1):
            total = self._compute_centered_sum(accumulators, slot, column)
            squares += total * (total / accumulators.get_value(slot, 0))
        return squares

    def _compute_centered_sum(
        self, accumulators: AccumulatorArray, slot: int, column: int
    ) -> float:
        return accumulators.get_value(slot, column) - self.origin * accumulators.get_value(slot, 0)

    def compute_label_variance(self, context: RecordContext) -> float:
        """Return the variance of the labels, or 0 if it is within rounding error."""
        totals_slot, accumulators = (
            self.policy.read_row(0, context.time, context),
            self.policy.accumulators,
        )
        weight = accumulators.get_value(totals_slot, 0)
        if weight <= 0:
            return 0.0
        squared_labels = self.sums.accumulators.get_value(
            self.sums.read_row(0, context.time, context), _SQUARED_LABELS
        )
        squares = squared_labels - self._compute_explained_squares(accumulators, totals_slot)
        return squares / weight if squares > 1e-12 * squared_labels else 0.0

    def has_binary_labels(self, context: RecordContext) -> bool:
        """Return whether all labels were 0 or 1, in which case they equal their squares."""
        events = self.policy.accumulators.get_value(
            self.policy.read_row(0, context.time, context), 1
        )
        squared_labels = self.sums.accumulators.get_value(
            self.sums.read_row(0, context.time, context), _SQUARED_LABELS
        )
        has_classes = self.policy.accumulators.width > 3
        return has_classes or (not self.origin and abs(squared_labels - events) <= 1e-9 * events)

    def compute_intraclass_correlation(self, context: RecordContext, prior: float) -> float:
        """Estimate the fraction of the label variance that lies between categories.

        This is the ANOVA estimator for unequal group sizes, shrunk toward `prior`.
        """
        variance = self.compute_label_variance(context)
        if not variance:
            return prior
        totals_slot, accumulators = (
            self.policy.read_row(0, context.time, context),
            self.policy.accumulators,
        )
        sums_slot, sums = self.sums.read_row(0, context.time, context), self.sums.accumulators
        weight = accumulators.get_value(totals_slot, 0)
        degrees_of_freedom = (
            sums.get_value(sums_slot, _DEGREES_OF_FREEDOM)
            - accumulators.get_value(totals_slot, accumulators.width - 1) / weight
        )
        effective_size = (
            weight - sums.get_value(sums_slot, _SQUARED_WEIGHTS) / weight - degrees_of_freedom
        )
        if effective_size <= 1e-9 * weight:  # one category, or only singletons
            return prior
        excess = (
            sums.get_value(sums_slot, _EXPLAINED)
            - self._compute_explained_squares(accumulators, totals_slot)
        ) / variance - degrees_of_freedom
        return (excess + _PRIOR_STRENGTH * prior) / (effective_size + _PRIOR_STRENGTH)

    def compute_smoothing(self, context: RecordContext) -> float:
        """Return the empirical Bayes `m`: within-category over between-category variance."""
        correlation = max(
            self.compute_intraclass_correlation(context, _PRIOR_CORRELATION),
            1 / (_MAX_SMOOTHING + 1),
        )
        return max(1 / correlation - 1, _MIN_SMOOTHING)

    def merge_state(
        self, other: RunningAnova, shift: float, is_first: bool, context: RecordContext
    ) -> None:
        """Add the sums of `other`, re-centered on this `origin`."""
        if is_first:
            self.origin = other.origin
        self.sums.merge_row(0, other.sums, 0, shift, context)
        offset = other.origin - self.origin
        if offset:
            time = other.policy.get_read_time(0, _NEVER, context)
            totals_slot, accumulators = (
                other.policy.read_row(0, time, context),
                other.policy.accumulators,
            )
            correction = offset * (
                2 * other._compute_centered_sum(accumulators, totals_slot, 1)
                + offset * accumulators.get_value(totals_slot, 0)
            )
            self.delta.clear_slot(0)
            self.delta.data[_SQUARED_LABELS] = self.delta.data[_EXPLAINED] = correction
            self.sums.merge_slot(0, self.delta, 0, time + shift, context)

    def export_state(self) -> State:
        return self.sums.export_state(1) | {"origin": self.origin}

    def restore_state(self, state: State) -> None:
        self.sums.restore_state(state, 1)
        self.origin = validate_array([state["origin"]], 1)[0]
