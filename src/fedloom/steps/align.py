"""The coordinator lists the statistics of the set-up's sum, so that all sites send the same."""

from fedloom.exchange.address import Address
from fedloom.exchange.messages import Registration
from fedloom.modes import summing
from fedloom.parties.party import Party
from fedloom.protocol import Step


def run(party: Party, round: int) -> None:
    if party.has_done(Step.ALIGN):
        return
    draft = party.box.draft(Step.ALIGN)
    given = {s: party.box.read(Address(s, Step.REGISTER), Registration) for s in party.sites}
    draft.commit(summing.masking(party.federation).align(party, draft, given), party.sites)
