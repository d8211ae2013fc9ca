"""MLflow's real client for Databricks, against a stand-in for the workspace."""

import json
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, urlsplit

import pytest

from fedloom.config.blocks import Mlflow
from fedloom.errors import InputError
from fedloom.tracking import registry
from tests.support.web import hosting

NAME = "main.risk.loans"


class Workspace(BaseHTTPRequestHandler):
    """One model with two versions, each a file that holds its number."""

    def found(self, path, asked):
        if asked.get("name", NAME) != NAME:
            return None
        match path.removeprefix("/api/2.0/").removeprefix("mlflow/unity-catalog/").split("/"):
            case ["mlflow", "experiments", "search"]:
                return {}
            case ["registered-models", "get"]:
                return {"registered_model": {"name": NAME}}
            case ["registered-models", "alias"] if asked["alias"] == "champion":
                return {"model_version": version("1")}
            case ["model-versions", "get"] if asked["version"] in ("1", "2"):
                return {"model_version": version(asked["version"])}
            case ["model-versions", "search"] if asked["filter"] == f"name='{NAME}'":
                return {"model_versions": [version("2"), version("1")]}
            case ["model-versions", "generate-temporary-credentials"]:
                return {"credentials": {"storage_mode": "DEFAULT_STORAGE"}}
            case ["fs", "directories", *folder] if folder[-1] != "number":
                file = f"/{'/'.join(filter(None, folder))}/number"
                return {"contents": [{"path": file, "is_directory": False, "file_size": 1}]}
            case ["fs", "create-download-url"]:
                return {"url": f"http://{self.headers['Host']}/{asked['path'].split('/')[-2]}"}
            case ["", ("1" | "2") as number]:
                return int(number)
        return None

    def answer(self):
        url = urlsplit(self.path)
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        found = self.found(url.path, dict(parse_qsl(url.query)) | json.loads(sent or "{}"))
        body = json.dumps({"error_code": "RESOURCE_DOES_NOT_EXIST"} if found is None else found)
        self.send_response_only(404 if found is None else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    do_GET = do_POST = answer


def version(number):
    return {"name": NAME, "version": number, "status": "READY"}


@pytest.fixture(scope="module")
def workspace():
    with hosting(Workspace) as url:
        yield url


@pytest.fixture
def download(workspace, monkeypatch, tmp_path, here):
    monkeypatch.setenv("DATABRICKS_HOST", workspace)
    monkeypatch.setenv("DATABRICKS_TOKEN", "dummy-token")
    monkeypatch.setenv("DATABRICKS_AUTH_TYPE", "pat")
    monkeypatch.setenv("DATABRICKS_CONFIG_FILE", str(tmp_path / "none"))
    return lambda address: registry.download(address, Mlflow(uri="databricks"), tmp_path)


@pytest.mark.parametrize(("ending", "number"), [("@champion", "1"), ("/1", "1"), ("/latest", "2")])
def test_a_model_in_the_catalog_is_found_and_downloaded(download, ending, number):
    folder, address = download(f"models:/{NAME}{ending}")
    assert (address, (folder / "number").read_text()) == (f"models:/{NAME}/{number}", number)


def test_only_a_model_or_alias_that_is_yet_to_come_is_a_cold_start(download):
    assert download(f"models:/{NAME}@challenger") is None
    assert download("models:/main.risk.other@champion") is None
    with pytest.raises(InputError, match=r"no version 7\. Its newest is 2"):
        download(f"models:/{NAME}/7")
