"""A site improves the global model on its rows, and uploads the change."""

from fedloom.exchange.draft import Draft
from fedloom.exchange.messages import Scored, Turn, Upload
from fedloom.methods import weighting
from fedloom.methods.metrics import Array, Tally
from fedloom.modes import families, summing
from fedloom.parties.labelled import Corrected, labelled
from fedloom.parties.party import Party
from fedloom.protocol import LOCAL


def train(party: Party, turn: Turn, draft: Draft) -> Upload:
    model = model_at(party, turn.round - 1)
    upload = Upload(held_out=score(party, model), size=int(labelled(party).trains.sum()))
    return with_update(party, model, turn, draft, upload)


def evaluate(party: Party, turn: Turn) -> Scored:
    return Scored(held_out=score(party, model_at(party, turn.round)))


def needed_payloads(site: str, turn: Turn) -> set[tuple[int, str]]:
    own = (standing.get(site, 0) for standing in (turn.standing, turn.standing_at_best))
    return {(turn.rounds_done, families.CARRIED), *((round, LOCAL) for round in own)}


def model_at(party: Party, round: int) -> families.SiteModel:
    return families.learner(party.index.family).at_site(party, round)


def score(party: Party, model: families.SiteModel, weights: Array | None = None) -> Tally | None:
    return model.on_held_out().tally(weights) if labelled(party).can_score else None


def with_update(
    party: Party,
    model: families.SiteModel,
    turn: Turn,
    draft: Draft,
    upload: Upload,
    corrected: Corrected | None = None,
) -> Upload:
    update, found = model.update(turn, draft, corrected)
    if party.federation.weighting in weighting.WITHOUT_PROFILES:
        found = {name: values * (name == "gradients") for name, values in found.items()}
    return summing.of(party.federation).send_update(party, draft, turn, upload, update, found)


def held_out_losses(party: Party, round: int) -> Array:
    return model_at(party, round).on_held_out().losses()


def held_out_scores(party: Party, round: int) -> tuple[Array, Array]:
    own = labelled(party)
    return model_at(party, round).on_held_out().outputs(), own.labels[own.held]


def alone(party: Party, rounds: int, weights: Array | None = None) -> tuple[Tally, Array] | None:
    if not labelled(party).can_score:
        return None
    best = None
    for scoring in families.learner(party.index.family).alone(party, rounds):
        tally = scoring.tally(weights)
        if best is None or tally.loss < best[0].loss:
            best = tally, scoring.losses()
    return best
