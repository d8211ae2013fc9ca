"""What the coordinator and a site can learn of IDs, with both their keys and every file."""

import hashlib

import numpy as np
import pytest
from nacl.bindings import crypto_scalarmult

from fedloom import limits
from fedloom.errors import InputError, VerificationError
from fedloom.methods import blinding, matching, routing
from fedloom.parties import blind
from fedloom.results import delivery
from tests.support import opening, people
from tests.support.stepping import Stepper, keep_everything, replaced

SPANS = {"a": (0, 100), "b": (40, 160), "c": (90, 150)}
ONLY_AT_A, NOWHERE = "p00003", "p99999"


def steps_of(folder, mode="vertical", **keys):
    table = people.population(160)
    whole = people.sites("vertical", table) if mode == "vertical" else dict.fromkeys("abc", table)
    sites = {name: rows[slice(*SPANS[name])] for name, rows in whole.items()}
    return Stepper(people.federation(mode, sites=sites, rounds=1, **keys), folder)


def shows(steps, guess):
    """Whether anything that the coordinator and site b can make of an ID is in what they hold."""
    seen = b"".join(
        content
        for name in ("coordinator", "b")
        for content in opening.everything(steps.parties[name], steps.run.key_folder).values()
    )
    group, own = blind.group_key(steps.parties["b"]), steps.parties["b"].box.secret("matching")
    salt = blinding.subkey(group, "matching")
    made = [hashlib.blake2b(guess.encode(), key=salt, digest_size=32).digest()]
    for _ in range(2):
        made.append(crypto_scalarmult(own, made[-1]))
    made += [hashlib.blake2b(point, digest_size=16).digest() for point in made]
    made.append(blinding.pseudonyms(blinding.subkey(group, "batch", ""), [guess]).tobytes())
    return any(value in seen for value in made)


@pytest.mark.parametrize("mode", ["vertical", "hybrid"])
@pytest.mark.parametrize(("way", "found"), [("private", False), ("keyed", True)])
def test_only_under_keyed_matching_can_an_id_be_tested_against_another_site(
    tmp_path, monkeypatch, mode, way, found
):
    keep_everything(monkeypatch)
    steps = steps_of(tmp_path, mode, privacy={"matching": way}).set_up()
    assert (shows(steps, ONLY_AT_A), shows(steps, NOWHERE)) == (found, False)


def test_the_same_test_succeeds_if_the_sites_share_one_key(tmp_path, monkeypatch):
    keep_everything(monkeypatch)
    monkeypatch.setattr("fedloom.exchange.mailbox.Mailbox.secret", lambda *_: b"k" * 32)
    steps = steps_of(tmp_path).set_up()
    assert (shows(steps, ONLY_AT_A), shows(steps, NOWHERE)) == (True, False)


def test_both_ways_give_one_model_and_each_site_its_own_overlaps(tmp_path):
    private = steps_of(tmp_path / "private").set_up()
    keyed = steps_of(tmp_path / "keyed", privacy={"matching": "keyed"}).set_up()
    assert private.finish().model_hash == keyed.finish().model_hash
    told = delivery.summary_of(private.parties["a"], 1)
    assert {name: site.shared_ids for name, site in told.sites.items()} == {
        "a": {"b": 60, "c": 10},
        "b": {},
        "c": {},
    }
    assert told.overlap is None


def test_a_site_refuses_numbers_that_would_give_two_rows_one_pad(tmp_path):
    def merged(linked, *arguments):
        positions = linked(*arguments).positions
        positions[0][1] = positions[0][0]
        return routing.SampleMap(positions)

    with (
        replaced(matching, "linked", merged),
        pytest.raises(VerificationError, match="same number"),
    ):
        steps_of(tmp_path).set_up()


def test_a_site_refuses_to_match_more_ids_than_the_other_is_said_to_have(tmp_path):
    steps = steps_of(tmp_path)
    steps.phase(["open", "share_key", "register", "match", "index"])
    holdings = steps.parties["a"].index.holdings
    holdings["b"] = holdings["b"].model_copy(update={"rows": 100})
    with pytest.raises(VerificationError, match="gives site 'b' 100 rows, which had 120 matched"):
        steps.do("train")


def test_pairs_that_contradict_each_other_are_refused():
    def named(*numbers):
        return np.array([[n, n] for n in numbers], np.uint64)

    pairs = {(0, 1): named(1), (1, 0): named(2), (0, 2): named(3), (2, 0): named(3)}
    pairs |= {(1, 2): named(4), (2, 1): named(4)}
    with pytest.raises(ValueError, match=r"\(1, 2\)"):
        matching.linked([1, 1, 1], lambda *pair: pairs[pair])


def test_too_many_sites_are_told_of_keyed_matching():
    sites = {f"s{n}": "rows.csv" for n in range(limits.MAX_MATCHED_SITES + 1)}
    with pytest.raises(InputError, match=r"up to 50 sites, and there are 51.*matching: keyed"):
        people.federation("hybrid", sites=sites)
    assert people.federation("hybrid", sites=sites, privacy={"matching": "keyed"})


def test_a_site_may_not_coordinate_under_keyed_matching():
    with pytest.raises(InputError, match=r"'a' cannot coordinate.*could test any ID"):
        people.federation("hybrid", coordinator={"site": "a"}, privacy={"matching": "keyed"})
