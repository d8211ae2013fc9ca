"""Picking the best round from the sites' held-out losses."""

from collections.abc import Mapping

from fedloom.frozen import Frozen

_ROUNDING = 1e-6  # a converged model's loss still wobbles in float32's last digits


class Candidate(Frozen):
    round: int
    losses: dict[str, tuple[float, float]]  # by site: the mean loss and the weight of its rows


def beats(challenger: Candidate, holder: Candidate, trust: Mapping[str, float]) -> bool | None:
    """Compares on the sites that scored both, by today's trust. None if there is no such site.

    A mislabelled site's loss rises as the model improves, so it must have no say, also about
    the rounds before it was found out.
    """
    say = {
        site: trust.get(site, 0.0) * challenger.losses[site][1]
        for site in sorted(challenger.losses.keys() & holder.losses.keys())
    }
    if not any(say.values()):
        return None
    new, old = (sum(say[s] * x.losses[s][0] for s in say) for x in (challenger, holder))
    return new < old - _ROUNDING * abs(old)


def better(
    holder: Candidate | None, challenger: Candidate, trust: Mapping[str, float]
) -> Candidate:
    """Where nothing speaks for the holder, the later model wins."""
    if holder is None:
        return challenger
    outcome = beats(challenger, holder, trust)
    if outcome is None and _is_rated(holder, trust) and not _is_rated(challenger, trust):
        return holder
    return holder if outcome is False else challenger


def _is_rated(candidate: Candidate, trust: Mapping[str, float]) -> bool:
    return any(trust.get(site, 0.0) > 0 for site in candidate.losses)
