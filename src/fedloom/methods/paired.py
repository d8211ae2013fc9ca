"""Whether one model beats another by more than chance, from their losses on the same rows."""

import math
from collections.abc import Iterable
from statistics import NormalDist
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from fedloom.frozen import Frozen

FALSE_ALARMS = 0.02  # how often chance alone passes for a difference, in each direction
_ROUNDING = 1e-6  # of a loss in single precision
_LARGEST = 1e100
GROUP = 8  # a user's loss gives only a mean, so it is taken over this many rows at a time


class Paired(Frozen):
    """Sums of a rival's loss less the model's, row by row. They add up over sites."""

    weight: Annotated[float, Field(gt=0, le=_LARGEST)]
    total: Annotated[float, Field(ge=-_LARGEST, le=_LARGEST)]
    squares: Annotated[float, Field(ge=0, le=_LARGEST)]

    @classmethod
    def of(cls, differences: NDArray[Any], weights: NDArray[Any] | None = None) -> Self:
        values = np.asarray(differences, np.float64)
        weights = np.ones(len(values)) if weights is None else weights
        return cls(weight=weights.sum(), total=weights @ values, squares=weights @ values**2)

    @property
    def mean(self) -> float:
        return self.total / self.weight

    def sign(self, tests: int = 1, margin: float = 0.0) -> int:
        """1 if the mean is clearly over `margin`, -1 if clearly under it, else 0.

        `tests` is how many such verdicts are given side by side, as one for each site.
        """
        if self.weight < 2:
            return 0
        low, high = self.interval(FALSE_ALARMS / tests)
        return (low - _ROUNDING > margin) - (high + _ROUNDING < margin)

    def interval(self, tail: float = 0.025) -> tuple[float, float]:
        """Of the mean."""
        freedom = max(self.weight - 1, 1)
        variance = max(self.squares - self.total * self.mean, 0.0) / freedom
        doubt = student(freedom, tail) * math.sqrt(variance / self.weight)
        return self.mean - doubt, self.mean + doubt


def student(freedom: float, tail: float = 0.025) -> float:
    """Its quantile by Wallace's formula, which spares the import of scipy."""
    z = NormalDist().inv_cdf(1 - tail)
    return math.sqrt(
        freedom * math.expm1((z * (8 * freedom + 3) / (8 * freedom + 1)) ** 2 / freedom)
    )


def added(parts: Iterable[tuple[Paired | None, float]]) -> Paired | None:
    """Each part counts with its factor, as if it had that share of its rows."""
    sums = [
        factor * np.array([x.weight, x.total, x.squares]) for x, factor in parts if x and factor
    ]
    if not sums:
        return None
    weight, total, squares = np.sum(sums, axis=0)
    return Paired(weight=weight, total=total, squares=squares)


class Contest(Frozen):
    """The published model against one rival. None where those rows could not compare them."""

    held_out: Paired | None = None
    test: Paired | None = None

    @property
    def lost_on_test(self) -> bool:
        return self.test is not None and self.test.sign() < 0

    @property
    def won(self) -> bool | None:
        """Clearly better on all the rows together, and on neither kind clearly worse."""
        together = added([(self.held_out, 1.0), (self.test, 1.0)])
        if together is None:
            return None
        parts = filter(None, (self.held_out, self.test))
        return together.sign() > 0 and all(part.sign() >= 0 for part in parts)
