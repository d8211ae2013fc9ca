"""What the coordinator reads back of a round that `weigh` has closed."""

from collections.abc import Iterable, Mapping
from typing import Any

from fedloom.errors import VerificationError
from fedloom.exchange.address import Address
from fedloom.exchange.letter import Letter
from fedloom.exchange.messages import RoundWeights, Scored, Upload
from fedloom.methods import metrics
from fedloom.methods.selection import Candidate
from fedloom.parties.party import Party
from fedloom.protocol import Step


def weights(party: Party, round: int) -> RoundWeights:
    return party.from_coordinator(Step.WEIGH, round, RoundWeights).message


def counted_uploads(
    party: Party, round: int, sites: Iterable[str] | None = None
) -> dict[str, Letter[Upload]]:
    """The very uploads that were weighed. A site could sign another and put it in its place."""
    weighed, letters = weights(party, round).uploads, {}
    for site in weighed if sites is None else sites:
        letter = letters[site] = party.box.read(Address(site, Step.TRAIN, round), Upload)
        if letter.digest != weighed.get(site):
            raise VerificationError(
                f"The file {party.box.store.address}/{letter.address.path} was replaced after it "
                "was weighed."
            )
    return letters


def counted_upload(party: Party, site: str, round: int) -> Letter[Upload]:
    return counted_uploads(party, round, [site])[site]


def hashes(letters: Iterable[Letter[Any]]) -> dict[str, str]:
    return {letter.address.path: letter.digest for letter in letters}


def candidate(round: int, scores: Mapping[str, Scored]) -> Candidate:
    losses = {
        site: (scored.held_out.loss, scored.held_out.weight)
        for site, scored in scores.items()
        if scored.held_out
    }
    return Candidate(round=round, losses=losses)


def joined(
    party: Party, scores: Mapping[str, Scored], trust: Mapping[str, float]
) -> metrics.Metrics:
    """The figures of all sites' held-out rows together, each site counted by its trust."""
    parts = [(s.held_out, trust.get(site, 0.0)) for site, s in scores.items() if s.held_out]
    return metrics.metrics(parts, party.index.target.deviation)


def figures(party: Party, tally: metrics.Tally | None) -> metrics.Metrics:
    return metrics.metrics([(tally, 1.0)] if tally else [], party.index.target.deviation)
