"""What a site registers of its data, and the check that its data is still that."""

import json

from fedloom.config import hooks
from fedloom.config.federation import Federation
from fedloom.data import agreement
from fedloom.data.schema import Features
from fedloom.errors import ChangedError, InputError
from fedloom.exchange.address import Address
from fedloom.exchange.messages import Holding, Receipt, Registration, SharedModel
from fedloom.names import party_title
from fedloom.parties import reading
from fedloom.parties.party import Party


def describe(
    federation: Federation, name: str, site: reading.SiteRows
) -> tuple[Registration, Features | None]:
    """All that the coordinator is told, and the columns that a vertical site scales by itself."""
    rows, training = site.rows, ~site.held
    holding = Holding(
        rows=len(rows),
        training_rows=int(training.sum()),
        held_out_rows=int(site.held.sum()),
        has_features=rows.has_features,
        has_labels=bool(rows.labelled.any()),
    )
    check_row_count(federation, name, holding)
    target = rows.target_profile(training) if holding.has_labels else None
    profile = rows.feature_profile(training)
    if federation.mode != "vertical":
        return Registration(
            holding=holding, features=profile, target=target, notes=site.notes
        ), None
    _check_labels_may_be_shared(federation, name, int((~rows.labelled).sum()), len(rows))
    features, notes = agreement.agree_features({name: profile}) if rows.has_features else (None, [])
    spec, shared = federation.model_of(name), None
    if features is not None and features.shape == (0,):
        holding, features = holding.model_copy(update={"has_features": False}), None
    if federation.share_models and features is not None:
        shared = SharedModel(features=features, type=spec.type, hidden=spec.hidden)
    return Registration(
        holding=holding, features=None, target=target, model=shared, notes=(*site.notes, *notes)
    ), features


def check_row_count(federation: Federation, name: str, holding: Holding) -> None:
    most = federation.site(name).max_rows
    if most is not None and holding.rows > most:
        raise InputError(
            f"{party_title(name)} has {holding.rows:,} rows, over its max_rows: {most}."
        )
    if holding.training_rows + holding.held_out_rows != holding.rows or not holding.training_rows:
        raise InputError(f"{party_title(name)} registered row counts that do not add up.")


def registered_features(party: Party) -> Features:
    """The columns that a site trains on: the shared ones or, in vertical mode, its own."""
    if start := party.starting_part(party.name):
        return start.features
    return party.index.features or _receipt(party).features or Features(shape=(0,))


def registered_rows(party: Party) -> reading.SiteRows:
    """The site's data, provided that it is still what the site registered."""
    receipt = _receipt(party)
    site = reading.site_rows(party.federation, party.name, receipt.parts)
    title, advice = party_title(party.name), "Put it back as it was, or start a new training."
    if site.digest != receipt.digest:
        raise ChangedError(
            f"{title} has other data than it registered, or reads it with other settings "
            f"({receipt.rows:,} rows then, {len(site.rows):,} now). {advice}"
        )
    if model_identity(party) != receipt.model:
        raise ChangedError(f"{title} has another model than it registered with. {advice}")
    return site


def _receipt(party: Party) -> Receipt:
    address = Address(party.name, "register")
    return party.cached(
        "receipt", lambda: party.box.read(address, Registration).enclosure("receipt", Receipt)
    )


def model_identity(party: Party) -> str:
    spec = party.federation.model_of(party.name)
    if party.federation.mode != "vertical":
        return ""
    code = None if spec.factory is None else hooks.identity(spec.factory, party.federation.folder)
    return json.dumps([spec.type, spec.hidden, code])


def check_own_code(federation: Federation, name: str) -> None:
    """Code that cannot be loaded is bad input, and so must show before round 1."""
    factory = federation.model_of(name).factory
    for hook in filter(None, [factory, *federation.training.hooks.values()]):
        hooks.resolve(hook, federation.folder)


def _check_labels_may_be_shared(federation: Federation, name: str, missing: int, rows: int) -> None:
    if missing and not federation.share_labels:
        lack = f"no label '{federation.label}'" if missing == rows else f"{missing:,} empty labels"
        raise InputError(
            f"{party_title(name)} has {lack}. Taking part would reveal to it the label of every "
            "ID that it holds, from the sites that know it. If they agree to that, set "
            "share_labels: true."
        )
