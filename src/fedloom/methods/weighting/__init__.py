"""Turns a round's uploads into the weights of the average."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fedloom.methods.weighting import contribution
from fedloom.methods.weighting.evidence import Arrays
from fedloom.methods.weighting.influence import ablation_influence, mean_on_others
from fedloom.methods.weighting.rating import Rating, Round

__all__ = ["RULES", "Rating", "Round", "SiteRound", "Weighing", "weigh"]


_DECIMALS = 9


@dataclass(frozen=True)
class SiteRound:
    """What the coordinator reads of one site's round."""

    size: float
    update: np.ndarray  # the sketch of the change of the trainable parameters
    norm: float  # the exact norm of that change
    evidence: Arrays
    gradient: np.ndarray | None = None  # turned as last round's updates were, if they were


@dataclass(frozen=True)
class Weighing:
    """A round's outcome. The dicts cover the sites present, `influence` all sites."""

    weights: dict[str, float]
    trust: dict[str, float]
    scales: dict[str, float]  # by which each update is shortened
    contributions: dict[str, float]
    influence: np.ndarray
    notes: tuple[str, ...]
    memory: dict[str, np.ndarray]


def _by_size(round: Round) -> Rating:
    return Rating(round.sizes, round.influence)


def _equally(round: Round) -> Rating:
    return Rating(np.ones_like(round.sizes), round.influence)


def _by_ablation(round: Round) -> Rating:
    """The claims taken literally: the mean influence on the others, cut at 0."""
    helped = np.maximum(round.influence, 0) * round.present
    if not helped.any():
        return _by_size(round)
    per_row = np.divide(helped, round.sizes, out=np.zeros_like(helped), where=round.present)
    return Rating(helped, round.influence, trust=per_row / per_row.max())


RULES: dict[str, Callable[[Round], Rating]] = {
    "contribution": contribution.rate,
    "ablation": _by_ablation,
    "size": _by_size,
    "equal": _equally,
}
WITHOUT_PROFILES = ("ablation", "size", "equal")  # sites send these rules no class means


def weigh(
    rule: str | Callable[[Round], Rating],
    uploads: Mapping[str, SiteRound],
    memory: Arrays,
    *,
    sites: Sequence[str],
    outputs: int,
    step_rate: float | None = None,
) -> Weighing:
    """Weigh the sites present. `memory` is what last round's call returned."""
    names = [site for site in sites if site in uploads]
    present = np.array([site in uploads for site in sites])

    def stacked(values: Sequence[np.ndarray | float], dtype: type = np.float64) -> np.ndarray:
        whole: np.ndarray = np.zeros((len(sites), *np.shape(values[0])), dtype)
        whole[present] = values
        return whole

    def by_site(values: np.ndarray | float) -> dict[str, float]:
        return dict(zip(names, np.broadcast_to(values, len(sites))[present].tolist(), strict=True))

    sent = [uploads[site] for site in names]
    kind = np.float32 if sent[0].gradient is None else np.float64
    evidence = {key: stacked([u.evidence[key] for u in sent], kind) for key in sent[0].evidence}
    updates = stacked([upload.update for upload in sent])
    influence = np.zeros((len(sites), len(sites)))
    if memory:
        gradients = evidence["gradients"].mean(axis=1, dtype=np.float64)
        if turned := [upload.gradient for upload in sent if upload.gradient is not None]:
            gradients = stacked(turned)
        influence = ablation_influence(memory["updates"], memory["weights"], gradients)
    rating = (RULES[rule] if isinstance(rule, str) else rule)(
        Round(
            present=present,
            sizes=stacked([upload.size for upload in sent]),
            updates=updates,
            norms=stacked([upload.norm for upload in sent]),
            evidence=evidence,
            influence=mean_on_others(influence, present),
            outputs=outputs,
            memory=memory,
            step_rate=step_rate,
            sites=tuple(sites),
        )
    )
    rating = _settled(rating, stacked([upload.size for upload in sent]))
    weights = rating.shares * present / (rating.shares @ present)
    return Weighing(
        weights=by_site(weights),
        trust=by_site(rating.trust),
        scales=by_site(rating.scales),
        contributions=by_site(rating.contributions),
        influence=influence.round(_DECIMALS),
        notes=rating.notes,
        memory={
            **rating.memory,
            "updates": (updates * np.reshape(rating.scales, (-1, 1))).astype(kind),
            "weights": weights,
            "contribution": memory.get("contribution", 0) + rating.contributions * present,
            "rounds": memory.get("rounds", 0) + 1.0 * present,
        },
    )


def _settled(rating: Rating, sizes: np.ndarray) -> Rating:
    """Without the last digits, which depend on how the sites turned their evidence."""

    def single(values: np.ndarray | float) -> np.ndarray:
        return np.asarray(values, np.float32).astype(np.float64)

    return replace(
        rating,
        shares=np.where(rating.shares == sizes, sizes, single(rating.shares)),
        contributions=np.round(rating.contributions, _DECIMALS),
        trust=single(rating.trust),
        scales=single(rating.scales),
    )
