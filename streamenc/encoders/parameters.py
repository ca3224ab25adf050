"""Declares each encoder parameter once, for the docstrings and the command-line flags."""

import inspect
import textwrap
from dataclasses import dataclass

from streamenc.operators.aggregates import format_statistic_names


@dataclass(frozen=True)
class Parameter:
    """A constructor parameter.

    Attributes:
        value_type: The type of its value, which selects the parser of its command-line flag.
        description: Its help text.
        defines_state: Whether changing it invalidates the learned state.
    """

    value_type: str
    description: str
    defines_state: bool = False


PARAMETERS = {
    "fields": Parameter("fields", "The fields to encode, and crosses of fields. By default, all."),
    "positive": Parameter(
        "text", "The label of the positive class (the event). Any other is a non-event.", True
    ),
    "classes": Parameter("names", "Every label, for one output per class.", True),
    "smoothing": Parameter(
        "smoothing", "The weight of the prior, in records; or auto, or a sigmoid."
    ),
    "prior": Parameter("number", "A fixed prior to smooth towards, instead of the running mean."),
    "parents": Parameter("parents", "For a field, a coarser field whose estimate is its prior."),
    "center": Parameter(
        "boolean", "Subtract the log-odds of the base rate; otherwise plain log-odds."
    ),
    "on": Parameter("text", "The field to aggregate for each category.", True),
    "stats": Parameter("names", f"Any of {format_statistic_names()}.", True),
    "half_life": Parameter(
        "horizons",
        "The half-life of exponential decay: a number of records or, with a time field, a duration "
        "such as 90s, 30m, 12h, 7d or 2w. Several produce one output each.",
        True,
    ),
    "window": Parameter(
        "horizons", "The length of a sliding window, in the same format as a half-life.", True
    ),
    "time": Parameter("text", "The field of event times, which is not encoded.", True),
    "max_categories": Parameter("limit", "The maximum number of categories stored per field."),
    "unknown": Parameter("text", "The handling of an unseen category: default, nan or error."),
    "categories": Parameter("categories", "The levels in order, for each field or for all."),
    "drop_first": Parameter("boolean", "Omit each field's first level."),
    "zeros": Parameter("boolean", "Output a 0 for each other level, in records too."),
    "base": Parameter("integer", "The radix of the digits."),
    "bits": Parameter("integer", "Hash into 2**bits slots."),
    "seed": Parameter("integer", "The seed of the hash function."),
    "signed": Parameter("boolean", "Add the sign of the hash instead of 1."),
    "binary": Parameter("boolean", "Output 1 if any token hashes to a slot; otherwise the count."),
    "idf": Parameter("boolean", "Weight each slot by its inverse document frequency so far.", True),
    "norm": Parameter("text", "l2 scales each text to unit length."),
    "ngram_range": Parameter(
        "ngram_range", "The minimum and maximum length of word n-grams; or none."
    ),
    "char_ngram_range": Parameter("ngram_range", "The same for character n-grams."),
    "shapes": Parameter(
        "boolean", "Hash word shapes (case, digits, punctuation) instead of words."
    ),
    "tokenizer": Parameter("callable", "A function from a text to its tokens."),
    "numeric": Parameter("names", "Fields to treat as numeric, regardless of their values.", True),
    "categorical": Parameter(
        "names", "Fields to treat as categorical, regardless of their values.", True
    ),
    "bins": Parameter(
        "bins",
        "The maximum number of bins of a numeric field; or, per field, a maximum or the edges.",
        True,
    ),
    "monotonic": Parameter(
        "boolean", "Pool adjacent bins until a numeric field's output is monotonic."
    ),
    "dates": Parameter(
        "dates", "The fields that are dates, optionally with strptime formats.", True
    ),
    "texts": Parameter("names", "The fields that are free text.", True),
    "model": Parameter("text", "The downstream model: linear, the default, or tree.", True),
    "prefix": Parameter("text", "A prefix for each output name."),
    "safe_names": Parameter(
        "boolean", "Escape output names so that LightGBM and XGBoost accept them."
    ),
    "keep_rest": Parameter("boolean", "Pass through the fields that are not encoded."),
}

# Examples for the value types whose Python syntax differs from their command-line syntax.
_PYTHON_EXAMPLES = {
    "fields": 'Such as `"shop"`, or with a cross `["shop", ("city", "device")]`.',
    "smoothing": 'Such as `10`, `"auto"` or `Sigmoid(10, 20)`.',
    "parents": 'Such as `{"city": "country"}`.',
    "horizons": 'Such as `1000`, `"7d"`, a `timedelta` or `["1h", "7d"]`.',
    "limit": "None means unbounded.",
    "categories": 'Such as `{"size": ["S", "M", "L"]}` or `["S", "M", "L"]`.',
    "ngram_range": "Such as `(1, 2)` or None.",
    "bins": 'Such as `10` or `{"age": [25, 40, 65]}`.',
    "dates": 'Such as `["opened"]` or `{"opened": "%d/%m/%Y"}`.',
}


def build_docstring(encoder_type: type[object]) -> str | None:
    """Return the docstring of an encoder class, with its parameters inserted before the example."""
    if encoder_type.__doc__ is None or not inspect.isfunction(encoder_type.__init__):
        return encoder_type.__doc__
    lines = []
    for name in inspect.signature(encoder_type).parameters:
        if name == "field":
            lines.append('    field: The name of the field of text, or a list. By default, "text".')
        elif parameter := PARAMETERS.get(name):
            text = (
                f"{name}: {parameter.description} {_PYTHON_EXAMPLES.get(parameter.value_type, '')}"
            )
            lines.append(textwrap.fill(text, 92, initial_indent=" " * 4, subsequent_indent=" " * 8))
    prose, prompt, example = inspect.cleandoc(encoder_type.__doc__).partition(">>>")
    sections = [prose.strip(), "\n".join(["Args:", *lines])]
    sections.append("Raises:\n    ValueError: A parameter is invalid. The message names it.")
    sections += ["Examples:\n" + textwrap.indent(prompt + example, " " * 4)] if example else []
    return "\n\n".join(sections)
