"""Migrates an encoder's state from format version 1."""

import math
import re

import numpy as np
from numpy.typing import NDArray

from streamenc.core.categories import compose_unicode, format_category
from streamenc.core.keys import UNLIMITED_LENGTH, abbreviate_text, format_key, split_cross_key
from streamenc.core.times import parse_duration
from streamenc.core.types import Parameters, State
from streamenc.operators.keyed import MAX_KEY_LENGTH
from streamenc.operators.table.derivation import MAX_LEVEL_LENGTH

_RECENT_HALF_LIFE = 100.0
_DEFAULT_BINS = 20
_MIN_VALID_TIME = -3e10
_DERIVED_FIELD_SOURCE = re.compile("((?:[^:]|::)*).*", re.DOTALL)


def migrate_encoder_state(state: State, parameters: Parameters) -> State:
    """Return the state in the current format. Only version 1 has the top-level key `now`."""
    if "now" not in state:
        return state
    common = {"records": 0, "uncarried": state["uncarried"], "fields": []}
    if "parts" in state:
        return common | _migrate_table_encoder(state)
    half_life = parse_duration(parameters.get("half_life"))
    fields = []
    for saved in state["fields"]:
        is_cross = isinstance(saved["name"], list)
        if "half_life" in parameters:
            migrated = _migrate_table(saved, is_cross, MAX_KEY_LENGTH, half_life, state["now"])
            migrated["binning"] = _make_categorical_binning(len(saved["name"]) if is_cross else 1)
        else:
            migrated = {"keys": _migrate_levels(saved["keys"], is_cross), "births": None}
        fields.append({"name": saved["name"], "born": 0} | migrated)
    clock = {"now": state["now"]} if state["now"] > _MIN_VALID_TIME else {}
    return common | {"clock": clock, "fields": fields}


def _make_categorical_binning(input_count: int) -> State:
    """Version 1 had no bins, so every input of a field remains a category."""
    discretizer = {"rule": "category", "kind": "category", "edges": [], "cut": 0, "floats_seen": 0}
    return {
        "scales": [discretizer] * input_count,
        "labels": [0.0, 0.0, 0.0],
        "counts": [0, 0, _DEFAULT_BINS, _DEFAULT_BINS],
        "room": [0.0],
        "coarse": None,
    }


def _migrate_table_encoder(state: State) -> State:
    cumulative, recent, crossed = (
        {field["name"]: field for field in part["fields"]} for part in state["parts"]
    )
    now, crosses = state["parts"][1]["now"], state["crosses"]
    derived_fields = []
    for name, saved in cumulative.items():
        tables = [_migrate_table(saved, False, MAX_LEVEL_LENGTH)]
        if recent:
            tables.append(
                _migrate_table(recent[name], False, MAX_LEVEL_LENGTH, _RECENT_HALF_LIFE, now)
            )
        derived_fields.append({"name": name, "born": 0, "tables": tables})
    scores, parts = dict(crosses["merits"]), {name: pair for name, *pair in crosses["pairs"]}
    pairs = [
        {"parts": parts[name], "merit": scores.get(name, 0.0), "born": 0}
        | _migrate_table(saved, True, MAX_LEVEL_LENGTH)
        for name, saved in crossed.items()
    ]
    # Version 1 listed only numeric and text fields. All others remain categorical.
    kinds = {_DERIVED_FIELD_SOURCE.sub(r"\1", name, 1): "category" for name in cumulative}
    kinds |= dict(state["kinds"])
    return {
        "clock": {"now": now},
        "facets": derived_fields,
        "crosses": crosses | {"pairs": pairs},
        "profiles": [
            {"name": name.replace("::", ":"), "kind": kind, "born": 0, "review": [0.0, 0]}
            | {"date_lead": int(f"{name}:weekday" in cumulative), "is_ordered": False}
            for name, kind in kinds.items()
        ],
        "numbers": [[name, moments] for name, *moments in state["moments"]],
    }


def _migrate_table(
    saved: State, is_cross: bool, max_length: int, half_life: float | None = None, now: float = 0.0
) -> State:
    """Version 1 used forward decay: all sums were scaled by one growth factor per encoder."""
    sums = np.array(saved["sums"], float).reshape(len(saved["keys"]) + 1, -1)
    keys = [_normalize_key(key, is_cross, max_length) for key in saved["keys"]]
    errors = np.array(saved["survivor_errors"], float)
    if len(set(keys)) < len(keys):
        rows = {key: row for row, key in enumerate(dict.fromkeys(keys), 1)}
        merged = np.zeros((len(rows) + 1, sums.shape[1]))
        np.add.at(merged, [0, *map(rows.__getitem__, keys)], sums)
        keys, sums, errors = list(rows), merged, errors[:0]
    growth = 1.0
    if half_life:
        era = 128.0 * half_life
        growth = math.exp2((now - math.floor(now / era) * era) / half_life)

    def convert_rows(cells: NDArray[np.float64]) -> State:
        cells = cells / growth
        cells[:, -1] /= growth if "moments" in saved else 1.0
        if not half_life:
            return {"cells": cells.ravel()}
        timed = (
            np.column_stack([cells, np.full(len(cells), now)])
            if now > _MIN_VALID_TIME
            else cells[:0]
        )
        return {"cells": timed.ravel(), "slots": np.full(len(cells), float(len(timed) > 0))}

    moments = [np.array([saved["moments"]], float)] if "moments" in saved else []
    return {
        "keys": keys,
        "horizons": [convert_rows(sums)],
        "variances": [convert_rows(cells) | {"origin": 0.0} for cells in moments],
        "unfaded_weight": saved["unfaded_weight"],
        "evicted": saved["evicted"],
        "error": saved["error"] / growth,
        "error_time": now,
        "survivor_errors": errors / growth,
    }


def _migrate_levels(keys: list[str], is_cross: bool) -> list[str]:
    """Normalize the levels. Codes must not change, so one that would collide stays as it is."""
    used, levels = set(keys), []
    for key in keys:
        normalized = _normalize_key(key, is_cross, UNLIMITED_LENGTH)
        levels.append(key if normalized in used else normalized)
        used.add(normalized)
    return levels


def _normalize_key(key: str, is_cross: bool, max_length: int) -> str:
    """Version 1 distinguished composed accents from decomposed ones, and float32 from float64."""
    if len(key) < 10 and key.isascii():
        return key
    if is_cross:
        return format_key(
            tuple(_normalize_key(part, False, max_length) for part in split_cross_key(key))
        )
    if key.lstrip("-").replace(".", "", 1).isdecimal() and repr(float(key)) == key:
        return key if key.endswith(".0") else format_category(float(key))
    return abbreviate_text(compose_unicode(key), max_length)
