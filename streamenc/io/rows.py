"""A batch of input rows, in any file format."""

from collections.abc import Callable
from dataclasses import dataclass, field

import pyarrow as pa

from streamenc.core.errors import InputError
from streamenc.core.types import Record, Value
from streamenc.io.arrow_values import table_to_records


@dataclass(frozen=True, order=True)
class BadRow:
    """A rejected row. Instances sort by line number."""

    line_number: int
    text: str = field(compare=False)
    error: InputError = field(compare=False)


@dataclass
class RowBatch:
    """Consecutive rows of a file.

    Attributes:
        data: An Arrow table or, for a format with no schema, a list of records.
        get_origin: Maps an index in `data` to the row's line number (in Parquet, its row number),
            counted from 1, and its source text.
        bad_rows: The rows that failed to parse, and those passed to `reject_row`.
        parse_verbatim: Parses a row's source text again, preserving the digits of its numbers.
            None if `data` already preserves them.
    """

    data: pa.Table | list[Record]
    get_origin: Callable[[int], tuple[int, str]]
    bad_rows: list[BadRow] = field(default_factory=list)
    parse_verbatim: Callable[[str], Record] | None = None

    def __len__(self) -> int:
        return len(self.data)

    def to_records(self) -> list[Record]:
        return self.data if isinstance(self.data, list) else table_to_records(self.data)

    def get_column(self, name: str) -> pa.ChunkedArray | list[Value]:
        if isinstance(self.data, list):
            return [record.get(name) for record in self.data]
        return self.data[name]

    def select_verbatim(self, row_index: int, record: Record, names: list[str]) -> Record:
        """Return the fields `names` of a row's `record`, with numbers as in the source text."""
        selected = {name: record[name] for name in names}
        if self.parse_verbatim and not {float, list, dict}.isdisjoint(map(type, selected.values())):
            record = self.parse_verbatim(self.get_origin(row_index)[1])
            return {name: record[name] for name in names}
        return selected

    def reject_row(self, row_index: int, error: InputError) -> None:
        self.bad_rows.append(BadRow(*self.get_origin(row_index), error))
