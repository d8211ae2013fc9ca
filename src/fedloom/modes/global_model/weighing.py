"""Weights for the average of the sites' updates, in horizontal and hybrid mode."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedloom import limits
from fedloom.errors import VerificationError
from fedloom.exchange.draft import Draft
from fedloom.exchange.letter import SLICE, Arrays, Letter
from fedloom.exchange.messages import Layout, RoundWeights, Share, Turn, Upload
from fedloom.methods import weighting
from fedloom.methods.weighting.evidence import evidence_problem
from fedloom.methods.weighting.sketch import Sketch
from fedloom.modes.global_model import solving
from fedloom.names import COORDINATOR
from fedloom.parties import attendance, blind
from fedloom.parties.party import Party, remembered
from fedloom.protocol import Step

_MAX_EVIDENCE_BYTES = 16 * 2**20


def weigh(party: Party, turn: Turn, draft: Draft) -> RoundWeights:
    present = attendance.take(
        party, Step.TRAIN, turn, Upload, lambda letter: _inspect(party, letter)
    )
    result = weighting.weigh(
        party.federation.weighting,
        present.findings,
        memory(party, turn.round - 1),
        sites=party.sites,
        outputs=party.index.target.outputs,
        step_rate=newton.rate if (newton := solving.method(party)) else None,
    )
    draft.attach_arrays("memory", [COORDINATOR], result.memory)
    shares = {
        site: Share(
            weight=result.weights[site],
            trust=result.trust[site],
            scale=result.scales[site],
            contribution=result.contributions[site],
        )
        for site in present.letters
    }
    paired = len(party.sites) <= limits.MAX_PAIRED_SITES
    return RoundWeights(
        shares=shares,
        absent=present.absent,
        uploads={site: letter.digest for site, letter in present.letters.items()},
        influence=tuple(map(tuple, result.influence.tolist())) if paired else (),
        routing=result.trust,
        senders=dict.fromkeys(present.letters, turn.round),
        notes=result.notes,
    )


def memory(party: Party, round: int) -> Arrays:
    """What the rule kept after `round`."""
    return party.from_coordinator(Step.WEIGH, round, RoundWeights).arrays("memory") if round else {}


@remembered
def _sketch(party: Party) -> Sketch:
    return Sketch(party.layout.trained, party.federation.seed)


def _inspect(party: Party, letter: Letter[Upload]) -> weighting.SiteRound:
    layout, outputs = party.layout, party.index.target.outputs
    holding = party.index.holdings[letter.address.sender]
    if not 0 < letter.message.size <= holding.training_rows:
        raise letter.malformed(
            f"it claims other than the {holding.training_rows:,} rows registered"
        )
    if party.federation.uses_ids:
        blind.check_sent(letter, holding.rows, outputs)
    sketch = _sketch(party)
    update, norm = _sketch_update(letter, layout, solving.update_length(party), sketch)
    evidence = letter.arrays("evidence", _MAX_EVIDENCE_BYTES)
    for values in evidence.values():
        _require_moderate(values, limits.MAX_STATISTIC, "evidence")
    if problem := evidence_problem(evidence, sketch_size=sketch.size, outputs=outputs):
        raise letter.malformed(problem)
    return weighting.SiteRound(letter.message.size, update, norm, evidence)


def _sketch_update(
    letter: Letter[Upload], layout: Layout, length: int, sketch: Sketch
) -> tuple[NDArray[Any], float]:
    """Reads the update once, a slice at a time."""
    total, square = np.zeros(sketch.size), 0.0
    for start in range(0, length, SLICE):
        values = letter.slice("update", layout.dtype, length, start)
        trained, statistics = np.split(values, [max(0, layout.trained - start)])
        _require_moderate(statistics, limits.MAX_STATISTIC, "update")
        if len(trained):
            with np.errstate(over="ignore", invalid="ignore"):
                part = float(trained @ trained)
            if not part <= limits.MAX_UPDATE**2:  # no value exceeds the norm, so mostly skipped
                _require_moderate(trained, limits.MAX_UPDATE, "update")
            square += part
            total += sketch.project(trained, start)
    return total, math.sqrt(square)


def _require_moderate(values: NDArray[Any], limit: float, what: str) -> None:
    peak = float(np.abs(values).max(initial=0))
    if not math.isfinite(peak):
        raise VerificationError(f"its {what} holds NaN or infinity")
    if peak > limit:
        raise VerificationError(f"its {what} holds huge values: {peak:.3g}, over {limit:.0e}")
