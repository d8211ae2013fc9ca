"""State dicts that fedloom did not make."""

import copy
from pathlib import Path

import mlflow
import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

from fedloom.errors import InputError
from fedloom.plain.evidence import save_evidence
from tests.support.plain import content


def network(seed):
    torch.manual_seed(seed)
    module = nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.ReLU(), nn.Linear(6, 3))
    module.register_buffer("mask", torch.tensor([0, -torch.inf]))
    module.register_buffer("table", torch.tensor([2**40 + 1, 7]))
    module(torch.randn(8, 4))
    return module


def saved(bench, state, save=torch.save, **metadata):
    made = bench.artifact(**metadata)
    save(state, made.path)
    return made


def joined(bench, updates, **inputs):
    model = bench.run("aggregate_updates", updates=updates, **inputs).new_model
    file = mlflow.models.Model.load(model.path).flavors["state_dict"]["file"]
    return safetensors.torch.load_file(Path(model.path, file))


def in_a_folder(state, path):
    Path(path).mkdir()
    torch.save(state, Path(path, "model.pt"))
    Path(path, "config.json").write_text("{}")


WAYS = {
    "torch": torch.save,
    "safetensors": safetensors.torch.save_file,
    "a checkpoint": lambda x, path: torch.save({"epoch": 3, "model_state_dict": x}, path),
    "DataParallel": lambda x, path: torch.save({f"module.{k}": v for k, v in x.items()}, path),
    "another order": lambda x, path: torch.save(dict(reversed(x.items())), path),
    "a folder": in_a_folder,
}


@pytest.mark.parametrize("way", WAYS)
def test_state_dicts_are_averaged_by_rows_however_they_were_saved(way, bench):
    one, other = network(0).state_dict(), network(1).state_dict()
    updates = [saved(bench, one, rows=100), saved(bench, other, WAYS[way], rows=300)]
    module = network(2)
    module.load_state_dict(joined(bench, updates))
    for name, tensor in module.state_dict().items():
        mean = one[name] / 4 + 3 * other[name] / 4 if tensor.is_floating_point() else one[name]
        torch.testing.assert_close(tensor, mean)


def test_half_precision_stays_so_and_shares_are_scaled(bench):
    states = [{"w": torch.full((3,), value, dtype=torch.bfloat16)} for value in (1.0, 5.0)]
    updates = [saved(bench, state, site=float(n)) for n, state in enumerate(states)]
    mean = joined(bench, updates, shares={"0": 3, "1": 1})["w"]
    assert mean.dtype == torch.bfloat16 and mean.tolist() == [2, 2, 2]


def test_with_no_evidence_weights_follow_rows_and_broken_updates_are_contained(bench):
    values = [1.0, 1.1, 0.9, 1000.0, np.nan]
    updates = [saved(bench, {"w": torch.full((5,), value)}, rows=50) for value in values]
    start = saved(bench, {"w": torch.zeros(5)})
    weighed = bench.run("weigh_updates", updates=updates, model=start)
    assert sorted(weighed.shares.values()) == [0, 0.25, 0.25, 0.25, 0.25]
    assert "holds NaN" in content(weighed.weights)["notes"][0]
    mean = joined(bench, updates[::-1], weights=weighed.weights, model=start)["w"]
    assert mean.tolist() == pytest.approx([1.0] * 5)
    with pytest.raises(InputError, match=r"Give model.*shortened"):
        joined(bench, updates, weights=weighed.weights)
    with pytest.raises(InputError, match="NaN or infinity in the update"):
        joined(bench, updates)


def test_own_rules_and_their_memory_work_on_state_dicts(bench, here):
    (here / "rules.py").write_text(
        "def last(round):\n    return [site == 'b' for site in round.sites]\n\n"
        "def adding(updates, memory, round):\n"
        "    memory['sum'] = memory.get('sum', 0) + round\n"
        "    return 0 * updates[0] + memory['sum']\n"
    )
    updates = [saved(bench, {"w": torch.ones(2)}, site=site) for site in "ab"]
    weighed = bench.run("weigh_updates", updates=updates, weighting="rules.py:last")
    assert weighed.shares == {"a": 0, "b": 1}
    inputs = {"updates": updates, "aggregation": "rules.py:adding"}
    model = bench.run("aggregate_updates", model=updates[0], **inputs).new_model
    assert joined(bench, model=model, **inputs)["w"].tolist() == [5, 5]


def test_evidence_from_any_trainer_finds_its_inverted_site(bench):
    start, updates, evidence = network(0), [], []
    for number, site in enumerate("abcd"):
        torch.manual_seed(number)
        module, inputs = copy.deepcopy(start), torch.randn(400, 4)
        labels = (inputs[:, :3] * (-1 if site == "c" else 1)).argmax(dim=1)
        evidence.append(bench.artifact())
        random = torch.get_rng_state()
        save_evidence(evidence[-1].path, module, inputs.numpy(), labels, site=site, classes=3)
        assert torch.equal(random, torch.get_rng_state()) and module.training
        torch.testing.assert_close(module.state_dict(), start.state_dict())
        for _ in range(20):
            loss = nn.functional.cross_entropy(module(inputs), labels)
            for p, g in zip(
                module.parameters(), torch.autograd.grad(loss, module.parameters()), strict=True
            ):
                p.data -= 0.2 * g
        updates.append(saved(bench, module.state_dict(), site=site))

    weighed = bench.run("weigh_updates", updates=updates, evidence=evidence[::-1])
    assert weighed.trust == {"a": 1, "b": 1, "c": 0, "d": 1}

    save_evidence(evidence[-1].path, module, inputs, labels, site="d", classes=3)
    with pytest.raises(InputError, match="evidence before they train"):
        bench.run("weigh_updates", updates=updates, evidence=evidence)
    with pytest.raises(InputError, match="labels are not valid"):
        save_evidence(evidence[-1].path, module, inputs, labels + 1, site="d", classes=3)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"w": torch.ones(3)}, r"w has shape \(3,\)"),
        ({"v": torch.ones(2)}, "w is missing"),
        ({"w": torch.ones(2), "v": torch.zeros(9)}, "'v' is not in the model"),
        (nn.Linear(1, 1), "holds no state dict"),
        ([1, 2], "holds no state dict"),
    ],
)
def test_an_update_of_another_model_is_refused(other, message, bench):
    updates = [saved(bench, {"w": torch.ones(2)}, site="a"), saved(bench, other, site="b")]
    with pytest.raises(InputError, match=message):
        joined(bench, updates)


def test_rows_for_only_some_sites_and_negative_shares_are_refused(bench):
    updates = [
        saved(bench, {"w": torch.ones(2)}, site="a", rows=9),
        saved(bench, {"w": torch.ones(2)}, site="b"),
    ]
    with pytest.raises(InputError, match="'b' lack"):
        joined(bench, updates)
    with pytest.raises(InputError, match="negative"):
        joined(bench, updates, shares={"a": 2, "b": -1})
