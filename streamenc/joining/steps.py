"""A pipeline split into steps, so that supervised steps can learn later than the others."""

import functools
from collections.abc import Callable
from typing import Any

from streamenc.compose.rollback import Restorable, RestorableEstimator
from streamenc.compose.traversal import flatten_pipeline, fold_estimator
from streamenc.core.errors import InputError, format_value
from streamenc.core.labels import normalize_label
from streamenc.core.plan import Plan
from streamenc.core.times import SECONDS_PER_UNIT, parse_duration
from streamenc.core.types import Estimator, Record, Value
from streamenc.encoders.base import Encoder
from streamenc.joining.hidden_fields import HiddenFields, find_named_fields, has_user_code
from streamenc.models.linear import LinearClassifier, LinearRegressor


class EncoderStep:
    """A streamenc encoder or union.

    Attributes:
        plan: The encoder's plan, with every stage.
        unsupervised_plan: The stages that need no label.
        supervised_plan: The stages that need a label.
        may_reject_on_encode: Whether encoding can reject a record that `check_one` accepts.
    """

    def __init__(self, encoder: Encoder, default: Value) -> None:
        self.encoder, self._default = encoder, default
        self.plan = plan = encoder.spec.plan
        supervised_parts = [part for part in encoder.parts if part.spec.needs_labels]
        supervised = [stage for part in supervised_parts for stage in part.spec.plan.stages]
        unsupervised = [stage for stage in plan.stages if stage not in supervised]
        self.unsupervised_plan = Plan(unsupervised, (), (), None, plan.lock)
        self.supervised_plan = Plan(supervised, (), (), plan.bare_name, plan.lock)
        self._serving_plan = Plan(
            plan.stages, plan.passthrough_stages, plan.selected, plan.bare_name, plan.lock
        )
        self._serving_plan.frozen_stages = supervised
        self.needs_labels = bool(supervised)
        self.may_reject_on_encode = bool(
            encoder.spec.refuses_unseen or plan.passthrough_stages or plan.selected
        )
        self.can_unlearn = not any(part.spec.fades_by_records for part in supervised_parts)

    def check_windows(self, timeout: float) -> None:
        """Reject a supervised window that every event has left by the end of `timeout`."""
        for part in self.encoder.parts:
            setting = part.spec.settings.get("window")
            if setting is None or not (part.spec.needs_labels and part.spec.times):
                continue
            for window in setting if isinstance(setting, list | tuple) else [setting]:
                if (seconds := parse_duration(window)) <= timeout:
                    raise ValueError(
                        f"{type(part).__name__} has window={_format_duration(seconds)}, but learns "
                        f"each event only after timeout={_format_duration(timeout)}, so its "
                        "output would be constant; use a window longer than the timeout, or "
                        "eager=True"
                    )

    def encode_record(self, x: Value, learn: bool) -> Value:
        """Encode `x`. With `learn`, the unsupervised stages also learn it."""
        if not learn:
            self.encoder.check_one(x, self._default)
        return self._serving_plan.process_without_warnings(x, self._default, 1.0, True, learn)

    def learn_record(self, x: Value, y: Value, weight: float) -> None:
        self.supervised_plan.process_without_warnings(x, y, weight, False, True)

    def unlearn_record(self, x: Value, y: Value, weight: float) -> None:
        # `Plan.unlearn_record` checks that the record was learned, which fails after an eviction.
        plan = self.supervised_plan
        with plan.lock:
            buffers = plan.read_record(plan.as_dict(x), y, weight, True)
            for stage, buffer in zip(plan.stages, buffers, strict=True):
                stage.unlearn_record(buffer)


class RiverStep:
    """Any other transformer, or a model.

    Attributes:
        metadata_names: The hidden fields that it reads.
    """

    can_unlearn = False

    def __init__(self, estimator: Estimator) -> None:
        self.estimator, self.needs_labels = estimator, bool(estimator._supervised)
        self.has_user_code = has_user_code(estimator)
        self.metadata_names: list[Value] = []

    def encode_record(self, x: Value, learn: bool) -> Value:
        """Transform `x`. With `learn`, an unsupervised transformer first learns it."""
        if learn and not self.needs_labels and hasattr(self.estimator, "learn_one"):
            self.estimator.learn_one(x)
        return self.estimator.transform_one(x)

    def learn_record(self, x: Value, y: Value, weight: float = 1.0) -> None:
        """Learn a record. `weight` is ignored, since river's transformers accept none."""
        self.estimator.learn_one(*((x, y) if self.needs_labels else (x,)))


type Step = EncoderStep | RiverStep

type Transform = Callable[[Value, bool, list[Value], Record], Value]
"""Takes (x, learn, step_inputs, metadata), and returns the features.

It appends each supervised step's input to `step_inputs`.
"""


class StagedPipeline:
    """The steps of an encoder, pipeline or union.

    Args:
        estimator: The encoder, pipeline or union.
        default: A valid label, with which records are validated before their labels are known.

    Attributes:
        model_step: The pipeline's last step, unless that is a transformer.
        linear_model: The model, if it is streamenc's, which can validate input before learning.
        single_step: The only transformer, if there is just one and it is a streamenc encoder.
        training_callback: Called with the arguments of `train_model`, before the model learns.
    """

    def __init__(self, estimator: Estimator, default: Value) -> None:
        self._default = default
        self.training_callback: Callable[[Record, Value], object] | None = None
        chain = flatten_pipeline(estimator)
        ends_in_model = len(chain) > 1 and not hasattr(chain[-1], "transform_one")
        model = chain.pop() if ends_in_model else None
        self.model_step = RiverStep(model) if ends_in_model else None
        self.linear_model = model if isinstance(model, LinearClassifier | LinearRegressor) else None
        self._steps: list[Step] = []
        self._transform = _chain_transforms(list(map(self._build_transform, chain)))
        self.encoder_steps = [step for step in self._steps if isinstance(step, EncoderStep)]
        self.supervised_steps = [step for step in self._steps if step.needs_labels]
        is_single = len(self.encoder_steps) == len(self._steps) == 1
        self.single_step = self.encoder_steps[0] if is_single else None
        self._hidden_fields: HiddenFields | None = None

    def set_hidden_fields(self, hidden_fields: HiddenFields) -> None:
        """Remove `hidden_fields` from every later record, if any step could read them."""
        reads_unnamed = any(
            isinstance(step, RiverStep)
            or step.encoder.spec.reads_all
            or step.plan.passthrough_stages
            for step in self._steps
        )
        self._hidden_fields = hidden_fields if reads_unnamed and any(hidden_fields) else None
        names = list(hidden_fields.metadata)
        for step in self._steps:
            if isinstance(step, RiverStep):
                step.metadata_names = (
                    names if step.has_user_code else find_named_fields(step.estimator, names)
                )

    def _build_transform(self, estimator: Estimator) -> Transform:
        return fold_estimator(
            estimator,
            self._add_step,
            _chain_transforms,
            _unite_transforms,
            is_leaf=lambda node: isinstance(node, Encoder),
        )

    def _add_step(self, estimator: Estimator) -> Transform:
        step: Step
        if isinstance(estimator, Encoder):
            step = EncoderStep(estimator, self._default)
        elif hasattr(estimator, "transform_one"):
            step = RiverStep(estimator)
        else:
            raise ValueError(
                "encoder must consist of streamenc encoders and river transformers, optionally "
                f"followed by a model; got a {type(estimator).__name__}"
            )
        self._steps.append(step)
        if isinstance(step, RiverStep):
            return functools.partial(_run_river_step, step)
        return functools.partial(_run_step, step)

    def serve_event(self, x: Value, learn: bool = True) -> list[Value]:
        """Return the features of `x`, followed by the input of each supervised step.

        With `learn`, the unsupervised steps learn `x`.
        """
        x = dict(x.items()) if type(x) is not dict and hasattr(x, "items") else x
        if learn and (self.single_step is None or self.linear_model is not None):
            self.check_event(x)  # so that no step rejects a record that another has learned
        step_inputs: list[Value] = []
        metadata: Record = {}
        if self._hidden_fields is not None and type(x) is dict:
            x, metadata = self._hidden_fields.split_record(x)
        return [self._transform(x, learn, step_inputs, metadata), *step_inputs]

    def check_event(self, x: Value) -> None:
        """Raise any error that serving `x` would raise, without learning."""
        step = self.single_step
        if self.linear_model is not None:
            self.linear_model.predict_one(self.serve_event(x, learn=False)[0])
        elif step is None or step.may_reject_on_encode:
            self.serve_event(x, learn=False)
        else:
            if self._hidden_fields is not None and hasattr(x, "items"):
                x = self._hidden_fields.split_record(dict(x.items()))[0]
            step.encoder.check_one(x, self._default)

    def check_label(self, y: Value) -> None:
        """Reject an invalid label on arrival, rather than when its event expires."""
        if type(y) is not int and not normalize_label(y):
            raise InputError(f"the label is missing or NaN (y={format_value(y)})")
        for step in self.encoder_steps:
            step.encoder.spec.check_label(y)
        if self.linear_model is not None:
            self.linear_model.check_label(y)

    def learn_label(self, step_inputs: list[Value], y: Value, weight: float = 1.0) -> None:
        """Update the supervised steps with the inputs that `serve_event` returned."""
        for step, x in zip(self.supervised_steps, step_inputs, strict=False):
            step.learn_record(x, y, weight)

    def unlearn_label(self, step_inputs: list[Value], y: Value, weight: float) -> None:
        """Retract an earlier `learn_label`."""
        for step, x in zip(self.supervised_steps, step_inputs, strict=False):
            assert isinstance(step, EncoderStep)
            step.unlearn_record(x, y, weight)

    def train_model(self, features: Record, y: Value) -> None:
        """Pass a training example to the model, if there is one."""
        if self.model_step is not None:
            if self.training_callback is not None:
                self.training_callback(features, y)
            self.model_step.learn_record(features, y)

    def flush_warnings(self) -> None:
        """Issue the queued warnings. Call it on a consistent state, since a filter may raise."""
        for step in self.encoder_steps:
            step.plan.flush_warnings()

    def get_restorables(self) -> list[Restorable[Any]]:
        """Return every object that learns, for a `Savepoint`."""
        steps = [*self._steps, self.model_step]
        return [
            *(stage for step in self.encoder_steps for stage in step.plan.stages),
            *(RestorableEstimator(step.estimator) for step in steps if isinstance(step, RiverStep)),
        ]


def _format_duration(seconds: float) -> str:
    """Return text such as `'7d'`, in the largest unit up to days that divides `seconds`."""
    unit = next((unit for unit in "dhm" if not seconds % SECONDS_PER_UNIT[unit]), "s")
    return f"'{seconds / SECONDS_PER_UNIT[unit]:.12g}{unit}'"


def _run_step(step: Step, x: Value, learn: bool, step_inputs: list[Value], _: Record) -> Value:
    if step.needs_labels:
        step_inputs.append(x)
    return step.encode_record(x, learn)


def _run_river_step(
    step: RiverStep, x: Value, learn: bool, step_inputs: list[Value], metadata: Record
) -> Value:
    """Run a step with the metadata that it reads. If it copies every field, hide that again."""
    if not (metadata and step.metadata_names and isinstance(x, dict)):
        return _run_step(step, x, learn, step_inputs, metadata)
    added = {name: metadata[name] for name in step.metadata_names if name in metadata.keys() - x}
    output = _run_step(step, x | added, learn, step_inputs, metadata)
    if step.has_user_code and isinstance(output, dict) and output.keys() >= {*x, *added}:
        return {
            name: value
            for name, value in output.items()
            if name not in added or value is not added[name]
        }
    return output


def _chain_transforms(transforms: list[Transform]) -> Transform:
    def run_chain(x: Value, learn: bool, step_inputs: list[Value], metadata: Record) -> Value:
        for transform in transforms:
            x = transform(x, learn, step_inputs, metadata)
        return x

    return run_chain


def _unite_transforms(transforms: list[Transform]) -> Transform:
    """Merge the outputs. As in river's union, the first member wins a name collision."""

    def run_union(x: Value, learn: bool, step_inputs: list[Value], metadata: Record) -> Record:
        outputs = [transform(x, learn, step_inputs, metadata) for transform in transforms]
        return {name: value for output in reversed(outputs) for name, value in output.items()}

    return run_union
