"""An encoder's plan that writes directly into a linear model, with no intermediate dict."""

import datetime as dt
from decimal import Decimal

import numpy as np

from streamenc.core.labels import validate_weight
from streamenc.core.plan import COMPILED, Plan
from streamenc.core.record_buffer import RecordBuffer
from streamenc.core.signals import call_with_signals_deferred
from streamenc.core.types import Record, Value
from streamenc.models.learners import Learner, Prediction
from streamenc.models.vector import FeatureVector

_IS_COMPILED = COMPILED
_IMMUTABLE_TYPES = (bool, bytes, dt.date, dt.timedelta, Decimal, np.generic)


class FusedPipeline:
    """Caches the features of the last prediction, in case the same record is learned next.

    The cache is valid if the record holds the identical name and value objects, all the values are
    immutable, and no stage's `version` has changed. `cached_version` is -1 if the cache is empty.
    """

    def __init__(self, plan: Plan, learner: Learner) -> None:
        self.plan, self.learner = plan, learner
        self.vector = FeatureVector()
        self.learns_first = any(stage.learns_first for stage in plan.stages)
        self.buffers: list[RecordBuffer] = []
        self.cached_items: list[object] = []
        self.cached_version = -1

    def process_record(self, record: Value, y: Value, w: Value, learn: bool) -> Prediction:
        """Learn a record, or predict from it."""
        plan, learner = self.plan, self.learner
        x = record if type(record) is dict else plan.as_dict(record)
        prediction = None
        plan.lock.acquire()
        try:
            learner.lock.acquire()
            try:
                if not learn:
                    prediction = self._predict_record(x)
                elif _IS_COMPILED:
                    self.learn_record(x, y, w)
                else:
                    call_with_signals_deferred(self.learn_record, x, y, w)
            finally:
                learner.lock.release()
        finally:
            plan.lock.release()
        plan.flush_warnings()
        return prediction

    def _predict_record(self, x: Record) -> Prediction:
        self.buffers = self.plan.read_record(x, None, None, False)
        self._encode_record(x, None, False)
        self._cache_record(x)
        return self.learner.predict(self.vector)

    def learn_record(self, x: Record, y: Value, w: Value) -> None:
        label, weight = self.learner.parse_label(y), validate_weight(w)
        is_cached = self._is_cached(x)
        self.cached_version = -1
        if is_cached:
            self._read_label_and_weight(x, y, w)
        else:
            self.buffers = self.plan.read_record(x, y, w, True)
        if self.learns_first:  # learning changes the codes, so those of the prediction are stale
            self._check_codes()
            self._encode_record(x, y, True)
        elif not is_cached:
            self._encode_record(x, y, False)
        # The model learns first if possible, as the encoder ends with interruptible maintenance.
        if weight:
            self.learner.learn(self.vector, label, weight)
        if not self.learns_first:
            self.plan.process_buffers(x, y, self.buffers, None, True)

    def _read_label_and_weight(self, x: Record, y: Value, w: Value) -> None:
        for index in range(len(self.buffers)):
            stage = self.plan.stages[index]
            stage.version += 1
            if stage.clock is not None and stage.clock.field is not None:
                stage.clock.parse_time(x.get(stage.clock.field), True)
            stage.read_label_and_weight(self.buffers[index], y, w)

    def _check_codes(self) -> None:
        for index in range(len(self.buffers)):
            stage = self.plan.stages[index]
            if stage.learns_first and (operator := stage.check_learnable(self.buffers[index])):
                raise operator.make_input_error("its code would be NaN, not a finite number")

    def _encode_record(self, x: Record, y: Value, learn: bool) -> None:
        plan, vector = self.plan, self.vector
        vector.clear()
        if plan.passthrough_stages or plan.selected:
            vector.put_dict(plan.get_passthrough_values(x, self.buffers))
        plan.process_buffers(x, y, self.buffers, vector, learn)
        vector.end_row()

    def _cache_record(self, x: Record) -> None:
        if len(self.cached_items) != 2 * len(x):
            self.cached_items = [None] * (2 * len(x))
        is_immutable, index = True, 0
        for name, value in x.items():
            if index == len(self.cached_items):  # a value's own methods mutated `x`
                is_immutable = False
                break
            self.cached_items[index], self.cached_items[index + 1] = name, value
            index += 2
            if type(value) is not str and type(value) is not int and type(value) is not float:
                is_immutable = is_immutable and (
                    value is None or isinstance(value, _IMMUTABLE_TYPES)
                )
        self.cached_version = self._sum_versions() if is_immutable else -1

    def _is_cached(self, x: Record) -> bool:
        if self.cached_version != self._sum_versions() or len(self.cached_items) != 2 * len(x):
            return False
        index = 0
        for name, value in x.items():
            if name is not self.cached_items[index] or value is not self.cached_items[index + 1]:
                return False
            index += 2
        return True

    def _sum_versions(self) -> int:
        total = 0
        for stage in self.plan.stages:
            total += stage.version
        return total
