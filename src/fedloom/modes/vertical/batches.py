"""A joint scoring of new IDs: a site looks its IDs up in the other sites' tables of scores."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from fedloom import modes
from fedloom.data import sources
from fedloom.data.rows import Rows
from fedloom.errors import ChangedError, FedloomError, InputError
from fedloom.exchange.address import Address, prefix
from fedloom.exchange.draft import Draft
from fedloom.exchange.letter import Payloads
from fedloom.exchange.messages import Publication, Receipt
from fedloom.methods.blinding import Words
from fedloom.models import predictor
from fedloom.models.joint import loading
from fedloom.names import COORDINATOR, party_title, slug
from fedloom.parties import pieces, reading
from fedloom.parties.party import Party
from fedloom.parties.pieces import Piece
from fedloom.parties.registration import registered_features
from fedloom.protocol import Step

SERVED = "served-"  # begins the name of a table that answers every batch


@dataclass(frozen=True)
class Desk:
    """What one party needs for every batch."""

    party: Party
    tables: dict[str, tuple[str, Words]] = field(default_factory=dict)  # each site's last read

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

    @cached_property
    def piece(self) -> Piece | None:
        return next(
            modes.assembly(self.party.federation).pieces(self.party, self.publication), None
        )

    @cached_property
    def model(self) -> Any:
        if self.piece and self.piece.role:
            return loading.of_vector(self.piece.role, self.piece.vector)
        from fedloom.modes.vertical import training  # needs torch

        return training.own_model(self.party, self.publication.standing[self.party.name])

    @property
    def receivers(self) -> list[str]:
        labelled = [site for site, held in self.party.index.holdings.items() if held.has_labels]
        return sorted(set(self.party.federation.scores_to)) or labelled

    def sources(self, asker: str) -> list[str]:
        """Whom a site asks. Only the lead can use a partner's scores."""
        index, scorers = self.party.index, pieces.modelled(self.party, self.publication)
        if asker == index.lead and asker in scorers:
            return [site for site in scorers if site != asker]
        wanted = scorers if asker in self.receivers else []
        return [site for site in wanted if site != asker and site not in index.partners]

    @cached_property
    def askers(self) -> list[str]:
        return [site for site in self.party.sites if self.party.name in self.sources(site)]

    def address(self, sender: str, step: str, batch: str) -> Address:
        """By the slug, which is all that a listing of the exchange shows."""
        return Address(sender, step, self.round, batch=slug(batch))

    def draft(self, step: str, batch: str) -> Draft:
        return self.party.box.draft(step, self.round, batch=slug(batch))

    def bells(self, asker: str) -> str:
        """A folder with an empty file for each open query, so that a poll stays one small list."""
        return f"{prefix(asker)}/waiting/{self.round}"


@dataclass(frozen=True)
class Batch:
    """As one site sees it."""

    desk: Desk
    name: str
    data: Any  # its rows to score
    table: str  # the name under which it offers their scores

    @cached_property
    def rows(self) -> Rows:
        party, piece = self.desk.party, self.desk.piece
        if self.data is None:
            title = party_title(party.name)
            raise InputError(f"{title} needs --data: its file of the IDs to score.")
        features = piece.features if piece else registered_features(party)
        request = reading.request(party.federation, party.name, expected=features)
        return sources.read(self.data, request)

    @property
    def is_served(self) -> bool:
        return self.table.startswith(SERVED)

    @property
    def sources(self) -> list[str]:
        """A lead that stays up asks only partners: another holder has the IDs that it asks for."""
        party = self.desk.party
        found = self.desk.sources(party.name)
        return [site for site in found if site in party.index.partners or not self.is_served]

    @property
    def ids(self) -> list[str]:
        return [] if self.rows.ids is None else self.rows.ids.tolist()

    @property
    def blinder(self) -> bytes:
        return self.desk.party.box.secret("query", self.desk.round, slug(self.name))

    @property
    def bell(self) -> str:
        return f"{self.desk.bells(self.desk.party.name)}/{slug(self.name)}"

    def own_scores(self) -> Any:
        """Of a site other than the lead."""
        piece = self.desk.piece
        if piece is None:
            return np.zeros((len(self.rows), 0))
        return predictor.raw_scores(
            piece.role or "networks", self.desk.model, self.rows, piece.features
        )

    def sign_for(self, draft: Draft) -> None:
        receipt = Receipt(digest=self.rows.digest, rows=len(self.rows), parts=None)
        draft.attach_message("receipt", [self.desk.party.name], receipt)

    def require_as_signed(self, commit: Payloads) -> None:
        if commit.attached("receipt", Receipt).digest != self.rows.digest:
            raise ChangedError(
                f"{party_title(self.desk.party.name)} gave other data to batch '{self.name}' "
                "before. Choose a new name for a new batch."
            )


def table_key(desk: Desk, table: str) -> bytes:
    return desk.party.box.secret("table", desk.round, slug(table))
