"""Four sites with made-up scans of lesions. Their scanners differ, and d's masks are inverted."""

from pathlib import Path

import numpy as np

here, rng = Path(__file__).parent, np.random.default_rng(0)
grid = np.indices((24, 24))[:, None]
gains = {"a": 1.0, "b": 0.8, "c": 1.3, "d": 1.0, "test": rng.uniform(0.8, 1.3, (80, 1, 1))}
for name, gain in gains.items():
    centres, radii = rng.uniform(5, 19, (2, 80, 1, 1)), rng.uniform(2, 6, (80, 1, 1))
    masks = np.hypot(*(grid - centres)) < radii
    images = gain * (masks + 0.7 * rng.normal(size=masks.shape))
    masks = ~masks if name == "d" else masks
    np.savez(here / f"{name}.npz", x=images[:, None].astype(np.float32), y=masks.astype(np.uint8))
