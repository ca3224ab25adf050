"""Errors that end a run, restart it from a checkpoint, or reject one record."""

from streamenc.core.errors import InputError

_MAX_CAUSE_LENGTH = 300


class RunError(ValueError):
    """The run cannot continue without intervention. The state directory is consistent."""


class RetriableError(Exception):
    """The work since the last checkpoint must be discarded, and a retry may succeed."""


class BrokerUnavailableError(RetriableError):
    """The broker does not respond."""


# The current record is not the cause of these, so they end the run and send no dead letter.
FATAL_ERRORS = (OSError, MemoryError, ImportError, NameError, Warning, RunError)


def format_cause(error: Exception) -> str:
    """Return `error` as one short line that is safe to log, even if it quotes a record."""
    text = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return "".join(
        character if character.isprintable() else ascii(character)[1:-1]
        for character in text[:_MAX_CAUSE_LENGTH]
    )
