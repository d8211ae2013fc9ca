"""The sites' scores as one table: the joint prediction, who scored it, and why it is as it is."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fedloom.data import predictions
from fedloom.data.rows import Rows
from fedloom.data.schema import Features, Target
from fedloom.methods.decisions import Cut
from fedloom.methods.mixing import Partial
from fedloom.models.joint import loading
from fedloom.models.joint.lead import Cases, LeadPart

Array = NDArray[Any]
_TOP, _BLOCK = 3, 2048


@dataclass(frozen=True, eq=False)
class OwnColumns:
    """Of the site for which the table is."""

    site: str
    features: Features
    places: Array  # of its rows in the table
    effects: Callable[[Array, Array], Array]  # rows x columns, for some rows and their directions


@dataclass(eq=False)
class JointScore:
    """The weighted mean of the sites' scores. Partners' go into the label holder's."""

    target: Target
    cut: Cut | None
    count: int
    weights: Mapping[str, float]
    scores: dict[str, Partial] = field(default_factory=dict)
    columns: OwnColumns | None = None
    _lead: str = ""
    _terms: dict[str, Partial] = field(default_factory=dict)
    _baseline: Array | float = 0.0

    def add_lead(
        self,
        site: str,
        part: LeadPart,
        rows: Rows,
        features: Features,
        places: Array,
        partners: Mapping[str, Partial],
        elsewhere: bool = False,
    ) -> None:
        """After the other label holders. With `elsewhere`, one of them has every row."""
        inputs, trees = loading.inputs(rows, features), part.alone or part.joined
        routed = np.any(
            [np.full(self.count, elsewhere), *(x.present for x in self.scores.values())], axis=0
        )
        cases = Cases(
            inputs,
            loading.values(inputs, features) if trees else inputs[:, :0].T,
            {s: x.take(places) for s, x in partners.items() if s in part.mix.of_scores},
            routed[places],
        )
        self.scores[site] = Partial.placed(part.scores(cases), places, self.count)
        for name, term in part.terms(cases).items():
            held = cases.partners[name].present
            self._terms[name] = Partial.placed(term[held], places[held], self.count)
        self._lead, self._baseline = site, part.baseline
        self.columns = OwnColumns(
            site, features, places, lambda at, to: part.by_column(cases.take(at), features, to)
        )

    def table(self) -> pd.DataFrame:
        """A row that no site scored stays empty."""
        return self._table(self.total())

    def total(self) -> Array:
        return sum(self._shares().values(), self._nothing())

    def explained(self, site: str, others: list[str]) -> pd.DataFrame:
        """With the shares of `site` and `others`, which add up to the raw score."""
        shares = self._shares()
        table = self._table(total := self.total())
        directions, fraction = self._directions(total), self._fraction(self._lead or site)
        baseline = fraction * self._baseline + self._nothing()
        for name, term in self._terms.items():
            shares[name] = fraction * term.scores
            shares[self._lead] = shares[self._lead] - shares[name]
        if self._lead:
            shares[self._lead] = shares[self._lead] - baseline
        usual = (baseline * directions).sum(axis=1) + self.target.mean
        table["baseline"] = np.where(table["sites"] == "", np.nan, usual)
        for name in sorted({site, *others}):
            share = (shares.get(name, self._nothing()) * directions).sum(axis=1)
            given = self.scores.get(name) or self._terms.get(name)
            table[f"share_{name}"] = np.where(given.present, share, np.nan) if given else np.nan
        return table.assign(**self._top_columns(directions * fraction))

    def _nothing(self) -> Array:
        return np.zeros((self.count, self.target.outputs))

    def _fraction(self, site: str) -> Array:
        held = {name: self.weights[name] * x.present[:, None] for name, x in self.scores.items()}
        total = sum(held.values(), np.zeros((self.count, 1)))
        divisor: Array = np.where(total > 0, total, 1)
        fraction: Array = held.get(site, 0.0) / divisor
        return fraction

    def _shares(self) -> dict[str, Array]:
        return {site: self._fraction(site) * given.scores for site, given in self.scores.items()}

    def _directions(self, scores: Array) -> Array:
        """Along which a score is told: of many classes, the predicted one over their mean."""
        if self.target.outputs == 1:
            sign = -1 if self.cut and not self.cut.positive else 1
            return np.full((self.count, 1), sign * self.target.deviation)
        chosen: Array = np.eye(self.target.outputs)[scores.argmax(axis=1)]
        return chosen - 1 / self.target.outputs

    def _top_columns(self, directions: Array) -> dict[str, Array]:
        if (own := self.columns) is None or not (columns := own.features.columns):
            return {}
        ranks, names = (
            min(_TOP, len(columns)),
            np.array([f"{own.site}.{c.name}" for c in columns], object),
        )
        top, sizes = np.full((self.count, ranks), None), np.full((self.count, ranks), np.nan)
        for start in range(0, len(own.places), _BLOCK):
            places = own.places[start : start + _BLOCK]
            effects = own.effects(start + np.arange(len(places)), directions[places])
            order = np.argsort(-np.abs(effects), axis=1, kind="stable")[:, :ranks]
            top[places], sizes[places] = names[order], np.take_along_axis(effects, order, axis=1)
        return {
            f"{kind}_{rank + 1}": found[:, rank]
            for rank in range(ranks)
            for kind, found in (("reason", top), ("effect", sizes))
        }

    def _table(self, scores: Array) -> pd.DataFrame:
        scorers = dict(sorted((self.scores | self._terms).items()))
        flags = np.column_stack(
            [np.zeros(self.count, bool), *(x.present for x in scorers.values())]
        )
        packed = np.packbits(flags, axis=1)
        _, first, pattern = np.unique(
            packed.view(f"V{packed.shape[1]}"), return_index=True, return_inverse=True
        )
        table, names = (
            predictions.frame(scores, self.target, self.cut),
            np.array(["", *scorers], object),
        )
        if not (scored := flags.any(axis=1)).all():
            if self.target.classes:  # or the gaps would turn whole-number classes into floats
                table["prediction"] = table["prediction"].astype(object)
            table = table.iloc[np.flatnonzero(scored)].reindex(table.index)
        labels = ["+".join(names[flags[row]]) for row in first]
        return table.assign(sites=np.array(labels, object)[pattern.reshape(-1)])
