"""Each party deletes its own spent payloads, so that none needs rights on another's prefix."""

from fedloom import modes
from fedloom.exchange.address import PayloadName
from fedloom.exchange.messages import Record, Turn
from fedloom.names import payload_for
from fedloom.parties.party import Party
from fedloom.protocol import Step


def at_site(party: Party, turn: Turn) -> None:
    needed = modes.learning(party.federation).needed_payloads(party.name, turn)

    def spent(name: PayloadName) -> bool:
        if name.step in (Step.TRAIN, Step.MASK):
            return name.round <= turn.rounds_done and (name.round, name.payload) not in needed
        is_id = name.step == Step.REGISTER and name.payload in ("ids", "points")
        return is_id or name.step == Step.MATCH

    party.box.sweep(spent)


def at_coordinator(party: Party, record: Record) -> None:
    wanted = {record.best.round} if record.best else set()  # for `evaluate` and `publish`
    if party.index.start_from:
        wanted.add(modes.assembly(party.federation).start_round(party))
    keeps_all = party.federation.keep_models == "all"
    # A hybrid site that returns goes on from the sums of its last round.
    awaited = {
        (round, payload_for(site, kind))
        for site, round in record.standing.items()
        for kind in ("sums", "senders")
    }

    def spent(name: PayloadName) -> bool:
        if name.round >= record.round:
            return False
        if name.payload == "model":
            return not keeps_all and name.round not in wanted
        if name.step == Step.ROUTE:  # round 0 routed the labels
            return name.round not in {0, *wanted} and (name.round, name.payload) not in awaited
        return name.step in (Step.WEIGH, Step.AGGREGATE)

    party.box.sweep(spent)
