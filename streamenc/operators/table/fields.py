"""The learned state of one raw field, and of each field that is derived from it."""

import math

from streamenc.core.features import OutputColumns
from streamenc.core.moments import Moments
from streamenc.core.names import InputName
from streamenc.operators.hashing import HashingOperator
from streamenc.operators.statistics import StatisticOperator
from streamenc.operators.table.config import TableConfig
from streamenc.operators.table.parts import PART_SUFFIXES

_FIRST_INFERENCE_WEIGHT = 64.0


def escape_field_name(name: InputName) -> str:
    """Double each colon, so that a raw field's name never equals that of a derived field."""
    return str(name).replace(":", "::")


class DerivedField:
    """The operators for one part of a raw field, such as its level or its weekday."""

    def __init__(self, name: str, config: TableConfig) -> None:
        self.name, self.is_words, self.is_registered = name, False, False
        self.cumulative = StatisticOperator(name, config.cumulative)
        self.recent = StatisticOperator(name, config.recent) if config.recent else None
        self.hasher = HashingOperator(name, config.slots)
        self.novelty = OutputColumns([config.cumulative.naming(self.cumulative.stem, "novelty")])

    def get_statistics(self) -> list[StatisticOperator]:
        return [self.cumulative, self.recent] if self.recent else [self.cumulative]


class FieldProfile:
    """The inferred type and the numeric moments of a raw field.

    Attributes:
        source: The field's name in a record.
        name: `source`, escaped for use in output names.
        inferred_type: "number", "phrase" or "category" once the type is final, and None until then.
        next_inference_weight: The total record weight at which type inference next runs.
        max_key_count: Type inference also runs once the field has more categories than this.
        is_ordered: Whether values count both as categories and as numbers. A categorical field (a
            rating) then has a z-score too, and a numeric one (perhaps ids) keeps its exact values.
        date_lead: The number of dates minus the number of other non-missing values.
        moments: The moments of its values, if it is numeric, a date or ordered.
        derived_fields: A cache of its derived fields, by part index.
        is_registered: Whether a learned record has had the field.
    """

    def __init__(self, source: InputName, config: TableConfig) -> None:
        self.source, self.name = source, escape_field_name(source)
        naming = config.cumulative.naming
        self.outputs = OutputColumns(
            [naming(self.name, *suffixes) for suffixes in config.column_suffixes]
        )
        self.inferred_type: str | None = None
        self.next_inference_weight, self.max_key_count = _FIRST_INFERENCE_WEIGHT, 0
        self.is_ordered, self.date_lead = False, 0
        self.moments = Moments()
        self.derived_fields: list[DerivedField | None] = [None] * len(PART_SUFFIXES)
        self.is_registered = False

    def compute_z_score(self, value: float) -> float:
        """Return the z-score, soft-clipped to ±3 by tanh so that no outlier dominates a model."""
        if not self.moments.squared_deviations:
            return 0.0
        deviation = math.sqrt(self.moments.squared_deviations / self.moments.weight)
        return 3 * math.tanh((value - self.moments.mean) / deviation / 3)
