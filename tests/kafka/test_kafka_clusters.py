"""Topic and broker configurations: codecs, compaction, headers, quotas, ACLs and TLS."""

import json
import logging
import subprocess
import time

import pytest
from kafka.admin import ACL, ACLOperation, ACLPermissionType, ResourcePattern, ResourceType
from kafka_harness import KafkaHarness, make_sales, wait_for_delivery, wait_until
from kafka_processes import wait_for_exit

from streamenc.kafka import RunError

VALID_JSON = b'{"shop": "s1", "city": "A", "sold": 1}'


def test_reads_every_compression_codec(harness):
    for codec in "gzip", "lz4", "snappy", "zstd":
        harness.send_messages([{"value": VALID_JSON}] * 50, compression_type=codec)
    assert harness.run_to_end().learned == 200


def test_preserves_timestamps_and_headers(harness):
    timestamp = int(time.time() - 3600) * 1000
    metadata = {"timestamp_ms": timestamp, "headers": [("trace", b"\xff1"), ("trace", b"2")]}
    harness.send_messages([{"value": VALID_JSON} | metadata, {"value": b"{"} | metadata])
    harness.run_to_end()
    [output] = harness.read_messages(harness.output_topic)
    [dead_letter] = harness.read_messages(harness.dead_letter_topic)
    assert output.timestamp == dead_letter.timestamp == timestamp
    assert output.headers == dead_letter.headers[:2] == metadata["headers"]


def test_output_partition_equals_the_default_partitioner(harness):
    harness.send_sales(100)
    topic = harness.create_topic(7)
    harness.run_to_end(output_topic=topic)
    outputs = harness.read_messages(topic, partition=5)
    with harness.create_producer() as producer:
        futures = [producer.send(topic, b"", message.key) for message in outputs]
        wait_for_delivery(producer, futures)
    assert {future.get().partition for future in futures} == {5}


def test_messages_that_a_topic_would_reject_do_not_block_the_run(harness):
    limits = {
        "cleanup_policy": "compact",
        "max_message_bytes": 2000,
        "message_timestamp_difference_max_ms": 600_000,
    }
    harness.output_topic = harness.create_topic(**limits)
    harness.dead_letter_topic = harness.create_topic(**limits)
    now = int(time.time()) * 1000
    harness.send_messages(
        [
            {"value": VALID_JSON},
            {"value": VALID_JSON, "key": b"k", "headers": [("padding", b"x" * 3000)]},
            {"value": VALID_JSON, "key": b"k", "timestamp_ms": now - 3_600_000},
        ]
    )
    assert harness.run_to_end().learned == harness.count_learned() == 1
    keyless, oversized = harness.read_dead_letters()
    assert "is compacted" in keyless["cause"]
    assert "too large" in oversized["cause"]
    assert keyless["value"] == oversized["value"] == VALID_JSON
    assert harness.read_messages(harness.output_topic)[0].timestamp >= now


class Latin1String(str):
    def encode(self, *_):
        return super().encode("latin-1")


def test_invalid_utf8_header_name_rejects_only_its_record(harness):
    invalid_message = {"value": VALID_JSON, "headers": [(Latin1String("clé"), b"v")]}
    for _ in range(2):  # the second run resumes inside such a batch
        harness.send_messages([{"value": VALID_JSON}, invalid_message, {"value": VALID_JSON}])
        assert harness.run_to_end().learned == 2
    dead_letters = harness.read_dead_letters()
    assert [letter["offset"] for letter in dead_letters] == ["1", "4"]
    assert "header is not UTF-8" in dead_letters[0]["cause"]


def test_sigterm_interrupts_opening_many_partitions(harness):
    harness.topic = harness.create_topic(64)
    worker = harness.start_worker(group=harness.topic)
    wait_until(lambda: any(harness.state.glob("partition-*")))
    worker.terminate()
    assert wait_for_exit(worker) == 0
    assert len(list(harness.state.glob("partition-*"))) < 32


def test_reads_a_partition_added_during_the_run(harness):
    harness.send_sales(30)
    harness.start_worker(client={"metadata_max_age_ms": 200}, report_seconds=0.2)
    wait_until(lambda: harness.count_learned() == 30)
    harness.admin.create_partitions({harness.topic: 4})
    wait_until(lambda: len(harness.admin.describe_topics([harness.topic])[0]["partitions"]) == 4)
    harness.send_values(make_sales(10, first_id=30), partition=3)
    wait_until(lambda: harness.count_learned() == 40)


def test_producer_quota_applies_backpressure(dedicated_broker, tmp_path):
    # At this quota, the 10 MB of outputs take longer to deliver than a transaction may stay open.
    address = dedicated_broker.start("quota.producer.default=100000\nquota.window.num=2\n")
    with KafkaHarness(address, tmp_path) as harness:
        records = [record | {"padding": "x" * 2000} for record in make_sales(5000)]
        messages = [{"value": json.dumps(record).encode()} for record in records]
        harness.send_messages(messages, compression_type="gzip", batch_size=500_000)
        harness.start_worker(checkpoint_seconds=2)
        harness.wait_for_progress()
        harness.wait_for_progress()
        assert harness.count_learned() < 5000


def test_authorization_error_names_the_permission_without_retrying(
    dedicated_broker, tmp_path, caplog
):
    address = dedicated_broker.start(
        "authorizer.class.name=kafka.security.auth.SimpleAclAuthorizer\n"
        "allow.everyone.if.no.acl.found=true\n"
    )
    for parameter, allowed, missing in [
        ("topic", ACLOperation.WRITE, "Read"),
        ("output_topic", ACLOperation.READ, "Write"),
    ]:
        with KafkaHarness(address, tmp_path / parameter) as harness:
            harness.send_sales(30)
            topic = harness.make_parameters()[parameter]
            pattern = ResourcePattern(ResourceType.TOPIC, topic)
            acl = ACL("User:*", "*", allowed, ACLPermissionType.ALLOW, pattern)
            harness.admin.create_acls([acl])
            with pytest.raises(RunError, match=f"denies access.*{missing} on the topic '{topic}'"):
                harness.run_to_end()
    assert "retrying from the last checkpoint" not in caplog.text


def test_connects_with_sasl_over_tls_and_never_reveals_the_password(
    dedicated_broker, tmp_path, caplog
):
    password, keystore, certificate = "s3cret-pass", tmp_path / "key.p12", tmp_path / "key.pem"
    keytool = ["keytool", "-keystore", keystore, "-storepass", "changeit", "-alias", "broker"]
    identity = ["-keyalg", "RSA", "-dname", "CN=broker", "-ext", "san=ip:127.0.0.1,dns:localhost"]
    subprocess.run([*keytool, "-genkeypair", *identity], check=True)
    subprocess.run([*keytool, "-exportcert", "-rfc", "-file", certificate], check=True)
    address = dedicated_broker.start(
        f"""
listener.security.protocol.map=PLAINTEXT:SASL_SSL,CONTROLLER:PLAINTEXT
inter.broker.listener.name=PLAINTEXT
sasl.enabled.mechanisms=PLAIN
sasl.mechanism.inter.broker.protocol=PLAIN
listener.name.plaintext.plain.sasl.jaas.config=\
org.apache.kafka.common.security.plain.PlainLoginModule required \
username="me" password="{password}" user_me="{password}";
ssl.keystore.location={keystore}
ssl.keystore.password=changeit
ssl.truststore.location={keystore}
ssl.truststore.password=changeit
"""
    )
    client = {
        "security_protocol": "SASL_SSL",
        "ssl_cafile": str(certificate),
        "sasl_mechanism": "PLAIN",
        "sasl_plain_username": "me",
        "sasl_plain_password": password,
    }
    wrong_client = client | {"sasl_plain_password": password[:-1], "bootstrap_timeout_ms": 3000}
    with KafkaHarness(address, tmp_path, **client) as harness:
        harness.send_sales(30)
        with caplog.at_level(logging.DEBUG):
            harness.run_to_end()
            with pytest.raises(RunError, match="the password") as error_info:
                harness.run_to_end(client=wrong_client)
        harness.assert_exactly_once()
        stored_text = "".join(path.read_text("latin-1") for path in harness.state.iterdir())
        printed_text = caplog.text + str(error_info.value) + repr(harness.make_runner())
        assert password[:-1] not in stored_text + printed_text
