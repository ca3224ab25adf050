"""JSON Lines: one object per line."""

import itertools
import json
import math
import re
from collections.abc import Iterable

from streamenc.core.errors import InputError, format_value
from streamenc.core.types import Record
from streamenc.io.formats.base import InputStream, RecordWriter, Source, parse_record_lines
from streamenc.io.json_text import format_json, parse_json_verbatim

MAX_NESTING = 32
# Matches up to the next bracket outside a string, and captures that bracket.
_NEXT_BRACKET = re.compile(r'(?:"(?:[^"\\]++|\\.)*+"?|[^"\[\]{}]++)*+([\[\]{}]?)')
_DEPTH_CHANGES = {"[": 1, "{": 1, "]": -1, "}": -1, "": 0}


def read_json_lines(stream: InputStream) -> Source:
    return Source(parse_record_lines(stream, _parse_line, parse_json_verbatim))


def _parse_line(line: str) -> Record:
    # Checked on the text, since the depth at which `json` raises depends on the C stack size.
    if line.count("{") + line.count("[") > MAX_NESTING and _measure_depth(line) > MAX_NESTING:
        raise InputError(f"the JSON is nested deeper than the limit of {MAX_NESTING}")
    try:
        record = json.loads(line.removesuffix("\n"))
    except json.JSONDecodeError as error:
        raise InputError(
            f"not JSON Lines (one object per line): {error.msg} (character {error.pos + 1})"
        ) from None
    if not isinstance(record, dict):
        raise InputError(f"expected one JSON object per line, but found {format_value(record)}")
    return record


def _measure_depth(line: str) -> int:
    return max(itertools.accumulate(map(_DEPTH_CHANGES.__getitem__, _NEXT_BRACKET.findall(line))))


class JsonLinesWriter(RecordWriter):
    """Writes NaN and the infinities as null, since JSON has neither."""

    def write_records(self, records: Iterable[Record]) -> None:
        lines = []
        for record in records:
            for name, value in record.items():
                if isinstance(value, float) and not math.isfinite(value):
                    record = record | {name: None}
            lines.append(f"{format_json(record)}\n")
        self.file.write("".join(lines).encode(errors="backslashreplace"))
