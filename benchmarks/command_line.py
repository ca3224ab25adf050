"""Time the command as a process, against a pandas and scikit-learn script."""

import subprocess
import sys
import tempfile
from pathlib import Path

import pyarrow as pa
import timing
import workloads
from pyarrow import csv

PEER = "pandas + scikit-learn"
PEER_SCRIPT = """
import sys
import pandas as pd
from sklearn.preprocessing import TargetEncoder

frame = pd.read_csv(sys.argv[1])
y = frame.pop("y")
encoded = TargetEncoder(smooth=10).set_output(transform="pandas").fit_transform(frame, y)
encoded.assign(y=y).to_csv(sys.argv[2], index=False)
"""
# A child inherits its parent's peak memory, so a small intermediate process measures it.
PEAK_SCRIPT = """
import resource, subprocess, sys

subprocess.run(sys.argv[1:], check=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(peak if sys.platform == "darwin" else peak * 1024)
"""
STREAMENC = [sys.executable, "-m", "streamenc"]


def write_csv(path, million_count):
    """Write the same million rows repeatedly, so that a longer file has no new category."""
    columns, labels = workloads.make_synthetic_columns(1_000_000, 5, 10_000)
    table = pa.table(columns | {"y": labels})
    options = csv.WriteOptions(quoting_style="none")
    with csv.CSVWriter(str(path), table.schema, write_options=options) as writer:
        for _ in range(million_count):
            writer.write_table(table)


def make_command_setup(arguments):
    return lambda: lambda: subprocess.run(arguments, check=True, stdout=subprocess.DEVNULL)


def measure_peak_megabytes(command):
    return int(subprocess.check_output([sys.executable, "-c", PEAK_SCRIPT, *command])) / 1e6


def run_benchmarks(data_directory):
    """Time and peak memory of `streamenc encode`."""
    with tempfile.TemporaryDirectory() as directory:
        input_path, output_path = Path(directory, "rows.csv"), Path(directory, "out.csv")
        command = [
            *STREAMENC,
            "encode",
            input_path,
            "--encoder",
            "target",
            "--target",
            "y",
            "-o",
            output_path,
        ]
        peer_command = [sys.executable, "-c", PEER_SCRIPT, input_path, output_path]
        baseline = {"starting Python": make_command_setup([sys.executable, "-c", ""])}
        yield timing.compare_timings(
            "`--help`", make_command_setup([*STREAMENC, "--help"]), baseline
        )
        write_csv(input_path, 1)
        yield timing.compare_timings(
            "Encode a million-row CSV",
            make_command_setup(command),
            {PEER: make_command_setup(peer_command)},
        )
        peak = measure_peak_megabytes(command)
        yield timing.Result(
            "Peak memory, a million rows", PEER, peak, measure_peak_megabytes(peer_command), "MB"
        )
        write_csv(input_path, 10)
        workload = "Peak memory, ten million rows"
        yield timing.Result(
            workload, "itself at a million", measure_peak_megabytes(command), peak, "MB"
        )


if __name__ == "__main__":
    timing.run_suite(run_benchmarks)
