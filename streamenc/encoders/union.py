"""`a + b`: a river union that is also an encoder."""

import functools
from typing import Self, cast

import numpy as np
from river import compose

from streamenc.compose.traversal import get_named_children
from streamenc.core.errors import format_value
from streamenc.core.features import OutputColumns
from streamenc.core.locks import Lock
from streamenc.core.names import InputName, validate_name
from streamenc.core.plan import Plan
from streamenc.core.stage import Stage
from streamenc.core.types import Data, Estimator, Parameters, State, Value
from streamenc.encoders.base import Encoder
from streamenc.encoders.spec import Spec
from streamenc.state.values import to_plain


def make_union(*operands: Estimator) -> Estimator:
    """Return a `Union` if each member is an encoder or a `Select`, and otherwise river's union."""
    steps: list[Estimator] = []
    for operand in operands:
        is_union = type(operand) in (Union, compose.TransformerUnion)
        steps += get_named_children(operand).items() if is_union else [operand]
    members = [step[1] if isinstance(step, tuple) else step for step in steps]
    return Union(*steps) if _are_valid_members(members) else compose.TransformerUnion(*steps)


def _are_valid_members(members: list[Estimator]) -> bool:
    other_types = [
        type(member)
        for member in members
        if not isinstance(member, Encoder) or isinstance(member, Union)
    ]
    return len(other_types) < len(members) and set(other_types) <= {compose.Select}


class Union(Encoder, compose.TransformerUnion):
    """Encoders applied in parallel. A record is learned by all of them or rejected by all.

    Args:
        *members: Encoders and river's `Select`, alone or as pairs with a name. Each is copied.

    Raises:
        ValueError: Two members could have an output of the same name.
    """

    def __init__(self, *members: Estimator) -> None:
        compose.TransformerUnion.__init__(self, *members)
        steps = list(self.transformers.values())
        if not _are_valid_members(steps):
            raise ValueError(
                "members must be at least one single encoder, and any number of Selects"
            )
        plans, lock = [part._plan for part in self.parts], Lock()
        for plan in plans:
            plan.lock = lock
        stages = [stage for plan in plans for stage in plan.stages]
        selects = [step for step in steps if isinstance(step, compose.Select)]
        keys = {validate_name(key) for select in selects for key in select.keys}
        _check_output_collisions(stages, keys)
        passthrough_stages = [stage for plan in plans for stage in plan.passthrough_stages]
        bare_names = {plan.bare_name for plan in plans}
        bare_name = bare_names.pop() if len(bare_names) == 1 else None
        self._set_plan(Plan(stages, passthrough_stages, sorted(keys, key=str), bare_name, lock))
        self._before_plan = self._make_phase_plan(encodes_first=False)
        self._after_plan = self._make_phase_plan(encodes_first=True)

    def _make_phase_plan(self, encodes_first: bool) -> Plan:
        stages = [part._plan.stages[0] for part in self.parts if part._supervised == encodes_first]
        return Plan(stages, (), (), self._plan.bare_name, self.lock)

    @property
    def parts(self) -> list[Encoder]:
        """The member encoders, excluding any `Select`."""
        return [step for step in self.transformers.values() if isinstance(step, Encoder)]

    @functools.cached_property
    def spec(self) -> Spec:
        """The description of this union's inputs and outputs."""
        specs = [part.spec for part in self.parts]
        return Spec(
            self._plan,
            {},
            is_sparse=any(spec.is_sparse for spec in specs),
            is_dense=all(spec.is_dense for spec in specs),
            dtype=np.result_type(*[spec.dtype for spec in specs]),
            encodes_first=any(spec.encodes_first for spec in specs),
            numbers_by_arrival=any(spec.numbers_by_arrival for spec in specs),
            refuses_unseen=any(spec.refuses_unseen for spec in specs),
            uses_totals=any(spec.uses_totals for spec in specs),
            takes_text=all(spec.takes_text for spec in specs),
        )

    def __add__(self, other: Estimator) -> Estimator:
        return make_union(self, other)

    def comparable_settings(self) -> Parameters:
        return {str(index): part.comparable_settings() for index, part in enumerate(self.parts)}

    def as_data(self) -> State:
        with self.lock:
            steps = [
                [name, member.as_data() if isinstance(member, Encoder) else _export_select(member)]
                for name, member in self.transformers.items()
            ]
        adds_slots = sum(bool(part.spec.slots) for part in self.parts) > 1
        return {"type": "TransformerUnion", "steps": steps} | ({"adds": True} if adds_slots else {})

    def clone(self, new_params: Parameters | None = None, include_attributes: bool = False) -> Self:
        """Return a new union whose parts have the same parameters.

        Args:
            new_params: For a part's name in `transformers`, the parameters to override.
            include_attributes: Whether to copy the learned state.

        Raises:
            ValueError: The learned state is incompatible with a changed parameter.
        """
        with self.lock:
            return cast(Self, compose.TransformerUnion.clone(self, new_params, include_attributes))

    def __getstate__(self) -> list[Estimator]:
        with self.lock:
            return list(self.clone(include_attributes=True).transformers.items())

    def __setstate__(self, state: list[Estimator]) -> None:
        Union.__init__(self, *state)

    # river's pipeline hooks: codes learn a record before it is encoded, and statistics after.

    def _learn_one_before(self, x: Value, params: Parameters) -> None:
        if not all(stage.is_stateless for stage in self._before_plan.stages):
            # Validate first, so that no part rejects the record after another has learned it.
            self._plan.process_record(x, None, None, False, False)
        self._before_plan.process_record(x, None, params.get("w", 1.0), False, True)

    def _learn_one_after(self, x: Value, y: Value, params: Parameters) -> None:
        self._after_plan.process_record(x, y, params.get("w", 1.0), False, True)

    def _learn_many_before(self, X: Data, params: Parameters) -> None:
        for part in self.parts:
            part._learn_many_before(X, params)

    def _learn_many_after(self, X: Data, y: Data, params: Parameters) -> None:
        self.check_many(X, y, params.get("w"))
        for part in self.parts:
            part._learn_many_after(X, y, params)


def _export_select(select: Estimator) -> State:
    return {"type": "Select", "keys": to_plain(select.keys)}


def _check_output_collisions(stages: list[Stage], selected: set[InputName]) -> None:
    """Raise ValueError if two stages, or a stage and a `Select`, could share an output name.

    A stage without `fields` is probed with the fields that the others name, and with one more.
    """
    names = {"any": 0} | {name: 0 for stage in stages for name in stage.fields.registered}
    used_patterns: set[InputName] = set()
    for stage in stages:
        fields = stage.fields
        input_names = [name for name in names if fields.is_open and not isinstance(name, tuple)]
        probes = [
            fields.make_operator(name) for name in input_names if name not in fields.registered
        ]
        outputs = stage.get_outputs([*fields.registered.values(), *probes])
        patterns: set[InputName] = {
            pattern for output in outputs for pattern in _get_name_patterns(output)
        }
        collisions = patterns & used_patterns or {
            name for output in outputs for name in filter(output.may_have_name, selected)
        }
        if collisions:
            raise ValueError(
                "two parts of the union have the output "
                f"{format_value(min(collisions, key=str))}; distinguish them with prefix="
            )
        used_patterns |= patterns


def _get_name_patterns(outputs: OutputColumns) -> list[str]:
    """Return the output names, or their common prefix. Hashers may share their slots."""
    if outputs.is_hashed:
        return []
    if outputs.name_prefix is not None:
        return [f"{outputs.name_prefix}..."]
    return [str(name) for name in outputs.names]
