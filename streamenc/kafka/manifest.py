"""The manifest of a state directory, which records the parameters that its state belongs to."""

from dataclasses import dataclass
from pathlib import Path

from streamenc.core.errors import StateError
from streamenc.kafka.types import StartPosition
from streamenc.state import files
from streamenc.state.migrations.kafka import migrate_manifest

MANIFEST_FILE = "manifest"


@dataclass(frozen=True)
class Manifest:
    """The content of the manifest file.

    Attributes:
        group_id: The consumer group under which offsets and checkpoint names are committed.
        parameters: The runner's parameters, and the model's with the prefix `"model "`.
        start: Where the state started to read.
        revision: How many times `change_settings` has changed the parameters.
    """

    group_id: str
    parameters: dict[str, object]
    start: StartPosition
    revision: int = 0


def read_manifest(directory: Path) -> Manifest:
    path = directory / MANIFEST_FILE
    try:
        with files.translate_state_errors():
            document = migrate_manifest(files.unpack_document(files.read_state_file(path)))
            start_offsets, end_offsets = (
                {(topic, number): offset for topic, number, offset in rows}
                for rows in document["start"][:2]
            )
            return Manifest(
                str(document["name"]),
                {**document["settings"]},
                StartPosition(start_offsets, end_offsets, *document["start"][2:]),
                int(document["revision"]),
            )
    except StateError as error:
        raise StateError(f"{path}: {error}") from None


def write_manifest(directory: Path, manifest: Manifest) -> None:
    start = manifest.start
    offset_rows = [
        [[*partition, offset] for partition, offset in offsets.items()]
        for offsets in (start.start_offsets, start.end_offsets)
    ]
    document = {
        "name": manifest.group_id,
        "settings": manifest.parameters,
        "start": [*offset_rows, start.min_time, start.min_label_time],
        "revision": manifest.revision,
    }
    files.write_atomically(directory / MANIFEST_FILE, files.pack_document(document))
