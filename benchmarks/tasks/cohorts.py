"""Made-up sites for each task. `unlike`, from 0 to 1, is how far each strays from the rest."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Generator = np.random.Generator
COLUMNS = [f"x{n}" for n in range(6)]


def scans(
    rng: Generator, rows: int, unlike: float = 0.0, *, side: int = 16, classes: int = 2
) -> list[tuple[NDArray[Any], NDArray[Any]]]:
    """Discs of their class's brightness. Sites differ in gain, offset, noise and size of disc."""
    gain, noise, size = np.exp(unlike * rng.uniform(-1, 1, 3) * (1.4, 0.9, 0.5))
    offset, grid, items = 3 * unlike * rng.normal(), np.indices((side, side)), []
    for _ in range(rows):
        mask = np.zeros((side, side), np.int64)
        for kind in (kind for kind in range(1, classes) if rng.random() < 0.85):
            centre, radius = rng.uniform(0.2, 0.8, (2, 1, 1)) * side, rng.uniform(0.1, 0.25) * side
            mask[np.hypot(*(grid - centre)) < radius * size] = kind
        image = gain * (mask + 0.3 * noise * rng.normal(size=mask.shape)) + offset
        items.append((image[None].astype(np.float32), mask))
    return items


def patients(rng: Generator, rows: int, unlike: float = 0.0) -> pd.DataFrame:
    """Sites differ in their patients, in their baseline hazard and in how long they follow up."""
    table = _inputs(rng, rows, unlike)
    hazard, follow_up = np.exp(unlike * rng.uniform(-1, 1, 2))
    times = rng.exponential(np.exp(table.x1 - table.x0) / hazard)
    ends = rng.exponential(3 * follow_up, rows)
    return table.assign(time=np.ceil(100 * np.minimum(times, ends)), event=(times <= ends) * 1)


def measurements(rng: Generator, rows: int, unlike: float = 0.0) -> pd.DataFrame:
    """Three numbers on very different scales."""
    table = _inputs(rng, rows, unlike)
    values = table.iloc[:, :3].to_numpy() - table.iloc[:, 3:].to_numpy()
    u, v, w = (values + 0.3 * rng.normal(size=values.shape)).T
    return table.assign(u=u, v=5000 + 800 * v, w=w / 100)


def findings(rng: Generator, rows: int, unlike: float = 0.0) -> pd.DataFrame:
    """Three that can come together."""
    table = measurements(rng, rows, unlike)
    return table.assign(u=(table.u > 0) * 1, v=(table.v > 5800) * 1, w=(table.w > -0.005) * 1)


def _inputs(rng: Generator, rows: int, unlike: float) -> pd.DataFrame:
    spread = np.exp(0.3 * unlike * rng.uniform(-1, 1))
    values = spread * rng.normal(size=(rows, 6)) + 0.5 * unlike * rng.normal(size=6)
    return pd.DataFrame(values.round(4), columns=COLUMNS)
