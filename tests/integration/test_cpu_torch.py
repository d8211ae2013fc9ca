"""TORCH=cpu, as the docs give it, against a local index of stand-in packages."""

import os
import shutil
import subprocess
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler

import pytest

from tests.support import snippets
from tests.support.containers import podman
from tests.support.services import ROOT
from tests.support.web import hosting

pytestmark = pytest.mark.integration
# A project that needs only torch, and whose build backend hands out a ready wheel.
PYPROJECT = """
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]

[project]
dependencies = ["torch"]
"""
BACKEND = """
import glob, shutil

def build_wheel(folder, *_, **__):
    [wheel] = glob.glob("*.whl")
    shutil.copy(wheel, folder)
    return wheel

build_editable = build_wheel
"""


def write_wheel(folder, name, version, *needs):
    folder.mkdir(parents=True, exist_ok=True)
    fields = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        for file, lines in {
            "METADATA": fields + [f"Requires-Dist: {need}" for need in needs],
            "WHEEL": ["Wheel-Version: 1.0", "Root-Is-Purelib: true", "Tag: py3-none-any"],
            "RECORD": [],
        }.items():
            wheel.writestr(f"{name}-{version}.dist-info/{file}", "\n".join(lines))


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    """Laid out as PyPI and PyTorch's index are. The latter has copies of other packages too."""
    folder = tmp_path_factory.mktemp("index")
    write_wheel(folder / "usual/torch", "torch", "2.0", "cuda", "sympy")
    for name in ("cuda", "sympy", "boto3", "setuptools"):
        write_wheel(folder / "usual" / name, name, "1.0")
    write_wheel(folder / "whl/cpu/torch", "torch", "2.0+cpu", "sympy")
    write_wheel(folder / "whl/cpu/torch", "torch", "2.1+cpu", "sympy")
    write_wheel(folder / "whl/cpu/sympy", "sympy", "9.0")
    with hosting(partial(SimpleHTTPRequestHandler, directory=folder)) as url:
        yield url


@pytest.fixture
def project(tmp_path):
    for name in ("Makefile", "Dockerfile", ".python-version"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "pyproject.toml").write_text(PYPROJECT)
    (tmp_path / "backend.py").write_text(BACKEND)
    (tmp_path / "constraints.txt").write_text("torch==2.0\n")
    write_wheel(tmp_path, "fedloom", "1.0", "torch")
    return tmp_path


def pip_using(index):
    others = {name: value for name, value in os.environ.items() if not name.startswith("PIP_")}
    return others | {"PIP_INDEX_URL": f"{index}/usual", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}


def assert_has_the_pinned_cpu_build_and_the_rest_as_usual(listed):
    assert {"torch==2.0+cpu", "sympy==1.0"} <= set(listed.split())
    assert "cuda" not in listed


def test_make_installs_no_cuda(project, index):
    settings = ["TORCH=cpu", f"TORCH_INDEX={index}/whl"]
    subprocess.run(
        ["make", ".venv/.installed", *settings], cwd=project, env=pip_using(index), check=True
    )
    command = [project / ".venv/bin/pip", "list", "--format=freeze"]
    listed = subprocess.check_output(command, env=pip_using(index), text=True)
    assert_has_the_pinned_cpu_build_and_the_rest_as_usual(listed)


def test_the_build_command_in_the_docs_installs_no_cuda(project, index):
    [(verb, *arguments, folder)] = snippets.commands("docs/setup.md", "podman")
    assert (verb, folder) == ("build", ".")
    command = [ROOT / ".ci/image", *arguments, f"--build-arg=TORCH_INDEX={index}/whl"]
    command += ["--target=dependencies", project]
    podman("version")  # skips where there is none
    subprocess.run(command, env=pip_using(index) | {"WHOLE": "1"}, check=True)
    tag = arguments[arguments.index("--tag") + 1]
    listed = podman("run", "--rm", "--pull=never", tag, "pip", "freeze")
    podman("rmi", tag)
    assert_has_the_pinned_cpu_build_and_the_rest_as_usual(listed)
