"""What MLflow's pages are made of: names, datasets, logged models, descriptions and endings."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

import fedloom
from fedloom.cli import app
from fedloom.config import loading
from fedloom.exchange import keyring
from fedloom.protocol import Step
from fedloom.runners import folder, inline
from fedloom.steps.perform import perform
from fedloom.tracking.tracker import Tracker
from tests.results import people
from tests.tracking.trainings import Space, horizontal, table, train


def command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def description(space):
    return space.run().data.tags.get("mlflow.note.content")


def datasets(space):
    return {x.dataset.name: x.dataset for x in space.run().inputs.dataset_inputs}


def test_a_run_is_named_by_its_model_and_has_it_as_a_logged_model(space, churn, tmp_path):
    tracked = space.publish(churn)
    [model], [version] = space.models(), space.versions()
    assert space.run().info.run_name.startswith("linear-")
    assert (space.outputs(), version.source) == ([model.model_id], model.artifact_location)
    assert "best.auc" in {metric.key for metric in model.metrics}
    page = space.client.download_artifacts(tracked.run_id, "report.html", str(tmp_path))
    assert f"The model is version 1 of &#39;{space.name}&#39;" in Path(page).read_text()


def test_a_server_without_logged_models_keeps_the_model_in_the_run(space, churn, monkeypatch):
    from mlflow import MlflowClient, MlflowException
    from mlflow.protos.databricks_pb2 import ENDPOINT_NOT_FOUND

    def absent(*_):
        raise MlflowException("no such route", ENDPOINT_NOT_FOUND)

    monkeypatch.setattr(MlflowClient, "search_logged_models", absent)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", space.uri)
    model = fedloom.load_model(space.publish(churn).model_uri)
    assert model.card.hash == churn.history.summary.model_hash


def test_datasets_tell_apart_the_one_site_whose_data_has_changed(store, tmp_path):
    first, second, keys = Space(store), Space(store), horizontal("abc", ())
    first.tracker().sync(train(tmp_path / "first", **keys, rounds=1).history)
    keys["sites"]["b"] = table(seed=7)
    second.tracker().sync(train(tmp_path / "second", **keys, rounds=1, seed=3).history)
    before, after = datasets(first), datasets(second)
    assert [site for site in "abc" if before[site].digest != after[site].digest] == ["b"]
    assert json.loads(after["a"].profile).keys() == {"num_rows", "held_out_rows"}


def test_a_fingerprint_lasts_but_cannot_be_made_without_the_sites_key(tmp_path, monkeypatch):
    def fingerprints(keys, run):
        monkeypatch.setenv("FEDLOOM_KEY_DIR", str(tmp_path / keys))
        federation = loading.load(keys=people.keys(40, 2, rounds=1))
        inline.train(keyring.with_keys(federation, tmp_path / keys), tmp_path / run)
        return set(folder.history_of(tmp_path / run).fingerprints.values())

    first = fingerprints("ours", "a")
    assert first == fingerprints("ours", "b")
    assert not first & fingerprints("theirs", "c")


def test_names_that_mlflow_accepts_stay_and_no_two_merge(space, tmp_path):
    names = ["Klinikum Düren", "市立中央病院", "St. Mary", "a (b)", "a [b]", "Malmö", "malmo"]
    space.tracker().sync(train(tmp_path, **horizontal(names, (), 80), rounds=1).history)
    keys = [key.partition("/")[2] for key in space.run().data.metrics if "site_weight" in key]
    assert set(names[:3]) < set(keys)
    assert sorted(key[:3] for key in set(keys) - set(names[:3])) == ["Mal", "a b", "a b", "mal"]


def test_a_description_begins_with_the_sites_that_need_a_look(space, churn):
    space.publish(churn)
    assert "needs a look" in description(space).splitlines()[0]


def test_a_resume_shows_its_own_rounds_and_a_failure_replaces_the_description(space, tmp_path):
    space.publish(train(tmp_path, **horizontal(), rounds=2))
    resumed = train(tmp_path, **horizontal(), rounds=4)
    space.tracker().fail(resumed.until(3), "No quorum.")
    assert description(space) == "The training failed after round 3. No quorum."
    space.publish(resumed)
    data = space.run().data
    assert (data.tags["rounds"], "rounds" in data.params) == ("4", False)
    assert "version 2" in description(space)
    assert "<th>rounds</th><td>4</td>" in (tmp_path / "report.html").read_text()


def test_a_failure_in_set_up_leaves_one_failed_run(space, tmp_path):
    keys = people.keys(50, mlflow=space.settings.model_dump()) | {"label": "outcome"}
    for _ in range(2):
        with pytest.raises(fedloom.InputError):
            fedloom.run(**keys, out=tmp_path, workers=1, quiet=True)
    assert space.run().info.status == "FAILED"
    assert "'outcome'" in description(space)


def test_track_ends_a_killed_run_and_leaves_a_live_one(space, tmp_path):
    def until_round_2(step, party, round):
        if (step, round) == (Step.TRAIN, 2):
            command("track", tmp_path)
            assert space.run().info.status == "RUNNING"
            raise KeyboardInterrupt
        return perform(step, party, round)

    keys = people.keys(100, mlflow=space.settings.model_dump())
    with pytest.raises(KeyboardInterrupt):
        inline.train(loading.load(keys=keys), tmp_path, until_round_2)
    assert "marked as killed" in command("track", tmp_path)
    assert space.run().info.status == "KILLED"
    people.train(tmp_path, **keys)
    command("track", tmp_path)
    assert (space.run().info.status, folder.is_in_use(tmp_path)) == ("FINISHED", False)


def test_a_trial_registers_nothing_until_it_is_chosen(space, churn):
    trial = Tracker(space.settings.model_copy(update={"trial": True}), "churn")
    assert trial.publish(churn.history, churn.folder).model_uri is None
    assert (space.run().info.status, space.versions()) == ("FINISHED", [])
    assert "It is a trial" in description(space)
    assert space.publish(churn).alias == "champion"
    assert "version 1" in description(space)
    assert len(space.points("best.auc")) == 1


@pytest.mark.integration
def test_the_same_weights_with_another_threshold_are_another_version(space, tmp_path):
    for name, threshold in (("a", None), ("b", 0.3), ("c", 0.3)):
        space.publish(train(tmp_path / name, **horizontal("abc", ()), threshold=threshold))
    assert space.champion() == 2


def test_compare_ranks_runs_and_says_what_differs(tmp_path):
    ignored = {"few": ["age"], "all": []}
    summaries = {n: people.train(tmp_path / n, **people.keys(ignore=x)) for n, x in ignored.items()}
    summaries["other"] = people.train(tmp_path / "other", **people.keys(seed=1))
    found = json.loads(command("compare", tmp_path / "few", tmp_path / "all", "--json"))
    assert [(run["folder"], set(run["settings"]) - {"data"}) for run in found["runs"]] == [
        (str(tmp_path / name), {"ignore"}) for name in ("all", "few")
    ]
    assert found["notes"][1] == "Its interval overlaps no other."
    text, (low, high) = (
        command("compare", tmp_path),
        summaries["all"].intervals["validation"]["auc"],
    )
    assert f"{low:.3f} to {high:.3f}" in text
    assert "may lead by chance" in text
    assert "scored on different rows, as they differ in seed" in text
    people.train(tmp_path / "cost", **people.keys(100, label="cost"))
    with pytest.raises(fedloom.InputError, match="predicts something else"):
        command("compare", tmp_path)


def test_compare_names_epsilon_across_models_and_claims_no_overlap_without_an_interval(tmp_path):
    private = people.keys(privacy={"epsilon": 8}, classes=["no", "yes"]) | {"model": "additive"}
    people.train(tmp_path / "private", **private)
    people.train(tmp_path / "open", **people.keys())
    found = json.loads(command("compare", tmp_path, "--json"))
    settings = {Path(run["folder"]).name: run["settings"] for run in found["runs"]}
    assert settings["private"]["privacy.epsilon"] == "8.0"
    assert not any(key.startswith("training.") for key in settings["open"])
    notes = " ".join(found["notes"])
    assert "scored on different rows" in notes
    assert "overlaps" not in notes and "data differ" not in notes
