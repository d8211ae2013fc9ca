import numpy as np
import pytest

from benchmarks.intervals import coverage, scored
from fedloom.methods import intervals, metrics


@pytest.mark.parametrize("case", ["two classes", "one class in ten", "five classes", "regression"])
def test_intervals_hold_the_true_figure_about_95_times_in_100(case):
    found = coverage(case, rows=200, draws=400)
    assert {"loss", "r2" if case == "regression" else "auc"} <= found.keys()
    assert all(0.91 <= share <= 0.99 for share in found.values()), found


def test_a_site_of_little_trust_widens_them():
    random = np.random.default_rng(0)
    first, second = (metrics.tally(*scored("two classes", 300, random), 2) for _ in range(2))
    full, doubted = (intervals.of(metrics.pooled([(first, 1), (second, t)])) for t in (1, 0.1))
    assert all(np.ptp(doubted[name]) > 1.15 * np.ptp(full[name]) for name in full)


def test_no_mistake_in_a_few_rows_is_no_certainty():
    labels = np.arange(20) % 2
    found = intervals.of(metrics.tally(8.0 * labels[:, None] - 4, labels, 2))
    assert all(found[name][0] < 0.9 < 1 <= found[name][1] + 1e-9 for name in ("auc", "accuracy"))


def test_a_tally_is_rescaled_as_its_rows_would_be():
    scores, labels = scored("regression", 50, np.random.default_rng(0))
    moved = intervals.rescaled(metrics.tally(scores, labels, 0), 1.7, -0.4)
    assert moved.sums == pytest.approx(
        metrics.tally(1.7 * scores - 0.4, 1.7 * labels - 0.4, 0).sums
    )
