"""The coordinator settles columns and classes, maps samples to sites and makes the first model."""

from fedloom import modes
from fedloom.exchange.address import Address
from fedloom.exchange.messages import Index, Registration, SetupFindings
from fedloom.modes import deciding, slicing, summing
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
    agreed, holdings = summing.of(party.federation).agreed(party, draft, registrations)
    deciding.positive(party.federation, agreed.target)  # these two raise now, not at the stop
    slicing.groupings(party, party.sites)
    earlier, overlap = agreed.earlier, None
    if Step.ROUTE in party.plan.round:
        overlap = samples.attach_map(party, draft, letters)
    index = Index(
        holdings=holdings,
        target=agreed.target,
        family=agreed.family,
        start_from=earlier.name if earlier else None,
        start_hash=earlier.model.hash if earlier else None,
        commits=rounds.hashes(letters.values()),
    )
    index = modes.assembly(party.federation).begin(party, draft, index, agreed)
    findings = SetupFindings(
        overlap=overlap,
        notes=agreed.notes,
        giveaways=agreed.giveaways,
        fingerprints={site: given.fingerprint for site, given in registrations.items()},
    )
    draft.attach_message("survey", [COORDINATOR], findings)
    draft.commit(index, party.sites)
