import copy
import logging
import runpy
import stat
from pathlib import Path

import pytest
import yaml
from kfp import compiler, dsl

import fedloom
from fedloom.cli.kubeflow import Runner, compile_pipeline
from fedloom.config import job, loading, portable
from fedloom.errors import InputError
from fedloom.exchange import keyring
from fedloom.kubeflow import sizing
from tests.support import loans, snippets
from tests.support.kfp_local import documents
from tests.support.services import ROOT

EXAMPLE = yaml.safe_load((ROOT / "examples/kubeflow/loans.yaml").read_text())
MODES = {
    "horizontal": {},
    "hybrid": {"mode": "hybrid", "id": "customer", "ignore": None},
    "vertical": {"mode": "vertical", "id": "customer", "ignore": None, "start_from": None},
}


pytestmark = pytest.mark.usefixtures("here")


def compiled(keys=None, **options):
    file = loans.write(Path("loans.yaml"), copy.deepcopy(EXAMPLE) | (keys or {}))
    compile_pipeline(file, Path("out.yaml"), **options)
    return documents("out.yaml")


def tasks(spec):
    """Every task that is a pod, by name, whichever loop or condition holds it."""
    dags = [spec["root"], *spec["components"].values()]
    found = {
        name: task for dag in dags for name, task in dag.get("dag", {}).get("tasks", {}).items()
    }
    return {
        n: t for n, t in found.items() if "dag" not in spec["components"][t["componentRef"]["name"]]
    }


def constant(task, name):
    return (
        task["inputs"].get("parameters", {}).get(name, {}).get("runtimeValue", {}).get("constant")
    )


def travelling(spec):
    text = constant(tasks(spec)["plan"], "federation")
    return portable.parsed(text)


@pytest.mark.parametrize("runner", Runner)
@pytest.mark.parametrize(
    "mode",
    [
        "horizontal",
        *(pytest.param(x, marks=pytest.mark.integration) for x in ("vertical", "hybrid")),
    ],
)
def test_ten_sites_compile_small_with_no_cache_and_no_key(mode, runner):
    sites = {f"site-{n}": {"data": f"s3://site-{n}/loans/"} for n in range(10)}
    spec, _ = compiled(MODES[mode] | {"sites": sites, "rounds": 5}, runner=runner)

    text = Path("out.yaml").read_text()
    assert len(text.encode()) < (200_000 if mode == "horizontal" else 230_000)
    assert len(tasks(spec)) > 11
    assert not any(task["cachingOptions"].get("enableCache") for task in tasks(spec).values())
    assert "pip install" not in text
    private = [file.read_text().strip() for file in Path("loans-keys").glob("*.key")]
    assert len(private) == 11
    assert not any(key[-30:] in text for key in private)
    assert keyring.private_key("site-0", Path("loans-keys")).public.text()[-30:] not in text


def test_compiling_reads_no_data(tmp_path):
    Path("de.csv").write_text("customer,defaulted\nMARKED-ID,MARKED-VALUE\n")
    compiled({"sites": {"de": str(tmp_path / "de.csv"), "it": "/data/absent.csv"}})
    assert "MARKED" not in Path("out.yaml").read_text()


def test_hybrid_mode_has_its_steps_in_order():
    spec, _ = compiled(MODES["hybrid"])
    after = {
        name: set(task.get("dependentTasks", ())) - {"plan"} for name, task in tasks(spec).items()
    }
    assert after["align"] == {"register", "register-2", "register-3"}
    assert (after["mask"], after["match"]) == ({"align"}, {"mask", "mask-2", "mask-3"})
    assert after["index"] == {"match", "match-2", "match-3"}
    assert after["weigh"] == {"train", "train-2", "train-3"}
    assert (after["mask-4"], after["aggregate"]) == ({"weigh"}, {"mask-4", "mask-5", "mask-6"})
    assert after["route"] == {"aggregate"}
    assert after["publish-2"] == {"evaluate", "evaluate-2", "evaluate-3"}
    [loop] = after["publish"]
    assert spec["root"]["dag"]["tasks"][loop]["iteratorPolicy"] == {"parallelismLimit": 1}
    assert "index" in spec["root"]["dag"]["tasks"][loop]["dependentTasks"]


@pytest.mark.parametrize("runner", Runner)
def test_a_pod_gets_only_its_own_secret_and_volume(runner):
    spec, settings = compiled(MODES["hybrid"], runner=runner)
    assert set(settings["exec-plan"]) == {"activeDeadlineSeconds"}
    for name, task in tasks(spec).items():
        if name != "plan":
            party = constant(task, "site") or constant(task, "party") or "coordinator"
            own = settings[f"exec-{name}"]
            assert [secret["secretName"] for secret in own["secretAsVolume"]] == [
                f"fedloom-{party}"
            ]
            mounts = [(pvc["constant"], pvc["mountPath"]) for pvc in own.get("pvcMount", ())]
            assert mounts == ([("it-data", "/data")] if party == "it" else [])


def test_a_party_s_block_goes_over_the_common_one():
    common = {"image": "a:1", "memory": "1Gi", "cpu": 2, "env": {"A": 1, "B": "x"}}
    own = {"image": "b:1", "gpu": 1, "env": {"B": "y"}, "pull_secret": "pull"}
    own |= {
        "node_selector": {"zone": "milan"},
        "tolerations": [{"key": "gpu", "operator": "Exists"}],
    }
    keys = {"kubernetes": common, "sites": {"it": {"data": "/data/x.csv", "kubernetes": own}}}
    spec, settings = compiled(keys)

    containers = {n: e["container"] for n, e in spec["deploymentSpec"]["executors"].items()}
    site, coordinator = containers["exec-train"], containers["exec-weigh"]
    assert (site["image"], coordinator["image"]) == ("b:1", "a:1")
    assert site["env"] == [{"name": "A", "value": "1"}, {"name": "B", "value": "y"}]
    assert site["resources"]["resourceMemoryLimit"] == "1Gi"
    assert site["resources"]["accelerator"]["resourceCount"] == "1"
    assert "accelerator" not in coordinator["resources"]
    assert settings["exec-train"]["nodeSelector"] == {"labels": {"zone": "milan"}}
    assert settings["exec-train"]["tolerations"] == [{"key": "gpu", "operator": "Exists"}]
    assert settings["exec-train"]["imagePullSecret"][0]["secretName"] == "pull"


def test_keys_are_made_once_and_kept_private():
    compiled()
    first = Path("out.yaml").read_text()
    compiled()
    assert Path("out.yaml").read_text() == first

    manifest = Path("loans-keys/secrets.yaml")
    assert stat.S_IMODE(manifest.stat().st_mode) == 0o600
    secrets = {
        s["metadata"]["name"]: s["stringData"] for s in yaml.safe_load_all(manifest.read_text())
    }
    assert secrets["fedloom-de"] == {"FEDLOOM_KEY": Path("loans-keys/de.key").read_text().strip()}
    assert "key" not in Path("loans.yaml").read_text()


def test_odd_names_give_distinct_valid_secrets():
    names = ["a_b", "a-b", "São Paulo", "北京", "x" * 64]
    compiled({"name": "Q3_loans", "sites": dict.fromkeys(names, "/data/x.csv")})
    [manifest] = Path().glob("*-keys/secrets.yaml")
    secrets = {secret["metadata"]["name"] for secret in yaml.safe_load_all(manifest.read_text())}
    assert len(secrets) == 6
    for secret in secrets:
        loading.validate(EXAMPLE | {"kubernetes": {"secret": secret}}, "A valid name")


@pytest.mark.parametrize(
    "keys",
    [
        {"label": "{{$.pipeline_job_name}} python3 ünï 😀", "ignore": ["no", "010", "null"]},
        {"model": {"type": "mlp", "hidden": [4]}, "training": {"learning_rate": 1e-7}},
        MODES["vertical"] | {"weighting": "contribution", "deadline": "90m"},
    ],
)
def test_the_federation_reaches_the_pods_unchanged(keys):
    spec, _ = compiled(keys)
    written = loading.load("loans.yaml").for_runner(resident=False)
    assert job.job(travelling(spec)) == job.job(written)
    local = {"ignore", "deadline", "mlflow", "exchange", "rounds"}
    assert travelling(spec).model_dump(include=local) == written.model_dump(include=local)
    text = constant(tasks(spec)["plan"], "federation")
    assert "{{" not in text and "python3" not in text


def test_a_resident_pipeline_does_not_grow_with_the_rounds():
    sizes = []
    for rounds in (100, 900):
        compiled({"rounds": rounds}, runner=Runner.resident)
        sizes.append(Path("out.yaml").stat().st_size)
    assert sizes[1] - sizes[0] < 20  # the digits of its time limits


def test_one_party_s_pipeline_has_only_its_own_task_and_paths():
    keys = loans.with_keys(Path("own-keys"), EXAMPLE)
    keys["sites"]["de"]["data"] = "a/relative/path/of/another/copy.csv"
    spec, _ = compiled(keys, runner=Runner.resident, party="it")

    assert set(tasks(spec)) == {"plan", "take-part"}
    assert not spec["root"]["inputDefinitions"]["parameters"]["training_id"].get("isOptional")
    assert [site.data for site in travelling(spec).sites.values()] == [
        None,
        None,
        "/data/loans.csv",
    ]
    assert not Path("loans-keys").exists()


def test_the_estimate_counts_the_pods_that_run():
    spec, _ = compiled(MODES["vertical"] | {"rounds": 1})
    federation = loading.load("loans.yaml")
    turns = sizing.turns(federation)
    # Each task runs once, but `next_round`. The run, the loop, a turn and an `If` have a driver.
    assert sizing.stepwise(federation).pods == 2 * (len(tasks(spec)) - 1 + turns) + 2 + 3 * turns


def test_what_is_too_large_to_be_stepwise_runs_resident_and_says_so(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("fedloom"), "propagate", True)
    sites = {f"site-{n}": f"s3://site-{n}/loans/" for n in range(20)}
    keys = MODES["vertical"] | {"sites": sites, "rounds": 19}
    spec, _ = compiled(keys)
    assert len(tasks(spec)) == 22
    assert "It runs resident" in caplog.text
    assert travelling(spec).share_models  # as in the stepwise run that was asked for
    with pytest.raises(InputError, match=r"bytes in Argo.*--runner resident"):
        compiled(keys, runner=Runner.stepwise)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"exchange": None}, "needs the key exchange"),
        ({"exchange": "exchange"}, "exchange is the relative path"),
        ({"sites": {"de": "de.csv"}}, "sites.de.data is the relative path 'de.csv'"),
        ({"sites": {"de": "~/de.csv"}}, "relative path"),
        ({"sites": {"de": None}}, "Site 'de' has no data"),
        ({"sites": {"{{de}}": "/data/x"}}, "needs another name"),
        ({"test": "test.csv"}, "test is the relative path"),
        ({"start_from": "runs/loans"}, "start_from is the relative path"),
        ({"model": "model.py:make"}, "Add the code to the image"),
        ({"mlflow": None}, "needs an MLflow address"),
        ({"mlflow": {"uri": "sqlite:///mlflow.db"}}, "no pod can reach"),
        ({"mlflow": {"uri": "https://me:hunter2@mlflow.example.org"}}, "holds a password"),
        ({"sites": {"de": "https://example.org/de.csv?sig=hunter2"}}, "holds a password"),
        ({"kubernetes": {"env": {"AWS_SECRET_ACCESS_KEY": "hunter2"}}}, "the party's Secret"),
        ({"kubernetes": {"env": {"HTTPS_PROXY": "http://me:hunter2@proxy"}}}, "holds a password"),
        ({"kubernetes": {"memory": "8GB"}}, "kubernetes.memory is '8GB': .* 8Gi"),
        ({"kubernetes": {"imgae": "a"}}, "Did you mean 'image'"),
        ({"kubernetes": {"secret": "one"}, "sites": {"a": "/a", "b": "/b"}}, "both use the Secret"),
        ({"kubernetes": {"pvc": "fedloom-de"}}, "'fedloom-de' twice"),
        ({"kubernetes": {"exchange_pvc": "shared"}}, "is not a path"),
        ({"kubernetes": {"pvc": "data"}, "sites": {"a": "/opt/a.csv"}}, "kubernetes.mount"),
        ({"sites": {f"s{n}": "/a" for n in range(300)}}, "bytes in Argo.*`fedloom site`"),
    ],
)
def test_what_cannot_work_in_a_pod_is_refused(keys, message):
    with pytest.raises(InputError, match=message) as refusal:
        compiled(keys)
    assert "hunter2" not in str(refusal.value)
    assert [path.name for path in Path().iterdir()] == ["loans.yaml"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"party": "de", "runner": Runner.stepwise}, "needs --runner resident"),
        ({"party": "de", "runner": Runner.resident}, "no public key"),
        ({"party": "es", "runner": Runner.resident}, "no site 'es'"),
        ({"training_id": "../x"}, "not a path"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        compiled(**options)


def test_the_federation_file_is_not_overwritten():
    file = loans.write(Path("loans.yaml"), EXAMPLE)
    with pytest.raises(InputError, match="not a compiled pipeline"):
        compile_pipeline(file, file)
    assert yaml.safe_load(file.read_text()) == EXAMPLE


@pytest.mark.parametrize(("runner", "last"), [("stepwise", "publish"), ("resident", "take-part")])
def test_train_joins_the_caller_s_pipeline(runner, last):
    file = loans.write(Path("loans.yaml"), EXAMPLE)

    @dsl.pipeline
    def own(training_id: str) -> dsl.Model:
        table = dsl.importer("s3://it/loans", dsl.Dataset)
        done = fedloom.pipelines.train(
            file, data={"it": table.output}, training_id=training_id, runner=runner, rounds=3
        )
        assert set(done.outputs) == {
            "model",
            "model_uri",
            "summary",
            "metrics",
            "report",
            "weights",
            "trust",
        }
        assert done.name == last
        return done.outputs["model"]

    compiler.Compiler().compile(own, "out.yaml")
    spec, _ = documents("out.yaml")
    fed = [task for task in tasks(spec).values() if "data" in task["inputs"].get("artifacts", {})]
    assert {constant(task, "site") or constant(task, "party") for task in fed} == {"it"}
    assert travelling(spec).rounds == 3


def test_the_docs_pipeline_compiles():
    loans.write(Path("loans.yaml"), EXAMPLE)
    Path("components").symlink_to(ROOT / "components")
    Path("own.py").write_text("\n".join(snippets.blocks("docs/components.md", "python")))
    defined = runpy.run_path("own.py")
    assert "score-batch" in defined["nightly"].pipeline_spec.root.dag.tasks
    spec = defined["monthly"].pipeline_spec
    assert {"importer", "plan", "publish"} < set(spec.root.dag.tasks)
    assert Path("loans-keys/secrets.yaml").is_file()


def test_train_outside_a_pipeline_says_where_it_belongs():
    with pytest.raises(InputError, match=r"@dsl\.pipeline"):
        fedloom.pipelines.train("loans.yaml")
