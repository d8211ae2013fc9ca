"""The first site seals a group key to the other sites, and not to the coordinator."""

import os

from fedloom.exchange.messages import GroupKey
from fedloom.parties.party import Party
from fedloom.protocol import Step


def run(party: Party, round: int) -> None:
    if not party.has_done(Step.SHARE_KEY):
        party.box.draft(Step.SHARE_KEY).commit(GroupKey(key=os.urandom(32).hex()), party.sites)
