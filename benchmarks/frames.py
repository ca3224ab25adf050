"""Time dataframe methods against scikit-learn, category_encoders and polars queries."""

import functools
import warnings

import category_encoders as ce
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import timing
import workloads
from sklearn import feature_extraction, preprocessing

import streamenc as se
import streamenc.dask

ROW_COUNTS = 1000, 100_000, 1_000_000


@functools.cache
def make_table(row_count, field_count=10, categories=10_000, value_type="strings"):
    columns, y = workloads.make_synthetic_columns(row_count, field_count, categories, value_type)
    return pd.DataFrame(columns), y


def make_setup(make_encoder, X, y, method="transform_many"):
    def run():
        encoder = make_encoder()
        encoder.learn_many(X, y)
        getattr(encoder, method)(X)

    return lambda: run


def make_peer_setup(make_encoder, X, y):
    return lambda: lambda: make_encoder().fit(X, y).transform(X)


def make_polars_setup(X, y):
    frame, prior = pl.from_pandas(X).with_columns(y=y), y.mean()
    means = [
        ((pl.col("y").sum() + 10 * prior) / (pl.len() + 10)).over(column).alias(column)
        for column in X
    ]
    return lambda: lambda: frame.select(means)


def make_ordered_polars_setup(X, y):
    """Compute each row's mean from the rows before it, as `learn_transform_many` does."""
    frame, label = pl.from_pandas(X).with_columns(y=y), pl.col("y")
    events, position = label.cum_sum() - label, pl.int_range(pl.len())
    with_prior = frame.lazy().with_columns(prior=(events + 0.5) / (position + 1))
    means = [
        ((events.over(column) + 10 * pl.col("prior")) / (position.over(column) + 10)).alias(column)
        for column in X
    ]
    return lambda: with_prior.select(means).collect


def make_ordered_setup(X, y):
    return lambda: lambda: se.TargetEncoder().learn_transform_many(X, y)


def make_sklearn_encoder():
    return preprocessing.TargetEncoder(smooth=10.0)


def benchmark_target_encoder(row_count):
    X, y = make_table(row_count)
    size_label = f"{row_count:,} rows"
    peer = {"scikit-learn": make_peer_setup(make_sklearn_encoder, X, y)}
    yield timing.compare_timings(
        f"target, pandas, {size_label}", make_setup(se.TargetEncoder, X, y), peer
    )
    polars_setup = make_setup(se.TargetEncoder, pl.from_pandas(X), y)
    yield timing.compare_timings(
        f"target, polars, {size_label}", polars_setup, {"polars query": make_polars_setup(X, y)}
    )
    cross_fitted = {"scikit-learn": lambda: lambda: make_sklearn_encoder().fit_transform(X, y)}
    yield timing.compare_timings(
        f"learn_transform_many, pandas, {size_label}", make_ordered_setup(X, y), cross_fitted
    )
    query = {"ordered polars query": make_ordered_polars_setup(X, y)}
    yield timing.compare_timings(
        f"learn_transform_many, polars, {size_label}",
        make_ordered_setup(pl.from_pandas(X), y),
        query,
    )
    if row_count == 100_000:
        yield timing.compare_timings(
            f"to_sklearn().fit_transform, {size_label}",
            lambda: lambda: se.TargetEncoder().to_sklearn().fit_transform(X, y),
            cross_fitted,
        )


def benchmark_category_encoders(row_count):
    """Compare with category_encoders. Encoders with a column per level get 30 levels."""
    levels = {
        name: list(values.unique()) for name, values in make_table(row_count, 10, 30)[0].items()
    }
    pairs = [
        (se.TargetEncoder, ce.MEstimateEncoder, 10_000),
        (se.WoEEncoder, ce.WOEEncoder, 10_000),
        (se.CountEncoder, ce.CountEncoder, 10_000),
        (se.LabelEncoder, ce.OrdinalEncoder, 10_000),
        (se.BinaryEncoder, ce.BinaryEncoder, 10_000),
        (se.OneHotEncoder, ce.OneHotEncoder, 30),
        (se.HelmertEncoder, ce.HelmertEncoder, 30),
        (functools.partial(se.PolynomialEncoder, categories=levels), ce.PolynomialEncoder, 30),
        (functools.partial(se.HashingEncoder, bits=3), ce.HashingEncoder, 10_000),
    ]
    for make_encoder, peer_class, categories in pairs:
        X, y = make_table(row_count, 10, categories)
        peer = {f"category_encoders {peer_class.__name__}": make_peer_setup(peer_class, X, y)}
        yield timing.compare_timings(
            f"{make_encoder()}, {row_count:,} rows",
            make_setup(make_encoder, X, y),
            peer,
            round_count=2,
        )


def benchmark_shapes():
    shapes = {
        "1 field": (100_000, 1),
        "200 fields": (10_000, 200),
        "10 categories": (100_000, 10, 10),
        "a million categories": (1_000_000, 1, 1_000_000),
        "integers": (100_000, 10, 10_000, "integers"),
        "nulls": (100_000, 10, 10_000, "nulls"),
    }
    for name, shape in shapes.items():
        X, y = make_table(*shape)
        peer = {"scikit-learn": make_peer_setup(make_sklearn_encoder, X, y)}
        yield timing.compare_timings(
            f"target, pandas, {name}", make_setup(se.TargetEncoder, X, y), peer
        )
    X, y = make_table(100_000)
    peer = {"scikit-learn": make_peer_setup(make_sklearn_encoder, X, y)}
    yield timing.compare_timings(
        "target, Arrow, 100,000 rows", make_setup(se.TargetEncoder, pa.table(X), y), peer
    )
    one_hot = {"scikit-learn": make_peer_setup(preprocessing.OneHotEncoder, X, y)}
    sparse = make_setup(se.OneHotEncoder, X, y, "transform_sparse")
    yield timing.compare_timings("one-hot to CSR, 100,000 rows", sparse, one_hot)


def benchmark_dask():
    X, y = make_table(1_000_000)
    lazy = dd.from_pandas(X.assign(y=y), npartitions=4).persist()

    def run_groupby():
        return dd.compute(*[lazy.groupby(name)["y"].agg(["sum", "count"]) for name in X])

    return timing.compare_timings(
        "Dask, learning 1,000,000 rows",
        lambda: lambda: se.dask.learn(se.TargetEncoder(), lazy, "y"),
        {"Dask groupby": lambda: run_groupby},
    )


def benchmark_table_encoder():
    stream = workloads.load_flights()
    X, y = pl.DataFrame([x for x, _ in stream]), [label for _, label in stream]

    def run_record_loop():
        encoder = se.TableEncoder()
        for x, label in stream:
            encoder.learn_transform_one(x, label)

    return timing.compare_timings(
        "TableEncoder to CSR, flights",
        lambda: lambda: se.TableEncoder().encode_matrix(X, y, order=np.arange(len(y))),
        {"its own record loop": lambda: run_record_loop},
    )


def benchmark_text(data_directory):
    vectorizer = feature_extraction.text.HashingVectorizer(
        binary=True, norm=None, alternate_sign=False
    )
    for name, texts in workloads.make_texts(data_directory).items():
        frame = pd.DataFrame({"text": texts})
        yield timing.compare_timings(
            f"text to CSR, {name}",
            lambda frame=frame: lambda: se.TextHasher("text").transform_sparse(frame),
            {"HashingVectorizer": lambda texts=texts: lambda: vectorizer.transform(texts)},
        )


def run_benchmarks(data_directory):
    """Dataframes: learning and then transforming ten fields, unless said otherwise."""
    warnings.simplefilter("ignore")
    for row_count in ROW_COUNTS:
        yield from benchmark_target_encoder(row_count)
    yield from benchmark_category_encoders(100_000)
    yield from benchmark_shapes()
    yield benchmark_dask()
    yield benchmark_table_encoder()
    yield from benchmark_text(data_directory)


if __name__ == "__main__":
    timing.run_suite(run_benchmarks)
