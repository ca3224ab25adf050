"""svmlight: `label index:value ...` on each line, with indices counted from 1."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_matrix

from streamenc.core.errors import InputError, format_value
from streamenc.core.types import Record
from streamenc.io.formats.base import (
    FeatureMatrix,
    InputStream,
    MatrixWriter,
    Source,
    parse_record_lines,
)
from streamenc.io.output import write_lines


def read_svmlight(stream: InputStream) -> Source:
    """Read records that have the field "label", and one field per index, named as in the file."""
    return Source(parse_record_lines(stream, _parse_line))


def _parse_line(line: str) -> Record | None:
    tokens = line.partition("#")[0].split()
    if not tokens:
        return None
    pairs = [token.split(":") for token in tokens[1:]]
    try:
        record = {"label": float(tokens[0])} | {index: float(value) for index, value in pairs}
    except ValueError:
        raise InputError(
            f"expected 'label index:value ...', but found {format_value(line.strip())}"
        ) from None
    if len(record) < len(tokens):
        raise InputError(f"an index is repeated in {format_value(line.strip())}")
    return record


class SvmlightWriter(MatrixWriter):
    def write_matrix(self, values: FeatureMatrix, indices: list[int], labels: list[float]) -> None:
        source = csr_matrix(values, dtype=float)
        columns = np.array(indices, np.int64)[source.indices]
        shape = len(labels), max(indices, default=0) + 1
        matrix = csr_matrix((source.data, columns, source.indptr), shape)
        matrix.eliminate_zeros()
        matrix.sort_indices()
        index_texts, value_texts, label_texts = (
            pa.array(numbers).cast(pa.string())
            for numbers in (matrix.indices + 1, matrix.data, labels)
        )
        entries = pc.binary_join_element_wise(index_texts, value_texts, ":")
        rows = pa.ListArray.from_arrays(matrix.indptr.astype(np.int32), entries)
        write_lines(
            self.file, pc.binary_join_element_wise(label_texts, pc.binary_join(rows, " "), " ")
        )
