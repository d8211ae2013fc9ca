"""Resident parties over a folder. Each is a thread here; the integration tests use processes."""

import re
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import fedloom
from fedloom.errors import ChangedError
from fedloom.exchange import keyring
from fedloom.exchange.mailbox import Mailbox
from fedloom.parties.party import join
from fedloom.runners import resident, scoring, waiting
from fedloom.runners.inline import train
from tests.support import opening, people
from tests.support.stepping import keep_everything

PARTIES = ("a", "b", "c", "coordinator")


@pytest.fixture
def federation(here, monkeypatch):
    monkeypatch.setenv("FEDLOOM_KEY_DIR", str(here / "keys"))

    def make(mode="horizontal", **keys):
        keys = {"exchange": str(here / "exchange"), "wait": 120, **keys}
        return keyring.with_keys(people.federation(mode, **keys), here / "keys")

    return make


def together(play, names=PARTIES):
    """Each party's result, or its error."""
    with ThreadPoolExecutor(len(names)) as pool:
        futures = {name: pool.submit(play, name) for name in names}
    return {name: future.exception() or future.result() for name, future in futures.items()}


def trained(federation, here, names=PARTIES, **copies):
    return together(
        lambda name: resident.take_part(copies.get(name, federation), name, "t1", here / name),
        names,
    )


@pytest.mark.parametrize(("mode", "model"), [("horizontal", "trees"), ("hybrid", "linear")])
def test_every_party_ends_with_the_embedded_runs_model(federation, here, mode, model):
    results = trained(federation(mode, model=model), here)
    expected = train(people.federation(mode, model=model), here / "embedded").model_hash
    assert {name: summary.model_hash for name, summary in results.items()} == dict.fromkeys(
        PARTIES, expected
    )
    assert {fedloom.load_model(here / name).card.hash for name in PARTIES} == {expected}
    assert results["coordinator"].mlflow.model_uri == "models:/people/1"


def test_each_site_alone_gets_its_own_model_as_in_an_embedded_run(federation, here):
    keys = {"training": {"local": ["*.bias"]}, "personalise": True}
    results = trained(federation(**keys), here)
    train(people.federation(**keys), here / "embedded")
    for site in people.SITES:
        assert [folder.name for folder in (here / site / "site-models").iterdir()] == [site]
        expected = fedloom.load_model(here / "embedded/site-models" / site).card.hash
        assert fedloom.load_model(here / site).card.hash == expected
    assert results["coordinator"].mlflow.model_uri is None
    assert not list((here / "coordinator").rglob("*.safetensors"))


def test_a_party_writes_and_deletes_only_under_its_own_prefix(federation, here, monkeypatch):
    touched, start = defaultdict(set), Mailbox.__init__

    def watched(box, store, training, owner, *keys):
        for verb in ("put", "create", "delete"):
            method = getattr(store, verb)
            setattr(
                store,
                verb,
                lambda path, *rest, m=method: touched[owner].add(path) or m(path, *rest),
            )
        start(box, store, training, owner, *keys)

    monkeypatch.setattr(Mailbox, "__init__", watched)
    trained(federation("hybrid"), here)
    prefixes = {
        name: {re.sub("/(commits|payloads)/.*", "", p) for p in paths}
        for name, paths in touched.items()
    }
    assert prefixes == {"coordinator": {"coordinator"}} | {
        name: {f"sites/{name}"} for name in "abc"
    }


def test_a_difference_in_the_job_is_refused_and_the_others_learn_why(federation, here):
    results = trained(federation(wait=6), here, b=federation(training={"epochs": 9}))
    assert isinstance(results["b"], ChangedError)
    assert "training.epochs is 9 here but the default there" in str(results["b"])
    assert re.search(r"step register from 'b'.*training\.epochs is 9", str(results["coordinator"]))


def test_a_party_that_never_comes_is_named_after_the_wait(federation, here):
    [error] = trained(federation(wait=0.2), here, ["a"]).values()
    assert error.exit_code == 1
    assert "Waited 0.2 s in vain for step open from 'coordinator'" in str(error)


def test_a_site_refuses_rounds_past_its_own_and_still_gets_the_model(federation, here):
    results = trained(federation(), here, b=federation(rounds=2))
    assert results["b"].sites["b"].absences == {3: "its copy of the file allows only 2 rounds"}
    assert results["b"].model_hash == results["coordinator"].model_hash


def test_more_rounds_continue_even_if_the_sites_start_first(federation, here, monkeypatch):
    trained(federation(rounds=2), here)

    def play(name):
        time.sleep(1.5 * (name == "coordinator"))
        return resident.take_part(federation(rounds=4), name, "t1", here / name)

    expected = train(people.federation(rounds=4), here / "embedded").model_hash
    assert {(summary.rounds, summary.model_hash) for summary in together(play).values()} == {
        (4, expected)
    }


def test_a_round_goes_on_at_the_deadline_without_a_silent_site(federation, here, monkeypatch):
    perform = resident.perform
    monkeypatch.setattr(
        resident,
        "perform",
        lambda step, party, round: (
            round if (party.name, round) == ("c", 2) else perform(step, party, round)
        ),
    )
    summary = trained(federation(deadline=4), here)["coordinator"]
    assert summary.sites["c"].absences == {2: "it sent nothing in time"}


def test_a_dead_site_costs_the_deadline_once(federation, here, monkeypatch):
    perform, missing_after, timed_out = resident.perform, waiting.Waiter.missing_after, []

    def counting(waiter, limit, what, *rest):
        began = time.monotonic()
        missing = missing_after(waiter, limit, what, *rest)
        timed_out.extend([what] * (time.monotonic() - began >= limit))
        return missing

    def mortal(step, party, round):
        if (party.name, round) == ("c", 2):
            raise SystemExit
        return perform(step, party, round)

    monkeypatch.setattr(resident, "perform", mortal)
    monkeypatch.setattr(waiting.Waiter, "missing_after", counting)
    summary = trained(federation(deadline=4, rounds=4), here)["coordinator"]
    assert summary.sites["c"].rounds_absent == (2, 3, 4)
    assert timed_out == ["step train of round 2"]


def test_polling_a_bucket_backs_off(federation, monkeypatch):
    party, clock, looks = join(federation(), "a", "t1"), [0.0], []
    party.box.store.address = "s3://bucket"
    fake = type(
        "Time",
        (),
        {"monotonic": lambda: clock[0], "sleep": lambda s: clock.__setitem__(0, clock[0] + s)},
    )
    monkeypatch.setattr(waiting, "time", fake)
    waiter = waiting.Waiter(party, resident.Progress(1, quiet=True))
    for limit, most in ((60, 40), (3600, 290)):
        looks.clear()
        assert waiter.missing_after(limit, "news", ["coordinator"], looks.append) == ["coordinator"]
        assert 20 < len(looks) <= most


@pytest.fixture
def scored(federation, here, monkeypatch):
    """A finished vertical training in which only site a is to get scores, and new rows."""
    keep_everything(monkeypatch)
    job = federation("vertical", scores_to=["a"])
    trained(job, here)
    new = people.sites("vertical", people.population(60, seed=1))
    for name, span in {"a": slice(0, 50), "b": slice(10, 60), "c": slice(30, 60)}.items():
        new[name][span].drop(columns="y").sample(frac=1).to_csv(
            here / f"new-{name}.csv", index=False
        )

    def score(names=PARTIES, batch="march", job=job):
        return together(
            lambda name: scoring.take_part(job, name, "t1", batch, f"new-{name}.csv", here / name),
            names,
        )

    return job, score


def test_joint_scoring_gives_the_scores_of_predict_to_scores_to_alone(scored, here):
    job, score = scored
    files = score()
    assert [name for name in PARTIES if files[name]] == ["a"]
    train(people.federation("vertical"), here / "embedded")
    expected = fedloom.load_model(here / "embedded").predict(
        {name: f"new-{name}.csv" for name in "abc"}
    )[:50]
    found = pd.read_csv(files["a"])
    pd.testing.assert_frame_equal(found[expected.columns], expected, check_dtype=False, atol=1e-6)
    odds = np.log(found["p_1"] / found["p_0"])
    assert found[["share_a", "share_b", "share_c"]].sum(axis=1).tolist() == pytest.approx(
        list(odds)
    )
    assert (
        np.std((found["effect_1"] + found["effect_2"] - found["share_a"])[found["sites"] == "a"])
        < 1e-5
    )

    readable = {name: set(opening.everything(join(job, name, "t1"))) for name in PARTIES}
    holding = {
        name: {part for sender, step, _, part in found if step == "offer" and sender != name}
        for name, found in readable.items()
    }
    assert holding == {"a": {"body", "table"}, "b": set(), "c": set(), "coordinator": set()}
    assert not [key for key in readable["b"] if key[0] != "b" and key[3] == "gradients"]
    assert not [key for key in readable["coordinator"] if key[3] == "model"]
    assert not (here / "coordinator/model").exists()
    with pytest.raises(fedloom.InputError, match="one site's part of a joint model"):
        fedloom.load_model(here / "a")


def test_a_silent_site_fails_the_batch_and_a_batch_name_is_not_reused(scored, here):
    job, score = scored
    results = score(["a", "b", "coordinator"], job=job.model_copy(update={"wait": 1}))
    assert "step score from 'c'" in str(results["a"])
    assert "step collect from 'a'" in str(results["coordinator"])
    assert not list(here.glob("a/scores*"))
    pd.read_csv("new-a.csv")[1:].to_csv("new-a.csv", index=False)
    assert "gave other data to batch 'march'" in str(score(["a"])["a"])

    hasty = job.model_copy(update={"wait": 0.1})
    april = str(score(["coordinator"], "april", hasty)["coordinator"])
    assert "step collect from 'a'" in april and "last stopped" not in april
    pd.read_csv("new-a.csv").drop(columns="id").to_csv("new-a.csv", index=False)
    score(["a"], "april")
    assert "'a' last stopped" in str(score(["coordinator"], "april", hasty)["coordinator"])


def test_ids_that_do_not_match_are_never_scored_in_silence(scored, here, caplog):
    _, score = scored

    def respell(name):
        rows = pd.read_csv(f"new-{name}.csv")
        rows.assign(id=name + rows["id"]).to_csv(f"new-{name}.csv", index=False)

    respell("c")
    assert set(pd.read_csv(score()["a"])["sites"]) == {"a", "a+b"}
    assert "None of these IDs is at 'c'" in caplog.text
    assert "was scored on" not in caplog.text
    score(["a"])
    assert "Batch 'march' was scored on" in caplog.text

    respell("a")
    results = score(batch="april")
    for error in (results["a"], results["coordinator"]):
        assert isinstance(error, fedloom.InputError)
        assert "no other site has scored any ID of 'a'" in str(error)
    assert not (here / "a/scores-april.csv").exists()


def test_parties_cross_validate_and_each_site_gets_a_report_of_its_own(federation, here):
    results = trained(federation(model="linear", rounds=2, folds=2, compare_alone=True), here)
    rows = sum(site.rows for site in results["a"].sites.values())
    assert {summary.appraisals["validation"].rows for summary in results.values()} == {rows}
    page = (here / "a" / "report.html").read_text()
    assert "For site 'a'" in page
    assert all(f'<section id="{name}">' in page for name in ("threshold", "columns", "joining"))
    assert page.count('class="standing') == 1
