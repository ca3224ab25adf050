"""Target statistics: the smoothed mean, odds and weight of evidence of each category."""

import graphlib
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

from streamenc.core import formulas
from streamenc.core.categories import format_category
from streamenc.core.errors import format_value
from streamenc.core.formulas import Sigmoid
from streamenc.core.labels import (
    MAX_LABEL,
    MAX_WEIGHT,
    ClassLabelParser,
    LabelParser,
    NumericLabelParser,
)
from streamenc.core.names import FieldName
from streamenc.core.operator import Operator
from streamenc.core.types import Parameters, Value
from streamenc.encoders import validation
from streamenc.encoders.statistical import LabelConfig, StatisticalEncoder
from streamenc.encoders.validation import (
    DEFAULT_BINS,
    DEFAULT_MAX_CATEGORIES,
    Bins,
    Fields,
    Horizons,
)
from streamenc.operators.config import StatisticConfig
from streamenc.operators.statistics import StatisticOperator

MAX_CLASSES = 10_000
MAX_PARENT_LINKS = 200


def make_label_parser(
    positive: Value, classes: Sequence[Value] | None, binary: bool
) -> LabelParser:
    """Return the label parser for the `positive` and `classes` parameters."""
    if classes is None:
        return (
            NumericLabelParser(binary) if positive is None else ClassLabelParser([positive], False)
        )
    if positive is not None:
        raise ValueError("positive= and classes= are mutually exclusive")
    if not isinstance(classes, (list, tuple)) or not 2 <= len(classes) <= MAX_CLASSES:
        raise ValueError(
            f"classes must list 2 to {MAX_CLASSES:,} labels, not {format_value(classes)}"
        )
    return ClassLabelParser(classes, True)


def make_label_config(labels: LabelParser, classes: Sequence[Value] | None) -> LabelConfig:
    """Return the arguments of `StatisticConfig` that depend on the labels."""
    config: LabelConfig = {
        "has_labels": True,
        "event_sums": labels.sum_count if labels.is_binary else 0,
    }
    if classes is None:
        return config
    suffixes = [format_category(name).replace("\\", "\\\\").replace(":", "\\:") for name in classes]
    config["classes"], config["class_suffixes"] = tuple(classes), tuple(zip(suffixes))
    return config


class _LabelStatistic(StatisticalEncoder):
    _formula_type: ClassVar[type[formulas.Mean]]
    _uses_odds: ClassVar[bool] = True
    smoothing: float | Sigmoid | str
    prior: float | None
    positive: Value
    classes: Sequence[Value] | None
    parents: Mapping[Value, Value] | None

    def __init__(
        self,
        fields: Fields = None,
        *,
        smoothing: float | Sigmoid | str = 10,
        prior: float | None = None,
        positive: Value = None,
        classes: Sequence[Value] | None = None,
        parents: Mapping[Value, Value] | None = None,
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

    @classmethod
    def _unit_test_params(cls) -> Iterator[Parameters]:
        yield {"positive": 1} if cls._uses_odds else {}

    def _make_formula(self) -> formulas.Formula:
        return self._make_smoothed_formula(self._formula_type)

    def _make_smoothed_formula(self, formula: type[formulas.Mean]) -> formulas.Mean:
        if self.prior is None:
            return formula(self._make_smoother(), None)
        if self.classes is not None:
            raise ValueError("prior= is a single number, so it cannot be combined with classes=")
        low, high = (1e-15, 1 - 1e-15) if self._uses_odds else (-MAX_LABEL, MAX_LABEL)
        return formula(
            self._make_smoother(), validation.validate_number("prior", self.prior, low, high)
        )

    def _make_smoother(self) -> formulas.Smoother:
        if isinstance(self.smoothing, str):
            validation.validate_choice(
                "smoothing, unless a number or Sigmoid,", self.smoothing, "auto"
            )
            return formulas.AutoSmoother()
        if not isinstance(self.smoothing, Sigmoid):
            return formulas.Smoother(
                validation.validate_number("smoothing", self.smoothing, 0, MAX_WEIGHT)
            )
        if self.half_life is not None:
            raise ValueError("Sigmoid smoothing does not decay, so half_life must be None")
        return formulas.SigmoidSmoother(self.smoothing.k, self.smoothing.midpoint)

    def _make_label_parser(self) -> LabelParser:
        labels = make_label_parser(self.positive, self.classes, self._uses_odds)
        validation.check_declared_size(self.fields, range(labels.sum_count), "classes")
        return labels

    def _make_label_config(self, labels: LabelParser) -> LabelConfig:
        return {
            **make_label_config(labels, self.classes),
            "mean": self._make_smoothed_formula(formulas.Mean),
        }

    def _get_linked_fields(self) -> list[FieldName]:
        parents = self.parents if isinstance(self.parents, Mapping) else {}
        return [*parents, *parents.values()]

    def _make_operators(self, names: list[FieldName], config: StatisticConfig) -> list[Operator]:
        operators: dict[FieldName, Operator] = {
            name: StatisticOperator(name, config) for name in names
        }
        parents = self._validate_parents(names)
        for name in [*parents, *parents.values()]:
            if name not in operators:
                validation.parse_field_names([name])
                operators[name] = StatisticOperator(name, config, has_outputs=self.fields is None)
        for child, parent in parents.items():
            operators[child].parent = operators[parent]
        return list(operators.values())

    def _validate_parents(self, names: list[FieldName]) -> Mapping[Value, Value]:
        parents = self.parents or {}
        if not isinstance(parents, Mapping) or len(parents) > MAX_PARENT_LINKS:
            raise ValueError(f"parents must map up to {MAX_PARENT_LINKS} fields to their parents")
        for child in parents:
            if self.fields is not None and child not in [*names, *parents.values()]:
                raise ValueError(f"parents names {child!r}, which is not among the fields")
        try:
            graphlib.TopologicalSorter({child: [parents[child]] for child in parents}).prepare()
        except graphlib.CycleError as error:
            raise ValueError(f"parents contains a cycle: {error.args[1]}") from None
        return parents


class TargetEncoder(_LabelStatistic):
    """The mean label, smoothed towards the prior `p`: `q = (s + m·p) / (n + m)`.

    The output is named `field:mean`, or like `field:mean_7d` for each of several horizons. With
    `classes`, each class has its own: `field:mean:class`.

    >>> encoder = TargetEncoder("city", smoothing=2)
    >>> for city, price in [("Oslo", 10), ("Oslo", 20), ("Rome", 60)]:
    ...     encoder.learn_one({"city": city}, price)
    >>> encoder.transform_one({"city": "Oslo"}), encoder.transform_one({"city": "Lima"})
    ({'city:mean': 22.5}, {'city:mean': 30.0})
    """

    _suffix = "mean"
    _formula_type: ClassVar[type[formulas.Mean]] = formulas.Mean
    _uses_odds = False


class ProbabilityRatioEncoder(_LabelStatistic):
    """The odds of the smoothed event rate: `q / (1 - q)`.

    The output is named `field:ratio`, or like `field:ratio_7d` for each of several horizons. With
    `classes`, each class has its own: `field:ratio:class`.

    >>> encoder = ProbabilityRatioEncoder("city", smoothing=0)
    >>> for label in (1, 1, 1, 0):
    ...     encoder.learn_one({"city": "Oslo"}, label)
    >>> encoder.transform_one({"city": "Oslo"})
    {'city:ratio': 3.0}
    """

    _suffix = "ratio"
    _formula_type = formulas.Odds


class WoEEncoder(_LabelStatistic):
    """Weight of evidence: `logit(q) - logit(p)`, or `logit(q)` with `center=False`.

    The output is named `field:woe`, or like `field:woe_7d` for each of several horizons. With
    `classes`, each class has its own: `field:woe:class`.

    >>> encoder = WoEEncoder("shop", positive="fraud", smoothing=0)
    >>> for shop, label in [("a", "fraud"), ("a", "ok"), ("b", "ok"), ("b", "ok")]:
    ...     encoder.learn_one({"shop": shop}, label)
    >>> encoder.transform_one({"shop": "a"})
    {'shop:woe': 1.0986...}
    """

    _suffix = "woe"
    center: bool

    def __init__(
        self,
        fields: Fields = None,
        *,
        smoothing: float | Sigmoid | str = 10,
        prior: float | None = None,
        positive: Value = None,
        classes: Sequence[Value] | None = None,
        parents: Mapping[Value, Value] | None = None,
        center: bool = True,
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

    def _make_formula(self) -> formulas.Formula:
        return self._make_smoothed_formula(
            formulas.WeightOfEvidence if self.center else formulas.LogOdds
        )
