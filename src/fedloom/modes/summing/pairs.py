"""A site's keys with its neighbours, and its check that a sum really hides it.

Keys travel in the sites' own signed registrations, so the coordinator cannot sit between two.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fedloom.errors import VerificationError
from fedloom.exchange.address import Address
from fedloom.exchange.draft import Draft
from fedloom.names import payload_for
from fedloom.parties.party import Party, remembered
from fedloom.privacy import cover, masks
from fedloom.protocol import Step


class _Neighbourhood(NamedTuple):
    keys: dict[str, bytes]
    rows: dict[str, int]  # as each has signed them: the coordinator could understate them


def ring(party: Party) -> masks.Ring:
    return _ring(tuple(party.federation.sites))


_ring = lru_cache(maxsize=1)(masks.Ring)


def greet(party: Party, draft: Draft, rows: int) -> None:
    """Of two neighbours, the one whose name sorts first draws their key."""
    neighbours = ring(party).neighbours(party.name)
    draft.attach_vector("rows", [party.name, *neighbours], np.array([rows], np.int64))
    for other in neighbours:
        if party.name < other:
            draft.attach_secret(payload_for(other, "pair"), [party.name, other])


def masker(party: Party, context: str, factors: Mapping[str, float] | None = None) -> masks.Masker:
    """For a sum over the sites in `factors`, or over all."""
    keys = _neighbourhood(party).keys
    listed = {site: key for site, key in keys.items() if factors is None or site in factors}
    return masks.Masker(party.name, listed, context)


def require_cover(party: Party, factors: Mapping[str, float], *, by_rows: bool) -> None:
    keys, rows = _neighbourhood(party)
    sizes = rows if by_rows else dict.fromkeys(rows, 1)
    found, least = (
        1 + len(cover.covering(party.name, keys, factors, sizes)),
        party.federation.min_sites,
    )
    if found < least:
        raise VerificationError(
            f"it refuses a sum in which {found} site(s) have real weight beside its own, itself "
            f"included: the job asks for {least}"
        )


@remembered
def _neighbourhood(party: Party) -> _Neighbourhood:
    own = party.box.payloads(Address(party.name, Step.REGISTER))
    keys, rows = {}, {party.name: int(own.vector("rows", np.int64, 1)[0])}
    for other in ring(party).neighbours(party.name):
        theirs = party.box.payloads(Address(other, Step.REGISTER))
        rows[other] = max(1, int(theirs.vector("rows", np.int64, 1)[0]))
        drawn, second = (own, other) if party.name < other else (theirs, party.name)
        keys[other] = drawn.secret(payload_for(second, "pair"))
    return _Neighbourhood(keys, rows)
