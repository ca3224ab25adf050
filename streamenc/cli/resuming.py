"""Loads the saved encoder that `encode` resumes, and checks the flags against it."""

from streamenc.cli.delay_flags import DelayFlags
from streamenc.cli.encoder_flags import EncoderFlags
from streamenc.cli.states import get_encoder_name, load_estimator
from streamenc.cli.terminal import format_flag
from streamenc.core.errors import InputError
from streamenc.encoders.base import Encoder
from streamenc.joiner import LabelJoiner


def resume_encoder(
    path: str, encoder_flags: EncoderFlags, delay_flags: DelayFlags, command_parameters: set[str]
) -> tuple[Encoder, LabelJoiner | None]:
    """Return the saved encoder and its joiner, if any. A flag that differs raises `InputError`.

    The encoder need not accept `command_parameters`, which the command itself uses.
    """
    estimator = load_estimator(path)
    joiner = estimator if isinstance(estimator, LabelJoiner) else None
    encoder = estimator if joiner is None else joiner.encoder
    if not isinstance(encoder, Encoder) or encoder.spec.plan.passthrough_stages:
        raise InputError(
            f"{path}: encode takes an encoder or a union, saved without keep_rest, and not a chain"
        )
    try:
        if joiner is not None:
            delay_flags.check_matches(joiner)
            command_parameters = command_parameters | {"time"}
        _check_parameters(encoder, encoder_flags, command_parameters)
    except ValueError as error:
        raise InputError(f"{path} and the flags do not agree, in that order: {error}") from None
    return encoder, joiner


def _check_parameters(encoder: Encoder, flags: EncoderFlags, command_parameters: set[str]) -> None:
    """Check each flag against every part of `encoder` that has the parameter."""
    is_union = len(encoder.parts) > 1
    for name in flags.parameters.keys() - command_parameters if is_union else ():
        if not any(name in part.spec.settings for part in encoder.parts):
            raise ValueError(f"no part of the union has {format_flag(name)}")
    for part in encoder.parts:
        part_name, saved = get_encoder_name(part), part.spec.settings
        parameters = dict(flags.parameters)
        if "time" in command_parameters and saved.get("time") is None:
            parameters.pop("time", None)
        requested = EncoderFlags(flags.encoder_name or part_name, flags.target, parameters)
        requested = requested.drop_unsupported(set(parameters) if is_union else command_parameters)
        defaults = saved if requested.encoder_name == part_name else {}
        part.check_same_settings(requested.build_encoder(**defaults))
