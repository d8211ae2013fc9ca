import dataclasses
import itertools
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from fedloom.config.blocks import Mlflow
from fedloom.errors import InputError, TrackingError
from fedloom.models import card
from fedloom.names import slug
from fedloom.tracking import registry
from fedloom.tracking.tracker import Tracker
from tests.tracking.trainings import ODD, Space, horizontal, train, vertical

WRITES = [
    *("create_experiment", "create_run", "log_batch", "log_artifacts", "delete_tag", "update_run"),
    *("set_terminated", "create_registered_model", "create_model_version"),
    *("set_registered_model_alias", "set_model_version_tag", "log_inputs", "log_outputs"),
    *("create_logged_model", "log_model_artifacts", "finalize_logged_model"),
]


@pytest.fixture
def intercept(monkeypatch):
    """Calls `hook(name)` before and after each real write to MLflow."""
    from mlflow import MlflowClient

    def install(hook):
        def watched(name, real):
            def call(*arguments, **keywords):
                hook(f"before {name}")
                result = real(*arguments, **keywords)
                hook(f"after {name}")
                return result

            return call

        for name in WRITES:
            monkeypatch.setattr(MlflowClient, name, watched(name, getattr(MlflowClient, name)))

    return install


@pytest.fixture(scope="module")
def unbroken(store, churn):
    space = Space(store)
    space.publish(churn)
    return space.contents()


def test_a_run_holds_parameters_rounds_and_the_result(space, churn):
    tracked, history, summary = space.publish(churn), churn.history, churn.history.summary
    run, records = space.run(), [entry.record for entry in history.entries]
    assert (run.info.run_id, run.info.status) == (tracked.run_id, "FINISHED")
    assert history.parameters.items() <= (run.data.params | run.data.tags).items()
    assert run.data.params["training.optimizer"] == "newton"
    losses = [*(record.validation["loss"] for record in records), history.last_validation["loss"]]
    assert space.points("model/validation_loss") == list(enumerate(losses))
    assert [step for step, _ in space.points("model/test_accuracy")] == [0, 1, 2, 3]
    weights = [(record.round, record.shares["Cleveland"].weight) for record in records]
    assert space.points("site_weight/Cleveland") == weights
    assert (
        run.data.metrics[f"site_trust/img src x d Été क लक त a b {slug(ODD)[-8:]}"]
        == summary.sites[ODD].trust
        < 0.1
    )
    assert run.data.metrics["best.accuracy"] == summary.metrics["validation"]["accuracy"]
    assert run.data.metrics["best.test.auc"] == summary.metrics["test"]["auc"]
    assert {
        "step_bytes/train",
        "step_seconds/weigh",
        "site_contribution/va",
    } <= run.data.metrics.keys()
    [version] = space.versions()
    assert (tracked.model_uri, version.run_id) == (f"models:/{space.name}/1", tracked.run_id)


def test_tables_load_as_mlflow_tables(space, churn):
    tracked = space.publish(churn)
    sites = space.client.load_table(tracked.experiment_id, "sites.json")
    assert list(sites["site"]) == churn.history.sites
    influence = space.client.load_table(tracked.experiment_id, "influence.json")
    k, m = (churn.history.sites.index(site) for site in (ODD, "va"))
    expected = np.mean([entry.record.influence[k][m] for entry in churn.history.entries[1:]])
    assert influence.set_index("influence of").loc[ODD, "on va"] == pytest.approx(expected, 1e-3)


def test_a_name_is_no_markup_in_a_description(space, churn):
    space.publish(churn)
    description = space.run().data.tags["mlflow.note.content"]
    assert "img src" in description
    assert not set(description) & set("<>*[]")


@pytest.mark.parametrize("cold", [False, True])
def test_round_by_round_gives_the_same_run_as_all_at_once(space, churn, unbroken, cold):
    tracker = space.tracker()
    for round in (0, 1, 1, 2, 3, 2):
        (space.tracker() if cold else tracker).sync(churn.until(round))
    assert space.run().info.status == "RUNNING"
    assert tracker.publish(churn.history, churn.folder) == space.publish(churn)
    assert space.contents() == unbroken


def test_a_sync_with_no_news_writes_nothing(space, churn, intercept):
    warm, writes = space.tracker(), []
    warm.sync(churn.until(2))
    intercept(writes.append)
    warm.sync(churn.until(2))
    space.tracker().sync(churn.until(2))
    assert writes == []


def test_a_crash_after_any_write_leaves_no_duplicate(store, churn, unbroken, intercept):
    remaining = None

    def crash(event):
        nonlocal remaining
        if remaining is not None and event.startswith("after"):
            remaining -= 1
            if remaining == 0:
                raise KeyboardInterrupt

    intercept(crash)
    for writes in itertools.count(1):
        space, remaining = Space(store), writes
        try:
            space.tracker().sync(churn.until(1))
            space.publish(churn)
            break
        except KeyboardInterrupt:
            remaining = None
        space.publish(churn)
        assert space.contents() == unbroken, f"after write {writes}"
    assert writes > 12


@pytest.mark.parametrize(
    "moment",
    [
        *("before create_experiment", "before create_run", "after create_run", "before log_batch"),
        *("before create_registered_model", "before create_model_version"),
        *("after create_model_version", "before create_logged_model", "before log_outputs"),
    ],
)
def test_a_twin_that_overtakes_leaves_one_run_and_one_version(
    space, churn, unbroken, intercept, moment
):
    results, waiting = [], [moment]

    def overtake(event):
        if event in waiting:
            waiting.clear()
            results.append(space.publish(churn))

    intercept(overtake)
    assert [space.publish(churn)] == results
    assert space.contents() == unbroken


def test_a_run_that_came_into_use_is_not_dropped_for_an_older_twin(
    space, churn, unbroken, monkeypatch
):
    """The older one's tracker acts on a search from before the younger came into use."""
    from mlflow import MlflowClient

    create, search, results = MlflowClient.create_run, MlflowClient.search_runs, []

    def overtaken(client, experiment, *arguments):
        monkeypatch.setattr(MlflowClient, "create_run", create)
        results.append(space.publish(churn))
        monkeypatch.setattr(MlflowClient, "search_runs", stale)
        return create(client, experiment, *arguments)

    def stale(*arguments):
        monkeypatch.setattr(MlflowClient, "search_runs", search)
        runs = search(*arguments)
        for run in runs:
            run.data.params.clear()
        return runs

    monkeypatch.setattr(MlflowClient, "create_run", overtaken)
    assert [space.publish(churn)] == results
    assert space.contents() == unbroken


def test_a_tracker_that_loses_several_races_in_a_row_goes_on(space, churn, unbroken, intercept):
    from mlflow.exceptions import MlflowException

    losses = [MlflowException.invalid_parameter_value("another was first")] * 3

    def lose(event):
        if event == "before log_batch" and losses:
            raise losses.pop()

    intercept(lose)
    space.publish(churn)
    assert (losses, space.contents()) == ([], unbroken)


def test_trackers_at_once_leave_one_run_and_one_version(space, churn, unbroken):
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(space.publish, [churn] * 3))
    found = space.contents()
    assert (found["metrics"], len(found["versions"])) == (unbroken["metrics"], 1)


def test_more_rounds_go_on_in_the_same_run(space, tmp_path):
    first = train(tmp_path, **horizontal(), rounds=2)
    earlier = space.publish(first)
    second = train(tmp_path, **horizontal(), rounds=4)
    space.tracker().sync(second.until(3))
    assert space.run().info.status == "RUNNING"
    later = space.publish(second)
    assert (later.run_id, later.model_uri) == (earlier.run_id, f"models:/{space.name}/2")
    assert [step for step, _ in space.points("model/validation_loss")] == [0, 1, 2, 3, 4]
    assert space.run().data.metrics["best.round"] == second.history.summary.best_round > 2

    held = space.contents()
    assert space.publish(first).model_uri == earlier.model_uri
    assert space.contents() == held
    folder, _ = registry.download(earlier.model_uri, space.settings, tmp_path / "copy")
    assert card.read_card(folder).hash == first.history.summary.model_hash


def test_a_model_is_never_registered_under_anothers_hash(space, churn, joint):
    with pytest.raises(TrackingError, match="not the model"):
        space.tracker().publish(churn.history, joint.folder)
    assert not space.versions()


def test_a_failed_run_stays_failed_until_it_goes_on(space, churn):
    space.tracker().fail(churn.until(1), "No quorum.")
    space.tracker().sync(churn.until(1))
    run = space.run()
    assert (run.info.status, run.data.tags["fedloom.failure"]) == ("FAILED", "No quorum.")
    space.tracker().sync(churn.until(2))
    run = space.run()
    assert (run.info.status, run.data.tags.get("fedloom.failure")) == ("RUNNING", None)


def test_a_late_writer_does_not_replace_the_recorded_hash(space, churn):
    assert space.tracker().recorded_hash(churn.history) is None
    late = space.tracker()
    late.sync(churn.until(1))
    space.tracker().sync(churn.until(3))
    late.sync(churn.until(2))
    assert space.tracker().recorded_hash(churn.until(1)) == (3, churn.history.entries[2].hash)


def test_a_rewritten_history_is_refused(space, churn):
    space.tracker().sync(churn.until(2))
    forked = churn.until(3)
    forked.entries[1] = dataclasses.replace(forked.entries[1], hash="0" * 64)
    with pytest.raises(TrackingError, match="another round 2"):
        space.tracker().sync(forked)
    assert space.tracker().recorded_hash(forked) == (2, churn.history.entries[1].hash)


def test_a_deleted_run_is_made_again(space, churn, unbroken):
    tracker = space.tracker()
    space.client.delete_run(tracker.sync(churn.until(1)).run_id)
    tracker.publish(churn.history, churn.folder)
    assert space.contents() == unbroken


def test_a_deleted_experiment_is_named(space, churn):
    space.client.delete_experiment(space.tracker().sync(churn.until(1)).experiment_id)
    with pytest.raises(InputError, match="experiments restore"):
        space.tracker().connect()


def test_the_users_own_run_is_left_alone(space, churn, monkeypatch):
    import mlflow

    own = space.client.create_run("0").info.run_id
    monkeypatch.setenv("MLFLOW_RUN_ID", own)
    address = mlflow.get_tracking_uri()
    assert space.publish(churn).run_id != own
    run = space.client.get_run(own)
    assert (run.info.status, run.data.metrics, run.data.params) == ("RUNNING", {}, {})
    assert (mlflow.active_run(), mlflow.get_tracking_uri()) == (None, address)


def test_origin_becomes_tags_and_many_odd_parameters_fit(space, churn):
    history = churn.until(0)
    parameters = {f"sites.{ODD}{n}.max_rows": "5" for n in range(250)} | {"sites": "x" * 9000}
    changes = {"parameters": parameters, "origin": {"kfp.run_id": "abc"}}
    history.opening = history.opening.model_copy(update=changes)
    space.tracker().sync(history)
    assert (len(space.run().data.params), space.run().data.tags["kfp.run_id"]) == (251, "abc")


def test_every_rounds_weights_are_kept_on_request(space, tmp_path):
    history = train(tmp_path / "run", **horizontal(), keep_models="all", rounds=2).history
    run_id = space.tracker(keep_weights=True).sync(history).run_id
    folder = Path(space.client.download_artifacts(run_id, "rounds", str(tmp_path)))
    for entry in history.entries:
        stem = folder / f"{entry.record.round:04}"
        tensors = safetensors.numpy.load_file(stem.with_suffix(".safetensors"))
        vector = np.concatenate([tensors[t.name].ravel() for t in history.index.layout.parameters])
        note = json.loads(stem.with_suffix(".json").read_bytes())
        assert card.vector_hash(vector) == note["model_hash"] == entry.record.model.hash


def test_nothing_is_registered_where_sites_keep_their_models(space, tmp_path):
    tracked = space.publish(train(tmp_path, **vertical(), share_models=False, rounds=2))
    assert (tracked.model_uri, space.run().info.status, space.versions()) == (None, "FINISHED", [])


@pytest.mark.parametrize("name", ["Herz's Studie ü", "study: a@b"])
def test_any_federations_name_gives_a_model_that_can_be_fetched(store, churn, name, tmp_path):
    settings = Mlflow(uri=store)
    tracked = Tracker(settings, name, keep_weights=False).publish(churn.history, churn.folder)
    assert registry.download(tracked.model_uri, settings, tmp_path)[1] == tracked.model_uri
