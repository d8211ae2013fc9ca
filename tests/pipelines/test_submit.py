"""`submit` against a stand-in API behind a private CA."""

import base64
import re
from pathlib import Path

import pytest
import yaml

from fedloom.cli import demo
from fedloom.cli.kubeflow import Runner, submit
from fedloom.config import job, loading
from fedloom.errors import FedloomError, InputError
from tests.support import loans, snippets
from tests.support.commands import execute, invoke
from tests.support.kfp_api import Pod, Scene
from tests.support.services import ROOT, free_ports
from tests.support.web import answering, hosting

FILE = ROOT / "examples/kubeflow/loans.yaml"


def test_the_commands_in_the_docs_work(api):
    Path("examples").symlink_to(ROOT / "examples")
    for arguments in snippets.commands("docs/kubeflow.md", "fedloom"):
        if "--host" in arguments:
            arguments[arguments.index("--host") + 1] = f"{api.url}/pipeline"
            arguments += ["--ca", str(api.login["ca"])]
        if arguments[0] == "submit":
            assert invoke(*arguments, "--no-wait").code == 0
    assert (len(api.runs), len(api.schedules)) == (1, 1)


def test_the_readme_s_demo_is_submitted_with_the_files_that_the_image_holds(api):
    Path("examples").symlink_to(ROOT / "examples")
    compiling, submitting = snippets.commands("README.md", ".venv/bin/fedloom")
    assert invoke(*compiling[:2]).code == 0
    assert invoke(*submitting, "--no-wait", "--host", api.url, "--ca", api.login["ca"]).code == 0
    assert len(api.runs) == 1 and Path("demo-keys/secrets.yaml").is_file()

    demo.write_sites(Path("image"))
    on_cluster = Path("examples/kubeflow/demo.yaml").read_text().replace("/opt/fedloom/demo/", "")
    here, there = (
        loading.load("image/federation.yaml"),
        loading.load(keys=yaml.safe_load(on_cluster)),
    )
    assert job.job(here) == job.job(there)
    assert (here.sites, here.test) == (there.sites, there.test)


def test_a_run_goes_to_its_namespace_and_experiment(api, capsys):
    options = {"namespace": "risk", "service_account": "fedloom-runner", "wait": False}
    submit(FILE, **api.login, **options)
    submit(FILE, **api.login, **options, training_id="march")

    [experiment] = api.experiments
    assert (experiment["display_name"], experiment["namespace"]) == ("loans", "risk")
    first, second = api.runs.values()
    assert first["service_account"] == "fedloom-runner"
    assert first["runtime_config"]["parameters"] == {"training_id": ""}
    assert second["runtime_config"]["parameters"] == {"training_id": "march"}
    shown = capsys.readouterr().out
    assert f"{api.url}/#/runs/details/{first['run_id']}" in shown
    assert "https://mlflow.example.org/#/models/loans" in shown


def test_the_time_is_said_before_the_run_starts(api, capsys):
    submit(FILE, **api.login, wait=False)
    said = re.search(r"about (\d+) min.*--runner resident: about 1 min", capsys.readouterr().out)
    assert int(said[1]) >= 40


@pytest.mark.parametrize("version", ["2.17.0", "2.16.1", "unknown"])
def test_a_run_has_a_time_limit_where_the_backend_knows_of_one(version, api):
    api.version = version
    submit(FILE, **api.login, cron="@daily")
    [schedule] = api.schedules.values()
    platform = schedule["pipeline_spec"]["platform_spec"]["platforms"]["kubernetes"]
    assert all(
        task["activeDeadlineSeconds"] for task in platform["deploymentSpec"]["executors"].values()
    )
    if version == "2.17.0":
        assert platform["pipelineConfig"]["activeDeadlineSeconds"] > 21 * 3600
    else:
        assert "pipelineConfig" not in platform
        with pytest.raises(InputError, match=r"needs Kubeflow Pipelines 2\.17"):
            submit(FILE, **api.login, time_limit=60)


def test_a_schedule_counts_from_minutes_and_replaces_the_one_before(api):
    submit(FILE, **api.login, cron="0 3 * * 1")
    submit(FILE, **api.login, cron="@daily")
    first, second = api.schedules.values()
    assert first["trigger"] == {"cron_schedule": {"cron": "0 0 3 * * 1"}}
    assert (first["status"], second["status"]) == ("DISABLED", "ENABLED")
    assert not api.runs


def test_a_token_file_goes_before_the_variable(api, monkeypatch):
    monkeypatch.setenv("KFP_TOKEN", "expired")
    with pytest.raises(InputError, match=r"answered 401.*Check the token"):
        submit(FILE, **api.login, wait=False)
    Path("token").write_text("dummy-token\n")
    submit(FILE, **api.login, token_file=Path("token"), wait=False)
    assert len(api.runs) == 1


def test_an_unknown_ca_and_a_closed_port_are_named(api):
    with pytest.raises(FedloomError, match="Give its CA with --ca"):
        submit(FILE, host=api.url)
    with pytest.raises(FedloomError, match=r"cannot be reached.*refused"):
        submit(FILE, host=f"http://127.0.0.1:{free_ports(1)[0]}")


def test_a_login_page_is_not_taken_for_the_api(api, private_ca):
    page = answering(200, "<html>Sign in</html>")
    with hosting(page, private_ca) as url, pytest.raises(InputError, match="login page"):
        submit(FILE, **api.login | {"host": url})


def test_a_kubeconfig_replaces_the_host(api, private_ca, monkeypatch):
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    env = {"HOME": str(Path.cwd()), "KUBECONFIG": "config"}
    ca = base64.b64encode((private_ca / "ca.pem").read_bytes()).decode()
    config = {
        "clusters": [
            {"name": "c", "cluster": {"server": api.url, "certificate-authority-data": ca}}
        ],
        "users": [{"name": "u", "user": {"token": "dummy-token"}}],
        "contexts": [{"name": "work", "context": {"cluster": "c", "user": "u"}}],
        "current-context": "work",
    }
    Path("config").write_text(yaml.safe_dump(config))

    ended = execute("submit", FILE, "--no-wait", env=env)
    assert ended.code == 0, ended.error
    assert api.paths[-1].startswith("/api/v1/namespaces/kubeflow/services/ml-pipeline:http/proxy/")
    [run_id] = api.runs

    running = Pod("next-round", "Running", '[fedloom] {"progress": ["round 7 of 20"]}')
    api.coming[run_id] = [Scene("FAILED", [running], packed=True)]
    assert "round 7 of 20" in execute("follow", run_id, "--mlflow=none", env=env).error

    ended = execute("submit", FILE, "--kube-context=home", env=env)
    assert (ended.code, len(ended.error.splitlines())) == (2, 1)
    assert "Give --host" in ended.error


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"as_json": True, "wait": False}, "need a run to wait for"),
        ({"out": FILE.parent}, "not an empty folder"),
        ({"cron": "weekly"}, "five fields"),
        ({"cron": "@weekly", "training_id": "march"}, "takes no --training-id"),
        ({"host": "kubeflow.example.org"}, "starts with https://"),
        ({"kube_context": "work"}, "not both"),
        ({"token_file": Path("absent")}, "Cannot read the token"),
        ({"assignments": ["rounds=many"]}, "rounds is 'many'"),
        ({"assignments": ["kubernetes.image="]}, "does not name an image"),
        ({"assignments": ["exchange=/shared/fl"]}, "is on no volume"),
        ({"assignments": ["mlflow.uri=sqlite:////tmp/mlflow.db"]}, "is on no volume"),
    ],
)
def test_bad_input_is_refused_before_any_call(options, message, api):
    with pytest.raises(InputError, match=message):
        submit(FILE, **api.login | options)
    assert not api.paths


def test_one_party_needs_the_agreed_id(api, tmp_path):
    file = loans.write(
        tmp_path / "loans.yaml", loans.with_keys(tmp_path, yaml.safe_load(FILE.read_text()))
    )
    options = {"runner": Runner.resident, "party": "de", "wait": False}
    with pytest.raises(InputError, match="needs --training-id"):
        submit(file, **api.login, **options)
    submit(file, **api.login, **options, training_id="march")
    assert [run["display_name"] for run in api.runs.values()] == ["loans de march"]
