"""The encoder of per-category statistics of another field."""

import functools
from collections.abc import Iterator, Sequence
from typing import ClassVar

from streamenc.core.errors import format_value
from streamenc.core.fields import FieldSet
from streamenc.core.labels import LabelParser
from streamenc.core.names import validate_name
from streamenc.core.operator import Operator
from streamenc.core.stage import Stage
from streamenc.core.types import Parameters
from streamenc.encoders import validation
from streamenc.encoders.single import SingleEncoder
from streamenc.encoders.spec import Traits
from streamenc.encoders.validation import DEFAULT_MAX_CATEGORIES, Fields, Horizons
from streamenc.operators.aggregates.config import AggregateConfig
from streamenc.operators.aggregates.operator import AggregateOperator, AggregateStage
from streamenc.operators.aggregates.registry import AGGREGATOR_TYPES


class AggregateEncoder(SingleEncoder):
    """Statistics of the field `on`, over each category's earlier records. Labels are ignored.

    - `sum` is 0 for an unseen category.
    - `mean` and `std`, the population standard deviation, default to those of the whole field.
    - `min` and `max` default to the field's mean. They do not support `half_life`.
    - `zscore` is the standard score of this record's value. It is 0 if the deviation is 0.
    - `distinct` is the cardinality of `on`: exact up to 4,095, and within 5% above that.
    - `idle` is the number of seconds, or of records if there is no `time`, since the category's
      latest record or else since the start of the stream. It needs no `on`.

    A missing `on` value is skipped, and text is parsed as a number. `min`, `max`, `distinct` and
    `idle` cannot unlearn.

    Outputs are named like `card:amount_mean` and `card:idle`. With several horizons, each name
    ends with its horizon: `card:amount_mean_7d`.

    >>> encoder = AggregateEncoder("card", on="amount", stats=["mean", "zscore"])
    >>> for amount in 10, 30:
    ...     encoder.learn_one({"card": 42, "amount": amount})
    >>> encoder.transform_one({"card": 42, "amount": 50})
    {'card:amount_mean': 20.0, 'card:amount_zscore': 3.0}
    """

    _class_traits: ClassVar[Traits] = {"is_dense": True, "encodes_first": True}
    on: str | int | None
    stats: str | Sequence[str]
    half_life: Horizons
    window: Horizons
    time: str | int | None
    max_categories: int | None

    def __init__(
        self,
        fields: Fields = None,
        *,
        on: str | int | None = None,
        stats: str | Sequence[str] = "mean",
        half_life: Horizons = None,
        window: Horizons = None,
        time: str | int | None = None,
        max_categories: int | None = DEFAULT_MAX_CATEGORIES,
        prefix: str | None = None,
        safe_names: bool = False,
        keep_rest: bool = False,
    ) -> None:
        self._initialize_from_parameters(locals())

    def _make_config(self) -> AggregateConfig:
        retention = validation.make_retention_config(
            self.max_categories, self.half_life, self.window, self.time
        )
        stats = self.stats if isinstance(self.stats, (list, tuple)) else [self.stats]
        names = [validation.validate_choice("stats", name, *AGGREGATOR_TYPES) for name in stats]
        if not 0 < len(set(names)) == len(names):
            raise ValueError(
                "stats must list at least one statistic, without duplicates, "
                f"not {format_value(self.stats)}"
            )
        if not isinstance(self.on, str) and hasattr(self.on, "__len__"):
            raise ValueError(
                f"on must name one field, not {format_value(self.on)}; "
                "combine several encoders with +"
            )
        on = None if self.on is None else validate_name(self.on)
        aggregator_types = {name: AGGREGATOR_TYPES[name] for name in names}
        for name, aggregator_type in aggregator_types.items():
            if on is None and aggregator_type.input_type is not None:
                raise ValueError(f"the statistic {name} needs on=, the field to aggregate")
            if self.half_life is not None and not aggregator_type.supports_half_life:
                raise ValueError(f"the statistic {name} does not support half_life=; use window=")
        return AggregateConfig(on, aggregator_types, retention, self._naming)

    def _build_stage(self) -> Stage:
        config = self._make_config()
        on, time = config.on, config.retention.time
        names = validation.parse_field_names(self.fields)
        make_operator = functools.partial(AggregateOperator, config=config)
        declared: list[Operator] = [make_operator(name) for name in names or () if name != time]
        excluded = [name for name in (on, time) if name is not None]
        expected = [] if on is None else [on]
        fields = FieldSet(make_operator, declared, names is None, excluded, expected)
        return AggregateStage(fields, LabelParser(), config.make_clock())

    def _get_parameter_traits(self) -> Traits:
        return {"uses_totals": self._make_config().uses_totals}

    def comparable_settings(self) -> Parameters:
        return super().comparable_settings() | {"stats": list(self._make_config().aggregator_types)}

    @classmethod
    def _unit_test_params(cls) -> Iterator[Parameters]:
        yield {"stats": "idle"}
