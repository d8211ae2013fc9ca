"""ID registration: a site sends pseudonyms of its IDs, and statistics of its columns."""

from fedloom.exchange.messages import Receipt
from fedloom.names import COORDINATOR
from fedloom.parties import blind, reading
from fedloom.parties.party import Party
from fedloom.parties.registration import check_own_code, describe, model_identity, registered_rows


def run(party: Party, round: int) -> None:
    if party.has_done("register"):
        if "local" not in party.cache:
            party.cache["rows"] = registered_rows(party)
        return
    draft = party.box.draft("register")
    site = reading.site_rows(party.federation, party.name)
    registration, features = describe(party.federation, party.name, site)
    check_own_code(party.federation, party.name)
    if party.federation.uses_ids:
        channel = party.cache["channel"] = blind.Channel.of(party, site.rows)
        draft.attach_vector("ids", [COORDINATOR], channel.names)
    parts = site.rows.parts or None
    receipt = Receipt(
        digest=site.digest,
        rows=len(site.rows),
        parts=parts,
        model=model_identity(party),
        features=features,
    )
    draft.enclose("receipt", [party.name], receipt)
    if draft.commit(registration, [COORDINATOR]):
        party.cache["rows"] = site
    else:
        party.cache.pop("channel", None)
