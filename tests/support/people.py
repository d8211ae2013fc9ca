"""A made-up population, and small federations over it in each mode."""

import numpy as np
import pandas as pd
import yaml

from fedloom.config import loading

MODES = ("horizontal", "vertical", "hybrid")
SITES = ("a", "b", "c")
PLAIN = {"secure_aggregation": False}  # as `privacy`
NUMBERS = [f"x{n}" for n in range(5)]
COLUMNS = {"a": ["x0", "x1"], "b": ["x2", "x3"], "c": ["x4", "colour"]}


def population(rows=450, seed=0, classes=2):
    """`y` is one of `classes` or, with 0, a number."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 5)).round(4), columns=NUMBERS)
    table["colour"] = rng.choice(["red", "green", "blue"], rows)
    signal = table.iloc[:, :5] @ [1.5, -1, 1.5, 0.5, -1.2] + (table["colour"] == "red")
    signal += rng.normal(scale=0.7, size=rows)
    y = pd.qcut(signal, classes, labels=False) if classes else (10 + 3 * signal).round(3)
    return table.assign(y=y, id=[f"p{n:05}" for n in range(rows)])


def sites(mode="horizontal", table=None):
    table = population() if table is None else table
    if mode == "vertical":
        return {name: table[["id", *columns, "y"]] for name, columns in COLUMNS.items()}
    third = len(table) // 3
    extra = third // 2 if mode == "hybrid" else 0
    return {name: table[n * third : (n + 1) * third + extra] for n, name in enumerate(SITES)}


def keys(mode="horizontal", **changes):
    """A linear model, which is quickest. `model=None` leaves the choice to fedloom."""
    settings = {"name": "people", "mode": mode, "label": "y", "id": "id", "rounds": 3}
    settings |= {"model": "linear", "sites": sites(mode)} | changes
    return {key: value for key, value in settings.items() if value is not None or key != "model"}


def federation(mode="horizontal", **changes):
    return loading.load(keys=keys(mode, **changes))


def write(folder, mode="horizontal", **changes):
    """The same as CSV files and a federation file, whose path is returned."""
    folder.mkdir(parents=True, exist_ok=True)
    settings = keys(mode, **changes)
    for name, table in settings["sites"].items():
        table.to_csv(folder / f"{name}.csv", index=False)
    settings["sites"] = {name: {"data": f"{name}.csv"} for name in settings["sites"]}
    (folder / "people.yaml").write_text(yaml.safe_dump(settings, allow_unicode=True))
    return folder / "people.yaml"
