"""A site's labels, which of its rows train, and who else holds each. No family is needed."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fedloom import limits
from fedloom.data.rows import Floats, Mask, Rows
from fedloom.data.schema import Target
from fedloom.methods import routing
from fedloom.parties.party import Party, remembered
from fedloom.parties.reading import SiteRows
from fedloom.parties.registration import channel, own_rows, registered_rows


@dataclass(frozen=True, eq=False)
class SiteLabels:
    labels: Floats
    held: Mask
    trains: Mask  # a row of a class that is left out is in neither

    @property
    def can_score(self) -> bool:
        return bool(self.held.sum() >= limits.MIN_ROWS)


class LabelledRows(NamedTuple):
    rows: Rows
    labels: Floats
    chosen: Mask


class Corrected(NamedTuple):
    """Hybrid mode: what the training rows count as, once all their holders are heard."""

    targets: Floats
    weights: Floats


@remembered
def labelled(party: Party) -> SiteLabels:
    return labels_of(registered_rows(party), party.index.target)


def labels_of(site: SiteRows, target: Target) -> SiteLabels:
    labels = site.rows.targets(target) if site.rows.has_label else np.full(len(site.held), np.nan)
    used = ~np.isnan(labels) | (not target.left_out)
    return SiteLabels(labels, site.held & used, ~site.held & used)


def rows_to_encode(party: Party) -> Rows:
    """The party lets go of them, since encoded they take less memory."""
    rows = registered_rows(party).rows
    labelled(party)  # these two while the rows are at hand
    if party.federation.uses_ids and not party.federation.is_private:
        channel(party)
    party.forget(own_rows)
    return rows


@remembered
def holders(party: Party) -> routing.Flags:
    """Which sites hold each of this site's rows."""
    return channel(party).flags(party.index_letter, "holders")


def occurrences(party: Party) -> Floats:
    """How many sites score each row. One without labels does not."""
    scorers = [site not in party.index.partners for site in party.sites]
    return routing.total_weight(holders(party), scorers)
