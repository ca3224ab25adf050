"""A running mean and variance."""

from streamenc.core.arrays import validate_array

# The relative rounding error of a mean or a sum of squares.
ROUNDING = _ROUNDING = 1e-14


class Moments:
    """A total weight, a weighted mean, and the weighted sum of squared deviations from it."""

    def __init__(
        self, weight: float = 0.0, mean: float = 0.0, squared_deviations: float = 0.0
    ) -> None:
        self.weight, self.mean, self.squared_deviations = weight, mean, squared_deviations

    def set_values(self, weight: float, mean: float, squared_deviations: float) -> None:
        self.weight, self.mean, self.squared_deviations = weight, mean, squared_deviations

    def add(self, weight: float, mean: float, squared_deviations: float) -> None:
        """Merge a value, or the moments of many, by the update of Chan, Golub and LeVeque.

        It never squares a value, so large ones lose no digits and equal ones have exactly zero
        variance. A negative `weight` retracts a value.
        """
        old_weight, total = self.weight, self.weight + weight
        self.weight = total
        if total <= 0:
            return
        delta, fraction = mean - self.mean, weight / total
        # Starting from the heavier side keeps a decayed outlier from costing the mean precision.
        self.mean = (
            self.mean + delta * fraction if fraction < 0.5 else mean - delta * (old_weight / total)
        )
        change = delta * delta * old_weight * fraction
        result = squared_deviations + (self.squared_deviations + change)
        if weight < 0 and result <= _ROUNDING * (
            abs(delta * mean * old_weight * fraction) - change
        ):
            result = 0.0
        self.squared_deviations = result

    def export_state(self) -> list[float]:
        return [self.weight, self.mean, self.squared_deviations]


def restore_moments(state: list[float]) -> Moments:
    weight, mean, squared_deviations = state
    validate_array([weight, abs(mean), squared_deviations], 3, 0)
    return Moments(weight, mean, squared_deviations)
