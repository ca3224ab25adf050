"""Validation and case-insensitive matching of a file's column names."""

import difflib
import unicodedata
from collections.abc import Callable, Collection, Iterable

from streamenc.core.errors import InputError, format_value
from streamenc.io.errors import format_values

MAX_COLUMNS = 16_384


def make_unique_names(names: list[str]) -> tuple[list[str], dict[str, str]]:
    """Add a suffix to each repeated name. Also return the original of each changed name.

    >>> make_unique_names(["note", "note", "id"])
    (['note', 'note.1', 'id'], {'note.1': 'note'})
    """
    all_names, unique_names, original_names = set(names), [], {}
    last_suffixes: dict[str, int] = {}
    for name in names:
        unique_name = name
        if name in last_suffixes:
            while unique_name in all_names:
                last_suffixes[name] += 1
                unique_name = f"{name}.{last_suffixes[name]}"
            original_names[unique_name] = name
        last_suffixes.setdefault(name, 0)
        unique_names.append(unique_name)
    return unique_names, original_names


def check_not_repeated(original_names: dict[str, str], is_used: Callable[[str], bool]) -> None:
    """Raise `InputError` if a used name is repeated, according to `make_unique_names`."""
    for name in filter(is_used, original_names.values()):
        count = 1 + list(original_names.values()).count(name)
        raise InputError(f"{count} columns are named {format_value(name)}; rename all but one")


def match_expected_names(names: list[str], expected: Collection[str]) -> list[str]:
    """Return `names`, with each unique case-insensitive match replaced by its `expected` name."""
    replacements = {}
    for expected_name in expected:
        # A saved encoder may also have integer field names.
        if isinstance(expected_name, str) and expected_name not in names:
            matches = [name for name in names if _fold_case(name) == _fold_case(expected_name)]
            if len(matches) == 1 and matches[0] not in expected:
                replacements[matches[0]] = expected_name
    return [replacements.get(name, name) for name in names]


def _fold_case(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def require_columns(required: Iterable[str], names: Collection[str]) -> None:
    """Raise `InputError` if a `required` column is not in `names`, suggesting close matches."""
    for required_name in required:
        if required_name not in names:
            by_folded = {name.casefold(): name for name in names}
            matches = difflib.get_close_matches(str(required_name).casefold(), by_folded)
            suggestion = " or ".join(format_value(by_folded[match]) for match in matches)
            hint = (
                f"did you mean {suggestion}?"
                if suggestion
                else f"the columns are {format_values(names)}"
            )
            raise InputError(f"there is no column {format_value(required_name)}; {hint}")
