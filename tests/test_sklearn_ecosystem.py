"""The adapter under scikit-learn's own checks, in its meta-estimators, and before boosted trees."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMClassifier
from river import compose
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline, make_union
from sklearn.utils.estimator_checks import check_estimator
from xgboost import XGBClassifier

import streamenc as se

RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "shop": RNG.choice(["a", "b", 'c:"d"', "[e]<"], 300),
        "city": RNG.choice(["Oslo", "Rome", "Lima"], 300),
    }
)
Y = ((X["shop"] == "a") ^ (RNG.random(300) < 0.03)).to_numpy(int)
STRING_LABELS = np.where(Y, "lost", "kept")

SUPERVISED_FAILURES = dict.fromkeys(
    ["check_transformer_general", "check_transformer_data_not_an_array"],
    "fit_transform encodes each row without its own label, so it differs from transform",
)
ARRIVAL_ORDER_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": "it shuffles, and codes follow arrival"
}


def to_dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def make_model(encoder):
    return make_pipeline(encoder.to_sklearn(), LogisticRegression())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("encoder", "expected_failures"),
    [
        (se.CountEncoder(), {}),
        (se.HashingEncoder(bits=4), {}),
        (se.OneHotEncoder(), ARRIVAL_ORDER_FAILURES),
        (se.TargetEncoder(), SUPERVISED_FAILURES),
        (se.FrequencyEncoder() + se.TargetEncoder(), SUPERVISED_FAILURES),
    ],
)
def test_check_estimator(encoder, expected_failures):
    results = check_estimator(encoder.to_sklearn(), on_fail=None, on_skip=None)
    assert {result["check_name"] for result in results if result["status"] == "failed"} == {
        *expected_failures
    }


def test_meta_estimators_with_two_jobs():
    members = [("woe", make_model(se.WoEEncoder())), ("hot", make_model(se.OneHotEncoder()))]
    feature_union = make_union(
        se.WoEEncoder().to_sklearn(), se.CountEncoder().to_sklearn(), n_jobs=2
    )
    for estimator in [
        StackingClassifier(members, cv=2, n_jobs=2),
        VotingClassifier(members, voting="soft", n_jobs=2),
        CalibratedClassifierCV(members[0][1], cv=2, n_jobs=2),
        make_pipeline(feature_union, LogisticRegression()),
    ]:
        assert estimator.fit(X, Y).score(X, Y) > 0.9
    probabilities = cross_val_predict(members[0][1], X, Y, cv=2, n_jobs=2, method="predict_proba")
    assert roc_auc_score(Y, probabilities[:, 1]) > 0.9


@pytest.mark.parametrize("naming", [{"positive": "lost"}, {"classes": ["lost", "kept"]}])
def test_rejects_labels_recoded_by_meta_estimator(naming):
    pipeline = make_model(se.WoEEncoder(**naming))
    assert pipeline.fit(X, STRING_LABELS).score(X, STRING_LABELS) > 0.9
    with pytest.raises(se.InputError, match="recode labels"):
        StackingClassifier([("woe", pipeline)]).fit(X, STRING_LABELS)


@pytest.mark.parametrize(
    "trees", [LGBMClassifier(verbose=-1, n_jobs=1), XGBClassifier(n_estimators=5, n_jobs=1)]
)
def test_boosted_trees_accept_output_names(trees):
    union = se.WoEEncoder() + se.OneHotEncoder() + compose.Select("cost[eur]")
    adapter = union.to_sklearn().set_output(transform="pandas")
    frame = X.assign(**{"cost[eur]": 1.5})
    assert make_pipeline(adapter, trees).fit(frame, Y).score(frame, Y) > 0.9
    assert {"shop_woe", "city=Oslo"} < {*adapter.get_feature_names_out()}
    assert "shop:woe" in adapter.encoder_.feature_names()


@pytest.mark.parametrize("is_sparse", [False, True])
def test_only_ordered_parts_train_on_running_values(is_sparse):
    unordered = se.CountEncoder() + se.FrequencyEncoder() + se.HelmertEncoder()
    actual = {}
    for name, encoder in ("all", unordered + se.WoEEncoder()), ("woe", se.WoEEncoder()):
        adapter = encoder.to_sklearn(sparse_output=is_sparse)
        training_matrix = to_dense(adapter.fit_transform(X, Y))
        actual[name] = pd.DataFrame(training_matrix, columns=adapter.get_feature_names_out())
        served = pd.DataFrame(to_dense(adapter.transform(X)), columns=actual[name].columns)
        others = served.columns.difference(["shop_woe", "city_woe"])
        assert actual[name][others].equals(served[others])
    assert actual["all"][list(actual["woe"])].equals(actual["woe"])
    counts = se.CountEncoder("city").to_sklearn().fit_transform(X)
    assert counts[:, 0].tolist() == X.groupby("city")["city"].transform("size").tolist()


def test_fit_transform_takes_rows_in_time_order():
    frame = X.assign(t=RNG.permutation(len(X)) * 60)
    encoder, order = se.WoEEncoder("shop", half_life="1h", time="t"), frame["t"].argsort()
    actual = encoder.to_sklearn().fit_transform(frame, Y)
    assert (actual[order] == encoder.learn_transform_many(frame.iloc[order], Y[order])).all(
        axis=None
    )


def test_grid_search_sets_parameters_of_union_parts():
    union = se.WoEEncoder("shop") + se.CountEncoder("city") + compose.Select("amount")
    grid = {"sklearnencoder__WoEEncoder__smoothing": [1e9, 5]}
    search = GridSearchCV(make_model(union), grid, scoring="neg_log_loss", cv=2).fit(
        X.assign(amount=1), Y
    )
    assert search.best_estimator_[0].encoder_["WoEEncoder"].smoothing == 5


@pytest.mark.parametrize(
    ("encoder", "names"),
    [
        (se.OneHotEncoder(), ["shop=x1", "city=b"]),
        (se.CountEncoder([1, (0, 1)], prefix="n_"), ["n_city_count", "n_shop*city_count"]),
        (se.CountEncoder("x0", keep_rest=True), ["shop_count", "city"]),
    ],
)
def test_names_propagate_through_array_step(encoder, names):
    pipeline = make_pipeline(SimpleImputer(strategy="most_frequent"), encoder.to_sklearn())
    pipeline.fit(pd.DataFrame({"shop": ["x1"], "city": ["b"]}, dtype=object))
    assert pipeline.get_feature_names_out().tolist() == names


def test_rejects_array_for_named_fields():
    adapter = se.WoEEncoder(["city", "shop"]).to_sklearn()
    pipeline = make_pipeline(SimpleImputer(strategy="most_frequent"), adapter)
    with pytest.raises(se.InputError, match="X is an array"):
        pipeline.fit(X.astype(object), Y)
    pipeline.set_output(transform="pandas").fit(X.astype(object), Y)
    assert adapter.encoder_.summary()[0]["category"] in {*X["city"]}
    assert (
        adapter.transform(X.to_numpy()).to_numpy().tolist() == adapter.transform(X).values.tolist()
    )


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas])
@pytest.mark.parametrize("encoder", [se.HashingEncoder(), se.TextHasher(), se.TableEncoder()])
def test_transform_ignores_unfitted_columns(encoder, library):
    adapter = encoder.to_sklearn().fit(library(X[["shop"]]), Y)
    assert (adapter.transform(library(X)) != adapter.transform(library(X[["shop"]]))).nnz == 0
    with pytest.raises(se.InputError, match="expecting 1 features"):
        adapter.transform(X.to_numpy())
    with pytest.raises(se.InputError, match="lacked when fitted"):
        adapter.partial_fit(library(X), Y)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("keep_rest", [False, True])
def test_partial_fit_preserves_column_indices(keep_rest, library):
    first = library({"a": ["x"], "b": ["p"], "amount": [7]})
    adapter = se.OneHotEncoder(["a", "b"], keep_rest=keep_rest).to_sklearn().partial_fit(first)
    names, [row] = adapter.get_feature_names_out(), np.array(to_dense(adapter.transform(first)))
    adapter.partial_fit(library({"a": ["w"], "b": ["p"], "amount": [8]}))
    assert adapter.get_feature_names_out().tolist() == [*names, "a=w"]
    assert np.array(to_dense(adapter.transform(first))).tolist() == [[*row, 0]]


@pytest.mark.parametrize("encoder", [se.WoEEncoder(), se.WoEEncoder() + se.CountEncoder()])
def test_encoder_fit_error_names_adapter(encoder):
    assert not hasattr(encoder, "fit")
    with pytest.raises(AttributeError, match="to_sklearn"):
        encoder.fit(X, Y)
