"""Running sums, stored in the fixed-size slots of one flat float array."""

from streamenc.core.arrays import allocate_floats, grow_array


class AccumulatorArray:
    """An array of slots, each holding a total weight followed by weighted label sums.

    Slot `s` starts at `data[s * stride]` and has the layout
    `[weight, label sums..., squared-decay weight (optional), time (optional)]`. Subclasses store
    other statistics in the same way.

    Attributes:
        width: The number of accumulators per slot, which excludes the time column.
        stride: The number of floats per slot, which includes the time column.
        has_squared_decay: Whether the last accumulator sums `weight * decay**2`.
    """

    def __init__(self, width: int, has_squared_decay: bool = False) -> None:
        self.width = self.stride = width + has_squared_decay
        self.has_squared_decay = has_squared_decay
        self.data = allocate_floats(0)

    def add_time_column(self) -> None:
        """Append a time column for the retention policy. Call it before reserving slots."""
        self.stride = self.width + 1

    def reserve_slots(self, slot_count: int) -> None:
        if slot_count * self.stride > len(self.data):
            self.data = grow_array(self.data, (slot_count + slot_count // 2 + 4) * self.stride)

    def get_value(self, slot: int, column: int) -> float:
        return self.data[slot * self.stride + column]

    def clear_slot(self, slot: int) -> None:
        for column in range(self.width):
            self.data[slot * self.stride + column] = 0.0

    def copy_slot(self, slot: int, source: int) -> None:
        for column in range(self.stride):
            self.data[slot * self.stride + column] = self.data[source * self.stride + column]

    def add_record(self, slot: int, weight: float, decay: float, column: int, value: float) -> None:
        """Add one record, decayed by `decay`. `column` is its label sum, or 0 for none."""
        start = slot * self.stride
        self.data[start] += weight * decay
        if column:
            self.data[start + column] += weight * decay * value
        if self.has_squared_decay:
            self.data[start + self.width - 1] += weight * decay * decay

    def merge_slot(self, slot: int, other: AccumulatorArray, source: int, decay: float) -> None:
        """Add slot `source` of `other`, decayed by `decay`, to `slot`."""
        start, source_start, last = slot * self.stride, source * other.stride, self.width - 1
        for column in range(last):
            self.data[start + column] += decay * other.data[source_start + column]
        factor = decay * decay if self.has_squared_decay else decay
        self.data[start + last] += factor * other.data[source_start + last]

    def merge_range(self, slot: int, start: int, end: int) -> None:
        """Overwrite `slot` with the sum of the slots from `start` up to `end`."""
        for column in range(self.width):
            total = 0.0
            for source in range(start, end):
                total += self.data[source * self.stride + column]
            self.data[slot * self.stride + column] = total

    def scale_slot(self, slot: int, decay: float) -> None:
        for column in range(self.width):
            self.data[slot * self.stride + column] *= decay
        if self.has_squared_decay:
            self.data[slot * self.stride + self.width - 1] *= decay

    def clamp_slot(self, slot: int, tolerance: float, event_sums: int) -> None:
        """Remove the rounding error that a subtraction leaves.

        Clear the slot if its weight is at most `tolerance`, and clamp the first `event_sums`
        label sums to `[0, weight]`.
        """
        start = slot * self.stride
        if self.data[start] <= tolerance:
            self.clear_slot(slot)
        for column in range(start + 1, start + 1 + event_sums):
            self.data[column] = min(max(self.data[column], 0.0), self.data[start])
