"""The rule for IDs, and which rows are held out."""

import numpy as np
import pandas as pd
import pytest

from fedloom.data.holdout import held_out
from fedloom.errors import InputError
from tests.support.tables import patients, read


@pytest.fixture(params=["csv", "frame", "npz"])
def identified(request, saved, tmp_path):
    def read_ids(ids, **keys):
        source = table = pd.DataFrame({"id": ids, "sick": 1})
        if request.param == "csv":
            source = saved(table.to_csv(index=False))
        if request.param == "npz":
            source = str(tmp_path / "rows.npz")
            np.savez(source, x=np.zeros((len(ids), 1)), y=table.sick, id=np.array(ids))
        return read(source, id="id", **keys)

    return read_ids


def test_only_outer_spaces_and_a_whole_numbers_point_zero_are_dropped(identified):
    kept = ["007", "NA", "a", "A", "1.10", "1.1", "1e3", "1" * 22 + "2", "1" * 22 + "3"]
    rows = identified(["7", "7 ", "7.0", *kept])
    assert rows.ids.tolist() == ["7", "7", "7", *kept]
    assert rows.written_ids.tolist()[:3] == ["7", "7 ", "7.0"]


def test_whole_floats_are_the_ids_that_integers_are(identified):
    assert identified([7.0, 123456789012345.0]).ids.tolist() == ["7", "123456789012345"]


@pytest.mark.parametrize("ids", [[1.0, 2.0**60], ["1", "1.23457E+22"]])
def test_an_id_that_has_lost_digits_is_an_error(identified, ids):
    with pytest.raises(InputError, match="loses digits"):
        identified(ids)


@pytest.mark.parametrize("ids", [["1", " "], [1.0, np.nan]])
def test_an_empty_id_is_an_error(identified, ids):
    with pytest.raises(InputError, match="ID is empty"):
        identified(ids)


def test_repeats_are_counted_without_a_raw_id(identified):
    with pytest.raises(InputError, match="Site 'a' repeats an ID in 2 of") as caught:
        identified(["x77", "x77", "y", "x77 "], unique_ids=True)
    assert "x77" not in caught.value.public


def test_rows_sort_by_id_stably(identified):
    rows = identified(["b", "é", "10", "b", "9"])
    assert rows.id_order().tolist() == [2, 4, 0, 3, 1]
    assert rows.take(rows.id_order()).ids.tolist() == ["10", "9", "b", "b", "é"]


def test_an_id_is_held_out_at_every_site_or_at_none(identified):
    ids = [f"p{number}" for number in range(4000)]
    lots = held_out(read(pd.DataFrame({"id": ids, "sick": 0}), id="id"), 0.2, 0)
    np.testing.assert_array_equal(held_out(identified(ids[::-3]), 0.2, 0), lots[::-3])
    assert lots.mean() == pytest.approx(0.2, abs=0.02)


def test_appended_rows_and_a_larger_share_move_no_held_out_row():
    rows, longer = read(patients(1000)), read(patients(2000))
    lots = held_out(rows, 0.15, 3)
    np.testing.assert_array_equal(held_out(longer, 0.15, 3)[:1000], lots)
    assert held_out(rows, 0.3, 3)[lots].all()
    assert held_out(rows, 0.15, 4)[lots].mean() < 0.3
    assert not held_out(rows, 0, 3).any()


def test_the_lots_never_change_between_releases():
    by_position, by_id = read(patients(30)), read(patients(30), id="patient")
    assert np.flatnonzero(held_out(by_position, 0.2, 0)).tolist() == [5, 6, 12, 18, 21, 23]
    assert np.flatnonzero(held_out(by_id, 0.2, 0)).tolist() == [3, 8, 17, 24]
