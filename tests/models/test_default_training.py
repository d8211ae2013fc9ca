"""Default settings reach the pooled fit, however the rows lie."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from torch import nn

import fedloom
from fedloom.methods.newton import Newton
from fedloom.runners.folder import history_of
from fedloom.runners.inline import train
from tests.support import people
from tests.support.stepping import Stepper


def encoded(table):
    numbers = table.select_dtypes("float").drop(columns="y", errors="ignore")
    categories = pd.get_dummies(table.drop(columns=[*numbers, "y", "id"]), dtype=float)
    return np.c_[(numbers - numbers.mean()) / numbers.std(ddof=0), categories]


@pytest.mark.parametrize("mode", ["horizontal", "hybrid"])
def test_correlated_categories_on_sites_sorted_by_label_give_the_ridge_fit(tmp_path, mode):
    table, rng = people.population(900, classes=0), np.random.default_rng(0)
    maker = rng.integers(10, size=900)
    dealer = np.where(rng.random(900) < 0.8, maker, rng.integers(10, size=900))
    table["y"] += 3 * (rng.normal(size=10)[maker] + rng.normal(size=10)[dealer])
    table = table.assign(maker=[f"m{n}" for n in maker], dealer=[f"d{n}" for n in dealer])
    sites = people.sites(mode, table.sort_values("y"))
    train(people.federation(mode, sites=sites, task="regression", validation=0), tmp_path)
    expected = Ridge().fit(encoded(table), table["y"]).predict(encoded(table))
    found = fedloom.load_model(tmp_path).predict(table)["prediction"]
    assert found.to_numpy() == pytest.approx(expected, abs=0.02)


def test_a_site_with_no_trust_has_no_effect_on_the_linear_model(tmp_path):
    table, hashes = people.population(1200), []
    sound = {name: table[n * 300 : n * 300 + 300] for n, name in enumerate("abc")}
    inverted = table[900:].assign(y=1 - table["y"])
    for name, odd in {"inverted": inverted, "worse": inverted.assign(x0=-inverted["x0"])}.items():
        for site, rows in (sound | {"d": odd}).items():
            np.savez(tmp_path / site, x=rows[people.NUMBERS].to_numpy(), y=rows["y"])
        sites = {site: tmp_path / f"{site}.npz" for site in "abcd"}
        federation = people.federation(sites=sites, id=None, validation=0, rounds=6)
        summary = train(federation, tmp_path / name)
        assert summary.sites["d"].trust == 0
        hashes.append(summary.model_hash)
    assert hashes[0] == hashes[1]
    expected = LogisticRegression(tol=1e-8).fit(table[:900][people.NUMBERS], table[:900]["y"])
    weights = history_of(tmp_path / "worse").weights(6)["layers.0.weight"]
    assert weights == pytest.approx(expected.coef_, abs=0.02)


def test_a_small_site_with_a_class_of_its_own_is_not_cut(tmp_path):
    table = people.population(3000, classes=3)
    usual = table[table["y"] < 2]
    sites = people.sites(table=usual) | {"small": table[table["y"] == 2][:40]}
    train(people.federation(sites=sites, rounds=8), tmp_path)
    shares = [s for entry in history_of(tmp_path).entries for s in entry.record.shares.values()]
    assert {(share.trust, share.scale) for share in shares} == {(1, 1)}


@pytest.mark.parametrize("factor", [-4, 100])
def test_a_reversed_or_overlong_gradient_does_not_spoil_the_model(tmp_path, monkeypatch, factor):
    honest, table = Newton.terms, people.population(1500)

    def terms(self, batches, rows, *rest):
        found = honest(self, batches, rows, *rest)
        found[: self.parameters] *= factor if rows < 200 else 1
        return found

    monkeypatch.setattr(Newton, "terms", terms)
    sites = people.sites(table=table[:900]) | {"d": table[900:1100]}
    summary = train(people.federation(sites=sites, test=table[1100:], rounds=6), tmp_path)
    assert summary.metrics["test"]["accuracy"] > 0.87
    assert any(words in summary.sites["d"].verdict for words in ("do not follow", "too long"))


def test_an_mlp_learns_from_sites_of_one_class_each_and_outlasts_an_absence(tmp_path):
    table = people.population(1200)
    table["y"] ^= (np.random.default_rng(0).random(1200) < 0.15).astype(int)
    sites = {f"s{n}": table[table["y"] == n % 2][n // 2 :: 2] for n in range(4)}
    settings = {"model": "mlp", "rounds": 9, "patience": 0, "test": people.population(seed=1)}
    steps = Stepper(people.federation(sites=sites, **settings), tmp_path).set_up()
    for round in range(1, 10):
        steps.round(skip=["s0"] if round == 5 else [])
    steps.finish()
    found = [entry.record.model.test["accuracy"] for entry in history_of(tmp_path).entries]
    assert min(found[3], found[8]) > 0.85


@pytest.mark.parametrize(("most", "optimizer"), [(1000, "newton"), (1, "sgd")])
def test_the_parameters_that_are_shown_are_those_that_were_used(
    tmp_path, monkeypatch, most, optimizer
):
    for module in ("exchange.history", "modes.families.networks.solving"):
        monkeypatch.setattr(f"fedloom.{module}.MAX_PARAMETERS", most)
    train(people.federation(rounds=1), tmp_path)
    shown = history_of(tmp_path).parameters
    assert shown["training.optimizer"] == optimizer
    assert ("training.learning_rate" in shown) == (optimizer == "sgd")


def test_categories_that_are_kept_sparse_give_the_ridge_fit(tmp_path, monkeypatch):
    monkeypatch.setattr("fedloom.data.schema.encoding._MOST_DENSE", 0)
    table, rng = people.population(9000, classes=0), np.random.default_rng(0)
    for name in ("maker", "dealer", "town"):
        codes = rng.integers(70, size=len(table))
        table[name], table["y"] = np.char.add("k", codes.astype(str)), table.y + np.sin(codes)
    keys = {"task": "regression", "validation": 0, "rounds": 8}
    train(people.federation(sites=people.sites(table=table), **keys), tmp_path)
    expected = Ridge().fit(encoded(table), table["y"]).predict(encoded(table))
    found = fedloom.load_model(tmp_path).predict(table)["prediction"]
    assert found.to_numpy() == pytest.approx(expected, abs=0.02)


def test_an_embedding_learns_in_a_few_rounds(tmp_path):
    def words(seed):
        rng = np.random.default_rng(seed)
        y = rng.integers(3, size=200)
        return list(zip(3 * rng.integers(20, size=(200, 8)) + y[:, None], y, strict=True))

    def model():
        return nn.Sequential(nn.EmbeddingBag(60, 24), nn.Linear(24, 3))

    sites = {name: partial(words, seed) for seed, name in enumerate("abc")}
    keys = {"sites": sites, "model": model, "id": None, "rounds": 2}
    assert train(people.federation(**keys), tmp_path).metrics["validation"]["loss"] < 0.15
