"""Sends outputs and dead letters in transactions."""

import contextlib
import time

from kafka import KafkaProducer, OffsetAndMetadata
from kafka.errors import KafkaError
from kafka.partitioner import murmur2

from streamenc.core.errors import InputError
from streamenc.kafka.client_internals import force_close_producer
from streamenc.kafka.cluster import Cluster, TopicLimits
from streamenc.kafka.errors import RetriableError
from streamenc.kafka.types import Headers, Message, PartitionId

# Upper bounds on the bytes that Kafka adds to a record's key and value, and to each header.
_RECORD_OVERHEAD = 128
_HEADER_OVERHEAD = 10


def _count_header_bytes(headers: Headers) -> int:
    return sum(len(name.encode()) + len(value or b"") + _HEADER_OVERHEAD for name, value in headers)


class TransactionalProducer:
    """A producer that begins a transaction on the first send after each commit.

    Creating one fences the previous producer with its `transactional_id`, and ends that producer's
    open transaction.
    """

    def __init__(
        self, cluster: Cluster, transactional_id: str, topic_limits: dict[str, TopicLimits]
    ) -> None:
        self._cluster = cluster
        self._topic_limits = topic_limits
        self._partition_counts: dict[str, int] = {}
        self._delivery_errors: list[Exception] = []
        self._in_transaction = False
        self._has_custom_partitioner = cluster.client_config.has_custom_partitioner
        max_sizes = [limits.max_bytes for limits in topic_limits.values()]
        batch_size = min([cluster.client_config.get_number("batch_size"), *max_sizes])
        self._producer = cluster.create_client(
            KafkaProducer, transactional_id=transactional_id, batch_size=batch_size
        )
        try:
            cluster.call_with_timeout(self._producer.init_transactions)
        except BaseException:
            self.close()
            raise

    def _fetch_partition_counts(self) -> dict[str, int]:
        return {topic: len(self._producer.partitions_for(topic)) for topic in self._topic_limits}

    def _begin_transaction(self) -> None:
        self._partition_counts = self._cluster.call_with_timeout(self._fetch_partition_counts)
        self._producer.begin_transaction()
        self._in_transaction = True

    def get_max_value_bytes(self, topic: str, source: Message) -> int:
        """Return the size limit for the value of an output with the key and headers of `source`."""
        limits = self._topic_limits[topic]
        if source.key is None and limits.is_compacted:
            raise InputError(f"no key: output_topic {topic!r} is compacted, and requires one")
        max_bytes = limits.max_bytes - _RECORD_OVERHEAD - len(source.key or b"")
        return max_bytes - _count_header_bytes(source.headers) if source.headers else max_bytes

    def send_message(
        self, topic: str, source: Message, key: bytes | None, value: bytes, headers: Headers
    ) -> int:
        """Send a message with the timestamp of `source`, and return its approximate size."""
        if not self._in_transaction:
            self._begin_transaction()
        size = _RECORD_OVERHEAD + len(value) + len(key or b"")
        if headers:
            size += _count_header_bytes(headers)
            # The client cannot send a null header value.
            headers = [(name, header_value or b"") for name, header_value in headers]
        limits, skew_ms = self._topic_limits[topic], source.timestamp - time.time() * 1000
        is_accepted = -limits.max_timestamp_before_ms < skew_ms < limits.max_timestamp_after_ms
        timestamp = source.timestamp if is_accepted and source.timestamp >= 0 else None
        if key is None:  # following the input partition preserves the order
            partition = source.partition % self._partition_counts[topic]
        elif self._has_custom_partitioner:
            partition = None
        else:  # equals the default partitioner, which lists all partitions for every record
            partition = (murmur2(key) & 0x7FFFFFFF) % self._partition_counts[topic]
        future = self._producer.send(topic, value, key, headers, partition, timestamp)
        future.add_errback(self._delivery_errors.append)
        return size

    def send_dead_letter(self, topic: str, message: Message, cause: str) -> int:
        """Send `message` with diagnostic headers, truncated if necessary, and return its size."""
        key, value, limits = message.key, message.value or b"", self._topic_limits[topic]
        diagnostics = {
            "streamenc.topic": message.topic,
            "streamenc.partition": message.partition,
            "streamenc.offset": message.offset,
            "streamenc.size": len(value),
            "streamenc.cause": cause,
        }
        headers: Headers = [(name, str(item).encode()) for name, item in diagnostics.items()]
        original_headers = [header for header in message.headers if header[0] not in diagnostics]
        capacity = limits.max_bytes - _RECORD_OVERHEAD
        if _count_header_bytes(original_headers + headers) <= capacity:
            headers = original_headers + headers
        if key is None and limits.is_compacted:
            key = f"{message.topic}/{message.partition}/{message.offset}".encode()
        capacity = max(capacity - _count_header_bytes(headers), 0)
        key = key and key[:capacity]
        return self.send_message(topic, message, key, value[: capacity - len(key or b"")], headers)

    def flush(self) -> None:
        """Wait until all sent messages are delivered, and raise the first delivery error."""
        if self._in_transaction:
            self._cluster.call_with_timeout(self._producer.flush)
        if self._delivery_errors:  # the client would commit the transaction without that message
            raise self._delivery_errors[0]

    def commit_offsets(
        self, group_id: str, offsets: dict[PartitionId, int], checkpoint_name: str
    ) -> None:
        """Commit the transaction, with the input `offsets` and `checkpoint_name` as metadata."""
        annotated_offsets = {
            partition: OffsetAndMetadata(offset, checkpoint_name, -1)
            for partition, offset in offsets.items()
        }
        self.flush()
        if not self._in_transaction:
            self._begin_transaction()
        self._cluster.call_with_timeout(
            lambda: self._producer.send_offsets_to_transaction(annotated_offsets, group_id)
        )
        self._in_transaction = False
        self._cluster.call_with_timeout(self._producer.commit_transaction)

    def close(self) -> None:
        # Best effort: an open transaction blocks `read_committed` consumers until it times out.
        if self._in_transaction:
            with contextlib.suppress(KafkaError, RetriableError):
                self._cluster.call_with_timeout(self._producer.abort_transaction, seconds=2)
        force_close_producer(self._producer)
