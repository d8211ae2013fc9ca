"""Reads a site's data as the federation file describes it."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fedloom import limits
from fedloom.config import hooks
from fedloom.config.federation import Federation
from fedloom.config.values import is_hook
from fedloom.data import holdout, sources, spelling
from fedloom.data.rows import Request, Rows
from fedloom.data.schema import Column, Features
from fedloom.errors import InputError
from fedloom.names import party_title

if TYPE_CHECKING:
    from fedloom.data.columns import Cells


@dataclass(frozen=True)
class SiteRows:
    rows: Rows  # in the order of their IDs, if they have any
    held: NDArray[np.bool_]
    digest: str
    notes: tuple[str, ...]
    groups: Mapping[str, Cells] = field(default_factory=dict)  # the columns of `report_by`
    folds: tuple[NDArray[np.bool_], ...] = ()  # in a fold's training, what each fold holds out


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
        "labels": federation.labels,
        "task": federation.task,
        "own_loss": bool(federation.training.loss),
        "id": None if site is None else federation.id,
        "ignore": federation.ignore + (own.ignore or () if own else ()),
        "columns": federation.columns if own is None or own.columns is None else own.columns,
        "format": own.format.over(federation.format) if own and own.format else federation.format,
        "label_required": federation.has_global_model,
        "unique_ids": site is not None and federation.uses_ids,
    }
    if listed := [n for n, x in federation.privacy.ranges.items() if isinstance(x[0], str)]:
        categories = (*settings["format"].categories, *listed)
        settings["format"] = settings["format"].model_copy(update={"categories": categories})
    return Request(**settings | changes)


def site_rows(
    federation: Federation, site: str, parts: tuple[str, ...] | None = None, secret: int = 0
) -> SiteRows:
    """Under `privacy.epsilon` no row's fate depends on another, and `secret` draws their lots."""
    rows, groups, digest = _with_groups(federation, site, parts)
    title, notes = party_title(site), list(rows.notes)
    rows = rows.recoded(federation.classes)
    if federation.uses_ids and rows.ids is None:
        raise InputError(f"{title} has no IDs, which mode: {federation.mode} needs.")
    seed, apart = (
        (secret, True) if federation.is_private else (federation.seed, federation.uses_ids)
    )
    held = holdout.held_out(rows, federation.validation, seed, by_id=apart)
    folds = []
    if federation.folds and federation.fold:
        folds = holdout.folds(rows, federation.folds, federation.seed, by_id=federation.uses_ids)
        held = folds[federation.fold - 1]
    # One order, whatever the file's: it decides the batches, and so the model.
    order = np.arange(len(rows)) if rows.ids is None else rows.id_order()
    if federation.has_global_model and not rows.labelled.all():
        notes.append(f"{title}: {(~rows.labelled).sum():,} rows have no label and are left out.")
        order = order[rows.labelled[order]]
    if not federation.is_private:
        order = order[~_wild_labels(rows, title, notes)[order]]
    if rows.ids is not None or len(order) < len(rows):
        rows, held, folds = rows.take(order), held[order], [fold[order] for fold in folds]
        groups = {name: cells.take(order) for name, cells in groups.items()}
    if federation.validation and held.sum() < limits.MIN_ROWS and not federation.is_private:
        notes.append(
            f"{title} is too small to hold out {limits.MIN_ROWS} rows, and scores no model."
        )
        if not federation.uses_ids:  # or else other sites hold out the same people
            notes[-1] += " It trains on all its rows."
            held = np.zeros_like(held)
    if (count := len(held) if federation.is_private else int((~held).sum())) < limits.MIN_ROWS:
        raise InputError(
            f"{title} has {count} rows to train on. It needs at least {limits.MIN_ROWS}: "
            "what it sends would give single rows away."
        )
    return SiteRows(rows, held, digest, tuple(notes), groups, tuple(folds))


def _with_groups(
    federation: Federation, site: str, parts: tuple[str, ...] | None
) -> tuple[Rows, dict[str, Cells], str]:
    """Also the digest. A column under `ignore` is read if it is reported by, and then set aside."""
    asked, wanted = request(federation, site, parts=parts), federation.report_by
    keys = {spelling.key(name): name for name in wanted}
    ignore = tuple(name for name in asked.ignore if spelling.key(name) not in keys)
    rows = sources.read(site_source(federation, site), replace(asked, ignore=ignore))
    if not wanted:
        return rows, {}, rows.digest
    from fedloom.data.tables import TableRows

    if not isinstance(rows, TableRows):
        raise InputError(f"{asked.owner} has no table, and report_by needs named columns.")
    groups = {keys[k]: x for name, x in rows.columns.items() if (k := spelling.key(name)) in keys}
    if federation.has_global_model and (lacking := [n for n in wanted if n not in groups]):
        raise InputError(f"{asked.owner} has no column '{lacking[0]}', which report_by names.")
    aside = set(map(spelling.key, asked.ignore))
    features = {name: x for name, x in rows.columns.items() if spelling.key(name) not in aside}
    return replace(rows, columns=features), groups, rows.digest


def test_rows(federation: Federation, features: Features) -> tuple[Rows, list[str]]:
    """Those with a label that can be used, and notes on them."""
    asked = request(federation, None, expected=features)
    rows = sources.read(source(federation, federation.test, None), asked)
    notes = rows.unfamiliar(features)
    usable = rows.labelled & ~_wild_labels(rows, asked.owner, notes)
    rows = rows if usable.all() else rows.take(np.flatnonzero(usable))
    return rows.recoded(federation.classes), notes


def test_column(federation: Federation, features: Features, column: Column) -> Cells:
    """Of the same rows, whether or not it is among the `features`."""
    from fedloom.data.tables import TableRows

    alone = features.model_copy(update={"columns": (column,)})
    if not isinstance(rows := test_rows(federation, alone)[0], TableRows):
        raise InputError("The test set is no table.")
    return rows.paired(alone)[0][1]


def _wild_labels(rows: Rows, owner: str, notes: list[str]) -> NDArray[np.bool_]:
    if (wild := rows.wild_labels).any():
        notes.append(
            f"{owner} has a label far from all its others in {wild.sum():,} of its rows. Such a "
            "row is left out, as a typing error or a code for no value."
        )
    return wild
