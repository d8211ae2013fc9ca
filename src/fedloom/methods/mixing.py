"""The label holder's linear model: a fallback on its own inputs, and what the others change."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedloom.methods import ridge, targets

Array = NDArray[Any]
Mask = NDArray[np.bool_]

_PENALTIES = (1.0, 4.0, 16.0, 64.0, 256.0)  # on the own inputs
_MOST_ROWS, _MOST_INPUTS = 5000, 1000  # to choose among them. With more rows it matters little.
_FOLDS = 3
_ON_SCORES = 0.2  # they are few, and lie only roughly along the best directions
_ON_CORRECTION = 300.0  # the fallback has had its say on these weights


@dataclass(frozen=True, eq=False)
class Partial:
    """One site's scores for some list of IDs. They are 0 for those that it lacks."""

    scores: Array
    present: Mask

    @classmethod
    def placed(cls, scores: Array, places: Array, count: int) -> Partial:
        found = cls(np.zeros((count, scores.shape[1])), np.zeros(count, bool))
        found.scores[places], found.present[places] = scores, True
        return found

    def take(self, rows: Array) -> Partial:
        return Partial(self.scores[rows], self.present[rows])


@dataclass(frozen=True, eq=False)
class Mix:
    """Each matrix ends in a row of biases."""

    mean: Array  # of the own inputs
    fallback: Array
    correction: Array  # on the own inputs, of a row that any other site has
    # By partner: on its scores; and on the own inputs, what those would have said of that.
    of_scores: Mapping[str, Array]
    foreseen: Mapping[str, Array]

    def terms(self, inputs: Array, partners: Mapping[str, Partial]) -> dict[str, Array]:
        """What each partner adds to the own inputs. So one that is away counts as foreseen."""
        return {
            site: (given.scores @ self.of_scores[site] - ridge.scores(inputs, self.foreseen[site]))
            * given.present[:, None]
            for site, given in partners.items()
            if site in self.of_scores
        }

    def own(self, inputs: Array, joined: Mask) -> Array:
        corrections = ridge.scores(inputs, self.correction) * joined[:, None]
        return ridge.scores(inputs, self.fallback) + corrections  # type: ignore[no-any-return]


def alone(inputs: Array, wanted: Array, classes: int) -> Mix:
    prior = targets.prior_scores(wanted, classes)
    penalties = _cross_validated(inputs, wanted, prior, classes)
    weights = ridge.fit(inputs, wanted, prior, penalties, classes)
    weights[-1] += prior
    return Mix(inputs.mean(axis=0, dtype=np.float64), weights, np.zeros_like(weights), {}, {})


def _cross_validated(inputs: Array, wanted: Array, prior: Array, classes: int) -> Array:
    """A fallback that has learnt its rows by heart leaves the partners nothing to explain."""
    ladder: list[Array] = [np.full(inputs.shape[1], penalty) for penalty in _PENALTIES]
    best = ladder[0]
    if len(inputs) > _MOST_ROWS or inputs.shape[1] > _MOST_INPUTS:
        return best
    folds, least = np.arange(len(inputs)) % _FOLDS, np.inf
    for penalties in ladder:
        loss = 0.0
        for held in (folds == fold for fold in range(_FOLDS)):
            weights = ridge.fit(inputs[~held], wanted[~held], prior, penalties, classes)
            loss += ridge.loss(ridge.scores(inputs[held], weights) + prior, wanted[held], classes)
        if loss >= least:
            break
        best, least = penalties, loss
    return best


def together(
    earlier: Mix,
    inputs: Array,
    partners: Mapping[str, Partial],
    wanted: Array,
    offsets: Array | None,
    classes: int,
    known: dict[str, ridge.Moments],
) -> Mix:
    """Of the rows that some other site has. `offsets` come from other label holders.

    `known` keeps the moments of the inputs that each partner has too, from call to call.
    """
    fallback = earlier.fallback
    width, own = inputs.shape[1], ridge.scores(inputs, fallback)
    foreseen, news = {}, {}
    for site, given in partners.items():
        held = inputs if given.present.all() else inputs[given.present]
        known[site] = known.get(site) or ridge.moments(held)
        foreseen[site] = ridge.least_squares(
            held, given.scores[given.present], np.full(width, _ON_SCORES), known[site]
        )
        news[site] = (given.scores - ridge.scores(inputs, foreseen[site])) * given.present[:, None]
    # The fallback's own scores come first: beside more columns, log-odds spread further.
    design = np.hstack([own, inputs, *news.values()], dtype=inputs.dtype)
    penalties = np.full(design.shape[1], _ON_SCORES)
    penalties[own.shape[1] :][:width] = _ON_CORRECTION if offsets is None else _PENALTIES[0]
    weights = ridge.fit(
        design, wanted, own if offsets is None else own + offsets, penalties, classes
    )
    ends = np.cumsum([own.shape[1], width, *(scores.shape[1] for scores in news.values())])
    rescaling, correction, *mixes, bias = np.split(weights, ends)
    of_scores = dict(zip(news, mixes, strict=True))
    return Mix(
        earlier.mean,
        fallback,
        np.vstack([correction, bias]) + fallback @ rescaling,
        of_scores,
        {site: foreseen[site] @ mix for site, mix in of_scores.items()},
    )
