"""The online methods of `LabelJoiner`."""

import heapq
import pickle
import random
import signal
import warnings
from collections import namedtuple
from decimal import Decimal

import pytest
from river import compose, linear_model, preprocessing

import streamenc as se


def make_joiner(**options):
    return se.LabelJoiner(se.TargetEncoder("ad", smoothing=0), timeout=100, **options)


def test_early_positive_labels_do_not_bias_the_mean():
    rng, clicks, predictions = random.Random(0), [], []
    joiner = se.LabelJoiner(se.TargetEncoder("ad", half_life=2000), timeout=3000)
    for now in range(20_000):
        predictions.append(joiner.serve(now, {"ad": now % 5}, now)["ad:mean"])
        if rng.random() < 0.1:
            heapq.heappush(clicks, (now + rng.expovariate(1 / 300), now))
        while clicks and clicks[0][0] <= now:
            joiner.label(heapq.heappop(clicks)[1], 1)
        joiner.release(now)
    assert sum(predictions[4000:]) / 16_000 == pytest.approx(0.1, rel=0.1)


def test_releases_point_in_time_features():
    joiner = make_joiner()
    joiner.encoder.learn_one({"ad": "x"}, 0.25)
    x = {"ad": "x"}
    joiner.serve("a", x, 0).clear()
    x["ad"] = "changed"
    joiner.encoder.learn_one({"ad": "x"}, 0.75)
    assert joiner.release(99) == []
    assert joiner.release(100) == [({"ad:mean": 0.25}, 0)]
    assert joiner.encoder.transform_one({"ad": "x"}) == {"ad:mean": 1 / 3}


def test_accepts_labels_in_any_order_and_uses_the_last_before_the_timeout():
    joiner = make_joiner()
    joiner.label("early", 3)
    for event, at in ("early", 5), (7, 0), ("unlabelled", 9), ("7", 50):
        joiner.serve(event, {"ad": "x"}, at)
    for y in 9, 2, 2:
        joiner.label(7, y)
    assert [y for _, y in joiner.release(1000)] == [2, 3, 0]
    joiner.label("unlabelled", 1)
    joiner.serve("unlabelled", {"ad": "x"}, 9)
    assert joiner.release(5000) == []
    counts = {"labelled": 2, "defaulted": 1, "repeats": 3, "late": 1, "skipped": 0}
    assert joiner.counts == counts | {"corrected": 1}


def test_max_pending_bounds_the_state_and_warns_once():
    joiner = make_joiner(max_pending=10)

    def send_messages():
        for event in range(1000):
            joiner.serve(event, {"ad": "x"}, 0)
            joiner.label(-event, 1)

    with pytest.warns(se.StreamWarning, match="max_pending") as caught:
        send_messages()
    assert [warning.filename for warning in caught] == [__file__]
    assert (len(joiner), joiner.counts["skipped"]) == (10, 990)
    assert len(se.dumps(joiner)) < 3000


def test_rejects_invalid_input_on_arrival():
    joiner = make_joiner()
    for call, message_pattern in [
        (lambda: joiner.label("a", "yes"), "positive="),
        (lambda: joiner.serve(None, {"ad": "x"}, 0), "id"),
        (lambda: joiner.serve("a", {"ad": {}}, 0), "'ad'"),
        (lambda: joiner.release(1.7e21), "outside"),
    ]:
        with pytest.raises(se.InputError, match=message_pattern):
            call()
    assert se.dumps(joiner) == se.dumps(make_joiner())


@pytest.mark.parametrize("codec", [se, pickle])
def test_resumes_from_serialized_state(codec):
    original = se.LabelJoiner(se.HashingEncoder("ad") + se.CountEncoder("ad"), timeout=10)
    for event in range(20):
        original.serve(event, {"ad": [event % 3, "x"], "ignored": object()}, event)
        original.label(2 * event, 1)
    original.release(15)
    resumed = codec.loads(codec.dumps(original))
    for joiner in original, resumed:
        joiner.serve(30, {"ad": 1}, 30)
    assert resumed.release(99) == original.release(99)
    assert se.dumps(resumed) == se.dumps(original)


def test_no_example_is_lost_when_learning_raises():
    joiner = se.LabelJoiner(se.TargetEncoder("ad", max_categories=1), timeout=1)
    for event in range(3):
        joiner.serve(event, {"ad": event}, event)
    with warnings.catch_warnings(action="error"), pytest.raises(se.StreamWarning):
        joiner.release(9)
    assert len(se.loads(se.dumps(joiner)).release(9)) == 3


def test_pending_bare_strings_and_decimals_survive_serialization():
    for encoder, x in (se.TextHasher(), "hi"), (se.TableEncoder(), {"amount": Decimal("9.95")}):
        joiner = se.LabelJoiner(encoder, timeout=1)
        joiner.serve(1, x, 0)
        resumed = se.loads(se.dumps(joiner))
        assert resumed.release(1) == joiner.release(1)
        assert se.dumps(resumed) == se.dumps(joiner)


Event = namedtuple("Event", ["ad", "time", "features"])


class NaiveJoiner:
    """A reference model that stores every event, and recomputes each feature from them."""

    def __init__(self, timeout, eager):
        self.timeout, self.eager = timeout, eager
        self.events, self.labels, self.expired, self.released = {}, {}, set(), []

    def compute_features(self, ad):
        learned_keys = [key for key in self.events if self.eager or key in self.expired]
        matching_keys = [key for key in learned_keys if self.events[key].ad == ad]
        labels = [self.labels.get(key, 0) for key in matching_keys or learned_keys]
        count = sum(event.ad == ad for event in self.events.values())
        return {"ad:count": count, "ad:mean": sum(labels) / max(len(labels), 1)}

    def serve(self, key, x, at):
        if key in self.events and at > self.events[key].time + self.timeout:
            self.reuse_key(key)
        features = self.compute_features(x["ad"])
        if key in self.expired:
            return features
        return self.events.setdefault(key, Event(x["ad"], at, features)).features

    def reuse_key(self, key):
        """Move the earlier event to a new key, and expire it."""
        new_key = object()
        self.events[new_key], self.labels[new_key] = self.events.pop(key), self.labels.pop(key, 0)
        if key not in self.expired:
            self.released.append(new_key)
        self.expired = self.expired - {key} | {new_key}

    def label(self, key, y):
        if key not in self.expired:
            self.labels[key] = y

    def release(self, now):
        pending_keys = [key for key in self.events if key not in self.expired]
        due_keys = [key for key in pending_keys if self.events[key].time + self.timeout <= now]
        due_keys.sort(key=lambda key: self.events[key].time)
        self.expired.update(due_keys)
        due_keys, self.released = self.released + due_keys, []
        return [
            (pytest.approx(self.events[key].features), self.labels.get(key, 0)) for key in due_keys
        ]


def make_count_and_target_encoders():
    return se.CountEncoder("ad"), se.TargetEncoder("ad", smoothing=0)


COMPOSITIONS = {
    "union": lambda a, b: a + b,
    "river's union": compose.TransformerUnion,
    "pipeline": lambda a, b: compose.Discard("z") | (a + b) | compose.Prefixer(""),
    "union of pipelines": lambda a, b: (a | compose.Prefixer("")) + (compose.Select("ad") | b),
}


@pytest.mark.parametrize("eager", [False, True])
@pytest.mark.parametrize("composition", COMPOSITIONS)
def test_matches_naive_model(composition, eager):
    rng, naive = random.Random(composition), NaiveJoiner(20, eager)
    joiner = se.LabelJoiner(
        COMPOSITIONS[composition](*make_count_and_target_encoders()), "20s", eager=eager
    )
    for now in range(300):
        key, x = now // 2 + rng.randint(-15, 3), {"ad": rng.randint(0, 4)}
        at, y = now - rng.choice([0, 0, 5, 30]), rng.choice([0, 1, 1, 2.5])
        if rng.random() < 0.6:
            assert joiner.serve(key, x, at) == pytest.approx(naive.serve(key, x, at))
        else:
            joiner.label(key, y)
            naive.label(key, y)
        if rng.random() < 0.5:
            assert joiner.release(now) == naive.release(now)
        if not now % 37:
            joiner = se.loads(se.dumps(joiner))
    assert min(joiner.counts[name] for name in ["late", "repeats", "corrected", "defaulted"]) > 0


def test_unsupervised_parts_learn_when_the_event_is_served():
    parts = se.CountEncoder("card") + se.WoEEncoder("card") + se.OneHotEncoder("card")
    joiner = se.LabelJoiner(parts, "7d")
    served = [joiner.serve(event, {"card": "a"}, event) for event in range(50)]
    assert served[-1]["card:count"] == 49
    assert served[0]["card=a"] == 1


@pytest.mark.parametrize(
    "encoder", [se.TableEncoder(), se.CountEncoder("a") + se.WoEEncoder("a", half_life=9)]
)
def test_eager_rejects_parts_that_cannot_unlearn(encoder):
    with pytest.raises(ValueError, match="unlearn"):
        se.LabelJoiner(encoder, 1, eager=True)
    assert se.LabelJoiner(
        se.CountEncoder("a", half_life=9) + se.WoEEncoder("a"), 1, eager=True
    ).eager


def test_model_learns_served_features_at_the_timeout():
    model, reference_model = linear_model.LogisticRegression(), linear_model.LogisticRegression()
    joiner = se.LabelJoiner(se.WoEEncoder("ad") | preprocessing.StandardScaler() | model, 5)
    served = []
    for now in range(40):
        served.append(joiner.take(now, now, {"ad": now % 3}).features)
        joiner.take(now, now, y=int(now % 3 == 0))
    for now, features in enumerate(served[:35]):
        reference_model.learn_one(features, int(now % 3 == 0))
    assert joiner.model.weights == reference_model.weights
    assert joiner.model.predict_proba_one(served[39])[True] > 0.5


@pytest.mark.parametrize("outlier_index", [0, 1, 30])
@pytest.mark.parametrize("time_error", [3e7, -3e7])
def test_outlier_timestamp_expires_no_event_early(outlier_index, time_error):
    joiner = make_joiner()
    for now in range(60):
        joiner.take(
            now,
            now + time_error * (now == outlier_index),
            {"ad": "y" if now == outlier_index else "x"},
        )
    for event in range(60):
        joiner.take(event, 60, y=1)
    joiner.take("last", 200, {"ad": "z"})
    assert joiner.encoder.transform_one({"ad": "x"}) == {"ad:mean": 1}
    assert joiner.latest_time == 200


def test_watermark_crosses_a_gap_at_the_second_record():
    joiner = make_joiner()
    released = [joiner.take(at, at, {"ad": "x"}).released for at in (0, 2e7, 2e7 + 1)]
    assert list(map(len, released)) == [0, 0, 1]
    assert joiner.latest_time == 2e7 + 1


@pytest.mark.parametrize("composition", COMPOSITIONS)
def test_rejected_event_leaves_the_state_unchanged(composition):
    timed = se.WoEEncoder("ad", half_life=9, time="t")
    joiner = se.LabelJoiner(COMPOSITIONS[composition](*make_count_and_target_encoders()) + timed, 1)
    joiner.take(0, 0, {"ad": 1, "t": 0})
    before = se.dumps(joiner)
    for call in joiner.take, lambda key, at, x: joiner.serve(key, x, at):
        with pytest.raises(se.InputError, match="time"):
            call(1, 5, {"ad": 1})
    assert se.dumps(joiner) == before


def test_interrupt_is_deferred_until_the_event_is_pending():
    def raise_interrupt(x):
        if count.spec.records:
            signal.raise_signal(signal.SIGINT)
        return x

    count = se.CountEncoder("ad")
    joiner = se.LabelJoiner(count | compose.FuncTransformer(raise_interrupt), 1)
    with pytest.raises(KeyboardInterrupt):
        joiner.serve(1, {"ad": 1}, 0)
    assert len(joiner) == count.spec.records == 1


def test_rejects_invalid_linear_model_input_on_arrival():
    joiner = se.LabelJoiner(se.CountEncoder("ad", keep_rest=True) | se.LinearRegressor(bits=4), 1)
    before = se.dumps(joiner)
    with pytest.raises(se.InputError, match="amount"):
        joiner.serve(1, {"ad": 1, "amount": float("inf")}, 0)
    with pytest.raises(se.InputError, match="label"):
        joiner.label(1, "many")
    assert se.dumps(se.loads(se.dumps(joiner))) == before
