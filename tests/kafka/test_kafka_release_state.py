"""Kafka state directories of every release still load, and a runner resumes from them."""

import shutil

import pytest
from release.fixtures import Fixture, assert_outputs_equal
from release.kafka_runs import CONSUMED_COUNT, KAFKA_RUNS, TOTAL_COUNT

FIXTURES = [Fixture(*key.split("/")) for key in KAFKA_RUNS]


@pytest.mark.parametrize("fixture", FIXTURES, ids=str)
def test_state_directory_loads_without_a_broker(fixture, tmp_path):
    run, (_, expected) = KAFKA_RUNS[str(fixture)], fixture.read_recording()
    directory = shutil.copytree(fixture.path, tmp_path / "state")
    assert_outputs_equal(run.probe_directory(directory, CONSUMED_COUNT), expected["loaded"])


@pytest.mark.parametrize("name", ["kafka-journal", "kafka-journal-river-model"])
def test_joiner_fixture_contains_a_journal(name):
    # Piece 0 is the joiner's full state, and each further piece is a journal.
    assert len(list(Fixture("v0_2", name).path.glob("*.piece*"))) > 1


@pytest.mark.parametrize("fixture", FIXTURES, ids=str)
def test_runner_resumes_from_committed_offsets(fixture, harness):
    run, (_, expected) = KAFKA_RUNS[str(fixture)], fixture.read_recording()
    shutil.copytree(fixture.path, harness.state)
    run.create_topics(harness)
    harness.callback(run.delete_topics, harness)
    run.send_records(harness, 0, TOTAL_COUNT)
    assert_outputs_equal(run.consume_records(harness), expected["resumed"])
    assert_outputs_equal(run.probe_directory(harness.state, TOTAL_COUNT), expected["afterwards"])
