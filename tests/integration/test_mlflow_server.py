"""Against a real `mlflow server` and processes of their own."""

import json
import os
import subprocess
import sys
from pathlib import Path
from urllib.request import Request, urlopen

import pytest

from fedloom.models import card
from fedloom.models.predictor import Predictor
from fedloom.tracking import registry
from tests.support.services import QUIET_MLFLOW, answers, free_ports, serving
from tests.tracking.trainings import Space, horizontal, table, train

pytestmark = pytest.mark.integration

PUBLISH_ON_CUE = """
import sys
from pathlib import Path
from fedloom.config.blocks import Mlflow
from fedloom.runners.folder import history_of
from fedloom.tracking.tracker import Tracker
import mlflow.store.tracking.sqlalchemy_store

folder, settings = Path(sys.argv[1]), Mlflow.model_validate_json(sys.argv[2])
history = history_of(folder)
print(flush=True)
input()
print(Tracker(settings, "churn", keep_weights=False).publish(history, folder).model_dump_json())
"""


@pytest.fixture(scope="module")
def churn(tmp_path_factory):
    return train(tmp_path_factory.mktemp("churn"), **horizontal(), rounds=6)


@pytest.fixture(scope="module")
def published(mlflow_server, churn):
    space = Space(mlflow_server)
    space.tracker().sync(churn.until(2))
    return space, space.publish(churn)


def test_a_registered_model_is_served_and_scores_raw_rows(published, churn, tmp_path):
    space, tracked = published
    [port] = free_ports(1)
    url = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", "mlflow", "models", "serve", "-m", tracked.model_uri]
    command += ["--env-manager=local", "--host=127.0.0.1", f"--port={port}"]
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    env = QUIET_MLFLOW | {"MLFLOW_TRACKING_URI": space.uri, "PATH": path, "TMPDIR": str(tmp_path)}
    rows = table(3).assign(age=[61, 35, 50], income=[2.5, None, 4], city=["Oslo", None, "Atlantis"])
    records = json.loads(rows.iloc[:, ::-1].to_json(orient="records"))
    body = json.dumps({"dataframe_records": records}).encode()
    request = Request(f"{url}/invocations", body, {"Content-Type": "application/json"})
    with (
        serving(command, tmp_path, lambda: answers(f"{url}/ping"), env),
        urlopen(request) as answer,
    ):
        found = json.load(answer)["predictions"]
    expected = Predictor(churn.folder / "model").predict(rows).to_dict("records")
    assert found == [pytest.approx(row) for row in expected]


def test_a_model_is_downloaded_from_a_server_in_silence(published, churn, tmp_path, capfd):
    space, tracked = published
    assert space.publish(churn) == tracked
    folder, uri = registry.download(f"models:/{space.name}@champion", space.settings, tmp_path)
    assert (card.read_card(folder).hash, uri) == (
        churn.history.summary.model_hash,
        tracked.model_uri,
    )
    for absent in (f"models:/{space.name}@challenger", "models:/unheard-of/1"):
        assert registry.download(absent, space.settings, tmp_path) is None
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("store", ["server", "new sqlite file"])
def test_processes_that_publish_at_once_leave_one_run_and_one_version(
    published, churn, tmp_path, store
):
    reference, _ = published
    uri = reference.uri if store == "server" else f"sqlite:///{tmp_path}/mlflow.db"
    space = Space(uri)
    command = [sys.executable, "-c", PUBLISH_ON_CUE, churn.folder, space.settings.model_dump_json()]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    twins = [subprocess.Popen(command, env=os.environ | QUIET_MLFLOW, **pipes) for _ in range(3)]
    for twin in twins:
        twin.stdout.readline()
    for twin in twins:
        twin.stdin.write("\n")
    results = {twin.communicate()[0] for twin in twins}
    assert ([twin.returncode for twin in twins], len(results)) == ([0, 0, 0], 1)
    assert space.contents() == reference.contents()
