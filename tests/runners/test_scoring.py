"""Resident parties train with hidden labels, and then score batches as a lender would."""

import threading
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest

import fedloom
from fedloom.exchange import keyring
from fedloom.methods import lookup
from fedloom.runners import resident
from fedloom.runners.scoring import Scorer
from tests.runners.test_resident import PARTIES, together
from tests.support import lending, opening, people
from tests.support.commands import invoke

NEW = lending.sites(people.population(60, seed=1), holders="")


@contextmanager
def trained(folder, federation):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FEDLOOM_KEY_DIR", str(folder / "keys"))
        patch.chdir(folder)
        job = keyring.with_keys(federation, folder / "keys")
        job = job.model_copy(update={"exchange": str(folder / "exchange"), "wait": 60})
        results = together(lambda name: resident.take_part(job, name, "t1", folder / name), PARTIES)
        assert [x for x in results.values() if isinstance(x, Exception)] == []
        yield job


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder, given = tmp_path_factory.mktemp("lender"), lending.sites(people.population(600))
    with trained(folder, lending.federation(given, share_models=True)) as job:
        return folder, job


@pytest.fixture
def world(finished, monkeypatch):
    monkeypatch.setenv("FEDLOOM_KEY_DIR", str(finished[0] / "keys"))
    return finished


@contextmanager
def serving(job, **data):
    stop, threads = threading.Event(), []
    try:
        for name, rows in data.items():
            ready = threading.Event()
            arguments = rows, lambda count, ready=ready: ready.set(), stop
            threads.append(threading.Thread(target=Scorer(job, name, "t1").serve, args=arguments))
            threads[-1].start()
            assert ready.wait(30)
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def same(found, expected):
    found, expected = found.reset_index(drop=True), expected.reset_index(drop=True)
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-4)


def test_partners_that_stay_up_answer_batches_as_predict_would(world):
    folder, job = world
    held = {"a": NEW["a"], "b": NEW["b"][10:], "c": NEW["c"][30:]}
    expected, lender = (
        fedloom.load_model(folder / "coordinator").predict(held, explain=True),
        Scorer(job, "a", "t1"),
    )
    with serving(job, b=held["b"], c=held["c"]):
        same(lender.score(NEW["a"], "March 1"), expected)
        for row in (0, 20, 40):
            same(lender.score(NEW["a"][row : row + 1]), expected[row : row + 1])
    assert set(expected["sites"]) == {"a", "a+b", "a+b+c"}
    for command in ("status", "verify"):
        for name, line in (("a", "scored by 'a' with 'b', 'c'"), ("b", "answered for 'a'")):
            said = invoke(command, str(folder / name)).out
            assert "Batch 'March 1'" in said and f"60 IDs {line}." in said
    assert "1 ID scored by 'a' with 'b', 'c'." in invoke("status", str(folder / "coordinator")).out


def test_the_label_holder_scores_without_those_who_are_away(world, caplog):
    folder, job = world
    whole = fedloom.load_model(folder / "coordinator")
    lender = Scorer(job.model_copy(update={"wait": 0.5}), "a", "t1")
    with serving(job, b=NEW["b"]):
        same(
            lender.score(NEW["a"], "one away"),
            whole.predict({"a": NEW["a"], "b": NEW["b"]}, explain=True),
        )
    assert "No answer from 'c' in 0.5 s" in caplog.text
    assert Scorer(job, "c", "t1").take_part("one away", NEW["c"]) is None  # too late, and no error
    alone = whole.predict({"a": NEW["a"]}, explain=True)
    same(lender.score(NEW["a"], alone=True), alone)
    own = fedloom.load_model(folder / "a").predict({"a": NEW["a"]}, explain=True)
    same(own[["p_1", "reason_1"]], alone[["p_1", "reason_1"]])
    with pytest.raises(fedloom.InputError, match="'b' cannot score alone"):
        Scorer(job, "b", "t1").take_part("mine", NEW["b"], alone=True)


def test_a_partner_cannot_tell_which_ids_are_asked_for(world, monkeypatch):
    _, job = world
    monkeypatch.setattr("fedloom.exchange.store.Store.delete", lambda store, path: None)
    lender, partner, asked = Scorer(job, "a", "t1"), Scorer(job, "b", "t1"), []
    with serving(job, b=NEW["b"], c=NEW["c"]):
        for name in ("first", "again"):
            lender.score(NEW["a"][:1], name)
            letter = partner.party.box.payloads(partner.desk.address("a", "query", name))
            asked.append(letter.vector("points", np.uint8).tobytes())
    assert len({*asked, lookup.points(["p00000"]).tobytes()}) == 3
    seen = opening.everything(Scorer(job, "coordinator", "t1").party)
    assert not {"points", "table"} & {key[3] for key in seen}


def test_a_reply_opens_only_the_entries_that_were_asked_for():
    key, blinder, scores = b"key", b"blinder", np.arange(6.0).reshape(3, 2) + 1
    entries = lookup.table(key, ["x", "y", "z"], scores)
    assert not any(value.tobytes() in entries.tobytes() for value in scores.ravel())
    query = lookup.raised(blinder, lookup.points(["y", "nobody"]))
    found = lookup.found(blinder, lookup.raised(key, query), entries)
    assert (found.scores.tolist(), found.present.tolist()) == ([[3, 4], [0, 0]], [True, False])
    assert not lookup.found(blinder, query, entries).present.any()


@pytest.mark.integration
def test_two_label_holders_get_the_same_scores_at_once_or_from_one_that_stays_up(tmp_path):
    given = lending.sites(people.population(400), "ab")
    with trained(tmp_path, lending.federation(given, rounds=3, share_models=True)) as job:
        expected = fedloom.load_model(tmp_path / "coordinator").predict(NEW)[["p_1"]]
        found = together(lambda name: Scorer(job, name, "t1").take_part("x", NEW.get(name)))
        same(found["a"][["p_1"]], expected)
        same(found["b"][["p_1"]], expected)
        assert found["c"] is found["coordinator"] is None
        with serving(job, b=NEW["b"], c=NEW["c"]):
            same(Scorer(job, "a", "t1").score(NEW["a"])[["p_1"]], expected)
        with serving(job, c=NEW["c"], a=NEW["a"]):
            same(Scorer(job, "b", "t1").score(NEW["b"])[["p_1"]], expected)


def test_a_model_that_took_in_no_answer_scores_as_the_fallback(tmp_path):
    given = lending.sites(people.population(200))
    with trained(tmp_path, lending.federation(given, rounds=1)) as job:
        found = together(lambda name: Scorer(job, name, "t1").take_part("x", NEW.get(name)))["a"]
        same(found[["p_1"]], fedloom.load_model(tmp_path / "a").predict({"a": NEW["a"]})[["p_1"]])
        assert set(found["sites"]) == {"a"}
