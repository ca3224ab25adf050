"""Formulas that turn a category's sums into an encoding.

`fallback` is the estimate for a category with no weight: the prior, or its parent's estimate.
"""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Sigmoid:
    """Smoothing that weights a category's mean by `1 / (1 + exp(-(n - midpoint) / k))`.

    The prior gets the remaining weight (Micci-Barreca, 2001).

    Args:
        k: The width of the transition, in units of the category's weight `n`.
        midpoint: The `n` at which the category's mean and the prior are weighted equally.
    """

    k: float
    midpoint: float = 0

    def __post_init__(self) -> None:
        if not (0 < self.k < math.inf and abs(self.midpoint) < math.inf):
            raise ValueError(f"Sigmoid needs a positive k and a finite midpoint, not {self}")


class Sums:
    """The inputs of a formula. An unseen category has a weight of 0.

    Attributes:
        weight, total: The category's weight and its weighted label sum.
        field_weight, field_total: The same over all categories.
        undecayed_weight: The field's weight without decay or expiry.
        smoothing: The `m` estimated by the field's analysis of variance.
        variance: The variance of the labels, or NaN if all were 0 or 1.
    """

    def __init__(self) -> None:
        self.weight = self.total = self.field_weight = self.field_total = 0.0
        self.undecayed_weight = self.smoothing = self.variance = 0.0


class Smoother:
    """A constant pseudo-count: the fallback has the weight of `m` records."""

    def __init__(self, m: float = 0.0) -> None:
        self.m = m

    def compute_pseudo_count(self, sums: Sums) -> float:
        return self.m


class SigmoidSmoother(Smoother):
    """`Sigmoid`, expressed as the pseudo-count that gives the fallback the same weight."""

    def __init__(self, k: float, midpoint: float) -> None:
        self.k, self.midpoint = k, midpoint

    def compute_pseudo_count(self, sums: Sums) -> float:
        return sums.weight * math.exp(min((self.midpoint - sums.weight) / self.k, 100.0))


class AutoSmoother(Smoother):
    """The empirical Bayes pseudo-count from `RunningAnova.compute_smoothing`."""

    def compute_pseudo_count(self, sums: Sums) -> float:
        return sums.smoothing


class Formula:
    """The formula of a statistical encoder. The base class gives the count."""

    def __init__(self) -> None:
        self.needs_totals = self.needs_smoothing = self.needs_variance = False

    def compute_prior(self, sums: Sums) -> float:
        return 0.0

    def compute_value(self, sums: Sums, fallback: float) -> float:
        return sums.weight


class Frequency(Formula):
    """The category's fraction of the field's weight."""

    def __init__(self) -> None:
        super().__init__()
        self.needs_totals = True

    def compute_value(self, sums: Sums, fallback: float) -> float:
        return sums.weight / max(sums.field_weight, sums.weight) if sums.weight else 0.0


class Mean(Formula):
    """The smoothed label mean. The prior is the field's mean, unless `prior` fixes it."""

    def __init__(self, smoother: Smoother, prior: float | None = None) -> None:
        super().__init__()
        self.needs_totals, self.needs_smoothing = True, isinstance(smoother, AutoSmoother)
        self.smoother = smoother
        self.has_prior, self.fixed_prior = prior is not None, prior or 0.0

    def compute_prior(self, sums: Sums) -> float:
        if self.has_prior:
            return self.fixed_prior
        return sums.field_total / sums.field_weight if sums.field_weight > 0 else 0.0

    def get_fixed_prior(self) -> float | None:
        return self.fixed_prior if self.has_prior else None

    def estimate_mean(self, sums: Sums, fallback: float) -> float:
        """Return the m-estimate `(total + m * fallback) / (weight + m)`."""
        if not sums.weight:
            return fallback
        m = self.smoother.compute_pseudo_count(sums)
        return (sums.total + m * fallback) / (sums.weight + m)

    def compute_value(self, sums: Sums, fallback: float) -> float:
        return self.estimate_mean(sums, fallback)


class Odds(Mean):
    """The odds `p / (1 - p)` of the smoothed event rate `p`."""

    def compute_value(self, sums: Sums, fallback: float) -> float:
        return self.compute_odds(sums, fallback)

    def compute_odds(self, sums: Sums, fallback: float) -> float:
        rate, margin = self.estimate_mean(sums, fallback), self.compute_margin(sums)
        return _clip_rate(rate, margin) / _clip_rate(1 - rate, margin)

    def compute_margin(self, sums: Sums) -> float:
        """Return the least distance of a rate from 0 and 1.

        It is half a record (a continuity correction), unless a fixed prior is closer than that.
        """
        margin = 0.5 / (sums.undecayed_weight + 1)
        return min(margin, self.fixed_prior, 1 - self.fixed_prior) if self.has_prior else margin


class LogOdds(Odds):
    def compute_value(self, sums: Sums, fallback: float) -> float:
        return math.log(self.compute_odds(sums, fallback))


class WeightOfEvidence(Odds):
    """The log of the ratio of the category's odds to the prior odds."""

    def compute_value(self, sums: Sums, fallback: float) -> float:
        return self.compute_woe(sums, fallback)

    def compute_woe(self, sums: Sums, fallback: float) -> float:
        rate, prior = self.estimate_mean(sums, fallback), self.compute_prior(sums)
        margin = self.compute_margin(sums)
        numerator = _clip_rate(rate, margin) * _clip_rate(1 - prior, margin)
        return math.log(numerator / (_clip_rate(1 - rate, margin) * _clip_rate(prior, margin)))


class StandardizedEvidence(WeightOfEvidence):
    """The weight of evidence for binary labels, and otherwise the estimate's z-score."""

    def __init__(self, smoother: Smoother) -> None:
        super().__init__(smoother)
        self.needs_variance = True

    def compute_value(self, sums: Sums, fallback: float) -> float:
        if sums.variance != sums.variance:
            return self.compute_woe(sums, fallback)
        deviation = self.estimate_mean(sums, fallback) - fallback
        return deviation / math.sqrt(sums.variance) if sums.variance else 0.0


def _clip_rate(rate: float, margin: float) -> float:
    return min(max(rate, margin), 1 - margin)
