"""`fedloom status`, `verify` and `track`: commands that read what a training has recorded."""

import tempfile
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from fedloom.errors import InputError
from fedloom.names import COORDINATOR

if TYPE_CHECKING:
    from fedloom.exchange.history import History
    from fedloom.parties.party import Party

Training = Annotated[
    Path, Argument(help="A run folder, runs/<name> for the newest, or a federation file.")
]
TrainingId = Annotated[str | None, Option(help="With a federation file: which training.")]
Reader = Annotated[str, Option("--party", help="With a federation file: whose key to read with.")]


def status(training: Training, training_id: TrainingId = None, party: Reader = COORDINATOR) -> None:
    """Show how far a training is, and whom it waits for."""
    from fedloom.results.status import describe

    for line in describe(_party(training, training_id, party)):
        typer.echo(line)


def verify(
    training: Training,
    training_id: TrainingId = None,
    party: Reader = COORDINATOR,
    model: Annotated[
        str | None,
        Option(help="A model folder or models:/...", show_default="the run folder's model"),
    ] = None,
    offline: Annotated[
        bool, Option("--offline", help="Skip MLflow, and with it the check for a rollback.")
    ] = False,
) -> None:
    """Check the signed records, and that a model is the one they describe."""
    from fedloom.api import registered_model
    from fedloom.models.card import find_model
    from fedloom.protocol import Step
    from fedloom.results import audit, batches, delivery

    reader = _party(training, training_id, party)
    if reader.name == COORDINATOR:
        _verify_records(reader, offline=offline)
    for line in batches.described(reader):
        typer.echo(line)
    own = reader.out / "model" if reader.out and (reader.out / "model").exists() else None
    address = model or (own and str(own))
    if not address:
        typer.echo("No model was checked: there is none here. Name one with --model.")
        return
    summary = delivery.summary_of(
        reader, max(reader.box.rounds(COORDINATOR, Step.PUBLISH), default=0)
    )
    with tempfile.TemporaryDirectory() as scratch:
        if address.startswith("models:/"):
            folder = registered_model(address, reader.federation.mlflow, Path(scratch))
        else:
            folder = find_model(Path(address))
        audit.check_model(reader, summary, folder)
    typer.echo(f"{address} is the model that was published, of round {summary.best_round}.")


def track(training: Training, training_id: TrainingId = None) -> None:
    """Bring MLflow up to date with a training, and register its model."""
    from fedloom.results import delivery
    from fedloom.results.tracked import Tracking

    coordinator = _party(training, training_id, COORDINATOR)
    if coordinator.name != COORDINATOR:
        raise InputError(f"Only the coordinator tracks, and {training} is a site's folder.")
    tracking = Tracking(coordinator)
    history = tracking.history()
    if history is None:
        raise InputError("The training has not finished its set-up, so there is nothing to track.")
    if history.summary is None:
        run = tracking.tracker.sync(history).run_id
        typer.echo(f"MLflow run {run} has all {len(history.entries)} rounds so far.")
        if _was_killed(coordinator, history) and tracking.tracker.is_open(coordinator.box.training):
            tracking.tracker.fail(history, "Its process ended without a word.", "KILLED")
            typer.echo("Nothing is training it, so it is marked as killed. A resume goes on.")
        return
    with tempfile.TemporaryDirectory() as scratch:
        if coordinator.out is None:
            coordinator.out = Path(scratch)
            delivery.save_model(coordinator, history.summary.rounds, coordinator.out)
        elif not delivery.holds_model(coordinator.out, history.summary):
            raise InputError(f"{coordinator.out} lacks the published model. Resume the training.")
        if tracked := tracking.finish().mlflow:
            typer.echo(f"MLflow run {tracked.run_id} is complete. Model: {tracked.model_uri}")


def _was_killed(coordinator: Party, history: History) -> bool:
    """Without a run folder, only a silence beyond all the file's time limits can tell."""
    from fedloom.runners import folder

    if coordinator.out is not None:
        return not folder.is_in_use(coordinator.out)
    federation = coordinator.federation
    last = history.entries[-1].at if history.entries else history.indexed_at
    return time.time() - last > federation.wait + 2 * federation.deadline


def _verify_records(coordinator: Party, *, offline: bool) -> None:
    from fedloom.results import audit
    from fedloom.results.tracked import Tracking

    history = audit.check_chain(coordinator)
    typer.echo(f"The signed records of {len(history.entries)} rounds form an unbroken chain.")
    tracked = None if offline else Tracking(coordinator).tracker.recorded_hash(history)
    if tracked is None:
        why = "MLflow was not asked" if offline else "MLflow has no round of this training"
        typer.echo(f"{why}, so a rollback of the whole exchange would not show.")
        return
    audit.check_not_rolled_back(history, tracked)
    typer.echo(f"MLflow has the same record of round {tracked[0]}.")


def _party(training: Path, training_id: str | None, name: str) -> Party:
    from fedloom.config import loading
    from fedloom.parties import marker
    from fedloom.parties.party import join

    if not training.is_file():
        return marker.party_of(training)
    if training_id is None:
        raise InputError("With a federation file, say which training: --training-id.")
    return join(loading.load(training), name, training_id).adopting_job()
