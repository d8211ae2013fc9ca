import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedloom.methods import blinding, routing

KEY = bytes(32)


@given(
    st.lists(
        st.tuples(
            st.integers(0, blinding.FULL_WEIGHT),
            st.dictionaries(
                st.text(max_size=1, alphabet="abcdefé"),
                st.none() | st.floats(-6e4, 6e4),
                min_size=1,
            ),
        ),
        min_size=1,
        max_size=11,
    )
)
def test_the_blind_sum_is_the_weighted_sum_over_the_sites_that_sent(sites):
    """Each site has a weight and, by ID, a gradient or None."""
    ids, names, parts = [], [], []
    for number, (weight, held) in enumerate(sites):
        unsorted = blinding.pseudonyms(KEY, held)
        order = routing.sorting_order(unsorted)
        ids.append([list(held)[row] for row in order])
        names.append(unsorted[order])
        sent = np.array([held[id] is not None for id in ids[-1]])
        words = blinding.to_words(np.array([[held[id] or 0.0] for id in ids[-1]]))
        words += blinding.pads(KEY, str(number), "nonce", names[-1], 1)
        parts.append(routing.Contribution(number, weight, words * sent[:, None], sent))
    sample_map = routing.map_samples(names)
    sums, flags = routing.blind_sums(sample_map, parts, 1)

    for own_ids, own_names, places in zip(ids, names, sample_map.positions, strict=True):
        found = sums[places]
        for number, (weight, _) in enumerate(sites):
            factor = routing.flagged(flags[places], number) * np.uint64(weight)
            found -= factor[:, None] * blinding.pads(KEY, str(number), "nonce", own_names, 1)
        expected = [sum(weight * (held.get(id) or 0) for weight, held in sites) for id in own_ids]
        assert blinding.from_words(found)[:, 0] == pytest.approx(expected, abs=0.01)
        counts = [sum(id in held for _, held in sites) for id in own_ids]
        assert sample_map.occurrences()[places].tolist() == counts


@pytest.mark.parametrize("sign", [1, -1])
def test_the_largest_gradients_of_2047_sites_do_not_wrap(sign):
    total = blinding.to_words(np.array([sign * 1e30])) * np.uint64(blinding.FULL_WEIGHT * 2047)
    assert blinding.from_words(total) / (blinding.FULL_WEIGHT * 2047) == sign * 2**16


def test_pseudonyms_that_share_a_half_stay_distinct():
    first, second = np.array([[5, 1], [5, 3]], np.uint64), np.array([[5, 2], [5, 3]], np.uint64)
    positions = routing.map_samples([first, second]).positions
    assert [held.tolist() for held in positions] == [[0, 2], [1, 2]]
    assert not routing.is_sorted(np.array([[5, 3], [5, 3]], np.uint64))


def test_pseudonyms_and_pads_depend_on_all_that_they_should():
    names = blinding.pseudonyms(KEY, ["7"])
    assert (names != blinding.pseudonyms(b"1" * 32, ["7"])).all()
    variants = [(KEY, "a", "n"), (b"1" * 32, "a", "n"), (KEY, "b", "n"), (KEY, "a", "m")]
    assert len({int(pad) for v in variants for pad in blinding.pads(*v, names, 2)[0]}) == 8
