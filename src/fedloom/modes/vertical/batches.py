"""A joint scoring of new IDs: the routing of a round, with scores in place of gradients."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from fedloom.data import sources
from fedloom.data.rows import Rows
from fedloom.errors import FedloomError, InputError
from fedloom.exchange.address import Address
from fedloom.exchange.letter import Letter
from fedloom.exchange.messages import Publication, Routing
from fedloom.names import COORDINATOR, listed, party_title
from fedloom.parties import blind, pieces, reading
from fedloom.parties.party import Party
from fedloom.parties.registration import registered_features
from fedloom.protocol import Step


@dataclass(frozen=True)
class Batch:
    """As one party sees it."""

    party: Party
    name: str
    data: str | None  # a site's rows to score
    file: Path  # for the scores

    @cached_property
    def round(self) -> int:
        """At which the training stopped."""
        return self.party.turn().round

    @cached_property
    def publication(self) -> Publication:
        box = self.party.box
        published = box.find(Address(COORDINATOR, Step.PUBLISH, self.round), Publication)
        if published is None:
            raise FedloomError(f"Training '{box.training}' has no published model yet.")
        return published.message

    @property
    def scorers(self) -> list[str]:
        return pieces.modelled(self.party, self.publication)

    @property
    def receivers(self) -> list[str]:
        labelled = [site for site, held in self.party.index.holdings.items() if held.has_labels]
        return sorted(set(self.party.federation.scores_to)) or labelled

    @cached_property
    def rows(self) -> Rows:
        party = self.party
        if self.data is None:
            title = party_title(party.name)
            raise InputError(f"{title} needs --data: its file of the IDs to score.")
        request = reading.request(party.federation, party.name, expected=registered_features(party))
        return sources.read(self.data, request)

    @cached_property
    def channel(self) -> blind.Channel:
        return blind.Channel.of(self.party, self.rows, self.name)

    def scored(self) -> Letter[Routing]:
        letter = self.party.box.read(self.address(COORDINATOR, Step.SCORE), Routing)
        if not letter.message.contributors:
            raise self.unmatched(self.receivers)
        return letter

    def unmatched(self, receivers: Sequence[str]) -> InputError:
        return InputError(
            f"In batch '{self.name}', no other site has scored any ID of {listed(receivers)}. "
            f"Check that all spell '{self.party.federation.id}' alike: leading zeros, prefixes and "
            "letter case count. Then score again, under a new batch name."
        )

    def address(self, sender: str, step: Step) -> Address:
        return Address(sender, step, self.round, batch=self.name)
