"""`streamenc encode`."""

import click

from streamenc.cli.delay_flags import DelayFlags, add_delay_flags
from streamenc.cli.encoder_flags import EncoderFlags, add_encoder_flags
from streamenc.cli.input_flags import FILE_HELP, InputFlags, add_input_flags
from streamenc.io.formats.registry import DEFAULT_FORMAT, FORMATS, LIVE_FORMAT, find_format
lazy from streamenc.cli.encode_job import EncodeJob

_HELP = f"""Encode each row of FILE from the rows before it.

{FILE_HELP}
The label and the columns that are not encoded pass through.

\b
  streamenc encode loans.csv --encoder woe --target outcome --positive bad
"""


@click.command(help=_HELP, short_help="Encode each row of a file from the rows before it.")
@click.option(
    "-o",
    "--output",
    default="-",
    type=click.Path(dir_okay=False, allow_dash=True),
    help="Default: standard output.",
)
@click.option(
    "--format",
    "format_name",
    type=click.Choice(list(FORMATS)),
    help=f"The output format. Default: by the output's suffix, else {DEFAULT_FORMAT.name}; "
    f"{LIVE_FORMAT.name} for {LIVE_FORMAT.title} from a pipe.",
)
@click.option("--state", type=click.Path(), help="Resume from this file, and save to it.")
@click.option("--no-learn", is_flag=True, help="Apply the --state without updating it.")
@click.option(
    "--check-order/--no-check-order",
    default=True,
    help="Reject a file that is sorted by label, or far from time order.",
)
@add_delay_flags
@add_encoder_flags
@add_input_flags
def encode(
    input_flags: InputFlags,
    encoder_flags: EncoderFlags,
    delay_flags: DelayFlags,
    output: str,
    format_name: str | None,
    state: str | None,
    no_learn: bool,
    check_order: bool,
) -> None:
    output_format = FORMATS[format_name] if format_name else find_format(output)
    job = EncodeJob(
        input_flags, encoder_flags, delay_flags, output, output_format, state, learn=not no_learn
    )
    job.encode_file(check_order)
