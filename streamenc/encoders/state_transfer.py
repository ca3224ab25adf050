"""Transfers the learned state of an encoder to one with other parameters."""

import itertools
from collections.abc import Sequence
from typing import Protocol, Self

import numpy as np

from streamenc.core.types import Estimator, Parameters, State, Value
from streamenc.encoders.parameters import PARAMETERS
from streamenc.encoders.spec import Spec


class Transferable(Protocol):
    """The part of `SingleEncoder` that a transfer uses."""

    @property
    def spec(self) -> Spec: ...

    def clone(self, new_params: Parameters | None = None) -> Self: ...

    def restore(self, state: State) -> None: ...

    def _export_state(self) -> State: ...

    def _diff_parameters(self, other: Estimator) -> list[str]: ...


def find_incompatible_parameters(old: Transferable, new: Transferable) -> list[str]:
    """Return the parameters that differ and whose change invalidates the learned state."""
    names = [
        name
        for name in old._diff_parameters(new)
        if name in PARAMETERS and PARAMETERS[name].defines_state
    ]
    if old.spec.reads_all or new.spec.reads_all:
        return names
    shared = set(old.spec.inputs) & set(new.spec.inputs)

    def get_declared_names(encoder: Transferable, name: str) -> set[Value]:
        value = encoder.spec.settings[name] or ()
        return shared.intersection([value] if isinstance(value, (str, int)) else value)

    # Declaring the type of an added or removed field is compatible.
    type_parameters = "numeric", "categorical"
    return [
        name
        for name in names
        if name not in type_parameters
        or get_declared_names(old, name) != get_declared_names(new, name)
    ]


def transfer_state(old: Transferable, new: Transferable) -> None:
    """Copy the state of `old` into `new`. A field that only `new` has is unchanged."""
    for name in find_incompatible_parameters(old, new):
        raise ValueError(f"the learned state is incompatible with another {name}")
    state, new_state = old._export_state(), new._export_state()
    was_auto, is_auto = (encoder.spec.settings.get("smoothing") == "auto" for encoder in (old, new))
    if was_auto != is_auto:
        for field in state["fields"]:
            for table in filter(None, [field, field.get("binning", {}).get("coarse")]):
                (_add_variance if is_auto else _drop_variance)(table, new)
    if "fields" in new_state:
        fields = {field["name"]: field for field in new_state["fields"]}
        retained = [
            field for field in state["fields"] if new.spec.reads_all or field["name"] in fields
        ]
        state["fields"] = list((fields | {field["name"]: field for field in retained}).values())
    max_categories = new.spec.settings.get("max_categories")
    try:
        try:
            new.restore(state)
        except ValueError:
            if max_categories is None:
                raise
            # A merge evicts down to `max_categories`, and records the error bounds.
            unevicted = new.clone({"max_categories": old.spec.settings["max_categories"]})
            unevicted.restore(state)
            new.restore(new.clone()._export_state())
            new.spec.plan.stages[0].merge_state(unevicted.spec.plan.stages[0])
    except (ValueError, LookupError) as error:
        names = ", ".join(old._diff_parameters(new))
        raise ValueError(
            f"the learned state is incompatible with the new {names}: {error}"
        ) from None


def _count_row_sums(encoder: Transferable) -> int:
    """Count a row's weight and label sums. "auto" appends one number, and optionally a time."""
    return 1 + len(encoder.spec.settings["classes"] or [None])


def _drop_variance(table: State, new: Transferable) -> None:
    width = _count_row_sums(new)
    if new.spec.settings["window"] is not None:
        table["horizons"].pop()  # the sums of the whole stream, which only the variance read
    for horizon in table["horizons"]:
        rows = horizon["cells"].reshape(-1, width + 1 + ("slots" in horizon))
        horizon["cells"] = np.delete(rows, width, axis=1).ravel()
    table["variances"] = []


def _add_variance(table: State, new: Transferable) -> None:
    """Derive the variance state from the sums, since labels of 0 and 1 equal their squares."""
    stage = new.spec.plan.stages[0]
    if stage.clock is not None or not stage.labels.is_binary:
        raise ValueError(
            "the learned state is incompatible with smoothing='auto': it needs sums of squares, "
            "which can be recovered only for events or classes, with no half_life, window or time"
        )
    [horizon] = table["horizons"]
    rows = horizon["cells"].reshape(-1, _count_row_sums(new))
    nonempty_rows = rows[1:][rows[1:, 0] > 0]
    weights, sums = nonempty_rows[:, :1], nonempty_rows[:, 1:]
    moments = [rows[0, 1:].sum(), (sums**2 / weights).sum(), len(nonempty_rows), (weights**2).sum()]
    horizon["cells"] = np.column_stack([rows, rows[:, 0]]).ravel()
    table["variances"] = [{"cells": np.array(moments, float), "origin": 0.0}]


def transfer_part_states(
    old: Sequence[Transferable], new: Sequence[Transferable], has_consumer: bool
) -> None:
    """Copy into each part of `new` the state of its counterpart in `old`."""
    for source, target in _match_parts(old, new):
        if (
            has_consumer
            and target.spec.slots
            and {"bits", "seed"} & {*source._diff_parameters(target)}
        ):
            raise ValueError(
                "bits and seed cannot change: a later step has learned the hashed slots"
            )
        transfer_state(source, target)


def _match_parts(
    old: Sequence[Transferable], new: Sequence[Transferable]
) -> list[tuple[Transferable, Transferable]]:
    """Pair each new part with the most similar old part of the same class."""
    candidates = []
    for source, target in itertools.product(old, new):
        specs = source.spec, target.spec
        overlap = any(spec.reads_all for spec in specs) or {*specs[0].inputs} & {*specs[1].inputs}
        if type(source) is type(target) and overlap:
            incompatible = find_incompatible_parameters(source, target)
            changed = source._diff_parameters(target)
            if not (incompatible and "prefix" in changed):
                candidates.append(((len(incompatible), len(changed)), source, target))
    pairs: list[tuple[Transferable, Transferable]] = []
    for _, source, target in sorted(candidates, key=lambda candidate: candidate[0]):
        if not any(
            source is paired_source or target is paired_target
            for paired_source, paired_target in pairs
        ):
            pairs.append((source, target))
    if not pairs and not all(part.spec.is_stateless for part in old):
        raise ValueError("the encoders share no field or part, so all learned state would be lost")
    return pairs
