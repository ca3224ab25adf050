"""A statistic that is one class in plain Python works with every feature of `AggregateEncoder`."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest

import streamenc as se
from streamenc.operators.aggregates import Aggregator, format_statistic_names, register_aggregator
from streamenc.operators.aggregates.registry import AGGREGATOR_TYPES

FRAME = pd.DataFrame({"card": np.arange(90) % 3, "amount": np.arange(90) * 7 % 23, "t": range(90)})
RECORDS = FRAME.to_dict("records")
HORIZONS = [{}, {"window": 16}, {"half_life": 10}]


class RootMeanSquare(Aggregator):
    name = "rms"
    width = 1
    uses_totals = True

    def add(self, state, record):
        state[0] += record.weight * record.value**2

    def retract(self, state, record):
        state[0] -= record.weight * record.value**2

    def get_result(self, state, record):
        return math.sqrt(max(state[0], 0.0) / state.weight)


class Last(Aggregator):
    """Its state is a value and a time, which are not sums."""

    name = "last"
    width = 2
    needs_clock = True

    def add(self, state, record):
        if not state.weight or record.context.time >= state[1]:
            state[0], state[1] = record.value, record.context.time

    def merge(self, state, other, decay):
        if not state.weight or other[1] + other.time_shift >= state[1]:
            state[0], state[1] = other[0], other[1] + other.time_shift

    def get_result(self, state, record):
        return state[0]


class OutOfBounds(Aggregator):
    name = "out_of_bounds"
    width = 1
    supports_half_life = False

    def add(self, state, record):
        state[1] = record.value


@pytest.fixture(autouse=True)
def register_test_aggregators():
    aggregator_types = [register_aggregator(cls) for cls in (RootMeanSquare, Last, OutOfBounds)]
    yield
    for aggregator_type in aggregator_types:
        del AGGREGATOR_TYPES[aggregator_type.name]


def make_encoder(stats, **parameters):
    return se.AggregateEncoder("card", on="amount", stats=stats, **parameters)


def compute_expected(record, window=math.inf, half_life=math.inf):
    ages = record["t"] - FRAME["t"]
    history = FRAME[(FRAME["card"] == record["card"]) & (ages > 0) & (ages < window)]
    weights = 2 ** (-ages[history.index] / half_life)
    rms = math.sqrt(np.average(history["amount"] ** 2, weights=weights))
    return [rms, history["amount"].iloc[-1]]


@pytest.mark.parametrize("horizon", HORIZONS)
def test_records_and_frames_equal_naive_model(horizon):
    encoder = make_encoder(["rms", "last"], time="t", **horizon)
    frame_outputs = encoder.clone().learn_transform_many(FRAME)
    outputs = pd.DataFrame(map(encoder.learn_transform_one, RECORDS))
    assert list(outputs) == ["card:amount_rms", "card:amount_last"]
    assert outputs.equals(frame_outputs)
    expected = [compute_expected(record, **horizon) for record in RECORDS[3:]]
    np.testing.assert_allclose(outputs[3:], expected)


@pytest.mark.parametrize("horizon", HORIZONS)
@pytest.mark.parametrize("stats", [["rms"], ["last", "std", "rms", "distinct"]])
def test_merged_and_reloaded_state_equals_one_stream(stats, horizon):
    expected, first, second = (make_encoder(stats, time="t", **horizon) for _ in range(3))
    expected.learn_many(FRAME)
    first.learn_many(FRAME[::2])
    second.learn_many(FRAME[1::2])
    merged = pickle.loads(pickle.dumps(se.loads(se.dumps(first.merge(second)))))
    np.testing.assert_allclose(
        merged.transform_many(FRAME[-3:]), expected.transform_many(FRAME[-3:])
    )


def test_merge_shifts_stored_record_times():
    first, second = make_encoder("last"), make_encoder("last")
    first.learn_many(pd.DataFrame({"card": [2] * 8 + [1, 2], "amount": 5}))
    second.learn_one({"card": 1, "amount": 7})
    assert first.merge(second).transform_one({"card": 1}) == {"card:amount_last": 7}


def test_does_not_change_built_in_statistics():
    stats = ["max", "sum", "zscore", "idle"]
    expected = make_encoder(stats, window=16).learn_transform_many(FRAME)
    outputs = make_encoder(["rms", *stats, "last"], window=16).learn_transform_many(FRAME)
    assert outputs[list(expected)].equals(expected)


def test_class_attributes_determine_default_summary_and_validation():
    encoder = make_encoder(["rms", "last"])
    encoder.learn_one({"card": 1, "amount": -3})
    assert list(encoder.transform_one({"card": 2}).values()) == [3, 0]
    assert encoder.summary() == [
        {"field": "card", "category": "1", "count": 1, "rms": 3, "last": -3}
    ]
    assert encoder.spec.uses_totals
    assert not make_encoder("last").spec.uses_totals
    assert "idle, rms, last" in format_statistic_names()
    with pytest.raises(ValueError, match="rms needs on="):
        se.AggregateEncoder("card", stats="rms")
    with pytest.raises(ValueError, match="out_of_bounds does not support half_life"):
        make_encoder("out_of_bounds", half_life=5)


def test_unlearns_only_with_retract_method():
    encoder = make_encoder("rms")
    encoder.learn_many(pd.DataFrame({"card": 1, "amount": [3, 4]}))
    encoder.unlearn_one({"card": 1, "amount": 4})
    assert encoder.transform_one({"card": 1}) == {"card:amount_rms": 3}
    with pytest.raises(se.InputError, match="cannot unlearn: last"):
        make_encoder(["rms", "last"], time="t").unlearn_one(RECORDS[0])


def test_propagates_exception_from_aggregator():
    with pytest.raises(IndexError, match="index 1 is outside an accumulator of width 1"):
        make_encoder("out_of_bounds", window=16).learn_one(RECORDS[0])


@pytest.mark.parametrize(
    ("name", "message"), [("sum", "already registered"), ("", "non-empty"), (3, "string")]
)
def test_rejects_invalid_name(name, message):
    with pytest.raises(ValueError, match=message):
        register_aggregator(type("Invalid", (Aggregator,), {"name": name}))
