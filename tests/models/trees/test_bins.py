import numpy as np
import pytest

from fedloom.models.trees import bins
from tests.models.trees.support import edges_of

RNG = np.random.default_rng(0)
SPREAD = {
    "both signs": RNG.normal(size=5000),
    "long tail": RNG.lognormal(8, 2, 5000),
    "latitudes": RNG.uniform(40.5, 40.9, 5000),
    "seconds since 1970": RNG.uniform(1.70e9, 1.71e9, 5000),
    "below the grid": RNG.uniform(1e-12, 2e-12, 5000),
    "beyond the grid": -RNG.uniform(1e18, 2e18, 5000),
}


@pytest.mark.parametrize("name", SPREAD)
def test_no_bin_holds_much_of_a_column_of_any_scale(name):
    values = SPREAD[name]
    edges = edges_of(values)
    assert len(edges) <= bins.BINS - 2
    assert np.bincount(bins.of_numbers(values, edges)).max() < 0.03 * len(values)


@pytest.mark.parametrize(
    "distinct", [[0, 1], [-1, 0, 1], range(1990, 2020), range(18, 90), [0.1, 0.25, 7.5], [3.3]]
)
def test_each_of_a_few_values_has_one_bin(distinct):
    values = np.repeat(np.array(distinct, float), 50)
    edges = edges_of(values)
    assert len(np.unique(bins.of_numbers(values, edges))) == len(distinct)
    assert len(edges) <= 3 * (len(distinct) - 1)


def test_a_common_value_leaves_the_bins_to_the_tail():
    values = np.r_[np.zeros(50_000), RNG.lognormal(5, 1, 2000)]
    found = bins.of_numbers(values, edges_of(values))
    assert np.count_nonzero(found == found[0]) == 50_000
    assert len(np.unique(found)) > 200


def test_surveys_add_up():
    values = np.r_[SPREAD["both signs"], np.nan, -0.0]
    assert np.array_equal(bins.survey(values), bins.survey(values[:7]) + bins.survey(values[7:]))


@pytest.mark.parametrize("repeats", [1, 1000])
def test_missing_cells_have_bin_0_and_a_value_on_an_edge_lies_below_it(repeats):
    values = np.tile([np.nan, -np.inf, 1.0, 1.5, 2.0, 9.0, np.inf], repeats)
    assert bins.of_numbers(values, np.array([1.0, 2.0])).tolist() == [0, 1, 1, 2, 2, 3, 3] * repeats


def test_an_empty_column_has_no_edges():
    assert not len(bins.edges(bins.survey(np.full(20, np.nan)), 0.0, 0.0))
