"""The metrics that a run reports."""

import contextlib
import datetime as dt
import logging
from collections import Counter
from dataclasses import dataclass, field

from streamenc.core.errors import InputError, format_value
from streamenc.core.types import Record
from streamenc.encoders.base import Encoder

log = logging.getLogger("streamenc.kafka")

# The sampling stride grows by one after this many records.
_RECORDS_PER_STRIDE = 200


@dataclass(frozen=True)
class Progress:
    """The metrics of a run.

    Attributes:
        records: The number of messages that this run has committed.
        learned: How many of them were learned.
        dead_letters: How many of them were rejected.
        tombstones: How many of them had no value.
        per_second: The recent throughput, in messages per second.
        lag: The number of offsets still to be read.
        lag_seconds: The age of the records now being read, by their time field or else their Kafka
            timestamp. Zero when there is no lag.
        loss: A model's mean prequential loss on the last 1,000 records that it learned: log loss,
            squared error or, for a classifier without probabilities, the error rate.
        unseen: For each categorical field, the fraction of records since the last report that had
            an unseen category. Beyond 200 records, it is estimated from a sample.
        joiner: A joiner's `counts` since its state was created, and how many events are `waiting`.

    >>> print(Progress(records=12_000, learned=11_990, dead_letters=2, per_second=4000, lag=31))
    12,000 records (11,990 learned), 4,000/s, lag 31, 2 dead letters, 0 tombstones
    >>> print(Progress(lag=9, lag_seconds=5400, loss=0.25))
    0 records (0 learned), 0/s, lag 9, 0 dead letters, 0 tombstones, 1:30:00 behind, loss 0.25
    """

    records: int = 0
    learned: int = 0
    dead_letters: int = 0
    tombstones: int = 0
    per_second: float = 0.0
    lag: int = 0
    lag_seconds: float = 0.0
    loss: float | None = None
    unseen: dict[str, float] = field(default_factory=dict, hash=False)
    joiner: dict[str, int] = field(default_factory=dict, hash=False)

    def __str__(self) -> str:
        time_lag = dt.timedelta(seconds=round(self.lag_seconds))
        top_field = max(self.unseen, key=self.unseen.__getitem__, default="")
        top_rate = self.unseen.get(top_field, 0.0)
        return (
            f"{self.records:,} records ({self.learned:,} learned), {self.per_second:,.0f}/s, "
            f"lag {self.lag:,}, {self.dead_letters:,} dead letters, {self.tombstones:,} tombstones"
            + (f", {time_lag} behind" if time_lag else "")
            + ("" if self.loss is None else f", loss {self.loss:.4g}")
            + "".join(f", {count:,} {name}" for name, count in self.joiner.items() if count)
            + (f", {top_rate:.0%} of {format_value(top_field)} unseen" if top_rate >= 0.01 else "")
        )


class UnseenSampler:
    """Estimates how many records have an unseen category, per field.

    It samples with a growing stride, and weights each sampled record by that stride.
    """

    def __init__(self) -> None:
        self.unseen_counts: Counter[str] = Counter()
        self.total_counts: Counter[str] = Counter()
        self._record_count = self._covered_count = 0

    def sample_record(self, encoders: list[Encoder], x: Record) -> None:
        self._record_count += 1
        if self._record_count > self._covered_count:
            stride = 1 + self._covered_count // _RECORDS_PER_STRIDE
            self._covered_count += stride
            with contextlib.suppress(InputError):  # the record is about to be rejected
                unseen_by_field: dict[str, bool] = {}
                for encoder in reversed(encoders):  # the first encoder of a field takes precedence
                    unseen_by_field |= encoder.spec.unseen_in(x)
                for name, is_unseen in unseen_by_field.items():
                    self.total_counts[name] += stride
                    self.unseen_counts[name] += stride * is_unseen


def log_progress(progress: Progress) -> None:
    """Log at level INFO. This is the runner's default `report`.

    Args:
        progress: The counters of the run.
    """
    log.info("%s", progress)
