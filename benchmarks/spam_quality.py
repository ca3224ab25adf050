"""Compare the spam filter with its peers on real mail and SMS, and draw the docs' figures."""

import argparse
import csv
import functools
import gzip
import io
import itertools
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter
from rich import box
from rich.console import Console
from rich.table import Table
from river import feature_extraction, linear_model, optim

import streamenc as se

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "examples"))

from mail_reading import Message, parse_message  # noqa: E402
from spam_commands import compute_metrics  # noqa: E402
from spam_model import VIEWS, SpamFilter  # noqa: E402

BITS = range(12, 21, 2)
STREAMENC_LABEL = "streamenc"


class Stream(NamedTuple):
    """A labelled corpus. Peers read `raw`, decoded with `charset` if they need strings."""

    name: str
    raw: list[bytes]
    charset: str
    messages: list[Message]
    labels: np.ndarray


def read_table(path):
    with gzip.open(path, "rt", encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    return rows, np.array([row["label"] == "spam" for row in rows])


def load_spamassassin(data_directory):
    rows, labels = read_table(data_directory / "spamassassin_index.csv.gz")
    with tarfile.open(data_directory / "spamassassin.tar.xz") as archive:
        mail = {
            Path(member.name): archive.extractfile(member).read()
            for member in archive
            if member.isfile()
        }
    raw = [mail[Path(row["path"])] for row in rows]
    return Stream(
        "SpamAssassin",
        raw,
        "latin-1",
        [parse_message(io.BytesIO(content)) for content in raw],
        labels,
    )


def load_sms(data_directory):
    rows, labels = read_table(data_directory / "sms_spam.csv.gz")
    texts = [row["text"] for row in rows]
    # The empty line tells bogofilter that there are no headers.
    raw = [f"\n{text}".encode() for text in texts]
    return Stream("SMS", raw, "utf-8", [Message(" ".join(text.split())) for text in texts], labels)


def score_spam_filter(stream, **parameters):
    model, scores = SpamFilter(**parameters), []
    for message, is_spam in zip(stream.messages, stream.labels, strict=True):
        scores.append(model.score(message))
        model.learn_one(message, is_spam)
    return np.array(scores)


def score_text_pipeline(stream):
    """Score the visible text with the three-hasher pipeline of docs/text.md."""
    view = functools.partial(se.TextHasher, idf=True, norm="l2")
    words = view(ngram_range=(1, 2))
    char_ngrams = view(ngram_range=None, char_ngram_range=(4, 4), seed=1)
    shapes = view(ngram_range=None, char_ngram_range=(2, 4), shapes=True, seed=2)
    model, scores = (words + char_ngrams + shapes) | se.LinearClassifier(rate=1, margin=2), []
    for message, is_spam in zip(stream.messages, stream.labels, strict=True):
        scores.append(model.predict_proba_one(message.text)[True])
        model.learn_one(message.text, is_spam)
    return np.array(scores)


def report_orders(streams):
    """Print errors and false positives on 2,000 held-out messages, for each training order."""
    orders = "Mixed", "Ham, then spam", "Spam, then ham", "Mixed, with the last 114 spam at the end"
    table = Table("Training messages", *orders, box=box.MARKDOWN)
    for stream, training_count in itertools.product(streams, (1000, 3500)):
        indices = np.random.default_rng(0).permutation(len(stream.labels))
        mixed, held_out = indices[:training_count], indices[training_count : training_count + 2000]
        ham, spam = mixed[~stream.labels[mixed]], mixed[stream.labels[mixed]]
        last_spam, cells = spam[-114:], []
        for order in (
            mixed,
            [*ham, *spam],
            [*spam, *ham],
            [*mixed[~np.isin(mixed, last_spam)], *last_spam],
        ):
            model = SpamFilter()
            for index in order:
                model.learn_one(stream.messages[index], stream.labels[index])
            scores = np.array([model.score(stream.messages[index]) for index in held_out])
            cells.append("{} ({})".format(*compute_metrics(scores, stream.labels[held_out])))
        table.add_row(f"{training_count:,} of {stream.name}", *cells)
    Console(width=160).print(table)


def score_river_tfidf(stream):
    model = feature_extraction.TFIDF() | linear_model.LogisticRegression(optim.AdaGrad(1))
    scores = []
    for raw, is_spam in zip(stream.raw, stream.labels.tolist(), strict=True):
        text = raw.decode(stream.charset)
        scores.append(model.predict_proba_one(text)[True])
        model.learn_one(text, is_spam)
    return np.array(scores)


def score_bogofilter(stream):
    scores = []
    with tempfile.TemporaryDirectory() as database_directory:
        command = ["bogofilter", "--no-config-file", "-d", database_directory]
        for raw, is_spam in zip(stream.raw, stream.labels, strict=True):
            # Its exit status is the verdict. It has no score until it has learned something.
            output = subprocess.run([*command, "-TT"], input=raw, capture_output=True).stdout
            scores.append(float(output) if scores else 0.5)
            subprocess.run([*command, "-s" if is_spam else "-n"], input=raw, check=True)
    return np.array(scores)


def report_metrics(heading, streams, results):
    table = Table(heading, box=box.MARKDOWN)
    for stream in streams:
        for column in f"{stream.name}: errors", "false positives", "1 − AUC":
            table.add_column(column, justify="right")
    for name, runs in results.items():
        cells = []
        for stream, scores in zip(streams, runs, strict=True):
            errors, false_positives, ranking_error = compute_metrics(scores, stream.labels)
            cells += [str(errors), str(false_positives), f"{ranking_error:.3%}"]
        table.add_row(str(name), *cells)
    Console(width=160, markup=False).print(table)


def make_figure(streams, x_label, y_label):
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    for axes, stream in zip(figure.subplots(1, len(streams)), streams, strict=True):
        axes.set(title=stream.name, xlabel=x_label, ylabel=y_label)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    return figure


def draw_learning_curves(streams, results, path):
    figure = make_figure(streams, "Messages learned", "Errors so far")
    for index, (axes, stream) in enumerate(zip(figure.axes, streams, strict=True)):
        for name, runs in results.items():
            axes.plot(np.cumsum((runs[index] > 0.5) != stream.labels), label=name)
        axes.legend(frameon=False, loc="upper left")
    figure.savefig(path, dpi=110)


def draw_bits(streams, by_bits, results, path):
    figure = make_figure(streams, "bits", "1 − AUC (lower is better)")
    for index, (axes, stream) in enumerate(zip(figure.axes, streams, strict=True)):
        errors = [compute_metrics(runs[index], stream.labels)[2] for runs in by_bits.values()]
        axes.semilogy(list(by_bits), errors, "o-", label=STREAMENC_LABEL)
        for colour, (name, runs) in enumerate(results.items()):
            if name != STREAMENC_LABEL:
                level = compute_metrics(runs[index], stream.labels)[2]
                axes.axhline(level, color=f"C{colour}", linestyle="--", label=name)
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_major_formatter(lambda value, _: f"{100 * value:g}%")
        axes.yaxis.set_minor_formatter(NullFormatter())
    figure.legend(handles=axes.lines, loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data_directory", type=Path, help="the directory of data sets: see docs/results.md"
    )
    parser.add_argument("--images", type=Path, default=ROOT / "docs" / "images")
    options = parser.parse_args()
    try:
        streams = [load_spamassassin(options.data_directory), load_sms(options.data_directory)]
        options.images.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(str(error))

    filters = {STREAMENC_LABEL: score_spam_filter, "river TF-IDF": score_river_tfidf}
    if shutil.which("bogofilter"):
        filters["bogofilter"] = score_bogofilter
    else:
        print("bogofilter is not installed, so it is left out.")
    results = {name: [run(stream) for stream in streams] for name, run in filters.items()}
    report_metrics(
        "Filter", streams, results | {"the recipe": list(map(score_text_pipeline, streams))}
    )
    draw_learning_curves(streams, results, options.images / "spam_learning.png")

    by_bits = {
        bits: [score_spam_filter(stream, bits=bits) for stream in streams] for bits in BITS[:-1]
    }
    by_bits[BITS[-1]] = results[STREAMENC_LABEL]
    report_metrics("bits", streams, by_bits)
    draw_bits(streams, by_bits, results, options.images / "spam_bits.png")

    groups = {view: [view] for view in VIEWS} | {
        "both header views": ["header words", "header spelling"]
    }
    ablations = {
        name: [score_spam_filter(stream, weights=dict.fromkeys(views, 0)) for stream in streams]
        for name, views in groups.items()
    }
    report_metrics("Without the view", streams, ablations)
    report_orders(streams)


if __name__ == "__main__":
    main()
