"""The family of a training: as the file says, as the model that it starts from, or by its data."""

from collections.abc import Collection

from fedloom.config.federation import Federation
from fedloom.config.learning import Family
from fedloom.data.schema import FeatureProfile, Target
from fedloom.errors import InputError
from fedloom.exchange.messages import Registration
from fedloom.methods.weighting.evidence import Arrays
from fedloom.models.card import GLOBAL
from fedloom.parties.reading import SiteRows
from fedloom.parties.start import Earlier

# Past these, trees are no default: the set-up's upload would pass 20 MB, or a round take too long.
_MOST_COLUMNS, _MOST_CLASSES = 3000, 100
_LEAST_ROWS = 1000  # of all sites; on most smaller tables the linear model is the better one


def surveys(federation: Federation, profile: FeatureProfile | None, site: SiteRows) -> Arrays:
    """A site makes them before the family is settled, since set-up has a single sum."""
    if not (_suit_trees(federation, profile) or _need_knots(federation, profile)):
        return {}
    from fedloom.models.trees import tables  # which a site with arrays need not load

    return dict(tables.surveys(site.rows, ~site.held))


def are_surveyed(federation: Federation, registrations: Collection[Registration]) -> bool:
    knotted = all(_need_knots(federation, given.features) for given in registrations)
    return knotted or would_be_trees(federation, registrations)


def would_be_trees(federation: Federation, registrations: Collection[Registration]) -> bool:
    """As far as the sites' columns and row counts can tell, and with no model to start from."""
    rows = sum(given.holding.rows for given in registrations)
    suited = all(_suit_trees(federation, given.features) for given in registrations)
    return suited and (federation.model.type == "trees" or rows >= _LEAST_ROWS)


def family(
    federation: Federation,
    registrations: Collection[Registration],
    target: Target,
    earlier: Earlier | None,
) -> Family:
    if not federation.has_global_model:
        return "networks"
    named = federation.model.type == "trees"
    trees = would_be_trees(federation, registrations)
    if named and not trees:
        raise InputError("model: trees needs tables with named columns, not arrays or a loader.")
    if earlier is None or GLOBAL not in earlier.model.parts:
        return "trees" if named or (trees and len(target.classes) <= _MOST_CLASSES) else "networks"
    part = earlier.model.parts[GLOBAL]
    if (part.family == "trees" and not federation.may_grow_trees) or (
        named and part.family != "trees"
    ):
        raise InputError(
            f"The model in start_from is of type {part.type}, which a training keeps, but this "
            "file asks for another. Take out start_from, or model, training and aggregation."
        )
    return part.family


def _need_knots(federation: Federation, profile: FeatureProfile | None) -> bool:
    return federation.model.type == "additive" and profile is not None and profile.layout == "table"


def _suit_trees(federation: Federation, profile: FeatureProfile | None) -> bool:
    if not federation.may_grow_trees or profile is None or profile.layout != "table":
        return False
    return federation.model.type == "trees" or len(profile.columns) <= _MOST_COLUMNS
