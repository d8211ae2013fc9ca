"""How `B'r + noise` gets from the lead to a partner: through a third party, or encrypted.

The coordinator and the lead share the pads' key if they are one company. So then the partner
encrypts its rows instead, and the lead multiplies.
"""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedloom import limits
from fedloom.exchange.address import Address
from fedloom.exchange.draft import Draft
from fedloom.exchange.letter import SLICE, Letter, Payloads
from fedloom.exchange.messages import Pairing, Upload
from fedloom.methods import asking
from fedloom.names import COORDINATOR, payload_for
from fedloom.parties.party import Party
from fedloom.privacy import accounting, padded, rotation
from fedloom.protocol import Step

Array = NDArray[Any]


def send_basis(party: Party, draft: Draft, whitening: asking.Whitening, inputs: Array) -> Pairing:
    """A partner, once."""
    lead, width = party.index.lead or "", whitening.matrix.shape[1]
    pairing = Pairing(key=party.box.secret("pads").hex(), rows=len(inputs), width=width)
    draft.attach_message("pairing", [party.name, lead], pairing)
    pads = _pads(pairing)
    blocks = (
        whitening.rows(inputs[at : at + pads.block]) for at in range(0, len(inputs), pads.block)
    )
    if party.federation.coordinator.site:
        rows = np.vstack(list(blocks))
        draft.attach_slices("encrypted", [lead], _framed(_key_holder(party).basis(rows)))
    else:
        draft.attach_slices("basis", [party.name, COORDINATOR], _filled(pads.basis(blocks)))
    return pairing


def ask(party: Party, draft: Draft, round: int, partner: str, residuals: Array) -> None:
    """The lead."""
    letter = party.box.payloads(Address(partner, Step.TRAIN))
    pairing = letter.attached("pairing", Pairing)
    if pairing.rows != len(residuals):
        raise letter.malformed(f"it is of {pairing.rows:,} shared rows, not {len(residuals):,}")
    bounded = asking.bounded(residuals, party.classes)
    # A retry sends the same again, and so spends nothing.
    key = party.box.secret("label noise", partner, round, hashlib.sha256(bounded.data).hexdigest())
    deviation = asking.noise_deviation(accounting.mu_for(party.federation.privacy.label_epsilon))
    if party.federation.coordinator.site:
        from fedloom.privacy import encrypted

        basis = _unframed(letter, "encrypted")
        replies = encrypted.replies(basis, pairing.width, bounded, deviation, key)
        try:
            draft.attach_slices(payload_for(partner, "products"), [partner], _framed(replies))
        except RuntimeError, ValueError:
            raise letter.malformed("its rows are not ciphertexts of the agreed kind") from None
        return
    noise = rotation.normal(key, pairing.width * bounded.shape[1]).reshape(pairing.width, -1)
    question = _pads(pairing).question(round, bounded, deviation * noise)
    draft.attach_vector(payload_for(partner, "question"), [COORDINATOR], question)


def pass_on(party: Party, draft: Draft, round: int, uploads: Mapping[str, Letter[Upload]]) -> None:
    """The coordinator. Each partner that is to answer gets a payload, even if that is empty."""
    lead = uploads.get(party.index.lead or "")
    if lead is None or not 1 <= round <= asking.ASKS:
        return
    for partner in (site for site in party.index.partners if site in uploads):
        reply = np.zeros(0, np.uint64)
        if not party.federation.coordinator.site:
            letter = party.box.read(Address(partner, Step.TRAIN), Upload)
            rows, width = int(letter.message.size), letter.message.length
            if not 0 < width <= asking.MOST_DIRECTIONS:
                raise letter.malformed(f"its rows have {width:,} values")
            outputs, payload = party.index.target.outputs, payload_for(partner, "question")
            question = lead.vector(payload, np.uint64, (rows + width) * outputs)
            reply = padded.reply(_basis(letter, rows, width), question.reshape(-1, outputs), width)
        draft.attach_vector(payload_for(partner, "products"), [partner], reply)


def received(party: Party, round: int, passed: Payloads) -> Array:
    """A partner."""
    own, outputs = party.box.payloads(Address(party.name, Step.TRAIN)), party.index.target.outputs
    pairing, payload = own.attached("pairing", Pairing), payload_for(party.name, "products")
    if party.federation.coordinator.site:
        letter = party.box.payloads(Address(party.index.lead or "", Step.TRAIN, round))
        found: Array = _key_holder(party).opened(_unframed(letter, payload), pairing.width, outputs)
        return found
    reply = passed.vector(payload, np.uint64, pairing.width * outputs).reshape(-1, outputs)
    basis = _basis(own, pairing.rows, pairing.width)
    return _pads(pairing).opened(round, reply, basis, pairing.rows)


def _pads(pairing: Pairing) -> padded.Pads:
    return padded.Pads(bytes.fromhex(pairing.key), pairing.width, SLICE // pairing.width)


def _key_holder(party: Party) -> Any:
    from fedloom.privacy import encrypted

    return encrypted.KeyHolder(party.box.secret("ckks", 0) + party.box.secret("ckks", 1))


def _filled(blocks: Iterable[Array]) -> Iterator[Array]:
    """A full block is filled up to a slice, so that no row lies in two."""
    for block in blocks:
        is_full = len(block) == SLICE // block.shape[1]
        yield np.pad(block.ravel(), (0, (SLICE - block.size) * is_full))


def _basis(letter: Payloads, rows: int, width: int) -> Iterator[Array]:
    block = SLICE // width
    length = rows // block * SLICE + rows % block * width
    for start in range(0, length, SLICE):
        yield letter.slice("basis", np.uint64, length, start)[: block * width].reshape(-1, width)


def _framed(pieces: Iterable[bytes]) -> Iterator[Array]:
    """Each with its length before it, cut into slices."""
    waiting = bytearray()
    for piece in pieces:
        waiting += len(piece).to_bytes(4, "little") + piece
        while len(waiting) >= SLICE:
            yield np.frombuffer(waiting[:SLICE], np.uint8)
            del waiting[:SLICE]
    if waiting:
        yield np.frombuffer(waiting, np.uint8)


def _unframed(letter: Payloads, payload: str) -> Iterator[bytes]:
    waiting, length = bytearray(), min(letter.size_of(payload), limits.MAX_PAYLOAD_BYTES)
    for start in range(0, length, SLICE):
        waiting += letter.slice(payload, np.uint8, length, start).data
        while len(waiting) >= (end := 4 + int.from_bytes(waiting[:4], "little")):
            yield bytes(waiting[4:end])
            del waiting[:end]
