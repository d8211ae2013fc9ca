"""Each site keeps its own columns and model, and the joint score is the mean of their scores."""

from collections.abc import Iterator, Mapping
from typing import Any

from numpy.typing import NDArray

from fedloom.config.federation import Federation
from fedloom.config.learning import Model
from fedloom.data.schema import Features, Target, agreement, comparison
from fedloom.data.schema.sums import Sums
from fedloom.errors import InputError
from fedloom.exchange.address import Address
from fedloom.exchange.draft import Draft
from fedloom.exchange.letter import Letter
from fedloom.exchange.messages import (
    Index,
    Publication,
    Registration,
    Routing,
    Scored,
    Share,
    SharedModel,
    StartingPart,
    Upload,
)
from fedloom.methods.paired import Paired
from fedloom.methods.weighting import verdicts
from fedloom.models import additive, card
from fedloom.modes.vertical import hidden
from fedloom.modes.vertical.weighing import weigh as weigh
from fedloom.names import COORDINATOR, listed, party_title, payload_for
from fedloom.parties import registration, roles, rounds
from fedloom.parties.party import Party
from fedloom.parties.pieces import Piece, modelled
from fedloom.parties.reading import SiteRows
from fedloom.parties.start import Agreed, Earlier
from fedloom.protocol import Step


def describe(
    federation: Federation, name: str, site: SiteRows
) -> tuple[Registration, Features | None]:
    rows, training = site.rows, ~site.held
    holding = registration.counts(federation, name, site)
    target = rows.target_profile(training) if holding.has_labels else None
    profile = rows.feature_profile(training)
    features, notes = agreement.agree_features({name: profile}) if rows.has_features else (None, [])
    spec, shared = federation.model_of(name), None
    if features is not None and features.shape == (0,):
        holding, features = holding.model_copy(update={"has_features": False}), None
    roles.check_as_declared(federation, name, holding)
    if federation.hides_labels and not holding.has_labels:
        roles.check_partner(federation, name, holding)
    if features is not None and spec.type == "additive":
        features = additive.with_local_knots(features, rows, training)
    if federation.share_models and features is not None:
        shared = SharedModel(features=features, type=spec.type, hidden=spec.hidden)
    return Registration(
        holding=holding,
        features=None,
        target=target,
        model=shared,
        notes=(*site.notes, *comparison.wild_notes(party_title(name), profile)),
        column_notes=tuple(notes),
        giveaways=agreement.giveaways(features, 0, [profile]) if features else (),
    ), features


def columns(
    registrations: Mapping[str, Registration],
    target: Target,
    earlier: Earlier | None,
    total: Sums | None,
) -> tuple[None, tuple[str, ...], list[str]]:
    if not any(given.holding.has_features for given in registrations.values()):
        raise InputError("No site has a column to learn from.")
    return None, tuple(name for given in registrations.values() for name in given.giveaways), []


def begin(party: Party, draft: Draft, index: Index, agreed: Agreed) -> Index:
    """Gives each site its role, and its part of the model in `start_from`."""
    index = index.model_copy(update=roles.of(party.federation, index.holdings)._asdict())
    earlier = agreed.earlier
    if earlier is None:
        return index
    parts = earlier.model.parts
    if any(part.role for part in parts.values()):
        raise InputError(
            "The model in start_from was trained with hidden labels, and cannot go on."
        )
    sites = [site for site, holding in index.holdings.items() if holding.has_features]
    if sorted(parts) != sites:
        raise InputError(
            f"The model in start_from has parts for {listed(parts)}, but the sites with columns "
            f"are {listed(sites)}."
        )
    for site, part in parts.items():
        start = StartingPart(features=part.features, layout=part.layout)
        draft.attach_message(payload_for(site, "start"), [site, COORDINATOR], start)
        draft.attach_vector(payload_for(site, "weights"), [site], earlier.vectors[site])
    return index


def start_round(party: Party) -> int:
    """Round 0 routes the labels, so an earlier model comes next."""
    return int(party.index.start_from is not None)


def say(share: Share) -> float:
    """A site scores the joint model, so its own worth has no bearing on its say."""
    return 1.0


def part_weights(party: Party, round: int) -> dict[str, float]:
    return party.from_coordinator(Step.ROUTE, round, Routing).message.weights


def pieces(party: Party, publication: Publication) -> Iterator[Piece]:
    for site in modelled(party, publication):
        if party.name != site and not (party.name == COORDINATOR and party.federation.share_models):
            continue
        if site in (party.index.lead, *party.index.partners):
            yield hidden.piece(party, site, publication)
        else:
            upload = party.box.read(Address(site, Step.TRAIN, publication.standing[site]), Upload)
            spec, features = _own(party) if party.name == site else _shared(party, site)
            yield Piece(site, spec, features, _vector(party, upload), publication.weights[site])


def model_hash(party: Party, publication: Publication) -> str | None:
    if not party.federation.share_models:
        return None
    parts = {}
    for site in modelled(party, publication):
        if site in (party.index.lead, *party.index.partners):
            vector = hidden.piece(party, site, publication).vector
        else:
            vector = _vector(party, rounds.counted_upload(party, site, publication.standing[site]))
        parts[site] = card.vector_hash(vector), publication.weights[site]
    return card.model_hash(parts)


def ratings(party: Party, round: int, scores: Mapping[str, Scored]) -> dict[str, dict[str, Any]]:
    lead = scores.get(party.index.lead or "")
    worth = {site: x.without for site, x in scores.items()} | (lead.partners if lead else {})
    return {site: _rating(party, site, worth.get(site)) for site in party.sites}


def _rating(party: Party, site: str, without: Paired | None) -> dict[str, Any]:
    if not party.index.holdings[site].has_features:
        return {"verdict": "It gives labels, and has no columns to rate."}
    return vars(verdicts.of_columns(without, len(party.sites)))


def _own(party: Party) -> tuple[Model, Features]:
    return party.federation.model_of(party.name), registration.registered_features(party)


def _shared(party: Party, site: str) -> tuple[Model, Features]:
    letter = party.box.read(Address(site, Step.REGISTER), Registration)
    shared, listed = letter.message.model, party.federation.model_of(site)
    if shared is None:
        raise letter.malformed("it lacks the model that share_models asks for")
    features = (party.starting_part(site) or shared).features
    if shared.type != "custom":
        return Model.model_validate({"type": shared.type, "hidden": shared.hidden}), features
    if listed.type != "custom":
        raise InputError(
            f"Site '{site}' has a model with its own code. To register the joint model, the "
            "coordinator needs that code too, named as this site's model in its copy of the file."
        )
    return listed, features


def _vector(party: Party, upload: Letter[Upload]) -> NDArray[Any]:
    return upload.vector("model", party.federation.precision, upload.message.length)
