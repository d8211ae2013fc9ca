"""The coordinator picks the best round, and seals a summary to each party."""

from fedloom import modes
from fedloom.exchange.letter import Letter
from fedloom.exchange.messages import Evaluation, Publication, Record
from fedloom.methods import selection
from fedloom.names import COORDINATOR, payload_for
from fedloom.parties import attendance, rounds
from fedloom.parties.party import Party
from fedloom.protocol import Post, Step
from fedloom.results import delivery, summaries


def run(party: Party, round: int) -> None:
    if not party.has_done(Step.PUBLISH, round):
        _publish(party, round)
    if party.out is not None:
        delivery.save_model(party, round, party.out)


def _publish(party: Party, round: int) -> None:
    draft = party.box.draft(Step.PUBLISH, round)

    def inspect(letter: Letter[Evaluation]) -> None:
        attendance.check_tally(party, letter, letter.message.alone)

    present = attendance.take(party, Step.EVALUATE, party.turn(), Evaluation, inspect)
    evaluations = {site: letter.message for site, letter in present.letters.items()}
    last = party.from_coordinator(Post.RECORD, round, Record)
    record = last.message
    best = selection.better(record.best, rounds.candidate(round, evaluations), record.trust).round
    publication = Publication(
        best_round=best,
        standing=record.standing if best == round else record.standing_at_best,
        weights=modes.assembly(party.federation).part_weights(party, best),
        validation=rounds.joined(party, evaluations, record.trust),
        commits=rounds.hashes([last, *present.letters.values()]),
    )
    summary = summaries.compose(party, publication, evaluations, present.absent)
    draft.attach_message("summary", [COORDINATOR], summary)
    for site in party.sites:
        draft.attach_message(
            payload_for(site, "summary"), [site], summaries.for_site(summary, site)
        )
    draft.commit(publication, party.sites)
