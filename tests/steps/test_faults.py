"""Whatever breaks, a resume gives the model of an unbroken run, and MLflow has it once."""

import re

import pytest
from obstore.exceptions import GenericError

from fedloom import protocol
from fedloom.config import loading
from fedloom.errors import ChangedError, ExchangeError, InputError
from fedloom.exchange import store
from fedloom.exchange.store import Store
from fedloom.modes.families.networks import updating
from fedloom.names import COORDINATOR
from fedloom.parties.attendance import QuorumError
from fedloom.results.tracked import Tracking
from fedloom.runners import inline
from fedloom.runners.folder import history_of
from fedloom.runners.inline import train
from fedloom.steps.perform import perform
from tests.support import people
from tests.support.stepping import Stepper, replaced
from tests.support.tracked import assert_tracked_once


class Crash(BaseException):
    """Nothing catches it, as nothing survives a kill."""


def small(mode, tmp_path):
    sites = dict(list(people.sites(mode, people.population(300)).items())[:2])
    store = {"uri": f"sqlite:///{tmp_path}/mlflow.db"}
    return people.federation(mode, sites=sites, rounds=2, quorum=2, mlflow=store)


def walk(run, take=perform):
    """From the first step, with parties that remember nothing."""
    return Tracking(inline.walk(run, take)).finish()


def assert_as_unbroken(summary, federation, tmp_path):
    unbroken = train(federation, tmp_path / "unbroken")
    assert summary.model_hash == unbroken.model_hash
    assert (summary.metrics, summary.sites) == (unbroken.metrics, unbroken.sites)
    assert_tracked_once(federation.mlflow.uri, "people", rounds=2)


class Faulty:
    """An object store whose every write fails once before it is made, and once after."""

    def __init__(self, objects, fired, error):
        self.objects, self.fired, self.error = objects, fired, error

    def __getattr__(self, name):
        method = getattr(self.objects, name)

        def writing(path, *args, **kwargs):
            self.fail_once("before", name, path)
            result = method(path, *args, **kwargs)
            self.fail_once("after", name, path)
            return result

        return writing if name in ("put", "create", "delete") else method

    def fail_once(self, moment, verb, path):
        place = (moment, verb, re.sub(r"\.[0-9a-f]{24}", "", path))
        if place not in self.fired:
            self.fired.add(place)
            raise self.error


def with_faults(monkeypatch, error):
    fired, real = set(), store.open_store
    monkeypatch.setattr(store, "open_store", lambda address: Faulty(real(address), fired, error))
    return fired


@pytest.mark.parametrize("mode", people.MODES)
@pytest.mark.parametrize(
    "fault",
    [Crash(), pytest.param(GenericError("No space left on device"), marks=pytest.mark.integration)],
    ids=["crash", "full-disk"],
)
def test_a_fault_before_and_after_every_write_loses_nothing(tmp_path, monkeypatch, mode, fault):
    federation = small(mode, tmp_path)
    run, summary, stops, last_turn = Stepper(federation, tmp_path / "run").run, None, 0, 0
    with monkeypatch.context() as patch:
        fired = with_faults(patch, fault)
        while summary is None:
            try:
                summary = walk(run)
            except Crash, ExchangeError:
                stops += 1
                coordinator = run.party(COORDINATOR)
                if (turn := len(coordinator.box.rounds(COORDINATOR, "record"))) != last_turn:
                    last_turn = turn
                    assert Tracking(coordinator).catch_up()
    assert stops == len(fired) > 80
    committed = {path.split("/")[-2] for _, _, path in fired if "/commits/" in path}
    silent = {"next_round", "answer"}  # only a site without labels answers
    assert committed == {"record", "turn", *protocol.plan(federation).training} - silent
    assert_as_unbroken(summary, federation, tmp_path)


def test_passing_errors_are_retried_also_where_the_write_went_through(tmp_path, monkeypatch):
    federation = small("hybrid", tmp_path)
    run = Stepper(federation, tmp_path / "run").run
    monkeypatch.setattr(store, "PAUSES", (0, 0))
    with monkeypatch.context() as patch:
        fired = with_faults(patch, GenericError("connection reset"))
        summary = walk(run)
    assert len(fired) > 80
    assert_as_unbroken(summary, federation, tmp_path)


@pytest.mark.parametrize("mode", people.MODES)
def test_every_step_may_run_twice_at_once(tmp_path, mode):
    federation = small(mode, tmp_path)
    run, races = Stepper(federation, tmp_path / "run").run, []

    def raced(step, party, round):
        """A twin runs the whole step just as this copy is about to commit, and tracks too."""
        twins = [run.party(party.name)]

        def create(original, *args):
            if twins:
                twin = twins.pop()
                perform(step, twin, round)
                if step == "next_round":
                    Tracking(twin).catch_up()
                races.append(original(*args))
                return races[-1]
            return original(*args)

        with replaced(Store, "create", create):
            return perform(step, party, round)

    summary = walk(run, raced)
    assert len(races) > 15
    assert not any(races)
    assert_as_unbroken(summary, federation, tmp_path)


def failing_at(monkeypatch, sites):
    """Local training raises at the sites whose rows number one of `sites`."""
    update = updating.update

    def failing(party, network, examples, *rest):
        if len(examples) in sites:
            raise RuntimeError("patient 4711 broke it")
        return update(party, network, examples, *rest)

    monkeypatch.setattr(updating, "update", failing)


def uneven(**keys):
    table = people.population()
    sites = {"a": table[:100], "b": table[100:250], "c": table[250:]}
    return people.federation(sites=sites, validation=0, **keys)


def test_a_site_that_throws_is_left_out_and_named(tmp_path, monkeypatch, caplog):
    failing_at(monkeypatch, {150})
    site = train(uneven(), tmp_path).sites["b"]
    assert (site.rounds_absent, site.weight) == ((1, 2, 3), 0)
    assert site.absences[1] == "its step raised RuntimeError; its own log has the details"
    assert "Site 'b' is left out" in caplog.text


def test_a_round_that_missed_quorum_fails_says_why_and_is_redone_on_resume(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        failing_at(patch, {100, 150, 200})
        with pytest.raises(
            QuorumError, match=r"Round 1 needs 2 of 3 sites and has 0.*'c'.*RuntimeError"
        ):
            train(uneven(), tmp_path / "run")
    assert not (tmp_path / "run/summary.json").exists()
    resumed = train(uneven(), tmp_path / "run")
    assert resumed.model_hash == train(uneven(), tmp_path / "unbroken").model_hash
    assert not any(site.rounds_absent for site in resumed.sites.values())


@pytest.mark.parametrize("mode", people.MODES)
def test_a_late_upload_changes_nothing(tmp_path, mode):
    hashes = []
    for late in (False, True):
        steps = Stepper(
            people.federation(mode, rounds=4, validation=0), tmp_path / str(late)
        ).set_up()
        steps.round()
        steps.do("next_round")
        steps.do("train", 2, skip=["b"])

        def close_the_round_first(original, *args, steps=steps):
            if "sites/b" in args[1]:
                steps.do("weigh", 2)
            return original(*args)

        if late:
            with replaced(Store, "create", close_the_round_first):
                steps.do("train", 2)
        steps.do("weigh", 2)
        assert steps.file("b", "train", 2).exists() == late
        summary = steps.finish()
        assert summary.sites["b"].rounds_absent == (2,)
        hashes.append(summary.model_hash)
    assert hashes[0] == hashes[1]


@pytest.mark.parametrize("mode", people.MODES)
def test_more_rounds_continue_a_finished_training(tmp_path, mode):
    train(people.federation(mode, rounds=2), tmp_path / "run")
    first_record = history_of(tmp_path / "run").entries[0].hash
    resumed = train(people.federation(mode, rounds=5), tmp_path / "run")
    unbroken = train(people.federation(mode, rounds=5), tmp_path / "unbroken")
    assert (resumed.rounds, resumed.model_hash) == (5, unbroken.model_hash)
    assert history_of(tmp_path / "run").entries[0].hash == first_record


def test_a_resume_with_changed_settings_names_them(tmp_path):
    train(people.federation(rounds=1), tmp_path)
    with pytest.raises(ChangedError, match=r"training\.epochs is 7 here but the default there"):
        train(people.federation(training={"epochs": 7}), tmp_path)


def test_a_resume_with_changed_data_names_the_site_and_mixes_nothing(tmp_path):
    train(people.federation(rounds=1), tmp_path / "run")
    sites = people.sites()
    changed = sites | {
        "b": sites["b"].assign(x0=sites["b"]["x0"].where(sites["b"].index != 160, 9.0))
    }
    with pytest.raises(ChangedError, match="Site 'b' has other data than it registered"):
        train(people.federation(sites=changed), tmp_path / "run")
    resumed = train(people.federation(), tmp_path / "run")
    assert resumed.model_hash == train(people.federation(), tmp_path / "unbroken").model_hash


def test_data_that_changes_between_two_pods_stops_the_training(tmp_path):
    steps = Stepper(loading.load(people.write(tmp_path)), tmp_path / "run").set_up()
    steps.round()
    people.sites()["b"][1:].to_csv(tmp_path / "b.csv", index=False)
    steps.parties["b"] = steps.run.party("b")
    with pytest.raises(ChangedError, match=r"Site 'b' has other data.*150 rows then, 149 now"):
        steps.round()


def test_a_second_training_never_overwrites_a_first_or_a_foreign_folder(tmp_path):
    train(people.federation(rounds=1), tmp_path / "run")
    with pytest.raises(InputError, match="belongs to training 'run' of 'people'"):
        train(people.federation(name="other"), tmp_path / "run")
    (tmp_path / "mine/model").mkdir(parents=True)
    with pytest.raises(InputError, match="holds a model of other origin"):
        train(people.federation(), tmp_path / "mine")
