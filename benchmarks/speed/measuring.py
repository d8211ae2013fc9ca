"""Wall time and peak memory of whole processes, and of calls."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.common import sized

ROOT = Path(__file__).parents[2]
FEDLOOM = [sys.executable, "-m", "fedloom"]
# As on a user's machine, where modules are compiled once.
ENVIRONMENT = {
    name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"
}


@dataclass(frozen=True)
class Usage:
    seconds: float
    output: str
    peak: float = 0.0  # MB


def process(
    command: Sequence[object], cwd: Path | None = None, env: Mapping[str, str] | None = None
) -> Usage:
    started = time.perf_counter()
    done = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=ENVIRONMENT | {"PYTHONPATH": str(ROOT), **(env or {})},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise SystemExit(f"{command} failed:\n{done.stderr[-3000:]}")
    return Usage(time.perf_counter() - started, done.stdout)


def in_fresh_process(function: Callable[..., float], *arguments: object) -> Usage:
    """`function` returns the seconds that count. The peak is that of all its process's life."""
    module = f"{__package__}.{Path(function.__code__.co_filename).stem}"  # not __main__
    script = (
        f"from {module} import {function.__name__} as f; from {__name__} import own_peak;"
        f"print(f(*{tuple(map(str, arguments))!r}), own_peak())"
    )
    done = process([sys.executable, "-c", script])
    seconds, peak = map(float, done.output.split()[-2:])
    return Usage(seconds, done.output, peak)


def own_peak() -> float:
    """Unlike ru_maxrss, it does not inherit the size of the process that started this one."""
    [line] = [x for x in Path("/proc/self/status").read_text().splitlines() if "VmHWM" in x]
    return int(line.split()[1]) / 1000


def process_seconds(command: Sequence[object], cwd: Path | None = None, repeats: int = 3) -> float:
    return median(lambda: process(command, cwd).seconds, repeats)


def seconds(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def median(measure: Callable[[], float], repeats: int) -> float:
    return statistics.median(measure() for _ in range(sized(repeats, 1)))
