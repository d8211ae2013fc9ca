"""Whom contribution weighting accuses at epsilon 3, in whole trainings on five sites."""

import tempfile

import numpy as np

from benchmarks.common import heading, row, sized
from benchmarks.datasets import Table
from benchmarks.privacy.quality import TABLES, train

SITES, ROWS = 5, 2000
_CLEAN_RUNS = 5  # for each with an inverted site


def accused(table: Table, seed: int, *, inverted: bool) -> list[bool]:
    """For each site, whether it ends without trust or as a suspect. The first may be inverted."""
    rng, rows = np.random.default_rng(seed), table.pooled
    classes = sorted(rows[table.label].unique().tolist())
    rows = rows.sample(min(len(rows), 30_000), random_state=rng)
    sites = {}
    for number in range(SITES):  # each has its own mix of classes, at odds up to 3 times the usual
        lean = np.where(rows[table.label] == classes[1], 3 ** rng.uniform(-1, 1), 1)
        chosen = rows.iloc[rng.choice(len(rows), ROWS, replace=False, p=lean / lean.sum())]
        rows = rows.drop(chosen.index)
        if inverted and not number:
            chosen[table.label] = np.where(chosen[table.label] == classes[0], *classes[::-1])
        sites[f"site-{number}"] = chosen
    keys = {"label": table.label, "classes": classes, "rounds": sized(20, 2), "seed": seed}
    with tempfile.TemporaryDirectory() as folder:
        summary = train(folder, sites=sites, privacy={"epsilon": 3}, **keys)
    return [site.trust < 1 or site.standing == "suspect" for site in summary.sites.values()]


def trainings(draws: int) -> None:
    heading("Table", "Clean runs", "That accuse", "Inverted runs", "Found", "That accuse another")
    for name in sized(["health insurance", "votes", "fertility", "flights"], ["fertility"]):
        table, count = TABLES[name](), sized(_CLEAN_RUNS * draws, 1)
        bad = np.array([accused(table, count + seed, inverted=True) for seed in range(draws)])
        sound = np.array([accused(table, seed, inverted=False) for seed in range(count)])
        others = bad[:, 1:].any(axis=1).sum()
        row(name, count, sound.any(axis=1).sum(), draws, bad[:, 0].sum(), others)
