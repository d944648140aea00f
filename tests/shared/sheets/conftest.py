from datetime import date

import pytest

from shared.imaging.cases import Case, Details, FileEntry, Inventory
from shared.intake import Intake, label
from shared.sheets.options import SheetOptions
from shared.storage.home import Home
from shared.storage.settings import Settings

IMAGES = ["img/0412.png", "img/0413.png", "img/é.png"]
STUDIES = {
    "1.2.1": Details("00071", "007", date(2021, 3, 1)),
    "1.2.2": Details("00072", "007", date(2021, 6, 20)),
    "1.2.3": Details("71", "7", date(2021, 3, 4)),
}


@pytest.fixture
def labelled(tmp_path):
    """Label three plain images, or `images`, and three studies from a sheet's text or file."""

    def call(sheet, *, images=IMAGES, studies=STUDIES, settings=None, **options):
        cases = [Case(name, name, ()) for name in images]
        cases += [Case(uid, said.patient_id, (), "ct", said) for uid, said in studies.items()]
        entries = [FileEntry(name, "used", name, "") for name in images]
        entries += [FileEntry(f"export/s{uid[-1]}/IM1", "used", uid, "") for uid in studies]
        entries += [FileEntry("leg.dcm", "skipped", "", "it shows a leg")]
        if isinstance(sheet, str | bytes):
            content, sheet = sheet, tmp_path / "labels.csv"
            sheet.write_bytes(content.encode() if isinstance(content, str) else content)
        site = Settings(sheet=SheetOptions(**settings or {}))
        intake = Intake(Home.of("source"), tmp_path / "data", Inventory(cases, entries), site)
        return label(intake, sheet, **options)

    return call
