"""What an S3 server sees of fedloom: whose credentials, and what follows a conflict."""

import os
import re
import subprocess
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace

import pytest

from fedloom.config.kubernetes import Kubernetes
from fedloom.errors import ExchangeError, InputError
from fedloom.exchange import store
from fedloom.kubeflow import mounted
from fedloom.storage import open_bucket
from tests.support.web import hosting

ADDRESS = "s3://bucket/folder"


@pytest.fixture
def server():
    """Makes servers of one object, which note each request's headers."""

    def make(*refusals, content=None):
        state = SimpleNamespace(seen=[], content=content, refusals=list(refusals))

        class OneObject(BaseHTTPRequestHandler):
            def answer(self, status, body=b""):
                state.seen.append(self.headers)
                self.send_response_only(status)
                self.send_header("Content-Length", str(len(body)))
                self.send_header("ETag", '"1"')
                self.end_headers()
                self.wfile.write(body)

            def do_PUT(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                if state.refusals:
                    return self.answer(state.refusals.pop(0))
                state.content = body
                return self.answer(200)

            def do_GET(self):
                self.answer(200 if state.content else 404, state.content or b"")

        state.url = stack.enter_context(hosting(OneObject))
        return state

    with ExitStack() as stack:
        yield make


@pytest.fixture
def login(monkeypatch):
    def set_variables(prefix, server, **more):
        keys = {"ACCESS_KEY_ID": f"{prefix}key", "SECRET_ACCESS_KEY": "dummy"}
        for name, value in (keys | {"ENDPOINT_URL": server.url} | more).items():
            monkeypatch.setenv(f"{prefix}AWS_{name}", value)

    return set_variables


def signed_by(server):
    [headers] = server.seen
    key, region = re.search(r"Credential=(\w+)/\d+/([\w-]+)", headers["Authorization"]).groups()
    return key, region, headers["X-Amz-Security-Token"]


def test_each_bucket_gets_its_own_set_and_nothing_of_another(server, login):
    plain, exchange, data = server(), server(), server()
    login("", plain, SESSION_TOKEN="plain", REGION="eu-west-1", ENDPOINT_URL_S3=plain.url)
    login("EXCHANGE_", exchange)
    login("DATA_", data, SESSION_TOKEN="data", REGION="eu-south-1")
    before = subprocess.check_output("env").splitlines()

    store.Store(ADDRESS).put("a", b"a")
    open_bucket(ADDRESS, env_prefix="DATA_").put("a", b"a")

    assert signed_by(exchange) == ("EXCHANGE_key", "us-east-1", None)
    assert signed_by(data) == ("DATA_key", "eu-south-1", "data")
    assert not plain.seen
    assert set(subprocess.check_output("env").splitlines()) == set(before)


def test_plain_variables_serve_a_bucket_without_a_set(server, login, monkeypatch):
    plain = server()
    login("", plain, SESSION_TOKEN="plain", REGION="eu-west-1")
    monkeypatch.setenv("EXCHANGE_AWS_REGION", "eu-south-1")
    store.Store(ADDRESS).put("a", b"a")
    assert signed_by(plain) == ("key", "eu-south-1", "plain")


def test_the_exchange_s_set_never_serves_the_data(server, login):
    login("EXCHANGE_", server())
    with pytest.raises(InputError, match=r"No credentials .* DATA_AWS_ACCESS_KEY_ID"):
        open_bucket(ADDRESS, env_prefix="DATA_")


@pytest.mark.parametrize("missing", ["ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "ENDPOINT_URL"])
def test_half_a_set_is_not_filled_from_another(missing, server, login):
    login("", server())
    login("EXCHANGE_", server(), **{missing: ""})
    with pytest.raises(InputError, match=f"EXCHANGE_AWS_{missing}"):
        store.Store(ADDRESS)


def test_a_pod_s_aws_variables_reach_the_step_and_not_the_launcher(monkeypatch, tmp_path):
    given = {"AWS_ENDPOINT_URL": "https://s3.example.org", "DATA_AWS_REGION": "eu-south-1"}
    of_pod = Kubernetes(env=given).pod_env
    assert not [name for name in of_pod if name.startswith("AWS_")]
    monkeypatch.setattr(os, "environ", dict(of_pod))
    mounted.use_secret(tmp_path)
    assert os.environ == given


@pytest.mark.parametrize(
    ("refusals", "content", "won"),
    [((409, 409), None, True), ((409,), b"theirs", False), ((412,), b"theirs", False)],
)
def test_a_conflict_is_tried_again_until_someone_has_won(
    refusals, content, won, server, login, monkeypatch
):
    monkeypatch.setattr(store, "PAUSES", (0, 0))
    bucket = server(*refusals, content=content)
    login("EXCHANGE_", bucket)
    assert store.Store(ADDRESS).create("a", b"ours") is won
    assert bucket.content == (b"ours" if won else b"theirs")


def test_a_conflict_that_lasts_is_an_error_and_no_lost_race(server, login, monkeypatch):
    monkeypatch.setattr(store, "PAUSES", (0, 0))
    login("EXCHANGE_", server(409, 409, 409))
    with pytest.raises(ExchangeError, match="conflicts with another write"):
        store.Store(ADDRESS).create("a", b"ours")
