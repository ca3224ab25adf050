"""Validation and parsing of constructor parameters."""

import datetime as dt
import numbers
from collections.abc import Iterable, Mapping, Sequence, Sized

import numpy as np

from streamenc.core.categories import format_category
from streamenc.core.errors import format_value
from streamenc.core.fields import MAX_FIELDS
from streamenc.core.names import FieldName, InputName, format_stem, validate_name
from streamenc.core.retention import ExponentialDecay, SlidingWindow
from streamenc.core.times import SECONDS_PER_UNIT, parse_duration
from streamenc.core.types import Value
from streamenc.operators.config import RetentionConfig, TypeConfig

type Fields = str | int | Iterable[FieldName] | None
type Duration = float | str | dt.timedelta
type Horizons = Duration | Sequence[Duration] | None
type Bins = int | Mapping[Value, int | Iterable[float]]

DEFAULT_BINS = 20
MAX_BINS = 1000
DEFAULT_MAX_CATEGORIES = 1_000_000
MAX_DECLARED = 2_000_000
MAX_HORIZONS = 32
_UNBOUNDED = 2**30


def copy_parameter(value: Value) -> Value:
    """Return a copy that does not alias the caller's containers. Array-likes become lists."""
    if isinstance(value, np.timedelta64):
        return value.astype("m8[us]").item()
    if isinstance(value, Mapping):
        return {key: copy_parameter(item) for key, item in value.items()}
    if isinstance(value, (set, frozenset)):
        return sorted(value, key=format_category)
    if isinstance(value, (str, bytes, tuple)) or callable(value) or not isinstance(value, Iterable):
        return value
    return [copy_parameter(item) if isinstance(item, np.timedelta64) else item for item in value]


def parse_field_names(fields: Value) -> list[FieldName] | None:
    """Return the validated names in `fields`, where a tuple in a list is a cross."""
    if fields is None:
        return None
    if isinstance(fields, (list, tuple)) and len(fields) > MAX_FIELDS:
        raise ValueError(f"fields must have at most {MAX_FIELDS:,} names, not {len(fields):,}")
    names: list[FieldName] = []
    for name in fields if isinstance(fields, (list, tuple)) else [fields]:
        if isinstance(name, tuple) and len(name) < 2:
            raise ValueError(f"a cross needs two fields or more, not {name!r}")
        names.append(
            tuple(map(validate_name, name)) if type(name) is tuple else validate_name(name)
        )
    if not names or len(set(map(format_stem, names))) != len(names):
        raise ValueError(
            f"fields must name at least one field, and each once: {format_value(fields)}"
        )
    return names


def check_declared_size(fields: Value, items: Sized, parameter: str) -> None:
    """Bound the number of fields times `len(items)`, since one list can apply to every field."""
    count = len(parse_field_names(fields) or [None]) * len(items)
    if count > MAX_DECLARED:
        raise ValueError(
            f"the number of fields times {parameter} is {count:,}; the limit is {MAX_DECLARED:,}"
        )


def validate_integer(name: str, value: Value, low: int, high: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise ValueError(
            f"{name} must be an integer from {low} to {high:,}, not {format_value(value)}"
        )
    return int(validate_number(name, value, low, high))


def validate_number(name: str, value: Value, low: float, high: float) -> float:
    is_real = isinstance(value, numbers.Real)
    if not (is_real and low <= value <= high):
        raise ValueError(
            f"{name} must be a number from {low:g} to {high:g}, not {format_value(value)}"
        )
    return float(value)


def validate_choice(name: str, value: Value, *choices: object) -> Value:
    if value not in choices:
        raise ValueError(
            f"{name} must be one of {', '.join(map(repr, choices))}, not {format_value(value)}"
        )
    return value


def parse_max_categories(max_categories: int | None) -> int:
    if max_categories is None:
        return _UNBOUNDED
    return min(validate_integer("max_categories", max_categories, 1, 2**63), _UNBOUNDED)


def validate_string(name: str, value: object) -> str | None:
    if not isinstance(value, str | None):
        raise ValueError(f"{name} must be a string, not {format_value(value)}")
    return value


def validate_duration(name: str, value: Value, minimum: float = 1e-3) -> float:
    """Return a timedelta, a number of seconds or text such as "7d" in seconds."""
    if isinstance(seconds := parse_duration(value), str):
        raise ValueError(
            f"{name} must be a number or a duration such as '12h', not {format_value(value)}"
        )
    return validate_number(name, seconds, minimum, 1e18)


def parse_horizons(name: str, value: Horizons, time: Value) -> dict[str, float]:
    """Return each horizon's length, in records or seconds, by its output name suffix."""
    horizons = list(value) if isinstance(value, (list, tuple)) else [] if value is None else [value]
    lengths = [validate_duration(name, horizon) for horizon in horizons]
    if time is None and any(isinstance(horizon, (str, dt.timedelta)) for horizon in horizons):
        raise ValueError(f"a {name} that is a duration needs time=, the field of event times")
    if not isinstance(value, (list, tuple)):
        return dict(zip([""], lengths, strict=False))
    if not 0 < len(set(lengths)) == len(lengths) <= MAX_HORIZONS:
        raise ValueError(
            f"{name} must list 1 to {MAX_HORIZONS} lengths, each once: {format_value(value)}"
        )
    return {
        f"_{_format_horizon(horizon)}": length
        for horizon, length in zip(horizons, lengths, strict=True)
    }


def _format_horizon(horizon: Value) -> str:
    if not isinstance(horizon, dt.timedelta):
        return format_category(horizon).replace(" ", "")
    seconds = horizon.total_seconds()
    unit = next((unit for unit in "dhm" if not seconds % SECONDS_PER_UNIT[unit]), "s")
    return format_category(seconds / SECONDS_PER_UNIT[unit]) + unit


def make_retention_config(
    max_categories: int | None, half_life: Horizons, window: Horizons, time: Value
) -> RetentionConfig:
    category_limit = parse_max_categories(max_categories)
    time = None if time is None else validate_name(time)
    if half_life is not None and window is not None:
        raise ValueError(
            "half_life= and window= are mutually exclusive; use a union of two encoders"
        )
    if window is not None:
        return RetentionConfig(
            category_limit, SlidingWindow, parse_horizons("window", window, time), time
        )
    if half_life is not None:
        return RetentionConfig(
            category_limit, ExponentialDecay, parse_horizons("half_life", half_life, time), time
        )
    return RetentionConfig(category_limit, time=time)


def parse_input_names(parameter: str, value: Value) -> list[InputName]:
    """Return the field names in `value`, which may be empty and must contain no cross."""
    names = (
        parse_field_names(None if isinstance(value, (list, tuple)) and not value else value) or []
    )
    input_names = [name for name in names if not isinstance(name, tuple)]
    if len(input_names) < len(names):
        raise ValueError(f"{parameter} must name single fields, not crosses: {format_value(value)}")
    return input_names


def make_type_config(
    input_names: Iterable[InputName], numeric: Value, categorical: Value, bins: Bins
) -> TypeConfig:
    bin_items = bins.items() if isinstance(bins, Mapping) else ()
    bins_by_field = {
        validate_name(name): _parse_field_bins(name, field_bins) for name, field_bins in bin_items
    }
    numeric_names = parse_input_names("numeric", numeric)
    categorical_names = parse_input_names("categorical", categorical)
    rules = dict.fromkeys(input_names, "named") | dict.fromkeys(
        [*numeric_names, *bins_by_field], "quantity"
    )
    for name in categorical_names:
        if rules.get(name) == "quantity":
            raise ValueError(f"field {name!r} is declared as two kinds")
    max_bins = (
        DEFAULT_BINS if isinstance(bins, Mapping) else validate_integer("bins", bins, 2, MAX_BINS)
    )
    return TypeConfig(rules | dict.fromkeys(categorical_names, "category"), max_bins, bins_by_field)


def _parse_field_bins(name: Value, value: Value) -> int | list[float]:
    if not isinstance(value, (list, tuple)):
        return validate_integer(
            f"the bins of {name!r}, unless a list of edges,", value, 2, MAX_BINS
        )
    edges = [
        validate_number(f"an edge in the bins of {name!r}", edge, -1e74, 1e74) for edge in value
    ]
    if not 0 < len(edges) < MAX_BINS or edges != sorted(set(edges)):
        raise ValueError(
            f"the bins of {name!r} need 1 to {MAX_BINS - 1} increasing edges: {format_value(value)}"
        )
    return edges
