"""The HTML representation of an encoder in a notebook: short tables of its learned state."""

import heapq
import html
from collections.abc import Sequence
from typing import Protocol

from streamenc.core.names import FieldName
from streamenc.core.types import Row
from streamenc.encoders.spec import Spec

_MAX_PARTS, _MAX_FIELDS, _MAX_ROWS, _MAX_CHARACTERS = 8, 8, 20, 60
# Summarizing more categories would block a notebook for seconds.
_MAX_SUMMARY_CATEGORIES = 100_000


class _Inspectable(Protocol):
    @property
    def spec(self) -> Spec: ...

    def usage(self) -> list[Row]: ...

    def kinds(self) -> dict[FieldName, str]: ...

    def summary(self) -> list[Row]: ...


def render_html(parts: Sequence[_Inspectable]) -> str:
    """Render a section for each encoder. The size is bounded regardless of cardinality."""
    sections = [
        *map(_render_section, parts[:_MAX_PARTS]),
        _render_omitted_count(len(parts) - _MAX_PARTS, "encoders"),
    ]
    # The CSS classes stop MathJax from typesetting text between two dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(sections)}</div>'


def _render_section(encoder: _Inspectable) -> str:
    title, spec = f"<b>{_render_value(type(encoder).__name__)}</b>", encoder.spec
    if spec.is_stateless:
        return f"<p>{title} has {spec.slots:,} slots, and nothing to learn.</p>"
    if spec.is_new:
        return f"<p>{title} has learned nothing yet.</p>"
    usage, kinds = encoder.usage(), {str(name): kind for name, kind in encoder.kinds().items()}
    fields = [
        {"field": row["field"], "kind": kinds.get(row["field"])} | row for row in usage[:_MAX_ROWS]
    ]
    records = f" has learned {spec.records:,} records." if spec.records else ""
    omitted = _render_omitted_count(len(usage) - _MAX_ROWS, "fields")
    overview = f"<p>{title}{records}</p>{_render_table(fields)}{omitted}"
    if sum(row["categories"] for row in usage) > _MAX_SUMMARY_CATEGORIES:
        return f"{overview}<p><code>summary()</code> lists the categories.</p>"
    rows_by_field: dict[str, list[Row]] = {}
    for row in encoder.summary():
        if row["category"] or row.get("count") != 0:
            rows_by_field.setdefault(row.pop("field"), []).append(row)
    visible_fields = list(rows_by_field.items())[:_MAX_FIELDS]
    details = [
        _render_details(field, rows, is_open=len(rows_by_field) == 1)
        for field, rows in visible_fields
    ]
    return (
        overview
        + "".join(details)
        + _render_omitted_count(len(rows_by_field) - _MAX_FIELDS, "fields")
    )


def _render_details(field: str, rows: list[Row], is_open: bool) -> str:
    """Render one field: bins in their order, and categories by descending count."""
    if "low" in rows[0]:
        visible_rows = [row | {"low": None, "high": None} for row in rows[: 2 * _MAX_ROWS]]
    else:
        visible_rows = heapq.nlargest(_MAX_ROWS, rows, key=lambda row: row.get("count", 0))
    table = _render_table(
        [row | {"category": row["category"] or "(missing)"} for row in visible_rows]
    )
    omitted = _render_omitted_count(len(rows) - len(visible_rows), "rows")
    content = f"<summary>{_render_value(field)}</summary>{table}{omitted}"
    return f"<details{' open' * is_open}>{content}</details>"


def _render_table(rows: list[Row]) -> str:
    names = {name: 0 for row in rows for name, value in row.items() if value is not None}
    head = "".join(f"<th>{_render_value(name)}</th>" for name in names)
    lines = ["".join(f"<td>{_render_value(row.get(name))}</td>" for name in names) for row in rows]
    return f"<table>{''.join(f'<tr>{line}</tr>' for line in [head, *lines])}</table>"


def _render_omitted_count(count: int, noun: str) -> str:
    return f"<p>… and {count:,} more {noun}</p>" if count > 0 else ""


def _render_value(value: object) -> str:
    if isinstance(value, (int, float)):
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"
    text = "" if value is None else str(value)
    text = text if len(text) <= _MAX_CHARACTERS else f"{text[:_MAX_CHARACTERS]}…"
    return html.escape(
        "".join(
            character if character.isprintable() else ascii(character)[1:-1] for character in text
        )
    )
