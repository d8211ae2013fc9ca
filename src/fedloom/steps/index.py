"""The coordinator settles columns and classes, maps samples to sites and makes the first model."""

from fedloom import modes
from fedloom.data import agreement
from fedloom.data.schema import Features
from fedloom.exchange.address import Address
from fedloom.exchange.messages import Index, Registration, SetupFindings
from fedloom.models.card import GLOBAL
from fedloom.names import COORDINATOR
from fedloom.parties import rounds, samples, start
from fedloom.parties.party import Party
from fedloom.parties.registration import check_row_count, profiles
from fedloom.protocol import Step


def run(party: Party, round: int) -> None:
    if party.has_done(Step.INDEX):
        return
    draft = party.box.draft(Step.INDEX)
    letters = {
        site: party.box.read(Address(site, Step.REGISTER), Registration) for site in party.sites
    }
    registrations = {site: letter.message for site, letter in letters.items()}
    for site, given in registrations.items():
        check_row_count(party.federation, site, given.holding)
    mode = modes.assembly(party.federation)
    features, target, notes = mode.agree(party.federation, registrations)
    address = party.federation.start_from
    earlier = start.find(party.federation, address) if address else None
    if earlier is not None:
        target = earlier.model.target
        features = features and earlier.model.parts[GLOBAL].features
        agreement.require_compatible(features or Features(), target, *profiles(registrations))
    elif address:
        notes.append(f"{address} does not exist yet, so training started cold.")
    overlap = None
    if party.federation.uses_ids:
        overlap = samples.attach_map(party, draft, letters)
    index = Index(
        holdings={site: registration.holding for site, registration in registrations.items()},
        target=target,
        start_from=earlier.name if earlier else None,
        commits=rounds.hashes(letters.values()),
    )
    index = mode.begin(party, draft, index, features, earlier)
    draft.attach_message(
        "survey", [COORDINATOR], SetupFindings(overlap=overlap, notes=tuple(notes))
    )
    draft.commit(index, party.sites)
