"""A bank that coordinates and a telecom without labels, as docs/vertical.md shows them."""

import json
import signal

import mlflow
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import fedloom
from fedloom.cli.kubeflow import compile_pipeline
from tests.support import commands, loans, snippets

pytestmark = pytest.mark.integration
PAGE = "docs/vertical.md"


def sites(here):
    table = loans.table(rows=1000)
    table[:800].drop(columns="income").to_csv(here / "bank.csv", index=False)
    table[:800][["customer", "income"]].to_csv(here / "telecom.csv", index=False)
    table[800:].drop(columns=["income", "defaulted"]).to_csv(here / "applicants.csv", index=False)
    table[:990][["customer", "income"]].to_csv(here / "customers.csv", index=False)
    return {name: {"data": str(here / f"{name}.csv")} for name in ("bank", "telecom")}


def auc(scores):
    return roc_auc_score(loans.table(800, 200)["defaulted"] == "yes", scores["p_yes"])


def test_they_train_with_no_third_party_and_score_as_the_page_says(here, monkeypatch):
    monkeypatch.setenv("FEDLOOM_KEY_DIR", str(here / "keys"))
    keys = {"sites": sites(here), "exchange": "exchange", "coordinator": {"site": "bank"}}
    settings = loans.settings("vertical", rounds=20, wait=100, **keys)
    loans.write(here / "loans.yaml", loans.with_keys(here / "keys", settings))
    parties = [("site", "loans.yaml", "bank"), ("site", "loans.yaml", "telecom")]
    running = [
        commands.start(*party, "--training-id=2027-q1")
        for party in (*parties, ("coordinate", "loans.yaml"))
    ]
    assert [done.error for done in map(commands.finish, running) if done.code] == []

    serve, together, alone = snippets.commands(PAGE, "fedloom")[-3:]
    telecom = commands.start(*serve)
    try:
        assert "answers for 990 IDs" in telecom.stdout.readline()
        assert [commands.invoke(*line).code for line in (together, alone)] == [0, 0]
        exec(snippets.blocks(PAGE, "python")[0], in_python := {})
    finally:
        telecom.send_signal(signal.SIGINT)
    assert "Traceback" not in commands.finish(telecom).error
    monday, tuesday = (pd.read_csv(next(here.rglob(f"scores-{x}day.csv"))) for x in ("mon", "tues"))
    assert monday["sites"].value_counts().to_dict() == {"bank+telecom": 190, "bank": 10}
    assert auc(monday) > auc(tuesday) + 0.1
    assert in_python["scores"]["p_yes"].tolist() == pytest.approx(monday["p_yes"].tolist())
    assert (
        "200 IDs scored by 'bank' alone" in commands.invoke("verify", "runs/loans/2027-q1.bank").out
    )


def test_a_stepwise_pipeline_hides_labels_and_registers_a_model_that_mlflow_loads(
    here, monkeypatch
):
    uri = f"sqlite:///{here}/mlflow.db"
    keys = {"sites": sites(here), "exchange": str(here / "exchange"), "mlflow": {"uri": uri}}
    compile_pipeline(loans.write(here / "loans.yaml", loans.settings("vertical", **keys)))
    monkeypatch.setenv("FEDLOOM_KEY_DIR", str(here / "loans-keys"))
    commands.python(snippets.blocks("docs/kubeflow.md", "python")[0])
    [out] = here.glob("local_outputs/*/publish")
    summary = json.loads((out / "summary").read_text())
    assert (summary["best_round"], summary["privacy"]["without_labels"]) == (2, ["telecom"])
    new = loans.table(800, 200)
    joined = new[["age", "region"]].add_prefix("bank.").assign(**{"telecom.income": new["income"]})
    served = mlflow.pyfunc.load_model(str(out / "model")).predict(joined)
    assert served.equals(fedloom.load_model(out / "model").predict(joined))
    assert auc(served) > 0.88
