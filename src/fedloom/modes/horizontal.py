"""A site improves the global model on its rows, and uploads the change."""

from typing import Any

from numpy.typing import NDArray

from fedloom.config import hooks
from fedloom.exchange.draft import Draft
from fedloom.exchange.messages import Global, Scored, Turn, Upload
from fedloom.methods.metrics import Tally
from fedloom.models.torch import building, evidence, training
from fedloom.models.torch.examples import AsDataset, Examples
from fedloom.models.torch.network import Network
from fedloom.names import COORDINATOR, payload_for
from fedloom.parties import networks
from fedloom.parties.local import local
from fedloom.parties.party import Party, remembered
from fedloom.protocol import Step
from fedloom.seeds import derive


def train(party: Party, turn: Turn, draft: Draft) -> Upload:
    examples = local(party).training
    network = networks.global_model(party, turn.round - 1)
    held_out = score(party, network)
    attach_update(party, network, examples, turn.round, draft)
    return Upload(held_out=held_out, size=len(examples))


def evaluate(party: Party, turn: Turn) -> Scored:
    return Scored(held_out=score(party, networks.global_model(party, turn.round)))


def needed_payloads(site: str, turn: Turn) -> set[tuple[int, str]]:
    return set()


def score(party: Party, network: Network, weights: Any = None) -> Tally | None:
    held_out = local(party).held_out
    if held_out is None:
        return None
    building.seed_everything(derive(party.federation.seed, party.name, "score"))
    return networks.tally(party, network, held_out, weights)


def attach_update(
    party: Party, network: Network, examples: Examples, round: int, draft: Draft
) -> None:
    seed = party.federation.seed
    start = network.vector()
    building.seed_everything(derive(seed, party.name, round, "evidence"))
    found = evidence.gather(
        network,
        examples,
        seed=seed,
        site=party.name,
        round=round,
        batch_size=party.federation.recipe.batch_size,
        cache=_profile_cache(party),
    )
    draft.attach_arrays("evidence", [COORDINATOR], found)
    fit(party, network, examples, round, _drift(party, round))
    update = network.vector()
    update -= start
    draft.attach_vector("update", [COORDINATOR], update)


@remembered
def _profile_cache(party: Party) -> dict[str, Any]:
    return {}


def fit(
    party: Party,
    network: Network,
    examples: Examples,
    round: int,
    drift: NDArray[Any] | None = None,
) -> None:
    federation = party.federation
    seed = derive(federation.seed, party.name, round)
    own_loop = networks.hook(party, "fit")
    if own_loop is None:
        recipe, folder = federation.recipe, federation.folder
        training.fit(network, examples, recipe, round=round, seed=seed, folder=folder, drift=drift)
        return
    building.seed_everything(seed)
    network.module.train()
    data = AsDataset(examples, network.dtype)
    hooks.call(own_loop, network.module, data, round=round, site=party.name, device=network.device)


def _drift(party: Party, round: int) -> NDArray[Any] | None:
    if round == 1 or not party.federation.recipe.correct_drift:
        return None
    letter, layout = party.from_coordinator(Step.AGGREGATE, round - 1, Global), party.layout
    return letter.vector(payload_for(party.name, "drift"), layout.dtype, layout.trained)


def alone(party: Party, rounds: int, weights: Any = None) -> Tally | None:
    """The best that the site reaches in as many rounds by itself."""
    network, tallies = networks.untrained(party), []
    if local(party).held_out is None:
        return None
    for round in range(1, rounds + 1):
        fit(party, network, local(party).training, round)
        tallies.append(score(party, network, weights))
    return min(filter(None, tallies), key=lambda tally: tally.loss)
