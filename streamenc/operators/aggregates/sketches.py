"""A bounded sample of one category's distinct values, each with its latest time.

It is Cohen's all-distances sketch, with age as the distance. A value is retained if its hash is
among the `SAMPLE_SIZE` smallest of the values that are at least as recent. Its weight is the
inverse of that event's probability. So the count over any window has a relative standard error of
at most 1/sqrt(SAMPLE_SIZE), or 1.6%.
"""

import heapq

import mmh3
import numpy as np

from streamenc.core.arrays import validate_array
from streamenc.core.keys import Key, is_integer_code
from streamenc.core.retention import RetentionPolicy
from streamenc.core.types import State

SAMPLE_SIZE = _SAMPLE_SIZE = 4096
_NEGLIGIBLE_DECAY = 1e-12


def hash_key(key: Key) -> float:
    """Return a hash between 0 and 1 that is the same in every process."""
    if is_integer_code(key.code):  # other codes can depend on the process's hash seed
        code = key.code
        data = code.to_bytes(9, "little")
    else:
        data = (key.text or "").encode("utf-8", "surrogatepass")
    bits = mmh3.hash64(data, signed=False)[0] >> 12
    return (bits + 0.5) / 2.0**52


class Sketch:
    """Identifies values by their hashes.

    Attributes:
        exact: The latest time of each value whose weight is 1.
        sampled: The time and the weight of each value that also represents dropped values.
        pending: The time and the hash of each occurrence later than the watermark, in order.
        capacity: The size of `exact` above which the sketch is resampled.
    """

    def __init__(self) -> None:
        self.exact: dict[float, float] = {}
        self.sampled: dict[float, tuple[float, float]] = {}
        self.pending: list[tuple[float, float]] = []
        self.capacity = 16

    def list_entries(self, shift: float) -> list[tuple[float, float]]:
        """Return (time + `shift`, hash) pairs. A hash can occur twice."""
        exact = [(time + shift, value) for value, time in self.exact.items()]
        return exact + [(time + shift, value) for value, (time, _) in self.sampled.items()]

    def resample_entries(
        self, entries: list[tuple[float, float]], longest_policy: RetentionPolicy
    ) -> None:
        """Replace the contents by a sample of the `entries` that have not expired."""
        entries.sort(reverse=True)
        values_by_time: dict[float, list[float]] = {}
        visited = set()
        for time, value in entries:
            # The factor 0.9 leaves a margin for the pane at the edge of a window.
            age = 0.9 * (entries[0][0] - time)
            if (
                value not in visited
                and longest_policy.compute_decay_factor(age) > _NEGLIGIBLE_DECAY
            ):
                visited.add(value)
                values_by_time.setdefault(time, []).append(value)
        self.exact, self.sampled = {}, {}
        smallest: list[float] = []  # negated, to make a max-heap
        for time, values in values_by_time.items():
            for value in values:
                if len(smallest) < _SAMPLE_SIZE:
                    heapq.heappush(smallest, -value)
                else:
                    heapq.heappushpop(smallest, -value)
            for value in values:
                if len(smallest) < _SAMPLE_SIZE:
                    self.exact[value] = time
                elif value <= -smallest[0]:  # the largest is only the threshold, with weight 0
                    self.sampled[value] = time, -1 / smallest[0] if value < -smallest[0] else 0.0
        self.capacity = len(self.exact) + (len(self.exact) + len(self.sampled)) // 2 + 16


def export_sketches(sketches: list[Sketch]) -> State:
    sizes, numbers = [], []
    for sketch in sketches:
        sizes += [len(sketch.exact), len(sketch.sampled), len(sketch.pending), sketch.capacity]
        numbers += [number for entry in sketch.exact.items() for number in entry]
        numbers += [number for value, entry in sketch.sampled.items() for number in (value, *entry)]
        numbers += [number for entry in sketch.pending for number in entry]
    return {"sizes": np.array(sizes, float), "entries": np.array(numbers, float)}


def restore_sketches(state: State, row_count: int) -> list[Sketch]:
    stored_sizes = validate_array(state["sizes"], 4 * row_count, 0)
    sizes = np.minimum(stored_sizes, 2**30).astype(int).reshape(row_count, 4)
    numbers = iter(validate_array(state["entries"], (sizes @ [2, 3, 2, 0]).sum()).tolist())
    sketches = []
    for exact_count, sampled_count, pending_count, capacity in sizes.tolist():
        sketch = Sketch()
        for _ in range(exact_count):
            value = next(numbers)
            sketch.exact[value] = next(numbers)
        for _ in range(sampled_count):
            value = next(numbers)
            sketch.sampled[value] = next(numbers), next(numbers)
        sketch.pending = [(next(numbers), next(numbers)) for _ in range(pending_count)]
        sketch.capacity = capacity
        sketches.append(sketch)
    return sketches
