"""Who may be routed labels, and who does what in a vertical training with hidden ones.

A *partner* is a site without labels. The *lead* is the label holder whose part takes in the
partners' scores. With no partner, there is no lead.
"""

import json
import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

from fedloom import limits
from fedloom.config.federation import Federation
from fedloom.config.learning import Model
from fedloom.data.schema import Features
from fedloom.errors import InputError, VerificationError
from fedloom.exchange.messages import Index, SiteCounts
from fedloom.methods.asking import ASKS
from fedloom.names import listed, listed_sites, party_title
from fedloom.parties.party import Party

_SHARE = "If the label holders agree to show the labels, set share_labels: true."


class Roles(NamedTuple):
    lead: str | None
    partners: tuple[str, ...]


def of(federation: Federation, holdings: Mapping[str, SiteCounts]) -> Roles:
    """Refuses where a label could not be kept from a site that lacks it."""
    holders = [site for site, held in holdings.items() if held.has_labels]
    partners = tuple(site for site in holdings if site not in holders and federation.hides_labels)
    for site, held in holdings.items():
        check_as_declared(federation, site, held)
    require_consent(federation, holders)
    gaps = [site for site in holders if holdings[site].has_gaps]
    if federation.hides_labels and gaps and len(holders) > 1:
        raise InputError(
            f"{party_title(gaps[0])} has empty labels. Taking part would reveal to it the label of "
            f"those IDs, from the sites that know it. Leave those rows out. {_SHARE}"
        )
    # One that coordinates must be the lead, or it could take the pads off a partner's rows.
    rank = {s: (s == federation.coordinator.site, holdings[s].rows) for s in holders}
    lead = max(holders, key=rank.__getitem__) if partners and holders else None
    for site in holdings:
        if site in partners:
            check_partner(federation, site, holdings[site])
        elif site == lead:
            _check_model(federation, site)
        elif federation.mode == "vertical" and federation.model_of(site).type == "trees":
            raise InputError(
                f"{party_title(site)} has model: trees. In vertical mode, that is only for the "
                "label holder that takes in the scores of sites without labels."
            )
    if lead and federation.start_from:
        raise InputError(
            f"start_from cannot be used with sites that lack labels ({listed(partners)}): they "
            f"learn nothing that a new training could go on from. Take it out. {_SHARE}"
        )
    if lead and federation.folds:
        raise InputError(
            f"folds cannot be used with sites that lack labels ({listed(partners)}): each fold "
            f"would spend label_epsilon again. Take it out. {_SHARE}"
        )
    return Roles(lead, partners)


def require_consent(federation: Federation, holders: Collection[str]) -> None:
    """Routing shows each of `holders` the others' labels, so only the file can say who they are.

    No site can prove that its labels are real: a test of a guess would give the answer away.
    """
    routed = federation.uses_ids and not federation.is_private and len(holders) > 1
    agreed = federation.share_labels or federation.privacy.label_holders
    if not routed or agreed or federation.has_one_owner:
        return
    line, other = "share_labels: true", "use mode: horizontal, which needs no IDs"
    if not federation.has_global_model:
        line = f"privacy: {{label_holders: {json.dumps([*holders], ensure_ascii=False)}}}"
        other = "name only those that may, and have the others leave that column out"
    raise InputError(
        f"The {listed_sites([*holders])} each bring the label '{federation.label}'. Each would "
        "learn the others' label for any ID that it registers, even if it has made its own up. "
        f"If all agree to that, add the line {line} to every copy of the file. If not, {other}."
    )


def check_as_declared(federation: Federation, site: str, holding: SiteCounts) -> None:
    if (named := federation.privacy.label_holders) and holding.has_labels != (site in named):
        raise InputError(
            f"{party_title(site)} has {'the' if holding.has_labels else 'no'} label "
            f"'{federation.label}', but privacy.label_holders names {listed(named)}."
        )


def check_partner(federation: Federation, site: str, holding: SiteCounts) -> None:
    lack = f"{party_title(site)} has no label '{federation.label}'"
    if not holding.has_features:
        raise InputError(f"{lack}, and no column to learn from.")
    if site == federation.coordinator.site:
        raise InputError(
            f"{lack}, and so cannot coordinate: it would hold both the masked labels and the key "
            f"to their masks. Let a label holder or a third party coordinate. {_SHARE}"
        )
    _check_model(federation, site)


def inputs_without_knots(features: Features) -> int:
    return math.prod(features.shape or (0,)) - sum(len(c.knots) for c in features.columns)


def check_size(site: str, features: Features, outputs: int) -> None:
    if features.shape is None:
        raise InputError(f"{party_title(site)} needs a table or arrays, to hide labels. {_SHARE}")
    for count, most, what in (
        (inputs_without_knots(features), limits.MAX_HIDDEN_INPUTS, f"inputs at site '{site}'"),
        (outputs, limits.MAX_HIDDEN_CLASSES, "classes"),
    ):
        if count > most:
            raise InputError(
                f"There are {count:,} {what}, over the limit of {most:,} with hidden labels. "
                f"{_SHARE}"
            )


def require_as_indexed(party: Party) -> None:
    """A site does not take the coordinator's word on who may see labels."""
    index = party.index
    is_whole = index.holdings.keys() == party.federation.sites.keys()
    if not is_whole or of(party.federation, index.holdings) != (index.lead, index.partners):
        raise VerificationError("The coordinator gives the sites other roles than their data does.")


def routes(index: Index, site: str) -> bool:
    """Whether its scores are in the routed mean."""
    return site == index.lead or (index.holdings[site].has_features and site not in index.partners)


def last_round(index: Index) -> float:
    """With one label holder, nothing changes once the last answer is taken in."""
    alone = index.lead and sum(routes(index, site) for site in index.holdings) == 1
    return ASKS + 1 if alone else math.inf


def model_type(federation: Federation, site: str) -> str:
    """Of the lead or a partner."""
    named = federation.site(site).model or "model" in federation.model_fields_set
    return federation.model_of(site).type if named else "additive"


def _check_model(federation: Federation, site: str) -> None:
    spec: Model = federation.model_of(site)
    if not (spec.is_linear or spec.type == "trees"):
        kind = "code of its own" if spec.type == "custom" else f"model: {spec.type}"
        raise InputError(
            f"{party_title(site)} has {kind}, but a site lacks the label '{federation.label}'. To "
            f"keep it hidden, the model must be additive, linear or trees. {_SHARE}"
        )
    if spec.class_weight or spec.monotone_constraints:
        raise InputError("mode: vertical has no use for class_weight or monotone_constraints.")
