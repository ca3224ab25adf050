"""Pipelines that end in a model: checkpoints, rollback, and numbers that would corrupt it."""

import json
import pickle

import pytest
from kafka_harness import get_summary, make_encoder, make_sales
from river import compose, linear_model, preprocessing
from spam_model import SpamFilter

import streamenc as se
from streamenc.kafka import load_model, load_state


def make_regression_pipeline():
    features = make_encoder() + (compose.Select("id") | preprocessing.StandardScaler())
    return features | linear_model.LinearRegression()


@pytest.mark.parametrize(
    ("model", "is_pickled"),
    [(se.TextHasher("text", idf=True) | se.LinearClassifier(), False), (SpamFilter(12), True)],
    ids=["pipeline", "spam filter"],
)
def test_restarted_text_model_equals_an_offline_loop(harness, model, is_pickled):
    texts = ["see you at lunch", "win a prize"]
    records = [{"id": index, "text": texts[index % 2]} for index in range(20)]
    offline_model = model.clone()
    for batch in records[:10], records[10:]:
        harness.send_values([x | {"sold": x["id"] % 2} for x in batch], partition=0)
        harness.run_to_end(model.clone())
        for x in batch:
            offline_model.learn_one(x, x["id"] % 2)
    x = {"text": "a prize for you"}
    assert load_model(harness.state).predict_proba_one(x) == offline_model.predict_proba_one(x)
    assert any(harness.state.glob("*.pickle")) == is_pickled


def test_rolls_back_a_record_that_fails_inside_a_pipeline(harness):
    records = make_sales(100)
    overflow = json.dumps({"id": 10**400, "city": "A", "sold": 1}).encode()
    non_numeric = json.dumps({"id": "seven", "city": "A", "sold": 1}).encode()
    values = [non_numeric, *records[:50], non_numeric, overflow, *records[50:]]
    harness.send_values(values, partition=0)
    assert harness.run_to_end(make_regression_pipeline()).dead_letters == 3
    offline_model = make_regression_pipeline()
    for output, record in zip(harness.read_outputs(), records, strict=True):
        assert output == record | {"prediction": offline_model.predict_one(record)}
        offline_model.learn_one(record, record["sold"])
    assert load_model(harness.state)[1].weights == offline_model[1].weights


def test_load_state_does_not_open_the_pickle(harness):
    harness.send_sales(30)
    harness.run_to_end(make_encoder() | linear_model.LogisticRegression(), output_topic=None)
    model = load_model(harness.state)
    [pickle_path] = harness.state.glob("*.pickle")
    pickle_path.write_bytes(pickle.dumps("something else"))
    assert get_summary(load_state(harness.state)) == get_summary(model[0])
    with pytest.raises(se.StateError, match="checksum"):
        load_model(harness.state)


def test_rejects_numbers_that_would_make_the_weights_nan(harness):
    invalid_values = [
        *(b'{"id": %b, "sold": 1}' % number for number in (b"1e999", b"-1e999", b"1e200")),
        b'{"id": 1, "sold": 1e120}',
    ]
    with_unused_field = b'{"id": 40, "city": "A", "sold": 1, "unused": 1e999}'
    records = make_sales(40)
    values = [*records[:20], *invalid_values, *records[20:], with_unused_field]
    harness.send_values(values, partition=0)
    harness.run_to_end(make_regression_pipeline())
    assert [letter["offset"] for letter in harness.read_dead_letters()] == ["20", "21", "22", "23"]
    offline_model = make_regression_pipeline()
    for record in *records, json.loads(with_unused_field):
        offline_model.learn_one(record, record["sold"])
    assert load_model(harness.state)[1].weights == offline_model[1].weights


def test_rejects_a_record_with_a_nan_feature(harness):
    harness.send_sales(3)
    model = se.CountEncoder("city", unknown="nan") | linear_model.LogisticRegression()
    assert harness.run_to_end(model).dead_letters == 3
    assert "not finite" in harness.read_dead_letters()[0]["cause"]
