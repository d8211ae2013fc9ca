"""Whether a weighted sum hides a site: enough of its neighbours must really count in it."""

from collections.abc import Callable, Iterable, Mapping

Factors = Mapping[str, float]

_REAL = 0.1  # of what a neighbour would weigh by its rows, or as an equal if it has more


def covering(site: str, neighbours: Iterable[str], factors: Factors, rows: Factors) -> list[str]:
    return [n for n in neighbours if factors.get(n, 0) >= _least(site, n, factors, rows) > 0]


def raised(
    factors: Factors, rows: Factors, neighbours: Callable[[str], list[str]], others: int
) -> dict[str, float]:
    """The factors, with as little added as hides each site that counts among so many `others`.

    The neighbours that count most already are raised first. A site with too few neighbours among
    `factors` cannot be hidden, and gets 0.
    """
    result = dict(factors)
    near = {site: [n for n in neighbours(site) if n in factors] for site in factors}
    while lonely := [site for site in near if len(near[site]) < others]:
        result |= dict.fromkeys(lonely, 0.0)
        near = {s: [n for n in ns if n not in lonely] for s, ns in near.items() if s not in lonely}
    unchecked = list(near)
    while unchecked:
        site = unchecked.pop()
        if not result[site] or len(covering(site, near[site], result, rows)) >= others:
            continue
        ranked = sorted(near[site], key=lambda n: -result[n] / _least(site, n, result, rows))
        for other in ranked[:others]:
            # A little more than the least, so that scaling all factors cannot round it under.
            if result[other] < (least := 1.001 * _least(site, other, result, rows)):
                result[other] = least
                unchecked.append(other)
    return result


def _least(site: str, other: str, factors: Factors, rows: Factors) -> float:
    return _REAL * factors[site] * min(1.0, rows[other] / rows[site])
