"""A site's data as its steps use it: checked against its registration, and encoded."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fedloom import limits
from fedloom.data.schema import Features
from fedloom.methods import routing
from fedloom.models.torch.examples import Examples
from fedloom.parties import blind, reading
from fedloom.parties.party import Party
from fedloom.parties.registration import registered_features, registered_rows


@dataclass(frozen=True, eq=False)
class Local:
    features: Features
    examples: Examples  # all rows
    held: NDArray[np.bool_]

    @cached_property
    def training(self) -> Examples:
        return self.examples.subset(~self.held)

    @cached_property
    def held_out(self) -> Examples | None:
        return self.examples.subset(self.held) if self.held.sum() >= limits.MIN_ROWS else None


def local(party: Party) -> Local:
    return party.cached("local", lambda: _prepare(party))


def channel(party: Party) -> blind.Channel:
    local(party)
    found: blind.Channel = party.cache["channel"]
    return found


def holders(party: Party) -> routing.Flags:
    """Which sites hold each of this site's rows."""
    return party.cached("holders", lambda: channel(party).flags(party.index_letter, "holders"))


def occurrences(party: Party) -> NDArray[np.float64]:
    return routing.total_weight(holders(party), [1.0] * len(party.sites))


def _prepare(party: Party) -> Local:
    site: reading.SiteRows = party.cache.pop("rows", None) or registered_rows(party)
    index = party.index
    if party.federation.uses_ids:
        party.cached("channel", lambda: blind.Channel.of(party, site.rows))
    features = registered_features(party)
    inputs = site.rows.inputs(features, np.dtype(party.federation.precision))
    labels = (
        site.rows.targets(index.target) if site.rows.has_label else np.full(len(site.held), np.nan)
    )
    return Local(features, Examples.of(inputs, labels, party.classes), site.held)
