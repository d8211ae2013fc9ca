"""A masked sum to which each site adds a share of the noise."""

import math
from collections.abc import Collection, Iterable, Mapping

import numpy as np

from fedloom.data.rows import Floats
from fedloom.errors import VerificationError
from fedloom.exchange.draft import Draft
from fedloom.exchange.letter import Letter
from fedloom.exchange.messages import Masked
from fedloom.modes.summing import pairs
from fedloom.names import COORDINATOR
from fedloom.parties import attendance
from fedloom.parties.party import Party
from fedloom.privacy import masks

# A unit that followed the values would tell their size. Rounding to it also wipes out the last
# bits of the noise, which are not random enough to hide anything.
_UNIT = 2.0**-28


def part(party: Party, site: str, listed: Collection[str]) -> float:
    """Of the noise's variance. Masks cancel only over a site and all its listed neighbours.

    Their shares make the whole, even without that of one who helps the coordinator.
    """
    if not party.federation.sums_securely:
        return 1.0
    return 1 / max(sum(other in listed for other in pairs.ring(party).neighbours(site)), 1)


def excess(party: Party, listed: Collection[str]) -> float:
    """The deviation of all shares together, over that which the budget asks for."""
    return math.sqrt(sum(part(party, site, listed) for site in listed))


def send(
    party: Party,
    draft: Draft,
    payload: str,
    values: Floats,
    context: str,
    listed: Mapping[str, float],
) -> None:
    words = masks.to_words(values, 1.0, _UNIT, np.uint64)
    if party.federation.sums_securely:
        pairs.require_cover(party, dict.fromkeys(listed, 1.0), by_rows=False)
        pairs.masker(party, context, listed).mask(words, payload)
    draft.attach_vector(payload, [COORDINATOR], words)


def total(letters: Iterable[Letter[Masked]], payload: str, length: int) -> Floats:
    words = np.zeros(length, np.uint64)
    for letter in letters:
        try:
            words += letter.vector(payload, np.uint64, length)
        except VerificationError as error:
            if not letter.address.round:
                raise
            raise attendance.LostError({letter.address.sender: error.public}) from None
    return masks.from_words(words, _UNIT, np.float64)
