"""Messages, partitions and positions. These types do not need the Kafka client."""

from dataclasses import dataclass, field
from typing import Protocol

# A topic and a partition number. It compares equal to kafka-python's `TopicPartition`.
type PartitionId = tuple[str, int]
# The partitions that feed one state.
type Assignment = frozenset[PartitionId]
type Headers = list[tuple[str, bytes | None]]


class Message(Protocol):
    """The attributes of kafka-python's `ConsumerRecord` that the runner reads."""

    topic: str
    partition: int
    offset: int
    timestamp: int  # epoch milliseconds
    key: bytes | None
    value: bytes | None  # None for a tombstone
    headers: Headers


@dataclass(frozen=True)
class Position:
    """The consumer's position in one partition. Checkpoints store these attribute names.

    Attributes:
        offset: The next offset to read.
        last_offset: The offset of the last message that was consumed, or -1.
        fingerprint: A checksum of that message, which detects a recreated topic.
    """

    offset: int
    last_offset: int = -1
    fingerprint: int = 0


@dataclass(frozen=True)
class StartPosition:
    """Where a state starts to read. It is resolved once, for all workers and runs.

    Attributes:
        start_offsets: The first offset to read. Other partitions start at their earliest offset.
        end_offsets: The end offsets when the state was created. Before them, a record dated before
            `min_time` is history, and is skipped. After them, it is a late record, and is read.
        min_time: The earliest event time to read, in epoch seconds.
        min_label_time: The same for the label topic, if it differs from `min_time`.
    """

    start_offsets: dict[PartitionId, int] = field(default_factory=dict)
    end_offsets: dict[PartitionId, int] = field(default_factory=dict)
    min_time: float = 0.0
    min_label_time: float | None = None
