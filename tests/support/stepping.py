"""Runs the real steps one at a time, so that a test can act between two of them."""

from contextlib import contextmanager
from pathlib import Path

from fedloom import protocol
from fedloom.exchange.address import Address
from fedloom.exchange.store import Store
from fedloom.names import COORDINATOR
from fedloom.results import delivery
from fedloom.runners import folder as folders
from fedloom.steps.perform import perform


class Stepper:
    def __init__(self, federation, folder):
        with folders.opened(federation.for_runner(resident=False), folder) as self.run:
            self.federation = self.run.federation
        self.parties = {name: self.run.party(name) for name in federation.members}
        self.coordinator = self.parties[COORDINATOR]
        self.root = Path(self.coordinator.box.store.address)

    def do(self, step, round=0, *, skip=()):
        names = [name for name in protocol.Step(step).parties(self.federation) if name not in skip]
        return [perform(step, self.parties[name], round) for name in names][-1]

    def phase(self, steps, round=0, *, skip=()):
        for step in steps:
            self.do(step, round, skip=skip)

    def set_up(self):
        self.phase(self.coordinator.plan.setup)
        return self

    def round(self, *, skip=()):
        """Plays the next round without the sites in `skip`. False once there is none."""
        round = self.do("next_round")
        if round != protocol.STOP:
            self.phase(self.coordinator.plan.round, round, skip=skip)
        return round != protocol.STOP

    def finish(self):
        while self.round():
            pass
        self.phase(self.coordinator.plan.closing)
        return delivery.summary_of(self.coordinator, self.coordinator.turn().round)

    def file(self, sender, step, round=0):
        return self.root / Address(sender, step, round).path

    def payloads(self, site, name):
        return sorted(self.root.glob(f"sites/{site}/payloads/*.{name}.*"))


def keep_everything(monkeypatch):
    """Payloads stay, as for a party that copies all that it is ever sent."""
    monkeypatch.setattr(Store, "delete", lambda store, path: None)


@contextmanager
def replaced(owner, name, wrapper):
    """`wrapper` is called with the original and its arguments."""
    original = getattr(owner, name)
    setattr(owner, name, lambda *args, **kwargs: wrapper(original, *args, **kwargs))
    try:
        yield
    finally:
        setattr(owner, name, original)
