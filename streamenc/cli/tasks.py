"""Infers the prediction task from a column of labels."""

from collections import Counter

from streamenc.core.errors import InputError
from streamenc.core.labels import normalize_label
from streamenc.core.types import Parameters, Value
from streamenc.evaluation import Kind, Task
from streamenc.io.errors import AmbiguousValueError, format_values
from streamenc.io.values.labels import LabelColumnParser
from streamenc.io.values.numbers import NumberParser

MAX_CLASSES = 100
_MAX_INTEGER_CLASSES = 10


def infer_task(
    labels: list[Value], number_parser: NumberParser, parameters: Parameters, kind: Kind | None
) -> tuple[Task, LabelColumnParser, str]:
    """Return the task, the parser for its labels, and its description."""
    positive, classes = parameters.get("positive"), parameters.get("classes")
    if positive is None and classes is None:
        parser = LabelColumnParser(number_parser)
        parser.infer_format(labels)
        value_counts = Counter(_parse_number_or_text(parser, label) for label in labels)
        del value_counts[None]
        kind = kind or _infer_kind(value_counts)
        if kind == "numeric":
            return Task(kind), parser, "numeric"
        if kind == "binary" and (value_counts.keys() <= {0, 1} or {0, 1} <= value_counts.keys()):
            return Task(kind), parser, "binary"
        text_counts = Counter(map(normalize_label, labels))
        del text_counts[""]
        if kind == "multiclass":
            classes = sorted(text_counts)
        elif len(text_counts) == 2:
            positive = text_counts.most_common()[-1][0]
        else:
            raise InputError(
                f"a binary task requires --positive; the labels are {format_values(text_counts)}"
            )
    if positive is not None and classes is None and kind in (None, "binary"):
        parser = LabelColumnParser(number_parser, positive)
        return Task("binary"), parser, f"binary, with the event {positive!r}"
    if positive is not None or classes is None or kind not in (None, "multiclass"):
        raise InputError("--positive is for a binary task, and --classes for a multiclass one")
    if len(classes) > MAX_CLASSES:
        raise InputError(f"the target has {len(classes):,} classes; the limit is {MAX_CLASSES}")
    parser = LabelColumnParser(number_parser, classes=classes)
    return Task("multiclass", len(classes)), parser, f"multi-class, with {len(classes)} classes"


def _parse_number_or_text(parser: LabelColumnParser, label: Value) -> Value:
    try:
        return parser.parse_value(label)
    except AmbiguousValueError:
        return 0.5  # any non-integer: the row is rejected later, with its line number
    except InputError:
        return normalize_label(label)


def _infer_kind(value_counts: Counter[Value]) -> Kind:
    numbers = [value for value in value_counts if not isinstance(value, str)]
    # A rare string among numbers is a bad row, not an additional class.
    is_numeric = sum(value_counts[number] for number in numbers) >= 0.9 * value_counts.total()
    if is_numeric and set(numbers) <= {0, 1}:
        return "binary"
    if is_numeric and (
        len(numbers) > _MAX_INTEGER_CLASSES or any(number % 1 for number in numbers)
    ):
        return "numeric"
    return "binary" if len(value_counts) == 2 else "multiclass"
