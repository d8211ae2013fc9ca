"""Reads a site's data as the federation file describes it."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedloom import limits
from fedloom.config import hooks
from fedloom.config.federation import Federation
from fedloom.config.values import is_hook
from fedloom.data import holdout, sources
from fedloom.data.rows import Request, Rows
from fedloom.data.schema import Features
from fedloom.errors import InputError
from fedloom.names import party_title


@dataclass(frozen=True)
class SiteRows:
    rows: Rows  # in the order of their IDs, if they have any
    held: NDArray[np.bool_]
    digest: str
    notes: tuple[str, ...]


def source(federation: Federation, data: Any, site: str | None) -> Any:
    if is_hook(data):
        loader = hooks.resolve(data, federation.folder)
        return functools.partial(hooks.call, loader, site=site, folder=federation.folder)
    return federation.locate(data) if isinstance(data, str) else data


def site_source(federation: Federation, site: str) -> Any:
    data = federation.site(site).data
    if data is None:
        raise InputError(f"{party_title(site)} has no data in this copy of the federation file.")
    return source(federation, data, site)


def request(federation: Federation, site: str | None, **changes: Any) -> Request:
    """How to read a site's data or, with no site, the test set."""
    own = None if site is None else federation.site(site)
    settings: dict[str, Any] = {
        "owner": "The test set" if site is None else party_title(site),
        "label": federation.label,
        "task": federation.task,
        "id": None if site is None else federation.id,
        "ignore": federation.ignore + (own.ignore or () if own else ()),
        "columns": federation.columns if own is None or own.columns is None else own.columns,
        "format": own.format.over(federation.format) if own and own.format else federation.format,
        "label_required": federation.has_global_model,
        "unique_ids": site is not None and federation.uses_ids,
    }
    return Request(**settings | changes)


def site_rows(federation: Federation, site: str, parts: tuple[str, ...] | None = None) -> SiteRows:
    rows = sources.read(site_source(federation, site), request(federation, site, parts=parts))
    title, notes, digest = party_title(site), list(rows.notes), rows.digest
    rows = rows.recoded(federation.classes)
    if federation.uses_ids and rows.ids is None:
        raise InputError(f"{title} has no IDs, which mode: {federation.mode} needs.")
    held = holdout.held_out(rows, federation.validation, federation.seed, by_id=federation.uses_ids)
    # One order, whatever the file's: it decides the batches, and so the model.
    order = np.arange(len(rows)) if rows.ids is None else rows.id_order()
    if federation.has_global_model and not rows.labelled.all():
        notes.append(f"{title}: {(~rows.labelled).sum():,} rows have no label and are left out.")
        order = order[rows.labelled[order]]
    order = order[~_wild_labels(rows, title, notes)[order]]
    if rows.ids is not None or len(order) < len(rows):
        rows, held = rows.take(order), held[order]
    if federation.validation and held.sum() < limits.MIN_ROWS:
        notes.append(
            f"{title} is too small to hold out {limits.MIN_ROWS} rows, and scores no model."
        )
        if not federation.uses_ids:  # or else other sites hold out the same people
            notes[-1] += " It trains on all its rows."
            held = np.zeros_like(held)
    if (count := int((~held).sum())) < limits.MIN_ROWS:
        raise InputError(
            f"{title} has {count} rows to train on. It needs at least {limits.MIN_ROWS}: "
            "what it sends would give single rows away."
        )
    return SiteRows(rows, held, digest, tuple(notes))


def test_rows(federation: Federation, features: Features) -> tuple[Rows, list[str]]:
    """Those with a label that can be used, and notes on them."""
    asked = request(federation, None, expected=features)
    rows = sources.read(source(federation, federation.test, None), asked)
    notes = rows.unfamiliar(features)
    usable = rows.labelled & ~_wild_labels(rows, asked.owner, notes)
    rows = rows if usable.all() else rows.take(np.flatnonzero(usable))
    return rows.recoded(federation.classes), notes


def _wild_labels(rows: Rows, owner: str, notes: list[str]) -> NDArray[np.bool_]:
    if (wild := rows.wild_labels).any():
        notes.append(
            f"{owner} has a label far from all its others in {wild.sum():,} of its rows. Such a "
            "row is left out, as a typing error or a code for no value."
        )
    return wild
