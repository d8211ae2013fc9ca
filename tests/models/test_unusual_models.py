"""A model or loss that trains in plain PyTorch gives the right result here, or is refused."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

import fedloom
from fedloom.cli.predict import predict
from fedloom.config import loading
from fedloom.errors import FedloomError, InputError
from fedloom.runners.checking import check_data
from fedloom.runners.inline import train
from tests.support import people

ONE_STEP = {"optimizer": "sgd", "learning_rate": 0.5, "epochs": 1, "batch_size": 1000}


class Net(nn.Module):
    """A linear layer, and what `run(net, x)` makes of it."""

    def __init__(self, run, outputs=1, **buffers):
        super().__init__()
        self.head, self.run = nn.Linear(8, outputs), run
        for name, value in buffers.items():
            self.register_buffer(name, value.clone())

    def forward(self, x):
        return self.run(self, x)


def plain(net, x):
    return net.head(x)


def federation(run=plain, classes=2, buffers=None, mode="horizontal", **training):
    table = people.population(classes=classes)
    return people.federation(
        mode,
        sites=people.sites(mode, table),
        task="classification" if classes else "regression",
        model=lambda outputs: Net(run, outputs, **buffers or {}),
        training=ONE_STEP | training,
        rounds=2,
    )


def predictions(folder, federation):
    summary = train(federation, folder)
    found = fedloom.load_model(folder).predict(people.population(40, seed=1))
    return np.append(found.iloc[:, -1], summary.metrics["validation"]["loss"])


@pytest.fixture(scope="module")
def usual(tmp_path_factory):
    """What raw scores under fedloom's own loss predict, by the number of classes."""
    return {
        classes: predictions(tmp_path_factory.mktemp("usual"), federation(classes=classes))
        for classes in (0, 2, 3)
    }


def only_when_scoring(net, x):
    return net.head(x) if net.training else net.head(x).softmax(1)


SAME = {
    "sigmoid": (2, lambda net, x: net.head(x).sigmoid(), None),
    "sigmoid and its loss": (2, lambda net, x: net.head(x).sigmoid(), nn.BCELoss().forward),
    "written-out sigmoid": (2, lambda net, x: 1 / (1 + (-net.head(x)).exp()), None),
    "log-sigmoid": (2, lambda net, x: functional.logsigmoid(net.head(x)), None),
    "softmax": (3, lambda net, x: net.head(x).softmax(1), None),
    "log-softmax": (3, lambda net, x: net.head(x).log_softmax(1), functional.nll_loss),
    "softmax when scoring": (3, only_when_scoring, None),
    "broadcasting mse": (0, plain, lambda out, y: functional.mse_loss(out, y) / 2),
    "written-out mse": (0, plain, lambda out, y: ((out - y) ** 2).mean() / 2),
    "loss by row": (0, plain, lambda out, y: (out[:, 0] - y) ** 2 / 2),
    "tuple": (3, lambda net, x: (net.head(x), x), None),
    "dict": (3, lambda net, x: {"seen": x, "logits": net.head(x)}, None),
    "loss of a tuple": (
        3,
        lambda net, x: (net.head(x), x.sum()),
        lambda out, y: functional.cross_entropy(out[0], y) + 0 * out[1],
    ),
    "squeeze": (2, lambda net, x: net.head(x).squeeze(), None),
    "checkpoint": (
        2,
        lambda net, x: checkpoint(net.head, x.requires_grad_(), use_reentrant=True),
        None,
    ),
}


@pytest.mark.parametrize("name", SAME)
def test_another_way_to_write_a_model_trains_and_predicts_the_same(tmp_path, usual, name):
    classes, run, loss = SAME[name]
    own = {} if loss is None else {"loss": lambda out, y: loss(out, y)}
    found = predictions(tmp_path, federation(run, classes, **own))
    assert found == pytest.approx(usual[classes], abs=1e-4)
    assert len(fedloom.load_model(tmp_path).predict(people.population()[:1])) == 1


def test_a_vertical_sites_probabilities_count_as_its_scores(tmp_path):
    losses = [
        train(
            people.federation(
                "vertical",
                model=lambda inputs, end=end: nn.Sequential(nn.Linear(inputs, 1), end()),
                rounds=2,
            ),
            tmp_path / end.__name__,
        ).metrics["validation"]["loss"]
        for end in (nn.Identity, nn.Sigmoid)
    ]
    assert losses[0] == pytest.approx(losses[1], abs=1e-4)


def picks_a_column(net, x):
    if net.training and net.column < 0:
        net.column.copy_(x.std(0).argmax())
    return net.head(x) + x[:, int(net.column), None]


def keeps_a_mask(net, x):
    if net.training:
        net.mask.copy_(x.std(0) > x.std(0).median())
    return net.head(x * net.mask)


def keeps_an_attribute(net, x):
    if net.training:
        net.spread = 5 * x.std()
    return net.head(x) / getattr(net, "spread", 1)


REFUSED = {
    "picks its buffer 'column'": {"run": picks_a_column, "buffers": {"column": torch.tensor(-1)}},
    "changes 'mask'": {"run": keeps_a_mask, "buffers": {"mask": torch.ones(8, dtype=bool)}},
    "changes 'spread'": {"run": keeps_an_attribute},
    "score under 0": {"run": lambda net, x: net.head(x).relu()},
    "label is standardised": {"run": lambda net, x: net.head(x).sigmoid(), "classes": 0},
    "first axis must be the rows": {"run": lambda net, x: net.head(x).T, "classes": 3},
    "complex numbers": {"run": lambda net, x: net.head(x) * 1j},
    r"loss joins shapes \(n, 1\) and \(n,\)": {
        "classes": 0,
        "loss": lambda out, y: (out[:, 0] - y).abs().mean() + ((out - y) ** 2).mean(),
    },
    "takes the model's output for a probability": {
        "loss": lambda out, y: ((out[:, 0] - y) ** 2).mean()
    },
    "not least where": {"classes": 0, "loss": lambda out, y: (out.exp() - out * y).mean()},
    "training.loss cannot take outputs": {"loss": lambda out, y: out @ out},
    "'each' is neither": {"metrics": lambda out, y: {"each": y}},
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_would_train_wrongly_is_refused_by_check_and_before_round_1(tmp_path, message):
    with pytest.raises(InputError, match=message):
        check_data(federation(**REFUSED[message]), None)
    with pytest.raises(InputError, match=message):
        train(federation(**REFUSED[message]), tmp_path)
    assert not list(tmp_path.rglob("turn"))


def test_a_ranking_loss_may_compare_every_two_rows(tmp_path):
    def ranking(outputs, targets):
        ahead = targets[:, None] > targets
        return (functional.softplus(outputs[:, 0] - outputs) * ahead).mean()

    summary = train(federation(loss=ranking, epochs=20), tmp_path)
    assert summary.metrics["validation"]["auc"] > 0.9


def broadcasting(model, data):
    x, y = next(iter(torch.utils.data.DataLoader(data, batch_size=32)))
    ((model(x) - y) ** 2).mean().backward()


def setting_aside(model, data):
    model.spread = 9.0


@pytest.mark.parametrize(
    ("fit", "message"), [(broadcasting, "fit joins shapes"), (setting_aside, "changes 'spread'")]
)
def test_an_own_loop_that_trains_wrongly_is_stopped(tmp_path, fit, message):
    def scaled(net, x):
        return net.head(x) / getattr(net, "spread", 1)

    with pytest.raises(FedloomError, match=message):
        train(federation(scaled, classes=0, fit=fit), tmp_path)


def test_a_flag_and_a_counter_travel_and_the_probe_leaves_them_unset(tmp_path):
    def shifted_by_first_batch(net, x):
        if net.training and not net.fitted:
            net.rows.fill_(len(x))
            net.fitted.fill_(True)
        net.steps += net.training
        return net.head(x) + net.fitted

    buffers = {"fitted": torch.tensor(False), "rows": torch.tensor(0.0), "steps": torch.tensor([0])}
    train(federation(shifted_by_first_batch, buffers=buffers), tmp_path)
    net = fedloom.load_model(tmp_path)._models["global"].module
    assert (net.fitted.item(), net.steps.item()) == (True, 2)
    assert net.rows > 100


class Spectral(nn.Module):
    def __init__(self):
        super().__init__()
        self.filter = nn.Parameter(torch.zeros(5, dtype=torch.cfloat))

    def forward(self, x):
        return (torch.fft.rfft(x, norm="ortho") * self.filter).real.sum(1)


def over_a_graph():
    graph = (torch.eye(8) + 0.2 * torch.rand(8, 8).round()).to_sparse()
    return Net(lambda net, x: net.head(torch.sparse.mm(net.graph, x.T).T), graph=graph)


def quantised(inputs):
    quantization = torch.ao.quantization
    model = nn.Sequential(quantization.QuantStub(), nn.Linear(inputs, 1))
    model.qconfig = quantization.get_default_qat_qconfig("x86")
    return quantization.prepare_qat(model)


@pytest.mark.filterwarnings("ignore:.*(quant|reduce_range)")
@pytest.mark.parametrize("model", [Spectral, over_a_graph, quantised, lambda: nn.LazyLinear(1)])
def test_complex_sparse_quantised_and_lazy_tensors_train_and_load(tmp_path, model):
    test = people.population(seed=1)
    keys = {"model": model, "test": test, "seed": 3, "training": {"correct_drift": True}}
    accuracy = train(people.federation(**keys), tmp_path).metrics["test"]["accuracy"]
    assert accuracy > 0.85
    predicted = fedloom.load_model(tmp_path).predict(test)["prediction"]
    assert (predicted == test["y"]).mean() == pytest.approx(accuracy)


class TwoInputs(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru, self.kinds = nn.GRU(1, 4), nn.Embedding(2, 4, sparse=True)
        self.head = nn.Linear(4, 1)

    def forward(self, packed, kind):
        return self.head(self.gru(packed)[1][-1] + self.kinds(kind))


class Sequences(list):
    def collate(self, rows):
        steps, kinds = zip(*rows, strict=True)
        return nn.utils.rnn.pack_sequence(steps, enforce_sorted=False), torch.tensor(kinds)


def sequences():
    return Sequences(((torch.ones(1 + n % 3, 1), n % 2), n % 2) for n in range(80))


def test_a_loaders_batch_may_be_several_arguments_of_any_kind(tmp_path):
    keys = {"name": "n", "sites": dict.fromkeys("ab", sequences), "model": TwoInputs, "rounds": 1}
    assert train(loading.load(keys=keys), tmp_path).metrics["validation"]["accuracy"] == 1


def test_a_model_that_cannot_take_a_loaders_rows_is_named_before_it_trains(tmp_path):
    keys = {"name": "n", "sites": dict.fromkeys("ab", sequences), "model": lambda: nn.Linear(1, 1)}
    with pytest.raises(InputError, match="cannot take rows like these: TypeError"):
        check_data(loading.load(keys=keys), None)
    with pytest.raises(FedloomError, match="cannot take rows like these: TypeError"):
        train(loading.load(keys=keys), tmp_path)


STREAM = """
import numpy as np, torch

class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.head = torch.nn.Linear(2, 1)

    def forward(self, left, right):
        return self.head(torch.stack([left, right], 1))

class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        return (((a, b), int(a > b)) for a, b in np.random.default_rng(0).normal(size=(90, 2)))
"""


def test_a_model_trained_on_a_stream_scores_a_loader_and_named_arrays(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.py").write_text(STREAM)
    keys = {"name": "n", "sites": {"a": "own.py:Stream"}, "model": "own.py:Model", "rounds": 2}
    train(loading.load(keys=keys), tmp_path / "run")
    left, right = np.random.default_rng(0).normal(size=(90, 2)).T
    model = fedloom.load_model("run")
    found = model.predict({"right": right, "left": left})["prediction"]
    assert (found == (left > right)).mean() > 0.9
    predict("run", tmp_path / "scores.csv", "own.py:Stream")
    assert pd.read_csv("scores.csv")["prediction"].tolist() == found.tolist()
    with pytest.raises(InputError, match="missing 1 required positional argument: 'right'"):
        model.predict(left)
    with pytest.raises(InputError, match="one entry per row"):
        model.predict({"left": left, "right": right[1:]})
