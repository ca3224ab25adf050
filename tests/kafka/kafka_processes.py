"""The child processes of the Kafka tests: workers, commands and brokers."""

import multiprocessing
import os
import random
import socket
import subprocess
import sys
from pathlib import Path

import psutil

from streamenc.cli.app import main
from streamenc.kafka import Runner

PROJECT_ROOT = Path(__file__).parents[2]
TIMEOUT_SECONDS = 90

# Children are forked from a server that has already imported these, so they start at once.
FORK_CONTEXT = multiprocessing.get_context("forkserver")
FORK_CONTEXT.set_forkserver_preload(
    ["streamenc.kafka.worker", "streamenc.cli.app", "river.linear_model", "psutil", "pytest"]
)


def run_worker(model, parameters, stop_at_end, inject_fault):
    if inject_fault:
        inject_fault()
    Runner(model, **parameters).run(stop_at_end)


def run_cli(arguments, output_path):
    """Run `streamenc` in the directory of `output_path`, which receives stdout and stderr."""
    os.chdir(output_path.parent)
    with output_path.open("w") as output:
        for descriptor in 1, 2:
            os.dup2(output.fileno(), descriptor)
    sys.argv = ["streamenc", *map(str, arguments)]
    main()


def is_suspended(process):
    return psutil.Process(process.pid).status() == psutil.STATUS_STOPPED


def wait_for_exit(process):
    """Return the exit code of a forked `process`."""
    process.join(TIMEOUT_SECONDS)
    assert process.exitcode is not None, f"the process did not exit in {TIMEOUT_SECONDS} seconds"
    return process.exitcode


def is_broker_installed():
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return "KAFKA_HOME" in os.environ or any(cache.glob("kafka-*-jars"))


def find_broker_port():
    """Return a free port whose successor is free too.

    Each xdist worker has its own range, so none takes the ports of a broker that is restarting. The
    ranges are above those of `scripts/kafka-broker`, and below the ephemeral ports.
    """
    worker_index = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    first_port = 20_000 + 200 * worker_index
    for port in random.SystemRandom().sample(range(first_port, first_port + 200, 2), 100):
        try:
            with socket.create_server(("127.0.0.1", port)):
                socket.create_server(("127.0.0.1", port + 1)).close()
        except OSError:
            continue
        return port
    raise AssertionError(f"no free port from {first_port}")


class DedicatedBroker:
    """A broker for one test. It keeps its data and its port when it is restarted."""

    def __init__(self, directory):
        self.directory = directory
        self.port = find_broker_port()
        self.process = None
        directory.mkdir()

    def start(self, properties=""):
        """Start the broker with additional `properties`, and return its address."""
        (self.directory / "extra.properties").write_text(properties)
        script = PROJECT_ROOT / "scripts" / "kafka-broker"
        self.process = subprocess.Popen(
            [script, "serve", self.directory, str(self.port)],
            stdout=subprocess.PIPE,
            text=True,
            # The optimizing compiler costs more CPU time than it saves in a short-lived JVM.
            env={"JDK_JAVA_OPTIONS": "-XX:TieredStopAtLevel=1"} | os.environ,
        )
        address = self.process.stdout.readline().strip()
        assert address, "the broker did not start"
        return address

    def kill(self):
        if self.process:
            self.process.terminate()  # the script forwards SIGTERM to the broker as SIGKILL
            self.process.communicate()
            self.process = None
