"""The manifests against a real kube-apiserver. It has no nodes, so no pod runs."""

import subprocess

import pytest
import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from fedloom.cli.kubeflow import compile_pipeline
from fedloom.kubeflow.pods import ROLE_LABEL
from tests.support import snippets
from tests.support.services import ROOT, answers, free_ports, program, serving

pytestmark = pytest.mark.integration
MANIFESTS = ROOT / "manifests"
OVERLAYS = sorted(folder.name for folder in (MANIFESTS / "overlays").iterdir())
DRY_RUN = ("apply", "--dry-run=server", "--warnings-as-errors", "--validate=strict", "-f", "-")


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kubernetes")
    client, peer, port = free_ports(3)
    store, peers = f"http://127.0.0.1:{client}", f"http://127.0.0.1:{peer}"
    etcd = [program("etcd"), "--data-dir=etcd", f"--listen-peer-urls={peers}"]
    etcd += [f"--listen-client-urls={store}", f"--advertise-client-urls={store}"]
    etcd += [f"--initial-advertise-peer-urls={peers}", f"--initial-cluster=default={peers}"]

    signing = ec.generate_private_key(ec.SECP256R1()).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )
    (folder / "signing.pem").write_bytes(signing)
    (folder / "tokens.csv").write_text("dummy-token,admin,1,system:masters\n")
    (folder / "kubeconfig").touch()
    server = [program("kube-apiserver"), f"--etcd-servers={store}", "--cert-dir=."]
    server += ["--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", f"--secure-port={port}"]
    server += ["--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24"]
    server += ["--token-auth-file=tokens.csv", "--authorization-mode=RBAC"]
    server += ["--service-account-issuer=fedloom-test", "--service-account-key-file=signing.pem"]
    server += ["--service-account-signing-key-file=signing.pem"]

    def call(*arguments, documents=(), check=True):
        command = [program("kubectl"), "--kubeconfig=kubeconfig", "--cache-dir=cache"]
        command += [f"--server=https://127.0.0.1:{port}", "--certificate-authority=apiserver.crt"]
        command += ["--token=dummy-token", "--namespace=fedloom", *arguments]
        text = yaml.safe_dump_all(documents)
        ended = subprocess.run(command, cwd=folder, input=text, capture_output=True, text=True)
        assert not (check and ended.returncode), ended.stderr
        return ended

    with (
        serving(etcd, folder, lambda: answers(f"{store}/health")),
        serving(server, folder, lambda: call("get", "--raw=/readyz")),
    ):
        call("apply", "-f", "-", documents=built(MANIFESTS / "base"))
        call.folder = folder
        yield call


def built(folder):
    text = subprocess.check_output([program("kustomize"), "build", folder], text=True)
    return list(yaml.safe_load_all(text))


def as_job(pod):
    spec = {"template": {"spec": pod | {"restartPolicy": "Never"}}}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "pod"}, "spec": spec}


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_an_overlay_passes_a_dry_run_under_restricted(overlay, kubectl):
    # The server has no definition of KServe's kind, so only the predictor's pod is checked.
    documents = [
        as_job(one["spec"]["predictor"]) if one["kind"] == "InferenceService" else one
        for one in built(MANIFESTS / "overlays" / overlay)
    ]
    assert len(kubectl(*DRY_RUN, documents=documents).stdout.splitlines()) == len(documents)


def test_the_dry_run_refuses_a_pod_that_is_not_restricted(kubectl):
    plain = as_job({"containers": [{"name": "a", "image": "a"}]})
    ended = kubectl(*DRY_RUN, documents=[plain], check=False)
    assert ended.returncode != 0
    assert 'violate PodSecurity "restricted' in ended.stderr


def test_the_commands_in_the_docs_make_the_secrets(kubectl):
    (kubectl.folder / "manifests").symlink_to(MANIFESTS)
    compile_pipeline(ROOT / "examples/kubeflow/loans.yaml", kubectl.folder / "pipeline.yaml")
    commands = snippets.commands("docs/kubeflow.md", "kubectl")
    # Applying the keys once more must not take the token away.
    for arguments in [*commands, next(c for c in commands if "--server-side" in c)]:
        kubectl(*arguments)
    secret = yaml.safe_load(kubectl("get", "secret", "fedloom-coordinator", "-o", "yaml").stdout)
    assert set(secret["data"]) == {"FEDLOOM_KEY", "MLFLOW_TRACKING_TOKEN"}


def test_the_network_policy_selects_the_label_that_pods_get():
    [policy] = [one for one in built(MANIFESTS / "base") if one["kind"] == "NetworkPolicy"]
    assert policy["spec"]["podSelector"]["matchExpressions"][0]["key"] == ROLE_LABEL


@pytest.mark.parametrize(
    ("account", "verb", "resource", "name", "allowed"),
    [
        ("runner", "create", "workflowtaskresults.argoproj.io", "", True),
        ("runner", "get", "secrets", "mlpipeline-minio-artifact", True),
        ("runner", "get", "secrets", "fedloom-de", False),
        ("runner", "list", "secrets", "", False),
        ("runner", "create", "pods", "", False),
        ("runner", "create", "pods/exec", "", False),
        ("runner", "get", "pods/log", "", False),
        ("runner", "patch", "workflows.argoproj.io", "", False),
        ("runner", "create", "runs.pipelines.kubeflow.org", "", False),
        ("submitter", "create", "runs.pipelines.kubeflow.org", "", True),
        ("submitter", "delete", "runs.pipelines.kubeflow.org", "", False),
        ("submitter", "get", "secrets", "fedloom-de", False),
        ("submitter", "create", "pods", "", False),
    ],
)
def test_an_account_may_do_only_its_job(account, verb, resource, name, allowed, kubectl):
    resource, _, group = resource.partition(".")
    resource, _, part = resource.partition("/")
    asked = {"namespace": "fedloom", "verb": verb, "group": group, "resource": resource}
    review = {
        "apiVersion": "authorization.k8s.io/v1",
        "kind": "SubjectAccessReview",
        "spec": {
            "user": f"system:serviceaccount:fedloom:fedloom-{account}",
            "resourceAttributes": asked | {"subresource": part, "name": name},
        },
    }
    answer = kubectl("create", "-f", "-", "-o", "yaml", documents=[review]).stdout
    assert yaml.safe_load(answer)["status"]["allowed"] is allowed
