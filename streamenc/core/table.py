"""One field's categories and their accumulators under each retention policy, in bounded memory."""

import math
from collections.abc import Sequence
from operator import attrgetter

import numpy as np

from streamenc.core.anova import RunningAnova
from streamenc.core.arrays import (
    Integers,
    allocate_floats,
    allocate_ints,
    as_floats,
    validate_array,
)
from streamenc.core.context import RecordContext
from streamenc.core.index import HashIndex
from streamenc.core.keys import Key, KeyValue
from streamenc.core.retention import RetentionPolicy, RowStore
from streamenc.core.types import State

_NEGLIGIBLE_WEIGHT = 1e-150


class CategoryTable:
    """Holds up to `max_categories` categories. A category has the same row in all `stores`.

    A full table evicts half its categories, and bounds the resulting undercount as the
    Space-Saving algorithm does.

    Attributes:
        policies: The `stores` that are retention policies. `add_record` updates only these.
        anovas: Empty, or one analysis of variance per policy.
        drops_decayed: Whether categories of negligible weight are dropped. It must be False with
            event time, where a record with an earlier time may still read them.
        is_plain: Whether there is one unbounded policy and no ANOVA, which has a fast path.
        generation: Incremented whenever rows are renumbered.
        error: The maximum weight that any category has lost to eviction, as of `error_time`.
        survivor_errors: That bound for each row that survived the last eviction. Later rows have
            the bound `error`.
    """

    def __init__(
        self,
        stores: Sequence[RowStore],
        anovas: list[RunningAnova],
        max_categories: int,
        drops_decayed: bool,
    ) -> None:
        self.index = HashIndex()
        self.stores, self.anovas = list(stores), anovas
        self.policies = [store for store in stores if isinstance(store, RetentionPolicy)]
        self.longest_policy = max(self.policies, key=attrgetter("length"))
        self.max_categories, self.drops_decayed = max_categories, drops_decayed
        self.is_plain = (
            type(self.longest_policy) is RetentionPolicy and len(stores) == 1 and not anovas
        )
        self.undecayed_weight = 0.0
        self.evicted_count = self.generation = 0
        self.error = self.error_time = 0.0
        self.survivor_errors = allocate_floats(0)

    def get_weight(self, row: int, time: float, context: RecordContext) -> float:
        return self.longest_policy.accumulators.get_value(
            self.longest_policy.read_row(row, time, context), 0
        )

    def get_or_insert(self, key: Key, context: RecordContext) -> int:
        """Return the row of `key`. Inserting a new key may evict others and renumber the rows."""
        row = self.index.find_row(key.code)
        if row:
            return row
        count = len(self.index.keys)
        if count >= self.max_categories:
            self.evict_rows(self.max_categories // 2, context)
        elif self.drops_decayed and count >= 64 and count // (count & -count) <= 3:
            # Scan only at sizes 64, 96, 128, 192, ..., for amortized constant cost.
            self.drop_light_rows(_NEGLIGIBLE_WEIGHT, context)
        return self.append_key(key.code, key.get_value())

    def append_key(self, code: int, key_value: KeyValue) -> int:
        row = self.index.append_key(code, key_value)
        for store in self.stores:
            store.append_row(row)
        return row

    def add_record(self, row: int, context: RecordContext) -> None:
        """Add a record to the totals and to `row`."""
        if self.is_plain:
            self.undecayed_weight += context.weight
            self.longest_policy.accumulators.add_record(
                0, context.weight, 1.0, context.label_column, context.label_value
            )
            self.longest_policy.accumulators.add_record(
                row, context.weight, 1.0, context.label_column, context.label_value
            )
        else:
            self._add_to_all_policies(row, context)

    def _add_to_all_policies(self, row: int, context: RecordContext) -> None:
        if self.anovas:
            for anova in self.anovas:
                anova.add_label(context, context.weight, not self.undecayed_weight)
            self._update_anovas(row, -1.0, context)
        self.undecayed_weight += context.weight
        for policy in self.policies:
            policy.add_record(0, context, context.weight)
            policy.add_record(row, context, context.weight)
        if self.anovas:
            self._update_anovas(row, 1.0, context)

    def subtract_record(self, row: int, context: RecordContext, event_sums: int) -> None:
        """Subtract a record from `row` alone, which is 0 for the totals."""
        if not row:
            self.undecayed_weight = max(self.undecayed_weight - context.weight, 0.0)
            for anova in self.anovas:
                anova.add_label(context, -context.weight, False)
        self._update_anovas(row, -1.0, context)
        for policy in self.policies:
            age = policy.get_read_time(row, context.time, context) - context.time
            tolerance = 1e-9 * context.weight * policy.compute_decay_factor(age)
            policy.accumulators.clamp_slot(
                policy.add_record(row, context, -context.weight), tolerance, event_sums
            )
        self._update_anovas(row, 1.0, context)

    def _update_anovas(self, row: int, sign: float, context: RecordContext) -> None:
        for anova in self.anovas:
            anova.add_row_terms(anova.policy, row, sign, 0.0, context)

    # The memory bound

    def get_max_error(self, time: float) -> float:
        return self.error * self._compute_error_decay(time)

    def get_row_error(self, row: int, time: float) -> float:
        """Return the maximum weight that the category in `row` has lost to eviction."""
        survived = 0 < row <= len(self.survivor_errors)
        return (
            self.survivor_errors[row - 1] if survived else self.error
        ) * self._compute_error_decay(time)

    def _compute_error_decay(self, time: float) -> float:
        return math.exp2(min(self.error_time - time, 0.0) / self.longest_policy.length)

    def drop_light_rows(self, weight: float, context: RecordContext) -> None:
        """Drop the categories with at most this `weight`, if they are at least a quarter of all."""
        count, live_count = len(self.index.keys), 0
        retained_rows = allocate_ints(count)
        for row in range(1, count + 1):
            if self.get_weight(row, context.now, context) > weight:
                retained_rows[live_count] = row
                live_count += 1
        if 4 * live_count <= 3 * count:
            self._retain_rows(retained_rows[:live_count], context.now)

    def evict_rows(self, survivor_count: int, context: RecordContext) -> None:
        """Keep the `survivor_count` categories with the highest upper bound on their weight.

        Ranking by weight plus error, rather than by weight, lets a newly frequent category displace
        old ones. Ties go to the newer category.
        """
        count = len(self.index.keys)
        scores, retained_rows = allocate_floats(count), allocate_ints(survivor_count)
        for row in range(1, count + 1):
            weight = self.get_weight(row, context.now, context)
            scores[row - 1] = weight + self.get_row_error(row, context.now)
        ranked = np.asarray(scores).copy()
        ranked.partition(count - survivor_count - 1)
        threshold = float(ranked[count - survivor_count - 1])
        tie_quota = survivor_count
        for position in range(count):
            tie_quota -= scores[position] > threshold
        for position in range(count - 1, -1, -1):
            if scores[position] > threshold or (scores[position] == threshold and tie_quota > 0):
                tie_quota -= scores[position] == threshold
                survivor_count -= 1
                retained_rows[survivor_count] = position + 1
            elif scores[position] > _NEGLIGIBLE_WEIGHT:
                self.evicted_count += 1
        self._retain_rows(retained_rows, context.now)
        self.error = max(self.error, threshold)

    def _retain_rows(self, retained_rows: Integers, time: float) -> None:
        errors = allocate_floats(len(retained_rows) if self.evicted_count else 0)
        for position in range(len(errors)):
            errors[position] = self.get_row_error(retained_rows[position], time)
        self.survivor_errors, self.error, self.error_time = errors, self.get_max_error(time), time
        self.index.retain_rows(retained_rows)
        for store in self.stores:
            store.retain_rows(retained_rows)
        self.generation += 1

    # Merging and saving

    def merge_state(self, other: CategoryTable, shift: float, context: RecordContext) -> None:
        """Add the categories of `other`, with `shift` added to its times, without eviction."""
        rows = allocate_ints(len(other.index.keys) + 1)
        for row in range(1, len(rows)):
            code = other.index.codes[row]
            rows[row] = self.index.find_row(code) or self.append_key(
                code, other.index.keys[row - 1]
            )
        self.merge_rows(rows, other, shift, context)

    def merge_rows(
        self, rows: Integers, other: CategoryTable, shift: float, context: RecordContext
    ) -> None:
        """Add each row `i` of `other` to row `rows[i]` of this table."""
        for position in range(len(self.anovas)):
            anova, source_anova = self.anovas[position], other.anovas[position]
            anova.merge_state(source_anova, shift, not self.undecayed_weight, context)
            for row in range(1, len(rows)):
                anova.add_row_terms(source_anova.policy, row, -1.0, shift, context)
        for row in range(1, len(self.index.keys) + 1 if self.anovas else 0):
            self._update_anovas(row, -1.0, context)
        for position in range(len(self.stores)):
            store, source = self.stores[position], other.stores[position]
            for row in range(len(rows)):
                store.merge_row(rows[row], source, row, shift, context)
        for row in range(1, len(self.index.keys) + 1 if self.anovas else 0):
            self._update_anovas(row, 1.0, context)
        if self.error or other.error:
            now, errors = context.now, allocate_floats(len(self.index.keys))
            for position in range(len(errors)):
                errors[position] = other.get_max_error(now - shift)
            for row in range(1, len(rows)):
                errors[rows[row] - 1] = other.get_row_error(row, now - shift)
            for position in range(len(errors)):
                errors[position] += self.get_row_error(position + 1, now)
            self.error = self.get_max_error(now) + other.get_max_error(now - shift)
            self.survivor_errors, self.error_time = errors, now
        self.undecayed_weight += other.undecayed_weight
        self.evicted_count += other.evicted_count

    def export_state(self) -> State:
        row_count = len(self.index.keys) + 1
        return {
            "keys": self.index.format_keys(),
            "horizons": [store.export_state(row_count) for store in self.stores],
            "variances": [anova.export_state() for anova in self.anovas],
            "unfaded_weight": self.undecayed_weight,
            "evicted": self.evicted_count,
            "error": self.error,
            "error_time": self.error_time,
            "survivor_errors": np.array(self.survivor_errors),
        }

    def restore_state(self, state: State, index: HashIndex) -> None:
        """Restore `state`. The caller builds `index` from its keys, whose format it defines."""
        errors = validate_array(state["survivor_errors"], len(state["survivor_errors"]), 0)
        if not len(errors) <= len(index.keys) <= self.max_categories:
            raise ValueError(
                f"a stored table has {len(index.keys)} categories and {len(errors)} error bounds; "
                f"expected error bounds <= categories <= max_categories={self.max_categories}"
            )
        for store, part_state in zip(self.stores, state["horizons"], strict=True):
            store.restore_state(part_state, len(index.keys) + 1)
        for anova, part_state in zip(self.anovas, state["variances"], strict=True):
            anova.restore_state(part_state)
        scalars = validate_array([state["unfaded_weight"], state["error"], state["evicted"]], 3, 0)
        self.undecayed_weight, self.error = scalars[0], scalars[1]
        self.evicted_count = int(scalars[2])
        self.error_time = validate_array([state["error_time"]], 1)[0]
        self.index, self.survivor_errors = index, as_floats(errors)
        self.generation += 1
