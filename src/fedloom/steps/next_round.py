"""Before each round and after the last: record what was done, clear up, and say what is next."""

from fedloom.exchange.address import Address, PayloadName
from fedloom.exchange.messages import Record, Turn
from fedloom.names import COORDINATOR, payload_for
from fedloom.parties.attendance import note_address
from fedloom.parties.party import Party
from fedloom.protocol import STOP, Phase, steps
from fedloom.results import records


def run(party: Party) -> int:
    """Returns the round to train, or STOP."""
    party.index  # noqa: B018  set-up must be done
    turn = party.turn()
    last_step = steps(party.federation.mode, Phase.ROUND)[-1].name
    finished = turn.round
    if finished and not turn.stop and not party.has_done(last_step, finished):
        finished -= 1
    record = records.write(party, finished) if finished else None
    upcoming = _decide(party, record, turn.number + 1)
    if (upcoming.round, upcoming.stop) != (turn.round, turn.stop) or _was_failed(party, turn):
        party.box.draft("turn", upcoming.number).commit(upcoming, party.sites)
    if record is not None:
        _sweep(party, record)
    turn = party.turn()  # another copy of this step may have been first
    return STOP if turn.stop else turn.round


def _decide(party: Party, record: Record | None, number: int) -> Turn:
    if record is None:
        return Turn(number=number, round=1)
    federation = party.federation
    best = None if record.best is None else record.best.round
    stale = 0 if best is None else record.round - 1 - best  # scores lag by a round
    spent, early = record.round >= federation.rounds, 0 < federation.patience <= stale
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
    if party.box.has(Address(COORDINATOR, turn.closing_step, turn.round)):
        return False
    return any(party.box.has(note_address(s, turn.answering_step, turn)) for s in party.sites)


def _sweep(party: Party, record: Record) -> None:
    best = None if record.best is None else record.best.round
    keeps_all = party.federation.keep_models == "all"
    # A hybrid site that returns goes on from the sums of its last round.
    awaited = {
        (round, payload_for(site, kind))
        for site, round in record.standing.items()
        for kind in ("sums", "senders")
        if party.federation.mode == "hybrid"
    }

    def spent(name: PayloadName) -> bool:
        if name.round >= record.round:
            return False
        if name.payload == "model":
            return not keeps_all and name.round != best
        if name.step == "route":  # round 0 routed the labels
            return name.round > 0 and (name.round, name.payload) not in awaited
        return name.step in ("weigh", "aggregate")

    party.box.sweep(spent)
