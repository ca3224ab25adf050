"""Run each timing suite in its own process. The optional argument is the data directory."""

import subprocess
import sys
from pathlib import Path

SUITES = "records models state bins windows late_labels frames command_line kafka_runner"

for suite in SUITES.split():
    subprocess.run(
        [sys.executable, Path(__file__).with_name(f"{suite}.py"), *sys.argv[1:]], check=True
    )
