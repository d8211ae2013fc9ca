"""ID registration and gradient routing, on Parquet files with the IDs as they are."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from fedloom.data import ids as id_rule
from fedloom.data import sources
from fedloom.data.read import text
from fedloom.errors import InputError
from fedloom.methods import blinding, routing
from fedloom.names import listed, party_title
from fedloom.parties import reading
from fedloom.parties.samples import overlap_of
from fedloom.plain import artifacts
from fedloom.plain.artifacts import Artifact
from fedloom.plain.model import Keys, SharedNetwork, agreed, federation_of
from fedloom.plain.run_log import RunLog
from fedloom.plain.weights import given_shares

log = logging.getLogger("fedloom")
OWN = "own_"  # before the name of a column that holds what the site itself sent


def register(
    datasets: Sequence[Artifact],
    settings: Keys,
    *,
    samples: Artifact,
    occurrences: Artifact,
    overlap: Artifact,
    model: Artifact,
    run: RunLog,
) -> None:
    if not (settings.get("id") or settings.get("label") or settings.get("model")):
        raise InputError("Give id, the column to match by; label, for a first model; or both.")
    named = ((artifacts.site_of(d) or f"site-{n}", d.path) for n, d in enumerate(datasets, 1))
    federation = federation_of(settings, artifacts.by_site(named, "datasets"))
    ids: dict[str, list[str]] = {site: [] for site in federation.sites}

    def sites() -> Iterator[tuple[str, reading.SiteRows]]:
        """One site's rows are in memory at a time."""
        for name in federation.sites:
            site = reading.site_rows(federation, name)
            if site.rows.ids is not None:  # in horizontal mode they may repeat
                ids[name] = list(dict.fromkeys(site.rows.ids.tolist()))
            yield name, site

    if federation.label or "model" in settings:
        SharedNetwork.first(agreed(settings, federation, sites()), Path(model.path))
    else:
        for name in federation.sites:
            request = reading.request(federation, name, label_required=False, unique_ids=False)
            found = sources.read(reading.site_source(federation, name), request).ids
            if found is None:
                raise InputError(f"{party_title(name)} has no IDs.")
            ids[name] = list(dict.fromkeys(found.tolist()))

    sample_map, ordered = _mapped(ids)
    places = np.concatenate(sample_map.positions)
    table = pd.DataFrame(
        {
            "id": pd.array(np.concatenate(list(ordered.values())), "string"),
            "site": np.repeat(list(ids), [len(own) for own in ids.values()]),
            "occurrences": sample_map.occurrences()[places],
        }
    ).sort_values(["id", "site"])
    table.to_parquet(samples.path, index=False)
    table.drop(columns="site").drop_duplicates("id").to_parquet(occurrences.path, index=False)
    common = overlap_of(sample_map)
    artifacts.write_json(overlap.path, {"sites": list(ids), **common.model_dump()})
    figures = {"ids": common.ids, "shared_ids": common.ids - common.occurrences.get(1, 0)}
    overlap.metadata.update(figures)
    if federation.id and len(ids) > 1 and not figures["shared_ids"]:
        log.warning("No ID is at two sites. Leading zeros, prefixes and letter case count.")
    run.metrics({f"overlap/{key}": count for key, count in figures.items()}, 0)


def route(
    gradients: Sequence[Artifact],
    samples: Artifact,
    weights: Artifact | None,
    shares: Mapping[str, float] | None,
    *,
    routed: Artifact,
    run: RunLog,
) -> None:
    held = read_table(samples.path, "The map of samples", "site")
    if held.empty:
        raise InputError("The map of samples is empty. Give register_ids the ID column.")
    sample_map, ids = _mapped(
        {str(s): own["id"].unique().tolist() for s, own in held.groupby("site")}
    )
    sent = artifacts.by_site(((artifacts.site_of(g), g.path) for g in gradients), "gradients")
    if strangers := [site for site in sent if site not in ids]:
        raise InputError(f"The map of samples has {listed(ids)}, and no site {listed(strangers)}.")
    given = given_shares(weights, shares, dict.fromkeys(sent, 1.0), complete=False)
    # As in a sealed round, a holder counts by its trust and not by its number of rows.
    factors = {site: x.trust if weights else x.weight for site, x in given.shares.items()}
    own = {site: _gradients(site, path, ids[site]) for site, path in sent.items() if factors[site]}
    columns = list(next(iter(own.values())).columns)
    if odd := [site for site, table in own.items() if set(table.columns) != set(columns)]:
        raise InputError(f"The gradients of {listed(odd)} have other columns than {columns}.")

    def contributions() -> Iterator[routing.Contribution]:
        for site, table in own.items():
            values, present = table[columns].fillna(0).to_numpy(), table[columns[0]].notna()
            number = list(ids).index(site)
            yield routing.Contribution(number, factors[site], values, present.to_numpy())

    sums, senders = routing.blind_sums(sample_map, contributions(), len(columns), np.float64)
    total = routing.total_weight(senders, [factors.get(site, 0) for site in ids])
    means = sums / np.where(total > 0, total, 1)[:, None]
    parts = []
    for (site, names), places in zip(ids.items(), sample_map.positions, strict=True):
        part = pd.DataFrame(means[places], columns=columns)
        part.insert(0, "id", names)
        if site in sent:
            mine = own[site] if site in own else _gradients(site, sent[site], names, counts=False)
            part = part.join(mine.add_prefix(OWN))
        parts.append(part.assign(weight=total[places], site=site).sort_values("id"))
    table = pd.concat(parts)
    table[["site", *table.columns.drop("site")]].to_parquet(routed.path, index=False)
    figures = {"samples": sample_map.samples, "routed": int((total > 0).sum())}
    routed.metadata.update(figures)
    run.metrics({f"routing/{key}": count for key, count in figures.items()}, given.round)


def read_table(path: str, what: str, *needed: str, site: str | None = None) -> pd.DataFrame:
    """With the IDs as all sites spell them."""
    try:
        table = pd.read_parquet(path, filters=[("site", "==", site)] if site else None)
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{what} cannot be read as Parquet.", str(error)) from None
    table = table.reset_index(drop=table.index.name != "id" or "id" in table)
    if missing := [name for name in ("id", *needed) if name not in table]:
        raise InputError(f"{what} has {listed(table.columns)}, and no column {listed(missing)}.")
    if table["id"].isna().any():
        raise InputError(f"{what} has a row with no ID.")
    written = text.as_text(text.of_series(table["id"]))
    return table.assign(id=text.mended(written, id_rule.IRREGULAR, id_rule.canonical).to_pandas())


def _gradients(site: str, path: str, ids: Any, *, counts: bool = True) -> pd.DataFrame:
    """A row for each of `ids`, with NaN where the site sent none."""
    what = f"The table of gradients of site '{site}'"
    table = read_table(path, what).set_index("id")
    numeric = table.select_dtypes("number").drop(columns=["site", "weight"], errors="ignore")
    if numeric.empty or numeric.shape != table.shape:
        raise InputError(f"{what} needs rows of `id` and numbers, none named site or weight.")
    if counts and not np.isfinite(table.to_numpy(np.float64, na_value=np.nan)).all():
        raise InputError(f"{what} holds NaN or infinity.")
    places = ids.get_indexer(table.index)
    if unknown := (places < 0).sum():
        raise InputError(f"{what} has {unknown:,} IDs that the map does not give that site.")
    if np.bincount(places).max() > 1:
        raise InputError(f"{what} repeats an ID.")
    return table.astype(np.float64).set_axis(places).reindex(range(len(ids)))


def _mapped(ids: Mapping[str, Any]) -> tuple[routing.SampleMap, dict[str, Any]]:
    """Also each site's IDs in the order of its positions. The key hides nothing here."""
    registered, ordered = [], {}
    for site, own in ids.items():
        names = blinding.pseudonyms(b"plain", own)
        order = routing.sorting_order(names)
        registered.append(names[order])
        ordered[site] = pd.Index(np.asarray(own, object)[order], dtype=object)
    return routing.map_samples(registered), ordered
