"""What a site registers of its data, and the check that its data is still that."""

import json

from fedloom.config import hooks, rules
from fedloom.config.federation import Federation
from fedloom.data.schema import Features
from fedloom.errors import ChangedError, InputError
from fedloom.exchange.address import Address
from fedloom.exchange.messages import Receipt, Registration, SiteCounts
from fedloom.names import party_title
from fedloom.parties import blind, matching, reading
from fedloom.parties.party import Party, remembered
from fedloom.protocol import Step


@remembered
def own_rows(party: Party) -> reading.SiteRows:
    """Of a folder that has grown since the site registered, only the parts that it had then."""
    parts = _receipt(party).parts if party.has_done(Step.REGISTER) else None
    secret = int.from_bytes(party.box.secret("held out")) if party.federation.is_private else 0
    return reading.site_rows(party.federation, party.name, parts, secret)


@remembered
def channel(party: Party) -> blind.Channel:
    if party.federation.matches_privately:
        return matching.private_channel(party)
    site = registered_rows(party) if party.has_done(Step.REGISTER) else own_rows(party)
    return blind.Channel.keyed(party, site.rows)


def counts(federation: Federation, name: str, site: reading.SiteRows) -> SiteCounts:
    holding = SiteCounts(
        rows=len(site.rows),
        training_rows=int((~site.held).sum()),
        held_out_rows=int(site.held.sum()),
        has_features=site.rows.has_features,
        has_labels=bool(site.rows.labelled.any()),
        has_gaps=bool(site.rows.labelled.any() and not site.rows.labelled.all()),
    )
    check_row_count(federation, name, holding)
    return holding


def check_row_count(federation: Federation, name: str, holding: SiteCounts) -> None:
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
    receipt, site = _receipt(party), own_rows(party)
    title, advice = party_title(party.name), "Put it back as it was, or start a new training."
    if site.digest != receipt.digest:
        party.forget(own_rows)
        raise ChangedError(
            f"{title} has other data than it registered, or reads it with other settings "
            f"({receipt.rows:,} rows then, {len(site.rows):,} now). {advice}"
        )
    if model_identity(party) != receipt.model:
        raise ChangedError(f"{title} has another model than it registered with. {advice}")
    return site


@remembered
def _receipt(party: Party) -> Receipt:
    letter = party.box.read(Address(party.name, Step.REGISTER), Registration)
    return letter.attached("receipt", Receipt)


def model_identity(party: Party) -> str:
    spec = party.federation.model_of(party.name)
    if party.federation.has_global_model:
        return ""  # it is part of the job
    code = None if spec.factory is None else hooks.identity(spec.factory, party.federation.folder)
    return json.dumps([spec.type, spec.hidden, code])


def check_own_code(federation: Federation, name: str) -> None:
    """Code that cannot be loaded is bad input, and so must show before round 1."""
    factory = federation.model_of(name).factory
    for hook in filter(None, [factory, *federation.training.hooks.values()]):
        hooks.resolve(hook, federation.folder)
    rules.check(federation)
