"""Before each round and after the last: record what was done, clear up, and say what is next."""

from fedloom.exchange.messages import Record, Turn
from fedloom.modes import slicing, sweeping
from fedloom.names import COORDINATOR
from fedloom.parties import holder, roles, rounds
from fedloom.parties.attendance import note_address
from fedloom.parties.party import Party
from fedloom.protocol import STOP, Post, Step
from fedloom.results import records


def run(party: Party) -> int:
    """Returns the round to train, or STOP."""
    party.index  # noqa: B018  set-up must be done
    turn = party.turn()
    finished = turn.round
    if finished and not turn.stop and not party.has_done(party.plan.round[-1], finished):
        finished -= 1
    record = records.write(party, finished) if finished else None
    upcoming = _decide(party, record, turn.number + 1)
    if not upcoming.stop:
        upcoming = upcoming.model_copy(update={"attempt": rounds.attempt(party, upcoming.round)})
    is_new = (upcoming.round, upcoming.attempt, upcoming.stop) != (
        turn.round,
        turn.attempt,
        turn.stop,
    )
    if is_new or _was_failed(party, turn):
        draft = party.box.draft(Post.TURN, upcoming.number)
        if upcoming.stop and record:
            asked = slicing.ask(party, upcoming, record)
            update = {"holder": holder.attach(party, draft), "asked": asked}
            upcoming = upcoming.model_copy(update=update)
        draft.commit(upcoming, party.sites)
    if record is not None:
        sweeping.at_coordinator(party, record)
    turn = party.turn()  # another copy of this step may have been first
    return STOP if turn.stop else turn.round


def _decide(party: Party, record: Record | None, number: int) -> Turn:
    if record is None:
        return Turn(number=number, round=1)
    federation = party.federation
    best = None if record.best is None else record.best.round
    stale = 0 if best is None else record.round - 1 - best  # scores lag by a round
    spent, early = record.round >= federation.rounds, 0 < federation.patience <= stale
    early |= record.round >= roles.last_round(party.index)
    return Turn(
        number=number,
        round=record.round if spent or early else record.round + 1,
        stop=spent or early,
        early=early and not spent,
        best=best,
        standing=record.standing,
        standing_at_best=record.standing_at_best,
    )


def _was_failed(party: Party, turn: Turn) -> bool:
    """Whether sites have given up on this turn and left it open. A new one lets them try again."""
    if any(party.box.has(note_address(s, Step.ANSWER, turn)) for s in party.index.partners):
        return True  # or the round would have ended
    if party.box.has(turn.place(COORDINATOR, turn.closing_step)):
        return False
    return any(party.box.has(note_address(s, turn.answering_step, turn)) for s in party.sites)
