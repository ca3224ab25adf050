"""The configuration that all the operators of one `AggregateEncoder` share."""

from dataclasses import dataclass

from streamenc.core.clock import Clock
from streamenc.core.features import OutputColumns
from streamenc.core.inputs import InputType
from streamenc.core.names import FieldName, InputName, OutputNaming, format_stem
from streamenc.operators.aggregates.aggregator import Aggregator
from streamenc.operators.aggregates.registry import supports_retraction
from streamenc.operators.config import RetentionConfig


@dataclass(frozen=True)
class AggregateConfig:
    """The statistics of the field `on`: `aggregator_types` by name, in the order of the outputs."""

    on: InputName | None
    aggregator_types: dict[str, type[Aggregator]]
    retention: RetentionConfig
    naming: OutputNaming

    @property
    def is_numeric(self) -> bool:
        """Whether the values of `on` must be numbers."""
        return any(cls.input_type is InputType.NUMBER for cls in self.aggregator_types.values())

    @property
    def reads_categories(self) -> bool:
        """Whether a statistic reads the values of `on` as categories."""
        return any(cls.input_type is InputType.CATEGORY for cls in self.aggregator_types.values())

    @property
    def uses_totals(self) -> bool:
        return any(cls.uses_totals for cls in self.aggregator_types.values())

    def find_irreversible_statistic(self) -> str | None:
        """Return the name of the first statistic that cannot unlearn, if any."""
        items = self.aggregator_types.items()
        return next((name for name, cls in items if not supports_retraction(cls)), None)

    def make_aggregators(self) -> list[Aggregator]:
        return [cls(name) for name, cls in self.aggregator_types.items()]

    def make_clock(self) -> Clock | None:
        needs_clock = any(cls.needs_clock for cls in self.aggregator_types.values())
        return self.retention.make_clock() or (Clock() if needs_clock else None)

    def make_outputs(self, name: FieldName) -> OutputColumns:
        value_stem = "" if self.on is None else format_stem(self.on)
        output_names = [
            self.naming(
                format_stem(name),
                statistic if cls.input_type is None else f"{value_stem}_{statistic}",
            )
            for statistic, cls in self.aggregator_types.items()
        ]
        suffixes = map(self.naming.escape_text, self.retention.lengths)
        return OutputColumns([output + suffix for suffix in suffixes for output in output_names])
