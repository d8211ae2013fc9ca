"""The sample-to-site map and its occurrence counts."""

from collections.abc import Mapping

import numpy as np

from fedloom import limits
from fedloom.config.federation import Federation
from fedloom.errors import InputError
from fedloom.exchange.draft import Draft
from fedloom.exchange.letter import Letter
from fedloom.exchange.messages import Registration
from fedloom.methods import routing
from fedloom.names import COORDINATOR, payload_for
from fedloom.parties import matching
from fedloom.parties.party import Party, remembered
from fedloom.summary import Overlap


def attach_map(party: Party, draft: Draft, letters: Mapping[str, Letter[Registration]]) -> Overlap:
    sample_map = matching.sample_map(party, letters)
    overlap = checked_overlap(party.federation, sample_map)
    holders = sample_map.holders()
    for site, held in zip(party.sites, sample_map.positions, strict=True):
        readers = [COORDINATOR, *[site] * party.federation.matches_privately]
        draft.attach_vector(payload_for(site, "map"), readers, held.astype(np.int64))
        draft.attach_vector(payload_for(site, "holders"), [site], holders.take(held, axis=0))
    return overlap


@remembered
def read_map(party: Party) -> routing.SampleMap:
    letter, holdings = party.index_letter, party.index.holdings
    return routing.SampleMap(
        [letter.vector(payload_for(s, "map"), np.int64, holdings[s].rows) for s in party.sites]
    )


def checked_overlap(federation: Federation, sample_map: routing.SampleMap) -> Overlap:
    counts = sample_map.occurrences()
    held = dict(zip(federation.sites, sample_map.positions, strict=True))
    apart = [site for site, places in held.items() if counts[places].max() == 1]
    # A hybrid site may have people of its own, but a vertical one would learn nothing.
    if len(held) > 1 and len(apart) >= (1 if federation.mode == "vertical" else len(held)):
        sizes = ", ".join(f"'{site}' has {len(places):,}" for site, places in held.items())
        raise InputError(
            f"Site '{apart[0]}' shares no ID with any other site ({sizes}). Check that all spell "
            f"'{federation.id}' alike: leading zeros, prefixes and letter case count."
        )
    return overlap_of(sample_map)


def overlap_of(sample_map: routing.SampleMap) -> Overlap:
    counts, holders, held = sample_map.occurrences(), sample_map.holders(), sample_map.positions
    shared = [
        np.unpackbits(holders.take(places, axis=0), axis=1, count=len(held), bitorder="little")
        .sum(axis=0)
        .tolist()
        for places in held
        if len(held) <= limits.MAX_PAIRED_SITES
    ]
    histogram = enumerate(np.bincount(counts).tolist())
    return Overlap(
        ids=sample_map.samples,
        occurrences={sites: ids for sites, ids in histogram if ids},
        shared=tuple(map(tuple, shared)),
    )
