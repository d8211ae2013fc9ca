"""Contribution weighting: updates and evidence give each site's weight and trust."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from fedloom import limits
from fedloom.config import rules
from fedloom.data.schema import Target
from fedloom.errors import InputError, VerificationError
from fedloom.exchange.messages import Share
from fedloom.frozen import Frozen
from fedloom.methods import weighting
from fedloom.methods.weighting import profiling, verdicts
from fedloom.methods.weighting.evidence import evidence_problem
from fedloom.methods.weighting.influence import ablation_influence
from fedloom.modes.global_model.checks import require_moderate
from fedloom.modes.global_model.weighing import shares_of
from fedloom.names import listed, party_title, slug
from fedloom.plain import artifacts
from fedloom.plain import updates as update_files
from fedloom.plain.artifacts import Artifact, Tensors
from fedloom.plain.evidence import START, EvidenceHeader, sketched
from fedloom.plain.model import SharedNetwork, checked
from fedloom.plain.run_log import RunLog
from fedloom.plain.weights import SiteWeights

log = logging.getLogger("fedloom")
_Evidence = Mapping[str, tuple[Tensors, EvidenceHeader]]
_UNRATED = "With no evidence, the sites' labels and the direction of their updates are not rated."


class _MemoryHeader(Frozen):
    round: int
    sites: tuple[str, ...]
    form: str  # the rule and the sizes of its arrays


def weigh(
    updates: Sequence[Artifact],
    evidence: Sequence[Artifact] | None,
    model: Artifact | None,
    previous: Artifact | None,
    rule: str,
    *,
    weights: Artifact,
    influence: Artifact,
    memory: Artifact,
    run: RunLog,
) -> SiteWeights:
    federation = checked(weighting=rule)
    saved = update_files.of_sites(updates, named=bool(evidence))
    shown = _evidence(evidence, list(saved)) if evidence else {}
    uploads, left_out = _uploads(saved, shown, model)
    header = next(iter(shown.values()))[1] if shown else None
    target = header.target if header else Target(task="regression")
    notes = [f"{party_title(site)} is left out: {why}." for site, why in left_out.items()]
    notes += [_UNRATED] * (not shown)
    if not uploads:
        raise InputError(" ".join(["No update can be used.", *notes]))

    form = f"{rule}, {len(next(iter(uploads.values())).update)}, {target.outputs}"
    now = _MemoryHeader(round=header.round if header else 1, sites=tuple(saved), form=form)
    kept: Tensors = {}
    if previous:
        kept, then = artifacts.read_arrays(previous.path, _MemoryHeader, "a weighting's memory")
        if then.form == form and set(saved) <= set(then.sites):
            now = then
        else:
            kept = {}
            notes.append("The rule, the model or the sites have changed, so ratings start anew.")
        now = now.model_copy(update={"round": then.round + 1})
    sites = now.sites
    result = weighting.weigh(
        rules.weighting_rule(federation), uploads, kept, sites=sites, outputs=target.outputs
    )
    if (
        not kept
    ):  # there is no earlier round to judge, so this one is, by the gradients at its start
        gradients = np.zeros(result.memory["updates"].shape)
        for site, upload in uploads.items():
            gradients[sites.index(site)] = upload.evidence["gradients"].mean(axis=0)
        first = ablation_influence(result.memory["updates"], result.memory["weights"], gradients)
        result = replace(result, influence=first)

    assessed = verdicts.assess(result.memory, sites=sites, classes=target.classes)
    rated = SiteWeights(
        round=now.round,
        shares=dict.fromkeys(saved, Share(weight=0, trust=0)) | shares_of(result),
        verdicts={site: assessed[site].verdict for site in uploads if shown},
        notes=(*notes, *(result.notes if shown or federation.rules else ())),
    )
    for note in rated.notes:
        log.warning("%s", note)
    artifacts.write_json(weights.path, rated.model_dump())
    artifacts.write_json(influence.path, {"sites": sites, "influence": result.influence.tolist()})
    artifacts.write_arrays(memory.path, result.memory, now)
    figures = {
        f"site_{key}/{slug(site)}": getattr(share, key)
        for site, share in rated.shares.items()
        for key in ("weight", "trust", "contribution")
    }
    run.metrics(figures, rated.round)
    return rated


def _evidence(given: Sequence[Artifact], sites: list[str]) -> _Evidence:
    what = "evidence from train_locally or save_evidence"
    read = [artifacts.read_arrays(one.path, EvidenceHeader, what) for one in given]
    found = artifacts.by_site(((header.site, (x, header)) for x, header in read), "evidence files")
    if list(found) != sites:
        raise InputError(
            f"The updates are of {listed(sites)}, but the evidence of {listed(found)}."
        )
    arrays, first = found[sites[0]]
    for site, (own, header) in found.items():
        if difference := header.layout.difference(first.layout):
            raise InputError(
                f"{party_title(site)} has another model than '{sites[0]}': {difference}."
            )
        if (header.target, header.seed) != (first.target, first.seed):
            raise InputError(
                f"{party_title(site)} has other classes or another seed than '{sites[0]}'."
            )
        if not np.allclose(own[START], arrays[START], equal_nan=True):
            raise InputError(
                f"The evidence of '{site}' and '{sites[0]}' was taken at different weights. All "
                "sites must start from the same, and take their evidence before they train."
            )
    return found


def _uploads(
    saved: Mapping[str, update_files.SavedUpdate], shown: _Evidence, model: Artifact | None
) -> tuple[dict[str, weighting.SiteRound], dict[str, str]]:
    """Those that can be rated, and what is wrong with the others. One is in memory at a time."""
    ours = SharedNetwork.read(model.path) if model and SharedNetwork.lies_in(model.path) else None
    update_files.require_one_start(saved, ours)
    if shown:
        arrays, header = next(iter(shown.values()))
        layout, seed, outputs = header.layout, header.seed, header.target.outputs
        start = arrays[START]
    else:
        state = update_files.read_state((model or next(iter(saved.values()))).path)
        layout, seed, outputs = ours.part.layout if ours else update_files.layout_of(state), 0, 1
        start = sketched(update_files.vector_of(state, layout, "the model"), layout, seed)
    rows = {site: x.rows or (shown[site][1].rows if shown else None) for site, x in saved.items()}
    uploads, left_out = {}, {}
    for site, size in update_files.sizes(rows).items():
        state = update_files.read_state(saved[site].path)
        vector = update_files.vector_of(state, layout, f"the update of '{site}'")
        found = {name: x for name, x in shown[site][0].items() if name != START} if shown else {}
        found = found or profiling.evidence(np.zeros((2, len(start))), {}, outputs)
        try:
            require_moderate(vector, limits.MAX_STATISTIC, "update")
            # With nothing to tell where the round began, no update has a length.
            change = (
                sketched(vector, layout, seed) - start if shown or model else np.zeros_like(start)
            )
            require_moderate(change, limits.MAX_UPDATE, "update")
            for values in found.values():
                require_moderate(values, limits.MAX_STATISTIC, "evidence")
            if problem := evidence_problem(found, sketch_size=len(start), outputs=outputs):
                raise VerificationError(problem)
        except VerificationError as error:
            left_out[site] = error.public
        else:
            uploads[site] = weighting.SiteRound(size, change, float(np.linalg.norm(change)), found)
    return uploads, left_out
