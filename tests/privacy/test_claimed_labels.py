"""A site that makes labels up, so as to be routed the real ones."""

import re

import numpy as np
import pytest
import yaml

from fedloom.errors import InputError, VerificationError
from fedloom.exchange import keyring
from fedloom.modes.vertical import joined
from fedloom.parties import roles
from fedloom.parties.party import SETUP
from fedloom.protocol import Step
from fedloom.runners import checking
from fedloom.steps import train
from tests.support import lending, loans, people
from tests.support.commands import invoke
from tests.support.stepping import Stepper, replaced

KEYED = {"matching": "keyed"}  # which is quicker, and has no bearing on labels
ROWS = people.population(120)
MADE_UP = np.arange(len(ROWS)) % 2


@pytest.fixture
def apart(here, monkeypatch):
    """Federations in which each party has made its own key, and site b has invented its labels."""
    monkeypatch.setenv("FEDLOOM_KEY_DIR", str(here / "keys"))

    def make(mode, labels=MADE_UP, **changes):
        given = lending.sites(ROWS) if mode == "vertical" else dict.fromkeys("ab", ROWS)
        given["b"] = given["b"].assign(y=labels)
        keys = {"sites": {name: {"data": rows} for name, rows in given.items()}, "privacy": KEYED}
        return people.federation(mode, **loans.with_keys(keyring.key_folder(), keys | changes))

    return make


def undefended():
    return replaced(roles, "require_consent", lambda *_: None)


def test_without_the_defence_made_up_labels_buy_the_real_ones(apart, here):
    with undefended():
        forger = Stepper(apart("vertical"), here / "run").set_up().parties["b"]
    learnt = 2 * joined.consensus(forger).targets[:, 0] - MADE_UP
    assert learnt == pytest.approx(ROWS["y"].to_numpy())


@pytest.mark.parametrize("mode", ["vertical", "hybrid"])
def test_check_and_the_run_refuse_until_the_file_has_the_line_that_they_give(apart, here, mode):
    with pytest.raises(InputError, match="sites 'a', 'b' each bring the label 'y'") as checked:
        checking.check_data(apart(mode), None)
    steps = Stepper(apart(mode), here / "refused")
    with pytest.raises(InputError, match=re.escape(str(checked.value))):
        steps.set_up()
    assert not steps.payloads("a", "gradients")
    line = re.search("add the line (.*) to every copy", str(checked.value))[1]
    assert Stepper(apart(mode, ROWS["y"], **yaml.safe_load(line)), here / "agreed").set_up().round()


def test_a_hybrid_site_refuses_before_it_sends_anything(apart, here):
    steps = Stepper(apart("hybrid"), here / "run")
    steps.phase(["open", "share_key"])
    with pytest.raises(InputError, match="share_labels: true"):
        steps.do("register", skip="b")
    assert not steps.file("a", "register").exists()


@pytest.mark.parametrize("round", [0, 1])
def test_a_label_holder_refuses_though_the_coordinator_does_not(apart, here, round):
    steps = Stepper(apart("vertical"), here / "run")
    with undefended():
        steps.phase(["open", "share_key", "register", "index"])
    holder = steps.parties["a"]
    holder._turn = SETUP.model_copy(update={"round": round})
    with pytest.raises(InputError, match="each bring the label"):
        train.run(holder, round)
    assert not holder.has_done(Step.TRAIN, round)


def test_a_coordinating_site_cannot_hide_its_claim_by_leaving_itself_out(apart, here):
    steps = Stepper(apart("vertical", coordinator={"site": "b"}, privacy={}), here / "run")
    with undefended():
        steps.phase(["open", "share_key", "register", "match", "index"])
    letter = steps.parties["a"].index_letter
    del letter.message.holdings["b"]
    letter.message = letter.message.model_copy(update={"lead": "a"})
    with pytest.raises(VerificationError, match="other roles"):
        steps.do("train", skip="bc")


@pytest.mark.parametrize("mode", ["vertical", "hybrid"])
def test_a_training_that_has_routed_its_labels_goes_on(apart, here, mode):
    federation = apart(mode, ROWS["y"])
    with undefended():
        Stepper(federation, here / "run").set_up().round()
    summary = Stepper(federation, here / "run").set_up().finish()
    assert summary.rounds == 3
    assert not any(site.rounds_absent for site in summary.sites.values())


def test_a_file_cannot_say_that_one_owner_made_its_keys(here):
    refused = invoke("check", people.write(here, "hybrid", made_keys=True))
    assert "unknown key 'made_keys'" in refused.error


def test_a_label_holder_does_not_take_the_coordinators_word_on_roles(tmp_path):
    steps = Stepper(lending.federation(privacy=KEYED), tmp_path)
    steps.phase(["open", "share_key", "register", "index"])
    letter = steps.parties["a"].index_letter
    letter.message = letter.message.model_copy(update={"partners": ("b",)})
    with pytest.raises(VerificationError, match="other roles"):
        steps.do("train")


def test_a_label_holder_itself_refuses_a_site_that_has_made_labels_up(tmp_path):
    steps = Stepper(lending.federation(privacy=KEYED | {"label_holders": ["a"]}), tmp_path)
    steps.phase(["open", "share_key", "register", "index"])
    letter = steps.parties["a"].index_letter
    letter.message.holdings["b"] = letter.message.holdings["a"]
    letter.message = letter.message.model_copy(update={"partners": ("c",)})
    with pytest.raises(InputError, match="Site 'b' has the label 'y', but"):
        steps.do("train")
