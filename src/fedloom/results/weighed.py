"""What the coordinator knows of a round once it has weighed it."""

from fedloom import modes
from fedloom.exchange.address import Address
from fedloom.exchange.messages import RoundWeights, Share, Upload
from fedloom.methods.metrics import Metrics
from fedloom.modes.summing import plain
from fedloom.names import COORDINATOR, slug
from fedloom.parties import rounds
from fedloom.parties.party import Party
from fedloom.protocol import Step


def outcome(party: Party, round: int) -> tuple[dict[str, Share], Metrics]:
    """Of the latest attempt that was weighed. The scores are of the model that the sites got."""
    attempts = reversed(range(rounds.attempt(party, round) + 1))
    found = (
        party.box.find(Address(COORDINATOR, Step.WEIGH, round, n), RoundWeights) for n in attempts
    )
    letter = next(filter(None, found), None)
    shares = letter.message.shares if letter else {}
    uploads = {s: party.box.read(Address(s, Step.TRAIN, round), Upload).message for s in shares}
    says = {site: modes.assembly(party.federation).say(share) for site, share in shares.items()}
    # Under secure sums this is the loss alone: the rest comes with the masks.
    pooled = rounds.figures(party, plain.held_out(party, round - 1, uploads, says))
    figures: Metrics = {"round": round, "sites_present": len(shares)}
    return shares, figures | {f"validation_{slug(key)}": n for key, n in pooled.items()}
