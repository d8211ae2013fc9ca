"""Users' own models, loaders, losses and loops, through the real steps."""

import shutil

import numpy as np
import pytest
import torch
from torch import nn

import fedloom
from fedloom.config import loading
from fedloom.errors import InputError
from fedloom.exchange import draft, letter
from fedloom.models.torch import network as networks
from fedloom.modes.families.networks import aggregating, joining
from fedloom.modes.summing import plain, secure, sending, withheld
from fedloom.runners.folder import history_of
from fedloom.runners.inline import train
from tests.support import people
from tests.support.commands import python

ONE_STEP = {"optimizer": "sgd", "learning_rate": 0.1, "epochs": 1, "batch_size": 1000}


def with_batch_norm(inputs):
    return nn.Sequential(nn.BatchNorm1d(inputs, momentum=1.0), nn.Linear(inputs, 1))


@pytest.mark.parametrize("aggregation", ["mean", "fedadam"])
def test_running_statistics_are_averaged_and_no_server_optimizer_touches_them(
    tmp_path, aggregation
):
    table = people.population().sort_values("x0")
    for name, rows in people.sites(table=table).items():
        np.savez(tmp_path / f"{name}.npz", x=rows[["x0", "x1"]].to_numpy() + 5, y=rows["y"])
    sites = {name: tmp_path / f"{name}.npz" for name in people.SITES}
    settings = {
        "validation": 0,
        "weighting": "size",
        "training": ONE_STEP,
        "aggregation": aggregation,
    }
    train(
        people.federation(sites=sites, id=None, model=with_batch_norm, **settings), tmp_path / "run"
    )
    norm = fedloom.load_model(tmp_path / "run")._models["global"].module[0]
    assert norm.running_mean.numpy() == pytest.approx(table[["x0", "x1"]].mean() + 5, abs=1e-5)
    counter = norm.num_batches_tracked
    assert (counter.shape, counter.dtype, counter.item()) == ((), torch.int64, 3)


class Unusual(nn.Module):
    """A large frozen base, tied layers, an unused one, 16-bit weights and a mask of -inf."""

    def __init__(self, inputs):
        super().__init__()
        self.base = nn.Sequential(nn.Linear(inputs, 4000), nn.Linear(4000, 12)).requires_grad_(
            False
        )
        self.first, self.second, self.unused = (nn.Linear(12, 12) for _ in range(3))
        self.second.weight = self.first.weight
        self.head = nn.Linear(12, 2)
        self.register_buffer("mask", torch.tensor([0, -torch.inf]))
        self.bfloat16()

    def forward(self, x):
        return self.head(self.second(self.first(self.base(x)).tanh()))


def test_tied_frozen_and_bfloat16_weights_survive_and_frozen_ones_do_not_travel(tmp_path):
    summary = train(
        people.federation(model=Unusual, rounds=4, test=people.population(seed=1)), tmp_path
    )
    model = fedloom.load_model(tmp_path)
    module = model._models["global"].module
    assert module.second.weight is module.first.weight
    assert module.head.weight.dtype == torch.bfloat16
    assert history_of(tmp_path).index.layout.length == 2 * 144 + 3 * 12 + 26
    table = people.population(seed=1)
    accuracy = (model.predict(table)["prediction"] == table["y"]).mean()
    assert accuracy == pytest.approx(summary.metrics["test"]["accuracy"])
    assert accuracy > 0.8


def test_a_model_of_many_slices_equals_one_of_a_single_slice(tmp_path, monkeypatch):
    settings = {"model": "mlp", "rounds": 2, "weighting": "size"}
    for aggregation in ("mean", "median", "multi_krum", "fedadam"):
        privacy = {"secure_aggregation": aggregation in ("mean", "fedadam")}
        federation = people.federation(aggregation=aggregation, privacy=privacy, **settings)
        whole = train(federation, tmp_path / aggregation)
        with monkeypatch.context() as patch:
            for module in (letter, draft, aggregating, joining, plain, secure, sending, withheld):
                patch.setattr(module, "SLICE", 1000)
            patch.setattr(
                "fedloom.methods.weighting.sketch.Sketch.project",
                lambda self, *_: np.zeros(self.size),
            )
            assert (
                train(federation, tmp_path / f"sliced-{aggregation}").model_hash == whole.model_hash
            )


def test_own_loss_metrics_and_optimizer_are_used(tmp_path):
    rates = []

    def optimizer(parameters, lr):
        rates.append(lr)
        return torch.optim.Adam(parameters, lr=lr)

    def cautious(outputs, targets):
        weight = torch.tensor(9.0)
        return nn.functional.binary_cross_entropy_with_logits(
            outputs[:, 0], targets.float(), pos_weight=weight
        )

    def flagged(outputs, targets):
        return {"flagged": (outputs[:, 0] > 0).float().mean()}

    hooks = {"optimizer": optimizer, "learning_rate": 0.1, "loss": cautious, "metrics": flagged}
    figures = train(people.federation(training=hooks), tmp_path).metrics["validation"]
    assert rates == [0.1] * 9
    assert figures["flagged"] > 0.6
    assert figures["loss"] > figures["log_loss"]


def test_an_own_loop_changes_the_model_and_fedloom_does_the_rest(tmp_path):
    def fit(model, data, round):
        optimizer = torch.optim.SGD(model.parameters(), lr=0.5 / round)
        for x, y in torch.utils.data.DataLoader(data, batch_size=32, shuffle=True):
            optimizer.zero_grad()
            nn.functional.binary_cross_entropy_with_logits(model(x)[:, 0], y.float()).backward()
            optimizer.step()

    runs = [train(people.federation(training={"fit": fit}), tmp_path / name) for name in "xy"]
    assert runs[0].metrics["validation"]["auc"] > 0.9
    assert runs[0].model_hash == runs[1].model_hash


def test_a_dataset_with_ids_keeps_its_own_way_to_make_a_batch(tmp_path):
    class Written(torch.utils.data.Dataset):
        def __init__(self, site):
            self.rows = people.sites("hybrid")[site]
            self.ids = self.rows["id"].tolist()

        def __len__(self):
            return len(self.rows)

        def __getitem__(self, row):
            return str(self.rows["x0"].iloc[row]), self.rows["y"].iloc[row]

        def collate(self, texts):
            return torch.tensor([[float(text)] for text in texts])

    sites = dict.fromkeys(people.SITES, Written)
    federation = people.federation("hybrid", sites=sites, model=lambda: nn.Linear(1, 1), rounds=1)
    assert train(federation, tmp_path).metrics["validation"]["auc"] > 0.7


PACKAGE = {
    "shop/__init__.py": "",
    "shop/sizes.py": "HIDDEN = 8\n",
    "shop/net.py": """
from torch import nn
from .sizes import HIDDEN

def build(outputs):
    return nn.Sequential(nn.Linear(3, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, outputs))
""",
    "shop/data.py": """
import numpy as np, torch

class Made(torch.utils.data.Dataset):  # each row is made when it is asked for
    def __init__(self, site): self.seed = ord(site)
    def __len__(self): return 150
    def __getitem__(self, row):
        x = np.random.default_rng([self.seed, row]).normal(size=3)
        return torch.tensor(x, dtype=torch.float32), int(x[0] > x[1])

def load(site): return Made(site)
""",
}


def test_a_packages_model_and_loader_train_and_the_model_loads_elsewhere(tmp_path):
    for name, text in PACKAGE.items():
        (tmp_path / "work" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "work" / name).write_text(text)
    file = tmp_path / "work/shop.yaml"
    file.write_text(
        "name: shop\nmodel: shop.net:build\nsites: {a: shop.data:load, b: shop.data:load}"
    )
    assert (
        train(loading.load(file, {"rounds": 3}), tmp_path / "run").metrics["validation"]["accuracy"]
        > 0.9
    )
    shutil.rmtree(tmp_path / "work")
    script = "import fedloom, numpy; model = fedloom.load_model('run');"
    script += "print(*model.predict(numpy.eye(3)[:2]).prediction)"
    assert python(script, cwd=tmp_path) == "1 0\n"
    assert not list((tmp_path / "run/model").rglob("data.py"))  # a loader may hold secrets


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("missing.py:build", "there is no file"),
        ("no_such_package.net:build", "no module 'no_such_package.net' is installed"),
        ("json:build", "defines no function 'build'"),
        (lambda: 1 / 0, "raised ZeroDivisionError"),
        (lambda: "text", "returned str, not a torch.nn.Module"),
        (lambda: nn.Linear(3, 1), r"cannot take rows of shape \(8,\)"),
        (lambda: nn.Linear(8, 5), r"has shape \(5,\), but this label needs 1"),
        (nn.Linear(8, 1), "pass a function that builds the model"),
    ],
)
def test_a_model_that_cannot_work_is_bad_input(tmp_path, model, message):
    with pytest.raises(InputError, match=message):
        train(people.federation(model=model), tmp_path)
    assert not list(tmp_path.rglob("turn"))


def test_device_auto_takes_a_gpu_where_there_is_one(monkeypatch):
    for present, expected in ((True, "cuda"), (False, "cpu")):
        monkeypatch.setattr(torch.cuda, "is_available", lambda present=present: present)
        assert networks.pick_device("auto", nn.Linear(1, 1)).type == expected
    with pytest.raises(InputError, match="device is cuda, but this machine has none"):
        networks.pick_device("cuda", nn.Linear(1, 1))


def test_annotations_may_name_what_only_a_type_checker_imports(here):
    (here / "typed.py").write_text(
        "import torch\n"
        "class Net(torch.nn.Linear):\n"
        "    def forward(self, x: Rows) -> Scores: return super().forward(x)\n"
        "def build(inputs: Count) -> Module: return Net(inputs, 1)\n"
    )
    train(loading.load(keys=people.keys(model="typed.py:build")), here / "run")
    assert len(fedloom.load_model("run").predict(people.population(20))) == 20
