from string import ascii_uppercase

import pytest

from shared.errors import Refusal


def sheet_of(labels):
    rows = "".join(f'{n}.png,"{label}"\n' for n, label in enumerate(labels))
    return "file,label\n" + rows, [f"{n}.png" for n in range(len(labels))]


@pytest.fixture
def classes_of(labelled):
    def call(*labels, **options):
        sheet, images = sheet_of(labels)
        result = labelled(sheet, images=images, studies={}, **options)
        return [result.labels.get(name) for name in images], result.problems

    return call


def test_case_and_spacing_make_no_new_class(classes_of):
    found, _ = classes_of("non covid", "Non  COVID ", "non_covid", "non covid", "NonCovid.")
    assert found == ["non covid"] * 5


def test_signs_and_numbers_keep_classes_apart(classes_of):
    labels = ["covid+", "covid-", "covid", "1-2", "12"]
    assert classes_of(*labels) == (labels, [])


@pytest.mark.parametrize(
    "doubtful",
    [
        *("?", "-1", "-1.0", "covid?", "N/A", "#REF!", "Unknown", "possible covid", "-"),
        *("covid;pneumonia", "covid, pneumonia", "covid|normal", "covid + flu", "covid or flu"),
    ],
)
def test_uncertain_or_multiple_label_is_named_and_never_a_class(classes_of, doubtful):
    found, (problem,) = classes_of("covid", doubtful)
    assert found == ["covid", None]
    assert problem.startswith("labels.csv, row 3: ")
    assert problem.endswith("Left out: 1.png.")


def test_conflict_names_its_rows_and_leaves_the_scan_out(labelled):
    result = labelled("file,label\n0412.png,covid\n0413.png,covid\n0412.png,normal\n0413.png,COVID")
    assert result.labels == {"img/0413.png": "covid"}
    assert result.problems[0] == (
        'labels.csv, rows 2 and 4: scan img/0412.png is both "covid" and "normal". '
        "Keep one of them."
    )


def test_doubt_in_one_row_outweighs_a_label_in_another(labelled):
    result = labelled("file,label\n0412.png,covid\n0412.png,?\n0413.png,covid\n0413.png,")
    assert result.labels == {"img/0413.png": "covid"}


def test_scans_without_a_label_are_listed_and_left_out(labelled):
    result = labelled("file,label\n0412.png,covid\n0413.png,", studies={})
    assert (len(result.cases), result.labels) == (3, {"img/0412.png": "covid"})
    assert result.problems == [
        "labels.csv: the label is empty for 1 scan, left out: img/0413.png.",
        "labels.csv: there is no label for 1 scan, left out: img/é.png.",
    ]


def test_labels_take_the_models_spelling_and_unknown_ones_are_refused(classes_of):
    classes = ["COVID", "non_covid"]
    assert classes_of("covid", "Non covid", classes=classes)[0] == classes
    with pytest.raises(Refusal, match=r'"flu" \(labels.csv, row 3\).*COVID, non_covid.*--map'):
        classes_of("covid", "flu", classes=classes)
    assert classes_of("covid", "flu", classes=classes, mapping=["flu="])[0] == ["COVID", None]


def test_typed_mapping_overrules_the_settings_and_a_file(classes_of, tmp_path):
    (tmp_path / "map.csv").write_text("label;class\n0;normal\n1;flu\n2;flu\n3;\n")
    settings = {"map_from": str(tmp_path / "map.csv"), "map": {"1": "covid", "2": "covid"}}
    found, _ = classes_of("0", "1.0", "2", "3", "-1", settings=settings, mapping=["2=other"])
    assert found == ["normal", "covid", "other", None, None]


def test_mapping_that_contradicts_itself_is_refused(classes_of):
    with pytest.raises(Refusal, match="to both"):
        classes_of("a", mapping=["a=covid", "A=normal"])


def test_nih_sheet_maps_to_the_five_groups_of_covid_caps(labelled):
    groups = {
        "no_finding": ["No Finding"],
        "tumours": ["Infiltration", "Mass", "Nodule", "Infiltration|Mass|Nodule"],
        "pleural": ["Effusion", "Pleural_Thickening", "Pneumothorax"],
        "infection": ["Consolidation", "Pneumonia", "Consolidation|Pneumonia"],
        "other": ["Atelectasis", "Cardiomegaly", "Edema", "Emphysema", "Fibrosis", "Hernia"],
        None: ["Cardiomegaly|Effusion", "Mass|Nodule|Pneumonia"],
    }
    rows = [(finding, group) for group, findings in groups.items() for finding in findings]
    sheet = (
        "Image Index,Finding Labels,Follow-up #,Patient ID,Patient Age,Patient Gender,"
        "View Position,OriginalImage[Width,Height],OriginalImagePixelSpacing[x,y],\n"
    )
    images = []
    for n, (finding, _) in enumerate(rows):
        name = f"{n // 2:08}_{n % 2:03}.png"
        sheet += f"{name},{finding},{n % 2},{n // 2},58,M,PA,2682,2749,0.143,0.143,\n"
        images.append(f"images_001/images/{name}")
    result = labelled(sheet, images=images, studies={}, mapping=["nih-chestxray14"])
    assert [result.labels.get(name) for name in images] == [group for _, group in rows]
    assert [case.patient for case in result.cases] == [str(n // 2) for n in range(len(rows))]
    assert len(result.problems) == 2


@pytest.mark.parametrize("above", [[""], ["images/"], ["set/train/", "set/test/"]])
def test_class_folders_label_their_scans(labelled, above):
    names = {"covid/1.png": "covid", "Covid/x/2.png": "covid", "covid/3.png": "covid"}
    names |= {"normal/1.png": "normal", "normal/2.png": "normal"}
    expected = {start + name: label for start in above for name, label in names.items()}
    result = labelled(None, images=[*expected, "loose.png"], studies={})
    assert result.labels == expected
    assert "loose.png" in result.problems[0]


@pytest.mark.parametrize(
    ("images", "cause"),
    [
        (["1.png", "2.png"], "has no labels"),
        (["covid/1.png", "covid/2.png"], "single class"),
        (["Doe Jane/1.png", "Roe Ann/1.png", "Poe Al/1.png", "Poe Al/2.png"], "one patient"),
        ([f"Doe {name}/{at}.png" for name in ascii_uppercase for at in (1, 2)], "26 folders"),
        ([f"MRN {name}/{at}.png" for name in (4711, 4712) for at in (1, 2)], "like ids"),
    ],
)
def test_folders_that_are_not_classes_are_refused(labelled, images, cause):
    with pytest.raises(Refusal, match=cause):
        labelled(None, images=images, studies={})


def test_one_folder_is_a_class_if_the_model_knows_it(labelled):
    result = labelled(None, images=["covid/1.png"], studies={}, classes=["covid", "normal"])
    assert result.labels == {"covid/1.png": "covid"}
