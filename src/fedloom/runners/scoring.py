"""One party of a joint scoring, over the exchange of a vertical training."""

import logging
import os
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from fedloom import protocol, threads
from fedloom.config.federation import Federation
from fedloom.data import predictions
from fedloom.errors import InputError, VerificationError
from fedloom.exchange.messages import Collected, Reply
from fedloom.models.joint.table import JointScore
from fedloom.modes.vertical.batches import SERVED, Batch, Desk
from fedloom.names import COORDINATOR, listed, party_title, payload_for, segment, slug
from fedloom.parties.party import join
from fedloom.protocol import Step
from fedloom.runners.progress import Progress
from fedloom.runners.waiting import Waiter, leave_notice
from fedloom.steps import collect, offer, query, score
from fedloom.storage import is_url

log = logging.getLogger("fedloom")
_LONGEST_NAME = 200


class Scorer:
    """Keeps its model and the other sites' tables in memory from batch to batch."""

    def __init__(
        self, federation: Federation, name: str, training_id: str, *, quiet: bool = True
    ) -> None:
        if not protocol.plan(federation).scoring:
            raise InputError("Joint scoring is for mode: vertical. Use `fedloom predict`.")
        self.party = join(federation.for_runner(resident=True), name, training_id).adopting_job()
        self.party.check_job()
        self.desk, self._quiet = Desk(self.party), quiet
        self.desk.publication  # noqa: B018  the training must have ended

    def score(self, data: Any, batch: str | None = None, *, alone: bool = False) -> pd.DataFrame:
        """One row for each of `data`, a DataFrame or a path. `alone` asks no other site."""
        if self.party.name not in self.desk.receivers:
            raise InputError(f"Joint scores go to {listed(self.desk.receivers)} alone.")
        name = f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(4)}"
        table = self.take_part(name if batch is None else batch, data, alone=alone)
        return pd.DataFrame() if table is None else table

    def take_part(self, name: str, data: Any, *, alone: bool = False) -> pd.DataFrame | None:
        """In one batch. Returns the scores, at a site that is to receive them."""
        desk, party = self.desk, self.party
        if not name.strip() or len(name) > _LONGEST_NAME:
            raise InputError(f"A batch needs a name, of up to {_LONGEST_NAME} characters.")
        if alone and party.name != party.index.lead:
            raise InputError(
                f"{party_title(party.name)} cannot score alone. Only the label holder of a "
                "training with hidden labels has a model for that."
            )
        with self._waiter(name) as waiter:
            if party.name == COORDINATOR:
                self._watch(waiter, name)
                return None
            data = os.fspath(data) if isinstance(data, os.PathLike) else data
            batch = Batch(desk, name, data, f"of-{slug(name)}")

            def answer(asker: str) -> bool:
                return asker not in desk.askers or score.run(desk, batch.table, asker, name)

            joint = self._offer_and_collect(waiter, batch, answer, alone)
            due = [] if alone else [site for site in desk.askers if not self._serves(site, name)]
            waiter.require(party.federation.wait, "step query", due, answer)
            if joint is None or party.name not in desk.receivers:
                return None
            table = joint.explained(party.name, desk.sources(party.name))
            if batch.rows.written_ids is not None:
                ids = batch.rows.written_ids.tolist()
                table.insert(0, party.federation.id or "id", ids, allow_duplicates=True)
            return table

    def serve(
        self, data: Any, ready: Callable[[int], None], stop: threading.Event | None = None
    ) -> None:
        """Answers every batch from the scores of `data`. `ready` is told how many IDs that has."""
        desk, box, stop = self.desk, self.party.box, stop or threading.Event()
        if not desk.askers:
            raise InputError(f"No site asks '{box.owner}' for scores. Use --score.")
        name = SERVED + secrets.token_hex(8)
        batch, refused = Batch(desk, name, data, name), set()
        batch.rows  # noqa: B018  bad data must not cost the table that is there
        box.sweep(lambda old: old.step == Step.OFFER or old.step.startswith(f"{Step.SCORE}-"))
        if box.owner == self.party.index.lead:
            with self._waiter(name) as waiter:
                self._offer_and_collect(waiter, batch, lambda asker: True, False)
        else:
            offer.run(batch, batch.own_scores)
        ready(len(batch.rows))
        while not stop.wait(0.25 if is_url(box.store.address) else 0.01):
            for asker in desk.askers:
                for waiting in box.store.names(desk.bells(asker)):
                    try:
                        if (asker, waiting) not in refused:
                            score.run(desk, name, asker, waiting)
                    except VerificationError as error:  # one bad batch does not end the others
                        log.warning("Batch '%s' is not answered. %s", waiting, error)
                        refused.add((asker, waiting))

    def _offer_and_collect(
        self, waiter: Waiter, batch: Batch, answer: Callable[[str], bool], alone: bool
    ) -> JointScore | None:
        """The lead's scores depend on the others', so its table comes last."""
        desk, party, box = self.desk, self.party, self.party.box
        is_lead, sources = party.name == party.index.lead, batch.sources
        if desk.askers and not is_lead:
            offer.run(batch, batch.own_scores)
        if not (sources or party.name in desk.receivers):
            return None
        earlier = box.find(desk.address(party.name, Step.COLLECT, batch.name), Collected)
        if earlier:
            when = time.strftime("%Y-%m-%d %H:%M", time.localtime(earlier.at))
            log.warning("Batch '%s' was scored on %s, from the data given then.", batch.name, when)
        query.run(batch, [] if alone else sources)

        def arrived(site: str) -> bool:
            for asker in desk.askers:  # or two sites that ask each other would both wait
                answer(asker)
            reply = self._reply(site, batch.name)
            return reply is not None and box.has(desk.address(site, Step.OFFER, reply.table))

        awaited, wait = [] if alone or earlier else sources, party.federation.wait
        if is_lead and (away := waiter.missing_after(wait, "step score", awaited, arrived)):
            log.warning(
                "No answer from %s in %g s: every score lacks that part.", listed(away), wait
            )
            awaited = [site for site in awaited if site not in away]
        waiter.require(wait, "step score", awaited, arrived)
        joint = collect.run(batch, awaited)
        if desk.askers and is_lead and not alone:
            offer.run(batch, lambda: joint.scores[party.name].scores)
        return joint

    def _reply(self, site: str, batch: str) -> Reply | None:
        step = payload_for(self.party.name, Step.SCORE)
        letter = self.party.box.find(self.desk.address(site, step, batch), Reply)
        return letter.message if letter else None

    def _serves(self, site: str, batch: str) -> bool:
        """Then it has no IDs of its own in this batch."""
        reply = self._reply(site, batch)
        return reply is not None and reply.table.startswith(SERVED)

    def _watch(self, waiter: Waiter, batch: str) -> None:
        """No site waits for the coordinator."""
        desk = self.desk
        waiter.for_commits(Step.COLLECT, desk.round, desk.receivers)
        for site in desk.receivers:
            told = self.party.box.read(desk.address(site, Step.COLLECT, batch), Collected).message
            if told.unmatched:
                raise collect.no_match(batch, site, self.party.federation.id)

    @contextmanager
    def _waiter(self, batch: str) -> Iterator[Waiter]:
        try:
            with Progress(1, quiet=self._quiet) as progress:
                yield Waiter(self.party, progress, batch=slug(batch))
        except Exception as error:
            leave_notice(self.party, error, slug(batch))
            raise


def take_part(
    federation: Federation,
    name: str,
    training_id: str,
    batch: str,
    data: str | None,
    out: Path,
    *,
    quiet: bool = False,
    alone: bool = False,
) -> Path | None:
    """Returns the file of scores, at a site that is to receive them."""
    threads.use(federation.threads)
    table = Scorer(federation, name, training_id, quiet=quiet).take_part(batch, data, alone=alone)
    if table is None:
        return None
    predictions.write_csv(table, file := out / f"scores-{segment(batch)}.csv")
    return file
