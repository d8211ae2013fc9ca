"""What a column's cells are taken to mean."""

import decimal

import numpy as np
import pandas as pd
import pytest

from fedloom.config.files import FileFormat
from fedloom.errors import InputError
from tests.support.commands import invoke
from tests.support.tables import agree, everything, patients, read


@pytest.fixture
def column(saved):
    def read_column(cells, beside="1", **format):
        lines = "".join(f"{cell};{beside};{row % 2}\n" for row, cell in enumerate(cells))
        return read(saved("x;other;sick\n" + lines), format=format).columns["x"]

    return read_column


@pytest.mark.parametrize("count", [5, 500])
@pytest.mark.parametrize("cell", ["7", "1234.5678"])
def test_a_stray_word_among_numbers_is_an_error_that_keeps_the_value_private(column, count, cell):
    with pytest.raises(InputError) as caught:
        column([cell] * count + ["about 7", cell])
    assert f"table.csv, line {count + 2}, column 'x'" in caught.value.public
    assert "about 7" not in caught.value.public
    assert "about 7" in caught.value.private


def test_line_numbers_count_blank_lines_and_line_breaks_in_cells(saved):
    with pytest.raises(InputError, match="line 8, column 'x'"):
        read(saved('Title\nx,note,sick\n1,"a\nb",0\n\n2,c,1\n3,c,1\noops,c,0\n'))


def test_line_numbers_count_empty_lines_between_all_rows(saved):
    with pytest.raises(InputError, match="line 7, column 'x'"):
        read(saved("x,sick\r\r\n1,0\r\r\n2,1\r\r\noops,0\r\r\n"))


def test_measurements_do_not_become_categories_when_most_cells_are_one_word(column):
    cells = ["not taken"] * 50 + list(range(20))
    with pytest.raises(InputError, match=r"format\.missing"):
        column(cells)
    assert column(cells, missing=["Not taken"]).missing == 50


def test_codes_can_be_declared_categories(column):
    cells = ["0", "1", "1.0", "3+"]
    with pytest.raises(InputError, match=r"format\.categories"):
        column(cells)
    assert column(cells, categories=["X"]).keys.to_pylist() == ["0", "1", "3+"]


@pytest.mark.parametrize(
    ("cell", "keys", "value"),
    [
        ("1.234", {"decimal": "."}, 1.234),
        ("1.234", {"decimal": ","}, 1234),
        ("1.234", {"beside": "0,5"}, 1234),
        ("1.234", {"beside": "0.5"}, 1.234),
        ("1,234", {"beside": "10.5555"}, 1234),
        ("0,234", {}, 0.234),
        ("1 234,5", {}, 1234.5),
        ("1'234.5", {}, 1234.5),
        ("1,23,456", {}, 123456),
        ("12,5 €", {}, 12.5),
        ("5-", {}, -5),
        ("1E3", {}, 1000),
    ],
)
def test_a_number_is_read_by_the_mark_that_the_file_proves(column, cell, keys, value):
    assert column([cell, cell], **keys).at().tolist() == [value, value]


@pytest.mark.parametrize("cells", [["1.234", "12"], ["1,234", "12"], ["1.5", "2.5", "2,5"]])
def test_an_unclear_decimal_mark_names_the_option(column, cells):
    with pytest.raises(InputError, match=r"format\.decimal"):
        column(cells)


def test_dates_that_fit_either_order_name_the_option(column):
    cells = ["01/02/1970", "03/01/1970"]
    with pytest.raises(InputError, match=r"line 2, .*format\.dates"):
        column(cells)
    assert column(cells, dates="day-first").at().tolist() == [31, 2]
    assert column(cells, dates="month-first").at().tolist() == [1, 59]


@pytest.mark.parametrize("odd", ["1/13/2020", "31/02/2020", "13/01/55", "soon"])
def test_a_date_that_fits_no_reading_is_an_error(column, odd):
    with pytest.raises(InputError, match="line 4, column 'x': this is not a date"):
        column(["13/01/2020", "14/01/2020", odd])


def test_infinity_is_an_error_unless_it_means_missing(column):
    with pytest.raises(InputError, match=r"line 3, .* infinite"):
        column(["1.2345", "inf"])
    assert column(["1.2345", "inf", "-inf"], missing=["inf"]).missing == 2


def test_none_is_an_answer_among_words_and_a_gap_among_numbers(column):
    assert column(["None", "mild", "NA"]).missing == 1
    assert column(["None", "3", "NA"]).missing == 2


def test_a_number_that_means_missing_still_does_when_predicting(saved):
    table = patients().assign(age=lambda t: t.age.where(t.index % 5 > 0, -999))
    rows = read(saved(table.to_csv(index=False)), format={"missing": [-999]})
    features, *_ = agree(a=rows)
    again = read(table, None, label_required=False, expected=features)
    assert features.columns[0].mean == pytest.approx(table.age[table.age > 0].mean())
    np.testing.assert_array_equal(again.inputs(features, float), rows.inputs(features, float))


def test_a_missing_value_of_one_column_spares_the_others_and_travels_with_the_model():
    table = pd.DataFrame({"Chol": [0, 200, 240] * 20, "stents": [0, 1] * 30, "sick": [0, 1] * 30})
    rows = read(table, format={"missing": {"chol": [0], "*": [240]}})
    assert (rows.columns["Chol"].missing, rows.missing_cells, rows.labelled.sum()) == (40, 40, 60)
    again = read(table, None, label_required=False, expected=agree(a=rows)[0])
    assert (again.columns["Chol"].missing, again.missing_cells) == (40, 40)


def test_a_missing_value_that_takes_labels_away_is_noted():
    rows = read(pd.DataFrame({"chol": [0, 200] * 9, "sick": [0, 1, 2] * 6}), format={"missing": 0})
    assert "takes the label from 6 rows. To apply it to one column" in rows.notes[0]


def test_a_sites_missing_values_add_to_those_of_other_columns():
    own = FileFormat(missing={"chol": 0}).over(FileFormat(missing=[-9]))
    assert own.missing == {"*": ("-9",), "chol": ("0",)}


def test_lists_on_the_command_line_are_lists():
    settings = ["categories=[ward, age]", "categories=a,b", "missing=[-9, x]", "missing={chol: 0}"]
    parsed = FileFormat.parse([*settings, "missing=-1"])
    assert parsed.categories == ("ward", "age", "a,b")
    assert parsed.missing == {"*": ("-9", "x", "-1"), "chol": ("0",)}


def test_all_doubtful_columns_come_in_one_message(saved):
    lines = "250,1,01/02/2020,5\n" * 20 + "V57,1,01/02/2020,5\n401,3+,01/02/2020,tall\n"
    with pytest.raises(InputError) as caught:
        read(saved("diagnosis,children,visit,height\n" + lines), "height", task="regression")
    public = caught.value.public
    assert "line 22, column 'diagnosis'; line 23, column 'children': this is not a number" in public
    assert "column 'visit': day and month" in public
    assert "column 'height': this is not a number" in public
    assert "V57" not in public


def test_a_frame_keeps_its_types_and_all_its_rows():
    table = pd.DataFrame(
        {
            "nullable": pd.array([1, None] * 15, "Int64"),
            "coded": pd.Categorical([1, 2, None] * 10),
            "mixed": [1, "2.5", None] * 10,
            "exact": [decimal.Decimal("1.5")] * 30,
            "half": np.ones(30, np.float16),
            "wait": pd.to_timedelta(range(30), "D"),
            "zoned": pd.date_range("2020", periods=30, tz="Europe/Rome"),
            "month": pd.period_range("2020", periods=2, freq="M").repeat(15),
            "lists": [[1]] * 30,
            "nothing": None,
            7: [True, None] * 15,
            "sick": [0, 1, None] * 10,
        }
    ).rename_axis("patient")
    rows = read(table, id="patient")
    kinds = {c.name: c.kind for c in rows.feature_profile(everything(rows)).columns}
    numbers = dict.fromkeys(["nullable", "mixed", "exact", "half", "wait", "7"], "number")
    others = {"coded": "category", "month": "category", "zoned": "date", "nothing": "empty"}
    assert kinds == numbers | others
    assert (len(rows), rows.labelled.sum(), rows.ids.tolist()[-1]) == (30, 20, "29")
    assert np.isfinite(rows.inputs(agree(a=rows)[0], np.float32)).all()


def test_a_stray_word_among_numeric_labels_is_not_a_class(saved):
    with pytest.raises(InputError, match="line 42, column 'sick'"):
        read(saved("x,sick\n" + "1,0\n2,1\n" * 20 + "3,maybe\n"))


def test_check_names_the_doubtful_columns_of_every_site(saved):
    saved("ward,kids,sick\n" + "1,2,0\n2,1,1\n" * 20 + "V57,1,0\n", "a.csv")
    saved("ward,kids,sick\n" + "1,2,0\n2,1,1\n" * 20 + "1,3+,0\n", "b.csv")
    file = saved("{name: x, label: sick, sites: {a: {data: a.csv}, b: {data: b.csv}}}", "f.yaml")
    error = invoke("check", file).error
    assert "a.csv, line 42, column 'ward'" in error
    assert "b.csv, line 42, column 'kids'" in error
