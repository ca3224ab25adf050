"""Distribution drift between two states of an encoder."""

import bisect
import math
from collections import Counter

import numpy as np

from streamenc.encoders.base import Encoder
from streamenc.operators.significance import compute_binomial_pmf
from streamenc.operators.summaries import Cell, CellWeights

type _Counts = dict[tuple[str | int, ...], float]
"""Weights by key. A key has a category or a bin index for each input."""

_PSEUDO_COUNT = 0.5
_MAX_LOW_CARDINALITY = 20
_BIN_COUNT = 10


def psi(expected: Encoder, actual: Encoder) -> dict[str, float]:
    """Return the population stability index `Σ (a - e)·ln(a / e)` of each common field.

    `e` and `a` are a category's shares of the two counts. A category that one side lacks counts
    as half a record there. Sampling noise inflates the index of a field with over 20 values, so its
    mean under a random split is subtracted, and its numbers are compared in ten common bins.

    Args:
        expected: A statistical encoder that has learned the older records.
        actual: One that has learned the newer records.

    Returns:
        Each field's index. Under 0.1 is commonly read as stable, and over 0.25 as a shift.

    Raises:
        ValueError: They have counted no field in common, or a field's fixed bins share no edge.

    >>> import streamenc as se
    >>> march, april = se.CountEncoder(), se.CountEncoder()
    >>> for encoder, share in (march, 50), (april, 80):
    ...     encoder.learn_one({"device": "phone"}, w=share)
    ...     encoder.learn_one({"device": "laptop"}, w=100 - share)
    >>> se.psi(march, april)
    {'device': 0.4158...}
    """
    expected_cells, actual_cells = expected.spec.cells(), actual.spec.cells()
    fields = [field for field, cells in expected_cells.items() if cells and actual_cells.get(field)]
    if not fields:
        raise ValueError("psi needs two encoders that have counted a field in common")
    return {
        field: _compute_field_psi(field, expected_cells[field], actual_cells[field])
        for field in fields
    }


def _compute_field_psi(field: str, expected: CellWeights, actual: CellWeights) -> float:
    keys = expected | actual
    cells_by_part = [set(cells) for cells in zip(*keys, strict=True)]
    binned_parts = {
        part for part, cells in enumerate(cells_by_part) if any(cell.is_binned for cell in cells)
    }
    numeric_parts = binned_parts | {
        part
        for part, cells in enumerate(cells_by_part)
        if sum(cell.low is not None for cell in cells) > _MAX_LOW_CARDINALITY
    }
    results = []
    # Numbers that are stored as categories may be ids or amounts, so they are compared both ways.
    for parts in {frozenset(binned_parts), frozenset(numeric_parts)}:
        edges = {part: _find_common_edges(field, part, expected, actual) for part in parts}
        old, new = _group_cells(expected, edges), _group_cells(actual, edges)
        null_mean = 0.0
        if len(keys) > _MAX_LOW_CARDINALITY and (rounded := _round_counts(old, new)):
            old, new = rounded
            null_mean = _compute_null_mean(old, new)
        totals = sum(old.values()), sum(new.values())
        terms = (_compute_term(old.get(key, 0), new.get(key, 0), *totals) for key in old | new)
        results.append(max(math.fsum(terms) - null_mean, 0.0))
    return max(results)


def _find_common_edges(
    field: str, part: int, expected: CellWeights, actual: CellWeights
) -> list[float]:
    """Return edges near the pooled quantiles that split no cell of either side."""
    shares: dict[tuple[float, float], float] = {}
    for cells in expected, actual:
        total = sum(cells.values())
        for key, count in cells.items():
            _, low, high, _ = key[part]
            if low is not None:
                shares[low, high] = shares.get((low, high), 0.0) + count / total
    edges, shares_below, cumulative_share, max_high = [], [], 0.0, -math.inf
    for (low, high), share in sorted(shares.items()):
        if cumulative_share and low >= max_high:
            edges.append(low)
            shares_below.append(cumulative_share)
        cumulative_share, max_high = cumulative_share + share, max(max_high, high)
    if not edges and len(shares) > 2:
        raise ValueError(f"the two encoders' bins of {field!r} have no edge in common")
    if len(edges) < _MAX_LOW_CARDINALITY:
        return edges
    targets = np.arange(1, _BIN_COUNT) * cumulative_share / _BIN_COUNT
    return sorted({edges[np.abs(np.array(shares_below) - target).argmin()] for target in targets})


def _group_cells(cells: CellWeights, edges: dict[int, list[float]]) -> _Counts:
    def find_group(part: int, cell: Cell) -> str | int:
        if part in edges and cell.low is not None:
            return bisect.bisect(edges[part], cell.low)
        return cell.text

    counts: _Counts = {}
    for key, count in cells.items():
        group = tuple(find_group(part, cell) for part, cell in enumerate(key))
        counts[group] = counts.get(group, 0.0) + count
    return counts


def _round_counts(*sides: _Counts) -> list[_Counts] | None:
    """Round the counts and drop zeros. Return None if either side would have too few records."""
    rounded: list[_Counts] = [
        {key: round(count) for key, count in side.items() if round(count)} for side in sides
    ]
    return rounded if min(sum(side.values()) for side in rounded) > _MAX_LOW_CARDINALITY else None


def _compute_term(old: float, new: float, old_total: float, new_total: float) -> float:
    # The pseudo-count is capped, so that an absent category never has the larger share.
    expected_share = (old or min(_PSEUDO_COUNT, new * old_total / new_total)) / old_total
    actual_share = (new or min(_PSEUDO_COUNT, old * new_total / old_total)) / new_total
    return (actual_share - expected_share) * math.log(actual_share / expected_share)


def _compute_null_mean(old: _Counts, new: _Counts) -> float:
    """Return the mean index if each category's records were split between the sides at random."""
    totals = sum(old.values()), sum(new.values())
    rate = min(max(totals[0] / sum(totals), 1e-12), 1 - 1e-12)
    sizes = Counter(round(old.get(key, 0) + new.get(key, 0)) for key in old | new)
    return math.fsum(
        multiplicity * probability * _compute_term(count, size - count, *totals)
        for size, multiplicity in sizes.items()
        for count, probability in zip(*compute_binomial_pmf(size, rate), strict=True)
    )
