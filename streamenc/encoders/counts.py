"""Count and frequency encoding."""

from streamenc.core import formulas
from streamenc.encoders.statistical import StatisticalEncoder
from streamenc.encoders.validation import (
    DEFAULT_BINS,
    DEFAULT_MAX_CATEGORIES,
    Bins,
    Fields,
    Horizons,
)


class _CountStatistic(StatisticalEncoder):
    def __init__(
        self,
        fields: Fields = None,
        *,
        numeric: Fields = None,
        categorical: Fields = None,
        bins: Bins = DEFAULT_BINS,
        monotonic: bool = False,
        half_life: Horizons = None,
        window: Horizons = None,
        time: str | int | None = None,
        max_categories: int | None = DEFAULT_MAX_CATEGORIES,
        unknown: str = "default",
        prefix: str | None = None,
        safe_names: bool = False,
        keep_rest: bool = False,
    ) -> None:
        self._initialize_from_parameters(locals())


class CountEncoder(_CountStatistic):
    """The total weight learned for the category so far: `n`. Labels are ignored.

    The output is named `field:count`, or like `field:count_7d` for each of several horizons.

    >>> encoder = CountEncoder("city")
    >>> [encoder.learn_transform_one({"city": city}) for city in ("Oslo", "Oslo", "Rome")]
    [{'city:count': 0.0}, {'city:count': 1.0}, {'city:count': 0.0}]
    """

    _suffix = "count"

    def _make_formula(self) -> formulas.Formula:
        return formulas.Formula()


class FrequencyEncoder(_CountStatistic):
    """The category's relative frequency by weight so far: `n / N`. Labels are ignored.

    The output is named `field:frequency`, or like `field:frequency_7d` with several horizons.

    >>> encoder = FrequencyEncoder("city")
    >>> encoder.learn_one({"city": "Oslo"}, w=3)
    >>> encoder.learn_one({"city": "Rome"})
    >>> encoder.transform_one({"city": "Oslo"})
    {'city:frequency': 0.75}
    """

    _suffix = "frequency"

    def _make_formula(self) -> formulas.Formula:
        return formulas.Frequency()
