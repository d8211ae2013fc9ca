"""The artifact `weights`, and the other ways to say how much each site counts."""

import math
from collections.abc import Mapping
from pathlib import Path

from pydantic import Field, ValidationError

from fedloom.errors import InputError
from fedloom.exchange.messages import Share
from fedloom.frozen import Frozen
from fedloom.names import listed
from fedloom.plain.artifacts import Artifact, site_name


class SiteWeights(Frozen):
    round: int = 1
    shares: dict[str, Share]
    verdicts: dict[str, str] = Field(default_factory=dict)
    notes: tuple[str, ...] = ()


def given_shares(
    weights: Artifact | None,
    shares: Mapping[str, float] | None,
    default: Mapping[str, float],
    *,
    complete: bool = True,
) -> SiteWeights:
    """For the sites in `default`. If `complete`, no other site may have any weight."""
    if weights and shares:
        raise InputError("Give weights or shares, not both.")
    try:
        if weights:
            given = SiteWeights.model_validate_json(Path(weights.path).read_bytes())
        else:
            numbers = (shares or default).items()
            given = SiteWeights(shares={site_name(s): Share(weight=n, trust=1) for s, n in numbers})
    except OSError, ValidationError:
        what = "weights is not the output of weigh_updates"
        raise InputError(f"{what if weights else 'shares needs a number for each site'}.") from None
    counted = {site for site, share in given.shares.items() if share.weight}
    if default.keys() - given.shares.keys() or (complete and counted - default.keys()):
        raise InputError(f"The weights are for {listed(given.shares)}, not for {listed(default)}.")
    own = {site: given.shares[site] for site in default}
    numbers_of = [min(share.weight, share.trust, share.scale) for share in own.values()]
    if min(numbers_of) < 0 or not 0 < sum(share.weight for share in own.values()) < math.inf:
        raise InputError("No weight may be negative, and at least one must be above 0.")
    return given.model_copy(update={"shares": own})
