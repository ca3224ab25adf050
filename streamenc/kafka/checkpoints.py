"""The checkpoint files of one state.

A checkpoint is written as *pending*, and renamed to *committed* once Kafka has committed its
transaction. A suspended worker may resume at any line of this module, long after another worker
took over its partition. So no file is ever overwritten, and a worker deletes only the files that
its own commit has superseded.
"""

import contextlib
import hashlib
import re
import secrets
from pathlib import Path
from typing import Literal

from streamenc.core.errors import StateError
from streamenc.kafka.errors import RunError
from streamenc.kafka.snapshots import Snapshot
from streamenc.kafka.types import PartitionId, Position
from streamenc.state import files
from streamenc.state.migrations.kafka import migrate_checkpoint_metadata

type Status = Literal["pending", "committed"]

# A sequence number and a random suffix. The dot matches the temporary files of interrupted writes.
_NAME_PATTERN = re.compile(r"\.?(\d{10}-[0-9a-f]{8})")


def parse_sequence_number(name: str | None) -> int:
    """Return the sequence number of the checkpoint `name`, or 0 for None."""
    return int(name.partition("-")[0]) if name else 0


def is_checkpoint_name(text: str) -> bool:
    return _NAME_PATTERN.fullmatch(text) is not None


class CheckpointStore:
    """Reads, writes and deletes the checkpoints in `directory`.

    Attributes:
        revision: The manifest revision of the checkpoint that was last read or written.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.revision = 0
        # The file name and content of each joiner segment. Later checkpoints share these files.
        self._segments: list[tuple[str, bytes]] = []

    def get_path(self, name: str, suffix: Status | Literal["state", "pickle"]) -> Path:
        return self.directory / f"{name}.{suffix}"

    def list_names(self, status: Status) -> list[str]:
        paths = self.directory.glob(f"*.{status}")
        return sorted(path.stem for path in paths if is_checkpoint_name(path.stem))

    def find_latest(self) -> str | None:
        """Return the name of the latest committed checkpoint, if there is one."""
        return max(self.list_names("committed"), default=None)

    def make_missing_error(self, name: str) -> RunError:
        return RunError(
            f"Kafka has committed checkpoint {name}, which is missing from {self.directory}. "
            "The state directory is an old copy, or is not the one that this group has been using"
        )

    def write_pending(
        self, previous_name: str | None, snapshot: Snapshot, positions: dict[PartitionId, Position]
    ) -> str:
        """Write the checkpoint that follows `previous_name` as pending, and return its name."""
        name = f"{parse_sequence_number(previous_name) + 1:010}-{secrets.token_hex(4)}"
        self.directory.mkdir(exist_ok=True)
        if snapshot.state_bytes:
            files.write_atomically(self.get_path(name, "state"), snapshot.state_bytes)
        if snapshot.pickle_bytes:
            files.write_atomically(self.get_path(name, "pickle"), snapshot.pickle_bytes)
        for index, segment in enumerate(snapshot.joiner_segments):
            if index == len(self._segments) or self._segments[index][1] is not segment:
                file_name = f"{name}.piece{index}"
                self._segments[index:] = [(file_name, segment)]
                files.write_atomically(self.directory / file_name, segment)
        metadata = {
            "revision": self.revision,
            "pieces": [file_name for file_name, _ in self._segments],
            "places": [
                [number, vars(position), topic] for (topic, number), position in positions.items()
            ],
            "has_encoders": bool(snapshot.state_bytes),
            "pickle_checksum": _compute_checksum(snapshot.pickle_bytes),
        }
        files.write_atomically(self.get_path(name, "pending"), files.pack_document(metadata))
        return name

    def mark_committed(self, name: str) -> None:
        """Rename a pending checkpoint to committed, unless the next owner already has."""
        with contextlib.suppress(FileNotFoundError):
            self.get_path(name, "pending").rename(self.get_path(name, "committed"))

    def delete_superseded(self, committed_name: str) -> None:
        """Delete the files of other checkpoints up to the sequence number of `committed_name`."""
        shared_files = [file_name for file_name, _ in self._segments]
        limit = parse_sequence_number(committed_name)
        for path in list(self.directory.iterdir()):
            match = path.name not in shared_files and _NAME_PATTERN.match(path.name)
            if match and match[1] != committed_name and parse_sequence_number(match[1]) <= limit:
                path.unlink(missing_ok=True)

    def read_committed(
        self, name: str, *, with_pickle: bool, with_joiner: bool, topic: str = ""
    ) -> tuple[Snapshot, dict[PartitionId, Position]]:
        """Return the snapshot and the positions of a checkpoint of the input `topic`."""
        try:
            with files.translate_state_errors():
                content = files.read_state_file(self.get_path(name, "committed"))
                metadata = migrate_checkpoint_metadata(files.unpack_document(content), topic)
                positions = {
                    (topic_name, number): Position(**position)
                    for number, position, topic_name in metadata["places"]
                }
                state_bytes = pickle_bytes = None
                if metadata["has_encoders"]:
                    state_bytes = files.read_state_file(self.get_path(name, "state"))
                self.revision = int(metadata["revision"])
                self._read_segments(metadata["pieces"] if with_joiner else [])
                if with_pickle and metadata["pickle_checksum"]:
                    pickle_bytes = self.get_path(name, "pickle").read_bytes()
                    if _compute_checksum(pickle_bytes) != metadata["pickle_checksum"]:
                        raise StateError("the pickle is corrupt: its checksum does not match")
        except StateError as error:
            raise StateError(f"{self.directory / name}: {error}") from None
        segments = tuple(segment for _, segment in self._segments)
        return Snapshot(state_bytes, pickle_bytes, segments), positions

    def _read_segments(self, file_names: list[str]) -> None:
        # Only the base name is used, so that a checkpoint cannot name a file in another directory.
        paths = [self.directory / Path(file_name).name for file_name in file_names]
        self._segments = [(path.name, path.read_bytes()) for path in paths]

    def read_latest(self, *, with_pickle: bool, with_joiner: bool) -> Snapshot | None:
        """Return the latest snapshot. Retry if a running worker deletes it during the read."""
        while name := self.find_latest():
            try:
                snapshot, _ = self.read_committed(
                    name, with_pickle=with_pickle, with_joiner=with_joiner
                )
                return snapshot
            except FileNotFoundError:
                if self.find_latest() == name:
                    raise
        return None


def _compute_checksum(data: bytes | None) -> str | None:
    return hashlib.sha256(data).hexdigest() if data else None
