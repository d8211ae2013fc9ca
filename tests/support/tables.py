"""Small tables, and the way from a source to model inputs, for tests of the data layer."""

import numpy as np
import pandas as pd

from fedloom.config.files import FileFormat
from fedloom.data import sources
from fedloom.data.rows import Request
from fedloom.data.schema.agreement import agree_features, agree_target


def patients(count=120, seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "patient": [f"{number:05d}" for number in range(1, count + 1)],
            "age": random.integers(20, 80, count),
            "income": random.lognormal(9, 1, count).round(2),
            "change": random.normal(0, 1, count).round(3),
            "city": random.choice(["Zürich", "São Paulo", "New York"], count),
            "visit": np.datetime64("2023-01-01") + random.integers(0, 400, count).astype("m8[D]"),
            "smoker": random.random(count) < 0.5,
            "sick": random.choice(["yes", "no"], count),
        }
    )
    table.loc[[3, 9], "change"] = np.nan
    return table


def request(label="sick", *, format=None, **keys):
    return Request("Site 'a'", label, format=FileFormat(**(format or {})), **keys)


def read(source, label="sick", **keys):
    return sources.read(source, request(label, **keys))


def everything(rows):
    return np.ones(len(rows), bool)


def agree(task="classification", **sites):
    """The features, the target and the notes that sites with these rows agree on."""
    features, notes = agree_features(
        {site: rows.feature_profile(everything(rows)) for site, rows in sites.items()}
    )
    target, more = agree_target(
        {site: rows.target_profile(everything(rows)) for site, rows in sites.items()}, task, "y"
    )
    return features, target, notes + more
