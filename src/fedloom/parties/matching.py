"""From the sites' IDs to the map of samples, in the way that `privacy.matching` names.

Keyed: a site sends keyed hashes, which every site could make. Private: it sends the other sites
its IDs as points under a key of its own, and each adds its key and passes them on.
"""

from collections.abc import Mapping

import numpy as np

from fedloom.data.rows import Rows
from fedloom.errors import InputError, VerificationError
from fedloom.exchange.address import Address
from fedloom.exchange.draft import Draft
from fedloom.exchange.letter import Letter
from fedloom.exchange.messages import Matched, Registration
from fedloom.methods import blinding, matching, routing
from fedloom.methods.blinding import Pseudonyms
from fedloom.names import COORDINATOR, listed, party_title, payload_for
from fedloom.parties import blind
from fedloom.parties.party import Party
from fedloom.protocol import Step


def register(party: Party, draft: Draft, rows: Rows) -> None:
    key = blinding.subkey(blind.group_key(party), "matching")
    ids = np.empty(0, object) if rows.ids is None else rows.ids
    points = matching.of_ids(_own_key(party), key, lambda part: ids[part].tolist(), len(ids))
    order = routing.sorting_order(points)  # a file's order can give labels away
    draft.attach_vector("points", party.sites, points.take(order, axis=0))
    draft.attach_vector("order", [party.name], order.astype(np.int64))


def answer(party: Party, draft: Draft) -> Matched:
    counts = {}
    for site in (site for site in party.sites if site != party.name):
        letter = party.box.payloads(Address(site, Step.REGISTER))
        words, most = letter.vector("points", np.uint64), party.federation.site(site).max_rows
        if most is not None and len(words) > 4 * most:
            raise InputError(
                f"{party_title(site)} has {len(words) // 4:,} rows, over its max_rows: {most}."
            )
        try:
            names = matching.of_pair(_own_key(party), words.reshape(-1, 4))
        except ValueError:
            raise letter.malformed("its points are not those of IDs") from None
        draft.attach_vector(payload_for(site, "ids"), [COORDINATOR], names)
        counts[site] = len(names)
    return Matched(rows=counts)


def sample_map(party: Party, letters: Mapping[str, Letter[Registration]]) -> routing.SampleMap:
    sites, sizes = party.sites, [letter.message.holding.rows for letter in letters.values()]
    if not party.federation.matches_privately:
        return routing.map_samples(list(map(_keyed_names, letters.values(), sizes, strict=True)))
    answers = [party.box.read(Address(site, Step.MATCH), Matched) for site in sites]

    def names(own: int, other: int) -> Pseudonyms:
        payload = payload_for(sites[own], "ids")
        return answers[other].vector(payload, np.uint64, 2 * sizes[own]).reshape(-1, 2)

    try:
        return matching.linked(sizes, names)
    except ValueError as error:
        pair = listed(sites[number] for number in error.args)
        raise VerificationError(
            f"The pseudonyms of sites {pair} repeat, or contradict those of other pairs."
        ) from None


def private_channel(party: Party) -> blind.Channel:
    """Pads are made from the samples' numbers. From a hash of the ID, they would test a guess."""
    holdings, letter = party.index.holdings, party.index_letter
    for site, rows in party.box.read(Address(party.name, Step.MATCH), Matched).message.rows.items():
        if rows != holdings[site].rows:
            raise letter.malformed(
                f"it gives site '{site}' {holdings[site].rows:,} rows, which had {rows:,} matched"
            )
    rows = holdings[party.name].rows
    samples = letter.vector(payload_for(party.name, "map"), np.int64, rows)
    if matching.repeats(samples):  # two rows would share a pad
        raise letter.malformed("it gives two IDs the same number")
    order = party.box.payloads(Address(party.name, Step.REGISTER)).vector("order", np.int64, rows)
    names = np.column_stack([samples, np.zeros_like(samples)]).view(np.uint64)
    return blind.Channel(party.name, party.sites, blind.group_key(party), names, order)


def _own_key(party: Party) -> bytes:
    return party.box.secret("matching")


def _keyed_names(letter: Letter[Registration], rows: int) -> Pseudonyms:
    names = letter.vector("ids", np.uint64, 2 * rows).reshape(-1, 2)
    if not routing.is_sorted(names):
        raise letter.malformed("its IDs repeat or are out of order")
    return names
