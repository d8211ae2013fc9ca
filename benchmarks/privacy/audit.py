"""Tries to tell whether a planted row was there, from all that leaves the sites about it.

Runs are seeded, and use the product's own sums, budget and noise, but no exchange. The attacker
knows all other rows and one site's noise, and takes the best test: the likelihood ratio.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import stats
from torch import nn

from fedloom.config.learning import Recipe
from fedloom.data.columns import Numbers
from fedloom.data.schema import Target
from fedloom.methods.blinding import subkey
from fedloom.methods.whitened import Whitened
from fedloom.models.torch import sampling
from fedloom.models.torch.examples import Examples
from fedloom.models.torch.network import Network
from fedloom.privacy import columns, scores
from fedloom.privacy.budget import Budget, Purpose
from fedloom.privacy.rotation import normal

_ROUNDS, _COLUMNS, _ROWS = 4, 2, 30
_DOUBT = 0.025  # of each of the two error rates


@dataclass(frozen=True)
class Audit:
    epsilon: float
    cut: float = 1.0  # the factor on all noise

    def of_sums(self, runs: int) -> float:
        budget = Budget(self.epsilon, 1e-5, _ROUNDS, True, _COLUMNS, _COLUMNS)
        found = np.zeros((2, runs))
        for number, ((purpose, one), (_, other)) in enumerate(
            zip(*map(_sums, (0, 1)), strict=True)
        ):
            moved, deviation = np.flatnonzero(one != other), budget.noise(purpose) * self.cut
            noise = normal(subkey(bytes(32), number), found.size * len(moved))
            seen = np.stack([one, other])[:, None, moved] + deviation * noise.reshape(2, runs, -1)
            found += seen @ (other - one)[moved] / deviation**2
        return lower_bound(*found)

    def of_dp_sgd(self, runs: int) -> float:
        """Each of many weights has a planted row of its own or none, and is a run by itself."""
        budget = Budget(self.epsilon, 1e-5, _ROUNDS, False)
        recipe = Recipe(learning_rate=1e-9, momentum=None, clip=0)  # the rows stay misjudged
        plan = sampling.Sampling(0.25, 4, _ROUNDS, 1, 1, budget.sampled_noise(0.25, 4), recipe, 1)
        plan, found, each = replace(plan, noise=plan.noise * self.cut), [], min(runs, 250)
        for start in range(0, runs, each):
            module = nn.Linear(2 * each, 1, bias=False)
            nn.init.zeros_(module.weight)
            network = Network(module, Target(task="classification", classes=("0", "1")))
            rows = Examples.of(100 * torch.eye(2 * each)[each:], np.ones(each), 2)
            for round in range(1, _ROUNDS + 1):
                sampling.fit(network, rows, plan, round=round, key=subkey(bytes(32), start, round))
            found.append(network.vector().reshape(2, each))
        return lower_bound(*np.hstack(found))


def lower_bound(without: np.ndarray, planted: np.ndarray, delta: float = 1e-5) -> float:
    """On epsilon, with 95% confidence. Half of the runs choose the test, and half judge it."""

    def bound(part: slice, threshold: float) -> float:
        runs = len(without[part])
        alarms, hits = (np.sum(values[part] > threshold) for values in (without, planted))
        most = stats.beta.ppf(1 - _DOUBT, alarms + 1, runs - alarms) if alarms < runs else 1
        least = stats.beta.ppf(_DOUBT, hits, runs - hits + 1) if hits else 0
        return math.log(max((least - delta) / most, 1))

    tried = np.quantile(without[::2], 1 - np.geomspace(0.5, 1 / len(without), 30))
    return bound(slice(1, None, 2), max(tried, key=lambda x: bound(slice(0, None, 2), x)))


def _sums(planted: int) -> Iterator[tuple[Purpose, np.ndarray]]:
    """Of a training row that lies far out, with the wrong label."""
    inputs = np.random.default_rng(0).normal(size=(_ROWS + 1, _COLUMNS))
    inputs[-1] = 100
    labels = np.r_[inputs[:-1, 0] > -1, 0][: _ROWS + planted].astype(float)
    inputs, solver = inputs[: len(labels)], Whitened(np.ones(_COLUMNS + 1), 2, _ROUNDS)
    state = solver.first_state(np.array([1.0, 0, 0]))
    yield Purpose.ROWS, np.array([len(labels)])
    for values in inputs.T:
        yield Purpose.COLUMNS, columns.histogram(Numbers("number", values), labels >= 0)
    for round in range(1, _ROUNDS + 1):
        yield Purpose.RATINGS, scores.pairs(inputs[:, :1], labels, 2)
        yield Purpose.UPDATES, solver.terms([(inputs, labels[:, None])], state, round)
