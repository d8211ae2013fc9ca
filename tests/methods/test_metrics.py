import numpy as np
import pytest
from sklearn import metrics as reference

from fedloom.methods import metrics


def joined(scores, labels, classes, deviation=1.0):
    """Three sites that differ, so that a mean of their figures would be wrong."""
    parts = np.array_split(
        np.argsort(scores[:, 0] + np.random.default_rng(1).normal(size=len(labels))), 3
    )
    return metrics.metrics(
        [(metrics.tally(scores[p], labels[p], classes), 1.0) for p in parts], deviation
    )


@pytest.mark.parametrize(("classes", "bias"), [(2, 0), (2, -5), (5, 0)])
def test_classification_figures_are_those_of_the_pooled_rows(classes, bias):
    rng = np.random.default_rng(0)
    scores = 1.5 * rng.normal(size=(6000, 1 if classes == 2 else classes)) + bias
    chances = np.exp(metrics.log_probabilities(scores))
    labels = (chances.cumsum(axis=1) < rng.random((6000, 1))).sum(axis=1)
    found, guess = joined(scores, labels, classes), chances.argmax(axis=1)
    assert found["accuracy"] == pytest.approx(reference.accuracy_score(labels, guess))
    assert found["balanced_accuracy"] == pytest.approx(
        reference.balanced_accuracy_score(labels, guess)
    )
    assert found["log_loss"] == pytest.approx(reference.log_loss(labels, chances))
    auc = reference.roc_auc_score(
        labels, chances[:, 1] if classes == 2 else chances, multi_class="ovr"
    )
    assert found["auc"] == pytest.approx(auc, abs=1e-3)


def test_regression_figures_are_in_the_labels_units():
    rng = np.random.default_rng(0)
    labels = rng.normal(size=900)
    scores = labels + rng.normal(size=900)
    found = joined(scores[:, None], labels, 0, deviation=7)
    assert found["rmse"] == pytest.approx(reference.root_mean_squared_error(7 * labels, 7 * scores))
    assert found["mae"] == pytest.approx(reference.mean_absolute_error(7 * labels, 7 * scores))
    assert found["r2"] == pytest.approx(reference.r2_score(labels, scores))
