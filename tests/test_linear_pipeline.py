"""A fused `encoder | model` pipeline equals the same steps connected by feature dicts."""

import contextlib
import math
import pickle
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import polars as pl
import pytest
from river import compose, linear_model

import streamenc as se

ENCODERS = {
    "hashing": lambda: se.HashingEncoder(["shop", "tags"], bits=3, signed=True),
    "digit prefix": lambda: se.HashingEncoder(["shop"], bits=5, prefix="h2"),
    "two texts": lambda: se.TextHasher("note", 4, norm="l2") + se.HashingEncoder("shop", 4),
    "idf": lambda: se.TextHasher("note", 4, idf=True, norm="l2"),
    "table": se.TableEncoder,
    "timed": lambda: se.WoEEncoder(["shop"], half_life=50, time="t"),
    "passthrough": lambda: se.TargetEncoder(["shop", "tags", "note"], keep_rest=True),
    "selected": lambda: se.CountEncoder("shop") + compose.Select("amount"),
    "codes": lambda: (
        se.OneHotEncoder("shop", zeros=True) + se.WoEEncoder("tags") + se.BinaryEncoder("note")
    ),
}


def generate_stream(count=150):
    rng = random.Random(0)
    for t in range(count):
        shop = rng.randrange(12)
        x = {
            "shop": f"s{shop}",
            "tags": rng.choice("abcd"),
            "note": " ".join(rng.choices(["red", "tea", "cup", "new"], k=3)),
            "amount": rng.random() * 300,
            "t": t,
        }
        yield x, rng.random() < shop / 12, rng.choice([1.0, 1.0, 2.5, 0.0])


def predict_record(model, x):
    is_classifier = isinstance(getattr(model, "_last_step", model), se.LinearClassifier)
    return model.predict_proba_one(x) if is_classifier else model.predict_one(x)


INTERLEAVED_CALLS = [
    lambda encoder, x: None,
    lambda encoder, x: None,
    lambda encoder, x: x.update(shop="changed", amount=7.0),
    lambda encoder, x: encoder.learn_one(x, True),
    lambda encoder, x: encoder.parts[0].learn_one(x, True),
    lambda encoder, x: encoder.transform_one(x | {"shop": "other", "note": "other"}),
    lambda encoder, x: encoder.learn_many(pl.DataFrame([x]), [True]),
]


@pytest.mark.parametrize("model_type", [se.LinearClassifier, se.LinearRegressor])
@pytest.mark.parametrize("name", ENCODERS)
def test_fused_equals_unfused_with_interleaved_calls(name, model_type):
    pipeline, encoder, model = (
        ENCODERS[name]() | model_type(bits=4),
        ENCODERS[name](),
        model_type(bits=4),
    )
    assert pipeline.is_coupled
    for step, (x, y, w) in enumerate(generate_stream()):
        x_copy = dict(x)
        assert predict_record(pipeline, x) == predict_record(model, encoder.transform_one(x_copy))
        interleave = INTERLEAVED_CALLS[step % len(INTERLEAVED_CALLS)]
        interleave(pipeline[0], x)
        interleave(encoder, x_copy)
        pipeline.learn_one(x, y, w=w)
        model.learn_one(encoder.learn_transform_one(x_copy, y, w), y, w)
    assert se.dumps(pipeline[1]) == se.dumps(model)
    assert pipeline[0].summary() == encoder.summary()


def test_rereads_a_mutated_list():
    pipeline, x = se.HashingEncoder() | se.LinearClassifier(), {"tags": ["a"]}
    pipeline.predict_one(x)
    x["tags"][0] = "b"
    pipeline.learn_one(x, True)
    assert list(pipeline.explain_one({"tags": "a"}).values()) == [0]


def test_encodes_once_to_predict_and_learn():
    texts = []
    pipeline = (
        se.TextHasher(tokenizer=lambda text: texts.append(text) or [text]) | se.LinearClassifier()
    )
    pipeline.predict_proba_one("hello")
    pipeline.learn_one("hello", True)
    assert texts == ["hello"]


@pytest.mark.parametrize("predicts", [False, True])
@pytest.mark.parametrize(
    ("encoder", "change", "y"),
    [
        (ENCODERS["selected"](), {"amount": math.inf}, 1),
        (ENCODERS["selected"](), {}, None),
        (ENCODERS["timed"](), {}, "neither"),
        (ENCODERS["timed"](), {"t": None}, 1),
        (se.CountEncoder("shop", unknown="nan"), {}, 1),
        (se.CountEncoder("t") + se.OrdinalEncoder({"shop": ["a"]}, unknown="nan"), {}, 1),
    ],
)
def test_neither_step_learns_a_rejected_record(encoder, change, y, predicts):
    pipeline, x = encoder | se.LinearClassifier(bits=6), next(generate_stream())[0] | change
    before = se.dumps(pipeline)
    with contextlib.suppress(se.InputError):
        pipeline.predict_one(x if predicts else {})
    with pytest.raises(se.InputError):
        pipeline.learn_one(x, y)
    with pytest.raises(se.InputError):
        se.warm_start(pipeline, pd.DataFrame([next(generate_stream())[0], x]), [1, y])
    assert se.dumps(pipeline) == before


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("name", ENCODERS)
def test_frame_methods_equal_the_record_loop(name, library, monkeypatch):
    monkeypatch.setattr("streamenc.encoders.pipeline._CHUNK_ROWS", 64)
    looped, batched, warmed = [ENCODERS[name]() | se.LinearClassifier(bits=6) for _ in range(3)]
    expected = []
    for x, y, w in generate_stream():
        expected.append(looped.predict_proba_one(x))
        looped.learn_one(x, y, w=w)
    records, labels, weights = map(list, zip(*generate_stream(), strict=True))
    assert batched.predict_learn_many(library.DataFrame(records), labels, weights) == expected
    se.warm_start(warmed, library.DataFrame(records), labels, weights)
    assert se.dumps(warmed) == se.dumps(batched) == se.dumps(looped)


@pytest.mark.parametrize(("dump", "load"), [(se.dumps, se.loads), (pickle.dumps, pickle.loads)])
def test_loaded_pipeline_learns_like_the_original(dump, load):
    pipeline = se.TableEncoder() | se.LinearClassifier(bits=12)
    for x, y, _ in generate_stream():
        pipeline.learn_one(x, y)
    loaded = load(dump(pipeline))
    for x, y, _ in generate_stream(20):
        assert loaded.predict_proba_one(x) == pipeline.predict_proba_one(x)
        loaded.learn_one(x, y)
        pipeline.learn_one(x, y)
    assert loaded.is_coupled


def test_no_update_is_lost_between_threads():
    def tokenizer(text):
        time.sleep(0)  # lets another thread run in the middle of a record
        return [text]

    def train_pipeline(pipeline):
        for _ in range(50):
            pipeline.predict_one("same")
            pipeline.learn_one("same", True)
            pipeline[1].predict_one({"other": 2.0})

    shared, sequential = [se.TextHasher(tokenizer=tokenizer) | se.LinearClassifier(8) for _ in "ab"]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(train_pipeline, [shared] * 4))
    list(map(train_pipeline, [sequential] * 4))
    assert se.dumps(shared[1]) == se.dumps(sequential[1])


@pytest.mark.parametrize("encoder", [se.WoEEncoder, se.HashingEncoder, se.OneHotEncoder])
@pytest.mark.parametrize("model", [se.LinearClassifier, linear_model.LogisticRegression])
def test_warm_start_does_not_encode_the_label_column(encoder, model):
    table = pd.DataFrame({"shop": list("abcd") * 50, "sold": [0, 1, 1, 0] * 50})
    with_label, without_label = encoder() | model(), encoder() | model()
    se.warm_start(with_label, table, table["sold"])
    se.warm_start(without_label, table[["shop"]], table["sold"])
    assert with_label.predict_proba_one({"shop": "b"}) == without_label.predict_proba_one(
        {"shop": "b"}
    )
