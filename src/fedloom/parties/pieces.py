"""The parts of a published model."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from fedloom.config.learning import Model
from fedloom.data.schema import Features
from fedloom.exchange.messages import Publication
from fedloom.parties import roles
from fedloom.parties.party import Party


@dataclass(frozen=True)
class Piece:
    """One part of the published model."""

    site: str | None  # None for a global model
    spec: Model
    features: Features
    vector: NDArray[Any]
    weight: float = 1.0
    role: str = ""  # with hidden labels: lead or partner


def modelled(party: Party, publication: Publication) -> list[str]:
    """The vertical sites that have a part in the published model."""
    index, stand = party.index, publication.standing
    partners = index.partners if index.lead in stand else ()
    return [
        s for s in publication.weights if s in partners or (roles.routes(index, s) and s in stand)
    ]
