"""Checks a file's row order on a systematic sample, independently of the batch size."""

import numpy as np
import pyarrow as pa

from streamenc.core.columns import factorize_values
from streamenc.core.errors import InputError, format_value
from streamenc.core.times import to_epoch_seconds
from streamenc.core.types import Record, Value
from streamenc.encoders.base import Encoder
from streamenc.encoders.row_order import MAX_SAMPLE_ROWS, check_row_order, is_sorted_against_time
from streamenc.io.arrow_values import column_to_values, table_to_records
from streamenc.io.frames.frame import Frame, records_to_arrays

_OVERRIDE_FLAG = "--no-check-order"


class RowOrderChecker:
    """`timeout` is that of the joiner of `encoder`, if it has one."""

    def __init__(self, encoder: Encoder, time_column: str | None, timeout: float | None) -> None:
        self._spec = encoder.spec
        self._time_column, self._timeout = time_column, timeout
        self._sample: list[tuple[Record, Value]] = []
        self._row_count, self._stride = 0, 1

    def add_record(self, x: Record, y: Value) -> None:
        if not self._row_count % self._stride:
            self._sample.append((x if self._time_column else {}, y))
        self._count_rows(1)

    def add_table(self, X: pa.Table, y: pa.ChunkedArray | None) -> None:
        """Add the rows of `X`, except those with a null label, which were not learned."""
        learned = np.arange(len(X)) if y is None else np.flatnonzero(y.is_valid())
        indices = learned[-self._row_count % self._stride :: self._stride]
        records = table_to_records(X.take(indices)) if self._time_column else [{}] * len(indices)
        labels = [None] * len(indices) if y is None else column_to_values(y.take(indices))
        self._sample += zip(records, labels, strict=True)
        self._count_rows(len(learned))

    def _count_rows(self, row_count: int) -> None:
        self._row_count += row_count
        while len(self._sample) > MAX_SAMPLE_ROWS:
            self._sample, self._stride = self._sample[::2], 2 * self._stride

    def check_order(self) -> None:
        """Raise `InputError` if the rows were sorted by label, or far from time order."""
        if self._timeout is not None:
            self._check_order_for_joiner(self._timeout)
        elif self._sample and (self._spec.times or self._time_column is None):
            frame = Frame(records_to_arrays([x for x, _ in self._sample]))
            labels = factorize_values([y for _, y in self._sample])
            try:
                check_row_order(self._spec, frame, labels)
            except InputError as error:
                raise InputError(str(error).replace("check_order=False", _OVERRIDE_FLAG)) from None

    def _check_order_for_joiner(self, timeout: float) -> None:
        """Apply a stricter limit, since an out-of-order row is encoded from future labels."""
        times = np.array([to_epoch_seconds(x[self._time_column or ""]) for x, _ in self._sample])
        # The minimum of three neighbours, so that one outlier does not make all later rows late.
        watermarks = np.maximum.accumulate(np.minimum.reduce([times[:-2], times[1:-1], times[2:]]))
        late_count = np.count_nonzero(times[2:] < watermarks - timeout / 16)
        if 10 * late_count > len(times) or (
            late_count and is_sorted_against_time([y for _, y in self._sample], times)
        ):
            raise InputError(
                "the rows are far from time order, so they would be encoded from later labels; "
                f"sort them by {format_value(self._time_column)}, or pass {_OVERRIDE_FLAG} if "
                "this is their order of arrival"
            )
