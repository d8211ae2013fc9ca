import numpy as np
import pytest

import fedloom
from fedloom.config import loading
from fedloom.parties import reading
from tests.results.people import keys, train


def test_folds_score_every_row_once_and_leave_the_model_as_it_is(tmp_path):
    given = keys(200, compare_alone=True, report_by="sex")
    plain, crossed = train(tmp_path / "a", **given), train(tmp_path / "b", **given, folds=3)
    assert crossed.model_hash == plain.model_hash
    found = crossed.appraisals["validation"]
    assert found.rows == sum(group.rows for group in found.groups["sex"]) == 600
    narrow, wide = (np.ptp(x.intervals["validation"]["auc"]) for x in (crossed, plain))
    assert narrow < 0.6 * wide
    narrow, wide = (np.ptp(x.sites["site-0"].gain_interval) for x in (crossed, plain))
    assert narrow < wide


def test_joining_clearly_helps_a_small_site(tmp_path):
    given = keys(400, label="cost", model="additive", compare_alone=True, folds=3)
    given["sites"]["site-0"] = given["sites"]["site-0"][:50]
    summary = train(tmp_path, **given)
    site = summary.sites["site-0"]
    assert (site.together, 0 < site.gain_interval[0] < site.gain) == ("better", True)
    labels = np.concatenate([table["cost"] for table in given["sites"].values()])
    assert summary.appraisals["validation"].constant["rmse"] == pytest.approx(labels.std(), 1e-4)


def test_the_copies_of_a_row_share_a_fold():
    given = keys(200, folds=5, id=None)
    table = given["sites"]["site-0"].drop(columns="person")
    given["sites"] = {"a": table.iloc[[*range(200), *range(50)]]}
    held = [reading.site_rows(fold, "a").held for fold in loading.load(keys=given).of_folds()]
    assert (np.sum(held, axis=0) == 1).all()
    assert all((rows[:50] == rows[200:]).all() for rows in held)


@pytest.mark.parametrize(
    ("more", "said"),
    [({"folds": 5, "start_from": "runs"}, "has trained on"), ({"fold": 1}, "unknown key 'fold'")],
)
def test_what_would_spoil_the_folds_is_refused(more, said):
    with pytest.raises(fedloom.InputError, match=said):
        loading.load(keys=keys(20, **more))
