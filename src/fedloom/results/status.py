"""Where a training stands, as far as one party can see."""

from collections.abc import Iterator

from fedloom.exchange.address import Address
from fedloom.exchange.messages import Failure, Record, Turn
from fedloom.names import COORDINATOR, listed
from fedloom.parties import ledger, rounds
from fedloom.parties.attendance import note_address
from fedloom.parties.party import Party
from fedloom.protocol import Post, Step
from fedloom.results import batches, delivery
from fedloom.summary import headline

_LATEST = 20


def describe(party: Party) -> Iterator[str]:
    yield f"Training '{party.box.training}' in {party.box.store.address}"
    turn = party.turn()
    if turn.stop and party.box.has(Address(COORDINATOR, Step.PUBLISH, turn.round)):
        summary = delivery.summary_of(party, turn.round)
        yield f"Finished after {summary.rounds} rounds. Round {summary.best_round} is published."
    else:
        yield from _pending(party, turn)
    done = turn.rounds_done
    if turn.number:
        record = None
        if done and party.name == COORDINATOR:
            record = party.from_coordinator(Post.RECORD, done, Record).message
        if record and record.validation:
            yield f"Round {done - 1} on held-out rows: {headline(record.validation)}"
        for site, holding in party.index.holdings.items():
            yield f"  {site}: {holding.rows:,} rows{_standing(record, site)}"
    for site in party.sites if party.federation.is_private else ():
        if party.name in (COORDINATOR, site):  # the coordinator finds only those that are here
            yield from ledger.described(site, ledger.readable(party.federation, site).values())
    scored = batches.described(party)
    if len(scored) > _LATEST:
        yield f"Of {len(scored):,} batches, these are the latest. `fedloom verify` lists all."
    yield from scored[-_LATEST:]


def _pending(party: Party, turn: Turn) -> Iterator[str]:
    stage, steps = "Set-up", party.plan.setup
    if turn.stop:
        stage, steps = "Closing", party.plan.closing
    elif turn.number:
        stage, steps = f"Round {turn.round}", party.plan.round
    waiting: tuple[str, list[str]] = (Step.NEXT_ROUND, [COORDINATOR])
    # From the end: once `weigh` is done, nobody waits for a site that was absent.
    for step in reversed(steps):
        parties = rounds.awaited(party, turn, step)
        missing = [p for p in parties if not party.box.has(turn.place(p, step))]
        if not missing:
            break
        waiting = step, missing
    name, missing = waiting
    yield f"{stage} waits for step {name} from {listed(missing)}."
    for site in missing:
        if party.name in (COORDINATOR, site) and (
            note := party.box.find(note_address(site, name, turn), Failure)
        ):
            yield f"Site '{site}' failed: {note.message.reason}"


def _standing(record: Record | None, site: str) -> str:
    if record is None:
        return ""
    if site in record.absent:
        return f", absent in round {record.round}: {record.absent[site]}"
    return f", weight {record.shares[site].weight:.2f}, trust {record.shares[site].trust:.2f}"
