"""What runs inside a KFP task: from a component's arguments to a step, and back to its outputs."""

import logging
import secrets
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

from fedloom import protocol
from fedloom.components.outputs import Outputs, RoundOutputs
from fedloom.config import portable
from fedloom.errors import InputError
from fedloom.kubeflow import events, stepwise
from fedloom.kubeflow.seat import PlannedTraining, Seat
from fedloom.kubeflow.tasks import reporting
from fedloom.names import COORDINATOR
from fedloom.parties.party import Party
from fedloom.plain.artifacts import Artifact
from fedloom.protocol import STOP, Step
from fedloom.steps.perform import perform
from fedloom.summary import Summary

if TYPE_CHECKING:
    from fedloom.results.tracked import Tracking

log = logging.getLogger("fedloom")


@reporting()
def plan(
    federation: str, training_id: str, run_id: str, training: Artifact, key_folder: str = ""
) -> None:
    if not (training_id.strip() or run_id):
        raise InputError("Give training_id, or run_id=dsl.PIPELINE_JOB_ID_PLACEHOLDER.")
    chosen = portable.checked_id(training_id.strip() or run_id)
    name = portable.parsed(federation).name
    ledger = run_id or secrets.token_hex(8)
    made = PlannedTraining(
        federation=federation,
        training_id=chosen,
        run_id=run_id,
        ledger=ledger,
        key_folder=unquote(key_folder),
    )
    Path(training.path).write_text(made.model_dump_json(), encoding="utf-8")
    training.metadata["training_id"] = chosen
    log.info("Training '%s' has the id %s. A run with this training_id resumes it.", name, chosen)


@reporting()
def announce(training: Artifact, site: str) -> None:
    Seat.take(training.path, site, None).announce()


@reporting()
def coordinate(step: str, training: Artifact, round: int = 0) -> None:
    with _coordinator(training) as seat, stepwise.trying(seat, int(round)):
        party = seat.join()
        if step == Step.OPEN:
            _tracking(party).check_login()
        perform(step, party, int(round))


@reporting()
def weigh(training: Artifact, round: int, outputs: RoundOutputs) -> float:
    from fedloom.results import weighed

    with _coordinator(training) as seat, stepwise.trying(seat, int(round)):
        party = seat.join()
        perform(Step.WEIGH, party, int(round))
        return outputs.fill(*weighed.outcome(party, int(round)), sites=party.sites)


@reporting()
def next_round(training: Artifact) -> int:
    with _coordinator(training) as seat:
        if seat.ledger.count(COORDINATOR, stepwise.PUBLISHED):
            return stepwise.DONE
        party = seat.join()
        round = stepwise.next_round(seat, party)
        _tracking(party).catch_up()
        events.tell_progress(party)
        return round


@reporting()
def publish(training: Artifact, outputs: Outputs) -> None:
    with (
        tempfile.TemporaryDirectory() as out,
        _coordinator(training) as seat,
        stepwise.trying(seat, STOP),
    ):
        party = seat.join(Path(out))
        perform(Step.PUBLISH, party)
        outputs.fill(_tracking(party).finish(), Path(out))
        seat.ledger.add(COORDINATOR, stepwise.PUBLISHED)


@reporting()
def contribute(
    step: str, training: Artifact, site: str, round: int = 0, data: Artifact | None = None
) -> None:
    seat = Seat.take(training.path, site, data.path if data else None)
    if round or step in protocol.plan(seat.federation).closing:
        stepwise.answer(seat, step, int(round))
    else:
        perform(step, seat.join())


@reporting()
def reside(
    take_part: Callable[..., Summary],
    training: Artifact,
    party: str,
    data: Artifact | None,
    outputs: Outputs,
) -> None:
    from fedloom.kubeflow import residing

    seat = Seat.take(training.path, party, data.path if data else None, resident=True)
    with tempfile.TemporaryDirectory() as out:
        outputs.fill(residing.reside(take_part, seat, Path(out)), Path(out))


@contextmanager
def _coordinator(training: Artifact) -> Iterator[Seat]:
    seat = Seat.take(training.path, COORDINATOR, None)
    with seat.failing_in_mlflow():
        yield seat


def _tracking(party: Party) -> Tracking:
    from fedloom.results.tracked import Tracking  # a site's pod has no use for MLflow

    return Tracking(party)
