"""The coordinator's own test set. It is charted, and never picks a round."""

import logging
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fedloom.data.schema import Features, Target
from fedloom.methods import metrics
from fedloom.methods.paired import Paired
from fedloom.models import card
from fedloom.models.torch.examples import Examples
from fedloom.models.torch.network import Network
from fedloom.parties import losses, networks, reading
from fedloom.parties.party import Party, remembered


class _TestSet(NamedTuple):
    examples: Examples
    digest: str


def score(party: Party, network: Network, features: Features, target: Target) -> dict[str, Any]:
    """As fields of `Global`."""
    found = networks.tally(party, network, _examples(party, features, target))
    _tallies(party)[card.vector_hash(network.vector())] = found
    figures = metrics.metrics([(found, 1.0)], target.deviation)
    return {"test": figures, "test_set": _test_set(party, features, target).digest}


def digest(party: Party) -> str:
    return _test_set(party, party.features, party.index.target).digest


def tally(party: Party, round: int) -> metrics.Tally:
    network = networks.global_model(party, round)
    if (hash := card.vector_hash(network.vector())) not in _tallies(party):
        score(party, network, party.features, party.index.target)
    return _tallies(party)[hash]


def leads(party: Party, round: int) -> dict[str, Paired | None]:
    """Of that round's model over its start and the alias's holder, by their hashes."""
    encode = partial(_examples, party, target=party.index.target)
    rivals = losses.of_holder(party, encode)
    if party.index.start_hash:
        start = networks.global_model(party, 0)
        rivals[party.index.start_hash] = losses.of(start, encode(party.features))
    if not rivals:
        return {}
    own = losses.of(networks.global_model(party, round), encode(party.features))
    return {hash: losses.lead(party, own, rival) for hash, rival in rivals.items()}


def _examples(party: Party, features: Features, target: Target) -> Examples:
    return _test_set(party, features, target).examples


def _test_set(party: Party, features: Features, target: Target) -> _TestSet:
    known = _test_sets(party)
    if (features, target) not in known:
        known[features, target] = _read(party, features, target)
    return known[features, target]


@remembered
def _tallies(party: Party) -> dict[str, metrics.Tally]:
    return {}


@remembered
def _test_sets(party: Party) -> dict[tuple[Features, Target], _TestSet]:
    """By its encoding, which `index` needs before it has committed it."""
    return {}


def _read(party: Party, features: Features, target: Target) -> _TestSet:
    federation = party.federation
    rows, notes = reading.test_rows(federation, features)
    for note in notes:
        logging.getLogger("fedloom").warning("%s", note)
    inputs = rows.inputs(features, np.dtype(federation.precision))
    labels = rows.targets(target)  # NaN for a class that is left out
    examples = Examples.of(inputs, labels, len(target.classes)).subset(~np.isnan(labels))
    return _TestSet(examples, rows.digest)
