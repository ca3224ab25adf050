"""A column that holds the labels is not encoded unless it is named."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from river import linear_model

import streamenc as se

ROW_COUNT = 1000
RNG = np.random.default_rng(0)
Y = RNG.random(ROW_COUNT) < 0.2
FEATURES = pd.DataFrame({"shop": RNG.integers(0, 9, ROW_COUNT).astype(str), "country": "NO"})
X = FEATURES.assign(fraud=np.where(Y, "bad", "good"), is_good=1 - Y)


@pytest.mark.parametrize("make_frame", [pd.DataFrame, pl.from_pandas, pa.table])
@pytest.mark.parametrize("y", [Y, Y.tolist(), pa.chunked_array([Y]), X["fraud"] == "bad"])
def test_omits_columns_that_map_one_to_one_to_the_labels(make_frame, y):
    actual = se.WoEEncoder().learn_transform_many(make_frame(X), y)
    assert actual.equals(se.WoEEncoder().learn_transform_many(make_frame(FEATURES), Y))


def test_encodes_named_columns_and_inexact_matches():
    assert list(se.WoEEncoder("fraud").learn_transform_many(X, Y)) == ["fraud:woe"]
    assert se.WoEEncoder().learn_transform_many(X, [*Y[:-1], not Y[-1]]).shape[1] == 4
    assert se.WoEEncoder().learn_transform_many(FEATURES, Y & False).shape[1] == 2


def test_continuous_labels_match_only_monotonic_columns():
    price, area = RNG.lognormal(size=(2, ROW_COUNT))
    frame = pd.DataFrame({"price": price, "area": area, "id": map(str, range(ROW_COUNT))})
    encoded = se.TargetEncoder().learn_transform_many(frame, np.log(price))
    assert list(encoded) == ["area:mean", "id:mean"]


@pytest.mark.parametrize("encoder", [se.WoEEncoder(), se.OneHotEncoder(), se.HashingEncoder()])
@pytest.mark.parametrize("convert", [pd.DataFrame, np.asarray])
def test_sklearn_ignores_label_columns(encoder, convert):
    adapter, reference = (encoder.to_sklearn(sparse_output=True) for _ in range(2))
    actual, expected = (
        adapter.fit_transform(convert(X), Y),
        reference.fit_transform(convert(FEATURES), Y),
    )
    assert (actual != expected).nnz == 0
    adapter.fit(convert(X), Y).partial_fit(convert(X[:10]), Y[:10])
    reference.fit(convert(FEATURES), Y).partial_fit(convert(FEATURES[:10]), Y[:10])
    assert (adapter.transform(convert(X)) != reference.transform(convert(FEATURES))).nnz == 0


def test_sklearn_transform_does_not_require_label_columns():
    assert se.WoEEncoder().to_sklearn().fit(X, Y).transform(FEATURES).shape == (ROW_COUNT, 2)


@pytest.mark.parametrize("model_type", [se.LinearClassifier, linear_model.LogisticRegression])
def test_warm_start_ignores_label_columns(model_type):
    actual, expected = (se.WoEEncoder() | model_type() for _ in range(2))
    se.warm_start(actual, X, Y)
    se.warm_start(expected, FEATURES, Y)
    record = X.iloc[0].to_dict()
    assert actual.predict_proba_one(record) == expected.predict_proba_one(record)
