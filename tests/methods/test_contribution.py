from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import spearmanr

from fedloom import limits
from tests.support import rated

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
TEN = {"classes": 10, "gap": 3.0}


def trust(sites, classes=2):
    return list(rated.weigh(rated.uploads(sites, classes), classes).trust.values())


def skewed(seed):
    mixes = np.random.default_rng(seed).dirichlet([0.2] * 10, 10)
    return {f"s{k}": rated.rows(600, seed=[seed, k], mix=mix, **TEN) for k, mix in enumerate(mixes)}


def test_sound_sites_keep_exactly_their_size_weights():
    sites = {f"s{n}": rated.rows(n, seed=n) for n in (100, 300, 600)}
    result = rated.weigh(rated.uploads(sites))
    assert list(result.weights.values()) == [0.1, 0.3, 0.6]
    assert {found.standing for found in rated.assess(result).values()} == {"helps"}
    assert result.notes == ()


@pytest.mark.parametrize("seed", range(3))
def test_label_skew_is_no_fault(seed):
    assert min(trust(skewed(seed), 10)) > 0.95


@pytest.mark.parametrize("sites", [3, 30])
def test_labels_that_depend_on_no_feature_accuse_nobody(sites):
    for seed in range(8):
        result = rated.weigh(rated.uploads(rated.federation(sites, 150, seed=seed, gap=0)))
        assert min(result.trust.values()) == 1
    assert "too little data to tell" in rated.assess(result)["s00"].verdict
    assert "too few" in result.notes[0]


def test_small_sites_with_two_dozen_positives_are_not_accused():
    for seed in range(20):
        sites = rated.federation(5, 120, seed=seed, gap=0.4, mix=[0.8, 0.2])
        sites["large"] = rated.rows(3000, seed=seed, gap=0.4, mix=[0.8, 0.2])
        assert min(trust(sites)) >= 0.8


def test_sites_cut_by_the_column_that_decides_the_label_are_not_accused():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(10_000, 10)).astype(np.float32)
    y = 2 * x[:, 0] + 0.7 * x[:, 1] + rng.logistic(size=len(x)) > 0
    parts = np.array_split(np.argsort(x[:, 0]), 5)
    assert min(trust({f"s{k}": (x[part], y[part]) for k, part in enumerate(parts)})) == 1


def test_a_site_of_borderline_cases_is_told_from_one_with_noisy_labels():
    rng = np.random.default_rng(0)
    severity = np.sort(rng.normal(size=2000))
    x = (severity[:, None] + 0.3 * rng.normal(size=(2000, 10))).astype(np.float32)
    y = (severity + 0.3 * rng.normal(size=2000) > 0).astype(int)
    by_severity = {f"s{k}": (x[k * 400 :][:400], y[k * 400 :][:400]) for k in range(5)}
    assert min(trust(by_severity)) == 1
    mixed = {f"s{k}": (x[k::5], y[k::5]) for k in range(5)}
    noisy = rated.relabelled(mixed, ["s2"], lambda y: y ^ (rng.random(len(y)) < 0.35))
    assert trust(noisy) == [1, 1, 0, 1, 1]


def test_one_inverted_site_of_three_is_out_from_round_1():
    sites = rated.relabelled(rated.federation(3, mix=[0.8, 0.2]), ["s01"], lambda y: 1 - y)
    result = rated.weigh(rated.uploads(sites))
    assert list(result.trust.values()) == [1, 0, 1]
    found = rated.assess(result)["s01"]
    assert (found.standing, found.swapped) == ("suspect", (("c0", "c1"),))
    assert found.contribution < -0.7


def test_an_inverted_site_with_nearly_one_class_is_found():
    sites = rated.federation(3)
    x, y = rated.rows(150, seed=1, mix=[0.03, 0.97])
    assert trust({**sites, "t": (x, y)}) == [1, 1, 1, 1]
    assert trust({**sites, "t": (x, 1 - y)}) == [1, 1, 1, 0]


def test_an_inverted_regression_target_is_found():
    sites = {s: (x, 0.7 * x[:, 5] + 0.7 * x[:, 6]) for s, (x, _) in rated.federation(4).items()}
    assert trust(rated.relabelled(sites, ["s03"], lambda y: -y), classes=0) == [1, 1, 1, 0]


def by_price():
    """Five sites, each with a mix of its own of the cheap and the dear."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(5000, 10)).astype(np.float32)
    y = 0.6 * x[:, 0] + 0.6 * x[:, 1] + 0.5 * rng.normal(size=len(x))
    parts = np.array_split(np.argsort(y + 1.2 * rng.normal(size=len(y))), 5)
    return {f"s{k}": (x[part], y[part]) for k, part in enumerate(parts)}


def test_shuffled_targets_are_found_where_the_sites_ranges_differ():
    sites = by_price()
    assert trust(sites, 0) == [1] * 5
    shuffled = rated.relabelled(sites, ["s1", "s3"], np.random.default_rng(0).permutation)
    assert trust(shuffled, 0) == [1, 0, 1, 0, 1]


def test_a_site_with_only_targets_close_to_one_cut_is_not_accused():
    x, y = map(np.concatenate, zip(*by_price().values(), strict=True))
    close = np.abs(y - 0.5) < 0.15
    sites = {f"s{k}": (x[~close][k::4], y[~close][k::4]) for k in range(4)}
    assert trust(sites | {"t": (x[close], y[close])}, 0) == [1] * 5


def test_many_classes_in_few_columns_may_differ_by_site_but_not_by_noise():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 20, 6000)
    size = rng.normal(size=(6000, 1))
    kinds = rng.normal(size=(20, 6))[y] * np.where(size < -0.43, 0.7, 1)  # small items differ less
    x = (kinds + 0.7 * rng.normal(size=(6000, 6)) + 0.5 * size).astype(np.float32)
    parts = np.array_split(np.argsort(size[:, 0]), 3)
    assert min(trust({f"s{k}": (x[part], y[part]) for k, part in enumerate(parts)}, 20)) == 1
    mixed = {f"s{k}": (x[k::3], y[k::3]) for k in range(3)}
    noisy = rated.relabelled(mixed, ["s2"], lambda y: np.where(rng.random(2000) < 0.5, y, y[::-1]))
    assert trust(noisy, 20) == [1, 1, 0]


def test_mostly_random_targets_that_escape_doubt_are_not_said_to_help():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(20_000, 10)).astype(np.float32)
    y = 0.7 * x[:, 0] + 0.7 * x[:, 1]
    ranges = np.array_split(np.argsort(y + 0.3 * rng.normal(size=len(y))), 4)
    sites = {f"s{k}": (x[part], y[part]) for k, part in enumerate(ranges)}
    own = rng.choice(len(y), 5000, replace=False)
    own = own[np.argsort(y[own] + rng.normal(size=5000))][2500:]
    sites["t"] = x[own], np.where(rng.random(len(own)) < 0.2, y[own], rng.permutation(y[own]))
    found = rated.assess(rated.weigh(rated.uploads(sites, 0), 0))
    assert [site.standing for site in found.values()] == ["helps"] * 4 + ["unsure"]
    assert "only faintly" in found["t"].verdict


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("fault", [lambda y: 9 - y, lambda y: (y + 1) % 10], ids=["flip", "shift"])
def test_four_of_ten_that_agree_on_wrong_labels_are_outvoted_under_skew(fault, seed):
    found = trust(rated.relabelled(skewed(seed), ["s0", "s1", "s2", "s3"], fault), 10)
    assert max(found[:4]) < 0.1
    assert min(found[4:]) > 0.95


@pytest.mark.parametrize("count", [2, 4])
def test_with_no_majority_nobody_is_accused(count):
    sites = rated.federation(count)
    result = rated.weigh(rated.uploads(rated.relabelled(sites, list(sites)[::2], lambda y: 1 - y)))
    assert set(result.trust.values()) == {1}
    assert "no majority" in rated.assess(result)["s00"].verdict
    assert len(result.notes) == 1


def test_a_site_that_swaps_two_classes_is_named_with_them():
    swap = np.array([0, 1, 7, 3, 4, 5, 6, 2, 8, 9])
    sites = rated.relabelled(rated.federation(5, **TEN), ["s03"], lambda y: swap[y])
    result = rated.weigh(rated.uploads(sites, 10), 10)
    found = rated.assess(result, 10)
    assert {site: a.swapped for site, a in found.items() if a.swapped} == {"s03": (("c2", "c7"),)}
    assert found["s03"].verdict == "Some of its classes look swapped: 'c2' with 'c7'."
    assert list(result.trust.values()) == [1, 1, 1, 0, 1]


def test_claim_4_weight_rises_with_contribution_under_graded_noise():
    rng, sites = np.random.default_rng(0), rated.federation(10, 1000, **TEN)
    for k, (site, (x, y)) in enumerate(sites.items()):
        sites[site] = x, np.where(rng.random(len(y)) < k / 10, rng.integers(0, 10, len(y)), y)
    result = rated.weigh(rated.uploads(sites, 10), 10)
    weights = list(result.weights.values())
    assert spearmanr(list(result.contributions.values()), range(10)).statistic < -0.95
    assert weights == sorted(weights, reverse=True)
    assert any(0.1 < value < 0.9 for value in result.trust.values())
    assert sum(weights[5:]) == 0


def test_a_site_that_turns_bad_is_out_at_once_and_the_verdict_says_for_how_long():
    sites = rated.federation(4)
    first = rated.weigh(rated.uploads(sites))
    turned = rated.uploads(rated.relabelled(sites, ["s00"], lambda y: 1 - y))
    second = rated.weigh(turned, after=first)
    assert second.trust["s00"] == 0
    assert rated.assess(second)["s00"].verdict.endswith("it lost weight in 1 of its 2 rounds.")


def test_absent_sites_still_outvote_the_wrong_ones():
    sent = rated.uploads(rated.relabelled(rated.federation(5), ["s00", "s01"], lambda y: 1 - y))
    first, sites = rated.weigh(sent), sorted(sent)
    three = rated.weigh({site: sent[site] for site in sites[:3]}, after=first, sites=sites)
    assert three.weights == {"s00": 0, "s01": 0, "s02": 1}
    two = rated.weigh({site: sent[site] for site in sites[:2]}, after=first, sites=sites)
    assert two.weights == {"s00": 0.5, "s01": 0.5}
    assert "No site in this round is trusted" in two.notes[0]


@pytest.mark.parametrize(
    "fault",
    [lambda d: -d, lambda d: 0 * d, lambda d: np.random.default_rng(0).normal(0, d.std(), len(d))],
    ids=["reversed", "empty", "noise"],
)
def test_an_update_that_does_not_follow_from_the_data_gets_no_weight(fault):
    sent = rated.uploads(rated.federation(5, width=100, **TEN), 10)
    sent["s02"] = rated.with_update(sent["s02"], fault(sent["s02"].update))
    result = rated.weigh(sent, 10)
    assert list(result.trust.values()) == [1, 1, 0, 1, 1]
    assert "updates do not follow" in rated.assess(result, 10)["s02"].verdict


def test_an_update_that_goes_the_way_of_the_others_may_climb_its_own_loss():
    sent = rated.uploads(skewed(0), 10)
    common = sum(upload.update for upload in sent.values()) / 10 - sent["s0"].update
    sent = {site: rated.with_update(upload, common) for site, upload in sent.items()}
    assert common @ sent["s0"].evidence["gradients"].sum(axis=0) > 0
    assert rated.weigh(sent, 10).trust["s0"] == 1


def test_a_large_site_with_nothing_left_to_learn_is_not_accused():
    sent = rated.uploads(rated.federation(4))
    first, second = np.random.default_rng(0).normal(0, 0.02, (2, 21))
    flat = {**sent["s00"].evidence, "gradients": np.stack([first, second])}
    sent["s00"] = replace(rated.with_update(sent["s00"], first), evidence=flat)
    assert rated.weigh(sent).trust["s00"] == 1


def test_an_overlong_reversed_update_is_no_less_bad_for_a_flat_loss():
    sent = rated.uploads(rated.federation(5))
    flat = {**sent["s00"].evidence, "gradients": 1e-4 * sent["s00"].evidence["gradients"]}
    for factor, expected in ((-1, 1), (-5, 0)):
        turned = replace(rated.with_update(sent["s00"], factor * sent["s00"].update), evidence=flat)
        assert list(rated.weigh({**sent, "s00": turned}).trust.values()) == [expected, 1, 1, 1, 1]


def test_an_overlong_update_is_cut_but_a_large_site_may_go_further():
    sent = rated.uploads(rated.federation(5))
    sent["s00"] = rated.with_update(sent["s00"], 30 * sent["s00"].update)
    sent["s01"] = replace(rated.with_update(sent["s01"], 5 * sent["s01"].update), size=4000)
    result = rated.weigh(sent)
    assert result.scales["s00"] * sent["s00"].norm == pytest.approx(sent["s02"].norm, rel=0.4)
    assert list(result.scales.values())[1:] == [1] * 4
    assert "cut as far too long in 1 of 1" in rated.assess(result)["s00"].verdict


def test_a_site_with_more_to_learn_may_go_further_but_not_without_bound():
    sent = rated.uploads(rated.federation(5))
    for site, factor in (("s00", 6), ("s01", 1000)):
        steep = {**sent[site].evidence, "gradients": factor * sent[site].evidence["gradients"]}
        sent[site] = replace(
            rated.with_update(sent[site], factor * sent[site].update), evidence=steep
        )
    scales = rated.weigh(sent).scales
    assert scales["s00"] == 1
    assert scales["s01"] < 0.006


@pytest.mark.parametrize("factor", [255, limits.MAX_STATISTIC / 100])
def test_a_site_on_another_scale_does_not_bend_the_rating_of_the_others(factor):
    sent = rated.uploads(rated.relabelled(rated.federation(6), ["s05"], lambda y: 1 - y))
    loud = {name: factor * sent["s00"].evidence[name] for name in ("means", "scatter", "gradients")}
    sent["s00"] = replace(sent["s00"], evidence={**sent["s00"].evidence, **loud})
    result = rated.weigh(sent)
    assert list(result.trust.values())[1:] == [1, 1, 1, 1, 0]
    assert "differ too much" in rated.assess(result)["s00"].verdict


@pytest.mark.parametrize(
    "sites",
    [
        rated.federation(3, 12),
        rated.federation(3, mix=[1, 0]),
        {site: (0 * x, y) for site, (x, y) in rated.federation(3).items()},
        {f"s{k}": rated.rows(50, seed=k, mix=np.eye(2)[k % 2]) for k in range(3)},
        {site: (x[:, :1], y) for site, (x, y) in rated.federation(3).items()},
    ],
    ids=["tiny sites", "one class", "constant columns", "a class a site", "one column"],
)
def test_degenerate_data_keeps_size_weights(sites):
    assert trust(sites) == [1, 1, 1]


def test_a_thousand_classes_are_rated_on_a_few():
    centres = np.random.default_rng(0).normal(size=(1000, 20)).astype(np.float32)
    y = np.arange(12_000) % 1000
    sites = {s: (x + centres[y], y) for s, (x, _) in rated.federation(3, len(y), gap=0).items()}
    assert trust(rated.relabelled(sites, ["s01"], lambda y: (y + 1) % 1000), 1000) == [1, 0, 1]
