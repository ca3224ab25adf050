"""One state, the partitions that feed it, and the checkpoint protocol.

A checkpoint is first written to disk as pending. Then one transaction commits the outputs and the
input offsets, with the checkpoint's name as the offsets' metadata. The next owner of the shard
fences the previous one, fetches that name, and so loads the checkpoint that matches the outputs.
"""

import time
from collections import Counter
from collections.abc import Callable

from streamenc.compose.reconfiguration import reconfigure_estimator
from streamenc.kafka.checkpoints import parse_sequence_number
from streamenc.kafka.config import RunnerConfig
from streamenc.kafka.errors import FATAL_ERRORS, RetriableError, RunError, format_cause
from streamenc.kafka.joiner_processor import JoinerRecordProcessor
from streamenc.kafka.merging import DecodedMessage
from streamenc.kafka.processor import RecordProcessor
from streamenc.kafka.producer import TransactionalProducer
from streamenc.kafka.progress import log
from streamenc.kafka.snapshots import Snapshot
from streamenc.kafka.source import MessageSource
from streamenc.kafka.state_directory import StateDirectory
from streamenc.kafka.types import Assignment, Message, PartitionId, Position

# Brokers before Kafka 2.5 expose a committed offset shortly after its transaction has ended.
_OFFSET_VISIBILITY_SECONDS = 1.0


class Shard:
    """The state of one `assignment`, recovered from its last committed checkpoint.

    Args:
        fetch_committed_name: Returns the checkpoint name in the committed offsets, if there is one.

    Attributes:
        counts: The `Progress` counters of the messages that are not yet committed.
        save_seconds: How long the last checkpoint took to write.
    """

    def __init__(
        self,
        config: RunnerConfig,
        directory: StateDirectory,
        assignment: Assignment,
        source: MessageSource,
        producer: TransactionalProducer,
        fetch_committed_name: Callable[[], str | None],
    ) -> None:
        manifest = directory.manifest
        self.counts: Counter[str] = Counter()
        self.save_seconds = 0.0
        self._config = config
        self._group_id = manifest.group_id
        self._store = directory.get_checkpoint_store(assignment)
        self._source = source
        self._producer = producer
        self._checkpoint_name, is_committed = self._recover_checkpoint(fetch_committed_name)
        snapshot = config.initial_snapshot
        saved_positions: dict[PartitionId, Position] = {}
        if self._checkpoint_name:
            snapshot, saved_positions = self._store.read_committed(
                self._checkpoint_name,
                with_pickle=config.needs_pickle,
                with_joiner=True,
                topic=config.topic,
            )
            if self._store.revision > manifest.revision:
                raise RunError(
                    "another worker has changed the parameters. Restart this one with the new ones"
                )
            if self._store.revision < manifest.revision:
                model = reconfigure_estimator(snapshot.restore(), config.model)
                snapshot = Snapshot.from_model(model)
                is_committed = False  # commit the new parameters even if no message arrives
            # A partition that was added after the last checkpoint is read from offset 0.
            start_offsets = dict.fromkeys(assignment, 0)
        else:
            start_offsets = source.fetch_start_offsets(assignment)
        self._store.revision = manifest.revision
        start_offsets |= manifest.start.start_offsets
        self.positions = source.validate_positions(
            {
                partition: saved_positions.get(partition, Position(start_offsets[partition]))
                for partition in assignment
            }
        )
        processor_class = JoinerRecordProcessor if config.label_topic else RecordProcessor
        self.processor = processor_class(config, snapshot)
        self._committed_positions = saved_positions if is_committed else {}

    def _recover_checkpoint(
        self, fetch_committed_name: Callable[[], str | None]
    ) -> tuple[str | None, bool]:
        """Return the last committed checkpoint's name, and whether Kafka still has its offsets."""
        kafka_name = fetch_committed_name()
        if self._list_in_doubt(kafka_name):
            time.sleep(_OFFSET_VISIBILITY_SECONDS)
            kafka_name = fetch_committed_name()
        if kafka_name:
            self._store.mark_committed(kafka_name)
        disk_name = self._store.find_latest()
        in_doubt_names = self._list_in_doubt(disk_name)
        if fetch_committed_name() != kafka_name:
            raise RetriableError("another worker has taken over the partition")
        is_disk_newer = parse_sequence_number(disk_name) > parse_sequence_number(kafka_name)
        if kafka_name and kafka_name != disk_name and not is_disk_newer:
            raise self._store.make_missing_error(kafka_name)
        if disk_name and not kafka_name and in_doubt_names:
            raise RunError(
                "Kafka no longer has the offsets that show whether "
                f"{self._store.get_path(in_doubt_names[-1], 'pending')} was committed. "
                "Rename it to .committed if the output topic has its records, "
                "or if there is no output topic; otherwise, delete it"
            )
        return disk_name, kafka_name is not None

    def _list_in_doubt(self, committed_name: str | None) -> list[str]:
        """Return the pending checkpoints after `committed_name`, whose outcome is unknown."""
        committed_number = parse_sequence_number(committed_name)
        pending_names = self._store.list_names("pending")
        return [name for name in pending_names if parse_sequence_number(name) > committed_number]

    def process_message(self, decoded: DecodedMessage) -> int:
        """Learn a message, send its output or its dead letter, and return the bytes sent."""
        message, topic = decoded.message, self._config.output_topic
        self.counts["records"] += 1
        if decoded.error:
            return self._reject_message(message, decoded.error)
        if decoded.record is None:
            self.counts["tombstones"] += 1
            return 0
        try:
            max_bytes = 0
            if topic and message.topic == self._config.topic:
                max_bytes = self._producer.get_max_value_bytes(topic, message)
            output, was_learned = self.processor.process_record(decoded, decoded.record, max_bytes)
        except FATAL_ERRORS:
            raise
        except Exception as error:
            return self._reject_message(message, format_cause(error))
        self.counts["learned"] += was_learned
        if not topic or output is None:
            return 0
        return self._producer.send_message(topic, message, message.key, output, message.headers)

    def _reject_message(self, message: Message, cause: str) -> int:
        self.counts["dead_letters"] += 1
        if topic := self._config.dead_letter_topic:
            return self._producer.send_dead_letter(topic, message, cause)
        location = message.topic, message.partition, message.offset
        log.warning("bad record at %s partition %d offset %d: %s", *location, cause)
        return 0

    def commit_checkpoint(self) -> Counter[str]:
        """Commit all processed messages, and return their counts."""
        self.save_seconds = 0.0
        self.positions = {
            partition: self._source.advance_position(partition, position)
            for partition, position in self.positions.items()
        }
        if self.positions == self._committed_positions:
            return Counter()
        start_time = time.monotonic()
        snapshot = self.processor.take_snapshot()
        name = self._store.write_pending(self._checkpoint_name, snapshot, self.positions)
        # A joiner is rarely written in full, so that time must not delay the next checkpoint.
        if len(snapshot.joiner_segments) != 1:
            self.save_seconds = time.monotonic() - start_time
        offsets = {partition: position.offset for partition, position in self.positions.items()}
        self._producer.commit_offsets(self._group_id, offsets, name)
        self._store.mark_committed(name)
        self._store.delete_superseded(name)
        self._checkpoint_name, self._committed_positions = name, dict(self.positions)
        counts, self.counts = self.counts, Counter()
        return counts
