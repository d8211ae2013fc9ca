"""The first site seals a group key to the other sites, and not to the coordinator."""

import os

from fedloom.exchange.messages import GroupKey
from fedloom.parties.party import Party


def run(party: Party, round: int) -> None:
    if not party.has_done("share_key"):
        party.box.draft("share_key").commit(GroupKey(key=os.urandom(32).hex()), party.sites)
