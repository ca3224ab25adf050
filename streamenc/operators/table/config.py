"""The validated parameters of a `TableEncoder`."""

from dataclasses import dataclass

from streamenc.core.labels import LabelParser
from streamenc.core.names import InputName
from streamenc.operators.config import StatisticConfig
from streamenc.operators.hashing import HashedColumns


@dataclass(frozen=True)
class TableConfig:
    """Everything needed to build an empty `TableStage`.

    Attributes:
        names: The fields to encode, or None for all.
        declared_types: Each declared field's type, as `FieldDeriver` takes it.
        max_bins: A field with at most this many distinct values stays categorical.
        edges: Fixed bin edges, by field.
        labels: The label parser.
        cumulative: The statistic over all records.
        recent: The exponentially decayed statistic, if there is one.
        interaction: The statistic of a pair of fields.
        slots: The columns that levels and words are hashed into.
        column_suffixes: The name suffixes of each raw field's own output columns.
    """

    names: list[InputName] | None
    declared_types: dict[InputName, str]
    max_bins: int
    edges: dict[InputName, list[float]]
    labels: LabelParser
    cumulative: StatisticConfig
    recent: StatisticConfig | None
    interaction: StatisticConfig
    slots: HashedColumns
    column_suffixes: list[tuple[str, ...]]
