"""Seeded property tests of the envelope, and a fuzz run of its parser and the messages'."""

import contextlib
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedloom.errors import VerificationError
from fedloom.exchange import envelope, messages
from fedloom.exchange.address import Address
from fedloom.exchange.keys import SIGNATURE_BYTES, PrivateKey
from fedloom.exchange.letter import SLICE, Letter
from fedloom.exchange.mailbox import Mailbox
from fedloom.exchange.store import Store
from tests.support import opening, people
from tests.support.stepping import Stepper

KEYS = {name: PrivateKey(bytes([n]) * 128) for n, name in enumerate(("coordinator", "a", "b"))}
ADDRESS = Address("a", "train", 1)


@pytest.fixture(scope="module")
def boxes(tmp_path_factory):
    store, directory = (
        Store(str(tmp_path_factory.mktemp("exchange"))),
        {n: k.public for n, k in KEYS.items()},
    )
    boxes = {name: Mailbox(store, "t", name, key, directory) for name, key in KEYS.items()}
    boxes["coordinator"].draft("open").commit(messages.Failure(reason="opened"), ["a", "b"])
    draft = boxes["a"].draft("train", 1)
    draft.attach_arrays("evidence", ["coordinator"], {"x": np.arange(3.0)})
    draft.commit(messages.Upload(held_out=None, size=1), ["coordinator"])
    return boxes


@pytest.fixture(scope="module")
def commit(boxes):
    return bytes(boxes["a"].store.get(ADDRESS.path, 10**6)), boxes["a"].verified(
        ADDRESS
    ).header.binding


@settings(max_examples=200)
@given(st.binary(max_size=40_000), st.binary(max_size=40), st.integers(1, 40_000))
def test_what_is_encrypted_comes_back_whole_or_not_at_all(content, context, cut):
    key = bytes(32)
    sealed = envelope.encrypt(key, context, content)
    assert bytes(envelope.decrypt(key, context, sealed)) == content
    for wrong_context, wrong_bytes in ((context + b"x", sealed), (context, sealed[:-cut])):
        with pytest.raises(envelope.BrokenEnvelopeError):
            envelope.decrypt(key, wrong_context, wrong_bytes)


def test_a_commit_that_changes_after_it_was_read_is_refused(boxes):
    address, reader = Address("b", "evaluate", 1), boxes["coordinator"]
    boxes["b"].draft("evaluate", 1).commit(messages.Failure(reason="none"), ["coordinator"])
    assert reader.read(address, messages.Failure).message.reason == "none"
    file = Path(reader.store.address, address.path)
    file.write_bytes(file.read_bytes()[:-1])
    with pytest.raises(VerificationError, match=address.path):
        reader.read(address, messages.Failure)


@settings(max_examples=200)
@given(st.data())
def test_any_change_to_a_commit_is_refused(commit, data):
    content, binding = commit
    at = data.draw(st.integers(0, len(content) - 1))
    changed = (
        content[:at]
        + data.draw(st.binary(max_size=4))
        + content[at + data.draw(st.integers(0, 4)) :]
    )
    if changed == content:
        assert envelope.verify(changed, binding, KEYS["a"].public).digest == envelope.digest(
            content
        )
    else:
        with pytest.raises(envelope.BrokenEnvelopeError):
            envelope.verify(changed, binding, KEYS["a"].public)


@pytest.mark.parametrize("length", [0, 1, SLICE, SLICE + 5])
def test_a_vector_of_any_length_travels_to_its_recipients_only(boxes, length):
    vector = np.arange(length, dtype=np.float32)
    draft = boxes["a"].draft("vector", length)
    draft.attach_vector("values", ["coordinator"], vector)
    draft.commit(messages.Failure(reason=""), ["coordinator", "b"])
    letters = {
        name: box.read(Address("a", "vector", length), messages.Failure)
        for name, box in boxes.items()
    }
    assert np.array_equal(letters["coordinator"].vector("values", np.float32, length), vector)
    if length:
        with pytest.raises(VerificationError, match="is not addressed to 'b'"):
            letters["b"].vector("values", np.float32, length)


def test_a_later_format_is_named_as_such(commit):
    content, binding = commit
    with pytest.raises(
        envelope.BrokenEnvelopeError, match="has format 3, and this fedloom reads up to 2"
    ):
        envelope.verify(content[:7] + b"\3" + content[8:], binding, KEYS["a"].public)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=8), inner, max_size=3)
    ),
    max_leaves=5,
)


def mutated(value, data):
    """`value` with one part, at any depth, removed or replaced."""
    if not isinstance(value, dict | list) or not value or data.draw(st.integers(0, 9)) == 9:
        return data.draw(JSON)
    copy = value.copy()
    place = data.draw(st.sampled_from(list(copy) if isinstance(copy, dict) else range(len(copy))))
    if data.draw(st.integers(0, 9)) == 9:
        del copy[place]
    else:
        copy[place] = mutated(copy[place], data)
    return copy


@settings(max_examples=600)
@given(st.data())
def test_fuzzed_headers_that_a_real_sender_signed_never_crash_the_reader(boxes, commit, data):
    content, binding = commit
    end = 12 + int.from_bytes(content[8:12], "big")
    header = json.dumps(mutated(json.loads(content[12:end]), data)).encode()
    signed = content[:8] + len(header).to_bytes(4, "big") + header + content[end:-SIGNATURE_BYTES]
    with contextlib.suppress(envelope.BrokenEnvelopeError, VerificationError):
        verified = envelope.verify(signed + KEYS["a"].sign(signed), binding, KEYS["a"].public)
        reader = ("coordinator", KEYS["coordinator"])
        letter = Letter(boxes["a"].store, ADDRESS, verified, messages.Upload, reader)
        assert letter.arrays("evidence")["x"].tolist() == [0, 1, 2]


KINDS = {
    "open": messages.Opening,
    "register": messages.Registration,
    "index": messages.Index,
    "turn": messages.Turn,
    "train": messages.Upload,
    "weigh": messages.RoundWeights,
    "route": messages.Routing,
    "aggregate": messages.Global,
    "record": messages.Record,
    "evaluate": messages.Evaluation,
    "publish": messages.Publication,
}


@pytest.fixture(scope="module")
def bodies(tmp_path_factory):
    steps = Stepper(people.federation("hybrid", rounds=2), tmp_path_factory.mktemp("run")).set_up()
    steps.finish()
    opened = opening.everything(steps.coordinator, steps.run.key_folder)
    return {key[1]: json.loads(opened[key]) for key in sorted(opened) if key[3] == "body"}


@settings(max_examples=1000)
@given(st.sampled_from(sorted(KINDS)), st.data())
def test_fuzzed_messages_are_typed_values_or_are_refused(boxes, bodies, commit, step, data):
    verified = envelope.verify(*commit, KEYS["a"].public)
    reader = ("coordinator", KEYS["coordinator"])
    key, context = verified.key(verified.header.audience, *reader), commit[1].context("body")
    body = envelope.encrypt(key, context, json.dumps(mutated(bodies[step], data)).encode())
    forged = envelope.Verified(verified.header, body, verified.digest, verified.content)
    with contextlib.suppress(VerificationError):
        message = Letter(boxes["a"].store, ADDRESS, forged, KINDS[step], reader).message
        assert KINDS[step].model_validate_json(message.model_dump_json()) == message
