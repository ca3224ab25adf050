"""The command, the examples in the manual, and the demo."""

import random
import re
import shlex
import time

import pytest
from kafka_harness import PARTITION_COUNT, get_summary
from kafka_processes import PROJECT_ROOT, TIMEOUT_SECONDS

import streamenc as se
from streamenc.kafka import load_state

MANUAL = (PROJECT_ROOT / "docs" / "kafka.md").read_text()


def wait_for_success(process):
    """Return the output of an interpreter that must exit with 0."""
    output, _ = process.communicate(timeout=TIMEOUT_SECONDS)
    assert process.returncode == 0, output
    assert "Traceback" not in output
    return output


def extract_examples(harness, language):
    """Return the manual's code in `language`, with the broker, topics and group of `harness`."""
    replacements = {
        "sales-encoded": harness.output_topic,
        "sales-scored": harness.output_topic,
        "sales-bad": harness.dead_letter_topic,
        "sales-labels": harness.create_topic(PARTITION_COUNT),
        "sales": harness.topic,
        "counters": harness.topic,
        "localhost:9092": harness.broker,
    }
    code = "".join(re.findall(rf"```{language}\n(.*?)```", MANUAL, re.DOTALL))
    return re.sub("|".join(replacements), lambda match: replacements[match[0]], code)


def test_command_is_exactly_once_across_kills(harness):
    checkpoint_seconds = 0.2
    command = harness.make_kafka_command(
        *("--output-topic", harness.output_topic, "--checkpoint-seconds", str(checkpoint_seconds)),
        *("-e", "target", "--fields", "shop,city", "-t", "sold"),
    )
    with harness.stream_sales():
        for _ in range(2):
            process = harness.start_python("-m", "streamenc", *command)
            harness.wait_for_progress()
            time.sleep(random.uniform(0, checkpoint_seconds))
            process.kill()
            process.wait()
        process = harness.start_python("-m", "streamenc", *command)
        harness.wait_for_progress()
        # That progress may be the killed process's last commit, so wait for the new one's too.
        harness.wait_for_progress()
        process.terminate()
        wait_for_success(process)
    harness.send_values([b"\x1b[31m"])
    output = harness.run_command([*command, "--stop-at-end"])
    assert "Warning: bad record" in output
    assert "lag 0, 1 dead letters" in output
    harness.assert_exactly_once()


@pytest.mark.parametrize(
    ("line", "exit_code", "message"),
    [
        ("hunter2", 2, "line 2 .*NAME=VALUE"),
        ("sasl.password=hunter2", 1, "sasl_plain_password"),
    ],
)
def test_client_file_error_does_not_quote_the_value(harness, tmp_path, line, exit_code, message):
    (tmp_path / "client").write_text(f"# settings\n{line}\n")
    command = harness.make_kafka_command("-e", "count", "--client-file", tmp_path / "client")
    output = harness.run_command(command, exit_code)
    assert re.search(message, output)
    assert "hunter2" not in output


def test_shell_examples_in_the_manual(harness, tmp_path):
    harness.send_sales(30)
    lines = extract_examples(harness, "sh").replace("\\\n", "").splitlines()
    for _, *arguments in [shlex.split(line) for line in lines if line.startswith("streamenc ")]:
        harness.run_command([*arguments, "--stop-at-end"] if arguments[0] == "kafka" else arguments)
    offline_encoder = se.CountEncoder(["shop", "city"])
    outputs = harness.read_outputs()
    for output, record in zip(outputs, harness.match_inputs(outputs), strict=True):
        passthrough = {"id": record["id"], "sold": record["sold"]}
        assert output == passthrough | offline_encoder.learn_transform_one(record)
    assert get_summary(load_state(tmp_path / "counts")) == get_summary(offline_encoder)
    assert get_summary(se.load(tmp_path / "counts.state")) == get_summary(offline_encoder)


def test_python_example_in_the_manual(harness, tmp_path, monkeypatch):
    harness.send_sales(30)
    monkeypatch.chdir(tmp_path)
    namespace = {}
    exec(extract_examples(harness, "python"), namespace)
    assert get_summary(namespace["encoder"]) == get_summary(namespace["model"][0])
    assert len(harness.match_inputs(harness.read_outputs())) == 30


def test_demo_scores_every_flight(harness):
    def run_example(name, *arguments):
        directory = PROJECT_ROOT / "examples"
        source = (directory / name).read_text().replace('"flights', f'"{harness.topic}-flights')
        return wait_for_success(harness.start_python("-c", source, *arguments, cwd=directory))

    run_example("kafka_producer.py", "500")
    output = run_example("kafka_consumer.py", harness.state, "--stop-at-end")
    assert "1,001 records (500 learned)" in output
    assert "late with probability" in output
    assert len(harness.read_messages(f"{harness.topic}-flights-scored")) == 500
