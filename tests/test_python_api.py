import re
from pathlib import Path

import numpy as np
import pytest

from source_site import api


def test_the_documented_example_runs_and_learns_from_arrays(tmp_path, monkeypatch):
    page = (Path(__file__).parents[1] / "docs" / "python.md").read_text()
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], names)
    assert names["scores"].balanced_accuracy > 0.8
    assert sum(names["first"].probabilities.values()) == pytest.approx(1)


def test_arrays_without_labels_or_with_one_id_twice_are_refused():
    case = api.case_from_array("one", np.eye(64), "xray")
    with pytest.raises(api.Refusal, match="need labels"):
        api.train([case], backbone="tiny")
    with pytest.raises(api.Refusal, match="id of its own"):
        api.train([case, case], {"one": "covid"}, backbone="tiny")
