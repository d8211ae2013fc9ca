"""ID registration: a site sends pseudonyms of its IDs, and statistics of its columns."""

import hashlib
from typing import Any

from fedloom import limits, modes
from fedloom.exchange.messages import Receipt
from fedloom.modes import summing
from fedloom.modes.families import choosing
from fedloom.names import COORDINATOR, party_title
from fedloom.parties import ledger, matching, registration
from fedloom.parties.party import Party
from fedloom.parties.reading import SiteRows
from fedloom.protocol import Step


def run(party: Party, round: int) -> None:
    federation = party.federation
    if party.has_done(Step.REGISTER):
        registration.registered_rows(party)  # changed data stops a resume here, before any round
        return
    ledger.require_epsilon(federation, party.name)
    draft = party.box.draft(Step.REGISTER)
    site = registration.own_rows(party)
    message, features = modes.assembly(federation).describe(federation, party.name, site)
    message = message.model_copy(update=_for_the_report(party, site))
    registration.check_own_code(federation, party.name)
    if federation.matches_privately:
        matching.register(party, draft, site.rows)
    elif federation.uses_ids:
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


def _for_the_report(party: Party, site: SiteRows) -> dict[str, Any]:
    """The fingerprint is keyed, or the coordinator could test a guess at the site's data."""
    secret = party.box.lasting_secret("fingerprint", site.digest)
    mark = hashlib.sha256(site.digest.encode() if party.own_keys else secret).hexdigest()[:16]
    if not (site.groups and site.rows.labelled.any()):
        return {"fingerprint": mark}
    from fedloom.data.groups import naming

    held = [x * (x.sum() >= limits.MIN_ROWS) for x in site.folds or [site.held]]
    groups = naming.own_groups(
        party_title(party.name), site.groups, party.federation.report_by, held
    )
    return {"fingerprint": mark, "groups": groups}
