"""The label holder's part: a linear model that takes in the partners' scores, and maybe trees."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from fedloom.data.rows import Mask
from fedloom.data.schema import Features
from fedloom.methods.mixing import Mix, Partial
from fedloom.models.joint import forests
from fedloom.models.trees import storing
from fedloom.models.trees.forest import Forest

Array = NDArray[Any]


@dataclass(frozen=True, eq=False)
class Cases:
    """The label holder's rows, and what other sites have of them."""

    inputs: Array
    values: Array  # columns x rows, as trees take them; empty without trees
    partners: Mapping[str, Partial]  # those that have answered an ask
    routed: Mask  # another label holder's columns count too

    @property
    def joined(self) -> Mask:
        found: Mask = np.any([self.routed, *(x.present for x in self.partners.values())], axis=0)
        return found

    def take(self, rows: Array) -> Cases:
        partners = {site: given.take(rows) for site, given in self.partners.items()}
        return Cases(self.inputs[rows], self.values[:, rows], partners, self.routed[rows])

    def alone(self) -> Cases:
        return Cases(self.inputs, self.values, {}, np.zeros_like(self.routed))


@dataclass(frozen=True, eq=False)
class LeadPart:
    """Trees add to the linear scores: one forest for a row alone, another for a joined row."""

    mix: Mix
    alone: Forest | None = None
    joined: Forest | None = None

    def linear(self, cases: Cases) -> Array:
        terms = self.mix.terms(cases.inputs, cases.partners).values()
        scores: Array = sum(terms, self.mix.own(cases.inputs, cases.joined))
        return scores

    def scores(self, cases: Cases) -> Array:
        scores = self.linear(cases)
        for forest, rows, values in self._forests(cases):
            scores[rows] += forest.scores(forests.binned(values, forest.bins))
        return scores

    def terms(self, cases: Cases) -> dict[str, Array]:
        """By how much each partner moves the scores from what the own columns foresee of it."""
        terms = self.mix.terms(cases.inputs, cases.partners)
        if self.joined is not None:
            rows, outputs = cases.joined, len(self.joined.base)
            values = self.with_terms(cases)[:, rows]
            for number, site in enumerate(self.mix.of_scores):
                if site in terms:
                    columns = len(cases.values) + number * outputs + np.arange(outputs)
                    moved = forests.effect(self.joined, values, columns, 0.0)
                    terms[site][rows] += moved * cases.partners[site].present[rows, None]
        return terms

    def by_column(self, cases: Cases, features: Features, directions: Array) -> Array:
        """What each own column adds along each row's direction."""
        slopes = directions @ self.mix.fallback[:-1].T
        slopes += (directions * cases.joined[:, None]) @ self.mix.correction[:-1].T
        firsts = np.cumsum([0, *(column.width for column in features.columns[:-1])])
        effects: Array = np.add.reduceat((cases.inputs - self.mix.mean) * slopes, firsts, axis=1)
        for forest, rows, values in self._forests(cases):
            for column in forests.most_split(forest, len(cases.values)):
                moved = forests.effect(forest, values, [column], None)
                effects[rows, column] += (moved * directions[rows]).sum(axis=1)
        return effects

    @property
    def baseline(self) -> Array:
        """The fallback's linear score of an average row."""
        scores: Array = np.append(self.mix.mean, 1) @ self.mix.fallback
        return scores

    def with_terms(self, cases: Cases) -> Array:
        """What the joined forest splits on."""
        terms, absent = self.mix.terms(cases.inputs, cases.partners), 0 * self.baseline
        shape = len(cases.inputs), len(absent)
        found = (np.broadcast_to(terms.get(site, absent), shape).T for site in self.mix.of_scores)
        return np.vstack([cases.values, *found], dtype=np.float32)

    def _forests(self, cases: Cases) -> list[tuple[Forest, Mask, Array]]:
        joined, found = cases.joined, []
        if self.alone is not None and not joined.all():
            found.append((self.alone, ~joined, cases.values[:, ~joined]))
        if self.joined is not None and joined.any():
            found.append((self.joined, joined, self.with_terms(cases)[:, joined]))
        return found


def vector_of(part: LeadPart) -> NDArray[np.uint8]:
    mix = part.mix
    arrays = {"mean": mix.mean, "fallback": mix.fallback, "correction": mix.correction}
    for site in mix.of_scores:
        arrays |= {f"scores/{site}": mix.of_scores[site], f"foreseen/{site}": mix.foreseen[site]}
    for name, forest in (("alone", part.alone), ("joined", part.joined)):
        arrays |= {} if forest is None else {name: storing.vector_of(forest)}
    return packed(arrays)


def part_of(vector: NDArray[np.uint8]) -> LeadPart:
    arrays = unpacked(vector)
    sites = sorted(name.partition("/")[2] for name in arrays if name.startswith("scores/"))
    mix = Mix(
        arrays["mean"],
        arrays["fallback"],
        arrays["correction"],
        {site: arrays[f"scores/{site}"] for site in sites},
        {site: arrays[f"foreseen/{site}"] for site in sites},
    )
    grown = {name: storing.forest_of(arrays[name]) for name in arrays.keys() & {"alone", "joined"}}
    return LeadPart(mix, **grown)


def packed(arrays: Mapping[str, Array]) -> NDArray[np.uint8]:
    """The bytes of a safetensors file, which travel and are hashed as a network's weights are."""
    dense = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    return np.frombuffer(safetensors.numpy.save(dense), np.uint8)


def unpacked(vector: NDArray[np.uint8]) -> dict[str, Array]:
    arrays: dict[str, Array] = safetensors.numpy.load(vector.tobytes())
    return arrays
