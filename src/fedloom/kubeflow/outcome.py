"""What follows a run's end on the user's machine: its results, or its failure in MLflow."""

import shlex
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from fedloom import files
from fedloom.config.blocks import Mlflow
from fedloom.config.federation import Federation
from fedloom.errors import FedloomError, InputError, TrackingError
from fedloom.kubeflow.backend import Backend, Json
from fedloom.kubeflow.following import Ending, Follower
from fedloom.kubeflow.workflow import Workflow
from fedloom.names import COORDINATOR
from fedloom.summary import Summary, Tracked
from fedloom.tracking import registry
from fedloom.tracking.connection import Connection
from fedloom.tracking.tracker import Tracker

Say = Callable[[str], None]
_HINT = "Give --mlflow with its address from this machine"


def awaited(backend: Backend, run_id: str, mlflow: str | None, say: Say) -> Summary:
    ending = Follower(backend, run_id, say).to_the_end()
    if ending.workflow.is_empty:
        raise FedloomError(ending.reason or "The run succeeded, but Kubeflow keeps no record.")
    training_id = ending.workflow.training_id(ending.run)
    if not ending.reason:
        summary = ending.summary or _logged_summary(ending.workflow.federation, training_id, mlflow)
        if mlflow and summary.mlflow:
            tracked = summary.mlflow.model_copy(
                update={"tracking_uri": Connection(Mlflow(uri=mlflow)).shown}
            )
            return summary.model_copy(update={"mlflow": tracked})
        return summary
    try:
        latest = _latest(backend.recent_runs(ending.run["experiment_id"]))
        if latest.get(training_id, ending.run)["run_id"] == run_id:  # else it has been resumed
            _settle(ending, mlflow)
    except FedloomError as error:
        say(f"MLflow was not told how the run ended. {error} {_HINT}, to fedloom follow {run_id}")
    raise FedloomError(
        f"{ending.reason}\nTo resume, submit again with --training-id {shlex.quote(training_id)}"
    )


def settle_earlier(
    backend: Backend, experiment_id: str, federation: Federation, mlflow: str | None, say: Say
) -> None:
    """Ends in MLflow the federation's runs that failed while nobody followed them."""
    try:
        for training_id, run in _latest(backend.recent_runs(experiment_id)).items():
            tracker = _tracker(federation, mlflow) if run.get("state") == "FAILED" else None
            if tracker and tracker.is_open(training_id) and _is_of(backend, run, federation):
                ending = Follower(backend, run["run_id"], lambda _: None).to_the_end()
                if ending.reason:
                    _settle(ending, mlflow)
                    say(f"The earlier run {run['run_id']} is now ended in MLflow too.")
    except FedloomError as error:
        say(f"MLflow may still show earlier runs as running. {error} {_HINT}.")


def require_empty(out: Path | None) -> None:
    if out and out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} is not an empty folder. Choose another for the results.")


def fetch(summary: Summary, out: Path, mlflow: str | None, say: Say) -> None:
    out.mkdir(parents=True, exist_ok=True)
    if summary.mlflow is None:
        say("A site's model is the output `model` of its task, on the run's page.")
    else:
        try:
            _download(summary.mlflow, Mlflow(uri=mlflow or summary.mlflow.tracking_uri), out)
        except FedloomError as error:
            raise TrackingError(f"The results are not in {out}. {error} {_HINT}.") from None
    files.write_text(out / "summary.json", summary.model_dump_json(indent=2))


def _logged_summary(federation: Federation, training_id: str, mlflow: str | None) -> Summary:
    problem = ""
    try:
        if (tracker := _tracker(federation, mlflow)) and (found := tracker.result(training_id)):
            return found
    except FedloomError as error:
        problem = f" {error} {_HINT}."
    raise FedloomError(f"The training is finished, but no log gave its summary.{problem}")


def _download(tracked: Tracked, settings: Mlflow, out: Path) -> None:
    """Leaves `out` empty if MLflow fails, so that the command can be given again."""
    with tempfile.TemporaryDirectory() as scratch:
        with Connection(settings).session() as client:
            report = client.download_artifacts(tracked.run_id, "report.html", scratch)
        address = tracked.model_uri
        if address and (found := registry.download(address, settings, Path(scratch, "model"))):
            shutil.move(found[0], out / "model")
        shutil.move(report, out)


def _latest(runs: list[Json]) -> dict[str, Json]:
    """Each training's newest run."""
    latest: dict[str, Json] = {}
    for run in runs:
        given = run.get("runtime_config", {}).get("parameters", {}).get("training_id")
        latest.setdefault(str(given or "").strip() or run["run_id"], run)
    return latest


def _is_of(backend: Backend, run: Json, federation: Federation) -> bool:
    """An experiment may hold other pipelines, and other federations with another MLflow."""
    try:
        theirs = Workflow(backend.workflow(run["run_id"])).federation
    except InputError:
        return False
    return (theirs.name, theirs.mlflow) == (federation.name, federation.mlflow)


def _settle(ending: Ending, mlflow: str | None) -> None:
    workflow, run = ending.workflow, ending.run
    if COORDINATOR in workflow.parties and (tracker := _tracker(workflow.federation, mlflow)):
        status = "KILLED" if ending.by_user else "FAILED"
        origin = {"kfp.run_id": run["run_id"]}
        tracker.end(workflow.training_id(run), origin, status, ending.public_reason)


def _tracker(federation: Federation, given: str | None) -> Tracker | None:
    """None for a store on the pods' volume, which opening would make anew on this machine."""
    address = given or federation.mlflow.uri
    if address is None or (not given and address.startswith("sqlite:")):
        return None
    return Tracker(federation.mlflow.model_copy(update={"uri": address}), federation.name)
