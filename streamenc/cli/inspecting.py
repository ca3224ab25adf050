"""`streamenc inspect`."""

import functools
import math
import operator
from pathlib import Path

import click

from streamenc.cli.charts import plot_woe
from streamenc.cli.outputs import check_distinct_files, open_output
from streamenc.cli.states import get_encoder_name, load_estimator
from streamenc.cli.terminal import format_count, print_table
from streamenc.core.categories import format_category
from streamenc.core.errors import InputError
from streamenc.core.formulas import Sigmoid
from streamenc.core.names import format_stem
from streamenc.core.types import Estimator, Row, Value
from streamenc.drift import psi
from streamenc.encoders.base import Encoder, find_encoders
from streamenc.io.json_text import format_json
from streamenc.joiner import LabelJoiner

_LOW_CARDINALITY = 25
_HEADINGS = {
    "woe": "WoE",
    "iv": "IV",
    "net_iv": "net IV",
    "psi": "PSI",
    "iv_share": "IV share",
    "max_error": "max error",
}


@click.command(short_help="Show a saved state: its parameters, size and categories.")
@click.argument("state", type=click.Path(exists=True))
@click.option("--json", "as_json", is_flag=True, help="Print the full report as JSON.")
@click.option(
    "--top",
    type=click.IntRange(0),
    default=20,
    show_default=True,
    help="The maximum number of categories per field in the table and chart; 0 for all that fit.",
)
@click.option("--plot", type=click.Path(dir_okay=False), help="Draw the WoE in this PNG or SVG.")
@click.option(
    "--against",
    metavar="OLD",
    type=click.Path(exists=True),
    help="Print each field's population stability index (PSI) against this older state.",
)
@click.option("--sql", "table", metavar="TABLE", help="Print only a SELECT that encodes TABLE.")
@click.option("--dialect", metavar="NAME", help="The SQL dialect: duckdb (default), sqlite, ...")
@click.option("--keep", multiple=True, metavar="COLUMN", help="Add this column to the SELECT.")
def inspect(
    state: str,
    as_json: bool,
    top: int,
    plot: str | None,
    against: str | None,
    table: str | None,
    dialect: str | None,
    keep: tuple[str, ...],
) -> None:
    """Show the parameters, size, fields and categories of STATE, a file or a Kafka directory."""
    for path in filter(None, [state, against]):
        check_distinct_files(path, {"--plot": plot})
    if table is None and (dialect or keep):
        raise click.UsageError("--dialect and --keep require --sql TABLE.")
    if table is not None and (as_json or plot or against):
        raise click.UsageError("--sql cannot be combined with --json, --plot or --against.")
    estimator = load_estimator(state)
    if table is not None:
        encoder = _unwrap_joiner(estimator)
        if not isinstance(encoder, Encoder):
            raise InputError(f"{state}: --sql requires an encoder or a union, and not a chain")
        _print_text(encoder.to_sql(table, dialect or "duckdb", keep))
        return
    files = Path(state).rglob("*") if Path(state).is_dir() else [Path(state)]
    report: Row = {"type": type(estimator).__name__}
    report["bytes"] = sum(file.stat().st_size for file in files if file.is_file())
    if isinstance(estimator, LabelJoiner):
        report["joiner"] = {
            "timeout": estimator.timeout,
            "waiting": len(estimator),
        } | estimator.counts
    encoders = list(find_encoders(_unwrap_joiner(estimator)))
    report["encoders"] = list(map(_describe_encoder, encoders))
    if against is not None:
        old_encoders = list(find_encoders(_unwrap_joiner(load_estimator(against))))
        if not old_encoders or not encoders:
            raise InputError("--against requires an encoder in both states")
        unions = [functools.reduce(operator.add, parts) for parts in (old_encoders, encoders)]
        report["psi"] = psi(*unions)
    if plot is not None:
        plot_woe(report["encoders"], top, plot)
    if as_json:
        _print_text(format_json(_replace_non_finite(report), indent=1))
    elif against is not None:
        ranked = sorted(report["psi"].items(), key=lambda item: -item[1])
        _print_rows([{"field": field, "psi": value} for field, value in ranked])
    else:
        _print_report(report, top)


def _unwrap_joiner(estimator: Estimator) -> Estimator:
    return estimator.encoder if isinstance(estimator, LabelJoiner) else estimator


def _print_text(text: str) -> None:
    with open_output("-") as file:
        file.write(f"{text}\n".encode(errors="backslashreplace"))


def _replace_non_finite(value: object) -> object:
    """Replace non-finite floats, such as a bin's open end, with None, since JSON has none."""
    if isinstance(value, dict):
        return {name: _replace_non_finite(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_replace_non_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _describe_encoder(encoder: Encoder) -> Row:
    kinds = {format_stem(name): kind for name, kind in encoder.kinds().items()}
    information = encoder.spec.information()
    fields = [
        {"field": row["field"], "kind": kinds.get(row["field"])}
        | row
        | information.get(row["field"], {})
        for row in encoder.usage()
    ]
    if any(information.values()):
        fields.sort(key=_get_sort_key)
    return {
        "encoder": get_encoder_name(encoder),
        "settings": _serialize_parameter(encoder.spec.settings),
        "fields": fields,
        "summary": encoder.summary(),
    }


def _get_sort_key(field: Row) -> tuple[float, int, float]:
    """Order by net IV. Among ties, high-cardinality fields such as ids come last."""
    cardinality = field["categories"] or 1
    iv_per_category = field.get("iv", 0) / cardinality
    return -field.get("net_iv", -1), max(cardinality, _LOW_CARDINALITY), -iv_per_category


def _serialize_parameter(value: Value) -> Value:
    if isinstance(value, dict):
        return {format_category(key): _serialize_parameter(item) for key, item in value.items()}
    return repr(value) if isinstance(value, Sigmoid) else value


def _select_top_rows(description: Row, max_categories: int) -> list[Row]:
    """Return each field's bins in order, then its most frequent observed categories (0 for all)."""
    ranks = {field["field"]: index for index, field in enumerate(description["fields"])}
    groups: dict[tuple[object, ...], list[Row]] = {}
    for row in sorted(description["summary"], key=lambda row: ranks.get(row["field"], len(ranks))):
        groups.setdefault((row["field"], row.get("class"), row.get("horizon")), []).append(row)
    selected = []
    for rows in groups.values():
        categories = [row for row in rows if "low" not in row and row.get("count", 1)]
        categories.sort(key=lambda row: -row.get("count", 0))
        selected += [row for row in rows if "low" in row] + categories[: max_categories or None]
    return [row | {"category": row["category"] or "(missing)"} for row in selected]


def _print_report(report: Row, max_categories: int) -> None:
    click.echo(f"{report['type']}, {format_count(report['bytes'], 'byte')}\n")
    if "joiner" in report:
        _print_rows([report["joiner"]])
    for description in report["encoders"]:
        parameters = [
            (name, format_json(value))
            for name, value in description["settings"].items()
            if value is not None
        ]
        print_table(["setting", "value"], [("encoder", description["encoder"]), *parameters])
        _print_rows(description["fields"])
        rows = _select_top_rows(description, max_categories)
        _print_rows(rows)
        if omitted_count := len(_select_top_rows(description, 0)) - len(rows):
            click.echo(f"{format_count(omitted_count, 'more row')}: --top 0 shows all.\n")


def _print_rows(rows: list[Row]) -> None:
    names = list(dict.fromkeys(name for row in rows for name in row))
    names = [name for name in names if name not in ("low", "high")]  # a bin's category has them
    if all("woe" in row and row.get("value") == row["woe"] for row in rows) and "value" in names:
        names.remove("value")
    cells = [[row.get(name) for name in names] for row in rows]
    if rows:
        print_table([_HEADINGS.get(name, name) for name in names], cells)
