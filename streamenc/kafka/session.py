"""The connections and open shards of a worker, from one start or retry to the next."""

import contextlib
import time
from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from kafka import KafkaConsumer

from streamenc.core.signals import call_with_signals_deferred
from streamenc.joiner import LabelJoiner
from streamenc.kafka.checkpoints import is_checkpoint_name, parse_sequence_number
from streamenc.kafka.cluster import Cluster
from streamenc.kafka.config import RunnerConfig
from streamenc.kafka.joiner_processor import JoinerRecordProcessor
from streamenc.kafka.merging import DecodedMessage
from streamenc.kafka.processor import RecordProcessor
from streamenc.kafka.producer import TransactionalProducer
from streamenc.kafka.progress import log
from streamenc.kafka.shard import Shard
from streamenc.kafka.source import MessageSource
from streamenc.kafka.state_directory import StateDirectory
from streamenc.kafka.types import Assignment, PartitionId

_MAX_BATCH_SECONDS = 0.2
# Backpressure. The client's `send` never blocks, so under a quota it would queue more than it can
# deliver before the transaction times out. The session therefore flushes after a window of bytes,
# which doubles after a fast flush and halves after a slow one.
_MIN_WINDOW_BYTES, _MAX_WINDOW_BYTES = 2**15, 2**25
_FAST_FLUSH_SECONDS = 0.5


class Session(contextlib.ExitStack):
    """Processes messages, and adds the committed ones to `counts`. Closing discards the others.

    Attributes:
        single_processor: The processor of the only shard. None in a group.
        recent_messages: The last few messages that were processed.
    """

    def __init__(
        self,
        config: RunnerConfig,
        cluster: Cluster,
        directory: StateDirectory,
        counts: Counter[str],
    ) -> None:
        super().__init__()
        self.shards: dict[Assignment, Shard] = {}
        self.single_processor: RecordProcessor | None = None
        self.recent_messages: deque[DecodedMessage] = deque(maxlen=3)
        self._config = config
        self._cluster = cluster
        self._directory = directory
        self._counts = counts
        self._shards_by_number: dict[int, Shard] = {}  # by partition number, in any input topic
        self._producers: dict[Assignment, TransactionalProducer] = {}
        self._window_bytes = _MIN_WINDOW_BYTES
        self._unflushed_bytes = 0

    def connect_clients(self) -> None:
        config, cluster = self._config, self._cluster
        self._topic_limits = cluster.describe_topics(config.input_topics, config.output_topics)
        self.source = MessageSource(cluster, config)
        self.callback(self.source.close)
        group_id = self._directory.manifest.group_id
        self._offset_reader = cluster.create_client(KafkaConsumer, group_id=group_id)
        self.callback(self._offset_reader.close, timeout_ms=1000)
        self.callback(self._close_shards_except, set())

    def update_assignments(self, assignments: set[Assignment]) -> None:
        """Open and close shards, so that there is one for each of `assignments`."""
        if assignments == self.shards.keys():
            return
        # An open transaction could time out while a large state loads.
        self.commit_checkpoints()
        self.source.assign_positions({})
        self._close_shards_except(assignments)
        for assignment in sorted(assignments - self.shards.keys(), key=min):
            if self._cluster.stop_event.is_set():
                return
            self.shards[assignment] = shard = self._open_shard(assignment)
            shard.commit_checkpoint()
            self.single_processor = None if self._config.group else shard.processor
        self._shards_by_number = {
            number: shard for assignment, shard in self.shards.items() for _, number in assignment
        }
        self.source.assign_positions(
            dict(item for shard in self.shards.values() for item in shard.positions.items())
        )
        topics = ", ".join(self._config.input_topics)
        log.info("reading %s, partitions %s", topics, sorted(self._shards_by_number))

    def _open_shard(self, assignment: Assignment) -> Shard:
        topic = self._config.topic
        first_partition = min(partition for partition in assignment if partition[0] == topic)
        transactional_id = self._directory.manifest.group_id
        if self._config.group:
            transactional_id = f"streamenc-{transactional_id}/{topic}/{first_partition[1]}"
        producer = TransactionalProducer(self._cluster, transactional_id, self._topic_limits)
        self._producers[assignment] = producer
        return Shard(
            self._config,
            self._directory,
            assignment,
            self.source,
            producer,
            lambda: self._fetch_committed(first_partition)[0],
        )

    def _close_shards_except(self, assignments: set[Assignment]) -> None:
        with ThreadPoolExecutor(16) as pool:  # closing a producer blocks, and there may be many
            for assignment in self._producers.keys() - assignments:
                self.shards.pop(assignment, None)
                pool.submit(self._producers.pop(assignment).close)

    def _fetch_committed(self, partition: PartitionId) -> tuple[str | None, int]:
        """Return the checkpoint name and the offset that Kafka last committed for `partition`."""
        committed = self._cluster.call_with_timeout(
            lambda: self._offset_reader.committed(partition, metadata=True)
        )
        if committed and is_checkpoint_name(committed.metadata or ""):
            return committed.metadata, committed.offset
        return None, 0

    def process_batch(self) -> int:
        """Process messages for up to `_MAX_BATCH_SECONDS`, and return their number."""
        messages = self.source.iter_messages(self._directory.manifest.start)
        if self._config.label_topic:  # otherwise the joiner would defer signals for each record
            message_count = call_with_signals_deferred(self._process_messages, messages)
        else:
            message_count = self._process_messages(messages)
        if self._unflushed_bytes > self._window_bytes:
            self._flush_producers()
        return message_count

    def _process_messages(self, messages: Iterator[DecodedMessage]) -> int:
        message_count, deadline = 0, time.monotonic() + _MAX_BATCH_SECONDS
        for decoded in messages:
            message_count += 1
            self.recent_messages.append(decoded)
            if self._directory.awaits_target and decoded.record is not None:
                self._directory.detect_target(decoded.record)
            if self._config.group and decoded.message.topic == self._config.label_topic:
                self._check_label_partition(decoded)
            shard = self._shards_by_number[decoded.message.partition]
            self._unflushed_bytes += shard.process_message(decoded)
            if self._unflushed_bytes > self._window_bytes or time.monotonic() > deadline:
                break
        return message_count

    def get_joiners(self) -> dict[int, LabelJoiner]:
        """Return the joiner of each shard, by the number of its first partition."""
        return {
            min(assignment)[1]: shard.processor.joiner
            for assignment, shard in self.shards.items()
            if isinstance(shard.processor, JoinerRecordProcessor)
        }

    def _check_label_partition(self, label: DecodedMessage) -> None:
        """Set `label.error` if this worker served the label's event from another partition."""
        if label.record is None:
            return
        event_id, joiners = label.record[self._config.id_field], self.get_joiners()
        if joiners[label.message.partition].may_have_served(event_id):
            return
        for number, joiner in joiners.items():
            if joiner.may_have_served(event_id):
                label.error = (
                    f"the label's event is in partition {number}: "
                    "a group requires topic and label_topic to be co-partitioned by id"
                )

    def _flush_producers(self) -> None:
        start_time = time.monotonic()
        for producer in self._producers.values():
            producer.flush()
        factor = 2 if time.monotonic() - start_time < _FAST_FLUSH_SECONDS else 0.5
        window_bytes = int(self._window_bytes * factor)
        self._window_bytes = min(max(window_bytes, _MIN_WINDOW_BYTES), _MAX_WINDOW_BYTES)
        self._unflushed_bytes = 0

    def commit_checkpoints(self) -> float:
        """Commit every shard, and return the seconds spent on saving their states."""
        for shard in self.shards.values():
            self._counts.update(shard.commit_checkpoint())
        self._unflushed_bytes = 0
        return sum(shard.save_seconds for shard in self.shards.values())

    def compute_lag(self, end_offsets: dict[PartitionId, int]) -> int:
        """Return the number of offsets before `end_offsets` that this worker has yet to consume."""
        return sum(
            max(end_offsets.get(partition, 0) - buffer.next_offset, 0)
            for partition, buffer in self.source.buffers.items()
        )

    def has_reached(self, end_offsets: dict[PartitionId, int]) -> bool:
        """Return whether this worker has consumed, and all others committed, `end_offsets`."""
        return not self.compute_lag(end_offsets) and all(
            self._is_committed(partition, end_offsets[partition])
            for partition in end_offsets.keys() - self.source.buffers
        )

    def _is_committed(self, partition: PartitionId, end_offset: int) -> bool:
        name, offset = self._fetch_committed(partition)
        if not name or offset < end_offset:
            return False
        store = self._directory.get_checkpoint_store(frozenset([partition]))
        if not store.directory.exists():
            raise store.make_missing_error(name)
        if revision := self._directory.manifest.revision:
            # A partition is complete only once its checkpoint has the new parameters.
            store.read_latest(with_pickle=False, with_joiner=False)
            if store.revision < revision:
                return False
        return parse_sequence_number(store.find_latest()) >= parse_sequence_number(name)
