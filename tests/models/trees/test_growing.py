import numpy as np
import pytest

from fedloom.methods import metrics
from fedloom.models.trees import monotone
from tests.models.trees.support import binned, boosters, grown, scores, table

TASKS = pytest.mark.parametrize("classes", [0, 2, 4])


def same(first, second):
    names = ("sizes", "jumps", "columns", "rights", "values")
    return all(np.array_equal(getattr(first, n), getattr(second, n)) for n in names)


@pytest.mark.parametrize(("classes", "least"), [(0, 0.8), (2, 0.85), (4, 0.65)])
def test_trees_learn_curves_gaps_and_categories(classes, least):
    x, y = table(3000, classes)
    found, y = scores(grown(x[:2000], y[:2000], classes, rounds=10), x[2000:]), y[2000:]
    if classes:
        assert np.mean((found.argmax(axis=1) if classes > 2 else found[:, 0] > 0) == y) > least
    else:
        assert 1 - np.mean((found[:, 0] - y) ** 2) / y.var() > least


@TASKS
def test_the_forest_has_the_same_bits_over_any_sites_that_may_start_cold(classes):
    x, y = table(400, classes)
    by_label = np.split(np.argsort(y), [30, 290])
    assert same(grown(x, y, classes), grown(x, y, classes, sites=by_label, cold=True))


def test_more_rows_than_a_block_give_what_small_sites_give():
    x, y = table(33_000, 2)
    sites = np.array_split(np.arange(len(y)), 3)
    assert same(grown(x, y, 2, rounds=2), grown(x, y, 2, rounds=2, sites=sites))


def test_no_leaf_has_fewer_rows_and_no_tree_more_levels_than_allowed():
    x, y = table(600, 0)
    trees = grown(x, y, 0, min_data_in_leaf=40, max_depth=3)
    roots = trees.roots[:, None].repeat(len(y), axis=1)
    reached = trees.descend(roots, binned(x, trees.bins), 3)
    assert trees.depths.max() == 3
    assert np.bincount(reached.ravel(), minlength=len(trees.jumps))[trees.jumps == 0].min() == 40


@pytest.mark.parametrize("changed", [{"lambda_l2": 500.0}, {"learning_rate": 0.01}])
def test_l2_and_a_low_rate_shrink_the_scores(changed):
    x, y = table(300, 0)
    usual, shrunk = (scores(grown(x, y, 0, rounds=2, **keys), x).std() for keys in ({}, changed))
    assert 0 < shrunk < usual / 2


@TASKS
def test_the_highest_rate_and_no_l2_still_lower_the_loss(classes):
    x, y = table(1000, classes)
    found = scores(grown(x, y, classes, rounds=12, learning_rate=1.0, lambda_l2=0.0), x)
    targets = metrics.as_targets(y, classes)
    errors = metrics.predictions(found, classes) - targets
    assert np.mean(errors**2) < 0.5 * targets.var()


@pytest.mark.parametrize("classes", [0, 2])
def test_every_round_keeps_monotone_columns_and_still_learns(classes):
    x, y = table(1500, classes)
    signs, line = np.array([1, -1, 0, 0]), np.linspace(-3, 3, 40)

    def worst_step(trees, column):
        rows = x[:30].repeat(len(line), axis=0)
        rows[:, column] = np.tile(line, 30)
        return (np.diff(scores(trees, rows).reshape(30, -1)) * signs[column]).min()

    for booster in boosters(x, y, classes, monotone=signs):
        assert min(worst_step(booster.forest, column) for column in (0, 1)) >= 0
    assert monotone.holds(booster.forest, signs)
    assert np.corrcoef(scores(booster.forest, x)[:, 0], y)[0, 1] > 0.65
    free = grown(x, y, classes)
    assert worst_step(free, 1) < 0
    assert not monotone.holds(free, signs)


@pytest.mark.parametrize(("columns", "classes"), [(1000, 2), (16, 26)])
def test_an_upload_stays_under_20_mb(columns, classes):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(1500, columns)), rng.integers(classes, size=1500)
    found = boosters(x, y, classes, rounds=10, max_depth=12, min_data_in_leaf=1, lambda_l2=0.0)
    assert 5e6 < max(8 * booster.probe.length for booster in found) < 18e6
