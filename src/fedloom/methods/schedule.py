"""How many steps a round of local training has, and the learning rate of each."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Schedule:
    cuts: range  # where an epoch's rows are cut into batches
    epochs: int
    factors: list[float]  # on the learning rate, step by step

    def reach(self, rate: float, momentum: float) -> float:
        """How far SGD would move a weight whose gradient is 1 at every step."""
        return rate * sum(
            factor * (1 - momentum ** (step + 1)) / (1 - momentum)
            for step, factor in enumerate(self.factors)
        )


def plan(
    rows: int, *, batch_size: int, epochs: int, min_steps: int, scale: float, anneal: bool
) -> Schedule:
    # A last batch of one row would break BatchNorm, so it joins the batch before.
    cuts = range(batch_size, rows - (batch_size > 1), batch_size)
    epochs = max(epochs, math.ceil(min_steps / (len(cuts) + 1)))
    steps = epochs * (len(cuts) + 1)
    factors = [scale * (1 - step / steps if anneal else 1) for step in range(steps)]
    return Schedule(cuts, epochs, factors)
