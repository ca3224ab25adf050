import os

import pytest
from kafka_harness import KafkaHarness
from kafka_processes import DedicatedBroker, is_broker_installed

IS_BROKER_REQUIRED = os.environ.get("STREAMENC_KAFKA_REQUIRED") == "1"


@pytest.fixture(scope="session")
def broker():
    """The address of the broker that all tests share, including those of other xdist workers."""
    if address := os.environ.get("STREAMENC_KAFKA"):
        return address
    reason = "no Kafka broker: set STREAMENC_KAFKA=HOST:PORT, or use `scripts/kafka-broker run`"
    if IS_BROKER_REQUIRED:
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


@pytest.fixture
def harness(broker, tmp_path):
    with KafkaHarness(broker, tmp_path) as harness:
        yield harness


@pytest.fixture
def dedicated_broker(broker, tmp_path):
    """A broker to restart or configure. It is skipped whenever the shared broker is."""
    if not is_broker_installed() and not IS_BROKER_REQUIRED:
        pytest.skip("this test starts a broker: run `scripts/kafka-broker install` first")
    dedicated_broker = DedicatedBroker(tmp_path / "broker")
    yield dedicated_broker
    dedicated_broker.kill()
