"""The set of an encoder's fields, and the selection of operators for each record."""

import difflib
from collections.abc import Callable, Iterable

from streamenc.core.errors import InputError
from streamenc.core.inputs import Input
from streamenc.core.names import FieldName, InputName, validate_name
from streamenc.core.operator import Operator
from streamenc.core.record_buffer import RecordBuffer
from streamenc.core.types import Record, Value

MAX_FIELDS = 100_000
# Stands for an arbitrary field, to inspect the operator that an open set would create.
ANY_FIELD = "any"
# A named field that is absent from this many records gives a warning.
_TYPO_WARNING_RECORDS = 100
_MAX_UNREGISTERED = 1000


class FieldSet:
    """Holds one operator per field.

    Args:
        make_operator: Creates the operator of a field that is first seen in a record.
        declared: The operators that read every record.
        is_open: Whether every other name in a record is also a field.
        excluded: Names that are not fields even in an open set.
        expected: Further names whose absence from all records is probably a typo.
        stores_operators: Whether the operators hold state, and so must be registered.
    """

    def __init__(
        self,
        make_operator: Callable[[FieldName], Operator],
        declared: list[Operator],
        is_open: bool,
        excluded: Iterable[InputName] = (),
        expected: Iterable[InputName] = (),
        stores_operators: bool = True,
    ) -> None:
        self.make_operator, self.declared = make_operator, declared
        self.is_open, self.stores_operators = is_open, stores_operators
        inputs = [source for operator in declared for source in operator.inputs]
        self.sources = dict.fromkeys([*inputs, *expected])
        self.excluded = {*excluded, *[operator.name for operator in declared]}
        self.reset_fields()

    def reset_fields(self) -> None:
        self.registered = {operator.name: operator for operator in self.declared}
        self.stems = {operator.stem: operator.name for operator in self.declared}
        # Fields that have been read, but not yet learned.
        self.unregistered: dict[FieldName, Operator] = {}
        # Named fields that no learned record has contained, and those still to warn about.
        self.unobserved, self.possible_typos = list(self.sources), list(self.sources)
        self.read_count = 0
        # The last record's names and their buffer: most streams repeat the same names.
        self.last_names: list[Value] = []
        self.buffer, self.has_new_fields = RecordBuffer(self.declared), False

    def select_buffer(self, x: Record) -> RecordBuffer:
        """Return the buffer for the names in `x`. Only `register_fields` adds new fields."""
        if self.is_open and not self._has_last_names(x):
            operators = [self._get_operator(name) for name in x if name not in self.excluded]
            buffer = RecordBuffer(self.declared + operators)
            has_new_fields = self.stores_operators and self._validate_new_fields(operators)
            self.last_names, self.buffer, self.has_new_fields = list(x), buffer, has_new_fields
        return self.buffer

    def read_record(self, x: Record) -> RecordBuffer:
        if not self.buffer.read_in_order(x):
            self.select_buffer(x).read_record(x)
        return self.buffer

    def register_fields(self, x: Record, operators: list[Operator], record_index: int) -> None:
        """Register the new fields of `x`, which is being learned as record `record_index`."""
        if self.has_new_fields:
            for operator in operators:
                if operator.name not in self.registered:
                    self._register_operator(operator, record_index)
            self.has_new_fields = False
        if self.unobserved:
            self.unobserved = [name for name in self.unobserved if name not in x]

    def mark_observed(self, unobserved: list[InputName]) -> None:
        """Mark as observed every named field that is not in another state's `unobserved`."""
        self.unobserved = [name for name in self.unobserved if name in unobserved]
        self.possible_typos = list(self.unobserved)

    def get_or_insert(self, name: FieldName, first_record_index: int) -> Operator:
        """Return the operator of a field in a restored or merged state, registering it if new."""
        if name not in self.registered:
            if not self.stores_operators or not self.is_open:
                raise ValueError(f"the field {name!r} of the state is not a field of this encoder")
            operator = self._get_operator(name)
            self._validate_new_fields([operator])
            self._register_operator(operator, first_record_index)
        return self.registered[name]

    def get_stored_operators(self) -> list[Operator]:
        """Return the operators that hold state."""
        return list(self.registered.values()) if self.stores_operators else []

    def describe_inputs(self, names: Iterable[InputName]) -> list[Input]:
        """Describe the named inputs, and those of `names` that would become fields."""
        inputs = [item for operator in self.declared for item in operator.describe_inputs()]
        if self.is_open:
            shared = self.make_operator(ANY_FIELD).describe_inputs()
            inputs += [item for item in shared if not item.is_encoded]
            for name in dict.fromkeys([*self.sources, *names]):
                if name not in self.excluded:
                    inputs += self.make_operator(name).describe_inputs()
        return inputs

    def detect_typos(self, x: Record) -> list[str]:
        """Return warnings for the named fields that no record has contained.

        A field is reported at the first record if that has a similar name, and otherwise after
        `_TYPO_WARNING_RECORDS` records.
        """
        self.read_count += 1
        self.possible_typos = [name for name in self.possible_typos if name not in x]
        if 1 < self.read_count < _TYPO_WARNING_RECORDS:
            return []
        reported = [
            name
            for name in self.possible_typos
            if self.read_count > 1 or self._find_similar_names(name, x)
        ]
        self.possible_typos = [name for name in self.possible_typos if name not in reported]
        return [
            f"{self.describe_missing_field(name, x)}; it is read as missing" for name in reported
        ]

    def describe_missing_field(self, name: InputName, present_names: Iterable[Value]) -> str:
        similar = self._find_similar_names(name, present_names)
        hint = f" (did you mean {similar[0]!r}?)" if similar else ""
        return f"no record has contained the field {name!r}{hint}"

    def _register_operator(self, operator: Operator, first_record_index: int) -> None:
        self.registered[operator.name], self.stems[operator.stem] = operator, operator.name
        operator.outputs.first_record_index = first_record_index

    def _find_similar_names(self, name: InputName, present_names: Iterable[Value]) -> list[Value]:
        candidates = {
            str(candidate).lower(): candidate
            for candidate in present_names
            if candidate not in self.sources
        }
        matches = difflib.get_close_matches(str(name).lower(), candidates, 1, 0.7)
        return [candidates[text] for text in matches]

    def _has_last_names(self, x: Record) -> bool:
        if len(x) != len(self.last_names):
            return False
        index = 0
        for name in x:
            if name is not self.last_names[index] and name != self.last_names[index]:
                return False
            index += 1
        return True

    def _get_operator(self, name: Value) -> Operator:
        key = validate_name(name)
        operator = self.registered.get(key) or self.unregistered.get(key)
        if operator is None:
            if len(self.unregistered) == _MAX_UNREGISTERED:
                self.unregistered.clear()
            operator = self.unregistered[key] = self.make_operator(key)
        return operator

    def _validate_new_fields(self, operators: list[Operator]) -> bool:
        """Return whether any operator is new. Reject too many fields, or colliding stems."""
        new_operators = [operator for operator in operators if operator.name not in self.registered]
        if len(self.registered) + len(new_operators) > MAX_FIELDS:
            raise InputError(
                f"an encoder takes at most {MAX_FIELDS:,} fields; list those to encode in fields="
            )
        stems = set()
        for operator in new_operators:
            if operator.stem in self.stems or operator.stem in stems:
                raise InputError(
                    f"two fields have the output name {operator.stem}: one is {operator.name!r}"
                )
            stems.add(operator.stem)
        return bool(new_operators)
