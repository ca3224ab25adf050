import datetime as dt
import math
import random

import pandas as pd
import pytest
from encoder_cases import drop_zeros, to_records
from flight_data import load_flights
from river import evaluate, linear_model, metrics, optim, preprocessing

import streamenc as se


def compute_log_loss(encoder, stream):
    model = encoder | linear_model.LogisticRegression(optim.AdaGrad(0.1))
    return evaluate.progressive_val_score(stream, model, metrics.LogLoss()).get()


def make_stream(make_record, record_count=1500):
    rng = random.Random(0)
    return [make_record(rng) for _ in range(record_count)]


def test_has_lower_loss_than_single_encoders_on_flights():
    flights = load_flights(6000)
    baselines = [
        compute_log_loss(encoder, flights) for encoder in (se.OneHotEncoder(), se.WoEEncoder())
    ]
    assert compute_log_loss(se.TableEncoder(), flights) < min(baselines)


def test_emits_only_informative_interactions():
    def make_xor_record(rng):
        x = {name: rng.randrange(2) for name in "abcdef"}
        return x, x["b"] != x["f"]

    encoder, stream = se.TableEncoder(), make_stream(make_xor_record)
    assert compute_log_loss(encoder, stream) < 0.1
    assert [name for name in encoder.transform_one(stream[0][0]) if "cross" in name] == [
        "b+f:cross"
    ]


def make_amount_record(rng):
    amount = round(rng.uniform(1000, 1010), 1)
    return {"v": amount}, 1003 < amount < 1008


def make_date_record(rng):
    day = dt.date(2020, 1, 1) + dt.timedelta(rng.randrange(3000))
    return {"v": day}, day.weekday() > 4


def make_text_record(rng):
    sentiment = rng.choice(["great", "awful"])
    return {"v": f"Item {rng.randrange(10**6)} was {sentiment}"}, sentiment == "great"


@pytest.mark.parametrize(
    ("make_record", "format_value", "declaration"),
    [
        (make_amount_record, str, {"numeric": ["v"]}),
        (make_date_record, str, {"dates": ["v"]}),
        (make_date_record, lambda day: f"{day:%d/%m/%Y}", {"dates": {"v": "%d/%m/%Y"}}),
        (make_text_record, str, {"texts": ["v"]}),
    ],
)
def test_learns_inferred_and_declared_types(make_record, format_value, declaration):
    stream = make_stream(make_record)
    assert compute_log_loss(se.TableEncoder(), stream) < 0.25
    assert (
        compute_log_loss(
            se.TableEncoder(**declaration), [({"v": format_value(x["v"])}, y) for x, y in stream]
        )
        < 0.25
    )


@pytest.mark.parametrize("declaration", [{"numeric": "v"}, {"dates": "v"}])
def test_rejects_value_of_wrong_declared_type(declaration):
    with pytest.raises(se.InputError, match=r"'v'.*'01/02/2024'"):
        se.TableEncoder(**declaration).learn_one({"v": "01/02/2024"}, 1)


def test_learns_numeric_labels_of_large_scale():
    def make_price_record(rng):
        shop = rng.randrange(20)
        return {"shop": shop}, 1e6 + 1e4 * shop + rng.gauss(0, 1e3)

    model = preprocessing.TargetStandardScaler(linear_model.LinearRegression(optim.AdaGrad(0.1)))
    error = evaluate.progressive_val_score(
        make_stream(make_price_record), se.TableEncoder() | model, metrics.MAE()
    )
    assert error.get() < 1e4


def test_learns_multiclass_labels():
    stream = make_stream(lambda rng: ({"shop": (shop := rng.randrange(30))}, "abc"[shop % 3]))
    model = se.TableEncoder(classes=list("abc")) | linear_model.SoftmaxRegression(
        optim.AdaGrad(0.1)
    )
    assert evaluate.progressive_val_score(stream, model, metrics.Accuracy()).get() > 0.97


def test_all_field_types_agree_across_records_batches_and_reloads():
    def make_mixed_record(rng):
        parts = {
            "n": make_amount_record(rng),
            "d": make_date_record(rng),
            "t": make_text_record(rng),
        }
        x = {name: None if rng.random() < 0.1 else x["v"] for name, (x, _) in parts.items()}
        return x | {"id": rng.choice([1, 2, None])}, rng.random() < 0.3

    stream, looped, batched = (
        make_stream(make_mixed_record, 200),
        se.TableEncoder(),
        se.TableEncoder(),
    )
    expected = [drop_zeros(looped.learn_transform_one(x, y)) for x, y in stream]
    frame, labels = pd.DataFrame([x for x, _ in stream]), [y for _, y in stream]
    rows = to_records(batched.learn_transform_many(frame[:90], labels[:90]))
    rows += to_records(se.loads(se.dumps(batched)).learn_transform_many(frame[90:], labels[90:]))
    assert list(map(drop_zeros, rows)) == expected
    assert all(math.isfinite(value) for row in expected for value in row.values())


def test_limits_candidate_interactions():
    encoder = se.TableEncoder()
    encoder.learn_one(dict.fromkeys(range(200), "x"), 1)
    assert len(encoder.usage()) == 200 + 66


def test_interaction_stays_selected_when_records_omit_its_field():
    def make_ragged_record(rng):
        x = {name: rng.randrange(4) for name in "abcd"}
        return x if rng.random() < 0.7 else {name: x[name] for name in "bcd"}, (x["a"] + x["b"]) % 2

    encoder = se.TableEncoder()
    for row, (x, y) in enumerate(make_stream(make_ragged_record, 3000)):
        features = encoder.learn_transform_one(x, y)
        assert row < 500 or "a" not in x or "a+b:cross" in features


def test_frames_and_records_pass_through_the_same_fields():
    x = {"a": "x", "b": 2}
    for fields, passthrough_names in (None, set()), ("a", {"b"}):
        encoder = se.TableEncoder(fields, keep_rest=True)
        assert x.keys() & encoder.transform_one(x) == passthrough_names
        assert x.keys() & encoder.transform_many(pd.DataFrame([x])).columns == passthrough_names
    with pytest.raises(se.InputError, match="collide"):
        encoder.transform_many(pd.DataFrame([x | {"level1": 7}]))
