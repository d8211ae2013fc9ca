"""Gaussian differential privacy (Dong, Roth and Su, 2022).

A sum that one row moves by at most 1, with noise of deviation 1 / mu, is mu-GDP. The squares of
mu add up over releases, and mu converts exactly to epsilon and delta.
"""

import math
import warnings
from collections.abc import Callable
from functools import cache

DELTA = 1e-5
MAX_EPSILON = 100.0  # e to a higher power would swamp the tails' last digits


def upper_tail(deviations: float) -> float:
    return math.erfc(deviations / math.sqrt(2)) / 2


def delta_of(mu: float, epsilon: float) -> float:
    near, far = (upper_tail(epsilon / mu + sign * mu / 2) for sign in (-1, 1))
    return near - (math.exp(epsilon + math.log(far)) if far else 0.0)


@cache
def mu_for(epsilon: float, delta: float = DELTA) -> float:
    """The largest that keeps to them."""
    return bisected(lambda mu: delta_of(mu, epsilon) <= delta, 1e-9, 1e3)[0]


def epsilon_of(mu: float, delta: float = DELTA) -> float:
    """The smallest that holds."""
    if not mu or delta_of(mu, 0) <= delta:
        return 0.0
    return bisected(lambda epsilon: delta_of(mu, epsilon) > delta, 1e-12, mu * (mu + 40))[1]


def bisected(
    holds: Callable[[float], bool], low: float, high: float, steps: int = 60
) -> tuple[float, float]:
    """Narrows down where `holds` stops being true. It holds at the first, and not at the second."""
    for _ in range(steps):
        middle = math.sqrt(low * high)
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low, high


@cache
def sampled_noise(epsilon: float, delta: float, rate: float, steps: int, others: float) -> float:
    """The noise for DP-SGD with Poisson sampling, beside Gaussian releases whose mu is `others`."""
    from opacus.accountants import PRVAccountant  # needs torch

    def spent(noise: float) -> float:
        accountant = PRVAccountant()
        accountant.history = [(noise, rate, steps), (1 / others, 1.0, 1)]
        with warnings.catch_warnings(action="ignore"):
            return float(accountant.get_epsilon(delta, eps_error=epsilon / 100))

    mu = math.sqrt(mu_for(epsilon, delta) ** 2 - others**2)
    unsampled = math.sqrt(steps) / mu
    # The central limit theorem asks for a little too little.
    noise = 1.01 / math.sqrt(math.log1p((mu / rate) ** 2 / steps))
    while noise < unsampled and not (found := spent(noise)) <= epsilon:
        noise *= min(max(1.005, (found / epsilon) ** 0.7), 1.2)
    return min(noise, unsampled)
