"""The linear models alone: labels, validation, scaling, explanations and state."""

import copy
import enum
import math
import pickle
import random

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import checks, datasets, feature_extraction, linear_model, metrics, optim, preprocessing
from river.evaluate import progressive_val_score
from scipy import sparse

import streamenc as se

MODEL_TYPES = [se.LinearClassifier, se.LinearRegressor]


class Colour(enum.Enum):
    RED = 1
    BLUE = 2


def generate_payments(count=3000):
    """Yield unscaled features, and a target that is linear in them."""
    rng = random.Random(0)
    for _ in range(count):
        x = {"amount": rng.lognormvariate(6, 1), "count": rng.randrange(40), "new": rng.random()}
        yield x, x["amount"] / 600 - x["count"] / 10 + x["new"] + rng.gauss(0, 0.3)


def train_model(model_type, classes=2):
    model = model_type(bits=12)
    for x, z in generate_payments(200):
        model.learn_one(
            x, z if model_type is se.LinearRegressor else "abc"[int(abs(z) * 2) % classes]
        )
    return model


@pytest.mark.parametrize("model_type", MODEL_TYPES)
def test_rivers_checks_pass(model_type):
    checks.check_estimator(model_type(bits=10))


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        ([], [False, True]),
        ([1], [False, True]),
        ([np.int64(1), 0.0], [False, True]),
        (["spam"], ["spam"]),
        ([0, 2], [0, 2]),
        ([1, 0, 2], [1, 0, 2]),
        ([Colour.RED, (1, "a"), "b"], [Colour.RED, (1, "a"), "b"]),
    ],
)
def test_classes_are_boolean_until_another_label_occurs(labels, classes):
    model = se.LinearClassifier(bits=10)
    for index, label in [*enumerate(labels)] * 20:
        model.learn_one({f"is {index}.": 1}, label)
    assert repr(model.classes) == repr(classes)
    assert sum(model.predict_proba_one({"other": 3}).values()) == pytest.approx(1)
    assert [model.predict_one({f"is {index}.": 1}) for index in range(len(labels))] == labels


@pytest.mark.parametrize("model_type", MODEL_TYPES)
@pytest.mark.parametrize(
    ("x", "y", "w"),
    [
        *[({"a": 1, "b": invalid}, 1, 1) for invalid in (math.nan, -math.inf, None, "3", 10**400)],
        *[({"a": 1}, invalid, 1) for invalid in (None, math.nan, [1], pd.NA)],
        *[({"a": 1}, 1, invalid) for invalid in (-1, math.inf, "1")],
        ("text", 1, 1),
    ],
)
def test_invalid_record_leaves_state_unchanged(model_type, x, y, w):
    model = train_model(model_type)
    before = se.dumps(model)
    with pytest.raises(se.InputError):
        model.learn_one(x, y, w)
    assert se.dumps(model) == before


def test_rejects_numeric_labels_beyond_the_class_limit():
    model = se.LinearClassifier(bits=4)
    with pytest.raises(se.InputError, match="LinearRegressor"):
        model.learn_many(np.ones((1001, 1)), np.arange(1001) / 7)
    assert model.classes == [False, True]


@pytest.mark.parametrize(
    "parameters", [{"bits": 0}, {"bits": 40}, {"bits": 2.5}, {"rate": 0}, {"margin": -1}]
)
def test_error_names_the_invalid_parameter(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        se.LinearClassifier(**parameters)


def test_weights_are_equivalent_to_repetitions():
    model = se.LinearClassifier(bits=4)
    for _ in range(500):
        model.learn_one({"a": 1}, True, w=3)
        model.learn_one({"a": 1}, False)
        model.learn_one({"a": 1}, "ignored", w=0)
    assert model.predict_proba_one({"a": 1})[True] == pytest.approx(0.75, abs=0.02)


def test_unscaled_features_score_close_to_river_with_a_scaler():
    amounts = [(x, 5e6 + 1e5 * z) for x, z in generate_payments()]
    classes = [(x, z > 0) for x, z in generate_payments()]
    regressor = preprocessing.TargetStandardScaler(linear_model.LinearRegression(optim.AdaGrad()))
    for stream, model, peer, metric in [
        (amounts[1:], se.LinearRegressor(), regressor, metrics.MAE),
        (classes, se.LinearClassifier(), linear_model.LogisticRegression(), metrics.LogLoss),
    ]:
        scores = [
            progressive_val_score(stream, candidate, metric()).get()
            for candidate in (model, preprocessing.StandardScaler() | peer)
        ]
        assert scores[0] < 1.2 * scores[1]


@pytest.mark.parametrize("outlier", [1e9, -1e308, 5e-324])
def test_recovers_from_one_outlier(outlier):
    errors = []
    for value in 500, outlier:
        model, stream = se.LinearRegressor(bits=8), list(generate_payments(1500))
        stream[300][0]["amount"] = value
        progressive_val_score(stream[:1000], model, metrics.MAE())
        errors.append(progressive_val_score(stream[1000:], model, metrics.MAE()).get())
    assert errors[1] < 1.2 * errors[0]


def test_learns_after_river_transformers():
    model = preprocessing.StandardScaler() | se.LinearClassifier()
    stream = datasets.ImageSegments().take(600)
    assert progressive_val_score(stream, model, metrics.Accuracy()).get() > 0.7
    model = feature_extraction.BagOfWords(ngram_range=(1, 2)) | se.LinearClassifier()
    for text in ["not good", "very good"] * 9:
        model.learn_one(text, text)
    assert model.predict_one("not good at all") == "not good"


@pytest.mark.parametrize("classes", [2, 3])
def test_contributions_sum_to_the_log_odds(classes):
    model, x = train_model(se.LinearClassifier, classes), {"amount": 900, "count": 3, "new": 0.5}
    probabilities, baseline = model.predict_proba_one(x), model.predict_proba_one({})
    best, runner_up = sorted(probabilities, key=probabilities.get, reverse=True)[:2]
    odds = math.log(probabilities[best] / probabilities[runner_up]) - math.log(
        baseline[best] / baseline[runner_up]
    )
    contributions = list(model.explain_one(x).values())
    assert sum(contributions) == pytest.approx(odds)
    assert sum(model.explain_one(x, runner_up).values()) == pytest.approx(-odds)
    assert contributions == sorted(contributions, key=abs, reverse=True)


def test_contributions_sum_to_the_regression_output():
    model, x = train_model(se.LinearRegressor), {"amount": 900, "count": 3}
    gain = model.predict_one(x) - model.predict_one({})
    assert sum(model.explain_one(x).values()) == pytest.approx(gain)


@pytest.mark.parametrize("model_type", MODEL_TYPES)
@pytest.mark.parametrize(
    "copy_model",
    [
        copy.copy,
        copy.deepcopy,
        lambda model: se.loads(se.dumps(model)),
        lambda model: pickle.loads(pickle.dumps(model)),
    ],
)
def test_copy_learns_like_the_original(model_type, copy_model):
    model = train_model(model_type, 3)
    model_copy = copy_model(model)
    for instance in model, model_copy:
        instance.learn_one({"amount": 70, "other": 2}, 4)
    assert se.dumps(model_copy) == se.dumps(model)


def test_non_serializable_classes_pickle_but_do_not_save():
    model = se.LinearClassifier(bits=4)
    model.learn_one({}, Colour.RED)
    assert pickle.loads(pickle.dumps(model)).classes == [Colour.RED]
    with pytest.raises(se.InputError, match="pickle"):
        se.dumps(model)


@pytest.mark.parametrize("model_type", MODEL_TYPES)
@pytest.mark.parametrize("make_matrix", [pd.DataFrame, pl.DataFrame, np.array, sparse.csc_matrix])
def test_batch_methods_equal_the_record_loop(model_type, make_matrix):
    records = [x for x, _ in generate_payments(50)]
    labels, weights = [row % 3 for row in range(50)], [row % 4 for row in range(50)]
    looped, batched, expected = model_type(bits=6), model_type(bits=6), []
    for x, y, w in zip(records, labels, weights, strict=True):
        expected.append(getattr(looped, "predict_proba_one", looped.predict_one)(x))
        looped.learn_one(x, y, w)
    is_frame = make_matrix in (pd.DataFrame, pl.DataFrame)
    X = make_matrix(records if is_frame else [list(x.values()) for x in records])
    assert batched.predict_learn_many(X, labels, weights, list(records[0])) == expected
    assert se.dumps(batched) == se.dumps(looped)
    if is_frame:
        assert list(batched.predict_many(X)) == list(map(looped.predict_one, records))


def test_from_weights_is_a_logistic_regression():
    model = se.LinearClassifier.from_weights({"a": 2.0, 7: -1.0}, 0.25, bits=10)
    probability = model.predict_proba_one({"a": 0.5, 7: 0.1})[True]
    assert probability == pytest.approx(1 / (1 + math.exp(-1.15)))


def test_margin_keeps_updating_on_confident_predictions():
    models = [se.LinearClassifier.from_weights({"a": 6.0}, 0, margin=margin) for margin in (0, 6)]
    for model in models:
        model.learn_one({"a": 1, "new": 1}, True)
    without_margin, with_margin = [model.explain_one({"new": 1}, True)["new"] for model in models]
    assert with_margin > 10 * without_margin > 0
