"""A site improves the global model on its rows, and uploads the change."""

from typing import Any

from fedloom.exchange.draft import Draft
from fedloom.exchange.messages import Scored, Turn, Upload
from fedloom.methods import weighting
from fedloom.methods.metrics import Tally
from fedloom.models.torch import building, evidence
from fedloom.models.torch.examples import Examples
from fedloom.models.torch.network import Network
from fedloom.modes import summing
from fedloom.modes.global_model import updating
from fedloom.parties import losses, networks
from fedloom.parties.local import local
from fedloom.parties.party import Party, remembered
from fedloom.seeds import derive


def train(party: Party, turn: Turn, draft: Draft) -> Upload:
    examples = local(party).training
    network = networks.global_model(party, turn.round - 1)
    held_out = score(party, network)
    upload = Upload(held_out=held_out, size=len(examples))
    return with_update(party, network, examples, turn, draft, upload)


def evaluate(party: Party, turn: Turn) -> Scored:
    return Scored(held_out=score(party, networks.global_model(party, turn.round)))


def needed_payloads(site: str, turn: Turn) -> set[tuple[int, str]]:
    return {(turn.rounds_done, updating.DRIFT)}


def score(party: Party, network: Network, weights: Any = None) -> Tally | None:
    held_out = local(party).held_out
    if held_out is None:
        return None
    building.seed_everything(derive(party.federation.seed, party.name, "score"))
    return networks.tally(party, network, held_out, weights)


def with_update(
    party: Party, network: Network, examples: Examples, turn: Turn, draft: Draft, upload: Upload
) -> Upload:
    seed, round = party.federation.seed, turn.round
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
    if party.federation.weighting in weighting.WITHOUT_PROFILES:
        found = {name: values * (name == "gradients") for name, values in found.items()}
    update = updating.update(party, network, examples, turn, draft)
    return summing.of(party.federation).send_update(party, draft, turn, upload, update, found)


@remembered
def _profile_cache(party: Party) -> dict[str, Any]:
    return {}


def held_out_losses(party: Party, round: int) -> losses.Losses:
    data = local(party)
    return losses.of(networks.global_model(party, round), data.examples.subset(data.held))


def alone(party: Party, rounds: int, weights: Any = None) -> tuple[Tally, losses.Losses] | None:
    held_out, best = local(party).held_out, None
    if held_out is None:
        return None
    for network in updating.alone(party, local(party).training, rounds):
        tally = score(party, network, weights)
        if tally and (best is None or tally.loss < best[0].loss):
            best = tally, losses.of(network, held_out)
    return best
