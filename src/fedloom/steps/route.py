"""Gradient aggregation and routing: each sample's masked sum goes to its holders, and only them."""

from fedloom.modes.vertical import answering
from fedloom.parties import rounds
from fedloom.parties.delivering import deliver
from fedloom.parties.party import Party
from fedloom.parties.samples import read_map
from fedloom.protocol import Step


def run(party: Party, round: int) -> None:
    if party.has_done(Step.ROUTE, round):
        return
    draft = party.box.draft(Step.ROUTE, round)
    roster = rounds.weights(party, round)
    uploads = {
        site: rounds.counted_upload(party, site, sent) for site, sent in roster.senders.items()
    }
    answers = answering.counted(party, round)
    readers = [site for site in party.sites if site not in party.index.partners]
    senders = deliver(party, draft, read_map(party), uploads, roster.routing, readers)
    routed = answers.model_copy(update={"contributors": senders, "weights": roster.routing})
    draft.commit(routed, party.sites)
