"""Global models' losses row by row, so that two models can be paired on the same rows."""

import logging
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray

from fedloom import limits
from fedloom.config.learning import Model
from fedloom.data.schema import Features
from fedloom.errors import FedloomError
from fedloom.exchange.messages import Turn
from fedloom.methods.paired import Paired
from fedloom.models.card import GLOBAL, ModelCard
from fedloom.models.torch import scoring
from fedloom.models.torch.examples import Examples
from fedloom.models.torch.network import Network
from fedloom.parties import networks
from fedloom.parties.party import Party
from fedloom.protocol import Post

log = logging.getLogger("fedloom")
Losses = NDArray[np.float64]  # NaN for a row that was not scored

_GROUP = 8  # a user's loss gives only a mean, so it is taken over this many rows at a time


@torch.no_grad()
def of(network: Network, examples: Examples, scale: float = 1.0, shift: float = 0.0) -> Losses:
    raw, rows = scoring.raw_outputs(network, examples) * scale + shift, torch.arange(len(examples))
    if network.own_loss is None:
        losses = network.losses(network.as_scores(raw), examples.targets(rows))
        return losses.double().cpu().numpy()
    groups = -(-len(examples) // _GROUP)
    means = [scoring.own_loss(network, examples, raw, rows[k::groups]) for k in range(groups)]
    return np.resize(means, len(examples))


def of_holder(party: Party, encode: Callable[[Features], Examples]) -> dict[str, Losses]:
    """By its hash, if the last turn brought one. `encode` gives the rows as it takes them."""
    turn, ours = party.turn(), party.index.target
    if turn.holder is None:
        return {}
    letter = party.from_coordinator(Post.TURN, turn.number, Turn)
    model = letter.attached("holder-card", ModelCard)
    part, theirs, spec = model.parts[GLOBAL], model.target, party.federation.model
    if part.type != "custom":
        spec = Model(type=part.type, hidden=part.hidden)
    try:
        network = networks.build(
            party, spec, part.features, theirs, party.federation.seed, part.layout
        )
        network.require_layout(part.layout, "the alias's holder")
        network.load(letter.vector("holder", part.layout.dtype, part.layout.length))
        scale, shift = theirs.deviation / ours.deviation, (theirs.mean - ours.mean) / ours.deviation
        return {turn.holder: of(network, encode(part.features), scale, shift)}
    except FedloomError as error:
        log.warning("The model cannot be compared with the alias's holder. %s", error)
        return {}


def lead(party: Party, model: Losses, rival: Losses, weights: Losses | float = 1) -> Paired | None:
    scored = np.isfinite(rival - model)
    if scored.sum() < limits.MIN_ROWS:
        return None
    weights = np.broadcast_to(weights, len(model)) / (
        _GROUP if party.federation.training.loss else 1
    )
    return Paired.of((rival - model)[scored], weights[scored])
