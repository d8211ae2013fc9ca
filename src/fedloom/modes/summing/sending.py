"""A site's side of a round's secure sum: evidence first, and once weights are fixed, its masks."""

import logging
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedloom import limits
from fedloom.errors import FedloomError
from fedloom.exchange.address import Address
from fedloom.exchange.draft import Draft
from fedloom.exchange.letter import SLICE
from fedloom.exchange.messages import Call, Evaluation, Masked, Turn, Upload
from fedloom.methods.blinding import subkey
from fedloom.methods.metrics import Tally
from fedloom.methods.weighting.evidence import FEATURES, Arrays
from fedloom.modes.global_model import checks
from fedloom.modes.summing import pairs, setup, tallies, withheld
from fedloom.names import COORDINATOR
from fedloom.parties import blind, rounds
from fedloom.parties.party import Party, remembered
from fedloom.privacy import evidence as disguise
from fedloom.privacy import masks
from fedloom.privacy.rotation import Array, Rotation
from fedloom.protocol import Step

log = logging.getLogger("fedloom.site")

SLACK = 1.5 * disguise.BLUR  # how far a sketch may lie from the update, as a share of its length


def send_update(
    party: Party, draft: Draft, turn: Turn, upload: Upload, update: NDArray[Any], evidence: Arrays
) -> Upload:
    trained, size = party.layout.trained, disguise.sketch_size(party.layout.trained)
    norm = checks.norm_of(update, trained)
    peak = checks.require_moderate(update[trained:], limits.MAX_STATISTIC, "update")
    gradients = disguise.coarser(evidence["gradients"], size, party.federation.seed)
    turned = disguise.sketches(
        _sketched(party, iter([(0, update[:trained])])),
        gradients,
        *(_rotation(party, round) for round in (turn.round, turn.round - 1)),
    )
    turned |= disguise.profile(evidence, _profile_rotation(party))
    draft.attach_arrays("turned", [party.name, COORDINATOR], turned)
    withheld.keep(party, draft, turn.round, update, upload.held_out)
    shown = {
        "held_out": tallies.shown(party, upload.held_out),
        "norm": norm,
        "peak": math.ldexp(1, math.frexp(peak)[1]),  # only its power of two
        "notes": () if party.name in turn.standing else setup.own_notes(party),
    }
    return upload.model_copy(update=shown)


def send_evaluation(party: Party, turn: Turn, evaluation: Evaluation) -> Evaluation:
    """The sites of the last round's sum make this one too, which saves a pod for each."""
    call, digest = rounds.call(party, turn.round)
    shown = {
        field: tallies.shown(party, getattr(evaluation, field)) for field in ("held_out", "alone")
    }
    masked = _masked_tally(party, evaluation.held_out, call, f"{digest} closing")
    return evaluation.model_copy(update={**shown, "masked": masked})


def mask(party: Party, draft: Draft, own: withheld.Withheld, call: Call, digest: str) -> Masked:
    scores = _masked_tally(party, own.tally, call, digest)
    if factor := call.factors.get(party.name):
        pairs.require_cover(party, call.factors, by_rows=True)
        masker = pairs.masker(party, digest, call.factors)
        kind, trained = word_type(party), party.layout.trained
        rest = np.empty(own.length - trained, np.uint64)

        def slices() -> Iterator[masks.Words]:
            for start in range(0, own.length, SLICE):
                head, tail = np.split(own.slice(start), [max(0, trained - start)])
                at = max(0, start - trained)
                rest[at : at + len(tail)] = masks.to_words(tail, factor, call.rest_unit, np.uint64)
                if len(head):
                    yield masker.mask(
                        masks.to_words(head, factor, call.unit, kind), "update", start
                    )

        draft.attach_slices("update", [party.name, COORDINATOR], slices())
        draft.attach_vector("rest", [party.name, COORDINATOR], masker.mask(rest, "rest"))
    return Masked(call=digest, scores=scores)


def require_as_shown(party: Party, round: int, own: withheld.Withheld) -> None:
    """For an update that was made a second time. Another would spoil the sum, and name nobody."""
    trained, upload = (
        party.layout.trained,
        party.box.payloads(Address(party.name, Step.TRAIN, round)),
    )
    heads = ((at, own.slice(at)[: trained - at]) for at in range(0, trained, SLICE))
    now, shown = (
        _rotation(party, round).turn(_sketched(party, heads)),
        upload.arrays("turned")["update"],
    )
    if np.linalg.norm(now - shown) > SLACK * np.linalg.norm(shown):
        raise FedloomError(
            "its process ended after it had trained, and training again gave another update"
        )


def word_type(party: Party) -> type[np.uint32] | type[np.uint64]:
    """As wide as the weights themselves."""
    return np.uint32 if party.layout.dtype == "float32" else np.uint64


def _sketched(party: Party, slices: Iterator[tuple[int, NDArray[Any]]]) -> Array:
    whole = np.sum(
        [checks.sketch(party).project(values, start) for start, values in slices], axis=0
    )
    return disguise.coarser(
        whole, disguise.sketch_size(party.layout.trained), party.federation.seed
    )


def _masked_tally(party: Party, tally: Tally | None, call: Call, context: str) -> str:
    if party.name not in call.says:
        return ""
    pairs.require_cover(party, call.says, by_rows=False)
    return tallies.masked(
        party, tally, call.says[party.name], pairs.masker(party, context, call.says)
    )


def _rotation(party: Party, round: int) -> Rotation:
    return disguise.round_rotation(
        blind.group_key(party), round, disguise.sketch_size(party.layout.trained)
    )


@remembered
def _profile_rotation(party: Party) -> Rotation:
    """One for all rounds, since an absent site's last profile stands in for it."""
    return Rotation(subkey(blind.group_key(party), "profiles"), FEATURES)
