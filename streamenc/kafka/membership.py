"""Finds out which partitions the consumer group assigns to this worker."""

import threading
from collections.abc import Collection

from kafka import ConsumerRebalanceListener, KafkaConsumer, TopicPartition

from streamenc.kafka.cluster import Cluster

# Shorter polls make the client rebalance endlessly.
_POLL_TIMEOUT_MS = 1000


class GroupMembership(ConsumerRebalanceListener):  # type: ignore[misc]  # the base is untyped
    """A member of a consumer group that keeps all its partitions paused.

    Its assignment is advisory, and may be stale. Only producer fencing prevents two workers from
    committing to the same partition.
    """

    def __init__(self, cluster: Cluster, topic: str, group_id: str) -> None:
        self._partition_numbers: frozenset[int] = frozenset()
        self._error: Exception | None = None
        self._poll_requested = threading.Event()
        self._is_closing = False
        self._consumer = cluster.create_client(KafkaConsumer, group_id=group_id)
        self._consumer.subscribe([topic], listener=self)
        self._thread = threading.Thread(target=self._run_poll_loop, daemon=True)
        self._thread.start()

    def poll_assignment(self) -> frozenset[int]:
        """Request a background poll, and return the partition numbers that are assigned now."""
        if self._error:
            raise self._error
        self._poll_requested.set()
        return self._partition_numbers

    def close(self) -> None:
        self._is_closing = True
        self._poll_requested.set()
        self._thread.join(timeout=5)

    def _run_poll_loop(self) -> None:
        try:
            # Polling only on request lets the group evict a worker whose main loop is blocked.
            while not self._is_closing and self._poll_requested.wait():
                self._poll_requested.clear()
                self._consumer.poll(_POLL_TIMEOUT_MS)
        except Exception as error:
            self._error = error
        finally:
            self._consumer.close(timeout_ms=2000)

    def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        self._consumer.pause(*assigned)
        for partition in assigned:
            self._consumer.seek(partition, 0)  # the client requires a position even when paused
        self._partition_numbers = frozenset(number for _, number in self._consumer.assignment())

    def on_partitions_revoked(self, revoked: Collection[TopicPartition]) -> None:
        """Continue processing, because a rebalance returns most partitions to the same worker."""

    def on_partitions_lost(self, lost: Collection[TopicPartition]) -> None:
        self._partition_numbers = frozenset()
