"""The command's entry point, and its handling of errors and warnings."""

import os
import signal
import sys
import warnings
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from io import TextIOWrapper
from types import ModuleType

import click

from streamenc import __version__
from streamenc.cli.compare import compare
from streamenc.cli.encode import encode
from streamenc.cli.encoder_flags import make_flag_hint
from streamenc.cli.inspecting import inspect
from streamenc.cli.kafka import kafka
from streamenc.cli.states import merge
from streamenc.cli.terminal import escape_controls, format_error, print_notice

# The exit statuses that a shell reports for these signals.
_SIGINT_STATUS = 130
_SIGPIPE_STATUS = 141


def _format_with_hint(error: Exception | str) -> str:
    message = format_error(error)
    return message + make_flag_hint(message)


def _print_warning(message: Warning | str, *args: object, **kwargs: object) -> None:
    print_notice(f"Warning: {_format_with_hint(message)}")


class _CommandGroup(click.Group):
    def invoke(self, ctx: click.Context) -> object:
        """Run a command. Invalid input, a `ValueError` or an `OSError`, gets no traceback."""
        with warnings.catch_warnings():
            warnings.showwarning = _print_warning
            try:
                return super().invoke(ctx)
            except BrokenPipeError:
                # Otherwise Python reports, on exit, that it cannot flush standard output.
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
                ctx.exit(_SIGPIPE_STATUS)
            except KeyboardInterrupt:
                print_notice("Interrupted.")
                ctx.exit(_SIGINT_STATUS)
            except OSError as error:
                message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
                raise click.ClickException(escape_controls(message)) from None
            except (ValueError, ModuleNotFoundError) as error:
                raise click.ClickException(escape_controls(_format_with_hint(error))) from None


@click.group(
    cls=_CommandGroup,
    commands=[encode, compare, inspect, merge, kafka],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__)
def app() -> None:
    """Encode categories from a stream, each row from the rows before it."""


class _PandasBlocker(Loader):
    """Arrow imports pandas if it is installed, which takes longer than encoding a typical file."""

    def find_spec(self, name: str, *args: object) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name == "pandas" else None

    def exec_module(self, module: ModuleType) -> None:
        raise ModuleNotFoundError("the streamenc command does not use pandas", name="pandas")


def main() -> None:
    """Configure the process, and run the command."""
    sys.meta_path.insert(0, _PandasBlocker())
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so temporary files are removed
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    app(prog_name="streamenc")
