"""The manifests against a real kube-apiserver. It has no nodes, so no pod runs."""

import os
import subprocess
from ipaddress import ip_network
from pathlib import Path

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
FOLDERS = sorted(
    str(file.parent.relative_to(MANIFESTS)) for file in MANIFESTS.rglob("kustomization.yaml")
)
DRY_RUN = ("apply", "--dry-run=server", "--warnings-as-errors", "--validate=strict", "-f", "-")
DRY_RUN += ("--namespace=kubeflow",)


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
    cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority": "apiserver.crt"}
    context = {"cluster": "test", "user": "admin"}
    config = {
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "admin", "user": {"token": "dummy-token"}}],
        "contexts": [{"name": "test", "context": context}],
        "current-context": "test",
    }
    (folder / "kubeconfig").write_text(yaml.safe_dump(config))
    env = os.environ | {"KUBECONFIG": str(folder / "kubeconfig"), "HOME": str(folder)}
    env["PATH"] = f"{Path(program('kubectl')).parent}:{env['PATH']}"
    server = [program("kube-apiserver"), f"--etcd-servers={store}", "--cert-dir=."]
    server += ["--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", f"--secure-port={port}"]
    server += ["--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24"]
    server += ["--token-auth-file=tokens.csv", "--authorization-mode=RBAC"]
    server += ["--service-account-issuer=fedloom-test", "--service-account-key-file=signing.pem"]
    server += ["--service-account-signing-key-file=signing.pem"]

    def call(*arguments, documents=(), check=True, tool="kubectl"):
        text = yaml.safe_dump_all(documents)
        ended = subprocess.run(
            [tool, *arguments], cwd=folder, env=env, input=text, capture_output=True, text=True
        )
        assert not (check and ended.returncode), ended.stderr
        return ended

    with (
        serving(etcd, folder, lambda: answers(f"{store}/health")),
        serving(server, folder, lambda: call("get", "--raw=/readyz")),
    ):
        for name in ("kubeflow", "risk"):
            call("create", "namespace", name)
            call("label", "namespace", name, "pod-security.kubernetes.io/warn=restricted")
        call("create", "deployment", "-n", "kubeflow", "ml-pipeline", "--image=api")
        for arguments in snippets.commands("docs/setup.md", "make"):
            call("-C", ROOT, *arguments, tool="make")
        call.folder = folder
        yield call


def built(folder):
    text = subprocess.check_output([program("kustomize"), "build", folder], text=True)
    return list(yaml.safe_load_all(text))


def as_job(pod):
    spec = {"template": {"spec": pod | {"restartPolicy": "Never"}}}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "pod"}, "spec": spec}


def one_of(folder, kind):
    [found] = [one for one in built(MANIFESTS / folder) if one["kind"] == kind]
    return found


def may(kubectl, user, verb, resource, name=""):
    resource, _, group = resource.partition(".")
    resource, _, part = resource.partition("/")
    asked = {"namespace": "risk", "verb": verb, "group": group, "resource": resource}
    review = {
        "apiVersion": "authorization.k8s.io/v1",
        "kind": "SubjectAccessReview",
        "spec": {"user": user, "resourceAttributes": asked | {"subresource": part, "name": name}},
    }
    answer = kubectl("create", "--validate=false", "-f", "-", "-o", "yaml", documents=[review])
    return yaml.safe_load(answer.stdout)["status"]["allowed"]


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_folder_passes_a_dry_run_under_restricted(folder, kubectl):
    # The server has no definition of KServe's kind, so only the predictor's pod is checked.
    documents = [
        as_job(one["spec"]["predictor"]) if one["kind"] == "InferenceService" else one
        for one in built(MANIFESTS / folder)
    ]
    for one in documents:  # a claim's mode cannot change, and the fixture has made these
        if one["kind"] == "PersistentVolumeClaim":
            one["metadata"]["name"] += "-new"
    assert len(kubectl(*DRY_RUN, documents=documents).stdout.splitlines()) == len(documents)


@pytest.mark.parametrize(("namespace", "mode"), [("kubeflow", "Once"), ("risk", "Many")])
def test_one_command_deploys_an_overlay_with_its_image(namespace, mode, kubectl):
    found = kubectl(
        "get", "-n", namespace, "-o=yaml", "deploy/fedloom-mlflow", "pvc/fedloom-exchange"
    )
    mlflow, claim = yaml.safe_load(found.stdout)["items"]
    [container] = mlflow["spec"]["template"]["spec"]["containers"]
    assert container["image"] == "registry.example.org/fedloom:1.0"
    assert claim["spec"]["accessModes"] == [f"ReadWrite{mode}"]


def test_deploying_without_an_image_is_refused(kubectl):
    assert "Name the image" in kubectl("-C", ROOT, "deploy", tool="make", check=False).stderr


@pytest.mark.parametrize("folder", FOLDERS)
def test_deleting_a_folder_s_objects_spares_kubeflow(folder):
    for one in built(MANIFESTS / folder):
        assert one["kind"] != "Namespace"
        assert one["metadata"]["name"].startswith(("fedloom-", "example-", "loans"))


def test_the_dry_run_refuses_a_pod_that_is_not_restricted(kubectl):
    plain = as_job({"containers": [{"name": "a", "image": "a"}]})
    ended = kubectl(*DRY_RUN, documents=[plain], check=False)
    assert ended.returncode != 0
    assert 'violate PodSecurity "restricted' in ended.stderr


def test_the_commands_in_the_docs_make_the_secrets_and_the_login(kubectl):
    [(_, file)] = snippets.commands("docs/setup.md", "fedloom")
    compile_pipeline(ROOT / file, kubectl.folder / "pipeline.yaml")
    commands = snippets.commands("docs/setup.md", "kubectl")
    person = ("user@example.org", "use", "serviceaccounts", "fedloom-runner")
    assert not may(kubectl, *person)
    printed = {arguments[1]: kubectl(*arguments).stdout for arguments in commands}
    assert may(kubectl, *person)

    # Applying the keys once more must not take the token away.
    kubectl(*next(arguments for arguments in commands if "--server-side" in arguments))
    secret = kubectl("get", "secret", "-n", "kubeflow", "fedloom-coordinator", "-o", "yaml").stdout
    assert set(yaml.safe_load(secret)["data"]) == {"FEDLOOM_KEY", "MLFLOW_TRACKING_TOKEN"}

    listed = kubectl("set", "env", "-n", "kubeflow", "deployment/ml-pipeline", "--list").stdout
    assert "ALLOWEDSERVICEACCOUNTS=fedloom-runner" in listed
    review = {  # as KFP's API asks
        "apiVersion": "authentication.k8s.io/v1",
        "kind": "TokenReview",
        "spec": {"token": printed["token"].strip(), "audiences": ["pipelines.kubeflow.org"]},
    }
    answer = yaml.safe_load(kubectl("create", "-f", "-", "-o", "yaml", documents=[review]).stdout)
    assert answer["status"]["user"]["username"] == "system:serviceaccount:risk:fedloom-submitter"


def test_the_network_policy_selects_the_label_that_pods_get():
    selector = one_of("base", "NetworkPolicy")["spec"]["podSelector"]
    assert selector["matchExpressions"][0]["key"] == ROLE_LABEL


def test_parties_reach_stores_and_the_api_anywhere_but_port_80_only_for_their_identity():
    rules = [rule for rule in one_of("base", "NetworkPolicy")["spec"]["egress"] if "ports" in rule]
    anywhere = {port["port"] for rule in rules if "to" not in rule for port in rule["ports"]}
    assert anywhere == {53, 443, 6443, 8443, 9000, 8333}
    [identity] = [rule for rule in rules if "to" in rule]
    assert 80 in [port["port"] for port in identity["ports"]]
    assert all(ip_network(peer["ipBlock"]["cidr"]).is_link_local for peer in identity["to"])


def test_the_bundled_mlflow_takes_no_sidecar_in_a_profile():
    pod = one_of("overlays/profile", "Deployment")["spec"]["template"]
    assert pod["metadata"]["labels"]["sidecar.istio.io/inject"] == "false"


def test_the_predictor_has_only_fields_that_knative_allows_by_default():
    predictor = one_of("addons/kserve", "InferenceService")["spec"]["predictor"]
    assert set(predictor) <= {"serviceAccountName", "containers", "volumes", "imagePullSecrets"}


@pytest.mark.parametrize(
    ("account", "used", "allowed"),
    [
        ("risk:fedloom-submitter", "fedloom-runner", True),
        ("risk:default-editor", "fedloom-runner", True),
        ("kubeflow:ml-pipeline-scheduledworkflow", "fedloom-runner", True),
        ("risk:fedloom-submitter", "default-editor", False),
        ("other:default-editor", "fedloom-runner", False),
    ],
)
def test_those_who_start_runs_may_use_the_runner_s_account(account, used, allowed, kubectl):
    user = f"system:serviceaccount:{account}"
    assert may(kubectl, user, "use", "serviceaccounts", used) is allowed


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
        ("submitter", "readArtifact", "runs.pipelines.kubeflow.org", "", True),
        ("submitter", "readLog", "runs.pipelines.kubeflow.org", "", True),
        ("submitter", "delete", "runs.pipelines.kubeflow.org", "", False),
        ("submitter", "get", "secrets", "fedloom-de", False),
        ("submitter", "create", "pods", "", False),
    ],
)
def test_an_account_may_do_only_its_job(account, verb, resource, name, allowed, kubectl):
    user = f"system:serviceaccount:risk:fedloom-{account}"
    assert may(kubectl, user, verb, resource, name) is allowed
