import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression, Ridge

from fedloom.methods import metrics, newton


def table(classes, rows=600, width=12):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, width)) + rng.normal(size=(rows, 1))
    x[:, -1] = np.arange(rows) < 10  # a rare category
    scores = x @ rng.normal(size=(width, max(classes, 1))) + rng.normal(size=(rows, 1))
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1) if classes else scores[:, 0]
    return x, y


def solved(x, y, classes, rounds, weights=None):
    """With three sites that are sorted by label."""
    outputs, weights = (
        classes if classes > 2 else 1,
        np.ones(len(y)) if weights is None else weights,
    )
    method = newton.Newton((x.shape[1] + 1) * outputs, classes)
    model, directions = np.zeros(method.parameters, np.float32), method.no_directions(np.float32)
    for round in range(1, rounds + 1):
        terms = np.zeros(method.length, np.float32)
        for site in np.array_split(y.argsort(), 3):
            batches = [
                (
                    x[rows],
                    metrics.as_targets(y[rows], classes),
                    weights[rows] / weights[site].mean(),
                )
                for rows in np.array_split(site, 2)
            ]
            share = float(weights[site].sum() / weights.sum())
            terms += share * method.terms(batches, len(site), model, directions, round)
        change, directions = method.step(terms, weights.sum(), model, directions, round)
        model += change
    scores = x @ model[:-outputs].reshape(outputs, -1).T + model[-outputs:]
    return metrics.predictions(scores, classes)


def pooled(x, y, classes, weights=None):
    if not classes:
        return Ridge().fit(x, y, weights).predict(x)[:, None]
    found = LogisticRegression(tol=1e-8, max_iter=1000).fit(x, y, weights).predict_proba(x)
    return found[:, 1:] if classes == 2 else found


@pytest.mark.parametrize(("classes", "gap"), [(0, 1e-4), (2, 1e-4), (8, 5e-3)])
@pytest.mark.parametrize("weighted", [False, True])
def test_eight_rounds_give_scikit_learns_fit_of_the_pooled_rows(classes, gap, weighted):
    x, y = table(classes)
    weights = np.linspace(0.2, 1, len(y)) if weighted else None
    found = solved(x, y, classes, 8, weights)
    assert np.abs(found - pooled(x, y, classes, weights)).mean() < gap


@pytest.mark.parametrize("classes", [0, 2, 8])
@pytest.mark.parametrize(
    "limits", [{"_BLOCK_VALUES": 500}, {"_BLOCK_WORK": 0, "_ROWS_PER_INPUT": 4}]
)
def test_narrow_blocks_and_samples_of_rows_lead_to_the_same_fit(monkeypatch, classes, limits):
    for name, value in limits.items():
        monkeypatch.setattr(newton, name, value // 8 if value > 100 and classes < 8 else value)
    x, y = table(classes)
    assert np.abs(solved(x, y, classes, 20) - pooled(x, y, classes)).mean() < 2e-3


def test_a_table_with_more_columns_than_rows_gives_the_ridge_fit():
    x, y = table(0, rows=120, width=1100)
    assert solved(x, y, 0, 6) == pytest.approx(pooled(x, y, 0), abs=0.01)


def test_the_terms_of_any_model_have_a_bounded_length():
    assert newton.Newton(newton.MAX_PARAMETERS, 0).length < 11_000_000


@pytest.mark.parametrize("classes", [0, 2, 8])
def test_sparse_inputs_give_the_terms_of_dense_ones(classes):
    x, y = table(classes)
    x[np.abs(x) < 1.5] = 0
    method, rng = (
        newton.Newton(13 * (classes if classes > 2 else 1), classes),
        np.random.default_rng(0),
    )
    model, *directions = rng.normal(size=(9, method.parameters)).astype(np.float32)
    rest = metrics.as_targets(y, classes), np.linspace(0.5, 1.5, len(y))
    dense, sparse = (
        method.terms([(inputs, *rest)], len(y), model, np.array(directions), 0)
        for inputs in (x, csr_array(x))
    )
    assert sparse == pytest.approx(dense, abs=1e-4)
