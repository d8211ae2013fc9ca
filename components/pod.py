"""What runs inside a KFP task: from a component's arguments to a step, and back to its outputs."""

import logging
import multiprocessing
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import TypeAdapter, ValidationError

from fedloom import threads
from fedloom.components.outputs import Artifact, Outputs
from fedloom.config import document, loading, portable
from fedloom.config.federation import Federation
from fedloom.config.kubernetes import CA_FOLDER, SECRET_FOLDER
from fedloom.config.values import Name
from fedloom.errors import FedloomError, InputError, public_reason
from fedloom.frozen import Frozen
from fedloom.kubeflow import mounted
from fedloom.names import COORDINATOR
from fedloom.parties.party import Party, join
from fedloom.protocol import STOP, Step
from fedloom.steps import perform
from fedloom.summary import Summary

if TYPE_CHECKING:
    from fedloom.results.tracked import Tracking

log = logging.getLogger("fedloom")


class PlannedTraining(Frozen):
    """The artifact `training`, which every task reads. It holds no private key."""

    federation: str
    training_id: str
    run_id: str

    @property
    def origin(self) -> dict[str, str]:
        return {"kfp.run_id": self.run_id} if self.run_id else {}

    def parsed(self) -> Federation:
        settings = document.parse(self.federation, "The federation")
        if not isinstance(settings, dict):
            raise InputError("federation takes the text of a federation file, not its path.")
        return loading.validate(settings, "The federation")


@contextmanager
def _task() -> Iterator[None]:
    """A failure with a known cause ends the task with one message and its exit code."""
    try:
        yield
    except FedloomError as error:
        print(f"Error: {error}", file=sys.stderr, flush=True)
        raise SystemExit(error.exit_code) from None


@_task()
def plan(federation: str, training_id: str, run_id: str, training: Artifact) -> None:
    if not (training_id.strip() or run_id):
        raise InputError("Give training_id, or run_id=dsl.PIPELINE_JOB_ID_PLACEHOLDER.")
    chosen = checked_id(training_id.strip() or run_id)
    made = PlannedTraining(federation=federation, training_id=chosen, run_id=run_id)
    name = made.parsed().name
    Path(training.path).write_text(made.model_dump_json(), encoding="utf-8")
    training.metadata["training_id"] = chosen
    log.info("Training '%s' has the id %s. A run with this training_id resumes it.", name, chosen)


def checked_id(training_id: str) -> str:
    if "{{" in training_id:
        # Taken as an id, it would make every run resume the first.
        raise InputError(f"Kubeflow did not fill in {training_id}. Give training_id a value.")
    try:
        return TypeAdapter(Name).validate_python(training_id)
    except ValidationError as invalid:
        problem = invalid.errors()[0]["msg"].removeprefix("Value error, ")
        raise InputError(f"The training id is '{training_id}': {problem}.") from None


@_task()
def coordinate(step: str, training: Artifact, round: int = 0) -> None:
    with _coordinator(training) as party:
        if step == Step.OPEN:
            _tracking(party).check_login()
        perform.perform(step, party, int(round))


@_task()
def next_round(training: Artifact) -> int:
    with _coordinator(training) as party:
        round = perform.perform(Step.NEXT_ROUND, party)
        _tracking(party).catch_up()
    log.info("No round is left." if round == STOP else f"Round {round} is next.")
    return round


@_task()
def publish(training: Artifact, outputs: Outputs) -> None:
    with tempfile.TemporaryDirectory() as out:
        with _coordinator(training, Path(out)) as party:
            perform.perform(Step.PUBLISH, party)
        outputs.fill(_tracking(party).finish(), Path(out))


@_task()
def contribute(
    step: str, training: Artifact, site: str, round: int = 0, data: Artifact | None = None
) -> None:
    """A site's step. After set-up, one that hangs or dies is an absence and not a failed run."""
    made, federation = _enter(training, site, data)

    @_task()
    def work() -> None:
        perform.perform(step, join(federation, site, made.training_id), int(round))

    if not round and step != Step.EVALUATE:
        work()
    elif reason := _watch(work, federation.deadline):
        log.warning("Site '%s' is absent: %s.", site, reason)
        perform.give_up(step, join(federation, site, made.training_id), int(round), reason)


@_task()
def reside(
    take_part: Callable[..., Summary],
    training: Artifact,
    party: str,
    data: Artifact | None,
    outputs: Outputs,
) -> None:
    made, federation = _enter(training, party, data, resident=True)
    with tempfile.TemporaryDirectory() as out:
        summary = take_part(federation, party, made.training_id, Path(out), origin=made.origin)
        outputs.fill(summary, Path(out))


def _enter(
    training: Artifact, party: str, data: Artifact | None = None, *, resident: bool = False
) -> tuple[PlannedTraining, Federation]:
    mounted.use_secret(Path(SECRET_FOLDER))
    mounted.trust_cas(Path(CA_FOLDER))
    made = PlannedTraining.model_validate_json(Path(training.path).read_bytes())
    federation = made.parsed().for_runner(resident=resident)
    if data is not None:
        federation = federation.with_data({party: data.path})
    portable.check(federation, party)
    if party == COORDINATOR:
        portable.check_mlflow(portable.mlflow_address(federation, os.environ))
    threads.use(federation.threads)
    return made, federation


@contextmanager
def _coordinator(training: Artifact, out: Path | None = None) -> Iterator[Party]:
    made, federation = _enter(training, COORDINATOR)
    party = join(federation, COORDINATOR, made.training_id, out=out, origin=made.origin)
    try:
        yield party
    except Exception as error:
        if not isinstance(error, InputError):  # changed settings are no fault of the training
            _tracking(party).fail(public_reason(error))
        raise


def _tracking(party: Party) -> "Tracking":
    from fedloom.results.tracked import Tracking  # a site's pod has no use for MLflow

    return Tracking(party)


def _watch(work: Callable[[], None], deadline: float) -> str | None:
    """Runs `work` in a process that can be killed, and says why if it did not finish."""
    process = multiprocessing.get_context("fork").Process(target=work)
    process.start()
    process.join(deadline)
    if process.exitcode is None:
        process.kill()
        process.join()
        return f"it did not finish within the deadline of {deadline:g} s"
    if process.exitcode > 0:
        raise SystemExit(process.exitcode)  # it has printed why
    return f"its process died of signal {-process.exitcode}" if process.exitcode else None
