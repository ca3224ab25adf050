"""The per-record values other than keys: label, weight and times."""

import math


class RecordContext:
    """A record's label, weight and times.

    Attributes:
        weight: The sample weight.
        label_column: The accumulator that the label is added to, from 1, or 0 for none.
        label_value: The value that is added to that accumulator.
        record_index: The record's position among the learned records, from 1.
        time: The record's time, in seconds or in records.
        now: The latest time that the clock accepts.
        visible_until: State with a later time is invisible to this record.
        watermark: Times up to this are confirmed, so the state that they expire may be dropped.
    """

    def __init__(self) -> None:
        self.weight, self.label_column, self.label_value, self.record_index = 1.0, 0, 0.0, 0
        self.time = self.now = 0.0
        self.visible_until = self.watermark = math.inf
