"""`streamenc compare`."""

import click

from streamenc.cli.charts import check_plot_path, plot_learning_curves
from streamenc.cli.delay_flags import DelayFlags, add_delay_flags
from streamenc.cli.encoder_flags import EncoderFlags, add_parameter_flags, get_signature
from streamenc.cli.input_flags import FILE_HELP, InputFlags, add_input_flags
from streamenc.cli.outputs import check_distinct_files
from streamenc.cli.roles import get_comparison_roles, infers_unnamed_types
from streamenc.cli.terminal import escape_controls, format_count, format_flag
from streamenc.core.types import Parameters
from streamenc.encoders.base import Encoder
from streamenc.encoders.catalog import ENCODERS
from streamenc.io.json_text import format_json
lazy from streamenc.cli.ranking import rank, show_ranking, tabulate_ranking
lazy from streamenc.cli.sample import read_sample
lazy from streamenc.evaluation import Kind

# A tree cannot split on a feature whose only value is 1, so it gets no sparse encoder.
_DENSE_ENCODERS = ["label", "binary", "count", "frequency", "target", "woe", "table"]
_DEFAULT_ENCODERS = {"linear": ["onehot", "hashing", *_DENSE_ENCODERS], "tree": _DENSE_ENCODERS}
_CLASSIFICATION_ENCODERS = ("woe", "ratio")


@click.command(short_help="Rank the encoders on a file.", epilog=FILE_HELP)
@click.option("-t", "--target", required=True, metavar="COLUMN", help="The column of labels.")
@click.option(
    "-e",
    "--encoder",
    "--encoders",
    "encoder_lists",
    multiple=True,
    metavar="A,B",
    help=f"Any of {', '.join(ENCODERS)}. Default: the common ones.",
)
@click.option(
    "--task",
    "kind",
    type=click.Choice(["binary", "multiclass", "numeric"]),
    help="Default: inferred from the labels.",
)
@click.option(
    "--rows",
    "max_rows",
    type=click.IntRange(0),
    default=100_000,
    show_default=True,
    help="The maximum number of rows; 0 for all.",
)
@click.option("--shuffle", is_flag=True, help="Sample them from the entire file, in random order.")
@click.option("--json", "as_json", is_flag=True, help="Print the ranking as JSON.")
@click.option("--plot", type=click.Path(dir_okay=False), help="Draw the curves in this PNG or SVG.")
@add_delay_flags
@add_parameter_flags
@add_input_flags
def compare(
    input_flags: InputFlags,
    delay_flags: DelayFlags,
    parameters: Parameters,
    target: str,
    encoder_lists: tuple[str, ...],
    kind: Kind | None,
    max_rows: int,
    shuffle: bool,
    as_json: bool,
    plot: str | None,
) -> None:
    """Rank the encoders on FILE by prequential evaluation.

    Each encoder feeds a model, which predicts every row and then learns it.
    A parameter applies to those encoders that accept it.
    """
    check_distinct_files(input_flags.path, {"--plot": plot, "--rejects": input_flags.rejects_path})
    model = parameters.pop("model", "linear")
    if model not in _DEFAULT_ENCODERS:
        raise click.BadParameter(f"{model!r} is not linear or tree.", param_hint="--model")
    delay_flags.check_has_timeout()
    command_parameters = {"positive", "classes", "fields"}
    if delay_flags.timeout is not None:
        if "time" not in parameters:
            raise click.UsageError("Late labels require --time.")
        command_parameters.add("time")
    names = [name.strip() for text in encoder_lists for name in text.split(",")]
    names = names or _DEFAULT_ENCODERS[model]
    _check_encoder_names(names, parameters.keys() - command_parameters)
    if plot is not None:
        check_plot_path(plot)
    has_cross = any(isinstance(field, tuple) for field in parameters.get("fields", ()))
    if has_cross and not encoder_lists:
        names = [name for name in names if name != "table"]  # it selects its own crosses
    # The encoders receive labels that are already numbers.
    encoder_parameters = {
        key: parameters[key] for key in parameters.keys() - {"positive", "classes"}
    }
    roles = get_comparison_roles(names, encoder_parameters, target, delay_flags.label_time)
    sample = read_sample(
        input_flags, delay_flags, roles, parameters, kind, max_rows or None, shuffle
    )
    task = sample.task
    if task.kind == "numeric" and not encoder_lists:
        names = [name for name in names if name not in _CLASSIFICATION_ENCODERS]
    defaults: Parameters = {"fields": sample.fields, "model": model}
    if task.kind == "multiclass":
        defaults["classes"] = list(range(task.classes))
    encoders = {name: _build_encoder(name, encoder_parameters, defaults) for name in names}
    if delay_flags.eager and not encoder_lists:
        encoders = {name: encoder for name, encoder in encoders.items() if _supports_eager(encoder)}
    results = rank(encoders, sample.stream, task, model, sample.delay)
    if as_json:
        click.echo(format_json(tabulate_ranking(results, task), indent=1))
    else:
        sizes = format_count(len(sample.stream), "row"), format_count(len(sample.fields), "field")
        click.echo(
            escape_controls(f"{', '.join(sizes)}, {model} model; {sample.description}") + "\n"
        )
        show_ranking(results, task)
    if plot is not None:
        plot_learning_curves(results, task.loss, plot)


def _check_encoder_names(names: list[str], parameter_names: set[str]) -> None:
    """Check that each encoder exists, and that some encoder accepts each parameter."""
    for name in names:
        if name not in ENCODERS:
            raise click.UsageError(f"{name!r} is not an encoder: {', '.join(ENCODERS)}.")
    for parameter_name in parameter_names:
        if not any(parameter_name in get_signature(name) for name in names):
            raise click.UsageError(f"None of {', '.join(names)} has {format_flag(parameter_name)}.")


def _supports_eager(encoder: Encoder) -> bool:
    return not (encoder.spec.needs_labels and encoder.spec.fades_by_records)


def _build_encoder(name: str, parameters: Parameters, defaults: Parameters) -> Encoder:
    if infers_unnamed_types(get_signature(name)) and "on" not in parameters:
        defaults = defaults | {"fields": None}
    flags = EncoderFlags(name, None, parameters).drop_unsupported(set(parameters))
    return flags.build_encoder(**defaults)
