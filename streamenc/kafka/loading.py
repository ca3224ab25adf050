"""Loads the committed model from a state directory, without a broker or a lock."""

from pathlib import Path

from streamenc.compose.reconfiguration import reconfigure_estimator
from streamenc.core.errors import StateError
from streamenc.core.types import Estimator
from streamenc.encoders.base import merge_encoders
from streamenc.kafka.checkpoints import CheckpointStore
from streamenc.kafka.manifest import MANIFEST_FILE, read_manifest
from streamenc.kafka.models import ends_in_predictor, extract_encoder
from streamenc.state.files import PathLike

# In a group, each state is in a subdirectory with this prefix and its partition number.
PARTITION_PREFIX = "partition-"


def load_state(folder: PathLike) -> Estimator:
    """Return the encoder in a runner's state directory. A group's partitions are merged.

    For a pipeline with a model, this is its encoder, or the union of its encoders. It needs no
    broker, never opens a pickle, and is safe while workers run.

    Args:
        folder: The runner's `state`.

    Raises:
        StateError: It is not a runner's state directory, is corrupt, or has no encoder yet.
    """
    model = _load_existing(Path(folder), is_complete=False)
    if ends_in_predictor(model) and (model := extract_encoder(model)) is None:
        raise StateError(f"{folder} holds a model but no encoder; use load_model")
    return model


def load_model(folder: PathLike) -> Estimator:
    """Return the complete model in a runner's state directory.

    A river model is unpickled, so everyone who can write to the directory must be trusted. A single
    consumer's joiner includes its pending events. For a group, this is the merged encoder.

    Args:
        folder: The runner's `state`.

    Raises:
        StateError: It is not a runner's state directory, is corrupt, or has no checkpoint yet.
    """
    return _load_existing(Path(folder), is_complete=True)


def _load_existing(directory: Path, is_complete: bool) -> Estimator:
    if directory.is_dir() and not (directory / MANIFEST_FILE).exists():
        raise StateError(f"{directory} is not the state directory of a Kafka runner")
    model = merge_checkpoints(directory, with_pickle=is_complete, with_joiner=is_complete)
    if model is None:
        raise StateError(f"{directory} has no checkpoint yet")
    return model


def list_partition_directories(directory: Path) -> list[Path]:
    """Return a group's subdirectories in numerical order, so that float sums are reproducible."""
    paths = directory.glob(f"{PARTITION_PREFIX}*")
    return sorted(paths, key=lambda path: (len(path.name), path.name))


def merge_checkpoints(directory: Path, *, with_pickle: bool, with_joiner: bool) -> Estimator | None:
    """Return the merge of the latest checkpoint of each state, or None if there is none."""
    is_group = read_manifest(directory).parameters.get("group") is not None
    with_joiner = with_joiner and not is_group
    paths = list_partition_directories(directory) if is_group else [directory]
    checkpoints = [
        (store, snapshot)
        for store in map(CheckpointStore, paths)
        if (snapshot := store.read_latest(with_pickle=with_pickle, with_joiner=with_joiner))
    ]
    # A partition keeps the old parameters until a worker opens it, so start from the newest.
    checkpoints.sort(key=lambda checkpoint: -checkpoint[0].revision)
    merged = None
    for store, snapshot in checkpoints:
        if not snapshot.state_bytes and not snapshot.pickle_bytes:
            raise StateError(f"{directory} holds only a pickled model; use load_model")
        try:
            model = snapshot.restore()
        except StateError as error:
            raise StateError(f"{store.directory}: {error}") from None
        if merged is None:
            merged, latest_revision = model, store.revision
        elif store.revision == latest_revision:
            merge_encoders(merged, model)
        else:
            merge_encoders(merged, reconfigure_estimator(model, merged))
    return merged
