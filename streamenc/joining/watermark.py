"""The event time by which a joiner expires its pending events."""

from dataclasses import dataclass

_SECONDS_PER_DAY = 86_400.0
_WARM_UP_EVENT_COUNT = 100


def get_max_gap(served_count: int) -> float:
    """Return the longest gap, in seconds, that needs no confirmation. It is longer in warm-up."""
    return (180 if served_count < _WARM_UP_EVENT_COUNT else 7) * _SECONDS_PER_DAY


@dataclass
class JoinWatermark:
    """The latest timestamp, ignoring any isolated one that is beyond `get_max_gap` from it.

    Attributes:
        latest_time: The latest accepted timestamp.
        unconfirmed_time: The previous timestamp if it was not accepted. The next may confirm it.
    """

    latest_time: float | None = None
    unconfirmed_time: float | None = None

    def observe_time(self, time: float, served_count: int) -> float:
        """Update the watermark with a timestamp, and return the earlier of the two."""
        unconfirmed, self.unconfirmed_time = self.unconfirmed_time, None
        max_gap = get_max_gap(served_count)
        if self.latest_time is None:
            self.latest_time = time
        elif abs(time - self.latest_time) <= max_gap:
            self.latest_time = max(self.latest_time, time)
        elif unconfirmed is not None and abs(time - unconfirmed) <= max_gap:
            self.latest_time = max(unconfirmed, time)
        else:
            if unconfirmed is not None and self.latest_time < unconfirmed < time:
                self.latest_time = unconfirmed
            self.unconfirmed_time = time
        return min(time, self.latest_time)
