"""Collects the outputs of a loaded fixture through the public API.

The generators record these outputs with a release, and the tests compare the current code's with
them. Dictionary keys and option names are stored in the recordings, so they cannot be renamed.
`detailed` adds the outputs that were first recorded for release 0.2.
"""

import csv
import io
import json
import subprocess
import sys

import pandas as pd
from release.synthetic_data import (
    CONTINUATION_COUNT,
    LABEL_DELAY,
    TRAINING_COUNT,
    Stream,
    get_label_time,
    make_messages,
    make_rows,
    make_sale,
)
from river import base, compose
from scipy import sparse

import streamenc as se

DEFAULT_STREAM = Stream()
PROBE_MESSAGES = """label,text
spam,WINNER! Claim your $500 prize NOW
ham,"the train is late, see you at lunch"
spam,cheap pills and free watches
ham,notes from tomorrow's meeting
"""


# Encoders, unions, chains and models


def apply_estimator(estimator, x):
    last_step = estimator[-1] if isinstance(estimator, compose.Pipeline) else estimator
    if isinstance(last_step, base.Classifier):
        return estimator.predict_proba_one(x)
    if isinstance(last_step, base.Regressor):
        return estimator.predict_one(x)
    return estimator.transform_one(x)


def probe_estimator(estimator, index, stream=DEFAULT_STREAM, is_single=False, detailed=False):
    """Return the outputs for the probes at `index`, and the reports, without learning."""
    probes = stream.make_probes(index)
    outputs = {"probes": [apply_estimator(estimator, x) for x in probes]}
    if is_single:
        outputs |= {"summary": estimator.summary(), "usage": estimator.usage()}
    if detailed:
        # A record without a timestamp is encoded at the time of the encoder's clock.
        untimed = probes[0] | stream.select_columns({"t": None})
        outputs["untimed"] = apply_estimator(estimator, untimed)
    if detailed and isinstance(estimator, se.Encoder):
        outputs["kinds"] = sorted(estimator.kinds().items(), key=str)
        outputs["names"] = estimator.feature_names()
        outputs["records"] = estimator.spec.records
        outputs["latest_time"] = estimator.spec.latest_time
    return outputs


def collect_estimator_outputs(estimator, is_single=False, detailed=False, **stream_options):
    """Return the outputs as loaded, while learning continues, and afterwards."""
    stream = Stream(**stream_options)
    loaded = probe_estimator(estimator, stream.learned, stream, is_single, detailed)
    outputs = {"loaded": loaded, "learning": []}
    # A long continuation is sampled, to limit the size of the recording.
    step = max(stream.continuation_count // CONTINUATION_COUNT, 1)
    for offset, (x, y) in enumerate(stream.make_examples(stream.learned, stream.stop)):
        if offset % step == 0:
            outputs["learning"].append(apply_estimator(estimator, x))
        estimator.learn_one(x, y)
    outputs["afterwards"] = probe_estimator(
        estimator, stream.stop, stream, is_single and detailed, detailed
    )
    return outputs | {"usage": estimator.usage()} if is_single else outputs


def train_estimator(estimator, stream, start, stop):
    for x, y in stream.make_examples(start, stop):
        estimator.learn_one(x, y)
    return estimator


def collect_drift_outputs(encoder, **stream_options):
    """Return the PSI between a loaded encoder and a new one that learned only later records."""
    stream = Stream(**stream_options)
    recent = train_estimator(encoder.clone(), stream, stream.learned, stream.stop)
    return se.psi(encoder, recent)


# Joiners


def feed_joiner(joiner, stream, start, stop, method="serve"):
    """Give events and labels to a joiner through `serve`, `take` or `replay_one`.

    Labels arrive `LABEL_DELAY` events late. Except with `replay_one`, one in four arrives as
    many events early.
    """
    served, examples = [], []
    for index, (x, y) in enumerate(stream.make_examples(start, stop), start):
        if method == "serve":
            examples += joiner.release(x["t"])
            features, released = joiner.serve(index, x, x["t"]), []
        elif method == "take":
            features, released = joiner.take(index, x["t"], x)
        else:
            features, released = joiner.replay_one(x, y, at=x["t"], label_at=get_label_time(index))
        served.append(features)
        examples += released
        event_id = index + LABEL_DELAY if index % 4 == 0 else index - LABEL_DELAY
        if method != "replay_one" and (label := stream.make_example(event_id)[1]):
            joiner.label(event_id, label)
    return {"served": served, "examples": examples}


def get_joiner_status(joiner):
    return {"waiting": len(joiner), "counts": dict(joiner.counts), "time": joiner.latest_time}


def drain_joiner(joiner, stream=DEFAULT_STREAM):
    """Release all pending events. The result does not depend on when each was learned."""
    examples = joiner.release(make_sale(2 * TRAINING_COUNT)[0]["t"])
    drained = probe_estimator(joiner.encoder, 2 * TRAINING_COUNT, stream)
    return {"last examples": examples, "drained": drained}


def collect_joiner_outputs(joiner, method="serve", detailed=False, **stream_options):
    stream = Stream(**stream_options)
    outputs = {"status": get_joiner_status(joiner)} if detailed else {}
    outputs["waiting"] = len(joiner)
    outputs["loaded"] = probe_estimator(joiner.encoder, stream.learned, stream)
    # Only the stored ids of finished events identify this label as late rather than early.
    finished_id = stream.learned - 50
    joiner.label(finished_id, stream.make_example(finished_id)[1] or 1)
    outputs |= feed_joiner(joiner, stream, stream.learned, stream.stop, method)
    return outputs | {"counts": dict(joiner.counts)} | drain_joiner(joiner, stream)


# scikit-learn adapters


def make_training_frame(start, stop, as_array=False):
    rows = pd.DataFrame(make_rows(start, stop))
    X = rows[["shop", "city", "size"]]
    return X.to_numpy() if as_array else X, rows["sold"]


def probe_adapter(adapter, X, detailed):
    matrix = adapter.transform(X)
    values = matrix.toarray() if sparse.issparse(matrix) else pd.DataFrame(matrix).to_numpy()
    outputs = {"names": adapter.get_feature_names_out().tolist(), "values": values.tolist()}
    if detailed:
        parameters = adapter.get_params(deep=False)
        outputs["parameters"] = [parameters[name] for name in ("shuffle", "random_state")]
        outputs["is_sparse"] = sparse.issparse(matrix)
        outputs["is_frame"] = isinstance(matrix, pd.DataFrame)
        outputs["inputs"] = [adapter.n_features_in_, *getattr(adapter, "feature_names_in_", [])]
    return outputs


def collect_adapter_outputs(adapter, as_array=False, detailed=False, learned=TRAINING_COUNT):
    X, y = make_training_frame(learned, learned + CONTINUATION_COUNT, as_array)
    loaded = probe_adapter(adapter, X[:10], detailed)
    adapter.partial_fit(X, y)
    return {"loaded": loaded, "afterwards": probe_adapter(adapter, X[:10], detailed)}


# The fixtures that are loaded with `loads`, by kind.
COLLECTORS = {
    "estimator": collect_estimator_outputs,
    "drift": collect_drift_outputs,
    "joiner": collect_joiner_outputs,
    "sklearn": collect_adapter_outputs,
}


def collect_outputs(fixture, loaded, options):
    # Release 0.1 learned counts at the timeout and later releases learn them on serving, so only
    # the final state of this fixture is comparable.
    if str(fixture) == "v0_1/joiner-counts.state":
        return drain_joiner(loaded)
    return COLLECTORS[fixture.kind](loaded, **options)


# Commands


def run_python(*arguments):
    command = [sys.executable, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stderr
    return result.stdout


def run_encode(state_path, start, stop, *flags):
    """Run `streamenc encode` on a CSV written by pandas, which formats 35000 as `35000.0`."""
    input_path, rows = state_path.with_name("sales.csv"), pd.DataFrame(make_rows(start, stop))
    if "--label-time" in flags:
        rows["reported"] = rows["id"].map(get_label_time)
    rows.to_csv(input_path, index=False)
    # -P keeps the working directory, which may contain another streamenc, off the import path.
    command = "-P", "-m", "streamenc", "encode", input_path
    output = run_python(*command, "--state", state_path, "--target", "sold", *flags)
    return [
        {name: float(value or "nan") for name, value in row.items() if ":" in name}
        for row in csv.DictReader(io.StringIO(output))
    ]


def collect_command_outputs(state_path, flags=(), detailed=False):
    """Apply the state, resume from it, and load the state that the resumed run saved."""
    start, stop = TRAINING_COUNT, TRAINING_COUNT + CONTINUATION_COUNT
    outputs = {
        "serving": run_encode(state_path, start, stop, "--no-learn"),
        "learning": run_encode(state_path, start, stop, *flags),
    }
    loaded = se.load(state_path)
    if isinstance(loaded, se.LabelJoiner):
        return outputs | {"status": get_joiner_status(loaded)} | drain_joiner(loaded)
    if detailed:
        outputs["afterwards"] = probe_estimator(loaded, stop, is_single=True, detailed=True)
    return outputs | {"usage": loaded.usage()}


def run_spam_filter(examples_directory, command, model_path, table, *flags):
    input_path = model_path.with_name("messages.csv")
    input_path.write_text(table)
    script = examples_directory / "spam_filter.py"
    return run_python(script, command, input_path, "--model", model_path, *flags).splitlines()


def train_spam_model(examples_directory, model_path, start, stop, *flags):
    table = pd.DataFrame(make_messages(start, stop)).to_csv(index=False, lineterminator="\n")
    run_spam_filter(examples_directory, "learn", model_path, table, *flags)


def collect_spam_outputs(examples_directory, model_path, learned=None, continuation_count=0):
    """Return the probes' scores and, if `learned` is given, their scores after more training."""

    def score_probes(*flags):
        return run_spam_filter(examples_directory, "score", model_path, PROBE_MESSAGES, *flags)

    if learned is None:
        return [line.split()[:2] for line in score_probes()]
    loaded = [json.loads(line)["score"] for line in score_probes("--json")]
    train_spam_model(examples_directory, model_path, learned, learned + continuation_count)
    afterwards = [json.loads(line)["score"] for line in score_probes("--json")]
    return {"loaded": loaded, "afterwards": afterwards}
