"""Time the per-record methods against river."""

import tracemalloc
import warnings

import timing
import workloads
from river import compose, feature_extraction, linear_model, preprocessing, stats

import streamenc as se


def make_target_aggs(fields):
    mean = stats.BayesianMean(prior=0.2, prior_weight=10)
    return make_union([feature_extraction.TargetAgg(field, mean.clone()) for field in fields])


def make_count_aggs(fields):
    return make_union([feature_extraction.Agg(field, field, stats.Count()) for field in fields])


def make_union(parts):
    return parts[0] if len(parts) == 1 else compose.TransformerUnion(*parts)


def make_record_setup(make_encoder, stream):
    """Return a setup that transforms and learns each record, in a river pipeline's order."""

    def setup():
        encoder, records = make_encoder(), workloads.copy_via_json(stream)
        transform, learn = encoder.transform_one, getattr(encoder, "learn_one", None)

        def run_supervised():
            for x, y in records:
                transform(x)
                learn(x, y)

        def run_unsupervised():
            for x, _ in records:
                learn(x)
                transform(x)

        def run_stateless():
            for x, _ in records:
                transform(x)

        if learn is None or isinstance(
            encoder, (se.HashingEncoder, se.TextHasher, compose.Pipeline)
        ):
            return run_stateless
        return run_supervised if encoder._supervised else run_unsupervised

    return setup


PEERS = {
    "target": (se.TargetEncoder, "TargetAgg", make_target_aggs),
    "woe": (se.WoEEncoder, "TargetAgg", make_target_aggs),
    "ratio": (se.ProbabilityRatioEncoder, "TargetAgg", make_target_aggs),
    "count": (se.CountEncoder, "Agg(Count)", make_count_aggs),
    "frequency": (se.FrequencyEncoder, "Agg(Count)", make_count_aggs),
    "one-hot": (
        se.OneHotEncoder,
        "OneHotEncoder",
        lambda _: preprocessing.OneHotEncoder(drop_zeros=True),
    ),
    "label": (se.LabelEncoder, "OrdinalEncoder", lambda _: preprocessing.OrdinalEncoder()),
    "hashing": (se.HashingEncoder, "FeatureHasher", lambda _: preprocessing.FeatureHasher(seed=0)),
}


def benchmark_encoders(name, stream, encoder_names=PEERS):
    fields = list(stream[0][0])
    all_text = all(type(value) is str for x, _ in stream for value in x.values())
    for encoder_name in encoder_names:
        encoder_class, peer_name, make_peer = PEERS[encoder_name]
        # FeatureHasher reads a number as a magnitude, so it is comparable only on strings.
        if encoder_name != "hashing" or all_text:
            yield timing.compare_timings(
                f"{encoder_name}, {name}",
                make_record_setup(
                    lambda encoder_class=encoder_class: encoder_class(fields), stream
                ),
                {
                    peer_name: make_record_setup(
                        lambda make_peer=make_peer: make_peer(fields), stream
                    )
                },
                item_count=len(stream),
                round_count=5,
            )


def benchmark_shapes():
    shapes = {
        "1 field": (100_000, 1, 1000),
        "10 fields": (30_000, 10, 1000),
        "200 fields": (2000, 200, 1000),
        "10 categories": (30_000, 10, 10),
        "a million categories": (200_000, 1, 1_000_000),
        "nulls": (30_000, 10, 1000, "nulls"),
    }
    for name, shape in shapes.items():
        yield from benchmark_encoders(
            name, workloads.make_synthetic_stream(*shape), ["target", "label", "hashing"]
        )


def benchmark_pipelines(stream):
    """Time predicting and then learning. Both sides include the model's time."""

    def make_pipeline_setup(make_encoder):
        def setup():
            model = make_encoder(list(stream[0][0])) | linear_model.LogisticRegression()
            return lambda: [(model.predict_proba_one(x), model.learn_one(x, y)) for x, y in stream]

        return setup

    for encoder_name in "target", "one-hot", "hashing":
        encoder_class, peer_name, make_peer = PEERS[encoder_name]
        peers = {peer_name: make_pipeline_setup(make_peer)}
        yield timing.compare_timings(
            f"{encoder_name} and a model, flights",
            make_pipeline_setup(encoder_class),
            peers,
            item_count=len(stream),
        )


def benchmark_text(data_directory):
    def make_bag_of_words():
        return feature_extraction.BagOfWords() | preprocessing.FeatureHasher(seed=0)

    for name, texts in workloads.make_texts(data_directory).items():
        stream = [(text, None) for text in texts]
        peers = {"BagOfWords, FeatureHasher": make_record_setup(make_bag_of_words, stream)}
        yield timing.compare_timings(
            f"text, {name}", make_record_setup(se.TextHasher, stream), peers, item_count=len(texts)
        )


def measure_bytes_per_category(make_encoder, category_count=200_000):
    tracemalloc.start()
    encoder = make_encoder(["id"])
    for number in range(category_count):
        encoder.learn_one({"id": f"id{number:06}"}, number % 2)
    allocated_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return allocated_bytes / category_count


def run_benchmarks(data_directory):
    """Encoders, one record at a time."""
    warnings.simplefilter("ignore", se.StreamWarning)
    yield from benchmark_encoders("flights", workloads.load_flights(30_000))
    if data_directory:
        yield from benchmark_encoders("Amazon", workloads.load_amazon(data_directory))
        yield from benchmark_encoders("Criteo", workloads.load_criteo(data_directory))
    yield from benchmark_shapes()
    yield from benchmark_pipelines(workloads.load_flights(10_000))
    yield from benchmark_text(data_directory)
    sizes = (
        measure_bytes_per_category(se.TargetEncoder),
        measure_bytes_per_category(make_target_aggs),
    )
    yield timing.Result("memory per category", "TargetAgg", *sizes, "B")


if __name__ == "__main__":
    timing.run_suite(run_benchmarks)
