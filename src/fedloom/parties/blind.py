"""A site's end of blind routing: it masks what it sends, and unmasks what comes back."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from fedloom import limits
from fedloom.errors import FedloomError
from fedloom.exchange.address import Address
from fedloom.exchange.draft import Draft
from fedloom.exchange.letter import Letter
from fedloom.exchange.messages import GroupKey, Routing, Upload
from fedloom.methods import blinding, routing, targets
from fedloom.methods.paired import Paired
from fedloom.names import COORDINATOR, payload_for
from fedloom.parties.party import Party, remembered
from fedloom.protocol import Step

if TYPE_CHECKING:
    from fedloom.data.rows import Rows


@remembered
def group_key(party: Party) -> bytes:
    """All sites have it, and the coordinator does not."""
    shared = party.box.read(Address(party.sites[0], Step.SHARE_KEY), GroupKey).message
    return bytes.fromhex(shared.key)


@dataclass(frozen=True, eq=False)
class Routed:
    """For each of the site's rows."""

    mean: NDArray[np.float64]  # of its holders' gradients, by their weights; 0 with no holder
    weight: NDArray[np.float64]  # of those holders, summed
    senders: routing.Flags


@dataclass(frozen=True, eq=False)
class Channel:
    """Rows travel in a secret order, since a file's order can give labels away."""

    site: str
    sites: list[str]
    key: bytes
    names: blinding.Pseudonyms  # the same at every site that holds the ID
    order: routing.Positions  # the row behind each

    @classmethod
    def keyed(cls, party: Party, rows: Rows) -> Self:
        key = blinding.subkey(group_key(party), "batch", "")
        names = blinding.pseudonyms(key, [] if rows.ids is None else rows.ids.tolist())
        order = routing.sorting_order(names)
        return cls(party.name, party.sites, key, names.take(order, axis=0), order)

    def send(self, draft: Draft, gradients: NDArray[Any], sent: NDArray[np.bool_]) -> str:
        """Attaches the masked gradients of the rows in `sent`, and returns the pads' nonce."""
        if not np.isfinite(gradients[sent]).all():  # under the mask, nobody else can see it
            raise FedloomError("its gradients hold NaN or infinity")
        nonce, sent = os.urandom(16).hex(), sent[self.order]
        words = blinding.to_words(np.where(sent[:, None], gradients.take(self.order, axis=0), 0))
        words += blinding.pads(self.key, self.site, nonce, self.names, words.shape[1])
        words[~sent] = 0
        draft.attach_vector("gradients", [COORDINATOR], words)
        draft.attach_vector("sent", [COORDINATOR], np.packbits(sent))
        return nonce

    def receive(self, letter: Letter[Routing], outputs: int) -> Routed:
        count = len(self.names)
        sums = letter.vector(payload_for(self.site, "sums"), np.uint64, count * outputs)
        sums, total = sums.reshape(count, outputs), np.zeros(count)
        senders = self._sorted_flags(letter, "senders")
        # Of many sites, few share a row with this one, and only their pads are needed.
        sharing = np.unpackbits(np.bitwise_or.reduce(senders, axis=0), bitorder="little")
        for number in np.flatnonzero(sharing[: len(self.sites)]).tolist():
            name = self.sites[number]
            if (sender := letter.message.contributors.get(name)) is None:
                raise letter.malformed(f"it has sums from '{name}' without the nonce of their pads")
            weights = routing.flagged(senders, number) * np.uint64(sender.weight)
            sums -= weights[:, None] * blinding.pads(
                self.key, name, sender.nonce, self.names, outputs
            )
            total += weights
        mean = blinding.from_words(sums) / np.maximum(total, 1)[:, None]
        weight = total / blinding.FULL_WEIGHT
        return Routed(self._by_row(mean), self._by_row(weight), self._by_row(senders))

    def flags(self, letter: Letter[Any], kind: str) -> routing.Flags:
        return self._by_row(self._sorted_flags(letter, kind))

    def _sorted_flags(self, letter: Letter[Any], kind: str) -> routing.Flags:
        width = routing.flag_bytes(len(self.sites))
        flags = letter.vector(payload_for(self.site, kind), np.uint8, len(self.names) * width)
        return flags.reshape(-1, width)

    def _by_row(self, values: NDArray[Any]) -> NDArray[Any]:
        result = np.empty_like(values)
        result[self.order] = values
        return result


def disagreement(
    party: Party, routed: Routing, excess: NDArray[np.float64], weight: NDArray[np.float64]
) -> Paired | None:
    """From the site's labels less their holders' mean, and the holders' weight."""
    own = routed.contributors.get(party.name)
    if own is None:
        return None
    distances = targets.disagreement(
        excess, own.weight / blinding.FULL_WEIGHT, weight, party.classes
    )
    return Paired.of(distances) if len(distances) >= limits.MIN_ROWS else None


def sent_gradients(
    letter: Letter[Any], rows: int, outputs: int
) -> tuple[blinding.Words, NDArray[np.bool_]]:
    """The coordinator's reading of what `Channel.send` attached."""
    words = letter.vector("gradients", np.uint64, rows * outputs).reshape(rows, outputs)
    sent = np.unpackbits(letter.vector("sent", np.uint8, -(-rows // 8)), count=rows).view(bool)
    if not sent.all() and words[~sent].any():
        raise letter.malformed("it has gradients for IDs that it says it left out")
    return words, sent


def check_sent(letter: Letter[Upload], rows: int, outputs: int) -> None:
    if letter.message.nonce is None:
        raise letter.malformed("it lacks the nonce of its pads")
    sent_gradients(letter, rows, outputs)
