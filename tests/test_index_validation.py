"""Indices, codes and offsets from a caller are validated before compiled code reads them."""

import random
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

import streamenc as se
from streamenc.io.frames.integrity import validate_permutation

pytestmark = pytest.mark.filterwarnings("ignore::streamenc.StreamWarning")

MATRIX = np.array([[1.0, 0, 2, 0], [0, 3, 0, 4]])


def make_strings(offsets, text=b"abc"):
    buffers = [None, pa.py_buffer(np.array(offsets, np.int32)), pa.py_buffer(text)]
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)


def make_categorical(codes):
    return pd.Series(pd.Categorical.from_codes(codes, [0, 1], validate=False))


CORRUPT_COLUMNS = {
    "large code": lambda: make_categorical([0, 100]),
    "negative code": lambda: make_categorical([0, -100]),
    "dictionary index": lambda: pa.DictionaryArray.from_arrays([0, 10**8], [0, 1], safe=False),
    "string offset": lambda: make_strings([0, 10**9, 3]),
    "string offset in pandas": lambda: pd.Series(
        pd.arrays.ArrowExtensionArray(make_strings([0, 10**9, 3]))
    ),
    "invalid UTF-8": lambda: make_strings([0, 1, 2], b"\xff\xfe"),
}


@pytest.mark.parametrize("encoder_type", [se.OneHotEncoder, se.CountEncoder, se.HashingEncoder])
@pytest.mark.parametrize("index", [2**20, -1])
def test_feature_names_rejects_invalid_index(encoder_type, index):
    encoder = encoder_type()
    encoder.learn_one({"a": "x"})
    assert encoder.feature_names([]) == []
    with pytest.raises(IndexError):
        encoder.feature_names([index])


@pytest.mark.parametrize("name", CORRUPT_COLUMNS)
def test_rejects_corrupt_column_and_learns_nothing(name):
    column, encoder = CORRUPT_COLUMNS[name](), se.TargetEncoder()
    frame = (pd.DataFrame if isinstance(column, pd.Series) else pa.table)({"a": column})
    valid_frame = pa.table({"a": ["x", "y"]})
    for arguments in (frame, [0, 1]), (valid_frame, column), (valid_frame, [0, 1], column):
        with pytest.raises(se.InputError, match="corrupt"):
            encoder.learn_many(*arguments)
    assert encoder.spec.is_new


@pytest.mark.parametrize("layout", ["csr", "csc", "bsr"])
@pytest.mark.parametrize(
    ("name", "index", "value"),
    [("indptr", 1, 10**8), ("indptr", -1, 0), ("indices", 0, 10**8), ("indices", 0, -1)],
)
def test_rejects_corrupt_compressed_matrix(layout, name, index, value):
    matrix = sparse.bsr_matrix(MATRIX, blocksize=(1, 1)).asformat(layout)
    getattr(matrix, name)[index] = value
    with pytest.raises(se.InputError, match=f"corrupt {layout.upper()}"):
        se.LinearClassifier().learn_many(matrix, [0, 1])


@pytest.mark.parametrize("layout", ["csr", "csc", "bsr", "coo", "dia", "lil", "dok"])
@pytest.mark.parametrize("matrix_type", [sparse.csr_matrix, sparse.csr_array])
def test_every_sparse_format_equals_dense(layout, matrix_type):
    matrix = matrix_type(MATRIX).asformat(layout)
    expected = se.LinearRegressor().predict_learn_many(MATRIX.astype(">f8"), [1, 2])
    assert se.LinearRegressor().predict_learn_many(matrix, [1, 2]) == expected


def test_names_function_must_return_one_name_per_index():
    with pytest.raises(se.InputError, match="expected 4 names"):
        se.LinearClassifier().learn_many(MATRIX, [0, 1], names=lambda columns: ["a"])


def test_names_function_cannot_corrupt_the_matrix():
    matrix = sparse.csr_matrix(MATRIX)

    def get_names(columns):
        names = columns.tolist()
        matrix.indptr[1] = columns[0] = 10**8
        return names

    expected = se.LinearRegressor().predict_learn_many(MATRIX, [1, 2])
    assert se.LinearRegressor().predict_learn_many(matrix, [1, 2], names=get_names) == expected


@pytest.mark.parametrize("order", [[False, True], [0.0, 1.0], [0, 0], [0, 2], [0], [[0, 1]], 1])
def test_rejects_order_that_is_no_permutation(order):
    with pytest.raises(se.InputError, match="permutation"):
        validate_permutation(order, 2)


def test_rejects_boolean_mask_as_order():
    with pytest.raises(se.InputError):
        se.TargetEncoder().encode_matrix(pa.table({"a": [1, 2]}), [0, 1], order=[False, True])


def test_rejects_labels_with_incorrect_length():
    class Labels(list):
        def __len__(self):
            return 3

    with pytest.raises(se.InputError, match="1 items"):
        se.TargetEncoder().learn_many(pa.table({"a": [1, 2, 3]}), Labels([1]))


def test_fuzzed_inputs_do_not_crash():
    fuzzer = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "fuzz.py"))
    rng = random.Random(0)
    for data in fuzzer["make_valid_states"]() * 3:
        fuzzer["fuzz_inputs"](data, rng)
