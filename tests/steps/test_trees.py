"""Boosted trees, through the real steps."""

import lightgbm
import numpy as np
import pytest

import fedloom
from fedloom.config import job, loading
from fedloom.errors import InputError
from fedloom.exchange.address import Address
from fedloom.exchange.messages import Masked
from fedloom.models.trees import bins, summing
from fedloom.runners import checking, inline
from fedloom.runners.folder import history_of
from tests.support import people
from tests.support.commands import invoke, python
from tests.support.stepping import Stepper, replaced

OPEN = {"secure_aggregation": False}
SHALLOW = {"type": "trees", "max_depth": 3}
ONLY_TREES = SHALLOW | {"monotone_constraints": {"x0": 1}}  # which leave out the linear part


def train(folder, mode="horizontal", **keys):
    return inline.train(people.federation(mode, **{"model": SHALLOW} | keys), folder)


def with_gaps(rows=450, seed=0, classes=2):
    table = people.population(rows, seed, classes)
    return table.assign(
        x1=table["x1"].mask(table["x0"] > 1), colour=table["colour"].mask(table["x2"] > 1)
    )


def task_of(classes):
    return "classification" if classes else "regression"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trees")
    sites = people.sites(table=with_gaps())
    keys = {
        "sites": sites,
        "test": with_gaps(200, 1),
        "compare_alone": True,
        "model": "trees",
        "rounds": 4,
    }
    file = people.write(folder, sites=sites, rounds=4, model="trees")
    return folder / "run", inline.train(people.federation(**keys), folder / "run"), file


def test_trees_train_under_secure_sums_and_predict_as_they_were_scored(trained):
    folder, summary, _ = trained
    assert summary.model_type == history_of(folder).parameters["model.type"] == "trees"
    assert summary.privacy.secure_aggregation
    assert summary.metrics["test"]["auc"] > 0.85
    assert all(0.7 < site.alone["auc"] != site.metrics["auc"] for site in summary.sites.values())
    assert "is the model that was published" in invoke("verify", folder).out
    rows = with_gaps(200, 1)
    predicted = fedloom.load_model(folder).predict(rows)["prediction"]
    assert (predicted == rows["y"]).mean() == pytest.approx(summary.metrics["test"]["accuracy"])


@pytest.mark.parametrize(("rows", "expected"), [(999, "linear"), (1002, "trees")])
def test_trees_are_the_default_from_a_thousand_rows(tmp_path, rows, expected):
    sites = people.sites(table=people.population(rows))
    assert train(tmp_path, sites=sites, model=None, rounds=1).model_type == expected


@pytest.mark.parametrize(
    "keys", [{"model": "linear"}, {"training": {"epochs": 1}}, {"aggregation": "fedadam"}]
)
def test_a_key_of_networks_makes_another_job_with_no_trees(keys):
    federation = people.federation(**{"model": None} | keys)
    assert not federation.may_grow_trees
    assert job.job(federation) != job.job(people.federation(model=None))


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_by_size_the_model_is_the_same_however_the_rows_are_spread(tmp_path, classes):
    table = with_gaps(classes=classes)
    ordered = table.sort_values("y")
    spreads = [
        ({"all": table}, {}),
        ({"a": ordered[:70], "b": ordered[70:330], "c": ordered[330:]}, {}),
        ({"a": table[:333], "b": table[333:]}, {"privacy": OPEN}),
    ]
    hashes = set()
    for number, (sites, keys) in enumerate(spreads):
        keys |= {"sites": sites, "weighting": "size", "task": task_of(classes), "validation": 0}
        summary = train(tmp_path / str(number), **keys)
        assert summary.best_round == 3
        hashes.add(summary.model_hash)
    assert len(hashes) == 1


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_the_blend_does_not_depend_on_the_spread_either(tmp_path, classes):
    table = with_gaps(classes=classes)
    ordered = table.sort_values("y")
    hashes = {
        train(
            tmp_path / str(len(sites)), sites=sites, weighting="size", task=task_of(classes)
        ).model_hash
        for sites in ({"all": table}, {"a": ordered[:150], "b": ordered[150:]})
    }
    assert len(hashes) == 1


def test_the_default_is_as_good_as_the_better_of_a_line_and_trees(tmp_path):
    rng = np.random.default_rng(0)
    table = people.population(2400, classes=0)
    codes = rng.integers(20, size=(len(table), 4))
    table[list("pqrs")] = np.char.add("k", codes.astype(str))
    straight = table["y"] + 3 * rng.normal(size=(4, 20))[np.arange(4), codes].sum(axis=1)
    bent = table["x0"] * table["x1"] + table["x2"].abs()

    def r2(y, name, model):
        rows = table.assign(y=y)
        keys = {"sites": people.sites(table=rows[:1500]), "test": rows[1500:], "rounds": 8}
        summary = train(tmp_path / name, task="regression", model=model, **keys)
        return summary.metrics["test"]["r2"]

    assert r2(straight, "a", None) > r2(straight, "b", "linear") - 0.01 > 0.85
    assert r2(bent, "c", None) > r2(bent, "d", "linear") + 0.4


def test_cold_steps_and_a_resume_give_the_same_model(tmp_path, trained):
    keys = {"sites": people.sites(table=with_gaps()), "model": "trees"}
    inline.train(people.federation(**keys, rounds=2), tmp_path)
    stepper = Stepper(people.federation(**keys, rounds=4), tmp_path)

    def coldly(do, step, round=0, **options):
        stepper.parties = {name: stepper.run.party(name) for name in stepper.parties}
        for party in stepper.parties.values():
            party.short_lived = True
        return do(step, round, **options)

    with replaced(stepper, "do", coldly):
        assert stepper.finish().model_hash == trained[1].model_hash


def test_a_site_that_missed_a_round_catches_up(tmp_path):
    stepper = Stepper(people.federation(model=SHALLOW, rounds=4), tmp_path).set_up()
    stepper.round()
    stepper.round(skip=["c"])
    summary = stepper.finish()
    assert summary.sites["c"].rounds_absent == (2,)
    assert summary.sites["c"].metrics["auc"] > 0.8


def test_hybrid_mode_counts_a_shared_person_once(tmp_path):
    table, stumps = people.population(300, classes=0), {"type": "trees", "max_depth": 1}
    table[people.NUMBERS] = table[people.NUMBERS] > 0  # so that copies move no bin
    keys = {"task": "regression", "weighting": "size", "validation": 0, "model": stumps}
    shared = table[table["y"] > table["y"].median()]
    train(tmp_path / "once", sites={"all": table}, **keys)
    train(tmp_path / "hybrid", "hybrid", sites={"a": table, "b": shared}, **keys | {"rounds": 8})
    train(tmp_path / "twice", sites={"a": table, "b": shared}, **keys | {"rounds": 8})
    once, hybrid, twice = (
        fedloom.load_model(tmp_path / name).predict(table)["prediction"].mean()
        for name in ("once", "hybrid", "twice")
    )
    assert abs(hybrid - once) < 0.1 * abs(twice - once)


def test_a_site_with_reversed_labels_harms_the_others_and_loses_its_weight(tmp_path):
    table = people.population(1200)
    sites = {name: table[n * 300 : (n + 1) * 300] for n, name in enumerate("abcd")}
    sites["d"] = sites["d"].assign(y=1 - sites["d"]["y"])
    assert train(tmp_path / "rated", sites=sites, rounds=2).sites["d"].weight < 0.01
    train(tmp_path / "size", sites=sites, weighting="size")
    on_the_sound = np.array(history_of(tmp_path / "size").mean_influence())[:, :3].mean(axis=1)
    assert on_the_sound[3] < 0 < on_the_sound[:3].min()


def test_training_stops_once_the_trees_learn_only_noise(tmp_path):
    table = people.population()
    noise = people.sites(table=table.assign(y=np.random.default_rng(0).permutation(table["y"])))
    summary = train(tmp_path, sites=noise, rounds=20, patience=2)
    assert summary.stopped_early
    assert summary.rounds < 12


def test_start_from_adds_trees_and_keeps_the_family(tmp_path, trained):
    folder, earlier, _ = trained
    summary = train(tmp_path / "more", start_from=str(folder), rounds=1, model=None)
    assert history_of(tmp_path / "more").index.model.hash == earlier.model_hash
    assert summary.metrics["start"]["auc"] > 0.8
    assert summary.against[earlier.model_hash].held_out.weight > 40

    train(tmp_path / "linear", model="linear", rounds=1)
    linear = str(tmp_path / "linear")
    kept = train(
        tmp_path / "kept",
        start_from=linear,
        rounds=1,
        model=None,
        sites=people.sites(table=people.population(1200)),
    )
    assert kept.model_type == "linear"
    rising = {"type": "trees", "monotone_constraints": {"x1": 1}}
    for start, model, words in [
        (linear, "trees", "is of type linear"),
        (folder, "linear", "is of type trees"),
        (folder, rising, "not trained under these monotone_constraints"),
    ]:
        with pytest.raises(InputError, match=words):
            train(tmp_path / words, start_from=str(start), model=model)


@pytest.mark.parametrize(("first", "second"), [("linear", ONLY_TREES), (ONLY_TREES, "linear")])
def test_the_alias_holder_is_compared_across_families(tmp_path, first, second):
    keys = {"mlflow": {"uri": f"sqlite:///{tmp_path}/mlflow.db", "alias": "live"}, "rounds": 2}
    keys |= {"sites": people.sites(table=people.population(900)), "workers": 1, "quiet": True}
    holder = fedloom.run(**people.keys(**keys, model=first), out=tmp_path / "first")
    rival = fedloom.run(**people.keys(**keys, model=second), out=tmp_path / "second")
    assert holder.mlflow.alias == "live"
    assert rival.against[holder.model_hash].won == (second == "linear")


def test_class_weights_and_monotone_constraints_reach_the_model(tmp_path):
    table = people.population(600, classes=0)
    table["y"] = np.where(table["y"] > table["y"].quantile(0.9), "bad", "good")
    keys = SHALLOW | {"class_weight": "balanced", "monotone_constraints": {"X0": -1, "x2": 1}}
    summary = train(tmp_path, sites=people.sites(table=table), model=keys, rounds=4)
    model = fedloom.load_model(tmp_path)
    assert (model.predict(table)["prediction"] == "bad")[table["y"] == "bad"].mean() > 0.7
    assert summary.metrics["validation"]["loss"] != summary.metrics["validation"]["log_loss"]

    def rise(column):
        low, high = (model.predict(table.assign(**{column: x}))["p_good"] for x in (-1, 1))
        return high - low

    assert rise("x0").max() < 0 <= rise("x2").min()  # the latter against the data


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"model": {"max_depth": 3}}, "max_depth needs type: trees"),
        ({"model": "trees", "training": {"epochs": 2}}, "no use for training.epochs"),
        ({"model": "trees", "aggregation": "fedadam"}, "no use for aggregation: fedadam"),
        ({"model": SHALLOW | {"class_weight": {2: 3}}}, "names '2', but the classes are '0', '1'"),
        ({"model": SHALLOW | {"class_weight": "balanced"}, "task": "regression"}, "needs task"),
        ({"model": SHALLOW | {"monotone_constraints": {"x9": 1}}}, "names 'x9'"),
        ({"model": SHALLOW | {"monotone_constraints": {"colour": 1}}}, "names 'colour'"),
        (
            {
                "model": SHALLOW | {"monotone_constraints": {"x0": 1}},
                "sites": people.sites(table=people.population(classes=3)),
            },
            "needs regression or two classes",
        ),
    ],
)
def test_check_names_a_key_that_does_not_fit(keys, words):
    with pytest.raises(InputError, match=words):
        checking.check_data(loading.load(keys=people.keys() | keys), None)


def test_arrays_get_a_linear_model_and_no_trees(tmp_path):
    table = people.population(100)
    np.savez(tmp_path / "a.npz", x=table[people.NUMBERS].to_numpy(), y=table["y"].to_numpy())
    keys = {"name": "arrays", "sites": {"a": str(tmp_path / "a.npz")}, "rounds": 1}
    assert inline.train(loading.load(keys=keys), tmp_path / "run").model_type == "linear"
    with pytest.raises(InputError, match="needs tables"):
        inline.train(loading.load(keys=keys | {"model": "trees"}), tmp_path / "trees")


def test_the_coordinator_gets_a_sites_survey_only_under_masks(tmp_path):
    box = Stepper(people.federation(model="trees"), tmp_path).set_up().coordinator.box
    words = [box.read(Address(s, "mask"), Masked).vector("surveys", np.uint32) for s in "abc"]
    assert len(words[0]) == len(people.NUMBERS) * bins.SURVEY_LENGTH
    assert max(np.mean(own < 2**24) for own in words) < 0.01
    assert np.mean(sum(words) == 0) > 0.8


def test_histograms_that_count_rows_which_nobody_has_make_no_model(tmp_path):
    with (
        replaced(summing, "sums", lambda honest, *given: -honest(*given)),
        pytest.raises(fedloom.FedloomError, match="counts rows that the sites do not have"),
    ):
        train(tmp_path)


def test_a_whole_run_and_its_model_need_no_torch(trained):
    script = """
import sys
import fedloom
result = fedloom.run("people.yaml", out="bare", workers=1, quiet=True, rounds=4)
print(result.model_hash, len(result.predict("a.csv")), bool({"torch", "numba"} & {*sys.modules}))
"""
    file = trained[2]
    assert python(script, cwd=file.parent).split() == [trained[1].model_hash, "150", "False"]
    assert "torch" not in (file.parent / "bare/model/requirements.txt").read_text()


def test_lightgbm_scores_the_exported_file_alike(here, trained):
    folder, rows = trained[0], with_gaps(300, 2)
    assert "'colour' as pandas categories" in invoke("export", folder, "--format=lightgbm").error
    loaded = lightgbm.Booster(model_file="people.txt")
    frame = rows[loaded.feature_name()].astype({"colour": "category"})
    expected = fedloom.load_model(folder).predict(rows)["p_1"]
    np.testing.assert_allclose(loaded.predict(frame, num_threads=1), expected, atol=1e-9)

    assert "cannot be written" in invoke("export", folder, "-o", here / "people.txt/x").error
    train(here / "linear", model="linear", rounds=1)
    assert "is not a model of trees" in invoke("export", here / "linear").error
