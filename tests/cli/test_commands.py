import json
import shutil

import pandas as pd
import pytest

from tests.support import people
from tests.support.commands import execute, invoke, python
from tests.support.services import free_ports
from tests.support.stepping import Stepper
from tests.support.tracked import assert_tracked_once
from tests.support.web import answering, hosting


def test_the_demo_names_the_mislabelled_site_and_says_how_to_open_mlflow(here):
    done = execute("demo")
    assert done.code == 0, done.error
    assert [line[:26] for line in done.out.splitlines() if "needs a look" in line] == [
        "Site 'site-3' needs a look"
    ]
    assert "mlflow ui" in done.out
    script = (
        "import mlflow, pandas as pd; rows = pd.read_csv('fedloom-demo/test.csv');"
        "model = mlflow.pyfunc.load_model('models:/demo/1');"
        "print((model.predict(rows.drop(columns='digit')).prediction == rows.digit).mean())"
    )
    assert float(python(script)) > 0.93


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("sites.b.data=nowhere.csv", "nowhere.csv"),
        ("label=outcome", "there is no column 'outcome'"),
        ("sites.b.format.categories=[x3]", "'x3'"),
        ("epochs=3", "unknown key 'epochs'. Did you mean 'training.epochs'?"),
    ],
)
@pytest.mark.parametrize("command", ["run", "check"])
def test_bad_input_exits_2_before_round_1_and_is_named(here, command, setting, message):
    done = invoke(command, people.write(here), "--set", setting)
    assert done.code == 2
    assert message in done.error
    assert not list(here.rglob("turn"))


def test_bad_input_gets_one_message_and_no_traceback(here):
    done = execute("run", "nowhere.yaml")
    assert (done.code, done.out) == (2, "")
    assert (
        done.error
        == "Error: Cannot read the federation file nowhere.yaml: No such file or directory.\n"
    )


def test_the_closing_table_keeps_names_as_text(here):
    sites = dict(zip(["[bold]x", ":smile:", "Hôpital Nord"], people.sites().values(), strict=True))
    out = invoke("run", people.write(here, sites=sites)).out
    assert all(name in out for name in sites)


def test_predict_writes_one_row_for_each_in_order_with_the_id(here):
    table = people.population()
    table["y"] = table["y"].map({0: "No", 1: "=Yes"})
    assert invoke("run", people.write(here, sites=people.sites(table=table))).code == 0
    new = people.population(300, seed=1).iloc[::-1, ::-1].assign(colour="never seen", extra=1)
    new.drop(columns="y").to_csv("new.csv", index=False)
    for model in ("runs/people", "models:/people/1"):
        assert invoke("predict", model, "new.csv", "-o", "scores.csv").code == 0
        scores = pd.read_csv("scores.csv")
        assert list(scores.columns) == ["id", "prediction", "p_=Yes", "p_No"]
        assert scores["id"].tolist() == new["id"].tolist()
        assert ((scores["prediction"] == "'=Yes") == new["y"].to_numpy()).mean() > 0.8
    assert invoke("predict", "runs/people", "new.csv", "-o", "new.csv").code == 2


def test_check_shows_rows_classes_gaps_left_out_columns_overlap_and_scale(here):
    sites = people.sites("hybrid", people.population().assign(note=lambda t: "seen as " + t["id"]))
    sites["b"] = sites["b"].assign(x0=sites["b"]["x0"] * 1000, x1=sites["b"]["x1"].shift(3))
    out = invoke("check", people.write(here, "hybrid", sites=sites, exchange="exchange")).out
    [row] = [line.split() for line in out.splitlines() if line.startswith("b ")]
    assert (row[1], row[3], row[4], row[6]) == ("225", "3", "0:", "1:")
    assert "'note'" in out
    assert "of 450 IDs, 300 at 1 site, 150 at 2 sites" in out
    assert [line for line in out.splitlines() if "'x0'" in line and "'b'" in line]
    assert "takes create-only writes" in out
    assert "No raw ID" in out
    assert "only the sum over the sites: updates and buffers" in out
    assert not (here / "runs").exists()


def test_a_refused_mlflow_login_stops_the_run_before_any_site_works(here):
    with hosting(answering(401)) as uri:
        done = invoke("run", people.write(here, mlflow={"uri": uri}))
    assert done.code == 2
    assert "MLFLOW_TRACKING_TOKEN" in done.error
    assert not list(here.rglob("commits"))


def test_with_mlflow_down_the_model_is_kept_and_track_fills_everything_in_once(here, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{free_ports(1)[0]}")
    done = invoke("run", people.write(here), "--out", "run", "--json")
    assert done.code == 1
    assert "kept, but not in MLflow" in done.error
    assert json.loads(done.out)["mlflow"] is None
    assert invoke("predict", "run", "a.csv", "-o", "scores.csv").code == 0

    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    assert [invoke("track", "run").code for _ in range(2)] == [0, 0]
    assert_tracked_once(f"sqlite:///{here}/mlflow.db", "people", rounds=3)
    assert (
        json.loads((here / "run/summary.json").read_text())["mlflow"]["model_uri"]
        == "models:/people/1"
    )


@pytest.mark.parametrize("mode", people.MODES)
def test_verify_accepts_a_sound_run_and_refuses_another_model(here, mode):
    file = people.write(here, mode)
    invoke("run", file, "--out", "run")
    assert "Finished after 3 rounds" in invoke("status", "run").out
    for model in ([], ["--model", "models:/people/1"]):
        done = invoke("verify", "run", *model)
        assert "MLflow has the same record of round 3" in done.out
        assert "is the model that was published" in done.out
    invoke("run", file, "--out", "other", "--set", "seed=1")
    assert "is not the published one" in invoke("verify", "run", "--model", "other").error

    card = json.loads((here / "run/model/fedloom.json").read_text())
    next(iter(card["parts"].values()))["features"]["columns"][-1]["mean"] += 1
    (here / "run/model/fedloom.json").write_text(json.dumps(card))
    assert "differs in its columns" in invoke("verify", "run").error


def test_verify_finds_a_rollback_of_the_whole_exchange(here):
    file = people.write(here)
    invoke("run", file, "--out", "run", "--set", "rounds=1")
    shutil.copytree("run", "earlier")
    invoke("run", file, "--out", "run")
    assert invoke("verify", "earlier", "--offline").code == 0
    done = invoke("verify", "earlier")
    assert done.code == 1
    assert "MLflow has round 3, but the exchange ends at round 1" in done.error


def test_status_names_whom_a_round_waits_for(here):
    steps = Stepper(people.federation(), here / "run")
    steps.phase(["open", "share_key"])
    steps.do("register", skip=["a"])
    assert "Set-up waits for step register from 'a'" in invoke("status", "run").out
    steps.set_up().round()
    steps.do("train", steps.do("next_round"), skip=["b", "c"])
    out = invoke("status", "run").out
    assert "Round 2 waits for step train from 'b', 'c'" in out
    assert "a: 150 rows, weight 0.3" in out
