import numpy as np
import pytest
from scipy import stats

from fedloom.methods import constant, metrics, paired
from fedloom.methods.paired import Contest, Paired


def shifted(mean, rows=400):
    values = np.random.default_rng(0).normal(size=rows)
    return Paired.of((values - values.mean()) / values.std(ddof=1) + mean)


@pytest.mark.parametrize("rows", [10, 52, 4000])
@pytest.mark.parametrize("tests", [1, 20])
def test_a_difference_is_clear_where_students_test_says_so(rows, tests):
    edge = stats.t.ppf(1 - paired.FALSE_ALARMS / tests, rows - 1) / rows**0.5
    signs = [shifted(share * edge, rows).sign(tests) for share in (-1.02, -0.98, 0.98, 1.02)]
    assert signs == [-1, 0, 0, 1]


def test_one_row_of_52_and_rounding_are_no_difference():
    assert Paired.of(np.eye(52)[0]).sign() == Paired.of(np.full(52, 1e-8)).sign() == 0


def test_sums_over_sites_are_those_of_the_pooled_rows():
    values = np.random.default_rng(0).normal(size=90)
    parts = [(Paired.of(values[:20]), 1), (Paired.of(values[20:]), 1), (shifted(9), 0), (None, 1)]
    assert dict(paired.added(parts)) == pytest.approx(dict(Paired.of(values)))


@pytest.mark.parametrize(
    ("held_out", "test", "won"),
    [
        (1, None, True),
        (0.05, None, False),
        (0.09, 0.09, True),
        (2, -0.2, False),
        (None, None, None),
    ],
)
def test_a_contest_is_won_on_all_rows_and_lost_on_either_kind(held_out, test, won):
    assert Contest(held_out=held_out and shifted(held_out), test=test and shifted(test)).won is won


@pytest.mark.parametrize("classes", [0, 2, 5])
def test_sites_tallies_pair_the_model_with_the_best_constant_row_by_row(classes):
    random = np.random.default_rng(0)
    labels = np.sort(random.integers(classes, size=200) if classes else random.normal(3, 1, 200))
    scores = random.normal(size=(200, classes if classes > 2 else 1))
    tallies = [metrics.tally(scores[k], labels[k], classes) for k in (slice(70), slice(70, None))]
    best = (
        -np.log(np.bincount(labels) / 200)[labels] if classes else (labels - labels.mean()) ** 2 / 2
    )
    expected = Paired.of(best - metrics.row_losses(scores, labels, classes))
    found = constant._by_loss(metrics.pooled((tally, 1.0) for tally in tallies))
    assert dict(found) == pytest.approx(dict(expected))


@pytest.mark.parametrize("signal", [0, 2])
def test_a_model_with_its_own_loss_is_judged_by_how_it_ranks(signal):
    random = np.random.default_rng(0)
    labels = (random.random(1000) < 0.05) * 1
    scores = (signal * labels + random.normal(size=1000))[:, None]  # as if classes were balanced
    assert not constant.contest(metrics.tally(scores, labels, 2), None).won
    own = metrics.tally(scores, labels, 2, own={"loss": 9})
    assert constant.contest(own, None).won is bool(signal)


def test_a_model_that_is_mostly_right_but_too_sure_beats_a_constant():
    random = np.random.default_rng(0)
    labels = random.integers(2, size=400)
    tally = metrics.tally(30 * (labels - 0.5 + random.normal(0, 0.6, 400))[:, None], labels, 2)
    assert tally.loss > np.log(2)
    assert constant.contest(tally, None).won


@pytest.mark.parametrize("rare", [0, 1])
def test_the_stated_probability_finds_half_of_a_rare_class_at_the_stated_cost(rare):
    random = np.random.default_rng(0)
    is_rare = random.random(5000) < 0.02
    odds = 2 * is_rare + random.normal(size=5000) - 6
    tally = metrics.tally((odds if rare else -odds)[:, None], 1 * (is_rare == rare), 2)
    least, false_alarms = constant.rare_class(tally, ("a", "b")).to_find_half
    flagged = 1 / (1 + np.exp(-odds)) > least
    assert 0.5 <= flagged[is_rare].mean() < 0.55
    assert flagged[~is_rare].sum() == false_alarms
