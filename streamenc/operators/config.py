"""The configuration that all the operators of one statistical encoder share."""

import math
from dataclasses import dataclass, field

from streamenc.core.accumulators import AccumulatorArray
from streamenc.core.anova import RunningAnova
from streamenc.core.clock import Clock, EventClock
from streamenc.core.features import OutputColumns
from streamenc.core.formulas import Formula
from streamenc.core.inputs import InputType
from streamenc.core.names import FieldName, InputName, OutputNaming, format_stem
from streamenc.core.retention import ExponentialDecay, RetentionPolicy, SlidingWindow
from streamenc.core.table import CategoryTable
from streamenc.core.types import Value
from streamenc.operators.binning.discretizer import INPUT_TYPE_BY_RULE, Discretizer


@dataclass(frozen=True)
class RetentionConfig:
    """How many categories a table holds, and for how long.

    Attributes:
        policy_type: The retention policy of every horizon.
        lengths: Each horizon's length, by the suffix of its output names, such as "_1h".
        time: The event-time field. Without one, lengths are in records.
    """

    max_categories: int
    policy_type: type[RetentionPolicy] = RetentionPolicy
    lengths: dict[str, float] = field(default_factory=lambda: {"": math.inf})
    time: InputName | None = None

    @property
    def has_horizon(self) -> bool:
        return self.policy_type in (ExponentialDecay, SlidingWindow)

    @property
    def drops_decayed(self) -> bool:
        """Whether decayed categories can be dropped. With event time, a late record reads them."""
        return self.has_horizon and self.time is None

    def make_clock(self) -> Clock | None:
        if self.time is not None:
            return EventClock(self.time, min(self.lengths.values()))
        return Clock() if self.has_horizon else None


@dataclass(frozen=True)
class TypeConfig:
    """The declared types and bins of the inputs.

    Attributes:
        rules: Each input's key in `INPUT_TYPE_BY_RULE`. Other inputs have an inferred type.
        max_bins: The default maximum number of bins.
        bins_by_field: An input's maximum number of bins, or its fixed edges.
    """

    rules: dict[InputName, str]
    max_bins: int
    bins_by_field: dict[InputName, int | list[float]]

    def make_discretizers(self, inputs: tuple[InputName, ...]) -> list[Discretizer] | None:
        """Return a discretizer for each input, or None if all are declared categories."""
        input_types = [INPUT_TYPE_BY_RULE[self.rules.get(name, "open")] for name in inputs]
        if set(input_types) == {InputType.CATEGORY}:
            return None
        discretizers = []
        for name, input_type in zip(inputs, input_types, strict=True):
            bins = self.bins_by_field.get(name, self.max_bins)
            if isinstance(bins, int):
                discretizers.append(Discretizer(input_type, bins))
            else:
                discretizers.append(Discretizer(input_type, len(bins) + 1, bins))
        return discretizers


@dataclass(frozen=True)
class StatisticConfig:
    """A statistic, and the names of its outputs.

    Attributes:
        formula: Computes the outputs.
        mean: Computes the prior of a child operator, if this is its parent.
        classes: The label of each output, or `(None,)` for a single output.
        has_labels: Whether rows hold sums of labels.
        event_sums: How many of those sums count events.
        types: The inputs' types and bins. If None, every value is a category.
    """

    suffix: str
    formula: Formula
    retention: RetentionConfig
    naming: OutputNaming
    mean: Formula = field(default_factory=Formula)
    classes: tuple[Value, ...] = (None,)
    class_suffixes: tuple[tuple[str, ...], ...] = ((),)
    has_labels: bool = False
    event_sums: int = 0
    unknown: str = "default"
    types: TypeConfig | None = None
    is_monotonic: bool = False

    def make_outputs(self, name: FieldName) -> OutputColumns:
        return OutputColumns(
            [
                self.naming(format_stem(name), self.suffix, *class_suffixes)
                + self.naming.escape_text(horizon_suffix)
                for horizon_suffix in self.retention.lengths
                for class_suffixes in self.class_suffixes
            ]
        )

    def make_table(self, min_capacity: int = 0, is_bounded: bool = True) -> CategoryTable:
        """Return an empty table for `max_categories` rows, or `min_capacity` if that is more."""
        retention = self.retention
        needs_anova = self.formula.needs_smoothing or self.formula.needs_variance
        width = 1 + len(self.classes) * self.has_labels
        policies = [
            retention.policy_type(AccumulatorArray(width, needs_anova), length)
            for length in retention.lengths.values()
        ]
        anova_policies = policies if needs_anova else []
        if needs_anova and retention.policy_type is SlidingWindow:
            # Expiry from a window triggers no update, so the ANOVA covers the whole stream.
            anova_policies = [RetentionPolicy(AccumulatorArray(width, True), 0.0)]
            policies = policies + anova_policies
        return CategoryTable(
            policies,
            list(map(RunningAnova, anova_policies)),
            max(retention.max_categories, min_capacity) if is_bounded else 2**30,
            retention.drops_decayed and is_bounded,
        )
