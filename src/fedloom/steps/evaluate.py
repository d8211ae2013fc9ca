"""Each site scores the last model, so that it too can be the best."""

from fedloom.exchange.messages import Evaluation
from fedloom.names import COORDINATOR
from fedloom.parties.party import Party
from fedloom.steps.train import MODES, sweep


def run(party: Party, round: int) -> None:
    if party.has_done("evaluate", round):
        return
    draft = party.box.draft("evaluate", round)
    federation, turn = party.federation, party.turn()
    mode = MODES[federation.mode]
    evaluation = Evaluation(
        **dict(mode.evaluate(party, turn)),
        alone=mode.alone(party, round) if federation.compare_alone else None,
        rounds=federation.rounds,
    )
    sweep(party, turn)
    draft.commit(evaluation, [COORDINATOR])
