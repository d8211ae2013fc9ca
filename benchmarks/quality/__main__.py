"""How well contribution weighting does: python -m benchmarks.quality [SUITE[:SEEDS] ...]

Each finished case is appended to --results, so a stopped run goes on where it was. Delete that file
after a change to the code. The rule was tuned on seeds under 100.
"""

import argparse
import json
import logging
from collections import defaultdict
from itertools import islice
from pathlib import Path
from statistics import fmean

from benchmarks.common import heading, row, sized
from benchmarks.quality.suites import SUITES
from fedloom import threads

RESULTS = Path("runs", sized("quality.jsonl", "quality-small.jsonl"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=list(SUITES), help=", ".join(SUITES))
    parser.add_argument("--first-seed", type=int, default=2000)
    parser.add_argument("--results", type=Path, default=RESULTS)
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    threads.use(1)
    for request in options.suites:
        suite, _, count = request.partition(":")
        if suite not in SUITES:
            parser.error(f"there is no suite {suite}")
        seeds = range(options.first_seed, options.first_seed + sized(int(count or 1), 1))
        print(f"\n{suite}: {SUITES[suite].__doc__}")
        _show(_measure(suite, seeds, options.results))


def _measure(suite: str, seeds: range, results: Path) -> dict[str, list[dict[str, float]]]:
    results.parent.mkdir(parents=True, exist_ok=True)
    results.touch()
    done = {
        tuple(key): figures for key, figures in map(json.loads, results.read_text().splitlines())
    }
    rows = defaultdict(list)
    for seed in seeds:
        for case, measure in islice(SUITES[suite](seed), sized(None, 1)):
            if (key := (suite, case, seed)) not in done:
                done[key] = {name: float(value) for name, value in measure().items()}
                with results.open("a") as file:
                    print(json.dumps([key, done[key]]), file=file)
            rows[case.partition("|")[0]].append(done[key])  # what follows | tells runs apart
    return rows


def _show(rows: dict[str, list[dict[str, float]]]) -> None:
    names = list(next(iter(rows.values()))[0])
    heading("case", "runs", *names)
    for case, runs in rows.items():
        row(case, len(runs), *(_cell(name, [run[name] for run in runs]) for name in names))


def _cell(name: str, values: list[float]) -> str:
    if name.startswith("runs"):
        return f"{sum(values):.0f}"
    if name.startswith("lowest"):
        return f"{min(values):.2f}"
    return f"{fmean(values):.2f}" if name.startswith("Spearman") else f"{fmean(values):.1f}"


if __name__ == "__main__":
    main()
