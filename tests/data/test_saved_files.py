"""A table gives the same inputs however it was saved, or a message that names the cause."""

import csv
import gzip
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest

from fedloom.data.read import blocks
from fedloom.errors import InputError
from tests.support.tables import agree, patients, read

TABLE = patients()
PLAIN = TABLE.to_csv(index=False)
HEADER, BODY = PLAIN.split("\n", 1)


def respelt(sep=",", **columns):
    changed = {name: TABLE[name].map(spell, na_action="ignore") for name, spell in columns.items()}
    return TABLE.assign(**changed).to_csv(index=False, sep=sep)


def workbook(startrow=0, **sheets):
    content = io.BytesIO()
    with pd.ExcelWriter(content, engine="openpyxl") as book:
        for name, table in sheets.items():
            table.to_excel(book, sheet_name=name, index=False, startrow=startrow, na_rep="n/a")
    return content.getvalue()


def continental(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


FORMS = {
    "plain": lambda: PLAIN,
    "tabs": lambda: TABLE.to_csv(index=False, sep="\t"),
    "decimal commas": lambda: TABLE.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": lambda: TABLE.to_csv(index=False, decimal=","),
    "thousands points": lambda: respelt(";", income=continental, change=continental),
    "currency": lambda: respelt(income="${:,}".format),
    "percent": lambda: respelt(change="{:.1%}".format),
    "brackets": lambda: respelt(change=lambda v: f"({-v})" if v < 0 else str(v)),
    "minus sign": lambda: respelt(change=lambda v: str(v).replace("-", "\N{MINUS SIGN}")),
    "all quoted": lambda: TABLE.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "spaced quotes": lambda: TABLE.to_csv(index=False, quoting=csv.QUOTE_ALL).replace(",", ", "),
    "spaces": lambda: PLAIN.replace(",", " , "),
    "bom": lambda: PLAIN.encode("utf-8-sig"),
    "utf-16": lambda: PLAIN.encode("utf-16"),
    "utf-16 with no mark": lambda: PLAIN.encode("utf-16-le"),
    "big-endian utf-16 with no mark": lambda: PLAIN.encode("utf-16-be"),
    "cp1252": lambda: PLAIN.encode("cp1252"),
    "crlf": lambda: PLAIN.replace("\n", "\r\n"),
    "cr": lambda: PLAIN.replace("\n", "\r"),
    "title": lambda: "Who is sick, and why\nLabel,sick\n\n" + PLAIN,
    "title over semicolons": lambda: "Export, May\n" + PLAIN.replace(",", ";"),
    "rule under the header": lambda: f"{HEADER}\n-,-,-,,,,,\n{BODY}",
    "empty rows": lambda: PLAIN.replace("\n00007", "\n,,,,,,,\n\n  \n00007") + ",,,,,,,\n",
    "trailing delimiter": lambda: HEADER + "\n" + BODY.replace("\n", ",\n"),
    "trailing delimiter in the header": lambda: f"{HEADER},\n{BODY}",
    "trailing delimiters here and there": lambda: f"{HEADER},, \n" + BODY.replace("s\n", "s,,,\n"),
    "trailing delimiters but in one row": lambda: PLAIN.replace("\n", ",\n", 119),
    "pandas index": lambda: TABLE.to_csv(),
    "upper case": lambda: PLAIN.upper(),
    "question marks": lambda: TABLE.to_csv(index=False, na_rep="?"),
    "dashes": lambda: TABLE.to_csv(index=False, na_rep="-"),
    "line break in a cell": lambda: respelt(city=lambda city: city.replace(" ", "\n")),
    "nul": lambda: PLAIN.replace("York", "York\0").replace(",", ";"),
    "day first": lambda: TABLE.to_csv(index=False, date_format="%d/%m/%Y"),
    "month first": lambda: TABLE.to_csv(index=False, date_format="%m/%d/%y 12:00 AM"),
    "month names": lambda: TABLE.to_csv(index=False, date_format="%d %b %Y"),
    "long month names": lambda: TABLE.to_csv(index=False, date_format="%B %d, %Y 0:00:00.0 UTC"),
    "dotted dates": lambda: TABLE.to_csv(index=False, date_format="%d.%m.%y 01:00 +01"),
    "time zone": lambda: TABLE.to_csv(index=False, date_format="%Y-%m-%dT02:30:00+02:30"),
    "reversed columns": lambda: TABLE.iloc[:, ::-1].to_csv(index=False),
    "gzip": lambda: gzip.compress(PLAIN.encode()),
    "parquet": lambda: TABLE.to_parquet(),
    "xlsx": lambda: workbook(data=TABLE),
    "xlsx with a legend": lambda: workbook(
        2, legend=pd.DataFrame({"column": TABLE.columns, "means": "..."}), data=TABLE
    ),
}


def assert_reads_as_the_table(rows):
    clean = read(TABLE, id="patient")
    features, target, _ = agree(a=clean)
    assert agree(a=clean, b=rows)[0].shape == features.shape == (8,)
    np.testing.assert_allclose(rows.inputs(features, float), clean.inputs(features, float), 1e-9)
    np.testing.assert_array_equal(rows.targets(target), clean.targets(target))
    assert rows.ids.tolist() == TABLE.patient.tolist()
    assert rows.missing_cells == 2


@pytest.mark.parametrize("form", FORMS)
def test_a_saved_form_reads_as_the_table_does(form, saved):
    assert_reads_as_the_table(read(saved(FORMS[form](), "no-extension"), id="patient"))


@pytest.mark.parametrize(
    "form", ["plain", "crlf", "empty rows", "decimal commas", "line break in a cell"]
)
def test_the_size_of_the_blocks_changes_nothing(form, saved, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK", 100)
    monkeypatch.setattr(blocks, "BLOCK_PER_COLUMN", 1)
    assert_reads_as_the_table(read(saved(FORMS[form]()), id="patient"))


@pytest.mark.parametrize("content", [BODY, PLAIN, "An export\n" + BODY], ids=range(3))
def test_columns_names_a_file_with_no_header(content, saved):
    assert_reads_as_the_table(read(saved(content), id="patient", columns=tuple(TABLE.columns)))


def test_a_sparse_first_row_is_not_taken_for_a_title(saved):
    assert len(read(saved("1,,,\n2,3,4,yes\n"), columns=("a", "b", "c", "sick"))) == 2


@pytest.mark.parametrize(("delimiter", "cell"), [(",", "a;b;c;d"), ("\t", "a,b,c,d")])
def test_marks_inside_cells_are_not_taken_for_the_delimiter(saved, delimiter, cell):
    rows = read(saved(f"tags{delimiter}sick\n" + f"{cell}{delimiter}1\n" * 9))
    assert rows.columns["tags"].keys.to_pylist() == [cell]


def test_the_label_tells_which_of_two_marks_in_the_header_is_the_delimiter(saved):
    rows = read(saved("left,right;sick\n" + "x,y;1\n" * 9))
    assert rows.columns["left,right"].keys.to_pylist() == ["x,y"]


def test_a_delimiter_that_nothing_tells_is_asked_for(saved):
    path, columns = saved("x,y;z\n" * 9), ("kind", "sick")
    with pytest.raises(InputError, match=r"',' or ';' could divide .* format\.delimiter"):
        read(path, columns=columns)
    assert read(path, columns=columns, format={"delimiter": ";"}).labels.names == ("z",)


def test_options_settle_a_sheet_and_an_encoding(saved):
    path = saved(workbook(old=TABLE.head(), new=TABLE))
    with pytest.raises(InputError, match=r"'old', 'new' .* format\.sheet"):
        read(path)
    assert_reads_as_the_table(read(path, id="patient", format={"sheet": "New", "decimal": ","}))
    path = saved(PLAIN.encode("mac_roman"))
    assert_reads_as_the_table(read(path, id="patient", format={"encoding": "mac_roman"}))


def test_a_merged_cell_belongs_to_each_of_its_rows(tmp_path):
    book = openpyxl.Workbook()
    for row in [["ward", "sick"], ["north", 0], [None, 1], ["south", 1]]:
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.save(tmp_path / "wards.xlsx")
    assert read(str(tmp_path / "wards.xlsx")).columns["ward"].codes.tolist() == [0, 0, 1]


REFUSALS = {
    "no header": (BODY, "no column 'sick', the label.*under columns"),
    "label that is only a class": (
        "kind,age\n" + "well,1\nsick,2\n" * 9,
        "no column 'sick', the label",
    ),
    "repeated name": (PLAIN.replace("income", "AGE"), "columns 2 and 3 have the same name"),
    "short line": (PLAIN + "1,2\n", "line 122: the table has 8 columns, but this line has 2"),
    "long line": (PLAIN.replace("\n00002,", "\n00002,1,"), "line 3: .* has 9"),
    "open quote": (PLAIN.replace(",no\n", ',"no\n', 1), r"line \d+: a quote is not closed"),
    "open quote at the end": (PLAIN + '1,2,3,4,5,6,7,"no\n', "line 122: a quote is not closed"),
    "quote closed by the next": ('a,sick\n1,"no\n2,yes\n3,"no"\n', "line 2: a quote is not closed"),
    "long line under a trailing delimiter": (
        f"{HEADER},\n" + BODY.replace("\n00002,", "\n00002,1,"),
        "line 3: the table has 8 columns, but this line has 9",
    ),
    "index:value": ("+1 1:0.5 7:2 # first\n-1 qid:3 2:1e-3\n0\n", "`label index:value` format"),
    "totals": (PLAIN + "Total,,,,,,,\n", "line 122, column 'patient': .* totals"),
    "sums": (PLAIN + f",{TABLE.age.sum()},{TABLE.income.sum()},,,,,\n", "line 122, .* sums"),
    "joined files": ("ward,sick\nnorth,yes\nsouth,no\n" * 2, "line 4, .* repeats the header"),
    "header only": (HEADER, "no rows"),
    "empty": ("", "no rows"),
    "cut parquet": (TABLE.to_parquet()[:999], "Parquet file is damaged"),
    "cut xlsx": (b"PK\x03\x04" + bytes(99), "damaged"),
    "cut gzip": (gzip.compress(PLAIN.encode())[:99], "gzip file is damaged"),
    "binary": (np.random.default_rng(0).bytes(5000), "not CSV"),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_a_broken_file_is_refused_by_site_file_and_cause(case, saved):
    content, cause = REFUSALS[case]
    with pytest.raises(InputError, match=f"Site 'a', .*table.csv.*{cause}"):
        read(saved(content))


def test_a_row_taken_for_the_header_stays_private(saved):
    with pytest.raises(InputError) as caught:
        read(saved(BODY))
    assert "00001" in caught.value.private
    assert "00001" not in caught.value.public


def test_a_missing_file_and_a_misspelt_label_are_named(saved, tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv: no such file"):
        read(str(tmp_path / "absent.csv"))
    with pytest.raises(InputError, match="Did you mean 'sick'"):
        read(saved(PLAIN), "sik")


@pytest.mark.parametrize(
    ("keys", "purpose"),
    [
        ({"ignore": ("Age", "incme")}, "to ignore"),
        ({"format": {"categories": ["Age", "incme"]}}, "for format.categories"),
        ({"format": {"missing": {"Age": 0, "incme": 0}}}, "for format.missing"),
    ],
)
def test_a_misspelt_column_in_an_option_is_named(saved, keys, purpose):
    (note,) = read(saved(PLAIN), **keys).notes
    assert note.endswith(f"there is no column 'incme' {purpose}. Did you mean 'income'?")


def test_a_vertical_site_is_not_told_of_other_sites_columns():
    assert not read(TABLE, label_required=False, format={"categories": ["postcode"]}).notes


def test_columns_lined_up_with_spaces_need_only_the_delimiter(saved):
    rows = read(saved("   x  sick\n 1.5     0\n12.5     1 \n"), format={"delimiter": " "})
    assert rows.columns["x"].at().tolist() == [1.5, 12.5]


@pytest.mark.parametrize(
    ("town", "encoding"),
    [("Köln", "cp1252"), ("Århus", "cp1252"), ("Bogotá", "cp1252"), ("Казань", "cp1251")],
)
def test_one_word_is_enough_to_tell_the_code_page(saved, town, encoding):
    table = TABLE.assign(city=[town, "Bern"] * 60)
    rows = read(saved(table.to_csv(index=False).encode(encoding)))
    assert rows.columns["city"].keys.to_pylist() == [town.lower(), "bern"]
    assert [note for note in rows.notes if "If that is wrong, set format.encoding" in note]


@pytest.mark.parametrize(
    ("town", "encoding", "count", "every"),
    [
        *[(town, "cp1252", 60, 2) for town in ("Köln", "Århus", "Bogotá")],
        *[(town, "cp1252", 300, 300) for town in ("Köln", "Århus", "Bogotá")],
        ("Казань", "cp1251", 60, 2),
    ],
)
def test_one_word_among_many_numbers_is_enough_too(saved, town, encoding, count, every):
    numbers = pd.DataFrame(np.random.default_rng(0).normal(size=(count, 20)).round(3))
    towns = np.resize(["Bern"] * (every - 1) + [town], count)
    table = numbers.add_prefix("x").assign(town=towns, sick=1)
    rows = read(saved(table.to_csv(index=False).encode(encoding)))
    assert rows.columns["town"].keys.to_pylist() == ["bern", town.lower()]


@pytest.mark.parametrize("town", ["Bern", "Łódź", "👨‍🔬 ✅", "東京 €"])
def test_utf_8_is_never_taken_for_a_code_page(saved, town):
    rows = read(saved("town,x,sick\n" + "".join(f"{town},{n / 7:.4f},1\n" for n in range(300))))
    assert (rows.notes, rows.columns["town"].keys.to_pylist()) == ([], [town.lower()])
