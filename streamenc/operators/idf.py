"""Online TF-IDF over hashed tokens, for `TextHasher(idf=True)`."""

import math
from typing import Any, Self

import numpy as np

from streamenc.core.arrays import allocate_floats, as_floats, validate_array
from streamenc.core.context import RecordContext
from streamenc.core.features import FeatureSink, OutputColumns
from streamenc.core.fields import FieldSet
from streamenc.core.keys import Key
from streamenc.core.labels import LabelParser
from streamenc.core.operator import Operator
from streamenc.core.stage import Stage
from streamenc.core.types import State
from streamenc.operators.text import TextOperator

# Unlearning leaves rounding errors, which must not make a learned text appear unlearned.
_UNLEARN_TOLERANCE = 1 - 1e-9


class IdfTextOperator(TextOperator):
    """Multiplies counts by the smoothed IDF, `1 + log((1 + document_count) / (1 + frequency))`.

    Attributes:
        document_count: The total weight of the learned texts.
        frequencies: Each slot's document frequency: the weight of the learned texts that had it.
    """

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.always_prepares = True
        self.document_count, self.frequencies = 0.0, allocate_floats(self.slots.count_columns())

    def prepare_key(self, key: Key) -> None:
        self.count_tokens(key)

    def may_reject(self) -> bool:
        return self.tokenizer is not None

    def emit_features(self, key: Key, context: RecordContext, features: FeatureSink) -> None:
        squared_norm = 0.0
        for entry in range(self.counts.size if self.l2 else 0):
            value = self._compute_tf_idf(entry)
            squared_norm += value * value
        norm = math.sqrt(squared_norm) or 1.0
        for entry in range(self.counts.size):
            features.put_value(
                self.slots, self.counts.columns[entry], self._compute_tf_idf(entry) / norm
            )

    def _compute_tf_idf(self, entry: int) -> float:
        frequency = self.frequencies[self.counts.columns[entry]]
        return self.counts.values[entry] * (
            1 + math.log((1 + self.document_count) / (1 + frequency))
        )

    def learn_record(self, key: Key, context: RecordContext) -> bool:
        self._add_document(context.weight)
        return False

    def check_learned(self, key: Key, context: RecordContext) -> None:
        min_frequency = self.document_count
        for entry in range(self.counts.size):
            min_frequency = min(min_frequency, self.frequencies[self.counts.columns[entry]])
        if min_frequency < _UNLEARN_TOLERANCE * context.weight:
            raise self.make_input_error("this text was never learned, so it cannot be unlearned")

    def unlearn_record(self, key: Key, context: RecordContext) -> None:
        self._add_document(-context.weight)

    def _add_document(self, weight: float) -> None:
        self.document_count = max(self.document_count + weight, 0.0)
        for entry in range(self.counts.size):
            slot = self.counts.columns[entry]
            self.frequencies[slot] = max(self.frequencies[slot] + weight, 0.0)

    def merge_state(self, other: Self, shift: float, context: RecordContext) -> None:
        self.document_count += other.document_count
        self.frequencies = as_floats(np.asarray(self.frequencies) + np.asarray(other.frequencies))

    def export_state(self) -> State:
        frequencies = np.asarray(self.frequencies)
        used_slots = np.flatnonzero(frequencies != 0)
        return {
            "texts": self.document_count,
            "slots": used_slots.astype(float),
            "frequencies": frequencies[used_slots],
        }

    def restore_state(self, state: State) -> None:
        used_slots = validate_array(state["slots"], len(state["slots"]), 0).astype(np.int64)
        frequencies = np.zeros(self.slots.count_columns())
        frequencies[used_slots] = validate_array(state["frequencies"], len(used_slots), 0)
        self.document_count = validate_array([state["texts"]], 1, 0)[0]
        self.frequencies = as_floats(frequencies)


class IdfStage(Stage):
    """A stage whose output slots exist before it has learned any field."""

    def __init__(self, fields: FieldSet, slots: OutputColumns) -> None:
        super().__init__(fields, LabelParser())
        self.slots = slots

    def get_outputs(self, operators: list[Operator] | None = None) -> list[OutputColumns]:
        return [self.slots]
