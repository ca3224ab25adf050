"""Timing of streamenc against its peers in one process, and the table of ratios."""

import argparse
import gc
import time
from dataclasses import dataclass
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table


@dataclass
class Result:
    workload: str
    peer: str
    streamenc_value: float
    peer_value: float
    unit: str

    @property
    def ratio(self):
        return self.peer_value / self.streamenc_value


def measure_seconds(setup):
    """Time one call of the function that `setup` returns. `setup` itself is not timed."""
    run = setup()
    gc.collect()
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def compare_timings(workload, streamenc_setup, peer_setups, item_count=None, round_count=3):
    """Run the setups alternately, and compare streamenc's best time with the fastest peer's.

    With `item_count`, the result is in microseconds per item.
    """
    times = {name: [] for name in [None, *peer_setups]}
    for _ in range(round_count):
        for name, setup in {None: streamenc_setup, **peer_setups}.items():
            times[name].append(measure_seconds(setup))
    scale, unit = (1e6 / item_count, "µs") if item_count else (1e3, "ms")
    fastest = min(peer_setups, key=lambda name: min(times[name]))
    return Result(workload, fastest, min(times[None]) * scale, min(times[fastest]) * scale, unit)


def print_report(results):
    table = Table("Work", "Against", box=box.MARKDOWN)
    for heading in "streamenc", "Other", "Ratio":
        table.add_column(heading, justify="right")
    for result in results:
        cells = [
            f"{format_number(value)} {result.unit}"
            for value in (result.streamenc_value, result.peer_value)
        ]
        table.add_row(result.workload, result.peer, *cells, f"{format_number(result.ratio)}x")
    Console(width=160, markup=False).print(table)


def format_number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.{1 if value >= 3 else 2}f}"


def run_suite(suite):
    """Print the docstring of `suite`, then the results that `suite(data_directory)` yields."""
    parser = argparse.ArgumentParser(description=suite.__doc__)
    parser.add_argument(
        "data_directory", type=Path, nargs="?", help="the directory of real data sets"
    )
    data_directory = parser.parse_args().data_directory
    print(suite.__doc__)
    print_report(suite(data_directory))
