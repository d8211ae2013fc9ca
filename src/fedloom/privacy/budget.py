"""How one training's epsilon is shared among its releases.

A row is either trained on or held out, by a lot that only its site knows. So the releases of each
kind of row may use the whole budget, less that of the row count, in which all rows are.
"""

import math
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

from fedloom.config.federation import Federation
from fedloom.privacy import accounting

ROWS_SHARE = 0.02
_COLUMNS_SHARE, _ONE_COLUMN_SHARE = 0.2, 0.05
_RATINGS_SHARE = 0.05
_RESULT_SHARE = 0.6
_ROWS_TO_FIND = 25  # a column, in deviations of its noise


class Purpose(StrEnum):
    ROWS = "rows"
    COLUMNS = "columns"
    RATINGS = "ratings"
    UPDATES = "updates"
    PROGRESS = "progress"  # held-out figures, round by round
    RESULT = "result"  # and of the last model


_EACH_ROUND = (Purpose.RATINGS, Purpose.UPDATES, Purpose.PROGRESS)


@dataclass(frozen=True)
class Budget:
    epsilon: float
    delta: float
    rounds: int
    is_rated: bool
    columns: int = 0  # the label among them, if it is a number
    surveyed: int = 0  # those of them that nobody has declared

    @classmethod
    def of(cls, federation: Federation, columns: int = 0, surveyed: int = 0) -> Self:
        privacy = federation.privacy
        is_rated = federation.weighting == "contribution" and len(federation.sites) > 2
        epsilon = privacy.epsilon or 0
        return cls(epsilon, privacy.delta, federation.rounds, is_rated, columns, surveyed)

    @property
    def mu(self) -> float:
        return accounting.mu_for(self.epsilon, self.delta)

    @property
    def shares(self) -> dict[Purpose, float]:
        """Of the square of mu."""
        each = min(_COLUMNS_SHARE / max(self.columns, self.surveyed, 1), _ONE_COLUMN_SHARE)
        columns, ratings = each * self.surveyed, _RATINGS_SHARE * self.is_rated
        return {
            Purpose.ROWS: ROWS_SHARE,
            Purpose.COLUMNS: columns,
            Purpose.RATINGS: ratings,
            Purpose.UPDATES: 1 - ROWS_SHARE - columns - ratings,
            Purpose.PROGRESS: 1 - ROWS_SHARE - _RESULT_SHARE,
            Purpose.RESULT: _RESULT_SHARE,
        }

    def releases(self, purpose: Purpose) -> int:
        return self.rounds if purpose in _EACH_ROUND else 1

    def noise(self, purpose: Purpose) -> float:
        """Its deviation in one release, which a row moves by at most 1; by column, for those."""
        parts = self.surveyed if purpose is Purpose.COLUMNS else self.releases(purpose)
        return math.sqrt(parts / self.shares[purpose]) / self.mu

    def sampled_noise(self, rate: float, steps: int) -> float:
        """For the updates, if they are `steps` steps a round on samples of the rows."""
        others = self.mu * math.sqrt(1 - self.shares[Purpose.UPDATES])
        return accounting.sampled_noise(self.epsilon, self.delta, rate, steps * self.rounds, others)

    @property
    def rows_to_find_columns(self) -> int:
        """About how many training rows it takes for most of them to stand out of the noise."""
        return math.ceil(_ROWS_TO_FIND * self.noise(Purpose.COLUMNS)) if self.surveyed else 0
