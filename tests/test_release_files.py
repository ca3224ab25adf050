"""Files of every release still load, give the recorded outputs, and continue learning identically.

`release/*/generate.py` defines what each fixture contains.
"""

import io
import pickle
from pathlib import Path

import pytest
from release import probes
from release.fixtures import RELEASES, assert_outputs_equal, find_fixtures

import streamenc as se

pytestmark = pytest.mark.filterwarnings(
    "ignore::streamenc.StreamWarning", "ignore:Trying to unpickle estimator"
)

EXAMPLES_DIRECTORY = Path(__file__).parents[1] / "examples"
OBJECT_FIXTURES = find_fixtures(*probes.COLLECTORS)

# Release 0.2's catalog, by the module path that its pickles contain.
ENCODERS_0_2 = {
    "streamenc.encoders.aggregates": ["AggregateEncoder"],
    "streamenc.encoders.codes": [
        "BaseNEncoder",
        "BinaryEncoder",
        "GrayEncoder",
        "LabelEncoder",
        "OneHotEncoder",
        "OrdinalEncoder",
    ],
    "streamenc.encoders.contrasts": [
        "BackwardDifferenceEncoder",
        "HelmertEncoder",
        "PolynomialEncoder",
        "SumEncoder",
        "ThermometerEncoder",
    ],
    "streamenc.encoders.counts": ["CountEncoder", "FrequencyEncoder"],
    "streamenc.encoders.hashing": ["HashingEncoder", "TextHasher"],
    "streamenc.encoders.tabular": ["TableEncoder"],
    "streamenc.encoders.targets": ["ProbabilityRatioEncoder", "TargetEncoder", "WoEEncoder"],
}
PICKLED_GLOBALS_0_2 = ENCODERS_0_2 | {
    "streamenc.core.formulas": ["Sigmoid"],
    "streamenc.encoders.pipeline": ["Pipeline"],
    "streamenc.encoders.union": ["Union"],
    "streamenc.joiner": ["LabelJoiner"],
    "streamenc.models.linear": ["LinearClassifier", "LinearRegressor"],
    "streamenc.operators.tokens": ["tokenize"],
    "streamenc.sklearn.adapter": ["SklearnEncoder"],
}
ENCODER_NAMES_0_2 = {name for names in ENCODERS_0_2.values() for name in names}
ENCODER_NAMES = {"v0_1": ENCODER_NAMES_0_2 - {"AggregateEncoder"}, "v0_2": ENCODER_NAMES_0_2}


@pytest.mark.parametrize("release", RELEASES)
def test_every_released_encoder_has_a_state_file(release):
    fixtures = find_fixtures("estimator", releases=[release])
    actual = {type(fixture.load_object()) for fixture in fixtures if fixture.serializer is se}
    assert actual >= {getattr(se, name) for name in ENCODER_NAMES[release]}


def test_every_global_that_release_0_2_pickles_has_a_fixture():
    actual = set()

    class RecordingUnpickler(pickle.Unpickler):
        def find_class(self, module, name):
            if module.startswith("streamenc"):
                actual.add((module, name))
            return super().find_class(module, name)

    for fixture in find_fixtures(*probes.COLLECTORS, releases=["v0_2"]):
        if fixture.serializer is pickle:
            RecordingUnpickler(io.BytesIO(fixture.read_bytes())).load()
    expected = {(module, name) for module, names in PICKLED_GLOBALS_0_2.items() for name in names}
    assert actual == expected


def assert_gives_recorded_outputs(fixture, loaded):
    options, expected = fixture.read_recording()
    actual = probes.collect_outputs(fixture, loaded, options)
    if str(fixture) == "v0_2/joiner-full.state":
        # At `max_pending`, release 0.2 skipped every new event, and later releases sample them.
        names = "status", "waiting", "loaded"
        actual, expected = ({name: item[name] for name in names} for item in (actual, expected))
    assert_outputs_equal(actual, expected)


@pytest.mark.parametrize("fixture", OBJECT_FIXTURES, ids=str)
def test_loaded_object_gives_recorded_outputs(fixture):
    assert_gives_recorded_outputs(fixture, fixture.load_object())


@pytest.mark.parametrize("fixture", OBJECT_FIXTURES, ids=str)
def test_object_saved_again_gives_recorded_outputs(fixture, tmp_path):
    if fixture.serializer is pickle:
        reloaded = pickle.loads(pickle.dumps(fixture.load_object()))
    else:
        path = fixture.extract_file(tmp_path)
        se.save(se.load(path), path)
        reloaded = se.load(path)
    assert_gives_recorded_outputs(fixture, reloaded)


@pytest.mark.parametrize("fixture", find_fixtures("command"), ids=str)
def test_command_resumes_from_its_state(fixture, tmp_path):
    options, expected = fixture.read_recording()
    actual = probes.collect_command_outputs(fixture.extract_file(tmp_path), **options)
    assert_outputs_equal(actual, expected)


@pytest.mark.parametrize("fixture", find_fixtures("spam"), ids=str)
def test_spam_model_gives_recorded_scores(fixture, tmp_path):
    options, expected = fixture.read_recording()
    path = fixture.extract_file(tmp_path)
    assert_outputs_equal(probes.collect_spam_outputs(EXAMPLES_DIRECTORY, path, **options), expected)
