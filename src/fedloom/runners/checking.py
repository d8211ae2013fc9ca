"""A dry run of set-up, with the code of `register` and `index` and without an exchange."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from fedloom import modes
from fedloom.config import hooks
from fedloom.config.federation import Federation
from fedloom.data.rows import Rows
from fedloom.data.schema import Features, Target, comparison
from fedloom.errors import ExchangeError, InputError
from fedloom.exchange import keyring
from fedloom.exchange.address import prefix
from fedloom.exchange.messages import Registration
from fedloom.exchange.store import Store
from fedloom.limits import MIN_ROWS
from fedloom.methods import blinding, routing
from fedloom.modes.agreeing import agree
from fedloom.modes.private import setup as private
from fedloom.names import COORDINATOR, listed
from fedloom.parties import ledger, reading, roles, samples
from fedloom.parties.party import exchange_address
from fedloom.parties.registration import check_own_code
from fedloom.runners import forecast
from fedloom.tracking.tracker import Tracker

_MOST_FAULTS = 10


@dataclass
class Findings:
    registrations: dict[str, Registration] = field(default_factory=dict)
    missing_cells: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def check_data(federation: Federation, party: str | None) -> Findings:
    if party is not None:
        federation.member(party)
    here = [
        n
        for n, site in federation.sites.items()
        if party == n or (not party and site.data is not None)
    ]
    findings, key, ids, own = Findings(), os.urandom(32), [], {}
    mode = modes.assembly(federation)
    faults, few = [], {}
    for name in here:
        try:
            site = reading.site_rows(federation, name)
        except InputError as fault:  # the next site may have other columns in doubt
            faults.append(str(fault))
            continue
        findings.registrations[name], own[name] = mode.describe(federation, name, site)
        findings.missing_cells[name] = site.rows.missing_cells
        few[name] = site.rows.take(np.arange(MIN_ROWS))
        check_own_code(federation, name)
        ledger.require_epsilon(federation, name)
        if federation.is_private:
            private.try_site(federation, site, findings.registrations[name])
        if federation.uses_ids and site.rows.ids is not None:
            names = blinding.pseudonyms(key, site.rows.ids.tolist())
            ids.append(names[routing.sorting_order(names)])
    if faults:
        raise InputError("\n".join(faults[:_MOST_FAULTS]))
    elsewhere = [name for name in federation.sites if name not in here]
    agreed = None if elsewhere else agree(federation, findings.registrations)
    if federation.is_private:
        people = routing.map_samples(ids).samples if ids else None
        findings.notes += forecast.describe(federation, findings.registrations, people)
    warm = bool(agreed.earlier if agreed else federation.start_from)
    for given in findings.registrations.values():
        findings.notes += given.all_notes(warm=warm)
    if agreed is None:
        findings.notes.append(
            f"The data of {listed(elsewhere)} was not read, so the sites were not compared."
        )
        return findings
    features, target = agreed.features, agreed.target
    findings.notes += [*agreed.notes, *comparison.giveaway_notes(agreed.giveaways)]
    if ids:
        overlap = samples.checked_overlap(federation, routing.map_samples(ids))
        held = ", ".join(
            f"{count:,} at {n} site{'s' * (n > 1)}" for n, count in overlap.occurrences.items()
        )
        findings.notes.append(f"ID overlap: of {overlap.ids:,} IDs, {held}.")
    lead, partners = roles.of(federation, {s: x.holding for s, x in findings.registrations.items()})
    for name in here if features is None else here[:1]:
        if name in (lead, *partners):
            roles.check_size(name, own[name] or Features(shape=(0,)), target.outputs)
        else:
            _check_model(federation, name, few[name], features or own[name], target)
    if features is not None:
        findings.notes.append(_columns(features))
        findings.notes += ["The model will be of trees."] * (agreed.family == "trees")
        if federation.test is not None:
            rows, notes = reading.test_rows(federation, features)
            rows.targets(target)
            findings.notes += notes
    return findings


def check_services(federation: Federation, party: str | None) -> Iterator[str]:
    yield _check_keys(federation, party)
    if federation.exchange is not None:
        yield _check_exchange(federation, federation.exchange, party or COORDINATOR)
    if party in (None, COORDINATOR):
        Tracker(federation.mlflow, federation.name, keep_weights=False).connect()
        yield "MLflow answers."


def _columns(features: Features) -> str:
    if not features.columns:
        return (
            f"Rows have the shape {features.shape}."
            if features.shape
            else "Rows come from loaders."
        )
    kinds = [column.kind for column in features.columns]
    counts = ", ".join(f"{kinds.count(kind)} {kind}" for kind in sorted(set(kinds)))
    return f"The sites agree on {len(kinds)} columns: {counts}."


def _check_model(
    federation: Federation, site: str, rows: Rows, features: Features | None, target: Target
) -> None:
    spec, own = federation.model_of(site), federation.training.hooks
    if features is None or (
        spec.type != "custom"
        and features.shape is not None
        and not (own or target.shaped or federation.training.local)
    ):
        return
    from fedloom.models.torch import building, examples, probing  # need torch
    from fedloom.models.torch.shaped.network import for_target

    loss, metrics = (
        hooks.resolve(own[k], federation.folder) if k in own else None for k in ("loss", "metrics")
    )
    module = building.build(spec, features, target, seed=federation.seed, folder=federation.folder)
    built = for_target(
        module,
        target,
        precision=federation.precision,
        own_loss=loss,
        local=federation.training.local or (),
    )
    labels = rows.targets(target) if rows.has_label else np.zeros(len(rows))
    few = examples.Examples.of_rows(rows, features, labels, target, federation.precision)
    probing.with_rows(built, few, metrics)


def _check_keys(federation: Federation, party: str | None) -> str:
    if party is None and not keyring.lists_keys(federation):
        return "The file lists no keys: run, compile and submit will make them."
    public = keyring.public_keys(federation)
    if party is not None:
        keyring.matching_private_key(party, public)
        return f"The public keys are valid, and the private key of '{party}' is here."
    here = [name for name in public if keyring.key_file(name).exists()]
    for name in here:
        keyring.matching_private_key(name, public, keyring.key_folder())
    return f"The public keys are valid. Private keys here: {listed(here) or 'none'}."


def _check_exchange(federation: Federation, exchange: str, party: str) -> str:
    root = federation.locate(exchange)
    path = f"{prefix(party)}/payloads/{os.urandom(8).hex()}"
    try:
        store = Store(exchange_address(federation, "fedloom.check"))
        store.create(path, b"first")
        overwrites = store.create(path, b"second")
        store.delete(path)
    except ExchangeError as error:
        raise InputError(str(error)) from None
    if overwrites:
        raise InputError(f"{root} ignores create-only writes (If-None-Match), which fedloom needs.")
    return f"The exchange {root} takes create-only writes."
