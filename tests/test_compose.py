"""Traversal of pipelines and unions, and rollback."""

import pytest
from river import compose, preprocessing

import streamenc as se
from streamenc.compose import traversal
from streamenc.compose.rollback import RestorableEstimator, Savepoint

MODEL = se.LinearClassifier(4)
UNION = compose.TransformerUnion(
    se.CountEncoder("a") | preprocessing.StandardScaler(), se.HashingEncoder("a")
)
# river's union stores copies of its members.
BRANCH, HASHER = traversal.get_children(UNION)
COUNTER, SCALER = traversal.get_children(BRANCH)
PIPELINE = compose.Pipeline(("features", UNION), ("model", MODEL))


def test_iterates_over_leaves_in_order():
    assert list(traversal.iter_leaves(PIPELINE)) == [COUNTER, SCALER, HASHER, MODEL]
    assert list(traversal.iter_leaves(PIPELINE, first_only=True)) == [COUNTER, HASHER]
    assert list(traversal.iter_leaves(MODEL)) == [MODEL]


def test_flattens_nested_pipelines_but_not_unions():
    nested = compose.Pipeline(SCALER, PIPELINE)
    assert traversal.flatten_pipeline(nested) == [SCALER, UNION, MODEL]


def test_replacing_children_keeps_names_and_the_original():
    replaced = traversal.replace_children(PIPELINE, [HASHER, MODEL])
    assert traversal.get_named_children(replaced) == {"features": HASHER, "model": MODEL}
    assert traversal.get_children(PIPELINE) == [UNION, MODEL]


def test_fold_distinguishes_pipelines_unions_and_leaves():
    def fold(estimator, **options):
        return traversal.fold_estimator(estimator, lambda leaf: leaf, list, tuple, **options)

    product = compose.TransformerProduct(COUNTER, HASHER)
    assert fold(PIPELINE) == [([COUNTER, SCALER], HASHER), MODEL]
    assert fold(PIPELINE, is_leaf=traversal.is_union) == [UNION, MODEL]
    assert fold(product) is product


def test_savepoint_rolls_back_every_target():
    counter, scaler = COUNTER.clone(), SCALER.clone()
    counter.learn_one({"a": 1})
    scaler.learn_one({"a": 1})
    state = se.dumps(counter)
    savepoint = Savepoint(map(RestorableEstimator, [counter, scaler]))
    counter.learn_one({"a": 2})
    scaler.learn_one({"a": 2})
    with pytest.raises(se.InputError), savepoint:
        counter.learn_one({"a": 3}, w=-1)
    assert se.dumps(counter) == state
    assert scaler.means == {"a": 1}


def test_savepoint_keeps_changes_on_success_and_on_other_errors():
    counter = COUNTER.clone()
    with Savepoint(counter.spec.plan.stages):
        counter.learn_one({"a": 1})
    savepoint = Savepoint(counter.spec.plan.stages)
    counter.learn_one({"a": 1})
    with pytest.raises(KeyError), savepoint:
        raise KeyError
    assert counter.transform_one({"a": 1}) == {"a:count": 2}
