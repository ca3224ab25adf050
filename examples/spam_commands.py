"""The spam filter's subcommands. Each `run_*` function yields its output lines."""

import itertools
import json
from pathlib import Path

import numpy as np
from filelock import FileLock
from mail_sources import iter_entries, iter_labelled_entries, iter_table_entries
from rich.console import Console
from rich.progress import track
from spam_files import load_filter, save_filter
from spam_model import SpamFilter
lazy from scipy.stats import mannwhitneyu  # slow to import, and `filter` starts once per message

from streamenc import InputError

MAX_REASONS = 5
SAMPLE_PATH = Path(__file__).with_name("made_up_messages.csv")
NEW_SPAM = "Zorblax gummies melt belly flab overnight"
NEW_SPAM_VARIANT = "Melt stubborn belly flab overnight: Zorblaxx gummies"
NEW_HAM = "see you at lunch tomorrow, bring the notes"


def run_demo(_):
    model = SpamFilter()
    labels = train_model(model, iter_table_entries(str(SAMPLE_PATH)))
    yield f"Learned {len(labels)} made-up messages, written and labelled by a language model."
    yield from ["", "A new campaign arrives, in words that the filter has never seen:"]
    for text in NEW_SPAM, NEW_SPAM_VARIANT:
        yield from format_verdict(model, text, text)
    model.learn_one(NEW_SPAM, "spam")
    yield ""
    yield "After one correction, marking only the first as spam, the second is caught too:"
    yield from format_verdict(model, NEW_SPAM_VARIANT, NEW_SPAM_VARIANT, explain=True)
    yield from ["", "Good mail still gets through:", *format_verdict(model, NEW_HAM, NEW_HAM)]


def run_learn(options):
    path, charset = options.model, options.charset
    rows = (row for table in options.tables for row in iter_table_entries(table, charset=charset))
    mail = iter_labelled_entries(options.spam, options.ham, charset)
    path.parent.stat()  # fail if the directory is missing, since FileLock would create it
    # The lock spans loading and saving, or concurrent commands would lose each other's updates.
    with FileLock(f"{path.resolve()}.lock"):
        model = load_filter(path) if path.exists() else SpamFilter(options.bits or 20)
        if options.bits not in (None, model.bits):
            raise InputError(f"--bits is {options.bits}, but {path} has {model.bits} bits")
        labels = train_model(model, itertools.chain(rows, mail))
        save_filter(model, path)
    yield f"Learned {labels.sum():,} spam and {(~labels).sum():,} ham into {path}"


def run_score(options):
    model = load_filter(options.model)
    for source in options.sources:
        for entry in iter_entries(source, options.charset):
            message = entry.read_message()
            yield from format_verdict(
                model, entry.name, message, options.why, options.threshold, options.json
            )


def run_evaluate(options):
    if options.scores and options.scores.exists() and options.scores.samefile(options.table):
        raise InputError(f"--scores would overwrite the input, {options.table}")
    entries, scores = iter_table_entries(options.table, charset=options.charset), []
    labels = train_model(SpamFilter(options.bits), entries, scores)
    if options.scores:
        options.scores.write_text("".join(f"{score!r}\n" for score in scores))
    metrics = compute_metrics(np.array(scores), labels, options.threshold)
    error_count, false_positive_count, ranking_error = metrics
    undefined = "undefined without both spam and ham"
    yield f"messages: {len(labels):,} ({labels.sum():,} spam)"
    yield f"errors: {error_count}"
    yield f"false positives: {false_positive_count}"
    yield f"1 - AUC: {undefined if np.isnan(ranking_error) else format(ranking_error, '.4%')}"


COMMANDS = frozendict(demo=run_demo, learn=run_learn, score=run_score, evaluate=run_evaluate)


def score_message(data, model_path):
    return load_filter(model_path).score(data)


def format_verdict(model, name, message, explain=False, threshold=0.5, as_json=False):
    """Score `message` and return the output lines. `explain` adds the largest contributions."""
    score = model.score(message)
    verdict = "spam" if score > threshold else "ham"
    contributions = model.explain(message) if explain else []
    reasons = (contributions if verdict == "spam" else contributions[::-1])[:MAX_REASONS]
    if as_json:
        result = {"name": name, "verdict": verdict, "score": score}
        return [json.dumps(result | {"why": dict(reasons)} if explain else result)]
    reason_lines = [f"    {log_odds:+.2f}  {text[:80]}" for text, log_odds in reasons]
    return [f"{verdict:4} {score:.4f} {name}", *reason_lines]


def train_model(model, entries, scores=None):
    """Learn each entry and return the labels. Append each prequential score to `scores`."""
    labels, console = [], Console(stderr=True)
    is_quiet = not console.is_terminal
    for entry in track(entries, "Learning", console=console, transient=True, disable=is_quiet):
        message = entry.read_message()
        if scores is not None:
            scores.append(model.score(message))
        model.learn_one(message, entry.is_spam)
        labels.append(entry.is_spam)
    if not labels:
        raise InputError("the input has no messages to learn")
    return np.array(labels)


def compute_metrics(scores, labels, threshold=0.5):
    """Return the error count, the false positive count and 1 - AUC.

    1 - AUC is the probability that a ham scores above a spam. It is NaN without both classes.
    """
    is_error = (scores > threshold) != labels
    ham_scores, spam_scores = scores[~labels], scores[labels]
    pair_count = len(ham_scores) * len(spam_scores)
    ranking_error = (
        mannwhitneyu(ham_scores, spam_scores).statistic / pair_count if pair_count else np.nan
    )
    return int(is_error.sum()), int(is_error[~labels].sum()), ranking_error
