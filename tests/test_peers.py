"""After a stream, outputs equal those of the batch libraries wherever the formula is the same."""

import category_encoders as ce
import numpy as np
import pandas as pd
import pytest
from feature_engine import encoding as fe
from sklearn import datasets, feature_extraction, preprocessing

import streamenc as se

pytestmark = pytest.mark.filterwarnings("ignore:Could not infer format")

RNG = np.random.default_rng(0)
X = pd.DataFrame({"a": RNG.choice(list("pqrstuv"), 600), "b": RNG.choice(list("wxyz"), 600)})
Y = pd.Series(RNG.random(600) < np.where(X["a"] < "s", 0.6, 0.25)).astype(int)
PRICES = pd.Series(RNG.normal(50, 20, 600) + 30 * Y)
CLASSES = pd.Series(np.where(Y, "red", RNG.choice(["blue", "green"], 600)))
LEVELS_BY_ARRIVAL = {name: list(X[name].unique()) for name in X}


def encode_after_streaming(encoder, y=Y):
    records = X.to_dict("records")
    for x, label in zip(records, y, strict=True):
        encoder.learn_one(x, label)
    return pd.DataFrame([encoder.transform_one(x) for x in records])


def encode_with_peer(peer, y=Y):
    return np.asarray(peer.fit(X, y).transform(X), float)


@pytest.mark.parametrize(
    ("encoder", "peer", "y"),
    [
        (se.TargetEncoder(), preprocessing.TargetEncoder(smooth=10.0), Y),
        (se.TargetEncoder(smoothing=3), preprocessing.TargetEncoder(smooth=3.0), PRICES),
        (
            se.TargetEncoder(classes=["blue", "green", "red"]),
            preprocessing.TargetEncoder(smooth=10.0),
            CLASSES,
        ),
        (se.TargetEncoder(smoothing=2), ce.MEstimateEncoder(m=2), PRICES),
        (
            se.TargetEncoder(smoothing=se.Sigmoid(30, 80)),
            ce.TargetEncoder(smoothing=30, min_samples_leaf=80),
            Y,
        ),
        (se.TargetEncoder(smoothing=4), fe.MeanEncoder(smoothing=4), PRICES),
        (se.WoEEncoder(smoothing=0), fe.WoEEncoder(), Y),
        (se.WoEEncoder(smoothing=0), ce.WOEEncoder(regularization=0), Y),
        (se.CountEncoder(), ce.CountEncoder(), Y),
        (se.CountEncoder(), fe.CountFrequencyEncoder("count"), Y),
        (se.FrequencyEncoder(), fe.CountFrequencyEncoder("frequency"), Y),
        (se.LabelEncoder(), ce.OrdinalEncoder(), Y),
        (se.OneHotEncoder(zeros=True), ce.OneHotEncoder(), Y),
        (
            se.OneHotEncoder(zeros=True, drop_first=True),
            preprocessing.OneHotEncoder(
                categories=list(LEVELS_BY_ARRIVAL.values()), drop="first", sparse_output=False
            ),
            Y,
        ),
        (se.HelmertEncoder(), ce.HelmertEncoder(), Y),
        (se.SumEncoder(categories=LEVELS_BY_ARRIVAL), ce.SumEncoder(), Y),
        (
            se.BackwardDifferenceEncoder(categories=LEVELS_BY_ARRIVAL),
            ce.BackwardDifferenceEncoder(),
            Y,
        ),
        (se.PolynomialEncoder(categories=LEVELS_BY_ARRIVAL), ce.PolynomialEncoder(), Y),
        (
            se.ThermometerEncoder(
                categories={name: sorted(levels) for name, levels in LEVELS_BY_ARRIVAL.items()}
            ),
            ce.RankHotEncoder(),
            Y,
        ),
    ],
    ids=lambda item: type(item).__name__,
)
def test_outputs_equal_the_peer(encoder, peer, y):
    np.testing.assert_allclose(
        encode_after_streaming(encoder, y), encode_with_peer(peer, y), atol=1e-9
    )


@pytest.mark.parametrize(
    ("encoder", "peer"),
    [
        (se.BinaryEncoder(), ce.BinaryEncoder()),
        (se.BaseNEncoder(base=3), ce.BaseNEncoder(base=3)),
    ],
)
def test_digits_equal_the_peers_in_reverse(encoder, peer):
    actual = encode_after_streaming(encoder)
    highest_first = [name for field in X for name in reversed(actual.columns) if name[0] == field]
    np.testing.assert_array_equal(actual[highest_first], encode_with_peer(peer))


def test_gray_codes_equal_the_peers_shifted_by_the_unseen_code():
    levels = sorted(LEVELS_BY_ARRIVAL["a"])
    expected = ce.GrayEncoder().fit_transform(pd.DataFrame({"a": levels})).to_numpy()
    actual = se.GrayEncoder(categories={"a": levels}).transform_many(pd.DataFrame({"a": levels}))
    np.testing.assert_array_equal(actual.to_numpy()[:, ::-1], expected)


def test_odds_follow_from_the_peers_mean():
    rate = encode_with_peer(preprocessing.TargetEncoder(smooth=10.0))
    log_odds, prior = np.log(rate / (1 - rate)), np.log(Y.mean() / (1 - Y.mean()))
    np.testing.assert_allclose(
        encode_after_streaming(se.ProbabilityRatioEncoder()), rate / (1 - rate)
    )
    np.testing.assert_allclose(encode_after_streaming(se.WoEEncoder(center=False)), log_odds)
    np.testing.assert_allclose(encode_after_streaming(se.WoEEncoder()), log_odds - prior)


def test_sigmoid_smoothing_shrinks_towards_the_prior():
    iris = datasets.load_iris()
    encoder = se.TargetEncoder(smoothing=se.Sigmoid(200))
    for species, length in zip(iris.target[:100], iris.data[:100, 0], strict=True):
        encoder.learn_one({"species": species}, length)
    means = [encoder.transform_one({"species": species})["species:mean"] for species in (0, 2)]
    assert means == pytest.approx([5.209588, 5.471], abs=1e-6)


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("bits", [1, 10, 30])
def test_slots_equal_scikit_learns(bits, signed):
    records = [
        *X.to_dict("records"),
        {"a": "東京", "b": "a rather long category"},
        {"a": "", "b": "7"},
    ]
    expected = feature_extraction.FeatureHasher(2**bits, alternate_sign=signed).transform(records)
    encoder = se.HashingEncoder(bits=bits, signed=signed)
    for x, row in zip(records, expected, strict=True):
        assert encoder.transform_one(x) == dict(zip(row.indices, row.data, strict=True))
    assert (encoder.transform_sparse(pd.DataFrame(records)) != expected).nnz == 0


@pytest.mark.parametrize(
    ("text", "seed", "digest"),
    [
        ("hello", 0, 0x248BFA47),
        ("Hello, world!", 1234, 0xFAF6CDB3 - 2**32),
        ("The quick brown fox jumps over the lazy dog", 0, 0x2E4FF723),
    ],
)
def test_slots_follow_murmurhash3s_known_vectors(text, seed, digest):
    hasher = se.TextHasher(bits=31, seed=seed, signed=True, tokenizer=lambda text: [text])
    assert hasher.transform_one(text) == {abs(digest): np.sign(digest)}


def test_a_lone_surrogate_hashes_as_its_bytes():
    expected = feature_extraction.FeatureHasher(2**20, input_type="string").transform(
        [[b"a=\xed\xa0\x80"]]
    )
    assert list(se.HashingEncoder().transform_one({"a": "\ud800"})) == list(expected.indices)


def test_collision_rate_matches_a_simulation():
    hasher = se.HashingEncoder(bits=14)
    slots = pd.Series([hasher.slot("word", number) for number in range(8000)])
    assert hasher.collision_rate(8000) == pytest.approx(
        slots.duplicated(keep=False).mean(), abs=0.02
    )
