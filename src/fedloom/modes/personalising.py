"""A site's own copy of the model: with its local layers, and tuned where that is clearly better."""

from typing import Any

from numpy.typing import NDArray

from fedloom.exchange.address import Address
from fedloom.exchange.draft import Draft
from fedloom.exchange.messages import Personal, Turn
from fedloom.modes import comparing, families
from fedloom.parties.labelled import labelled
from fedloom.parties.party import Party
from fedloom.parties.pieces import Piece
from fedloom.protocol import Step

_CHOICE = 2  # the best of the tuned copies is picked on the same rows, so it must prove more


def tune(party: Party, turn: Turn, draft: Draft) -> dict[int, Personal]:
    """For both rounds that may be published. The copies are sealed to the site alone."""
    if party.federation.fold or not (party.federation.personalise and labelled(party).can_score):
        return {}
    learner, found = families.learner(party.index.family), {}
    for round in sorted({turn.round, turn.round if turn.best is None else turn.best}):
        shared, best = learner.at_site(party, round).on_held_out().losses(), None
        for scoring, vector in learner.tuned(party, round):
            tally = scoring.tally()
            if best is None or tally.loss < best[0].loss:
                best = tally, scoring.losses(), vector
        if best is None:
            continue
        lead = comparing.lead(party, best[1], shared)
        if kept := lead is not None and lead.sign(_CHOICE) > 0:
            draft.attach_vector(f"personal-{round}", [party.name], best[2])
        found[round] = Personal(kept=kept, figures=party.index.target.figures(best[0]))
    return found


def piece(party: Party, last: int, best: int) -> Piece:
    """Of the published round `best`, after the stop at round `last`."""
    vector: NDArray[Any] = families.learner(party.index.family).own_vector(party, best)
    address = Address(party.name, Step.EVALUATE, last)
    if party.box.has(address) and (sealed := party.box.payloads(address)).has(f"personal-{best}"):
        vector = sealed.vector(f"personal-{best}", vector.dtype)
    return Piece(None, party.federation.model, party.features, vector)
