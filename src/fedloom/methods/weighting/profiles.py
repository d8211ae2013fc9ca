"""What each site's rows of each group look like, lined up so that sites can be compared."""

from dataclasses import dataclass

import numpy as np

from fedloom.methods.weighting.evidence import MAX_GROUPS, TARGET_GROUPS, Arrays

_LOUDEST = 4.0  # times the median site's energy
_WIDEST = 2.5  # times the variance of the average direction


@dataclass(frozen=True)
class Profiles:
    """The axes are site, group and feature. A count of 0 marks a group that a site did not send."""

    groups: np.ndarray
    counts: np.ndarray
    shares: np.ndarray
    means: np.ndarray
    scatter: np.ndarray  # site, draw, feature; the squares of a site's draws add up to its variance
    covariance: np.ndarray  # of a row around its group's mean, over all sites
    voice: np.ndarray  # 1, or less for a site whose values would drown the others'

    @property
    def noise(self) -> np.ndarray:
        """The variance of each mean, as a share of that of one row."""
        noise: np.ndarray = 1 / np.maximum(self.counts, 1)
        return noise

    def variance_along(self, directions: np.ndarray) -> np.ndarray:
        """Of one row, at its own site or over all sites, whichever is larger."""
        pooled = np.vecdot(directions @ self.covariance, directions)
        own = directions @ self.scatter.mT
        variance: np.ndarray = np.maximum(pooled, np.vecdot(own, own))
        return variance


def line_up(evidence: Arrays) -> Profiles | None:
    """From all sites' stacked evidence. None if it is too little to tell how much rows vary."""
    groups, counts, shares, means = _by_group(evidence)
    held, drawn = counts > 0, evidence["scatter"].any(axis=2)
    if len(groups) < 2 or not drawn.any():
        return None
    draws = drawn.sum(axis=1)
    scatter = evidence["scatter"][:, drawn.any(axis=0)].astype(np.float64)
    scatter /= np.sqrt(np.maximum(draws, 1))[:, None, None]
    # Nothing here may depend on the axes, which the sites turn.
    used = _span(np.vstack([scatter[scatter.any(axis=2)], means[held]]))
    scatter, means = scatter @ used, (means - _middle(means[held])) @ used

    energy = np.square(scatter).sum(axis=(1, 2)) + (np.vecdot(means, means) * held).max(axis=1)
    limit = _LOUDEST * np.median(energy[energy > 0])
    voice = limit / np.maximum(energy, limit)

    pooled = scatter * np.sqrt(voice * draws / (voice @ draws))[:, None, None]
    covariance = np.tensordot(pooled, pooled, axes=((0, 1), (0, 1)))
    basis = np.eye(len(covariance))
    if len(groups) > TARGET_GROUPS:
        mass = (counts * voice[:, None])[held]
        basis = _levelling(covariance + np.cov(means[held].T, aweights=mass, ddof=0))
    covariance = basis.T @ covariance @ basis
    return Profiles(groups, counts, shares, means @ basis, scatter @ basis, covariance, voice)


def _span(rows: np.ndarray) -> np.ndarray:
    """A basis of the directions in which the rows are not all 0."""
    units = rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-300)
    values, vectors = np.linalg.eigh(units.T @ units)
    basis: np.ndarray = vectors[:, values > 1e-10 * values[-1]]
    return basis


def _middle(rows: np.ndarray) -> np.ndarray:
    """Near their geometric median, by Weiszfeld's steps, so that no wild site moves it far."""
    middle: np.ndarray = rows.mean(axis=0)
    for _ in range(20):
        distances = np.linalg.norm(rows - middle, axis=1)
        pull = 1 / np.maximum(distances, np.median(distances) / 2 + 1e-30)
        middle = pull @ rows / pull.sum()
    return middle


def _levelling(covariance: np.ndarray) -> np.ndarray:
    """Turns down the widest directions, such as brightness, which hide how like classes differ."""
    values, vectors = np.linalg.eigh(covariance)
    basis: np.ndarray = vectors / np.sqrt(np.maximum(values, _WIDEST * values.mean()))
    return basis


def _by_group(evidence: Arrays) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The groups that most sites sent, and each site's counts, shares and means in their order."""
    held = evidence["counts"] > 0
    sent, holders = np.unique(evidence["groups"][held], return_counts=True)
    groups = np.sort(sent[np.argsort(-holders, kind="stable")[:MAX_GROUPS]])
    places = (evidence["groups"][:, None, :] == groups[:, None]) & held[:, None, :]
    choose = places.astype(np.float64)
    counts, shares = (np.vecdot(choose, evidence[name][:, None]) for name in ("counts", "shares"))
    return groups.astype(np.int64), counts, shares, choose @ evidence["means"]
