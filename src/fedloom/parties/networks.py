"""Builds a party's network, from its own code only."""

from collections.abc import Callable
from typing import Any

from fedloom.config import hooks
from fedloom.config.learning import Model
from fedloom.data.schema import Features, Target
from fedloom.errors import InputError, UnfitError
from fedloom.exchange.address import Address
from fedloom.exchange.history import model_letter
from fedloom.exchange.messages import Layout
from fedloom.methods.metrics import Array, Tally
from fedloom.models.torch import building, probing, scoring
from fedloom.models.torch.examples import Examples
from fedloom.models.torch.network import Network
from fedloom.models.torch.shaped import scoring as shaped_scoring
from fedloom.models.torch.shaped.network import ShapedNetwork, for_target
from fedloom.names import COORDINATOR, party_title
from fedloom.parties.local import local
from fedloom.parties.party import Party, Role, remembered
from fedloom.protocol import LOCAL, Step
from fedloom.seeds import derive


def hook(party: Role, name: str) -> Callable[..., Any] | None:
    """The function that the `training` block gives as `name`."""
    reference = getattr(party.federation.training, name)
    return None if reference is None else hooks.resolve(reference, party.federation.folder)


def build(
    party: Role,
    spec: Model,
    features: Features,
    target: Target,
    seed: int,
    like: Layout | None = None,
) -> Network:
    federation = party.federation
    module = building.build(spec, features, target, seed=seed, folder=federation.folder)
    return for_target(
        module,
        target,
        precision=federation.precision,
        device=federation.device,
        own_loss=hook(party, "loss"),
        like=like,
        local=federation.training.local or (),
    )


def untrained(party: Party) -> Network:
    federation = party.federation
    network = build(
        party, federation.model, party.features, party.index.target, federation.seed, party.layout
    )
    network.require_layout(party.layout, "the coordinator's")
    return network


_kept = remembered(untrained)


def global_shell(party: Party) -> Network:
    """A network to load global weights into."""
    if party.federation.model.type == "custom" or party.federation.training.fit:
        return untrained(party)  # anew: users' code may keep state that no weight shows
    return _kept(party)


def global_model(party: Party, round: int) -> Network:
    network = global_shell(party)
    layout = network.layout
    vector = model_letter(party.box, round).vector("model", layout.dtype, layout.length)
    if network.local and (trained := _last_counted(party, round)):
        own = party.box.payloads(Address(party.name, Step.TRAIN, trained))
        vector[network.stays] = own.vector(LOCAL, layout.dtype, int(network.stays.sum()))
    network.load(vector)
    if (
        round == 0
        and party.name != COORDINATOR
        and not probing.can_make_up(network, party.features)
    ):
        try:
            probing.with_rows(network, local(party).training, hook(party, "metrics"))
        except InputError as error:
            raise UnfitError(f"{party_title(party.name)}: {error.public}", error.private) from error
    return network


def _last_counted(party: Party, round: int) -> int | None:
    """The round whose local layers go with the model of `round`: the latest, or the best."""
    turn = party.turn()
    standing = turn.standing if round == turn.rounds_done else turn.standing_at_best
    return standing.get(party.name) if round else None


def vertical_part(
    party: Party, site: str, spec: Model, features: Features, target: Target
) -> Network:
    network = build(party, spec, features, target, derive(party.federation.seed, site))
    building.zero_last_layer(network.module)
    return network


def tally(party: Role, network: Network, examples: Examples, weights: Any = None) -> Tally:
    own_metrics, spread = hook(party, "metrics"), party.name == COORDINATOR
    if isinstance(network, ShapedNetwork):
        return shaped_scoring.tally(network, examples, own_metrics)
    return scoring.tally(network, examples, weights=weights, own_metrics=own_metrics, spread=spread)


def losses(network: Network, examples: Examples, scale: float = 1.0, shift: float = 0.0) -> Array:
    if isinstance(network, ShapedNetwork):
        return shaped_scoring.losses(network, examples)
    return scoring.losses(network, examples, scale, shift)
