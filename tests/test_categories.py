"""Canonical category text, field selection, and output names."""

import datetime as dt
import enum
import ipaddress
import math
from collections import Counter, defaultdict
from decimal import Decimal
from types import MappingProxyType

import mmh3
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from river import compose

import streamenc as se

Color = enum.Enum("Colour", {"RED": "red"})
NOON = dt.datetime(2024, 2, 3, 12)

VALUES_BY_TEXT = {
    "7": [7, 7.0, np.int64(7), np.float32(7), Decimal("7.00"), "7", np.str_("7"), np.array(7)],
    "0": [0, -0.0],
    "-1": [-1],
    "1.5": [1.5, Decimal("1.50")],
    "0.1": [0.1, np.float32(0.1), float(np.float32(0.1))],
    "1000000.25": [1000000.25],
    "Zürich": ["Z\xfcrich", "Zu\u0308rich"],
    "007": ["007"],
    "-0": ["-0"],
    "7.0": ["7.0"],
    "Paris ": ["Paris "],
    "True": [True, np.True_],
    "123456789012345678901234567890": [123456789012345678901234567890],
    "1" + "0" * 5000: [10**5000],
    "2024-02-03": [dt.date(2024, 2, 3), np.datetime64("2024-02-03")],
    "2024-02-03T12:00:00": [NOON, pd.Timestamp(NOON), np.datetime64(NOON, "ns")],
    "red": [Color.RED, b"red"],
    "10.0.0.1": [ipaddress.ip_address("10.0.0.1")],
    "": [None, math.nan, pd.NA, pd.NaT, "", np.datetime64("NaT", "s"), Decimal("NaN"), []],
}


@pytest.mark.parametrize("text", VALUES_BY_TEXT, ids=lambda text: text[:30])
def test_equivalent_values_share_canonical_text(text):
    encoder = se.OneHotEncoder("a")
    for value in VALUES_BY_TEXT[text]:
        assert encoder.learn_transform_one({"a": value}) == {f"a={text}": 1}


@given(
    st.lists(
        st.integers() | st.integers(-3, 3) | st.text(max_size=10) | st.text("\0a中", max_size=3)
    )
)
def test_counts_match_collections_counter(values):
    encoder, counter = se.CountEncoder(), Counter()
    for value in values * 2:
        assert encoder.learn_transform_one({"a": value}) == {"a:count": counter[str(value)]}
        counter[str(value)] += 1


def test_missing_category_is_distinct_from_unseen():
    encoder = se.CountEncoder("a")
    for x in {"a": None}, {}, {"a": "x"}:
        encoder.learn_one(x)
    assert [encoder.transform_one({"a": value})["a:count"] for value in ("", "y")] == [2, 0]


def test_collection_items_are_separate_categories():
    one_hot, target = se.OneHotEncoder(), se.TargetEncoder(smoothing=0)
    assert list(one_hot.learn_transform_one({"a": {"y", "x"}})) == ["a=x", "a=y"]
    target.learn_one({"a": ["x", "y", "y"]}, 1)
    target.learn_one({"a": "y"}, 0)
    assert target.transform_one({"a": ("x", "y")}) == {"a:mean": (1 + 0.5) / 2}
    hasher = se.HashingEncoder()
    assert hasher.transform_one({"a": [1, 2]}) == {hasher.slot("a", 1): 1, hasher.slot("a", 2): 1}
    with pytest.raises(se.InputError, match=r"'a'.*collection"):
        se.LabelEncoder().learn_one({"a": ["x"]})


def test_mutated_collection_is_parsed_again():
    encoder, x = se.OneHotEncoder(), {"a": ["x"]}
    encoder.learn_one(x)
    x["a"].append("y")
    assert encoder.learn_transform_one(x) == {"a=x": 1, "a=y": 1}


@pytest.mark.parametrize(
    "value", [[["nested"]], 1j, list(range(100_001)), 10**10_000, Decimal("1e999999")], ids=type
)
def test_rejects_unsupported_or_oversized_value(value):
    with pytest.raises(se.InputError, match="'a'"):
        se.OneHotEncoder().learn_one({"a": value})


def test_accepts_any_mapping_as_record():
    for x in Counter(a=2), defaultdict(int, a=2), MappingProxyType({"a": 2}), pd.Series({"a": 2}):
        assert se.OneHotEncoder().learn_transform_one(x) == {"a=2": 1}
    with pytest.raises(se.InputError, match="dict"):
        se.OneHotEncoder().learn_one(["a"])


def test_open_field_set_encodes_fields_of_each_record():
    encoder = se.LabelEncoder()
    records = [{"a": "x"}, {"b": "y", "a": "z"}, {"a": "x", "b": "y"}, {0: "w"}, {}]
    assert [encoder.learn_transform_one(x) for x in records] == [
        {"a:label": 1},
        {"b:label": 1, "a:label": 2},
        {"a:label": 1, "b:label": 1},
        {"0:label": 1},
        {},
    ]


def test_output_names_do_not_collide():
    encoder = se.OneHotEncoder(["a", "a=b", "a*c", ("a", "c")])
    assert len(encoder.learn_transform_one({"a": "b=c", "a=b": "c", "a*c": "b=c*", "c": ""})) == 4
    crosses = se.LabelEncoder([("a", "b")])
    pairs = [("x*", "y"), ("x", "*y"), ("x\\", "*y"), ("x\\*", "y")]
    codes = [crosses.learn_transform_one({"a": a, "b": b})["a*b:label"] for a, b in pairs]
    assert codes == [1, 2, 3, 4]
    with pytest.raises(se.InputError, match="output name 1"):
        se.CountEncoder().learn_one({1: "x", "1": "y"})


def test_passes_fields_through_only_on_request():
    x = {"city": "Oslo", "amount": 3}
    union = se.CountEncoder("city") + se.LabelEncoder("city") + compose.Select("amount")
    assert union.transform_one(x) == {"city:count": 0, "city:label": 0, "amount": 3}
    passthrough = se.CountEncoder("city", keep_rest=True)
    assert passthrough.transform_one(x) == {"city:count": 0, "amount": 3}
    with pytest.raises(se.InputError, match="collide"):
        passthrough.transform_one(x | {"city:count": 9})


@pytest.mark.parametrize(("typo", "record_count"), [("ctiy", 1), ("region", 300)])
def test_warns_once_for_unobserved_field(typo, record_count):
    encoder = se.CountEncoder(typo)
    with pytest.warns(se.StreamWarning, match=typo) as caught:
        [encoder.learn_one({"city": "Oslo"}) for _ in range(record_count)]
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.filterwarnings("error")
def test_optional_field_does_not_warn():
    encoder = se.CountEncoder("coupon")
    for row in range(300):
        encoder.learn_one({"coupon": "x"} if row == 20 else {"city": "Oslo"})
    assert encoder.transform_one({}) == {"coupon:count": 299}


@pytest.mark.parametrize(
    "encoder_type", [se.LabelEncoder, se.OneHotEncoder, se.CountEncoder, se.WoEEncoder]
)
def test_unknown_parameter_gives_nan_or_error(encoder_type):
    lenient, strict = encoder_type(unknown="nan"), encoder_type(unknown="error", max_categories=1)
    for encoder in lenient, strict:
        encoder.learn_one({"a": "x"}, 1)
    assert [math.isnan(value) for value in lenient.transform_one({"a": "y"}).values()] == [True]
    assert lenient.transform_many(pd.DataFrame({"a": ["x", "y"]})).isna().values.tolist() == [
        [0],
        [1],
    ]
    state = se.dumps(strict)
    with pytest.raises(se.InputError, match=r"'a'.*'y' is unseen"):
        strict.learn_transform_one(
            {"b": "new", "a": "y"} if not strict._supervised else {"a": "y"}, 1
        )
    with pytest.raises(se.InputError, match="'y' is unseen"):
        strict.learn_transform_many(pd.DataFrame({"a": ["x", "y"]}), [1, 0])
    assert se.dumps(strict) == state


@pytest.mark.parametrize(
    ("make_encoder", "message"),
    [
        (lambda: se.HashingEncoder(bits=0), "bits"),
        (lambda: se.TextHasher(bits=32), "bits"),
        (lambda: se.HashingEncoder(bits=2.5), "bits"),
        (lambda: se.CountEncoder(["a", "a"]), "fields"),
        (lambda: se.CountEncoder(half_life=0), "half_life"),
        (lambda: se.CountEncoder(half_life=dt.timedelta(1)), "time="),
        (lambda: se.CountEncoder(max_categories=0), "max_categories"),
        (lambda: se.CountEncoder(unknown="ignore"), "unknown"),
        (lambda: se.TargetEncoder(smoothing=-1), "smoothing"),
        (lambda: se.TargetEncoder(smoothing=se.Sigmoid(1), half_life=9), "Sigmoid"),
        (lambda: se.WoEEncoder(prior=1), "prior"),
        (lambda: se.WoEEncoder(classes=["a", "A"]), "distinct"),
        (lambda: se.WoEEncoder(parents={"a": "b", "b": "a"}), "cycle"),
        (lambda: se.OrdinalEncoder({"a": [1, "1"]}), "distinct"),
        (lambda: se.SumEncoder("a"), "categories="),
        (lambda: se.PolynomialEncoder(), "categories="),
    ],
)
def test_rejects_invalid_parameter_by_name(make_encoder, message):
    with pytest.raises(ValueError, match=message):
        make_encoder()


def test_parameters_are_copied_and_read_only():
    fields = ["a"]
    encoder = se.TargetEncoder(fields)
    fields.append("b")
    assert encoder.fields == ["a"]
    with pytest.raises(AttributeError, match="clone"):
        encoder.smoothing = 1


def test_hashers_use_verbatim_text():
    for value, text in ("Zu\u0308rich", "Zu\u0308rich"), (np.float32(0.1), "0.10000000149011612"):
        slot = abs(mmh3.hash(f"a={text}")) % 2**20
        assert se.HashingEncoder().transform_one({"a": value}) == {slot: 1}
        assert se.HashingEncoder().transform_sparse(pd.DataFrame({"a": [value]})).indices == [slot]


def test_version_1_keys_are_canonicalized():
    keys = ["Zu\u0308rich", "Z\xfcrich", "0.10000000149011612"]
    field = {"name": "a", "keys": keys, "sums": np.array([7.0, 1, 2, 4]), "unfaded_weight": 7}
    field |= {"evicted": 0, "error": 0, "survivor_errors": []}
    counts, codes = se.CountEncoder("a"), se.LabelEncoder("a")
    for encoder in counts, codes:
        encoder.restore({"now": 0, "uncarried": [], "fields": [field]})
    for value, count, code in (keys[0], 3, 2), (0.1, 4, 3), (np.float32(0.1), 4, 3):
        assert (counts + codes).transform_one({"a": value}) == {"a:count": count, "a:label": code}


def test_rejects_ambiguous_eight_digit_time():
    encoder = se.CountEncoder("a", time="t")
    encoder.learn_one({"a": 1, "t": 20240101})
    with pytest.raises(se.InputError, match=r"ambiguous.*2024-01-01"):
        encoder.learn_one({"a": 1, "t": "20240101"})


def test_date_format_without_year_uses_1900():
    encoder = se.TableEncoder(dates={"d": "%d/%m %H:%M"})
    reference = se.TableEncoder(dates=["d"])
    for day, label in (7, 1), (8, 0), (7, 1):
        features = encoder.learn_transform_one({"d": f"0{day}/03 10:00"}, label)
        assert features == reference.learn_transform_one({"d": f"1900-03-0{day} 10:00"}, label)
    assert encoder.kinds() == {"d": "date"}


@pytest.mark.parametrize(
    ("text", "message"),
    [("29/02 10:00", "'%d/%m %H:%M' has no year"), ("30/02 10:00", "'30/02 10:00'(?!.*no year)")],
)
def test_missing_year_error_is_raised_only_for_february_29(text, message):
    with pytest.raises(se.InputError, match=message):
        se.TableEncoder(dates={"d": "%d/%m %H:%M"}).learn_one({"d": text}, 1)
