"""Clocks, which give each record a time: its index in the stream, or its event time."""

import math

import numpy as np

from streamenc.core.arrays import (
    MAX_COUNT,
    allocate_floats,
    as_floats,
    validate_array,
    validate_count,
)
from streamenc.core.context import RecordContext
from streamenc.core.errors import InputError
from streamenc.core.names import InputName
from streamenc.core.times import is_missing, to_epoch_seconds
from streamenc.core.types import State, Value

_NEVER = -1e18  # earlier than any valid time
_DAY = 86_400.0
_HISTORY_SIZE = 64
# The watermark passes a time once this many of the recent records are at least as late.
_QUORUM = 16
# This many records cast one vote against a gap that is short enough to be ordinary disorder.
_RECORDS_PER_WEAK_VOTE = 8.0


class Clock:
    """A count-based clock: it advances by 1 for each learned record, whatever its weight."""

    def __init__(self) -> None:
        self.field: InputName | None = None
        self.watermark = 0.0

    def parse_time(self, value: Value, required: bool) -> float:
        """Return the time that the time field's `value` denotes, or NaN if there is none."""
        return math.nan

    def set_context_times(self, context: RecordContext, time: float) -> None:
        """Set the times of `context`. A `time` of NaN means the current time."""
        context.time = context.now = self.watermark

    def advance_time(self, context: RecordContext) -> None:
        """Update the clock with a record that is about to be learned."""
        self.watermark += 1
        context.time = context.now = self.watermark

    def merge_state(self, other: Clock) -> float:
        """Merge `other`, and return the shift that aligns the end of its stream with this one."""
        return self.watermark - other.watermark

    def export_state(self) -> State:
        return {"now": self.watermark}

    def restore_state(self, state: State) -> None:
        self.watermark = validate_array([state["now"]], 1, maximum=MAX_COUNT)[0]


class EventClock(Clock):
    """An event-time clock that accepts a forward jump only while later records confirm it.

    A gap is a forward step above `gap_threshold`. The records that arrive after a gap vote on it.
    The records beyond the gap are learned either way: the vote decides only their visibility.

    Attributes:
        field: The name of the time field.
        watermark: The latest time that `_QUORUM` records have reached, or that follows such a
            time without a gap.
        now: The latest time that wins its vote.
        stable_time: The latest time that would still win with one more vote against it.
        gap_threshold: The interquartile range of `recent_times`, within bounds. That is about 30
            steps of an ordered stream, and half the span of a shuffled one.
        vote_distance: How far behind a time a record must be to cast a full vote against it.
        recent_times: A ring buffer of the last `_HISTORY_SIZE` times.
        has_unconfirmed: Whether any of those is later than the watermark.
    """

    def __init__(self, field: InputName, shortest_horizon: float) -> None:
        self.field = field
        self.watermark = self.now = self.stable_time = _NEVER
        self.recent_times = allocate_floats(_HISTORY_SIZE)
        self.record_count, self.has_unconfirmed = 0, False
        self.gap_threshold = self.min_gap_threshold = min(shortest_horizon / 16, 900.0)
        self.vote_distance = self.min_vote_distance = min(2 * shortest_horizon, 7 * _DAY)

    def parse_time(self, value: Value, required: bool) -> float:
        try:
            return to_epoch_seconds(value) if required or not is_missing(value) else math.nan
        except InputError as error:
            raise InputError(f"time field {self.field!r}: {error}") from None

    def set_context_times(self, context: RecordContext, time: float) -> None:
        context.now, context.watermark = self.now, self.watermark
        context.time = time if time == time else self.now
        context.visible_until = max(context.time, self.stable_time)
        if context.visible_until < self.now <= context.visible_until + self.vote_distance:
            context.visible_until = self.now

    def advance_time(self, context: RecordContext) -> None:
        self.recent_times[self.record_count % _HISTORY_SIZE] = context.time
        self.record_count += 1
        if (
            self.has_unconfirmed
            or context.time > self.watermark + self.gap_threshold
            or not self.record_count % _HISTORY_SIZE
        ):
            self._update_watermark()
        elif context.time > self.watermark:
            self.watermark = self.now = self.stable_time = context.time
        self.set_context_times(context, context.time)

    def _get_recent_times(self) -> list[float]:
        """Return the recent times in arrival order."""
        first = max(self.record_count - _HISTORY_SIZE, 0)
        return [
            self.recent_times[index % _HISTORY_SIZE] for index in range(first, self.record_count)
        ]

    def _update_watermark(self) -> None:
        """Recompute the thresholds, the watermark and the votes from the recent times."""
        arrivals = self._get_recent_times()
        times = sorted(arrivals)
        size = len(times)
        quarter = (size + 3) // 4
        interquartile_range = times[size - 1 - quarter] - times[quarter] if size > 3 else 0.0
        self.gap_threshold = min(max(interquartile_range, self.min_gap_threshold), 90 * _DAY)
        if (
            size > 5 and interquartile_range > self.gap_threshold
        ):  # rows shuffled over years have large steps
            steps = sorted([abs(arrivals[index] - arrivals[index - 1]) for index in range(1, size)])
            self.gap_threshold = max(self.gap_threshold, 3 * steps[(size - 2) // 2])
        # A short history gives a noisy estimate, so widen the distance.
        self.vote_distance = max(
            self.gap_threshold, self.min_vote_distance * max((_HISTORY_SIZE - size) / 4.0, 1.0)
        )
        if size > _QUORUM:
            self.watermark = max(self.watermark, times[size - 1 - _QUORUM])
        self.watermark = now = stable_time = self._advance_to_gap(self.watermark, times)
        self.has_unconfirmed = times[size - 1] > self.watermark
        for index in range(size if self.has_unconfirmed else 0):
            time = arrivals[index]
            if time > stable_time:
                votes = self._count_votes(time, arrivals[index:])
                now = max(now, time) if votes > 0 else now
                stable_time = time if votes > 1 else stable_time
        self.now, self.stable_time = (
            self._advance_to_gap(now, times),
            self._advance_to_gap(stable_time, times),
        )

    def _advance_to_gap(self, start: float, times: list[float]) -> float:
        """Return the last of the sorted `times` that follows `start` without a gap."""
        for time in times:
            if start < time <= start + self.gap_threshold:
                start = time
        return start

    def _count_votes(self, time: float, voters: list[float]) -> float:
        """Return the net vote for `time` among the times of the records from its arrival on."""
        votes = 0.0
        for voter in voters:
            lag = time - voter
            if lag <= self.gap_threshold:
                votes += 1.0
            elif lag > self.vote_distance:
                votes -= 1.0
            else:
                votes -= 1 / _RECORDS_PER_WEAK_VOTE
        return votes

    def merge_state(self, other: Clock) -> float:
        """Merge `other`. The streams are concurrent, so neither votes against the other."""
        assert isinstance(other, EventClock)
        source = other  # typed in the .pxd
        times = [time for time in self._get_recent_times() if time <= self.now]
        times += [time for time in source._get_recent_times() if time <= source.now]
        self.watermark = self.now = self.stable_time = max(self.watermark, source.watermark)
        self.record_count, self.has_unconfirmed = 0, False
        for time in sorted(times):
            self.recent_times[self.record_count % _HISTORY_SIZE] = time
            self.record_count += 1
        if self.record_count:
            self._update_watermark()
        return 0.0

    def export_state(self) -> State:
        vote_state = [
            self.now,
            self.stable_time,
            self.gap_threshold,
            self.vote_distance,
            self.record_count,
            self.has_unconfirmed,
        ]
        arrays = {"recent": np.array(self.recent_times), "verdict": np.array(vote_state, float)}
        return {"now": self.watermark} | arrays

    def restore_state(self, state: State) -> None:
        self.watermark = validate_array([state.get("now", _NEVER)], 1)[0].item()
        initial_vote_state = [
            self.watermark,
            self.watermark,
            self.min_gap_threshold,
            self.min_vote_distance,
            0,
            False,
        ]
        vote_state = validate_array(state.get("verdict", initial_vote_state), 6).tolist()
        self.now, self.stable_time, self.gap_threshold, self.vote_distance = vote_state[:4]
        self.record_count, self.has_unconfirmed = validate_count(vote_state[4]), bool(vote_state[5])
        self.recent_times = as_floats(
            validate_array(state.get("recent", np.zeros(_HISTORY_SIZE)), _HISTORY_SIZE)
        )
