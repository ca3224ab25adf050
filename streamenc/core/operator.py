"""The base class of operators: the state and the formula of one field of one encoder."""

import math
from typing import TYPE_CHECKING, Self

from streamenc.core.context import RecordContext
from streamenc.core.errors import InputError, format_value
from streamenc.core.features import FeatureSink, OutputColumns
from streamenc.core.inputs import Input, InputType
from streamenc.core.keys import Key, format_key
from streamenc.core.names import FieldName, InputName, format_stem, get_input_names
from streamenc.core.types import Row, State, Value

if TYPE_CHECKING:  # Cython has no `lazy import`
    from streamenc.core.column_executor import ColumnExecutor


class Operator:
    """Encodes and learns one field.

    A record passes through `read_value` and `prepare_key`, which may reject it, and then through
    `emit_features` and `learn_record`.

    Of these, only `learn_record` changes the state, and it must not fail. Compiled, it must run no
    Python bytecode, not even `repr` or a NumPy function written in Python: a signal handler could
    run there and leave a record partly learned. Such work belongs in `prepare_key` or
    `run_maintenance`.

    Attributes:
        inputs: The record keys that it reads.
        parent: Another operator, whose key is available as `key.parent`.
        is_strict: Whether an unseen category gives NaN or an error instead of a default.
        always_prepares: Whether a key needs `prepare_key` even if it has a code.
        is_dense: Whether it emits all its columns for every record, and never adds a column.
    """

    def __init__(self, name: FieldName, outputs: OutputColumns, unknown: str = "default") -> None:
        self.name, self.stem = name, format_stem(name)
        self.inputs: tuple[InputName, ...] = get_input_names(name)
        self.outputs = outputs
        self.unknown, self.is_strict = unknown, unknown != "default"
        self.parent: Operator | None = None
        self.always_prepares = isinstance(name, tuple)
        self.is_dense = False

    def make_key(self) -> Key:
        return Key()

    def bind_input_keys(self, key: Key) -> list[Key]:
        """Return the key that each of the `inputs` is read into."""
        if len(self.inputs) == 1:
            return [key]
        key.parts = [key.clone_empty() for _ in self.inputs]
        return key.parts

    def read_value(self, value: Value, key: Key) -> None:
        key.read_value(value)

    def prepare_key(self, key: Key) -> None:
        """Complete `key` after all its inputs have been read."""
        if key.parts:
            key.combine_parts()
        else:
            key.materialize_text()

    def may_reject(self) -> bool:
        """Return whether `prepare_key` can raise `InputError`."""
        return len(self.inputs) > 1

    def emit_features(self, key: Key, context: RecordContext, features: FeatureSink) -> None:
        """Write the features of `key` to `features`, without changing the state."""

    def check_learnable(self, key: Key, context: RecordContext) -> bool:
        """Raise what `emit_features` would raise after `learn_record`.

        Return False if it would emit NaN.
        """
        return True

    def learn_record(self, key: Key, context: RecordContext) -> bool:
        """Learn a record, and return whether `run_maintenance` is due."""
        return False

    def run_maintenance(self, context: RecordContext) -> str | None:
        """Do infrequent work between records, and return a warning message or None.

        It may be interrupted, so it builds any new state before it replaces the old.
        """
        return None

    def learn_column(self, executor: ColumnExecutor, start: int, stop: int) -> None:
        """Run steps `start` to `stop` of an executor that has no other operator.

        An override must give the same result as `executor.run_steps`.
        """
        executor.run_steps(start, stop)

    def check_learned(self, key: Key, context: RecordContext) -> None:
        """Raise `InputError` if the record provably was never learned."""

    def unlearn_record(self, key: Key, context: RecordContext) -> None:
        """Retract a record that passed `check_learned`."""

    def merge_state(self, other: Self, shift: float, context: RecordContext) -> None:
        """Add the state of `other`, with `shift` added to its times. Maintenance follows."""

    def export_state(self) -> State:
        return {}

    def restore_state(self, state: State) -> None:
        """Validate `state`, and replace the learned state with it."""

    def describe_inputs(self) -> list[Input]:
        return [Input(name, InputType.CATEGORY) for name in self.inputs]

    def get_learned_bin_inputs(self) -> list[InputName]:
        """Return the inputs whose bin edges were learned from the records."""
        return []

    def contains_key(self, key: Key) -> bool | None:
        """Return whether all the key's categories are stored, or None if it keeps no categories."""
        return None

    def get_kinds(self) -> dict[InputName, str]:
        """Return the inferred or declared type of each input."""
        return dict.fromkeys(self.inputs, "category")

    def get_usage(self, context: RecordContext) -> list[Row]:
        return []

    def get_summary(self, context: RecordContext) -> list[Row]:
        return []

    def encode_unseen(self, key: Key) -> float:
        """Return NaN or raise for an unseen category, according to a non-default `unknown`."""
        if self.unknown == "error":
            text = format_value(format_key(key.get_value()))
            raise self.make_input_error(f"the category {text} is unseen, and unknown='error'")
        return math.nan

    def make_input_error(self, reason: object) -> InputError:
        return InputError(f"field {self.name!r}: {reason}")
