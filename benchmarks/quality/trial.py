"""One training on the product's own steps, with faults put in at chosen sites."""

import math
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd

from fedloom.config import loading
from fedloom.exchange.draft import Draft
from fedloom.exchange.messages import Share, Turn
from fedloom.models.torch.examples import Examples
from fedloom.models.torch.network import Network
from fedloom.modes.families.networks import updating
from fedloom.parties import local
from fedloom.parties.labelled import labelled
from fedloom.parties.party import Party
from fedloom.runners import inline
from fedloom.runners.folder import history_of
from fedloom.steps.perform import perform
from fedloom.summary import Summary

Data = pd.DataFrame | tuple[np.ndarray, np.ndarray]
Change = Callable[[np.ndarray, np.random.Generator], np.ndarray]


@dataclass(frozen=True)
class Trial:
    sites: Mapping[str, Data]
    test: Data | None
    settings: Mapping[str, Any]
    bad: tuple[str, ...] = ()
    # What the bad sites do from round `since` on, beyond what is wrong with their data.
    updates: Change | None = None
    labels: Change | None = None
    since: int = 1

    def only(self, names: Iterable[str]) -> Trial:
        return Trial({name: self.sites[name] for name in names}, self.test, self.settings)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {name: data for name, data in self.sites.items() if isinstance(data, pd.DataFrame)}

    @property
    def sound(self) -> list[str]:
        return [name for name in self.sites if name not in self.bad]


@dataclass(frozen=True)
class Outcome:
    summary: Summary
    shares: list[dict[str, Share]]  # by round

    def score(self, metric: str = "") -> float:
        """On the test set, in points: accuracy or R2, unless another metric is named."""
        metrics = self.summary.metrics["test"]
        value = metrics[metric or ("r2" if "r2" in metrics else "accuracy")]
        return math.nan if value is None else 100 * value

    def trust_of(self, sites: Iterable[str]) -> list[float]:
        return [round[site].trust for round in self.shares for site in sites if site in round]

    @property
    def as_by_size(self) -> bool:
        """Whether the rule changed nothing, so that size weights give this very model."""
        return all(s.trust == s.scale == 1 for round in self.shares for s in round.values())


def run(trial: Trial, *, starts: int = 1, **settings: Any) -> Outcome:
    """With several `starts`, each training starts from the model of the one before."""
    shares = []
    with tempfile.TemporaryDirectory() as scratch, _bad_updates(trial):
        folder = Path(scratch)
        keys = {"name": "quality", "model": "linear", **trial.settings, **settings}
        keys["sites"] = {name: _source(data, folder / name) for name, data in trial.sites.items()}
        if trial.test is not None:
            keys["test"] = _source(trial.test, folder / "test")
        for start in range(starts):
            out = folder / f"run{start}"
            summary = inline.train(loading.load(keys=keys), out, _with_bad_labels(trial))
            shares += [entry.record.shares for entry in history_of(out).entries]
            keys["start_from"] = str(out)
    return Outcome(summary, shares)


def _source(data: Data, path: Path) -> Any:
    if isinstance(data, pd.DataFrame):
        return data
    np.savez(path, x=data[0], y=data[1])
    return f"{path}.npz"


@contextmanager
def _bad_updates(trial: Trial) -> Iterator[None]:
    honest, rng = updating.update, np.random.default_rng(trial.settings["seed"])

    def tampered(party: Party, network: Network, rows: Examples, turn: Turn, draft: Draft) -> Any:
        update, trained = honest(party, network, rows, turn, draft), slice(network.layout.trained)
        if trial.updates and party.name in trial.bad and turn.round >= trial.since:
            update[trained] = trial.updates(update[trained], rng)
        return update

    with mock.patch.object(updating, "update", tampered):
        yield


def _with_bad_labels(trial: Trial) -> inline.Perform:
    rng = np.random.default_rng(trial.settings["seed"])

    def relabelling(step: str, party: Party, round: int) -> int:
        if trial.labels and party.name in trial.bad and (step, round) == ("train", trial.since):
            labels = labelled(party).labels  # the very array that the party trains on
            labels[:] = trial.labels(labels, rng)
            party.forget(local.local)
        return perform(step, party, round)

    return relabelling
