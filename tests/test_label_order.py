"""The labels are noise, so every interface must give an AUC of 0.5 or reject the row order."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from river import linear_model
from sklearn.metrics import roc_auc_score

import streamenc as se
import streamenc.dask

ROW_COUNT = 4000
DAY = 86_400
RNG = np.random.default_rng(0)
EVENTS = pd.DataFrame(
    {
        "id": RNG.integers(0, 1000, ROW_COUNT).astype(str),
        "t": 20_000 * DAY + np.sort(RNG.uniform(0, 40 * DAY, ROW_COUNT)),
        "y": RNG.random(ROW_COUNT) < 0.08,
    }
)
DATED = EVENTS.assign(t=EVENTS["t"] // DAY * DAY)
LEAKING = {
    "concatenated": EVENTS.sort_values(["y", "t"]),
    "concatenated dates": DATED.sort_values(["y", "t"]),
    "date, label": DATED.sort_values(["t", "y"]),
    "date, descending label": DATED.sort_values(["t", "y"], ascending=[True, False]),
    "two hours, label": EVENTS.assign(t=EVENTS["t"] // 7200 * 7200).sort_values(["t", "y"]),
    "date, label, time": EVENTS.assign(day=DATED["t"]).sort_values(["day", "y", "t"]),
}


def make_encoder():
    return se.TargetEncoder("id", half_life="1d", time="t")


def learn_transform_partitions(X, y):
    frame = dd.from_pandas(X.reset_index(drop=True), npartitions=3)
    return se.dask.learn_transform(make_encoder(), frame, y.name)


INTERFACES = {
    "frame": lambda X, y: make_encoder().learn_transform_many(X, y),
    "predict": lambda X, y: (make_encoder() | se.LinearClassifier()).predict_learn_many(X, y),
    "warm_start": lambda X, y: se.warm_start(make_encoder() | linear_model.PAClassifier(), X, y),
    "dask": learn_transform_partitions,
}


@pytest.mark.parametrize("interface", INTERFACES)
@pytest.mark.parametrize("order", LEAKING)
def test_rejects_label_order_that_timestamps_do_not_justify(interface, order):
    with pytest.raises(se.InputError, match=r"sorted by label.*sort them by 't'"):
        INTERFACES[interface](LEAKING[order], LEAKING[order]["y"])


@pytest.mark.parametrize("interface", INTERFACES)
def test_accepts_random_ties_and_any_labels_in_strict_time_order(interface):
    INTERFACES[interface](DATED, DATED["y"])
    INTERFACES[interface](
        EVENTS.assign(y=np.sort(EVENTS["y"])), EVENTS["y"].sort_values(ignore_index=True)
    )


@pytest.mark.parametrize("order", LEAKING)
def test_fit_transform_does_not_leak(order):
    X = LEAKING[order]
    encoded = make_encoder().to_sklearn().fit_transform(X[["id", "t"]], X["y"])
    assert roc_auc_score(X["y"], encoded[:, 0]) == pytest.approx(0.5, abs=0.06)


def test_sorted_blocks_are_rejected_only_with_retention():
    X = LEAKING["date, label"]
    with pytest.raises(se.InputError, match="sorted by label"):
        se.TargetEncoder("id", half_life=50).learn_transform_many(X, X["y"])
    encoded = se.TargetEncoder("id").learn_transform_many(X, X["y"])
    assert roc_auc_score(X["y"], encoded["id:mean"]) == pytest.approx(0.5, abs=0.06)


def test_predict_learn_many_rejects_sorted_labels_and_learns_nothing():
    pipeline, X = se.OneHotEncoder("id") | se.LinearClassifier(), LEAKING["concatenated"]
    with pytest.raises(se.InputError, match="sorted by label"):
        pipeline.predict_learn_many(X, X["y"])
    assert pipeline[0].spec.is_new


@pytest.mark.parametrize("model_type", [se.LinearClassifier, linear_model.LogisticRegression])
@pytest.mark.parametrize("w", [None, 2.0])
def test_pipeline_learn_many_equals_the_record_loop(model_type, w):
    actual, expected = (se.WoEEncoder("id") | model_type() for _ in range(2))
    X, params = EVENTS[:999], {} if w is None else {"w": w}
    actual.learn_many(X, X["y"], **params)
    for x in X.to_dict("records"):
        expected.learn_one(x, x["y"], **params)
    assert actual.predict_proba_one(x) == expected.predict_proba_one(x)
