"""A vertical site's work in a round, by its role."""

import importlib
from types import ModuleType
from typing import Any

import numpy as np

from fedloom.exchange.draft import Draft
from fedloom.exchange.messages import Scored, Turn, Upload
from fedloom.methods import targets
from fedloom.methods.asking import ASKS
from fedloom.methods.metrics import Array, Tally
from fedloom.modes.vertical import joined
from fedloom.parties import roles
from fedloom.parties.labelled import labelled
from fedloom.parties.party import Party
from fedloom.protocol import Step


def train(party: Party, turn: Turn, draft: Draft) -> Upload:
    if not party.has_done(Step.TRAIN):  # also if the coordinator has closed round 0 without it
        roles.require_as_indexed(party)
    upload: Upload = _role(party).train(party, turn, draft)
    return upload


def evaluate(party: Party, turn: Turn) -> Scored:
    scored: Scored = _role(party).evaluate(party, turn)
    return scored


def held_out_losses(party: Party, round: int) -> Array:
    joint = joined.after(party, round, None)
    return joined.held_out_losses(party, joint.scores, joint.scored)


def held_out_scores(party: Party, round: int) -> tuple[Array, Array]:
    held = labelled(party).held
    joint, labels = joined.after(party, round, None), joined.consensus(party)
    truth = targets.hard_labels(labels.targets[held], party.classes)
    return joint.scores[held], np.where((labels.known & joint.scored)[held], truth, np.nan)


def alone(party: Party, rounds: int) -> tuple[Tally, Array] | None:
    """The site's own columns, with no help from the others."""
    found: tuple[Tally, Any] | None = _role(party).alone(party, rounds)
    return found


def needed_payloads(site: str, turn: Turn) -> set[tuple[int, str]]:
    """The last upload stands in while the site is away. The best one's model is published."""
    last, best = turn.standing.get(site, 0), turn.standing_at_best.get(site, 0)
    needed = {(last, name) for name in ("gradients", "sent", "state", "model")}
    of_set_up = ["columns", "model", "pairing"] + ["basis", "encrypted"] * (turn.rounds_done < ASKS)
    kept = {(round, name) for round, name in needed | {(best, "model")} if round}
    return kept | {(0, name) for name in of_set_up}


def _role(party: Party) -> ModuleType:
    """Only a site that trains a network needs torch."""
    name = "partnering" if party.name in party.index.partners else "training"
    name = "leading" if party.name == party.index.lead else name
    return importlib.import_module(f"{__package__}.{name}")
