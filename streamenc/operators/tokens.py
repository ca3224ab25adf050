"""The default tokenizer.

Words are runs of letters, digits and combining marks. A symbol such as `$` or `!` is a token of its
own, and other punctuation only separates. Scripts that do not put spaces between words or their
endings give overlapping pairs of characters, and each Chinese character also stands alone.
"""

import re
import sys
import unicodedata

import numpy as np

_SEPARATOR, _LETTER, _SYMBOL, _SYLLABLE, _IDEOGRAPH = 1, 2, 3, 4, 5
# Each code point's character class, or 0 until it is first classified.
_class_cache = np.zeros(sys.maxunicode + 1, np.uint8).data

_TOKEN_PUNCTUATION = "!?#%&*@"
_SYLLABIC_SCRIPTS = ("HANGUL", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR")
_INVISIBLE = re.compile("[\xad\u200b-\u200f\u202a-\u202e\u2060-\u2064\ufe00-\ufe0f\ufeff]")
# Normalisation is quadratic in the length of a run of combining marks, so it is done in chunks.
_CHUNK = re.compile(r".{1,1000}(?:\s|\Z)|.{1,1000}", re.DOTALL)


def normalize_text(text: str) -> str:
    """Apply NFKC, fold case, and drop the invisible characters that spammers split words with."""
    return text.lower() if text.isascii() else _normalize_unicode(text).casefold()


def _normalize_unicode(text: str) -> str:
    text = _INVISIBLE.sub("", text)
    chunks = _CHUNK.findall(text) if len(text) > 1000 else [text]
    return "".join([unicodedata.normalize("NFKC", chunk) for chunk in chunks])


def tokenize(text: str) -> list[str]:
    """Split a text into the tokens that `TextHasher` hashes by default.

    Args:
        text: Any text.

    Returns:
        Its words and symbols in order, after NFKC normalisation and case folding.

    Examples:
        >>> tokenize("WIN $100, ｎｏｗ! 免费")
        ['win', '$', '100', 'now', '!', '免', '免费', '费']
    """
    scanner = Scanner(normalize_text(text))
    tokens = []
    while scanner.advance():
        tokens.append(scanner.get_token())
    return tokens


def to_word_shapes(text: str) -> str:
    """Replace words with their shapes.

    Each digit becomes `0`, and each run of letters becomes `A` (upper case), `a` (lower case) or
    `x` (caseless). Other characters are unchanged.

    >>> to_word_shapes("Call 0800-123 NOW, 免费!")
    'Aa 0000-000 A, x!'
    """
    shapes = []
    previous = " "
    for character in text if text.isascii() else _normalize_unicode(text):
        shape = _get_shape(character)
        if shape != previous or shape not in "Aax":
            shapes.append(shape)
        previous = shape
    return "".join(shapes)


def _get_shape(character: str) -> str:
    if character.isdigit():
        return "0"
    if _get_class(character) in (_SEPARATOR, _SYMBOL):
        return character
    if character.isupper():
        return "A"
    return "a" if character.islower() else "x"


def _get_class(character: str) -> int:
    return _class_cache[ord(character)] or _cache_class(character)


def _cache_class(character: str) -> int:
    character_class = _class_cache[ord(character)] = _classify_character(character)
    return character_class


def _classify_character(character: str) -> int:
    major_category = unicodedata.category(character)[0]
    if major_category == "S" or character in _TOKEN_PUNCTUATION:
        return _SYMBOL
    if major_category not in "LMN":
        return _SEPARATOR
    name = unicodedata.name(character, "")
    if name.startswith(("CJK", "IDEOGRAPHIC")):
        return _IDEOGRAPH
    return _SYLLABLE if major_category != "N" and name.startswith(_SYLLABIC_SCRIPTS) else _LETTER


class Scanner:
    """Iterates over the token spans `start:end` of a normalised text, without copying them."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.start = self.end = self.next_start = 0
        self.pair_is_next = False

    def get_token(self) -> str:
        return self.text[self.start : self.end]

    def advance(self) -> bool:
        """Move to the next token, and return whether there is one."""
        if self.pair_is_next:
            self.pair_is_next = False
            self.end += 1
            return True
        text = self.text
        size = len(text)
        for start in range(self.next_start, size):
            character_class = _get_class(text[start])
            if character_class == _SEPARATOR:
                continue
            end = start + 1
            if character_class == _LETTER:
                while end < size and _get_class(text[end]) == _LETTER:
                    end += 1
            self.start, self.end, self.next_start = start, end, end
            if character_class < _SYLLABLE:
                return True
            starts_pair = end < size and _get_class(text[end]) >= _SYLLABLE
            if character_class == _IDEOGRAPH:
                self.pair_is_next = starts_pair
                return True
            if starts_pair:
                self.end += 1
                return True
            if start == 0 or _get_class(text[start - 1]) < _SYLLABLE:
                return True
        return False
