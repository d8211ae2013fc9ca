"""Deals rows out to sites at random."""

import numpy as np

from fedloom import limits
from fedloom.data.labels import Labelled
from fedloom.data.rows import Indices, Mask
from fedloom.errors import InputError

Groups = dict[str, Indices]
OVERLAPS = {"horizontal": 0.0, "vertical": 1.0, "hybrid": 0.3}  # unless one is given


def strata(rows: Labelled) -> Indices:
    """Each row's class or, for regression, the fifth of the labels that it falls in."""
    values = rows.labels.values if rows.labels else np.zeros(len(rows))
    if rows.labels and rows.labels.names is None:
        return np.searchsorted(np.nanquantile(values, [0.2, 0.4, 0.6, 0.8]), values)
    return np.nan_to_num(values + 1).astype(np.intp)


def set_aside(
    strata: Indices, share: float, random: np.random.Generator
) -> tuple[Indices, Indices]:
    """That share of each stratum, but never all of one, and the other rows."""
    order = _shuffled_within(strata, np.arange(len(strata)), random)
    chosen = np.diff(np.floor(np.arange(len(order) + 1) * share + 0.5)) > 0
    chosen &= np.isin(strata[order], strata[order[~chosen]])  # a model must know each class
    return np.sort(order[chosen]), np.sort(order[~chosen])


def deal(
    strata: Indices, rows: Indices, sites: int, skew: float | None, random: np.random.Generator
) -> Groups:
    """Evenly, or each stratum in shares drawn from a Dirichlet distribution."""
    if len(rows) < sites:
        raise InputError(f"{len(rows):,} rows are too few for {sites} sites.")
    order = _shuffled_within(strata, rows, random)
    owners = np.arange(len(order)) % sites
    if skew is not None:
        for stratum in np.unique(strata[order]):
            members = strata[order] == stratum
            shares = random.dirichlet(np.full(sites, skew))
            owners[members] = random.choice(sites, members.sum(), p=shares)
        _top_up(owners, sites, random)
    return {f"site-{n + 1}": np.sort(order[owners == n]) for n in range(sites)}


def too_small(groups: Groups, labelled: Mask) -> list[str]:
    """The smallest groups, as many as must be put together for each site to be able to train."""
    sizes = {name: int(labelled[rows].sum()) for name, rows in groups.items()}
    ranked = sorted(sizes, key=sizes.__getitem__)
    count = sum(size < limits.MIN_ROWS for size in sizes.values())
    are_enough = sum(sizes[name] for name in ranked[:count]) >= limits.MIN_ROWS
    return ranked[: count if are_enough or not count else count + 1]


def overlapping(groups: Groups, share: float, random: np.random.Generator) -> Groups:
    """Gives that share of the rows to every site."""
    rows = np.concatenate(list(groups.values()))
    shared = random.permutation(rows)[: int(np.ceil(share * len(rows) - 1e-9))]
    return {site: np.union1d(own, shared) for site, own in groups.items()}


def _shuffled_within(strata: Indices, rows: Indices, random: np.random.Generator) -> Indices:
    shuffled = random.permutation(rows)
    return shuffled[np.argsort(strata[shuffled], kind="stable")]


def _top_up(owners: Indices, sites: int, random: np.random.Generator) -> None:
    """A strong skew can leave a site with too few rows to take part."""
    least = min(2 * limits.MIN_ROWS, len(owners) // sites)
    counts = np.bincount(owners, minlength=sites)
    while counts.min() < least:
        poor, rich = counts.argmin(), counts.argmax()
        moved = min(least - counts[poor], counts[rich] - least)
        owners[random.choice(np.flatnonzero(owners == rich), moved, replace=False)] = poor
        counts = np.bincount(owners, minlength=sites)
