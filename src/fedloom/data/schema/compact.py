"""A table's model inputs with one byte for each category, expanded a batch at a time."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

NO_CATEGORY = 255


@dataclass(frozen=True, eq=False)
class CompactInputs:
    width: int  # of an expanded row
    numbers: NDArray[Any]  # rows x the inputs that are not categories
    places: NDArray[np.intp]  # of those inputs in an expanded row
    codes: NDArray[np.uint8]  # rows x category columns
    starts: NDArray[np.intp]  # the first input of each such column

    def __len__(self) -> int:
        return len(self.numbers)

    def expanded(self, rows: NDArray[np.integer[Any]]) -> NDArray[Any]:
        inputs = np.zeros((len(rows), self.width), self.numbers.dtype)
        inputs[:, self.places] = self.numbers.take(rows, axis=0)
        codes = self.codes.take(rows, axis=0)
        known = codes != NO_CATEGORY
        inputs[np.arange(len(rows))[:, None], self.starts + codes * known] = known
        return inputs

    def sparse(self, rows: NDArray[np.integer[Any]]) -> Any:
        """As a SciPy matrix of doubles, for a solver that needs all rows at once."""
        from scipy.sparse import csr_array

        codes = self.codes[rows]
        known = codes != NO_CATEGORY
        values = np.hstack([self.numbers[rows], known], dtype=np.float64)
        places = np.hstack(
            [np.tile(self.places, (len(rows), 1)), self.starts + codes * known], dtype=np.int32
        )
        ends = np.arange(len(rows) + 1) * values.shape[1]
        return csr_array((values.ravel(), places.ravel(), ends), (len(rows), self.width))
