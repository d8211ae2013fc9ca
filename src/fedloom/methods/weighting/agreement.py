"""Would a step on one site's rows help the other sites to tell their classes apart?

With the loss linearised, a last layer's gradient on a class is the mean of that class's features.
So the first-order influence of one site on the others is an inner product of class means.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedloom.methods.weighting.profiles import Profiles

TINY = 1e-30
_CROWDED = (0.8, 0.9)  # the share of the rows' variance that lies in the span of the classes


@dataclass(frozen=True)
class Agreement:
    """One value for each site. A site that shares no group with the panel is not `judged`."""

    judged: np.ndarray
    score: np.ndarray  # 1 as the panel, 0 for labels that say nothing, -1 for inverted ones
    error: np.ndarray  # the standard error of the score
    contrast: np.ndarray  # score over error, but between the site's own groups; NaN with only one
    strangeness: np.ndarray  # of its rows from any mix of the classes, on the score's scale

    @property
    def certainty(self) -> np.ndarray:
        """The score in standard errors."""
        certainty: np.ndarray = self.score / (self.error + TINY)
        return certainty


@dataclass(frozen=True)
class Consensus:
    """For each site and group, what the panel says that such rows look like."""

    centre: np.ndarray  # of the groups, each counted once
    axes: np.ndarray  # from the centre to the group's mean; 0 unless `known`
    known: np.ndarray
    blur: np.ndarray  # the variance of that mean, as a share of that of one row
    weights: np.ndarray  # of the site's groups in its score: they add up to 1, or are all 0

    @cached_property
    def inverse_axes(self) -> np.ndarray:
        """Their products with a vector give the mix of the axes that comes closest to it."""
        gram = self.axes @ self.axes.mT
        damping = 1e-3 * np.vecdot(self.axes, self.axes).mean(axis=1) + TINY
        return np.linalg.solve(gram + damping[:, None, None] * np.eye(gram.shape[1]), self.axes)


def consensus(profiles: Profiles, panel: np.ndarray, *, leave_out: bool) -> Consensus:
    """`panel` is each site's say, from 0 to 1. With `leave_out`, no site has a say on itself."""

    def total(values: np.ndarray) -> np.ndarray:
        summed: np.ndarray = values.sum(axis=0) - leave_out * values
        return summed

    say = (panel * profiles.voice)[:, None]
    support = total(say * profiles.counts)
    known = support >= 1
    votes = say * np.sqrt(profiles.counts)  # so that a majority is one of sites more than of rows
    mass = np.where(known, total(votes), np.inf)
    means = total(votes[..., None] * profiles.means) / mass[..., None]
    kinds = known.sum(axis=1, keepdims=True)
    centre = means.sum(axis=1, keepdims=True) / np.maximum(kinds, 1)[..., None]
    usable = known & (profiles.counts > 0) & (kinds > 1)
    weights = usable / np.sqrt(profiles.noise + 1 / np.maximum(support, 1))
    return Consensus(
        centre=centre,
        axes=(means - centre) * known[..., None],
        known=known,
        blur=np.maximum(total(votes**2 * profiles.noise), 0) / mass**2,
        weights=weights / (weights.sum(axis=1, keepdims=True) + TINY),
    )


def measure(profiles: Profiles, panel: np.ndarray, *, leave_out: bool = True) -> Agreement:
    """Each site's influence on the panel, as a multiple of the panel's influence on itself."""
    view = consensus(profiles, panel, leave_out=leave_out)
    own = profiles.means - view.centre
    signal = _signal(profiles, view)
    judged = signal > TINY
    unit = np.where(judged, signal, np.inf)
    variance = profiles.variance_along(view.axes) * (profiles.noise + view.blur)
    along: np.ndarray = np.vecdot(own, view.axes)
    return Agreement(
        judged=judged,
        score=np.vecdot(view.weights, along) / unit,
        error=np.sqrt(np.vecdot(view.weights**2, variance)) / unit,
        contrast=_contrast(profiles, view, own),
        strangeness=(_beside_classes(profiles, view, own) + _between_classes(profiles, view, own))
        / unit,
    )


def _signal(profiles: Profiles, view: Consensus) -> np.ndarray:
    """The mean squared length of the axes, less what chance adds to it."""
    kinds = np.maximum(view.known.sum(axis=1, keepdims=True), 1)
    chance = view.blur * (1 - 2 / kinds) + view.blur.sum(axis=1, keepdims=True) / kinds**2
    length = np.vecdot(view.weights, np.vecdot(view.axes, view.axes))
    corrected = length - np.vecdot(view.weights, chance) * np.trace(profiles.covariance)
    signal: np.ndarray = np.maximum(corrected, length / 4)
    return signal


def _contrast(profiles: Profiles, view: Consensus, own: np.ndarray) -> np.ndarray:
    """No shift of all the site's rows changes this, as one between hospitals' patients."""
    weights = view.weights
    inner = view.axes - weights[:, None] @ view.axes
    variance = np.vecdot(weights**2, profiles.variance_along(inner) * profiles.noise)
    contrast = np.vecdot(weights, np.vecdot(own, inner)) / np.sqrt(variance + TINY)
    known: np.ndarray = np.where(np.count_nonzero(weights, axis=1) > 1, contrast, np.nan)
    return known


def _beside_classes(profiles: Profiles, view: Consensus, own: np.ndarray) -> np.ndarray:
    """Squared, less what chance adds. Wrong labels mix the classes but never leave their span."""
    inverse = view.inverse_axes
    place = view.weights[:, None] @ own
    mix = place @ inverse.mT
    rest = (place - mix @ view.axes)[:, 0]
    within = np.vecdot(inverse @ profiles.covariance, view.axes).sum(axis=1)
    noise = np.vecdot(view.weights**2, profiles.noise)
    squares: np.ndarray = mix[:, 0] ** 2
    noise += np.vecdot(squares.clip(max=1), view.blur)
    chance = noise * (np.trace(profiles.covariance) - within)
    beside = np.maximum(np.vecdot(rest, rest) - chance, 0)
    # Many classes in few features leave no room beside them, so there any shift has to count.
    shift = (place - view.weights[:, None] @ view.axes)[:, 0]
    whole = np.maximum(np.vecdot(shift, shift) - noise * np.trace(profiles.covariance), beside)
    crowded = np.interp(within / (np.trace(profiles.covariance) + TINY), _CROWDED, (0, 1))
    distance: np.ndarray = beside + crowded * (whole - beside)
    return distance


def _between_classes(profiles: Profiles, view: Consensus, own: np.ndarray) -> np.ndarray:
    """How much nearer to the centre the site's single rows lie than the classes do, squared.

    A site of borderline cases has class means as close together as one with wrong labels. But
    there each row still belongs to one class or another, far from the centre.
    """

    def square_in_span(vectors: np.ndarray) -> np.ndarray:
        square: np.ndarray = np.vecdot(vectors @ view.inverse_axes.mT, vectors @ view.axes.mT)
        return square

    lacking = np.vecdot(view.weights, np.vecdot(view.axes, view.axes) - square_in_span(own))
    distance: np.ndarray = np.maximum(lacking - square_in_span(profiles.scatter).sum(axis=1), 0)
    return distance
