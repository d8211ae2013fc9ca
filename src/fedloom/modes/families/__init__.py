"""What kind of model is trained. This is where the family is looked up.

A family has two halves, each a module. `learning` works on rows, and for networks needs torch.
`aggregating` is the coordinator's part in a round, and needs neither.
"""

import importlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, cast

from numpy.typing import NDArray

from fedloom.config.learning import Family
from fedloom.data.rows import Request
from fedloom.exchange.draft import Draft
from fedloom.exchange.messages import Global, Index, Turn
from fedloom.methods.metrics import Array, Tally
from fedloom.methods.weighting.evidence import Arrays
from fedloom.models import card
from fedloom.parties.labelled import Corrected, LabelledRows
from fedloom.parties.party import Party
from fedloom.parties.pieces import Piece
from fedloom.parties.start import Agreed

CARRIED = "drift"  # the payload in which a site keeps something for its next round


class Scoring(Protocol):
    """One model on some labelled rows."""

    def tally(self, weights: Array | None = None) -> Tally: ...

    def losses(self) -> Array: ...

    def outputs(self) -> Array:
        """The raw scores: rows x outputs."""


class SiteModel(Protocol):
    """The global model of one round, at a site."""

    def on_held_out(self) -> Scoring: ...

    def training_scores(self) -> Array: ...

    def update(self, turn: Turn, draft: Draft, corrected: Corrected | None) -> tuple[Array, Arrays]:
        """The vector whose weighted mean the coordinator gets, and the evidence that rates it."""


class Learner(Protocol):
    def first_model(self, party: Party, draft: Draft, index: Index, agreed: Agreed) -> Index:
        """Attaches what round 1 starts from."""

    def at_site(self, party: Party, round: int) -> SiteModel: ...

    def alone(self, party: Party, rounds: int) -> Iterator[Scoring]:
        """On the site's held-out rows after each round, were it the only site."""

    def tuned(self, party: Party, round: int) -> Iterator[tuple[Scoring, Array]]:
        """That round's model as the site trains it further alone, each time with its vector."""

    def own_vector(self, party: Party, round: int) -> Array:
        """Of that round's model, with whatever of it stays at the site."""

    def on_test(self, party: Party, round: int) -> Scoring: ...

    def rival_losses(
        self, party: Party, model: card.ModelCard, vector: Array, rows: LabelledRows
    ) -> Array:
        """Of a model of this family from another training, by this training's loss."""

    def save(self, party: Party, piece: Piece, folder: Path, request: Request) -> card.Part: ...


class Aggregator(Protocol):
    def update_length(self, party: Party, round: int) -> int:
        """It begins with the `layout.trained` values that the weighting rates."""

    def step_rate(self, party: Party) -> float | None:
        """Where those values are minus the site's gradient times a rate, that rate."""

    def aggregate(self, party: Party, turn: Turn, draft: Draft) -> Global:
        """Attaches the next model."""

    def vector(self, party: Party, round: int) -> NDArray[Any]:
        """The model after `round`, as it is hashed and saved."""


if TYPE_CHECKING:  # holds the modules to the protocols
    from fedloom.modes.families.networks import aggregating as averaging
    from fedloom.modes.families.networks import learning as of_networks
    from fedloom.modes.families.trees import aggregating as growing
    from fedloom.modes.families.trees import learning as of_trees

    _learners: list[Learner] = [of_networks, of_trees]
    _aggregators: list[Aggregator] = [averaging, growing]


def learner(family: Family) -> Learner:
    return cast(Learner, importlib.import_module(f"{__name__}.{family}.learning"))


def aggregator(family: Family) -> Aggregator:
    return cast(Aggregator, importlib.import_module(f"{__name__}.{family}.aggregating"))


def update_length(party: Party, round: int) -> int:
    return aggregator(party.index.family).update_length(party, round)
