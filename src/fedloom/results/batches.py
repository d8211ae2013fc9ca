"""The joint scorings that a party has a signed word of."""

import time
from collections.abc import Iterator
from typing import Any

from fedloom.exchange.address import Address
from fedloom.exchange.letter import Letter
from fedloom.exchange.messages import Collected, Reply
from fedloom.frozen import Frozen
from fedloom.names import COORDINATOR, listed, payload_for
from fedloom.parties.party import Party
from fedloom.protocol import Step


def described(party: Party) -> list[str]:
    """A line for each, oldest first. Reading one checks its signature."""
    if not party.plan.scoring:
        return []
    found: list[tuple[Letter[Any], str]] = []
    for site in party.sites:
        if party.name in (site, COORDINATOR):
            for letter in _letters(party, site, Step.COLLECT, Collected):
                told = letter.message
                helped = f"with {listed(told.answered)}" if told.answered else "alone"
                what = (
                    f"scored by '{site}' {helped}" if not told.unmatched else "matched by no site"
                )
                found.append((letter, what))
        elif party.name != COORDINATOR:
            replies = _letters(party, party.name, payload_for(site, Step.SCORE), Reply)
            found += [(reply, f"answered for '{site}'") for reply in replies]
    return [
        f"Batch '{x.message.batch}', {time.strftime('%Y-%m-%d %H:%M', time.localtime(x.at))}: "
        f"{x.message.rows:,} ID{'s' * (x.message.rows != 1)} {what}."
        for x, what in sorted(found, key=lambda entry: entry[0].at)
    ]


def _letters[M: Frozen](party: Party, sender: str, step: str, kind: type[M]) -> Iterator[Letter[M]]:
    for name in party.box.store.names(Address(sender, step).folder):
        round, _, batch = name.partition(".")
        if round.isdecimal() and batch:
            yield party.box.read(Address(sender, step, int(round), batch=batch), kind)
