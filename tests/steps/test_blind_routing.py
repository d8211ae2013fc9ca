"""The claims of the routing method, and what the coordinator and a site can read of it."""

import itertools

import numpy as np
import pytest

from fedloom.exchange.messages import Routing, SetupFindings
from fedloom.methods import blinding
from fedloom.models.torch import scoring
from fedloom.modes.vertical import training
from fedloom.parties.local import local
from fedloom.parties.registration import channel
from fedloom.parties.samples import read_map
from tests.support import opening, people
from tests.support.stepping import Stepper, keep_everything

SPANS = {"a": (0, 300), "b": (100, 450), "c": (200, 400)}
WEIGHTS = {"a": 1.0, "b": 0.5, "c": 0.25}


@pytest.fixture
def steps(tmp_path, monkeypatch):
    """After round 1 of three sites that hold different spans of people, with different weights."""
    keep_everything(monkeypatch)
    sites = {
        name: {"data": rows[slice(*SPANS[name])], "weight": WEIGHTS[name]}
        for name, rows in people.sites("vertical").items()
    }
    steps = Stepper(
        people.federation("vertical", sites=sites, share_models=False), tmp_path
    ).set_up()
    steps.round()
    return steps


def opened_by(steps, name):
    return opening.everything(steps.parties[name], steps.run.key_folder)


def gradients(steps, site, round):
    party = steps.parties[site]
    examples = local(party).examples
    return scoring.scores(training.own_model(party, round), examples)[:, 0] - examples.labels


def test_claims_3_8_12_sites_register_ids_and_the_server_maps_them_to_sites(steps):
    a, b, c = map(set, read_map(steps.coordinator).positions)
    assert [len(a), len(b), len(c), len(a & b), len(a & c), len(b & c)] == [
        300,
        350,
        200,
        200,
        100,
        200,
    ]


def test_claim_5_the_server_counts_each_samples_occurrences(steps):
    overlap = steps.coordinator.index_letter.attached("survey", SetupFindings).overlap
    assert overlap.occurrences == {1: 150, 2: 200, 3: 100}


def test_claim_4_the_target_gradient_is_the_weighted_mean_over_the_holders(steps):
    sums, total = np.zeros(450), np.zeros(450)
    for site, span in SPANS.items():
        sums[slice(*span)] += WEIGHTS[site] * gradients(steps, site, 1)
        total[slice(*span)] += WEIGHTS[site]
    for site, span in SPANS.items():
        party = steps.parties[site]
        routed = channel(party).receive(party.from_coordinator("route", 1, Routing), 1)
        assert routed.mean[:, 0] == pytest.approx((sums / total)[slice(*span)], abs=1e-6)


def test_claims_2_11_a_site_receives_values_only_for_the_ids_that_it_holds(steps):
    for site, (first, end) in SPANS.items():
        received = {
            part: len(content)
            for (sender, step, round, part), content in opened_by(steps, site).items()
            if sender != site and part != "body" and (step, round) != ("route", 0)
        }
        count = end - first
        assert received == {
            "points": received["points"],  # the others' IDs, under their keys
            f"map-{site}": 8 * count,
            f"sums-{site}": 8 * count,
            f"senders-{site}": count,
            f"holders-{site}": count,
        }


def test_claims_1_7_10_sites_update_their_models_from_the_target_gradient(tmp_path):
    """Site a's data is the same in both. Only what is routed to it differs."""
    models = []
    for name, sign in (("signal", 1), ("none", 0)):
        sites = people.sites("vertical")
        sites["b"] = sites["b"].assign(x2=sites["b"]["x2"] * sign)
        steps = Stepper(people.federation("vertical", sites=sites), tmp_path / name).set_up()
        for round in (1, 2):
            steps.round()
            models.append(training.own_model(steps.parties["a"], round).vector())
    assert np.array_equal(models[0], models[2])
    assert np.abs(models[1] - models[3]).max() > 0.01


def test_claims_6_9_all_traffic_is_encrypted(steps):
    stored = b"".join(file.read_bytes() for file in steps.root.rglob("*") if file.is_file())
    plain = [
        text for name in steps.parties for text in opened_by(steps, name).values() if len(text) > 32
    ]
    assert len(plain) > 40
    assert not any(text[-32:] in stored for text in plain)


def test_the_coordinator_never_gets_the_group_key_or_a_model(steps):
    seen = {(step, part) for _, step, _, part in opened_by(steps, "coordinator")}
    assert ("train", "gradients") in seen
    assert not seen & {
        ("share_key", "body"),
        ("train", "model"),
        ("train", "state"),
        ("register", "receipt"),
    }


def best_guess(tmp_path, mode):
    """The coordinator's best accuracy at labels, over the majority class's, from all it holds."""
    table = people.population(2000)
    table["y"] = (table["y"] & (table["x0"] > -0.5)).astype(int)
    table = table.sort_values("y").assign(id=[f"marked-{n:04}" for n in range(2000)])
    sites = people.sites("vertical", table) if mode == "vertical" else dict.fromkeys("abc", table)
    steps = Stepper(people.federation(mode, sites=sites, validation=0), tmp_path).set_up()
    steps.finish()
    seen = opened_by(steps, "coordinator")
    assert not any(b"marked-" in content for content in seen.values())

    truth = table["y"].to_numpy()[channel(steps.parties["a"]).order]
    uploads = [
        np.frombuffer(content, np.int64) for key, content in seen.items() if key[3] == "gradients"
    ]
    assert len(uploads) >= 9
    clues = [*uploads, *(p - q for p, q in itertools.combinations(uploads, 2)), np.arange(2000)]
    clues += [np.abs(clue) for clue in clues]
    # Each clue gets the threshold and sign that suit it best, which a real guesser would not know.
    best = 0
    for clue in clues:
        ranked = truth[np.argsort(clue, kind="stable")]
        right = np.cumsum(ranked == 0) + ranked.sum() - np.cumsum(ranked)
        best = max(best, right.max(), len(truth) - right.min())
    return best / len(truth) - max(truth.mean(), 1 - truth.mean())


@pytest.mark.parametrize("mode", ["vertical", "hybrid"])
def test_the_coordinator_finds_no_id_and_guesses_labels_no_better_than_the_majority(
    tmp_path, monkeypatch, mode
):
    keep_everything(monkeypatch)
    assert best_guess(tmp_path, mode) < 0.02


@pytest.mark.parametrize("mode", ["vertical", "hybrid"])
def test_the_same_guess_succeeds_with_the_pads_zeroed(tmp_path, monkeypatch, mode):
    keep_everything(monkeypatch)
    monkeypatch.setattr(
        blinding, "pads", lambda *args: np.zeros((len(args[3]), args[4]), np.uint64)
    )
    assert best_guess(tmp_path, mode) > 0.4


def test_the_guess_from_differences_succeeds_if_all_share_one_pad(tmp_path, monkeypatch):
    keep_everything(monkeypatch)
    pads = blinding.pads
    monkeypatch.setattr(blinding, "pads", lambda key, site, nonce, *rest: pads(key, "", "", *rest))
    assert best_guess(tmp_path, "vertical") > 0.2
