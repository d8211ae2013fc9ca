import numpy as np
import pytest
from sklearn import metrics

import fedloom
from fedloom.parties import marker
from fedloom.results import audit
from fedloom.tracking import packaging
from tests.results.people import keys, patients, train

TEST = patients(800, 9)


def shares(predicted, positive="yes"):
    flagged, truth = (predicted == positive).to_numpy(), (TEST["ill"] == positive).to_numpy()
    return {
        "sensitivity": flagged[truth].mean(),
        "specificity": 1 - flagged[~truth].mean(),
        "precision": truth[flagged].mean(),
        "accuracy": (flagged == truth).mean(),
    }


@pytest.mark.parametrize(
    "threshold",
    [
        None,
        0.3,
        {"sensitivity": 0.95},
        {"specificity": 0.95},
        {"precision": 0.97, "positive": "no"},
    ],
    ids=str,
)
def test_the_saved_model_decides_as_the_summary_says(tmp_path, threshold):
    summary = train(tmp_path, **keys(test=TEST, threshold=threshold))
    table = fedloom.load_model(tmp_path).predict(TEST)
    found = shares(table["prediction"], summary.positive)
    assert {name: summary.metrics["test"][name] for name in found} == pytest.approx(found)
    flagged = table[f"p_{summary.positive}"] >= (summary.threshold or 0.5)
    assert ((table["prediction"] == summary.positive) == flagged).all()
    if isinstance(threshold, dict):
        aim, least = next(iter(threshold.items()))
        assert least <= summary.metrics["validation"][aim] < least + 0.02
        assert found[aim] == pytest.approx(least, abs=0.06)
    else:
        assert summary.threshold == threshold


def test_mlflow_serves_at_the_threshold(tmp_path):
    import mlflow

    train(tmp_path, **keys(300, threshold=0.1))
    packaging.package(tmp_path / "model")
    table = mlflow.pyfunc.load_model(str(tmp_path / "model")).predict(TEST)
    assert ((table["prediction"] == "yes") == (table["p_yes"] >= 0.1)).all()
    assert table["p_yes"].between(0.1, 0.5).any()


def test_verify_notices_another_threshold(tmp_path):
    summary, party = train(tmp_path, **keys(100, threshold=0.1)), marker.party_of(tmp_path)
    audit.check_model(party, summary, tmp_path / "model")
    file = tmp_path / "model" / "fedloom.json"
    file.write_text(file.read_text().replace('"probability": 0.1', '"probability": 0.9'))
    with pytest.raises(fedloom.FedloomError, match="differs in its threshold"):
        audit.check_model(party, summary, tmp_path / "model")


def test_curves_are_those_of_the_rows_in_steps_of_the_floor(tmp_path):
    curves = train(tmp_path, **keys(test=TEST)).appraisals["test"].curves
    chances = fedloom.load_model(tmp_path).predict(TEST)["p_yes"]
    for point in curves.points[:-1]:
        found = shares((chances >= point.threshold).map({True: "yes", False: "no"}))
        assert found["sensitivity"] == pytest.approx(point.sensitivity)
        assert found["precision"] == pytest.approx(point.precision)
    flagged = [(chances >= point.threshold).sum() for point in curves.points]
    assert np.diff([0, *flagged]).min() >= 10
    area = metrics.auc(
        *zip((0, 0), *((1 - p.specificity, p.sensitivity) for p in curves.points), strict=True)
    )
    assert area == pytest.approx(metrics.roc_auc_score(TEST["ill"], chances), abs=0.003)
    expected = sum(point.rows * point.predicted for point in curves.calibration)
    assert expected == pytest.approx(chances.sum(), rel=0.002)


def test_an_aim_out_of_reach_is_said_to_be(tmp_path):
    given = keys(threshold={"precision": 1.0})
    for table in given["sites"].values():
        table[["age", "dose", "noise"]] = (
            table[["age", "dose", "noise"]] > table[["age", "dose", "noise"]].median()
        )
    given["ignore"] += ["dose", "noise", "sex", "ward"]
    assert "No threshold reaches a precision of 1." in " ".join(train(tmp_path, **given).notes)


@pytest.mark.parametrize(
    ("more", "said"),
    [
        ({"threshold": 1.5}, "less than 1"),
        ({"threshold": {"sensitivity": 0.9, "precision": 0.5}}, "give one of"),
        ({"threshold": {"recall": 0.9}}, "unknown key 'threshold.recall'"),
        ({"threshold": {"sensitivity": 0.9}, "validation": 0}, "needs held-out rows"),
        ({"threshold": 0.3, "label": "cost"}, "needs task: classification"),
        ({"threshold": {"value": 0.3, "positive": "maybe"}}, "not 'no', 'yes'"),
        ({"threshold": 0.3, "classes": {"ill": "yes", "well": "no"}}, "Say which of"),
    ],
)
def test_a_threshold_that_cannot_be_applied_is_refused_before_round_1(tmp_path, more, said):
    with pytest.raises(fedloom.InputError, match=said):
        train(tmp_path, **keys(100, **more))
    assert not list(tmp_path.glob("exchange/**/turn"))
