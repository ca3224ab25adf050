"""Encoded rows, as individual records and as a matrix."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
lazy from scipy.sparse import csr_matrix

from streamenc.core.errors import InputError, format_value
from streamenc.core.types import Record, Value
from streamenc.io.formats.base import FeatureMatrix

type FeatureName = str | int
type EncodedBatch = EncodedBlock | list[EncodedRow]


class EncodedRow(NamedTuple):
    """`row_index` is the row's index in its input batch."""

    features: Record
    passthrough: Record
    label: Value
    row_index: int


@dataclass
class EncodedBlock:
    """`values[row, column]`, with a column per name. `passthrough` is a list for JSON input."""

    names: list[FeatureName]
    values: FeatureMatrix
    passthrough: pa.Table | list[Record]
    labels: pa.ChunkedArray | list[Value] | None

    def __len__(self) -> int:
        return int(self.values.shape[0])


def build_block(
    rows: list[EncodedRow], passthrough: pa.Table | list[Record], is_sparse: bool
) -> EncodedBlock:
    """Stack `rows`. A feature that a row lacks is 0 if `is_sparse`, and otherwise NaN."""
    index_by_name: dict[FeatureName, int] = {}
    column_indices = [
        index_by_name.setdefault(name, len(index_by_name)) for row in rows for name in row.features
    ]
    row_indices = np.repeat(np.arange(len(rows)), [len(row.features) for row in rows])
    numbers = [value for row in rows for value in row.features.values()]
    shape = len(rows), len(index_by_name)
    if is_sparse:
        values = csr_matrix((numbers, (row_indices, column_indices)), shape, float)
    else:
        values = np.full(shape, np.nan)
        values[row_indices, column_indices] = numbers
    return EncodedBlock(list(index_by_name), values, passthrough, [row.label for row in rows])


def check_no_collision(features: Iterable[FeatureName], passthrough: Collection[str]) -> None:
    for name in features if passthrough else ():
        if str(name) in passthrough:
            raise InputError(f"the output {format_value(name)} has the name of an input column")
