"""All parties on one machine: sites in parallel on worker processes, a folder as the exchange."""

import os
from contextlib import closing
from pathlib import Path

from fedloom import files, protocol
from fedloom.concurrency import cores
from fedloom.config import hooks
from fedloom.config import job as jobs
from fedloom.config.federation import Federation
from fedloom.data import sources
from fedloom.errors import ChangedError, InputError
from fedloom.models import card
from fedloom.names import COORDINATOR
from fedloom.parties import reading
from fedloom.parties.marker import party_of
from fedloom.parties.party import Party
from fedloom.runners import fork_server, pool
from fedloom.runners.background import BackgroundTracking
from fedloom.runners.folder import opened, rounds_done
from fedloom.runners.progress import Progress
from fedloom.summary import Summary


def train(
    federation: Federation, out: Path | None, *, workers: int | None = None, quiet: bool = False
) -> tuple[Summary, Path]:
    """Trains, or resumes what is in `out`. Returns the summary and the run folder."""
    if workers is not None and workers < 1:
        raise InputError(f"workers is {workers}: expected at least 1.")
    federation = federation.for_runner(resident=False)
    fork_server.warm_up(federation)
    out = out or default_folder(federation)
    if (done := rounds_done(out)) > federation.rounds:
        raise InputError(
            f"{out} holds {done} rounds already, more than rounds: {federation.rounds}. "
            "Choose another folder."
        )
    if _other_start(federation, out):
        raise ChangedError(
            f"The training in {out} began with another model than start_from names now. "
            "Choose another folder."
        )
    count = min(workers or _default_workers(federation), len(federation.sites))
    with (
        opened(federation, out) as run,
        BackgroundTracking(run.party(COORDINATOR)) as tracking,
        Progress(federation.rounds, quiet=quiet) as progress,
    ):
        for training in run.trainings():
            with closing(pool.Pool(training, count, _loads(federation))) as processes:
                _walk(training.party(COORDINATOR), processes, tracking, progress)
        run.save_own_copies()
        progress.say("logging the trial" if federation.mlflow.trial else "registering the model")
        return tracking.finish(), out


def _walk(
    watcher: Party, processes: pool.Pool, tracking: BackgroundTracking, progress: Progress
) -> None:
    def take(step: protocol.Step, round: int) -> int:
        answer = processes.take(step, round)
        if step is protocol.Step.NEXT_ROUND:
            tracking.nudge()
            progress.turn(watcher)
        return answer

    watcher.plan.walk(take)


def default_folder(federation: Federation) -> Path:
    """Named after all that shapes the model, so that only the same training is resumed."""
    settings = jobs.job(federation)
    for name in federation.sites:
        request = reading.request(federation, name)
        content = sources.fingerprint(reading.site_source(federation, name), request)
        spec = federation.model_of(name)
        code = None if spec.factory is None else hooks.identity(spec.factory, federation.folder)
        reads = (request.ignore, request.columns, request.format.model_dump(exclude_defaults=True))
        settings[f"site {name}"] = repr((content, *reads, spec.type, spec.hidden, code))
    if federation.test is not None:
        source = reading.source(federation, federation.test, None)
        settings["test set"] = sources.fingerprint(source, reading.request(federation, None))
    if federation.start_from:
        settings["start_from"] = federation.start_from
    if federation.is_private:
        del settings[jobs.PLANNED_ROUNDS]  # more rounds are refused, not spent on anew
        # The name is published. As a plain hash of the data, it could confirm a guess at a row.
        salt = Path("runs", federation.name, ".salt")
        files.create(salt, os.urandom(16), 0o600)
        settings["salt"] = salt.read_bytes().hex()
    folder = Path("runs", federation.name, jobs.fingerprint(settings))
    if other := _other_start(federation, folder):
        folder = folder.with_name(f"{folder.name}-from-{other[:8]}")
    if rounds_done(folder) > federation.rounds:
        return folder.with_name(f"{folder.name}-{federation.rounds}-rounds")
    return folder


def _other_start(federation: Federation, folder: Path) -> str | None:
    """The hash of the model in a `start_from` folder, if this training began with another.

    An address in the registry is part of the job. A path is not, and what it holds can change.
    """
    address = federation.start_from
    if not address or address.startswith("models:/") or not rounds_done(folder):
        return None
    try:
        place = card.find_model(Path(federation.locate(address)), or_older=True)
    except InputError:  # round 0 is in the exchange, so a resume needs it no longer
        return None
    hash, began = card.read_card(place).hash, party_of(folder).index.start_from or ""
    is_own = place.resolve().is_relative_to(folder.resolve())
    return None if is_own or hash[:12] in began else hash


def _default_workers(federation: Federation) -> int:
    if federation.device != "cpu" and federation.model.factory and Path("/dev/nvidiactl").exists():
        return 1  # each worker would keep a copy of the model on the one GPU
    return max(1, cores() // federation.threads)


def _loads(federation: Federation) -> dict[str, float]:
    """A guess at each site's work, before any has been read."""

    def load(data: object) -> float:
        if isinstance(data, str) and (file := Path(federation.locate(data))).is_file():
            return file.stat().st_size
        return 8.0 * getattr(data, "size", 1)

    return {name: load(site.data) for name, site in federation.sites.items()}
