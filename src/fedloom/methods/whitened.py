"""Solves for a linear model from a few noisy sums, to each of which a row adds at most length 1.

The first rounds sum the inputs' second moments. The others each sum one gradient in the axes that
those whiten, where a few steps with momentum are enough. The model is the mean of the last steps,
and the last round calibrates it.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedloom.methods import calibration, metrics

Array = NDArray[Any]
State = Mapping[str, Array]
Batch = tuple[Array, Array]  # inputs, and targets with a column for each output

MAX_INPUTS = 2000
_MOMENT_SHARE = 0.15  # of the rounds
_ROUNDS_TO_CALIBRATE = 8  # fewer have none to spare
_MOMENTUM = 0.6
# For regression, two classes, and more.
_RATES = (0.7, 4.0, 8.0)
_CLIPS = (1.7, 0.42, 0.35)  # of a row's error; for regression, in usual errors
_GAUGE = 0.2  # of a regression row's length, to tell how large errors are by now
_FLOOR = 1 / 2000


@dataclass(frozen=True, eq=False)
class Whitened:
    """Matrices have a row for each output, and the bias last."""

    scales: Array  # of the inputs and the bias, which bring a row to a length of about 1
    classes: int  # 0 for regression
    rounds: int

    def first_state(self, model: Array) -> dict[str, Array]:
        outputs, width = self._outputs, len(self.scales)
        point = np.hstack([model[:-outputs].reshape(outputs, -1), model[-outputs:, None]])
        return {
            "point": point.astype(np.float64),
            "velocity": np.zeros((outputs, width)),
            "mean": point.astype(np.float64),
            "moments": np.zeros(width * (width + 1) // 2),
            "axes": np.diag(self.scales),
            "length": np.ones(1),  # of a usual row in those axes
            "error": np.ones(1),  # of a usual row, in regression
        }

    def model(self, state: State) -> Array:
        return np.concatenate([state["mean"][:, :-1].ravel(), state["mean"][:, -1]])

    def length(self, round: int) -> int:
        width = len(self.scales)
        if round <= self._moment_rounds:
            return width * (width + 1) // 2
        if round > self._last_step:
            return calibration.length(self.classes)
        return width * self._outputs + (not self.classes)

    @np.errstate(all="ignore")  # `state` is the coordinator's, and may hold an error of 0
    def terms(self, batches: Iterable[Batch], state: State, round: int) -> Array:
        """Whatever `state` holds, one row moves them by a length of at most 1."""
        total = np.zeros(self.length(round))
        for plain, targets in batches:
            inputs = np.hstack([plain, np.ones((len(plain), 1))], dtype=np.float64)
            if round <= self._moment_rounds:
                rows = _cut(inputs * self.scales)
                total += (rows.T @ rows * self._folding)[np.triu_indices(len(self.scales))]
            elif round > self._last_step:
                scores, error = inputs @ state["mean"].T, state["error"][0]
                total += calibration.terms(scores, targets, self.classes, error)
            else:
                total += self._gradient(inputs, targets, state)
        return total

    def _gradient(self, inputs: Array, targets: Array, state: State) -> Array:
        errors = metrics.predictions(inputs @ state["point"].T, self.classes) - targets
        rows = inputs @ state["axes"] / self._clip(state)
        lengths = np.linalg.norm(rows, axis=1) * np.linalg.norm(errors, axis=1)
        # A coordinator could make one row overflow, and so tell by the failure that it is there.
        sound = np.isfinite(lengths)
        cut = errors[sound] / np.maximum(lengths[sound], 1)[:, None]
        gradient: Array = (cut.T @ rows[sound]).ravel()
        if self.classes:
            return gradient
        sizes = np.fmin(np.square(errors[sound] / state["error"] / 2), 1)
        return np.append(gradient * math.sqrt(1 - _GAUGE**2), _GAUGE * sizes.sum())

    def step(self, state: State, total: Array, noise: float, rows: float, round: int) -> State:
        """`total` is the sum of the terms of about so many `rows`, and `noise` its deviation."""
        mean, noise, error = total / rows, noise / rows, state["error"]
        if round > self._last_step:
            scale, shift = calibration.correction(mean, noise, rows, self.classes, error[0])
            return {**state, "mean": scale * state["mean"] + shift * np.eye(len(self.scales))[-1]}
        if round <= self._moment_rounds:
            moments = state["moments"] + (mean - state["moments"]) / round
            return {**state, **self._whitening(moments, noise / math.sqrt(round))}
        if not self.classes:
            mean, (square, doubt) = mean[:-1], 4 * np.array([mean[-1], noise]) / _GAUGE
            # A bell curve's errors give 0.92, being cut off at two usual ones.
            error = error * np.clip(1 + (square - 0.92) / (1 + 25 * doubt**2), 0.4, 2) ** 0.5
        gradient = mean.reshape(self._outputs, -1) * self._clip(state) @ state["axes"].T
        velocity = _MOMENTUM * state["velocity"] - _RATES[self._kind] * gradient
        point = state["point"] + velocity
        averaged = max(round - (self._last_step + self._moment_rounds) // 2 + 1, 1)
        mean = state["mean"] + (point - state["mean"]) / averaged
        return {**state, "point": point, "velocity": velocity, "mean": mean, "error": error}

    def _whitening(self, moments: Array, noise: float) -> dict[str, Array]:
        width = len(self.scales)
        matrix = np.zeros((width, width))
        matrix[np.triu_indices(width)] = moments
        values, vectors = np.linalg.eigh(matrix / self._folding, "U")
        # The noise alone spreads the eigenvalues so far.
        floor = noise * math.sqrt(2 * width) + _FLOOR * self.scales[-1] ** 2
        values = values.clip(min=0)
        return {
            "moments": moments,
            "axes": self.scales[:, None] * vectors / np.sqrt(values + floor),
            "length": np.sqrt([max(np.sum(values / (values + floor)), 1)]),
        }

    def _clip(self, state: State) -> float:
        return float(_CLIPS[self._kind] * state["length"][0] * state["error"][0])

    @property
    def _kind(self) -> int:
        return min(max(self.classes - 1, 0), 2)

    @property
    def _folding(self) -> Array:
        """With these factors, one triangle is as long as the whole symmetric matrix."""
        folding: Array = np.where(np.eye(len(self.scales)), 1, math.sqrt(2))
        return folding

    @property
    def _moment_rounds(self) -> int:
        return min(math.ceil(_MOMENT_SHARE * self.rounds), self.rounds - 1)

    @property
    def _last_step(self) -> int:
        return self.rounds - (self.rounds >= _ROUNDS_TO_CALIBRATE)

    @property
    def _outputs(self) -> int:
        return self.classes if self.classes > 2 else 1


def _cut(rows: Array) -> Array:
    cut: Array = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1)
    return cut
