"""The base class of count and target statistics: binning, retention and bounded cardinality."""

import functools
from typing import ClassVar, TypedDict

from streamenc.core.fields import FieldSet
from streamenc.core.formulas import Formula
from streamenc.core.labels import LabelParser
from streamenc.core.names import FieldName, get_input_names
from streamenc.core.operator import Operator
from streamenc.core.stage import Stage
from streamenc.core.types import Value
from streamenc.encoders import validation
from streamenc.encoders.single import SingleEncoder
from streamenc.encoders.spec import Traits
from streamenc.operators.config import StatisticConfig
from streamenc.operators.statistics import StatisticOperator


class LabelConfig(TypedDict, total=False):
    """The arguments of `StatisticConfig` that depend on the labels."""

    has_labels: bool
    event_sums: int
    classes: tuple[Value, ...]
    class_suffixes: tuple[tuple[str, ...], ...]
    mean: Formula


class StatisticalEncoder(SingleEncoder):
    """A subclass defines `_suffix` and `_make_formula`."""

    _suffix: ClassVar[str]
    _class_traits: ClassVar[Traits] = {"is_dense": True, "encodes_first": True}
    numeric: validation.Fields
    categorical: validation.Fields
    bins: validation.Bins
    monotonic: bool
    half_life: validation.Horizons
    window: validation.Horizons
    time: str | int | None
    max_categories: int | None
    unknown: str

    def _make_formula(self) -> Formula:
        raise NotImplementedError

    def _get_parameter_traits(self) -> Traits:
        return {"uses_totals": self._make_formula().needs_totals}

    def _make_label_parser(self) -> LabelParser:
        return LabelParser()

    def _make_label_config(self, labels: LabelParser) -> LabelConfig:
        """Return the arguments of `StatisticConfig` that depend on the labels."""
        return {}

    def _get_linked_fields(self) -> list[FieldName]:
        """Return the fields that parameters other than `fields` refer to."""
        return []

    def _make_operators(self, names: list[FieldName], config: StatisticConfig) -> list[Operator]:
        return [StatisticOperator(name, config) for name in names]

    def _build_stage(self) -> Stage:
        retention = validation.make_retention_config(
            self.max_categories, self.half_life, self.window, self.time
        )
        validation.validate_choice("unknown", self.unknown, "default", "nan", "error")
        labels = self._make_label_parser()
        names = validation.parse_field_names(self.fields)
        input_names = [
            part
            for name in [*(names or ()), *self._get_linked_fields()]
            for part in get_input_names(name)
        ]
        types = validation.make_type_config(
            input_names if names else (), self.numeric, self.categorical, self.bins
        )
        if names:  # a field with a declared type is encoded even if `fields` omits it
            names += [name for name in types.rules if name not in input_names]
        config = StatisticConfig(
            self._suffix,
            self._make_formula(),
            retention,
            self._naming,
            unknown=self.unknown,
            types=types,
            is_monotonic=self.monotonic,
            **self._make_label_config(labels),
        )
        declared = self._make_operators(
            [name for name in names or () if name != retention.time], config
        )
        make_operator = functools.partial(StatisticOperator, config=config)
        excluded = [] if retention.time is None else [retention.time]
        expected = [name for name in types.rules if name != retention.time]
        fields = FieldSet(make_operator, declared, names is None, excluded, expected)
        return Stage(fields, labels, retention.make_clock())
