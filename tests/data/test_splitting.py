"""One table into sites."""

import numpy as np
import pandas as pd
import pytest
import yaml

from fedloom.config.federation import Federation
from fedloom.data.split.splitting import SplitPlan, split
from fedloom.errors import InputError
from tests.support.commands import invoke
from tests.support.tables import agree, patients, read

TABLE = patients(300)


def sites(folder, source=TABLE, **keys):
    done = split(source, folder, SplitPlan(label="sick", **keys))
    federation = Federation(**yaml.safe_load(done.federation.read_text()))
    files = {name: folder / site.data for name, site in federation.sites.items()}
    return federation, {name: pd.read_csv(path, dtype=str) for name, path in files.items()}


def test_an_even_split_keeps_every_row_once_and_the_classes_in_step(tmp_path):
    federation, tables = sites(tmp_path, test=0.2)
    test = pd.read_csv(tmp_path / federation.test, dtype=str)
    assert [len(table) for table in (*tables.values(), test)] == [80, 80, 80, 60]
    assert sorted(pd.concat([*tables.values(), test]).patient) == TABLE.patient.tolist()
    assert np.ptp([(table.sick == "yes").sum() for table in tables.values()]) <= 1


def test_a_skewed_split_is_uneven_repeatable_and_leaves_no_site_empty(tmp_path):
    digits = patients(2000).assign(sick=np.arange(2000) % 10)
    _, tables = sites(tmp_path / "a", digits, skew=0.05, sites=12)
    _, again = sites(tmp_path / "b", digits, skew=0.05, sites=12)
    assert min(map(len, tables.values())) >= 20
    assert np.mean([t.sick.value_counts(normalize=True).max() for t in tables.values()]) > 0.4
    assert all(tables[name].equals(again[name]) for name in tables)


def test_site_names_from_cells_are_safe(tmp_path):
    values = ["../up", "coordinator", "no", "A/b", "a\\b", None, "Hôpital Nord", "HÔPITAL NORD"]
    table = TABLE.assign(city=np.resize(np.array(values, object), 300))
    _, tables = sites(tmp_path / "out", table, by="City")
    assert len(tables) == 7
    assert {"no", "Hôpital Nord", "missing"} < set(tables)
    assert sum(map(len, tables.values())) == 300
    assert "city" not in tables["no"]
    assert {path.parent for path in tmp_path.rglob("*.csv")} == {tmp_path / "out"}


def test_a_vertical_split_deals_columns_and_adds_an_id(tmp_path):
    table = TABLE.drop(columns="patient")
    federation, tables = sites(tmp_path, table, mode="vertical", sites=2, overlap=0.6)
    one, two = tables.values()
    assert (federation.mode, federation.id) == ("vertical", "id")
    assert set(one) & set(two) == {"id", "sick"}
    assert set(one) | set(two) == {"id", *table}
    assert (len(set(one.id) & set(two.id)), len(set(one.id) | set(two.id))) == (180, 300)


def test_a_hybrid_split_shares_some_people(tmp_path):
    _, tables = sites(tmp_path, mode="hybrid", id="patient")
    holders = pd.concat(tables.values()).patient.value_counts()
    assert holders.value_counts().to_dict() == {1: 210, 3: 90}


def test_a_site_of_two_rows_reads_as_it_did_in_the_whole_file(tmp_path, saved):
    table = TABLE[:60].assign(code=["1", "=b", "-c"] * 20)
    path = saved(table.to_csv(index=False, sep=";", decimal=",", date_format="%d/%m/%Y"))
    whole = read(path, id="patient")
    features, *_ = agree(a=whole)
    federation, tables = sites(tmp_path / "out", path, sites=30, id="patient")
    for name in tables:
        options = federation.format.model_dump()
        part = read(str(tmp_path / "out" / f"{name}.csv"), id="patient", format=options)
        same = whole.take(np.array(part.ids.tolist(), int) - 1)
        np.testing.assert_array_equal(part.inputs(features, float), same.inputs(features, float))


def test_no_file_is_replaced_and_none_is_left_behind(tmp_path):
    (tmp_path / "site-2.csv").write_text("mine")
    with pytest.raises(InputError, match=r"site-2\.csv exists already"):
        sites(tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [
        ("site-2.csv", "mine")
    ]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"sites": 0}, "sites is 1 to"),
        ({"sites": 301}, "too few"),
        ({"overlap": 0.5}, "overlap needs"),
        ({"by": "city", "skew": 1}, "by decides"),
        ({"by": "town"}, "no column 'town'"),
        ({"mode": "vertical", "sites": 9}, "columns are too few"),
    ],
)
def test_an_impossible_split_says_why(tmp_path, keys, cause):
    with pytest.raises(InputError, match=cause):
        sites(tmp_path, **keys)


def test_the_only_row_of_a_class_stays_out_of_the_test_file(tmp_path):
    table = TABLE.assign(sick=[*TABLE.sick[:-8], *"abcdefgh"])
    federation, tables = sites(tmp_path, table, test=0.4)
    test = pd.read_csv(tmp_path / federation.test)
    assert set(test.sick) == {"yes", "no"}
    assert set(pd.concat(tables.values()).sick) == set(table.sick)


@pytest.mark.parametrize(
    ("small", "sizes"), [("a" * 6 + "b" * 5, [11, 12, 277]), ("aaa", [15, 285])]
)
def test_values_with_too_few_rows_share_a_site(tmp_path, small, sizes):
    cities = list((small + "c" * 12).ljust(300, "d"))
    done = split(TABLE.assign(city=cities), tmp_path, SplitPlan(label="sick", by="city"))
    assert (sorted(done.rows.values()), done.rows["others"]) == (sizes, sizes[0])
    assert "the site 'others' holds" in done.notes[0]


def test_sites_that_share_no_class_can_be_trained_on(saved, tmp_path):
    table = TABLE.assign(city=["a", "b"] * 150, sick=["cat", "ant", "dog", "bee"] * 75)
    path, out = saved(table.to_csv(index=False)), tmp_path / "out"
    assert "fedloom run" in invoke("split", path, "--label=sick", "--by=city", f"--out={out}").out
    classes = yaml.safe_load((out / "federation.yaml").read_text())["classes"]
    assert classes == ["ant", "bee", "cat", "dog"]


def test_the_command_leaves_no_files_that_cannot_be_trained_on(saved, tmp_path):
    path, out = saved(TABLE[:40].to_csv(index=False)), tmp_path / "out"
    error = invoke("split", path, "--label", "sick", "-o", str(out), "--sites", "8").error
    assert "Nothing was written" in error
    assert "needs at least 10" in error
    assert not list(out.iterdir())


def test_the_command_takes_format_options(saved, tmp_path):
    path = saved("age,ward,sick\n" + "-9,1,0\n40,2,1\n" * 30, "clinic.csv")
    arguments = ["split", path, "--label", "sick", "-o", str(tmp_path / "out"), "--format"]
    assert "format.dates" in invoke(*arguments, "dates=x").error
    assert "fedloom run" in invoke(*arguments, "missing=-9", "--format", "categories=[ward]").out
    assert pd.read_csv(tmp_path / "out" / "site-1.csv").age.isna().sum() == 10
    keys = yaml.safe_load((tmp_path / "out" / "federation.yaml").read_text())
    assert (keys["name"], keys["format"]["categories"]) == ("clinic", ["ward"])
