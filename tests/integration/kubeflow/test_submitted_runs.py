"""`submit`, and a stand-in API that runs in the image what it is sent."""

import mlflow
import pytest

from fedloom.cli.kubeflow import Runner, submit
from fedloom.errors import FedloomError
from tests.support import kfp_local, loans

pytestmark = pytest.mark.integration


@pytest.fixture
def api(api, company, tmp_path):
    def execute(file, parameters, run_id):
        return kfp_local.run(file, tmp_path, parameters, cluster=company.cluster, run_id=run_id)

    api.execute = execute
    return api


def test_a_failed_run_resumes_under_the_same_id(api, company, mlflow_server, tmp_path):
    file, client = company.file(rounds=1), mlflow.MlflowClient(mlflow_server)

    company.cluster.detached["train"] = "it-data"
    with pytest.raises(FedloomError, match="in step weigh: Round 1 needs"):
        submit(file, **api.login)
    [failed] = api.results.values()
    assert [task for task in failed.tasks if task[0] == "weigh"] == [("weigh", 1)] * 2
    assert "/data/loans.csv: no such file" in failed.logs[failed.tasks.index(("weigh", 1))]
    assert failed.tasks[-1] == ("next-round", 1)
    [tracked] = client.search_runs(
        [client.get_experiment_by_name("loans").experiment_id], f"tags.`kfp.run_id` = '{failed.id}'"
    )
    assert tracked.info.status == "FAILED"

    company.cluster.detached.clear()
    submit(file, **api.login, training_id=failed.id)
    _, resumed = api.results.values()
    summary = resumed.summary()
    assert summary["model_hash"] == loans.embedded(tmp_path / "embedded", rounds=1).model_hash
    assert summary["mlflow"]["run_id"] == tracked.info.run_id
    assert client.get_run(tracked.info.run_id).info.status == "FINISHED"


def test_a_schedule_s_second_run_starts_from_the_first_one_s_model(api, company, mlflow_server):
    name = company.keys["mlflow"]["model"]
    company.cluster.put("shared", {})
    file = company.file(
        start_from=f"models:/{name}@champion",
        mlflow=company.keys["mlflow"] | {"alias": "champion"},
        exchange="/exchange",
        kubernetes=company.keys["kubernetes"] | {"exchange_pvc": "shared"},
    )
    submit(file, **api.login, runner=Runner.resident, cron="0 3 * * 1")

    [schedule] = api.schedules
    first, second = (api.tick(schedule).summary("take-part") for _ in range(2))

    assert first["training_id"] != second["training_id"]
    assert (first["start_from"], first["mlflow"]["alias"]) == (None, "champion")
    assert second["start_from"] is not None
    assert second["metrics"]["start"]["loss"] == pytest.approx(
        first["metrics"]["validation"]["loss"]
    )
    champion = mlflow.MlflowClient(mlflow_server).get_model_version_by_alias(name, "champion")
    better = second["beats_start"]
    assert champion.run_id == (second if better else first)["mlflow"]["run_id"]
