"""Federations with known faults. The seed decides the split, the faults and the training."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import datasets
from benchmarks.common import sized
from benchmarks.datasets import Table
from benchmarks.quality.trial import Change, Trial

IMAGES = 15_000
ROUNDS = sized(6, 1)
MODELS = {
    "linear": "linear",
    "mlp": {"type": "mlp", "hidden": [64]},
    "cnn": f"{Path(__file__).with_name('networks.py')}:cnn",
}


def noisy(rate: float) -> Change:
    """Draws that share of the labels anew, from all ten classes."""
    return lambda y, rng: np.where(rng.random(len(y)) < rate, rng.integers(0, 10, len(y)), y)


def swap(one: int, other: int) -> Change:
    return lambda y, rng: np.select([y == one, y == other], [other, one], y)


LABEL_FAULTS: dict[str, Change] = {
    "flipped labels": lambda y, rng: 9 - y,
    "shifted labels": lambda y, rng: (y + 1) % 10,
    "random labels": noisy(1),
    "60% random labels": noisy(0.6),
    "30% random labels": noisy(0.3),
}
UPDATE_FAULTS: dict[str, Change] = {
    "-4 x update": lambda d, rng: -4 * d,
    "10 x update": lambda d, rng: 10 * d,
    "noise for an update": lambda d, rng: rng.normal(0, float(np.mean(d**2)) ** 0.5, len(d)),
    "empty update": lambda d, rng: 0 * d,
}


def images(seed: int, sites: int = 10, alpha: float | None = None, model: str = "mlp") -> Trial:
    """Sound sites of Fashion-MNIST: even, or with classes shared out by Dirichlet(alpha)."""
    rng = np.random.default_rng(seed)
    x, y = datasets.fashion(side=14)
    chosen = rng.permutation(len(y))[:IMAGES]
    x, y = x[chosen], y[chosen]
    parts = datasets.skewed(y, sites, alpha, rng) if alpha else datasets.even(len(y), sites, rng)
    return Trial(
        sites={f"site{k:03}": (x[rows], y[rows]) for k, rows in enumerate(parts)},
        test=datasets.fashion("t10k", side=14),
        settings={"model": MODELS[model], "rounds": ROUNDS, "patience": 0, "seed": seed},
    )


def relabelled(trial: Trial, changes: dict[str, Change]) -> Trial:
    rng = np.random.default_rng([trial.settings["seed"], 1])
    sites = dict(trial.sites)
    for name, change in changes.items():
        if isinstance(data := sites[name], pd.DataFrame):
            label = trial.settings["label"]
            sites[name] = data.assign(**{label: change(data[label].to_numpy(), rng)})
        else:
            sites[name] = (data[0], change(data[1], rng))
    return replace(trial, sites=sites, bad=tuple(changes))


def faulty(trial: Trial, fault: str, share: float, since: int = 1) -> Trial:
    """The first `share` of the sites get the fault, from round `since`."""
    bad = tuple(trial.sites)[: round(share * len(trial.sites))]
    if fault in UPDATE_FAULTS:
        return replace(trial, bad=bad, updates=UPDATE_FAULTS[fault], since=since)
    if since > 1:
        return replace(trial, bad=bad, labels=LABEL_FAULTS[fault], since=since)
    return relabelled(trial, dict.fromkeys(bad, LABEL_FAULTS[fault]))


def graded(seed: int, model: str = "mlp") -> Trial:
    """The k-th site, from 0, has k tenths of its labels drawn anew."""
    trial = images(seed, model=model)
    return relabelled(trial, {name: noisy(k / 10) for k, name in enumerate(trial.sites) if k})


def table(source: Table, seed: int, **settings: Any) -> Trial:
    """A fifth of each site's rows make the test set."""
    sites, tests = {}, []
    for name, frame in source.sites.items():
        shuffled = frame.sample(frac=1, random_state=seed, ignore_index=True)
        tests.append(shuffled[: len(frame) // 5])
        sites[name] = shuffled[len(frame) // 5 :]
    keys = {"label": source.label, "task": source.task, "seed": seed, **settings}
    return Trial(sites, pd.concat(tests, ignore_index=True), keys)


def dealt(source: Table, sizes: list[int], seed: int) -> Table:
    """Random rows for sites of these sizes."""
    rows = source.pooled.sample(sum(sizes), random_state=seed)
    ends = np.cumsum(sizes)
    sites = {f"site{k:03}": rows[end - sizes[k] : end] for k, end in enumerate(ends)}
    return replace(source, sites=sites)


def cut(source: Table, column: str, parts: int) -> Table:
    """A site for each value of the column or, past 11 values, for each of `parts` quantiles.

    Empty cells make a site of their own. Sites of under 25 rows are left out.
    """
    rows = source.pooled
    values = rows[column]
    if values.nunique() > 11:
        values = pd.qcut(values, parts, labels=False, duplicates="drop")
    groups = [part for _, part in rows.groupby(values, dropna=False) if len(part) >= 25]
    return replace(source, sites={f"site{k:03}": part for k, part in enumerate(groups)})


def unrelated(source: Table, seed: int) -> Table:
    """Labels shuffled within each site, so that no feature tells anything about them there."""
    rng = np.random.default_rng(seed)
    sites = {
        name: frame.assign(**{source.label: rng.permutation(frame[source.label].to_numpy())})
        for name, frame in source.sites.items()
    }
    return replace(source, sites=sites)


def inverted(trial: Trial, site: str) -> Trial:
    """Mirrors the site's labels within the range of all labels."""
    labels = pd.concat(trial.tables.values())[trial.settings["label"]]
    return relabelled(trial, {site: lambda y, rng: labels.min() + labels.max() - y})


def wrong_unit(trial: Trial, site: str, column: str, factor: float) -> Trial:
    frame = trial.tables[site]
    sites = {**trial.sites, site: frame.assign(**{column: frame[column] * factor})}
    return replace(trial, sites=sites, bad=(site,))


def hybrid(seed: int, sites: int = 5) -> Trial:
    """Digits, where each site holds a random half of the people."""
    source = datasets.digits()
    people = source.pooled.assign(person=lambda rows: rows.index)
    whole = table(
        replace(source, sites={"all": people}), seed, mode="hybrid", id="person", model="linear"
    )
    held = {
        f"site{k:03}": whole.tables["all"].sample(frac=0.5, random_state=100 * seed + k)
        for k in range(sites)
    }
    return Trial(held, whole.test, {**whole.settings, "rounds": 6, "patience": 0})
