"""Weights for the average of the sites' updates, in horizontal and hybrid mode."""

from collections.abc import Callable

from fedloom import limits
from fedloom.config import rules
from fedloom.config.federation import Federation
from fedloom.exchange.draft import Draft
from fedloom.exchange.letter import Arrays, Letter
from fedloom.exchange.messages import RoundWeights, Share, Turn, Upload
from fedloom.methods import weighting
from fedloom.methods.weighting import contribution, noisy
from fedloom.methods.weighting.rating import Finding
from fedloom.modes import families, summing
from fedloom.names import COORDINATOR
from fedloom.parties import attendance, blind, rounds
from fedloom.parties.party import Party
from fedloom.protocol import Step


def weigh(party: Party, turn: Turn, draft: Draft) -> RoundWeights:
    present = attendance.take(
        party, Step.TRAIN, turn, Upload, lambda letter: _inspect(party, letter)
    )
    result = weighting.weigh(
        _rule(party.federation),
        present.findings,
        memory(party, turn.round - 1),
        sites=party.sites,
        outputs=party.index.target.outputs,
        step_rate=families.aggregator(party.index.family).step_rate(party),
    )
    draft.attach_arrays("memory", [COORDINATOR], result.memory)
    paired = len(party.sites) <= limits.MAX_PAIRED_SITES
    weights = RoundWeights(
        shares=shares_of(result),
        absent=present.absent,
        uploads={site: letter.digest for site, letter in present.letters.items()},
        influence=tuple(map(tuple, result.influence.tolist())) if paired else (),
        routing=result.trust,
        senders=dict.fromkeys(present.letters, turn.round),
        notes=_notes(party, result),
    )
    return summing.of(party.federation).call(party, draft, turn, weights, present.letters)


def shares_of(result: weighting.Weighing) -> dict[str, Share]:
    return {
        site: Share(
            weight=weight,
            trust=result.trust[site],
            scale=result.scales[site],
            contribution=result.contributions[site],
        )
        for site, weight in result.weights.items()
    }


def _rule(federation: Federation) -> str | Callable[[weighting.Round], weighting.Rating]:
    if federation.is_private and federation.weighting == "contribution":
        return noisy.rate if len(federation.sites) > 2 else "size"
    return rules.weighting_rule(federation)


def has_no_profiles(party: Party, kept: Arrays) -> bool:
    """Of targets with a shape, some kinds show nothing by which they could be rated."""
    return bool(party.index.target.shaped) and "counts" in kept and not kept["counts"].any()


def memory(party: Party, round: int) -> Arrays:
    """What the rule kept after `round`."""
    return rounds.weighed(party, round).arrays("memory") if round else {}


def _inspect(party: Party, letter: Letter[Upload]) -> weighting.SiteRound:
    holding = party.index.holdings[letter.address.sender]
    if not 0 < letter.message.size <= holding.training_rows:
        raise letter.malformed(
            f"it claims other than the {holding.training_rows:,} rows registered"
        )
    if Step.ROUTE in party.plan.round:
        blind.check_sent(letter, holding.rows, party.index.target.outputs)
    return summing.of(party.federation).rated(party, letter)


def _notes(party: Party, result: weighting.Weighing) -> tuple[str, ...]:
    if not has_no_profiles(party, result.memory):
        return result.notes
    others = (note for note in result.notes if note != contribution.NOTES[Finding.TOO_LITTLE])
    return (
        "fedloom cannot tell whether the sites' targets are sound, so none loses weight for them.",
        *others,
    )
