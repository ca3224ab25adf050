"""The public description of an encoder. Adapters depend only on this."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import TypedDict

import numpy as np

from streamenc.core.context import RecordContext
from streamenc.core.errors import InputError
from streamenc.core.features import OutputColumns
from streamenc.core.inputs import Input, InputType
from streamenc.core.layout import ColumnLayout
from streamenc.core.names import InputName, get_input_names
from streamenc.core.operator import Operator
from streamenc.core.plan import Plan
from streamenc.core.record_buffer import RecordBuffer
from streamenc.core.types import Parameters, Record, Value
from streamenc.operators.significance import compute_information_value
from streamenc.operators.statistics import StatisticOperator
from streamenc.operators.summaries import CellWeights, get_cell_weights


class Traits(TypedDict, total=False):
    """The fields of `Spec` that an encoder class declares."""

    is_sparse: bool
    is_dense: bool
    dtype: np.dtype[np.generic]
    encodes_first: bool
    numbers_by_arrival: bool
    takes_text: bool
    uses_totals: bool


@dataclass(frozen=True)
class Spec:
    """The inputs, outputs and capabilities of an encoder.

    Attributes:
        plan: The execution plan. It is internal, and may change in any release.
        settings: The constructor's parameters, with `field` renamed to `fields`.
        is_sparse: Whether only a few of very many outputs are nonzero for a record.
        is_dense: Whether each field always has the same outputs.
        dtype: The dtype of its output columns.
        encodes_first: Whether a record is encoded before it is learned, to prevent leakage.
        numbers_by_arrival: Whether codes follow arrival order, and so can differ between workers.
        refuses_unseen: Whether encoding an unseen category is an error.
        takes_text: Whether its fields are free text, so that a bare string is a record.
        uses_totals: Whether a category's outputs depend on other categories, e.g. through a prior.
    """

    plan: Plan = field(repr=False, compare=False)
    settings: Parameters
    is_sparse: bool = False
    is_dense: bool = False
    dtype: np.dtype[np.generic] = field(default_factory=lambda: np.dtype(float))
    encodes_first: bool = False
    numbers_by_arrival: bool = False
    refuses_unseen: bool = False
    takes_text: bool = False
    uses_totals: bool = False

    @property
    def inputs(self) -> tuple[InputName, ...]:
        """The record fields that the parameters name, excluding `times`."""
        return tuple({name: 0 for stage in self.plan.stages for name in stage.fields.sources})

    @property
    def learned_inputs(self) -> tuple[InputName, ...]:
        """`inputs`, plus the fields that were discovered in records and have state."""
        names = [name for operator in self._get_stored_operators() for name in operator.inputs]
        return tuple(dict.fromkeys([*self.inputs, *names]))

    @property
    def reads_all(self) -> bool:
        """Whether it encodes every field of a record, because `fields` is None."""
        return any(stage.fields.is_open for stage in self.plan.stages)

    @property
    def times(self) -> tuple[InputName, ...]:
        """The names of the fields that hold event time."""
        clocks = [stage.clock for stage in self.plan.stages if stage.clock]
        return tuple({clock.field: 0 for clock in clocks if clock.field is not None})

    @property
    def needs_labels(self) -> bool:
        """Whether learning a record requires its label."""
        return any(stage.labels.sum_count for stage in self.plan.stages)

    @property
    def fades_by_records(self) -> bool:
        """Whether a horizon counts records. If so, it cannot unlearn or learn by partition."""
        return any(stage.clock and stage.clock.field is None for stage in self.plan.stages)

    @property
    def is_stateless(self) -> bool:
        """Whether it has no learned state."""
        return all(stage.is_stateless for stage in self.plan.stages)

    @property
    def has_learned_bins(self) -> list[InputName]:
        """The fields whose bin edges are learned, and so depend on the order of the records."""
        return [
            name
            for operator in self._get_stored_operators()
            for name in operator.get_learned_bin_inputs()
        ]

    @property
    def slots(self) -> int:
        """The number of hashed columns."""
        widths = [output.count_columns() for output in self._get_outputs() if output.is_hashed]
        return max(widths, default=0)

    @property
    def has_integer_names(self) -> bool:
        """Whether some outputs are hashed columns that are named by their indices."""
        outputs = self._get_outputs()
        return any(output.is_hashed and output.name_prefix is None for output in outputs)

    @property
    def records(self) -> int:
        """The number of records learned, or 0 if it is unknown."""
        return self.plan.get_record_count()

    @property
    def is_new(self) -> bool:
        """Whether it has learned nothing."""
        with self.plan.lock:
            usage = (row for stage in self.plan.stages for row in stage.get_usage())
            return not self.records and not any(row["categories"] for row in usage)

    @property
    def latest_time(self) -> float | None:
        """The latest accepted event time, in epoch seconds."""
        timed = [
            stage for stage in self.plan.stages if stage.clock and stage.clock.field is not None
        ]
        with self.plan.lock:
            return max(
                (now for stage in timed if (now := stage.make_current_context().now) > -1e17),
                default=None,
            )

    @property
    def has_found_kinds(self) -> bool:
        """Whether it has learned a field that no parameter names, and infers its type."""
        inputs = [
            item for operator in self._get_stored_operators() for item in operator.describe_inputs()
        ]
        return any(item.type is InputType.INFERRED for item in inputs)

    def describe_inputs(self, names: Iterable[InputName] = ()) -> list[Input]:
        """Return the type of each field that the parameters name, as each part reads it.

        A field that several parts read in different ways is listed once for each way.

        Args:
            names: Further field names, which are listed if a part without `fields` encodes them.
        """
        names = list(names)
        with self.plan.lock:
            inputs = [item for stage in self.plan.stages for item in stage.describe_inputs(names)]
        return list(dict.fromkeys(inputs))

    def _get_outputs(self) -> list[OutputColumns]:
        return [output for stage in self.plan.stages for output in stage.get_outputs()]

    def _get_stored_operators(self) -> list[Operator]:
        return [
            operator
            for stage in self.plan.stages
            for operator in stage.fields.get_stored_operators()
        ]

    def cells(self) -> dict[str, CellWeights]:
        """Return each counted field's weights by category or fine bin, for its longest horizon."""
        with self.plan.lock:
            return {
                operator.stem: get_cell_weights(operator, context)
                for operator, context in self._get_statistics()
            }

    def information(self) -> dict[str, dict[str, float]]:
        """Return the information value (`iv`, `net_iv`) of each field that has learned events."""
        with self.plan.lock:
            return {
                operator.stem: compute_information_value(operator, context)
                for operator, context in self._get_statistics()
            }

    def _get_statistics(self) -> list[tuple[StatisticOperator, RecordContext]]:
        """Return the statistic operators that `summary` reports, each with its current context."""
        return [
            (operator, stage.make_current_context())
            for stage in self.plan.stages
            for operator in stage.get_reported_operators()
            if isinstance(operator, StatisticOperator)
        ]

    def named_outputs(self) -> list[str]:
        """Return the current output names, field by field, excluding hashed columns."""
        with self.plan.lock:
            outputs = [output for output in self._get_outputs() if not output.is_hashed]
            return [
                str(output.get_name(column))
                for output in outputs
                for column in range(output.count_columns())
            ]

    def places_of(self, part: Spec) -> list[int]:
        """Return the indices in this union's `feature_names()` of a part's named outputs.

        Args:
            part: The spec of the part.

        Raises:
            ValueError: `part` has outputs that this union lacks.
        """
        with self.plan.lock:
            layout, offset = ColumnLayout(self._get_outputs()), len(self.plan.selected)
            indices: list[int] = []
            for output in part._get_outputs():
                if not output.is_hashed:
                    columns = np.arange(output.count_columns())
                    located = layout.locate_columns([output], np.ones_like(columns), columns)
                    if (located < 0).any():
                        raise ValueError("part must be the spec of one of this union's parts")
                    indices += (offset + located).tolist()
            return indices

    def keys_in(self, names: Record) -> list[tuple[InputName, ...]]:
        """Return the input names of the key of each field that is encoded from earlier records.

        Args:
            names: A record, of which only the keys are read.
        """
        with self.plan.lock:
            field_sets = [stage.fields for stage in self.plan.stages if not stage.learns_first]
            buffers = [
                fields.select_buffer(names) for fields in field_sets if fields.stores_operators
            ]
            return [
                get_input_names(operator.name)
                for buffer in buffers
                for operator in buffer.operators
            ]

    def unseen_in(self, x: Record) -> dict[str, bool]:
        """Return whether the record's category is unseen, for each field that stores categories.

        Args:
            x: A record.

        Raises:
            InputError: The record is invalid.
        """
        unseen: dict[str, bool] = {}
        with self.plan.lock:
            for buffer in self.plan.read_record(x, None, None, False):
                for binding in buffer.bindings:
                    if (is_stored := binding.operator.contains_key(binding.key)) is not None:
                        unseen.setdefault(binding.operator.stem, not is_stored)
        return unseen

    def encodes(self, name: Value) -> bool:
        """Return whether a field would be encoded.

        Args:
            name: Its name in a record.
        """
        return any(stage.encodes_field(name) for stage in self.plan.stages)

    def passed_through(self, names: Collection[Value]) -> list[Value]:
        """Return the names that `keep_rest` or a `Select` copies from a record to its output.

        Args:
            names: The record's names.
        """
        return self.plan.get_passthrough_names(names)

    def check_no_output_is(self, names: list[Value]) -> None:
        """Check that no output name can collide with one of `names`.

        Args:
            names: The names that will be combined with the outputs.

        Raises:
            InputError: An output of a named field could have one of them.
        """
        self.plan.check_passthrough_names(
            names, [RecordBuffer(stage.fields.declared) for stage in self.plan.stages]
        )

    def check_columns(self, names: Collection[Value]) -> None:
        """Check that each named field is a column, to detect misspellings.

        Args:
            names: A frame's columns.

        Raises:
            InputError: A named field is not among them, and no learned record contained it.
        """
        for stage in self.plan.stages:
            for name in stage.fields.unobserved:
                if name not in names:
                    raise InputError(stage.fields.describe_missing_field(name, names))

    def check_label(self, y: Value) -> None:
        """Validate a label without learning it.

        Args:
            y: The label.

        Raises:
            InputError: `learn_one` would reject the label.
        """
        for stage in self.plan.stages:
            stage.labels.parse_label(y, RecordContext())
