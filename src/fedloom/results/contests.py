"""The evidence on the published model: against a constant, its start and the alias's holder."""

from collections.abc import Mapping
from typing import Any

from fedloom.exchange.messages import Evaluation, NoisedTally
from fedloom.methods import constant, metrics, paired
from fedloom.modes import comparing
from fedloom.parties.party import Party
from fedloom.tracking.report.numbers import number


def of_model(
    party: Party,
    round: int,
    held_out: metrics.Tally | NoisedTally | None,
    evaluations: Mapping[str, Evaluation],
    trust: Mapping[str, float],
) -> dict[str, Any]:
    """As fields of the summary. Each site's rows count by its trust."""
    target, test, on_test = party.index.target, None, {}
    noised = held_out.over_constant if isinstance(held_out, NoisedTally) else None
    if isinstance(held_out, NoisedTally):
        held_out = None
    if held_out and not target.fits(held_out):  # its secure sum lacked a site
        held_out = None
    if party.federation.test is not None:
        test, on_test = comparing.test_tally(party, round), comparing.test_leads(party, round)
    leads = {site: x.leads[round].over for site, x in evaluations.items() if round in x.leads}
    against = {
        rival: paired.Contest(
            held_out=paired.added((x.get(rival), trust.get(site, 0)) for site, x in leads.items()),
            test=on_test.get(rival),
        )
        for rival in filter(
            None, (party.index.start_hash, party.turn().holder, *comparing.CONSTANTS)
        )
    }
    ways = [against.pop(name) for name in comparing.CONSTANTS]
    if target.shaped:
        best = next((contest for contest in ways if contest.won), ways[0])
        return {"against": against, "against_constant": best, "constant": "the same"}
    if (tally := test or held_out) is None:
        by_noised = {"against_constant": paired.Contest(held_out=noised), "constant": "the same"}
        return {"against": against, **(by_noised if noised else {})}
    usual = constant.answer(tally)
    value = number(usual * target.deviation + target.mean)
    return {
        "against": against,
        "against_constant": constant.contest(held_out, test),
        "constant": f"'{target.classes[int(usual)]}'" if target.classes else value,
        "rare_class": constant.rare_class(tally, target.classes),
    }
