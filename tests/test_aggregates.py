"""The built-in statistics of `AggregateEncoder`. `test_retention` compares them with a model."""

import math
import os
import random
import subprocess
import sys
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import streamenc as se
import streamenc.dask
from streamenc.cli.app import app

ALL_STATS = ["sum", "mean", "std", "min", "max", "zscore", "distinct", "idle"]
HORIZONS = [{}, {"half_life": 50}, {"window": 50}]
FRAME = pd.DataFrame(
    {"card": [row % 7 for row in range(60)], "amount": np.arange(60) % 11 / 4, "t": range(60)}
)


def make_encoder(stats, fields="card", **options):
    return se.AggregateEncoder(fields, on="amount", stats=stats, **options)


def learn_amounts(encoder, amounts):
    for t, amount in enumerate(amounts):
        encoder.learn_one({"card": 1, "amount": amount, "t": t})
    return encoder


def encode_card(encoder, **x):
    return list(encoder.transform_one({"card": 1} | x).values())


def test_computes_each_statistic_for_known_and_unseen_categories():
    encoder = learn_amounts(make_encoder(ALL_STATS, time="t"), [10, 30, None])
    names = [f"card:amount_{stat}" for stat in ALL_STATS[:-1]]
    assert encoder.feature_names() == [*names, "card:idle"]
    assert encode_card(encoder, amount=50, t=9) == [40, 20, 10, 10, 30, 3, 2, 7]
    assert encode_card(encoder, card=2, amount=50, t=9) == [0, 20, 10, 20, 20, 0, 0, 9]
    assert encoder.summary() == [
        {"field": "card", "category": "1", "count": 2, "sum": 40, "mean": 20, "std": 10}
        | {"min": 10, "max": 30, "distinct": 2, "idle": 0}
    ]


def test_idle_needs_no_value_field_and_outlives_window():
    encoder = se.AggregateEncoder("card", stats="idle", window=2)
    outputs = [
        encoder.learn_transform_one({"card": card})["card:idle"] for card in [*range(999), 0]
    ]
    assert outputs == [*range(999), 998]


def test_parses_numbers_of_any_type():
    encoder = learn_amounts(
        make_encoder("sum"), ["1.5", " 2 ", Decimal("0.25"), np.float32(4), True, "", math.nan]
    )
    assert encode_card(encoder) == [8.75]


@pytest.mark.parametrize("amount", ["ten", math.inf, 1e200, [1, 2], "1_0"])
def test_rejects_non_numeric_value_without_changing_state(amount):
    encoder = learn_amounts(make_encoder("sum"), [1])
    state = se.dumps(encoder)
    with pytest.raises(se.InputError, match="on='amount' must be a finite number"):
        encoder.learn_one({"card": 1, "amount": amount})
    with pytest.raises(se.InputError, match="on='amount' must be a finite number"):
        encoder.learn_many(pd.DataFrame({"card": 1, "amount": [*np.arange(999) / 7, amount]}))
    assert se.dumps(encoder) == state


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"on": "a", "stats": "median"}, "stats must be one of"),
        ({"on": "a", "stats": []}, "at least one"),
        ({"on": ["a", "b"]}, "on must name one field"),
        ({"stats": ["idle", "sum"]}, "sum needs on="),
        ({"on": "a", "stats": "max", "half_life": 9}, "max does not support half_life"),
    ],
)
def test_rejects_invalid_parameters(parameters, message):
    with pytest.raises(ValueError, match=message):
        se.AggregateEncoder("card", **parameters)


@pytest.mark.parametrize("stat", ["min", "max", "distinct", "idle"])
def test_rejects_unlearning_without_retraction(stat):
    with pytest.raises(se.InputError, match=f"cannot unlearn: {stat}"):
        learn_amounts(make_encoder(["sum", stat], time="t"), [1]).unlearn_one(
            {"card": 1, "amount": 1, "t": 0}
        )


def test_encodes_lists_and_crosses_and_passes_value_field_through():
    encoder = make_encoder(
        "sum", ["tags", ("tags", "shop")], keep_rest=True, prefix="p", safe_names=True
    )
    encoder.learn_one({"tags": ["a", "b"], "shop": 1, "amount": 4})
    encoder.learn_one({"tags": "a", "shop": 2, "amount": 2}, w=2)
    outputs = encoder.transform_one({"tags": ["a", "b"], "shop": 2, "amount": 9})
    assert outputs == {"ptags_amount_sum": 6, "ptags*shop_amount_sum": 2, "amount": 9}


def test_default_fields_exclude_value_and_time_fields():
    encoded = make_encoder("sum", None, time="t").learn_transform_many(FRAME)
    assert list(encoded) == ["card:amount_sum"]


def test_distinct_counts_each_item_of_a_list():
    assert encode_card(
        learn_amounts(make_encoder("distinct"), [["a", "b"], "b", ["c", None], [], 7, "7"])
    ) == [4]


def test_distinct_counts_long_lists_ahead_of_watermark():
    lists = [list(range(100 * row, 100 * row + 200)) for row in range(20)]
    assert encode_card(learn_amounts(make_encoder("distinct", window="1h", time="t"), lists)) == [
        2100
    ]


@pytest.mark.parametrize("horizon", [{}, {"half_life": 10}, {"window": 16}])
def test_std_is_accurate_for_large_values(horizon):
    rng = random.Random(0)
    noise = [rng.gauss(0, 1) for _ in range(2000)]
    outlier = [1e15] * bool(horizon)
    large = learn_amounts(
        make_encoder("std", **horizon), outlier + [1e9 + error for error in noise]
    )
    assert encode_card(large) == pytest.approx(
        encode_card(learn_amounts(make_encoder("std", **horizon), noise)), rel=1e-6
    )


@pytest.mark.parametrize("horizon", HORIZONS)
@pytest.mark.parametrize("amount", [0.1, 1e9 + 0.1])
def test_constant_values_have_zero_std(horizon, amount):
    encoder = learn_amounts(make_encoder(["std", "zscore"], time="t", **horizon), [amount] * 99)
    assert encode_card(encoder.merge(encoder), amount=5) == [0, 0]
    outlier_record = {"card": 1, "amount": amount + 7.3, "t": 98}
    encoder.learn_one(outlier_record)
    encoder.unlearn_one(outlier_record)
    assert encode_card(encoder, amount=5) == [0, 0]


@pytest.mark.parametrize("horizon", [{}, {"half_life": 9000}, {"window": 2**14}])
@pytest.mark.parametrize("order", ["in order", "shuffled", "merged"])
def test_distinct_estimates_high_cardinality_within_five_percent(horizon, order):
    size, rng = 2**15, np.random.default_rng(0)
    frame = pd.DataFrame({"card": 1, "amount": rng.integers(20_000, size=size), "t": range(size)})
    ages = size - 1 - frame.groupby("amount")["t"].max()
    decay_factors = 2 ** -(ages / horizon.get("half_life", math.inf))
    expected = decay_factors[ages < horizon.get("window", math.inf)].sum()
    encoder, other = (
        make_encoder("distinct", time="t", **horizon),
        make_encoder("distinct", time="t", **horizon),
    )
    rows = frame.sample(frac=1, random_state=0) if order == "shuffled" else frame
    encoder.learn_many(rows[::2] if order == "merged" else rows)
    if order == "merged":
        other.learn_many(rows[1::2])
        encoder.absorb(other)
    assert encode_card(encoder) == encode_card(se.loads(se.dumps(encoder)))
    assert encode_card(encoder) == [pytest.approx(expected, rel=0.05)]


def test_distinct_state_is_bounded_and_independent_of_hash_seed():
    code = """
import hashlib, pandas, streamenc as se
encoder = se.AggregateEncoder("card", on="shop", stats="distinct")
encoder.learn_many(pandas.DataFrame({"card": 1, "shop": [f"s{index}" for index in range(40_000)]}))
digest, size = hashlib.sha256(se.dumps(encoder)).hexdigest(), len(se.dumps(encoder))
"""
    namespace = {}
    exec(code, namespace)
    command, seed = [sys.executable, "-c", code + "print(digest)"], {"PYTHONHASHSEED": "1"}
    assert (
        subprocess.check_output(command, env=os.environ | seed).decode().strip()
        == namespace["digest"]
    )
    assert namespace["size"] < 150_000


def test_eviction_preserves_state_of_retained_categories():
    encoder = make_encoder(ALL_STATS, max_categories=8, time="t")
    rows = [{"card": 1 if t % 2 and t > 4 else -t, "amount": t % 6, "t": t} for t in range(200)]
    with pytest.warns(se.StreamWarning, match="max_categories"):
        encoder.learn_many(pd.DataFrame(rows))
    assert encode_card(encoder, t=200)[3:] == [1, 5, 0, 3, 1]


def test_dask_sklearn_and_cli_outputs_equal_frame_outputs(tmp_path):
    encoder = make_encoder(ALL_STATS, window=["16s", "1m"], time="t")
    expected = encoder.clone().learn_transform_many(FRAME)
    dask_outputs, _ = streamenc.dask.learn_transform(encoder, dd.from_pandas(FRAME, npartitions=4))
    np.testing.assert_allclose(dask_outputs.compute(), expected)
    np.testing.assert_allclose(encoder.to_sklearn().fit_transform(FRAME), expected)
    FRAME.assign(t=FRAME["t"] + 1_700_000_000).to_csv(tmp_path / "in.csv", index=False)
    flags = (
        f"-e aggregate --on amount --stats {','.join(ALL_STATS)} --window 16s,1m --time t".split()
    )
    files = [str(tmp_path / "in.csv"), "-o", str(tmp_path / "out.csv")]
    assert CliRunner().invoke(app, ["encode", *files, *flags]).exit_code == 0
    written = pd.read_csv(tmp_path / "out.csv")
    np.testing.assert_allclose(written[list(expected)], expected)
    assert written["amount"].equals(FRAME["amount"])
