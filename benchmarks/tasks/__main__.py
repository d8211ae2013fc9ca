"""How often the weighting finds a site with wrong targets, and how often it accuses a sound one."""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from benchmarks.common import heading, row, sized
from benchmarks.tasks import cohorts
from fedloom import threads
from fedloom.config import loading
from fedloom.runners import inline

Spoil = Callable[[Any, np.random.Generator], Any]
LABELS = ["u", "v", "w"]


def _shuffled(*columns: str) -> Spoil:
    def spoil(table: Any, rng: np.random.Generator) -> Any:
        order = rng.permutation(len(table))
        return table.assign(**{name: table[name].to_numpy()[order] for name in columns})

    return spoil


def _convolution(outputs: int) -> nn.Module:
    return nn.Conv2d(1, outputs, 3, padding=1)


_MASKS = {"task": "segmentation", "model": _convolution}
_SURVIVAL = {"task": "survival", "label": ["time", "event"]}
_WRONG_MASKS: dict[str, Spoil] = {
    "inverted": lambda items, _: [(x, (y == 0) * 1) for x, y in items],
    "of other images": lambda items, _: [(x, items[n - 1][1]) for n, (x, _) in enumerate(items)],
}
_WRONG_TIMES = {"times shuffled": _shuffled("time"), "both shuffled": _shuffled("time", "event")}
CASES: dict[str, tuple[Callable[..., Any], int, dict[str, Any], dict[str, Spoil]]] = {
    "masks": (cohorts.scans, 60, _MASKS, _WRONG_MASKS),
    "masks of 4 classes": (partial(cohorts.scans, classes=4), 60, _MASKS, _WRONG_MASKS),
    "survival": (cohorts.patients, 300, _SURVIVAL, _WRONG_TIMES),
    "survival, larger": (cohorts.patients, 1500, _SURVIVAL, _WRONG_TIMES),
    "multilabel": (
        cohorts.findings,
        300,
        {"task": "multilabel", "label": LABELS},
        {"inverted": lambda t, _: t.assign(**(1 - t[LABELS])), "shuffled": _shuffled(*LABELS)},
    ),
    "three numbers": (
        cohorts.measurements,
        300,
        {"task": "regression", "label": LABELS},
        {"shuffled": _shuffled(*LABELS)},
    ),
}


def suspects(case: str, fault: str | None, unlike: float, seed: int) -> set[str]:
    """Of four sites, of which `d` has the fault."""
    make, rows, keys, faults = CASES[case]
    rng = np.random.default_rng(seed)
    data = {name: make(rng, rows, unlike) for name in "abcd"}
    if fault:
        data["d"] = faults[fault](data["d"], rng)
    sites: Any = {n: partial(list, x) if isinstance(x, list) else x for n, x in data.items()}
    quick = {"rounds": 1, "validation": 0, "training": {"min_steps": 5}, "seed": seed}
    with tempfile.TemporaryDirectory() as folder:
        federation = loading.load(keys={"name": "tasks", "sites": sites, **quick, **keys})
        summary = inline.train(federation, Path(folder))
    return {name for name, site in summary.sites.items() if site.standing == "suspect"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=0, help="the rules were made on 100 up")
    parser.add_argument("--seeds", type=int, default=20)
    options = parser.parse_args()
    threads.use(1)
    seeds = range(options.first_seed, options.first_seed + sized(options.seeds, 1))
    heading("Targets", "Rows a site", "Site d", "Found", "Sound sites accused")
    for case, (_, rows, _, faults) in CASES.items():
        for fault in (None, *faults):
            found = [suspects(case, fault, seed % 2, seed) for seed in seeds]
            sound = set("abc" if fault else "abcd")
            hits = f"{sum('d' in x for x in found)} of {len(seeds)}" if fault else ""
            accused = f"{sum(len(x & sound) for x in found)} of {len(sound) * len(seeds)}"
            row(case, rows, fault or "sound", hits, accused)


if __name__ == "__main__":
    main()
