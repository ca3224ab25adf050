"""Reusable storage for one parsed record: a key per operator, and the record's context."""

from streamenc.core.context import RecordContext
from streamenc.core.errors import InputError
from streamenc.core.keys import Key
from streamenc.core.names import InputName
from streamenc.core.operator import Operator
from streamenc.core.types import Record


class Binding:
    """An operator and one of its keys.

    Attributes:
        source: For an input binding, the record key that it reads.
        field_key: On an operator's last input, the operator's key, which is then ready to prepare.
    """

    def __init__(self, operator: Operator, key: Key, source: InputName | None = None) -> None:
        self.operator, self.key, self.source = operator, key, source
        self.field_key: Key | None = None

    def finish_key(self) -> None:
        if self.field_key is not None and (
            self.operator.always_prepares or not self.field_key.code
        ):
            self.operator.prepare_key(self.field_key)


class RecordBuffer:
    """Every read overwrites the buffer, so one serves all records with the same fields.

    Attributes:
        bindings: One binding per operator.
        inputs: One binding per input of each operator.
        derived: Storage for a stage that derives further keys from these.
    """

    def __init__(self, operators: list[Operator]) -> None:
        self.operators = operators
        self.context = RecordContext()
        self.derived: object = None
        keys = {operator: operator.make_key() for operator in operators}
        self.bindings = [Binding(operator, keys[operator]) for operator in operators]
        self.inputs: list[Binding] = []
        for operator, key in keys.items():
            key.parent = keys.get(operator.parent) if operator.parent else None
            for source, part in zip(operator.inputs, operator.bind_input_keys(key), strict=True):
                binding = Binding(operator, part, source)
                self.inputs.append(binding)
            binding.field_key = key

    def read_record(self, x: Record) -> None:
        try:
            for binding in self.inputs:
                binding.operator.read_value(x.get(binding.source), binding.key)
                binding.finish_key()
        except InputError as error:
            raise binding.operator.make_input_error(error) from None

    def read_in_order(self, x: Record) -> bool:
        """Read `x` without dict lookups, and return True, if it is exactly the inputs in order."""
        if len(x) != len(self.inputs):
            return False
        index = 0
        try:
            for name, value in x.items():
                if index == len(self.inputs):  # a value's own methods mutated `x`
                    return False
                binding = self.inputs[index]
                if name is not binding.source:
                    if name != binding.source:
                        return False
                    binding.source = name  # later records usually reuse this object
                binding.operator.read_value(value, binding.key)
                binding.finish_key()
                index += 1
        except InputError:
            return False  # `read_record` raises it again, with the field's name
        return index == len(self.inputs)
