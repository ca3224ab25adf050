"""Charts of learning curves and of weight of evidence."""

import contextlib
import importlib
import math
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np
lazy from matplotlib import style
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from streamenc.cli.terminal import escape_controls, print_notice, truncate_text
from streamenc.core.extras import require_extra
from streamenc.core.types import Row
from streamenc.state.files import replace_atomically
lazy from streamenc.evaluation import Result

_SUFFIXES = (".png", ".svg", ".pdf")
# Dollar signs in a category must not be parsed as mathtext.
_STYLE = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}
_CURVE_POINT_COUNT = 500
_MAX_PANELS = 12
_MAX_BARS = 22
_MAX_GRID_COLUMNS = 3


def check_plot_path(path: str) -> None:
    """Check that `path` has a supported suffix, and that matplotlib is installed."""
    if Path(path).suffix.lower() not in _SUFFIXES:
        raise click.UsageError(f"--plot must end in one of {', '.join(_SUFFIXES)}, got {path!r}.")
    with require_extra("plot"):
        importlib.import_module("matplotlib")


@contextlib.contextmanager
def _open_figure(path: str, height: float) -> Iterator[Figure]:
    """Yield a figure, and save it to `path` on success."""
    check_plot_path(path)
    with style.context(_STYLE), replace_atomically(path) as temporary_path:
        figure = Figure((9, height), dpi=110, layout="constrained")
        yield figure
        figure.savefig(temporary_path, format=Path(path).suffix[1:].lower())


def plot_learning_curves(results: list[Result], loss_name: str, path: str) -> None:
    """Plot the cumulative losses, without the first 5% of rows, whose noise would set the scale."""
    row_count = len(results[0].curve)
    indices = np.unique(np.linspace(row_count // 20, row_count - 1, _CURVE_POINT_COUNT).astype(int))
    with _open_figure(path, 5) as figure:
        axes = figure.subplots()
        for index, result in enumerate(results):
            # Styles alternate because one-hot and hashing often overlap.
            color, linestyle = None, ":" if index % 2 else "-"
            if result.speed is None:  # the baseline
                color, linestyle = "black", "--"
            axes.plot(
                indices + 1,
                result.curve[indices],
                label=result.name,
                color=color,
                linestyle=linestyle,
            )
        axes.set(
            title="Learning curves", xlabel="rows", ylabel=f"{loss_name} so far (lower is better)"
        )
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.grid(alpha=0.3)
        figure.legend(loc="outside right center", title="best first", frameon=False)


def plot_woe(descriptions: list[Row], max_categories: int, path: str) -> None:
    """Plot a panel of bars for each field or class, by descending net IV, on one page.

    `descriptions` is the list "encoders" in the report of `inspect`.
    """
    rows_by_title: dict[str, list[Row]] = {}
    iv_by_title = {}
    for description in descriptions:
        iv_by_field = {field["field"]: field.get("net_iv", 0.0) for field in description["fields"]}
        ranks = {field: index for index, field in enumerate(iv_by_field)}
        groups: dict[str, list[Row]] = {}
        for row in sorted(description["summary"], key=lambda row: ranks[row["field"]]):
            if "woe" in row and row["count"]:
                title = ", ".join(
                    str(row[key]) for key in ("field", "class", "horizon") if key in row
                )
                groups.setdefault(title, []).append(row)
                iv_by_title[title] = iv_by_field[row["field"]]
        rows_by_title |= groups
    if not rows_by_title:
        raise click.ClickException("--plot requires a state that has learned events, as woe does.")
    titles = sorted(rows_by_title, key=lambda title: -iv_by_title[title])[:_MAX_PANELS]
    if len(titles) < len(rows_by_title):
        print_notice(
            f"The chart has the {len(titles)} most informative of {len(rows_by_title):,} fields."
        )
    max_bars = min(max_categories or _MAX_BARS, _MAX_BARS)
    panels = [_select_bars(rows_by_title[title], max_bars) for title in titles]
    column_count = min(_MAX_GRID_COLUMNS, math.ceil(len(panels) / 2))
    heights = [
        min(max(map(len, panels[start : start + column_count])), _MAX_BARS) + 3
        for start in range(0, len(panels), column_count)
    ]
    with _open_figure(path, min(0.2 * sum(heights) + 0.8, 12)) as figure:
        grid = figure.subplots(
            len(heights), column_count, height_ratios=heights, sharex=True, squeeze=False
        ).ravel()
        for axes, title, bars in zip(grid, titles, panels, strict=False):
            heading = (
                f"{escape_controls(truncate_text(title, 24))}: net IV {iv_by_title[title]:.2f}"
            )
            _draw_bars(axes, heading, bars, column_count)
        for axes in grid[len(panels) :]:
            axes.set_axis_off()
        figure.supxlabel(
            "weight of evidence (above 0: the event is more likely), with counts in brackets",
            size="medium",
        )


def _select_bars(rows: list[Row], max_bars: int) -> list[Row]:
    """Return the bins in order, the categories of highest WoE or IV, and the others pooled."""
    bins = [row | {"category": _format_bin(row)} for row in rows if "low" in row]
    categories = sorted([row for row in rows if "low" not in row], key=lambda row: -row["woe"])
    max_categories = max(max_bars - len(bins), min(max_bars, 2))
    if len(categories) <= max_categories + 1:
        return bins + categories
    top_woe_count = (max_categories + 1) // 2
    top_iv_count = max_categories - top_woe_count
    by_iv = sorted(categories[top_woe_count:], key=lambda row: -row["iv"])
    top_iv, pooled = by_iv[:top_iv_count], by_iv[top_iv_count:]
    pooled_row = {
        "category": f"{len(pooled):,} others",
        "count": sum(row["count"] for row in pooled),
        "woe": _compute_log_odds(pooled) - _compute_log_odds(rows),
    }
    top_iv.sort(key=lambda row: -row["woe"])
    return [*bins, *categories[:top_woe_count], *top_iv, pooled_row]


def _format_bin(row: Row) -> str:
    """Format a bin with the fewest significant digits, from four, that distinguish its edges."""
    for precision in range(4, 18):
        low, high = (f"{float(f'{row[key]:.{precision}g}'):,.16g}" for key in ("low", "high"))
        if low != high:
            break
    if math.isinf(row["high"]):
        return "any number" if math.isinf(row["low"]) else f"≥ {low}"
    return f"< {high}" if math.isinf(row["low"]) else f"{low} to {high}"


def _compute_log_odds(rows: list[Row]) -> float:
    event_count, count = (sum(row[key] for row in rows) for key in ("events", "count"))
    return math.log((event_count + 0.5) / (count - event_count + 0.5))


def _draw_bars(axes: Axes, title: str, rows: list[Row], column_count: int) -> None:
    values = [row["woe"] for row in rows]
    tick_labels = [
        f"{escape_controls(truncate_text(row['category'] or '(missing)', 66 // column_count))} "
        f"({row['count']:,.0f})"
        for row in rows
    ]
    colors = ["tab:orange" if value > 0 else "tab:blue" for value in values]
    axes.barh(range(len(rows)), values, color=colors)
    step = math.ceil(len(rows) / (_MAX_BARS + 3))
    axes.set_yticks(range(0, len(rows), step), tick_labels[::step])
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_title(title, loc="right", weight="bold", size="small")
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.tick_params(labelbottom=True, labelsize="x-small" if column_count > 2 else "small")
