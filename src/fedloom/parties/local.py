"""A site's data as a network takes it."""

from dataclasses import dataclass
from functools import cached_property

from fedloom.data.schema import Features
from fedloom.models.torch.examples import Examples
from fedloom.parties.labelled import SiteLabels, labelled, rows_to_encode
from fedloom.parties.party import Party, remembered
from fedloom.parties.registration import registered_features


@dataclass(frozen=True, eq=False)
class Local(SiteLabels):
    features: Features
    examples: Examples  # all rows

    @cached_property
    def training(self) -> Examples:
        return self.examples.subset(self.trains)

    @cached_property
    def held_out(self) -> Examples | None:
        return self.examples.subset(self.held) if self.can_score else None


@remembered
def local(party: Party) -> Local:
    features, rows, own = registered_features(party), rows_to_encode(party), labelled(party)
    target, precision = party.index.target, party.federation.precision
    examples = Examples.of_rows(rows, features, own.labels, target, precision)
    return Local(own.labels, own.held, own.trains, features, examples)
