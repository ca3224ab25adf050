"""Loading of saved states, and `streamenc merge`."""

from pathlib import Path

import click
lazy from river import compose

from streamenc.cli.outputs import check_distinct_files
from streamenc.cli.terminal import format_count, print_notice
from streamenc.compose.traversal import get_children
from streamenc.core.errors import InputError
from streamenc.core.types import Estimator
from streamenc.encoders.base import Encoder, merge_encoders
from streamenc.encoders.catalog import ENCODERS
from streamenc.joiner import LabelJoiner
from streamenc.persistence import load, save
lazy from streamenc.kafka import load_state


def load_estimator(path: str) -> Estimator:
    """Return the content of a state file, or the encoder in a Kafka state directory."""
    return load_state(path) if Path(path).is_dir() else load(path)


def get_encoder_name(encoder: Encoder) -> str:
    """Return the value of `--encoder` that selects the class of `encoder`."""
    return next(name for name, encoder_class in ENCODERS.items() if encoder_class is type(encoder))


@click.command(short_help="Merge saved states into one.")
@click.argument("paths", metavar="STATE...", nargs=-1, required=True, type=click.Path(exists=True))
@click.option(
    "-o", "--output", required=True, type=click.Path(dir_okay=False), help="The new state."
)
def merge(paths: tuple[str, ...], output: str) -> None:
    """Write one state that has learned the rows of every STATE. Their parameters must be equal."""
    for path in paths:
        check_distinct_files(path, {"--output": output})
    if len({Path(path).resolve() for path in paths}) < len(paths):
        raise click.UsageError("A state is named twice, so its rows would count twice.")
    target = _load_without_joiner(paths[0])
    for path in paths[1:]:
        source = _load_without_joiner(path)
        try:
            _merge_estimators(target, source)
        except ValueError as error:
            raise InputError(f"cannot merge {paths[0]} and {path}: {error}") from None
    save(target, output)
    print_notice(f"Merged {format_count(len(paths), 'state')} into {output}.")


def _load_without_joiner(path: str) -> Estimator:
    estimator = load_estimator(path)
    if not isinstance(estimator, LabelJoiner):
        return estimator
    pending_events = format_count(len(estimator), "pending event")
    print_notice(f"{path}: using the joiner's encoder, without its {pending_events}.")
    return estimator.encoder


def _merge_estimators(target: Estimator, source: Estimator) -> None:
    target_structure, source_structure = map(_describe_structure, (target, source))
    if target_structure != source_structure:
        raise ValueError(f"they hold {target_structure} and {source_structure}")
    merge_encoders(target, source)


def _describe_structure(estimator: Estimator) -> str:
    """Return the nested class names and selected keys, such as "Pipeline(Select('a'), ...)"."""
    parts = list(map(_describe_structure, get_children(estimator)))
    if isinstance(estimator, (compose.Select, compose.Discard)):
        parts = sorted(map(repr, estimator.keys))
    return type(estimator).__name__ + (f"({', '.join(parts)})" if parts else "")
