"""Patients whose risk is known, and trainings on them."""

import numpy as np
import pandas as pd

from fedloom.config import loading
from fedloom.runners import inline


def patients(rows=600, seed=0):
    """Risk rises with age, is lowest at a middling dose, and has nothing to do with `noise`."""
    random = np.random.default_rng(seed)
    age, dose = random.integers(30, 80, rows), random.normal(5, 1, rows).round(2)
    sex, ward = random.choice(["f", "m"], rows), random.choice(["a", "b", "c"], rows)
    risk = (age - 60) / 6 + 0.6 * ((dose - 5) ** 2 - 1) + (ward == "c")
    return pd.DataFrame(
        {
            "person": [f"p{seed}-{row:05}" for row in range(rows)],
            "age": age,
            "dose": dose,
            "sex": sex,
            "ward": ward,
            "noise": random.normal(size=rows),
            "cost": 5e5 + 1e5 * (risk + random.normal(size=rows) * (0.3 + 0.02 * (age - 30))),
            "ill": np.where(risk + random.logistic(size=rows) > 0, "yes", "no"),
        }
    )


def keys(rows=600, count=3, label="ill", **more):
    other = {"ill": "cost", "cost": "ill"}[label]
    return {
        "name": "ward",
        "label": label,
        "id": "person",
        "model": "linear",
        "rounds": 3,
        "task": "regression" if label == "cost" else "classification",
        "sites": {f"site-{n}": patients(rows, n) for n in range(count)},
        **more,
        "ignore": [other, *more.get("ignore", ())],
    }


def train(folder, **given):
    return inline.train(loading.load(keys=given), folder)
