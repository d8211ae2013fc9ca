"""Runs the snippets of the README and of the pages that no other test follows."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from urllib.request import urlopen

import pandas as pd
import pytest
import yaml

from fedloom import limits
from fedloom.config import job, loading
from fedloom.config.blocks import Site
from fedloom.config.federation import Federation
from fedloom.config.learning import Training
from tests.support import people, snippets
from tests.support.commands import invoke, python
from tests.support.services import QUIET_MLFLOW, ROOT, answers, free_ports, serving


def run_all(lines):
    for line in lines:
        done = invoke(*line)
        assert done.code == 0, (line, done.error)


def test_the_readme_trains_and_predicts_on_own_files(here, capsys):
    table = people.population().drop(columns="id").rename(columns={"y": "left"})
    files = {"north": table[:200], "south": table[200:400], "new": table[400:].drop(columns="left")}
    for name, rows in files.items():
        rows.to_csv(f"{name}.csv", index=False)
    (here / "churn.yaml").write_text(snippets.blocks("README.md", "yaml")[0])
    run_all(snippets.commands("README.md", "fedloom"))
    assert (pd.read_csv("scores.csv")["prediction"] == table["left"][400:].to_numpy()).mean() > 0.8
    exec(snippets.blocks("README.md", "python")[0])
    assert "prediction" in capsys.readouterr().out


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        return folder, invoke("demo").out


def test_the_readme_shows_what_the_demo_prints(demo):
    def without_figures(text):  # their last digits depend on the processor
        lines = (
            re.sub(r"[0-9a-f]{16}|\d+(\.\d+)?", "0", line).split() for line in text.splitlines()
        )
        return [line for line in lines if line and line[0] != "MLflow:"]

    assert without_figures(snippets.blocks("README.md", "text")[0]) == without_figures(demo[1])


def test_the_commands_on_the_demos_run_work(demo, monkeypatch):
    monkeypatch.chdir(demo[0])
    lines = [
        line
        for page in ("report", "tracking", "threat-model")
        for line in snippets.commands(f"docs/{page}.md", "fedloom")
    ]
    assert [line[0] for line in lines] == ["predict", "compare", "track", "verify"]
    run_all(lines)
    [snippet] = snippets.blocks("docs/tracking.md", "python")
    assert "p_9" in python(snippet)


@pytest.mark.integration
def test_the_demos_model_is_served_as_the_page_says(demo):
    [block] = [block for block in snippets.blocks("docs/tracking.md", "sh") if "serve" in block]
    script = "trap 'kill 0' EXIT\n" + block.replace("5001", str(free_ports(1)[0]))
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run(
        ["bash", "-c", script],
        cwd=demo[0],
        env=env,
        capture_output=True,
        text=True,
        start_new_session=True,
    )
    assert done.stdout.count('"prediction"') == len(
        pd.read_csv(demo[0] / "fedloom-demo/test.csv")
    ), done.stderr


@pytest.mark.integration
def test_the_command_that_the_demo_prints_opens_its_run_in_mlflow(demo):
    folder, printed = demo
    name, *arguments = re.search(r"run `(.*)` and open", printed)[1].split()
    [port] = free_ports(1)
    url = f"http://127.0.0.1:{port}"
    command = [Path(sys.executable).with_name(name), *arguments, f"--port={port}", "--workers=1"]
    [summary] = folder.glob("runs/*/*/summary.json")
    run = json.loads(summary.read_text())["mlflow"]["run_id"]
    with (
        serving(command, folder, lambda: answers(f"{url}/health"), QUIET_MLFLOW),
        urlopen(f"{url}/get-artifact?run_uuid={run}&path=report.html") as report,
    ):
        assert b"needs a look" in report.read()


def test_each_way_to_split_gives_a_federation_that_check_accepts(here):
    table = (
        people.population().drop(columns="id").rename(columns={"y": "default", "colour": "region"})
    )
    page = (ROOT / "docs/own-data.md").read_text()
    command = re.search(r"`fedloom (split .*) \.\.\.`", page)[1].split()
    options = re.findall(r"^\| `(--.*)` \|", page, re.M)
    assert len(options) == 5
    for number, option in enumerate(options):
        table.to_csv(here / "loans.csv", index=False)
        os.chdir(here)
        run_all([[*command, *option.split(), "--out", number]])
        os.chdir(str(number))
        run_all(snippets.commands("docs/own-data.md", "fedloom"))


@pytest.mark.parametrize("page", snippets.PAGES, ids=lambda page: page.name)
def test_every_federation_file_is_valid_and_every_link_leads_somewhere(page):
    for block in snippets.blocks(page, "yaml"):
        assert loading.load(keys={"name": "x", "sites": {"a": "a.csv"}} | yaml.safe_load(block))
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M) if anchor else []
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings
        ]


def test_the_reference_names_every_key_the_job_and_the_limits():
    page = (ROOT / "docs/federation-file.md").read_text()
    keys = {*Federation.model_fields, *Site.model_fields, *Training.model_fields} - {
        "folder",
        "fold",
        "made_keys",
    }
    assert [key for key in keys if f"`{key}`" not in page] == []
    listed = re.findall(r"`(\w+)`", page.partition("**job**")[2].partition("Every other key")[0])
    assert set(listed) == job._SHARED | {"max_rows", "weight", "privacy"}
    for limit in (limits.MAX_SITES, limits.MAX_ROWS, limits.MAX_COLUMNS, limits.MAX_CLASSES):
        assert f"{limit:,}" in page
