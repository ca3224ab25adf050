"""The exception and warning types."""

import reprlib

_TRUNCATED_REPR = reprlib.Repr()
_TRUNCATED_REPR.maxstring = _TRUNCATED_REPR.maxother = 80


class InputError(ValueError, TypeError):
    """A record or batch was rejected. The state is unchanged."""


class StateError(ValueError):
    """Saved state cannot be read."""


class StreamWarning(UserWarning):
    """The stream is being processed, but probably not as intended."""


def format_value(value: object) -> str:
    """Return a truncated `repr` of `value` for an error message."""
    try:
        return _TRUNCATED_REPR.repr(value)
    except ValueError:  # an integer above `sys.get_int_max_str_digits`
        return f"<huge {type(value).__name__}>"
