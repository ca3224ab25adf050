"""Migrations for the files of a Kafka state directory that an earlier release wrote."""

from collections.abc import Mapping

from streamenc.core.types import State


def migrate_manifest(manifest: State) -> State:
    """Return `manifest` in the current format.

    Release 0.1 always started at the earliest offsets, and could not change parameters.
    """
    return {"start": [[], [], 0.0], "revision": 0} | manifest


def migrate_parameters(
    stored: Mapping[str, object], defaults: Mapping[str, object]
) -> dict[str, object]:
    """Return a manifest's `stored` parameters, with `defaults` for those of later releases."""
    return {**stored, **{name: defaults[name] for name in defaults if name not in stored}}


def migrate_checkpoint_metadata(metadata: State, topic: str) -> State:
    """Return the content of a `.committed` file in the current format.

    Release 0.1 had no joiners and no parameter changes. It read only one input `topic`, so its
    positions name no topic.
    """
    positions = [row if len(row) > 2 else [*row, topic] for row in metadata["places"]]
    return {"revision": 0, "pieces": []} | metadata | {"places": positions}
