import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_friedman1
from sklearn.linear_model import Ridge

import fedloom
from fedloom.errors import InputError
from fedloom.parties import reading
from fedloom.runners.inline import train
from fedloom.tracking import promotion
from tests.support import people
from tests.support.stepping import Stepper

EXACT = {"task": "regression", "validation": 0, "rounds": 40, "precision": "float64"}


def friedman():
    x, y = make_friedman1(200, 8, random_state=0)
    table = pd.DataFrame(x).add_prefix("x").assign(y=y, id=[f"p{n:03}" for n in range(200)])
    return table, {f"s{k}": table[["id", f"x{2 * k}", f"x{2 * k + 1}", "y"]] for k in range(4)}


def standardised(rows):
    x = rows.filter(regex=r"^x").to_numpy()
    return (x - x.mean(axis=0)) / x.std(axis=0)


def ridge(table):
    return Ridge(alpha=1).fit(standardised(table), table["y"]).predict(standardised(table))


def joint(folder, sites):
    return fedloom.load_model(folder).predict(sites).set_index("id").sort_index()


@pytest.mark.parametrize(("precision", "tolerance"), [("float64", 1e-6), ("float32", 1e-4)])
def test_linear_sites_predict_as_ridge_on_the_joined_table(tmp_path, precision, tolerance):
    table, sites = friedman()
    train(people.federation("vertical", sites=sites, **EXACT | {"precision": precision}), tmp_path)
    assert np.abs(joint(tmp_path, sites)["prediction"] - ridge(table)).max() < tolerance


def test_ridge_holds_with_a_site_of_only_labels_and_sites_of_none(tmp_path):
    table, sites = friedman()
    features = {name: rows.drop(columns="y") for name, rows in sites.items()}
    patchy = sites["s0"].assign(y=table["y"].where(table.index % 2 == 0))
    given = features | {"s0": patchy, "registry": table[["id", "y"]]}
    summary = train(
        people.federation("vertical", sites=given, share_labels=True, **EXACT), tmp_path
    )
    assert np.abs(joint(tmp_path, features)["prediction"] - ridge(table)).max() < 1e-5
    assert summary.sites["registry"].weight == 0


def test_ridge_holds_with_absences_as_the_last_upload_stands_in(tmp_path):
    table, sites = friedman()
    steps = Stepper(
        people.federation("vertical", sites=sites, **EXACT | {"rounds": 45}), tmp_path
    ).set_up()
    for absent in (["s1"], [], ["s2"], ["s2"], [], ["s0"]):
        steps.round(skip=absent)
    assert steps.finish().sites["s2"].rounds_absent == (3, 4)
    assert np.abs(joint(tmp_path, sites)["prediction"] - ridge(table)).max() < 1e-5


def test_with_partial_overlap_it_is_ridge_on_each_sites_share(tmp_path):
    table, sites = friedman()
    holds = np.random.default_rng(0).random((4, 200)) < 0.7
    holds[0] |= ~holds.any(axis=0)
    sites = {name: rows[held] for (name, rows), held in zip(sites.items(), holds, strict=True)}
    train(people.federation("vertical", sites=sites, **EXACT | {"rounds": 70}), tmp_path)

    blocks = []
    for rows, held in zip(sites.values(), holds, strict=True):
        share = 1 / holds.sum(axis=0)[held]
        block = np.zeros((200, 3))
        block[held] = (
            np.c_[standardised(rows), np.ones(len(rows))] * (share / share.mean())[:, None]
        )
        blocks.append(block)
    x, penalty = np.hstack(blocks), np.diag([1.0, 1.0, 0.0] * 4)
    expected = x @ np.linalg.solve(x.T @ x + penalty, x.T @ table["y"])
    assert np.abs(joint(tmp_path, sites)["prediction"] - expected).max() < 1e-3


@pytest.mark.parametrize(
    ("classes", "metric", "least"), [(2, "auc", 0.95), (3, "accuracy", 0.72), (0, "r2", 0.85)]
)
def test_sites_with_different_models_learn_each_task_together(tmp_path, classes, metric, least):
    frames = people.sites("vertical", people.population(900, classes=classes))
    sites = frames | {"b": {"data": frames["b"], "model": {"type": "mlp", "hidden": [16]}}}
    task = "classification" if classes else "regression"
    federation = people.federation("vertical", sites=sites, task=task, rounds=6, compare_alone=True)
    summary = train(federation, tmp_path)
    assert summary.metrics["validation"][metric] > least
    assert all(site.contribution > 0 for site in summary.sites.values())
    assert all(site.alone["loss"] > site.metrics["loss"] for site in summary.sites.values())
    assert [part.type for part in fedloom.load_model(tmp_path).card.parts.values()] == [
        "linear",
        "mlp",
        "linear",
    ]


def test_held_out_figures_count_each_id_once_however_many_sites_hold_it(tmp_path):
    table = people.population(900)
    sites = {
        name: rows[n * 150 :]
        for n, (name, rows) in enumerate(people.sites("vertical", table).items())
    }
    federation = people.federation("vertical", sites=sites)
    summary = train(federation, tmp_path)
    held = reading.site_rows(federation, "a").held
    right = joint(tmp_path, sites)["prediction"].to_numpy() == table["y"]
    assert summary.metrics["validation"]["accuracy"] == pytest.approx(right[held].mean())


def test_prediction_covers_ids_that_only_some_sites_hold_and_names_who_scored(tmp_path):
    train(people.federation("vertical"), tmp_path)
    new = people.sites("vertical", people.population(30, seed=1))
    model = fedloom.load_model(tmp_path)
    scores = model.predict({"a": new["a"][:20], "b": new["b"][10:], "c": new["c"][15:25]})
    assert scores["id"].tolist() == new["a"]["id"].tolist()
    assert scores["sites"][[0, 12, 17, 22, 29]].tolist() == ["a", "a+b", "a+b+c", "b+c", "b"]
    assert scores["p_1"][:10].tolist() == pytest.approx(
        model.predict({"a": new["a"][:10]})["p_1"].tolist()
    )


def test_contribution_weighting_turns_down_a_site_of_noise(tmp_path):
    sites = people.sites("vertical", people.population(1500))
    sites["noise"] = sites["a"].assign(x0=np.random.default_rng(5).normal(size=1500), x1=0.0)
    found = train(
        people.federation("vertical", sites=sites, weighting="contribution"), tmp_path
    ).sites
    assert found["noise"].weight < 0.02 < 0.1 < min(found[name].weight for name in "abc")


def test_a_fixed_weight_is_the_sites_share_of_the_joint_score(tmp_path):
    frames = people.sites("vertical")
    sites = frames | {"c": {"data": frames["c"], "weight": 0.5}}
    found = train(people.federation("vertical", sites=sites), tmp_path).sites
    assert [found[name].weight for name in "abc"] == pytest.approx([0.4, 0.4, 0.2])


def test_one_holders_gaps_are_not_filled_from_anothers_labels_without_share_labels(tmp_path):
    sites = people.sites("vertical")
    sites["b"] = sites["b"].assign(y=sites["b"]["y"].where(sites["b"].index > 2))
    with pytest.raises(
        InputError, match=r"Site 'b' has .* would reveal to it the label.*share_labels"
    ):
        train(people.federation("vertical", sites=sites), tmp_path)


def test_an_id_with_no_label_anywhere_is_left_out_but_can_be_predicted(tmp_path):
    sites = people.sites("vertical")
    given = {"a": sites["a"][:400], "b": sites["b"].drop(columns="y")}
    summary = train(people.federation("vertical", sites=given, share_labels=True), tmp_path)
    assert summary.metrics["validation"]["auc"] > 0.85
    assert joint(tmp_path, given)["p_1"][400:].between(0, 1).all()


def test_without_share_models_the_coordinator_has_no_model(tmp_path):
    summary = train(people.federation("vertical", share_models=False), tmp_path)
    assert summary.model_hash is None
    assert not (tmp_path / "model").exists()


def test_start_from_makes_the_earlier_joint_model_round_1_and_the_one_to_beat(tmp_path):
    def again(name, sites, **keys):
        federation = people.federation(
            "vertical", sites=sites, start_from=tmp_path / "first", **keys
        )
        return train(federation, tmp_path / name)

    table = people.population(1500)
    first = train(
        people.federation("vertical", sites=people.sites("vertical", table[:80]), rounds=1),
        tmp_path / "first",
    )
    sites = people.sites("vertical", table)
    unchanged, better = again("unchanged", sites, rounds=1), again("better", sites, rounds=5)
    assert (unchanged.model_hash, unchanged.beats_start) == (first.model_hash, False)
    assert joint(tmp_path / "unchanged", sites).equals(joint(tmp_path / "first", sites))
    assert better.metrics["start"] == unchanged.metrics["validation"]
    assert better.beats_start
    assert promotion.objection(better, promotion.Holder("1", first.model_hash), {}) is None

    with pytest.raises(InputError, match="has parts for 'a', 'b', 'c', but the sites with columns"):
        again("fewer", {name: sites[name] for name in "ab"})
    with pytest.raises(InputError, match="Site 'b' has no number column 'x3'"):
        again("lacking", sites | {"b": sites["b"].drop(columns="x3")})
    with pytest.raises(InputError, match="start_from needs share_models"):
        again("apart", sites, share_models=False)
