"""ID registration: a site sends pseudonyms of its IDs, and statistics of its columns."""

from fedloom import modes
from fedloom.exchange.messages import Receipt
from fedloom.modes import summing
from fedloom.modes.families import choosing
from fedloom.names import COORDINATOR
from fedloom.parties import registration
from fedloom.parties.party import Party
from fedloom.protocol import Step


def run(party: Party, round: int) -> None:
    federation = party.federation
    if party.has_done(Step.REGISTER):
        registration.registered_rows(party)  # changed data stops a resume here, before any round
        return
    draft = party.box.draft(Step.REGISTER)
    site = registration.own_rows(party)
    message, features = modes.assembly(federation).describe(federation, party.name, site)
    registration.check_own_code(federation, party.name)
    if federation.uses_ids:
        draft.attach_vector("ids", [COORDINATOR], registration.channel(party).names)
    surveys = choosing.surveys(federation, message.features, site)
    message = summing.of(federation).send_statistics(party, draft, message, surveys)
    receipt = Receipt(
        digest=site.digest,
        rows=len(site.rows),
        parts=site.rows.parts or None,
        model=registration.model_identity(party),
        features=features,
    )
    draft.attach_message("receipt", [party.name], receipt)
    if not draft.commit(message, [COORDINATOR]):  # the other copy may have read other parts
        party.forget(registration.own_rows, registration.channel)
