"""What a site does for the model. It is built, tested and saved as any network."""

import numpy as np
import torch

from fedloom.config import hooks
from fedloom.config.federation import Federation
from fedloom.data.schema import Features, Target
from fedloom.exchange.address import Address
from fedloom.exchange.messages import Masked
from fedloom.methods.metrics import Array
from fedloom.models import card
from fedloom.models.torch import building
from fedloom.models.torch.examples import Examples
from fedloom.models.torch.network import Network
from fedloom.modes.families.networks.learning import alone as alone
from fedloom.modes.families.networks.learning import at_site as at_site
from fedloom.modes.families.networks.learning import first_model as first_model
from fedloom.modes.families.networks.learning import on_test as on_test
from fedloom.modes.families.networks.learning import own_vector as own_vector
from fedloom.modes.families.networks.learning import rival_losses as rival_losses
from fedloom.modes.families.networks.learning import save as save
from fedloom.modes.families.networks.learning import tuned as tuned
from fedloom.modes.families.private import aggregating
from fedloom.modes.private import spending
from fedloom.parties.party import Party
from fedloom.parties.reading import SiteRows
from fedloom.privacy.budget import Purpose
from fedloom.protocol import Step

_BATCH_VALUES = 2**20
_FEW = 4  # rows


def update(party: Party, network: Network, examples: Examples, round: int) -> Array:
    """The solver's sums, which have no noise yet, or the change that DP-SGD makes."""
    if method := aggregating.solver(party):
        parts = torch.arange(len(examples)).split(_BATCH_VALUES // len(method.scales))
        batches = ((examples.inputs(x).numpy(), examples.targets(x).numpy()) for x in parts)
        return method.terms(batches, aggregating.state(party, method, round - 1), round)
    from fedloom.models.torch import sampling  # needs Opacus

    federation, budget, start = party.federation, spending.budget(party), network.vector()
    # Its own word on its rows, since another count would ask for another noise.
    holding = party.box.read(Address(party.name, Step.MASK), Masked).message.holding
    plan = sampling.Sampling.of(federation, holding.training_rows if holding else 1, budget)
    spending.charge(party, sampled=True)
    key = spending.key_for(party, budget, Purpose.UPDATES, round, card.vector_hash(start))
    if key is None:
        return np.zeros_like(start)
    sampling.fit(network, examples, plan, round=round, key=key, folder=federation.folder)
    change: Array = network.vector() - start
    change[party.layout.trained :] = 0  # buffers would have no noise
    return change


def try_model(federation: Federation, site: SiteRows) -> None:
    """Refuses a user's model whose rows cannot be kept apart, before the columns are known."""
    from fedloom.models.torch import row_gradients

    target = Target(task=federation.task, classes=tuple(federation.classes))
    few = site.rows.take(np.arange(_FEW))
    profile = few.feature_profile(np.ones(_FEW, bool))
    features = Features(layout=profile.layout, shape=profile.shape)
    if profile.layout == "table":
        features = Features(shape=(len(profile.columns),))
        inputs = np.random.default_rng(0).normal(size=(_FEW, len(profile.columns)))
    else:
        inputs = few.inputs(features, np.dtype(federation.precision))  # type: ignore[assignment]
    spec, folder, loss = federation.model, federation.folder, federation.training.loss
    network = Network(
        building.build(spec, features, target, seed=federation.seed, folder=folder),
        target,
        precision=federation.precision,
        own_loss=None if loss is None else hooks.resolve(loss, folder),
    )
    labels = (np.arange(_FEW) % max(len(target.classes), 2)).astype(np.float64)
    examples = Examples.of(inputs, labels, len(target.classes))
    if profile.layout == "table" and not row_gradients.takes(network, examples):
        return  # it is made for the encoded columns, and is tried again in round 1
    row_gradients.require_apart(network, examples)
