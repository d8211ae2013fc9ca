"""How the sites' numbers become one: each in the open (`plain`), or only as a sum (`secure`).

Under `privacy.epsilon` it is a sum with noise, in `modes/private/`.
"""

from collections.abc import Iterator, Mapping
from typing import Any, Protocol

from numpy.typing import NDArray

from fedloom.config.federation import Federation
from fedloom.exchange.draft import Draft
from fedloom.exchange.letter import Letter
from fedloom.exchange.messages import (
    Alignment,
    Call,
    Evaluation,
    Masked,
    NoisedTally,
    Registration,
    RoundWeights,
    Scored,
    SiteCounts,
    Turn,
    Upload,
)
from fedloom.methods import weighting
from fedloom.methods.metrics import Tally
from fedloom.methods.weighting.evidence import Arrays
from fedloom.modes.summing import plain, secure
from fedloom.parties.party import Party
from fedloom.parties.start import Agreed


class Summing(Protocol):
    # At a site. Each attaches what it must, and returns the message as it may leave.

    def send_statistics(
        self, party: Party, draft: Draft, message: Registration, surveys: Arrays
    ) -> Registration: ...

    def send_update(
        self,
        party: Party,
        draft: Draft,
        turn: Turn,
        upload: Upload,
        update: NDArray[Any],
        evidence: Arrays,
    ) -> Upload: ...

    def send_evaluation(self, party: Party, turn: Turn, evaluation: Evaluation) -> Evaluation: ...

    # At the coordinator.

    def agreed(
        self, party: Party, draft: Draft, registrations: Mapping[str, Registration]
    ) -> tuple[Agreed, dict[str, SiteCounts]]:
        """What the sites' statistics come to, and each one's rows."""

    def surveys(self, party: Party) -> Arrays:
        """By column, the sum of the words from which trees get their bins."""

    def rated(self, party: Party, letter: Letter[Upload]) -> weighting.SiteRound: ...

    def call(
        self,
        party: Party,
        draft: Draft,
        turn: Turn,
        weights: RoundWeights,
        uploads: Mapping[str, Letter[Upload]],
    ) -> RoundWeights:
        """Tells the sites what they need of the weights, and returns those that hold."""

    def mean(self, party: Party, turn: Turn) -> Iterator[NDArray[Any]]:
        """Of the updates, by weight and scale, a slice at a time."""

    def held_out(
        self, party: Party, round: int, scores: Mapping[str, Scored], trust: Mapping[str, float]
    ) -> Tally | NoisedTally | None:
        """Of the model of `round`, from the `scores` that the sites gave it."""


class Masking(Summing, Protocol):
    """One whose plan has the steps `align` and `mask`."""

    def align(
        self, party: Party, draft: Draft, letters: Mapping[str, Letter[Registration]]
    ) -> Alignment: ...

    def mask_statistics(self, party: Party, draft: Draft) -> Masked: ...

    def mask_update(
        self, party: Party, draft: Draft, turn: Turn, call: Call, digest: str
    ) -> Masked: ...


def masking(federation: Federation) -> Masking:
    if not federation.is_private:
        return secure
    from fedloom.modes.private import summing  # which other trainings need not load

    return summing


def of(federation: Federation) -> Summing:
    return masking(federation) if federation.sums_securely or federation.is_private else plain
