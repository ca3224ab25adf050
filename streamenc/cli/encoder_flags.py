"""The flags that select and configure an encoder, shared by every command that builds one."""

import csv
import functools
import inspect
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import click

from streamenc.cli.terminal import format_flag
from streamenc.core.formulas import Sigmoid
from streamenc.core.types import Parameters, Value
from streamenc.encoders.base import Encoder
from streamenc.encoders.catalog import ENCODERS
from streamenc.encoders.parameters import PARAMETERS

type Callback = Callable[..., None]


def _parse_names(text: str) -> list[str]:
    """Split `text` as a CSV line, so that a name that contains a comma can be quoted."""
    try:
        return next(csv.reader([text], skipinitialspace=True))
    except csv.Error as error:
        raise ValueError(error) from None


def _parse_fields(text: str) -> list[str | tuple[str, ...]]:
    crosses = [
        [part.replace(r"\*", "*") for part in re.split(r"(?<!\\)\*", name)]
        for name in _parse_names(text)
    ]
    return [parts[0] if len(parts) == 1 else tuple(parts) for parts in crosses]


def _parse_smoothing(text: str) -> float | Sigmoid | str:
    if text.startswith("sigmoid:"):
        k, _, midpoint = text.removeprefix("sigmoid:").partition(",")
        return Sigmoid(float(k), float(midpoint or 0))
    return text if text == "auto" else float(text)


def _parse_horizons(text: str) -> list[str | float] | str | float:
    horizons = [item if item[-1:].isalpha() else float(item) for item in _parse_names(text)]
    return horizons if "," in text else horizons[0] if horizons else text


def _parse_bins(texts: tuple[str, ...]) -> Value:
    if len(texts) == 1 and "=" not in texts[0]:
        return json.loads(texts[0])
    return {name: list(map(float, edges)) for name, edges in _parse_categories(texts).items()}


def _parse_limit(text: str) -> int | None:
    return None if text == "none" else int(text)


def _parse_range(text: str) -> tuple[int, ...] | None:
    return None if text == "none" else tuple(map(int, text.split(",")))


def _parse_parents(text: str) -> dict[str, str]:
    links = [link.partition("=") for link in _parse_names(text)]
    if not all(parent for _, _, parent in links):
        raise ValueError(f"expected CHILD=PARENT for each link, got {text!r}")
    return {child: parent for child, _, parent in links}


def _parse_dates(text: str) -> list[str] | dict[str, str]:
    if "=" not in text:
        return _parse_names(text)
    columns = [column.partition("=") for column in _parse_names(text)]
    return {name: date_format or "date" for name, _, date_format in columns}


def _parse_categories(texts: tuple[str, ...]) -> Value:
    if len(texts) == 1 and texts[0].startswith(("{", "[")):
        return json.loads(texts[0])
    if len(texts) == 1 and "=" not in texts[0]:
        return _parse_names(texts[0])
    assignments = (text.partition("=") for text in texts)
    return {field: _parse_names(levels) for field, _, levels in assignments}


class _FlagSyntax(NamedTuple):
    """`parse` takes the flag's text or, if `is_repeatable`, a tuple. A switch has no `metavar`."""

    metavar: str | None
    parse: Callable[[Value], Value]
    is_repeatable: bool = False


_SYNTAX_BY_VALUE_TYPE = {
    "boolean": _FlagSyntax(None, bool),
    "text": _FlagSyntax("TEXT", str),
    "integer": _FlagSyntax("N", int),
    "number": _FlagSyntax("X", float),
    "names": _FlagSyntax("A,B", _parse_names),
    "fields": _FlagSyntax("A,B,A*B", _parse_fields),
    "smoothing": _FlagSyntax("M|auto|sigmoid:K[,MID]", _parse_smoothing),
    "parents": _FlagSyntax("CHILD=PARENT,...", _parse_parents),
    "horizons": _FlagSyntax("N,...", _parse_horizons),
    "bins": _FlagSyntax("N|FIELD=EDGE,EDGE", _parse_bins, is_repeatable=True),
    "limit": _FlagSyntax("N|none", _parse_limit),
    "categories": _FlagSyntax("FIELD=A,B|JSON", _parse_categories, is_repeatable=True),
    "ngram_range": _FlagSyntax("MIN,MAX|none", _parse_range),
    "dates": _FlagSyntax("A,B=%d/%m/%Y", _parse_dates),
}
# A callable parameter has no syntax, and the command passes other columns through by itself.
_SYNTAX_BY_PARAMETER = {
    name: _SYNTAX_BY_VALUE_TYPE[parameter.value_type]
    for name, parameter in PARAMETERS.items()
    if parameter.value_type in _SYNTAX_BY_VALUE_TYPE and name != "keep_rest"
}


def make_flag_hint(message: str) -> str:
    """Return a suffix that names the flag of each parameter in a library `message`, or ""."""
    flags = [
        format_flag(name)
        for name in _SYNTAX_BY_PARAMETER
        if f" {name}=" in f" {message}" or ("_" in name and f" {name} " in f" {message}")
    ]
    return f" (See {' and '.join(flags)}.)" if flags else ""


def get_signature(encoder_name: str) -> dict[str, inspect.Parameter]:
    """Return an encoder's constructor parameters. `TextHasher`'s `field` has the key "fields"."""
    parameters = inspect.signature(ENCODERS[encoder_name]).parameters
    return {"fields" if name == "field" else name: parameters[name] for name in parameters}


@dataclass(frozen=True)
class EncoderFlags:
    """`parameters` holds the parsed values of only those flags that were passed."""

    encoder_name: str | None
    target: str | None
    parameters: Parameters

    def build_encoder(self, **defaults: Value) -> Encoder:
        """Build the encoder, using those `defaults` that it accepts and that no flag overrides."""
        if self.encoder_name is None:
            raise click.UsageError(f"Choose an --encoder: {', '.join(ENCODERS)}.")
        signature = get_signature(self.encoder_name)
        for name in self.parameters:
            if name not in signature:
                accepted = [format_flag(key) for key in signature if key in _SYNTAX_BY_PARAMETER]
                raise click.UsageError(
                    f"The {self.encoder_name} encoder has no {format_flag(name)}. "
                    f"It takes {', '.join(accepted)}."
                )
        values = defaults | self.parameters
        for name, parameter in signature.items():
            if parameter.default is parameter.empty and name not in values:
                raise click.UsageError(
                    f"The {self.encoder_name} encoder needs {format_flag(name)}."
                )
        arguments = {signature[name].name: values[name] for name in values if name in signature}
        try:
            return ENCODERS[self.encoder_name](**arguments)
        except ValueError as error:
            if make_flag_hint(str(error)) or not self.parameters:
                raise
            flags = ", ".join(map(format_flag, self.parameters))
            raise ValueError(f"{error} (Check {flags}.)") from None

    def drop_unsupported(self, names: set[str]) -> EncoderFlags:
        """Return the flags without those of `names` that the encoder does not accept."""
        dropped = names - get_signature(self.encoder_name).keys() if self.encoder_name else set()
        parameters = {name: value for name, value in self.parameters.items() if name not in dropped}
        return EncoderFlags(self.encoder_name, self.target, parameters)


def add_encoder_flags(callback: Callback) -> Callback:
    """Add `--encoder`, `--target` and the parameters, passed to `callback` as `encoder_flags`."""

    @click.option(
        "-e",
        "--encoder",
        type=click.Choice(list(ENCODERS)),
        metavar="NAME",
        help=", ".join(ENCODERS),
    )
    @click.option("-t", "--target", metavar="COLUMN", help="The column of labels.")
    @add_parameter_flags
    @functools.wraps(callback)
    def parse_flags(
        encoder: str | None, target: str | None, parameters: Parameters, **arguments: object
    ) -> None:
        callback(encoder_flags=EncoderFlags(encoder, target, parameters), **arguments)

    return parse_flags


def add_parameter_flags(callback: Callback) -> Callback:
    """Add a flag for each encoder parameter, passed to `callback` as `parameters`."""

    @functools.wraps(callback)
    def parse_flags(**arguments: object) -> None:
        parameters = {}
        for name, syntax in _SYNTAX_BY_PARAMETER.items():
            if (value := arguments.pop(name)) not in (None, ()):
                try:
                    parameters[name] = syntax.parse(value)
                except (ValueError, RecursionError) as error:
                    raise click.BadParameter(str(error), param_hint=format_flag(name)) from None
        callback(parameters=parameters, **arguments)

    for name, syntax in reversed(_SYNTAX_BY_PARAMETER.items()):
        negation = "" if syntax.metavar else f"/{format_flag(f'no_{name}')}"
        click.option(
            format_flag(name) + negation,
            default=None,
            metavar=syntax.metavar,
            multiple=syntax.is_repeatable,
            help=PARAMETERS[name].description,
        )(parse_flags)
    return parse_flags
