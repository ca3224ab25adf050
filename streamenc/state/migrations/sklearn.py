"""Migration of pickled `SklearnEncoder` instances."""

from streamenc.core.types import State


def migrate_adapter_state(state: State) -> State:
    """Return the `__dict__` of an adapter of any release in the current format."""
    if "encoder_" not in state:
        return state
    # Release 0.1 did not escape output names, and downstream models were fitted on those names.
    # It also put passthrough columns last, which an index of None means.
    migrated: State = {"_has_safe_names": False, "_passthrough_index": None} | state
    if "_place_of_kept" in migrated:  # the attribute's name in release 0.2
        migrated["_passthrough_index"] = migrated.pop("_place_of_kept")
    return migrated
