"""`privacy.epsilon`, through the real steps."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from torch import nn

import fedloom
from fedloom.config import loading
from fedloom.errors import BudgetError, ChangedError, FedloomError, InputError
from fedloom.exchange import keyring
from fedloom.exchange.address import Address
from fedloom.exchange.messages import Failure, Masked, Registration, Upload
from fedloom.methods.metrics import Tally
from fedloom.modes.private import shares, spending
from fedloom.names import COORDINATOR
from fedloom.parties import attendance, ledger, registration
from fedloom.parties.party import join
from fedloom.privacy import columns
from fedloom.privacy.budget import Purpose
from fedloom.protocol import Step
from fedloom.runners import embedded, inline
from fedloom.tracking.report import words
from tests.support import people, snippets
from tests.support.commands import invoke
from tests.support.stepping import Stepper, keep_everything, replaced

RANGES = {**{name: [-3, 3] for name in people.NUMBERS}, "colour": ["red", "green", "blue"]}


@pytest.fixture(autouse=True)
def _own_ledgers(_no_ambient_services, monkeypatch, tmp_path):
    monkeypatch.setenv("FEDLOOM_KEY_DIR", str(tmp_path / "home"))


def keys(mode="horizontal", rows=1800, target=2, **changes):
    task = {"classes": list(range(target))} if target else {"task": "regression"}
    sites = people.sites(mode, people.population(rows, classes=target))
    return {"sites": sites, "model": None, "privacy": {"epsilon": 3}, "rounds": 2, **task} | changes


def federation(mode="horizontal", **changes):
    return people.federation(mode, **keys(mode, **changes))


def spent(site="a"):
    return ledger.total(ledger.readable(federation(rows=30), site).values())[0]


def with_caps(**caps):
    sites = keys()["sites"]
    return federation(sites=sites | {"a": {"data": sites["a"], **caps}}, rounds=1)


@pytest.mark.parametrize(
    ("target", "figure", "least"), [(2, "auc", 0.92), (3, "auc", 0.85), (0, "r2", 0.8)]
)
def test_epsilon_and_classes_are_all_that_a_table_needs(tmp_path, target, figure, least):
    test = people.population(300, 1, target)
    summary = inline.train(
        federation(target=target, rounds=7, test=test, rows=3000), tmp_path / "run"
    )
    assert (summary.model_type, summary.best_round) == ("additive", 7)
    assert (summary.privacy.epsilon, summary.privacy.delta) == (3, 1e-5)
    assert summary.metrics["test"][figure] > least
    assert summary.against_constant.won
    assert "one row makes no result of this training more than 20.1 times" in words.privacy(summary)
    model = fedloom.load_model(tmp_path / "run")
    assert len(model.predict(test)) == 300
    assert "green" not in model.card.model_dump_json()
    assert spent() == pytest.approx(3)


def test_the_manuals_file_trains(here):
    table = people.population(2000).drop(columns="id").rename(columns={"y": "left"})
    table[:1000].to_csv("north.csv", index=False)
    table[1000:].to_csv("south.csv", index=False)
    (here / "churn.yaml").write_text(snippets.blocks("docs/differential-privacy.md", "yaml")[0])
    summary = inline.train(loading.load(here / "churn.yaml"), here / "run")
    assert summary.metrics["validation"]["accuracy"] > 0.78


def test_held_out_figures_come_near_the_exact_ones(tmp_path):
    given = federation(rows=6000, validation=0.5, rounds=4, test=people.population(3000, 1))
    noised, exact = map(inline.train(given, tmp_path / "run").metrics.get, ("validation", "test"))
    assert noised.keys() == {"loss", "accuracy", "auc"}
    assert noised == pytest.approx({name: exact[name] for name in noised}, abs=0.06)


def test_two_trainings_with_one_seed_draw_other_noise_and_other_lots(tmp_path):
    found = []
    for name in ("one", "two"):
        # With the same keys, too.
        if found:
            shutil.copytree(tmp_path / "one" / "keys", tmp_path / name / "keys")
        site = Stepper(federation(), tmp_path / name).set_up().parties["a"]
        noise = spending.noised(site, Purpose.RESULT, np.zeros(4))
        found.append((noise, registration.own_rows(site).held))
    assert (found[0][0] != found[1][0]).all()
    assert (found[0][1] != found[1][1]).any()


def test_the_sum_has_the_whole_noise_even_without_one_sites_share(tmp_path, monkeypatch):
    keep_everything(monkeypatch)
    run = Stepper(federation(), tmp_path / "run").set_up()
    letters = [run.coordinator.box.read(Address(s, Step.MASK), Masked) for s in people.SITES]
    total = shares.total(letters, "surveys", 6 * columns.LENGTH)
    whole = spending.budget(run.coordinator).noise(Purpose.COLUMNS)
    deviation = np.median(np.abs(total)) / 0.6745  # nearly all cells are empty
    assert deviation * (2 / 3) ** 0.5 == pytest.approx(whole, rel=0.03)
    assert np.abs(shares.total(letters[:2], "surveys", len(total))).mean() > 1e6


def test_only_what_is_noised_or_public_passes_the_gate(tmp_path):
    run = Stepper(federation(), tmp_path / "run").set_up()
    site = run.parties["a"]
    sent = site.box.read(Address("a", Step.REGISTER), Registration).message
    assert (sent.target, sent.features.columns, sent.notes, sent.fingerprint) == (None, (), (), "")
    exact = Tally(rows=20, weight=20, sums={"loss": 1})
    for message in (
        Upload(held_out=exact, size=1),
        Upload(held_out=None, size=1, norm=2),
        sent.model_copy(update={"notes": ("3 rows have no label",)}),
    ):
        with pytest.raises(FedloomError, match="may not leave the site"):
            site.box.draft(Step.TRAIN, 1).commit(message, [COORDINATOR])


def test_no_row_is_dropped_or_held_out_because_of_another(tmp_path):
    table = people.population(40, classes=0).drop(columns="id")
    table.loc[0, "y"] = 1e9
    ranges = RANGES | {"y": [0, 20]}
    given = federation(
        target=0,
        id=None,
        sites={"a": pd.concat([table] * 2), "b": table},
        validation=0.2,
        privacy={"epsilon": 3, "ranges": ranges},
    )
    site = registration.own_rows(Stepper(given, tmp_path / "run").set_up().parties["a"])
    assert len(site.rows) == 80
    assert (site.held[:40] != site.held[40:]).any()


def test_a_runs_name_is_no_plain_hash_of_the_data(here):
    name = embedded.default_folder(given := federation(rows=60))
    assert embedded.default_folder(given) == name
    shutil.rmtree(here / "runs")
    assert embedded.default_folder(given) != name


def test_the_chance_of_a_rare_class_is_not_lowered_by_clipping(tmp_path):
    table = people.population(9000, classes=0).drop(columns=["x0", "x2"])
    table["y"] = (table["y"] > table["y"].quantile(0.9)) * 1
    inline.train(federation(sites={"a": table}, rounds=8), tmp_path / "run")
    chances = fedloom.load_model(tmp_path / "run").predict(table)["p_1"]
    assert chances.mean() == pytest.approx(0.1, abs=0.015)


def test_a_sites_failure_tells_the_others_nothing_of_its_rows(tmp_path):
    def fail(original, *_):
        raise InputError("17 rows are bad")

    run = Stepper(federation(), tmp_path / "run").set_up()
    run.do("next_round")
    with replaced(spending, "noised", fail):
        run.do("train", 1, skip=("b", "c"))
    note = attendance.note_address("a", "train", run.coordinator.turn())
    assert "17" not in run.coordinator.box.read(note, Failure).message.reason


def test_a_step_done_again_gives_the_same_and_spends_nothing_more(tmp_path):
    run = Stepper(federation(), tmp_path / "run").set_up()
    run.do("next_round")
    sent = []
    for _ in range(3):
        run.do("train", 1)
        sent.append(run.parties["a"].box.read(Address("a", Step.TRAIN, 1), Upload).message)
        run.file("a", "train", 1).unlink()
        run.parties["a"] = run.run.party("a")
    assert sent[0] == sent[2]
    assert inline.train(federation(), tmp_path / "run").rounds == 2
    assert spent() == pytest.approx(3)
    with pytest.raises(ChangedError, match="none is left"):
        inline.train(federation(rounds=3), tmp_path / "run")


def test_a_changed_input_uses_up_a_later_round_and_then_only_noise_is_left(tmp_path):
    site = Stepper(federation(), tmp_path / "run").set_up().parties["a"]
    answers = [
        spending.noised(site, Purpose.UPDATES, np.array([n * 1e6]), 1)[0] for n in (1, 2, 3, 1)
    ]
    assert np.round(np.array(answers) / 1e6).tolist() == [1, 2, 0, 1]
    assert answers[0] == answers[3]
    with pytest.raises(BudgetError, match="Start a new training"):
        spending.counts(site, 7)


def test_a_site_that_is_lost_within_a_round_leaves_a_sum_with_the_whole_noise(tmp_path):
    run = Stepper(federation(rounds=6), tmp_path / "run").set_up()
    run.round()
    run.do("next_round")
    run.phase(["train", "weigh"], 2)
    run.phase(["mask", "aggregate"], 2, skip=["c"])
    summary = run.finish()
    assert summary.sites["c"].rounds_absent == (2,)
    assert summary.against_constant.won
    assert shares.part(run.coordinator, "a", ["a", "b"]) == 1
    assert spent() == pytest.approx(3)


def test_a_site_keeps_to_its_caps_over_trainings_and_status_shows_its_ledger(tmp_path):
    with pytest.raises(BudgetError, match="max_epsilon"):
        inline.train(with_caps(max_epsilon=2), tmp_path / "none")
    assert not spent()
    for name in ("first", "second"):
        inline.train(with_caps(max_total_epsilon=5), tmp_path / name)
    with pytest.raises(BudgetError, match=r"would take it to 5.66"):
        inline.train(with_caps(max_total_epsilon=5), tmp_path / "third")
    shown = invoke("status", tmp_path / "second").out
    assert (
        "Site 'a' has spent epsilon 4.46 in all, with delta 1e-05:\n  first: 3\n  second: 3"
        in shown
    )
    sites = {"a": {"data": people.population(), "max_epsilon": 2}}
    with pytest.raises(BudgetError, match=r"needs privacy.epsilon"):
        inline.train(people.federation(sites=sites), tmp_path / "plain")


def test_a_pod_keeps_its_ledger_in_the_exchange_apart_from_the_training(tmp_path, monkeypatch):
    run = Stepper(federation(), tmp_path / "run")
    monkeypatch.setenv("FEDLOOM_KEY", keyring.key_file("a", run.run.key_folder).read_text())
    run.parties["a"] = join(run.federation, "a", run.run.training_id)
    run.set_up()
    assert list((run.root.parent / "fedloom.ledger" / "sites" / "a" / "charges").iterdir())
    assert (spent("a"), spent("b")) == (0, pytest.approx(3))
    assert ledger.total(ledger.readable(run.federation, "a").values())[0] == pytest.approx(3)


def test_small_sites_are_asked_for_ranges_before_more_than_their_counts_is_spent(tmp_path):
    with pytest.raises(InputError, match="Declare columns"):
        inline.train(federation(rows=300, privacy={"epsilon": 1}), tmp_path / "small")
    assert spent() < 0.15
    given = federation(
        rows=600, rounds=6, privacy={"epsilon": 2, "ranges": RANGES}, test=people.population(seed=1)
    )
    assert inline.train(given, tmp_path / "declared").metrics["test"]["auc"] > 0.88


def test_check_says_how_the_budget_is_shared_and_whether_it_is_enough(tmp_path, here):
    file = people.write(tmp_path, **keys(rows=1200))
    shown = invoke("check", file).out
    assert "2% to row counts, 20% to finding what 6 column(s) hold, 5% to rating" in shown
    assert "The sites are small for this epsilon" in shown
    assert "It reads, with noise" in shown
    assert not spent()


def test_in_hybrid_mode_one_holder_uses_each_person(tmp_path):
    run = Stepper(federation("hybrid", rounds=4), tmp_path / "run").set_up()
    used = [
        np.array(registration.own_rows(site).rows.ids.tolist())[spending.used(site)]
        for site in map(run.parties.get, people.SITES)
    ]
    assert sorted(np.concatenate(used)) == people.population(1800)["id"].tolist()
    summary = run.finish()
    assert (summary.overlap, summary.privacy.unit) == (None, "person")
    assert summary.against_constant.won


def test_an_inverted_site_loses_its_weight(tmp_path):
    sites = {name: people.population(1000, seed) for seed, name in enumerate("abcd")}
    sites["d"] = sites["d"].assign(y=1 - sites["d"]["y"])
    found = inline.train(federation(sites=sites, rounds=5), tmp_path / "run").sites
    assert [site.standing for site in found.values()] == ["helps"] * 3 + ["suspect"]
    assert found["d"].weight == 0


def normalising(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 8), nn.BatchNorm1d(8), nn.Tanh(), nn.Linear(8, outputs))


def by_batch(inputs, outputs):
    return nn.Sequential(
        nn.BatchNorm1d(inputs, track_running_stats=False), nn.Linear(inputs, outputs)
    )


@pytest.mark.parametrize(
    "changes",
    [
        {"model": "linear", "privacy": {"epsilon": 3, "secure_aggregation": False}},
        {"model": normalising, "sites": {"a": people.population(1500)}},
    ],
    ids=["linear in the open", "own model at one site"],
)
def test_networks_train_by_dp_sgd(tmp_path, changes):
    summary = inline.train(federation(test=people.population(seed=1), **changes), tmp_path / "run")
    assert summary.metrics["test"]["auc"] > 0.9
    assert [charge.sampled for charge in ledger.readable(federation(), "a").values()] == [True]


def test_a_model_that_mixes_rows_is_refused_before_anything_is_spent(tmp_path):
    with pytest.raises(InputError, match=r"layer '0' \(BatchNorm1d\)"):
        inline.train(federation(model=by_batch), tmp_path / "run")
    assert not spent()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": "trees"}, "cover model: trees"),
        ({"mode": "vertical"}, "cover mode: vertical"),
        ({"training": {"fit": "loop.py:fit"}}, "cover training.fit"),
        ({"training": {"metrics": "loop.py:scores"}}, "cover training.metrics"),
        ({"training": {"local": ["layers.0"]}, "model": "mlp"}, "cover training.local"),
        ({"compare_alone": True}, "cover compare_alone"),
        ({"personalise": True}, "cover personalise"),
        ({"folds": 3}, "cover folds"),
        ({"report_by": "colour"}, "cover report_by"),
        ({"threshold": {"sensitivity": 0.9}}, "cover threshold.sensitivity"),
        ({"task": "survival"}, "cover task: survival"),
        ({"weighting": "rule.py:rate"}, "cover weighting"),
        ({"aggregation": "median"}, "cover aggregation: median"),
        ({"classes": {}}, "needs classes"),
        ({"privacy": {"epsilon": 3, "ranges": {"x0": [3, 1]}}}, "lowest value first"),
        ({"privacy": {"ranges": {"x0": [1, 3]}}}, "need privacy.epsilon"),
    ],
)
def test_the_file_is_refused_for_what_epsilon_does_not_cover(changes, message):
    with pytest.raises(InputError, match=message):
        loading.load(keys=people.keys(**keys(rows=30)) | changes)


def test_ranges_survive_the_way_to_a_pod():
    ranges = {
        "x": [0, 1.5],
        "day": ["2020-01-01", "2021-01-01"],
        "ward": [1, 2, 3],
        "sex": ["f", "m"],
    }
    privacy = federation(rows=30, privacy={"epsilon": 1, "ranges": ranges}).privacy
    assert type(privacy).model_validate(json.loads(privacy.model_dump_json())) == privacy
    assert [type(values[0]).__name__ for values in privacy.ranges.values()] == [
        "float",
        "date",
        "str",
        "str",
    ]
