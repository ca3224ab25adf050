"""Algebraic properties of `merge`, and a state machine checked against a reference model."""

import math
import pickle

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

import streamenc as se

VALUES = ["x", "y", 7, None, "a long category"]
examples = st.tuples(
    st.fixed_dictionaries({"a": st.sampled_from(VALUES), "t": st.integers(1200, 1400)}),
    st.integers(0, 1),
    st.sampled_from([0, 0.5, 1, 3]),
)
streams = st.lists(examples, max_size=12)
ENCODER_FACTORIES = [
    lambda: se.FrequencyEncoder("a"),
    lambda: se.WoEEncoder("a", half_life=10, time="t"),
    lambda: se.TargetEncoder("a", smoothing="auto", half_life=10, time="t"),
    lambda: se.LabelEncoder("a"),
]


def train_encoder(make_encoder, stream):
    encoder = make_encoder()
    for example in stream:
        encoder.learn_one(*example)
    return encoder


def encode_all_values(encoder):
    return [value for a in VALUES for value in encoder.transform_one({"a": a}).values()]


@pytest.mark.parametrize("make_encoder", ENCODER_FACTORIES)
@given(streams, streams, streams)
def test_merge_is_associative_and_equals_concatenation(make_encoder, first, second, third):
    a, b, c = (train_encoder(make_encoder, stream) for stream in (first, second, third))
    expected_outputs = pytest.approx(
        encode_all_values(train_encoder(make_encoder, first + second + third)), abs=1e-9
    )
    assert encode_all_values(a.merge(b).merge(c)) == expected_outputs
    assert encode_all_values(a.merge(b.merge(c))) == expected_outputs
    assert (
        encode_all_values(make_encoder().merge(a))
        == encode_all_values(a.merge(make_encoder()))
        == pytest.approx(encode_all_values(a))
    )
    if a._supervised:
        assert encode_all_values(c.merge(b).merge(a)) == expected_outputs


def test_merge_rejects_different_parameters_by_name():
    with pytest.raises(ValueError, match=r"smoothing.*10.*2.*half_life.*None.*5"):
        se.WoEEncoder("a").merge(se.WoEEncoder(["a"], smoothing=2, half_life=5))
    with pytest.raises(ValueError, match="WoEEncoder, CountEncoder"):
        se.WoEEncoder().merge(se.CountEncoder())


class DecayedMeanMachine(RuleBasedStateMachine):
    """The reference model stores every record, and evaluates the formula directly."""

    HALF_LIFE = 20

    def __init__(self):
        super().__init__()
        self.encoder = self.make_encoder()
        self.records = []
        self.latest = {}

    def make_encoder(self):
        return se.TargetEncoder("a", smoothing=2, prior=0.3, half_life=self.HALF_LIFE, time="t")

    def compute_expected_mean(self, x):
        now = max(self.latest.get(x["a"], 0), x["t"])
        weighted_labels = [
            (w * 2 ** ((record["t"] - now) / self.HALF_LIFE), y)
            for record, y, w in self.records
            if record["a"] == x["a"]
        ]
        return (math.fsum(w * y for w, y in weighted_labels) + 2 * 0.3) / (
            math.fsum(w for w, _ in weighted_labels) + 2
        )

    def add_to_reference(self, example):
        self.records.append(example)
        x, _, w = example
        if w:
            self.latest[x["a"]] = max(self.latest.get(x["a"], 0), x["t"])

    @rule(example=examples)
    def learn_record(self, example):
        self.encoder.learn_one(*example)
        self.add_to_reference(example)

    @rule(stream=streams.filter(bool))
    def learn_batch(self, stream):
        records, labels, weights = zip(*stream, strict=True)
        encoded = self.encoder.learn_transform_many(
            pd.DataFrame(records, dtype=object), labels, weights
        )
        for example, value in zip(stream, encoded["a:mean"], strict=True):
            assert value == pytest.approx(self.compute_expected_mean(example[0]))
            self.add_to_reference(example)

    @precondition(lambda self: self.records)
    @rule(data=st.data())
    def unlearn_record(self, data):
        example = self.records.pop(data.draw(st.integers(0, len(self.records) - 1)))
        self.encoder.unlearn_one(*example)

    @rule(stream=streams)
    def merge_stream(self, stream):
        self.encoder = train_encoder(self.make_encoder, stream).merge(self.encoder)
        for example in stream:
            self.add_to_reference(example)

    @rule(codec=st.sampled_from([se, pickle]))
    def save_and_load(self, codec):
        self.encoder = codec.loads(codec.dumps(self.encoder))

    @invariant()
    def assert_matches_reference(self):
        for x in ({"a": a, "t": 1300} for a in VALUES):
            assert self.encoder.transform_one(x)["a:mean"] == pytest.approx(
                self.compute_expected_mean(x)
            )


TestDecayedMean = DecayedMeanMachine.TestCase
