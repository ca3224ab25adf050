"""Workarounds that depend on private names of kafka-python.

The client fails on an entire batch if one header name is not UTF-8, so no seek can reach the valid
records after it. Importing this module patches the batch parser. Inside
`allow_invalid_header_names`, and only there, it returns such a name as an `InvalidHeaderName`.
"""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import SupportsIndex, overload

from kafka import KafkaProducer
from kafka.errors import KafkaError
from kafka.record.default_records import DefaultRecord, DefaultRecordBatch

_allows_invalid_names = ContextVar("allows_invalid_names", default=False)
_read_message_strictly = DefaultRecordBatch._read_msg


class InvalidHeaderName(str):
    """A header name that was not UTF-8, decoded with replacement characters."""


class _LenientBuffer(bytearray):
    """A buffer whose slices decode invalid UTF-8 to an `InvalidHeaderName`."""

    @overload
    def __getitem__(self, index: SupportsIndex, /) -> int: ...
    @overload
    def __getitem__(self, index: slice, /) -> bytearray: ...
    def __getitem__(self, index: SupportsIndex | slice, /) -> int | bytearray:
        item = super().__getitem__(index)
        return item if isinstance(item, int) else _LenientBuffer(item)

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        try:
            return super().decode(encoding)
        except UnicodeDecodeError:
            return InvalidHeaderName(super().decode(encoding, "replace"))


def _read_message(batch: DefaultRecordBatch) -> DefaultRecord:
    try:
        return _read_message_strictly(batch)
    except UnicodeDecodeError:
        if not _allows_invalid_names.get():
            raise
        batch._buffer = _LenientBuffer(batch._buffer)
        return _read_message_strictly(batch)


DefaultRecordBatch._read_msg = _read_message


@contextlib.contextmanager
def allow_invalid_header_names() -> Iterator[None]:
    with _allows_invalid_names.set(True):
        yield


def force_close_producer(producer: KafkaProducer) -> None:
    """Close `producer`, and discard its undelivered messages."""
    # With undelivered messages, `close` alone raises and leaves the sender thread retrying.
    producer._sender.force_close()
    with contextlib.suppress(KafkaError):
        producer.close(timeout=1)
