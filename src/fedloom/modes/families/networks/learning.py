"""A network on rows: a site's, or the coordinator's test set."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fedloom.config.learning import Model
from fedloom.data.rows import Request
from fedloom.data.schema import Features, Target
from fedloom.errors import InputError
from fedloom.exchange.draft import Draft
from fedloom.exchange.messages import Global, Index, Turn
from fedloom.methods.metrics import Array, Tally
from fedloom.methods.paired import Paired
from fedloom.methods.weighting.evidence import Arrays
from fedloom.models import additive, card
from fedloom.models.torch import building, evidence, probing, saving, scoring
from fedloom.models.torch.examples import Examples
from fedloom.models.torch.network import Network
from fedloom.models.torch.shaped import constant
from fedloom.models.torch.shaped.network import ShapedNetwork
from fedloom.modes import summing
from fedloom.modes.families.networks import updating
from fedloom.names import COORDINATOR
from fedloom.parties import central_test, networks
from fedloom.parties.labelled import Corrected, LabelledRows
from fedloom.parties.local import local
from fedloom.parties.party import Party, Role, remembered
from fedloom.parties.pieces import Piece
from fedloom.parties.start import Agreed
from fedloom.seeds import derive


@dataclass(frozen=True)
class NetworkScoring:
    party: Role
    network: Network
    examples: Examples

    def tally(self, weights: Array | None = None) -> Tally:
        if self.party.name != COORDINATOR:
            building.seed_everything(derive(self.party.federation.seed, self.party.name, "score"))
        return networks.tally(self.party, self.network, self.examples, weights)

    def losses(self) -> Array:
        return networks.losses(self.network, self.examples)

    def over_constant(self) -> list[Paired | None]:
        network = self.network
        return constant.leads(network, self.examples) if isinstance(network, ShapedNetwork) else []

    def outputs(self) -> Array:
        return scoring.scores(self.network, self.examples)


@dataclass(frozen=True)
class SiteNetwork:
    party: Party
    network: Network

    def on_held_out(self) -> NetworkScoring:
        data = local(self.party)
        return NetworkScoring(self.party, self.network, data.examples.subset(data.held))

    def training_scores(self) -> Array:
        return scoring.scores(self.network, local(self.party).training)

    def update(self, turn: Turn, draft: Draft, corrected: Corrected | None) -> tuple[Array, Arrays]:
        party, examples = self.party, local(self.party).training
        if corrected is not None:
            examples = examples.retargeted(*corrected)
        found = gathered(party, self.network, examples, turn.round, _profile_cache(party))
        return updating.update(party, self.network, examples, turn, draft), found


def gathered(
    party: Role, network: Network, examples: Examples, round: int, cache: dict[str, Any] | None
) -> Arrays:
    building.seed_everything(derive(party.federation.seed, party.name, round, "evidence"))
    return evidence.gather(
        network,
        examples,
        seed=party.federation.seed,
        site=party.name,
        round=round,
        batch_size=party.federation.recipe.batch_size,
        cache=cache,
    )


def first_model(party: Party, draft: Draft, index: Index, agreed: Agreed) -> Index:
    """A new one, or the one that `start_from` names."""
    federation, target, earlier = party.federation, index.target, agreed.earlier
    features = agreed.features or Features()
    if federation.model.type == "additive" and earlier is None:
        rows = sum(holding.training_rows for holding in index.holdings.values())
        features = additive.with_knots(features, summing.of(federation).surveys(party), rows)
    like = None if earlier is None else earlier.model.parts[card.GLOBAL].layout
    network = networks.build(party, federation.model, features, target, federation.seed, like)
    if like is not None:
        network.require_layout(like, "the one in start_from")
    vector = network.vector() if earlier is None else earlier.vectors[card.GLOBAL]
    network.load(vector)
    probing.with_made_up_rows(network, features, networks.hook(party, "metrics"))
    if target.shaped and federation.test is not None:
        examples = _on_test(party, network, features, target).examples
        probing.with_rows(network, examples, networks.hook(party, "metrics"))
    model = tested(party, card.vector_hash(vector), network, features, target)
    draft.attach_vector("model", federation.members, vector)
    return index.model_copy(update={"features": features, "layout": network.layout, "model": model})


def tested(party: Party, hash: str, network: Network, features: Features, target: Target) -> Global:
    if party.federation.test is None:
        return Global(hash=hash)
    tally = _on_test(party, network, features, target).tally()
    return Global(hash=hash, **central_test.noted(party, hash, tally, features, target))


def at_site(party: Party, round: int) -> SiteNetwork:
    return SiteNetwork(party, networks.global_model(party, round))


def alone(party: Party, rounds: int) -> Iterator[NetworkScoring]:
    for network in updating.alone(party, local(party).training, rounds):
        yield SiteNetwork(party, network).on_held_out()


def tuned(party: Party, round: int) -> Iterator[tuple[NetworkScoring, Array]]:
    model = at_site(party, round)
    for vector in updating.tuned(party, model.network, local(party).training):
        yield model.on_held_out(), vector


def own_vector(party: Party, round: int) -> Array:
    return networks.global_model(party, round).vector()


def on_test(party: Party, round: int) -> NetworkScoring:
    return _on_test(party, networks.global_model(party, round), party.features, party.index.target)


def rival_losses(party: Party, model: card.ModelCard, vector: Array, rows: LabelledRows) -> Array:
    part, theirs, ours = model.parts[card.GLOBAL], model.target, party.index.target
    spec = party.federation.model
    if part.type != "custom":
        spec = Model(type=part.type, hidden=part.hidden)
    network = networks.build(party, spec, part.features, theirs, party.federation.seed, part.layout)
    network.require_layout(part.layout, "the alias's holder")
    network.load(vector)
    examples = _examples(party, rows, part.features, ours)
    losses = networks.losses(network, examples, *theirs.rescaling(ours))
    return party.index.by_class(losses, examples.labels)


def save(party: Party, piece: Piece, folder: Path, request: Request) -> card.Part:
    if piece.site is None:
        network = networks.global_shell(party)
    else:
        target = party.index.target
        network = networks.vertical_part(party, piece.site, piece.spec, piece.features, target)
    if network.layout.length != len(piece.vector):
        raise InputError(f"The model of site '{piece.site}' is not the one that this file names.")
    return saving.save_part(
        folder,
        piece.site or card.GLOBAL,
        network,
        piece.vector,
        spec=piece.spec,
        code_from=party.federation.folder,
        features=piece.features,
        columns=tuple(request.columns),
        reading=request.format,
        weight=piece.weight,
    )


def _on_test(party: Party, network: Network, features: Features, target: Target) -> NetworkScoring:
    if not (kept := _test_examples(party)):
        kept.append(_examples(party, central_test.rows(party, features, target), features, target))
    return NetworkScoring(party, network, kept[0])


def _examples(party: Party, given: LabelledRows, features: Features, target: Target) -> Examples:
    precision = party.federation.precision
    return Examples.of_rows(given.rows, features, given.labels, target, precision).subset(
        given.chosen
    )


@remembered
def _test_examples(party: Party) -> list[Examples]:
    return []


@remembered
def _profile_cache(party: Party) -> dict[str, Any]:
    return {}
