import numpy as np
import pytest
from scipy.special import log_softmax, softmax

from shared.metrics.calibration import fit_temperature


def honest_cases(count, seed=0):
    """Logits, and labels drawn from the probabilities that they state."""
    random = np.random.default_rng(seed)
    logits = random.normal(scale=2, size=(count, 3))
    return logits, (logits + random.gumbel(size=logits.shape)).argmax(axis=1)


@pytest.mark.parametrize("distortion", [0.3, 1, 4])
def test_temperature_undoes_a_known_distortion(distortion):
    logits, truth = honest_cases(5000)
    found = fit_temperature(log_softmax(logits * distortion, axis=1), truth)
    assert found == pytest.approx(distortion, rel=0.06)


def test_faultless_cases_do_not_ask_for_certainty():
    stated = np.log([[0.8, 0.2]] * 19)
    temperature = fit_temperature(stated, np.zeros(19, int))
    assert softmax(stated[0] / temperature)[0] == pytest.approx(19.5 / 20)


def test_cases_without_weight_change_nothing():
    logits, truth = honest_cases(200)
    weighted = fit_temperature(logits, truth, (np.arange(200) < 80).astype(float))
    assert weighted == pytest.approx(fit_temperature(logits[:80], truth[:80]))


def test_a_model_that_is_certain_and_wrong_gets_the_highest_temperature():
    assert fit_temperature(np.array([[0, -np.inf]] * 5), np.ones(5, int)) == pytest.approx(20)


def test_a_model_that_says_nothing_is_left_alone():
    assert fit_temperature(np.log([[0.5, 0.5]] * 4), np.array([0, 1, 1, 1])) == pytest.approx(1)
