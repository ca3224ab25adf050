"""Creates and locks a state directory, and checks that it matches the runner's parameters."""

import contextlib
import dataclasses
import difflib
import secrets
from collections.abc import Iterator
from pathlib import Path

lazy import filelock

from streamenc.compose.reconfiguration import iter_parameters, reconfigure_estimator
from streamenc.core.errors import format_value
from streamenc.core.labels import normalize_label
from streamenc.core.types import Estimator, Record
from streamenc.kafka.checkpoints import CheckpointStore
from streamenc.kafka.config import RunnerConfig
from streamenc.kafka.errors import RunError
from streamenc.kafka.loading import PARTITION_PREFIX, list_partition_directories, merge_checkpoints
from streamenc.kafka.manifest import MANIFEST_FILE, Manifest, read_manifest, write_manifest
from streamenc.kafka.models import needs_label
from streamenc.kafka.snapshots import is_untrained
from streamenc.kafka.types import Assignment, StartPosition
from streamenc.state.migrations.kafka import migrate_parameters

_LOCK_FILE = "streamenc.lock"
# This file exists until a record has had the target field. Until then, `target` may be changed.
_UNLABELLED_FILE = "unlabelled"
_CHANGEABLE_PREFIXES = ("model ", "timeout", "max_pending")
_MODEL_CLASS_KEY = "model model"
_MAX_LISTED_FIELDS = 30
_GROUP_LOCK_TIMEOUT_SECONDS = 30


class StateDirectory:
    """The state directory of one runner.

    Attributes:
        manifest: The current manifest. It is set by `acquire_lock`.
        awaits_target: Whether no record has had the target field yet.
    """

    manifest: Manifest

    def __init__(self, config: RunnerConfig) -> None:
        self.path = Path(config.state)
        if self.path.exists() and not self.path.is_dir():
            raise RunError(f"state must be a directory, but {self.path} is a file")
        self.awaits_target = False
        self._config = config
        self._parameters = _collect_parameters(config, with_defaults=True)
        explicit_names = _collect_parameters(config, with_defaults=False).keys()
        self._default_parameters = {
            name: value for name, value in self._parameters.items() if name not in explicit_names
        }
        self._unlabelled_path = self.path / _UNLABELLED_FILE
        self._unlabelled_count = 0
        self._seen_fields: set[str] = set()

    def validate_manifest(self) -> Manifest | None:
        """Return the manifest, if there is one. Raise `RunError` if its parameters conflict."""
        if not (self.path / MANIFEST_FILE).exists():
            return None
        manifest = read_manifest(self.path)
        changes = self._describe_changes(manifest)
        immutable = [name for name in changes if not name.startswith(_CHANGEABLE_PREFIXES)]
        if "Pipeline" in changes.get(_MODEL_CLASS_KEY, ""):  # a model was added or removed
            immutable.append(_MODEL_CLASS_KEY)
        if immutable:
            raise self._make_conflict_error([changes[name] for name in immutable])
        if changes and not self._config.change_settings:
            remedy = ", pass change_settings (--change-settings)"
            raise self._make_conflict_error(list(changes.values()), remedy)
        return manifest

    def _describe_changes(self, manifest: Manifest) -> dict[str, str]:
        """Return a description of each parameter that differs from `manifest`, by name."""
        stored = migrate_parameters(manifest.parameters, self._default_parameters)
        if self._unlabelled_path.exists():
            stored["target"] = self._config.target
        return {
            name: f"{name} was {format_value(old)} and is now {format_value(new)}"
            for name in stored | self._parameters
            if (old := stored.get(name)) != (new := self._parameters.get(name))
        }

    def _make_conflict_error(self, reasons: list[str], remedy: str = "") -> RunError:
        return RunError(
            f"the state in {self.path} was created with other parameters: "
            f"{'; '.join(reasons[:3])}. Restore them{remedy}, or use a new state directory"
        )

    def load_pipeline(self) -> Estimator | None:
        """Return the committed pipeline, with the current parameters and without its joiner."""
        if (manifest := self.validate_manifest()) is None:
            return None
        config = self._config
        pipeline = merge_checkpoints(self.path, with_pickle=config.needs_pickle, with_joiner=False)
        if pipeline is not None and (changes := self._describe_changes(manifest)):
            try:
                return reconfigure_estimator(pipeline, config.pipeline)
            except ValueError as error:
                raise self._make_conflict_error([str(error), *changes.values()]) from None
        return pipeline

    @contextlib.contextmanager
    def acquire_lock(self, start: StartPosition | None = None) -> Iterator[None]:
        """Lock the directory, and update its manifest. A new state begins at `start`.

        A group releases the lock once the manifest is written, and then relies on Kafka's fencing.
        """
        self.path.mkdir(parents=True, exist_ok=True)
        timeout = _GROUP_LOCK_TIMEOUT_SECONDS if self._config.group else 0
        with contextlib.ExitStack() as lock:
            try:
                lock.enter_context(filelock.FileLock(self.path / _LOCK_FILE).acquire(timeout))
            except filelock.Timeout:
                raise RunError(
                    f"another process is using the state in {self.path}. To run several workers, "
                    "start each with the same group, on a new state directory"
                ) from None
            self.manifest = self._update_manifest(start or StartPosition())
            self.awaits_target = self._unlabelled_path.exists()
            if self._config.group:
                lock.close()
            yield

    def _update_manifest(self, start: StartPosition) -> Manifest:
        manifest = self.validate_manifest()
        if manifest is None:
            manifest = self._create_manifest(start)
        elif self._describe_changes(manifest):
            self.load_pipeline()  # rejects an impossible change before anything is written
            manifest = dataclasses.replace(manifest, revision=manifest.revision + 1)
        elif manifest.parameters.get("target") == self._config.target:
            return manifest
        manifest = dataclasses.replace(manifest, parameters=self._parameters)
        write_manifest(self.path, manifest)
        return manifest

    def _create_manifest(self, start: StartPosition) -> Manifest:
        if CheckpointStore(self.path).find_latest() or list_partition_directories(self.path):
            raise RunError(f"{self.path} has checkpoints, but its {MANIFEST_FILE} file is missing")
        config = self._config
        if config.joiner is None and needs_label(config.pipeline) and is_untrained(config.pipeline):
            self._unlabelled_path.touch()
        group_id = config.group or f"streamenc-{secrets.token_hex(8)}"
        return Manifest(group_id, self._parameters, start)

    def get_checkpoint_store(self, assignment: Assignment) -> CheckpointStore:
        if not self._config.group:
            return CheckpointStore(self.path)
        return CheckpointStore(self.path / f"{PARTITION_PREFIX}{min(assignment)[1]}")

    def detect_target(self, record: Record) -> None:
        """Clear `awaits_target` if `record` has the target field. Otherwise collect its fields."""
        if self._config.target in record:
            self._unlabelled_path.unlink(missing_ok=True)
            self.awaits_target = False
        elif len(self._seen_fields) < _MAX_LISTED_FIELDS:
            self._seen_fields.update(map(str, record))
        self._unlabelled_count += 1

    def check_target_seen(self, min_record_count: int) -> None:
        """Raise `RunError` if no worker has seen the target after `min_record_count` records."""
        if self._unlabelled_count >= min_record_count and self._unlabelled_path.exists():
            target = self._config.target
            closest = difflib.get_close_matches(str(target), self._seen_fields, 1)
            fields = list(dict.fromkeys(closest + sorted(self._seen_fields)))[:_MAX_LISTED_FIELDS]
            raise RunError(
                f"no record has the target {format_value(target)}, so nothing can be learned. "
                f"The fields seen are {', '.join(map(format_value, fields))}"
            )


def _collect_parameters(config: RunnerConfig, with_defaults: bool) -> dict[str, object]:
    """Return the parameters that the state depends on, by their keys in the manifest."""
    parameters: dict[str, object] = {
        "topic": config.topic,
        "group": config.group,
        "target": config.target,
    }
    if (joiner := config.joiner) is not None:
        parameters |= {
            "label_topic": config.label_topic,
            "id_field": config.id_field,
            "time_field": config.time_field,
            "eager": joiner.eager,
            "default": normalize_label(joiner.default),
            "timeout": joiner.timeout,
            "max_pending": joiner.max_pending,
        }
    model_parameters = iter_parameters(config.pipeline, with_defaults=with_defaults)
    return parameters | {f"model {name}": value for name, value in model_parameters}
