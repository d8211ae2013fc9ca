"""The best split of every open leaf, from the summed histograms."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fedloom.models.trees.bins import BINS, Floats, Ints
from fedloom.models.trees.forest import starts
from fedloom.models.trees.probe import Probe

_SMOOTHING = 10.0  # draws a rare category towards its leaf's mean, where categories are sorted


@dataclass(frozen=True, eq=False)
class BestSplits:
    """An entry for each leaf that gains from a split, in the order of leaves."""

    leaves: Ints  # among the probe's
    entries: Ints  # of the probe's columns
    gains: Floats
    rights: NDArray[np.bool_]  # by bin
    sides: Floats  # gradients, hessians and rows x leaves x left and right


def best_splits(
    probe: Probe,
    cells: Floats,
    *,
    is_category: NDArray[np.bool_],
    monotone: Ints,
    l2: float,
    least_rows: int,
    most: int,
) -> BestSplits:
    """Works on all histograms at once. A cut comes after a cell that has rows, its `owner`'s."""
    leaves, entries = probe.histograms()
    widths, columns = probe.widths[entries], probe.columns[entries]
    firsts, is_category = starts(widths)[:-1], is_category[columns]
    totals = np.add.reduceat(cells, firsts, axis=1)
    order = np.flatnonzero(cells[2])
    owners = np.repeat(np.arange(len(widths)), widths)[order]
    words = np.flatnonzero(is_category[owners])
    gradients, hessians = cells[:2, order[words]]
    means = (totals[0] / (totals[1] + l2))[owners[words]]
    ratios = (gradients - means * hessians) / (hessians + _SMOOTHING)
    order[words] = order[words][np.lexsort((ratios, owners[words]))]

    lefts = cells.take(order, axis=1)
    # Starting each histogram anew keeps the running sums small, and so exact.
    heads = np.flatnonzero(np.diff(owners, prepend=-1))
    lefts[:, heads[1:]] -= np.add.reduceat(lefts, heads, axis=1)[:, :-1]
    lefts = lefts.cumsum(axis=1)
    # So far a number's missing cells go left. Where there are any, they may also go right.
    missing = cells.take(firsts, axis=1) * ~is_category
    again = np.flatnonzero(missing[2].take(owners))
    lefts = np.concatenate([lefts, lefts[:, again] - missing[:, owners[again]]], axis=1)
    cuts = np.concatenate([np.arange(len(order)), again])
    owners = owners.take(cuts)
    signs = monotone[columns].take(owners)
    gains = _gains(lefts, totals.take(owners, axis=1), signs, l2, least_rows)

    best, of_cuts = np.zeros(len(probe.is_open)), leaves.take(owners)
    np.maximum.at(best, of_cuts, gains)
    winners = np.flatnonzero((gains == best.take(of_cuts)) & (gains > 0))
    winners = winners[np.unique(of_cuts[winners], return_index=True)[1]]
    winners = winners[np.sort(np.argsort(-gains[winners], kind="stable")[:most])]
    owner, cut = owners[winners], cuts[winners]
    sides = np.stack([lefts[:, winners], totals[:, owner] - lefts[:, winners]], axis=2)

    entry = entries[owner]
    rights = _rights(probe, entry, firsts[owner], order, cut, is_category[owner], sides[2])
    rights[:, 0] = np.where(missing[2, owner] > 0, winners >= len(order), rights[:, 0])
    return BestSplits(of_cuts[winners], entry, gains[winners], rights, sides)


def _gains(lefts: Floats, totals: Floats, signs: Ints, l2: float, least_rows: int) -> Floats:
    rights = totals - lefts
    left, right, whole = (side[0] / (side[1] + l2) for side in (lefts, rights, totals))
    allowed = (np.minimum(lefts[2], rights[2]) >= least_rows) & (signs * (left - right) >= 0)
    gains: Floats = (left * lefts[0] + right * rights[0] - whole * totals[0]) * allowed
    return gains


def _rights(
    probe: Probe,
    entries: Ints,
    firsts: Ints,
    order: Ints,
    cuts: Ints,
    is_category: NDArray[np.bool_],
    rows: Floats,
) -> NDArray[np.bool_]:
    """The bins that go right. What a leaf has never seen goes with most of its rows."""
    larger, widths = rows[:, 1] > rows[:, 0], probe.widths[entries]
    # A number is cut midway between the cells that have rows, unless its missing cells are a side.
    last, following = (
        order[cuts] - firsts,
        np.append(order, np.iinfo(np.int32).max)[cuts + 1] - firsts,
    )
    middle = np.where(following < widths, (last + following - 1) // 2, BINS) * (last > 0)
    top = ((middle + 1) << probe.shifts[entries]) - probe.phases[entries] - 1
    rights: NDArray[np.bool_] = np.arange(BINS, dtype=np.int32) > top.astype(np.int32)[:, None]
    rights[:, 0] = larger
    words = np.flatnonzero(is_category)
    ranks = np.full(probe.cell_starts[-1], -1)
    ranks[order] = np.arange(len(order))
    ranks = ranks[firsts[words, None] + np.minimum(np.arange(BINS), widths[words, None] - 1)]
    rights[words] = np.where(ranks < 0, larger[words, None], ranks > cuts[words, None])
    return rights
