"""`change_settings`, which keeps the offsets and the learned statistics."""

import shutil

import pytest
from kafka_harness import encode_offline, get_summary, make_encoder

import streamenc as se
from streamenc.kafka import RunError, load_model, load_state


def test_changes_smoothing_fields_and_parts_without_rereading(harness):
    def make_changed_union():
        return se.TargetEncoder("city", smoothing=2) + se.CountEncoder("shop")

    harness.send_sales(30)
    harness.run_to_end()
    with pytest.raises(RunError, match="--change-settings"):
        harness.run_to_end(make_changed_union())
    with pytest.raises(RunError, match=r"half_life.*; model half_life was .* is now 5"):
        harness.run_to_end(se.TargetEncoder(["shop", "city"], half_life=5), change_settings=True)
    with pytest.raises(RunError, match="target was"):
        harness.run_to_end(target="id", change_settings=True)
    assert harness.run_to_end().records == 0, "a rejected change must not modify the state"
    assert harness.run_to_end(make_changed_union(), change_settings=True).records == 0
    harness.send_sales(30)
    assert harness.run_to_end(make_changed_union()).records == 30
    records = harness.match_inputs(harness.read_outputs())
    target_encoder, count_encoder = make_changed_union().parts
    encode_offline(target_encoder, records)
    encode_offline(count_encoder, records[30:])
    summaries = list(map(get_summary, load_state(harness.state).parts))
    assert summaries == [get_summary(target_encoder), get_summary(count_encoder)]


def test_merges_partitions_of_different_revisions(harness, tmp_path):
    harness.send_sales(30)
    harness.run_to_end(group=harness.topic)
    stale_partition = shutil.copytree(harness.state / "partition-0", tmp_path / "stale")
    changed_encoder = se.TargetEncoder("city", smoothing=2)
    harness.run_to_end(changed_encoder, group=harness.topic, change_settings=True)
    shutil.rmtree(harness.state / "partition-0")
    stale_partition.rename(harness.state / "partition-0")
    encode_offline(changed_encoder, harness.sent_records)
    assert get_summary(load_state(harness.state)) == get_summary(changed_encoder)


def test_linear_model_is_not_pickled_and_keeps_its_weights(harness):
    harness.send_sales(30)
    harness.run_to_end(make_encoder() | se.LinearClassifier(8))
    assert not list(harness.state.glob("*.pickle"))
    before = load_model(harness.state)
    assert get_summary(load_state(harness.state)) == get_summary(before[0])
    with pytest.raises(RunError, match="was 'Pipeline'"):
        harness.run_to_end(change_settings=True)
    changed_model = make_encoder().clone({"smoothing": 1}) | se.LinearClassifier(8)
    harness.run_to_end(changed_model, change_settings=True)
    after, x = load_model(harness.state), {"city:mean": 0.4}
    assert after[0].smoothing == 1
    assert after[1].predict_proba_one(x) == before[1].predict_proba_one(x)
    assert after[1].predict_proba_one(x) != {False: 0.5, True: 0.5}
