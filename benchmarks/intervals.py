"""How often the 95% intervals hold the true figure, over seeded draws of scored rows."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.common import SMALL
from fedloom import threads
from fedloom.api import load_model
from fedloom.config import loading
from fedloom.methods import intervals, metrics
from fedloom.methods.decisions import Ladder
from fedloom.methods.metrics import Array, Metrics, Tally
from fedloom.runners import inline

_POPULATION = 400_000
CASES = {  # classes, how far the scores spread, and the log-odds of a typical row
    "two classes": (2, 1.5, 0.0),
    "two classes, easy": (2, 5.0, 0.0),
    "one class in ten": (2, 1.5, -2.9),
    "five classes": (5, 2.0, 0.0),
    "regression": (0, 1.0, 0.0),
    "regression, long tails": (0, 1.0, 1.0),
}


def scored(case: str, rows: int, random: np.random.Generator) -> tuple[Array, Array]:
    classes, spread, shift = CASES[case]
    scores = spread * random.normal(size=(rows, classes if classes > 2 else 1))
    if classes > 2:
        return scores, (scores + random.gumbel(size=scores.shape)).argmax(axis=1)
    if classes:
        return scores + shift, (scores[:, 0] + shift + random.logistic(size=rows) > 0) * 1.0
    noise = random.standard_t(5, rows) if shift else random.normal(size=rows)
    return scores, scores[:, 0] + 0.7 * noise


def figures(tally: Tally) -> tuple[Metrics, intervals.Intervals]:
    values, doubts = metrics.metrics([(tally, 1.0)]), intervals.of(tally)
    if len(tally.support) != 2:
        return values, doubts
    decided, more = Ladder(tally, 1).at(0.5).figures()
    return values | decided, doubts | more


def coverage(case: str, rows: int, draws: int, seed: int = 0) -> dict[str, float]:
    random, classes = np.random.default_rng(seed), CASES[case][0]
    truth = figures(metrics.tally(*scored(case, _POPULATION, random), classes))[0]
    held: dict[str, list[bool]] = {}
    for _ in range(draws):
        found = figures(metrics.tally(*scored(case, rows, random), classes))[1]
        for name, (low, high) in found.items():
            held.setdefault(name, []).append(low <= (truth[name] or 0) <= high)
    return {name: float(np.mean(hits)) for name, hits in held.items() if name != "log_loss"}


def _table(rows: int, random: np.random.Generator) -> pd.DataFrame:
    inputs = random.normal(size=(rows, 5))
    label = inputs @ [1.2, -0.8, 0.5, 0, 0] + random.logistic(size=rows) > 0
    return pd.DataFrame(inputs).add_prefix("x").assign(y=label * 1)


def of_trainings(count: int, **keys: Any) -> str:
    """Three sites of 200 rows. The truth is the published model's figure on 20,000 new rows."""
    random = np.random.default_rng(2)
    new, hits, widths = _table(20_000, random), [], []
    for seed in range(count):
        sites = {name: _table(200, random) for name in "abc"}
        given = {"name": "study", "label": "y", "sites": sites, "seed": seed, "rounds": 6, **keys}
        with tempfile.TemporaryDirectory() as folder:
            found = inline.train(loading.load(keys=given), Path(folder)).intervals["validation"]
            chances = load_model(folder).predict(new)["p_1"].to_numpy()
        scores = np.log(chances / (1 - chances))[:, None]
        truth = metrics.metrics([(metrics.tally(scores, new["y"].to_numpy(), 2), 1.0)])
        hits.append([found[n][0] <= (truth[n] or 0) <= found[n][1] for n in ("auc", "accuracy")])
        widths.append(found["auc"][1] - found["auc"][0])
    auc, accuracy = np.sum(hits, axis=0)
    return f"auc {auc} and accuracy {accuracy} of {count}; auc's is {np.mean(widths):.3f} wide"


def main() -> None:
    threads.use(1)
    for case in CASES:
        for rows in (100, 1000):
            found = coverage(case, rows, 20 if SMALL else 2000, seed=1)
            print(f"{case}, {rows} rows:", ", ".join(f"{n} {x:.1%}" for n, x in found.items()))
    print("linear:", of_trainings(2 if SMALL else 100, model="linear"))
    print("trees:", of_trainings(2 if SMALL else 60, model="trees"))
    print("linear, 5 folds:", of_trainings(1 if SMALL else 40, model="linear", folds=5))


if __name__ == "__main__":
    main()
