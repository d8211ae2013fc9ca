"""`privacy.epsilon` in each runner, as far as MLflow, and on other data than tables."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from mlflow import MlflowClient

from fedloom.cli.kubeflow import compile_pipeline
from fedloom.exchange import keyring
from fedloom.models.torch import row_gradients
from fedloom.runners import inline, resident
from tests.privacy.test_epsilon import _own_ledgers, federation, keys, spent  # noqa: F401
from tests.support import loans, people, snippets
from tests.support.commands import invoke, python
from tests.support.stepping import replaced

pytestmark = pytest.mark.integration


def test_run_tells_what_was_spent_everywhere_and_refuses_more_rounds(here):
    file = people.write(here, **keys(rounds=3))
    assert "epsilon 3 and delta 1e-05" in invoke("run", file).out
    [folder] = here.glob("runs/people/*/")
    assert "any one other site" in (folder / "report.html").read_text()
    client = MlflowClient(f"sqlite:///{here}/mlflow.db")
    version = client.get_model_version("people", "1")
    assert version.tags["fedloom.privacy.epsilon"] == "3.0"
    assert "20.1 times as likely" in version.description
    assert client.get_run(version.run_id).data.params["privacy.epsilon"] == "3.0"
    assert invoke("verify", folder).code == 0
    assert "none is left" in invoke("run", file, "--set", "rounds=5").error
    assert spent() == pytest.approx(3)

    again = inline.train(federation(start_from=str(folder)), here / "again")
    assert again.against_constant.won
    assert spent() == pytest.approx(4.46, abs=0.01)


@pytest.mark.parametrize("mode", ["horizontal", "hybrid"])
def test_resident_parties_end_with_one_model(here, mode):
    given = federation(mode, exchange=str(here / "exchange"), wait=120)
    given = keyring.with_keys(given, keyring.key_folder())
    with ThreadPoolExecutor(4) as pool:
        ends = list(pool.map(lambda x: resident.take_part(given, x, "t", here / x), given.members))
    assert len({(summary.model_hash, summary.privacy.epsilon) for summary in ends}) == 1
    assert "Site 'b' has spent epsilon 3 in all" in invoke("status", here / "b").out


def test_the_stepwise_pipeline_trains(here, monkeypatch):
    ranges = {"age": [20, 70], "income": [0, 100], "region": ["north", "south", "east"]}
    privacy = {"epsilon": 8, "ranges": ranges}
    compile_pipeline(loans.on_disk(here, classes=["no", "yes"], privacy=privacy, rounds=1))
    monkeypatch.setenv("FEDLOOM_KEY_DIR", str(here / "loans-keys"))
    python(snippets.blocks("docs/kubeflow.md", "python")[0])
    [file] = here.glob("local_outputs/*/publish/summary")
    summary = json.loads(file.read_text())
    assert (summary["privacy"]["epsilon"], summary["best_round"]) == (8, 1)


def test_a_number_is_learnt_from_arrays_with_its_scale_found_in_the_noise(here):
    x = np.random.default_rng(0).normal(size=(6000, 4))
    for n, name in enumerate(["a", "b", "test"]):
        np.savez(name, x=x[n::3], y=500 + 40 * x[n::3, 0])
    given = federation(
        target=0,
        label=None,
        id=None,
        sites={"a": "a.npz", "b": "b.npz"},
        test="test.npz",
        model="mlp",
        rounds=4,
    )
    assert inline.train(given, here / "run").metrics["test"]["r2"] > 0.8


def with_lora():
    import peft
    import transformers

    size = {"vocab_size": 9, "dim": 16, "hidden_dim": 16, "n_layers": 1, "n_heads": 2}
    base = transformers.DistilBertForSequenceClassification(
        transformers.DistilBertConfig(**size, initializer_range=0.3)
    )
    adapter = peft.LoraConfig(
        r=2, target_modules=["q_lin", "v_lin"], modules_to_save=["classifier"]
    )
    return peft.get_peft_model(base, adapter)


class Tokens(torch.utils.data.Dataset):
    """The label is in every token."""

    def __init__(self, site):
        self.targets = np.arange(600) % 2

    def __len__(self):
        return len(self.targets)

    def __getitem__(self, row):
        return torch.full([2 + row % 3], 1 + row % 2), self.targets[row]

    def collate(self, rows):
        ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
        return {"input_ids": ids, "attention_mask": (ids > 0).long()}


def test_lora_trains_through_opacus(here):
    pytest.importorskip("peft")
    suited = []

    def watch(original, *given):
        suited.append(original(*given))
        return suited[-1]

    given = federation(
        label=None, id=None, sites=dict.fromkeys("ab", Tokens), test=Tokens, model=with_lora
    )
    with replaced(row_gradients, "_suits_opacus", watch):
        summary = inline.train(given, here / "run")
    assert summary.metrics["test"]["accuracy"] == 1
    assert suited == [True] * 4
