import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import load_workbook

from shared.sheets.writing import escaped, unescaped, write_sheet

FORMULAS = ["=1+1.png", "+a.png", "-b.png", "@SUM(1).png", "'=c.png", "d;=1.png"]


@pytest.mark.parametrize("separator", [",", ";"])
def test_no_cell_starts_a_formula_whatever_the_spreadsheets_separator(tmp_path, separator):
    write_sheet(path := tmp_path / "out.csv", ["=head"], [[n] for n in [*FORMULAS, "\t=1", " =1"]])
    rows = csv.reader(path.read_text().splitlines(), delimiter=separator)
    assert not [cell for row in rows for cell in row if cell.strip().startswith(tuple("=+-@"))]


def test_numbers_stay_numbers_and_only_the_owner_can_read(tmp_path):
    write_sheet(path := tmp_path / "out.csv", ["a", "b"], [["007", -0.5], {"b": "x,y"}])
    assert path.read_bytes() == b'a,b\r\n007,-0.5\r\n,"x,y"\r\n'
    assert path.stat().st_mode & 0o777 == 0o600


def test_workbook_holds_text_as_text(tmp_path):
    write_sheet(path := tmp_path / "out.xlsx", ["a", "b", "c"], [["=1+1", "007", 0.5]])
    cells = [(cell.value, cell.data_type) for cell in load_workbook(path).active[2]]
    assert cells == [("=1+1", "s"), ("007", "s"), (0.5, "n")]


@given(st.text("'\";=-@ \ta1", max_size=8))
def test_escaping_can_be_undone(text):
    assert unescaped(escaped(text)) == text


@pytest.mark.parametrize("name", ["to-label.csv", "to-label.xlsx"])
def test_partly_filled_sheet_of_our_own_reads_back(labelled, tmp_path, name):
    rows = [[case, "", "", "", "normal", "covid"] for case in FORMULAS]
    # As a spreadsheet saves it again: without leading zeros, and with its own date format.
    rows += [
        ["1.2.1", "71", "7", "3/1/21", "covid", "normal"],
        ["1.2.2", "72", "", "", "covid", ""],
    ]
    columns = ["case", "accession", "patient_id", "date", "prediction", "label"]
    write_sheet(tmp_path / name, columns, rows)
    result = labelled(tmp_path / name, images=FORMULAS, classes=["covid", "normal"])
    assert result.labels == dict.fromkeys(FORMULAS, "covid") | {"1.2.1": "normal"}
