"""The `fedloom` command, in this process or as one of its own."""

import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass

from typer.testing import CliRunner

from fedloom.cli import app
from fedloom.errors import FedloomError

FEDLOOM = [sys.executable, "-m", "fedloom"]


@dataclass(frozen=True)
class Outcome:
    code: int
    out: str
    error: str


def invoke(*arguments):
    """In this process, which saves a cold start."""
    result = CliRunner().invoke(app, list(map(str, arguments)))
    if isinstance(result.exception, FedloomError):
        return Outcome(result.exception.exit_code, result.stdout, str(result.exception))
    if result.exception and not isinstance(result.exception, SystemExit):
        raise result.exception
    return Outcome(result.exit_code, result.stdout, result.stderr)


def python(script, *arguments, cwd=None):
    """What `script` prints in a fresh process."""
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.check_output(command, cwd=cwd, text=True)


def start(*arguments, cwd=None, env=None):
    return subprocess.Popen(
        [*FEDLOOM, *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, **(env or {})},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # A job in a shell's background inherits that Ctrl-C is ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def finish(process):
    out, error = process.communicate(timeout=600)
    return Outcome(process.returncode, out, error)


def execute(*arguments, **options):
    return finish(start(*arguments, **options))


def wait_for(condition, process=None):
    limit = time.monotonic() + 300
    while not condition():
        assert process is None or process.poll() is None, finish(process)
        assert time.monotonic() < limit
        time.sleep(0.01)
