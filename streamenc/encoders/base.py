"""The base class of single encoders and unions."""

import copy
from collections.abc import Callable, Iterable
from typing import Self, SupportsIndex, cast

from river import base

from streamenc.compose.traversal import get_named_children, iter_leaves
from streamenc.core.errors import format_value
from streamenc.core.locks import Lock
from streamenc.core.names import FieldName
from streamenc.core.signals import call_with_signals_deferred
from streamenc.core.types import Estimator, Parameters, Row, State, Value
from streamenc.encoders.frame_methods import FrameMethods
from streamenc.encoders.notebook import render_html
from streamenc.encoders.state_transfer import Transferable, transfer_part_states
from streamenc.operators.codings import Coding
from streamenc.state import files
lazy from streamenc.encoders.pipeline import Pipeline
lazy from streamenc.sklearn import SklearnEncoder
lazy from streamenc.sql import select


class Encoder(FrameMethods, base.Transformer):
    """A river transformer that learns incrementally, from records or from dataframes."""

    @property
    def parts(self) -> list[Encoder]:
        """The member encoders of a union, or a list of just this encoder."""
        return [self]

    @property
    def lock(self) -> Lock:
        """The reentrant lock that every method acquires. Hold it to make several calls atomic."""
        return self._plan.lock

    @property
    def _supervised(self) -> bool:
        # river transforms before it learns if a step is supervised. Counts need that order too,
        # or a model would be trained on counts that include the record, unlike those it is served.
        return self.spec.encodes_first

    def __or__(self, other: Estimator) -> Pipeline:
        return Pipeline(*get_named_children(super().__or__(other)).items())

    # Records

    def unlearn_one(self, x: Value, y: Value = None, w: float = 1.0) -> None:
        """Retract a learned record. Codes that were assigned stay assigned.

        Args:
            x: The record, as it was passed to `learn_one`.
            y: The label that it was learned with.
            w: The weight that it was learned with.

        Raises:
            InputError: The record was provably never learned, or the encoder cannot unlearn: its
                horizon counts records, or it has an irreversible statistic such as `max`.
        """
        self._plan.unlearn_record(x, y, w)

    def check_one(self, x: Value, y: Value = None, w: float = 1.0) -> None:
        """Validate a record without learning it.

        Args:
            x: A mapping from field names to values.
            y: The label, if the encoder needs one.
            w: The weight, which is equivalent to that many repetitions.

        Raises:
            InputError: `learn_one` would reject the record.
        """
        with self.lock:
            self._plan.read_record(self._plan.as_dict(x), y, w, True)

    # Inspection and export

    def summary(self) -> list[Row]:
        """Return the learned state as rows that `pandas.DataFrame` accepts.

        Returns:
            A dict for each category or bin, with its `field` and `category`. Codes add `code`.
            Statistics add `count` and `value`; with labels `events` and `rate`; and with binary
            labels `woe`, `iv` and `iv_share`. Aggregates add `count` and their statistics. A bin
            has `low` and `high`. `horizon` and `class` are included if there are several.
        """
        with self.lock:
            return [row for stage in self._plan.stages for row in stage.get_summary()]

    def kinds(self) -> dict[FieldName, str]:
        """Return the current type of each field: `"category"` or `"quantity"` (numeric).

        `TableEncoder` also reports `"date"` and `"text"`. In a union, a field is a quantity if any
        part treats it as one.
        """
        kinds: dict[FieldName, str] = {}
        with self.lock:
            for stage in self._plan.stages:
                for name, kind in stage.get_kinds().items():
                    kinds[name] = kind if kinds.get(name, "category") == "category" else kinds[name]
        return kinds

    def usage(self) -> list[Row]:
        """Return the cardinality and eviction statistics of each field's category table.

        Returns:
            A dict for each `field`, with the counts of stored `categories` and `evicted` ones, and
            `max_error`, an upper bound on the undercount of any category.
        """
        with self.lock:
            return [row for stage in self._plan.stages for row in stage.get_usage()]

    def _repr_html_(self) -> str:
        with self.lock:
            return render_html(self.parts)

    def to_sklearn(self, **options: Value) -> SklearnEncoder:
        """Return an equivalent scikit-learn transformer. Needs the `sklearn` extra.

        Args:
            **options: `shuffle`, `random_state` and `sparse_output`: see
                `streamenc.sklearn.SklearnEncoder`.
        """
        return SklearnEncoder(self, **options)

    def to_sql(self, table: str, dialect: str = "duckdb", keep: Iterable[str] = ()) -> str:
        """Return a `SELECT` that computes the current outputs. Needs the `sql` extra.

        Args:
            table: The SQL name of the input table, such as `risk."new loans"`.
            dialect: `"duckdb"`, `"sqlite"`, or another of sqlglot's dialects.
            keep: Columns to select before the outputs, such as an id.

        Raises:
            ValueError: A part is not a statistical, label or ordinal encoder, or a parameter or
                category has no SQL equivalent. The message names it.
        """
        codings = [part._get_coding_factory() for part in self.parts]
        kept_columns = [keep] if isinstance(keep, str) else keep
        with self.lock:
            return select(self._plan, codings, table, dialect, kept_columns)

    def _get_coding_factory(self) -> Callable[[FieldName], Coding] | None:
        """Return the function from a field to its `Coding`, if this encoder outputs codes."""
        return None

    # State

    def merge(self, other: Self) -> Self:
        """Return a new encoder that has learned both streams. Neither operand is modified.

        Args:
            other: An encoder of the same class and parameters.

        Raises:
            ValueError: The parameters of `other` differ. The message lists the differences.
        """
        merged = copy.copy(self)
        merged.absorb(other)
        return merged

    def absorb(self, other: Self) -> None:
        """Merge the learned state of `other` into this encoder, in place.

        Args:
            other: An encoder of the same class and parameters.

        Raises:
            ValueError: The parameters of `other` differ. The message lists the differences.
        """
        self.check_same_settings(other)
        other = copy.copy(other) if other.lock is self.lock else other
        first, second = sorted([self.lock, other.lock], key=id)
        with first, second:
            for target, source in zip(self._plan.stages, other._plan.stages, strict=True):
                call_with_signals_deferred(target.merge_state, source)
        self._plan.flush_warnings()

    def check_same_settings(self, other: Encoder) -> None:
        """Check that `other` has the same class and parameters, so that it can be merged.

        Args:
            other: Any encoder.

        Raises:
            ValueError: The parameters of `other` differ. The message lists the differences.
        """
        class_names = [[type(part).__name__ for part in encoder.parts] for encoder in (self, other)]
        if class_names[0] != class_names[1] or self._plan.selected != other._plan.selected:
            raise ValueError(f"the encoders differ: {', '.join(map(' + '.join, class_names))}")
        differences = [
            f"{name} is {format_value(target._get_params()[name])} "
            f"and {format_value(source._get_params()[name])}"
            for target, source in zip(self.parts, other.parts, strict=True)
            for name in target._diff_parameters(source)
        ]
        if differences:
            raise ValueError(f"the encoders' settings differ: {'; '.join(differences)}")

    def _diff_parameters(self, other: Encoder) -> list[str]:
        target, source = self.comparable_settings(), other.comparable_settings()
        return [name for name in target if target[name] != source[name]]

    def _inherit_state(self, old: Estimator, has_consumer: bool) -> Estimator | None:
        if not isinstance(old, Encoder):
            return None
        # The parts of any encoder are single encoders.
        old_parts, new_parts = cast(list[list[Transferable]], [old.parts, self.parts])
        transfer_part_states(old_parts, new_parts, has_consumer)
        return self

    def comparable_settings(self) -> Parameters:
        """Return the parameters as normalized plain data, so that equivalent values are equal."""
        raise NotImplementedError

    def save(self, path: files.PathLike) -> None:
        """Write the full state atomically, as data without code. `streamenc.load` reads it.

        Args:
            path: The file to write. An existing file is replaced only by a complete new one.

        Raises:
            InputError: The encoder contains code, such as a function, or is a subclass. Pickle it
                instead.
            OSError: The file cannot be written.
        """
        files.write_atomically(path, files.pack_document(self.as_data()))

    def as_data(self) -> State:
        """Return the document that `save` writes: JSON values and float arrays."""
        raise NotImplementedError

    # Python's protocols

    def __copy__(self) -> Self:
        return self.clone(include_attributes=True)

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return self.clone(include_attributes=True)

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[object, ...]:
        # Pickle protocols 0 and 1 cannot reconstruct an object with a compiled base class.
        return super().__reduce_ex__(2)


def find_encoders(estimator: Estimator, first_only: bool = False) -> list[Encoder]:
    """Return the encoders in an estimator or, with `first_only`, those that get the raw record."""
    if isinstance(estimator, Encoder):
        return estimator.parts
    return [leaf for leaf in iter_leaves(estimator, first_only) if isinstance(leaf, Encoder)]


def merge_encoders(target: Estimator, source: Estimator) -> None:
    """Merge each encoder of `source` into the corresponding one of `target`, in place."""
    for merged, other in zip(find_encoders(target), find_encoders(source), strict=True):
        merged.absorb(other)
