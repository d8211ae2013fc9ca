"""The sites agree on one set of columns, and their updates make one model."""

from collections.abc import Iterator, Mapping
from typing import Any

from fedloom.config.federation import Federation
from fedloom.data.schema import Features, Target, agreement, comparison
from fedloom.data.schema.sums import Sums
from fedloom.errors import InputError
from fedloom.exchange import history
from fedloom.exchange.draft import Draft
from fedloom.exchange.messages import (
    Index,
    Publication,
    Registration,
    Scored,
    Share,
)
from fedloom.methods.weighting import verdicts
from fedloom.models.card import GLOBAL
from fedloom.modes import families, summing
from fedloom.modes.global_model.weighing import has_no_profiles, memory
from fedloom.modes.global_model.weighing import weigh as weigh
from fedloom.names import listed, party_title
from fedloom.parties import registration, roles
from fedloom.parties.party import Party
from fedloom.parties.pieces import Piece
from fedloom.parties.reading import SiteRows
from fedloom.parties.start import Agreed, Earlier

_CANNOT_TELL = "fedloom cannot tell whether its targets are sound, and checked only its updates."


def describe(federation: Federation, name: str, site: SiteRows) -> tuple[Registration, None]:
    roles.require_consent(federation, federation.sites)  # each has the label
    profile = site.rows.feature_profile(~site.held)
    return Registration(
        holding=registration.counts(federation, name, site),
        features=profile,
        target=site.rows.target_profile(~site.held),
        notes=(*site.notes, *comparison.wild_notes(party_title(name), profile)),
    ), None


def columns(
    registrations: Mapping[str, Registration],
    target: Target,
    earlier: Earlier | None,
    total: Sums | None,
) -> tuple[Features, tuple[str, ...], list[str]]:
    profiles = {s: r.features for s, r in registrations.items() if r.features and r.target}
    if silent := [site for site in registrations if site not in profiles]:
        raise InputError(f"Site {listed(silent)} registered no columns or no labels.")
    if earlier is None:
        features, notes = agreement.agree_features(profiles, total)
    else:
        features = earlier.model.parts[GLOBAL].features
        notes = agreement.earlier_features(features, profiles)
    if features.shape == (0,):
        raise InputError(" ".join(["The sites share no column to learn from.", *notes[:10]]))
    return (
        features,
        agreement.giveaways(features, len(target.classes), profiles.values(), total),
        notes,
    )


def begin(party: Party, draft: Draft, index: Index, agreed: Agreed) -> Index:
    if agreed.features and (surveys := summing.of(party.federation).surveys(party)):
        from fedloom.models.reasons import typical  # which arrays do without

        agreed = agreed._replace(features=typical.surveyed(agreed.features, surveys))
    return families.learner(agreed.family).first_model(party, draft, index, agreed)


def start_round(party: Party) -> int:
    return 0


def say(share: Share) -> float:
    return share.trust


def part_weights(party: Party, round: int) -> dict[str, float]:
    return {}


def pieces(party: Party, publication: Publication) -> Iterator[Piece]:
    if party.federation.training.local:
        return  # without any site's own layers it is no model
    vector = families.aggregator(party.index.family).vector(party, publication.best_round)
    yield Piece(None, party.federation.model, party.features, vector)


def model_hash(party: Party, publication: Publication) -> str | None:
    is_whole = not party.federation.training.local
    return history.model_hash(party.box, publication.best_round) if is_whole else None


def ratings(party: Party, round: int, scores: Mapping[str, Scored]) -> dict[str, dict[str, Any]]:
    kept, target = memory(party, round), party.index.target
    assessed = verdicts.assess(kept, sites=party.sites, classes=target.classes)
    is_blind = has_no_profiles(party, kept)
    return {
        site: vars(found)
        | ({"verdict": _CANNOT_TELL} if is_blind and found.standing == "unsure" else {})
        for site, found in assessed.items()
    }
