import os
import signal

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from encoder_cases import ENCODER_FACTORIES, STREAM
from river import compose
from test_row_order import BY_CARD, HALVES, IDS

import streamenc as se
import streamenc.dask

pytestmark = pytest.mark.filterwarnings("ignore::streamenc.StreamWarning")

FRAME = pd.DataFrame([x | {"y": y} for x, y in STREAM])
X, Y = FRAME.drop(columns="y"), FRAME["y"]
INEXACT = ("hashing", "text", "woe, everything")
EXACT = [
    name
    for name, make in ENCODER_FACTORIES.items()
    if name not in INEXACT and not make().spec.fades_by_records
]


def assert_same(lazy, expected):
    pd.testing.assert_frame_equal(lazy.compute(), expected, atol=1e-9, check_column_type=False)


@pytest.mark.parametrize("name", EXACT)
def test_equals_a_single_process(name):
    single, start = ENCODER_FACTORIES[name](), ENCODER_FACTORIES[name]()
    single.learn_many(X[:20], Y[:20])
    start.learn_many(X[:20], Y[:20])
    encoded, final = se.dask.learn_transform(start, dd.from_pandas(FRAME, npartitions=10), y="y")
    assert_same(encoded, single.learn_transform_many(X, Y))
    assert_same(
        se.dask.transform(final, dd.from_pandas(X, npartitions=3)), single.transform_many(X)
    )


def test_labels_and_weights_may_be_series():
    lazy = dd.from_pandas(FRAME, npartitions=4)
    single = se.TargetEncoder()
    single.learn_many(X[["city"]], Y, X["shop"])
    learned = se.dask.learn(se.TargetEncoder(), lazy[["city"]], lazy["y"], lazy["shop"])
    assert learned.summary() == single.summary()


@pytest.mark.parametrize(
    ("encoder", "cause"),
    [
        (se.CountEncoder("shop", half_life=10), "time="),
        (se.TableEncoder(), "in records"),
        (se.CountEncoder("shop", max_categories=30), "max_categories=30"),
        (se.HashingEncoder("shop"), "bits=12"),
    ],
)
def test_rejects_inexact_configurations(encoder, cause):
    with pytest.raises(ValueError, match=cause):
        se.dask.learn_transform(encoder, dd.from_pandas(FRAME, npartitions=10), y="y")


def test_recovers_from_killed_worker(tmp_path):
    def kill_once(part):
        if part.index[0] == 150 and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return part

    lazy = dd.from_pandas(FRAME, npartitions=10)
    lazy = lazy.map_partitions(kill_once, meta=lazy._meta)
    options = {"n_workers": 2, "threads_per_worker": 1, "processes": True, "host": "127.0.0.1"}
    with LocalCluster(**options, dashboard_address="127.0.0.1:0") as cluster, Client(cluster):
        encoded, _ = se.dask.learn_transform(se.WoEEncoder(["city", "shop"]), lazy, y="y")
        assert_same(encoded, se.WoEEncoder(["city", "shop"]).learn_transform_many(X, Y))
    assert (tmp_path / "killed").exists()


def test_a_union_equals_a_single_process():
    union = se.WoEEncoder("city") + se.OneHotEncoder("city") + compose.Select("shop")
    encoded, final = se.dask.learn_transform(union, dd.from_pandas(FRAME, npartitions=10), y="y")
    assert_same(encoded, union.learn_transform_many(X, Y))
    assert final.feature_names() == union.feature_names()


def test_a_label_given_as_a_series_is_not_encoded():
    lazy = dd.from_pandas(FRAME[["city", "y"]], npartitions=3)
    for labels in lazy["y"], lazy["y"] > 0:
        encoded, final = se.dask.learn_transform(se.TargetEncoder(), lazy, y=labels)
        assert list(encoded.compute()) == final.feature_names() == ["city:mean"]


@pytest.mark.parametrize("values", [[["p", "q"], ["p"]], [("p",), ("q",)], [7.0, "seven"]])
def test_rejects_lossy_string_conversion_unless_disabled(values):
    frame, single = pd.DataFrame({"tags": values}), se.CountEncoder()
    single.learn_many(frame)
    for call in se.dask.learn, se.dask.transform:
        with pytest.raises(se.InputError, match="convert-string"):
            call(single, dd.from_pandas(frame, npartitions=2))
    with dask.config.set({"dataframe.convert-string": False}):
        learned = se.dask.learn(se.CountEncoder(), dd.from_pandas(frame, npartitions=2))
    assert learned.summary() == single.summary()


def test_detects_converted_lists_after_persist_and_accepts_strings():
    lists = dd.from_pandas(pd.DataFrame({"tags": [["p", "q"], ["p"]]}), npartitions=2)
    with pytest.raises(se.InputError, match="convert-string"):
        se.dask.learn(se.CountEncoder(), lists.persist())
    texts = dd.from_pandas(pd.DataFrame({"tags": ["['p']"]}), npartitions=1)
    assert se.dask.learn(se.CountEncoder(), texts).summary()[0]["category"] == "['p']"


def test_checks_row_order_across_partitions():
    lazy = dd.from_pandas(IDS.assign(y=HALVES), npartitions=6)
    with pytest.raises(se.InputError, match="sorted by label"):
        se.dask.learn_transform(se.WoEEncoder(), lazy, "y")
    encoded, _ = se.dask.learn_transform(se.WoEEncoder(), lazy, "y", check_order=False)
    assert_same(encoded, se.WoEEncoder().learn_transform_many(IDS, HALVES, check_order=False))
    by_card = BY_CARD.reset_index(drop=True)
    lazy, options = dd.from_pandas(by_card, npartitions=7), {"half_life": "1d", "time": "t"}
    with pytest.raises(se.InputError, match="sort them by 't'"):
        se.dask.learn_transform(se.FrequencyEncoder("card", **options), lazy)
    counts = se.CountEncoder("card", **options)
    assert_same(se.dask.learn_transform(counts, lazy)[0], counts.learn_transform_many(by_card))


def test_numeric_fields_require_fixed_edges():
    frame = FRAME.assign(amount=FRAME.index / 7)[["amount", "y"]]
    lazy, single = dd.from_pandas(frame, npartitions=4), se.WoEEncoder(bins={"amount": [5, 20]})
    with pytest.raises(ValueError, match=r"'amount'.*fixed edges"):
        se.dask.learn(se.WoEEncoder(), lazy, "y")
    encoded, _ = se.dask.learn_transform(single, lazy, "y")
    assert_same(encoded, single.learn_transform_many(frame[["amount"]], frame["y"]))


@pytest.mark.parametrize("jitter", [0, 100])
def test_windowed_distinct_equals_a_single_process(jitter):
    rng, size = np.random.default_rng(0), 4000
    times = rng.exponential(20, size).cumsum() + rng.uniform(0, jitter, size)
    frame = pd.DataFrame({"card": rng.integers(0, 3, size), "shop": rng.integers(0, 30, size)})
    frame["t"] = times
    encoder = se.AggregateEncoder("card", on="shop", stats="distinct", window=[900, 3600], time="t")
    encoded, _ = se.dask.learn_transform(encoder, dd.from_pandas(frame, npartitions=25))
    assert_same(encoded, encoder.learn_transform_many(frame))
