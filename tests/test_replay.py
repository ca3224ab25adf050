"""`replay` equals the loop of `label`, `release` and `serve`, and leaves the same state."""

import itertools
import pickle
import random

import narwhals.stable.v2 as nw
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from river import compose, linear_model

import streamenc as se
from streamenc.core.column_executor import EMIT, LEARN, UNLEARN
from streamenc.io.frames.frame import Frame
from streamenc.joining.action_log import ENCODER_ACTIONS, EXPIRE, LABEL, Scheduler
from streamenc.joining.history import History
from streamenc.joining.processor import JoinProcessor
from streamenc.joining.steps import StagedPipeline

pytestmark = pytest.mark.filterwarnings("ignore::streamenc.StreamWarning")

PIPELINES = {
    "plain": lambda: se.CountEncoder("card") + se.TargetEncoder(["card", ("card", "shop")]),
    "timed": lambda: (
        se.WoEEncoder("shop", half_life=[5, 50], time="t")
        + se.CountEncoder("card", window=[8, 30], time="t")
        + se.TargetEncoder("card", window=16, time="t")
        + compose.Select("amount")
    ),
    "open": lambda: se.TargetEncoder(smoothing="auto"),
    "bins": lambda: se.WoEEncoder(["amount", "card"], bins=2, numeric="amount"),
    "aggregates": lambda: (
        se.AggregateEncoder("card", on="amount", stats=["zscore", "idle"], half_life=9)
        + se.TargetEncoder("amount", bins=2)
    ),
    "evicting": lambda: se.TargetEncoder("card", max_categories=4),
    "codes": lambda: (
        se.OneHotEncoder("card")
        + se.LabelEncoder("shop")
        + se.HashingEncoder("shop", bits=4, prefix="h")
        + se.WoEEncoder("card", keep_rest=True)
    ),
    "no labels": lambda: se.CountEncoder("card", half_life=7),
    "linear": lambda: (
        se.OneHotEncoder("shop") + se.WoEEncoder("card") + compose.Select("amount")
        | se.LinearClassifier(bits=8)
    ),
    "river step": lambda: se.WoEEncoder("card", keep_rest=True) | compose.Prefixer("p_"),
    "model": lambda: (
        se.CountEncoder("shop") + se.WoEEncoder("card") | linear_model.LogisticRegression()
    ),
}


def make_history(seed, row_count=120, repeats=False):
    rng, rows = random.Random(seed), []
    for number in rng.sample(range(row_count), row_count):
        t = rng.randint(0, 80)
        delay = rng.choice([None, -3, 0, 1, 4, 9, 10, 11, 25])
        event = {"id": number % 90 if repeats else number, "t": t, "y": rng.choice([0, 1, 1, None])}
        event |= {
            "card": f"c{rng.randint(0, 6)}",
            "shop": rng.randint(0, 3),
            "amount": number % 3 + 0.5,
        }
        rows.append(event | {"label_time": None if delay is None else t + delay})
    return rows


def make_joiner(name, **options):
    return se.LabelJoiner(PIPELINES[name](), **{"timeout": 10} | options)


def make_record(row, has_time):
    return {name: row[name] for name in ["t"] * has_time + ["card", "shop", "amount"]}


def run_live_loop(joiner, rows, has_time=False):
    """Process `rows` up to the last event. Return the features by row, and the unsent labels."""
    messages, features = [], {}
    for index, row in enumerate(rows):
        messages.append((row["t"], True, row["t"], row["id"], index))
        if row["y"] is not None:
            at = row["t"] + joiner.timeout if row["label_time"] is None else row["label_time"]
            messages.append((at, False, row["t"], row["id"], index))
    messages.sort()
    while len(features) < len(rows):
        at, is_event, _, key, index = messages.pop(0)
        joiner.release(at if is_event else at - 1e-6)
        if is_event:
            features[index] = joiner.serve(key, make_record(rows[index], has_time), at)
        else:
            joiner.label(key, rows[index]["y"])
    unsent_labels = [(at, rows[index]) for at, *_, index in messages]
    return [features[index] for index in range(len(rows))], unsent_labels


def replay_rows(joiner, rows, make_frame=pl.from_dicts, id="id"):
    X = make_frame([{name: row[name] for name in row if name != "id" or id} for row in rows])
    y = [row["y"] for row in rows]
    events = nw.from_native(X).drop("y").to_native()
    result = joiner.replay(events, y, at="t", label_at="label_time", id=id)
    assert type(result) is type(X)
    return nw.from_native(result).rows(named=True)


def assert_features_equal(actual_rows, expected_rows):
    for pair in zip(actual_rows, expected_rows, strict=True):
        actual, expected = ({str(name): value for name, value in x.items() if value} for x in pair)
        assert dict.fromkeys(expected, 0) | actual == pytest.approx(
            dict.fromkeys(actual, 0) | expected, abs=1e-9
        )


def assert_same_live_behaviour(joiner, reference, unsent_labels, has_time):
    assert len(joiner) == len(reference)
    assert (joiner.counts, joiner.latest_time) == (reference.counts, reference.latest_time)
    for (at, row), (next_at, _) in itertools.pairwise([*unsent_labels, (None, None)]):
        joiner.take(row["id"], at, y=row["y"])
        reference.take(row["id"], at, y=row["y"])
        if at == next_at:
            continue
        x = make_record(row | {"t": at}, has_time)
        assert_features_equal([joiner.serve(-at, x, at)], [reference.serve(-at, x, at)])
    assert joiner.release(999) == [(pytest.approx(x), y) for x, y in reference.release(999)]
    assert joiner.counts == reference.counts


def capture_state(joiner):
    if joiner.model is None:
        return se.dumps(joiner)
    return se.dumps(joiner.encoder[0]), dict(joiner.model.weights), len(joiner), joiner.counts


@pytest.mark.parametrize("eager", [False, True])
@pytest.mark.parametrize("name", PIPELINES)
def test_replay_equals_live_loop(name, eager):
    rows, has_time = make_history(name), name == "timed"
    joiner, reference = make_joiner(name, eager=eager), make_joiner(name, eager=eager)
    expected, unsent_labels = run_live_loop(reference, rows, has_time)
    assert_features_equal(replay_rows(joiner, rows), expected)
    if joiner.model:
        probability = joiner.model.predict_proba_one(expected[0])[True]
        expected_probability = reference.model.predict_proba_one(expected[0])[True]
        assert probability == pytest.approx(expected_probability) != 0.5
    unpickled = pickle.loads(pickle.dumps(joiner))
    assert_same_live_behaviour(unpickled, reference, unsent_labels, has_time)


@pytest.mark.parametrize("make_frame", [pd.DataFrame, pl.from_dicts, pa.Table.from_pylist])
@pytest.mark.parametrize("eager", [False, True])
@pytest.mark.parametrize(
    ("options", "repeats"),
    [({}, True), ({"max_pending": 9}, False), ({"timeout": 0}, False), ({"timeout": 500}, False)],
)
def test_replay_equals_live_loop_in_edge_cases(options, repeats, eager, make_frame):
    rows = make_history(1, repeats=repeats)
    name = "plain" if options == {"timeout": 500} and not eager else "timed"
    joiner, reference = (make_joiner(name, eager=eager, **options) for _ in range(2))
    expected, _ = run_live_loop(reference, rows, has_time=name == "timed")
    assert_features_equal(replay_rows(joiner, rows, make_frame), expected)
    assert (joiner.counts, len(joiner)) == (reference.counts, len(reference))


def test_replays_table_encoder():
    rows = make_history(2)
    joiner, reference = (se.LabelJoiner(se.TableEncoder(bits=6), 10) for _ in range(2))
    assert_features_equal(replay_rows(joiner, rows), run_live_loop(reference, rows)[0])
    assert se.dumps(joiner.encoder) == se.dumps(reference.encoder)


def make_sorted_history(seed):
    """Return rows in time order, in which every label arrives after its event."""
    rows = sorted(make_history(seed), key=lambda row: row["t"])
    return [row for row in rows if row["label_time"] is None or row["label_time"] > row["t"]]


@pytest.mark.parametrize("eager", [False, True])
@pytest.mark.parametrize(
    ("id_period", "max_pending"), [(None, 7), (None, 1000), (25, 1000), (1000, 7), (1000, 1000)]
)
def test_replay_in_chunks_equals_one_call(id_period, max_pending, eager):
    rows, features, id = make_sorted_history(3), [], id_period and "id"
    for index, row in enumerate(rows):
        row |= {"id": index % (id_period or 1), "t": row["t"] + index / 1000}
    joiner, reference = (
        make_joiner("timed", eager=eager, max_pending=max_pending) for _ in range(2)
    )
    for chunk in itertools.batched(rows, 9, strict=False):
        features += replay_rows(joiner, chunk, id=id)
        joiner = se.loads(se.dumps(joiner))
    assert_features_equal(features, replay_rows(reference, rows, id=id))
    assert joiner.release(999) == [(pytest.approx(x), y) for x, y in reference.release(999)]
    assert joiner.counts == reference.counts or max_pending == 7


@pytest.mark.parametrize("eager", [False, True])
@pytest.mark.parametrize("timeout", [0, 10])
@pytest.mark.parametrize("max_pending", [7, 1000])
def test_replay_one_equals_replay(max_pending, timeout, eager):
    rows, options = make_sorted_history(6), {"timeout": timeout, "max_pending": max_pending}
    joiner, reference = (make_joiner("plain", eager=eager, **options) for _ in range(2))
    results = [
        joiner.replay_one(
            make_record(row, False), row["y"], at=row["t"], label_at=row["label_time"]
        )
        for row in rows
    ]
    expected = replay_rows(reference, rows, id=None)
    assert_features_equal([result.features for result in results], expected)
    assert joiner.release(999) == [(pytest.approx(x), y) for x, y in reference.release(999)]
    assert joiner.counts == reference.counts or max_pending == 7


def test_accepts_datetimes_and_string_ids_and_preserves_the_index():
    times = pd.to_datetime(["2025-01-01", "2025-01-03", "2025-01-01"])
    X = pd.DataFrame({"at": times, "id": list("bca"), "card": 1, "y": [1, 0, 0]}, index=[7, 8, 9])
    joiner = se.LabelJoiner(se.CountEncoder() + se.TargetEncoder(), "1d")
    features = joiner.replay(X, X["y"], at="at", id="id")
    assert features.to_dict() == {
        "card:count": {7: 1, 8: 2, 9: 0},
        "card:mean": {7: 0, 8: 0.5, 9: 0},
    }
    assert len(se.LabelJoiner(se.WoEEncoder("card"), 1).replay(X[:0], [], at="at", id="id")) == 0


@pytest.mark.parametrize("name", ["plain", "river step", "model"])
@pytest.mark.parametrize("has_pending", [False, True])
@pytest.mark.parametrize(
    ("invalid_fields", "message_pattern"),
    [({"t": None}, "'t'"), ({"id": None}, "id"), ({"y": "x"}, "label"), ({"card": {}}, "card")],
)
def test_rejected_history_leaves_state_unchanged(
    name, has_pending, invalid_fields, message_pattern
):
    joiner, rows = make_joiner(name), make_history(4, 30)
    if has_pending:
        joiner.serve("first", {"card": 1, "shop": 1}, 0)
    before = capture_state(joiner)
    with pytest.raises(se.InputError, match=message_pattern):
        replay_rows(joiner, [*rows, rows[0] | {"id": 99, "t": 99} | invalid_fields], pd.DataFrame)
    assert capture_state(joiner) == before


@pytest.mark.parametrize("eager", [False, True])
@pytest.mark.parametrize("name", ["plain", "river step"])
def test_outlier_timestamp_expires_no_event_early(name, eager):
    rows = make_history(5)
    joiner, reference = make_joiner(name, eager=eager), make_joiner(name, eager=eager)
    outlier = rows[0] | {"id": 999, "t": 30_000_000, "label_time": None}
    assert_features_equal(replay_rows(joiner, [*rows, outlier])[:-1], replay_rows(reference, rows))
    assert (len(joiner) - 1, joiner.counts) == (len(reference), reference.counts)
    assert joiner.latest_time == 80


@pytest.mark.parametrize(
    ("eager", "expected"),
    [
        (False, [(EMIT, 0), (EMIT, 1), (LABEL, 1), (EXPIRE | LEARN, 0), (EMIT, 2)]),
        (
            True,
            [
                *[(EMIT | LEARN, 0), (EMIT | LEARN, 1)],
                *[(UNLEARN, 1), (LABEL | LEARN, 1), (EXPIRE, 0), (EMIT | LEARN, 2)],
            ],
        ),
    ],
)
def test_log_orders_one_timestamp_as_labels_then_timeouts_then_events(eager, expected):
    processor = JoinProcessor(StagedPipeline(se.TargetEncoder(), 0), 10, 0, 100, eager)
    frame = Frame(pl.DataFrame({"t": [0, 5, 10], "label_time": [None, 10, None]}))
    scheduler = Scheduler(
        History(processor, frame, [None, 1, 1], "t", "label_time", None), processor
    )
    log = scheduler.build_log(processor.state)
    assert list(zip(log.actions, log.events, strict=True)) == expected
    log = scheduler.build_log(processor.state, encoder_steps_only=True)
    encoder_steps = [step for step in expected if step[0] & ENCODER_ACTIONS]
    assert list(zip(log.actions, log.events, strict=True)) == encoder_steps
