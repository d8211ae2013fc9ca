"""A backend refuses a pipeline with a field that its schemas lack."""

import subprocess
import sys

import pytest
import yaml

from fedloom.cli.kubeflow import Runner, compile_pipeline
from tests.support.services import ROOT, require

pytestmark = pytest.mark.integration
SCHEMAS = ROOT / ".tools/kfp-2.15"
# The installed kfp would hide the old modules, so they are put together by hand.
PARSE = """
import runpy, sys, types, yaml
from google.protobuf.json_format import ParseDict

kfp = sys.modules["kfp"] = types.ModuleType("kfp")
kfp.__path__ = [sys.argv[1] + "/kfp"]
from kfp.pipeline_spec import pipeline_spec_pb2 as old
kubernetes = runpy.run_path(sys.argv[1] + "/kfp/kubernetes/kubernetes_executor_config_pb2.py")

for file in sys.argv[2:]:
    spec, platform = yaml.safe_load_all(open(file))
    ParseDict(spec, old.PipelineSpec())
    ParseDict(spec["deploymentSpec"], old.PipelineDeploymentConfig())
    ParseDict(platform, old.PlatformSpec())
    for settings in platform["platforms"]["kubernetes"]["deploymentSpec"]["executors"].values():
        ParseDict(settings, kubernetes["KubernetesExecutorConfig"]())
"""
EVERY_SETTING = [
    "start_from=",
    "exchange=/exchange",
    "kubernetes.exchange_pvc=shared",
    "kubernetes.pull_secret=pull",
    "kubernetes.cpu=2",
    "kubernetes.gpu=1",
    "kubernetes.node_selector={zone: a}",
    "kubernetes.tolerations=[{key: a, value: b, effect: NoExecute, tolerationSeconds: 5}]",
]


def parse(*files):
    command = [sys.executable, "-c", PARSE, SCHEMAS, *files]
    return subprocess.run(command, capture_output=True, text=True)


def test_compiled_pipelines_parse_strictly_under_2_15(tmp_path):
    require(SCHEMAS.is_dir(), "the schemas of KFP 2.15")
    files = []
    for mode in ("horizontal", "vertical", "hybrid"):
        for runner in Runner:
            files.append(tmp_path / f"{mode}-{runner}.yaml")
            changes = [*EVERY_SETTING, f"mode={mode}", "id=customer", "ignore="]
            example = ROOT / "examples/kubeflow/loans.yaml"
            compile_pipeline(example, files[-1], runner, assignments=changes)
    ended = parse(*files)
    assert ended.returncode == 0, ended.stderr

    # A setting of later releases shows that the old schemas are the ones in use.
    spec, platform = yaml.safe_load_all(files[0].read_text())
    executors = platform["platforms"]["kubernetes"]["deploymentSpec"]["executors"]
    executors["exec-train"]["securityContext"] = {"runAsUser": 1}
    files[0].write_text(yaml.safe_dump_all([spec, platform]))
    assert 'no field named "securityContext"' in parse(files[0]).stderr
