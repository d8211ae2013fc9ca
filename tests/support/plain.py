"""Calls the plain components' own bodies in this process, on files in one folder."""

import importlib
import itertools
import json
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import fedloom
from fedloom.config import loading
from fedloom.models import card
from fedloom.runners import inline
from tests.support.services import ROOT

AS_PLAIN = {"privacy": {"secure_aggregation": False}, "training": {"correct_drift": False}}


class Bench:
    def __init__(self, folder):
        self.folder, self._numbers = folder, itertools.count()

    def artifact(self, **metadata):
        path = self.folder / f"artifact-{next(self._numbers)}"
        return SimpleNamespace(path=str(path), metadata=metadata)

    def dataset(self, table, **metadata):
        made = self.artifact(**metadata)
        table.to_parquet(made.path, index=False)
        return made

    def datasets(self, tables):
        return [self.dataset(table, site=site) for site, table in tables.items()]

    def run(self, name, **inputs):
        """Its outputs, with each parameter as its value. A refusal is raised as it was made."""
        module = importlib.import_module(f"fedloom.components.plain.{name}.component")
        component = getattr(module, name)
        kinds = {
            key: x.type for key, x in component.component_spec.outputs.items() if key != "Output"
        }
        outputs = {key: self.artifact() for key in kinds}
        given = {key: x if "@" in kinds[key] else x.path for key, x in outputs.items()}
        try:
            answer = component.python_func(**inputs, **given)
        except SystemExit as exit:
            assert exit.code == 2
            raise exit.__context__ from None
        for key in (key for key in kinds if "@" not in kinds[key]):
            text = Path(given[key]).read_text()
            outputs[key] = text if kinds[key] == "String" else json.loads(text)
        return SimpleNamespace(**outputs, answer=answer)


def content(artifact):
    return json.loads(Path(artifact.path).read_text())


def weights_of(folder):
    folder = Path(folder)
    return card.read_vector(folder, card.GLOBAL, card.read_card(folder).parts[card.GLOBAL])


def compiled(name, *arguments):
    """Compiles an example as its docstring says, and returns what it defines."""
    with mock.patch.object(sys, "argv", [name, *map(str, arguments)]):
        return runpy.run_path(str(ROOT / "examples/kubeflow" / name))


def embedded_five_steps(example, folder):
    """The embedded runner's model after one round, on the tables of five_steps.py."""
    tables = {site: str(folder / f"{site}.csv") for site in example["SITES"]}
    for site, path in tables.items():
        example["export"].python_func(site, SimpleNamespace(path=path, metadata={}))
    keys = {"name": "five", "mode": "hybrid", "id": "customer", "label": "defaulted"}
    out = folder / "embedded"
    fedloom.run(**keys, sites=tables, model="mlp", rounds=1, out=out, workers=1, quiet=True)
    return weights_of(out / "model")


def sealed(keys, folder):
    """The summary and the last model of a training in this process."""
    federation = loading.load(keys=AS_PLAIN | keys)
    summary = inline.train(federation, folder)
    assert summary.best_round == summary.rounds
    return summary, weights_of(folder / "model")
