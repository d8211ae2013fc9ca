"""docs/organisations.md, followed by four parties as processes of their own, over S3.

Each has an identity of its own, which the page's policy holds to its prefix.
"""

import json

import pandas as pd
import pytest
import yaml
from botocore.exceptions import ClientError

import fedloom
from fedloom.config import loading
from fedloom.errors import ExchangeError
from fedloom.exchange.address import prefix
from fedloom.exchange.store import Store
from fedloom.parties.party import join
from fedloom.runners.inline import train
from tests.support import commands, opening, people, snippets
from tests.support.buckets import BUCKET
from tests.support.tracked import assert_tracked_once

pytestmark = pytest.mark.integration

PAGE = "docs/organisations.md"
SITES = dict(zip(("bank", "insurer", "retailer"), people.SITES, strict=True))
PARTIES = (*SITES, "coordinator")


def identity_of(party, s3):
    [policy] = snippets.blocks(PAGE, "json")
    return s3.limited_by(policy.replace("sites/bank", prefix(party)))


def tables(mode, **population):
    found = people.sites(mode, people.population(**population))
    return {
        name: found[key].rename(columns={"y": "left", "id": "customer"})
        for name, key in SITES.items()
    }


def lines(verb, *, scoring=False):
    """The page's commands, by the party that runs them."""
    chosen = [line for line in snippets.commands(PAGE, "fedloom") if line[0] in verb.split()]
    chosen = [line for line in chosen if ("--score" in line) == scoring]
    return {next((word for word in line if word in SITES), "coordinator"): line for line in chosen}


class World:
    """Each party has a folder with its own key, data and copy of the file."""

    def __init__(self, root, s3, mode, **keys):
        self.root, self.s3, self.mode = root, s3, mode
        self.file = yaml.safe_load(snippets.blocks(PAGE, "yaml")[0]) | {
            "mode": mode,
            "rounds": 3,
            **keys,
        }
        for key in s3.listed("fedloom/"):
            s3.client().delete_object(Bucket=BUCKET, Key=key)
        self.identities = {name: identity_of(name, s3) for name in PARTIES}
        printed = {}
        for name, line in lines("keygen").items():
            (root / name).mkdir()
            with pytest.MonkeyPatch.context() as patch:
                patch.setenv("FEDLOOM_KEY_DIR", str(root / name / "keys"))
                printed[name] = yaml.safe_load(commands.invoke(*line).out)
        for name in PARTIES:
            sites = {
                site: printed[site] | ({"data": "customers.csv"} if site == name else {})
                for site in SITES
            }
            copy = self.file | {"sites": sites, "coordinator": printed["coordinator"]}
            (root / name / "churn.yaml").write_text(yaml.safe_dump(copy))
        for name, table in tables(mode).items():
            table.to_csv(root / name / "customers.csv", index=False)

    def start(self, name, line):
        env = self.identities[name].env_for("EXCHANGE_") | {
            "FEDLOOM_KEY_DIR": str(self.root / name / "keys")
        }
        return commands.start(*line, cwd=self.root / name, env=env)

    def complete(self, processes):
        def ended():  # or one has failed, for which the others would wait an hour
            codes = [process.poll() for process in processes.values()]
            return None not in codes or any(codes)

        try:
            commands.wait_for(ended)
        finally:
            for process in processes.values():
                process.kill()
        outcomes = {name: commands.finish(process) for name, process in processes.items()}
        assert [outcome.error for outcome in outcomes.values() if outcome.code] == []
        return outcomes

    def play(self, by_party):
        return self.complete({name: self.start(name, line) for name, line in by_party.items()})

    def has(self, path):
        return self.s3.listed(f"fedloom/churn/2027-q1/{path}")

    def readable_by(self, name):
        """The step and name of each payload in the bucket that this party's key opens."""
        client = self.s3.client()
        for key in self.s3.listed("fedloom/"):
            copy = self.root / "copy" / key.removeprefix("fedloom/")
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(client.get_object(Bucket=BUCKET, Key=key)["Body"].read())
        own, keys = self.root / name / "churn.yaml", self.root / name / "keys"
        party = join(
            loading.load(own, {"exchange": self.root / "copy"}), name, "2027-q1", key_folder=keys
        )
        return {(step, part) for _, step, _, part in opening.everything(party, keys)}

    def assert_as_embedded(self):
        keys = {key: value for key, value in self.file.items() if key != "coordinator"}
        expected = train(
            loading.load(keys=keys | {"sites": tables(self.mode)}), self.root / "embedded"
        )
        parts = fedloom.load_model(self.root / "embedded").card.parts
        for name in PARTIES:
            summary = json.loads((self.root / name / "results/summary.json").read_text())
            assert summary["metrics"] == expected.metrics
            assert not any(site["rounds_absent"] for site in summary["sites"].values())
        for name in SITES:
            own = json.loads((self.root / name / "results/model/fedloom.json").read_text())["parts"]
            assert list(own) == [name if self.mode == "vertical" else "global"]
            assert all(part["hash"] == parts[key].hash for key, part in own.items())


def test_the_page_takes_three_organisations_to_a_model(tmp_path, s3):
    world = World(tmp_path, s3, "horizontal")
    assert "the private key of 'bank' is here" in world.play(lines("check"))["bank"].out
    world.play(lines("site coordinate"))
    world.assert_as_embedded()
    assert "Finished after 3 rounds" in world.play(lines("status"))["bank"].out
    [verify] = lines("verify").values()
    for outcome in world.play({"bank": verify, "coordinator": verify}).values():
        assert "is the model that was published" in outcome.out


def test_vertical_parties_keep_their_models_and_score_together(tmp_path, s3):
    world = World(tmp_path, s3, "vertical", scores_to=["bank"], privacy={"label_holders": [*SITES]})
    world.play(lines("site coordinate"))
    world.assert_as_embedded()
    assert not (tmp_path / "coordinator/results/model").exists()

    new = {
        name: table.drop(columns="left")
        for name, table in tables("vertical", rows=40, seed=1).items()
    }
    for name, table in new.items():
        table.to_csv(tmp_path / name / "new.csv", index=False)
    world.play(lines("site coordinate", scoring=True))
    [file] = tmp_path.glob("*/results/scores-*")
    assert file == tmp_path / "bank/results/scores-march.csv"
    expected = fedloom.load_model(tmp_path / "embedded").predict(new)
    found = pd.read_csv(file)[expected.columns]
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-6)
    readable = {name: world.readable_by(name) for name in PARTIES}
    assert [name for name in PARTIES if ("offer", "table") in readable[name]] == ["bank"]
    assert [name for name in PARTIES if ("train", "model") in readable[name]] == list(SITES)


def test_a_killed_site_rejoins_and_so_does_the_coordinator(tmp_path, s3):
    world = World(tmp_path, s3, "hybrid", share_labels=True, rounds=10, patience=0)
    by_party = lines("site coordinate")
    processes = {name: world.start(name, line) for name, line in by_party.items()}
    for name, round in (("insurer", 2), ("coordinator", 6)):
        commands.wait_for(
            lambda round=round: world.has(f"coordinator/commits/record/{round:06}"), processes[name]
        )
        processes[name].kill()
        assert commands.finish(processes[name]).code == -9
        processes[name] = world.start(name, by_party[name])
    world.complete(processes)
    world.assert_as_embedded()
    assert_tracked_once(f"sqlite:///{tmp_path}/coordinator/mlflow.db", "churn", rounds=10)


def test_the_policy_holds_a_party_to_its_prefix(s3):
    bank = identity_of("bank", s3).client()
    own, other = (f"fedloom/churn/t/sites/{site}/file" for site in ("bank", "insurer"))
    s3.put(f"s3://{BUCKET}/{other}", b"theirs")
    bank.put_object(Bucket=BUCKET, Key=own, Body=b"ours")
    for change in (bank.put_object, bank.delete_object):
        with pytest.raises(ClientError, match="AccessDenied"):
            change(Bucket=BUCKET, Key=other)
    assert bank.get_object(Bucket=BUCKET, Key=other)["Body"].read() == b"theirs"


def test_a_refusal_by_the_bucket_is_named_and_not_retried(s3, monkeypatch):
    for name, value in identity_of("bank", s3).env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("fedloom.exchange.store.PAUSES", ["a pause, which would raise"])
    with pytest.raises(ExchangeError, match=r"Cannot list .* 403 Forbidden$"):
        Store(f"s3://{BUCKET}/others").names("coordinator")


def test_a_party_that_never_comes_is_named(tmp_path, s3):
    world = World(tmp_path, s3, "horizontal", wait=1)
    done = commands.finish(world.start("coordinator", lines("coordinate")["coordinator"]))
    assert done.code == 1
    assert "in vain for step share_key from 'bank'" in done.error
