"""Feature hashing (the hashing trick): MurmurHash3 of a text, reduced to 2**bits slots."""

from collections.abc import Callable

import mmh3

from streamenc.core.context import RecordContext
from streamenc.core.features import FeatureSink, OutputColumns, OutputName
from streamenc.core.keys import Key, format_key
from streamenc.core.names import FieldName, get_input_names
from streamenc.core.operator import Operator
from streamenc.operators.hash_cache import HashCache

_CACHE_CAPACITY = 2**13


class HashedColumns(OutputColumns):
    """Maps texts to hashes, and hashes to columns. With no `prefix`, a name is the column index."""

    def __init__(
        self, bits: int, seed: int, signed: bool, prefix: str | None, is_integer: bool = True
    ) -> None:
        super().__init__([], is_integer, prefix)
        self.is_hashed = True
        self.mask = (1 << bits) - 1
        self.hash_function: Callable[..., int] = mmh3.hash
        self.seed, self.is_signed = seed, signed

    def hash_text(self, text: str) -> int:
        # mmh3 cannot encode a lone surrogate, so it receives non-ASCII text as bytes.
        data = text if text.isascii() else text.encode("utf-8", "surrogatepass")
        return self.hash_function(data, self.seed) if self.seed else self.hash_function(data)

    def get_column(self, digest: int) -> int:
        return abs(digest) & self.mask

    def get_sign(self, digest: int) -> float:
        return -1.0 if self.is_signed and digest < 0 else 1.0

    def count_columns(self) -> int:
        return self.mask + 1

    def get_name(self, column: int) -> OutputName:
        return column if self.name_prefix is None else f"{self.name_prefix}{column}"

    def may_have_name(self, name: object) -> bool:
        if self.name_prefix is None:
            return type(name) is int
        return OutputColumns.may_have_name(self, name)


class HashingOperator(Operator):
    """Adds 1, or ±1 if hashing is signed, at the slot of `field=category`."""

    def __init__(self, name: FieldName, slots: HashedColumns) -> None:
        super().__init__(name, slots)
        self.slots = slots
        self.key_prefix = "*".join(map(str, get_input_names(name))) + "="
        self.cache = HashCache(_CACHE_CAPACITY)

    def make_key(self) -> Key:
        return Key(is_verbatim=True)

    def hash_key(self, key: Key) -> int:
        """Return the hash of `field=category`, cached by the key's code."""
        digest = self.cache.get(key.code)
        if not digest:
            digest = self.slots.hash_text(self.key_prefix + format_key(key.get_value()))
            self.cache.put(key.code, digest)
        return digest

    def emit_features(self, key: Key, context: RecordContext, features: FeatureSink) -> None:
        if key.items is None:
            digest = self.hash_key(key)
            features.put_value(
                self.slots, self.slots.get_column(digest), self.slots.get_sign(digest)
            )
        else:
            for item in key.items:
                self.emit_features(item, context, features)
