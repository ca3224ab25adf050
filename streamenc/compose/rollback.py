"""Rollback of learned state, for errors that cannot be detected before learning starts."""

import copy
from collections.abc import Iterable
from types import TracebackType
from typing import Protocol

from streamenc.core.errors import InputError
from streamenc.core.signals import call_with_signals_deferred
from streamenc.core.types import Estimator


class Restorable[T](Protocol):
    """An object that can export its state, and later return to that state in place."""

    def export_state(self) -> T: ...

    def restore_state(self, state: T, /) -> None: ...


class RestorableEstimator:
    """Adapts any picklable river estimator to `Restorable`."""

    def __init__(self, estimator: Estimator) -> None:
        self.estimator = estimator

    def export_state(self) -> Estimator:
        return copy.deepcopy(self.estimator)

    def restore_state(self, state: Estimator, /) -> None:
        set_state = getattr(self.estimator, "__setstate__", None) or self.estimator.__dict__.update
        set_state(state.__getstate__() or {})


class Savepoint[T]:
    """The state of some objects at one moment. A `with` block that raises is rolled back.

    Args:
        targets: The objects, whose state is exported at once.
        error_type: The errors that cause a rollback. They are raised again afterwards.
    """

    def __init__(
        self, targets: Iterable[Restorable[T]], error_type: type[BaseException] = InputError
    ) -> None:
        self._states = [(target, target.export_state()) for target in targets]
        self._error_type = error_type

    def roll_back(self) -> None:
        """Restore every target. A signal cannot leave only some of them restored."""
        call_with_signals_deferred(self._restore_targets)

    def _restore_targets(self) -> None:
        for target, state in self._states:
            target.restore_state(state)

    def __enter__(self) -> None:
        pass

    def __exit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if isinstance(error, self._error_type):
            self.roll_back()
