"""What is planted in the data, and the private keys, appear nowhere on the coordinator's side."""

import base64

import numpy as np
import pytest

from fedloom.config import loading
from fedloom.models.torch import scoring
from fedloom.results import delivery
from fedloom.results.tracked import Tracking
from tests.support import opening, people
from tests.support.commands import invoke
from tests.support.stepping import Stepper, keep_everything

CELL = 987654.321
PLANTED = ["markedid", "rarecategory", "freetext", "987654"]


def planted(mode):
    table = people.population()
    table["id"] = "markedid" + table["id"]
    table.loc[table.index % 50 == 0, "colour"] = "rarecategory"
    table.loc[table.index % 150 == 7, ["x0", "x2", "x4"]] = CELL
    notes = [f"freetext about visit {n} of this person" for n in range(len(table))]
    return {
        name: rows.assign(notes=np.array(notes)[rows.index])
        for name, rows in people.sites(mode, table).items()
    }


@pytest.mark.parametrize("mode", people.MODES)
def test_no_planted_value_or_key_reaches_the_coordinator_even_when_a_site_throws(
    tmp_path, monkeypatch, caplog, mode
):
    keep_everything(monkeypatch)
    store = {"uri": f"sqlite:///{tmp_path}/mlflow/mlflow.db"}
    file = people.write(tmp_path / "data", mode, sites=planted(mode), mlflow=store)
    steps = Stepper(loading.load(file), tmp_path / "run").set_up()
    steps.round()
    steps.do("train", steps.do("next_round"), skip=["b"])
    with monkeypatch.context() as patch:
        patch.setattr(
            scoring, "raw_outputs", lambda *_, **__: float(f"markedid rarecategory {CELL}")
        )
        steps.do("train", 2)
    steps.do("weigh", 2)
    assert "ValueError" in steps.finish().sites["b"].absences[2]
    Tracking(steps.coordinator).finish()

    keys = [file.read_text().strip() for file in steps.run.key_folder.glob("*.key")]
    logs = {
        side: "\n".join(
            caplog.handler.format(r) for r in caplog.records if (r.name == "fedloom.site") == own
        )
        for side, own in (("site", True), ("coordinator", False))
    }
    places = {
        "messages": b"\n".join(
            opening.everything(steps.coordinator, steps.run.key_folder).values()
        ),
        "mlflow": b"\n".join(
            f.read_bytes() for f in (tmp_path / "mlflow").rglob("*") if f.is_file()
        ),
        "report": (tmp_path / "run/report.html").read_bytes()
        + (tmp_path / "run/summary.json").read_bytes(),
        "logs": logs["coordinator"].encode(),
        "pipeline": compiled(steps, file, tmp_path, monkeypatch),
    }
    secrets = [text.encode() for text in PLANTED]
    secrets += [np.array(CELL, dtype).tobytes() for dtype in (np.float32, np.float64)]
    for key in keys:
        encoded = key.partition(":")[2]
        secrets += [encoded.encode(), base64.urlsafe_b64decode(encoded)[:32]]
    for place, content in places.items():
        assert content
        assert not [secret for secret in secrets if secret in content], place
    # The controls: a common category is found, and so is the planted text in the site's own log.
    assert b"green" in places["messages"]
    assert b"green" in places["mlflow"]
    assert "markedid rarecategory" in logs["site"]


def compiled(steps, file, tmp_path, monkeypatch):
    monkeypatch.setenv("FEDLOOM_KEY_DIR", str(steps.run.key_folder))
    settings = [
        "exchange=s3://fl/exchange",
        "mlflow.uri=https://mlflow.example.org",
        "kubernetes.image=fedloom:1",
    ]
    for name, member in steps.federation.members.items():
        block = name if name == "coordinator" else f"sites.{name}"
        settings += [f"{block}.key={member.key}", f"{block}.kubernetes.pvc=shared"]
    settings += [f"sites.{name}.data={file.parent}/{name}.csv" for name in people.SITES]
    done = invoke(
        "compile", file, "-o", tmp_path / "pipeline.yaml", *(f"--set={s}" for s in settings)
    )
    assert done.code == 0, done.error
    return (tmp_path / "pipeline.yaml").read_bytes()


def test_a_site_learns_of_the_others_only_size_weight_trust_and_absences(tmp_path):
    steps = Stepper(people.federation(), tmp_path).set_up()
    whole = steps.finish()
    own = delivery.summary_of(steps.parties["a"], whole.rounds)
    assert own.sites["a"] == whole.sites["a"]
    assert whole.sites["b"].metrics
    assert (own.sites["b"].metrics, own.sites["b"].verdict) == ({}, "")
    readable = {
        (sender, step)
        for sender, step, _, _ in opening.everything(steps.parties["a"], steps.run.key_folder)
    }
    assert {step for sender, step in readable if sender != "a"} == {
        "open",
        "register",  # a neighbour's row count, and the key of their masks
        "align",
        "weigh",  # the list of the sum
        "index",
        "turn",
        "aggregate",
        "publish",
    }
