import numpy as np
import pytest
import torch
from torch import nn

from fedloom.methods import weighting
from fedloom.methods.weighting.evidence import evidence_problem
from fedloom.models.torch import evidence
from fedloom.models.torch.building import Dense
from fedloom.models.torch.examples import Examples
from tests.support import rated

PROFILE = ("groups", "counts", "shares", "means", "scatter")


def gather(network, x, y, classes=2, round=1, **keywords):
    examples = Examples.of(x, np.asarray(y, np.float64), classes)
    return evidence.gather(network, examples, seed=0, site="a", round=round, **keywords)


def same_profile(one, other):
    return all(np.array_equal(one[name], other[name]) for name in PROFILE)


class Text(nn.Module):
    """A frozen base with a low-rank adapter, which takes its inputs by keyword."""

    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(50, 32).requires_grad_(False)
        self.down, self.up = nn.Linear(32, 2, bias=False), nn.Linear(2, 32, bias=False)
        self.unused = nn.Parameter(torch.zeros(3))
        self.head = nn.Linear(32, 2)

    def forward(self, tokens):
        hidden = self.embedding(tokens)
        return self.head(hidden + self.up(self.down(hidden))).mean(dim=1)


def texts(seed):
    rng = np.random.default_rng(seed)
    y = rng.integers(0, 2, 200)
    tokens = torch.from_numpy(rng.integers(0, 35, (200, 8)) + 15 * y[:, None])
    return [({"tokens": row}, label) for row, label in zip(tokens, y, strict=True)], y


def cnn():
    layers = [nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Dropout(), nn.Flatten()]
    return nn.Sequential(*layers, nn.Linear(4 * 8 * 8, 2))


def images(seed):
    x, y = rated.rows(200, seed=seed, width=100)
    return x.reshape(-1, 1, 10, 10) + y[:, None, None, None].astype(np.float32) / 2, y


def test_the_profile_of_a_table_holds_the_mean_of_each_class():
    x, y = rated.rows(300, seed=0, classes=3)
    found = gather(rated.linear(20, 3), x, y, 3)
    assert found["counts"].tolist() == np.bincount(y).tolist()
    np.testing.assert_allclose(found["means"][2, :20], x[y == 2].mean(axis=0), atol=1e-6)


@pytest.mark.parametrize("own_model", [False, True])
def test_the_gradients_average_to_that_of_the_loss_in_batches_of_any_size(monkeypatch, own_model):
    monkeypatch.setattr(evidence, "_SMALL_MODEL", 0)
    x, y = rated.rows(200, seed=0)
    network = rated.linear(20, 2)
    if own_model:
        network = rated.network_of(nn.Sequential(network.module), 2)
    found = gather(network, x, y, batch_size=7)
    exact = (0.5 - y) @ np.column_stack([x, np.ones(200)]) / 200
    np.testing.assert_allclose(found["gradients"].mean(axis=0), exact, atol=1e-6)


@pytest.mark.parametrize("count", [30, 100, 2000])
def test_the_scatter_varies_as_single_rows_do(count):
    variances = []
    for seed in range(10):
        x, y = rated.rows(count, seed=seed, gap=5, width=64)
        draws = gather(rated.linear(64, 2), 3 * x, y)["scatter"]
        variances.append(np.square(draws[draws.any(axis=1)]).mean())
    assert np.mean(variances) == pytest.approx(9, rel=0.12)


def test_nothing_is_sent_about_fewer_than_ten_rows():
    y = np.repeat([0, 1, 2], [25, 9, 10])
    found = gather(rated.linear(44, 3), np.eye(44, dtype=np.float32), y, 3)
    assert found["groups"][found["counts"] > 0].tolist() == [0, 2]
    # Each row has a column of its own, so a sum is positive in the columns of its rows.
    sums = np.vstack([found["means"], found["scatter"]])
    rows_behind = (sums > 1e-6).sum(axis=1)
    assert rows_behind[rows_behind > 0].min() >= 10
    assert not sums[:, 25:34].any()


def test_the_upload_is_bounded_with_a_thousand_classes():
    x, _ = rated.rows(12_000, seed=0)
    found = gather(rated.linear(20, 1000), x, np.arange(12_000) % 1000, 1000)
    assert sum(values.nbytes for values in found.values()) < 60_000
    assert evidence_problem(found, sketch_size=4096, outputs=1000) is None


def test_the_profile_depends_on_neither_the_round_nor_what_the_model_has_learnt():
    network, (x, y) = rated.network_of(Dense([100, 80, 1]), 2), rated.rows(3000, seed=0, width=100)
    before = gather(network, x, y)
    network.load(network.vector() + 0.1)
    after = gather(network, x, y, round=2)
    assert same_profile(before, after)
    assert not np.allclose(before["gradients"], after["gradients"])


def test_a_cache_gives_the_same_evidence_and_notices_new_labels():
    network, (x, y), cache = rated.linear(20, 2), rated.rows(300, seed=0), {}
    for labels in (y, y, 1 - y):
        assert same_profile(gather(network, x, labels, cache=cache), gather(network, x, labels))


def test_the_profile_is_of_own_labels_and_the_gradient_of_the_labels_trained_on():
    network, (x, y) = rated.linear(20, 2), rated.rows(200, seed=0)
    own = Examples.of(x, y.astype(float), 2)
    plain, corrected = (
        evidence.gather(network, examples, seed=0, site="a", round=1)
        for examples in (own, own.retargeted(1.0 - y[:, None], np.ones(200)))
    )
    assert same_profile(plain, corrected)
    np.testing.assert_allclose(plain["gradients"], -corrected["gradients"], atol=1e-6)


def test_the_network_is_left_as_it_was_found():
    network = rated.network_of(cnn(), 2)
    network.load(network.vector() + 1)
    network.module[3].eval()
    before = network.vector()
    gather(network, *images(0))
    assert np.array_equal(network.vector(), before)
    assert [layer.training for layer in network.module] == [True, True, True, False, True, True]
    assert all(parameter.grad is None for parameter in network.parameters)


@pytest.mark.parametrize(("factory", "data"), [(cnn, images), (Text, texts)])
def test_an_inverted_site_is_found_with_own_models(factory, data):
    torch.manual_seed(0)
    network = rated.network_of(factory(), 2)
    sites = rated.relabelled({f"s{k}": data(k) for k in range(3)}, ["s0"], lambda y: 1 - y)
    sent = {}
    for site, (x, y) in sites.items():
        found = gather(network, x, y)
        step = -found["gradients"].mean(axis=0)
        sent[site] = weighting.SiteRound(len(y), step, float(np.linalg.norm(step)), found)
    assert rated.weigh(sent).trust == {"s0": 0, "s1": 1, "s2": 1}


class Steps(nn.Module):
    """Scores each step of a sequence, with the rows on either axis."""

    def __init__(self, time_first, flat):
        super().__init__()
        self.embedding, self.head = nn.Embedding(50, 16), nn.Linear(16, 1)
        self.time_first, self.flat = time_first, flat

    def forward(self, tokens):
        states = self.embedding(tokens.T if self.time_first else tokens)
        scores = self.head(states.flatten(0, 1) if self.flat else states).view(*states.shape[:2], 1)
        return scores.mean(0 if self.time_first else 1)


@pytest.mark.parametrize("steps", [7, 60])  # 60 is also the number of rows
@pytest.mark.parametrize("flat", [False, True])
def test_a_time_first_model_shows_the_same_profile_as_a_batch_first_one(steps, flat):
    x, y, means = np.random.default_rng(0).integers(50, size=(60, steps)), np.arange(60) % 2, []
    for time_first in (False, True):
        torch.manual_seed(0)
        means.append(gather(rated.network_of(Steps(time_first, flat), 2), x, y)["means"])
    assert np.count_nonzero(means[0][0]) == 16
    np.testing.assert_allclose(*means, atol=1e-6)


def test_under_batch_norm_an_offset_in_the_inputs_changes_no_gradient():
    x, y = rated.rows(200, seed=0)
    network = rated.network_of(nn.Sequential(nn.BatchNorm1d(20), nn.Linear(20, 1)), 2)
    usual, offset = (gather(network, rows, y)["gradients"] for rows in (x, x + 3))
    np.testing.assert_allclose(offset, usual, atol=1e-5)
