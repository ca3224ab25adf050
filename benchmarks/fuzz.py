"""Fuzz streamenc with mutated states, corrupt inputs and random text, under resource limits.

Any exception other than the documented ones stops the run with a traceback.
"""

import argparse
import contextlib
import faulthandler
import random
import resource
import time
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

import streamenc as se
from streamenc.state import files

MEMORY_LIMIT_BYTES = 4 * 2**30
CASE_TIMEOUT_SECONDS = 20
REPLACEMENT_VALUES = [None, True, -1, 0, 1, 31, 2**31, 2**70, 1e308, -1e308, 1e-320, float("nan")]
REPLACEMENT_VALUES += [
    "",
    "a",
    "auto",
    "\ud800",
    [],
    {},
    [[]],
    ["x", "x"],
    {"tuple": []},
    {"pairs": [[1, 1]]},
]
NUMBERS = [0, -1, 0.5, 1, 3, 64, 2**31, 2**53, 1e18, 1e308, -1e308, 1e-320, np.inf]
INDICES = [-(2**31), -(10**6), -2, -1, 0, 1, 3, 7, 69, 70, 127, 10**6, 2**31 - 1]
RECORDS = [
    {
        "a": f"x y{index % 5}",
        "b": index % 7,
        "amount": index * 37 % 41 / 8 if index % 9 else None,
        "t": 40.0 * index,
    }
    for index in range(70)
]
RECORDS[-3]["t"] = 1e9  # so that the states include an outlier timestamp
FRAME, LABELS = pa.Table.from_pylist(RECORDS), [row % 2 for row in range(len(RECORDS))]


def train_estimator(estimator):
    for row, (x, y) in enumerate(zip(RECORDS, LABELS, strict=True)):
        if isinstance(estimator, se.LabelJoiner):
            estimator.label(row - 2, y)
            estimator.serve(row, x, row)
            estimator.release(row)
        else:
            (estimator.predict_one if is_model(estimator) else estimator.transform_one)(x)
            estimator.learn_one(x, y)
    return estimator


def is_model(estimator):
    return hasattr(getattr(estimator, "_last_step", estimator), "predict_one")


def make_valid_states():
    decay = {"half_life": 9, "time": "t", "max_categories": 4, "smoothing": "auto"}
    stats = ["sum", "std", "zscore", "distinct", "idle"]
    windows = {"window": [100, 900], "time": "t"}
    estimators = [
        se.WoEEncoder(["a", ("a", "b")], parents={"a": "b"}, **decay),
        se.TargetEncoder(classes=[0, 1], half_life=3),
        se.OneHotEncoder(drop_first=True) + se.HelmertEncoder("b") | se.CountEncoder(),
        se.PolynomialEncoder(categories={"b": [1, 2, 3]}),
        se.OrdinalEncoder({"b": {1: 0.5}}),
        se.BaseNEncoder(base=3),
        se.TextHasher("a", char_ngram_range=(2, 3)),
        se.TableEncoder(numeric=["t"]),
        se.TableEncoder(model="tree"),
        se.WoEEncoder("amount", bins=4, monotonic=True, smoothing="auto"),
        se.TargetEncoder(["amount", ("a", "amount")], bins={"amount": [1, 3]}, half_life=20),
        se.WoEEncoder([("b", "amount")], bins=3, **windows),
        se.CountEncoder("amount", bins=3, max_categories=8) + se.FrequencyEncoder("a", window=20),
        se.AggregateEncoder("a", on="amount", stats=[*stats, "min"], **windows),
        se.AggregateEncoder("b", on="amount", stats=stats, half_life=5, max_categories=4),
        se.WoEEncoder("amount", bins=3) + se.OneHotEncoder("a") | se.LinearClassifier(bits=4),
        se.HashingEncoder("a", bits=3) | se.LinearRegressor(bits=4),
        se.LabelJoiner(se.FrequencyEncoder("a"), timeout=5),
        se.LabelJoiner(se.CountEncoder("a") + se.WoEEncoder("amount"), timeout=5, eager=True),
        se.LabelJoiner(se.TargetEncoder("a") | se.LinearClassifier(bits=3), timeout=5),
    ]
    return [se.dumps(train_estimator(estimator)) for estimator in estimators]


def iter_locations(node):
    """Yield each (container, key). A long list yields only its ends, or it would dominate."""
    keys = list(node) if isinstance(node, dict) else range(len(node))
    for key in keys if isinstance(node, dict) or len(keys) < 7 else [0, 1, -1]:
        yield node, key
        if isinstance(node[key], (dict, list)):
            yield from iter_locations(node[key])


def mutate_array(array, rng):
    array, choice = array.copy(), rng.random()
    if choice < 0.15 or not len(array):
        return np.resize(array, rng.choice([0, len(array) // 2, len(array) + 1, 2 * len(array)]))
    if choice < 0.3:  # permuted counts still sum to the expected size
        rng.shuffle(array)
    elif choice < 0.4:
        array[:] = rng.choice(NUMBERS)
    else:
        array[rng.randrange(len(array))] = rng.choice(NUMBERS)
    return array


def mutate_document(document, rng):
    """Mutate one value. With probability 0.5 it is chosen among the float arrays."""
    locations = list(iter_locations(document))
    arrays = [(node, key) for node, key in locations if isinstance(node[key], np.ndarray)]
    node, key = rng.choice(arrays if arrays and rng.random() < 0.5 else locations)
    if isinstance(node[key], np.ndarray) and rng.random() < 0.9:
        node[key] = mutate_array(node[key], rng)
    elif rng.random() < 0.1:
        del node[key]
    else:
        node[key] = files.unpack_document(files.pack_document(rng.choice(REPLACEMENT_VALUES)))


def fuzz_state(data, rng):
    """Mutate a state and, if it loads, call its main methods. Return whether it loaded."""
    document = files.unpack_document(data)
    for _ in range(rng.randint(1, 2)):
        mutate_document(document, rng)
    try:
        estimator = se.loads(files.pack_document(document))
    except se.StateError:
        return False
    with contextlib.suppress(se.InputError, se.StateError):
        if isinstance(estimator, se.Encoder):
            estimator.merge(estimator).summary()
        se.dumps(train_estimator(estimator))
        if isinstance(estimator, se.Encoder):
            estimator.transform_sparse(FRAME)
            estimator.learn_many(FRAME, LABELS)
    return True


def mutate_indices(indices, rng):
    """Overwrite an item in place, after the constructor of its container has validated it."""
    indices[rng.randrange(len(indices))] = np.array(rng.choice(INDICES)).astype(indices.dtype)


def make_corrupt_column(rng):
    """Return a pandas or Arrow column with one mutated code, offset or byte."""
    codes = np.arange(len(RECORDS), dtype=np.int32) % 2
    offsets = np.arange(len(RECORDS) + 1, dtype=np.int32)
    if rng.random() < 0.2:
        mutate_indices(codes, rng)
        return pd.Series(pd.Categorical.from_codes(codes, [0, 1], validate=False))
    text = np.full(len(codes), ord("1"), np.uint8)
    views = np.tile(np.array([1, ord("1"), 0, 0], np.int32), len(codes))

    def make_array(arrow_type, *buffers, children=None):
        buffers = [None, *map(pa.py_buffer, buffers)]
        return pa.Array.from_buffers(arrow_type, len(codes), buffers, children=children)

    strings = make_array(pa.string(), offsets, text)
    array, indices = rng.choice(
        [
            (pa.DictionaryArray.from_arrays(codes, [0, 1]), codes),
            (pa.DictionaryArray.from_arrays(codes, strings), offsets),
            (strings, offsets),
            (strings, text),
            (make_array(pa.string_view(), views, text), views),
            (make_array(pa.list_(pa.int32()), offsets, children=[pa.array(codes)]), offsets),
        ]
    )
    column = rng.choice(
        [array, pa.chunked_array([array]), pd.Series(pd.arrays.ArrowExtensionArray(array))]
    )
    mutate_indices(indices, rng)
    return column


def make_corrupt_matrix(rng):
    matrix = sparse.coo_array(np.arange(len(RECORDS) * 4.0).reshape(-1, 4) % 3)
    matrix = matrix.asformat(rng.choice(["csr", "csc", "bsr", "coo", "dia", "lil"]))
    if matrix.format == "lil":
        rng.choice(matrix.rows)[rng.randrange(3) :] = [rng.choice(INDICES)]
        return matrix
    names = {"coo": ["row", "col"], "dia": ["offsets"]}.get(matrix.format, ["indices", "indptr"])
    if rng.random() < 0.7:
        mutate_indices(getattr(matrix, rng.choice(names)), rng)
    else:
        name = rng.choice([*names, "data"])
        setattr(matrix, name, getattr(matrix, name)[: rng.randrange(3)])
    return matrix


def fuzz_column(estimator, rng):
    column, name = make_corrupt_column(rng), rng.choice(FRAME.column_names)
    frame = FRAME.to_pandas() if isinstance(column, pd.Series) else FRAME
    if frame is FRAME:
        frame = frame.drop_columns(name).append_column(name, column)
    else:
        frame = pd.concat([frame.drop(columns=name), column.rename(name)], axis=1)
    model, hasher = se.LinearClassifier(bits=3), se.TextHasher(bits=3)
    calls = [
        lambda: se.warm_start(estimator, frame, LABELS),
        lambda: se.warm_start(estimator, FRAME, column),
        lambda: se.CountEncoder().learn_many(FRAME, w=column),
        lambda: se.OneHotEncoder().learn_transform_many(frame),
        lambda: model.learn_many(frame[[name]] if hasattr(frame, "loc") else frame, LABELS),
        lambda: hasher.transform_sparse(column),
    ]
    with contextlib.suppress(se.InputError):
        rng.choice(calls)()


def fuzz_matrix(rng):
    def get_names(columns):
        mutate_indices(columns, rng)
        if matrix.format == "csr":
            mutate_indices(matrix.indptr, rng)
        return rng.choice([columns, columns[:1], [*columns, "x"], None])

    matrix, model = make_corrupt_matrix(rng), se.LinearClassifier(bits=3)
    with contextlib.suppress(se.InputError):
        model.learn_many(matrix, LABELS)
    matrix = sparse.csr_matrix(np.ones((len(LABELS), 4)))
    with contextlib.suppress(se.InputError):
        model.learn_many(matrix, LABELS, names=get_names)


def fuzz_indices(encoder, rng):
    """Pass arbitrary values as column indices, as a row order and as codes."""
    values = rng.choices(INDICES, k=rng.randrange(3))
    with contextlib.suppress(IndexError):
        encoder.feature_names(values)
    order = np.arange(len(RECORDS))
    mutate_indices(order, rng)
    with contextlib.suppress(se.InputError):
        encoder.encode_matrix(FRAME, LABELS, order=rng.choice([order, order[1:], order[::-1] + 1]))
    label_encoder = se.LabelEncoder("a")
    label_encoder.learn_many(FRAME)
    with contextlib.suppress(se.InputError):
        label_encoder.inverse_transform_one({"a:label": rng.choice(INDICES + REPLACEMENT_VALUES)})
    with contextlib.suppress(ValueError):
        encoder.spec.places_of(label_encoder.spec)


def fuzz_inputs(data, rng):
    """Pass corrupt indices, codes and offsets to the estimator of a valid state."""
    estimator = se.loads(data)
    fuzz_matrix(rng)
    if isinstance(estimator, se.Encoder):
        fuzz_indices(estimator, rng)
    if not isinstance(estimator, se.LabelJoiner):
        fuzz_column(estimator, rng)


def fuzz_text(hasher, rng):
    code_point_limits = rng.choices([0x80, 0x800, 0x10000, 0x110000], k=2)
    text = "".join(
        chr(rng.randrange(rng.choice(code_point_limits))) for _ in range(rng.randrange(40))
    )
    text *= rng.choice([1, 1, 1, 300])
    words = se.TextHasher(tokenizer=se.tokenize, binary=False).transform_one(text)
    if hasher.transform_one(text) != words:
        raise AssertionError(f"the built-in scanner and se.tokenize disagree on {text!r}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    states, hasher = make_valid_states(), se.TextHasher(binary=False)
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT_BYTES, MEMORY_LIMIT_BYTES))
    faulthandler.enable()
    rng, case_count, deadline = (
        random.Random(arguments.seed),
        0,
        time.monotonic() + arguments.seconds,
    )
    while time.monotonic() < deadline:
        faulthandler.dump_traceback_later(CASE_TIMEOUT_SECONDS, exit=True)
        fuzz_state(rng.choice(states), rng)
        fuzz_inputs(rng.choice(states), rng)
        fuzz_text(hasher, rng)
        case_count += 1
    faulthandler.cancel_dump_traceback_later()
    print(f"{case_count:,} states, corrupt inputs and texts: no crash, no hang")


if __name__ == "__main__":
    main()
