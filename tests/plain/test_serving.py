"""Promotion and batch scoring."""

from pathlib import Path
from types import SimpleNamespace

import mlflow
import pandas as pd
import pytest

import fedloom
from fedloom.config import loading
from fedloom.errors import InputError
from fedloom.results.tracked import Tracking
from fedloom.runners import folder, inline
from tests.support import people


def trained(here, name, **settings):
    """The `summary` artifact of a training that leaves the alias alone."""
    settings |= {"uri": f"sqlite:///{here}/mlflow.db", "alias": "champion", "promote": False}
    federation = loading.load(keys=people.keys(mlflow=settings, seed=len(name)))
    with folder.opened(federation, here / name) as run:
        tracked = Tracking(inline.walk(run)).finish().mlflow
    assert tracked.alias is None and "left to a later step" in tracked.alias_note
    return SimpleNamespace(path=str(here / name / "summary.json"), metadata={})


def test_the_alias_waits_for_promote_which_keeps_the_file_s_rules(bench, here, caplog):
    summary, uri = trained(here, "first"), f"sqlite:///{here}/mlflow.db"
    client = mlflow.MlflowClient(uri)
    assert not client.get_registered_model("people").aliases
    for _ in range(2):  # a retry
        done = bench.run("promote", summary=summary)
        assert (done.answer, done.model_uri) == (True, "models:/people/1")

    demanding = trained(here, "second", require={"accuracy": 0.999})
    stayed = bench.run("promote", summary=demanding, alias="other")
    assert (stayed.answer, stayed.model_uri) == (False, "")
    assert (
        "mlflow.require" in client.get_model_version("people", 2).tags["fedloom.not_aliased.other"]
    )
    assert bench.run("promote", summary=demanding).model_uri == "models:/people/1"
    assert bench.run("promote", summary=demanding, force=True).model_uri == "models:/people/2"

    text = Path(summary.path).read_text()
    Path(summary.path).write_text(text.replace("models:/people/1", "models:/people/2"))
    with pytest.raises(InputError, match="another training's model"):
        bench.run("promote", summary=summary, alias="third", force=True)

    rows = people.population(40, seed=1).drop(columns="y")
    inputs = {"data": bench.dataset(rows), "mlflow_uri": uri}
    scored = bench.run("score_batch", model_uri="models:/people@champion", **inputs)
    expected = fedloom.load_model(here / "second").predict(rows)
    assert pd.read_parquet(scored.predictions.path).to_dict() == expected.to_dict()
    with pytest.raises(InputError, match="has no model"):
        bench.run("score_batch", model_uri="models:/people@nobody", **inputs)


def test_a_vertical_model_scores_a_folder_with_a_file_for_each_site(bench, here):
    inline.train(people.federation("vertical", rounds=1), here / "run")
    data, model, tables = bench.artifact(), bench.artifact(), people.sites("vertical")
    model.path = str(here / "run/model")
    Path(data.path).mkdir()
    for site, table in tables.items():
        table.to_csv(Path(data.path, f"{site}.csv"), index=False)
    scored = pd.read_parquet(bench.run("score_batch", data=data, model=model).predictions.path)
    assert scored.to_dict() == fedloom.load_model(model.path).predict(tables).to_dict()
