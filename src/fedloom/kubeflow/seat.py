"""One party's place in one KFP run: what a task knows once it has read `training`."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from fedloom import threads
from fedloom.config import portable
from fedloom.config.federation import Federation
from fedloom.errors import FedloomError, public_reason
from fedloom.exchange import keyring
from fedloom.exchange.store import Store
from fedloom.frozen import Frozen
from fedloom.kubeflow import fingerprints, mounted
from fedloom.kubeflow.ledger import Ledger
from fedloom.names import COORDINATOR
from fedloom.parties.party import Party, exchange_address, join

log = logging.getLogger("fedloom")


class PlannedTraining(Frozen):
    """The artifact `training`, which every task reads. It holds no private key."""

    federation: str
    training_id: str
    run_id: str  # empty in a pipeline that gives `plan` none
    ledger: str  # names this run's notes in the exchange
    key_folder: str = ""  # where the keys were made, which only a task on that machine has


@dataclass
class Seat:
    name: str
    federation: Federation
    planned: PlannedTraining

    @classmethod
    def take(cls, training: str, name: str, data: str | None, *, resident: bool = False) -> Self:
        mounted.use_all()
        planned = PlannedTraining.model_validate_json(Path(training).read_bytes())
        if planned.key_folder and os.access(
            keyring.key_file(name, Path(planned.key_folder)), os.R_OK
        ):
            os.environ["FEDLOOM_KEY_DIR"] = planned.key_folder
        federation = portable.parsed(planned.federation).for_runner(resident=resident)
        if data is not None:
            federation = federation.with_data({name: data})
        portable.check(federation, name)
        if name == COORDINATOR:
            portable.check_mlflow(portable.mlflow_address(federation, os.environ))
        threads.use(federation.threads)
        return cls(name, federation, planned)

    @cached_property
    def ledger(self) -> Ledger:
        """A process that is yet to fork must not use it: a bucket's client has threads."""
        address = exchange_address(self.federation, self.planned.training_id)
        return Ledger(Store(address), self.planned.ledger)

    @property
    def origin(self) -> dict[str, str]:
        return {"kfp.run_id": self.planned.run_id} if self.planned.run_id else {}

    def announce(self) -> None:
        fingerprints.announce(self.federation, self.name, self.ledger.store)

    def keyed(
        self, wait: float = 0, check: Callable[[list[str]], None] = lambda _: None
    ) -> Federation:
        self.announce()
        return fingerprints.restored(self.federation, self.ledger.store, wait, check)

    def join(self, out: Path | None = None) -> Party:
        return join(self.keyed(), self.name, self.planned.training_id, out=out, origin=self.origin)

    @contextmanager
    def failing_in_mlflow(self) -> Iterator[None]:
        """A site has no login there, and `fedloom follow` reports for it."""
        try:
            yield
        except Exception as error:
            if self.name == COORDINATOR:
                self._mark_failed(public_reason(error))
            raise

    def _mark_failed(self, reason: str) -> None:
        from fedloom.tracking.tracker import Tracker

        tracker = Tracker(self.federation.mlflow, self.federation.name)
        try:
            tracker.end(self.planned.training_id, self.origin, "FAILED", reason)
        except FedloomError as error:
            log.warning("MLflow was not told of the failure. %s", error)
