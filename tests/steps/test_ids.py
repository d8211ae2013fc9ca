"""ID registration, through the real steps."""

import pandas as pd
import pytest

from fedloom.config import loading
from fedloom.errors import InputError
from fedloom.runners.inline import train
from tests.support import people


def test_the_order_of_ids_in_each_file_changes_no_byte(tmp_path):
    shuffled = {
        name: rows.sample(frac=1, random_state=n)
        for n, (name, rows) in enumerate(people.sites("vertical").items())
    }
    expected = train(people.federation("vertical"), tmp_path / "sorted").model_hash
    assert (
        train(people.federation("vertical", sites=shuffled), tmp_path / "mixed").model_hash
        == expected
    )


def test_two_sites_may_give_different_features_the_same_name(tmp_path):
    sites = people.sites("vertical")
    expected = train(people.federation("vertical"), tmp_path / "apart").metrics
    sites["b"] = sites["b"].rename(columns={"x2": "x0", "x3": "x1"})
    assert train(people.federation("vertical", sites=sites), tmp_path / "alike").metrics == expected


@pytest.mark.parametrize("mode", ["vertical", "hybrid"])
def test_no_shared_id_is_an_error_with_counts_and_a_hint_and_no_raw_id(tmp_path, mode):
    sites = {name: rows.assign(id=name + rows["id"]) for name, rows in people.sites(mode).items()}
    with pytest.raises(InputError, match=r"shares no ID.*'a' has \d+.*spell 'id' alike") as raised:
        train(people.federation(mode, sites=sites), tmp_path)
    assert "p00" not in str(raised.value)


def test_a_repeated_id_is_an_error_that_names_the_site_and_the_count(tmp_path):
    sites = people.sites("vertical")
    sites["b"] = pd.concat([sites["b"], sites["b"][:7]])
    with pytest.raises(InputError, match=r"Site 'b'.* 7 ") as raised:
        train(people.federation("vertical", sites=sites), tmp_path)
    assert "p00" not in raised.value.public


@pytest.mark.parametrize(
    ("ours", "theirs", "same"),
    [
        ("7", " 7", True),
        ("7", "7.0", True),
        ("7", "007", False),
        ("NA", "NA", True),
        ("12345678901234567890123", "12345678901234567890123", True),
        ("12345678901234567890123", "12345678901234567890124", False),
    ],
)
def test_spellings_of_one_id_meet_and_distinct_ids_never_merge(tmp_path, ours, theirs, same):
    table = people.population(60)
    sites = {
        name: table[["id", column, "y"]].assign(id=[spelling, *table["id"][1:]])
        for name, column, spelling in (("a", "x0", ours), ("b", "x2", theirs))
    }
    file = people.write(tmp_path, "vertical", sites=sites, rounds=1)
    overlap = train(loading.load(file), tmp_path / "run").overlap
    assert overlap.occurrences == ({2: 60} if same else {1: 2, 2: 59})
