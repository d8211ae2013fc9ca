"""What sites refuse to send, and what a lost site or a wrong sum costs."""

from dataclasses import replace

import numpy as np
import pytest

import fedloom
from fedloom import gpu
from fedloom.errors import FedloomError, InputError, VerificationError
from fedloom.exchange import keyring, messages
from fedloom.exchange.draft import Draft
from fedloom.exchange.mailbox import Mailbox
from fedloom.modes.families.networks import updating
from fedloom.modes.summing import pairs, plain, secure, sending
from fedloom.names import COORDINATOR
from fedloom.parties.attendance import QuorumError, note_address
from fedloom.privacy import gate
from fedloom.results import audit
from fedloom.runners.inline import train
from fedloom.steps.perform import perform
from tests.support import people
from tests.support.stepping import Stepper, replaced

both_ways = pytest.mark.parametrize("defended", [True, False], ids=["defended", "undefended"])


def four(mode="horizontal", **keys):
    table = people.population(600)
    sites = {name: table[140 * n : 140 * n + 170] for n, name in enumerate("abcd")}
    return people.federation(mode, sites=sites, **{"rounds": 2, **keys})


def trained(folder, federation=None):
    """In round 1, before it is weighed."""
    steps = Stepper(federation or four(), folder).set_up()
    steps.do("train", steps.do("next_round"))
    return steps


def weigh_with(steps, **changes):
    def attach(original, draft, name, to, message):
        original(draft, name, to, message.model_copy(update=changes))

    with replaced(Draft, "attach_message", attach):
        steps.do("weigh", 1)


def excuse_of(steps, site):
    address = note_address(site, "mask", steps.coordinator.turn())
    note = steps.coordinator.box.find(address, messages.Failure)
    return note and note.message.reason


@both_ways
@pytest.mark.parametrize(
    "call",
    [
        {"factors": {"a": 1.0}},
        {"factors": {"a": 0.5, "b": 0.5}},
        {"factors": {"a": 0.97, "b": 0.01, "c": 0.01, "d": 0.01}},
        {"says": {"a": 1.0, "b": 0.001, "c": 0.001, "d": 0.001}},
    ],
    ids=["one site", "one beside a helper", "weights", "weights of tallies"],
)
def test_a_site_refuses_a_sum_that_singles_it_out(tmp_path, monkeypatch, call, defended):
    if not defended:
        monkeypatch.setattr(pairs, "require_cover", lambda *_, **__: None)
    steps = trained(tmp_path)
    weigh_with(steps, **call)
    steps.do("mask", 1)
    assert steps.file("a", "mask", 1).exists() != defended
    assert ("the job asks for 3" in (excuse_of(steps, "a") or "")) == defended


def test_a_site_goes_by_the_rows_that_its_neighbours_signed(tmp_path):
    steps = trained(tmp_path)
    site = steps.parties["a"]
    tiny = {n: x.model_copy(update={"training_rows": 1}) for n, x in site.index.holdings.items()}
    site.index_letter.message = site.index.model_copy(
        update={"holdings": tiny | {"a": site.index.holdings["a"]}}
    )
    weigh_with(steps, factors={"a": 0.97, "b": 0.01, "c": 0.01, "d": 0.01})
    steps.do("mask", 1)
    assert "refuses a sum" in excuse_of(steps, "a")


@both_ways
def test_a_pair_key_that_the_coordinator_swapped_in_is_refused(tmp_path, monkeypatch, defended):
    steps = Stepper(four(), tmp_path)
    steps.phase(["open", "share_key", "register", "align"])
    steps.file("a", "register").unlink()
    box, own_key = steps.coordinator.box, keyring.private_key(COORDINATOR, steps.run.key_folder)
    directory = keyring.public_keys(steps.federation)
    forger = replace(
        steps.parties["a"], box=Mailbox(box.store, box.training, "a", own_key, directory)
    )
    draft = forger.box.draft("register")
    pairs.greet(forger, draft, 150)
    draft.commit(messages.Failure(reason=""), [])
    if defended:
        with pytest.raises(VerificationError, match="not signed by 'a'"):
            perform("mask", steps.parties["b"])
    else:
        monkeypatch.setattr(type(own_key.public), "signed", lambda *_: True)
        perform("mask", steps.parties["b"])
    assert steps.file("b", "mask").exists() != defended


@both_ways
def test_a_site_refuses_a_second_list_for_the_same_attempt(tmp_path, defended):
    steps = trained(tmp_path)
    steps.phase(["weigh", "mask"], 1)
    steps.file(COORDINATOR, "weigh", 1).unlink()
    weigh_with(steps, factors=dict.fromkeys("abc", 1 / 3))
    before = steps.payloads("a", "update")
    if not defended:  # the site's own commit is its memory of the first list
        steps.file("a", "mask", 1).unlink()
    steps.do("mask", 1)
    assert (steps.payloads("a", "update") == before) == defended
    assert ("second list" in (excuse_of(steps, "a") or "")) == defended


def test_weights_that_the_sites_would_refuse_are_raised_and_the_summary_says_so(tmp_path):
    federation = four(privacy={"min_sites": 4})
    inverted = federation.sites["d"].data.assign(y=lambda rows: 1 - rows["y"])
    summary = train(federation.with_data({"d": inverted}), tmp_path)
    assert summary.sites["d"].trust == 0
    assert 0.02 < summary.sites["d"].weight < 0.04
    assert "The weight of 'd' was raised" in " ".join(summary.notes)


def cut_upload(steps):
    steps.do("mask", 1)
    [file] = (file for file in steps.payloads("b", "update") if file.name.startswith("mask"))
    file.write_bytes(file.read_bytes()[:-1])


@pytest.mark.parametrize(
    ("mode", "lose", "reason"),
    [
        ("horizontal", lambda steps: steps.do("mask", 1, skip=["b"]), "sent nothing in time"),
        ("hybrid", lambda steps: steps.do("mask", 1, skip=["b"]), "sent nothing in time"),
        ("horizontal", cut_upload, "its hash is not the signed one"),
    ],
)
def test_a_site_lost_after_weighing_costs_one_attempt_and_is_named(tmp_path, mode, lose, reason):
    absent = Stepper(four(mode), tmp_path / "absent").set_up()
    absent.round(skip=["b"])
    steps = trained(tmp_path / "lost", four(mode))
    steps.do("weigh", 1)
    lose(steps)
    steps.phase(steps.coordinator.plan.round[3:], 1)
    summary = steps.finish()
    assert summary.model_hash == absent.finish().model_hash
    assert list(summary.sites["b"].absences) == [1]
    assert reason in summary.sites["b"].absences[1]
    assert steps.coordinator.turn().number == summary.rounds + 2
    assert len(audit.check_chain(steps.coordinator).entries) == 2


def test_too_many_lost_sites_fail_the_round_and_a_resume_asks_all_again(tmp_path):
    steps = trained(tmp_path / "run")
    steps.phase(["weigh", "mask"], 1, skip=["b", "c"])
    with pytest.raises(QuorumError, match=r"needs 3 of 4 sites and has 2.*'b'.*'c'"):
        steps.do("aggregate", 1)
    assert (
        train(four(), tmp_path / "run").model_hash == train(four(), tmp_path / "whole").model_hash
    )


def test_a_site_lost_before_the_last_scores_costs_only_the_last_round(tmp_path):
    steps = Stepper(four(rounds=3), tmp_path).set_up()
    while steps.round():
        pass
    steps.phase(steps.coordinator.plan.closing, skip=["b"])
    summary = steps.finish()
    assert summary.best_round < 3
    assert summary.metrics["validation"]["auc"] > 0.9
    assert "Site 'b' is left out" in " ".join(summary.notes)


def test_an_update_reaches_the_sum_from_memory_from_the_exchange_or_made_again(tmp_path):
    hashes = set()
    for way in ("memory", "exchange", "again"):
        steps = Stepper(four(model="mlp", rounds=1), tmp_path / way).set_up()
        steps.parties["a"].short_lived = way == "exchange"
        steps.do("train", steps.do("next_round"))
        assert bool(steps.payloads("a", "withheld")) == (way == "exchange")
        if way != "memory":
            steps.parties["a"] = steps.run.party("a")
        hashes.add(steps.finish().model_hash)
    assert len(hashes) == 1


def test_a_site_whose_update_comes_out_otherwise_the_second_time_is_named(tmp_path):
    steps = trained(tmp_path, four(model="mlp"))
    steps.parties["a"] = steps.run.party("a")
    with replaced(updating, "update", lambda original, *args: original(*args)[::-1].copy()):
        steps.round()
    assert "training again gave another update" in steps.finish().sites["a"].absences[1]


def test_sites_on_a_gpu_resume_without_training_again(tmp_path, monkeypatch):
    """Many of its kernels add in any order, so all sites would be left out, on every resume."""
    with monkeypatch.context() as patch:
        patch.setattr(gpu, "is_in_use", lambda: True)
        steps = trained(tmp_path, four(model="mlp"))
    steps.parties |= {name: steps.run.party(name) for name in "abcd"}
    with replaced(updating, "update", lambda original, *args: original(*args)[::-1].copy()):
        steps.round()
    assert not any(site.absences for site in steps.finish().sites.values())


@both_ways
def test_a_site_that_sends_other_than_it_showed_stops_the_round(tmp_path, monkeypatch, defended):
    if not defended:
        monkeypatch.setattr(secure, "_require_as_shown", lambda *_: None)

    def reversed_by_a(original, party, draft, own, *rest):
        sign = -1 if party.name == "a" else 1
        return original(party, draft, replace(own, slice=lambda at: sign * own.slice(at)), *rest)

    steps = trained(tmp_path, four(model="mlp"))
    with replaced(sending, "mask", reversed_by_a):
        steps.phase(["weigh", "mask"], 1)
    if defended:
        with pytest.raises(FedloomError, match=r"not what the sites showed.*cannot tell which"):
            steps.do("aggregate", 1)
    else:
        steps.do("aggregate", 1)
    assert steps.file(COORDINATOR, "aggregate", 1).exists() != defended
    assert steps.finish().rounds == 2


@pytest.mark.parametrize("privacy", [{}, people.PLAIN], ids=["secure", "plain"])
def test_an_update_with_nan_is_never_sent_so_a_resume_replaces_it(tmp_path, privacy):
    with (
        replaced(updating, "update", lambda original, *args: original(*args) * np.nan),
        pytest.raises(QuorumError, match="its update holds NaN"),
    ):
        train(people.federation(privacy=privacy), tmp_path)
    summary = train(people.federation(privacy=privacy), tmp_path)
    assert not any(site.rounds_absent for site in summary.sites.values())


@pytest.mark.parametrize(
    ("function", "part"),
    [
        ("send_update", "Upload.held_out.support"),
        ("send_statistics", "Registration.features.columns"),
    ],
)
def test_the_gate_stops_what_would_leave_without_its_masks(tmp_path, monkeypatch, function, part):
    monkeypatch.setattr(secure, function, getattr(plain, function))
    with pytest.raises(FedloomError, match=f"{part}.* may not leave the site"):
        train(people.federation(), tmp_path)


def test_the_gate_stops_an_unlisted_payload_and_a_listed_one_to_other_readers():
    admit = gate.Gate(people.federation(), "a")
    upload, both = messages.Upload(held_out=None, size=10), ["a", COORDINATOR]
    admit(upload, both, {"turned": both, "anything": ["a"]})
    for payloads in ({"update": both}, {"turned": [*both, "b"]}):
        with pytest.raises(FedloomError, match="may not leave"):
            admit(upload, both, payloads)
    with pytest.raises(FedloomError, match="GroupKey may not leave"):
        admit(messages.GroupKey(key="0" * 64), [*both, "b"], {})


@pytest.mark.parametrize("mode", ["horizontal", "hybrid"])
@pytest.mark.parametrize("classes", [0, 3])
def test_secure_sums_give_the_model_and_figures_of_plain_ones(tmp_path, mode, classes):
    table = people.population(classes=classes)
    keys = {
        "sites": people.sites(mode, table),
        "task": "classification" if classes else "regression",
    }
    hidden, shown = (
        train(people.federation(mode, privacy=privacy, **keys), tmp_path / name)
        for name, privacy in (("secure", {}), ("plain", people.PLAIN))
    )
    assert (hidden.privacy.secure_aggregation, shown.privacy.secure_aggregation) == (True, False)
    assert hidden.metrics["validation"] == pytest.approx(shown.metrics["validation"], abs=1e-4)
    assert hidden.sites["a"].metrics == pytest.approx(shown.sites["a"].metrics, abs=1e-4)
    assert hidden.against_constant.won and shown.against_constant.won


def test_a_partly_trusted_site_gets_the_same_weight_under_any_keys(tmp_path):
    federation = four(weighting="ablation", training={"learning_rate": 0.01}, rounds=2)
    inverted = federation.sites["d"].data.assign(y=lambda rows: 1 - rows["y"])
    federation = federation.with_data({"d": inverted})
    first, second = (train(federation, tmp_path / name) for name in "12")
    assert any(0 < site.trust < 1 for site in first.sites.values())
    assert (first.model_hash, first.sites) == (second.model_hash, second.sites)


@pytest.mark.parametrize("mode", ["horizontal", "hybrid"])
def test_a_class_of_a_few_rows_stays_out_of_a_built_in_model_and_is_named(tmp_path, mode):
    table = people.population().replace({"y": {0: "no", 1: "yes"}})
    table.loc[[5, 160, 200, 400], "y"] = "rare"
    summary = train(people.federation(mode, sites=people.sites(mode, table), test=table), tmp_path)
    assert fedloom.load_model(tmp_path).card.target.classes == ("no", "yes")
    assert any("left out" in note and "'rare'" in note for note in summary.notes)
    assert summary.metrics["test"]["accuracy"] > 0.85


def test_a_site_itself_reports_a_column_that_is_far_off_with_none_of_its_numbers(tmp_path):
    sites = people.sites()
    sites["b"] = sites["b"].assign(x1=sites["b"]["x1"] * 1000)
    [note] = train(people.federation(sites=sites, rounds=1), tmp_path).notes
    assert "Column 'x1' is on another scale at site 'b'" in note
    assert not any(map(str.isdigit, note.replace("x1", "")))


@pytest.mark.parametrize("aggregation", ["median", "trimmed_mean", "multi_krum"])
def test_a_rule_that_needs_single_updates_gets_the_line_to_add(aggregation):
    with pytest.raises(InputError, match=r"add the line privacy: \{secure_aggregation: false\}"):
        people.federation(aggregation=aggregation)
