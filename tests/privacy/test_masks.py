import os
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedloom.privacy import cover, masks
from fedloom.privacy.rotation import Rotation


def maskers(sites, listed=None, context="sum"):
    ring, listed = masks.Ring(sites), listed or sites
    keys = {frozenset(pair): os.urandom(32) for pair in combinations(sites, 2)}
    return [
        masks.Masker(
            site,
            {n: keys[frozenset((site, n))] for n in ring.neighbours(site) if n in listed},
            context,
        )
        for site in listed
    ]


@pytest.mark.parametrize("words", [np.uint32, np.uint64])
@pytest.mark.parametrize("count", [2, 5, 60])
def test_masks_cancel_in_the_sum_over_the_list_and_in_no_smaller_one(count, words):
    sites = [f"s{n}" for n in range(count + 3)]
    values = np.random.default_rng(0).normal(size=(count, 70_000 if count < 60 else 500))
    unit = masks.unit_for(np.abs(values).max(), words)
    sent = [
        masker.mask(masks.to_words(row, 1 / count, unit, words), "update")
        for masker, row in zip(maskers(sites, sites[3:]), values, strict=True)
    ]
    total = masks.from_words(sum(sent), unit, np.float64)
    assert np.abs(total - values.mean(axis=0)).max() <= max(count * unit / 2, 1e-14)
    partial = masks.from_words(sum(sent[1:]), unit, np.float64)
    assert abs(np.corrcoef(partial, values[1:].sum(axis=0))[0, 1]) < 4 / len(total) ** 0.5


def test_no_two_sums_or_slices_share_a_mask():
    site, key = "a", {"b": bytes(32)}
    drawn = [
        masks.Masker(site, key, context).mask(np.zeros(8, np.uint64), *purpose).tobytes()
        for context in ("round 1", "round 2")
        for purpose in (("update", 0), ("update", 1), ("tally",))
    ]
    assert len(set(drawn)) == 6


@pytest.mark.parametrize(("sites", "neighbours"), [(2, 1), (10, 9), (100, 20), (1000, 30)])
def test_a_site_has_all_others_as_neighbours_or_about_three_log_n(sites, neighbours):
    ring = masks.Ring(map(str, range(sites)))
    assert len(ring.neighbours("0")) == neighbours
    assert all("0" in ring.neighbours(other) for other in ring.neighbours("0"))


@pytest.mark.parametrize("value", [4.0, -4.0, np.nan])
def test_a_value_that_could_wrap_the_sum_is_refused(value):
    with pytest.raises(ValueError, match="too large"):
        masks.to_words(np.array([value]), 1.0, masks.unit_for(1.0, np.uint32), np.uint32)


@given(st.lists(st.tuples(*[st.integers(-(2**500), 2**500)] * 3), min_size=1, max_size=4))
def test_numbers_of_any_size_add_up_exactly(columns):
    rows = zip(*columns, strict=True)
    sent = [masker.mask_exactly(row, 64) for masker, row in zip(maskers("abc"), rows, strict=True)]
    total = sum(int.from_bytes(part, "little") for part in sent)
    assert masks.digits(total, len(columns), 64) == list(map(sum, columns))


@given(
    st.lists(
        st.tuples(st.sampled_from([0, 1e-6, 0.05, 0.5, 1]), st.integers(10, 10**6)),
        min_size=3,
        max_size=40,
    )
)
def test_raised_factors_hide_every_site_that_counts_and_lower_none(sites):
    factors, rows = ({str(n): site[k] for n, site in enumerate(sites)} for k in (0, 1))
    ring = masks.Ring(factors)
    raised = cover.raised(factors, rows, ring.neighbours, others=2)
    for site, factor in raised.items():
        assert factor >= factors[site]
        assert not factor or len(cover.covering(site, ring.neighbours(site), raised, rows)) >= 2


def test_weights_by_rows_or_equal_ones_need_no_raising():
    rows = {"a": 10, "b": 1000, "c": 10**6, "d": 50}
    for factors in (rows, dict.fromkeys(rows, 1.0), rows | {"d": 0}):
        assert cover.raised(factors, rows, masks.Ring(rows).neighbours, 2) == factors


@pytest.mark.parametrize("size", [1, 9, 64, 4096])
def test_a_rotation_keeps_inner_products_and_spreads_each_value(size):
    vectors = np.random.default_rng(0).normal(size=(3, size))
    rotation = Rotation(bytes(32), size)
    turned = rotation.turn(vectors)
    assert turned @ turned.T == pytest.approx(vectors @ vectors.T, rel=1e-12)
    assert np.abs(rotation.turn(np.eye(1, size))).max() <= min(1, 8 / size**0.5) + 1e-12
