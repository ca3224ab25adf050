import pickle
import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from encoder_cases import ENCODER_FACTORIES, PROBES, STREAM, drop_zeros, train_encoder
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import streamenc as se

X = pd.DataFrame([x for x, _ in STREAM])
Y = np.array([y for _, y in STREAM])


def convert_to_records(adapter, matrix):
    names = adapter.get_feature_names_out()
    assert matrix.shape[1] == len(names)
    if isinstance(matrix, np.ndarray):
        return [drop_zeros(dict(zip(names, row, strict=True))) for row in matrix]
    return [dict(zip(names[row.indices], row.data, strict=True)) for row in matrix]


@pytest.mark.filterwarnings("ignore::streamenc.StreamWarning")
@pytest.mark.parametrize("name", ENCODER_FACTORIES)
def test_fit_equals_record_loop(name):
    make_encoder = ENCODER_FACTORIES[name]
    safe = train_encoder(make_encoder().clone({"safe_names": True}))
    expected = [drop_zeros(safe.transform_one(x)) for x in PROBES[:5]]
    refitted = make_encoder().to_sklearn().fit(X[:9], Y[:9]).fit(X, Y)
    incremental = (
        make_encoder().to_sklearn().partial_fit(X[:99], Y[:99]).partial_fit(X[99:], Y[99:])
    )
    for adapter in refitted, pickle.loads(pickle.dumps(incremental)):
        assert convert_to_records(adapter, adapter.transform(pd.DataFrame(PROBES[:5]))) == expected


@pytest.mark.parametrize("encoder_class", [se.WoEEncoder, se.TableEncoder])
def test_fit_transform_equals_record_loop_on_shuffled_rows(encoder_class):
    order = np.random.RandomState(3).permutation(len(X))
    encoder, weights = encoder_class(["city", "shop"], safe_names=True), np.arange(len(X)) % 3
    adapter = encoder.to_sklearn(random_state=3)
    actual = convert_to_records(adapter, adapter.fit_transform(X, Y, sample_weight=weights))
    for row in order:
        assert actual[row] == drop_zeros(encoder.learn_transform_one(*STREAM[row], weights[row]))


@pytest.mark.parametrize("options", [{}, {"half_life": 500}, {"window": 500}])
@pytest.mark.parametrize("encoder_class", [se.TargetEncoder, se.WoEEncoder, se.CountEncoder])
def test_rows_sorted_by_label_do_not_leak(encoder_class, options):
    ids = pd.DataFrame({"id": np.random.default_rng(0).integers(0, 1000, 6000)})
    labels = (np.arange(6000) >= 3000) ^ (np.arange(6000) % 50 == 0)
    encoded = encoder_class(**options).to_sklearn().fit_transform(ids, labels)
    assert roc_auc_score(labels, encoded[:, 0]) == pytest.approx(0.5, abs=0.03)


def test_column_transformer_outputs_frames():
    steps = [
        ("woe", se.WoEEncoder().to_sklearn(), ["shop"]),
        ("hot", se.OneHotEncoder().to_sklearn(), ["city"]),
        ("text", se.TextHasher(bits=2).to_sklearn(), "city"),
    ]
    columns = ColumnTransformer(steps).set_output(transform="pandas")
    shuffled = X.sample(frac=1, random_state=0)
    encoded = columns.fit_transform(shuffled, Y[shuffled.index])
    assert encoded.index.equals(shuffled.index)
    assert (encoded["hot__city=Oslo"] == (shuffled["city"] == "Oslo")).all()
    assert list(columns.transform(X)) == list(encoded) == list(columns.get_feature_names_out())


def test_grid_search_sets_encoder_parameters():
    pipeline = make_pipeline(se.WoEEncoder("city").to_sklearn(), LogisticRegression())
    grid = {"sklearnencoder__smoothing": [1e9, 5]}
    search = GridSearchCV(pipeline, grid, scoring="neg_log_loss", cv=3).fit(X, Y)
    assert search.best_estimator_[0].encoder_.smoothing == 5


def test_accepts_arrays_and_passthrough_columns():
    rows = np.array([["a", 1], ["b", None], ["a", 1.0]], dtype=object)
    adapter = se.CountEncoder().to_sklearn().fit(rows)
    assert adapter.transform(rows).tolist() == [[2, 2], [1, 1], [2, 2]]
    assert list(adapter.get_feature_names_out()) == ["x0_count", "x1_count"]
    with pytest.raises(se.InputError, match="expecting 2 features"):
        adapter.transform(rows[:, :1])
    passthrough = (
        se.LabelEncoder("city", keep_rest=True).to_sklearn().set_output(transform="pandas")
    )
    assert passthrough.fit_transform(X[["city", "shop"]])["shop"].tolist() == X["shop"].tolist()


def test_trained_encoder_is_fitted_but_clone_is_not():
    adapter = train_encoder(se.CountEncoder("city")).to_sklearn()
    assert adapter.transform(pd.DataFrame({"city": ["Oslo"]})) == (X["city"] == "Oslo").sum()
    with pytest.raises(NotFittedError):
        clone(adapter).transform(X)


def test_the_comparison_example_ranks_ten_encodings(capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["compare_encodings.py", "--rows", "1500"])
    runpy.run_path(Path(__file__).parents[1] / "examples/compare_encodings.py", run_name="__main__")
    assert sum("│ 0." in line for line in capsys.readouterr().out.splitlines()) == 10


def test_integer_fields_are_indices_and_passthrough_preserves_dtypes():
    assert se.CountEncoder([1, 0]).to_sklearn().fit([["a", "x"], ["b", "x"]]).transform(
        [["a", "x"]]
    ).tolist() == [[2, 1]]
    passthrough = (
        se.TargetEncoder("city", keep_rest=True).to_sklearn().set_output(transform="pandas")
    )
    assert passthrough.fit_transform(X, Y).dtypes.tolist() == [float, *X.dtypes[1:]]
