"""One party of a joint scoring: a short job over the exchange of a vertical training."""

from pathlib import Path

from fedloom import threads
from fedloom.components import joint_scoring
from fedloom.components.party import join
from fedloom.config.federation import Federation
from fedloom.errors import InputError
from fedloom.names import COORDINATOR, segment
from fedloom.runners.progress import Progress
from fedloom.runners.waiting import Waiter, leave_notice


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
    job = joint_scoring.Batch.of(party, batch)
    try:
        with Progress(1, quiet=quiet) as progress:
            waiter = Waiter(party, progress)
            if name == COORDINATOR:
                waiter.for_commits("offer", job.round, party.sites, batch)
                joint_scoring.route(party, job)
                return None
            from fedloom.components import joint_offer  # needs torch and pandas

            offered = joint_offer.offer(party, job, data)
            waiter.for_commits("score", job.round, [COORDINATOR], batch)
            return joint_offer.collect(party, job, offered, out / f"scores-{segment(batch)}.csv")
    except Exception as error:
        leave_notice(party, error)
        raise
