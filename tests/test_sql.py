"""`to_sql` on real databases, against `transform_many`."""

import datetime as dt
import sqlite3
import warnings
from decimal import Decimal

import duckdb
import numpy as np
import pyarrow as pa
import pytest
import sqlglot

import streamenc as se

pytestmark = pytest.mark.parametrize("dialect", ["duckdb", "sqlite"])
SPECIAL_NAME = "a \"b' \\c"
WORDS = ["O'Hare", "'; DROP TABLE t; --", "a\\", '"', "a*b", "", None, "Zürich", "7.0", "7", "x\ny"]


def make_loans(size, seed):
    rng = np.random.default_rng(seed)

    def sample_values(values):
        return [values[index] for index in rng.integers(0, len(values), size)]

    amount = rng.normal(size=size) * 10.0 ** rng.integers(-9, 9, size)
    columns = {
        SPECIAL_NAME: sample_values([*WORDS, f"new{seed}", "nan", "true", "o'hare"]),
        "amount": sample_values([*amount.tolist(), *[None, np.nan, np.inf, 0.0] * 20]),
        "small": pa.array(rng.random(size).round(2), pa.float32()),
        "numeric_text": sample_values(
            [*map(str, rng.random(90).round(3)), "n/k", "", "1_0", "2 a", " 1e-1"]
        ),
        "age": rng.integers(18, 80, size),
        "zip": rng.integers(0, 200 + 50 * seed, size),
        "rating": sample_values([1.0, 2.5, 0.1, 1 / 3, 1e-5, -0.0, -3.0, 1e17, np.nan, None]),
        "flag": sample_values([True, False, None]),
        "day": sample_values([dt.date(2024, 1, 5), dt.date(2024, 2, 1 + seed), None]),
        "at": np.arange(size) * 60,
    }
    return pa.table(columns), (rng.random(size) < columns["age"] / 100).astype(int)


def run_query(query, table, dialect):
    if dialect == "duckdb":
        database = duckdb.connect(config={"threads": 1})
        database.register("loans", table)
    else:
        database = sqlite3.connect(":memory:")
        names = ['"' + name.replace('"', '""') + '"' for name in table.column_names]
        database.execute(f"CREATE TABLE loans ({', '.join(names)})")
        rows = [
            [value.isoformat() if isinstance(value, dt.date) else value for value in row.values()]
            for row in table.to_pylist()
        ]
        database.executemany(f"INSERT INTO loans VALUES ({', '.join('?' * len(names))})", rows)
    try:
        result = database.execute(query)
        return [column[0] for column in result.description], result.fetchall()
    finally:
        database.close()


def assert_query_matches(encoder, table, dialect):
    names, rows = run_query(encoder.to_sql("loans", dialect), table, dialect)
    expected = encoder.transform_many(table)
    assert names == expected.column_names
    for name, values in zip(names, np.array(rows, float).T, strict=True):
        np.testing.assert_allclose(values, expected[name], 1e-9, 1e-12, err_msg=name)


PARENTS = {"zip": SPECIAL_NAME, SPECIAL_NAME: "flag"}
ENCODERS = {
    "woe": lambda: se.WoEEncoder(),
    "monotonic": lambda: se.WoEEncoder(monotonic=True, prefix="p'", safe_names=True),
    "nan": lambda: se.TargetEncoder(unknown="nan", smoothing="auto", bins={"age": [30, 40.5]}),
    "classes": lambda: se.TargetEncoder(["zip", "amount"], classes=[0, 1], half_life=[50, 500]),
    "window": lambda: se.FrequencyEncoder(["zip", "amount"], window=["1h", "5h"], time="at"),
    "crosses": lambda: se.CountEncoder([(SPECIAL_NAME, "flag"), ("age", "rating")], numeric="age"),
    "parents": lambda: se.WoEEncoder(["zip", SPECIAL_NAME], parents=PARENTS, unknown="nan"),
    "ratio": lambda: se.ProbabilityRatioEncoder("zip", parents={"zip": "amount"}, smoothing=0),
    "means": lambda: se.TargetEncoder("zip", parents=PARENTS, classes=[0, 1], smoothing="auto"),
    "union": lambda: (
        se.LabelEncoder([SPECIAL_NAME, "zip", "rating", "flag", "day"])
        + se.OrdinalEncoder({"rating": {2.5: 0.5, 1: -2}}, unknown="nan")
        + se.CountEncoder("day")
    ),
}


@pytest.mark.parametrize("name", ENCODERS)
def test_query_equals_transform_many(name, dialect):
    encoder = ENCODERS[name]()
    with warnings.catch_warnings(action="ignore"):
        encoder.learn_many(*make_loans(600, 0))
    table = make_loans(300, 1)[0]
    if dialect == "sqlite":  # which has no 32-bit floats
        table = table.set_column(2, "small", table["small"].cast("string").cast("float64"))
    assert_query_matches(encoder, table.set_column(9, "at", pa.array([599 * 60] * 300)), dialect)


def test_edges_are_exact(dialect):
    rng = np.random.default_rng(0)
    edges = np.unique(rng.normal(size=200) * 10.0 ** rng.integers(-60, 60, 200))
    encoder = se.CountEncoder("x", bins={"x": edges.tolist()})
    encoder.learn_many(pa.table({"x": edges}), w=np.arange(200) + 1)
    neighbors = [np.nextafter(edges, -np.inf), edges, np.nextafter(edges, np.inf)]
    assert_query_matches(encoder, pa.table({"x": np.concatenate(neighbors)}), dialect)


def test_typed_columns_match_categories_learned_as_text(dialect):
    columns = [[7, 8], [7.0, 0.1], [True, False], [dt.date(2024, 1, 5), None]]
    if dialect == "duckdb":
        timestamp = dt.datetime(2024, 1, 5, 10, 30)
        columns += [
            [Decimal("1.50"), Decimal("70.00")],
            [timestamp, timestamp.replace(microsecond=500)],
        ]
    for values in columns:
        encoder = se.LabelEncoder("x")
        for value in values:
            encoder.learn_one({"x": se.core.categories.format_category(value)})
        query = encoder.to_sql("loans", dialect)
        assert run_query(query, pa.table({"x": values}), dialect)[1] == [(1,), (2,)]


def test_join_preserves_row_order(dialect):
    table = pa.table({"id": [f"u'{number}" for number in range(20_000)]})
    encoder = se.LabelEncoder("id")
    encoder.learn_many(table.take(np.random.default_rng(0).permutation(20_000)[:15_000]))
    assert_query_matches(encoder, table, dialect)


def test_supports_unknown_error_and_keep(dialect):
    encoder = se.LabelEncoder("x", categories=["a"], unknown="error")
    query = encoder.to_sql("main.loans" if dialect == "sqlite" else "loans", dialect, keep="id")
    assert run_query(query, pa.table({"x": ["a"], "id": [9]}), dialect) == (
        ["id", "x:label"],
        [(9, 1)],
    )
    with pytest.raises((duckdb.Error, sqlite3.Error), match="unseen"):
        run_query(query, pa.table({"x": ["a", "b"], "id": [1, 2]}), dialect)


def test_rejects_unsupported_encoders(dialect):
    others = se.HashingEncoder(), se.OneHotEncoder("x"), se.TableEncoder(), se.CountEncoder()
    for encoder in *others, se.CountEncoder("x", keep_rest=True):
        encoder.learn_one({"x": "long" * 300}, 1)
        with pytest.raises(ValueError, match="SQL"):
            encoder.to_sql("loans", dialect)


def test_query_parses_in_other_dialects(dialect):
    encoder = ENCODERS["parents"]()
    encoder.learn_many(*make_loans(300, 0))
    for other in dialect, "postgres", "bigquery", "mysql", "snowflake":
        query = sqlglot.parse_one(encoder.to_sql("loans", other), other)
        assert len(query.selects) == 2


def test_quotes_table_name(dialect):
    for name, quoted in ("a; --", '"a; --"'), ("order", '"order"'), ('s."a.""b"', '"s"."a.""b"'):
        assert f"FROM {quoted} AS source" in se.CountEncoder("x").to_sql(name, dialect)
