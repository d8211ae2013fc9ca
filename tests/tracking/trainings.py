"""Small real trainings, and ways to look at what MLflow holds of them."""

import dataclasses
import uuid

import numpy as np
import pandas as pd

from fedloom.config import loading
from fedloom.config.blocks import Mlflow
from fedloom.exchange.history import History
from fedloom.runners import inline
from fedloom.runners.folder import history_of
from fedloom.tracking import library, packaging, report
from fedloom.tracking.tracker import Tracker

# MLflow refuses each of these in a key, and a page or a description could take them for markup.
ODD = "<img src=x> d'Été & (कोलकाता), *[a](b)*"


@dataclasses.dataclass
class Training:
    folder: object
    history: History

    def until(self, round):
        """The history as it stood after that round."""
        entries = self.history.entries[:round]
        return dataclasses.replace(self.history, entries=entries, summary=None, last_validation={})


def table(rows=300, seed=0):
    random = np.random.default_rng(seed)
    age, income = random.normal(50, 10, rows), random.normal(3, 1, rows)
    city = random.choice(["Oslo", "Rome", "Lima"], rows)
    score = (age - 50) / 5 + income - 3 + (city == "Oslo") + random.normal(0, 0.7, rows)
    return pd.DataFrame(
        {
            "person": [f"p{seed}-{row}" for row in range(rows)],
            "age": age,
            "income": income,
            "city": city,
            "amount": 1000 + 100 * score,
            "left": np.where(score > 0.3, "yes", "no"),
        }
    )


def horizontal(names=("Cleveland", "hungary", "va", ODD), inverted=(ODD,), rows=300):
    sites = {name: table(rows, seed) for seed, name in enumerate(names)}
    for name in inverted:
        sites[name]["left"] = sites[name]["left"].map({"yes": "no", "no": "yes"})
    return {"label": "left", "id": "person", "ignore": ["amount"], "sites": sites}


def vertical():
    people = table(500)
    sites = {
        "bank": people[["person", "age", "amount"]][:450],
        "insurer": people[["person", "income", "city", "amount"]][50:],
    }
    return {
        "mode": "vertical",
        "task": "regression",
        "label": "amount",
        "id": "person",
        "sites": sites,
    }


def train(folder, **keys):
    inline.train(
        loading.load(keys={"name": "churn", "model": "linear", "rounds": 3, "patience": 0, **keys}),
        folder,
    )
    history = history_of(folder)
    (folder / "report.html").write_text(report.render(history), encoding="utf-8")
    if (folder / "model").is_dir():
        packaging.package(folder / "model")
    return Training(folder, history)


class Space:
    """An experiment and a model that no other test uses."""

    def __init__(self, uri):
        library.silence()
        self.uri, self.name = uri, f"test-{uuid.uuid4().hex[:8]}"
        self.settings = Mlflow(uri=uri, experiment=self.name, model=self.name, alias="champion")

    @property
    def client(self):
        from mlflow import MlflowClient

        return MlflowClient(self.uri)

    def tracker(self, keep_weights=False):
        return Tracker(self.settings, "churn", keep_weights=keep_weights)

    def publish(self, training):
        return self.tracker().publish(training.history, training.folder)

    def runs(self):
        return self.client.search_runs(
            [self.client.get_experiment_by_name(self.name).experiment_id]
        )

    def run(self):
        [run] = self.runs()
        return run

    def points(self, key):
        found = self.client.get_metric_history(self.run().info.run_id, key)
        return sorted((metric.step, metric.value) for metric in found)

    def versions(self):
        return self.client.search_model_versions(f"name = '{self.name}'")

    def models(self):
        return self.client.search_logged_models([self.run().info.experiment_id])

    def outputs(self):
        run = self.client.get_run(self.run().info.run_id)
        return [output.model_id for output in run.outputs.model_outputs]

    def champion(self):
        return int(self.client.get_registered_model(self.name).aliases["champion"])

    def contents(self):
        """All that must be the same however the run came about."""
        run = self.run()
        run_id = run.info.run_id
        histories = (self.client.get_metric_history(run_id, key) for key in run.data.metrics)
        return {
            "run": (run.info.status, run.info.start_time, run.info.end_time),
            "params": run.data.params,
            "tags": {
                key: value.replace(self.name, "")
                for key, value in run.data.tags.items()
                if key != "fedloom.created"
            },
            "metrics": sorted((m.key, m.step, m.timestamp, m.value) for h in histories for m in h),
            "files": sorted(self._files(run_id)),
            "versions": [(v.run_id == run_id, v.tags, int(v.version)) for v in self.versions()],
            "champion": self.champion(),
            "datasets": sorted(
                (x.dataset.name, x.dataset.digest) for x in run.inputs.dataset_inputs
            ),
            "models": [(str(m.status), m.model_id in self.outputs()) for m in self.models()],
        }

    def _files(self, run_id, path=None):
        for entry in self.client.list_artifacts(run_id, path):
            yield from self._files(run_id, entry.path) if entry.is_dir else [entry.path]
