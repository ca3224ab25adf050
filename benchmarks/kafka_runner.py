"""Compares the exactly-once Kafka runner with kafka-python loops that give no guarantee."""

import itertools
import json
import os
import secrets
import tempfile
import time
import warnings

import records
import timing
import workloads
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition

import streamenc as se
from streamenc.kafka import Runner

FIELDS = [f"f{index}" for index in range(26)]
PARTITION_COUNT = 3
EVENTS_PER_LABEL = 10
# The runner's batching, so that the baselines are not limited by the client's slower defaults.
PRODUCER_CONFIG = frozendict(batch_size=2**18, linger_ms=50, metrics_enabled=False)
RESEND_LOOP = "a loop that only re-sends"


class BenchmarkTopics:
    """Topics of events, labels and outputs, which are deleted on exit.

    A `make_*_setup` method returns a setup for `timing`: a function that returns the timed one.
    """

    def __init__(self, broker, stream):
        self.broker, self.stream = broker, stream
        self.names = [f"bench-{secrets.token_hex(4)}" for _ in range(3)]
        self.input_topic, self.label_topic, self.output_topic = self.names

    def __enter__(self):
        topic_config = {"num_partitions": PARTITION_COUNT, "replication_factor": 1}
        with KafkaAdminClient(bootstrap_servers=self.broker) as admin:
            admin.create_topics(dict.fromkeys(self.names, topic_config), wait_for_metadata=True)
        with self.create_producer() as producer:
            for index, (x, y) in enumerate(self.stream):
                key, label = str(index).encode(), {"y": y, "t": index}  # the time is also the id
                producer.send(self.input_topic, json.dumps(x | label).encode(), key)
                if index % EVENTS_PER_LABEL == 0:
                    producer.send(self.label_topic, json.dumps(label).encode(), key)
        return self

    def __exit__(self, *_):
        with KafkaAdminClient(bootstrap_servers=self.broker) as admin:
            admin.delete_topics(self.names)

    def create_producer(self):
        return KafkaProducer(bootstrap_servers=self.broker, **PRODUCER_CONFIG)

    def make_runner(self, model, state, **parameters):
        topics = {"topic": self.input_topic, "output_topic": self.output_topic}
        return Runner(model, bootstrap=self.broker, state=state, target="y", **topics, **parameters)

    def make_loop_setup(self, make_encoder=None):
        """Time a loop that decodes and re-sends each record, optionally through a river encoder."""

        def run_loop():
            encoder = make_encoder and make_encoder()
            partitions = [
                TopicPartition(self.input_topic, index) for index in range(PARTITION_COUNT)
            ]
            consumer = KafkaConsumer(bootstrap_servers=self.broker, metrics_enabled=False)
            with consumer, self.create_producer() as producer:
                consumer.assign(partitions)
                consumer.seek_to_beginning()
                remaining_count = len(self.stream)
                while remaining_count:
                    for message in itertools.chain(*consumer.poll(1000, 2000).values()):
                        remaining_count -= 1
                        record = json.loads(message.value)
                        if encoder is not None:
                            x, y = record, record.pop("y")
                            record = encoder.transform_one(x) | {"y": y, "t": record["t"]}
                            encoder.learn_one(x, y)
                        producer.send(self.output_topic, json.dumps(record).encode(), message.key)

        return lambda: run_loop

    def make_runner_setup(self, encoder, in_time_order=True):
        """Time a runner, from connecting and loading the state to the last commit."""

        def set_up():
            state = tempfile.TemporaryDirectory()
            runner = self.make_runner(encoder, state.name)
            if not in_time_order:  # only this comparison needs it, so there is no parameter
                runner.time_field = None

            def run_to_end():
                with state:
                    assert runner.run(stop_at_end=True).learned == len(self.stream)

            return run_to_end

        return set_up

    def measure_joiner(self, pending_count):
        """Return the seconds per event, for the longest commit interval, and for a full save.

        One event times out for each that arrives, so `pending_count` events are always pending.
        """
        joiner = se.LabelJoiner(
            se.TargetEncoder(FIELDS), pending_count, max_pending=2 * pending_count
        )
        for index, (x, _) in zip(range(-pending_count, 0), itertools.cycle(self.stream)):
            joiner.serve(index, x, index)
        commit_times = {}  # the first report of each number of committed events
        with tempfile.TemporaryDirectory() as state:
            self.make_runner(
                joiner,
                state,
                label_topic=self.label_topic,
                id_field="t",
                time_field="t",
                report=lambda progress: commit_times.setdefault(progress.learned, time.monotonic()),
                report_seconds=0.25,
            ).run(stop_at_end=True)
            # The runner rarely saves the full joiner, so a short run may not include a save.
            save_seconds = timing.measure_seconds(lambda: lambda: joiner.save(f"{state}/joiner"))
        times = list(commit_times.values())
        max_interval = max(later - earlier for earlier, later in itertools.pairwise(times))
        return (times[-1] - times[0]) / len(self.stream), max_interval, save_seconds


def make_large_encoder(category_count):
    encoder = se.TargetEncoder(FIELDS)
    for index in range(category_count // len(FIELDS) + 1):
        encoder.learn_one(dict.fromkeys(FIELDS, f"earlier{index}"), index % 2)
    return encoder


def run_benchmarks(
    data_directory,
    row_count=200_000,
    category_count=1_000_000,
    pending_count=1_000_000,
    round_count=2,
):
    """Kafka, on the broker at STREAMENC_KAFKA."""
    broker = os.environ.get("STREAMENC_KAFKA")
    if not broker:
        return
    warnings.simplefilter("ignore", se.StreamWarning)
    stream = workloads.make_synthetic_stream(row_count, len(FIELDS), 1000)
    with BenchmarkTopics(broker, stream) as topics:
        decaying_encoder = se.TargetEncoder(FIELDS, half_life=row_count, time="t")
        in_time_order = topics.make_runner_setup(decaying_encoder)
        in_fetch_order = topics.make_runner_setup(decaying_encoder, in_time_order=False)
        small_state = topics.make_runner_setup(se.TargetEncoder(FIELDS))
        large_state = topics.make_runner_setup(make_large_encoder(category_count))
        resend_loop = topics.make_loop_setup()
        river_loop = topics.make_loop_setup(lambda: records.make_target_aggs(FIELDS))
        for workload, setup, peer_setups in [
            ("in time order", in_time_order, {"the order of arrival": in_fetch_order}),
            ("26 fields", small_state, {RESEND_LOOP: resend_loop}),
            ("26 fields", small_state, {"that loop with TargetAgg": river_loop}),
            (f"{category_count:,} categories", large_state, {"a new state": small_state}),
        ]:
            yield timing.compare_timings(
                f"Kafka, {workload}",
                setup,
                peer_setups,
                item_count=row_count,
                round_count=round_count,
            )
        event_seconds, max_interval, save_seconds = topics.measure_joiner(pending_count)
        loop_seconds = timing.measure_seconds(resend_loop) / row_count
        workload = f"Kafka, {pending_count:,} pending events"
        yield timing.Result(workload, RESEND_LOOP, event_seconds * 1e6, loop_seconds * 1e6, "µs")
        for name, seconds in ("output latency", max_interval), ("a full save", save_seconds):
            yield timing.Result(f"{workload}: {name}", "the goal", seconds * 1e3, 3000, "ms")


if __name__ == "__main__":
    timing.run_suite(run_benchmarks)
