"""State files round-trip, are written atomically, and are rejected when damaged."""

import json
import pickle
import random
import resource
import runpy
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from encoder_cases import ENCODER_FACTORIES, STREAM, encode_probes, train_encoder
from hypothesis import given, settings
from hypothesis import strategies as st
from river import compose, linear_model

import streamenc as se
from streamenc.state import files

pytestmark = pytest.mark.filterwarnings("ignore::streamenc.StreamWarning")

VERSION_1 = Path(__file__).parent / "states" / "version-1.state"


def make_union_of_all_cases():
    return compose.TransformerUnion(
        *[(name, ENCODER_FACTORIES[name]()) for name in ENCODER_FACTORIES]
    )


def start_python(code, *arguments, **options):
    return subprocess.Popen([sys.executable, "-c", code, *map(str, arguments)], **options)


def test_opens_format_version_1():
    for name, encoder in se.load(VERSION_1).transformers.items():
        retrained = train_encoder(ENCODER_FACTORIES[name](), STREAM[:60])
        for x, _ in STREAM[70:110]:
            assert encoder.transform_one(x) == pytest.approx(retrained.transform_one(x))


def test_pipelines_and_unions_save_as_one_file(tmp_path):
    def make_pipeline():
        first = se.LabelEncoder("city") + se.WoEEncoder("shop") + compose.Select("shop")
        return first | compose.Discard("shop:woe") | se.CountEncoder()

    se.save(train_encoder(make_pipeline(), STREAM[:100]), tmp_path / "state")
    assert encode_probes(train_encoder(se.load(tmp_path / "state"), STREAM[100:])) == encode_probes(
        train_encoder(make_pipeline())
    )


def test_code_is_never_saved(tmp_path):
    with pytest.raises(se.InputError, match="LogisticRegression"):
        se.save(se.WoEEncoder() | linear_model.LogisticRegression(), tmp_path / "state")
    with pytest.raises(se.InputError, match="code"):
        se.TextHasher(tokenizer=str.split).save(tmp_path / "state")
    assert not list(tmp_path.iterdir())


def test_any_text_round_trips():
    encoder = se.LabelEncoder()
    texts = ["\0", '"\\\n', "\ud83d\ude00", "😀", "\udc80", "$floats"]
    for text in texts:
        encoder.learn_one({"$floats": text})
    assert [row["category"] for row in se.loads(se.dumps(encoder)).summary()] == texts


def test_uncompiled_build_gives_identical_state(tmp_path):
    source_only = shutil.ignore_patterns("*.so", "*.pyd")
    shutil.copytree(Path(se.__file__).parent, tmp_path / "streamenc", ignore=source_only)
    se.save(train_encoder(make_union_of_all_cases(), STREAM[:100]), tmp_path / "state")
    (tmp_path / "records").write_bytes(pickle.dumps(STREAM[100:]))
    code = """if True:
        import pickle, streamenc as se
        assert not se.COMPILED
        union = se.load("state")
        served = []
        for x, y in pickle.load(open("records", "rb")):
            served.append([part.learn_transform_one(x, y) for part in union.transformers.values()])
        pickle.dump(served, open("served", "wb"))
        se.save(union, "state")
    """
    assert start_python(code, cwd=tmp_path, stderr=subprocess.DEVNULL).wait() == 0
    assert (tmp_path / "state").read_bytes() == se.dumps(train_encoder(make_union_of_all_cases()))
    parts = train_encoder(make_union_of_all_cases(), STREAM[:100]).transformers.values()
    expected = [[part.learn_transform_one(x, y) for part in parts] for x, y in STREAM[100:]]
    assert pickle.loads((tmp_path / "served").read_bytes()) == expected


def test_error_names_the_file_defect(tmp_path):
    valid = se.dumps(train_encoder(se.WoEEncoder("city")))
    for data, message in [
        (b"", "empty"),
        (pickle.dumps(se.WoEEncoder()), "not a streamenc"),
        (valid[:12] + b"\3" + valid[13:], "version 3.*upgrade"),
        (valid[:-50] + b"\xff" + valid[-49:], "checksum"),
        (valid + b"\n", "damaged"),
        (files.pack_document({"type": "os.system", "settings": {}}), "unknown type"),
        *[(valid[:size], "truncated") for size in range(1, len(valid), 7)],
    ]:
        (tmp_path / "state").write_bytes(data)
        with pytest.raises(se.StateError, match=message):
            se.load(tmp_path / "state")


def test_detects_every_flipped_bit():
    valid = se.dumps(train_encoder(se.CountEncoder("city")))
    for index in range(len(valid)):
        with pytest.raises(se.StateError):
            se.loads(valid[:index] + bytes([valid[index] ^ 1 << index % 8]) + valid[index + 1 :])


def iter_locations(node):
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    for key in keys:
        yield node, key
        yield from iter_locations(node[key])


INVALID_VALUES = [
    None,
    True,
    -1,
    0,
    3,
    2**70,
    1e308,
    float("nan"),
    "",
    "city",
    [],
    {},
    [[]],
    ["x", "x"],
]


@settings(max_examples=600)
@given(
    st.sampled_from(list(ENCODER_FACTORIES)), st.integers(0, 10**6), st.sampled_from(INVALID_VALUES)
)
def test_tampered_document_works_or_is_rejected(name, index, invalid_value):
    document = files.unpack_document(se.dumps(train_encoder(ENCODER_FACTORIES[name](), STREAM[:9])))
    locations = list(iter_locations(document))
    node, key = locations[index % len(locations)]
    node[key] = json.loads(json.dumps(invalid_value))
    try:
        encoder = train_encoder(se.loads(files.pack_document(document)), STREAM[:9])
    except se.StateError, se.InputError:
        return
    assert encode_probes(se.loads(se.dumps(encoder))) == encode_probes(encoder)


def test_tampered_arrays_and_parameters_do_not_crash():
    fuzzer = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "fuzz.py"))
    rng = random.Random(0)
    loaded = [fuzzer["fuzz_state"](data, rng) for data in fuzzer["make_valid_states"]() * 8]
    assert 0.1 < sum(loaded) / len(loaded) < 0.9


def test_rejects_numeric_field_without_bins():
    document = files.unpack_document(se.dumps(se.CountEncoder("a", numeric="a")))
    document["state"]["fields"][0]["binning"]["coarse"] = None
    with pytest.raises(se.StateError, match="stored bins"):
        se.loads(files.pack_document(document))


def test_error_names_malformed_pending_event():
    joiner = se.LabelJoiner(se.TargetEncoder("a"), timeout=1)
    joiner.serve("first", {"a": "x"}, 0)
    document = files.unpack_document(se.dumps(joiner))
    document["state"]["headers"] = []
    with pytest.raises(se.StateError, match="first"):
        se.loads(files.pack_document(document)).release(9)


def test_format_1_state_may_declare_composed_and_decomposed_levels():
    levels = ["Zu\u0308rich", "Z\u00fcrich", "Bern"]
    state = {"now": 0.0, "uncarried": [], "fields": [{"name": "a", "keys": levels}]}
    settings = files.unpack_document(se.dumps(se.LabelEncoder("a", categories=levels)))["settings"]
    saved = files.pack_document(
        {"type": "LabelEncoder", "settings": settings, "state": state}, version=1
    )
    encoder = se.loads(se.dumps(se.loads(saved)))
    assert [encoder.transform_one({"a": level})["a:label"] for level in levels] == [2, 2, 3]


def test_kill_during_save_leaves_complete_file(tmp_path):
    code = """if True:
        import sys, streamenc as se
        encoder = se.CountEncoder("a")
        encoder.learn_one({"a": list(range(50_000))})
        while True:
            encoder.save(sys.argv[1])
            print(flush=True)
    """
    for delay in 0.001, 0.004, 0.009, 0.02:
        with start_python(code, tmp_path / "state", stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            time.sleep(delay)
            process.kill()
        assert se.load(tmp_path / "state").usage()[0]["categories"] == 50_000


def test_full_disk_leaves_only_the_old_file(tmp_path):
    se.CountEncoder().save(tmp_path / "state")
    large = train_encoder(se.CountEncoder())
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            large.save(tmp_path / "state")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [se.dumps(se.CountEncoder())]


def test_threads_never_read_or_save_partial_update():
    encoder = se.CountEncoder(["a", "b"], max_categories=20, half_life=3)
    training_thread = threading.Thread(
        target=lambda: [encoder.learn_one({"a": row % 97, "b": row % 97}) for row in range(6000)]
    )
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    training_thread.start()
    try:
        for iteration in range(10**6):
            for observed in encoder, se.loads(se.dumps(encoder)):
                first, second = observed.transform_one(
                    {"a": iteration % 97, "b": iteration % 97}
                ).values()
                assert first == second
            if not training_thread.is_alive():
                break
    finally:
        training_thread.join()
        sys.setswitchinterval(interval)
