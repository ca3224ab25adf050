"""Dataframes of each library and column type give the results of their records."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from encoder_cases import STREAM, drop_zeros, to_records, train_encoder
from river import compose, linear_model

import streamenc as se

DAY, NOON = dt.date(2024, 1, 2), dt.datetime(2024, 1, 2, 12)
COLUMNS = {
    "strings": ["b", None, "", "a", "b"],
    "integers": [3, None, 2**60 + 1, -1, 3],
    "floats": [7.0, None, 0.5, float("nan"), 7.0],
    "booleans": [True, None, False, True, True],
    "dates": [DAY, None, DAY, dt.date(1999, 1, 1), DAY],
    "times": [NOON, None, NOON, NOON.replace(microsecond=5), NOON],
    "decimals": [Decimal("7.0"), None, Decimal("0.5"), Decimal("7.0"), None],
    "lists": [["a", "b"], None, [], ["b", None], ["c"]],
    "nulls": [None] * 5,
}
BUILDERS = {
    "pandas objects": lambda values: pd.DataFrame({"a": pd.Series(values, dtype=object)}),
    "pandas on Arrow": lambda values: pa.table({"a": values}).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda values: pl.DataFrame({"a": values}),
    "arrow": lambda values: pa.record_batch({"a": values}),
    "arrow in chunks": lambda values: pa.concat_tables(
        [pa.table({"a": values})[:2], pa.table({"a": values})[2:]]
    ),
}
X, Y = pd.DataFrame([x for x, _ in STREAM]), pd.Series([y for _, y in STREAM])


def assert_frame_equals_records(frame, values):
    by_record, batched = se.OneHotEncoder(), se.OneHotEncoder()
    expected = [by_record.learn_transform_one({"a": value}) for value in values]
    assert list(map(drop_zeros, to_records(batched.learn_transform_many(frame)))) == expected
    assert batched.summary() == by_record.summary()


@pytest.mark.parametrize("column", COLUMNS)
@pytest.mark.parametrize("builder", BUILDERS)
def test_column_type_equals_records(builder, column):
    assert_frame_equals_records(BUILDERS[builder](COLUMNS[column]), COLUMNS[column])


@pytest.mark.parametrize(
    ("column", "dtype"),
    [
        ("strings", "category"),
        ("strings", "string"),
        ("integers", "Int64"),
        ("floats", "float32"),
        ("floats", "Sparse[float]"),
        ("booleans", "boolean"),
        ("times", "datetime64[ns]"),
    ],
)
def test_pandas_extension_types_equal_records(column, dtype):
    assert_frame_equals_records(
        pd.DataFrame({"a": pd.Series(COLUMNS[column], dtype=dtype)}), COLUMNS[column]
    )


def test_dictionaries_and_mixed_objects():
    strings, mixed = COLUMNS["strings"], [1, True, "1", 1.0, None, ["x", 1], "x"]
    assert_frame_equals_records(pl.DataFrame({"a": strings}, {"a": pl.Categorical}), strings)
    assert_frame_equals_records(
        pl.DataFrame({"a": strings}, {"a": pl.Enum(["unused", "", "a", "b"])}), strings
    )
    chunks = [pa.array(chunk).dictionary_encode() for chunk in (strings[:3], strings[3:])]
    assert_frame_equals_records(pa.table({"a": pa.chunked_array(chunks)}), strings)
    assert_frame_equals_records(pd.DataFrame({"a": mixed}), mixed)
    assert_frame_equals_records(
        pd.DataFrame({"a": pd.cut([1, 9], [0, 5, 10])}), ["(0, 5]", "(5, 10]"]
    )


@pytest.mark.parametrize(
    "encoder_class", [se.WoEEncoder, se.OneHotEncoder, se.HashingEncoder, se.TableEncoder]
)
@pytest.mark.parametrize("builder", BUILDERS)
def test_empty_frame_leaves_state_unchanged(builder, encoder_class):
    encoder, empty = encoder_class("a"), BUILDERS[builder](["x"])[:0]
    assert (
        len(encoder.learn_transform_many(empty, []))
        == encoder.transform_sparse(empty).shape[0]
        == 0
    )
    assert se.dumps(encoder) == se.dumps(encoder_class("a"))


@pytest.mark.parametrize(
    "container", [list, tuple, np.array, pd.Series, pl.Series, pa.array, pd.DataFrame]
)
def test_accepts_labels_and_weights_in_any_container(container):
    encoder = se.TargetEncoder(positive="bad", smoothing=0)
    encoder.learn_many(
        pl.DataFrame({"a": ["x", "x"]}), container(["bad", "ok"]), container([1.0, 3.0])
    )
    assert encoder.transform_one({"a": "x"}) == {"a:mean": 0.25}


@pytest.mark.parametrize(
    ("frame", "y", "message"),
    [
        (X, Y[:5], "300 rows but y has 5"),
        (X, None, "label is missing"),
        (X, Y.astype("Float64").where(Y.index != 299), "label is missing"),
        (X.rename(columns={"city": "City"}), Y, "'city'.*did you mean 'City'"),
        (pl.DataFrame({"city": ["x"]}).lazy(), [1], "LazyFrame"),
        (pd.concat([X, X], axis=1), Y, "unique"),
    ],
)
def test_invalid_batch_is_rejected_atomically(frame, y, message):
    encoder = se.WoEEncoder("city")
    with pytest.raises(se.InputError, match=message):
        encoder.learn_many(frame, y)
    assert se.dumps(encoder) == se.dumps(se.WoEEncoder("city"))


def test_previously_observed_column_may_be_absent():
    encoder = se.CountEncoder(["a", "b"])
    encoder.learn_many(pd.DataFrame({"a": ["x"], "b": [None]}))
    assert to_records(encoder.transform_many(pd.DataFrame({"a": ["x"]}))) == [
        {"a:count": 1, "b:count": 1}
    ]


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_keep_rest_passes_columns_through(library):
    encoded = se.LabelEncoder("a", keep_rest=True).learn_transform_many(
        library({"a": ["x"], "n": [2.5]})
    )
    assert to_records(encoded) == [{"a:label": 1, "n": 2.5}]


@pytest.mark.parametrize("encoder_class", [se.OneHotEncoder, se.HashingEncoder])
def test_rejects_oversized_dense_result(encoder_class):
    encoder, ids = encoder_class(), pd.DataFrame({"id": range(25_000)})
    with pytest.raises(se.InputError, match="transform_sparse"):
        encoder.learn_transform_many(ids)
    assert se.dumps(encoder) == se.dumps(encoder_class())
    encoder.learn_many(ids)
    assert encoder.transform_sparse(ids).nnz == 25_000


def test_threaded_reading_equals_small_batches():
    large, labels = pd.concat([X] * 70), np.tile(Y, 70)
    single_batch, many_batches = se.WoEEncoder(), se.WoEEncoder()
    single_batch.learn_many(large, labels)
    for _ in range(70):
        many_batches.learn_many(X, Y)
    assert se.dumps(single_batch) == se.dumps(many_batches)


def make_pipeline():
    features = se.WoEEncoder("city") + se.OneHotEncoder("city") + compose.Select("shop")
    return features | linear_model.LogisticRegression()


def test_warm_start_equals_the_record_loop():
    model = make_pipeline()
    with pytest.raises(se.InputError, match="label"):
        se.warm_start(model, X, [*Y[:-1], None])
    se.warm_start(model, X, Y)
    assert model[-1].weights == train_encoder(make_pipeline())[-1].weights


def test_river_learn_many_warns_if_batch_exceeds_learned_records(recwarn):
    model = compose.Pipeline(*make_pipeline().steps.values())
    model.learn_many(X, Y)
    assert (len(model.predict_proba_many(X)), len(recwarn)) == (300, 0)
    with pytest.warns(se.StreamWarning, match="warm_start"):
        model.learn_many(pd.concat([X] * 4), pd.concat([Y] * 4))


@pytest.mark.parametrize(
    "labels",
    [
        pd.Series(["bad", "ok"], dtype=pd.CategoricalDtype(["unused", "ok", "bad"])),
        pl.Series(["bad", "ok"], dtype=pl.Enum(["unused", "ok", "bad"])),
        pa.array(["unused", "bad", "ok"]).dictionary_encode()[1:],
    ],
    ids=["pandas", "polars", "arrow"],
)
def test_ignores_unused_label_levels(labels):
    encoder = se.TargetEncoder(classes=["bad", "ok"], smoothing=0)
    encoder.learn_many(pd.DataFrame({"a": ["x", "y"]}), labels)
    assert encoder.transform_one({"a": "x"}) == {"a:mean:bad": 1, "a:mean:ok": 0}


def test_dictionary_interval_and_surrogate_columns_equal_records():
    dictionary_table = pa.table({"a": pa.array(["x", None, "x"]).dictionary_encode()})
    for frame in [
        dictionary_table.to_pandas(types_mapper=pd.ArrowDtype),
        pd.DataFrame({"a": pd.cut([1, 2, 9], [0, 2, 5])}),
        pd.DataFrame({"a": ["\ud800", None]}, dtype="string[python]"),
    ]:
        by_record, batched = se.CountEncoder(), se.CountEncoder()
        batched.learn_many(frame)
        assert (
            batched.summary()
            == train_encoder(by_record, [(x, 0) for x in to_records(frame)]).summary()
        )


def test_polars_pipeline_warns_that_slots_need_prefix():
    model = se.HashingEncoder("a", bits=2) | linear_model.LogisticRegression()
    with pytest.warns(se.StreamWarning, match="prefix="):
        model.learn_many(pl.DataFrame({"a": ["x", "y"]}), pl.Series([True, False]))


def test_rejects_labels_or_weights_with_permuted_index():
    frame = pd.DataFrame({"shop": list("abc"), "age": [3, 1, 2]}, index=list("xyz"))
    numbers, encoder = pd.Series([1, 0, 0], frame.index), se.TargetEncoder("shop", smoothing=0)
    by_age = frame.sort_values("age")
    for arguments in [numbers], [numbers.to_frame()], [[0, 0, 1], numbers]:
        with pytest.raises(se.InputError, match="different orders"):
            encoder.learn_many(by_age, *arguments)
    encoder.learn_many(by_age, numbers.loc[by_age.index])
    encoder.learn_many(frame, numbers.reset_index(drop=True))
    assert encoder.transform_one({"shop": "a"}) == {"shop:mean": 1}


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
def test_label_column_is_not_encoded(library):
    frame = library({"shop": list("abc"), "y": [1, 0, 0]})
    assert list(se.TargetEncoder().learn_transform_many(frame, frame["y"]).columns) == ["shop:mean"]
    assert len(se.TargetEncoder().learn_transform_many(frame, frame["y"] + 1).columns) == 2


@pytest.mark.parametrize("dtype", [">i8", ">u2", ">f8", ">f4", ">m8[s]", ">c16"])
@pytest.mark.parametrize("container", [np.asarray, pd.Series])
def test_reads_big_endian_columns(dtype, container):
    values = np.array([0, 1, 1], dtype)
    native = values.astype(values.dtype.newbyteorder("="))
    results = []
    for array in values, native:
        frame, column = pd.DataFrame({"a": array}), container(array)
        try:
            results.append(se.CountEncoder().learn_transform_many(frame).to_dict())
            results.append(se.TargetEncoder().learn_transform_many(frame, column, column).to_dict())
        except se.InputError:
            assert values.dtype.kind in "mc"
    assert results[: len(results) // 2] == results[len(results) // 2 :]


@pytest.mark.parametrize("dtype", [pl.List(pl.Int128), pl.Array(pl.UInt128, 2)])
def test_reads_collections_of_128_bit_integers(dtype):
    values = [[2**100, 1], None, [2**100, 2]]
    encoder, reference = se.CountEncoder(), se.CountEncoder()
    encoder.learn_many(pl.DataFrame({"a": pl.Series(values, dtype=dtype)}))
    for value in values:
        reference.learn_one({"a": value})
    assert encoder.summary() == reference.summary()
