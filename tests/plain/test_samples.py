"""ID registration and gradient routing, each by itself."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fedloom.errors import InputError
from tests.support.plain import content


@pytest.fixture
def registered(bench):
    tables = {
        "b": pd.DataFrame({"key": [2.0, 3.0], "x": [0.5, 1]}),
        "c": pd.DataFrame({"key": [9]}),
    }
    first = bench.artifact(site="a")
    Path(first.path).write_text("key;name\r\n1;x\r\n 2 ;y\r\n3;z\r\n3;w\r\n", encoding="utf-8-sig")
    return bench.run("register_ids", datasets=[*bench.datasets(tables), first], id="key")


def gradients(bench, site, ids, values):
    return bench.dataset(pd.DataFrame({"id": ids, "g": values}), site=site)


def test_any_tables_are_mapped_by_their_ids_alone(registered):
    samples = pd.read_parquet(registered.samples.path)
    assert samples.groupby("id")["site"].sum().to_dict() == {
        "1": "a",
        "2": "ab",
        "3": "ab",
        "9": "c",
    }
    counts = pd.read_parquet(registered.occurrences.path)
    assert counts.to_numpy().tolist() == [["1", 1], ["2", 2], ["3", 2], ["9", 1]]
    overlap = content(registered.overlap)
    assert (overlap["sites"], overlap["shared"][0]) == (["a", "b", "c"], [3, 2, 0])


def test_each_holder_gets_the_weighted_mean_of_its_own_samples(bench, registered):
    sent = [gradients(bench, "b", [2], [5e-12]), gradients(bench, "a", ["3", "2"], [7e9, 1e-12])]
    shares = {"a": 0.3, "b": 0.1}
    routed = bench.run("route_gradients", gradients=sent, samples=registered.samples, shares=shares)
    table = pd.read_parquet(routed.routed.path)
    assert (table["site"] + table["id"]).tolist() == ["a1", "a2", "a3", "b2", "b3", "c9"]
    np.testing.assert_allclose(table["g"], [0, 2e-12, 7e9, 2e-12, 7e9, 0], rtol=1e-14)
    np.testing.assert_allclose(table["weight"], [0, 0.4, 0.3, 0.4, 0.3, 0])


@pytest.mark.parametrize(
    ("site", "ids", "values", "message"),
    [
        ("b", ["1"], [1.0], "1 IDs that the map does not give"),
        ("b", ["2", "2.0"], [1.0, 1.0], "repeats an ID"),
        ("b", ["2"], [np.inf], "NaN or infinity"),
        ("b", ["2"], ["text"], "numbers"),
        ("z", ["2"], [1.0], "no site 'z'"),
        (None, ["2"], [1.0], "names no site"),
    ],
)
def test_gradients_that_do_not_fit_the_map_are_refused(
    site, ids, values, message, bench, registered
):
    sent = [gradients(bench, site, ids, values)]
    with pytest.raises(InputError, match=message):
        bench.run("route_gradients", gradients=sent, samples=registered.samples)
