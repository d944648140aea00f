import numpy as np
import pytest

from shared.imaging.cases import Case, Details
from shared.metrics.folds import patient_folds
from source_site.shortcuts import check_shortcuts


def check(details, count=120, cases_each=1):
    """`details` makes a patient's from a random generator and whether they are ill."""
    random = np.random.default_rng(0)
    ill = np.arange(count) % 4 == 0
    own = [Details(**details(random, each)) for each in ill]
    owner = np.arange(count).repeat(cases_each)
    cases = [Case(str(row), str(each), (), details=own[each]) for row, each in enumerate(owner)]
    return check_shortcuts(cases, ill[owner], patient_folds(owner, ill[owner], 5, seed=0))


@pytest.mark.parametrize(
    ("factor", "details"),
    [
        ("scanner", lambda random, ill: {"scanner": "MARKER" if ill else "Other"}),
        ("view", lambda random, ill: {"view": "AP" if ill else ""}),
        ("age", lambda random, ill: {"age": random.uniform(1, 40) + 40 * ill}),
        ("image size", lambda random, ill: {"size": (512, 400) if ill else (400, 512)}),
        ("image size", lambda random, ill: {"size": (900, random.integers(300) + 500 * ill + 1)}),
    ],
)
def test_a_factor_that_gives_the_label_away_is_named(factor, details):
    found = check(lambda random, ill: {"sex": random.choice(["F", "M"]), **details(random, ill)})
    assert [each.factors for each in found.found if len(each.factors) == 1] == [(factor,)]
    assert found.found[0].balanced_accuracy > 0.9
    assert found.describe().startswith("Shortcut found")
    assert "MARKER" not in found.model_dump_json()


def test_factors_unrelated_to_the_label_raise_no_alarm():
    found = check(
        lambda random, ill: {"scanner": random.choice(list("abc")), "age": random.uniform(20, 90)}
    )
    assert found.describe().startswith("No clear shortcut")
    assert found.describe().endswith("the files state no view, sex or image size.")


def test_recognising_a_patient_again_is_no_shortcut():
    found = check(lambda random, ill: {"scanner": str(random.random())}, count=40, cases_each=20)
    assert found.measured[0].balanced_accuracy == 0.5


def test_plain_images_of_one_size_could_not_be_checked():
    found = check(lambda random, ill: {"size": (224, 224)})
    assert found.describe() == (
        "Could not check for shortcuts: the files state no scanner, view, age or sex."
    )


def test_nothing_is_measured_on_fewer_than_ten_patients():
    found = check(lambda random, ill: {"scanner": str(ill)}, count=9, cases_each=10)
    assert found.measured == ()
    assert found.describe().startswith("Could not check")
