import re
import stat
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

from shared.metrics.intervals import assess
from shared.report.charts import learning_chart, roc_chart
from shared.report.heatmaps import side_by_side, small_picture
from shared.report.page import (
    CaseList,
    CaseRow,
    Report,
    Section,
    Table,
    Verdict,
    render,
    write_report,
)
from shared.report.scoring import judge, score_section, score_tiles
from tests.browser import opened

MARKUP = '<img src=x onerror="alert(1)"><script>alert(2)</script>{{7*7}}.png'
CLASSES = ("covid", "_$\\frac$ <b>肺炎</b>", "normal")


def example(count=60, pictures=3):
    random = np.random.default_rng(0)
    truth = random.integers(3, size=count)
    votes = np.exp(4 * np.eye(3)[truth] + 1.5 * random.normal(size=(count, 3)))
    probabilities = votes / votes.sum(axis=1, keepdims=True)
    found = assess(truth[:300], probabilities[:300], CLASSES, np.arange(count)[:300])
    noise = random.integers(256, size=(256, 256), dtype=np.uint8)
    drawn = side_by_side(noise, random.random((16, 16)), size=224, axial=True, sides_known=True)
    picture = small_picture(drawn, "covid, 0.93")
    cases = [
        CaseRow(
            [f"1.2.826.0.1.3680043.8.498.{10**37 + row}", "ok", *own.tolist(), "Reason. " * 20],
            picture=picture if row < pictures else None,
        )
        for row, own in enumerate(probabilities)
    ]
    return Report(
        "Evaluation",
        count,
        Verdict(*judge(found), ["Not calibrated at this site."]),
        score_tiles(found),
        [
            score_section("Scores", [], found, truth, probabilities),
            Section("Learning", charts=[learning_chart([1, 0.5, 0.4])]),
            Section(
                "Groups", tables=[Table(["Age"], [["adults"], ["centenarians"]], patients=[10, 9])]
            ),
            Section("Left out", tables=[Table(["File"], [["Jane Doe.png"]])], names_patients=True),
        ],
        {"Intended use": MARKUP},
        lambda: CaseList(
            ["Case", "Status", *CLASSES, "Reason"],
            [CaseRow([MARKUP, "failed", None, None, None, "blank"], flagged=True), *cases],
        ),
    )


def test_report_that_shows_patients_says_so_and_is_private(tmp_path):
    write_report(example(), tmp_path / "report.html")
    assert "Shows patients" in (tmp_path / "report.html").read_text()
    assert stat.S_IMODE((tmp_path / "report.html").stat().st_mode) == 0o600


def test_aggregates_hold_no_case_file_name_or_scan():
    whole, shared = render(example()), render(example().aggregates())
    for private in ("1.2.826", "Jane Doe", "centenarians", "image/jpeg", "Shows patients"):
        assert private in whole
        assert private not in shared
    assert "Confusion matrix" in shared
    assert "adults" in shared


def test_aggregates_of_under_ten_patients_hold_no_figure():
    page = render(example(count=9).aggregates())
    assert "Too few patients" in page
    assert "accuracy" not in page


def test_a_file_name_that_is_not_valid_text_is_spelt_out(tmp_path):
    report = replace(
        example(), cases=lambda: CaseList(["Case"], [CaseRow(["caf\udce9\u202e.png"])])
    )
    write_report(report, tmp_path / "report.html")
    assert "caf\\udce9\\u202e.png" in (tmp_path / "report.html").read_text()


def test_class_names_in_a_chart_stay_text():
    chart = roc_chart(np.arange(3), np.eye(3), CLASSES)
    assert set(CLASSES) <= set(ElementTree.fromstring(chart.content).itertext())


def test_ten_thousand_cases_with_incompressible_pictures_take_under_20_megabytes():
    page = render(example(10_000, pictures=200))
    assert len(re.findall("image/jpeg", page)) == 200
    assert len(page.encode()) < 20_000_000


@pytest.mark.parametrize(
    ("truth", "called", "tone", "words"),
    [
        ([0, 1] * 50, [0, 1] * 50, "good", "Balanced accuracy is 100%"),
        ([0, 1] * 3, [0, 1] * 3, "caution", "Balanced accuracy is 100%"),
        ([0] * 5 + [1] * 95, [1] * 100, "bad", "Not shown to beat chance"),
        ([0] * 100 + [1] * 100, [0] * 40 + [1] * 160, "bad", "gets 60% of ill cases wrong"),
        ([1] * 100, [1] * 100, "caution", "Only well cases"),
    ],
)
def test_a_high_accuracy_alone_earns_no_good_verdict(truth, called, tone, words):
    found = assess(np.array(truth), np.eye(2)[called], ("ill", "well"), np.arange(len(truth)))
    assert judge(found)[0] == tone
    assert words in judge(found)[1]


def test_the_plain_half_is_untouched_and_colour_lies_where_the_heat_is():
    heat = np.zeros((8, 8))
    heat[1, 6] = 1
    grey = np.full((160, 160), 90, np.uint8)
    pixels = np.asarray(side_by_side(grey, heat, size=160, axial=False, sides_known=True))
    assert (pixels[:60, :160] == 90).all()
    rows, columns = np.nonzero(pixels[:60, -160:, 0] > 180)
    assert (rows.mean(), columns.mean()) == pytest.approx((30, 130), abs=2)


@pytest.mark.server
def test_in_a_browser_markup_stays_text_and_cases_sort_and_filter(tmp_path):
    write_report(example(), tmp_path / "report.html")
    with opened(tmp_path / "report.html") as page:
        assert page.inner_text("#cases td") == MARKUP
        for descending in (False, True):
            page.click("#cases th:nth-child(3) button")
            *numbers, last = page.locator("#cases td:nth-child(3)").all_text_contents()
            assert (numbers, last) == (sorted(numbers, key=float, reverse=descending), "")
        page.fill("#find", "FAILED")
        assert page.locator("#cases tbody tr:visible").count() == 1


@pytest.mark.server
def test_ten_thousand_cases_open_and_sort_in_a_browser(tmp_path):
    write_report(example(10_000, pictures=200), tmp_path / "report.html")
    with opened(tmp_path / "report.html") as page:
        page.dispatch_event("#cases th:nth-child(3)", "click")
        assert page.text_content("#cases tbody tr:last-child td") == MARKUP
