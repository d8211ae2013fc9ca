"""Vertical training with hidden labels, on tables that its constants were not chosen on.

python -m benchmarks.hidden tables
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import fedloom
from benchmarks.common import heading, row, sized
from benchmarks.trees.quality import Dealt
from benchmarks.trees.tables import REPORTED
from fedloom import threads
from fedloom.config import loading
from fedloom.runners import inline

TABLES = [
    "diabetes",
    "breast",
    "heart",
    "digits",
    "jobs",
    "loans",
    "satellite",
    "credit",
    "diamonds",
]


def measure(name: str, seed: int) -> list[float]:
    """The columns are dealt alternately, and 30% of the rows are the test set."""
    table = REPORTED[name]()
    rows = table.pooled.sample(frac=1, random_state=seed).reset_index(drop=True)
    columns = [column for column in rows if column != table.label]
    rows = pd.concat([rows, pd.Series(rows.index, name="person").astype(str)], axis=1)
    test, rows = rows[: len(rows) * 3 // 10], rows[len(rows) * 3 // 10 :]
    own = {"bank": ["person", table.label, *columns[::2]], "partner": ["person", *columns[1::2]]}
    keys = {"name": "table", "label": table.label, "task": table.task, "id": "person", "seed": seed}

    def figures(sites: dict[str, Any], *given: Any, **more: Any) -> list[float]:
        with tempfile.TemporaryDirectory() as folder:
            inline.train(loading.load(keys=keys | {"sites": sites} | more), Path(folder))
            found = [fedloom.load_model(folder).predict(data) for data in given]
        judge = Dealt(table, {}, test, seed)
        chances = [x.drop(columns="sites", errors="ignore").iloc[:, -1] for x in found]
        return [judge.figure(x["prediction"], p) for x, p in zip(found, chances, strict=True)]

    sites, new = ({site: part[names] for site, names in own.items()} for part in (rows, test))
    keyed = {"matching": "keyed"}  # the same model, sooner
    return [
        *figures(sites, {"bank": new["bank"]}, new, mode="vertical", privacy=keyed),
        *figures(sites, new, mode="vertical", privacy=keyed, model="trees"),
        *figures(sites, new, mode="vertical", privacy=keyed | {"label_epsilon": 100}),
        *figures({"all": rows}, test, model="additive"),
        len(rows),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["tables"])
    parser.add_argument("--seeds", type=int, default=3)
    seeds = range(sized(parser.parse_args().seeds, 1))
    threads.use(1)
    heading(
        "Table",
        "Rows",
        "Fallback",
        "Additive",
        "Trees",
        "Additive, epsilon 100",
        "Joined, additive",
    )
    for name in sized(TABLES, TABLES[:2]):
        *figures, rows = np.mean([measure(name, seed) for seed in seeds], axis=0).tolist()
        row(name, f"{rows:,.0f}", *figures)


if __name__ == "__main__":
    main()
