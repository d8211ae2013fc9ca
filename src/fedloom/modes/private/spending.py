"""The one way from a site's rows to a value that may leave it: through the ledger, with noise."""

import hashlib
import math

import numpy as np

from fedloom.data.rows import Floats, Mask
from fedloom.errors import BudgetError
from fedloom.exchange.address import Address
from fedloom.exchange.letter import Letter
from fedloom.exchange.messages import Alignment, SiteCounts
from fedloom.limits import MIN_ROWS
from fedloom.methods import routing
from fedloom.methods.blinding import pseudonyms, subkey
from fedloom.names import COORDINATOR, party_title, payload_for
from fedloom.parties import ledger, registration
from fedloom.parties.party import Party, remembered
from fedloom.privacy.budget import Budget, Purpose
from fedloom.privacy.rotation import normal
from fedloom.protocol import Step
from fedloom.seeds import derive


@remembered
def budget(party: Party) -> Budget:
    """Once the columns are known, which decides the shares."""
    alignment = party.from_coordinator(Step.ALIGN, 0, Alignment).message
    found = Budget.of(party.federation, len(alignment.statistics), len(alignment.surveyed))
    if party.name != COORDINATOR and not ledger.of(party).claim("shares", repr(found).encode()):
        raise BudgetError(f"{party_title(party.name)} has begun to spend by other shares.")
    return found


def charge(party: Party, *, sampled: bool, share: float = 1.0) -> None:
    ledger.of(party).charge(ledger.charge_for(party.federation, party.box.training, sampled), share)


def key_for(
    party: Party, shares: Budget, purpose: Purpose, round: int, *inputs: str
) -> bytes | None:
    """From which a release draws its noise: the same for the same inputs, so a retry is free.

    Other inputs are another release, and use up a later round's. None if none is left.
    """
    key, allowed = party.box.secret("noise", purpose, round, *inputs), shares.releases(purpose)
    first = round - 1 if allowed > 1 else 0
    if ledger.of(party).claim(purpose, subkey(key, "fingerprint"), max(first, 0), allowed):
        return key
    if allowed == 1:
        raise BudgetError(
            f"{party_title(party.name)} has spent this training's budget for its {purpose} on "
            "other values. Start a new training."
        )
    return None


def noised(
    party: Party,
    purpose: Purpose,
    values: Floats,
    round: int = 0,
    part: float = 1,
    context: str = "",
) -> Floats:
    """`part` is this site's, of the noise's variance. With the budget gone, only noise is left."""
    shares = Budget.of(party.federation) if purpose is Purpose.ROWS else budget(party)
    values = np.ascontiguousarray(values, np.float64)
    deviation = shares.noise(purpose) * math.sqrt(part)
    inputs = hashlib.sha256(values.data).hexdigest(), deviation.hex(), context
    if (key := key_for(party, shares, purpose, round, *inputs)) is None:
        key, values = party.box.secret("only noise", purpose, round, *inputs[1:]), 0 * values
    result: Floats = values + deviation * normal(key, len(values))
    return result


def counts(party: Party, rows: int) -> SiteCounts:
    noisy = round(noised(party, Purpose.ROWS, np.array([rows], float))[0])
    most = party.federation.site(party.name).max_rows or math.inf
    return split(party, int(min(max(noisy, MIN_ROWS), most)))


def split(party: Party, rows: int) -> SiteCounts:
    """As the lots would fall on average."""
    held = int(rows * party.federation.validation)
    return SiteCounts(
        rows=rows, training_rows=rows - held, held_out_rows=held, has_features=True, has_labels=True
    )


@remembered
def used(party: Party) -> Mask:
    """Of the site's rows. In hybrid mode one of a person's holders uses them, and no other."""
    rows = registration.registered_rows(party).rows
    if not party.federation.uses_ids or rows.ids is None:
        return np.ones(len(rows), bool)
    letter = party.from_coordinator(Step.ALIGN, 0, Alignment)
    flags, sites = _holders(party, letter, len(rows)), len(party.sites)
    before, up_to = (
        routing.total_weight(flags, [float(k < end) for k in range(sites)])
        for end in (party.sites.index(party.name), sites)
    )
    lots = pseudonyms(derive("holder", party.federation.seed).to_bytes(8), rows.ids.tolist())
    chosen: Mask = lots[:, 0] % np.maximum(up_to, 1).astype(np.uint64) == before
    return chosen


def _holders(party: Party, letter: Letter[Alignment], rows: int) -> routing.Flags:
    """They come in the order of the site's pseudonyms."""
    if party.federation.matches_privately:
        order = party.box.payloads(Address(party.name, Step.REGISTER)).vector("order", np.int64)
    else:
        order = registration.channel(party).order
    width = routing.flag_bytes(len(party.sites))
    flags = letter.vector(payload_for(party.name, "holders"), np.uint8, rows * width)
    return flags.reshape(rows, width).take(np.argsort(order), axis=0)
