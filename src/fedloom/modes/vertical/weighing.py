"""Weights for the joint score, in vertical mode."""

from fedloom.errors import InputError
from fedloom.exchange.draft import Draft
from fedloom.exchange.letter import Letter
from fedloom.exchange.messages import RoundWeights, Share, Turn, Upload
from fedloom.methods import blinding, targets
from fedloom.methods.weighting import verdicts
from fedloom.modes.vertical import products
from fedloom.parties import attendance, blind, roles
from fedloom.parties.party import Party
from fedloom.protocol import Step


def weigh(party: Party, turn: Turn, draft: Draft) -> RoundWeights:
    present = attendance.take(
        party, Step.TRAIN, turn, Upload, lambda letter: _inspect(party, letter)
    )
    uploads = {site: letter.message for site, letter in present.letters.items()}
    sending = [site for site in party.sites if _sends(party, site, turn.round)]
    if not uploads.keys() & sending:
        raise attendance.QuorumError(
            f"Round {turn.round} has no site with features. {attendance.describe(present.absent)}"
        )
    _require_agreement(party, uploads)
    gains = {site: upload.gain for site, upload in uploads.items() if upload.gain is not None}
    if turn.round:
        gains |= party.from_coordinator(Step.WEIGH, turn.round - 1, RoundWeights).message.gains
    trust = (
        targets.weights_from_gains(gains) if party.federation.weighting == "contribution" else {}
    )
    weights = {site: _weight(party, site, trust) for site in party.sites}
    # An absent site's last upload stands in, but never its labels from round 0.
    latest = turn.standing | dict.fromkeys(uploads, turn.round)
    senders = {site: latest[site] for site in sending if site in latest}
    counted = [*senders, *(party.index.partners if turn.round else ())]
    total = sum(weights[site] for site in counted)
    lead = uploads.get(party.index.lead or "")
    worth = {site: x.without for site, x in uploads.items() if x.without}
    worth |= lead.partners if lead else {}
    products.pass_on(party, draft, turn.round, present.letters)
    shares = {
        site: Share(
            weight=weights[site] / total if site in counted else 0.0,
            trust=trust.get(site, 1.0),
            contribution=worth[site].mean if site in worth else None,
        )
        for site in uploads
    }
    return RoundWeights(
        shares=shares,
        absent=present.absent,
        uploads={site: letter.digest for site, letter in present.letters.items()},
        gains=gains,
        routing=weights,
        senders=senders,
    )


def _require_agreement(party: Party, uploads: dict[str, Upload]) -> None:
    """Sites train on the mean of their labels, and opposite ones have a mean that says nothing."""
    odd = verdicts.odd_labels({s: x.disagreement for s, x in uploads.items()}, party.classes)
    if any(verdicts.is_grave(found, party.classes) for found in odd.values()):
        raise InputError(
            f"{verdicts.odd_labels_in_words(odd, party.classes, party.index.target.deviation)} "
            "Check how each codes the label and the IDs. Or take the label out of the wrong site's "
            "data."
        )


def _sends(party: Party, site: str, round: int) -> bool:
    return roles.routes(party.index, site) if round else party.index.holdings[site].has_labels


def _weight(party: Party, site: str, trust: dict[str, float]) -> float:
    weight = party.federation.site(site).weight or trust.get(site, 1.0)
    if party.federation.weighting == "size" and party.federation.site(site).weight is None:
        rows = {name: holding.rows for name, holding in party.index.holdings.items()}
        weight = rows[site] / max(rows.values())
    # As the blind sum has it, so that training and prediction agree.
    return max(1, blinding.integer_weight(weight)) / blinding.FULL_WEIGHT


def _inspect(party: Party, letter: Letter[Upload]) -> None:
    site = letter.address.sender
    if _sends(party, site, letter.address.round):
        blind.check_sent(letter, party.index.holdings[site].rows, party.index.target.outputs)
