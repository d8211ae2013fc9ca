"""Each site scores the last model, so that it too can be the best."""

from fedloom import modes
from fedloom.exchange.messages import Evaluation
from fedloom.modes import sweeping
from fedloom.names import COORDINATOR
from fedloom.parties.party import Party
from fedloom.protocol import Step


def run(party: Party, round: int) -> None:
    if party.has_done(Step.EVALUATE, round):
        return
    draft = party.box.draft(Step.EVALUATE, round)
    federation, turn = party.federation, party.turn()
    mode = modes.learning(federation)
    evaluation = Evaluation(
        **dict(mode.evaluate(party, turn)),
        alone=mode.alone(party, round) if federation.compare_alone else None,
        rounds=federation.rounds,
    )
    sweeping.at_site(party, turn)
    draft.commit(evaluation, [COORDINATOR])
