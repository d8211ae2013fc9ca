import numpy as np
import pytest
import torch
from torch import nn

from fedloom.methods import metrics
from fedloom.models.torch import scoring
from fedloom.models.torch.examples import Examples
from tests.support import rated


def figures(hook, parts, weights=None):
    """The model's score is the row's one value. Also returns who is ill, and who flagged."""
    rng = np.random.default_rng(0)
    ill = np.r_[np.zeros(30), rng.random(70) < 0.2, rng.random(100) < 0.8].astype(float)
    x = np.float32(2 * ill - 1 + rng.normal(0, 1.5, 200))[:, None]
    network = rated.network_of(nn.Linear(1, 1), 2)
    network.load(np.float32([1, 0]))
    tallies = [
        scoring.tally(
            network,
            Examples.of(x[rows], ill[rows], 2),
            weights=None if weights is None else weights[rows],
            own_metrics=hook,
        )
        for rows in np.split(np.arange(200), parts)
    ]
    return metrics.metrics([(tally, 1.0) for tally in tallies]), ill == 1, x[:, 0] > 0


@pytest.mark.parametrize("weights", [None, 1 / (1 + np.arange(200) % 3)])
def test_pairs_and_means_over_a_kind_of_rows_pool_exactly(weights):
    def hook(outputs, targets):
        flagged, ill = outputs[:, 0] > 0, targets == 1
        return {
            "sensitivity": flagged[ill].float().mean(),
            "specificity": (~flagged & ~ill).sum() / (~ill).sum().clamp(min=1),
            "precision": ill[flagged].float().mean(),
            "flagged": flagged.float().mean(),
            "f1": (2 * (flagged & ill).sum(), flagged.sum() + ill.sum()),
        }

    found, ill, flagged = figures(hook, [30, 100], weights)
    rows = np.ones(200) if weights is None else weights
    hits = rows @ (ill & flagged)
    assert found["sensitivity"] == pytest.approx(hits / (rows @ ill))
    assert found["specificity"] == pytest.approx(rows @ (~ill & ~flagged) / (rows @ ~ill))
    assert found["precision"] == pytest.approx(hits / (rows @ flagged))
    assert found["flagged"] == pytest.approx(rows @ flagged / rows.sum())
    assert found["f1"] == pytest.approx(2 * hits / (rows @ ill + rows @ flagged))


def test_a_number_that_cannot_be_pooled_is_called_a_mean_of_sites():
    def hook(outputs, targets):
        flagged = outputs[:, 0] > 0
        f1 = 2 * (flagged & (targets == 1)).sum() / (flagged.sum() + targets.sum())
        return {"f1": f1, "top": outputs.max(), "never": torch.nan}

    joined, whole = figures(hook, [30, 100])[0], figures(hook, [])[0]
    assert {"f1_site_mean", "top_site_mean"} <= joined.keys()
    assert not {"f1", "top"} & joined.keys()
    assert whole["top"] > joined["top_site_mean"]
    assert whole["never"] is None


def test_a_metric_that_would_broadcast_gets_targets_shaped_like_the_outputs():
    found = figures(lambda out, y: {"right": ((out > 0).numpy() == y.numpy()).mean()}, [100])[0]
    assert found["right"] == pytest.approx(found["accuracy"])
