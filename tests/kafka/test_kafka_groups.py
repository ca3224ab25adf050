"""The merged state of a group stays exact while workers join, leave and fail."""

import os
import signal
from functools import partial

import pytest
from kafka_faults import suspend_before
from kafka_harness import (
    EPOCH,
    assert_summaries_close,
    encode_offline,
    make_sales,
    wait_until,
)
from kafka_processes import is_suspended, wait_for_exit

import streamenc as se
from streamenc.kafka import RunError, load_state


def start_member(harness, **options):
    return harness.start_worker(group=harness.topic, client={"session_timeout_ms": 2000}, **options)


def test_workers_join_leave_die_and_suspend(harness):
    def is_stable(member_count):
        group = harness.admin.describe_groups([harness.topic])[harness.topic]
        return group["group_state"] == "Stable" and len(group["members"]) == member_count

    def wait_for_rebalance(member_count):
        wait_until(lambda: is_stable(member_count))
        harness.wait_for_progress()

    with harness.stream_sales():
        first = start_member(harness)
        wait_for_rebalance(1)
        second, third = start_member(harness), start_member(harness)
        wait_for_rebalance(3)
        first.kill()
        wait_for_rebalance(2)
        os.kill(second.pid, signal.SIGSTOP)
        wait_for_rebalance(1)
        os.kill(second.pid, signal.SIGCONT)
        wait_for_rebalance(2)
        third.terminate()
        assert wait_for_exit(third) == 0
        wait_for_rebalance(1)
    wait_until(lambda: harness.count_learned() >= len(harness.sent_records))
    second.terminate()
    assert wait_for_exit(second) == 0
    harness.assert_exactly_once(per_partition=True)


@pytest.mark.parametrize(
    "function_name", ["write_bytes", "commit_transaction", "mark_committed", "delete_superseded"]
)
def test_worker_resumed_inside_a_checkpoint_is_fenced(harness, function_name):
    harness.send_sales(30)
    stale_worker = start_member(harness, inject_fault=partial(suspend_before, function_name))
    wait_until(lambda: is_suspended(stale_worker))
    harness.send_sales(30)
    assert wait_for_exit(start_member(harness, stop_at_end=True)) == 0
    assert harness.count_learned() == 60
    os.kill(stale_worker.pid, signal.SIGCONT)
    harness.send_sales(30)
    wait_until(lambda: harness.count_learned() >= 90)
    stale_worker.terminate()
    assert wait_for_exit(stale_worker) == 0
    harness.assert_exactly_once(per_partition=True)


def test_more_workers_than_partitions_all_stop_at_the_end(harness):
    harness.send_sales(3000)
    workers = [start_member(harness, stop_at_end=True) for _ in range(4)]
    assert wait_for_exit(workers[0]) == 0
    assert harness.count_learned() == 3000, "no worker may stop before the group has finished"
    assert list(map(wait_for_exit, workers)) == [0] * 4
    harness.assert_exactly_once(per_partition=True)


def test_rejects_a_worker_with_another_state_directory(harness, tmp_path):
    harness.send_sales(30)
    harness.run_to_end(group=harness.topic)
    with pytest.raises(RunError, match="not the one that this group has been using"):
        harness.run_to_end(group=harness.topic, state=tmp_path / "other")
    with pytest.raises(RunError, match="group was"):
        harness.run_to_end()


def test_merged_aggregates_equal_a_single_stream(harness):
    stats = ["sum", "mean", "std", "min", "max", "distinct", "idle"]
    encoder = se.AggregateEncoder("city", on="amount", stats=stats, window=1600, time="t")
    records = [x | {"t": EPOCH + x["id"], "amount": x["id"] % 17} for x in make_sales(900)]
    harness.send_values(records)
    workers = [start_member(harness, model=encoder, stop_at_end=True) for _ in range(2)]
    assert list(map(wait_for_exit, workers)) == [0, 0]
    encode_offline(encoder, records)
    assert_summaries_close(load_state(harness.state), encoder)
