import pytest

from shared.demo.phantoms import write_site, write_slices
from shared.errors import Refusal
from shared.intake import label, take_in
from shared.storage.home import Home


@pytest.fixture
def home():
    return Home.of("target")


def test_studies_take_their_labels_from_the_folders_own_sheet(home, tmp_path):
    phantoms = write_site(tmp_path, scanner="a", studies=2, seed=0, slices=6, size=64)
    result = label(take_in(home, tmp_path), None)
    assert result.labels == {phantom.uid: phantom.label for phantom in phantoms}
    assert result.problems == []


def test_named_sheet_overrules_the_folders_own_but_keeps_its_patients(home, tmp_path):
    first, _ = write_slices(tmp_path / "scans", images=2, seed=0)
    (tmp_path / "mine.csv").write_text(f"file,label\n{first},flu")
    result = label(take_in(home, tmp_path / "scans"), tmp_path / "mine.csv")
    assert result.labels == {first: "flu"}
    assert [case.patient for case in result.cases] == ["A0-00001", "A0-00002"]


@pytest.mark.parametrize(
    "sheet",
    [
        "file,patient\n{},P\n{},P",
        "file,label,patient\n{},secret;other,P\n{},?,P",
        "file,label,label,patient\n{},secret,other,P\n{},,,P",
    ],
)
def test_patients_are_read_whatever_the_label_column_holds(home, tmp_path, sheet):
    names = write_slices(tmp_path, images=2, seed=0)
    (tmp_path / "labels.csv").write_text(sheet.format(*names))
    intake = take_in(home, tmp_path)
    assert [case.patient for case in intake.cases] == ["P", "P"]
    assert "secret" not in repr(intake)


def test_label_that_slipped_into_the_patient_column_is_not_read(home, tmp_path):
    (name,) = write_slices(tmp_path, images=1, seed=0)
    (tmp_path / "labels.csv").write_text(f"file,label,patient\n{name},covid,secret,P")
    assert "secret" not in repr(take_in(home, tmp_path))


def test_damaged_sheet_does_not_stop_work_without_labels(home, tmp_path, capsys):
    write_slices(tmp_path, images=2, seed=0)
    (tmp_path / "labels.csv").write_bytes(b"PK\x03\x04")
    assert len(take_in(home, tmp_path).cases) == 2
    assert "No patient ids were taken" in capsys.readouterr().err


def test_folder_comes_from_the_option_else_the_settings_else_data(home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for count, name in enumerate(("data", "set", "typed"), 1):
        write_slices(tmp_path / name, images=count, seed=0)
    assert len(take_in(home, None).cases) == 1
    (home.root / "settings.toml").write_text(f"data = '{tmp_path / 'set'}'")
    assert len(take_in(home, None).cases) == 2
    assert len(take_in(home, tmp_path / "typed").cases) == 3


def test_missing_empty_or_other_modality_folder_is_refused(home, tmp_path):
    with pytest.raises(Refusal, match="There is no folder"):
        take_in(home, tmp_path / "absent")
    with pytest.raises(Refusal, match="is empty"):
        take_in(home, tmp_path)
    write_site(tmp_path, scanner="a", studies=1, seed=0, slices=6, size=64)
    with pytest.raises(Refusal, match="is a file"):
        take_in(home, tmp_path / "labels.csv")
    with pytest.raises(Refusal, match="no usable X-ray scans"):
        take_in(home, tmp_path, modality="xray")
