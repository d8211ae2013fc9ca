"""One test for each attack. It is refused and named, and the model is as if the site were away."""

import functools
import shutil
from dataclasses import replace

import numpy as np
import pytest

from fedloom import limits
from fedloom.errors import InputError, VerificationError
from fedloom.exchange import keyring
from fedloom.exchange.draft import Draft
from fedloom.exchange.keys import PrivateKey
from fedloom.exchange.mailbox import OPENING, Mailbox
from fedloom.exchange.messages import Failure, Record, Upload
from fedloom.names import COORDINATOR
from fedloom.parties import attendance
from fedloom.results import audit
from fedloom.steps.perform import perform
from tests.support import people
from tests.support.stepping import Stepper, replaced

ROUND = 2


def before_round_2(folder, mode="horizontal", privacy=None):
    federation = people.federation(mode, rounds=3, validation=0, privacy=privacy)
    steps = Stepper(federation, folder).set_up()
    steps.round()
    steps.do("next_round")
    return steps


in_the_open = pytest.mark.parametrize("privacy", [people.PLAIN], ids=["plain"])


@pytest.fixture
def privacy():
    return {}


@pytest.fixture(scope="module")
def without_b(tmp_path_factory):
    @functools.cache
    def model_hash(secure):
        folder = tmp_path_factory.mktemp("reference")
        steps = before_round_2(folder, privacy={"secure_aggregation": secure})
        steps.round(skip=["b"])
        return steps.finish().model_hash

    return model_hash


@pytest.fixture
def steps(tmp_path, privacy):
    """Sites a and c have uploaded for round 2."""
    steps = before_round_2(tmp_path / "run", privacy=privacy)
    steps.do("train", ROUND, skip=["b"])
    return steps


@pytest.fixture
def refused(steps, without_b):
    def check(*words):
        steps.phase(steps.coordinator.plan.round[1:], ROUND)
        summary = steps.finish()
        site = summary.sites["b"]
        assert site.rounds_absent == (ROUND,)
        assert all(str(word) in site.absences[ROUND] for word in words), site.absences
        assert site.trust > 0.99
        assert summary.model_hash == without_b(steps.federation.sums_securely)

    return check


def uploaded(steps):
    steps.do("train", ROUND)
    return steps.file("b", "train", ROUND)


def upload_with(steps, name, change):
    def attach(original, draft, payload, to, vector):
        original(draft, payload, to, change(vector) if payload == name else vector)

    with replaced(Draft, "attach_vector", attach):
        steps.do("train", ROUND)


def impersonate(steps, private, **directory):
    """Site b's real step, with other keys."""
    party = steps.parties["b"]
    keys = keyring.public_keys(steps.federation) | directory
    forger = Mailbox(party.box.store, party.box.training, "b", private, keys)
    forger._opening = party.box.verified(OPENING).digest
    with replaced(Mailbox, "draft", lambda original, box, *args: original(forger, *args)):
        perform("train", party, ROUND)


def test_a_changed_message(steps, refused):
    file = uploaded(steps)
    content = bytearray(file.read_bytes())
    content[-100] ^= 1
    file.write_bytes(content)
    refused(file, "was changed")


def test_a_cut_message(steps, refused):
    file = uploaded(steps)
    file.write_bytes(file.read_bytes()[:-1])
    refused(file, "was changed")


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-1], lambda b: bytes([b[0] ^ 1]) + b[1:]], ids=["cut", "changed"]
)
def test_a_changed_or_cut_payload(steps, refused, damage):
    uploaded(steps)
    [file] = steps.payloads("b", "turned")
    file.write_bytes(damage(file.read_bytes()))
    refused(file, "its hash is not the signed one")


def test_a_replay_from_another_round(steps, refused):
    shutil.copy(steps.file("b", "train", 1), steps.file("b", "train", ROUND))
    refused("is a replay: its round is 1, not 2")


def test_a_replay_from_another_training_with_the_same_id_and_keys(steps, refused, tmp_path):
    shutil.copytree(tmp_path / "run/keys", tmp_path / "other/run/keys")
    other = before_round_2(tmp_path / "other/run")
    shutil.copy(uploaded(other), steps.file("b", "train", ROUND))
    refused("is a replay: its opening is")


def test_a_replay_from_another_site(steps, refused):
    shutil.copy(steps.file("a", "train", ROUND), steps.file("b", "train", ROUND))
    refused(steps.file("b", "train", ROUND), "is not signed by 'b'")


def test_an_unknown_signer(steps, refused):
    impersonate(steps, PrivateKey.generate())
    refused("is not signed by 'b'")


def test_a_wrong_recipient(steps, refused):
    own = keyring.private_key("b", steps.run.key_folder)
    impersonate(steps, own, coordinator=PrivateKey.generate().public)
    refused("was sealed to another key than that of 'coordinator'")


def test_a_strangers_file_in_a_sites_place(steps, refused, caplog):
    file = steps.file("b", "train", ROUND)
    file.write_text("hello")
    steps.do("train", ROUND)
    assert f"{file} is not a fedloom message" in caplog.text  # it does not count as done
    refused(file, "is not a fedloom message")


def test_a_message_past_the_size_limit(steps, refused):
    with steps.file("b", "train", ROUND).open("wb") as file:
        file.truncate(limits.MAX_COMMIT_BYTES + 1)
    refused("over the limit of 67,108,864")


@in_the_open
def test_wrong_shapes(steps, refused):
    upload_with(steps, "update", lambda update: update[:-1])
    refused("its update has 125 values, not 126")


@in_the_open
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_an_update_with_nan_or_infinity(steps, refused, value):
    upload_with(steps, "update", lambda update: np.r_[update[:-1], np.float32(value)])
    refused("its update holds NaN or infinity")


@in_the_open
def test_huge_values(steps, refused):
    upload_with(steps, "update", lambda update: update * np.float32(1e30))
    refused("its update holds huge values")


def test_terminal_codes_in_a_sites_excuse(steps, refused):
    excuse = Failure.model_construct(reason="down\x1b[2J\nfake line")
    attendance.excuse(steps.parties["b"], "train", steps.coordinator.turn(), excuse)
    refused("down [2J fake line")


def test_a_row_count_above_the_registered_one(steps, refused):
    def inflate(original, draft, upload, to):
        return original(draft, upload.model_copy(update={"size": 1e6}), to)

    with replaced(Draft, "commit", inflate):
        steps.do("train", ROUND)
    refused("claims other than the 150 rows registered")


@pytest.mark.parametrize("mode", ["vertical", "hybrid"])
def test_routed_gradients_of_the_wrong_shape(tmp_path, mode):
    steps = before_round_2(tmp_path, mode)
    steps.do("train", ROUND, skip=["b"])
    upload_with(steps, "gradients", lambda words: words[:-1])
    assert "its gradients has" in steps.finish().sites["b"].absences[ROUND]


def test_an_upload_replaced_after_it_was_weighed(steps):
    file = uploaded(steps)
    steps.do("weigh", ROUND)
    file.unlink()
    steps.parties["b"].box.draft("train", ROUND).commit(
        Upload(held_out=None, size=1), [COORDINATOR]
    )
    steps.do("mask", ROUND)
    with pytest.raises(VerificationError, match="was replaced after it was weighed"):
        steps.do("aggregate", ROUND)


def test_a_changed_global_model_is_refused_by_the_sites(tmp_path):
    steps = before_round_2(tmp_path)
    [file] = steps.root.glob("coordinator/payloads/aggregate.1.model.*")
    file.write_bytes(file.read_bytes()[::-1])
    with pytest.raises(
        Exception, match=f"Round 2 needs 2 of 3 sites and has 0.*{file.name} was changed"
    ):
        steps.round()


def test_a_rewritten_record_even_if_signed_by_the_coordinator(steps):
    steps.finish()
    assert len(audit.check_chain(steps.coordinator).entries) == 3
    record = steps.coordinator.from_coordinator("record", 1, Record).message
    steps.file(COORDINATOR, "record", 1).unlink()
    steps.coordinator.box.draft("record", 1).commit(
        record.model_copy(update={"absent": {"a": "away"}}), []
    )
    with pytest.raises(
        VerificationError, match=r"record of round 2 follows .* history was rewritten"
    ):
        audit.check_chain(steps.coordinator)


def test_a_cut_off_history(steps):
    steps.finish()
    steps.file(COORDINATOR, "record", 3).unlink()
    with pytest.raises(VerificationError, match="end at round 2, but the training reached round 3"):
        audit.check_chain(steps.coordinator)


def test_an_upload_removed_from_the_history(steps):
    steps.finish()
    steps.file("a", "train", 1).unlink()
    with pytest.raises(
        VerificationError, match="train/000001, which the record of round 1 names, is missing"
    ):
        audit.check_chain(steps.coordinator)


@pytest.mark.parametrize("name", ["../coordinator", "a/b", "..", "a\\b", "coordinator", "a\0"])
def test_a_path_in_a_sites_name(name):
    with pytest.raises(InputError, match=r"not a path|printable|may be named"):
        people.federation(sites={name: people.population()})


def test_a_site_refuses_a_job_that_its_own_copy_does_not_hold(steps):
    own_copy = replace(steps.run, job={**steps.run.job, "weighting": "size"})
    with pytest.raises(InputError, match="weighting is size here but the default there"):
        perform("train", own_copy.party("b"), ROUND)
