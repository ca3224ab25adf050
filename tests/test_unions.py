"""Unions of encoders, and the names of outputs."""

import pickle

import numpy as np
import pandas as pd
import pytest
from encoder_cases import PROBES, STREAM, drop_zeros, encode_probes, to_records, train_encoder
from river import compose, linear_model, preprocessing

import streamenc as se

X, Y = pd.DataFrame([x for x, _ in STREAM]), [y for _, y in STREAM]


def make_members():
    return [
        se.WoEEncoder("city"),
        se.OneHotEncoder("city"),
        se.CountEncoder("shop", half_life=60, time="at"),
        se.HashingEncoder("shop", bits=4),
        se.BinaryEncoder("shop"),
        compose.Select("shop"),
    ]


def make_union():
    first, *others = make_members()
    return sum(others, first)


def test_outputs_equal_the_training_features_of_a_river_union():
    model_inputs = []

    class Spy(linear_model.LinearRegression):
        def learn_one(self, x, y):
            model_inputs.append(x)

    union = make_union()
    assert isinstance(union, compose.TransformerUnion)
    assert isinstance(union, se.Encoder)
    for pipeline in (
        compose.Pipeline(compose.TransformerUnion(*make_members()), Spy()),
        make_union() | Spy(),
    ):
        train_encoder(pipeline)
    train_encoder(compose.Pipeline(make_union(), Spy()))
    assert model_inputs == [union.learn_transform_one(x, y) for x, y in STREAM] * 3


def test_frames_and_matrices_equal_records():
    looped, batched = make_union(), make_union()
    expected = [drop_zeros(looped.learn_transform_one(x, y)) for x, y in STREAM]
    assert list(map(drop_zeros, to_records(batched.learn_transform_many(X, Y)))) == expected
    assert se.dumps(batched) == se.dumps(looped)
    matrix, names = batched.transform_sparse(pd.DataFrame(PROBES)), batched.feature_names()
    actual = [drop_zeros(dict(zip(names, row, strict=True))) for row in matrix.toarray()]
    assert actual == list(map(drop_zeros, encode_probes(looped)))


@pytest.mark.parametrize("codec", [se, pickle])
def test_serializes_and_merges(codec):
    first = codec.loads(codec.dumps(train_encoder(make_union(), STREAM[:100])))
    merged, single_pass = (
        first.merge(train_encoder(make_union(), STREAM[100:])),
        train_encoder(make_union()),
    )
    assert encode_probes(merged) == [pytest.approx(row) for row in encode_probes(single_pass)]


@pytest.mark.parametrize(
    "wrap", [lambda encoder: encoder, lambda encoder: encoder | linear_model.LinearRegression()]
)
def test_no_part_learns_a_rejected_record(wrap):
    features = make_union()
    model, state = wrap(features), se.dumps(features)
    for x, y in (PROBES[0], 2), (PROBES[0] | {"at": None}, 1), (PROBES[0] | {"shop": []}, 1):
        with pytest.raises(se.InputError):
            model.learn_one(x, y)
    with pytest.raises(se.InputError, match="label"):
        features.learn_many(X, [*Y[:-1], 2])
    assert se.dumps(features) == state


@pytest.mark.parametrize(
    "make_encoder",
    [
        lambda **options: se.CountEncoder("a", half_life=5, **options) + se.CountEncoder("a"),
        lambda **options: se.CountEncoder(**options) + se.CountEncoder(["a", "b"]),
        lambda **options: se.OneHotEncoder(**options) + se.OneHotEncoder(),
        lambda **options: se.TableEncoder("a", **options) + se.TableEncoder("b"),
        lambda **options: se.LabelEncoder("a", **options) + compose.Select("a:label"),
    ],
)
def test_rejects_parts_with_colliding_output_names(make_encoder):
    with pytest.raises(ValueError, match="prefix="):
        make_encoder()
    features = make_encoder(prefix="fast_").learn_transform_one({"a": 1, "b": 2, "a:label": 3}, 1)
    assert {name.startswith("fast_") for name in features} == {True, False}


def test_hashers_sum_in_shared_slots():
    union = se.loads(se.dumps(se.HashingEncoder("a", bits=1) + se.HashingEncoder("b", bits=1)))
    for value in range(8):
        x = {"a": "x", "b": value}
        assert union.transform_one(x) == se.HashingEncoder(bits=1).transform_one(x)


def test_other_member_types_produce_a_river_union():
    mixed = se.CountEncoder("a") + se.WoEEncoder("a") + preprocessing.StandardScaler()
    assert (type(mixed), len(mixed)) == (compose.TransformerUnion, 3)


def test_pipelines_with_river_renamers_save_and_load():
    fast = se.CountEncoder("city", half_life=5) | compose.Prefixer("fast_")
    pipeline = fast + se.CountEncoder("city") | compose.Renamer({"city:count": "n"})
    assert encode_probes(se.loads(se.dumps(train_encoder(pipeline)))) == encode_probes(pipeline)
    assert set(encode_probes(pipeline)[0]) == {"fast_city:count", "n"}


def test_column_indices_are_stable_as_categories_arrive():
    encoder, names = se.OneHotEncoder() + se.BinaryEncoder("shop") + se.TableEncoder(bits=2), []
    for start in range(0, 300, 30):
        encoder.learn_many(X[start : start + 30].drop(columns="at" if start < 90 else []), Y[:30])
        encoder = se.loads(se.dumps(encoder))
        assert encoder.feature_names()[: len(names)] == names
        names = encoder.feature_names()


def test_safe_names_are_minimally_escaped_and_distinct():
    assert list(se.WoEEncoder("shop", safe_names=True).transform_one({"shop": 1})) == ["shop_woe"]
    texts = ["x", "a b", "a_b", "a:b", "a,b", "a%2Cb", "50%", '[{"<}]', "\n"]
    encoder = se.OneHotEncoder("tier", safe_names=True) + se.CountEncoder(texts, safe_names=True)
    encoder.learn_many(
        pd.DataFrame(np.tile(texts, (len(texts) + 1, 1)).T, columns=["tier", *texts])
    )
    names = encoder.feature_names()
    assert {"tier=x", "tier=a b", "tier=50%"} <= set(names)
    assert not set("".join(names)) & set('",:[]{}<\n')
    assert len(set(names)) == 2 * len(texts)
