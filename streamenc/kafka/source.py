"""Reads the input topics from explicit positions, and detects positions that became invalid."""

import dataclasses
import math
import time
import zlib
from collections.abc import Collection, Iterable, Iterator

from kafka import KafkaConsumer, TopicPartition

from streamenc.kafka.client_internals import allow_invalid_header_names
from streamenc.kafka.cluster import Cluster
from streamenc.kafka.config import RunnerConfig
from streamenc.kafka.decoder import MessageDecoder
from streamenc.kafka.errors import BrokerUnavailableError, RunError
from streamenc.kafka.merging import (
    DecodedMessage,
    PartitionBuffer,
    iter_by_event_time,
    iter_in_fetch_order,
)
from streamenc.kafka.models import get_latest_time
from streamenc.kafka.progress import log
from streamenc.kafka.types import Message, PartitionId, Position, StartPosition

_POLL_TIMEOUT_MS = 100
_POSITION_TIMEOUT_MS = 5000
# A partition is fetched only when its buffer is empty, so this also bounds the buffer.
_MAX_POLL_RECORDS = 2000


class MessageSource:
    """A consumer of the input topics. It joins no group, so no rebalance can move its positions."""

    def __init__(self, cluster: Cluster, config: RunnerConfig) -> None:
        self.buffers: dict[PartitionId, PartitionBuffer] = {}
        self._cluster = cluster
        self._config = config
        self._decode_message = MessageDecoder(config).decode_message
        self._consumer = cluster.create_client(KafkaConsumer)

    def close(self) -> None:
        self._consumer.close(timeout_ms=1000)

    # Partitions and offsets

    def fetch_partitions(self) -> frozenset[PartitionId]:
        """Return all partitions of the input topics."""
        return frozenset(
            TopicPartition(topic, number)
            for topic in self._config.input_topics
            for number in self._fetch_partition_numbers(topic)
        )

    def _fetch_partition_numbers(self, topic: str) -> frozenset[int]:
        numbers = self._cluster.call_with_timeout(
            lambda: self._consumer.partitions_for_topic(topic)
        )
        if not numbers:
            raise BrokerUnavailableError(f"the topic {topic!r} currently has no partitions")
        return frozenset(numbers)

    def fetch_start_offsets(self, partitions: Iterable[PartitionId]) -> dict[PartitionId, int]:
        fetch_offsets = self._consumer.beginning_offsets
        return dict(self._cluster.call_with_timeout(lambda: fetch_offsets([*partitions])))

    def fetch_end_offsets(self, partitions: Iterable[PartitionId]) -> dict[PartitionId, int]:
        fetch_offsets = self._consumer.end_offsets
        return dict(self._cluster.call_with_timeout(lambda: fetch_offsets([*partitions])))

    def resolve_start(self) -> StartPosition:
        """Resolve the `start` parameter against the current offsets of the topics."""
        config, end_offsets = self._config, self.fetch_end_offsets(self.fetch_partitions())
        min_time, is_latest = config.start_time, config.start == "latest"
        if config.joiner is not None and (latest_time := config.joiner.latest_time) is not None:
            # The joiner has the labels up to its last event, and needs all later ones.
            start_offsets = {
                partition: offset
                for partition, offset in end_offsets.items()
                if is_latest and partition[0] == config.topic
            }
            min_time = latest_time if min_time is None else max(min_time, latest_time)
            min_label_time = math.nextafter(latest_time, math.inf)
            return StartPosition(start_offsets, end_offsets, min_time, min_label_time)
        if min_time is None:
            return StartPosition(end_offsets if is_latest else {})
        if config.time_field is not None:  # Kafka cannot seek by a field, so the topic is scanned
            if min_time == get_latest_time(config.model):  # that instant is already learned
                min_time = math.nextafter(min_time, math.inf)
            return StartPosition({}, end_offsets, min_time)
        timestamps = dict.fromkeys(end_offsets, max(min_time, 0) * 1000)
        matches = self._cluster.call_with_timeout(
            lambda: self._consumer.offsets_for_times(timestamps)
        )
        start_offsets = {
            partition: matches[partition].offset if matches[partition] else end_offset
            for partition, end_offset in end_offsets.items()
        }
        return StartPosition(start_offsets, end_offsets, min_time)

    def validate_positions(
        self, positions: dict[PartitionId, Position]
    ) -> dict[PartitionId, Position]:
        """Check that the topics continue from `positions`, and return the positions to read from.

        This moves the consumer, so call `assign_positions` afterwards.
        """
        start_offsets = self.fetch_start_offsets(positions)
        end_offsets = self.fetch_end_offsets(positions)
        retained_positions = {}
        for partition, position in positions.items():
            if position.offset > end_offsets[partition]:
                raise _make_mismatch_error(partition, f"ends before offset {position.offset:,}")
            if position.last_offset >= start_offsets[partition]:
                retained_positions[partition] = position
        self._verify_fingerprints(retained_positions)
        return {
            partition: self._skip_deleted_offsets(partition, position, start_offsets[partition])
            for partition, position in positions.items()
        }

    def _skip_deleted_offsets(
        self, partition: PartitionId, position: Position, start_offset: int
    ) -> Position:
        if position.offset >= start_offset:
            return position
        topic, number = partition
        description = (
            f"offsets {position.offset:,} to {start_offset - 1:,} of {topic!r} partition {number} "
            "were deleted, by retention or manually, before they were read"
        )
        if not self._config.skip_lost:
            raise RunError(f"{description}. To skip them, run once with --skip-lost or skip_lost")
        log.warning("%s; skipping them", description)
        return dataclasses.replace(position, offset=start_offset)

    def _verify_fingerprints(self, positions: dict[PartitionId, Position]) -> None:
        """Reread each last consumed message, to detect a recreated topic or another cluster."""
        self._seek_offsets(
            {partition: position.last_offset for partition, position in positions.items()}
        )
        deadline = time.monotonic() + self._cluster.request_timeout_seconds
        while positions:
            if time.monotonic() > deadline or self._cluster.stop_event.is_set():
                raise BrokerUnavailableError(f"reading the topic {min(positions)[0]!r} timed out")
            for partition, [message] in self._poll_messages(positions, 1).items():
                expected = positions[partition]
                # Compaction can delete the message, but cannot replace it with another.
                is_consumed = message.offset < expected.offset
                if is_consumed and _make_position(message, expected.offset) != expected:
                    raise _make_mismatch_error(partition, "has other records than before")
            positions = {
                partition: position
                for partition, position in positions.items()
                if self._get_fetch_offset(partition) <= position.last_offset
            }

    # Messages

    def assign_positions(self, positions: dict[PartitionId, Position]) -> None:
        """Discard the buffers, and read only these partitions from these positions."""
        offsets = {partition: position.offset for partition, position in positions.items()}
        self.buffers = {
            partition: PartitionBuffer(offsets[partition], self._decode_message)
            for partition in sorted(offsets)
        }
        self._seek_offsets(offsets)

    def advance_position(self, partition: PartitionId, position: Position) -> Position:
        """Return `position`, moved past the messages that were consumed from `partition`."""
        if not (buffer := self.buffers.get(partition)):
            return position
        if buffer.last_consumed:
            return _make_position(buffer.last_consumed, buffer.next_offset)
        return dataclasses.replace(position, offset=buffer.next_offset)

    def iter_messages(self, start: StartPosition) -> Iterator[DecodedMessage]:
        """Fetch if necessary, and iterate over the next messages. Unconsumed ones stay buffered."""
        buffers = list(self.buffers.values())
        if self._config.time_field is None and not self._config.label_topic:
            if not any(buffer.fetched for buffer in buffers):
                self._fill_buffers(self.buffers)
            messages = iter_in_fetch_order(buffers)
        else:
            self._fetch_for_merge()
            messages = iter_by_event_time(buffers)
        if all(
            buffer.next_offset >= start.end_offsets.get(partition, 0)
            for partition, buffer in self.buffers.items()
        ):
            return messages
        return (decoded for decoded in messages if not self._is_before_start(decoded, start))

    def _is_before_start(self, decoded: DecodedMessage, start: StartPosition) -> bool:
        message = decoded.message
        if message.offset >= start.end_offsets.get((message.topic, message.partition), 0):
            return False
        event_time, joiner = decoded.effective_time, self._config.joiner
        if message.topic == self._config.label_topic:
            min_time = start.min_time if start.min_label_time is None else start.min_label_time
            return event_time < min_time
        if joiner is not None and decoded.record and event_time == start.min_time:
            # A history may include only some of the events of its last instant.
            return joiner.may_have_served(decoded.record[self._config.id_field])
        return event_time < start.min_time

    def _fetch_for_merge(self) -> None:
        """Fetch in passes. Each merges only up to the end offsets at the time it starts."""
        buffers = self.buffers.values()
        if all(buffer.next_offset >= buffer.end_offset for buffer in buffers):
            if all(buffer.fetch_offset <= buffer.end_offset for buffer in buffers):
                self._fill_buffers(self.buffers)
            if any(buffer.fetch_offset > buffer.end_offset for buffer in buffers):
                for partition, end_offset in self.fetch_end_offsets(self.buffers).items():
                    self.buffers[partition].end_offset = end_offset
        elif empty_partitions := [
            partition
            for partition, buffer in self.buffers.items()
            if not buffer.fetched and buffer.fetch_offset < buffer.end_offset
        ]:
            self._fill_buffers(empty_partitions)

    def _fill_buffers(self, partitions: Collection[PartitionId]) -> None:
        batches = self._poll_messages(partitions, _MAX_POLL_RECORDS)
        for partition in batches or partitions:
            self.buffers[partition].fetched += batches.get(partition, ())
            self.buffers[partition].fetch_offset = self._get_fetch_offset(partition)

    def _seek_offsets(self, offsets: dict[PartitionId, int]) -> None:
        if offsets:
            self._consumer.assign(list(offsets))
        for partition, offset in offsets.items():
            self._consumer.seek(partition, offset)

    def _poll_messages(
        self, partitions: Collection[PartitionId], max_records: int
    ) -> dict[PartitionId, list[Message]]:
        consumer = self._consumer
        consumer.pause(*consumer.assignment().difference(partitions))
        consumer.resume(*partitions)
        with allow_invalid_header_names():
            # After a pause, the client's first poll ignores its buffered messages, and would block.
            batches = consumer.poll(0, max_records) or consumer.poll(_POLL_TIMEOUT_MS, max_records)
        return dict(batches)

    def _get_fetch_offset(self, partition: PartitionId) -> int:
        """Return the next offset to fetch, which also skips transaction markers."""
        return int(self._consumer.position(partition, _POSITION_TIMEOUT_MS))


def _make_position(last_message: Message, next_offset: int) -> Position:
    fingerprint = zlib.crc32(last_message.value or b"", last_message.timestamp & 0xFFFFFFFF)
    return Position(next_offset, last_message.offset, fingerprint)


def _make_mismatch_error(partition: PartitionId, symptom: str) -> RunError:
    topic, number = partition
    return RunError(
        f"partition {number} of {topic!r} {symptom}, so this state was created from "
        "another topic of that name, or the broker has lost data. Use a new state directory"
    )
