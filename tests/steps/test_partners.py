"""Vertical training in which some sites lack the label, and do not learn it."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import fedloom
from fedloom.errors import FedloomError, InputError
from fedloom.modes.vertical import partnering, products
from fedloom.parties import reading
from fedloom.parties.attendance import QuorumError
from fedloom.results import audit
from fedloom.runners.checking import check_data
from fedloom.runners.inline import train
from tests.support import lending, people
from tests.support.stepping import Stepper, replaced

KEYED = {"privacy": {"matching": "keyed"}}  # which is quicker
NEW = people.population(2000, seed=1)


def auc(folder, table=NEW, names="abc"):
    given = {name: rows for name, rows in lending.sites(table).items() if name in names}
    return roc_auc_score(table["y"], fedloom.load_model(folder).predict(given)["p_1"])


@pytest.fixture(scope="module", autouse=True)
def _fixed_noise():
    with lending.fixed_noise():
        yield


@pytest.fixture(scope="module")
def usual(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hidden")
    return folder, train(lending.federation(compare_alone=True), folder)


def test_by_default_partners_help_within_five_rounds(usual, tmp_path):
    folder, summary = usual
    assert (summary.rounds, summary.stopped_early) == (5, False)
    assert (summary.privacy.without_labels, summary.privacy.label_epsilon) == (("b", "c"), 3)
    assert {site.standing for site in summary.sites.values()} == {"helps"}
    assert summary.sites["a"].together == "better"
    assert "Site 'b' has no label 'y', and takes part without learning it." in summary.notes
    joined = people.federation(sites={"all": people.population(1500)}, model="additive", rounds=8)
    train(joined, tmp_path)
    best = roc_auc_score(NEW["y"], fedloom.load_model(tmp_path).predict(NEW)["p_1"])
    assert auc(folder) > best - 0.015


def test_the_first_ask_has_a_signal_though_the_fallback_fits_every_row(tmp_path):
    table, sizes = people.population(300), []
    table["x0"] += 6 * table["y"]

    def noting(ask, *arguments):
        sizes.append(np.abs(arguments[-1]).mean())
        ask(*arguments)

    with replaced(products, "ask", noting):
        train(lending.federation(lending.sites(table), rounds=2, **KEYED), tmp_path)
    assert sizes[0] > 0.45 > 0.1 > sizes[-1]


def test_the_saved_model_gives_the_held_out_figures_of_the_training(usual):
    folder, summary = usual
    table, held = people.population(1500), reading.site_rows(lending.federation(), "a").held
    chances = fedloom.load_model(folder).predict(lending.sites())["p_1"]
    losses = -np.log(np.where(table["y"], chances, 1 - chances))
    assert losses[held].mean() == pytest.approx(summary.metrics["validation"]["loss"], abs=1e-4)


def test_each_partner_that_is_missing_costs_only_its_own_part(usual, tmp_path):
    alone = people.federation(sites={"a": lending.sites()["a"]}, model="additive", rounds=8)
    train(alone, tmp_path)
    own = roc_auc_score(NEW["y"], fedloom.load_model(tmp_path).predict(NEW)["p_1"])
    found = [auc(usual[0], names=names) for names in ("a", "ab", "abc")]
    assert found[0] == pytest.approx(own, abs=0.003)
    assert min(np.diff(found)) > 0.04
    with pytest.raises(InputError, match="needs data from the label holder 'a'"):
        auc(usual[0], names="bc")


def test_shares_add_up_to_the_score_and_top_columns_to_the_label_holders(usual):
    new = lending.sites(NEW[:300])
    scores = fedloom.load_model(usual[0]).predict(new | {"c": new["c"][100:]}, explain=True)
    total = scores.filter(regex="^(baseline|share_)").sum(axis=1)
    np.testing.assert_allclose(total, np.log(scores["p_1"] / scores["p_0"]), atol=1e-6)
    assert scores["share_c"].isna().tolist() == [True] * 100 + [False] * 200
    assert np.corrcoef(scores["share_b"], NEW[:300][["x2", "x3"]] @ [1.5, 0.5])[0, 1] > 0.9
    assert np.std(scores["effect_1"] + scores["effect_2"] - scores["share_a"]) < 1e-4
    stronger = np.where(1.5 * NEW["x0"][:300].abs() > NEW["x1"][:300].abs(), "a.x0", "a.x1")
    assert np.mean(scores["reason_1"] == stronger) > 0.8


@pytest.mark.parametrize(
    ("classes", "keys", "metric", "least"),
    [
        (3, KEYED, "accuracy", 0.72),
        (0, {"task": "regression", **KEYED}, "r2", 0.88),
        (3, {"coordinator": {"site": "a"}, "model": "linear"}, "accuracy", 0.72),
    ],
    ids=["classes", "regression", "no third party"],
)
def test_each_task_is_learnt(tmp_path, classes, keys, metric, least):
    given = lending.sites(people.population(1500, classes=classes))
    assert train(lending.federation(given, **keys), tmp_path).metrics["validation"][metric] > least


def test_trees_at_the_label_holder_learn_how_its_columns_and_a_partners_act_together(tmp_path):
    def crossed(table):
        return table.assign(y=(table["x2"] * np.where(table["x0"] > 0.5, -1, 1) > 0) * 1)

    found = {}
    for model in ("additive", "trees"):
        given = lending.sites(crossed(people.population(1500)))
        train(lending.federation(given, model=model, **KEYED), tmp_path / model)
        found[model] = auc(tmp_path / model, crossed(NEW))
    assert found["additive"] < 0.8 < 0.93 < found["trees"]


@pytest.mark.parametrize("case", ["partial overlap", "two label holders", "only labels", "gaps"])
def test_any_mix_of_sites_learns_together(tmp_path, case):
    table, rounds = people.population(1500), 5
    given = lending.sites(table)
    if case == "partial overlap":
        given = {"a": given["a"][:1400], "b": given["b"][300:], "c": given["c"][::2]}
    elif case == "two label holders":
        given, rounds = lending.sites(table, "ab"), 8
    elif case == "only labels":
        given |= {"a": given["a"].drop(columns="y"), "registry": table[["id", "y"]]}
    else:
        given["a"] = given["a"].assign(y=table["y"].where(table.index % 5 > 0).astype("Int64"))
    assert train(lending.federation(given, rounds=8, **KEYED), tmp_path).rounds == rounds
    new = {name: NEW[rows.columns] for name, rows in given.items()}
    assert roc_auc_score(NEW["y"], fedloom.load_model(tmp_path).predict(new)["p_1"]) > 0.95


def test_a_round_goes_on_without_a_partners_answer_or_is_tried_again(tmp_path):
    def failing(*names):
        def answer(original, party, *rest):
            if party.name in names:
                raise FedloomError("its disk is full")
            original(party, *rest)

        return replaced(partnering, "answer", answer)

    steps = Stepper(lending.federation(**KEYED), tmp_path).set_up()
    with (
        failing("b", "c"),
        pytest.raises(QuorumError, match="Round 1 needs 2 of 3 sites and has 1"),
    ):
        steps.round()
    with failing("b"):
        steps.round()
    steps.round(skip=["c"])
    sites = steps.finish().sites
    assert (sites["b"].absences, sites["c"].rounds_absent) == ({1: "its disk is full"}, (2,))
    assert auc(tmp_path) > 0.95
    steps.file("b", "answer", 2).unlink()
    with pytest.raises(FedloomError, match="which the record of round 2 names, is missing"):
        audit.check_chain(steps.coordinator)


def test_parties_that_forget_all_between_steps_and_a_raised_rounds_finish_alike(tmp_path):
    def afresh(step, party, round):
        party._remembered.clear()
        return fedloom.steps.perform.perform(step, party, round)

    assert train(lending.federation(rounds=1, **KEYED), tmp_path, afresh).best_round == 1
    assert auc(tmp_path) == auc(tmp_path, names="a")
    assert train(lending.federation(**KEYED), tmp_path, afresh).rounds == 5
    assert auc(tmp_path) > 0.95
    assert not list(tmp_path.rglob("*.basis.*"))


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"coordinator": {"site": "b"}}, "Site 'b' has no label 'y', and so cannot coordinate"),
        ({"model": "mlp"}, "must be additive, linear or trees.*share_labels: true"),
        (
            {"given": lending.sites(NEW, "ab"), "privacy": {"label_holders": ["a"]}},
            "Site 'b' has the label 'y', but privacy.label_holders names 'a'",
        ),
        ({"folds": 3}, "each fold would spend label_epsilon again"),
        ({"start_from": "models:/people/1"}, "start_from cannot be used with sites that lack"),
        ({"given": lending.sites(NEW, "abc"), "model": "trees"}, "only for the label holder"),
        ({"given": lending.sites() | {"c": pd.DataFrame({"id": NEW["id"]})}}, "no column"),
    ],
)
def test_check_and_the_run_refuse_what_cannot_be_hidden(tmp_path, keys, reason):
    federation = lending.federation(**keys)
    for attempt in (lambda: check_data(federation, None), lambda: train(federation, tmp_path)):
        with pytest.raises(InputError, match=reason):
            attempt()


def test_a_partner_may_bring_arrays_such_as_an_encoders_output(tmp_path):
    def given(table, name):
        values = table[["x2", "x3", "x4"]].to_numpy() @ np.random.default_rng(0).normal(
            size=(3, 40)
        )
        np.savez(tmp_path / name, x=values, id=table["id"].to_numpy(str))
        return {"a": lending.sites(table)["a"], "b": str(tmp_path / name)}

    train(lending.federation(given(people.population(1500), "old.npz"), **KEYED), tmp_path / "run")
    scores = fedloom.load_model(tmp_path / "run").predict(given(NEW, "new.npz"))
    assert roc_auc_score(NEW["y"], scores["p_1"]) > 0.95
