"""The file formats. To add one, write a module in this package and add its entry to `FORMATS`.

The command imports this module for its help text, so the formats' modules are imported lazily.
"""

from collections.abc import Callable
from dataclasses import dataclass

from streamenc.io.compression import get_format_suffix
lazy from streamenc.io.formats.base import Reader, Writer
lazy from streamenc.io.formats.delimited import CsvWriter, TsvWriter, read_delimited
lazy from streamenc.io.formats.json_lines import JsonLinesWriter, read_json_lines
lazy from streamenc.io.formats.parquet import ParquetWriter, read_parquet
lazy from streamenc.io.formats.svmlight import SvmlightWriter, read_svmlight

# `dataclass` evaluates annotations, which would trigger the lazy imports. Aliases defer that.
type ReaderLoader = Callable[[], Reader]
type WriterLoader = Callable[[], type[Writer]]


@dataclass(frozen=True)
class FileFormat:
    """A registry entry.

    Attributes:
        name: The value of the command's `--format`.
        title: The name in help and error messages.
        suffixes: The lowercase file suffixes.
        load_reader: Imports and returns the reader function.
        load_writer: Imports and returns the writer class.
        magic: The first bytes of a binary format. Empty for a text format.
        text_pattern: A regular expression that identifies a text format by its start, if any.
    """

    name: str
    title: str
    suffixes: tuple[str, ...]
    load_reader: ReaderLoader
    load_writer: WriterLoader
    magic: bytes = b""
    text_pattern: str = ""


FORMATS = frozendict(
    (file_format.name, file_format)
    for file_format in (
        FileFormat("csv", "CSV", (".csv",), lambda: read_delimited, lambda: CsvWriter),
        FileFormat("tsv", "TSV", (".tsv",), lambda: read_delimited, lambda: TsvWriter),
        FileFormat(
            "jsonl",
            "JSON Lines",
            (".jsonl", ".ndjson", ".json"),
            lambda: read_json_lines,
            lambda: JsonLinesWriter,
            text_pattern=r'\s*(\[\s*)?\{\s*["}]',
        ),
        FileFormat(
            "parquet",
            "Parquet",
            (".parquet",),
            lambda: read_parquet,
            lambda: ParquetWriter,
            magic=b"PAR1\x15",
        ),
        FileFormat(
            "svmlight",
            "svmlight",
            (".svm", ".svmlight", ".libsvm"),
            lambda: read_svmlight,
            lambda: SvmlightWriter,
        ),
    )
)
DEFAULT_FORMAT = FORMATS["csv"]
LIVE_FORMAT = FORMATS["jsonl"]


def find_format(path: str) -> FileFormat | None:
    """Return the format that the suffix of `path` denotes, if any."""
    suffix = get_format_suffix(path)
    return next((entry for entry in FORMATS.values() if suffix in entry.suffixes), None)


def list_format_titles() -> str:
    *titles, last_title = (file_format.title for file_format in FORMATS.values())
    return f"{', '.join(titles)} or {last_title}"
