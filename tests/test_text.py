"""TextHasher and its tokenizer."""

import itertools
import math
import unicodedata

import mmh3
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.feature_extraction import FeatureHasher
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer

import streamenc as se
from streamenc.operators.tokens import normalize_text, to_word_shapes

TEXTS = [
    "the cat sat on the mat and the cat slept",
    "WIN $100 now!!! Supercalifragilistic offers, 50% off",
    "Grüße aus Köln, naïve café",
    "免费领取 무료 상품권을 こんにちは",
]
ALPHABET = "abAB19 \n.,-$!é\u0301ßǅ٣免费領々무료かター๑ก😀\u200b\ud800\0"
texts = st.text(st.sampled_from(ALPHABET), max_size=30) | st.text(max_size=30)


def row_to_dict(row):
    return {int(slot): value for slot, value in zip(row.indices, row.data, strict=True) if value}


def compute_slot(token, bits=20):
    return abs(mmh3.hash(token.encode("utf-8", "surrogatepass"))) % 2**bits


@pytest.mark.parametrize("text", TEXTS)
@pytest.mark.parametrize("bits", [3, 20])
@pytest.mark.parametrize("signed", [False, True])
def test_counts_equal_feature_hashers(text, bits, signed):
    peer = FeatureHasher(2**bits, input_type="string", alternate_sign=signed)
    actual = se.TextHasher(bits=bits, binary=False, signed=signed).transform_one(text)
    assert {slot: count for slot, count in actual.items() if count} == row_to_dict(
        peer.transform([se.tokenize(text)])
    )


@pytest.mark.parametrize("text", TEXTS)
@pytest.mark.parametrize("ngram_range", [(1, 1), (1, 2), (2, 3)])
@pytest.mark.parametrize(("binary", "norm"), [(True, None), (False, None), (False, "l2")])
@pytest.mark.parametrize("tokenizer", [None, str.split])
def test_options_equal_hashing_vectorizers(text, ngram_range, binary, norm, tokenizer):
    options = {"ngram_range": ngram_range, "binary": binary, "norm": norm}
    peer = HashingVectorizer(
        tokenizer=tokenizer or se.tokenize,
        token_pattern=None,
        lowercase=False,
        alternate_sign=False,
        **options,
    )
    actual = se.TextHasher(tokenizer=tokenizer, **options).transform_one(text)
    assert actual == pytest.approx(row_to_dict(peer.transform([text])))


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Don't pay $5.99!", ["don", "t", "pay", "$", "5", "99", "!"]),
        ("ＦＲＥＥ 𝐦𝐨𝐧𝐞𝐲 Straße", ["free", "money", "strasse"]),
        ("vi\u200bag\xadra", ["viagra"]),
        ("cafe\u0301", ["café"]),
        ("नमस्ते दुनिया", ["नमस्ते", "दुनिया"]),
        ("免费abc", ["免", "免费", "费", "abc"]),
        ("상품권을 다", ["상품", "품권", "권을", "다"]),
        ("ｾｰﾙ中", ["セー", "ール", "ル中", "中"]),
        ("a\ud800b", ["a", "b"]),
    ],
)
def test_tokenizes_examples(text, tokens):
    assert se.tokenize(text) == tokens


def classify_character(character):
    group, name = unicodedata.category(character)[0], unicodedata.name(character, "")
    scripts = ("HANGUL", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR")
    if group == "S" or character in "!?#%&*@":
        return "symbol"
    if group not in "LMN":
        return "gap"
    unspaced = is_ideograph(character) or (group != "N" and name.startswith(scripts))
    return "unspaced" if unspaced else "letter"


def is_ideograph(character):
    return unicodedata.name(character, "").startswith(("CJK", "IDEOGRAPHIC"))


def tokenize_naively(text):
    for character_class, characters in itertools.groupby(normalize_text(text), classify_character):
        run = "".join(characters)
        if character_class == "letter":
            yield run
        elif character_class == "symbol":
            yield from run
        elif character_class == "unspaced":
            for index, character in enumerate(run):
                if is_ideograph(character) or len(run) == 1:
                    yield character
                if index + 1 < len(run):
                    yield run[index : index + 2]


@settings(max_examples=400)
@given(texts)
def test_the_scanner_equals_a_naive_model(text):
    tokens = list(tokenize_naively(text))
    assert se.tokenize(text) == tokens
    assert se.TextHasher().transform_one(text) == dict.fromkeys(map(compute_slot, tokens), 1)


@settings(max_examples=200)
@given(texts, st.booleans())
def test_character_ngrams_are_those_of_the_padded_text(text, shapes):
    padded = (
        f" {' '.join((to_word_shapes if shapes else normalize_text)(text).split())} "
        if text
        else ""
    )
    grams = [
        padded[start : start + size] for size in (2, 3) for start in range(len(padded) - size + 1)
    ]
    hasher = se.TextHasher(ngram_range=None, char_ngram_range=(2, 3), shapes=shapes)
    assert hasher.transform_one(text) == {compute_slot("\0" + gram): 1 for gram in grams}


def test_hash_cache_does_not_change_outputs():
    hasher = se.TextHasher()
    words = [f"w{number}" for number in range(50_000)]
    for _ in range(2):
        assert hasher.transform_one(" ".join(words)).keys() == set(map(compute_slot, words))


def test_shapes_keep_case_digits_and_punctuation_but_no_words():
    hasher = se.TextHasher(shapes=True)
    assert to_word_shapes("Über 42 ÉTÉ, 무료 \0!!") == "Aa 00 A, x \0!!"
    assert hasher.transform_one("Win $25") == {compute_slot("Aa"): 1, compute_slot("$00"): 1}
    assert to_word_shapes("E\u0301TE\u0301 ４") == "A 0"
    assert hasher.slot("$99") == compute_slot("$00")


def test_custom_tokens_are_hashed_verbatim():
    hasher = se.TextHasher(tokenizer=str.split)
    assert hasher.transform_one("Free a\ud800") == {
        compute_slot("Free"): 1,
        compute_slot("a\ud800"): 1,
    }


@pytest.mark.parametrize("record", [{}, {"body": None}, {"body": math.nan}, {"body": ""}])
def test_missing_text_has_no_tokens(record):
    assert se.TextHasher("body", char_ngram_range=(1, 2), norm="l2").transform_one(record) == {}


def test_fields_are_hashed_and_normalized_separately():
    hasher = se.TextHasher(["subject", "body"], norm="l2")
    assert hasher.transform_one({"subject": "hi", "body": "hi you"}) == pytest.approx(
        {
            compute_slot("subject=hi"): 1,
            compute_slot("body=hi"): 0.5**0.5,
            compute_slot("body=you"): 0.5**0.5,
        }
    )
    assert hasher.slot("HI", "body") == compute_slot("body=hi")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ngram_range": (2, 1)}, "ngram_range"),
        ({"char_ngram_range": 3}, "must be a pair"),
        ({"ngram_range": None}, "cannot both be None"),
        ({"norm": "l1"}, "norm"),
        ({"tokenizer": "words"}, "tokenizer"),
        ({"tokenizer": str.split, "shapes": True}, "shapes"),
    ],
)
def test_error_names_the_invalid_parameter(options, message):
    with pytest.raises(ValueError, match=message):
        se.TextHasher(**options)


def test_rejects_non_text_value():
    with pytest.raises(se.InputError, match=r"body.*not text"):
        se.TextHasher("body").transform_one({"body": {"a": 1}})


@pytest.mark.parametrize("norm", [None, "l2"])
def test_idf_equals_scikit_learn_on_earlier_texts(norm):
    texts = ["red tea", "red red cup", "", "new tea cup", "tea tea red pot"]
    hasher = se.TextHasher(bits=8, binary=False, idf=True, norm=norm)
    counts = se.TextHasher(bits=8, binary=False).transform_sparse(texts)
    expected = TfidfTransformer(norm=norm).fit(counts[:-1]).transform(counts[-1])
    *_, last = map(hasher.learn_transform_one, texts)
    assert last == pytest.approx(dict(zip(expected.indices, expected.data, strict=True)))
    assert not hasher.spec.is_stateless


def test_idf_unlearns_only_learned_texts():
    hasher = se.TextHasher(bits=8, idf=True)
    hasher.learn_one("red tea")
    before = hasher.transform_one("red cup")
    hasher.learn_one("red cup")
    hasher.unlearn_one("red cup")
    assert hasher.transform_one("red cup") == before
    with pytest.raises(se.InputError, match="never learned"):
        hasher.unlearn_one("red cup")
    with pytest.raises(ValueError, match="another seed"):
        hasher.clone({"seed": 1}, include_attributes=True)
