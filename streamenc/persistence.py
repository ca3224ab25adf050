"""Saves and loads encoders, linear models, pipelines and unions of them, and label joiners."""

import contextlib

lazy from river import compose

from streamenc.compose.documents import MAX_NESTING, build_document
from streamenc.core.errors import StateError
from streamenc.core.types import Estimator, Parameters, State
from streamenc.encoders.base import Encoder
from streamenc.encoders.catalog import ENCODERS
from streamenc.joiner import LabelJoiner
from streamenc.models.linear import LinearClassifier, LinearRegressor
from streamenc.state import files
from streamenc.state.values import from_plain
lazy from streamenc.encoders.pipeline import Pipeline
lazy from streamenc.encoders.union import Union

_CLASSES: list[type[Estimator]] = [*ENCODERS.values(), LinearClassifier, LinearRegressor]
_CLASS_BY_NAME = {cls.__name__: cls for cls in _CLASSES}


def save(thing: Estimator, path: files.PathLike) -> None:
    """Write a state file atomically. It holds only data, never code.

    Args:
        thing: An encoder, a linear model, a pipeline or union of them, or a `LabelJoiner`.
        path: The file to write. An existing file is replaced only once the new one is complete.

    Raises:
        InputError: It holds code, such as a function, a river model or a subclass. Pickle it
            instead.
        OSError: The file cannot be written.
    """
    files.write_atomically(path, dumps(thing))


def load(path: files.PathLike) -> Estimator:
    """Read what `save` wrote, in this release or an earlier one. No code in the file can run.

    Args:
        path: The file.

    Raises:
        StateError: It is not a state file, or is truncated, damaged or from a newer release.
        OSError: The file cannot be read.
    """
    try:
        return loads(files.read_state_file(path))
    except StateError as error:
        raise StateError(f"{path}: {error}") from None


def dumps(thing: Estimator) -> bytes:
    """Return the bytes that `save` would write.

    Args:
        thing: An encoder, a linear model, a pipeline or union of them, or a `LabelJoiner`.

    Raises:
        InputError: It holds code, such as a function, a river model or a subclass. Pickle it
            instead.
    """
    return files.pack_document(
        thing.as_data() if isinstance(thing, LabelJoiner) else build_document(thing)
    )


def loads(data: bytes) -> Estimator:
    """Rebuild the object that was passed to `dumps`.

    Args:
        data: The result of `dumps`, or the bytes of a state file.

    Raises:
        StateError: It is not a state file, or is truncated, damaged or from a newer release.
    """
    document = files.unpack_document(data)
    with files.translate_state_errors():
        return _build_estimator(document, 0)


def _build_estimator(document: State, depth: int) -> Estimator:
    type_name = document["type"]
    if depth > MAX_NESTING:
        raise StateError(f"the state is nested more than {MAX_NESTING} deep")
    parameters = {name: from_plain(value) for name, value in document.get("settings", {}).items()}
    if type_name == "LabelJoiner":
        encoder = _build_estimator(document["encoder"], depth + 1)
        estimator = LabelJoiner._from_stored(encoder, **parameters)
    elif type_name in _CLASS_BY_NAME:
        estimator = _CLASS_BY_NAME[type_name](**parameters)
    else:
        return _build_river_step(document, parameters, depth)
    estimator.restore(document["state"])
    return estimator


def _build_river_step(document: State, parameters: Parameters, depth: int) -> Estimator:
    type_name = document["type"]
    if type_name in ("Select", "Discard"):
        return getattr(compose, type_name)(*from_plain(document["keys"]))
    if type_name in ("Prefixer", "Suffixer", "Renamer"):
        return getattr(compose, type_name)(**parameters)
    if type_name not in ("Pipeline", "TransformerUnion"):
        raise StateError(f"the state holds the unknown type {type_name!r:.60}")
    if not document["steps"]:
        raise StateError(f"the state holds an empty {type_name}")
    steps = [(str(name), _build_estimator(step, depth + 1)) for name, step in document["steps"]]
    return Pipeline(*steps) if type_name == "Pipeline" else _build_union(steps, "adds" in document)


def _build_union(steps: list[tuple[str, Estimator]], adds_slots: bool) -> Estimator:
    """In river's union the first member wins a shared name, so a union with any remains river's."""
    hashers = [step for _, step in steps if isinstance(step, Encoder) and step.spec.slots]
    if adds_slots or len(hashers) < 2:
        with contextlib.suppress(ValueError):
            return Union(*steps)
    return compose.TransformerUnion(*steps)
