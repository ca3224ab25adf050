"""With labels on their own topic, the outputs equal those of `LabelJoiner.replay`."""

import itertools
import json
import math
import random
from functools import partial

import pandas as pd
import pytest
from kafka_faults import kill_at_step
from kafka_harness import EPOCH, PARTITION_COUNT, get_summary
from kafka_processes import wait_for_exit
from river import linear_model

import streamenc as se
from streamenc.kafka import RunError, load_model, load_state


def make_history(count):
    """Return two events per instant, with labels that are immediate, timely, late or absent."""
    rng, rows = random.Random(1), []
    for event_id in range(count):
        time, sold = EPOCH + 10 * (event_id // 2), rng.choice([None, 0, 1, 1])
        label_time = None if sold is None else time + rng.choice([0, 10, 45, 100, 150])
        city = rng.choice("ABCD")
        rows.append({"id": event_id, "t": time, "city": city, "sold": sold, "at": label_time})
    return rows


def make_joiner(eager=False, smoothing=10):
    count_encoder = se.CountEncoder("city", half_life=500, time="t")
    target_encoder = se.TargetEncoder(["city"], smoothing=smoothing)
    return se.LabelJoiner(count_encoder + target_encoder, 100, eager=eager)


def replay_history(joiner, rows):
    frame = pd.DataFrame(rows)
    features = joiner.replay(frame, frame["sold"], at="t", label_at="at", id="id")
    return features.to_dict("records")


def send_history(harness, rows, start=0, stop=math.inf, label_partition_shift=0):
    """Send the events and labels whose times are from `start` up to, but excluding, `stop`."""
    events = [{name: row[name] for name in ("id", "t", "city")} for row in rows]
    harness.send_values([event for event in events if start <= event["t"] < stop])
    labelled_rows = [row for row in rows if row["at"] and start <= row["at"] < stop]
    harness.send_messages(
        {
            "topic": harness.label_topic,
            "value": json.dumps({"id": row["id"], "sold": row["sold"], "t": row["at"]}).encode(),
            "partition": (row["id"] + label_partition_shift) % PARTITION_COUNT,
        }
        for row in sorted(labelled_rows, key=lambda row: row["at"])
    )


def select_features(outputs):
    return [{name: output[name] for name in output if ":" in name} for output in outputs]


@pytest.fixture
def join_parameters(harness):
    harness.label_topic = harness.create_topic(PARTITION_COUNT)
    return {"label_topic": harness.label_topic, "id_field": "id"}


def test_outputs_equal_replay_across_a_kill_at_each_step(harness, join_parameters):
    rows, joiner, start = make_history(2000), make_joiner(eager=True), 0
    for step_index in itertools.count(0, 2):
        stop = EPOCH + 2000 + 30 * step_index
        send_history(harness, rows, start, stop)
        start = stop
        fault = partial(kill_at_step, step_index)
        if wait_for_exit(harness.start_worker(joiner, inject_fault=fault, **join_parameters)) == 0:
            break
    assert step_index > 20
    send_history(harness, rows, start)
    harness.run_to_end(joiner, **join_parameters)
    outputs = harness.read_outputs()
    assert select_features(outputs) == replay_history(make_joiner(eager=True), rows)
    assert [output["id"] for output in outputs] == list(range(2000))


@pytest.mark.parametrize(
    "model", [se.LinearClassifier(8), linear_model.LogisticRegression()], ids=["linear", "river"]
)
def test_model_predicts_each_event_and_resumes_from_journals(harness, join_parameters, model):
    def make_model_joiner():
        return se.LabelJoiner(se.WoEEncoder() | model.clone(), 100)

    rows, boundaries = make_history(620), [0, EPOCH + 3000, EPOCH + 3020, EPOCH + 3040, math.inf]
    for start, stop in itertools.pairwise(boundaries):
        send_history(harness, rows, start, stop)
        progress = harness.run_to_end(make_model_joiner(), time_field="t", **join_parameters)
    assert len(list(harness.state.glob("*.piece*"))) > 1
    offline_joiner, expected = make_model_joiner(), []
    labels = [(row["at"], 0, row["id"], None, row["sold"]) for row in rows if row["at"]]
    events = [(row["t"], 1, row["id"], {"city": row["city"]}, None) for row in rows]
    for time, _, event_id, x, y in sorted(labels + events):
        if features := offline_joiner.take(event_id, time, x, y).features:
            expected.append(offline_joiner.model.predict_proba_one(features)[True])
    assert [output["probabilities"]["True"] for output in harness.read_outputs()] == expected
    assert progress.joiner == offline_joiner.counts | {"waiting": len(offline_joiner)}
    assert 0 < progress.loss < 2
    assert load_model(harness.state).counts == offline_joiner.counts
    assert get_summary(load_state(harness.state)) == get_summary(offline_joiner.encoder[0])


# A history of 99 events includes only one of the two events of its last instant.
@pytest.mark.parametrize(("start", "history_size"), [("earliest", 99), (EPOCH + 500, 100)])
def test_warm_joiner_skips_its_history_and_reads_later_labels(
    harness, join_parameters, start, history_size
):
    rows, warm_joiner, offline_joiner = make_history(200), make_joiner(), make_joiner()
    for row in rows[history_size - 1 : history_size + 1]:
        row["sold"], row["at"] = 1, row["t"] + 5
    replay_history(warm_joiner, rows[:history_size])
    send_history(harness, rows, stop=rows[-1]["t"] + 1)
    progress = harness.run_to_end(warm_joiner, start=start, **join_parameters)
    expected = replay_history(offline_joiner, rows)[history_size:]
    assert select_features(harness.read_outputs()) == expected
    assert progress.joiner == offline_joiner.counts | {"waiting": len(offline_joiner)}


def test_group_joins_each_partition_and_requires_co_partitioning(
    harness, join_parameters, tmp_path
):
    rows = make_history(90)
    send_history(harness, rows)
    harness.run_to_end(make_joiner(), group=harness.topic, **join_parameters)
    features = select_features(sorted(harness.read_outputs(), key=lambda output: output["id"]))
    for number in range(PARTITION_COUNT):
        expected = replay_history(make_joiner(), rows[number::PARTITION_COUNT])
        assert features[number::PARTITION_COUNT] == expected

    misrouted_row = rows[-1] | {"sold": 1, "at": EPOCH + 9000}
    send_history(harness, [misrouted_row], start=EPOCH + 9000, label_partition_shift=1)
    harness.run_to_end(make_joiner(), group=harness.topic, **join_parameters)
    [dead_letter] = harness.read_dead_letters()
    assert "co-partitioned" in dead_letter["cause"]

    overrides = {"label_topic": harness.create_topic(2), "state": tmp_path / "other"}
    with pytest.raises(RunError, match=r"co-partitioned.*has 2"):
        harness.run_to_end(make_joiner(), group="other", **join_parameters | overrides)


def test_rejects_invalid_events_and_labels_and_defaults_to_kafka_timestamps(
    harness, join_parameters
):
    harness.send_values([b'{"city": "A"}', b'{"id": 1, "t": "soon"}', b'{"id": 2, "city": "A"}'])
    labels = [b'{"id": 2}', b'{"id": 2, "sold": "yes"}', b'{"id": 2, "sold": 1}']
    harness.send_values(labels, topic=harness.label_topic)
    progress = harness.run_to_end(make_joiner(eager=True), **join_parameters)
    assert (progress.records, progress.learned, progress.dead_letters) == (6, 1, 4)
    assert load_state(harness.state).transform_one({"city": "A"})["city:mean"] == 1


def test_command_joins_labels_and_starts_from_a_saved_joiner(harness, join_parameters, tmp_path):
    def make_target_joiner():
        return se.LabelJoiner(se.TargetEncoder("city"), 100, eager=True)

    def run_command(*flags, exit_code=0):
        command = harness.make_kafka_command(
            *("--label-topic", harness.label_topic, "--id", "id", "-t", "sold", "--time", "t"),
            *("--output-topic", harness.output_topic, "--stop-at-end", *flags),
        )
        return harness.run_command(command, exit_code)

    rows, warm_joiner = make_history(60), make_target_joiner()
    send_history(harness, rows)
    assert "--label-timeout" in run_command("-e", "target", exit_code=2)
    assert "labelled" in run_command(
        "-e", "target", "--fields=city", "--label-timeout=100", "--eager"
    )
    replay_history(warm_joiner, rows[:20])
    warm_joiner.save(tmp_path / "warm")
    harness.state = tmp_path / "other"
    assert "(40 learned)" in run_command("--from-state", tmp_path / "warm")
    expected = replay_history(make_target_joiner(), rows)
    assert select_features(harness.read_outputs()) == expected + expected[20:]


def test_changes_parameters_while_events_are_pending(harness, join_parameters):
    rows, changed_joiner = make_history(100), make_joiner(eager=True, smoothing=2)
    send_history(harness, rows, stop=EPOCH + 250)
    harness.run_to_end(make_joiner(eager=True), **join_parameters)
    send_history(harness, rows, start=EPOCH + 250)
    with pytest.raises(RunError, match="eager was True"):
        harness.run_to_end(make_joiner(), change_settings=True, **join_parameters)
    harness.run_to_end(changed_joiner, change_settings=True, **join_parameters)
    assert select_features(harness.read_outputs())[50:] == replay_history(changed_joiner, rows)[50:]
