"""What the coordinator can work out, with its key and every file that was ever written.

Each attack is also run with its defence taken out, where it must succeed.
"""

import json

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

from fedloom.data.schema import sums
from fedloom.exchange.messages import Alignment
from fedloom.modes.families.networks import updating
from fedloom.modes.global_model import checks
from fedloom.modes.summing import pairs, sending, setup
from fedloom.parties import blind, rounds
from fedloom.parties.local import local
from fedloom.privacy import evidence, masks
from fedloom.privacy.rotation import Rotation
from fedloom.runners.folder import history_of
from tests.support import opening, people
from tests.support.stepping import Stepper, keep_everything

both_ways = pytest.mark.parametrize("defended", [True, False], ids=["defended", "undefended"])
SGD = {"optimizer": "sgd", "learning_rate": 0.3, "epochs": 1, "batch_size": 16}


class View:
    """A training, each site's true updates, and all that the coordinator's key opens."""

    def __init__(self, folder, monkeypatch, federation):
        keep_everything(monkeypatch)
        self.updates, update = {}, updating.update

        def noted(party, network, examples, turn, draft):
            self.updates[party.name, turn.round] = update(party, network, examples, turn, draft)
            return self.updates[party.name, turn.round]

        monkeypatch.setattr(updating, "update", noted)
        self.steps = Stepper(federation, folder).set_up()
        self.steps.finish()
        self.seen = opening.everything(self.steps.coordinator, self.steps.run.key_folder)

    def turned(self, site, round=1):
        return safetensors.numpy.load(self.seen[site, "train", round, "turned"])

    def own_part(self, site, round=1):
        """What tells the site's update from the mean, which the coordinator is meant to have."""
        everyone = [update for (_, at), update in self.updates.items() if at == round]
        return self.updates[site, round] - np.mean(everyone, axis=0)


def likeness(guess, truth):
    return abs(np.corrcoef(np.ravel(guess), np.ravel(truth))[0, 1])


def without_masks(monkeypatch):
    monkeypatch.setattr(masks.Masker, "_keys", lambda self, purpose: [])


def networks(count, mode="horizontal"):
    table = people.population(150 * count)
    sites = {name: table[150 * n : 150 * n + 170] for n, name in enumerate("abcd"[:count])}
    return people.federation(mode, sites=sites, rounds=1, model={"type": "mlp", "hidden": [200]})


@both_ways
@pytest.mark.parametrize("mode", ["horizontal", "hybrid"])
def test_nothing_that_a_site_sends_is_like_its_update(tmp_path, monkeypatch, mode, defended):
    if not defended:
        without_masks(monkeypatch)
    view = View(tmp_path, monkeypatch, networks(3, mode))
    truth = view.updates["a", 1]
    clues = [
        np.nan_to_num(np.frombuffer(content, kind, len(truth))).astype(float)
        for (sender, *_), content in view.seen.items()
        for kind in (np.int32, np.float32)
        if sender == "a" and len(content) >= truth.nbytes
    ]
    best = max(likeness(clue, truth) for clue in clues)
    assert best < 0.12 if defended else best > 0.9


@pytest.mark.parametrize(("sites", "hidden"), [(4, True), (2, False)])
def test_a_site_that_helps_the_coordinator_unmasks_no_other(tmp_path, monkeypatch, sites, hidden):
    view = View(tmp_path, monkeypatch, networks(sites))
    helper = view.steps.parties["b"]
    call, digest = rounds.call(helper, 1)
    words = np.frombuffer(view.seen["a", "mask", 1, "update"], np.uint32).copy()
    # What b adds for its pair with a is what a takes off.
    masks.Masker("b", {"a": pairs.masker(helper, digest).pair_keys["a"]}, digest).mask(
        words, "update", 0
    )
    found = likeness(masks.from_words(words, call.unit, float), view.updates["a", 1])
    assert found < 0.12 if hidden else found > 0.999


@both_ways
def test_with_that_sites_group_key_a_sketch_gives_only_a_small_part(
    tmp_path, monkeypatch, defended
):
    if not defended:
        monkeypatch.setattr(evidence, "sketch_size", lambda parameters: 2048)
    view = View(tmp_path, monkeypatch, networks(4))
    helper, length = view.steps.parties["b"], len(view.updates["a", 1])
    size = evidence.sketch_size(length)
    assert checks.sketch(helper).size == length
    basis = evidence.coarser(np.eye(length), size, helper.federation.seed)
    basis = evidence.round_rotation(blind.group_key(helper), 1, size).turn(basis)
    shown = {site: view.turned(site)["update"] for site in "abcd"}
    own = shown["a"] - np.mean(list(shown.values()), axis=0)
    guess = basis @ (own / np.square(basis).sum(axis=0).mean())
    explained = likeness(guess, view.own_part("a")) ** 2
    assert explained < 0.25 if defended else explained > 0.9


@both_ways
def test_the_rotation_cannot_be_solved_for_from_many_rounds_sums(tmp_path, monkeypatch, defended):
    if not defended:
        lasting = evidence.round_rotation
        monkeypatch.setattr(evidence, "round_rotation", lambda key, _, size: lasting(key, 0, size))
    table = people.population().drop(columns="colour")
    keys = {
        "training": SGD,
        "rounds": 14,
        "patience": 0,
        "keep_models": "all",
        "weighting": "equal",
    }
    view = View(tmp_path, monkeypatch, people.federation(sites=people.sites(table=table), **keys))
    history, numbers = history_of(tmp_path), range(1, 15)
    models = [np.concatenate([*map(np.ravel, history.weights(n).values())]) for n in range(15)]
    shown = np.array([[view.turned(site, n)["update"] for n in numbers] for site in "abc"])
    back = np.linalg.lstsq(shown.mean(axis=0), np.diff(models, axis=0))[0]
    found = likeness(
        (shown[0] - shown.mean(axis=0)) @ back, [view.own_part("a", n) for n in numbers]
    )
    assert found < 0.6 if defended else found > 0.9


@both_ways
def test_tiny_sums_give_away_no_direction_of_a_sites_gradient(monkeypatch, defended):
    """Near the optimum the sites' gradients hardly change, and nearly cancel."""
    if not defended:
        monkeypatch.setattr(evidence, "BLUR", 0.0)
    rng = np.random.default_rng(0)
    steady = rng.normal(size=(3, 20))
    steady -= steady.mean(axis=0)
    totals, products = [], []
    for round in range(40):
        updates = steady + 1e-4 * rng.normal(size=steady.shape)
        rotation = evidence.round_rotation(bytes(32), round, 20)
        shown = [
            evidence.sketches(u, np.stack([u, u]), rotation, rotation)["update"] for u in updates
        ]
        totals.append(updates.sum(axis=0))
        products.append(shown[0] @ np.sum(shown, axis=0))
    found = likeness(np.linalg.lstsq(totals, products)[0], steady[0])
    assert found < 0.6 if defended else found > 0.99


@both_ways
def test_no_sites_column_means_or_class_counts_can_be_read(tmp_path, monkeypatch, defended):
    if not defended:
        without_masks(monkeypatch)
    view = View(tmp_path, monkeypatch, people.federation(rounds=1, validation=0))
    registered = json.loads(view.seen["a", "register", 0, "body"])["message"]
    assert not any(column["moments"] for column in registered["features"]["columns"])
    assert set(registered["target"]["counts"].values()) == {0}

    alignment = view.steps.coordinator.from_coordinator("align", 0, Alignment).message
    content, read = view.seen["a", "mask", 0, "statistics"], {}
    for keys, width in setup._by_width(alignment):
        number, content = (
            int.from_bytes(content[: len(keys) * width], "little"),
            content[len(keys) * width :],
        )
        read |= dict(zip(keys, masks.digits(number, len(keys), width), strict=True))
    truth = people.sites()["a"]
    mean = read["x0", "power 1"] / read["x0", "power 0"] / 2**128
    assert (mean == pytest.approx(truth["x0"].mean())) != defended
    assert (read[sums.LABEL, "=1"] == truth["y"].sum()) != defended


@both_ways
def test_no_sites_held_out_histogram_can_be_read(tmp_path, monkeypatch, defended):
    if not defended:
        without_masks(monkeypatch)
    view = View(tmp_path, monkeypatch, people.federation(rounds=1))
    shown = json.loads(view.seen["a", "train", 1, "body"])["message"]["held_out"]
    assert (shown["positives"], shown["support"], list(shown["sums"])) == ([], [], ["loss"])
    sent = rounds.masks(view.steps.coordinator, 1)["a"].message.scores
    assert ("A" * 100 in sent) != defended  # most cells of a histogram are empty


def wide(rows=600):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(rows, 60))).add_prefix("x")
    return table.assign(y=(table["x0"] + rng.normal(size=rows) > 0).astype(int))


@both_ways
def test_a_sites_class_means_are_like_nothing_that_it_sends(tmp_path, monkeypatch, defended):
    if not defended:
        monkeypatch.setattr(Rotation, "turn", lambda self, vectors: vectors.astype(float))
    keys = {"sites": people.sites(table=wide()), "id": None, "rounds": 1, "validation": 0}
    view = View(tmp_path, monkeypatch, people.federation(**keys))
    examples = local(view.steps.parties["a"]).examples
    inputs = examples.inputs(examples.positions).numpy()
    truth = [inputs[examples.labels == label].mean(axis=0) for label in (0, 1)]
    found = likeness(view.turned("a")["means"][:2, :60], truth)
    assert found < 0.6 if defended else found > 0.9


@both_ways
def test_the_one_patient_of_a_class_stays_hidden_even_with_the_rotation_undone(
    tmp_path, monkeypatch, defended
):
    """The pooled mean, less the means of all large classes, leaves that patient's row."""
    if not defended:
        monkeypatch.setattr(evidence, "_HIDING_ROWS", 1e-12)
    table = wide()
    table.loc[[0, *range(200, 231), *range(400, 431)], "y"] = 2
    keys = {"sites": people.sites(table=table), "id": None, "rounds": 1, "validation": 0}
    view = View(tmp_path, monkeypatch, people.federation(**keys))
    rotation, rest = sending._profile_rotation(view.steps.parties["b"]), np.zeros(64)
    for site, rows in keys["sites"].items():
        counts = np.bincount(rows["y"])  # more than the coordinator knows
        rest -= np.where(counts >= 10, counts, 0) @ view.turned(site)["means"]
    guess = (rotation.turn(np.eye(64)) @ rest)[:60]
    found = likeness(guess, local(view.steps.parties["a"]).examples.source[0])
    assert found < 0.6 if defended else found > 0.999


@pytest.mark.parametrize(("weighting", "sent"), [("contribution", True), ("size", False)])
def test_class_means_go_only_to_a_rule_that_reads_them(tmp_path, monkeypatch, weighting, sent):
    turned = View(tmp_path, monkeypatch, people.federation(rounds=1, weighting=weighting)).turned(
        "a"
    )
    assert {bool(turned[name].any()) for name in ("means", "scatter", "counts")} == {sent}
