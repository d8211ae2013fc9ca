"""fedloom installed outside the checkout, on the dependencies that are installed already."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.support.services import ROOT

pytestmark = pytest.mark.integration

PIP = [sys.executable, "-m", "pip", "--quiet"]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A git repository of the working tree, so that building leaves nothing in the real one."""
    folder = tmp_path_factory.mktemp("source")
    unwanted = shutil.ignore_patterns("__pycache__", "*.egg-info")
    for name in ("src", "components", "pipelines"):
        shutil.copytree(ROOT / name, folder / name, symlinks=True, ignore=unwanted)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    for command in (["init"], ["add", "."], [*author, "commit", "-m", "test"]):
        subprocess.run(["git", *command], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([*PIP, "wheel", "--no-deps", "--wheel-dir", folder, source], check=True)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_module_and_data_file_of_the_tree(wheel):
    expected = {
        os.path.relpath(f"{folder}/{name}", ROOT / "src")
        for folder, _, names in os.walk(ROOT / "src/fedloom", followlinks=True)
        for name in names
        if not name.endswith((".pyc", ".md"))
    }
    assert {
        name for name in zipfile.ZipFile(wheel).namelist() if name.startswith("fedloom/")
    } == expected


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_demo_and_compile_work_from_an_installed_copy(request, source, tmp_path, origin):
    package = request.getfixturevalue("wheel") if origin == "wheel" else f"git+file://{source}"
    site = tmp_path / "site"
    subprocess.run([*PIP, "install", "--no-deps", "--target", site, package], check=True)

    def run(*command):
        env = os.environ | {"PYTHONPATH": str(site)}
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    where = "import fedloom.components.train.component as m, fedloom.pipelines as p; print(m, p)"
    assert run(sys.executable, "-c", where).count(str(site)) == 2
    assert "Site 'site-3' needs a look" in run(site / "bin/fedloom", "demo")
    shutil.copy(ROOT / "examples/kubeflow/loans.yaml", tmp_path)
    run(site / "bin/fedloom", "compile", "loans.yaml", "-o", "pipeline.yaml")
    assert "exec-train" in (tmp_path / "pipeline.yaml").read_text()
