"""The coordinator's side of secure sums. The sites' is in `setup` and `sending`."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedloom import modes
from fedloom.concurrency import overlapped
from fedloom.errors import FedloomError, VerificationError
from fedloom.exchange.draft import Draft
from fedloom.exchange.letter import SLICE, Letter
from fedloom.exchange.messages import Call, Evaluation, Masked, RoundWeights, Scored, Turn, Upload
from fedloom.methods import weighting
from fedloom.methods.metrics import Tally
from fedloom.modes import families
from fedloom.modes.global_model import checks
from fedloom.modes.summing import pairs, plain, sending, setup, tallies, withheld
from fedloom.modes.summing.sending import send_evaluation as send_evaluation
from fedloom.modes.summing.sending import send_update as send_update
from fedloom.modes.summing.setup import agreed as agreed
from fedloom.modes.summing.setup import align as align
from fedloom.modes.summing.setup import send_statistics as send_statistics
from fedloom.modes.summing.setup import surveys as surveys
from fedloom.names import listed
from fedloom.parties import attendance, rounds
from fedloom.parties.party import Party
from fedloom.privacy import cover, masks
from fedloom.privacy import evidence as disguise
from fedloom.protocol import Step

_READ_AHEAD = 4 * SLICE  # bytes; several larger slices at once would set the run's peak of memory


def mask_statistics(party: Party, draft: Draft) -> Masked:
    return setup.mask(party, draft)


def mask_update(party: Party, draft: Draft, turn: Turn, call: Call, digest: str) -> Masked:
    own = withheld.find(party, turn.round) or _trained_again(party, turn)
    return sending.mask(party, draft, own, call, digest)


def _trained_again(party: Party, turn: Turn) -> withheld.Withheld:
    party.short_lived = False
    modes.learning(party.federation).train(party, turn, party.box.draft(Step.TRAIN, turn.round))
    own = withheld.find(party, turn.round)
    if own is None:
        raise FedloomError("its update is lost")
    sending.require_as_shown(party, turn.round, own)
    return own


def rated(party: Party, letter: Letter[Upload]) -> weighting.SiteRound:
    size = disguise.sketch_size(party.layout.trained)
    evidence = checks.evidence(party, letter, "turned", size, "update", "gradient")
    update, gradient = evidence.pop("update"), evidence.pop("gradient")
    evidence["counts"] = disguise.effective_counts(evidence["counts"])
    return weighting.SiteRound(letter.message.size, update, letter.message.norm, evidence, gradient)


def call(
    party: Party,
    draft: Draft,
    turn: Turn,
    weights: RoundWeights,
    uploads: Mapping[str, Letter[Upload]],
) -> RoundWeights:
    """Raises a weight where the rule's own would single out a site, which would then refuse."""
    near, others = pairs.ring(party).neighbours, party.federation.min_sites - 1
    shares, holdings = weights.shares, party.index.holdings
    asked = {site: share.weight * share.scale for site, share in shares.items()}
    factors = cover.raised(asked, {s: holdings[s].training_rows for s in shares}, near, others)
    scored = any(letter.message.held_out for letter in uploads.values())
    trust = {site: share.trust * scored for site, share in shares.items()}
    says = cover.raised(trust, dict.fromkeys(shares, 1), near, others)
    if not any(factors.values()):
        raise attendance.QuorumError(
            f"Round {turn.round} has too few sites to hide each in the sum: privacy.min_sites is "
            f"{others + 1}. {attendance.describe(weights.absent)}"
        )
    if factors != asked:
        total = sum(factors[site] / share.scale for site, share in shares.items())
        raised = [site for site in shares if factors[site] > asked[site]]
        factors = {site: factor / total for site, factor in factors.items()}
        shares = {
            s: x.model_copy(update={"weight": factors[s] / x.scale}) for s, x in shares.items()
        }
        note = f"The weight of {listed(raised)} was raised a little, to hide the others in the sum."
        weights = weights.model_copy(
            update={"shares": shares, "notes": (*weights.notes, *[note] * bool(raised))}
        )
    sent = {site: letter.message for site, letter in uploads.items()}
    made = Call(
        factors={site: factor for site, factor in factors.items() if factor},
        says={site: say for site, say in says.items() if say},
        unit=masks.unit_for(
            sum(f * sent[s].norm for s, f in factors.items()), sending.word_type(party)
        ),
        rest_unit=masks.unit_for(sum(f * sent[s].peak for s, f in factors.items()), np.uint64),
    )
    draft.attach_message("call", party.federation.members, made)
    return weights.model_copy(update={"call": made})


def mean(party: Party, turn: Turn) -> Iterator[NDArray[Any]]:
    weighed = rounds.weighed(party, turn.round)
    called, layout = weighed.message.call, party.layout
    if called is None:
        raise weighed.malformed("it lacks the list of the sum")
    kind = sending.word_type(party)
    rest_length = families.update_length(party, turn.round) - layout.trained

    def inspect(letter: Letter[Masked]) -> None:
        site = letter.address.sender
        if letter.message.call != weighed.digest:
            raise letter.malformed("it answers another list of sites")
        if site in called.says and not tallies.fits(party, letter.message.scores):
            raise letter.malformed("its scores have the wrong size")

    letters = attendance.take_masks(party, turn, called, inspect)
    senders = [letters[site] for site in called.factors]

    def added(payload: str, words: Any, length: int, start: int) -> masks.Words:
        def read(letter: Letter[Masked]) -> masks.Words:
            try:
                return letter.slice(payload, words, length, start)
            except VerificationError as error:
                raise attendance.LostError({letter.address.sender: error.public}) from None

        is_wide = min(SLICE, length - start) * np.dtype(words).itemsize > _READ_AHEAD
        parts = (map if is_wide else overlapped)(read, senders)
        total = next(parts)
        for part in parts:
            total += part
            del part  # before the next is read
        return total

    tail, sketch = np.empty(rest_length, layout.dtype), checks.sketch(party)
    for at in range(0, rest_length, SLICE):
        tail[at : at + SLICE] = masks.from_words(
            added("rest", np.uint64, rest_length, at), called.rest_unit, layout.dtype
        )
    sketched = np.zeros(sketch.size)
    for start in range(0, layout.trained + rest_length, SLICE):
        values = tail[max(0, start - layout.trained) : max(0, start + SLICE - layout.trained)]
        if start < layout.trained:
            head = masks.from_words(
                added("update", kind, layout.trained, start), called.unit, layout.dtype
            )
            sketched += sketch.project(head, start)
            values = np.concatenate([head, values]) if len(values) else head
        yield values
    try:
        _require_as_shown(party, weighed, called, sketched)
        held_out(
            party,
            turn.round - 1,
            {s: x.message for s, x in rounds.counted_uploads(party, turn.round).items()},
            {},
        )
    except VerificationError as error:
        raise attendance.LostError(
            {},
            f"In round {turn.round}, {error}. A site has a fault or sent other than it showed, "
            "and a secure sum cannot tell which. A resume tries the round again.",
        ) from None


def held_out(
    party: Party, round: int, scores: Mapping[str, Scored], trust: Mapping[str, float]
) -> Tally | None:
    """Sites count by their trust at the time. With one of them lost, only their losses add up."""
    evaluations = {site: s.masked for site, s in scores.items() if isinstance(s, Evaluation)}
    called = rounds.weights(party, round if evaluations else round + 1).call
    if called is None:
        return None
    sent = evaluations or {
        site: x.message.scores for site, x in rounds.masks(party, round + 1).items()
    }
    visible = plain.held_out(party, round, scores, called.says)
    if visible is None or not all(tallies.fits(party, sent.get(site, "")) for site in called.says):
        return visible
    return tallies.total(party, (sent[site] for site in called.says), visible)


def _require_as_shown(
    party: Party, weighed: Letter[RoundWeights], called: Call, sketched: NDArray[np.float64]
) -> None:
    """The sites' sketches are turned, so only the length of their sum can be compared."""
    shares = weighed.message.shares
    weights = np.array([shares[site].weight if site in shares else 0 for site in party.sites])
    shown = weighed.arrays("memory")["updates"]  # each is scaled already
    found = disguise.coarser(sketched, shown.shape[1], party.federation.seed)
    rounding = called.unit * len(called.factors) * party.layout.trained**0.5
    allowed = sending.SLACK * weights @ np.linalg.norm(shown, axis=1) + rounding
    if not abs(np.linalg.norm(found) - np.linalg.norm(weights @ shown)) <= allowed:
        raise VerificationError("the sum of the masked updates is not what the sites showed")
