"""What a site without labels, and the coordinator, can make of all that they are sent."""

import os

import numpy as np
import pytest
import tenseal.sealapi as seal
from scipy.stats import chisquare
from sklearn.metrics import roc_auc_score

from fedloom.methods import asking
from fedloom.modes.vertical import hidden, partnering, products
from fedloom.privacy import accounting, encrypted, padded
from tests.support import lending, opening, people
from tests.support.stepping import Stepper, keep_everything, replaced

KEYED = {"matching": "keyed"}  # which is quicker, and has no bearing on labels
ALONE = 100  # people who each have a category to themselves


def trained(folder, given, epsilon=3, **keys):
    """The steps, and the noisy sums that site b has opened."""
    opened, privacy = [], {"label_epsilon": epsilon} | ({} if "coordinator" in keys else KEYED)

    def noting(received, *arguments):
        opened.append(received(*arguments))
        return opened[-1]

    steps = Stepper(lending.federation(given, privacy=privacy, **keys), folder)
    with replaced(products, "received", noting):
        steps.set_up().finish()
    return steps, opened


def two_sites(table, **more):
    found = lending.sites(table)
    return {"a": found["a"], "b": found["b"].assign(**more)}


def guesses(steps, opened):
    """For each of b's rows, its vector's product with each ask's sums, and with their total."""
    party = steps.parties["b"]
    rows = partnering._whitening(party).rows(hidden.encoded(party).inputs)
    return rows @ np.hstack([*opened, sum(opened)])


def test_a_partner_guesses_trained_labels_no_better_than_new_ones(tmp_path, monkeypatch):
    keep_everything(monkeypatch)
    table = people.population(8000)
    kinds = [f"only {n}" if n < ALONE else f"common {n % 3}" for n in range(8000)]
    given = two_sites(table, kind=kinds)
    given["a"] = given["a"][:4000]
    steps, opened = trained(tmp_path, given, validation=0)
    seen = opening.everything(steps.parties["b"], steps.run.key_folder)
    from_others = {part for sender, _, _, part in seen if sender != "b"} - {"body"}
    assert from_others == {"holders-b", "products-b", "common", "summary-b"}

    labels, found = table["y"].to_numpy(), guesses(steps, opened)
    old, new = (
        max(roc_auc_score(labels[rows], guess[rows]) for guess in found.T)
        for rows in (slice(4000), slice(4000, None))
    )
    assert new > 0.7  # what its own columns say of anyone
    assert old < new + 0.03
    kept = {c.name: c.categories for c in hidden.encoded(steps.parties["b"]).features.columns}
    assert sorted(kept["kind"]) == ["common 0", "common 1", "common 2"]


@pytest.mark.parametrize(
    "keys",
    [{}, pytest.param({"coordinator": {"site": "a"}}, marks=pytest.mark.integration)],
    ids=["padded", "encrypted"],
)
def test_only_the_noise_hides_a_person_to_whom_a_partner_gives_a_direction(
    tmp_path, monkeypatch, keys
):
    """The worst rows within the bound: each of some people has a column to themselves."""
    table = people.population(ALONE).assign(x0=np.arange(ALONE) % 2, x1=np.arange(ALONE) % 3)
    whitening = asking.Whitening(np.zeros(2), np.ones((2, ALONE)))
    monkeypatch.setattr(asking.Whitening, "of", lambda inputs: whitening)
    monkeypatch.setattr(asking.Whitening, "rows", lambda self, x: np.eye(ALONE, dtype="f4"))
    monkeypatch.setattr(asking.Whitening, "weights", lambda self, x, old: np.c_[old, [0, 0, 0]])

    def attack(name):
        settings = {"validation": 0, "model": "linear", **keys}
        steps, opened = trained(tmp_path / name, two_sites(table), **settings)
        labels = table["y"].to_numpy()[hidden.common_rows(steps.parties["b"], "a")]
        return roc_auc_score(labels, sum(opened)), np.std(np.diff(opened, axis=0)) / np.sqrt(2)

    auc, deviation = attack("noisy")
    assert deviation == pytest.approx(2 / accounting.mu_for(3), rel=0.25)
    assert auc < 0.92  # epsilon 3 allows 0.69, and chance on so few people up to this
    monkeypatch.setattr(asking, "noise_deviation", lambda mu: 1e-6)
    assert attack("bare")[0] == 1


@pytest.mark.parametrize("classes", [0, 2, 5])
def test_one_label_moves_the_sums_by_at_most_1(classes):
    rng = np.random.default_rng(0)
    inputs = rng.standard_cauchy((500, 8)).astype(np.float32)
    assert np.linalg.norm(asking.Whitening.of(inputs).rows(inputs), axis=1).max() <= 1
    if classes:
        wanted = np.eye(classes)[:2, -1 if classes == 2 else 0 :]
        ends = asking.bounded(wanted - 1 / classes, classes)
    else:
        ends = asking.bounded(np.r_[1e3, -1e3, rng.normal(size=500)][:, None], 0)
    assert np.linalg.norm(ends[0] - ends[1]) == pytest.approx(1)


@pytest.mark.parametrize("padding", [True, False])
def test_the_coordinators_view_is_uniform_only_under_the_pads(tmp_path, monkeypatch, padding):
    keep_everything(monkeypatch)
    if not padding:
        monkeypatch.setattr(padded.Pads, "_drawn", lambda _, shape, *__: np.zeros(shape, np.uint64))
    steps, _ = trained(tmp_path, two_sites(people.population(1500)))
    seen = opening.everything(steps.coordinator, steps.run.key_folder)
    assert not {"pairing", "scores"} & {key[3] for key in seen}
    asked = [np.frombuffer(x, np.uint64) for key, x in seen.items() if key[3] == "question-b"]
    assert len(asked) == asking.ASKS
    views = [np.frombuffer(seen["b", "train", 0, "basis"], np.uint64), *asked, asked[0] - asked[1]]
    chances = [chisquare(np.bincount(x.view(np.uint8), minlength=256)).pvalue for x in views]
    assert min(chances) > 1e-6 if padding else max(chances) < 1e-6


def test_a_retry_repeats_its_noise_but_no_other_training_does(tmp_path):
    noises = []

    def noting(question, pads, ask, residuals, noise):
        noises.append(noise.tobytes())
        return question(pads, ask, residuals, noise)

    with replaced(padded.Pads, "question", noting):
        for name in ("first", "second"):
            federation = lending.federation(two_sites(people.population()), privacy=KEYED)
            steps = Stepper(federation, tmp_path / name).set_up()
            steps.do("train", steps.do("next_round"))
            steps.file("a", "train", 1).unlink()
            steps.do("train", 1)
    assert noises[0] == noises[1] != noises[2] == noises[3]


class Encrypted:
    def __init__(self, rows):
        self.holder = encrypted.KeyHolder(os.urandom(64))
        self.basis = list(self.holder.basis(rows))
        self.residuals = np.random.default_rng(0).random((len(rows), 1)) - 0.5

    def reply(self, deviation=2.8):
        asked = encrypted.replies(iter(self.basis), 1, self.residuals, deviation, os.urandom(32))
        return next(asked)

    def coefficients(self, plain):
        """As whole numbers. SEAL shows those of a ciphertext alone."""
        holder, pair = self.holder, []
        for added in (False, True):
            carrier = holder.loaded(self.basis[1])
            carrier.scale = plain.scale
            if added:
                holder.evaluator.add_plain_inplace(carrier, plain)
            holder.evaluator.transform_from_ntt_inplace(carrier)
            pair.append(np.array([carrier[n] for n in range(8192)], object).reshape(2, -1))
        p, q = (x.value() for x in holder.context.first_context_data().parms().coeff_modulus())
        low, high = pair[1] - pair[0]
        whole = (low + p * ((high - low) * pow(p, -1, q) % q)) % (p * q)
        return np.where(whole > p * q // 2, whole - p * q, whole)


def test_encrypted_sums_are_the_plain_ones_with_noise_of_the_right_size():
    rows = np.random.default_rng(1).normal(size=(2100, 3)) / 4
    case = Encrypted(rows)
    replies = encrypted.replies(iter(case.basis), 3, case.residuals, 1e-6, bytes(32))
    np.testing.assert_allclose(
        case.holder.opened(replies, 3, 1), rows.T @ case.residuals, atol=0.01
    )
    replies = encrypted.replies(iter(case.basis), 2, np.zeros((2100, 60)), 2.8, bytes(32))
    assert case.holder.opened(replies, 2, 60).std() == pytest.approx(2.8, rel=0.2)


def test_only_the_masks_keep_the_key_holder_from_reading_single_slots(monkeypatch):
    case = Encrypted(np.ones((2048, 1)))

    def likeness():
        slots = case.holder.encoder.decode_double(case.holder.decrypted(case.reply()))
        return abs(np.corrcoef(slots, case.residuals[:, 0])[0, 1])

    assert likeness() < 0.15
    monkeypatch.setattr(encrypted, "_MASK", 0.0)
    assert likeness() > 0.9


def test_only_the_noise_keeps_the_ciphertexts_error_from_confirming_a_guess():
    """The masks are doubles, whose low bits are 0. There the error times the residuals shows."""
    case = Encrypted(np.zeros((2048, 1)))
    holder, guess = case.holder, seal.Ciphertext()
    factor = holder.encoded(case.residuals[:, 0], 2.0**20)
    holder.evaluator.multiply_plain(holder.loaded(case.basis[1]), factor, guess)
    expected = case.coefficients(holder.decrypted(holder.saved(guess)))

    def fit(reply):
        rest = (case.coefficients(holder.decrypted(reply)) - expected + 2**11) % 2**12 - 2**11
        return np.mean(np.abs(rest) < 2**8)

    assert fit(case.reply()) < 0.2  # an eighth by chance
    assert fit(case.reply(deviation=0)) > 0.8
    reply = holder.loaded(case.reply())
    assert all(reply[n] != guess[n] for n in range(8192, 8200))  # its second half is new too
