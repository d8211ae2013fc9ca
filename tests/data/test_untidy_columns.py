"""Typing errors, sentinels, counters, copies of the label and copies of rows."""

import numpy as np
import pandas as pd
import pytest

from fedloom.data.holdout import held_out
from fedloom.data.schema import agreement, tails
from tests.support.tables import agree, everything, read

ROWS = 400
LONG_TAILS = {
    "income": lambda random: random.lognormal(10, 1, ROWS).round(),
    "wealth": lambda random: random.lognormal(10, 2, ROWS),
    "claims": lambda random: random.lognormal(7, 1.5, ROWS) * (random.random(ROWS) < 0.1),
    "returns": lambda random: random.standard_t(3, ROWS),
    "dose": lambda random: random.choice([0.1, 1, 10, 100], ROWS),
    "rare flag": lambda random: (np.arange(ROWS) < 2) * 1.0,
    "two kinds": lambda random: random.normal(1, 0.1, ROWS) * random.choice([1, 1, 1e4], ROWS),
}


def table(seed=0, **columns):
    random = np.random.default_rng(seed)
    x = random.normal(50, 10, ROWS)
    made = pd.DataFrame({"x": x, "sick": (x + random.normal(0, 10, ROWS) > 50) * 1})
    return made.assign(**columns)


def spoilt(values, *wild):
    return np.concatenate([wild, np.asarray(values, float)[len(wild) :]])


@pytest.mark.parametrize("wild", [[1e12], [-1e30, 5000], [-999] * 4, [99999] * 240, [999, 998]])
def test_wild_cells_count_as_missing_and_leave_the_scaling_alone(wild):
    x = table().x
    rows = read(table(x=spoilt(x, *wild)))
    features, *_ = agree(a=rows, b=read(table(1)))
    gaps = read(table(x=spoilt(x, *[np.nan] * len(wild))))
    expected = gaps.inputs(agree(a=gaps, b=read(table(1)))[0], float)
    np.testing.assert_array_equal(rows.inputs(features, float), expected)


@pytest.mark.parametrize(
    ("values", "code"),
    [(table().x + 100, 0), (table().x, -1), (table().x * 10, 999), (np.arange(ROWS) % 5, 99)],
)
def test_a_sentinel_is_named_and_flagged_at_every_site(values, code):
    few = read(table(c=spoilt(values, code)))
    features, _, notes = agree(a=read(table(c=spoilt(values, *[code] * 12))), b=few)
    assert notes[0].endswith(f"set format: {{missing: {{c: [{code}]}}}}.")
    assert few.inputs(features, float)[:2, 1].tolist() == [1, 0]


@pytest.mark.parametrize("name", LONG_TAILS)
def test_an_honest_long_tail_is_scaled_as_it_is(name):
    for seed in range(5):
        random = np.random.default_rng(seed)
        values, later = LONG_TAILS[name](random), LONG_TAILS[name](random)
        assert not tails.wild(values, of_label=True).any()
        features, *_ = agree(a=read(table(c=values)))
        expected = ((later - values.mean()) / values.std()).clip(-100, 100)
        np.testing.assert_allclose(read(table(c=later)).inputs(features, float)[:, 0], expected)


@pytest.mark.parametrize(
    ("cells", "lost"), [([1e12], 1), ([-9999] * 50, 50), ([0] * 200, 0), ([1e6] * 10, 0)]
)
def test_a_label_that_many_rows_share_is_wild_only_if_it_is_a_usual_code(cells, lost):
    labels = spoilt(table().x + 5000, *cells)
    assert read(table(sick=labels), task="regression").wild_labels.sum() == lost


def test_the_highest_of_prices_that_end_in_9_is_no_code():
    assert not tails.wild(np.resize([*range(9, 200, 10), 999.0], ROWS), of_label=True).any()


@pytest.mark.parametrize(
    ("name", "values", "kept"),
    [
        ("MRN", np.arange(ROWS) + 70_000, False),
        ("line", np.random.default_rng(0).permutation(3 * ROWS)[:ROWS], False),
        ("ticket", np.arange(ROWS) * 10 + 10**9 * (np.arange(ROWS) > 350), False),
        ("day", np.arange(ROWS), True),
        ("price", np.sort(np.random.default_rng(0).choice(10**6, ROWS, replace=False)), True),
        ("weight", np.random.default_rng(0).integers(ROWS, size=ROWS), True),
    ],
)
def test_a_row_counter_is_left_out_and_a_measurement_is_not(name, values, kept):
    features, _, notes = agree(a=read(table(**{name: values})))
    assert (len(features.columns), "row counter" in "".join(notes)) == (1 + kept, not kept)


def giveaways(task="classification", **tables):
    sites = {name: read(table, task=task) for name, table in tables.items()}
    features, target, _ = agree(task, **sites)
    profiles = [rows.feature_profile(everything(rows)) for rows in sites.values()]
    return agreement.giveaways(features, len(target.classes), profiles)


@pytest.mark.parametrize(
    "leak",
    [
        lambda t: t.sick,
        lambda t: t.sick ^ (t.index < 2),
        lambda t: t.sick * 100 + t.x,
        lambda t: t.x.where(t.sick == 1),
        lambda t: np.where(t.sick, np.resize(["closed", "sold"], ROWS), "open"),
    ],
)
def test_a_column_that_gives_the_label_away_is_named(leak):
    assert giveaways(a=table(c=leak, flag=np.arange(ROWS) % 2).sort_values("sick")) == ("c",)


def test_a_strong_column_a_rare_class_and_a_site_of_one_class_give_nothing_away():
    strong, rare = table(c=lambda t: t.sick * 15 + t.x), table(c=0, sick=np.arange(ROWS) < 5)
    assert giveaways(a=strong, b=rare.astype({"sick": int}), c=table(c=1, sick=1)) == ()
    amounts = table(sick=lambda t: t.x + table(1).x / 5, c=lambda t: np.log(t.sick))
    assert giveaways("regression", a=amounts) == ("c",)


@pytest.mark.parametrize("kind", ["table", "counted", "identified", "arrays"])
def test_copies_of_a_row_are_held_out_together(kind, tmp_path):
    copies = pd.concat([table(c=table(1).x, d=table(2).x)] * 3)
    source = copies if kind == "table" else copies.assign(n=np.arange(3 * ROWS))
    if kind == "arrays":
        np.savez(source := tmp_path / "rows.npz", x=copies[["x", "c", "d"]], y=copies.sick)
    rows = read(source, id="n" if kind == "identified" else None)
    lots = held_out(rows, 0.2, 0).reshape(3, ROWS)
    assert (lots == lots[0]).all()
    assert lots.mean() == pytest.approx(0.2, abs=0.05)


def test_rows_that_are_equal_by_chance_keep_their_own_lots():
    random = np.random.default_rng(0)
    rows = read(table(x=random.integers(10, size=ROWS), c=random.integers(10, size=ROWS)))
    np.testing.assert_array_equal(held_out(rows, 0.2, 0), held_out(rows, 0.2, 0, by_id=True))
