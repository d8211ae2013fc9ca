"""The coordinator settles columns and classes, maps samples to sites and makes the first model."""

from collections.abc import Mapping

from fedloom.config.federation import Federation
from fedloom.data import agreement
from fedloom.data.schema import FeatureProfile, Features, Target, TargetProfile
from fedloom.errors import InputError
from fedloom.exchange.address import Address
from fedloom.exchange.messages import Index, Registration, Survey
from fedloom.models.card import GLOBAL
from fedloom.names import COORDINATOR, listed
from fedloom.parties import rounds, samples, start
from fedloom.parties.party import Party
from fedloom.parties.registration import check_row_count


def run(party: Party, round: int) -> None:
    if party.has_done("index"):
        return
    draft = party.box.draft("index")
    letters = {
        site: party.box.read(Address(site, "register"), Registration) for site in party.sites
    }
    registrations = {site: letter.message for site, letter in letters.items()}
    features, target, notes = agree(party.federation, registrations)
    address = party.federation.start_from
    earlier = start.find(party.federation, address) if address else None
    if earlier is not None:
        target = earlier.model.target
        features = features and earlier.model.parts[GLOBAL].features
        agreement.require_compatible(features or Features(), target, *_profiles(registrations))
    elif address:
        notes.append(f"{address} does not exist yet, so training started cold.")
    overlap = None
    if party.federation.uses_ids:
        overlap = samples.attach_map(party, draft, letters)
    index = Index(
        holdings={site: registration.holding for site, registration in registrations.items()},
        target=target,
        start_from=earlier.name if earlier else None,
        commits=rounds.hashes(letters.values()),
    )
    if features is not None:
        from fedloom.modes import first_model  # needs torch

        index = first_model.attach(party, draft, index, features, earlier)
    elif earlier is not None:
        start.attach_parts(party, draft, earlier, index.holdings)
    draft.enclose("survey", [COORDINATOR], Survey(overlap=overlap, notes=tuple(notes)))
    draft.commit(index, party.sites)


def agree(
    federation: Federation, registrations: Mapping[str, Registration]
) -> tuple[Features | None, Target, list[str]]:
    """The shared columns, which vertical sites do not have, the label, and notes on both."""
    for site, registration in registrations.items():
        check_row_count(federation, site, registration.holding)
    features, targets = _profiles(registrations)
    if not targets:
        raise InputError(f"No site has the label '{federation.label}'.")
    target, notes = agreement.agree_target(targets, federation.task, federation.label)
    if federation.mode == "vertical":
        if not any(registration.holding.has_features for registration in registrations.values()):
            raise InputError("No site has a column to learn from.")
        return None, target, notes
    if silent := [site for site in registrations if site not in features or site not in targets]:
        raise InputError(f"Site {listed(silent)} registered no columns or no labels.")
    agreed, more = agreement.agree_features(features)
    return agreed, target, [*notes, *more]


def _profiles(
    registrations: Mapping[str, Registration],
) -> tuple[dict[str, FeatureProfile], dict[str, TargetProfile]]:
    return (
        {site: given.features for site, given in registrations.items() if given.features},
        {site: given.target for site, given in registrations.items() if given.target},
    )
