"""The flags for late labels, shared by the commands that use a `LabelJoiner`."""

import functools
from dataclasses import dataclass

import click

from streamenc.cli.encoder_flags import Callback
from streamenc.core.errors import InputError
from streamenc.core.labels import normalize_label
from streamenc.encoders.base import Encoder
from streamenc.encoders.validation import validate_duration
from streamenc.joiner import LabelJoiner


@dataclass(frozen=True)
class DelayFlags:
    """`timeout` is in seconds, and `label_time` is a column name."""

    timeout: float | None = None
    eager: bool = False
    default_label: float | str | None = None
    label_time: str | None = None

    def check_has_timeout(self) -> None:
        if self.timeout is None and self != DelayFlags():
            raise click.UsageError(
                "--label-time, --eager and --default-label require --label-timeout, such as 7d."
            )

    def build_joiner(self, encoder: Encoder) -> LabelJoiner | None:
        """Return a new joiner around `encoder`, or None if labels are not late."""
        self.check_has_timeout()
        if self.timeout is None:
            return None
        positives = {normalize_label(part.spec.settings.get("positive")) for part in encoder.parts}
        default = int("0" in positives) if self.default_label is None else self.default_label
        try:
            return LabelJoiner(encoder, self.timeout, default, eager=self.eager)
        except InputError as error:
            raise InputError(f"--default-label: {error}") from None

    def check_matches(self, joiner: LabelJoiner) -> None:
        """Raise `ValueError` if a flag that was passed differs from a saved joiner's parameter."""
        for name, saved, requested in (
            ("timeout", joiner.timeout, self.timeout),
            ("eager", joiner.eager, self.eager or None),
            ("default", joiner.default, self.default_label),
        ):
            if requested is not None and normalize_label(requested) != normalize_label(saved):
                raise ValueError(f"the joiner's {name} is {saved} and {requested}")


def add_delay_flags(callback: Callback) -> Callback:
    """Add the flags for late labels, which `callback` receives as `delay_flags`."""

    @click.option("--label-timeout", metavar="7d", help="How long after --time a label may arrive.")
    @click.option("--label-time", metavar="COLUMN", help="When each label became known.")
    @click.option("--eager", is_flag=True, help="Learn the default at once, and correct it later.")
    @click.option("--default-label", metavar="LABEL", help="Learned on timeout. Default: 0.")
    @functools.wraps(callback)
    def parse_flags(
        label_timeout: str | None,
        label_time: str | None,
        eager: bool,
        default_label: str | None,
        **arguments: object,
    ) -> None:
        duration = _parse_if_numeric(label_timeout)
        timeout = None if duration is None else validate_duration("--label-timeout", duration, 0)
        flags = DelayFlags(timeout, eager, _parse_if_numeric(default_label), label_time)
        callback(delay_flags=flags, **arguments)

    return parse_flags


def _parse_if_numeric(text: str | None) -> float | str | None:
    try:
        return None if text is None else float(text)
    except ValueError:
        return text
