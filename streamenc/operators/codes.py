"""The operators of the code encoders, which number their categories and never renumber them."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from streamenc.core.arrays import allocate_longs, validate_array
from streamenc.core.column_executor import ColumnExecutor
from streamenc.core.context import RecordContext
from streamenc.core.errors import InputError, format_value
from streamenc.core.features import FeatureSink, OutputColumns
from streamenc.core.index import HashIndex, build_index
from streamenc.core.keys import Key, KeyValue, format_key
from streamenc.core.names import FieldName, OutputNaming, format_stem
from streamenc.core.operator import Operator
from streamenc.core.types import Row, State, Value
from streamenc.operators.codings import Coding


class LevelOperator(Operator):
    """A vocabulary of up to `max_categories` levels, or of exactly the `declared` ones."""

    def __init__(
        self,
        name: FieldName,
        outputs: OutputColumns,
        unknown: str,
        declared: list[str] | None,
        max_categories: int,
    ) -> None:
        super().__init__(name, outputs, unknown)
        self.declared, self.max_categories = (
            declared,
            max_categories if declared is None else len(declared),
        )
        self.has_warned, self.has_overflowed = declared is not None, False
        self._set_index(build_index(declared or [], len(self.inputs)), None)

    def _set_index(self, index: HashIndex, first_record_indices: ArrayLike | None) -> None:
        """Replace the levels. `first_record_indices` has one entry per column, 0 by default."""
        self.index = index
        if self.outputs.name_prefix is not None:
            count = self.count_columns()
            saved = (
                [0] * count
                if first_record_indices is None
                else validate_array(first_record_indices, count, 0)
            )
            self.outputs.first_record_indices[:] = np.minimum(saved, 2**52).astype(int).tolist()
            self.outputs.names.clear()

    def count_columns(self) -> int:
        """Return the number of output columns for the current levels."""
        raise NotImplementedError

    def contains_key(self, key: Key) -> bool | None:
        return self.index.contains_all(key)

    def check_learnable(self, key: Key, context: RecordContext) -> bool:
        capacity = self.max_categories - len(self.index.keys) if context.weight else 0
        for item in key.get_items():
            capacity -= not self.index.find_row(item.code)
            if capacity < 0:
                self.encode_unseen(item)
                return False
        return True

    def learn_record(self, key: Key, context: RecordContext) -> bool:
        if key.items is not None:
            for item in key.items:
                self.learn_record(item, context)
        elif not self.index.find_row(key.code):
            self._insert_level(key.code, key.get_value(), context.record_index)
        return self.has_overflowed and not self.has_warned

    def _insert_level(self, code: int, key_value: KeyValue, record_index: int) -> None:
        if len(self.index.keys) >= self.max_categories:
            self.has_overflowed = True
        else:
            self.index.append_key(code, key_value)
            while (
                self.outputs.name_prefix is not None
                and len(self.outputs.first_record_indices) < self.count_columns()
            ):
                self.outputs.first_record_indices.append(record_index)

    def run_maintenance(self, context: RecordContext) -> str | None:
        if self.has_warned or not self.has_overflowed:
            return None
        self.has_warned = True
        return (
            f"field {self.name!r} reached max_categories={self.max_categories:,}; "
            "new categories now stay unseen"
        )

    def learn_column(self, executor: ColumnExecutor, start: int, stop: int) -> None:
        if executor.features is None:
            self._learn_distinct_rows(executor, start, stop)
        else:
            executor.run_steps(start, stop)

    def _learn_distinct_rows(self, executor: ColumnExecutor, start: int, stop: int) -> None:
        """Learn only the first occurrence of each distinct value, since repeats change nothing."""
        if not len(executor.row_cache):
            executor.row_cache = allocate_longs(executor.row_count)
        for step in range(start, stop):
            if (
                not executor.row_cache[executor.row_indices[step]]
                and executor.contexts.weights[step]
            ):
                executor.row_cache[executor.row_indices[step]] = 1
                executor.run_steps(step, step + 1)

    def merge_state(self, other: Self, shift: float, context: RecordContext) -> None:
        self._merge_levels(other, context.record_index)

    def _merge_levels(self, other: LevelOperator, record_offset: int) -> None:
        # Where each level has its own column, they share their first record index.
        first_record_indices = other.outputs.first_record_indices
        for position in range(len(other.index.keys)):
            column = len(first_record_indices) - len(other.index.keys) + position
            first_record_index = first_record_indices[max(column, 0)] if first_record_indices else 0
            if not self.index.find_row(other.index.codes[position + 1]):
                self._insert_level(
                    other.index.codes[position + 1],
                    other.index.keys[position],
                    record_offset + first_record_index,
                )

    def export_state(self) -> State:
        return {
            "keys": self.index.format_keys(),
            "births": np.array(self.outputs.first_record_indices, float),
        }

    def restore_state(self, state: State) -> None:
        if len(state["keys"]) > self.max_categories or self.declared not in (None, state["keys"]):
            raise ValueError(
                f"the saved levels of field {self.name!r} differ from its declared categories "
                f"or exceed max_categories={self.max_categories:,}"
            )
        self._set_index(build_index(state["keys"], len(self.inputs)), state["births"])

    def get_usage(self, context: RecordContext) -> list[Row]:
        size = len(self.index.keys)
        return [{"field": self.stem, "categories": size, "evicted": 0, "max_error": 0.0}]

    def get_summary(self, context: RecordContext) -> list[Row]:
        texts = enumerate(self.index.format_keys(), 1)
        return [{"field": self.stem, "category": text, "code": code} for code, text in texts]


class NumberedOutputs(OutputColumns):
    """Columns named by `name_prefix` and the column index."""

    def get_name(self, column: int) -> str:
        while len(self.names) <= column:
            self.names.append(f"{self.name_prefix}{len(self.names)}")
        return self.names[column]


class CodeOperator(LevelOperator):
    """Emits a `coding` of the level. A `{}` at the end of `suffix` stands for the column index."""

    def __init__(
        self,
        name: FieldName,
        naming: OutputNaming,
        unknown: str,
        declared: list[str] | None,
        max_categories: int,
        coding: Coding,
        suffix: str,
    ) -> None:
        self.coding = coding
        name_prefix = naming(format_stem(name), suffix.removesuffix("{}"))
        outputs = OutputColumns([name_prefix], coding.is_whole)
        if suffix.endswith("{}"):
            outputs = NumberedOutputs([], coding.is_whole, name_prefix)
        super().__init__(name, outputs, unknown, declared, max_categories)
        self.is_dense = outputs.name_prefix is None

    def count_columns(self) -> int:
        return self.coding.width(len(self.index.keys))

    def read_value(self, value: Value, key: Key) -> None:
        key.read_value(value)
        if key.items is not None:
            raise InputError(
                f"{format_value(value)} is a collection, but a code needs one category"
            )

    def emit_features(self, key: Key, context: RecordContext, features: FeatureSink) -> None:
        code, level_count = self.index.find_row(key.code), len(self.index.keys)
        value = self.encode_unseen(key) if self.is_strict and not code else 0.0
        for column in range(1 if self.is_dense else len(self.outputs.first_record_indices)):
            if code:
                value = self.coding.value(code, column, level_count)
            features.put_value(self.outputs, column, value)


class LevelOutputs(OutputColumns):
    """Columns named `field=category`, for the rows of `index` from `first_row` on."""

    def __init__(self, stem: str, naming: OutputNaming, first_row: int) -> None:
        super().__init__([], True, naming(stem) + "=")
        self.index, self.first_row = HashIndex(), first_row
        self.naming = naming if naming.is_safe else None
        self.used_names: set[str] = set()

    def get_name(self, column: int) -> str:
        while len(self.names) <= column:
            text = format_key(self.index.keys[len(self.names) + self.first_row - 1])
            if self.naming is not None:
                text = self._disambiguate_name(self.naming.escape_text(text))
            self.names.append(f"{self.name_prefix}{text}")
        return self.names[column]

    def _disambiguate_name(self, text: str) -> str:
        """Escape `text` if it would collide in LightGBM, which replaces spaces with underscores."""
        if not self.names:
            self.used_names.clear()
        if text.replace(" ", "_") in self.used_names:
            return text.replace(" ", "%20").replace("_", "%5F")
        self.used_names.add(text.replace(" ", "_"))
        return text

    def may_have_name(self, name: object) -> bool:
        return type(name) is str and name.startswith(self.name_prefix or "")


class OneHotOperator(LevelOperator):
    """Emits an indicator column per level: one-hot, or multi-hot for a collection."""

    def __init__(
        self,
        name: FieldName,
        naming: OutputNaming,
        unknown: str,
        declared: list[str] | None,
        max_categories: int,
        drop_first: bool,
        emits_zeros: bool,
    ) -> None:
        self.first_row, self.emits_zeros = 2 if drop_first else 1, emits_zeros
        outputs = LevelOutputs(format_stem(name), naming, self.first_row)
        super().__init__(name, outputs, unknown, declared, max_categories)

    def _set_index(self, index: HashIndex, first_record_indices: ArrayLike | None) -> None:
        super()._set_index(index, first_record_indices)
        assert isinstance(self.outputs, LevelOutputs)
        self.outputs.index = index

    def count_columns(self) -> int:
        return max(len(self.index.keys) - self.first_row + 1, 0)

    def emit_features(self, key: Key, context: RecordContext, features: FeatureSink) -> None:
        if self.is_strict and (unseen := self._find_unseen(key)) is not None:
            self._fill_columns(features, self.encode_unseen(unseen))
        else:
            if self.emits_zeros and not features.skips_zeros:
                self._fill_columns(features, 0.0)
            self._emit_ones(key, features)

    def _find_unseen(self, key: Key) -> Key | None:
        for item in key.get_items():
            if not self.index.find_row(item.code):
                return item
        return None

    def _emit_ones(self, key: Key, features: FeatureSink) -> None:
        if key.items is not None:
            for item in key.items:
                self._emit_ones(item, features)
        elif (column := self.index.find_row(key.code) - self.first_row) >= 0:
            features.put_value(self.outputs, column, 1.0)

    def _fill_columns(self, features: FeatureSink, value: float) -> None:
        for column in range(self.count_columns()):
            features.put_value(self.outputs, column, value)
