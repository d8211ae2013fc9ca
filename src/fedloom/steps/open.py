"""The coordinator signs the job. Every later message is bound to that signature."""

import os

from fedloom.config.job import parameters
from fedloom.errors import InputError
from fedloom.exchange.messages import Opening
from fedloom.parties.party import Party
from fedloom.protocol import Step


def run(party: Party, round: int) -> None:
    if party.federation.start_from and party.federation.share_models is False:
        raise InputError(
            "In vertical mode, start_from needs share_models: true, for a joint model."
        )
    if party.federation.folds and party.short_lived:
        raise InputError("folds needs resident parties: submit with --runner resident.")
    if not party.has_done(Step.OPEN):
        opening = Opening(
            job=party.job,
            parameters=parameters(party.federation, party.job),
            nonce=os.urandom(16).hex(),
            origin=dict(party.origin),
        )
        party.box.draft(Step.OPEN).commit(opening, party.sites)
    party.check_job()
