"""The contract of every encoder. An encoder is tested here once it is in the catalog."""

import copy
import datetime as dt
import math
import pickle
import random
import warnings
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from encoder_cases import (
    ENCODER_FACTORIES,
    PROBES,
    START,
    STREAM,
    drop_zeros,
    encode_probes,
    to_records,
    train_encoder,
)
from river import checks, compose, evaluate, linear_model, metrics, tree

import streamenc as se
from streamenc.encoders.catalog import ENCODERS

pytestmark = pytest.mark.filterwarnings("ignore::streamenc.StreamWarning")

LIBRARIES = {"pandas": pd.DataFrame, "polars": pl.from_dicts, "arrow": pa.Table.from_pylist}


def parametrize_encoders(predicate):
    """Run a test only on the configurations whose untrained encoder satisfies `predicate`."""
    names = [name for name, factory in ENCODER_FACTORIES.items() if predicate(factory())]
    assert names
    return pytest.mark.parametrize("make_encoder", names, indirect=True)


def has_record_clock(encoder):
    return encoder.spec.fades_by_records


def may_evict(encoder):
    return encoder.spec.encodes_first and encoder.spec.settings.get("max_categories", 100) < 100


def get_counts(encoder):
    return Counter({(row["field"], row["category"]): row["count"] for row in encoder.summary()})


@pytest.fixture(params=ENCODER_FACTORIES)
def make_encoder(request):
    return ENCODER_FACTORIES[request.param]


@pytest.fixture(params=LIBRARIES)
def make_frame(request):
    return LIBRARIES[request.param]


@pytest.mark.parametrize("encoder_class", ENCODERS.values())
def test_passes_river_estimator_checks(encoder_class):
    for params in encoder_class._unit_test_params():
        checks.check_estimator(encoder_class(**params))


def test_outputs_are_finite_from_the_first_record(make_encoder):
    encoder = make_encoder()
    for x, y in STREAM:
        assert all(map(math.isfinite, encoder.learn_transform_one(x, y).values()))


def test_transform_has_no_side_effects(make_encoder):
    encoder = train_encoder(make_encoder())
    state, probes = se.dumps(encoder), copy.deepcopy(PROBES)
    first = encode_probes(encoder)
    for features in encode_probes(encoder):
        features.clear()
    assert (se.dumps(encoder), probes, first) == (state, PROBES, encode_probes(encoder))


def test_learn_transform_matches_pipeline_order(make_encoder):
    served = []

    class RecordingModel(linear_model.LinearRegression):
        def learn_one(self, x, y):
            served.append(x)

    train_encoder(make_encoder() | RecordingModel())
    encoder = make_encoder()
    assert served == [encoder.learn_transform_one(x, y) for x, y in STREAM]


@parametrize_encoders(lambda encoder: not encoder.spec.needs_labels)
def test_unsupervised_encoder_ignores_labels(make_encoder):
    inverted = [(x, 1 - y) for x, y in STREAM]
    assert se.dumps(train_encoder(make_encoder(), inverted)) == se.dumps(
        train_encoder(make_encoder())
    )


@parametrize_encoders(lambda encoder: encoder.spec.needs_labels)
def test_record_is_encoded_without_its_own_label(make_encoder):
    with_zero, with_one = train_encoder(make_encoder()), train_encoder(make_encoder())
    x = PROBES[0] | {"at": max(x["at"] for x, _ in STREAM)}
    assert with_zero.learn_transform_one(x, 0) == with_one.learn_transform_one(x, 1)
    assert with_zero.transform_one(x) != with_one.transform_one(x)


# A record clock ticks once per record, whatever its weight.
@parametrize_encoders(lambda encoder: not has_record_clock(encoder))
def test_weight_equals_repeats(make_encoder):
    weighted, repeated = make_encoder(), make_encoder()
    for row, (x, y) in enumerate(STREAM[:60]):
        weighted.learn_one(x, y, w=row % 3 + (row > 50))
        train_encoder(repeated, [(x, y)] * (row % 3 + (row > 50)))
    assert encode_probes(weighted) == [
        pytest.approx(features) for features in encode_probes(repeated)
    ]


@pytest.mark.parametrize(
    ("change", "w", "message"),
    [({"shop": {"a": 1}}, 1, "'shop'.*{'a': 1}"), ({"shop": object()}, 1, "'shop'.*object")]
    + [({}, w, "weight") for w in (-1, math.nan, math.inf, "2", None)],
)
def test_rejected_record_leaves_state_unchanged(make_encoder, change, w, message):
    encoder = train_encoder(make_encoder())
    state = se.dumps(encoder)
    x = {"city": "New", "shop": 999, "at": START + dt.timedelta(days=9)} | change
    for method in encoder.learn_one, encoder.learn_transform_one, encoder.check_one:
        with pytest.raises(se.InputError, match=message):
            method(x, 1, w)
    assert se.dumps(encoder) == state


def test_rejected_batch_leaves_state_unchanged(make_encoder):
    encoder = train_encoder(make_encoder())
    state = se.dumps(encoder)
    frame = pd.DataFrame({"city": ["New", "Newer"], "shop": [999, {}], "at": [START, START]})
    frame["amount"] = 1
    for method in encoder.learn_many, encoder.learn_transform_many:
        with pytest.raises(se.InputError, match="'shop'"):
            method(frame, [0, 1])
        with pytest.raises(se.InputError, match="weight"):
            method(frame.assign(shop=[998, 999]), [0, 1], w=[1, -1])
    assert se.dumps(encoder) == state


def test_state_is_independent_of_value_types(make_encoder):
    retyped = [
        (x | {"shop": [float, str, np.int64][row % 3](x["shop"]), "city": x["city"] or math.nan}, y)
        for row, (x, y) in enumerate(STREAM)
    ]
    assert se.dumps(train_encoder(make_encoder(), retyped)) == se.dumps(
        train_encoder(make_encoder())
    )


@pytest.mark.parametrize(
    "make_copy",
    [
        copy.copy,
        copy.deepcopy,
        lambda encoder: pickle.loads(pickle.dumps(encoder, protocol=0)),
        lambda encoder: se.loads(se.dumps(encoder)),
        lambda encoder: (encoder + compose.Select())[0],
    ],
    ids=["copy", "deepcopy", "pickle", "file", "union"],
)
def test_copy_continues_like_the_original(make_encoder, make_copy):
    original = train_encoder(make_encoder(), STREAM[:130])
    state = se.dumps(original)
    resumed = train_encoder(make_copy(original), STREAM[130:])
    assert se.dumps(original) == state
    assert se.dumps(resumed) == se.dumps(train_encoder(make_encoder()))
    assert encode_probes(resumed) == encode_probes(train_encoder(make_encoder()))


def test_clone_is_untrained(make_encoder):
    assert se.dumps(train_encoder(make_encoder()).clone()) == se.dumps(make_encoder())


def train_on_halves(make_encoder):
    return train_encoder(make_encoder(), STREAM[:130]), train_encoder(make_encoder(), STREAM[130:])


def assert_same_outputs(actual, expected, tolerance=1e-9):
    assert encode_probes(actual) == [
        pytest.approx(row, abs=tolerance) for row in encode_probes(expected)
    ]


def test_merge_leaves_operands_unchanged(make_encoder):
    first, second = train_on_halves(make_encoder)
    states = se.dumps(first), se.dumps(second)
    first.merge(second)
    assert (se.dumps(first), se.dumps(second)) == states


@parametrize_encoders(lambda encoder: not (has_record_clock(encoder) or may_evict(encoder)))
def test_merge_equals_learning_both_streams(make_encoder):
    first, second = train_on_halves(make_encoder)
    assert_same_outputs(first.merge(second), train_encoder(make_encoder()))


# TableEncoder ranks its interactions by the weight learned so far.
@parametrize_encoders(lambda encoder: not isinstance(encoder, se.TableEncoder))
def test_merge_with_itself_equals_double_weight(make_encoder):
    encoder, doubled = train_encoder(make_encoder()), make_encoder()
    for x, y in STREAM:
        doubled.learn_one(x, y, w=2)
    # Automatic smoothing cannot update the variance terms of evicted categories.
    is_approximate = may_evict(encoder) and encoder.spec.settings.get("smoothing") == "auto"
    assert_same_outputs(encoder.merge(encoder), doubled, 1e-4 if is_approximate else 1e-9)


@parametrize_encoders(has_record_clock)
def test_merge_under_record_clock_adds_counts(make_encoder):
    """Both streams end at the merge, so neither decays the other."""
    first, second = train_on_halves(make_encoder)
    merged = first.merge(second)
    actual, expected = get_counts(merged), get_counts(first) + get_counts(second)
    max_error = {row["field"]: row["max_error"] for row in merged.usage()}
    assert actual.total() > 0
    for key in actual | expected:
        allowed = 0 if key in actual else max_error[key[0]]
        assert actual[key] == pytest.approx(expected[key], abs=allowed + 1e-9), key


def test_merged_aggregates_equal_learning_both_streams():
    """All but `idle`, which counts the records of each stream up to that stream's end."""
    make_encoder = ENCODER_FACTORIES["aggregate"]
    first, second = train_on_halves(make_encoder)
    operand_rows = first.summary() + second.summary()
    expected = train_encoder(make_encoder()).summary()
    for row in expected:
        key = row["field"], row["category"]
        row["idle"] = min(r["idle"] for r in operand_rows if (r["field"], r["category"]) == key)
    assert first.merge(second).summary() == [pytest.approx(row) for row in expected]


@pytest.mark.parametrize("boundaries", [[300], [1, 2, 2, 50, 299, 300]])
def test_batches_equal_the_record_loop(make_encoder, make_frame, boundaries):
    weights = [row % 4 / 2 for row in range(300)]
    by_record, encoded, learned = make_encoder(), make_encoder(), make_encoder()
    expected = [
        by_record.learn_transform_one(x, y, w) for (x, y), w in zip(STREAM, weights, strict=True)
    ]
    frame, labels = make_frame([x for x, _ in STREAM]), [y for _, y in STREAM]
    rows = []
    for start, end in zip([0, *boundaries], boundaries, strict=False):
        learned.learn_many(frame[start:end], np.array(labels[start:end]), weights[start:end])
        result = encoded.learn_transform_many(
            frame[start:end], labels[start:end], weights[start:end]
        )
        assert type(result) is type(frame)
        rows += to_records(result) or [{}] * (end - start)
    assert list(map(drop_zeros, rows)) == list(map(drop_zeros, expected))
    assert se.dumps(learned) == se.dumps(encoded) == se.dumps(by_record)


def test_frames_and_sparse_matrices_equal_records(make_encoder, make_frame):
    encoder = train_encoder(make_encoder())
    expected = list(map(drop_zeros, encode_probes(encoder)))
    assert list(map(drop_zeros, to_records(encoder.transform_many(make_frame(PROBES))))) == expected
    matrix, names = encoder.transform_sparse(make_frame(PROBES)), encoder.feature_names()
    assert matrix.shape == (len(PROBES), len(names))
    actual = [dict(zip([names[i] for i in row.indices], row.data, strict=True)) for row in matrix]
    assert list(map(drop_zeros, actual)) == expected


def test_preserves_pandas_index(make_encoder):
    frame = pd.DataFrame(PROBES, index=[f"row{row // 2}" for row in range(40)])
    assert make_encoder().learn_transform_many(frame, [0, 1] * 20).index.equals(frame.index)


@pytest.mark.parametrize("model", [linear_model.LogisticRegression, tree.HoeffdingTreeClassifier])
def test_supports_delayed_progressive_validation(make_encoder, model):
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        score = evaluate.progressive_val_score(
            STREAM, make_encoder() | model(), metrics.LogLoss(), delay=5
        )
    assert math.isfinite(score.get())


@parametrize_encoders(lambda encoder: encoder.spec.needs_labels)
def test_random_labels_give_auc_of_one_half(make_encoder):
    rng = random.Random(0)
    noise = [
        (
            {"city": rng.randrange(400), "shop": rng.randrange(400), "at": row, "amount": row % 2},
            rng.random() < 0.5,
        )
        for row in range(1000)
    ]
    auc = evaluate.progressive_val_score(
        noise, make_encoder() | linear_model.LogisticRegression(), metrics.ROCAUC()
    )
    assert auc.get() == pytest.approx(0.5, abs=0.06)
