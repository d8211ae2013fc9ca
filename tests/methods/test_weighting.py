from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
import torch

from fedloom.methods import weighting
from fedloom.methods.weighting import verdicts
from fedloom.methods.weighting.evidence import evidence_problem
from fedloom.models.torch.examples import Examples
from tests.support import rated

SIZES = {"a": 100, "b": 150, "c": 250}


def uneven():
    return {site: rated.rows(size, seed=size) for site, size in SIZES.items()}


def two_rounds(sites, rule, rate):
    """The second round's weighing, the first's uploads, and the network that the first made."""
    network = rated.linear(20, 2)
    first = {
        site: rated.upload(network, data, 2, site=site, rate=rate) for site, data in sites.items()
    }
    result = rated.weigh(first, rule=rule)
    network.load(sum(result.weights[site] * first[site].update for site in sites))
    second = {
        site: rated.upload(network, data, 2, site=site, round=2) for site, data in sites.items()
    }
    return rated.weigh(second, rule=rule, after=result), first, network


def test_claim_1_the_server_turns_its_rating_of_the_uploads_into_weights():
    sites = rated.relabelled(uneven(), ["b"], lambda y: 1 - y)
    result = rated.weigh(rated.uploads(sites))
    assert result.weights == pytest.approx({"a": 100 / 350, "b": 0, "c": 250 / 350})


def test_claim_2_influence_is_the_change_of_loss_when_a_site_is_left_out():
    sites = rated.relabelled(uneven(), ["b"], lambda y: 1 - y)
    result, first, network = two_rounds(sites, "size", rate=0.02)
    network.module.double()
    network.dtype = torch.float64

    def losses(members):
        updates = [first[site].update for site in members]
        network.load(np.average(updates, axis=0, weights=[SIZES[site] for site in members]))
        examples = [Examples.of(x, y.astype(float), 2) for x, y in sites.values()]
        return np.array([network.loss(e, torch.arange(len(e))).item() for e in examples])

    true = [losses([site for site in sites if site != out]) - losses(sites) for out in sites]
    np.testing.assert_allclose(result.influence, true, rtol=0.01, atol=3e-6)
    assert result.influence[1, 0] < -1e-4 and result.influence[2, 0] > 1e-4


def test_claim_3_contribution_is_the_mean_influence_on_the_other_sites():
    result, _, _ = two_rounds(uneven(), "ablation", rate=1)
    assert result.contributions["a"] == pytest.approx(result.influence[0, 1:].mean())
    assert result.contributions["c"] == pytest.approx(result.influence[2, :2].mean())


def test_claim_4_the_literal_weight_is_the_contribution_cut_at_zero():
    sites = rated.relabelled(rated.federation(5), ["s04"], lambda y: 1 - y)
    result, _, _ = two_rounds(sites, "ablation", rate=1)
    helped = {site: max(value, 0) for site, value in result.contributions.items()}
    assert result.contributions["s04"] < 0
    assert result.weights == pytest.approx({s: v / sum(helped.values()) for s, v in helped.items()})
    assert max(result.trust.values()) == 1


def test_claim_6_pairs_are_homogeneous_or_heterogeneous_by_the_sign_of_their_influence():
    sites = rated.relabelled(rated.federation(4), ["s02", "s03"], lambda y: 1 - y)
    result, _, _ = two_rounds(sites, "contribution", rate=2)
    found = verdicts.pairs(result.influence, list(sites), verdicts.DEFAULT_PAIR_THRESHOLD)
    assert len(found) == 6
    alike = [(one, other) for one, other, relation in found if relation == "homogeneous"]
    assert alike == [("s00", "s01"), ("s02", "s03")]
    assert verdicts.pairs(result.influence, list(sites), threshold=10) == []


def test_random_parts_of_one_population_form_no_pairs():
    result, _, _ = two_rounds(rated.federation(4), "contribution", rate=2)
    assert (
        verdicts.pairs(result.influence, list(result.weights), verdicts.DEFAULT_PAIR_THRESHOLD)
        == []
    )


def test_a_pair_needs_influence_both_ways():
    assert verdicts.pairs(np.array([[0, 5.0], [0.01, 0]]), ["a", "b"], 0.05) == []


@pytest.mark.parametrize(
    ("rule", "expected"),
    [("size", [0.2, 0.3, 0.5]), ("ablation", [0.2, 0.3, 0.5]), ("equal", [1 / 3] * 3)],
)
def test_first_round_weights(rule, expected):
    result = rated.weigh(rated.uploads(uneven()), rule=rule)
    assert list(result.weights.values()) == pytest.approx(expected)
    assert not result.influence.any()
    assert {found.standing for found in rated.assess(result).values()} == {"unrated"}


@pytest.mark.parametrize("rule", weighting.RULES)
def test_the_order_of_uploads_and_a_stored_memory_change_nothing(rule):
    sent = rated.uploads(rated.relabelled(uneven(), ["a"], lambda y: 1 - y))
    first = rated.weigh(sent, rule=rule)
    stored = replace(first, memory=safetensors.numpy.load(safetensors.numpy.save(first.memory)))
    one = rated.weigh(sent, rule=rule, after=first)
    other = rated.weigh(dict(reversed(sent.items())), rule=rule, after=stored)
    assert (one.weights, one.contributions) == (other.weights, other.contributions)


@pytest.mark.parametrize("rule", weighting.RULES)
def test_an_absent_site_has_no_weight_and_its_history_goes_on(rule):
    sent, sites = rated.uploads(uneven()), list(SIZES)
    first = rated.weigh(sent, rule=rule)
    second = rated.weigh({s: sent[s] for s in "bc"}, rule=rule, after=first, sites=sites)
    assert second.weights.keys() == {"b", "c"}
    assert sum(second.weights.values()) == pytest.approx(1)
    assert not second.influence[:, 0].any()
    third = rated.weigh(sent, rule=rule, after=second)
    assert not third.influence[0].any()
    summed = first.contributions["a"] + third.contributions["a"]
    assert rated.assess(third)["a"].contribution == pytest.approx(summed)


@pytest.mark.parametrize("rule", weighting.RULES)
def test_a_site_alone_gets_all_the_weight(rule):
    sent = rated.uploads({"a": rated.rows(100, seed=0)})
    assert rated.weigh(sent, rule=rule, after=rated.weigh(sent, rule=rule)).weights == {"a": 1}


def test_a_site_that_never_came_is_unrated():
    result = rated.weigh(rated.uploads(uneven()), sites=[*SIZES, "d"])
    found = rated.assess(result, sites=[*SIZES, "d"])["d"]
    assert (found.standing, found.verdict) == ("unrated", "It took part in no round.")


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"extra": np.zeros(1)}, "does not consist of"),
        ({"gradients": np.zeros((2, 5))}, "gradients of shape (2, 5)"),
        ({"counts": np.array([9, 50, 0])}, "under 10"),
        ({"counts": np.array([-50, 50, 0])}, "under 10"),
        ({"counts": np.array([1e9, 50, 0])}, "over 4096"),
        ({"groups": np.array([1, 1, 0])}, "repeats a class"),
        ({"groups": np.array([0, 3, 0])}, "does not exist"),
        ({"groups": np.array([0, 0.5, 0])}, "does not exist"),
        ({"shares": np.array([0.9, 0.9, 0])}, "more than 1"),
        ({"shares": np.array([-0.1, 0.9, 0])}, "negative"),
    ],
)
def test_impossible_evidence_is_named(change, named):
    sound = rated.uploads(uneven())["a"].evidence
    assert evidence_problem(sound, sketch_size=21, outputs=1) is None
    assert named in evidence_problem({**sound, **change}, sketch_size=21, outputs=1)
