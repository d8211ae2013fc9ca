"""What rating adds to a round of default training."""

import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any
from unittest import mock

import numpy as np

from benchmarks import datasets
from benchmarks.quality.trial import Trial, run
from fedloom.methods import weighting
from fedloom.models.torch import evidence, training

_TIMED = ((training, "fit"), (evidence, "gather"), (weighting, "weigh"))


def shares_of_a_round(seed: int) -> dict[str, float]:
    """In percent of the local training alone. A pod starts afresh, so its rounds are all firsts."""
    x, y = datasets.fashion()
    parts = datasets.even(len(y), 10, np.random.default_rng(seed))
    sites = {f"site{k}": (x[rows], y[rows]) for k, rows in enumerate(parts)}
    trial = Trial(sites, None, {"model": {"type": "mlp", "hidden": [200, 200]}, "seed": seed})
    first, whole = _seconds(trial, rounds=1), _seconds(trial, rounds=3)
    return {
        f"{name}, %": 100 * (spent["gather"] + spent["weigh"]) / spent["fit"]
        for name, spent in (("first round", first), ("three rounds", whole))
    }


def _seconds(trial: Trial, rounds: int) -> dict[str, float]:
    spent: dict[str, float] = defaultdict(float)

    def timed(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        start = time.process_time()
        result = function(*arguments, **keywords)
        spent[function.__name__] += time.process_time() - start
        return result

    with ExitStack() as patches:
        for module, name in _TIMED:
            patches.enter_context(
                mock.patch.object(module, name, partial(timed, getattr(module, name)))
            )
        run(trial, rounds=rounds)
    return spent
