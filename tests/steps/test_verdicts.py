"""What a training says of its model and its sites holds beyond chance."""

import numpy as np
import pytest

import fedloom
from fedloom.errors import InputError
from fedloom.runners.inline import train
from fedloom.tracking.report import words
from tests.support import people


def inverted(rows):
    return rows.assign(y=1 - rows["y"])


@pytest.mark.parametrize("mode", people.MODES)
def test_a_model_with_nothing_to_learn_is_called_no_better_than_a_constant(tmp_path, mode):
    table = people.population(600).assign(y=(np.random.default_rng(1).random(600) < 0.08) * 1)
    summary = train(people.federation(mode, sites=people.sites(mode, table)), tmp_path)
    assert words.opening(summary)[0].startswith("The model is no better than always answering '0'")
    assert "helps" not in {site.standing for site in summary.sites.values()}


def test_a_regression_names_its_constant_in_the_labels_units(tmp_path):
    table = people.population(600).assign(y=np.random.default_rng(1).normal(500, 1, 600))
    federation = people.federation(sites=people.sites(table=table), task="regression")
    summary = train(federation, tmp_path)
    assert summary.against_constant.won is False
    assert float(summary.constant) == pytest.approx(500, abs=0.5)


def test_a_rare_class_opens_with_how_many_are_found_at_what_cost(tmp_path):
    table = people.population(4500, classes=0)
    table["y"] = np.where(table["y"] > table["y"].quantile(0.95), "ill", "well")
    test, keys = table[3000:], {"training": {"learning_rate": 0.3}}
    federation = people.federation(sites=people.sites(table=table[:3000]), test=test, **keys)
    summary = train(federation, tmp_path)
    said, ill = (
        fedloom.load_model(tmp_path).predict(test)["prediction"] == "ill",
        test["y"] == "ill",
    )
    assert words.opening(summary)[0].startswith(
        f"Of the {ill.sum()} rows of the rare class 'ill' in the test set of 1,500 rows, the "
        f"model finds {(said & ill).sum()}, at the cost of {(said & ~ill).sum()} false alarm"
    )


def test_better_and_worse_than_alone_are_said_only_beyond_chance(tmp_path):
    sites = {name: people.population(500, seed) for seed, name in enumerate("abcd")}
    sites["d"] = inverted(sites["d"])
    keys = {"compare_alone": True, "rounds": 6, "training": {"learning_rate": 0.3}}
    summary = train(people.federation(sites=sites, id=None, ignore=["id"], **keys), tmp_path)
    assert [site.together for site in summary.sites.values()] == [None, None, None, "worse"]
    assert "is worse at d and not clearly different at 3 sites" in words.payoff(summary)


@pytest.mark.parametrize(("classes", "rounds"), [(0, 2), (0, 8), (2, 4), (3, 4)])
def test_vertical_sites_of_noise_do_not_help(tmp_path, classes, rounds):
    table, random = people.population(600, classes=classes), np.random.default_rng(1)
    noise = {f"n{k}": table[["id", "y"]].assign(x=random.normal(size=600)) for k in range(4)}
    sites = {"real": table, **noise, "n3": noise["n3"][:400]}
    task = "classification" if classes else "regression"
    summary = train(people.federation("vertical", sites=sites, task=task, rounds=rounds), tmp_path)
    assert [name for name, site in summary.sites.items() if site.standing == "helps"] == ["real"]


@pytest.mark.parametrize(
    ("names", "classes", "named"), [("ab", 2, "ab"), ("abc", 2, "b"), ("abc", 0, "b")]
)
def test_opposite_labels_stop_a_vertical_training_and_are_named(tmp_path, names, classes, named):
    sites = people.sites("vertical", people.population(classes=classes))
    sites = {name: inverted(sites[name]) if name == "b" else sites[name] for name in names}
    task = "classification" if classes else "regression"
    with pytest.raises(InputError, match="labels disagree on the same IDs") as caught:
        train(people.federation("vertical", sites=sites, task=task), tmp_path)
    assert [name for name in names if f"Site '{name}'" in str(caught.value)] == list(named)


def test_a_few_differing_labels_are_noted_and_stop_nothing(tmp_path):
    sites = people.sites("vertical")
    sites["c"] = sites["c"].assign(y=sites["c"]["y"] ^ 1 * (sites["c"].index % 10 == 0))
    summary = train(people.federation("vertical", sites=sites), tmp_path)
    assert summary.notes[-1].endswith(
        "IDs. Site 'c' differs from the others on 10% of the 450 IDs that it shares."
    )
    assert summary.sites["c"].standing != "suspect"


@pytest.mark.parametrize(("names", "named"), [("ab", "ab"), ("abc", "b"), ("ac", "")])
def test_hybrid_sites_whose_labels_disagree_are_named(tmp_path, names, named):
    table = people.population(300)
    sites = {name: inverted(table) if name == "b" else table for name in names}
    summary = train(people.federation("hybrid", sites=sites, rounds=2), tmp_path)
    notes = " ".join(summary.notes)
    assert [name for name in names if f"Site '{name}' differs" in notes] == list(named)
    assert [n for n, site in summary.sites.items() if site.standing == "suspect"] == list(named)
