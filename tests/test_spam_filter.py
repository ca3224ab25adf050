"""The spam filter example, on synthetic mail."""

import ast
import csv
import gzip
import json
import pickle
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import spam_commands
import spam_filter
import spam_model
from mail_reading import Message
from mail_sources import iter_entries
from sklearn.metrics import confusion_matrix, roc_auc_score
from spam_files import load_filter, save_filter
from spam_model import SpamFilter
from test_mail_reading import make_mail, parse_bytes

import streamenc as se
from streamenc.kafka.adapters import make_adapter
from streamenc.kafka.snapshots import Snapshot, is_untrained

with spam_commands.SAMPLE_PATH.open(encoding="utf-8") as sample:
    ROWS = list(csv.reader(sample))[1:]
LABELS = [label == "spam" for label, _ in ROWS]


@pytest.fixture
def run_cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run_cli(*arguments):
        spam_filter.main(list(map(str, arguments)))
        return capsys.readouterr().out

    return run_cli


@pytest.fixture
def model():
    model = SpamFilter(16)
    for label, text in ROWS:
        model.learn_one(text, label)
    return model


def make_examples(count, is_spam, seed):
    """Return labelled texts. Both classes share a vocabulary, with different word frequencies."""
    rng = random.Random(seed)
    words = [random.Random(number).randbytes(3).hex() for number in range(60)]
    weights = [(4 if number % 2 == is_spam else 1) / (9 + number) for number in range(60)]
    return [(" ".join(rng.choices(words, weights, k=8)), is_spam) for _ in range(count)]


def count_errors(examples):
    model = SpamFilter(14)
    for text, is_spam in examples:
        model.learn_one(text, is_spam)
    held_out = make_examples(100, True, 3) + make_examples(100, False, 4)
    return sum(model.predict_one(text) != is_spam for text, is_spam in held_out)


def test_error_count_is_robust_to_training_order():
    ham, spam = make_examples(100, False, 1), make_examples(100, True, 2)
    mixed = random.Random(0).sample(ham + spam, 200)
    baseline = count_errors(mixed)
    assert baseline < 40
    for examples in ham + spam, spam + ham, mixed + make_examples(25, True, 5):
        assert count_errors(examples) <= 2 * baseline


def test_replay_buffer_is_bounded(monkeypatch):
    monkeypatch.setattr(spam_model, "MAX_FEATURES_PER_CLASS", 100)
    monkeypatch.setattr(spam_model, "MAX_FEATURES_PER_MESSAGE", 20)
    model = SpamFilter(14)
    for text, is_spam in make_examples(20, True, 0):
        model.learn_one(text, is_spam)
    assert 50 < sum(map(len, model.kept[True])) <= 100


def test_accepts_each_message_type_and_rejects_others(model):
    message = make_mail("claim your FREE prize")
    forms = message, bytes(message), parse_bytes(bytes(message)), {"text": bytes(message)}
    assert len(set(map(model.score, forms))) == 1
    assert (
        model.score("a  prize")
        == model.score({"text": "a prize"})
        == model.score(Message("a prize"))
    )
    for x, y in ({"body": "hi"}, True), ({"text": None}, True), ("hi", "junk"), ("hi", [1]):
        with pytest.raises(se.InputError):
            model.learn_one(x, y)
    assert sum(model.seen) == len(ROWS)


def test_supports_kafka_steps_and_checkpoints(model):
    assert is_untrained(SpamFilter(8))
    restored, record = Snapshot.from_model(model).restore(), {"id": 7, "text": "a FREE prize"}
    adapter = make_adapter(restored)
    assert adapter.prepare_record(record, 1)["probabilities"]["True"] == model.score(record)
    adapter.learn_record(record, 1)
    model.learn_one(record, 1)
    assert pickle.loads(pickle.dumps(restored)).score("prize") == model.score("prize")


def test_prequential_scores_do_not_leak_label():
    rng, model, scores = np.random.default_rng(0), SpamFilter(16), []
    labels = rng.random(400) < 0.5
    for label in labels:
        text = rng.bytes(8).hex()
        scores.append(model.score(text))
        model.learn_one(text, label)
    assert roc_auc_score(labels, scores) == pytest.approx(0.5, abs=0.08)


def test_explain_orders_words_by_contribution(model):
    contributions = model.explain(Message("lunch FREE"))
    assert [word for word, _ in contributions] == ["FREE", "lunch"]
    assert contributions[0][1] > 0 > contributions[1][1]


def test_demo_detects_new_spam_after_one_correction(run_cli):
    vocabulary = {token for _, text in ROWS for token in se.tokenize(text)}
    assert vocabulary.isdisjoint(se.tokenize(spam_commands.NEW_SPAM))
    output = run_cli()
    verdicts = [line.split()[0] for line in output.splitlines() if line.startswith(("ham", "spam"))]
    assert verdicts == ["ham", "ham", "spam", "ham"]
    assert "made-up" in output


def test_evaluate_matches_sklearn_at_full_precision(run_cli):
    output = run_cli("evaluate", spam_commands.SAMPLE_PATH, "--scores", "scores.txt")
    scores, model = np.loadtxt("scores.txt"), SpamFilter()
    for score, (label, text) in zip(scores, ROWS, strict=True):
        assert score == model.score(Message(text))
        model.learn_one(text, label)
    _, false_positives, false_negatives, _ = confusion_matrix(LABELS, scores > 0.5).ravel()
    assert (
        f"errors: {false_positives + false_negatives}\nfalse positives: {false_positives}\n"
        in output
    )
    assert f"1 - AUC: {1 - roc_auc_score(LABELS, scores):.4%}" in output


def test_paths_are_relative_to_table(run_cli, tmp_path):
    directory = tmp_path / "corpus"
    directory.mkdir()
    for number, (_, text) in enumerate(ROWS):
        (directory / f"{number}.eml").write_text(f"\n{text}")
    lines = [f"{number}.eml,{label}\n" for number, (label, _) in enumerate(ROWS)]
    (directory / "index.csv").write_text("".join(["path,label\n", *lines]))
    assert run_cli("evaluate", "corpus/index.csv") == run_cli("evaluate", spam_commands.SAMPLE_PATH)


def test_reads_spreadsheet_export(run_cli, tmp_path):
    with (tmp_path / "export.csv").open("w", encoding="utf-16", newline="") as file:
        rows = [(text, label.title()) for label, text in ROWS]
        csv.writer(file, delimiter=";").writerows([("Text", "Label"), *rows, ("", "")])
    assert run_cli("evaluate", "export.csv") == run_cli("evaluate", spam_commands.SAMPLE_PATH)


def test_reads_long_and_multiline_texts_from_gzip_table(tmp_path):
    texts = ["a; b; c\n" * 200, "charset=windows-1252 Grüße", "word " * 100_000]
    with gzip.open(tmp_path / "texts.csv.gz", "wt", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([["text"], *([text] for text in texts)])
    actual = [
        entry.read_message().text.split() for entry in iter_entries(str(tmp_path / "texts.csv.gz"))
    ]
    assert actual == [text.split() for text in texts]


def test_saved_model_resumes_exactly_and_stores_no_text(run_cli, tmp_path, model):
    run_cli("learn", spam_commands.SAMPLE_PATH, "--model", "model", "--bits", 16)
    (tmp_path / "junk.eml").write_bytes(bytes(make_mail("zorblax gummies")))
    run_cli("learn", "--spam", "junk.eml", "--model", "model")
    model.learn_one(make_mail("zorblax gummies"), True)
    assert se.dumps(load_filter("model").model) == se.dumps(model.model)
    assert b"zorblax" not in (tmp_path / "model").read_bytes() + pickle.dumps(model)
    assert run_cli("score", "junk.eml", "--model", "model").startswith("spam")


@pytest.mark.parametrize("offset", [0, 100, 20_000, -30])
def test_rejects_corrupt_model(tmp_path, model, offset):
    save_filter(model, tmp_path / "model")
    data = bytearray((tmp_path / "model").read_bytes())
    for corrupt in data[:offset], data[:offset] + bytes(30 * [255]) + data[offset + 30 :]:
        (tmp_path / "model").write_bytes(corrupt[: len(data)])
        with pytest.raises(se.StateError, match="corrupt"):
            load_filter(tmp_path / "model")


def test_release_0_1_model_continues_learning(run_cli):
    fixture_path = Path(__file__).with_name("release") / "v0_1" / "files" / "spam.model.gz"
    Path("model").write_bytes(gzip.decompress(fixture_path.read_bytes()))
    Path("junk.csv").write_text("text\n" + f"{spam_commands.NEW_SPAM}\n" * 50)
    run_cli("learn", "--spam", "junk.csv", "--model", "model")
    assert load_filter("model").predict_one(spam_commands.NEW_SPAM)
    assert not load_filter("model").predict_one(spam_commands.NEW_HAM)


def test_escapes_control_sequences(run_cli, tmp_path, model):
    save_filter(model, "model")
    (tmp_path / "a\x1b.eml").write_bytes(b"\n\x1b[31mFREE [bold]")
    output = run_cli("score", "a\x1b.eml", "--model", "model", "--why")
    assert "\x1b" not in output
    assert "\\x1b[31mFREE" in output


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("label,text\nham,hi\njunk,hi\n", "line 3: the label is 'junk'"),
        ("kind,text\nham,hi\n", "no label column"),
        ("label,body\nham,hi\n", "no text or path column"),
        ("label,path\nham,gone.eml\n", "gone.eml: No such file"),
        ("label,text\nham,hi\nham,hi\nham,hi,there\n", "line 4: .*2 columns"),
        ('label,text\nham,"hi\nspam,hi\n', "line 2: .*quote"),
        ("label,text\n", "no messages"),
    ],
)
def test_rejects_invalid_table_without_writing_model(run_cli, tmp_path, content, cause):
    (tmp_path / "bad.csv").write_text(content)
    with pytest.raises(SystemExit, match=cause):
        run_cli("learn", "bad.csv", "--model", "model")
    assert not (tmp_path / "model").exists()


def test_rejects_encoder_state_as_model(run_cli):
    se.CountEncoder().save("encoder")
    with pytest.raises(SystemExit, match=r"encoder: not a spam filter.*CountEncoder"):
        run_cli("learn", spam_commands.SAMPLE_PATH, "--model", "encoder")


def test_concurrent_learn_commands_lose_no_update(tmp_path):
    (tmp_path / "junk.eml").write_bytes(bytes(make_mail("zorblax gummies")))
    command = [sys.executable, spam_filter.__file__, "learn", "--spam", "junk.eml", "--model", "m"]
    processes = [subprocess.Popen(command, cwd=tmp_path) for _ in range(8)]
    assert [process.wait() for process in processes] == [0] * 8
    assert load_filter(tmp_path / "m").seen == [0, 8]


def test_json_reports_score_and_verdict_at_threshold(run_cli, model):
    save_filter(model, "model")
    Path("a.eml").write_text("\nFREE")
    score = model.score(Message("FREE"))
    for threshold, verdict in (score - 0.001, "spam"), (score, "ham"):
        output = run_cli("score", "a.eml", "--model", "model", "--json", "--threshold", threshold)
        assert json.loads(output) == {"name": "a.eml", "verdict": verdict, "score": score}


def test_example_imports_only_public_names():
    directory = Path(spam_filter.__file__).parent
    for path in {*directory.glob("mail_*.py"), *directory.glob("spam_*.py")}:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("streamenc"):
                assert node.module == "streamenc"
                assert {alias.name for alias in node.names} <= {*se.__all__}
