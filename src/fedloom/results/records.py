"""The signed record of a finished round, which holds the hash of the one before."""

from collections.abc import Collection
from typing import Any

from fedloom import modes
from fedloom.exchange.address import Address
from fedloom.exchange.letter import Letter
from fedloom.exchange.messages import Cost, Global, Record, RoundWeights, Routing
from fedloom.frozen import Frozen
from fedloom.methods import selection
from fedloom.modes import summing
from fedloom.names import COORDINATOR
from fedloom.parties import rounds
from fedloom.parties.party import Party
from fedloom.protocol import Post, Step

_RESULTS: dict[Step, type[Frozen]] = {Step.ROUTE: Routing, Step.AGGREGATE: Global}


def write(party: Party, round: int) -> Record:
    if found := party.box.find(Address(COORDINATOR, Post.RECORD, round), Record):
        return found.message
    draft = party.box.draft(Post.RECORD, round)
    record = _compose(party, round)
    draft.commit(record, [])  # a copy that loses the race has composed the same
    return record


def _compose(party: Party, round: int) -> Record:
    uploads = rounds.counted_uploads(party, round)
    results: dict[str, Letter[Any]] = {Step.WEIGH: rounds.weighed(party, round)}
    for step, kind in _RESULTS.items():
        if step in party.plan.round:
            results[step] = party.from_coordinator(step, round, kind)
    roster: RoundWeights = results[Step.WEIGH].message
    earlier = party.from_coordinator(Post.RECORD, round - 1, Record) if round > 1 else None
    routed = results[Step.ROUTE].message if Step.ROUTE in results else None
    before = earlier.message if earlier else None
    standing = before.standing if before else {}

    mode = modes.assembly(party.federation)
    says = {site: mode.say(share) for site, share in roster.shares.items()}
    trust = (before.trust if before else {}) | says
    scores = {site: letter.message for site, letter in uploads.items()}
    best, standing_at_best = (before.best, before.standing_at_best) if before else (None, {})
    if round > 1 or (
        party.index.start_from and not mode.start_round(party)
    ):  # never an untrained model
        best = selection.better(best, rounds.candidate(round - 1, scores), trust)
        standing_at_best = standing if best.round == round - 1 else standing_at_best

    masks = rounds.masks(party, round).values()
    letters: list[Letter[Any]] = [*uploads.values(), *masks, *results.values()]
    costs = {Step.TRAIN: _cost(uploads.values())} | {n: _cost([x]) for n, x in results.items()}
    costs |= {Step.MASK: _cost(masks)} if masks else {}
    pooled = summing.of(party.federation).held_out(party, round - 1, scores, trust)
    return Record(
        round=round,
        previous=(earlier or party.index_letter).digest,
        commits=rounds.hashes(letters) | (routed.commits if routed else {}),
        model=results[Step.AGGREGATE].message if Step.AGGREGATE in results else None,
        shares=roster.shares,
        absent=roster.absent | (routed.unanswered if routed else {}),
        influence=roster.influence,
        validation=rounds.figures(party, pooled),
        site_validation={
            s: rounds.figures(party, own)
            for s, u in scores.items()
            if (own := u.held_out or u.noised)
        },
        costs=costs,
        notes=roster.notes,
        trust=trust,
        standing=standing | dict.fromkeys(roster.shares, round),
        best=best,
        standing_at_best=standing_at_best,
    )


def _cost(letters: Collection[Letter[Any]]) -> Cost:
    seconds = max(letter.seconds for letter in letters)
    return Cost(seconds=seconds, bytes=sum(letter.size for letter in letters))
