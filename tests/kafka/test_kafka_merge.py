"""Merging partitions by event time. These tests need no broker."""

import random
from types import SimpleNamespace

import pytest

from streamenc.kafka.merging import (
    LOOKAHEAD_COUNT,
    NO_TIME,
    DecodedMessage,
    PartitionBuffer,
    iter_by_event_time,
)

FUTURE, PAST = 1e9, -1e9


def simulate_merge(partitions, rng, restart_probability=0.0):
    """Return the times in the order consumed, with random fetch sizes and random restarts."""

    def make_buffer(offset, times):
        buffer = PartitionBuffer(offset, lambda message: DecodedMessage(message, message.time))
        buffer.end_offset = len(times)
        return buffer

    buffers, consumed_times = [make_buffer(0, times) for times in partitions], []
    while any(buffer.next_offset < buffer.end_offset for buffer in buffers):
        buffer, times = rng.choice(list(zip(buffers, partitions, strict=True)))
        if not buffer.fetched:
            offsets = range(buffer.fetch_offset, len(times))[: rng.randint(1, 60)]
            buffer.fetched += [
                SimpleNamespace(offset=index, time=times[index]) for index in offsets
            ]
            buffer.fetch_offset += len(offsets)
        for decoded in iter_by_event_time(buffers):
            consumed_times.append(decoded.time)
            assert all(len(buffer.decoded) <= LOOKAHEAD_COUNT + 1 for buffer in buffers)
            if rng.random() < restart_probability:
                offsets = [buffer.next_offset for buffer in buffers]
                buffers = list(map(make_buffer, offsets, partitions, strict=True))
                break
    return consumed_times


def make_sorted_partitions(rng):
    return [sorted(rng.uniform(0, 1000) for _ in range(size)) for size in (300, 200, 20, 0)]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("outlier", [FUTURE, PAST, NO_TIME])
def test_outlier_timestamps_leave_other_messages_in_order(seed, outlier):
    rng = random.Random(seed)
    partitions = make_sorted_partitions(rng)
    expected = sorted(time for times in partitions for time in times)
    for times in partitions[:3]:
        times.insert(rng.randrange(len(times) - 3), outlier)
    partitions[0][:0] = [outlier] * 10
    partitions[1][100:100] = [outlier] * 10
    consumed_times = simulate_merge(partitions, rng)
    assert consumed_times.count(outlier) == 23
    assert [time for time in consumed_times if time != outlier] == expected


@pytest.mark.parametrize("seed", range(5))
def test_order_is_independent_of_fetch_sizes_and_restarts(seed):
    rng = random.Random(seed)
    partitions = [
        [rng.choice([round(time + rng.gauss(0, 20))] * 9 + [FUTURE, NO_TIME]) for time in times]
        for times in make_sorted_partitions(rng)
    ]
    with_restarts = simulate_merge(partitions, rng, restart_probability=0.1)
    assert with_restarts == simulate_merge(partitions, rng)
