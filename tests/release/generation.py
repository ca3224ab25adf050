"""The steps that every release's generator shares.

Fixtures represent files that users hold, so only the release itself may write them. With a
checkout of the release in CHECKOUT, installed with its `test` extra, run in the `tests` directory:

    PYTHONPATH=kafka ../scripts/kafka-broker run python -m release.v0_2.generate CHECKOUT
"""

import os
import shutil
import sys
from importlib.metadata import version
from pathlib import Path

from kafka_harness import KafkaHarness
from release import probes
from release.fixtures import Fixture, get_directory
from release.kafka_runs import CONSUMED_COUNT, KAFKA_RUNS, TOTAL_COUNT
from release.synthetic_data import TRAINING_COUNT, Stream

import streamenc as se


class FixtureWriter:
    """Replaces the fixtures of `release`, if its `expected_version` is installed in `checkout`."""

    def __init__(self, release, expected_version, checkout, temporary_directory):
        package_root = Path(se.__file__).resolve().parents[1]
        if version("streamenc") != expected_version or package_root != checkout.resolve():
            sys.exit(f"streamenc must be version {expected_version}, imported from {checkout}")
        self.release, self.examples_directory = release, checkout / "examples"
        self.temporary_directory = Path(temporary_directory)
        shutil.rmtree(get_directory(release), ignore_errors=True)
        get_directory(release).mkdir()

    def write_object(self, name, trained, options):
        """Serialize an object, and record the outputs of its deserialized copy."""
        fixture = Fixture(self.release, name)
        fixture.write_bytes(fixture.serializer.dumps(trained))
        outputs = probes.collect_outputs(fixture, fixture.load_object(), options)
        fixture.write_recording(options, outputs)

    def write_estimator(self, name, estimator, stream_options, **options):
        stream = Stream(**stream_options)
        probes.train_estimator(estimator, stream, 0, stream.learned)
        options["is_single"] = isinstance(estimator, se.Encoder)
        self.write_object(name, estimator, stream_options | options)

    def write_file(self, path, options, collect_outputs):
        fixture = Fixture(self.release, path.name)
        fixture.write_bytes(path.read_bytes())
        fixture.write_recording(options, collect_outputs(path, **options))

    def write_command_state(self, name, initial_flags, **options):
        path = self.temporary_directory / name
        probes.run_encode(path, 0, TRAINING_COUNT, *initial_flags, *options.get("flags", ()))
        self.write_file(path, options, probes.collect_command_outputs)

    def write_spam_model(self, path, **options):
        def collect_outputs(path, **options):
            return probes.collect_spam_outputs(self.examples_directory, path, **options)

        self.write_file(path, options, collect_outputs)

    def write_kafka_directories(self):
        for key, run in KAFKA_RUNS.items():
            fixture = Fixture(*key.split("/"))
            if fixture.release == self.release:
                directory = self.temporary_directory / fixture.name
                with KafkaHarness(os.environ["STREAMENC_KAFKA"], directory) as harness:
                    run.create_topics(harness)
                    harness.callback(run.delete_topics, harness)
                    write_kafka_directory(fixture, run, harness)


def write_kafka_directory(fixture, run, harness):
    # A short run appends a journal to a joiner's checkpoint instead of rewriting it.
    stops = [CONSUMED_COUNT - 8, CONSUMED_COUNT - 4] if run.has_label_topic else []
    for start, stop in zip([0, *stops], [*stops, CONSUMED_COUNT], strict=True):
        run.send_records(harness, start, stop)
        run.consume_records(harness)
    shutil.copytree(harness.state, fixture.path)
    outputs = {"loaded": run.probe_directory(harness.state, CONSUMED_COUNT)}
    run.send_records(harness, CONSUMED_COUNT, TOTAL_COUNT)
    records = run.consume_records(harness)
    outputs["resumed"] = {index: records[index] for index in range(CONSUMED_COUNT, TOTAL_COUNT)}
    outputs["afterwards"] = run.probe_directory(harness.state, TOTAL_COUNT)
    fixture.write_recording(None, outputs)
