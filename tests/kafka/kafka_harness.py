"""Topics on a real broker, runners on them, and the offline results that they must equal."""

import contextlib
import json
import random
import secrets
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka_processes import FORK_CONTEXT, TIMEOUT_SECONDS, run_cli, run_worker, wait_for_exit

import streamenc as se
from streamenc.kafka import Runner, load_state

EPOCH = 1_700_000_000
PARTITION_COUNT = 3
# The largest `checkpoint_seconds`, for tests in which no periodic checkpoint may occur.
MAX_CHECKPOINT_SECONDS = 20


def make_encoder():
    return se.TargetEncoder(["shop", "city"])


def make_sales(count, first_id=0):
    rng = random.Random(first_id)
    return [
        {
            "id": record_id,
            "shop": f"s{int(rng.paretovariate(0.7))}",
            "city": rng.choice("ABCDE"),
            "sold": int(rng.random() < 0.3),
        }
        for record_id in range(first_id, first_id + count)
    ]


def encode_offline(model, records):
    """Train `model` in a plain loop, and return the outputs that a runner must produce."""
    return [
        {"id": record["id"], "sold": record["sold"]}
        | model.learn_transform_one(record, record["sold"])
        for record in records
    ]


def get_summary(model):
    return {(row["field"], row["category"]): row for row in model.summary()}


def assert_summaries_close(actual_model, expected_model):
    expected = {key: pytest.approx(row) for key, row in get_summary(expected_model).items()}
    assert get_summary(actual_model) == expected


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline, f"the condition was false for {TIMEOUT_SECONDS} seconds"
        time.sleep(0.05)


@contextlib.contextmanager
def run_in_thread(runner):
    """Run `runner` until the block exits. Yield the future of its `Progress`."""
    with ThreadPoolExecutor(1) as pool:
        try:
            yield pool.submit(runner.run)
        finally:
            runner.stop()


def wait_for_delivery(producer, futures):
    producer.flush(TIMEOUT_SECONDS)
    for future in futures:
        future.get(TIMEOUT_SECONDS)


def _make_topic_name():
    return f"test-{secrets.token_hex(6)}"


class KafkaHarness(contextlib.ExitStack):
    """An input topic, an output topic, a dead-letter topic and a state directory.

    The topic names are random, so that concurrent tests can share a broker. The output topic has
    one partition, so it shows the order in which the records were learned.
    """

    def __init__(self, broker, directory, **client):
        super().__init__()
        self.broker = broker
        self.directory = directory
        # On a busy machine, a broker opens its port long before it responds.
        self.client = {"bootstrap_timeout_ms": 1000 * TIMEOUT_SECONDS} | client
        self.connection = {"bootstrap_servers": broker, **self.client}
        self.state = directory / "state"
        self.sent_records = []
        self.admin = self.enter_context(KafkaAdminClient(**self.connection))
        topics = [_make_topic_name() for _ in range(3)]
        self.topic, self.output_topic, self.dead_letter_topic = topics
        self._create_topics(dict.fromkeys(topics, 1) | {self.topic: PARTITION_COUNT}, {})

    # Input

    def create_topic(self, partition_count=1, name=None, **configs):
        """Return a new topic's name. In `configs`, underscores stand for the dots of Kafka."""
        name = name or _make_topic_name()
        configs = {key.replace("_", "."): str(value) for key, value in configs.items()}
        self._create_topics({name: partition_count}, configs)
        return name

    def _create_topics(self, partition_counts, configs):
        # Old timestamps, which outputs inherit, would otherwise expire in the middle of a test.
        configs = {"retention.ms": "-1"} | configs
        specs = {
            name: {"num_partitions": count, "replication_factor": 1, "configs": configs}
            for name, count in partition_counts.items()
        }
        self.admin.create_topics(specs)
        self.admin.wait_for_topics(specs, 1000 * TIMEOUT_SECONDS)

    def create_producer(self, **config):
        return KafkaProducer(**self.connection, linger_ms=200, max_request_size=2**23, **config)

    def send_values(self, values, partition=None, topic=None):
        """Send each dict as JSON, keyed and partitioned by its id, and other values unchanged."""
        with self.create_producer() as producer:
            self._send_values(producer, values, partition, topic or self.topic)

    def _send_values(self, producer, values, partition, topic):
        futures = []
        for value in values:
            key, number = b"raw", 0
            if isinstance(value, dict):
                self.sent_records.append(value)
                key, number = str(value["id"]).encode(), value["id"] % PARTITION_COUNT
                value = json.dumps(value).encode()
            number = number if partition is None else partition
            futures.append(producer.send(topic, value, key, partition=number))
        wait_for_delivery(producer, futures)

    def send_messages(self, messages, **config):
        """Send each dict of `KafkaProducer.send` arguments, by default to input partition 0."""
        defaults = {"topic": self.topic, "partition": 0}
        with self.create_producer(**config) as producer:
            futures = [producer.send(**defaults | message) for message in messages]
            wait_for_delivery(producer, futures)

    def send_sales(self, count):
        self.send_values(make_sales(count, len(self.sent_records)))

    @contextlib.contextmanager
    def stream_sales(self):
        """Send records continuously until the block exits."""
        stop_event = threading.Event()

        def send_batches():
            with self.create_producer() as producer:
                while not stop_event.wait(0.05):
                    records = make_sales(30, len(self.sent_records))
                    self._send_values(producer, records, None, self.topic)

        with ThreadPoolExecutor(1) as pool:
            future = pool.submit(send_batches)
            try:
                yield
            finally:
                stop_event.set()
        future.result()

    # Runners

    def make_parameters(self, **overrides):
        return {
            "bootstrap": self.broker,
            "topic": self.topic,
            "output_topic": self.output_topic,
            "dead_letter_topic": self.dead_letter_topic,
            "state": self.state,
            "target": "sold",
            "checkpoint_seconds": 0.1,
            **overrides,
            "client": self.client | overrides.get("client", {}),
        }

    def make_runner(self, model=None, **overrides):
        model = make_encoder() if model is None else model
        return Runner(model, **self.make_parameters(**overrides))

    def run_to_end(self, model=None, **overrides):
        return self.make_runner(model, **overrides).run(stop_at_end=True)

    def start_worker(self, model=None, stop_at_end=False, inject_fault=None, **overrides):
        """Start a runner in a child process, which first calls `inject_fault`."""
        model = make_encoder() if model is None else model
        parameters = self.make_parameters(**overrides)
        return self._fork_process(run_worker, model, parameters, stop_at_end, inject_fault)

    def _fork_process(self, function, *arguments):
        process = FORK_CONTEXT.Process(target=function, args=arguments)
        process.start()
        self.callback(process.join)
        self.callback(process.kill)
        return process

    def make_kafka_command(self, *flags):
        """Return the arguments of `streamenc kafka` for the input topic and the state directory."""
        location_flags = "--bootstrap", self.broker, "--topic", self.topic, "--state", self.state
        return ["kafka", *location_flags, *flags]

    def run_command(self, arguments, exit_code=0):
        """Run `streamenc` in a child process, check its exit code, and return what it printed."""
        output_path = self.directory / "command-output"
        actual_code = wait_for_exit(self._fork_process(run_cli, arguments, output_path))
        output = output_path.read_text()
        assert actual_code == exit_code, output
        assert "Traceback" not in output
        return output

    def start_python(self, *arguments, **options):
        """Start a new interpreter, with stdout and stderr on one pipe."""
        process = subprocess.Popen(
            [sys.executable, *arguments],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            **options,
        )
        self.enter_context(process)
        self.callback(process.kill)
        return process

    # Results

    def fetch_end_offset(self, topic, partition=0):
        """Return the end offset of a partition, including open transactions."""
        topic_partition = TopicPartition(topic, partition)
        with KafkaConsumer(**self.connection) as consumer:
            return consumer.end_offsets([topic_partition])[topic_partition]

    def read_messages(self, topic, partition=0):
        """Wait until no transaction is open, and return the committed messages."""
        topic_partition = TopicPartition(topic, partition)
        end_offset = self.fetch_end_offset(topic, partition)
        config = {"isolation_level": "read_committed", "auto_offset_reset": "none"}
        with KafkaConsumer(**self.connection, **config, fetch_max_wait_ms=20) as consumer:
            consumer.assign([topic_partition])
            consumer.seek(topic_partition, 0)
            messages, deadline = [], time.monotonic() + TIMEOUT_SECONDS
            while consumer.position(topic_partition) < end_offset:
                assert time.monotonic() < deadline, f"a transaction on {topic} was left open"
                messages += consumer.poll(50, 10_000).get(topic_partition, [])
        return messages

    def read_outputs(self):
        return [json.loads(message.value) for message in self.read_messages(self.output_topic)]

    def read_dead_letters(self):
        return [
            {name.removeprefix("streamenc."): value.decode() for name, value in message.headers}
            | {"key": message.key, "value": message.value}
            for message in self.read_messages(self.dead_letter_topic)
        ]

    def count_learned(self):
        """Return the number of records in the committed state."""
        try:
            summary = load_state(self.state).summary()
        except FileNotFoundError, se.StateError:
            return 0
        return sum(row["count"] for row in summary if row["field"] == "city")

    def wait_for_progress(self):
        initial_count = self.count_learned()
        wait_until(lambda: self.count_learned() > initial_count)

    def match_inputs(self, outputs):
        """Return each output's input. Assert that each occurs once, in its partition's order."""

        def group_by_partition(ids):
            return sorted(ids, key=lambda record_id: record_id % PARTITION_COUNT)

        ids = [output["id"] for output in outputs]
        assert group_by_partition(ids) == group_by_partition(range(len(self.sent_records)))
        return [self.sent_records[record_id] for record_id in ids]

    def assert_exactly_once(self, per_partition=False):
        """Assert that the outputs and the state equal those of `make_encoder()` run offline."""
        outputs = self.read_outputs()
        records = self.match_inputs(outputs)
        offline_encoder = make_encoder()
        expected = encode_offline(offline_encoder, records)
        if per_partition:
            encoders = [make_encoder() for _ in range(PARTITION_COUNT)]
            expected = [
                encode_offline(encoders[record["id"] % PARTITION_COUNT], [record])[0]
                for record in records
            ]
        assert outputs == expected
        assert_summaries_close(load_state(self.state), offline_encoder)
