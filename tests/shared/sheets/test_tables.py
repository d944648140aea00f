import zipfile
from datetime import datetime

import pytest
from openpyxl import Workbook

from shared.errors import Refusal, WrongUsage

CLEAN = "file,label\nimg/0412.png,covid\nimg/é.png,normal\n"
EXPECTED = {"img/0412.png": "covid", "img/é.png": "normal"}


@pytest.mark.parametrize(
    "sheet",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        "sep=;\r\n" + CLEAN.replace(",", ";").replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",,\n,,,\n\n"),
        CLEAN.replace(",", "\xa0, "),
        CLEAN.replace("img/", ".\\IMG\\"),
        CLEAN.replace("img/", "D:\\export\\img\\"),
        CLEAN.replace("img/", "").replace(".png", ""),
        CLEAN.replace("é", "e\u0301"),
        "Labels, March\n\n" + CLEAN.replace("file,label", "File Name,Diagnosis"),
        CLEAN + CLEAN,
        'Label;note;FILE\ncovid;"a, b;\nc";img/0412.png\nnormal;;img/é.png',
    ],
)
def test_sheet_as_people_save_it_reads_like_a_clean_one(labelled, sheet):
    assert labelled(sheet).labels == EXPECTED


def test_unicode_is_never_taken_for_a_windows_code_page(labelled):
    sheet = "file;label\r\n肺炎.png;covid\r\n" * 3
    assert labelled(sheet, images=["肺炎.png"]).labels == {"肺炎.png": "covid"}


def test_columns_can_be_named_on_the_command_line_or_in_the_settings(labelled):
    sheet = CLEAN.replace("file,label", "Bild,Befund")
    assert labelled(sheet, columns=["file=bild", "Label=Befund"]).labels == EXPECTED
    settings = {"columns": {"file": "Bild", "label": "Befund"}}
    assert labelled(sheet, settings=settings).labels == EXPECTED
    assert labelled(CLEAN.replace("file", "case"), settings=settings).labels == EXPECTED


def test_named_column_is_found_however_its_accents_are_stored(labelled):
    sheet = CLEAN.replace("label", "Diagno\u0301stico")
    assert labelled(sheet, columns=["label=Diagnóstico"]).labels == EXPECTED


def test_empty_column_setting_leaves_the_usual_headers(labelled):
    sheet = CLEAN.replace("label", "diagnosis")
    assert labelled(sheet, settings={"columns": {"label": ""}}).labels == EXPECTED


@pytest.mark.parametrize(
    ("sheet", "columns", "cause"),
    [
        ("", [], "is empty"),
        ("file,Befund\nimg/0412.png,covid", [], "Its columns are: file, Befund"),
        ("Bild,label\nimg/0412.png,covid", [], "--column file=HEADER"),
        (CLEAN, ["patient=MRN"], 'no column "MRN"'),
        ("file,class,finding\nimg/0412.png,a,b", [], '"class" and "finding" could both'),
        ("file,label\n", [], "no rows"),
        ("file,label\ngone.png,covid", [], "gives no scan a label"),
        ('file,label\nimg/0412.png,"covid\nimg/é.png,normal\n', [], "row 2.*quotation mark"),
        (b"PK\x03\x04 cut off", [], "not a readable workbook"),
        (b"\xd0\xcf\x11\xe0", [], "Save it as plain XLSX"),
    ],
)
def test_unusable_sheet_is_refused_with_its_cause(labelled, sheet, columns, cause):
    with pytest.raises(Refusal, match=cause):
        labelled(sheet, columns=columns)


def test_unknown_column_role_is_wrong_usage(labelled):
    with pytest.raises(WrongUsage, match="ROLE=HEADER"):
        labelled(CLEAN, columns=["colour=red"])


def test_row_with_an_unquoted_separator_gives_no_label(labelled):
    result = labelled(CLEAN + "img/0413.png,covid,pneumonia\n")
    assert result.labels == EXPECTED
    assert "row 4: it has more cells" in result.problems[0]


def test_workbook_is_read_as_it_is_shown(labelled, tmp_path):
    book = Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("March")
    for row in (["Chest CT"], [], [None, "Accession No.", "MRN", "Date", "Label"]):
        sheet.append(row)
    sheet.append([None, 71, None, None, 1.0])
    sheet["B4"].number_format = "00000"
    sheet.append([None, 71, None, None, 0, "a remark"])
    sheet.append([None, None, "007", datetime(2021, 6, 21, 9, 30), 0])
    book.save(path := tmp_path / "labels.xlsx")
    assert labelled(path).labels == {"1.2.1": "1", "1.2.2": "0", "1.2.3": "0"}


def test_merged_cell_belongs_to_each_of_its_rows(labelled, tmp_path):
    book = Workbook()
    for row in (["file", "patient", "label"], ["0412", "P", "covid"], ["0413"], ["é", None, "flu"]):
        book.active.append(row)
    book.active.merge_cells("B2:B3")
    book.active.merge_cells("C2:C3")
    book.save(path := tmp_path / "labels.xlsx")
    result = labelled(path, studies={})
    assert list(result.labels.values()) == ["covid", "covid", "flu"]
    assert [case.patient for case in result.cases] == ["P", "P", "img/é.png"]


def test_workbook_with_two_label_sheets_needs_one_named(labelled, tmp_path):
    book = Workbook()
    for title in ("covid", "normal"):
        sheet = book.create_sheet(title)
        sheet.append(["file", "label"])
        sheet.append(["img/0412.png", title])
    book.save(path := tmp_path / "labels.xlsx")
    with pytest.raises(Refusal, match="several worksheets"):
        labelled(path)
    assert labelled(path, settings={"worksheet": "Normal"}).labels == {"img/0412.png": "normal"}


def test_workbook_that_unpacks_past_the_limit_is_refused(labelled, tmp_path, monkeypatch):
    monkeypatch.setattr("shared.sheets.grids.MOST_BYTES", 10_000)
    with zipfile.ZipFile(path := tmp_path / "labels.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", " " * 20_000)
    with pytest.raises(Refusal, match="over 10,000 bytes"):
        labelled(path)
