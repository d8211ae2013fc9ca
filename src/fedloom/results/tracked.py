"""Keeps MLflow in step with the exchange. Only the coordinator does, and training never waits."""

import logging
from pathlib import Path

from fedloom import files
from fedloom.config import job
from fedloom.errors import FedloomError, TrackingError
from fedloom.exchange.history import History
from fedloom.parties.party import Party
from fedloom.results import delivery
from fedloom.summary import Summary
from fedloom.tracking.connection import Connection
from fedloom.tracking.tracker import Tracker

log = logging.getLogger("fedloom")


class UnregisteredError(TrackingError):
    """The training is finished and its results are kept, but MLflow does not have them."""

    def __init__(self, summary: Summary, folder: Path, cause: str) -> None:
        super().__init__(
            f"The model is trained and kept, but not in MLflow. {cause} "
            "Resume the training, or run `fedloom track`, to register it."
        )
        self.summary, self.folder = summary, folder


class Tracking:
    def __init__(self, party: Party) -> None:
        federation = party.federation
        self._party = party
        self._history: History | None = None
        self._warned = False
        self._is_catalog = Connection(federation.mlflow).is_catalog
        self.tracker = Tracker(
            federation.mlflow, federation.name, keep_weights=federation.keep_models == "all"
        )

    def check_login(self) -> None:
        """A refused login raises now, before any work is done. An outage may pass, and does not."""
        try:
            self.tracker.connect()
        except TrackingError as error:
            self._warn(error)

    def catch_up(self) -> bool:
        try:
            if history := self.history():
                self.tracker.sync(history)
        except FedloomError as error:
            self._warn(error)
            return False
        return True

    def fail(self, reason: str, status: str = "FAILED") -> None:
        party = self._party
        try:
            if history := self.history():
                self.tracker.fail(history, reason, status)
            else:
                settings = job.parameters(party.federation, party.job)
                self.tracker.fail_in_setup(
                    party.box.training, party.origin, settings, status, reason
                )
        except FedloomError as error:
            log.warning("MLflow was not told of the failure. %s", error)

    def finish(self) -> Summary:
        """After `publish`: writes the summary and the report, and registers the model."""
        from fedloom.tracking import packaging, report

        history, out = self.history(), self._party.out
        if history is None or history.summary is None or out is None:
            raise FedloomError("The training has no published model yet.")
        summary = history.summary
        delivery.save_summary(summary, out)
        with files.saving_results(out):
            if (out / "model").is_dir():
                packaging.package(out / "model", input_schema=self._is_catalog)
        try:
            tracked = self.tracker.publish(history, out)
        except FedloomError as error:
            with files.saving_results(out):
                files.write_text(out / report.REPORT, report.render(history))
            raise UnregisteredError(summary, out, str(error)) from error
        summary = summary.model_copy(update={"mlflow": tracked})
        delivery.save_summary(summary, out)
        return summary

    def history(self) -> History | None:
        if self._history is None:
            self._history = History.read(self._party.box)
        else:
            self._history.refresh()
        return self._history

    def _warn(self, error: FedloomError) -> None:
        if not self._warned:
            log.warning("%s Training goes on, and MLflow is brought up to date later.", error)
        self._warned = True
