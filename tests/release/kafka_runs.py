"""The Kafka runs whose state directories are fixtures: their settings and their input records."""

import dataclasses
import json
from collections.abc import Callable

from release.probes import drain_joiner, get_joiner_status, probe_estimator
from release.synthetic_data import CONTINUATION_COUNT, LABEL_DELAY, get_label_time, make_rows
from river import linear_model

import streamenc as se
from streamenc.kafka import load_model, load_state

CONSUMED_COUNT = 450
TOTAL_COUNT = CONSUMED_COUNT + CONTINUATION_COUNT
FIELDS = ["shop", "city"]


@dataclasses.dataclass(frozen=True)
class KafkaRun:
    """A state directory stores the names of its topics and group, so `topic` is fixed."""

    topic: str
    make_model: Callable
    partition_count: int = 1
    is_group: bool = False
    has_label_topic: bool = False

    @property
    def label_topic(self):
        return f"{self.topic}-labels"

    @property
    def topics(self):
        return [self.topic, self.label_topic] if self.has_label_topic else [self.topic]

    def create_topics(self, harness):
        for topic in self.topics:
            harness.create_topic(self.partition_count, topic)

    def delete_topics(self, harness):
        """Delete the topics and their committed offsets, which would conflict with a rerun."""
        harness.admin.delete_topics(self.topics)

    def iter_messages(self, start, stop):
        """Yield the topic and the value of each message."""
        for row in make_rows(start, stop):
            if self.has_label_topic:
                del row["sold"]
            yield self.topic, row
        if self.has_label_topic:
            for row in make_rows(max(start - LABEL_DELAY, 0), stop - LABEL_DELAY):
                if row["sold"]:
                    label = {"id": row["id"], "sold": 1, "t": get_label_time(row["id"])}
                    yield self.label_topic, label

    def send_records(self, harness, start, stop):
        """A state directory checks the value and timestamp of each partition's last record."""
        harness.send_messages(
            {
                "topic": topic,
                "value": json.dumps(value).encode(),
                "partition": value["id"] % self.partition_count,
                "timestamp_ms": 1000 * value["t"],
            }
            for topic, value in self.iter_messages(start, stop)
        )

    def consume_records(self, harness):
        """Run to the end of the input, and return all records of the output topic, by id."""
        settings = {"topic": self.topic, "group": self.topic if self.is_group else None}
        if self.has_label_topic:
            settings |= {"label_topic": self.label_topic, "id_field": "id", "time_field": "t"}
        harness.run_to_end(self.make_model(), **settings)
        return {output["id"]: output for output in harness.read_outputs()}

    def probe_directory(self, directory, index):
        state = probe_estimator(load_state(directory), index, is_single=not self.is_group)
        model = load_model(directory)
        if isinstance(model, se.LabelJoiner):
            outputs = {"status": get_joiner_status(model)} | probe_estimator(model.encoder, index)
            return {"state": state, "model": outputs | drain_joiner(model)}
        return {"state": state, "model": probe_estimator(model, index)}


def make_river_pipeline():
    return se.WoEEncoder(FIELDS) | linear_model.LogisticRegression()


def make_linear_pipeline():
    return se.TableEncoder([*FIELDS, "size"], bits=8) | se.LinearClassifier(10)


def make_decaying_union():
    return se.CountEncoder("size") + se.TargetEncoder(FIELDS, half_life=3600, time="t")


def make_windowed_union():
    aggregates = se.AggregateEncoder(
        "city", on="limit", stats=["mean", "max", "distinct"], window="1d", time="t"
    )
    return make_decaying_union() + aggregates


def make_eager_joiner():
    return se.LabelJoiner(make_decaying_union(), "1d", eager=True)


def make_river_joiner():
    return se.LabelJoiner(make_river_pipeline(), "1d")


KAFKA_RUNS = {
    "v0_1/kafka-single": KafkaRun("test-release-single", make_river_pipeline),
    "v0_1/kafka-group": KafkaRun("test-release-group", make_decaying_union, 3, is_group=True),
    "v0_2/kafka-river-model": KafkaRun("test-release-0-2-river-model", make_river_pipeline),
    "v0_2/kafka-linear-model": KafkaRun("test-release-0-2-linear-model", make_linear_pipeline),
    "v0_2/kafka-group": KafkaRun("test-release-0-2-group", make_windowed_union, 3, is_group=True),
    "v0_2/kafka-journal": KafkaRun(
        "test-release-0-2-journal", make_eager_joiner, 2, has_label_topic=True
    ),
    "v0_2/kafka-journal-river-model": KafkaRun(
        "test-release-0-2-journal-river-model", make_river_joiner, has_label_topic=True
    ),
}
