"""One party of a joint scoring: a short job over the exchange of a vertical training."""

from pathlib import Path

from fedloom import threads
from fedloom.config.federation import Federation
from fedloom.errors import InputError
from fedloom.names import COORDINATOR, segment
from fedloom.parties.party import join
from fedloom.runners.progress import Progress
from fedloom.runners.waiting import Waiter, leave_notice
from fedloom.steps import score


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
    if federation.mode != "vertical":
        raise InputError("Joint scoring is for mode: vertical. Use `fedloom predict`.")
    threads.use(federation.threads)
    party = join(federation.for_runner(resident=True), name, training_id)
    party.check_job()
    job = score.Batch.of(party, batch)
    try:
        with Progress(1, quiet=quiet) as progress:
            waiter = Waiter(party, progress)
            if name == COORDINATOR:
                waiter.for_commits("offer", job.round, party.sites, batch)
                score.route(party, job)
                return None
            from fedloom.steps import offer  # needs torch and pandas

            offered = offer.offer(party, job, data)
            waiter.for_commits("score", job.round, [COORDINATOR], batch)
            return offer.collect(party, job, offered, out / f"scores-{segment(batch)}.csv")
    except Exception as error:
        leave_notice(party, error)
        raise
