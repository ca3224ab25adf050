"""Shared helpers for the command's tests, and tests of its help and manual."""

import csv
import io
import os
import random
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from streamenc.cli.app import app
from streamenc.cli.encoder_flags import get_signature
from streamenc.encoders.catalog import ENCODERS
from streamenc.io import text
from streamenc.io.formats.registry import FORMATS

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, "-m", "streamenc"]


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def rows(self):
        assert self.code == 0, self.err
        return list(csv.DictReader(io.StringIO(self.out, newline="")))

    @property
    def error(self):
        assert self.code in (1, 2)
        return self.err


class Command:
    """Tests that run the command in this process, in an empty directory and with small blocks."""

    @pytest.fixture(autouse=True)
    def _set_up_environment(self, tmp_path, monkeypatch, capfd):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
        monkeypatch.setattr(text, "_BLOCK_BYTES", 512)
        self.capture = capfd

    def run(self, line, *arguments):
        with pytest.raises(SystemExit) as exit:
            app([*line.split(), *arguments])
        return Outcome(exit.value.code, *self.capture.readouterr())


def make_sales(count=200, seed=0):
    """Return records with a growing number of shops, whose label depends on the city."""
    rng = random.Random(seed)
    rates = {"Zürich": 0.9, "NA": 0.1, "007": 0.7, "7": 0.3, 'a, "b"': 0.5, "": 0.2}
    cities = rng.choices(list(rates), k=count)
    return [
        {"city": city, "shop": f"s{rng.randint(0, row // 8)}", "y": int(rng.random() < rates[city])}
        for row, city in enumerate(cities)
    ]


def format_csv(records, **dialect):
    file = io.StringIO()
    writer = csv.DictWriter(file, list(records[0]), **{"lineterminator": "\n"} | dialect)
    writer.writeheader()
    writer.writerows(records)
    return file.getvalue()


def write_input(content, name="in.csv"):
    content = format_csv(content) if isinstance(content, list) else content
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


class TestCommand(Command):
    def test_help_imports_no_slow_library(self):
        script = (
            "import sys; from streamenc.cli.app import app\n"
            "for name in app.commands: app([name, '--help'], standalone_mode=False)\n"
            "print(*sys.modules)"
        )
        lines = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
        slow = {"pyarrow", "pandas", "scipy", "rich", "matplotlib", "chardet", "dateutil", "kafka"}
        assert "streamenc.cli.app" in lines[-1]
        assert not slow & set(lines[-1].split())

    def test_help_lists_every_format(self):
        output = " ".join(self.run("encode --help").out.split())
        assert f"[{'|'.join(FORMATS)}]" in output
        assert all(file_format.title in output for file_format in FORMATS.values())

    def test_every_parameter_has_a_flag(self):
        output = self.run("encode --help").out
        parameters = {name for encoder in ENCODERS for name in get_signature(encoder)}
        for name in parameters - {"keep_rest", "tokenizer"}:
            assert f"--{name.replace('_', '-')}" in output

    @pytest.mark.skipif(os.name != "posix", reason="the examples are for a POSIX shell")
    def test_manual_examples_match_output(self):
        manual = (ROOT / "docs/command-line.md").read_text("utf-8")
        examples = "".join(re.findall(r"```console\n(.*?)```", manual, re.DOTALL))
        for command, output in re.findall(r"^\$ (.*\n)((?:(?!\$ ).*\n)*)", examples, re.MULTILINE):
            if command.startswith("cat "):
                write_input(output, command.split()[1])
                continue
            script = (
                f'streamenc() {{ "{sys.executable}" -m streamenc "$@"; }}; exec 2>&1; {command}'
            )
            result = subprocess.run(script, shell=True, capture_output=True, encoding="utf-8")
            pattern = ".*".join(map(re.escape, " ".join(output.split()).split("...")))
            assert re.fullmatch(pattern, " ".join(result.stdout.split())), command + result.stdout
            assert bool(result.returncode) == ("Error:" in output)
