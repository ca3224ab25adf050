"""After any failure of a single consumer, its state and outputs equal those of an offline run."""

import itertools
import os
import random
import shutil
import signal
import time
from functools import partial

import pytest
from kafka_faults import kill_at_step, limit_file_size, suspend_before
from kafka_harness import MAX_CHECKPOINT_SECONDS, KafkaHarness, make_encoder, wait_until
from kafka_processes import is_suspended, wait_for_exit
from river import linear_model

from streamenc.kafka import RunError, load_model
from streamenc.kafka.manifest import read_manifest


def test_survives_a_kill_at_each_step_of_a_checkpoint(harness):
    for step_index in itertools.count():
        harness.send_sales(9)
        harness.send_values([b"not JSON"])
        worker = harness.start_worker(inject_fault=partial(kill_at_step, step_index))
        if wait_for_exit(worker) == 0:
            break
        assert worker.exitcode == -signal.SIGKILL
    assert step_index > 20
    harness.run_to_end()
    harness.assert_exactly_once()
    offsets = [letter["offset"] for letter in harness.read_dead_letters()]
    assert len(offsets) == len(set(offsets)) == step_index + 1
    assert len(list(harness.state.iterdir())) <= 4, "superseded files must be deleted"


def test_model_killed_at_random_times_equals_an_uninterrupted_one(harness):
    model = make_encoder() | linear_model.LogisticRegression()
    with harness.stream_sales():
        for round_index in range(8):
            worker = harness.start_worker(model)
            if round_index % 2:
                harness.wait_for_progress()
            time.sleep(random.uniform(0, 0.6))
            worker.kill()
            assert wait_for_exit(worker) == -signal.SIGKILL
    harness.run_to_end(model)
    outputs, offline_model = harness.read_outputs(), model.clone()
    for output, record in zip(outputs, harness.match_inputs(outputs), strict=True):
        assert output["probabilities"]["True"] == offline_model.predict_proba_one(record)[True]
        offline_model.learn_one(record, record["sold"])
    assert load_model(harness.state)[1].weights == offline_model[1].weights


def test_sigterm_commits_the_processed_records(harness):
    harness.send_sales(300)
    worker = harness.start_worker(checkpoint_seconds=MAX_CHECKPOINT_SECONDS)
    wait_until(lambda: harness.fetch_end_offset(harness.output_topic) >= 300)
    assert harness.count_learned() == 0
    worker.terminate()
    assert wait_for_exit(worker) == 0
    harness.assert_exactly_once()


def test_full_disk_ends_the_run_without_data_loss(harness):
    harness.send_sales(30)
    harness.run_to_end()
    max_bytes = max(path.stat().st_size for path in harness.state.iterdir())
    harness.send_sales(3000)
    assert (
        wait_for_exit(harness.start_worker(inject_fault=partial(limit_file_size, max_bytes))) == 1
    )
    assert len(harness.read_outputs()) == harness.count_learned() < 3030
    harness.run_to_end()
    harness.assert_exactly_once()


def test_retries_until_a_crashed_broker_restarts(dedicated_broker, tmp_path):
    address = dedicated_broker.start()
    client = {"bootstrap_timeout_ms": 10_000}  # SIGTERM cannot interrupt a bootstrap
    with (
        KafkaHarness(address, tmp_path) as harness,
        KafkaHarness(address, tmp_path / "idle") as idle_harness,
    ):
        harness.send_sales(3000)
        idle_harness.send_sales(30)
        idle_worker = idle_harness.start_worker(client=client)
        wait_until(lambda: idle_harness.count_learned() == 30)
        worker = harness.start_worker(
            stop_at_end=True,
            inject_fault=partial(suspend_before, "commit_transaction"),
            client=client | {"request_timeout_ms": 5000},
        )
        wait_until(lambda: is_suspended(worker))
        dedicated_broker.kill()
        os.kill(worker.pid, signal.SIGCONT)
        idle_worker.terminate()
        assert wait_for_exit(idle_worker) == 0, "SIGTERM must work while the broker is down"
        dedicated_broker.start()
        assert wait_for_exit(worker) == 0
        harness.assert_exactly_once()
        idle_harness.assert_exactly_once()


def test_rejects_a_second_process_without_affecting_the_first(harness):
    harness.send_sales(30)
    worker = harness.start_worker()
    wait_until(harness.count_learned)
    with pytest.raises(RunError, match="another process is using the state"):
        harness.run_to_end()
    harness.send_sales(30)
    wait_until(lambda: harness.count_learned() == 60)
    worker.terminate()
    assert wait_for_exit(worker) == 0
    harness.assert_exactly_once()


def test_rejects_an_old_copy_of_the_state_directory(harness, tmp_path):
    harness.send_sales(30)
    harness.run_to_end()
    backup = shutil.copytree(harness.state, tmp_path / "backup")
    harness.send_sales(30)
    harness.run_to_end()
    with pytest.raises(RunError, match="old copy"):
        harness.run_to_end(state=backup)
    harness.assert_exactly_once()


def test_resumes_after_the_committed_offsets_expire(harness):
    harness.send_sales(30)
    harness.run_to_end(group=harness.topic)
    delete_offsets(harness)
    harness.send_sales(30)
    harness.run_to_end(group=harness.topic)
    harness.assert_exactly_once(per_partition=True)


def test_in_doubt_checkpoint_without_committed_offsets_needs_manual_recovery(harness):
    harness.send_sales(30)
    worker = harness.start_worker(inject_fault=partial(suspend_before, "mark_committed"))
    wait_until(lambda: is_suspended(worker))
    worker.kill()
    wait_for_exit(worker)
    harness.read_outputs()  # waits until the broker has completed the transaction
    delete_offsets(harness)
    with pytest.raises(RunError, match=r"no longer has the offsets.*Rename it to \.committed"):
        harness.run_to_end()
    [pending_path] = harness.state.glob("*.pending")
    pending_path.rename(pending_path.with_suffix(".committed"))
    harness.run_to_end()
    harness.assert_exactly_once()


def delete_offsets(harness):
    """Delete the state's consumer group, which succeeds only once its last member has left."""
    group_id = read_manifest(harness.state).group_id
    wait_until(lambda: harness.admin.delete_groups([group_id]) == {group_id: "OK"})
