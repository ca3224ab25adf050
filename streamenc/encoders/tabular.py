"""Automatic feature engineering from a raw record, for a linear model or for trees."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from streamenc.core.formulas import Smoother, StandardizedEvidence
from streamenc.core.names import InputName
from streamenc.core.stage import Stage
from streamenc.core.types import Value
from streamenc.encoders import validation
from streamenc.encoders.hashing import MAX_BITS
from streamenc.encoders.single import SingleEncoder
from streamenc.encoders.spec import Traits
from streamenc.encoders.targets import make_label_config, make_label_parser
from streamenc.encoders.validation import Fields
from streamenc.operators.config import StatisticConfig
from streamenc.operators.hashing import HashedColumns
from streamenc.operators.table.config import TableConfig
from streamenc.operators.table.linear import LinearFeatureStage
from streamenc.operators.table.tree import TreeFeatureStage, list_tree_columns

_RECENT_HALF_LIFE = 100


class TableEncoder(SingleEncoder):
    """Turns a raw record into features for a linear model, or for trees.

    Each field gives a cumulative and a recent weight of evidence, a novelty score that falls with
    the category's count, and its hashed level. Pairs of fields (feature interactions) give a weight
    of evidence, scaled by the share of the label's variance that the pair explains. With
    `model="tree"`, each field has a few dense columns instead, and numbers pass through unchanged.

    Outputs for a linear model are named like `city:evidence`, `city:recent`, `city:novelty`,
    `age:number`, `city+shop:cross`, `level1234`, `all:overall` and `all:trend`. For trees, each
    field has `:number`, `:share`, `:evidence`, `:detail` and `:cross`.

    The type of an undeclared field is inferred as category, quantity, date or text, and `kinds()`
    reports it. `dates` may map fields to `strptime` formats. Interactions are selected
    automatically, so `fields` accepts no crosses.

    >>> encoder = TableEncoder(numeric=["age"])
    >>> for age, city, label in [(31, "Oslo", 1), (45, "Rome", 0), (28, "Oslo", 1)]:
    ...     encoder.learn_one({"age": age, "city": city}, label)
    >>> encoder.transform_one({"age": 30, "city": "Oslo"})["city:evidence"] > 0
    True
    """

    _class_traits: ClassVar[Traits] = {"encodes_first": True, "uses_totals": True}
    model: str
    numeric: Fields
    categorical: Fields
    bins: validation.Bins
    dates: Fields | Mapping[Value, str]
    texts: Fields
    positive: Value
    classes: Sequence[Value] | None
    max_categories: int | None
    bits: int

    def __init__(
        self,
        fields: Fields = None,
        *,
        model: str = "linear",
        numeric: Fields = None,
        categorical: Fields = None,
        dates: Fields | Mapping[Value, str] = None,
        texts: Fields = None,
        bins: validation.Bins = validation.DEFAULT_BINS,
        positive: Value = None,
        classes: Sequence[Value] | None = None,
        max_categories: int | None = 100_000,
        bits: int = 18,
        prefix: str | None = None,
        safe_names: bool = False,
        keep_rest: bool = False,
    ) -> None:
        self._initialize_from_parameters(locals())

    def _get_parameter_traits(self) -> Traits:
        return {"is_sparse": self.model == "linear"}

    def _build_stage(self) -> Stage:
        validation.validate_choice("model", self.model, "linear", "tree")
        is_linear = self.model == "linear"
        type_config = validation.make_type_config((), self.numeric, self.categorical, self.bins)
        declared_types = self._parse_declared_types(type_config.rules)
        names = None
        if validation.parse_field_names(self.fields):
            named = validation.parse_input_names("fields", self.fields)
            names = list(dict.fromkeys([*named, *declared_types]))
        labels = make_label_parser(self.positive, self.classes, False)
        validation.check_declared_size(names, range(labels.sum_count), "classes")
        details = make_label_config(labels, self.classes)

        def make_statistic(
            suffix: str, smoothing: float, half_life: float | None = None
        ) -> StatisticConfig:
            retention = validation.make_retention_config(self.max_categories, half_life, None, None)
            return StatisticConfig(
                suffix,
                StandardizedEvidence(Smoother(smoothing)),
                retention,
                self._naming,
                **details,
            )

        bits = validation.validate_integer("bits", self.bits, 1, MAX_BITS)
        cumulative = make_statistic("evidence", 30 if is_linear else 2)
        has_recent = is_linear and self.classes is None
        field_bins = type_config.bins_by_field
        tree_columns = list_tree_columns(cumulative.class_suffixes)
        config = TableConfig(
            names,
            declared_types,
            type_config.max_bins,
            {name: bins for name, bins in field_bins.items() if isinstance(bins, list)},
            labels,
            cumulative=cumulative,
            recent=make_statistic("recent", 5, _RECENT_HALF_LIFE) if has_recent else None,
            interaction=make_statistic("cross", 0.5),
            slots=HashedColumns(bits, 0, False, self._naming("level"), is_integer=False),
            column_suffixes=[("number",)] if is_linear else tree_columns,
        )
        return LinearFeatureStage(config) if is_linear else TreeFeatureStage(config)

    def _parse_declared_types(self, rules: dict[InputName, str]) -> dict[InputName, str]:
        formats = self.dates if isinstance(self.dates, dict) else {}
        groups = [("dates", "date", list(formats) or self.dates), ("texts", "text", self.texts)]
        declared = {name: "number" if rule == "quantity" else rule for name, rule in rules.items()}
        for parameter, field_type, names in groups:
            for name in validation.parse_input_names(parameter, names or None):
                if name in declared:
                    raise ValueError(
                        f"field {name!r} is declared as two kinds, once in {parameter}"
                    )
                declared[name] = str(formats.get(name, field_type))
        return declared
