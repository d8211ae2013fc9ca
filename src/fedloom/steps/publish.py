"""The coordinator picks the best round, and seals a summary to each party."""

from typing import Any

from fedloom import modes
from fedloom.config import job
from fedloom.errors import VerificationError
from fedloom.exchange import history
from fedloom.exchange.letter import Letter
from fedloom.exchange.messages import Evaluation, Publication, Record
from fedloom.methods import selection
from fedloom.methods.metrics import Tally
from fedloom.modes import summing
from fedloom.names import COORDINATOR, payload_for
from fedloom.parties import attendance, central_test, rounds
from fedloom.parties.party import Party
from fedloom.protocol import Post, Step
from fedloom.results import delivery, findings, summaries


def run(party: Party, round: int) -> None:
    earlier, local = history.publication(party.box, round), _local_settings(party)
    if earlier is None or earlier.message != earlier.message.model_copy(update=local):
        _publish(party, round, earlier, local)
    if party.out is not None:
        delivery.save_model(party, round, party.out)


def _local_settings(party: Party) -> dict[str, Any]:
    test_set = "" if party.federation.test is None else central_test.digest(party)
    return {"test_set": test_set, "pair_threshold": party.federation.pair_threshold}


def _publish(
    party: Party, round: int, earlier: Letter[Publication] | None, local: dict[str, Any]
) -> None:
    draft = party.box.draft(Step.PUBLISH, round, earlier.address.attempt + 1 if earlier else 0)

    def inspect(letter: Letter[Evaluation]) -> None:
        attendance.check_tally(party, letter, letter.message.alone)
        if earlier and earlier.message.commits.get(letter.address.path) != letter.digest:
            raise VerificationError("it sent nothing in time")  # and must not move the best round

    present = attendance.take(party, Step.EVALUATE, party.turn(), Evaluation, inspect)
    evaluations = {site: letter.message for site, letter in present.letters.items()}
    last = party.from_coordinator(Post.RECORD, round, Record)
    record = last.message
    best = selection.better(record.best, rounds.candidate(round, evaluations), record.trust).round
    pooled = summing.of(party.federation).held_out(party, round, evaluations, record.trust)
    if isinstance(pooled, Tally) and record.best and not party.index.target.fits(pooled):
        best = record.best.round  # a lost site has cost the last round its figures
    settings = job.parameters(party.federation, party.job)
    publication = Publication(
        best_round=best,
        standing=record.standing if best == round else record.standing_at_best,
        weights=modes.assembly(party.federation).part_weights(party, best),
        validation=rounds.figures(party, pooled),
        commits=rounds.hashes([last, *present.letters.values()]),
        settings={key: settings[key] for key in job.CHANGEABLE},
        **local,
    )
    summary, found = summaries.compose(party, publication, evaluations, present.absent)
    if party.federation.fold:
        draft.attach_message(findings.PAYLOAD, [COORDINATOR], found)
    draft.attach_message("summary", [COORDINATOR], summary)
    common, parts = summaries.for_sites(summary)
    draft.attach_message("common", party.sites, common)
    for site, part in parts.items():
        draft.attach_message(payload_for(site, "summary"), [site], part)
    draft.commit(publication, party.sites)
