"""One party of a joint scoring: a short job over the exchange of a vertical training."""

import logging
import time
from pathlib import Path

from fedloom import protocol, threads
from fedloom.config.federation import Federation
from fedloom.errors import InputError
from fedloom.exchange.messages import Routing
from fedloom.modes.vertical.batches import Batch
from fedloom.names import COORDINATOR, segment
from fedloom.parties.party import join
from fedloom.runners.progress import Progress
from fedloom.runners.waiting import Waiter, leave_notice
from fedloom.steps.perform import module_of

log = logging.getLogger("fedloom")


def take_part(
    federation: Federation,
    name: str,
    training_id: str,
    batch: str,
    data: str | None,
    out: Path,
    *,
    quiet: bool = False,
) -> Path | None:
    """Returns the file of scores, at a site that is to receive them."""
    steps = protocol.plan(federation).scoring
    if not steps:
        raise InputError("Joint scoring is for mode: vertical. Use `fedloom predict`.")
    if not batch.strip():
        raise InputError("A joint scoring needs a name for its batch.")
    threads.use(federation.threads)
    party = join(federation.for_runner(resident=True), name, training_id)
    party.check_job()
    job = Batch(party, batch, data, out / f"scores-{segment(batch)}.csv")
    job.publication  # noqa: B018  the training must have ended
    if earlier := party.box.find(job.address(COORDINATOR, protocol.Step.SCORE), Routing):
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(earlier.at))
        log.warning("Batch '%s' was scored on %s, from the data given then.", batch, when)
    try:
        with Progress(1, quiet=quiet) as progress:
            waiter = Waiter(party, progress, batch=batch)
            for before, step in zip([None, *steps], steps, strict=False):
                if name in step.parties(federation):
                    if before:
                        waiter.for_commits(before, job.round, before.parties(federation))
                    module_of(step).run(party, job)
    except Exception as error:
        leave_notice(party, error, batch)
        raise
    return job.file if name in job.receivers else None
