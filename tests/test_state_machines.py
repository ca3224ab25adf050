"""Randomized tests of bins, windows, aggregates, unions, the joiner and the linear model.

Each compares with a plain list of records, or with an encoder that learns them one at a time.
"""

import math
import pickle
import random
import statistics
from bisect import bisect

import pandas as pd
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

import streamenc as se

pytestmark = pytest.mark.filterwarnings("ignore::streamenc.StreamWarning")

MACHINE_SETTINGS = settings(max_examples=12, stateful_step_count=15)
EDGES = [-1, 0, 2.5]
CARDS = ["x", "y", None]
AMOUNTS = [None, -7.25, -1, -0.0, 1e-300, 0.1, 0.7, 2.5, 3.3, 999, 1e6 + 0.5]
# Times are multiples of the pane length, which makes the window's cutoff exact.
WINDOW, TIMES, NOW = 1600, range(0, 900, 100), 2000
records = st.fixed_dictionaries(
    {
        "card": st.sampled_from(CARDS),
        "amount": st.sampled_from(AMOUNTS),
        "t": st.sampled_from(TIMES),
    }
)
examples = st.tuples(records, st.integers(0, 1), st.sampled_from([0, 1, 2]))
streams = st.lists(examples, min_size=1, max_size=12)
codecs = st.sampled_from([se, pickle])


def find_fixed_bin(x):
    return None if x["amount"] is None else bisect(EDGES, x["amount"])


def compute_smoothed_mean(rows):
    return (sum(weight * y for weight, y in rows) + 2 * 0.3) / (sum(w for w, _ in rows) + 2)


class UnionMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.union, self.examples = self.make_estimator(), []

    def make_estimator(self):
        means = {"smoothing": 2, "prior": 0.3}
        fixed_bins = {"bins": {"amount": EDGES}} | means
        learned_bins = {"numeric": "amount", "bins": 3, "max_categories": 2}
        window = {"window": WINDOW, "time": "t"}

        return (
            se.TargetEncoder(["amount", ("card", "amount")], **fixed_bins)
            + se.TargetEncoder("amount", half_life=500, time="t", prefix="decayed_", **fixed_bins)
            + se.CountEncoder("card", **window)
            + se.AggregateEncoder("card", on="amount", stats=["sum", "std"], **window)
            + se.CountEncoder("amount", **learned_bins)
            + se.TargetEncoder("amount", monotonic=True, prefix="pooled_", **fixed_bins)
        )

    @rule(example=examples)
    def learn_record(self, example):
        self.union.learn_one(*example)
        self.examples.append(example)

    @rule(stream=streams)
    def learn_batch(self, stream):
        rows, labels, weights = zip(*stream, strict=True)
        self.union.learn_many(pd.DataFrame(rows), labels, weights)
        self.examples += stream

    @precondition(lambda self: self.examples)
    @rule(index=st.integers(0, 1000))
    def unlearn_record(self, index):
        self.union.unlearn_one(*self.examples.pop(index % len(self.examples)))

    @rule(stream=streams)
    def merge_stream(self, stream):
        other = self.make_estimator()
        for example in stream:
            other.learn_one(*example)
        self.union = other.merge(self.union)
        self.examples += stream

    @rule(codec=codecs)
    def save_and_load(self, codec):
        self.union = codec.loads(codec.dumps(self.union))

    def encode_record(self, card="x", amount=None):
        return self.union.transform_one({"card": card, "amount": amount, "t": NOW})

    @invariant()
    def assert_fixed_bins_match(self):
        for amount in AMOUNTS:
            matching = [
                example
                for example in self.examples
                if find_fixed_bin(example[0]) == find_fixed_bin({"amount": amount})
            ]
            expected = {
                "amount:mean": [(w, y) for _, y, w in matching],
                "card*amount:mean": [(w, y) for x, y, w in matching if x["card"] == "x"],
                "decayed_amount:mean": [
                    (w * 2 ** ((x["t"] - NOW) / 500), y) for x, y, w in matching
                ],
            }
            features = self.encode_record(amount=amount)
            for name, rows in expected.items():
                assert features[name] == pytest.approx(compute_smoothed_mean(rows))

    @invariant()
    def assert_learned_bin_counts_match(self):
        members = self.union.transformers.values()
        [encoder] = [member for member in members if getattr(member, "numeric", None)]
        for row in encoder.summary()[:-1]:
            amounts = [x["amount"] for x, _, w in self.examples for _ in range(w)]
            inside = [
                amount
                for amount in amounts
                if amount is not None and row["low"] <= amount < row["high"]
            ]
            assert row["count"] == len(inside)
            assert all(
                self.encode_record(amount=amount)["amount:count"] == len(inside)
                for amount in set(inside)
            )

    @invariant()
    def assert_pooled_bins_are_monotonic(self):
        means = [self.encode_record(amount=amount)["pooled_amount:mean"] for amount in AMOUNTS[1:]]
        assert means in (sorted(means), sorted(means, reverse=True))

    @invariant()
    def assert_windows_match(self):
        recent = [x for x, _, w in self.examples for _ in range(w) if NOW - x["t"] < WINDOW]
        for card in CARDS:
            matching, features = [x for x in recent if x["card"] == card], self.encode_record(card)
            amounts = [x["amount"] for x in matching if x["amount"] is not None]
            assert features["card:count"] == len(matching)
            assert features["card:amount_sum"] == pytest.approx(math.fsum(amounts), abs=1e-6)
            if amounts:  # retracting 1e6 leaves a rounding error of this size
                deviation = pytest.approx(statistics.pstdev(amounts), abs=0.1)
                assert features["card:amount_std"] == deviation


class JoinerMachine(RuleBasedStateMachine):
    """A reloaded joiner matches a list of events, and its model matches a plain training loop."""

    TIMEOUT = 5

    def __init__(self):
        super().__init__()
        self.lazy, self.eager = (
            se.LabelJoiner(self.make_estimator(), self.TIMEOUT, eager=eager)
            for eager in (False, True)
        )
        self.model, self.events, self.now = se.LinearClassifier(bits=8), [], 0

    def make_estimator(self):
        means = se.TargetEncoder("card", smoothing=2, prior=0.3)
        return se.CountEncoder("card") + means | se.LinearClassifier(bits=8)

    @rule(card=st.sampled_from(CARDS))
    def serve_event(self, card):
        matching = [event for event in self.events if event["card"] == card]
        for joiner in self.eager, self.lazy:
            known = [(1, event["y"]) for event in matching if joiner.eager or event["is_released"]]
            features = joiner.serve(len(self.events), {"card": card}, self.now)
            assert features == pytest.approx(
                {"card:count": len(matching), "card:mean": compute_smoothed_mean(known)}
            )
        self.events.append(
            {"card": card, "t": self.now, "y": 0, "is_released": False, "x": features}
        )

    @precondition(lambda self: self.events)
    @rule(age=st.integers(0, 3), y=st.integers(0, 1))
    def label_event(self, age, y):
        event_id = max(len(self.events) - 1 - age, 0)
        self.lazy.label(event_id, y)
        self.eager.label(event_id, y)
        if not self.events[event_id]["is_released"]:
            self.events[event_id]["y"] = y

    @rule(seconds=st.integers(0, 4))
    def advance_time(self, seconds):
        self.now += seconds
        due = [
            event
            for event in self.events
            if not event["is_released"] and event["t"] + self.TIMEOUT <= self.now
        ]
        assert self.lazy.release(self.now) == [(event["x"], event["y"]) for event in due]
        assert [y for _, y in self.eager.release(self.now)] == [event["y"] for event in due]
        for event in due:
            event["is_released"] = True
            self.model.learn_one(event["x"], event["y"])

    @rule(codec=codecs)
    def save_and_load(self, codec):
        self.lazy, self.eager = (
            codec.loads(codec.dumps(joiner)) for joiner in (self.lazy, self.eager)
        )

    @invariant()
    def assert_model_learned_served_features(self):
        x = {"card:count": 2, "card:mean": 0.4}
        assert self.lazy.model.predict_proba_one(x) == pytest.approx(
            self.model.predict_proba_one(x)
        )


TestUnion = UnionMachine.TestCase
TestJoiner = JoinerMachine.TestCase
TestUnion.settings = TestJoiner.settings = MACHINE_SETTINGS

EDGE_CASES = [
    math.inf,
    -math.inf,
    None,
    1e308,
    -1e75,
    5e-324,
    -0.0,
    10**18,
    2**53 + 1,
    "word",
    " 1.50",
]
VALUES = {
    "edge cases": lambda rng, row: (
        rng.choice(EDGE_CASES) if rng.random() < 0.3 else rng.gauss(0, 3)
    ),
    "ties": lambda rng, row: rng.choice([999, -1, rng.random()]),
    "trend": lambda rng, row: row * 1.37,
    "any magnitude": lambda rng, row: rng.choice([-1, 1]) * 10 ** rng.uniform(-320, 74),
    "lists": lambda rng, row: [rng.random(), 3] if row % 2 else rng.random(),
    "words later": lambda rng, row: rng.random() if row < 40 else f"w{rng.randrange(50)}",
    "missing": lambda rng, row: None,
}
OPTIONS = [
    {"monotonic": True, "smoothing": "auto"},
    {"half_life": [5, 50]},
    {"window": 20, "time": "t"},
    {"max_categories": 1},
    {"max_categories": 10},
]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("values", VALUES)
def test_batches_and_reloads_equal_record_loop_on_edge_cases(values, options):
    rng = random.Random(0)
    rows = [{"a": VALUES[values](rng, row), "b": row % 2, "t": row} for row in range(90)]
    labels, weights = rng.choices([0, 1], k=90), rng.choices([0, 1, 2.5], k=90)
    looped, batched = (se.WoEEncoder(["a", ("a", "b")], bins=3, **options) for _ in range(2))
    expected = pd.DataFrame(map(looped.learn_transform_one, rows, labels, weights, strict=True))
    assert expected.map(math.isfinite).all(axis=None)
    for part in slice(0, 1), slice(1, 50), slice(50, 90):
        frame = pd.DataFrame(rows, dtype=object)[part]
        encoded = batched.learn_transform_many(frame, labels[part], weights[part])
        pd.testing.assert_frame_equal(encoded, expected[part])
        batched = se.loads(se.dumps(batched))
    assert se.dumps(batched) == se.dumps(looped)


@pytest.mark.parametrize("bins", [4, {"a": [0.25, 0.5, 0.75]}])
def test_max_categories_drops_no_record_of_numeric_field(bins):
    encoder = se.CountEncoder("a", numeric="a", bins=bins, max_categories=2)
    encoder.learn_many(pd.DataFrame({"a": [row * 389 % 1000 / 1000 for row in range(3000)]}))
    counts = [row["count"] for row in encoder.summary()]
    assert sum(counts) == 3000
    assert counts == pytest.approx([750, 750, 750, 750, 0], rel=0.1)


def test_unlearns_record_whose_cell_has_fully_decayed():
    encoder = se.CountEncoder("a", numeric="a", half_life=10, time="t")
    rows = [{"a": row + 0.5, "t": row} for row in range(1200)]
    for row, x in enumerate(rows):
        encoder.learn_one(x, w=1e4 if row % 2 else 1)
    for x in rows[::2]:
        encoder.unlearn_one(x)
    remaining_weight = sum(1e4 * 2 ** ((x["t"] - 1199) / 10) for x in rows[1::2])
    assert sum(row["count"] for row in encoder.summary()) == pytest.approx(
        remaining_weight, rel=1e-5
    )
    with pytest.raises(se.InputError, match="cannot unlearn"):
        encoder.unlearn_one({"a": -5.5, "t": 1199})


@pytest.mark.parametrize("outlier", [1e300, "\u0667"])
def test_summary_does_not_parse_digit_category_as_bin_index(outlier):
    encoder = se.CountEncoder([("a", "b")], bins=2)
    for value in 0.5, 1.5, 2.5, 3.5, outlier:
        encoder.learn_one({"a": value, "b": "x"})
    counts = {row["category"]: row["count"] for row in encoder.summary()}
    assert counts[f"{int(outlier) if outlier == 1e300 else outlier}*x"] == 1
