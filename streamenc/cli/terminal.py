"""Messages, tables and progress bars. Data is never interpreted as markup or control sequences."""

import contextlib
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator

import click
lazy from rich import box
lazy from rich.console import Console
lazy from rich.progress import Progress, TextColumn
lazy from rich.table import Table

from streamenc.io.errors import Option, OptionError

_MAX_CELL_LENGTH = 60
_REDIRECTED_WIDTH = 1000  # wide enough that a table is not wrapped


def escape_controls(text: str) -> str:
    r"""Return `text` with its non-printable characters escaped.

    >>> escape_controls("\x1b[31mZürich\n")
    '\\x1b[31mZürich\\n'
    """
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def truncate_text(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else f"{text[: max_length - 3]}..."


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_flag(name: str) -> str:
    """Return the flag for a parameter, such as `--half-life` for `half_life`."""
    return f"--{name.replace('_', '-')}"


def format_error(error: Exception | str) -> str:
    """Return an error's message, with its remedies as flags."""
    return error.format_message(_format_option) if isinstance(error, OptionError) else str(error)


def _format_option(option: Option) -> str:
    value = "" if option.value is None else f" {shlex.quote(option.value)}"
    return format_flag(option.name) + value


def print_notice(message: str) -> None:
    """Print a line on standard error, since standard output is reserved for results."""
    print(escape_controls(message), file=sys.stderr)


def print_table(headings: list[str], rows: Iterable[Iterable[object]]) -> None:
    """Print a table on standard output. Numbers are rounded and right-aligned."""
    columns = list(zip(*rows, strict=True))
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading, column in zip(headings, columns, strict=True):
        is_numeric = any(isinstance(value, (int, float)) for value in column)
        table.add_column(
            heading, justify="right" if is_numeric else "left", no_wrap=is_numeric, overflow="fold"
        )
    for row in zip(*map(_format_cells, columns), strict=True):
        table.add_row(*row)
    width = None if sys.stdout.isatty() else _REDIRECTED_WIDTH
    console = Console(markup=False, emoji=False, highlight=False, width=width)
    with console.capture() as capture:
        console.print(table)
    click.echo(capture.get())


def _format_cells(column: tuple[object, ...]) -> Iterator[str]:
    fractions = [abs(value) for value in column if isinstance(value, float) and value % 1]
    precision = 0 if not fractions else 4 if max(fractions) < 1000 else 1
    for value in column:
        if isinstance(value, (int, float)):
            yield f"{value:,.{precision}f}"
        elif value is None:
            yield ""
        else:
            yield escape_controls(truncate_text(str(value), _MAX_CELL_LENGTH))


@contextlib.contextmanager
def show_progress(title: str, total: int | None) -> Iterator[Callable[[int, str], None]]:
    """Show a bar if standard error is a terminal. Yield the callback `update(completed, note)`."""
    if not sys.stderr.isatty():
        yield lambda completed, note: None
        return
    columns = *Progress.get_default_columns(), TextColumn("{task.fields[note]}")
    console = Console(stderr=True, markup=False, emoji=False, highlight=False)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task_id = bar.add_task(title, total=total, note="")
        yield lambda completed, note: bar.update(task_id, completed=completed, note=note)
