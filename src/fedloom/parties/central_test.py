"""The coordinator's own test set. It is charted, and never picks a round."""

import logging

import numpy as np

from fedloom.data.schema import Features, Target
from fedloom.methods import metrics
from fedloom.models.torch.examples import Examples
from fedloom.models.torch.network import Network
from fedloom.parties import networks, reading
from fedloom.parties.party import Party, remembered


def score(party: Party, network: Network, features: Features, target: Target) -> metrics.Metrics:
    known = _test_sets(party)
    if (features, target) not in known:
        known[features, target] = _read(party, features, target)
    examples = known[features, target]
    return metrics.metrics([(networks.tally(party, network, examples), 1.0)], target.deviation)


@remembered
def _test_sets(party: Party) -> dict[tuple[Features, Target], Examples]:
    """By its encoding, which `index` needs before it has committed it."""
    return {}


def _read(party: Party, features: Features, target: Target) -> Examples:
    federation = party.federation
    rows, notes = reading.test_rows(federation, features)
    for note in notes:
        logging.getLogger("fedloom").warning("%s", note)
    inputs = rows.inputs(features, np.dtype(federation.precision))
    return Examples.of(inputs, rows.targets(target), len(target.classes))
