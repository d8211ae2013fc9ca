"""Reading rows to score, and writing their scores."""

import csv
import os

import numpy as np
import pandas as pd
import pytest

from fedloom.data import predictions
from fedloom.data.schema import Target
from fedloom.errors import InputError
from fedloom.models import card
from tests.support.tables import agree, patients, read

TABLE = patients()


def inputs(source, **keys):
    features, *_ = agree(a=read(TABLE, id="patient"))
    rows = read(source, id="patient", label_required=False, expected=features, **keys)
    return rows.inputs(features, np.float64)


def test_rows_to_score_may_be_reordered_widened_and_without_id_or_label(saved):
    new = TABLE.drop(columns=["patient", "sick"]).iloc[:, ::-1].assign(extra=["1", "x"] * 60)
    np.testing.assert_array_equal(inputs(saved("Title\n" + new.to_csv())), inputs(TABLE))


def test_one_row_with_gaps_and_an_unseen_category_is_scored(saved):
    path = saved("age,income,change,city,visit,smoker\nNA,?,,42,,\n")
    assert inputs(path).tolist() == [[0] * 8]


def test_a_file_with_no_header_may_lack_the_label(saved):
    path = saved(TABLE.drop(columns="sick").to_csv(index=False, header=False))
    np.testing.assert_array_equal(inputs(path, columns=tuple(TABLE.columns)), inputs(TABLE))


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (TABLE.drop(columns="age"), "no column 'age', which the model needs"),
        (TABLE.assign(age="old"), "column 'age': this is not a number"),
        (TABLE.assign(visit=45000), "column 'visit': a date is expected"),
    ],
)
def test_a_column_that_is_absent_or_of_another_kind_is_an_error(table, cause):
    with pytest.raises(InputError, match=cause):
        inputs(table)


@pytest.mark.parametrize(
    "labels", [[0, 1], [False, True], ["No", "Yes"], ["0", "1"], [0.5, 1.5]], ids=str
)
def test_predictions_have_the_labels_own_type(labels):
    _, target, _ = agree(a=read(pd.DataFrame({"sick": labels * 10})))
    scored = predictions.frame(np.array([[-1000.0], [np.log(3)]], np.float32), target)
    assert list(map(repr, scored.prediction.tolist())) == list(map(repr, labels))
    np.testing.assert_allclose(scored[[f"p_{label}" for label in labels]], [[1, 0], [0.25, 0.75]])


@pytest.mark.parametrize(
    "labels", [["0.0", "1.0"], ["01", "02"], ["FALSE", "TRUE"], ["-1", "+1"], ["+", "-"]], ids=str
)
def test_written_predictions_have_the_labels_own_spelling(labels, saved, tmp_path):
    _, target, _ = agree(a=read(saved("\n".join(["sick", *labels]))))
    predictions.write_csv(predictions.frame(np.array([[-1], [1]]), target), tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv", dtype=str).prediction.tolist() == labels


def test_several_classes_and_regression():
    target = Target(task="classification", classes=("a", "b", "c"))
    scored = predictions.frame(np.log([[1, 2, 1]]), target)
    assert scored.iloc[0].tolist() == pytest.approx(["b", 0.25, 0.5, 0.25])
    target = Target(task="regression", mean=10, deviation=2)
    assert predictions.frame(np.array([[-1.0]]), target).to_dict("list") == {"prediction": [8]}


def test_text_stays_text_and_numbers_stay_numbers(tmp_path):
    formulas = ["=1+1", "@SUM(A1)", "-2+3", "+A1", "\t=1", " =1"]
    harmless = ["-5", "+4.5", 'a "b", c', "x;=1", "007"]
    table = pd.DataFrame({"=name": formulas + harmless, "value": -0.1})
    predictions.write_csv(table, tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="") as file:
        names, values = zip(*csv.reader(file), strict=True)
    assert list(names) == [f"'{text}" for text in ["=name", *formulas]] + harmless
    assert set(values[1:]) == {"-0.1"}


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def fill_the_disk(table, stream, options):
        raise OSError(28, "No space left on device")

    path = tmp_path / "out.csv"
    path.write_text("old")
    monkeypatch.setattr("pyarrow.csv.write_csv", fill_the_disk)
    with pytest.raises(InputError, match="No space left"):
        predictions.write_csv(TABLE, path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        ({}, None),
        ({"age": None}, "column 'age' is empty"),
        ({"age": [1e6, *TABLE.age[1:]]}, "'age' is far outside what the model saw in 1 of 120"),
        ({"change": TABLE.change / 100}, "Column 'change' is on another scale"),
        ({"city": "Oslo"}, "'city' mostly holds categories that the model does not know"),
    ],
)
def test_a_column_unlike_those_of_the_training_is_named(change, warning):
    features, *_ = agree(a=read(patients(seed=1), id="patient"))
    notes = read(TABLE.assign(**change), expected=features).unfamiliar(features)
    assert [warning in note for note in notes] == [True] * bool(warning)


def test_a_folder_of_runs_gives_no_older_model_in_place_of_the_newest(tmp_path):
    for time, name in enumerate(["old/run.json", f"old/model/{card.CARD}", "new/run.json"]):
        (file := tmp_path / name).parent.mkdir(exist_ok=True)
        file.touch()
        os.utime(file, (time, time))
    with pytest.raises(InputError, match=r"new, has no model.*name its folder: .*old"):
        card.find_model(tmp_path)
    assert card.find_model(tmp_path, or_older=True) == tmp_path / "old/model"
    (tmp_path / "old/run.json").touch()  # run again
    assert card.find_model(tmp_path) == tmp_path / "old/model"
