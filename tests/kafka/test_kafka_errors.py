"""Invalid parameters, states and topics, and their error messages."""

import socket
import subprocess
import sys
import threading
import time

import pytest
from kafka import TopicPartition
from kafka.errors import TopicAlreadyExistsError
from kafka_harness import (
    MAX_CHECKPOINT_SECONDS,
    PARTITION_COUNT,
    encode_offline,
    make_encoder,
    make_sales,
    wait_until,
)
from river import linear_model, optim

import streamenc as se
from streamenc.kafka import RunError, Runner, load_state


@pytest.fixture
def offline_parameters(tmp_path):
    """Runner parameters whose `bootstrap` is a port that this test binds but does not listen on."""
    with socket.socket() as reserved_socket:
        reserved_socket.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved_socket.getsockname()[1]}"
        yield {"bootstrap": address, "topic": "in", "state": tmp_path / "state", "target": "sold"}


def make_trained_encoder():
    encoder = make_encoder()
    encode_offline(encoder, make_sales(1))
    return encoder


@pytest.mark.parametrize(
    ("model", "overrides", "message"),
    [
        (make_encoder() | linear_model.LogisticRegression(), {"group": "g"}, "cannot run a model"),
        (make_encoder() | se.LinearClassifier(8), {"group": "g"}, "cannot run a model"),
        (make_encoder(), {"label_topic": "labels"}, "require a LabelJoiner"),
        (se.LabelJoiner(make_encoder(), 1), {}, "requires label_topic"),
        (se.LabelEncoder("city"), {"group": "g"}, "without categories="),
        (make_encoder() + se.BinaryEncoder("city"), {"group": "g"}, "without categories="),
        (se.CountEncoder("city") | se.CountEncoder(), {"group": "g"}, "one encoder after another"),
        (se.CountEncoder(half_life=100), {"group": "g"}, "measured in records"),
        (se.TableEncoder(), {"group": "g"}, "measured in records"),
        (make_trained_encoder(), {"group": "g"}, "untrained encoder"),
        (make_encoder(), {"target": None}, "target is required"),
        (make_encoder(), {"target": "city"}, "cannot also be an encoded field"),
        (se.TextHasher(), {}, "field that holds the text"),
        (make_encoder(), {"output_topic": "in"}, "must all differ"),
        (make_encoder(), {"checkpoint_seconds": 0}, "must be positive"),
        (make_encoder(), {"checkpoint_seconds": 60}, "transaction_timeout_ms"),
        (make_encoder(), {"client": {"enable_auto_commit": True}}, "set by the runner"),
        (make_encoder(), {"client": {"sasl_plain_pasword": "x"}}, "mean sasl_plain_password"),
        (make_encoder(), {"client": {"linger_ms": "soon"}}, "must be a number"),
        (make_encoder() | (lambda x: x), {}, "cannot be pickled"),
        ("count", {}, "must be an encoder"),
    ],
)
def test_rejects_invalid_parameters_before_connecting(
    offline_parameters, model, overrides, message
):
    with pytest.raises(ValueError, match=message):
        Runner(model, **offline_parameters | overrides).run()
    assert not offline_parameters["state"].exists()


def test_group_accepts_codes_with_declared_categories(offline_parameters):
    union = se.LabelEncoder("city", categories=["A", "B"]) + make_encoder()
    runner = Runner(union, group="g", **offline_parameters)
    assert runner.transform_one({"city": "B"}) == union.transform_one({"city": "B"})


def test_reports_an_unreachable_broker_within_seconds(offline_parameters):
    start_time, thread_count = time.monotonic(), threading.active_count()
    address = offline_parameters["bootstrap"]
    with pytest.raises(RunError, match=f"cannot reach a Kafka broker at {address}"):
        Runner(make_encoder(), **offline_parameters).run()
    assert time.monotonic() - start_time < 15
    assert not offline_parameters["state"].exists()
    wait_until(lambda: threading.active_count() <= thread_count)


def test_imports_without_the_extra_and_run_suggests_installing(offline_parameters):
    address = offline_parameters["bootstrap"]
    script = f"""
import sys
sys.modules.update(kafka=None, msgspec=None, filelock=None)
import streamenc as se, streamenc.kafka
se.kafka.Runner(se.CountEncoder(), bootstrap="{address}", topic="in", state="s").run()
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert 'pip install ".[kafka]"' in result.stderr


def test_rejects_a_directory_without_a_manifest(tmp_path):
    with pytest.raises(se.StateError, match="not the state directory"):
        load_state(tmp_path)


@pytest.mark.parametrize("parameter", ["topic", "output_topic", "dead_letter_topic"])
def test_suggests_the_closest_name_for_a_mistyped_topic(harness, parameter):
    topic = harness.make_parameters()[parameter]
    with pytest.raises(RunError, match=f"'{topic}x' does not exist.*Did you mean '{topic}'"):
        harness.run_to_end(**{parameter: topic + "x"})
    assert not harness.state.exists()


def test_rejects_a_state_created_with_other_parameters(harness):
    def make_model(smoothing=10, rate=0.1):
        encoder = se.TargetEncoder(["shop", "city"], smoothing=smoothing)
        return encoder | linear_model.LogisticRegression(optim.SGD(rate))

    harness.send_sales(30)
    harness.run_to_end(make_model())
    for model, overrides, message in [
        (make_model(smoothing=3), {}, "smoothing was 10 and is now 3"),
        (make_model(rate=0.2), {}, "optimizer"),
        (make_encoder(), {}, "was 'Pipeline' and is now 'TargetEncoder'"),
        (make_model(), {"target": "id"}, "target was 'sold'"),
        (make_model(), {"topic": harness.create_topic()}, f"topic was '{harness.topic}'"),
    ]:
        with pytest.raises(RunError, match=message):
            harness.run_to_end(model, **overrides)
    assert harness.run_to_end(make_model(smoothing=10.0)).records == 0


def test_rejects_a_recreated_topic(harness):
    def recreate_topic():
        try:
            return harness.create_topic(PARTITION_COUNT, name=harness.topic)
        except TopicAlreadyExistsError:  # deletion is asynchronous
            return False

    harness.send_sales(30)
    harness.run_to_end()
    harness.admin.delete_topics([harness.topic])
    wait_until(recreate_topic)
    for count, symptom in (3, "ends before"), (60, "other records"):
        harness.send_sales(count)
        with pytest.raises(RunError, match=f"{symptom}.*another topic"):
            harness.run_to_end()
    assert harness.count_learned() == 30


def test_deleted_unread_offsets_require_skip_lost(harness):
    def delete_before(offset):
        harness.admin.delete_records({TopicPartition(harness.topic, 0): offset})

    harness.send_sales(30)
    delete_before(2)  # a new state starts at the earliest remaining offset
    assert harness.run_to_end().records == 28
    delete_before(10)  # all of these were read
    harness.send_sales(30)
    assert harness.run_to_end().records == 30
    harness.send_sales(30)
    delete_before(25)
    with pytest.raises(RunError, match=r"offsets 20 to 24 .* partition 0 were deleted"):
        harness.run_to_end()
    assert harness.count_learned() == 58
    assert harness.run_to_end(skip_lost=True).records == 25


@pytest.mark.parametrize(
    "model",
    [make_encoder(), make_encoder() | linear_model.LogisticRegression()],
    ids=["encoder", "model"],
)
def test_mistyped_target_lists_the_fields_and_can_be_corrected(harness, model):
    def stop_without_lag(progress):
        if not progress.lag:
            runner.stop()

    no_checkpoints = {"checkpoint_seconds": MAX_CHECKPOINT_SECONDS}
    harness.send_sales(30)
    with pytest.raises(RunError, match=r"target 'sould'.*'sold', 'city', 'id', 'shop'"):
        harness.run_to_end(model, target="sould", **no_checkpoints)
    harness.send_sales(1500)
    runner = harness.make_runner(
        model, target="Sold", report=stop_without_lag, report_seconds=0.05, **no_checkpoints
    )
    with pytest.raises(RunError, match="target 'Sold'"):
        runner.run()
    assert harness.read_outputs() == []
    assert harness.run_to_end(model).learned == 1530
    with pytest.raises(RunError, match="target was 'sold'"):
        harness.run_to_end(model, target="sould")


def test_mistyped_target_ends_a_continuous_run(harness):
    harness.send_sales(1000)
    with pytest.raises(RunError, match="target 'Sold'"):
        harness.make_runner(target="Sold").run()


def test_trained_encoder_accepts_a_topic_without_labels(harness):
    harness.send_values([{"id": 0, "city": "A"}])
    assert harness.run_to_end(make_trained_encoder()).records == 1
