"""How often a site of noise is said to help, and a model of noise to beat a constant."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import common
from fedloom import threads
from fedloom.config import loading
from fedloom.runners import inline
from fedloom.summary import Summary

SEEDS = range(common.sized(100, 2))
SLOPES = np.array([1.5, -1, 1, 0.5])


def table(random: np.random.Generator, rows: int, signal: float, task: str) -> pd.DataFrame:
    x = random.normal(size=(rows, len(SLOPES)))
    score = signal * x @ SLOPES + random.logistic(size=rows)
    return pd.DataFrame(x).add_prefix("x").assign(y=score if task == "regression" else score > 0)


def train(seed: int, mode: str, signal: float) -> Summary:
    """The task, the rows of a site and the number of rounds change with the seed."""
    random, task = np.random.default_rng(seed), ("classification", "regression")[seed % 2]
    rows = (150, 400, 1000)[seed % 3]
    keys: dict[str, object] = {"rounds": (2, 3, 4, 6, 10)[seed % 5]}
    noise = table(random, rows, 0, task)
    if mode == "horizontal":
        sites = {name: table(random, rows, signal, task) for name in ("real", "b", "c")}
    else:
        people = table(random, rows, signal, task).assign(id=range(rows))
        sites = {"real": people.drop(columns=["x2", "x3"]), "b": people.drop(columns=["x0", "x1"])}
        noise, keys = noise.assign(id=people["id"], y=people["y"]), keys | {"id": "id"}
    keys |= {
        "name": "noise",
        "model": "linear",
        "mode": mode,
        "task": task,
        "label": "y",
        "seed": seed,
    }
    with tempfile.TemporaryDirectory() as folder:
        federation = loading.load(keys=keys | {"sites": sites | {"noise": noise}})
        return inline.train(federation, Path(folder))


def main() -> None:
    threads.use(1)
    common.heading("Trainings", "Site of noise helps", "Real site helps", "Beats a constant")
    for mode, signal in (("horizontal", 1), ("vertical", 1), ("horizontal", 0)):
        found = [train(seed, mode, signal) for seed in SEEDS]
        common.row(
            f"{len(found)} {mode}{'' if signal else ', every site noise'}",
            *(sum(s.sites[name].standing == "helps" for s in found) for name in ("noise", "real")),
            sum(bool(summary.against_constant.won) for summary in found),
        )


if __name__ == "__main__":
    main()
