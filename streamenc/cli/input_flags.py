"""The flags for reading a file, shared by `encode` and `compare`."""

import contextlib
import functools
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass

import click

from streamenc.cli.encoder_flags import Callback
from streamenc.cli.terminal import print_notice, show_progress
from streamenc.io.compression import COMPRESSIONS
from streamenc.io.formats.registry import list_format_titles
from streamenc.io.options import TIME_UNITS, ReadOptions
lazy from streamenc.io.formats.base import Source
lazy from streamenc.io.rows import RowBatch
lazy from streamenc.io.source import open_source

FILE_HELP = (
    f"FILE is {list_format_titles()}, optionally compressed "
    f"({', '.join(codec.name for codec in COMPRESSIONS)}). Default: standard input."
)
_DECIMAL_MARKS = {"point": ".", "comma": ","}


@dataclass(frozen=True)
class InputFlags:
    """`time_formats` is keyed by column name, and its key "" gives the default format."""

    path: str
    separator: str | None
    charset: str | None
    decimal_mark: str | None
    rejects_path: str | None
    as_written: bool
    time_formats: dict[str, str]

    @contextlib.contextmanager
    def open_source(self, expected: Collection[str], has_progress_bar: bool) -> Iterator[Source]:
        """Open the input, printing its notices. `expected` is as in `ReadOptions`."""
        options = ReadOptions(
            expected,
            self.separator,
            self.charset,
            checks_spreadsheet=True,
            on_notice=print_notice,
            on_charset_guess=_print_charset_guess,
        )
        with contextlib.ExitStack() as stack:
            source = stack.enter_context(open_source(self.path, options))
            if has_progress_bar and not source.is_live:
                update = stack.enter_context(show_progress("Reading", source.byte_count))
                source.batches = _report_progress(source.batches, source.get_offset, update)
            yield source


def _print_charset_guess(charset: str) -> None:
    print_notice(f"The input is not UTF-8, and is read as {charset}. --charset overrides this.")


def _report_progress(
    batches: Iterable[RowBatch], get_offset: Callable[[], int], update: Callable[[int, str], None]
) -> Iterator[RowBatch]:
    row_count = 0
    for batch in batches:
        yield batch
        row_count += len(batch)
        update(get_offset(), f"{row_count:,} rows")


def add_input_flags(callback: Callback) -> Callback:
    """Add FILE and the flags for reading it, which `callback` receives as `input_flags`."""

    @click.argument("file", default="-", type=click.Path(dir_okay=False, allow_dash=True))
    @click.option("--separator", metavar="CHAR", help="Between columns, or tab. Default: detected.")
    @click.option("--charset", metavar="NAME", help="Such as cp1251. Default: detected.")
    @click.option("--decimal", type=click.Choice(list(_DECIMAL_MARKS)), help="The decimal mark.")
    @click.option(
        "--time-format",
        multiple=True,
        metavar="[COLUMN=]FORMAT",
        help=f"Such as %d/%m/%Y; or {', '.join(TIME_UNITS)}. Default: detected.",
    )
    @click.option("--as-written", is_flag=True, help="Treat 1.10 and 1.1 as different categories.")
    @click.option(
        "--rejects",
        type=click.Path(dir_okay=False),
        help="Write bad rows to this CSV file, and continue.",
    )
    @functools.wraps(callback)
    def parse_flags(
        file: str,
        separator: str | None,
        charset: str | None,
        decimal: str | None,
        time_format: tuple[str, ...],
        as_written: bool,
        rejects: str | None,
        **arguments: object,
    ) -> None:
        separator = "\t" if separator in ("tab", r"\t") else separator
        if separator is not None and not (separator.isascii() and len(separator) == 1):
            message = f"expected one ASCII character or tab, got {separator!r}"
            raise click.BadParameter(message, param_hint="--separator")
        time_formats = dict(text.rpartition("=")[::2] for text in time_format)
        for value in time_formats.values():
            if "%" not in value and value not in TIME_UNITS:
                units = ", ".join(TIME_UNITS)
                message = f"expected a format such as %d/%m/%Y or one of {units}, got {value!r}"
                raise click.BadParameter(message, param_hint="--time-format")
        decimal_mark = _DECIMAL_MARKS.get(decimal or "")
        flags = InputFlags(
            file, separator, charset, decimal_mark, rejects, as_written, time_formats
        )
        callback(input_flags=flags, **arguments)

    return parse_flags
