"""What some scored rows show of a model, in sums: a training's held-out rows, or all its folds'."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from fedloom.data.groups import Grouping
from fedloom.data.schema import Column, Target
from fedloom.errors import FedloomError, InputError
from fedloom.exchange import history
from fedloom.exchange.messages import Evaluation
from fedloom.frozen import Frozen
from fedloom.methods import intervals, metrics, paired
from fedloom.methods.decisions import Cut
from fedloom.methods.metrics import Array, Tally
from fedloom.modes import comparing, families, slicing
from fedloom.names import COORDINATOR
from fedloom.parties import central_test, reading
from fedloom.parties.party import Party
from fedloom.protocol import Step

PAYLOAD = "findings"
Totals = tuple[float, ...]  # of one slice


class ScoredRows(Frozen):
    target: Target
    tally: Tally | None
    cuts: tuple[Cut, ...] = ()  # at which the slices were counted
    whole: Totals = ()
    groups: dict[str, dict[str, Totals]] = {}  # noqa: RUF012  by column and name
    bands: tuple[Totals, ...] = ()
    gains: dict[str, paired.Paired] = {}  # noqa: RUF012  by site: over training alone


def of_held_out(
    party: Party, round: int, tally: Tally | None, evaluations: Mapping[str, Evaluation]
) -> ScoredRows:
    leads = {s: x.leads[round].over_alone for s, x in evaluations.items() if round in x.leads}
    found = ScoredRows(
        target=party.index.target,
        tally=tally if tally and tally.fits(party.classes) else None,
        gains={site: lead for site, lead in leads.items() if lead},
    )
    asked, sums = party.turn().asked, slicing.total(party, round, evaluations)
    if asked is None or sums is None:
        return found
    return _sliced(found, sums, asked.cuts[round], asked.groupings)


def of_test(party: Party, round: int, cut: Cut) -> ScoredRows:
    target, asked = party.index.target, party.turn().asked
    found = ScoredRows(target=target, tally=comparing.test_tally(party, round))
    if asked is None and not party.federation.threshold.value:
        return found
    _, labels, chosen = central_test.rows(party, party.features, target)
    groupings, columns = asked.groupings if asked else {}, {}
    for name, grouping in groupings.items():
        column = Column(name=name, kind="number" if grouping.numeric else "category")
        try:
            columns[name] = reading.test_column(party.federation, party.features, column).take(
                np.flatnonzero(chosen)
            )
        except InputError:  # a test set needs only the model's columns
            continue
    scores = families.learner(party.index.family).on_test(party, round).outputs()
    scored = scores, labels[chosen], np.ones(len(scores))
    sums = slicing.of_rows(*scored, party.classes, cut, groupings, columns, pooled=False)
    return _sliced(found, sums, cut, groupings)


def of_folds(party: Party) -> ScoredRows:
    """Each row is scored once, by the model of the fold that did not train on it."""
    target = party.index.target
    folds = [_rescaled(fold, target) for fold in _folds(party)]
    usable = [fold for fold in folds if fold.tally and fold.target.classes == target.classes]
    sliced, groups = [fold for fold in usable if fold.whole], dict[str, dict[str, Totals]]()
    for fold in sliced:
        for column, named in fold.groups.items():
            known = groups.setdefault(column, {})
            known |= {name: _added([known.get(name, ()), sums]) for name, sums in named.items()}
    gains = {s: paired.added((fold.gains.get(s), 1) for fold in usable) for s in party.sites}
    return ScoredRows(
        target=target,
        tally=metrics.pooled((fold.tally, 1) for fold in usable if fold.tally),
        cuts=tuple(cut for fold in sliced for cut in fold.cuts),
        whole=_added([fold.whole for fold in sliced]),
        groups=groups,
        bands=tuple(map(_added, zip(*(fold.bands for fold in sliced), strict=True))),
        gains={site: gain for site, gain in gains.items() if gain},
    )


def _folds(party: Party) -> Iterator[ScoredRows]:
    for fold in party.folds():
        last = max(fold.box.rounds(COORDINATOR, Step.PUBLISH), default=0)
        if (letter := history.publication(fold.box, last)) is None:
            raise FedloomError(f"Fold {fold.federation.fold} has not been trained.")
        yield letter.attached(PAYLOAD, ScoredRows)


def _rescaled(fold: ScoredRows, target: Target) -> ScoredRows:
    """Each fold standardises a regression's label by its own training rows."""
    if target.classes or fold.tally is None:
        return fold
    factor, shift = fold.target.rescaling(target)

    def scaled(sums: Totals) -> Totals:
        powers = (0, 0, 1, 1, 2, 0, 0, 0)
        return tuple(x * factor**power for x, power in zip(sums, powers, strict=False))

    return fold.model_copy(
        update={
            "tally": intervals.rescaled(fold.tally, factor, shift),
            "groups": {c: {n: scaled(x) for n, x in g.items()} for c, g in fold.groups.items()},
            "bands": tuple(map(scaled, fold.bands)),
        }
    )


def _sliced(
    found: ScoredRows, sums: Array, cut: Cut, groupings: Mapping[str, Grouping]
) -> ScoredRows:
    rows = map(tuple, sums.tolist())
    whole = next(rows)
    groups = {c: dict(zip(x.names, rows, strict=False)) for c, x in groupings.items()}
    update = {"cuts": (cut,), "whole": whole, "groups": groups, "bands": tuple(rows)}
    return found.model_copy(update=update)


def _added(parts: Sequence[Totals]) -> Totals:
    return tuple(map(sum, zip(*filter(None, parts), strict=True)))
