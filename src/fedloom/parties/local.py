"""A site's data as its steps use it: checked against its registration, and encoded."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fedloom import limits
from fedloom.data.schema import Features
from fedloom.methods import routing
from fedloom.models.torch.examples import Examples
from fedloom.parties.party import Party, remembered
from fedloom.parties.registration import channel, own_rows, registered_features, registered_rows


@dataclass(frozen=True, eq=False)
class Local:
    features: Features
    examples: Examples  # all rows
    held: NDArray[np.bool_]
    trains: NDArray[np.bool_]  # a row of a class that is left out is in neither

    @cached_property
    def training(self) -> Examples:
        return self.examples.subset(self.trains)

    @cached_property
    def held_out(self) -> Examples | None:
        return self.examples.subset(self.held) if self.held.sum() >= limits.MIN_ROWS else None


@remembered
def local(party: Party) -> Local:
    site, features = registered_rows(party), registered_features(party)
    if party.federation.uses_ids:
        channel(party)  # while the rows are at hand
    party.forget(own_rows)  # encoded, they take less memory
    inputs = site.rows.inputs(features, np.dtype(party.federation.precision))
    labels = np.full(len(site.held), np.nan)
    if site.rows.has_label:
        labels = site.rows.targets(party.index.target)
    used = ~np.isnan(labels) | (not party.index.target.left_out)
    examples = Examples.of(inputs, labels, party.classes)
    return Local(features, examples, site.held & used, ~site.held & used)


@remembered
def holders(party: Party) -> routing.Flags:
    """Which sites hold each of this site's rows."""
    return channel(party).flags(party.index_letter, "holders")


def occurrences(party: Party) -> NDArray[np.float64]:
    return routing.total_weight(holders(party), [1.0] * len(party.sites))
