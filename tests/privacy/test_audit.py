"""Planted rows, and made-up sites, over many seeded runs."""

import numpy as np
import pytest

from benchmarks.privacy.audit import Audit
from tests.support import noisy_ratings as ratings


def test_an_attack_on_the_sums_stays_under_epsilon_and_passes_it_with_a_tenth_of_the_noise():
    assert 1 < Audit(3).of_sums(40_000) < 3 < Audit(3, cut=0.1).of_sums(40_000)


def test_an_attack_on_dp_sgd_does_likewise():
    assert 0.3 < Audit(3).of_dp_sgd(10_000) < 3 < Audit(3, cut=0.1).of_dp_sgd(2000)


def test_noisy_evidence_finds_an_inverted_site_of_2000_rows_and_no_other():
    found = np.array([ratings.trust(seed, inverted=True, strength=1) for seed in range(30)])
    assert np.sum(found[:, 0] == 0) >= 28
    assert found[:, 1:].all()


@pytest.mark.parametrize("strength", [0, 0.4])
def test_noise_alone_accuses_a_sound_site_in_under_one_run_of_a_hundred(strength):
    assert all(all(ratings.trust(seed, inverted=False, strength=strength)) for seed in range(101))
