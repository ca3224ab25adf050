"""Runs a comparison with a progress bar, and prints the ranking."""

from collections.abc import Mapping

from streamenc import evaluation
from streamenc.cli.terminal import print_table, show_progress
from streamenc.core.types import Row
from streamenc.encoders.base import Encoder
from streamenc.evaluation import BASELINE, Delay, Result, Stream, Task


def rank(
    encoders: Mapping[str, Encoder],
    stream: Stream,
    task: Task,
    model: str = "linear",
    delay: Delay | None = None,
) -> list[Result]:
    with show_progress("Comparing", len(encoders) * len(stream)) as update:
        return evaluation.compare(encoders, stream, task, model, update, delay)


def tabulate_ranking(results: list[Result], task: Task) -> list[Row]:
    baseline_loss = next(result.loss for result in results if result.name == BASELINE)
    return [
        {"rank": position, "encoder": result.name, task.loss: result.loss}
        | result.measures
        | {
            "gain": 1 - result.loss / baseline_loss if baseline_loss else 0.0,
            "records/s": None if result.speed is None else round(result.speed),
        }
        for position, result in enumerate(results, 1)
    ]


def show_ranking(results: list[Result], task: Task) -> None:
    rows = [row | {"gain": f"{row['gain']:+6.1%}"} for row in tabulate_ranking(results, task)]
    print_table(list(rows[0]), [row.values() for row in rows])
