from datetime import date

import pytest

from shared.sheets.dates import read_date

ANCHOR = "file,study,accession,patient,date,label\nimg/0413.png,,,,,normal\n"


@pytest.mark.parametrize(
    ("row", "case"),
    [
        (",1.2.2,,,", "1.2.2"),
        (",,00071,,", "1.2.1"),
        (",,71,,", "1.2.3"),
        (',,="00072",,', "1.2.2"),
        ("export/s2/IM1,,,,", "1.2.2"),
        ("s2,,,,", "1.2.2"),
        (",,,007,2021-03-08", "1.2.1"),
        (",,,007,13/06/2021", "1.2.2"),
        (",,,7,2021-03-01", "1.2.3"),
        ("IM1,,00072,,", "1.2.2"),
    ],
)
def test_row_finds_its_study(labelled, row, case):
    assert labelled(f"{ANCHOR}{row},covid").labels == {"img/0413.png": "normal", case: "covid"}


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("gone.png,,,7,2021-03-04", "no scan for file gone.png"),
        ("leg.dcm,,,,", "it shows a leg"),
        ("IM1,,,,", "could mean 3 scans"),
        (",1.2.1,00072,,", "are different scans"),
        (",,72,,", "there is for 00072: leading zeros"),
        (",,1.23457E+11,,", "rounded"),
        (",,,007,2021-03-09", "no study dated within 7 days"),
        (",,,007,", "date is missing"),
        (",,,007,01/03/2021", "could be 2021-01-03 or 2021-03-01"),
        (",,,007,March 2021", "is not a date"),
        (",,,,", "no scan is named"),
    ],
)
def test_row_without_exactly_one_scan_is_named_and_labels_nothing(labelled, row, cause):
    result = labelled(f"{ANCHOR}{row},covid")
    assert result.labels == {"img/0413.png": "normal"}
    assert [p for p in result.problems if p.startswith("labels.csv, row 3: ") and cause in p]


def test_patient_label_that_could_mean_several_studies_is_refused(labelled):
    undated = labelled("patient,label\n007,covid\n7,normal")
    wide = labelled(ANCHOR + ",,,007,2021-05-01,covid", settings={"window_days": 90})
    assert (undated.labels, wide.labels) == ({"1.2.3": "normal"}, {"img/0413.png": "normal"})
    assert "patient 007 has 2 studies" in undated.problems[0]
    assert "patient 007 has 2 studies" in wide.problems[0]


def test_order_of_day_and_month_comes_from_the_column_or_the_settings(labelled):
    sheet = "patient,date,label\n007,03/01/2021,covid\n"
    assert labelled(sheet + "007,06/20/2021,normal").labels["1.2.1"] == "covid"
    assert labelled(sheet, settings={"date_order": "month-first"}).labels == {"1.2.1": "covid"}


@pytest.mark.parametrize(
    "cell",
    [
        *("2021-03-25", "20210325", "2021/3/25 14:02", "2021-03-25T23:30:00-05:00", "25.03.2021"),
        *("3/25/21", "25-Mar-21", "March 25, 2021", "25th March 2021", "44280"),
    ],
)
def test_date_is_read_however_it_is_spelt(cell):
    assert read_date(cell, None) == date(2021, 3, 25)


def test_row_for_a_namesake_in_another_folder_labels_nothing(labelled, tmp_path):
    (tmp_path / "train").mkdir()
    (tmp_path / "train" / "1.png").touch()
    sheet = "file,label\ntrain/1.png,covid\ndata/1.png,normal"
    assert labelled(sheet, images=["1.png"]).labels == {"1.png": "normal"}


def test_patients_of_the_sheet_and_of_the_files_are_joined(labelled):
    result = labelled(
        "case,patient,label\n1.2.1,P1,covid\nimg/0412.png,p1 ,?\n"
        "img/0413.png,unknown,covid\nimg/é.png,unknown,covid"
    )
    groups = {}
    for case in result.cases:
        groups.setdefault(case.patient, set()).add(case.id)
    assert sorted(groups.values(), key=min) == [
        {"1.2.1", "1.2.2", "img/0412.png"},
        {"1.2.3"},
        {"img/0413.png"},
        {"img/é.png"},
    ]
