"""Time an encoder with a model, predicting and then learning each record."""

import importlib.util
from functools import partial

import workloads
from river import linear_model, optim, preprocessing
from timing import compare_timings, run_suite
lazy import vowpalwabbit

import streamenc as se

ROW_COUNT = 20_000


def prepare_river_loop(make_model, stream):
    model, records = make_model(), workloads.copy_via_json(stream)

    def run():
        for x, y in records:
            model.predict_proba_one(x)
            model.learn_one(x, y)

    return run


def prepare_vowpal_wabbit_loop(options, stream):
    """Predict and learn in separate calls, like the other models. Formatting a line is timed."""
    model = vowpalwabbit.Workspace(f"--quiet -b 20 --loss_function logistic {options}")
    records = workloads.copy_via_json(stream)

    def run():
        for x, y in records:
            features = " ".join([f"{name}={value}" for name, value in x.items()])
            model.predict(f"|a {features}")
            model.learn(f"{1 if y else -1} |a {features}")

    return run


def make_hashing_model():
    return se.HashingEncoder() | se.LinearClassifier()


def make_table_model():
    return se.TableEncoder() | se.LinearClassifier()


def make_river_model():
    return preprocessing.FeatureHasher() | linear_model.LogisticRegression(optim.AdaGrad(0.1))


def run_benchmarks(data_directory):
    """An encoder and a model, predicting and then learning each record of strings."""
    streams = {"flights": workloads.load_flights(ROW_COUNT)}
    if data_directory:
        streams |= {
            "Amazon": workloads.load_amazon(data_directory)[:ROW_COUNT],
            "Criteo": workloads.load_criteo(data_directory),
        }
    comparisons = [
        ("Hashing", make_hashing_model, "river", partial(prepare_river_loop, make_river_model))
    ]
    if importlib.util.find_spec("vowpalwabbit"):
        comparisons += [
            (
                "Hashing",
                make_hashing_model,
                "Vowpal Wabbit",
                partial(prepare_vowpal_wabbit_loop, ""),
            ),
            (
                "TableEncoder",
                make_table_model,
                "Vowpal Wabbit, all pairs",
                partial(prepare_vowpal_wabbit_loop, "-q aa"),
            ),
        ]
    else:
        print("vowpalwabbit is not installed, so it is left out.")
    for workload, make_model, peer, setup in comparisons:
        for name, records in streams.items():
            stream = [({field: str(x[field]) for field in x}, y) for x, y in records]
            streamenc_setup, peer_setup = (
                partial(prepare_river_loop, make_model, stream),
                partial(setup, stream),
            )
            yield compare_timings(
                f"{workload} and model, {name}", streamenc_setup, {peer: peer_setup}, len(stream)
            )


if __name__ == "__main__":
    run_suite(run_benchmarks)
