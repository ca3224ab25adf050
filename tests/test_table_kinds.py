"""The type inference of `TableEncoder`, and its columns for trees."""

import datetime as dt
import math
import random
from statistics import fmean, pstdev

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from test_table_formulas import compute_evidence, train_encoder

import streamenc as se
from streamenc.cli.app import app

KINDS = {
    "price": "quantity",
    "age": "quantity",
    "id": "category",
    "rating": "category",
    "city": "category",
    "day": "date",
    "note": "text",
}


def generate_loans(count=500, seed=0):
    rng = random.Random(seed)
    for _ in range(count):
        x = {
            "price": round(rng.lognormvariate(3, 1), 2),
            "age": rng.randrange(18, 90),
            "id": rng.randrange(1000, 1040),
            "rating": rng.randrange(10) / 2,
            "city": rng.choice(["Oslo", "New York", "San Juan"]),
            "day": dt.date(2024, 1, 1) + dt.timedelta(rng.randrange(300)),
            "note": f"order {rng.randrange(99)} late",
        }
        yield x, int(rng.random() < 0.1 + 0.6 * (x["age"] < 45) + 0.2 * (x["id"] * 7 % 3 == 0))


LOANS = list(generate_loans())
FRAME, LABELS = pd.DataFrame([x for x, _ in LOANS]), [y for _, y in LOANS]
QUERY = LOANS[7][0]
parametrize_model = pytest.mark.parametrize("model", ["linear", "tree"])


def test_kinds_and_outputs_are_the_same_for_typed_values_and_for_text():
    typed = train_encoder(LOANS)
    formatters = {"rating": lambda rating: f"{rating:g}", "price": lambda price: f"{price:g}"}
    as_text = train_encoder(
        [({k: formatters.get(k, str)(v) for k, v in x.items()}, y) for x, y in LOANS]
    )
    assert typed.kinds() == as_text.kinds() == KINDS
    assert as_text.transform_one(QUERY) == pytest.approx(typed.transform_one(QUERY))


@pytest.mark.parametrize("outlier", [0.5, "not known", "2024-01-01"])
@pytest.mark.parametrize("index", [0, 300])
def test_one_outlier_changes_no_inferred_type(outlier, index):
    stream = [*LOANS[:index], (dict.fromkeys(KINDS, outlier), 0), *LOANS[index:]]
    assert train_encoder(stream).kinds() == KINDS


def test_reports_declared_types_by_unescaped_field_name():
    stream = [({"a:b": x["price"], 3: x["rating"], "id": x["id"]}, y) for x, y in LOANS]
    encoder = se.loads(se.dumps(train_encoder(stream, categorical="a:b", numeric="id", bins=5)))
    assert encoder.kinds() == {"a:b": "category", 3: "quantity", "id": "quantity"}
    with pytest.raises(ValueError, match="two kinds"):
        se.TableEncoder(categorical="a", dates="a")


def test_rating_with_significant_trend_stays_categorical_and_has_z_score():
    rng = random.Random(0)
    encoder = train_encoder(
        [(x, int(rng.random() < x["rating"] / 5)) for x, _ in LOANS], fields=["rating", "id"]
    )
    features = encoder.transform_one(QUERY | {"rating": 4.5})
    assert encoder.kinds()["rating"] == "category"
    assert features["rating:number"] == pytest.approx(3 * math.tanh(2.25 / 1.436 / 3), abs=0.15)
    assert "id:number" not in features


def test_fixed_edges_are_the_levels():
    features = train_encoder(LOANS, fields="age", bins={"age": [45]}).transform_one({"age": 20})
    young = [({"young": x["age"] < 45}, y) for x, y in LOANS]
    assert features["age:evidence"] == pytest.approx(compute_evidence(young, {"young": True}, 30))


@pytest.mark.parametrize("split_indices", [(0, 500), (10, 500), (490, 500), (10, 20, 500)])
def test_numeric_type_inferred_late_or_in_merge_loses_no_history(split_indices):
    encoder = se.TableEncoder(["price", "age"])
    for start, stop in zip((0, *split_indices), split_indices, strict=False):
        part = train_encoder(LOANS[start:stop], fields=["price", "age"])
        before = se.dumps(part)
        encoder.absorb(part)
        assert se.dumps(part) == before
    inferred = encoder.transform_one(QUERY)
    declared = train_encoder(LOANS, fields="price", numeric=["price", "age"]).transform_one(QUERY)
    for name in "price:number", "price:evidence", "age:number", "age:evidence":
        assert inferred.get(name) == pytest.approx(declared.get(name))
    ages = FRAME["age"].tolist()
    score = (QUERY["age"] - fmean(ages)) / pstdev(ages)
    assert inferred["age:number"] == pytest.approx(3 * math.tanh(score / 3))


@parametrize_model
def test_batches_and_restarts_equal_the_record_loop(model):
    looped, batched, parts = se.TableEncoder(model=model), se.TableEncoder(model=model), []
    expected = pd.DataFrame([looped.learn_transform_one(x, y) for x, y in LOANS])
    for rows in slice(15), slice(15, 50), slice(50, None):
        parts.append(batched.learn_transform_many(FRAME[rows], LABELS[rows]))
        batched = se.loads(se.dumps(batched))
    assert np.array_equal(pd.concat(parts)[expected.columns].fillna(0), expected.fillna(0))


def test_long_texts_are_not_stored():
    stream = [({"note": f"{n} " + "x" * 20_000 + " word"}, n % 2) for n in range(100)]
    assert len(se.dumps(train_encoder(stream))) < 100_000


def test_a_labels_offset_changes_no_evidence():
    baseline, offset = (
        train_encoder([(x, y + 0.25 + shift) for x, y in LOANS]) for shift in (0, 1e7)
    )
    assert abs(baseline.transform_one(QUERY)["age:evidence"]) > 0.1
    assert offset.transform_one(QUERY) == pytest.approx(baseline.transform_one(QUERY), abs=1e-5)


def test_tree_number_is_raw_value_or_nan():
    amounts = ["n/a", None, None, 12, 0.0, -3.5, "7.25", "?", *FRAME["price"]]
    expected = [np.nan] * 3 + [12, 0, -3.5, 7.25, np.nan, *FRAME["price"]]
    frame, labels = pd.DataFrame({"v": amounts}), [0] * 8 + LABELS
    encoded = se.TableEncoder(model="tree").learn_transform_many(frame, labels)
    assert np.array_equal(encoded["v:number"], expected, equal_nan=True)


def test_tree_columns_are_fixed_from_first_record():
    encoder = se.TableEncoder(model="tree")
    schemas = {tuple(encoder.learn_transform_one(x, y)) for x, y in LOANS}
    assert schemas == {tuple(encoder.feature_names())}
    assert len(encoder.feature_names()) == 5 * len(KINDS)
    assert not encoder.spec.is_sparse


def test_a_trees_evidence_and_share_follow_their_formulas():
    stream = [(x, int(x["id"] * 7 % 3 == 0 and y)) for x, y in LOANS]
    features = train_encoder(stream, model="tree").transform_one(QUERY)
    for name in "id", "city":
        expected = compute_evidence(stream, {name: QUERY[name]}, 2)
        assert features[f"{name}:evidence"] == pytest.approx(expected)
    assert features["id:share"] == pytest.approx((FRAME["id"] == QUERY["id"]).mean())
    assert features["price:evidence"] == features["rating:evidence"] == 0
    assert features["id:number"] == QUERY["id"]
    assert features["day:number"] == pd.Timestamp(QUERY["day"]).timestamp()


def test_tree_features_work_in_sklearn_pipeline():
    trees = HistGradientBoostingClassifier(max_iter=10)
    model = make_pipeline(se.TableEncoder(model="tree").to_sklearn(), trees)
    assert model.fit(FRAME[:400], LABELS[:400]).score(FRAME[400:], LABELS[400:]) > 0.7


def test_the_command_encodes_and_compares_for_trees(tmp_path):
    source, encoded = tmp_path / "loans.csv", tmp_path / "encoded.csv"
    frame = FRAME.assign(bad=LABELS, price=FRAME["price"].mask(FRAME.index < 30))
    frame.to_csv(source, index=False)
    flags = [str(source), "-t", "bad", "--model", "tree"]
    assert (
        not CliRunner().invoke(app, ["encode", *flags, "-e", "table", "-o", str(encoded)]).exit_code
    )
    assert pd.read_csv(encoded)["price:number"].equals(frame["price"])
    assert '"table"' in CliRunner().invoke(app, ["compare", *flags, "--json"]).output


def test_ids_with_significant_trend_keep_exact_value_evidence():
    rng = random.Random(0)
    flights = [rng.randrange(1000) for _ in range(4000)]
    stream = [
        ({"flight": flight}, int(rng.random() < 0.2 + 0.2 * (flight < 500))) for flight in flights
    ]
    inferred, declared = train_encoder(stream), train_encoder(stream, categorical=["flight"])
    assert inferred.kinds() == {"flight": "quantity"}
    for x, _ in stream[:20]:
        expected = declared.transform_one(x).get("flight:evidence", 0)  # 0 if omitted
        assert inferred.transform_one(x).get("flight:exact:evidence", 0) == pytest.approx(expected)
