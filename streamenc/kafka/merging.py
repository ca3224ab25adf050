"""Merges partitions by event time.

The next message is always the earliest among the first messages of the partitions. That choice
depends only on unread messages, so a run that resumes from a checkpoint continues in the same
order.
"""

import heapq
import itertools
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from streamenc.core.types import Record
from streamenc.kafka.types import Message

# A message without an event time is consumed as soon as it is the first in its partition.
NO_TIME = -math.inf
# How many of the following messages are read to detect a timestamp that is too late.
LOOKAHEAD_COUNT = 32

# An event time, a tie-breaker and the index of a buffer.
type _SortKey = tuple[float, tuple[object, ...], int]
# These sort before and after every message, and name no buffer.
_NEEDS_FETCH: _SortKey = (-math.inf, (), -1)
_EXHAUSTED: _SortKey = (math.inf, (), -1)


@dataclass(slots=True)
class DecodedMessage:
    """A message with its record. Messages are merged by `time`, and then by `rank`."""

    message: Message
    time: float = NO_TIME
    rank: tuple[object, ...] = ()
    record: Record | None = None  # None for a tombstone, or if decoding failed
    error: str | None = None  # why the message is a dead letter

    @property
    def effective_time(self) -> float:
        """The event time, or else the Kafka timestamp, in epoch seconds."""
        return self.message.timestamp / 1000 if self.time == NO_TIME else self.time


class PartitionBuffer:
    """The messages of one partition that have been fetched, but not yet consumed.

    Attributes:
        fetch_offset: The next offset to fetch.
        end_offset: `iter_by_event_time` consumes the offsets before this one, and waits for them.
    """

    def __init__(self, offset: int, decode_message: Callable[[Message], DecodedMessage]) -> None:
        self.decode_message = decode_message
        self.fetched: deque[Message] = deque()
        self.decoded: deque[DecodedMessage] = deque()
        self.fetch_offset = offset
        self.end_offset = offset
        self.last_consumed: Message | None = None
        self._last_decoded_time = NO_TIME
        self._last_inversion_offset = -1  # of the last message dated before its predecessor

    @property
    def next_offset(self) -> int:
        """The next offset to consume."""
        if self.decoded:
            return self.decoded[0].message.offset
        return self.fetched[0].offset if self.fetched else self.fetch_offset

    def compute_sort_key(self, buffer_index: int) -> _SortKey:
        """Fill the lookahead, and return the first message's key. `buffer_index` breaks ties."""
        decoded = self.decoded
        while len(decoded) <= LOOKAHEAD_COUNT:
            if not self.fetched:
                if self.fetch_offset < self.end_offset:
                    return _NEEDS_FETCH
                if not decoded:
                    return _EXHAUSTED
                break
            tail = self.decode_message(self.fetched.popleft())
            if tail.time < self._last_decoded_time:
                self._last_inversion_offset = tail.message.offset
            self._last_decoded_time = tail.time
            decoded.append(tail)
        head = decoded[0]
        offset = head.message.offset
        if offset >= self.end_offset:
            return _EXHAUSTED
        time = head.time if offset >= self._last_inversion_offset else self._clamp_head_time()
        return time, head.rank, buffer_index

    def _clamp_head_time(self) -> float:
        """Return the time by which to merge the first message.

        If it is dated after the median of the lookahead, it takes the first time there that is
        not. So one future timestamp does not block its partition.
        """
        head_time = self.decoded[0].time
        lookahead = itertools.islice(self.decoded, 1, None)
        times = [decoded.time for decoded in lookahead if decoded.time != NO_TIME]
        median = sorted(times)[len(times) // 2] if times else head_time
        return head_time if head_time <= median else next(time for time in times if time <= median)


def iter_by_event_time(buffers: list[PartitionBuffer]) -> Iterator[DecodedMessage]:
    """Consume messages in time order, until all buffers are exhausted or one needs a fetch."""
    heap = sorted(buffer.compute_sort_key(index) for index, buffer in enumerate(buffers))
    while heap and (index := heap[0][2]) >= 0:
        buffer = buffers[index]
        decoded = buffer.decoded.popleft()
        buffer.last_consumed = decoded.message
        yield decoded
        heapq.heapreplace(heap, buffer.compute_sort_key(index))


def iter_in_fetch_order(buffers: Iterable[PartitionBuffer]) -> Iterator[DecodedMessage]:
    """Consume all fetched messages, one partition after another."""
    for buffer in buffers:
        while buffer.fetched:
            buffer.last_consumed = message = buffer.fetched.popleft()
            yield buffer.decode_message(message)
