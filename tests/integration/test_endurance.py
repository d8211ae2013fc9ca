"""Long and large trainings."""

import gc
import shutil

import numpy as np
import psutil
import pytest
from torch import nn

import fedloom
from fedloom.runners.inline import train
from tests.support import people
from tests.support.stepping import Stepper

pytestmark = pytest.mark.integration


def test_200_rounds_of_20_sites_with_absences_leave_memory_and_payloads_flat(tmp_path):
    table, rng = people.population(2400), np.random.default_rng(0)
    sites = {f"s{n:02}": table[n::20] for n in range(20)}
    training = {"epochs": 1, "min_steps": 0, "decay": 1}
    federation = people.federation(
        sites=sites, rounds=200, patience=0, model="mlp", training=training
    )
    steps, memory, payloads = Stepper(federation, tmp_path).set_up(), {}, {}
    for round in range(1, 201):
        steps.round(skip=[site for site in sites if rng.random() < 0.1])
        if round in (40, 200):
            gc.collect()
            memory[round] = psutil.Process().memory_info().rss
            payloads[round] = sum(file.stat().st_size for file in steps.root.rglob("payloads/*"))
    summary = steps.finish()
    assert summary.rounds == 200
    assert 300 < sum(len(site.rounds_absent) for site in summary.sites.values()) < 500
    assert summary.metrics["validation"]["auc"] > 0.9
    assert payloads[200] < 1.1 * payloads[40]
    assert memory[200] - memory[40] < 40 * 2**20  # keeping each upload would add over 100 MiB


class Large(nn.Module):
    def __init__(self, inputs):
        super().__init__()
        self.head = nn.Linear(inputs, 1)
        self.table = nn.Parameter(self.head.weight.new_zeros(136_000_000))

    def forward(self, x):
        return self.head(x) + self.table[-1]


def test_a_model_above_512_mib_trains(tmp_path):
    training = {"optimizer": "sgd", "learning_rate": 0.5, "epochs": 1, "batch_size": 1000}
    sites = {"a": people.population(100)}
    train(people.federation(sites=sites, model=Large, rounds=1, training=training), tmp_path)
    [weights] = (tmp_path / "model").glob("*.safetensors")
    assert weights.stat().st_size > 2**29
    assert fedloom.load_model(tmp_path)._models["global"].module.table[-1] != 0
    shutil.rmtree(tmp_path)
