"""Using a runner from other threads, and the metrics that it reports."""

import math
import statistics
import time

import pytest
from kafka_harness import (
    MAX_CHECKPOINT_SECONDS,
    make_encoder,
    make_sales,
    run_in_thread,
    wait_until,
)
from river import base, linear_model

import streamenc as se
from streamenc.kafka import load_model, load_state


class SlowRegressor(base.Regressor):
    """Predicts 0, or 1 while a call of `learn_one` is in progress."""

    started_count = finished_count = 0

    def learn_one(self, x, y):
        self.started_count += 1
        time.sleep(0.001)
        self.finished_count += 1

    def predict_one(self, x):
        return self.started_count - self.finished_count


def test_other_threads_see_uncommitted_records_atomically(harness):
    model = se.CountEncoder(["city"]) | SlowRegressor()
    runner = harness.make_runner(model, checkpoint_seconds=MAX_CHECKPOINT_SECONDS)
    counts, predictions = [], set()

    def query_count():
        predictions.update(runner.predict_one({}) for _ in range(20))
        counts.append(runner.transform_one({"city": "A"})["city:count"])
        return counts[-1]

    assert query_count() == 0
    with run_in_thread(runner) as future:
        for _ in range(2):
            harness.send_values([{"id": index, "city": "A", "sold": 1} for index in range(150)])
            wait_until(lambda: query_count() == len(harness.sent_records))
        assert harness.count_learned() == 0
    assert future.result().learned == 300
    assert predictions == {0}
    assert counts == sorted(counts)
    assert query_count() == 300, "after the run, the last checkpoint must be served"


def test_stop_ends_a_run_on_another_thread(harness):
    harness.send_sales(30)
    with run_in_thread(harness.make_runner()) as future:
        wait_until(lambda: harness.count_learned() == 30)
    assert future.result().records == 30


def test_group_serves_its_merged_checkpoints(harness):
    harness.send_sales(60)
    runner, x = harness.make_runner(group=harness.topic), harness.sent_records[0]
    runner.run(stop_at_end=True)
    assert runner.transform_one(x) == load_state(harness.state).transform_one(x)


def test_classifier_reports_recent_log_loss_and_serves_probabilities(harness):
    harness.send_sales(1200)
    runner = harness.make_runner(make_encoder() | linear_model.LogisticRegression())
    progress = runner.run(stop_at_end=True)
    recent_outputs = harness.read_outputs()[-1000:]
    likelihoods = [output["probabilities"][str(bool(output["sold"]))] for output in recent_outputs]
    assert progress.loss == pytest.approx(-statistics.fmean(map(math.log, likelihoods)))
    [x] = make_sales(1)
    assert runner.predict_proba_one(x) == load_model(harness.state).predict_proba_one(x)


def test_regressor_reports_squared_error_and_encoder_reports_no_loss(harness, tmp_path):
    harness.send_sales(60)
    progress = harness.run_to_end(make_encoder() | linear_model.LinearRegression())
    errors = [(output["prediction"] - output["sold"]) ** 2 for output in harness.read_outputs()]
    assert progress.loss == pytest.approx(statistics.fmean(errors))
    assert harness.run_to_end(state=tmp_path / "other").loss is None


def test_reports_the_unseen_rate_of_each_field(harness):
    harness.send_values(
        {"id": index, "shop": f"s{index}", "city": "AB"[index % 2], "sold": 0}
        for index in range(100)
    )
    assert harness.run_to_end(report_seconds=math.inf).unseen == {"shop": 1, "city": 0.02}
