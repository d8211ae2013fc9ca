"""Round 0 of a global model: a new one, or the one that `start_from` names."""

from fedloom.data.schema import Features
from fedloom.exchange.draft import Draft
from fedloom.exchange.messages import Global, Index
from fedloom.models import card
from fedloom.models.torch import probing
from fedloom.parties import central_test, networks
from fedloom.parties.party import Party
from fedloom.parties.start import Earlier


def attach(
    party: Party, draft: Draft, index: Index, features: Features, earlier: Earlier | None
) -> Index:
    federation, target = party.federation, index.target
    like = None if earlier is None else earlier.model.parts[card.GLOBAL].layout
    network = networks.build(party, federation.model, features, target, federation.seed, like)
    if like is not None:
        network.require_layout(like, "the one in start_from")
    vector = network.vector() if earlier is None else earlier.vectors[card.GLOBAL]
    network.load(vector)
    probing.with_made_up_rows(network, features, networks.hook(party, "metrics"))
    test = {} if federation.test is None else central_test.score(party, network, features, target)
    draft.attach_vector("model", federation.members, vector)
    model = Global(hash=card.vector_hash(vector), **test)
    return index.model_copy(update={"features": features, "layout": network.layout, "model": model})
