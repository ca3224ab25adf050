"""Online selection of the pairwise feature interactions that `TableEncoder` emits.

Every candidate pair is learned until there is enough data to rank them. From then on the best are
learned and emitted, and the others learn one record in eight, so that they can be selected later.
"""

import heapq
import math

from streamenc.core.arrays import validate_array, validate_count
from streamenc.core.context import RecordContext
from streamenc.core.index import build_index
from streamenc.core.keys import Key
from streamenc.core.stage import Maintainable
from streamenc.core.types import State
from streamenc.operators.config import StatisticConfig
from streamenc.operators.statistics import StatisticOperator
from streamenc.operators.table.fields import DerivedField

_MAX_CANDIDATES = 66

_RECORDS_PER_RANKING = 64
_EXPLORATION_RECORDS = 8
_SELECTED_PER_FIELD = 1.5
_MIN_RECORDS = 1000
_MIN_EVENTS = 300
_MAX_CACHED_SCHEMAS = 256
# A pair scores 1 once it explains `_FULL_CORRELATION` of the label's variance, and its cardinality
# exceeds that of each of its fields by `_FULL_REFINEMENT`. Below `_MIN_SCORE` it is not emitted.
_FULL_CORRELATION = 0.3
_REFERENCE_VARIANCE = 0.055
_FULL_REFINEMENT = 0.3
_MIN_SCORE = 0.1


class Interaction:
    """The statistic of two derived fields' cross, and its `score` from 0 (not selected) to 1."""

    def __init__(self, first: str, second: str, config: StatisticConfig) -> None:
        self.name, self.parts = f"{first}+{second}", (first, second)
        self.statistic = StatisticOperator(self.name, config)
        self.score, self.is_registered = 0.0, False


class CandidatePair:
    """An interaction, and the indices of its two fields in a record's list of keys."""

    def __init__(self, pair: Interaction, first_index: int, second_index: int) -> None:
        self.pair, self.first_index, self.second_index = pair, first_index, second_index


class InteractionSelector:
    """Learns and ranks pairs of the `derived_fields`. A pair is registered when first learned."""

    def __init__(self, config: StatisticConfig, derived_fields: dict[str, DerivedField]) -> None:
        self.config, self.derived_fields = config, derived_fields
        self.budget = _MAX_CANDIDATES // len(config.classes)
        self.registered: dict[str, Interaction] = {}
        self.unregistered: dict[str, Interaction] = {}
        self.candidate_cache: dict[tuple[str | None, ...], list[CandidatePair]] = {}
        self.record_count, self.is_ranked = 0, False
        self.key = Key()
        self.key.parts = [Key(), Key()]

    def select_candidates(self, names: tuple[str | None, ...]) -> list[CandidatePair]:
        """Return the pairs for a record whose fields have these `names` (None for a collection)."""
        candidates = self.candidate_cache.get(names)
        if candidates is None:
            candidates = self._make_candidates(names)
        # Records with varying fields could otherwise register pairs without bound.
        has_capacity = len(self.registered) < 4 * self.budget
        is_exploring = (
            not self.is_ranked or self.record_count % _RECORDS_PER_RANKING < _EXPLORATION_RECORDS
        )
        if has_capacity and is_exploring:
            return candidates
        return [
            candidate
            for candidate in candidates
            if (is_exploring or candidate.pair.score)
            and (has_capacity or candidate.pair.is_registered)
        ]

    def _make_candidates(self, names: tuple[str | None, ...]) -> list[CandidatePair]:
        """Cache up to `budget` pairs, nearest in name order first, so that every field has some."""
        if len(self.candidate_cache) == _MAX_CACHED_SCHEMAS:
            self.candidate_cache, self.unregistered = {}, {}
        sorted_fields = sorted(
            [(name, index) for index, name in enumerate(names) if name is not None]
        )
        candidates: dict[Interaction, CandidatePair] = {}
        for distance in range(1, min(len(sorted_fields), self.budget + 1)):
            for start in range(min(len(sorted_fields) - distance, self.budget - len(candidates))):
                first, first_index = sorted_fields[start]
                second, second_index = sorted_fields[start + distance]
                pair = self._get_or_make_pair(first, second)
                candidates[pair] = CandidatePair(pair, first_index, second_index)
        self.candidate_cache[names] = list(candidates.values())
        return self.candidate_cache[names]

    def _get_or_make_pair(self, first: str, second: str) -> Interaction:
        name = f"{first}+{second}"
        if name not in self.registered and name not in self.unregistered:
            self.unregistered[name] = Interaction(first, second, self.config)
        return self.registered.get(name) or self.unregistered[name]

    def _register_pair(self, pair: Interaction, record_index: int) -> None:
        if not pair.is_registered:
            self.registered[pair.name], pair.is_registered = pair, True
            pair.statistic.outputs.first_record_index = record_index

    def make_pair_key(self, candidate: CandidatePair, keys: list[Key]) -> Key:
        """Return the key of the cross. The next call overwrites it."""
        self.key.parts[0] = keys[candidate.first_index]
        self.key.parts[1] = keys[candidate.second_index]
        self.key.combine_parts()
        return self.key

    def learn_record(
        self,
        candidates: list[CandidatePair],
        keys: list[Key],
        context: RecordContext,
        pending_maintenance: list[Maintainable],
    ) -> None:
        for candidate in candidates:
            self._register_pair(candidate.pair, context.record_index)
            if context.weight and candidate.pair.statistic.learn_record(
                self.make_pair_key(candidate, keys), context
            ):
                pending_maintenance.append(candidate.pair.statistic)
        self.record_count += 1
        if self.record_count % _RECORDS_PER_RANKING == 0:
            pending_maintenance.append(self)

    def run_maintenance(self, context: RecordContext) -> None:
        """Score the pairs, and select the best."""
        scores = {pair: self._compute_score(pair, context) for pair in self.registered.values()}
        self.is_ranked = any([self._has_enough_data(pair, context) for pair in scores])
        field_count = len({part for pair in scores for part in pair.parts})
        selected_count = int(_SELECTED_PER_FIELD * field_count) if self.is_ranked else self.budget
        best = set(heapq.nlargest(selected_count, scores, key=scores.__getitem__))
        for pair, score in scores.items():
            pair.score = min(score, 1.0) if pair in best and score >= _MIN_SCORE else 0.0

    def _has_enough_data(self, pair: Interaction, context: RecordContext) -> bool:
        anova = pair.statistic.table.anovas[0]
        weight = pair.statistic.table.get_weight(0, context.time, context)
        event_count = anova.compute_label_variance(context) * weight
        if anova.has_binary_labels(context) and event_count < _MIN_EVENTS:
            return False
        return self.record_count >= _MIN_RECORDS

    def _compute_score(self, pair: Interaction, context: RecordContext) -> float:
        """Return the pair's intraclass correlation, discounted if it barely refines its fields."""
        table, max_cardinality = pair.statistic.table, 1
        for part in pair.parts:
            field_table = self.derived_fields[part].cumulative.table
            max_cardinality = max(
                max_cardinality, len(field_table.index.keys) + field_table.evicted_count
            )
        refinement = (
            float(len(table.index.keys) + table.evicted_count - max_cardinality) / max_cardinality
        )
        anova, full_correlation = table.anovas[0], _FULL_CORRELATION
        label_variance = anova.compute_label_variance(context)
        if pair.statistic.class_count == 1 and anova.has_binary_labels(context) and label_variance:
            # The rarer the event, the less of its variance a given change of odds explains.
            full_correlation *= math.sqrt(label_variance / _REFERENCE_VARIANCE)
        refinement_factor = min(max(refinement, 0.0) / _FULL_REFINEMENT, 1.0)
        correlation = anova.compute_intraclass_correlation(context, 0.0)
        return correlation / full_correlation * refinement_factor

    def export_state(self) -> State:
        pairs = [
            {
                "parts": pair.parts,
                "merit": pair.score,
                "born": pair.statistic.outputs.first_record_index,
            }
            | pair.statistic.export_state()
            for pair in self.registered.values()
        ]
        return {"records": self.record_count, "is_ranked": self.is_ranked, "pairs": pairs}

    def restore_state(self, state: State) -> None:
        self.registered, self.unregistered, self.candidate_cache = {}, {}, {}
        for saved in state["pairs"]:
            first, second = [self.derived_fields[part].name for part in saved["parts"]]
            pair = self._get_or_make_pair(first, second)
            self._register_pair(pair, validate_count(saved["born"]))
            pair.score = min(validate_array([saved["merit"]], 1, 0)[0], 1.0)
            pair.statistic.table.restore_state(saved, build_index(saved["keys"], 2))
            # Any warning that this returns was already issued before the state was saved.
            pair.statistic.run_maintenance(RecordContext())
        self.record_count = validate_count(state["records"])
        self.is_ranked = bool(state["is_ranked"])

    def merge_state(
        self, other: InteractionSelector, context: RecordContext
    ) -> list[StatisticOperator]:
        """Add `other`, and return the operators to maintain.

        A pair that either side selected stays selected until the next ranking.
        """
        for source in other.registered.values():
            target = self._get_or_make_pair(*source.parts)
            self._register_pair(
                target, context.record_index + source.statistic.outputs.first_record_index
            )
            target.statistic.merge_state(source.statistic, 0.0, context)
            target.score = target.score or source.score
        self.record_count += other.record_count
        return [pair.statistic for pair in self.registered.values()]
