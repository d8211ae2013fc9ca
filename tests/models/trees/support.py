"""Trees grown from the pure functions alone. A category is a whole number from 0, or NaN."""

import numpy as np

from fedloom.methods import metrics
from fedloom.models.trees import bins, forest, growing, summing

CATEGORIES = 5


def table(rows, classes, seed=0):
    """Three numbers with gaps, and a category. `classes` is 0 for regression."""
    rng = np.random.default_rng(seed)
    x = np.column_stack([rng.normal(size=(rows, 3)), rng.integers(CATEGORIES, size=rows)])
    gaps = rng.random(x.shape) < 0.1
    y = x[:, 0] + np.sin(2 * x[:, 1]) + x[:, 3] % 2 + gaps[:, 2] + 0.2 * rng.normal(size=rows)
    x[gaps] = np.nan
    cuts = np.quantile(y, np.linspace(0, 1, classes + 1)[1:-1])
    return x, np.digitize(y, cuts) if classes else y - y.mean()


def edges_of(values):
    return bins.edges(bins.survey(values), np.nanmean(values), np.nanstd(values))


def binned(x, agreed):
    parts = zip(x.T, agreed.edges_by_column(), agreed.is_category, strict=True)
    return np.array(
        [np.nan_to_num(v + 1) if word else bins.of_numbers(v, e) for v, e, word in parts], np.uint8
    )


def rules(columns, classes, **changed):
    given = {"max_depth": 4, "learning_rate": 0.1, "lambda_l2": 1.0, "min_data_in_leaf": 5}
    given |= {"monotone": np.zeros(columns, int), "seed": 0}
    return growing.Rules(regression=not classes, **given | changed)


def answer(followed, round, booster, y, classes):
    followed.move_to(round, booster.forest, booster.probe.trees)
    predicted, weights = metrics.predictions(followed.scores, classes), np.ones(len(y))
    targets = metrics.as_targets(y, classes)
    found = summing.derivatives(predicted, targets, weights, regression=not classes)
    return summing.sums(followed, booster.probe, *found, weights)


def boosters(x, y, classes, *, rounds=8, sites=(slice(None),), cold=False, **changed):
    """After each round. The last column of a table of four is a category."""
    kinds = [edges_of(column) for column in x.T]
    agreed = bins.agreed([*kinds[:3], CATEGORIES] if x.shape[1] == 4 else kinds)
    cells, settings = binned(x, agreed), rules(x.shape[1], classes, **changed)
    booster = growing.begin(
        forest.constant(agreed, np.zeros(classes if classes > 2 else 1)), settings
    )
    for round in range(rounds):
        if cold or not round:
            followed = [summing.Followed(cells[:, rows]) for rows in sites]
        parts = zip(followed, sites, strict=True)
        total = sum(answer(own, round, booster, y[rows], classes) for own, rows in parts)
        booster = growing.grow(booster, total, settings, round + 1)
        yield booster


def grown(*arguments, **keys):
    return list(boosters(*arguments, **keys))[-1].forest


def scores(trees, x):
    return trees.scores(binned(x, trees.bins))
