"""Scores raw rows with a saved model, through the reader and encoder that trained it."""

import importlib
import logging
import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fedloom.config.files import FileFormat
from fedloom.data import arrays, predictions, sources
from fedloom.data.rows import Request, Rows
from fedloom.data.schema import Features
from fedloom.errors import InputError
from fedloom.models import card
from fedloom.models.reasons.explaining import Explainer
from fedloom.names import listed, party_title

log = logging.getLogger("fedloom")

# Each has `load_part` and `scores`. Only the one that is needed is imported, so trees
# are served without torch.
_JOINT = "fedloom.models.joint.loading"
_LOADERS = {
    "lead": _JOINT,
    "partner": _JOINT,
    "networks": "fedloom.models.torch.saving",
    "trees": "fedloom.models.trees.loading",
}


class Predictor:
    def __init__(self, folder: str | os.PathLike[str], device: str = "auto") -> None:
        folder = Path(folder)
        self.card = card.read_card(folder)
        self._lead = next((s for s, part in self.card.parts.items() if part.role == "lead"), None)
        if self.card.absent_parts and not self._lead:
            raise InputError(
                f"{folder} is one site's part of a joint model, and no use without those of "
                f"{listed(self.card.absent_parts)}. Score together, with `fedloom site --score`."
            )
        self._models = {
            name: _loader(part.role or part.family).load_part(
                folder, name, part, self.card.target, device
            )
            for name, part in self.card.parts.items()
        }
        self._explainer = Explainer(folder, self.card)

    def predict(
        self,
        data: Any,
        format: FileFormat | None = None,
        *,
        explain: bool = False,
        as_table: bool = False,
    ) -> Any:
        """One row for each of `data`: a DataFrame, an array, a path or a loader.

        It is a DataFrame. A model with an array of outputs gives that array, unless `as_table`.

        A model that was trained on a loader also takes a mapping of its arguments to arrays.

        A vertical model takes a mapping from site to such data, and gives one row per ID. It also
        takes one DataFrame whose columns are named `<site>.<column>`.

        `explain` adds the columns with the largest effects on each row's score.
        """
        format = format or FileFormat()
        if self.card.mode == "vertical":
            if isinstance(data, Mapping):
                return self._by_id(data, format, explain)
            if isinstance(data, pd.DataFrame):
                return self._side_by_side(data, format, explain)
            raise InputError(
                f"A vertical model needs data from each site: {listed(self.card.parts)}."
            )
        if isinstance(data, Mapping) and self.card.parts[card.GLOBAL].features.layout == "loader":
            data = partial(_named_arrays, data)
        elif isinstance(data, Mapping):
            raise InputError("This is one global model. It takes one table, not one for each site.")
        rows, scores = self._score(card.GLOBAL, data, format, "The data")
        shaped = self.card.target.shaped
        if shaped and not (shaped.predicted_columns or as_table or explain):
            return scores
        table = predictions.frame(scores, self.card.target, self.card.threshold)
        if explain:
            table = table.join(self._explainer(scores, {card.GLOBAL: (np.arange(len(rows)), rows)}))
        if isinstance(data, pd.DataFrame):
            table.index = data.index
        if rows.written_ids is not None:
            as_given = isinstance(data, pd.DataFrame) and self.card.id in data
            ids: Any = data[self.card.id].array if as_given else rows.written_ids
            table.insert(0, self.card.id or "id", pd.array(ids), allow_duplicates=True)
        return table

    def _score(
        self, name: str, data: Any, format: FileFormat, owner: str, *, joined: bool = False
    ) -> tuple[Rows, NDArray[np.float64]]:
        """The lead's scores have to wait for the other sites'."""
        part = self.card.parts[name]
        request = Request(
            owner,
            self.card.label,
            self.card.target.task,
            self.card.id,
            columns=part.columns,
            format=format.over(part.reading),
            label_required=False,
            unique_ids=joined,
            expected=part.features,
            labels=self.card.target.shaped.names if self.card.target.shaped else (),
        )
        is_array = isinstance(data, np.ndarray)
        rows = (
            arrays.array_rows({"x": data}, request, owner)
            if is_array
            else sources.read(data, request)
        )
        if name == self._lead:
            warn_of(rows, part.features)
            return rows, np.zeros(0)
        return rows, raw_scores(part.role or part.family, self._models[name], rows, part.features)

    def _by_id(self, data: Mapping[str, Any], format: FileFormat, explain: bool) -> pd.DataFrame:
        if not data or data.keys() - self.card.parts.keys():
            raise InputError(
                f"The model has parts for {listed(self.card.parts)}, but was given data for "
                f"{listed(data) or 'no site'}."
            )
        scored = {
            site: self._score(site, source, format, party_title(site), joined=True)
            for site, source in data.items()
        }
        ids, written = (
            np.concatenate(
                [np.array(getattr(r, kind).tolist(), object) for r, _ in scored.values()]
            )
            for kind in ("ids", "written_ids")
        )
        places, distinct = pd.factorize(ids)  # in the order of first appearance
        if len(scored) > 1 and len(distinct) == len(ids) and self._lead not in scored:
            raise InputError(f"The sites share no ID. Check that all spell '{self.card.id}' alike.")
        split = np.split(places, np.cumsum([len(rows) for rows, _ in scored.values()])[:-1])
        pieces = {site: (at, *scored[site]) for site, at in zip(scored, split, strict=True)}
        table = self._joined(pieces, len(distinct), explain)
        table.insert(0, self.card.id or "id", written[np.unique(places, return_index=True)[1]])
        return table

    def _side_by_side(self, data: pd.DataFrame, format: FileFormat, explain: bool) -> pd.DataFrame:
        """A site whose cells in a row are all empty does not hold that row."""
        pieces = {}
        for site, part in self.card.parts.items():
            names = {f"{site}.{column.name}": column.name for column in part.features.columns}
            own = data[[name for name in names if name in data]].rename(columns=names)
            if (holds := own.notna().any(axis=1).to_numpy()).any():
                scored = self._score(site, own[holds], format, party_title(site))
                pieces[site] = np.flatnonzero(holds), *scored
        if not pieces:
            raise InputError(
                f"The columns must be named <site>.<column>, for {listed(self.card.parts)}."
            )
        return self._joined(pieces, len(data), explain).set_axis(data.index)

    def _joined(
        self,
        pieces: Mapping[str, tuple[NDArray[Any], Rows, NDArray[Any]]],
        count: int,
        explain: bool,
    ) -> pd.DataFrame:
        from fedloom.methods.mixing import Partial  # which a global model need not load
        from fedloom.models.joint.table import JointScore

        parts, lead = self.card.parts, self._lead
        given = {s: Partial.placed(x, at, count) for s, (at, _, x) in pieces.items() if s != lead}
        routed = {site: scores for site, scores in given.items() if not parts[site].role}
        weights = {site: part.weight for site, part in parts.items()}
        joint = JointScore(self.card.target, self.card.threshold, count, weights, routed)
        if lead and lead in pieces:
            places, rows, _ = pieces[lead]
            joint.add_lead(lead, self._models[lead], rows, parts[lead].features, places, given)
        elif not routed:
            raise InputError(f"The model needs data from the label holder '{lead}'.")
        if not explain:
            return joint.table()
        if lead:
            return joint.explained(lead, list(parts))
        reasons = self._explainer(joint.total(), {s: piece[:2] for s, piece in pieces.items()})
        return joint.table().join(reasons)


def _named_arrays(arrays: Mapping[str, Any]) -> list[tuple[dict[str, Any], int]]:
    """As a dataset, with a label that is never read."""
    columns = {name: np.asarray(values) for name, values in arrays.items()}
    if len({values.shape[:1] for values in columns.values()} | {()}) != 2:
        raise InputError(f"The arrays {listed(columns)} must each have one entry per row.")
    return [
        (dict(zip(columns, row, strict=True)), 0) for row in zip(*columns.values(), strict=True)
    ]


def raw_scores(family: str, model: Any, rows: Rows, features: Features) -> NDArray[np.float64]:
    scores: NDArray[np.float64] = _loader(family).scores(model, rows, features)
    warn_of(rows, features)
    return scores


def warn_of(rows: Rows, features: Features) -> None:
    for note in (*rows.notes, *rows.unfamiliar(features)):
        log.warning("%s", note)


def _loader(family: str) -> ModuleType:
    return importlib.import_module(_LOADERS[family])
