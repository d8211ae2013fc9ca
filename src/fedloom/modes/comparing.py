"""Pairs the rounds that may be published with their rivals, row by row."""

import logging
from collections.abc import Callable

import numpy as np

from fedloom import limits, modes
from fedloom.data.schema import Features
from fedloom.errors import FedloomError
from fedloom.exchange.history import model_hash
from fedloom.exchange.messages import Leads, Turn
from fedloom.methods.metrics import Array, Tally
from fedloom.methods.paired import GROUP, Paired
from fedloom.models.card import GLOBAL, ModelCard
from fedloom.modes import families
from fedloom.names import COORDINATOR
from fedloom.parties import central_test
from fedloom.parties.labelled import LabelledRows, labelled, occurrences
from fedloom.parties.party import Party
from fedloom.parties.registration import registered_rows
from fedloom.protocol import Post

log = logging.getLogger("fedloom")

CONSTANTS = ("constant", "constant by mistakes")  # among the rivals' hashes


def leads(party: Party, turn: Turn, alone: Array | None) -> dict[int, Leads]:
    """On a site's held-out rows, for the last round and the best before it.

    Only `publish` can tell which of the two wins.
    """
    federation, own, start = party.federation, labelled(party), party.index.start_hash
    if federation.is_private:
        return {}
    if not own.can_score or not (
        start or turn.holder or alone is not None or party.index.target.shaped
    ):
        return {}
    mode = modes.learning(federation)
    rivals = _holder_losses(
        party, lambda _: LabelledRows(registered_rows(party).rows, own.labels, own.held)
    )
    if start:
        rivals[start] = mode.held_out_losses(party, modes.assembly(federation).start_round(party))
    # Each of an ID's holders scores it, so each counts it by its share.
    weights = 1 / occurrences(party)[own.held] if federation.uses_ids else 1.0
    found = {}
    for round in {turn.round, turn.round if turn.best is None else turn.best}:
        losses = mode.held_out_losses(party, round)
        found[round] = Leads(
            over={hash: lead(party, losses, x, weights) for hash, x in rivals.items()}
            | _over_constant(party, round),
            over_alone=None if alone is None else lead(party, losses, alone),
        )
    return found


def test_tally(party: Party, round: int) -> Tally:
    known, hash = central_test.tallies(party), model_hash(party.box, round) or ""
    if hash not in known:
        known[hash] = families.learner(party.index.family).on_test(party, round).tally()
    return known[hash]


def test_leads(party: Party, round: int) -> dict[str, Paired | None]:
    """Of that round's model over its start and the alias's holder, by their hashes."""
    index = party.index
    rivals = _holder_losses(party, lambda given: central_test.rows(party, given, index.target))
    if not (rivals or index.start_hash):
        return _over_constant(party, round)
    learner = families.learner(index.family)
    if index.start_hash:
        rivals[index.start_hash] = learner.on_test(party, 0).losses()
    losses = learner.on_test(party, round).losses()
    found = {hash: lead(party, losses, rival) for hash, rival in rivals.items()}
    return found | _over_constant(party, round)


def _over_constant(party: Party, round: int) -> dict[str, Paired | None]:
    """For targets with a shape. For one label a row, the tally shows it."""
    if party.index.target.shaped is None:
        return {}
    from fedloom.modes.families.networks import learning  # needs torch

    if party.name == COORDINATOR:
        scoring = learning.on_test(party, round)
    else:
        scoring = learning.at_site(party, round).on_held_out()
    return dict(zip(CONSTANTS, scoring.over_constant(), strict=False))


def _holder_losses(party: Party, rows: Callable[[Features], LabelledRows]) -> dict[str, Array]:
    """By its hash, if the last turn brought one. It may be of another family."""
    turn = party.turn()
    if turn.holder is None:
        return {}
    letter = party.from_coordinator(Post.TURN, turn.number, Turn)
    model = letter.attached("holder-card", ModelCard)
    part = model.parts[GLOBAL]
    try:
        vector, learner = letter.vector("holder", part.dtype), families.learner(part.family)
        return {turn.holder: learner.rival_losses(party, model, vector, rows(part.features))}
    except FedloomError as error:
        log.warning("The model cannot be compared with the alias's holder. %s", error)
        return {}


def lead(party: Party, model: Array, rival: Array, weights: Array | float = 1) -> Paired | None:
    """A loss is NaN for a row that was not scored."""
    scored = np.isfinite(rival - model)
    if scored.sum() < limits.MIN_ROWS:
        return None
    weights = np.broadcast_to(weights, len(model)) / (
        GROUP if party.federation.training.loss else 1
    )
    return Paired.of((rival - model)[scored], weights[scored])
