"""Four sites with images of digits. The last has every label off by one.

Data: Optical Recognition of Handwritten Digits, by Alpaydin and Kaynak, from scikit-learn.
"""

from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

here = Path(__file__).parent
digits = load_digits()
images = (digits.images[:, None] / 16).astype(np.float32)
parts = np.array_split(np.random.default_rng(0).permutation(len(images)), 5)
for name, rows in zip(["test", "a", "b", "c", "d"], parts, strict=True):
    labels = (digits.target[rows] + (name == "d")) % 10
    np.savez(here / f"{name}.npz", x=images[rows], y=labels)
