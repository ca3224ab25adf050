"""The base class of encoders that are configured by parameters and have one stage."""

import functools
import inspect
from typing import ClassVar, Self

import numpy as np

from streamenc.core.errors import InputError
from streamenc.core.labels import normalize_label
from streamenc.core.names import InputName, OutputNaming
from streamenc.core.plan import Plan
from streamenc.core.stage import Stage
from streamenc.core.types import Estimator, Parameters, State, Value
from streamenc.encoders import validation
from streamenc.encoders.base import Encoder
from streamenc.encoders.parameters import PARAMETERS, build_docstring
from streamenc.encoders.spec import Spec, Traits
from streamenc.encoders.state_transfer import transfer_state
from streamenc.state import files
from streamenc.state.migrations.encoders import migrate_encoder_state
from streamenc.state.values import to_plain
lazy from streamenc.encoders.union import make_union


class SingleEncoder(Encoder):
    """A subclass declares its parameters in `__init__`, and defines `_build_stage`.

    `_class_traits` holds the fields of `Spec` that are constant for the class.
    """

    _class_traits: ClassVar[Traits] = {}
    fields: validation.Fields
    keep_rest: bool
    prefix: str | None
    safe_names: bool

    def __init_subclass__(cls) -> None:
        cls.__doc__ = build_docstring(cls)

    def _initialize_from_parameters(self, arguments: Parameters) -> None:
        """Store a constructor's `locals()` as attributes, as river requires, and build the plan."""
        for name, value in arguments.items():
            if name != "self":
                self.__dict__[name] = validation.copy_parameter(value)
            if name in PARAMETERS and PARAMETERS[name].value_type == "boolean":
                validation.validate_choice(name, value, False, True)
        self._naming = OutputNaming(
            validation.validate_string("prefix", self.prefix) or "", self.safe_names
        )
        stage = self._build_stage()
        self._set_plan(Plan([stage], [stage] * self.keep_rest, (), self._get_bare_name()))

    def _build_stage(self) -> Stage:
        raise NotImplementedError

    def _get_bare_name(self) -> InputName | None:
        """Return the field that a bare value, passed instead of a record, is assigned to."""
        return None

    def _get_parameter_traits(self) -> Traits:
        """Return the fields of `Spec` that depend on the parameters."""
        return {}

    @functools.cached_property
    def spec(self) -> Spec:
        """The description of this encoder's inputs and outputs."""
        parameters = {
            "fields" if name == "field" else name: value
            for name, value in self._get_params().items()
        }
        traits = self._class_traits | self._get_parameter_traits()
        if parameters.get("unknown") == "nan":
            traits["dtype"] = np.dtype(float)
        return Spec(
            self._plan, parameters, refuses_unseen=parameters.get("unknown") == "error", **traits
        )

    def __add__(self, other: Estimator) -> Estimator:
        return make_union(self, other)

    def comparable_settings(self) -> Parameters:
        comparable = self._get_params()
        if "fields" in comparable:
            comparable["fields"] = validation.parse_field_names(self.fields)
        if "categories" in comparable:  # a NaN among them would not equal itself
            comparable["categories"] = files.pack_document(
                to_plain(comparable["categories"]), 1
            ).hex()
        if comparable.get("positive") is not None:
            comparable["positive"] = normalize_label(comparable["positive"])
        for name in comparable.keys() & {"half_life", "window"}:
            lengths = validation.parse_horizons(name, comparable[name], comparable["time"])
            comparable[name] = lengths.get("", lengths or 0.0)
        return {
            name: value if callable(value) else to_plain(value)
            for name, value in comparable.items()
        }

    def as_data(self) -> State:
        if not type(self).__module__.startswith("streamenc."):
            raise InputError(
                f"cannot save the subclass {type(self).__name__} as data; pickle it instead"
            )
        parameters = {name: to_plain(value) for name, value in self._get_params().items()}
        return {"type": type(self).__name__, "settings": parameters, "state": self._export_state()}

    def _export_state(self) -> State:
        with self.lock:
            state = self._plan.stages[0].export_state()
        return state | {"records": 0} if self.spec.is_stateless else state

    def restore(self, state: State) -> None:
        """Replace the learned state with one that this or an earlier release exported.

        Args:
            state: The `"state"` entry of the document from `as_data`.
        """
        with self.lock:
            self._plan.stages[0].restore_state(migrate_encoder_state(state, self.spec.settings))

    def clone(self, new_params: Parameters | None = None, include_attributes: bool = False) -> Self:
        """Return a new encoder with the same parameters.

        Args:
            new_params: Parameters to override.
            include_attributes: Whether to copy the learned state. Added fields start empty, and
                a lower `max_categories` evicts immediately.

        Raises:
            ValueError: The learned state is incompatible with a changed parameter.
        """
        # river would copy `__dict__`, which does not contain the compiled plan.
        clone = type(self)(**self._get_params() | (new_params or {}))
        if include_attributes and new_params:
            transfer_state(self, clone)
        elif include_attributes:
            clone.restore(self._export_state())
        return clone

    def __getstate__(self) -> tuple[Parameters, bytes]:
        return self._get_params(), files.pack_document(self._export_state())

    def __setstate__(self, state: tuple[Parameters, bytes]) -> None:
        type(self).__init__(self, **state[0])
        self.restore(files.unpack_document(state[1]))

    def __setattr__(self, name: str, value: Value) -> None:
        if name in self.__dict__ and name in inspect.signature(type(self)).parameters:
            raise AttributeError(
                f"parameter {name!r} is read-only; use clone({{{name!r}: ...}}) to change it"
            )
        super().__setattr__(name, value)
