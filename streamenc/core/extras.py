"""Optional dependencies."""

import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Re-raise a `ModuleNotFoundError` in the block with the command that installs `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{error.name} is not installed; install streamenc with its `{extra}` extra: "
            f'pip install ".[{extra}]"',
            name=error.name,
        ) from error
