import base64
import itertools

import numpy as np
import pandas as pd
import pytest

import fedloom
from fedloom.config import loading
from fedloom.exchange.address import Address
from fedloom.exchange.messages import Evaluation
from fedloom.methods import slices
from fedloom.modes import slicing
from fedloom.parties import marker, reading
from fedloom.protocol import Step
from fedloom.results import delivery
from fedloom.runners import inline
from fedloom.runners.folder import opened
from tests.results.people import keys, patients, train

PLAIN = {"privacy": {"secure_aggregation": False}}


def held_out(given):
    federation = loading.load(keys=given)
    tables = given["sites"].items()
    return pd.concat(table[reading.site_rows(federation, site).held] for site, table in tables)


def groups(summary, column, key="validation"):
    return {group.name: group for group in summary.appraisals[key].groups.get(column, ())}


@pytest.mark.parametrize("more", [{}, PLAIN, {"model": "trees", "ignore": ["sex"]}], ids=str)
def test_each_group_has_the_figures_of_its_rows(tmp_path, more):
    given = keys(900, report_by={"sex": None, "age": [50, 65]}, threshold=0.3, **more)
    summary, rows = train(tmp_path, **given, test=patients(400, 9)), held_out(given)
    model = fedloom.load_model(tmp_path)
    assert ("sex" in [column.name for column in summary.columns]) == ("ignore" not in more)
    for key, table in (("validation", rows), ("test", patients(400, 9))):
        table = table.assign(said=model.predict(table)["prediction"].to_numpy())
        bands = pd.cut(table["age"], [0, 49, 64, 99], labels=["under 50", "50 to 64", "65 or more"])
        for column, by in (("sex", table["sex"]), ("age", bands)):
            expected = {
                name: (len(own), pytest.approx((own["said"] == "yes")[own["ill"] == "yes"].mean()))
                for name, own in table.groupby(by.to_numpy(), observed=True)
            }
            found = groups(summary, column, key).items()
            assert {name: (x.rows, x.metrics["sensitivity"]) for name, x in found} == expected


def test_numbers_fall_into_round_bands_and_codes_stay_apart(tmp_path):
    given = keys(report_by=["age", "sex"])
    for table in given["sites"].values():
        table["sex"] = (table["sex"] == "m") * 1.0
        table.loc[::4, "sex"] = np.nan
    summary = train(tmp_path, **given)
    assert list(groups(summary, "age")) == [
        "under 40",
        "40 to 49",
        "50 to 59",
        "60 to 69",
        "70 or more",
    ]
    assert list(groups(summary, "sex")) == ["0", "1", "missing"]


def test_sites_too_small_for_a_group_fill_one_together(tmp_path):
    given = keys(90, 8, report_by="ward", weighting="size")
    assert held_out(given).groupby([held_out(given)["person"].str[:2], "ward"]).size().median() < 10
    found = groups(train(tmp_path, **given), "ward")
    assert {name: x.rows for name, x in found.items()} == dict(
        held_out(given)["ward"].value_counts()
    )


@pytest.mark.parametrize("more", [{}, PLAIN], ids=["secure", "plain"])
def test_no_sum_or_difference_from_the_total_holds_under_the_floor(tmp_path, more):
    """Ward z is named, as 12 rows of a site share it, but only 3 of them are held out."""
    given = keys(900, report_by="ward", **more)
    table, held = given["sites"]["site-0"], held_out(given)["person"]
    chosen = table["person"].isin(held)
    table.loc[[*table.index[chosen][:3], *table.index[~chosen][:9]], "ward"] = "z"
    summary, party = train(tmp_path, **given), marker.party_of(tmp_path)
    sent = {
        s: party.box.read(Address(s, Step.EVALUATE, 3), Evaluation).message for s in party.sites
    }
    seen = [{site: sent[site]} for site in sent] if more else [sent]
    for evaluations in seen:
        whole, *parts = slicing.total(party, 3, evaluations)[:, 0].round()
        assert all(rows == 0 or rows >= 10 for rows in (*parts, whole - sum(parts)))
    assert list(groups(summary, "ward")) == ["a", "b", "c"]
    assert sum(x.strays for x in groups(summary, "ward").values()) == (0 if more else 3)
    if not more:
        words = np.frombuffer(base64.b64decode(sent["site-0"].slices), np.uint64)
        assert words.all()  # unmasked, many of these sums are 0


def test_no_combination_of_a_sites_own_sums_singles_out_a_few_rows():
    random = np.random.default_rng(0)
    women = np.arange(200) < 100
    members = [women, ~women, np.arange(200) < 97, random.random(200) < 0.5, np.arange(200) == 150]
    kept = [rows for rows, safe in zip(members, slices.safe(members), strict=True) if safe]
    assert len(kept) == 3
    for factors in itertools.product((-1, 0, 1), repeat=4):
        rows = np.count_nonzero(factors @ np.vstack([np.ones(200), *kept]))
        assert rows == 0 or rows >= 10


def test_two_columns_that_nearly_agree_are_refused(tmp_path):
    given = keys(report_by=["sex", "gender"])
    for table in given["sites"].values():
        table["gender"] = table["sex"].mask(table.index % 40 == 0, "f")
    with pytest.raises(fedloom.InputError, match="differ in under 10 held-out rows"):
        train(tmp_path, **given)


def test_a_mislabelled_site_is_in_no_group_and_sites_get_none(tmp_path):
    given = keys(400, 4, report_by="sex")
    given["sites"]["site-3"]["ill"] = given["sites"]["site-3"]["ill"].map(
        {"yes": "no", "no": "yes"}
    )
    with opened(loading.load(keys=given), tmp_path) as run:
        summary = delivery.summary_of(inline.walk(run), 3)
        own = delivery.summary_of(run.party("site-0"), 3)
    sound = sum(summary.sites[f"site-{n}"].held_out_rows for n in range(3))
    assert sum(group.rows for group in groups(summary, "sex").values()) == sound
    assert (own.appraisals["validation"].groups, own.columns) == ({}, summary.columns)
    assert own.appraisals["validation"].curves == summary.appraisals["validation"].curves


def test_vertical_sites_report_by_a_column_that_one_of_them_has(tmp_path):
    table = patients(900)
    sites = {"a": table[["person", "age", "ill"]], "b": table[["person", "sex", "dose", "ill"]]}
    summary = train(
        tmp_path, **keys(mode="vertical", sites=sites, report_by="sex") | {"ignore": []}
    )
    assert sum(x.rows for x in groups(summary, "sex").values()) == summary.sites["b"].held_out_rows


def test_a_regressions_errors_grow_with_the_prediction(tmp_path):
    given = keys(1500, label="cost", model="additive")
    errors, rows = train(tmp_path, **given).appraisals["validation"].errors, held_out(given)
    missed = (fedloom.load_model(tmp_path).predict(rows)["prediction"] - rows["cost"]).abs()
    assert sum(band.rows * band.metrics["mae"] for band in errors) == pytest.approx(
        missed.sum(), 1e-4
    )
    assert errors[0].intervals["mae"][1] < errors[-1].intervals["mae"][0]


@pytest.mark.parametrize(
    ("columns", "said"),
    [(["gender"], "no column 'gender'"), (["ill"], "the label"), ({"sex": [1]}, "holds words")],
)
def test_a_column_that_cannot_group_is_named(tmp_path, columns, said):
    with pytest.raises(fedloom.InputError, match=said):
        train(tmp_path, **keys(100, report_by=columns))
