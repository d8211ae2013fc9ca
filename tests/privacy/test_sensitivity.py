"""One more row, however extreme, moves each release by no more than its noise is made for."""

import numpy as np
import pyarrow as pa
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from torch import nn

from fedloom.data.columns import Numbers, Words
from fedloom.data.schema import Target
from fedloom.errors import InputError
from fedloom.methods import metrics
from fedloom.methods.whitened import Whitened
from fedloom.models.torch import row_gradients
from fedloom.models.torch.building import Dense
from fedloom.models.torch.examples import Examples
from fedloom.models.torch.network import Network
from fedloom.privacy import columns, scores

ONE = 1 + 1e-9
extreme = st.floats(-1e100, 1e100) | st.floats(-3, 3) | st.sampled_from([-1.0, 0.0, 1.0])
few = settings(max_examples=60)


def moved(release, *rows):
    """By leaving out the last row."""
    return np.linalg.norm(release(*rows) - release(*(values[:-1] for values in rows)))


@st.composite
def scored_rows(draw):
    classes, count = draw(st.sampled_from([0, 2, 4])), draw(st.integers(1, 12))
    labels = st.integers(0, classes - 1) if classes else extreme
    return (
        draw(arrays(float, (count, classes if classes > 2 else 1), elements=extreme)),
        draw(arrays(float, count, elements=labels)),
        classes,
    )


@few
@given(arrays(float, st.integers(1, 9), elements=extreme | st.just(np.nan)))
def test_a_histogram_of_numbers(values):
    def release(some):
        return columns.histogram(Numbers("number", some), np.ones(len(some), bool))

    assert moved(release, values) == pytest.approx(1)


@few
@given(st.lists(st.text(max_size=3), min_size=1, max_size=9))
def test_a_histogram_of_words(words):
    def release(some):
        keys, codes = np.unique(np.array(some, object), return_inverse=True)
        cells = Words(pa.array(keys.tolist(), pa.large_string()), codes)
        return columns.histogram(cells, np.ones(len(some), bool))

    assert moved(release, words) == 1


@pytest.mark.parametrize("release", [scores.pairs, scores.held_out])
@few
@given(scored_rows())
def test_ratings_and_held_out_figures(release, rows):
    assert moved(lambda *some: release(*some, rows[2]), *rows[:2]) <= ONE


def test_ratings_come_near_their_bound_when_a_row_contradicts_all_others():
    values, labels = np.r_[np.zeros(90), np.ones(10), -1.0], np.r_[np.zeros(90), np.ones(11)]
    assert 0.6 < moved(lambda *rows: scores.pairs(*rows, 2), values[:, None], labels) <= ONE


def test_a_figure_that_is_mostly_noise_is_not_shown():
    sums = scores.held_out(np.ones((200, 1)), np.arange(200) % 4 > 0, 2)
    assert scores.figures(sums, 0.1, 2, 1) == pytest.approx(
        {"loss": 0.5633, "accuracy": 0.75, "auc": 0.5}, abs=1e-4
    )
    assert scores.figures(sums, 20, 2, 1) == {}


@few
@given(scored_rows(), st.sampled_from([1, 9, 10]), st.data())
def test_the_solvers_sums_whatever_the_coordinator_sends(rows, round, data):
    (_, labels, classes), outputs = rows, rows[0].shape[1]
    inputs = data.draw(arrays(float, (len(labels), 2), elements=st.floats(-100, 100)))
    solver = Whitened(np.ones(3), classes, 10)
    state = solver.first_state(np.zeros(3 * outputs))
    for name in ("point", "mean", "axes", "length", "error"):
        state[name] = data.draw(arrays(float, state[name].shape, elements=extreme))

    def release(some, targets):
        return solver.terms([(some, targets)], state, round)

    assert moved(release, inputs, metrics.as_targets(labels, classes)) <= ONE


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("round", [9, 10])
def test_a_usual_error_of_zero_neither_warns_nor_breaks_the_bound(round):
    solver = Whitened(np.ones(3), 0, 10)
    state = solver.first_state(np.zeros(3)) | {"error": np.zeros(1)}

    def release(some, targets):
        return solver.terms([(some, targets)], state, round)

    assert moved(release, np.ones((3, 2)), np.array([[0.0], [-1], [5]])) <= ONE


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.last = nn.LSTM(1, 3, batch_first=True), nn.Linear(3, 1)

    def forward(self, x):
        return self.last(self.lstm(x[..., None])[0][:, -1])


class Tied(nn.Module):
    """It uses a layer's weights outside that layer, which Opacus does not see."""

    def __init__(self):
        super().__init__()
        self.first, self.last = nn.Linear(4, 3), nn.Linear(4, 1)

    def forward(self, x):
        return self.last(self.first(x).tanh() @ self.first.weight)


class Mixing(nn.Linear):
    """Only while it trains."""

    def forward(self, x):
        return super().forward(x + x.roll(1, 0) * self.training)


def partly_frozen():
    module = nn.Sequential(nn.Linear(4, 3), nn.ReLU(inplace=True), nn.Linear(3, 1))
    module[0].weight.requires_grad_(False)
    return module


def weighted_loss(outputs, targets):
    weights = 1 + 9 * targets
    losses = nn.functional.binary_cross_entropy_with_logits(
        outputs[:, 0], targets.float(), reduction="none"
    )
    return (weights * losses).sum() / weights.sum()


MODELS = {
    "plain": lambda: nn.Linear(4, 1),
    "built in": lambda: Dense([4, 3, 1]),
    "batch norm": lambda: nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3), nn.Linear(3, 1)),
    "lstm": Recurrent,
    "tied": Tied,
    "mixing": lambda: nn.Sequential(Mixing(4, 1)),
    "frozen": partly_frozen,
    "own loss": lambda: nn.Linear(4, 1),
}


def network_and_rows(module, loss=None):
    inputs = torch.randn(9, 4)
    inputs[-1] *= 1e6
    target = Target(task="classification", classes=("0", "1"))
    return Network(module, target, own_loss=loss), Examples.of(inputs, np.arange(9.0) % 2, 2)


@pytest.mark.parametrize("name", MODELS)
def test_a_step_of_dp_sgd_adds_up_each_rows_own_clipped_gradient(name):
    torch.manual_seed(0)
    network, examples = network_and_rows(MODELS[name](), weighted_loss if "loss" in name else None)
    before, expected = network.vector(), 0
    with row_gradients.clipping(network, examples, 0.1) as clipped_sum:
        found = torch.cat([part.flatten() for part in clipped_sum(torch.arange(9))])
        assert not any(part.any() for part in clipped_sum(torch.arange(0)))
    for row in range(9):
        own = network.gradients(network.loss(examples, torch.tensor([row, row])))
        own = torch.cat([part.flatten() for part in own])
        expected += own * min(1, 0.1 / own.norm())
    assert found.numpy() == pytest.approx(expected.numpy(), abs=1e-4)
    assert (network.vector() == before).all()


def test_opacus_serves_convolutions_as_fedloom_lays_them_out():
    convolutions = nn.Conv2d(1, 3, 1), nn.Tanh(), nn.Conv2d(3, 2, (1, 2)), nn.Flatten()
    module = nn.Sequential(nn.Unflatten(1, (1, 2, 2)), *convolutions, nn.Linear(4, 1))
    module.to(memory_format=torch.channels_last)
    assert row_gradients._suits_opacus(*network_and_rows(module))


@pytest.mark.parametrize(
    ("layers", "named"),
    [
        ([nn.BatchNorm1d(4, track_running_stats=False)], r"layer '0' \(BatchNorm1d\)"),
        ([torch.ao.quantization.MinMaxObserver()], "0.m.._val"),
    ],
)
def test_a_layer_that_cannot_be_mended_is_refused_by_name(layers, named):
    with pytest.raises(InputError, match=named):
        row_gradients.require_apart(*network_and_rows(nn.Sequential(*layers, nn.Linear(4, 1))))
