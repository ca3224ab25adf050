"""The spam filter's model file: a zip archive of data with checksums, and no pickles."""

import hashlib
import json
import os
import shutil
import struct
import zipfile
from pathlib import Path

import numpy as np
from spam_model import (
    CLASSIFIER_PARAMETERS,
    FEATURE_DTYPE,
    FEATURE_NORM,
    MAX_FEATURES_PER_MESSAGE,
    TEMPERATURE,
    SpamFilter,
    pack_features,
)

import streamenc as se

STORED_ATTRIBUTES = ["seen", "run", "may_relearn"]
CLASS_NAMES = ["ham", "spam"]

V0_1_MAGIC = b"\x89streamenc"
V0_1_HEADER = struct.Struct("<12sIQQ")  # the magic bytes, a version, and two section sizes
SYNTHETIC_EXAMPLE_COUNT = 100  # per class
SYNTHETIC_CLASS_BIAS = 0.15  # with more, the examples are too easy to regularise the model


def save_filter(spam_filter, path):
    """Write the archive to a temporary file, sync it, and replace `path` atomically."""
    metadata = {name: getattr(spam_filter, name) for name in STORED_ATTRIBUTES}
    metadata["settings"] = spam_filter._get_params()
    metadata["sizes"] = [list(map(len, buffer)) for buffer in spam_filter.kept]
    path = Path(path).resolve()
    temporary_path = path.with_name(f".{path.name}.tmp")
    try:
        with temporary_path.open("wb") as file:
            if path.exists():
                shutil.copymode(path, temporary_path)
            with zipfile.ZipFile(file, "w") as archive:
                archive.writestr("filter", json.dumps(metadata))
                for name, component in {"model": spam_filter.model, **spam_filter.hashers}.items():
                    archive.writestr(name, se.dumps(component))
                for name, buffer in zip(CLASS_NAMES, spam_filter.kept, strict=True):
                    archive.writestr(name, b"".join(features.tobytes() for features in buffer))
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def load_filter(path):
    """Return the `SpamFilter` in a model file of any release, or raise `StateError`."""
    with Path(path).open("rb") as file:
        try:
            is_v0_1 = file.peek(len(V0_1_MAGIC)).startswith(V0_1_MAGIC)
            return _migrate_v0_1(file.read()) if is_v0_1 else _read_archive(file)
        except (zipfile.BadZipFile, struct.error, LookupError, TypeError, ValueError) as error:
            raise se.StateError(f"{path}: not a spam filter, or a corrupt one: {error}") from None


def _read_archive(file):
    with zipfile.ZipFile(file) as archive:
        metadata = json.loads(archive.read("filter"))
        spam_filter = SpamFilter(**metadata["settings"])
        vars(spam_filter).update({name: metadata[name] for name in STORED_ATTRIBUTES})
        spam_filter.model = se.loads(archive.read("model"))
        spam_filter.hashers = {view: se.loads(archive.read(view)) for view in spam_filter.hashers}
        spam_filter.kept = [
            _split_examples(archive.read(name), sizes)
            for name, sizes in zip(CLASS_NAMES, metadata["sizes"], strict=True)
        ]
    return spam_filter


def _split_examples(data, sizes):
    return np.split(np.frombuffer(data, FEATURE_DTYPE), np.cumsum(sizes, dtype=int))[:-1]


def _migrate_v0_1(data):
    """Convert a model of release 0.1, which stores a weight and a document count per slot.

    Each array has one more element at its end: the intercept, and the number of messages.
    """
    if hashlib.sha256(data[:-32]).digest() != data[-32:]:
        raise ValueError("the SHA-256 checksum does not match")
    metadata_end = V0_1_HEADER.size + V0_1_HEADER.unpack_from(data)[2]
    metadata = json.loads(data[V0_1_HEADER.size : metadata_end])
    if metadata["type"] != "SpamFilter":
        raise ValueError(f"the stored type is {metadata['type']}")
    bits = metadata["bits"]
    weights, _, counts = np.frombuffer(data[metadata_end:-32], "<f8").reshape(3, 2**bits + 1)
    slots = np.flatnonzero(counts[:-1])
    spam_filter = SpamFilter(bits, weights={"spelling": 1.0, "length": 0.3})
    scaled_weights = TEMPERATURE / FEATURE_NORM * weights[slots]
    spam_filter.model = se.LinearClassifier.from_weights(
        dict(zip(slots.tolist(), scaled_weights.tolist(), strict=True)),
        TEMPERATURE * 0.2 * weights[-1],
        bits=bits,
        **CLASSIFIER_PARAMETERS,
    )
    for hasher in spam_filter.hashers.values():
        state = hasher.as_data()["state"]
        state["fields"][0] |= {
            "texts": counts[-1] + 1,
            "slots": slots,
            "frequencies": counts[slots],
        }
        hasher.restore(state)
    spam_filter.may_relearn = False  # retraining would lose the original messages, never buffered
    _add_synthetic_examples(spam_filter, slots, counts[slots] / (counts[-1] + 1), weights[slots])
    return spam_filter


def _add_synthetic_examples(spam_filter, slots, frequencies, weights):
    """Fill the replay buffers by sampling `slots` by frequency, biased towards each class."""
    rng = np.random.default_rng(0)
    for is_spam, sign in (False, -1), (True, 1):
        rates = frequencies * (1 + SYNTHETIC_CLASS_BIAS * sign * np.sign(weights))
        shape = SYNTHETIC_EXAMPLE_COUNT, min(round(rates.sum()), MAX_FEATURES_PER_MESSAGE)
        for sample in rng.choice(len(slots), shape, p=rates / rates.sum()):
            indices = np.unique(sample)
            values = 1 - np.log(frequencies[indices])
            values *= FEATURE_NORM / np.linalg.norm(values)
            spam_filter.kept[is_spam].append(pack_features(slots[indices], values))
        spam_filter.seen[is_spam] = SYNTHETIC_EXAMPLE_COUNT
