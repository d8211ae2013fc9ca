"""Pipelines and servers in the image: non-root, read-only, each pod with only its own Secret."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import mlflow
import pandas as pd
import pytest
import yaml

from fedloom.cli.kubeflow import Runner, compile_pipeline
from tests.support import kfp_local, loans
from tests.support.containers import podman, serving_container
from tests.support.services import ROOT, answers
from tests.support.web import gateway, hosting

pytestmark = pytest.mark.integration
EXAMPLES = ROOT / "examples/kubeflow"
SITES = ("de", "fr", "it")
PREFIXES = ("EXCHANGE_", "DATA_")
OWN_MODEL = "loans_model:make"


@pytest.fixture(scope="module")
def hybrid(image, docker_api, s3, mlflow_server, private_ca, tmp_path_factory):
    """The example's file and own model, with S3 and MLflow behind a private CA and a token."""
    folder = tmp_path_factory.mktemp("hybrid")
    own_image = "localhost/fedloom-own-model:test"
    podman(
        "build", f"--build-arg=FEDLOOM_IMAGE={image}", "--tag", own_image, EXAMPLES / "own_model"
    )
    cluster = kfp_local.Cluster(folder / "cluster", docker_api)
    tables = {
        site: rows.to_csv(index=False) for site, rows in loans.tables("hybrid", SITES).items()
    }
    for bucket, key in {"de": "loans/part-0.csv", "fr": "loans.csv"}.items():
        s3.client().create_bucket(Bucket=f"{bucket}-data")
        s3.put(f"s3://{bucket}-data/{key}", tables[bucket])
    cluster.put("it-data", {"loans.csv": tables["it"]})
    cluster.put("company-ca", {"ca.pem": (private_ca / "ca.pem").read_text()})
    login = s3.env_for(*PREFIXES)
    endpoints = [f"{prefix}AWS_ENDPOINT_URL" for prefix in PREFIXES]
    login = {name: value for name, value in login.items() if name not in endpoints}
    for party in ("coordinator", *SITES):
        cluster.put(f"fedloom-{party}", login)
    cluster.put("fedloom-coordinator", {"MLFLOW_TRACKING_TOKEN": "dummy-token"})

    with ExitStack() as stack:
        store = stack.enter_context(hosting(gateway(s3.endpoint), private_ca))
        tracker = stack.enter_context(hosting(gateway(mlflow_server, "dummy-token"), private_ca))
        changes = ["mode=hybrid", "id=customer", "ignore=", "rounds=2", f"model={OWN_MODEL}"]
        changes += ["mlflow.model=hybrid-loans", "start_from=models:/hybrid-loans@champion"]
        changes += [f"exchange={s3.folder()}", f"mlflow.uri={tracker}"]
        changes += ["sites.de.data=s3://de-data/loans/", "sites.fr.data=s3://fr-data/loans.csv"]
        changes += [f"kubernetes.image={own_image}"]
        changes += [f"kubernetes.env.{name}={store}" for name in endpoints]
        compile_pipeline(EXAMPLES / "loans.yaml", folder / "pipeline.yaml", assignments=changes)
        cluster.apply(folder / "loans-keys/secrets.yaml")
        return kfp_local.run(folder / "pipeline.yaml", folder, cluster=cluster)


def manifest(path, kind):
    documents = yaml.safe_load_all((ROOT / "manifests/addons" / path).read_text())
    return next(document for document in documents if document["kind"] == kind)


def post(url, body, **headers):
    headers["Content-Type"] = "application/json"
    with urlopen(Request(url, json.dumps(body).encode(), headers)) as answer:
        return json.load(answer)


def test_the_image_s_own_command_shows_fedloom_s_help(image):
    assert "Federated learning" in podman("run", "--rm", "--pull=never", "--read-only", image)


def test_the_hybrid_pipeline_gives_the_embedded_model(hybrid, mlflow_server, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES / "own_model")
    expected = loans.embedded(tmp_path / "embedded", "hybrid", SITES, model=OWN_MODEL)

    summary = hybrid.summary()
    assert summary["best_round"] > 0
    assert summary["model_hash"] == expected.model_hash
    assert [name for name, _ in hybrid.tasks].count("route") == 2
    assert hybrid.output("summary").stat().st_uid == 10001

    client = mlflow.MlflowClient(mlflow_server)
    run = client.get_run(summary["mlflow"]["run_id"])
    assert (run.info.status, run.data.tags["kfp.run_id"]) == ("FINISHED", hybrid.id)
    assert run.info.run_id in hybrid.log
    assert client.get_model_version_by_alias("hybrid-loans", "champion").run_id == run.info.run_id

    keys = [file.read_text().strip() for file in hybrid.root.parent.glob("loans-keys/*.key")]
    for secret in (*keys, "dummy-token", "dummy-secret-key"):
        assert secret not in hybrid.log + hybrid.output("training", "plan").read_text()


def test_the_inference_service_answers_raw_rows(hybrid, image, tmp_path):
    [container] = manifest("kserve/service.yaml", "InferenceService")["spec"]["predictor"][
        "containers"
    ]
    rows = [
        {"age": 25, "income": 20, "region": "south"},
        {"age": 60, "income": None, "region": "atlantis"},
    ]
    model = {hybrid.output("model"): "/mnt/models:ro"}
    with serving_container(container, image, model, tmp_path, answers) as url:
        served = post(f"{url}/invocations", {"dataframe_records": rows})["predictions"]

    direct = mlflow.pyfunc.load_model(hybrid.output("model")).predict(pd.DataFrame(rows))
    assert [row["prediction"] for row in served] == ["yes", "no"]
    assert [row["p_yes"] for row in served] == pytest.approx(list(direct["p_yes"]))


def test_the_bundled_mlflow_answers_to_its_service_s_name_only(image, cluster, tmp_path):
    pod = manifest("bundled-mlflow/mlflow.yaml", "Deployment")["spec"]["template"]["spec"]
    volume = cluster.put("fedloom-mlflow", {})
    with serving_container(
        pod["containers"][0], image, {volume: "/mlflow"}, tmp_path, answers
    ) as url:
        create = f"{url}/api/2.0/mlflow/experiments/create"
        assert post(create, {"name": "a"}, Host="fedloom-mlflow:5000")["experiment_id"]
        assert post(create, {"name": "b"}, Host="fedloom-mlflow.fedloom.svc:5000")["experiment_id"]
        with pytest.raises(HTTPError, match="403"):
            post(create, {"name": "c"}, Host="other.example.org")
    assert (volume / "mlflow.db").is_file()


def test_parties_with_a_pipeline_each_train_200_rounds(company, tmp_path):
    long = {"rounds": 200, "patience": 0}
    file = company.file(**long)
    parties = ("coordinator", "de", "it")
    for party in parties:
        compile_pipeline(file, tmp_path / f"{party}.yaml", Runner.resident, party)

    def start(party):
        agreed = {"training_id": "long"}
        return kfp_local.run(tmp_path / f"{party}.yaml", tmp_path, agreed, cluster=company.cluster)

    with ThreadPoolExecutor(len(parties)) as pool:
        runs = list(pool.map(start, parties))

    expected = loans.embedded(tmp_path / "embedded", **long)
    for run in runs:
        summary = run.summary("take-part")
        assert (summary["rounds"], summary["model_hash"]) == (200, expected.model_hash)
        assert run.tasks == [("plan", 0), ("take-part", 0)]
        assert any(run.output("model", "take-part").iterdir())
