"""Each site scores the last model, so that it too can be the best."""

from fedloom import modes
from fedloom.exchange.messages import Evaluation
from fedloom.modes import comparing, personalising, slicing, summing, sweeping
from fedloom.names import COORDINATOR
from fedloom.parties.party import Party
from fedloom.protocol import Step


def run(party: Party, round: int) -> None:
    if party.has_done(Step.EVALUATE, round):
        return
    draft = party.box.draft(Step.EVALUATE, round)
    federation, turn = party.federation, party.turn()
    mode = modes.learning(federation)
    alone, losses = (federation.compare_alone and mode.alone(party, round)) or (None, None)
    evaluation = Evaluation(
        **dict(mode.evaluate(party, turn)),
        alone=alone,
        leads=comparing.leads(party, turn, losses),
        slices=slicing.answer(party, turn),
        personal=personalising.tune(party, turn, draft),
        rounds=federation.rounds,
    )
    evaluation = summing.of(federation).send_evaluation(party, turn, evaluation)
    sweeping.at_site(party, turn)
    draft.commit(evaluation, [COORDINATOR])
