"""`streamenc kafka`."""

import json
import logging
from pathlib import Path

import click

from streamenc.cli.delay_flags import DelayFlags, add_delay_flags
from streamenc.cli.encoder_flags import EncoderFlags, add_encoder_flags
from streamenc.cli.terminal import print_notice
from streamenc.core.types import Estimator, Parameters, Value
from streamenc.encoders.base import Encoder
from streamenc.joiner import LabelJoiner
from streamenc.persistence import load
lazy from streamenc.compose.reconfiguration import iter_parameters
lazy from streamenc.kafka import Runner
lazy from streamenc.kafka.models import get_latest_time
lazy from streamenc.kafka.progress import log

_SECONDS = click.FloatRange(0, min_open=True)
# The values of these client settings stay strings, even if they look like numbers.
_STRING_SETTING_PREFIXES = (
    "sasl_",
    "ssl_password",
    "client_id",
    "client_rack",
    "group_instance_id",
)


class _NoticeHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print_notice(
            ("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage()
        )


def _parse_client_settings(lines: list[str], location: str) -> Parameters:
    settings = {}
    for line_number, line in enumerate(lines, 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        name, equals, text = (part.strip() for part in line.partition("="))
        name = name.replace(".", "_")
        if not equals or not name.isidentifier():
            # The message omits the line, which may contain a password.
            raise click.UsageError(f"{location} {line_number} is not NAME=VALUE.")
        settings[name] = text if name.startswith(_STRING_SETTING_PREFIXES) else _parse_value(text)
    return settings


def _parse_value(text: str) -> Value:
    try:
        value = json.loads(text.lower())
    except ValueError, RecursionError:
        return text
    return tuple(value) if isinstance(value, list) else value


def _build_encoder(flags: EncoderFlags, has_late_labels: bool) -> Encoder:
    """Build the encoder. A joiner uses `--time` even if its encoder has no such parameter."""
    return flags.drop_unsupported({"time"} if has_late_labels else set()).build_encoder()


def _get_initial_model(
    encoder_flags: EncoderFlags, delay_flags: DelayFlags, path: Path | None, start: str | None
) -> tuple[Estimator, str | float]:
    """Return the encoder or joiner for a new state directory, and its start position."""
    has_timeout = delay_flags.timeout is not None
    model = _build_encoder(encoder_flags, has_timeout) if path is None else load(path)
    if isinstance(model, LabelJoiner):
        delay_flags.check_matches(model)
    elif (joiner := delay_flags.build_joiner(model)) is not None:
        model = joiner
    if path is None:
        return model, start or "earliest"
    is_joiner = isinstance(model, LabelJoiner)
    if encoder_flags.encoder_name or encoder_flags.parameters.keys() - (
        {"time"} if is_joiner else set()
    ):
        requested = _build_encoder(encoder_flags, is_joiner)
        saved = model.encoder if isinstance(model, LabelJoiner) else model
        if dict(iter_parameters(requested)) != dict(iter_parameters(saved)):
            raise click.UsageError(f"{path} has other settings than the encoder flags. Omit them.")
    if (position := start or get_latest_time(model)) is None:
        raise click.UsageError(
            f"{path} has no event time to resume from, so records could be learned twice. Pass "
            "--start TIME, --start latest, or --start earliest if it has learned none of the topic."
        )
    return model, position


@click.command()
@click.option("--bootstrap", required=True, metavar="HOST:PORT", help="One broker, or several.")
@click.option("--topic", required=True, metavar="IN", help="The topic of JSON records.")
@click.option("--label-topic", metavar="LABELS", help="The topic of late labels.")
@click.option(
    "--id", "id_field", metavar="FIELD", help="The field that joins a label to its event."
)
@click.option("--output-topic", metavar="OUT", help="Produce the encoded records here.")
@click.option("--dead-letter-topic", metavar="BAD", help="Send bad records here, not to the log.")
@click.option(
    "--state", required=True, metavar="DIR", help="The directory to resume from and save to."
)
@click.option("--start", metavar="WHEN", help="For a new DIR: earliest, latest or a time.")
@click.option(
    "--from-state",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="For a new DIR: start as this saved encoder or joiner.",
)
@click.option("--stop-at-end", is_flag=True, help="Stop at the current end of the topic.")
@click.option("--group", metavar="NAME", help="A consumer group, whose members share DIR.")
@click.option("--client", multiple=True, metavar="NAME=VALUE", help="A kafka-python setting.")
@click.option(
    "--client-file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A file of such settings, one per line. Put passwords here.",
)
@click.option("--checkpoint-seconds", type=_SECONDS, metavar="S", help="The commit interval. [1]")
@click.option("--report-seconds", type=_SECONDS, metavar="S", help="The report interval. [5]")
@click.option("--max-record-bytes", type=int, metavar="N", help="Reject larger records. [1 MiB]")
@click.option("--skip-lost", is_flag=True, help="Skip records that retention has deleted.")
@click.option("--change-settings", is_flag=True, help="Apply these flags to the state in DIR.")
@add_delay_flags
@add_encoder_flags
def kafka(
    encoder_flags: EncoderFlags,
    delay_flags: DelayFlags,
    start: str | None,
    from_state: Path | None,
    stop_at_end: bool,
    client: tuple[str, ...],
    client_file: Path | None,
    **options: Value,
) -> None:
    """Learn and encode a Kafka topic, exactly once."""
    lines = client_file.read_text("utf-8-sig").splitlines() if client_file else []
    settings = _parse_client_settings(lines, f"{client_file}: line")
    settings |= _parse_client_settings(list(client), "--client number")
    arguments = {name: value for name, value in options.items() if value is not None}
    if delay_flags.label_time is not None:
        raise click.UsageError(
            "--label-time does not apply: a label's time is its --time field, or else its Kafka "
            "timestamp."
        )
    model, position = _get_initial_model(encoder_flags, delay_flags, from_state, start)
    join_flags = isinstance(model, LabelJoiner), "label_topic" in arguments, "id_field" in arguments
    if any(join_flags):
        if not all(join_flags) or encoder_flags.target is None:
            raise click.UsageError(
                "Late labels need all of --label-topic, --id, --target and --label-timeout."
            )
        arguments["time_field"] = encoder_flags.parameters.get("time")
    runner = Runner(
        model, start=position, target=encoder_flags.target, client=settings, **arguments
    )
    handler = _NoticeHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        runner.run(stop_at_end)
    finally:
        log.removeHandler(handler)
