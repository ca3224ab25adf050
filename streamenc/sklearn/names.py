"""Output names of the adapter."""

import re
from weakref import WeakKeyDictionary

from streamenc.core.names import OutputNaming, format_stem
from streamenc.core.types import Value
from streamenc.sklearn.parameters import Adaptable, clone_with_parameters, get_parameters

# Computing safe names copies the state, and `set_output` requests them at every `transform`.
_SAFE_NAME_CACHE: WeakKeyDictionary[Adaptable, tuple[list[Value], list[Value]]] = (
    WeakKeyDictionary()
)


def get_safe_feature_names(encoder: Adaptable) -> list[Value]:
    """Return what `feature_names()` would return with `safe_names=True`."""
    names = encoder.feature_names()
    joined = " ".join([name for name in names if isinstance(name, str)])
    if OutputNaming(is_safe=True).escape_text(joined) == joined:
        return names
    if encoder not in _SAFE_NAME_CACHE or _SAFE_NAME_CACHE[encoder][0] != names:
        changes = {path: True for path in get_parameters(encoder) if path.endswith("safe_names")}
        _SAFE_NAME_CACHE[encoder] = (
            names,
            clone_with_parameters(encoder, changes, True).feature_names(),
        )
    return _SAFE_NAME_CACHE[encoder][1]


def rename_fields(
    encoder: Adaptable, names: list[str], columns: dict[Value, Value], naming: OutputNaming
) -> list[str]:
    """Return the output `names`, with each placeholder field name replaced as `columns` maps it."""
    stems = {
        naming.escape_text(format_stem(old)): naming.escape_text(format_stem(new))
        for old, new in columns.items()
    }
    prefixes = [
        naming.escape_text(part.spec.settings.get("prefix") or "") for part in encoder.parts
    ]
    prefix, stem = ("|".join(map(re.escape, texts)) for texts in (prefixes, stems))
    pattern = re.compile(rf"^({prefix})((?:{stem})(?:\*(?:{stem}))*)(?=[:=_])")

    def replace_stems(match: re.Match[str]) -> str:
        return match[1] + re.sub(r"(?:\\.|[^*])+", lambda field: stems[field[0]], match[2])

    return [pattern.sub(replace_stems, name) for name in names]
