"""What a site does for the global model: it trains it, or measures the terms of Newton's method."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedloom.exchange.address import Address
from fedloom.exchange.draft import Draft
from fedloom.exchange.messages import Global, Turn, Upload
from fedloom.methods import drift
from fedloom.methods.newton import Newton
from fedloom.models.torch import probing, training
from fedloom.models.torch.examples import Examples
from fedloom.models.torch.network import Network
from fedloom.modes.families import CARRIED
from fedloom.modes.families.networks import solving
from fedloom.parties import networks
from fedloom.parties.party import Party, Role
from fedloom.protocol import LOCAL, Step
from fedloom.seeds import derive

_TUNING_ROUNDS = 5


def update(
    party: Party, network: Network, examples: Examples, turn: Turn, draft: Draft
) -> NDArray[Any]:
    """All that the site sends for the model. Only its weighted mean over the sites is needed."""
    start, trained = network.vector(), party.layout.trained
    if newton := solving.method(party):
        directions = solving.directions(party, newton, turn.round - 1)
        return _terms(party, newton, examples, start, directions, turn.round)
    own_drift = _drift(party, start[:trained], turn)
    fit(party, network, examples, turn.round, own_drift)
    end = network.vector()
    if party.federation.recipe.correct_drift:
        kept = np.zeros(trained, end.dtype) if own_drift is None else own_drift
        draft.attach_vector(CARRIED, [party.name], np.stack([kept, end[:trained]]))
    if network.local:
        draft.attach_vector(LOCAL, [party.name], end[network.stays])
        end[network.stays] = start[network.stays]
    end -= start
    return end


def alone(party: Party, examples: Examples, rounds: int) -> Iterator[Network]:
    """The model after each round, were this the only site."""
    network, newton = networks.untrained(party), solving.method(party)
    directions = np.zeros(0) if newton is None else solving.directions(party, newton, 0)
    for round in range(1, rounds + 1):
        if newton is None:
            fit(party, network, examples, round)
        else:
            model = network.vector()
            terms = _terms(party, newton, examples, model, directions, round)
            change, directions = newton.step(terms, len(examples), model, directions, round)
            network.load(model + change)
        yield network


def tuned(party: Party, network: Network, examples: Examples) -> Iterator[NDArray[Any]]:
    """The network after ever more training on these rows, and each time half the way there."""
    shared = network.vector()
    for round in range(1, _TUNING_ROUNDS + 1):
        fit(party, network, examples, round)
        own = network.vector()
        for vector in ((shared + own) / 2, own):
            network.load(vector)
            yield network.vector()


def _terms(
    party: Party,
    newton: Newton,
    examples: Examples,
    model: NDArray[Any],
    directions: NDArray[Any],
    round: int,
) -> NDArray[Any]:
    seed = derive(party.federation.seed, party.name, round)
    return newton.terms(
        examples.in_order(newton.batch_rows), len(examples), model, directions, seed
    )


def fit(
    party: Role,
    network: Network,
    examples: Examples,
    round: int,
    own_drift: NDArray[Any] | None = None,
) -> None:
    federation = party.federation
    seed = derive(federation.seed, party.name, round)
    own_loop, recipe, folder = networks.hook(party, "fit"), federation.recipe, federation.folder
    with probing.keeping_only_what_travels(network, examples):
        if own_loop:
            training.fit_by(own_loop, network, examples, round=round, seed=seed, site=party.name)
        else:
            training.fit(
                network, examples, recipe, round=round, seed=seed, folder=folder, drift=own_drift
            )


def _drift(party: Party, joint: NDArray[Any], turn: Turn) -> NDArray[Any] | None:
    recipe, last = party.federation.recipe, turn.round - 1
    if not recipe.correct_drift or turn.standing.get(party.name) != last:
        return None
    upload = party.box.read(Address(party.name, Step.TRAIN, last), Upload)
    if not upload.has(CARRIED):
        return None
    before, own = upload.vector(CARRIED, joint.dtype, 2 * len(joint)).reshape(2, -1)
    most_rows = max(holding.training_rows for holding in party.index.holdings.values())
    reach = recipe.schedule(most_rows, last).reach(recipe.sgd_rate, recipe.momentum or 0)
    kept = party.from_coordinator(Step.AGGREGATE, last, Global).vector("drift-kept", np.uint8, 1)
    found = drift.gained(own, joint, reach)
    if kept[0]:
        found += before
    return found
