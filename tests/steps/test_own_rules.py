"""`weighting` and `aggregation` as the user's own functions."""

import numpy as np
import pytest

from fedloom.config import job, portable
from fedloom.errors import InputError
from fedloom.methods.weighting import RULES, Rating
from fedloom.runners.inline import train
from tests.support import people, snippets
from tests.support.stepping import Stepper

STEPS = {"training": {"correct_drift": False}, "rounds": 2}


@pytest.fixture
def documented(tmp_path):
    file = tmp_path / "rules.py"
    file.write_text("\n".join(snippets.blocks("docs/own-rules.md", "python")))
    return file


def test_the_documented_rules_train_under_secure_sums(documented, tmp_path):
    table = people.population()
    sites = {"a": table[:250], "b": table[250:350], "c": table[350:]}
    rules = {"weighting": f"{documented}:capped", "aggregation": f"{documented}:with_momentum"}
    summary = train(people.federation(sites=sites, **rules), tmp_path / "run")
    weights = sorted(site.weight for site in summary.sites.values())
    assert summary.privacy.secure_aggregation
    assert weights[2] == pytest.approx(weights[1]) and weights[2] < 0.37
    assert summary.metrics["validation"]["accuracy"] > 0.8


def test_own_rules_that_restate_built_in_ones_give_the_same_model(tmp_path):
    def median(updates):
        return np.median(updates, axis=0)

    def hashed(folder, **keys):
        federation = people.federation(privacy=people.PLAIN, **STEPS, **keys)
        return train(federation, tmp_path / folder).model_hash

    own = hashed("own", weighting=lambda r: RULES["contribution"](r), aggregation=median)
    assert own == hashed("built-in", aggregation="median")


def test_a_rule_s_memory_outlives_its_process(tmp_path):
    def counting(mean, memory, round):
        memory["calls"] = memory.get("calls", 0) + 1
        assert memory["calls"] == round
        return mean

    def remembering(round):
        calls = round.memory.get("calls", 0) + 1
        return Rating([1, 1, calls], round.influence, memory={"calls": calls})

    def run():
        keys = {"weighting": remembering, "aggregation": counting, **STEPS}
        return Stepper(people.federation(**keys), tmp_path)

    run().set_up().round()
    assert run().finish().sites["c"].weight == pytest.approx(0.5)


def test_a_site_with_no_share_has_no_trust(tmp_path):
    federation = people.federation(weighting=lambda r: np.array(r.sites) != "b", rounds=1)
    site = train(federation, tmp_path).sites["b"]
    assert (site.weight, site.trust) == (0, 0)


@pytest.mark.parametrize(
    ("key", "rule"), [("weighting", "capped"), ("aggregation", "with_momentum")]
)
def test_a_rule_s_code_is_part_of_the_job_and_must_be_in_the_image(key, rule, documented):
    federation = people.federation(**{key: f"{documented}:{rule}"})
    before = job.job(federation)
    documented.write_text(documented.read_text().replace("0.5", "0.9"))
    assert job.differences(before, job.job(federation))[0].startswith(key)
    assert str(documented.parent) not in str(job.parameters(federation, before))
    relative = people.federation(exchange="/x", sites={"a": "/a"}, **{key: f"rules.py:{rule}"})
    with pytest.raises(InputError, match="Add the code to the image"):
        portable.check(relative, "coordinator")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"aggregation": lambda updates: updates[0]}, "secure_aggregation: false"),
        ({"aggregation": lambda mean, deltas: mean}, "must take `mean` or `updates`"),
        ({"aggregation": lambda model: model}, "must take `mean` or `updates`"),
        ({"weighting": "absent.py:rule"}, "there is no file"),
    ],
)
def test_a_rule_that_cannot_work_is_refused_before_round_1(keys, message, tmp_path):
    with pytest.raises(InputError, match=message):
        Stepper(people.federation(**keys), tmp_path).set_up()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"weighting": lambda r: [1, -1, 1]}, "gave the shares"),
        ({"weighting": lambda r: [1, np.nan, 1]}, "gave the shares"),
        ({"weighting": lambda r: [1, 1]}, "each of the 3 sites"),
        ({"weighting": lambda r: 0 * r.sizes}, "a share of 0"),
        ({"weighting": lambda r: Rating(r.sizes, r.sizes, trust=2)}, "gave the trust"),
        ({"weighting": lambda r: r.rows}, "weighting rule '<lambda>' raised AttributeError"),
        ({"aggregation": lambda mean: mean[1:]}, "must return the model's change"),
        ({"aggregation": lambda mean: mean * np.nan}, "finite"),
        ({"aggregation": lambda mean, memory: memory.update(a="x") or mean}, "only arrays"),
    ],
)
def test_a_wrong_answer_fails_the_round_with_the_rule_s_name(keys, message, tmp_path):
    with pytest.raises(InputError, match=message):
        train(people.federation(privacy=people.PLAIN, **keys), tmp_path)
