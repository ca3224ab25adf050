"""The reentrant lock of every encoder and model."""

from _thread import RLock as Lock

__all__ = ["Lock"]
