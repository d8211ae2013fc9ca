"""`model: additive`, through the real steps."""

import numpy as np
import pandas as pd
import pytest

import fedloom
from fedloom.data.columns import Numbers
from fedloom.data.schema import Column, encoding
from fedloom.models import additive
from fedloom.runners import inline
from tests.support import people, tables


def valley(rows, seed):
    random = np.random.default_rng(seed)
    x, flag = random.normal(size=rows), random.integers(0, 2, rows)
    return pd.DataFrame({"x": x, "flag": flag, "y": np.abs(x) + random.normal(0, 0.1, rows)})


@pytest.mark.parametrize("secure", [True, False])
def test_it_learns_a_curve_that_has_no_slope(tmp_path, secure):
    federation = people.federation(
        sites={name: valley(300, seed) for seed, name in enumerate("ab")},
        label="y",
        id=None,
        task="regression",
        model="additive",
        rounds=2,
        privacy={"secure_aggregation": secure},
    )
    summary = inline.train(federation, tmp_path)
    assert summary.model_type == "additive"
    new = valley(200, 9)
    predicted = fedloom.load_model(tmp_path).predict(new)["prediction"]
    assert np.mean((predicted - new["y"]) ** 2) < 0.1 * new["y"].var()


def test_a_value_is_cut_to_its_bounds_and_shared_between_two_knots():
    column = Column(
        name="x", kind="number", deviation=1, flags_missing=True, bounds=(-2, 9), knots=(0, 2, 6)
    )
    inputs = encoding.encode([(column, Numbers("number", np.array([-5, 0.5, 6, np.nan])))], 4, "f8")
    assert inputs.tolist() == [
        [-2, 0, 1, 0, 0],
        [0.5, 0, 0.75, 0.25, 0],
        [6, 0, 0, 0, 1],
        [0, 1, 0, 0, 0],
    ]


def test_a_site_places_knots_in_its_own_columns_but_for_those_with_two_values():
    rows = tables.read(valley(500, 0), "y", task="regression")
    plain = tables.agree("regression", a=rows)[0]
    features = additive.with_local_knots(plain, rows, tables.everything(rows))
    flag, x = features.columns
    assert not flag.knots
    assert x.knots[0] < -2 < 2 < x.knots[-1]
    assert rows.inputs(features, "f8").shape[1:] == features.shape
