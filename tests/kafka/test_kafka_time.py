"""Event-time order across partitions, and the `start` parameter."""

import datetime as dt
import json
import random
import time
from functools import partial

import pytest
from kafka_faults import kill_at_step
from kafka_harness import EPOCH, encode_offline, get_summary, make_sales, wait_until
from kafka_processes import TIMEOUT_SECONDS, wait_for_exit

import streamenc as se
from streamenc.kafka import load_state


def make_decaying_encoder():
    return se.CountEncoder(["shop", "city"], half_life=600, time="t")


def add_times(records):
    return [record | {"t": EPOCH + 10 * record["id"]} for record in records]


def make_timed_sales(count, first_id=0):
    return add_times(make_sales(count, first_id))


def read_output_ids(harness):
    return [output["id"] for output in harness.read_outputs()]


def test_backlog_is_processed_in_time_order_across_kills(harness):
    harness.topic, records = harness.create_topic(5), make_timed_sales(9000)
    # The partitions are skewed, and the fifth is idle.
    numbers = random.Random(0).choices(range(4), [20, 10, 5, 0.1], k=len(records))
    for partition in range(4):
        harness.send_values([x for x in records if numbers[x["id"]] == partition], partition)
    encoder, small_fetches = make_decaying_encoder(), {"max_partition_fetch_bytes": 20_000}
    for step_index in 3, 12, 20, 24:
        fault = partial(kill_at_step, step_index)
        wait_for_exit(harness.start_worker(encoder, inject_fault=fault, client=small_fetches))
    assert 0 < harness.run_to_end(encoder).records < len(records)
    assert harness.read_outputs() == add_times(encode_offline(encoder, records))
    assert get_summary(load_state(harness.state)) == get_summary(encoder)


def test_epoch_milliseconds_equal_seconds(harness):
    records = make_timed_sales(300)
    harness.send_values([record | {"t": 1000 * record["t"]} for record in records])
    encoder = make_decaying_encoder()
    harness.run_to_end(encoder)
    encode_offline(encoder, records)
    assert get_summary(load_state(harness.state)) == get_summary(encoder)


def test_outlier_or_missing_timestamp_does_not_block_its_partition(harness):
    records = make_timed_sales(300)
    records[0]["t"] = records[100]["t"] = EPOCH + 10**8
    records[200]["t"] = 0
    harness.send_values([b"{", None, b'{"t": "soon"}', *records])
    assert harness.run_to_end(make_decaying_encoder()).dead_letters == 2
    regular_ids = [record_id for record_id in read_output_ids(harness) if record_id % 100]
    assert regular_ids == [record_id for record_id in range(300) if record_id % 100]


def test_does_not_wait_for_an_idle_partition_or_an_open_transaction(harness):
    [last_record] = make_timed_sales(1, first_id=10)
    with harness.create_producer(transactional_id=harness.topic) as upstream:
        upstream.init_transactions()
        upstream.begin_transaction()
        upstream.send(harness.topic, json.dumps(last_record).encode(), partition=1).get()
        harness.start_worker(make_decaying_encoder())
        for first_id in 0, 5:
            harness.send_values(make_timed_sales(5, first_id), partition=0)
            wait_until(lambda: len(harness.read_outputs()) == len(harness.sent_records))
        upstream.commit_transaction()
    wait_until(lambda: read_output_ids(harness) == list(range(11)))


def test_decodes_each_message_once_and_reports_lag_in_event_time(harness):
    decoded_values, reports = [], []
    harness.send_values(make_timed_sales(900))
    progress = harness.run_to_end(
        make_decaying_encoder(),
        decoder=lambda value: decoded_values.append(value) or json.loads(value),
        report=reports.append,
        report_seconds=1e-6,
    )
    assert len(decoded_values) == 900
    lags = [report.lag_seconds for report in reports if report.lag_seconds]
    assert lags[0] == pytest.approx(time.time() - EPOCH, abs=9000 + TIMEOUT_SECONDS)
    assert progress.lag_seconds == 0


@pytest.mark.parametrize("is_group", [False, True])
def test_start_latest_is_resolved_once(harness, is_group):
    parameters = {"start": "latest", "group": harness.topic if is_group else None}
    harness.send_sales(30)
    assert harness.run_to_end(**parameters).records == 0
    harness.send_sales(30)
    assert harness.run_to_end(**parameters).records == 30
    assert sorted(read_output_ids(harness)) == list(range(30, 60))


def test_start_time_uses_kafka_timestamps_without_a_time_field(harness):
    now = int(time.time())
    harness.send_messages(
        {"value": json.dumps(record).encode(), "timestamp_ms": (now - age) * 1000}
        for record, age in zip(make_sales(5), [9, 5, 7, 4, 3], strict=True)
    )
    harness.run_to_end(start=dt.datetime.fromtimestamp(now - 5, dt.UTC))
    assert read_output_ids(harness) == [1, 3, 4]


@pytest.mark.parametrize("start_index", [39, 40], ids=["last learned", "first new"])
def test_warm_encoder_continues_after_its_history(harness, start_index):
    records, warm_encoder = make_timed_sales(100), make_decaying_encoder()
    encode_offline(warm_encoder, records[:40])
    harness.send_values(records)
    start = records[start_index]["t"]
    assert harness.run_to_end(warm_encoder, start=start).records == 60
    expected = add_times(encode_offline(make_decaying_encoder(), records))[40:]
    assert harness.read_outputs() == expected
    harness.send_values([{"id": 100, "sold": 0, "t": EPOCH}])
    progress = harness.run_to_end(warm_encoder, start=start)
    assert progress.learned == 1, "a late record is not part of the history"


def test_command_continues_from_a_saved_state(harness, tmp_path):
    def run_command(*flags, exit_code=0):
        flags = "--from-state", tmp_path / "saved", "-t", "sold", "--stop-at-end", *flags
        return harness.run_command(harness.make_kafka_command(*flags), exit_code)

    records, encoder = make_timed_sales(60), make_decaying_encoder()
    harness.send_values(records)
    se.CountEncoder("city").save(tmp_path / "saved")
    assert "--start latest" in run_command(exit_code=2)
    assert "encoder flags" in run_command("-e", "count", "--fields", "shop", exit_code=2)
    encode_offline(encoder, records[:20])
    encoder.save(tmp_path / "saved")
    assert "40 records" in run_command()
    assert "\n0 records" in run_command("--start", "2020-01-01")
    encode_offline(encoder, records[20:])
    assert get_summary(load_state(harness.state)) == get_summary(encoder)
