"""The coordinator takes a step of the solver, or applies the sites' mean as for any network."""

from fedloom.errors import FedloomError
from fedloom.exchange.draft import Draft
from fedloom.exchange.history import model_letter
from fedloom.exchange.messages import Global, Turn
from fedloom.methods import whitened
from fedloom.models import additive, card
from fedloom.modes.families.networks import aggregating
from fedloom.modes.families.networks.aggregating import vector as vector
from fedloom.modes.private import agreeing, shares, spending
from fedloom.parties.party import Party, remembered
from fedloom.privacy.budget import Purpose


@remembered
def solver(party: Party) -> whitened.Whitened | None:
    """None where sites train by DP-SGD."""
    if agreeing.is_sampled(party.federation, party.features):
        return None
    scales = additive.unit_scales(party.features)
    method = whitened.Whitened(scales, party.classes, party.federation.rounds)
    return method if len(scales) <= whitened.MAX_INPUTS else None


def state(party: Party, method: whitened.Whitened, round: int) -> whitened.State:
    """After `round`."""
    if not round:
        return method.first_state(vector(party, 0))
    return model_letter(party.box, round).arrays("state")


def update_length(party: Party, round: int) -> int:
    return method.length(round) if (method := solver(party)) else party.layout.length


def step_rate(party: Party) -> None:
    return None


def aggregate(party: Party, turn: Turn, draft: Draft) -> Global:
    if (method := solver(party)) is None:
        return aggregating.aggregate(party, turn, draft)
    from fedloom.modes.private import summing  # which asks this module for the solver

    total, call = summing.total(party, turn)
    holdings, members = party.index.holdings, party.federation.members
    rows = max(
        sum(factor * holdings[site].training_rows for site, factor in call.factors.items()), 1
    )
    noise = spending.budget(party).noise(Purpose.UPDATES) * shares.excess(party, call.factors)
    after = method.step(state(party, method, turn.round - 1), total, noise, rows, turn.round)
    model = method.model(after).astype(party.layout.dtype)
    if not abs(model).max() < float("inf"):
        raise FedloomError(f"Round {turn.round} would give a model with NaN or infinity.")
    draft.attach_vector("model", members, model)
    draft.attach_arrays("state", members, after)
    if party.federation.test is None:
        return Global(hash=card.vector_hash(model))
    from fedloom.modes.families.networks import learning  # these need torch
    from fedloom.parties import networks

    network = networks.global_shell(party)
    network.load(model)
    return learning.tested(
        party, card.vector_hash(model), network, party.features, party.index.target
    )
