"""Figures by slice of the held-out rows: asked for with the stop, and summed in `evaluate`.

Slices are, in order: all rows, the groups of each column, and a regression's bands of prediction.
"""

import base64
from collections.abc import Iterator, Mapping
from itertools import zip_longest
from typing import TYPE_CHECKING

import numpy as np

from fedloom import modes
from fedloom.data.groups import Grouping, agreeing
from fedloom.errors import InputError, VerificationError
from fedloom.exchange.address import Address
from fedloom.exchange.messages import Asked, Evaluation, Record, Registration, Turn
from fedloom.methods import slices
from fedloom.methods.decisions import Cut
from fedloom.methods.metrics import Array, Tally
from fedloom.modes import deciding, summing
from fedloom.modes.summing import pairs
from fedloom.parties import rounds
from fedloom.parties.labelled import labelled, occurrences
from fedloom.parties.party import Party
from fedloom.parties.registration import registered_rows
from fedloom.privacy import masks
from fedloom.protocol import Step

if TYPE_CHECKING:
    from fedloom.data.columns import Cells

_TRUSTED = 0.5  # a site counts wholly or not at all: a fraction would mark its part of a sum


def groupings(party: Party, sites: list[str]) -> dict[str, Grouping]:
    """Of the columns in which these sites can fill two groups."""
    found = {}
    for column, edges in party.federation.report_by.items():
        named = {s: party.box.read(Address(s, Step.REGISTER), Registration).message for s in sites}
        given = {site: own.groups[column] for site, own in named.items() if column in own.groups}
        if not given and sites == party.sites:
            raise InputError(f"report_by names '{column}', which no site with labels has.")
        alone = None
        if given and not party.federation.has_global_model:
            alone = max(given, key=lambda site: named[site].holding.held_out_rows)
        if made := agreeing.grouping(column, [given[alone]] if alone else [*given.values()], edges):
            found[column] = made.model_copy(update={"site": alone})
    return found


def ask(party: Party, turn: Turn, record: Record) -> Asked | None:
    federation = party.federation
    is_wanted = federation.report_by or federation.threshold.value or not party.classes
    is_wanted = is_wanted and not party.index.target.shaped
    if not (is_wanted and federation.reports_in_full and federation.validation):
        return None
    sites = [site for site in record.shares if record.trust[site] >= _TRUSTED]
    sites = [site for site in sites if site not in party.index.partners]  # they score nothing
    if federation.sums_securely:
        says = rounds.call(party, turn.round)[0].says
        sites = [site for site in sites if site in says]
    cuts = {}
    for round in {turn.round, turn.round if turn.best is None else turn.best}:
        tally = None
        if federation.threshold.aim:  # the last round has no scores yet, and takes those before
            scored = min(round, turn.round - 1)
            uploads = rounds.counted_uploads(party, scored + 1)
            scores = {site: letter.message for site, letter in uploads.items()}
            pooled = summing.of(federation).held_out(party, scored, scores, record.trust)
            tally = pooled if isinstance(pooled, Tally) else None
        cuts[round] = deciding.cut(federation, party.index.target, tally)
    return Asked(
        sites=tuple(sites), groupings=groupings(party, sites), cuts=dict(sorted(cuts.items()))
    )


def answer(party: Party, turn: Turn) -> str:
    asked, federation = turn.asked, party.federation
    if asked is None or party.name not in asked.sites:
        return ""
    sums = np.zeros((len(asked.cuts), _count(asked, party.classes), slices.WIDTH))
    if labelled(party).can_score and _is_hidden(party, asked):
        held = np.flatnonzero(labelled(party).held)
        weights = 1 / occurrences(party)[held] if federation.uses_ids else np.ones(len(held))
        own = [name for name, x in asked.groupings.items() if x.site in (None, party.name)]
        columns = {name: registered_rows(party).groups[name] for name in own}
        for place, (round, cut) in enumerate(asked.cuts.items()):
            scores, labels = modes.learning(federation).held_out_scores(party, round)
            known = np.isfinite(labels) & np.isfinite(scores[:, 0])
            cells = {name: column.take(held[known]) for name, column in columns.items()}
            scored = scores[known], labels[known], weights[known]
            # The sites' counts vouch for a group only in a hidden sum, and if no row is shared.
            pooled = federation.sums_securely and not federation.uses_ids
            sums[place] = of_rows(*scored, party.classes, cut, asked.groupings, cells, pooled)
    words = masks.to_words(sums.ravel(), 1.0, _unit(party), np.uint64)
    if federation.sums_securely:
        context = f"{rounds.call(party, turn.round)[1]} {asked.model_dump_json()}"
        pairs.masker(party, context, dict.fromkeys(asked.sites, 1)).mask(words, "slices")
    return base64.b64encode(words.data).decode()


def of_rows(
    scores: Array,
    labels: Array,
    weights: Array,
    classes: int,
    cut: Cut,
    groupings: Mapping[str, Grouping],
    columns: Mapping[str, Cells],
    pooled: bool,
) -> Array:
    """Unless `pooled`, these rows' sums will be seen alone, and must keep the floor alone."""
    members, counts, strays = [np.ones(len(labels), bool)], [weights], {}
    for name, grouping in groupings.items():
        from fedloom.data.groups import naming  # which a coordinator's pod need not load

        found = np.full(len(labels), -1)
        if name in columns:
            found = naming.membership(columns[name], grouping)
            if pooled and not grouping.has_others:
                strays[len(members) + grouping.rest] = weights @ (found < 0)
            if pooled or grouping.has_others:  # or the total less the groups would show them
                found[found < 0] = grouping.rest
        members += [found == place for place in range(len(grouping.names))]
        counts += [np.ones(len(labels)) if grouping.site else weights] * len(grouping.names)
    if not pooled:
        members = [rows & kept for rows, kept in zip(members, slices.safe(members), strict=True)]
    if not classes:
        bands = slices.bands(scores[:, 0]) if members[0].any() else np.full(len(labels), -1)
        members += [bands == band for band in range(len(slices.BAND_EDGES) + 1)]
    weighted = zip_longest(members, counts, fillvalue=weights)
    sums = np.array([slices.sums(scores[x], labels[x], w[x], classes, cut) for x, w in weighted])
    sums[list(strays), 1] = list(strays.values())
    return sums


def total(party: Party, round: int, evaluations: Mapping[str, Evaluation]) -> Array | None:
    """Slices x sums, for the model of `round`. None if a site's part of a secure sum is lost."""
    asked = party.turn().asked
    if asked is None or round not in asked.cuts:
        return None
    shape = (len(asked.cuts), _count(asked, party.classes), slices.WIDTH)
    parts = list(_parts(asked, evaluations, int(np.prod(shape))))
    if not parts or (party.federation.sums_securely and len(parts) < len(asked.sites)):
        return None
    sums = masks.from_words(np.sum(parts, axis=0), _unit(party), np.float64).reshape(shape)
    found: Array = sums[list(asked.cuts).index(round)]
    held = sum(party.index.holdings[site].held_out_rows for site in asked.sites)
    adds_up = found[0, 0] > 0 and 0 <= found[:, 0].min() <= found[:, 0].max() <= held + 1
    return found if adds_up else None


def _parts(asked: Asked, evaluations: Mapping[str, Evaluation], length: int) -> Iterator[Array]:
    for site in filter(evaluations.__contains__, asked.sites):
        try:
            content = base64.b64decode(evaluations[site].slices)
        except ValueError:
            continue
        if len(content) == 8 * length:
            yield np.frombuffer(content, np.uint64)


def _is_hidden(party: Party, asked: Asked) -> bool:
    """Among enough others, if sums are to be secure."""
    try:
        if party.federation.sums_securely:
            pairs.require_cover(party, dict.fromkeys(asked.sites, 1), by_rows=False)
    except VerificationError:
        return False
    return True


def _count(asked: Asked, classes: int) -> int:
    groups = sum(len(grouping.names) for grouping in asked.groupings.values())
    return 1 + groups + (0 if classes else len(slices.BAND_EDGES) + 1)


def _unit(party: Party) -> float:
    rows = sum(site.held_out_rows for site in party.index.holdings.values())
    return masks.unit_for(rows * slices.MAX_ERROR**2, np.uint64)
