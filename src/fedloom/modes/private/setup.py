"""Set-up: a noisy row count from each site, and one noisy sum that shows what the columns hold."""

import logging
from collections.abc import Mapping

import numpy as np

from fedloom.config.federation import Federation
from fedloom.data import spelling
from fedloom.data.columns import Cells, Numbers
from fedloom.data.schema import FeatureProfile
from fedloom.data.schema.sums import LABEL
from fedloom.data.tables import TableRows
from fedloom.errors import InputError
from fedloom.exchange.address import Address
from fedloom.exchange.draft import Draft
from fedloom.exchange.letter import Letter
from fedloom.exchange.messages import Alignment, Masked, Registration, SiteCounts
from fedloom.methods.weighting.evidence import Arrays
from fedloom.modes.private import agreeing, shares, spending
from fedloom.modes.summing import pairs
from fedloom.parties import registration, samples, start
from fedloom.parties.party import Party
from fedloom.parties.reading import SiteRows
from fedloom.privacy import columns
from fedloom.privacy.budget import ROWS_SHARE, Purpose
from fedloom.protocol import Step

log = logging.getLogger("fedloom.site")


def try_site(federation: Federation, site: SiteRows, message: Registration) -> None:
    """Refuses what a site can tell to be wrong before it has spent anything."""
    if message.target and message.target.shaped:
        raise InputError("privacy.epsilon needs one label a row, and these targets have a shape.")
    agreeing.require_declared(federation, site.rows)
    if federation.model.type == "custom":
        from fedloom.modes.families.private import learning  # needs torch

        learning.try_model(federation, site)


def send_statistics(
    party: Party, draft: Draft, message: Registration, surveys: Arrays
) -> Registration:
    federation, profile = party.federation, message.features or FeatureProfile()
    site = registration.own_rows(party)
    for note in site.notes:
        log.warning("%s", note)
    try_site(federation, site, message)
    spending.charge(party, sampled=agreeing.is_sampled(federation, profile), share=ROWS_SHARE)
    # Pseudonyms show how many rows there are. The rows that the site uses are counted later.
    count = spending.split if federation.uses_ids else spending.counts
    holding = count(party, message.holding.rows)
    pairs.greet(party, draft, holding.training_rows)
    return agreeing.public(profile, holding)


def align(party: Party, draft: Draft, letters: Mapping[str, Letter[Registration]]) -> Alignment:
    given = {site: letter.message for site, letter in letters.items()}
    rows = sum(registered.holding.training_rows for registered in given.values())
    if party.federation.uses_ids:
        rows = spending.split(party, samples.attach_map(party, draft, letters).ids).training_rows
    return agreeing.aligned(party.federation, given, rows)


def mask_statistics(party: Party, draft: Draft) -> Masked:
    letter, site = (
        party.from_coordinator(Step.ALIGN, 0, Alignment),
        registration.registered_rows(party),
    )
    own = party.box.read(Address(party.name, Step.REGISTER), Registration).message
    spending.charge(party, sampled=agreeing.is_sampled(party.federation, own.features))
    used = spending.used(party)
    if keys := letter.message.surveyed:
        held: dict[str, Cells] = {}
        if isinstance(site.rows, TableRows):
            held = {spelling.key(name): cells for name, cells in site.rows.columns.items()}
        if LABEL in keys:
            held[LABEL] = Numbers("number", site.rows.targets(agreeing.UNSCALED))
        counted = np.concatenate([columns.histogram(held[key], used & ~site.held) for key in keys])
        everyone = dict.fromkeys(party.sites, 1.0)
        part = shares.part(party, party.name, everyone)
        noisy = spending.noised(party, Purpose.COLUMNS, counted, part=part, context=repr(keys))
        shares.send(party, draft, "surveys", noisy, letter.digest, everyone)
    return Masked(call=letter.digest, holding=spending.counts(party, int(used.sum())))


def agreed(
    party: Party, draft: Draft, registrations: Mapping[str, Registration]
) -> tuple[start.Agreed, dict[str, SiteCounts]]:
    keys = party.from_coordinator(Step.ALIGN, 0, Alignment).message.surveyed
    letters = {site: party.box.read(Address(site, Step.MASK), Masked) for site in party.sites}
    holdings = {
        site: x.message.holding or registrations[site].holding for site, x in letters.items()
    }
    budget, surveys, noise = spending.budget(party), {}, 0.0
    if keys:
        total = shares.total(letters.values(), "surveys", len(keys) * columns.LENGTH)
        surveys = dict(zip(keys, total.reshape(len(keys), -1), strict=True))
        noise = budget.noise(Purpose.COLUMNS) * shares.excess(party, party.sites)
    rows = sum(holding.training_rows for holding in holdings.values())
    return agreeing.agree(party.federation, registrations, surveys, noise, rows), holdings
