"""The parts of a published model."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from fedloom.config.learning import Model
from fedloom.data.schema import Features
from fedloom.exchange.messages import Publication
from fedloom.parties.party import Party


@dataclass(frozen=True)
class Piece:
    """One part of the published model."""

    site: str | None  # None for a global model
    spec: Model
    features: Features
    vector: NDArray[Any]
    weight: float = 1.0


def modelled(party: Party, publication: Publication) -> list[str]:
    """The vertical sites that have a part in the published model."""
    holdings = party.index.holdings
    return [
        s for s in publication.weights if holdings[s].has_features and s in publication.standing
    ]
