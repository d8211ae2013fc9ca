"""What a site sends and gets, in each mode. This is where the mode is looked up.

A mode has two halves, each a module. `Learning` is a site's work in a round. `Assembly` is how
the sites' parts become one model, and never needs torch.
"""

import importlib
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Protocol, cast

from fedloom.config.federation import Federation
from fedloom.data.schema import Features, Target
from fedloom.data.schema.sums import Sums
from fedloom.exchange.draft import Draft
from fedloom.exchange.messages import (
    Index,
    Publication,
    Registration,
    RoundWeights,
    Scored,
    Share,
    Turn,
    Upload,
)
from fedloom.methods.metrics import Array, Tally
from fedloom.parties.party import Party
from fedloom.parties.pieces import Piece
from fedloom.parties.reading import SiteRows
from fedloom.parties.start import Agreed, Earlier


class Learning(Protocol):
    def train(self, party: Party, turn: Turn, draft: Draft) -> Upload: ...

    def evaluate(self, party: Party, turn: Turn) -> Scored: ...

    def held_out_losses(self, party: Party, round: int) -> Array:
        """Of the last, the best or the starting round's model. NaN where a row has none."""

    def held_out_scores(self, party: Party, round: int) -> tuple[Array, Array]:
        """The raw scores of such a model, and the labels. NaN where a row lacks either."""

    def alone(self, party: Party, rounds: int) -> tuple[Tally, Array] | None:
        """The best that the site reaches in as many rounds by itself, and its held-out losses."""

    def needed_payloads(self, site: str, turn: Turn) -> set[tuple[int, str]]:
        """The site's own payloads of finished rounds that must stay, by round and name."""


class Assembly(Protocol):
    def describe(
        self, federation: Federation, name: str, site: SiteRows
    ) -> tuple[Registration, Features | None]:
        """All that the coordinator is told, and the columns that the site keeps to itself."""

    def columns(
        self,
        registrations: Mapping[str, Registration],
        target: Target,
        earlier: Earlier | None,
        total: Sums | None,
    ) -> tuple[Features | None, tuple[str, ...], list[str]]:
        """The shared columns, if there are any; those that give the label away; and notes."""

    def begin(self, party: Party, draft: Draft, index: Index, agreed: Agreed) -> Index:
        """Attaches what round 1 starts from."""

    def start_round(self, party: Party) -> int:
        """The round of the model to beat."""

    def weigh(self, party: Party, turn: Turn, draft: Draft) -> RoundWeights: ...

    def say(self, share: Share) -> float:
        """How much a site's held-out rows count in picking the best round."""

    def part_weights(self, party: Party, round: int) -> dict[str, float]:
        """Of each site's part in that round's model. Empty if it has only one."""

    def pieces(self, party: Party, publication: Publication) -> Iterator[Piece]:
        """The parts of the published model that this party may have."""

    def model_hash(self, party: Party, publication: Publication) -> str | None:
        """None where the sites keep their models."""

    def ratings(
        self, party: Party, round: int, scores: Mapping[str, Scored]
    ) -> dict[str, dict[str, Any]]:
        """Each site's contribution and verdict, as fields of its summary."""


_MODULES = {
    "horizontal": ("horizontal", "global_model.assembly"),
    "hybrid": ("hybrid", "global_model.assembly"),
    "vertical": ("vertical.learning", "vertical.assembly"),
}

if TYPE_CHECKING:  # holds the modules to the protocols
    from fedloom.modes import horizontal, hybrid
    from fedloom.modes.global_model import assembly as of_global_model
    from fedloom.modes.private import learning as with_noise
    from fedloom.modes.vertical import assembly as of_vertical
    from fedloom.modes.vertical import learning as in_vertical

    _learnings: list[Learning] = [horizontal, hybrid, with_noise, in_vertical]
    _assemblies: list[Assembly] = [of_global_model, of_vertical]


def learning(federation: Federation) -> Learning:
    if federation.is_private:
        return cast(Learning, importlib.import_module(f"{__name__}.private.learning"))
    return cast(Learning, importlib.import_module(f"{__name__}.{_MODULES[federation.mode][0]}"))


def assembly(federation: Federation) -> Assembly:
    return cast(Assembly, importlib.import_module(f"{__name__}.{_MODULES[federation.mode][1]}"))
