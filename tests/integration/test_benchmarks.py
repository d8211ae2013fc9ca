"""Every benchmark command in the docs runs, at a small size. Its figures are not judged."""

import os
import re
import shlex
import subprocess
import sys

import pytest

from benchmarks import datasets
from tests.support import snippets
from tests.support.public import needs_tables
from tests.support.services import ROOT, require

pytestmark = pytest.mark.integration

COMMANDS = sorted(
    {
        command
        for page in snippets.PAGES
        for command in re.findall(r"python (-m benchmarks[^`\n]*)", page.read_text())
    }
)
PEER = shlex.join([sys.executable, "-c", "print(0.5)"])  # the other frameworks are not installed


def test_the_docs_name_every_benchmark():
    scripts = {
        ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__main__")
        for file in (ROOT / "benchmarks").rglob("*.py")
        if '__name__ == "__main__"' in file.read_text()
    }
    assert {command.split()[1] for command in COMMANDS} == scripts


@pytest.mark.parametrize(
    "command",
    [pytest.param(c, marks=needs_tables) if re.search("tables|clean", c) else c for c in COMMANDS],
)
def test_a_benchmark_prints_tables_of_figures(command, tmp_path):
    if re.search("fashion|quality", command):
        require(datasets.FASHION.is_dir(), "dataset-fashion-mnist")
    arguments = [word.replace("COMMAND", PEER) for word in shlex.split(command)]
    env = os.environ | {"BENCHMARK_SMALL": "1", "PYTHONPATH": str(ROOT)}
    printed = subprocess.check_output(
        [sys.executable, *arguments], cwd=tmp_path, env=env, text=True
    )
    tables = [block.splitlines() for block in printed.split("\n\n") if "| --- |" in block]
    assert tables
    for table in tables:
        heading, _, *rows = [line for line in table if line.startswith("|")]
        assert rows
        assert all(
            row.count("|") == heading.count("|") and re.search(r"\| \d", row) for row in rows
        )
