"""Local training: one site's Dataset and a Model give an update, evidence and figures."""

import logging
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fedloom.errors import InputError
from fedloom.methods import metrics as measures
from fedloom.methods import targets
from fedloom.models import card
from fedloom.models.torch import saving, scoring
from fedloom.models.torch.examples import Examples
from fedloom.models.torch.network import Network
from fedloom.modes.families.networks import learning, updating
from fedloom.names import party_title, slug
from fedloom.parties import networks, reading
from fedloom.parties.labelled import labels_of
from fedloom.parties.party import Role
from fedloom.plain import artifacts
from fedloom.plain import evidence as evidence_file
from fedloom.plain.artifacts import Artifact
from fedloom.plain.model import Keys, SharedNetwork, agreed, federation_of
from fedloom.plain.run_log import RunLog
from fedloom.plain.samples import OWN, read_table
from fedloom.plain.updates import UpdateHeader

log = logging.getLogger("fedloom")


def train(
    data: Artifact,
    model: Artifact | None,
    site: str,
    settings: Keys,
    *,
    samples: Artifact | None,
    routed: Artifact | None,
    update: Artifact,
    evidence: Artifact,
    gradients: Artifact,
    metrics: Artifact,
    run: RunLog,
) -> None:
    name = artifacts.site_name(site) if site else artifacts.site_of(data)
    if name is None:
        raise InputError('Give site, or set metadata["site"] on the Dataset.')
    start = SharedNetwork.read(model.path) if model else None
    settings = start.settings_under(settings) if start else settings
    federation = federation_of(settings, {name: data.path})
    role, own = Role(name, federation), reading.site_rows(federation, name)
    with tempfile.TemporaryDirectory() as scratch:
        if start is None:
            start = SharedNetwork.first(agreed(settings, federation, [(name, own)]), Path(scratch))
        else:
            for note in (*own.notes, *own.rows.unfamiliar(start.part.features)):
                log.warning("%s", note)
        part, target, round = start.part, start.card.target, start.round + 1
        network = saving.load_part(
            start.folder, card.GLOBAL, part, target, federation.device, federation.seed
        )
        network.own_loss, before = networks.hook(role, "loss"), network.vector()

        labels, classes = labels_of(own, target), len(target.classes)
        inputs = own.rows.inputs(part.features, np.dtype(federation.precision))
        examples = Examples.of(inputs, labels.labels, classes)
        names = [] if own.rows.ids is None else own.rows.ids.tolist()
        ids = pd.Index(names, dtype="string", name="id")
        counts = _occurrences(role, ids, samples, len(examples))

        def scored(prefix: str) -> measures.Metrics:
            if not labels.can_score:
                return {}
            held_out = learning.NetworkScoring(role, network, examples.subset(labels.held))
            tally = held_out.tally(1 / counts[labels.held] if samples else None)
            found = measures.metrics([(tally, 1.0)], target.deviation)
            return {prefix + slug(key): value for key, value in found.items()}

        figures = scored("")
        training = examples.subset(labels.trains)
        wanted = measures.as_targets(training.labels, classes)
        trained_ids = ids[labels.trains] if len(ids) else ids
        _write_gradients(gradients.path, network, training, wanted, trained_ids)
        weights = targets.row_weights(counts[labels.trains])
        if routed:
            wanted, weights = _corrected(name, routed.path, trained_ids, wanted, classes)
        if samples or routed:
            training = training.retargeted(wanted, weights)
        rows = float(weights.sum())

        found = learning.gathered(role, network, training, round, None)
        about: dict[str, Any] = {"round": round, "seed": federation.seed, "target": target}
        header = evidence_file.EvidenceHeader(site=name, rows=rows, layout=network.layout, **about)
        evidence_file.write(evidence.path, found, before, header)
        updating.fit(role, network, training, round)
        made = UpdateHeader(site=name, rows=rows, start=start.card.hash, blueprint=start.blueprint)
        artifacts.write_arrays(update.path, network.layout.split(network.vector()), made)
        figures |= scored("trained_")

    for output in (update, evidence, gradients, metrics):
        output.metadata["site"] = name
    update.metadata["rows"] = rows
    artifacts.show(metrics, {"round": round, "rows": rows, **figures})
    run.metrics({f"site_{key}/{slug(name)}": value for key, value in figures.items()}, round)


def _occurrences(role: Role, ids: pd.Index[Any], samples: Artifact | None, rows: int) -> Any:
    """For each row, how many sites hold its sample."""
    if samples is None:
        return np.ones(rows)
    if not role.federation.uses_ids:
        raise InputError("samples needs the ID column, and mode: hybrid.")
    held = read_table(samples.path, "The map of samples", "occurrences", site=role.name)
    return _of_rows(role.name, held, ids, "map of samples")["occurrences"].to_numpy(np.float64)


def _write_gradients(
    path: str, network: Network, training: Examples, wanted: Any, ids: pd.Index[Any]
) -> None:
    """Always on the site's own labels: corrected ones would feed back into the correction."""
    errors = wanted[:0]
    if len(ids):
        errors = measures.predictions(scoring.scores(network, training), training.classes) - wanted
    pd.DataFrame(errors, ids, _columns(wanted)).reset_index().to_parquet(path, index=False)


def _corrected(site: str, path: str, ids: Any, own: Any, classes: int) -> tuple[Any, Any]:
    """Labels and row weights, once all holders of each sample are heard."""
    means, sent = _columns(own), [OWN + column for column in _columns(own)]
    table = read_table(path, "The routed gradients", "weight", *means, *sent, site=site)
    table = _of_rows(site, table, ids, "routed gradients")
    trust, mean = table["weight"].to_numpy(), table[means].to_numpy()
    before = table[sent].to_numpy()
    before = np.where(np.isfinite(before), before, mean)  # with none, its own label stands
    return targets.corrected(own, before, mean, trust, classes), targets.row_weights(trust)


def _of_rows(site: str, table: pd.DataFrame, ids: Any, what: str) -> pd.DataFrame:
    places = pd.Index(table["id"]).get_indexer(ids)
    if not len(ids) or (places < 0).any():
        raise InputError(
            f"{party_title(site)} has rows that are not under its name in the {what}. "
            "Give register_ids the same Dataset, with the same site name and ID column."
        )
    rows: pd.DataFrame = table.iloc[places]
    return rows


def _columns(targets: Any) -> list[str]:
    return [f"gradient_{number}" for number in range(targets.shape[1])]
