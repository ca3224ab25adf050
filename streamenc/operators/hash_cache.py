"""A cache of recent hashes, since a call of `mmh3` costs several times as much as a lookup."""

from streamenc.core.arrays import allocate_longs


def pack_text(text: str, start: int, end: int) -> int:
    """Pack `text[start:end]` into a unique integer, or return 0 if it does not fit.

    Up to eight ASCII characters fit, or two arbitrary ones.
    """
    if end - start > 8:
        return 0
    packed = 1
    combined_bits = 0
    for offset in range(start, end):
        combined_bits |= ord(text[offset])
        packed = packed << 7 | ord(text[offset])
    if combined_bits < 128:
        return packed
    if end - start > 2:
        return 0
    packed = 1 << 18 | end - start  # a tag, shifted above the bits of any packed ASCII text
    return (packed << 21 | ord(text[start])) << 21 | ord(text[end - 1])


class HashCache:
    """A direct-mapped cache from integers to non-zero integers. `get` returns 0 on a miss.

    It starts small, and grows to `max_capacity` entries, a power of two. Growing empties it.
    """

    def __init__(self, max_capacity: int) -> None:
        self.max_capacity = max_capacity
        self._resize(32)

    def _resize(self, capacity: int) -> None:
        self.capacity, self.put_count = capacity, 0
        self.entries = allocate_longs(2 * capacity)

    def get(self, key: int) -> int:
        offset = self._find_offset(key)
        return self.entries[offset + 1] if self.entries[offset] == key else 0

    def put(self, key: int, value: int) -> None:
        self.put_count += 1
        if self.capacity < self.max_capacity and 2 * self.put_count > self.capacity:
            self._resize(min(16 * self.capacity, self.max_capacity))
        offset = self._find_offset(key)
        self.entries[offset], self.entries[offset + 1] = key, value

    def _find_offset(self, key: int) -> int:
        folded = (key ^ key >> 31) & 0x7FFFFFFF
        return 2 * (folded * 0x5BD1E995 >> 24 & self.capacity - 1)
