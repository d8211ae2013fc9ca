"""The coordinator settles columns and classes, maps samples to sites and makes the first model."""

from fedloom import modes
from fedloom.exchange.address import Address
from fedloom.exchange.messages import Index, Registration, SetupFindings
from fedloom.modes import summing
from fedloom.modes.agreeing import agree
from fedloom.names import COORDINATOR
from fedloom.parties import rounds, samples
from fedloom.parties.party import Party
from fedloom.protocol import Step


def run(party: Party, round: int) -> None:
    if party.has_done(Step.INDEX):
        return
    draft = party.box.draft(Step.INDEX)
    letters = {
        site: party.box.read(Address(site, Step.REGISTER), Registration) for site in party.sites
    }
    registrations = {site: letter.message for site, letter in letters.items()}
    total = summing.of(party.federation).statistics(party, draft)
    features, target, earlier, giveaways, notes = agree(party.federation, registrations, total)
    overlap = None
    if party.federation.uses_ids:
        overlap = samples.attach_map(party, draft, letters)
    index = Index(
        holdings={site: registration.holding for site, registration in registrations.items()},
        target=target,
        start_from=earlier.name if earlier else None,
        start_hash=earlier.model.hash if earlier else None,
        commits=rounds.hashes(letters.values()),
    )
    index = modes.assembly(party.federation).begin(party, draft, index, features, earlier)
    findings = SetupFindings(overlap=overlap, notes=notes, giveaways=giveaways)
    draft.attach_message("survey", [COORDINATOR], findings)
    draft.commit(index, party.sites)
