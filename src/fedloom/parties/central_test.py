"""The coordinator's own test set. It is charted, and never picks a round."""

import logging
from typing import Any

import numpy as np

from fedloom.data.schema import Features, Target
from fedloom.methods import metrics
from fedloom.parties import reading
from fedloom.parties.labelled import LabelledRows
from fedloom.parties.party import Party, remembered


def rows(party: Party, features: Features, target: Target) -> LabelledRows:
    known = _test_sets(party)
    if (features, target) not in known:
        found, notes = reading.test_rows(party.federation, features)
        for note in notes:
            logging.getLogger("fedloom").warning("%s", note)
        labels = found.targets(target)  # NaN for a class that is left out
        known[features, target] = LabelledRows(found, labels, ~np.isnan(labels))
    return known[features, target]


def digest(party: Party) -> str:
    return rows(party, party.features, party.index.target).rows.digest


def noted(
    party: Party, hash: str, tally: metrics.Tally, features: Features, target: Target
) -> dict[str, Any]:
    """A model's figures, as fields of `Global`."""
    tallies(party)[hash] = tally
    figures = target.figures(tally)
    return {"test": figures, "test_set": rows(party, features, target).rows.digest}


@remembered
def tallies(party: Party) -> dict[str, metrics.Tally]:
    """By the model's hash."""
    return {}


@remembered
def _test_sets(party: Party) -> dict[tuple[Features, Target], LabelledRows]:
    """By how they are read, which `index` needs before it has committed it."""
    return {}
