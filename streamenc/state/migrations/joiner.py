"""Migration of a `LabelJoiner`'s state from format 1."""

import numpy as np

from streamenc.core.types import State, Value
from streamenc.state.values import from_plain, to_plain

_FORMAT_1_COUNTERS = "labelled", "defaulted", "repeats", "late", "skipped"


def migrate_joiner_state(state: State) -> State:
    """Return `state` in the current format. Only format 1 has the key `events`.

    In format 1 no step learned an event before its timeout, so the pending events become
    `unlearned_events`, which the joiner passes to its unsupervised steps when it loads them.
    """
    if "events" not in state:
        return state
    return {
        "ids": [],
        "sizes": np.zeros(0),
        "rows": np.zeros(0),
        "ready": [],
        "headers": [],
        "labels": _split_labels(state["labels"]),
        "coming": [[], [], []],
        "early": _split_labels(state["early"]),
        "finished": state["finished"],
        "served": state["served"],
        "counts": {name: state["counts"][name] for name in _FORMAT_1_COUNTERS},
        "times": [None, None],
        "unlearned_events": [
            [key, deadline, x, features] for deadline, _, key, x, features in state["events"]
        ],
        "unpacked_examples": state["ready"],
    }


def _split_labels(stored_labels: Value) -> list[list[Value]]:
    """Convert a mapping from event keys to labels into a list of keys and a list of labels."""
    labels = dict(from_plain(stored_labels))
    return [list(labels), list(map(to_plain, labels.values()))]
