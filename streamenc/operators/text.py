"""The operator of `TextHasher`: a hashed bag of word and character n-grams."""

import math
from collections.abc import Callable, Iterable

from streamenc.core.categories import format_verbatim
from streamenc.core.context import RecordContext
from streamenc.core.errors import InputError, format_value
from streamenc.core.features import FeatureSink
from streamenc.core.inputs import Input, InputType
from streamenc.core.keys import Key
from streamenc.core.names import FieldName
from streamenc.core.operator import Operator
from streamenc.core.sparse_accumulator import SparseAccumulator
from streamenc.core.types import Value
from streamenc.operators.hash_cache import HashCache, pack_text
from streamenc.operators.hashing import HashedColumns
from streamenc.operators.tokens import Scanner, normalize_text, to_word_shapes

_CACHE_CAPACITY = 2**15


def _format_text(value: Value) -> str:
    try:
        return format_verbatim(value)
    except InputError:
        raise InputError(f"{format_value(value)} is a {type(value).__name__}, not text") from None


class Namespace:
    """Hashes `prefix + token`, and caches the hashes of short tokens."""

    def __init__(self, slots: HashedColumns, prefix: str) -> None:
        self.slots = slots
        self.prefix = prefix
        self.cache = HashCache(_CACHE_CAPACITY)

    def hash_token(self, token: str) -> int:
        return self.slots.hash_text(self.prefix + token)

    def hash_span(self, text: str, start: int, end: int) -> int:
        """Hash `text[start:end]`. A cache hit allocates no string."""
        packed = pack_text(text, start, end)
        if not packed:
            return self.hash_token(text[start:end])
        digest = self.cache.get(packed)
        if not digest:
            digest = self.hash_token(text[start:end])
            self.cache.put(packed, digest)
        return digest


class TextOperator(Operator):
    """Counts the hashed n-grams of one text field.

    Args:
        name: The field's name.
        slots: The output columns.
        is_apart: Whether tokens are prefixed with `name`, so that fields hash independently.
        tokenizer: Splits a text into words, in place of the default tokenizer.
        word_range: The minimum and maximum length of word n-grams, or (0, 0) for none.
        character_range: The same for character n-grams.
        shapes: Whether to hash word shapes instead of words.
        binary: Whether to emit presence instead of counts.
        l2: Whether to scale each text's outputs to unit L2 norm.
    """

    def __init__(
        self,
        name: FieldName,
        slots: HashedColumns,
        is_apart: bool,
        tokenizer: Callable[[str], Iterable[Value]] | None,
        word_range: tuple[int, int],
        character_range: tuple[int, int],
        shapes: bool,
        binary: bool,
        l2: bool,
    ) -> None:
        super().__init__(name, slots)
        self.slots = slots
        namespace = f"{name}=" if is_apart else ""
        self.words = Namespace(slots, namespace)
        self.characters = Namespace(slots, namespace + "\0")
        self.tokenizer = tokenizer
        self.min_words, self.max_words = word_range
        self.min_characters, self.max_characters = character_range
        self.shapes = shapes
        self.binary = binary
        self.l2 = l2
        self.counts = SparseAccumulator()

    def describe_inputs(self) -> list[Input]:
        return [Input(self.inputs[0], InputType.TEXT)]

    def make_key(self) -> Key:
        return Key(is_verbatim=True)

    def read_value(self, value: Value, key: Key) -> None:
        key.set_code(1, math.nan)  # a text is never looked up, so its code is arbitrary
        key.text = _format_text(value)

    def emit_features(self, key: Key, context: RecordContext, features: FeatureSink) -> None:
        self.count_tokens(key)
        if self.l2:
            self.counts.normalize_l2()
        for entry in range(self.counts.size):
            features.put_value(self.slots, self.counts.columns[entry], self.counts.values[entry])

    def count_tokens(self, key: Key) -> None:
        """Fill `counts` with the slots of the key's text."""
        self.counts.clear()
        if key.text:
            text = to_word_shapes(key.text) if self.shapes else normalize_text(key.text)
            if self.max_words:
                self._count_words(key.text, text)
            if self.max_characters:
                self._count_character_ngrams(f" {' '.join(text.split())} ")

    def _count_words(self, raw_text: str, text: str) -> None:
        if self.tokenizer is not None:
            tokens = [_format_text(token) for token in self.tokenizer(raw_text)]
            self._count_word_ngrams(tokens, self.min_words)
            return
        if self.shapes:
            self._count_word_ngrams(text.split(), self.min_words)
            return
        tokens = []
        scanner = Scanner(text)
        while scanner.advance():
            if self.min_words == 1:
                self._count_hash(self.words.hash_span(text, scanner.start, scanner.end))
            if self.max_words > 1:
                tokens.append(scanner.get_token())
        self._count_word_ngrams(tokens, max(self.min_words, 2))

    def _count_word_ngrams(self, tokens: list[str], min_size: int) -> None:
        for size in range(min_size, self.max_words + 1):
            for start in range(len(tokens) - size + 1):
                self._count_hash(self.words.hash_token(" ".join(tokens[start : start + size])))

    def _count_character_ngrams(self, text: str) -> None:
        for size in range(self.min_characters, self.max_characters + 1):
            for start in range(len(text) - size + 1):
                self._count_hash(self.characters.hash_span(text, start, start + size))

    def _count_hash(self, digest: int) -> None:
        self.counts.add(self.slots.get_column(digest), self.slots.get_sign(digest), self.binary)
