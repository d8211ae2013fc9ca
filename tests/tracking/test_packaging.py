import importlib.metadata
import json
import pickle
import re
import shutil
import subprocess
import sys
import sysconfig

import numpy as np
import pandas as pd
import pytest

from fedloom.models.predictor import Predictor
from fedloom.tracking import packaging
from tests.tracking.trainings import horizontal, table, train

OWN_MODEL = """
import fedloom
import threadpoolctl
from torch import nn

def build(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 4), nn.Tanh(), nn.Linear(4, outputs))
"""

# Notes what fedloom's own modules import, to compare that with the model's requirements.
SCORE_ELSEWHERE = """
import builtins, pathlib, pickle, sys
import mlflow.pyfunc

imported, real = set(), builtins.__import__
def noting(name, scope=None, *rest, **keywords):
    if (scope or {}).get("__name__", "").startswith("fedloom"):
        imported.add(name.partition(".")[0])
    return real(name, scope, *rest, **keywords)
builtins.__import__ = noting

cases = pickle.loads(pathlib.Path("cases").read_bytes())
scores = {name: mlflow.pyfunc.load_model(name).predict(rows) for name, rows in cases.items()}
found = scores, imported - sys.stdlib_module_names, sys.modules["fedloom"].__file__
pathlib.Path("found").write_bytes(pickle.dumps(found))
"""

RAW = pd.DataFrame(
    {
        "extra": [1, 2, 3],
        "city": ["Oslo", None, "Atlantis"],
        "income": [2.5, np.nan, 4.0],
        "age": [61, 35, 50],
        "person": ["007", "b", "c"],
    },
    index=[7, 7, 2],
)
SIDE_BY_SIDE = pd.DataFrame(
    {"bank.age": [61, None], "insurer.income": [3, 4], "insurer.city": ["Oslo", "Atlantis"]}
)
IMAGES = np.random.default_rng(0).integers(0, 255, (120, 3, 4), np.uint8)


@pytest.fixture(scope="module")
def elsewhere(tmp_path_factory, churn, joint):
    """Scores by a fresh process that has neither fedloom nor the user's folder, and ours."""
    home, away = tmp_path_factory.mktemp("home"), tmp_path_factory.mktemp("away")
    (home / "own.py").write_text(OWN_MODEL)
    np.savez(home / "images.npz", x=IMAGES, y=IMAGES[:, 0, 0] // 100)
    own = train(home / "own", **horizontal("ab", ()), model=f"{home}/own.py:build", rounds=1)
    arrays = train(home / "arrays", sites={"a": home / "images.npz"}, rounds=1)
    trainings = {"table": churn, "vertical": joint, "own": own, "arrays": arrays}
    cases = {"table": RAW, "vertical": SIDE_BY_SIDE, "own": RAW, "arrays": IMAGES[:5]}
    for name, training in trainings.items():
        shutil.copytree(training.folder / "model", away / name)
    expected = {name: Predictor(away / name).predict(rows) for name, rows in cases.items()}
    shutil.rmtree(home)
    (away / "cases").write_bytes(pickle.dumps(cases))
    # Without `site`, the link that installs fedloom from its checkout is not followed.
    env = {"PYTHONPATH": sysconfig.get_path("purelib"), "MLFLOW_DISABLE_TELEMETRY": "true"}
    subprocess.run([sys.executable, "-S", "-c", SCORE_ELSEWHERE], cwd=away, env=env, check=True)
    return away, expected, *pickle.loads((away / "found").read_bytes())


@pytest.mark.parametrize("case", ["table", "vertical", "own", "arrays"])
def test_a_model_scores_raw_rows_where_fedloom_is_not_installed(elsewhere, case):
    away, expected, scores, _, origin = elsewhere
    assert origin.startswith(str(away))
    pd.testing.assert_frame_equal(scores[case], expected[case])


@pytest.mark.parametrize("case", ["table", "vertical", "arrays"])
def test_the_signature_names_the_columns_that_come_out(elsewhere, case):
    from mlflow.models import Model

    away, _, scores, _, _ = elsewhere
    assert Model.load(away / case).get_output_schema().input_names() == list(scores[case])


def test_the_requirements_are_what_the_model_imports(elsewhere):
    away, _, _, imported, _ = elsewhere
    owners = importlib.metadata.packages_distributions()

    def listed(case):
        lines = (away / case / "requirements.txt").read_text().split()
        assert not [line for line in lines if "+" in line]
        return {line.partition("==")[0] for line in lines}

    needed = [set(owners[module]) for module in imported - {"fedloom"}]
    assert [names for names in needed if not names & listed("table")] == [{"pydantic_core"}]
    assert listed("table") <= set().union(*needed) | {"mlflow"}
    assert listed("own") - listed("table") == {"threadpoolctl"}


def test_a_notebooks_factory_lists_the_packages_that_it_uses(tmp_path):
    cell = {"__name__": "__main__"}
    uses = "def build(inputs): yaml.dump(1); gen_batches(1, 1); return nn.Linear(inputs, 1)"
    exec(f"import yaml; from sklearn.utils import gen_batches; from torch import nn\n{uses}", cell)
    train(tmp_path, **horizontal("ab", ()), model=cell["build"], rounds=1)
    listed = set(re.findall(r"(.*)==", (tmp_path / "model/requirements.txt").read_text()))
    assert {"cloudpickle", "PyYAML", "scikit-learn"} < listed


@pytest.fixture(scope="module")
def load(store):
    import mlflow.pyfunc

    path = list(sys.path)
    yield lambda folder: mlflow.pyfunc.load_model(str(folder))
    sys.path[:] = path


def served(model, body, content_type="application/json"):
    """The answer of MLflow's scoring server, without its process."""
    from mlflow.pyfunc.scoring_server import invocations

    text = body if isinstance(body, str) else json.dumps(body)
    answer = invocations(text, content_type, model, model.metadata.get_input_schema())
    return pd.DataFrame(json.loads(answer.response)["predictions"])


@pytest.mark.parametrize(
    "form", ["dataframe_records", "dataframe_split", "instances", "inputs", "csv"]
)
def test_every_form_of_request_gives_the_same_scores(load, churn, form):
    orient = "split" if form == "dataframe_split" else "records"
    request = (
        (RAW.to_csv(index=False), "text/csv")
        if form == "csv"
        else ({form: json.loads(RAW.to_json(orient=orient))},)
    )
    expected = Predictor(churn.folder / "model").predict(RAW)
    assert list(served(load(churn.folder / "model"), *request)["p_yes"]) == pytest.approx(
        list(expected["p_yes"])
    )


def test_a_row_may_be_a_mapping_and_a_catalog_gets_an_input_schema(load, churn, tmp_path):
    expected = Predictor(churn.folder / "model").predict(RAW)["p_yes"].iloc[0]
    shutil.copytree(churn.folder / "model", tmp_path / "model")
    packaging.package(tmp_path / "model", input_schema=True)
    plain, typed = load(churn.folder / "model"), load(tmp_path / "model")
    assert plain.metadata.get_input_schema() is None
    assert plain.metadata.metadata["columns"] == typed.metadata.get_input_schema().input_names()
    for model in (plain, typed):
        assert list(model.predict(RAW.iloc[0].to_dict())["p_yes"]) == pytest.approx([expected])


def test_a_model_for_arrays_is_served_nested_lists(load, elsewhere):
    away, expected, *_ = elsewhere
    answer = served(load(away / "arrays"), {"inputs": IMAGES[:5].tolist()})
    pd.testing.assert_frame_equal(answer, expected["arrays"])


def test_a_served_row_that_no_site_holds_stays_empty(load, joint):
    answer = served(
        load(joint.folder / "model"), {"dataframe_records": [{"bank.age": 61}, {"bank.age": None}]}
    )
    assert list(answer["prediction"].notna()) == [True, False]


def test_a_bad_request_is_the_callers_fault(load, churn):
    from mlflow.exceptions import MlflowException

    model = load(churn.folder / "model")
    for rows in (RAW.drop(columns="age"), RAW.assign(age="old")):
        with pytest.raises(MlflowException, match="age") as caught:
            model.predict(rows)
        assert caught.value.get_http_status_code() == 400


def test_no_row_is_stored_with_the_model(churn):
    stored = b"".join(f.read_bytes() for f in (churn.folder / "model").rglob("*") if f.is_file())
    assert b"oslo" in stored.lower()
    assert not [person for person in table()["person"] if person.encode() in stored]
