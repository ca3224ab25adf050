"""Reads and writes fixtures, and compares outputs with recorded ones.

A fixture `NAME` consists of `NAME.gz`, the bytes that a release wrote (or the Kafka state directory
`NAME`), and `NAME.json.xz`, its recording: the `outputs` that the release gave, and in `stream` the
options that they were collected with.
"""

import dataclasses
import gzip
import json
import lzma
import pickle
from pathlib import Path

import pytest

import streamenc as se

RELEASES = "v0_1", "v0_2"
# A fixture whose name starts with none of these is of the kind "estimator".
KINDS = "joiner", "sklearn", "command", "spam", "kafka", "drift"


def get_directory(release):
    return Path(__file__).parent / release / "files"


@dataclasses.dataclass(frozen=True)
class Fixture:
    release: str
    name: str

    def __str__(self):
        return f"{self.release}/{self.name}"

    @property
    def path(self):
        return get_directory(self.release) / self.name

    @property
    def kind(self):
        return next((kind for kind in KINDS if self.name.startswith(kind)), "estimator")

    @property
    def serializer(self):
        return pickle if self.name.endswith(".pickle") else se

    def read_bytes(self):
        return gzip.decompress(Path(f"{self.path}.gz").read_bytes())

    def write_bytes(self, data):
        Path(f"{self.path}.gz").write_bytes(gzip.compress(data, mtime=0))

    def load_object(self):
        return self.serializer.loads(self.read_bytes())

    def extract_file(self, directory):
        path = directory / self.name
        path.write_bytes(self.read_bytes())
        return path

    def read_recording(self):
        """Return the options and the expected outputs."""
        recording = json.loads(lzma.decompress(Path(f"{self.path}.json.xz").read_bytes()))
        return recording["stream"] or {}, recording["outputs"]

    def write_recording(self, options, outputs):
        # 11 significant digits exceed the comparison's precision, and compress better than 17.
        rounded = json.loads(
            json.dumps(outputs), parse_float=lambda text: float(f"{float(text):.11g}")
        )
        recording = json.dumps({"stream": options or None, "outputs": rounded})
        Path(f"{self.path}.json.xz").write_bytes(lzma.compress(recording.encode()))


def find_fixtures(*kinds, releases=RELEASES):
    fixtures = [
        Fixture(release, path.name.removesuffix(".json.xz"))
        for release in releases
        for path in sorted(get_directory(release).glob("*.json.xz"))
    ]
    return [fixture for fixture in fixtures if fixture.kind in kinds]


def assert_outputs_equal(actual, expected):
    actual_values = dict(_iter_leaves(json.loads(json.dumps(actual))))
    expected_values = dict(_iter_leaves(expected))
    assert actual_values.keys() == expected_values.keys()
    for path, value in expected_values.items():
        if actual_values[path] != value:
            assert actual_values[path] == pytest.approx(value, rel=1e-9, nan_ok=True), path


def _iter_leaves(value, path=""):
    if value and isinstance(value, (dict, list)):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _iter_leaves(item, f"{path}/{key}")
    else:
        yield path, value
