import pytest
import torch
from numpy.testing import assert_equal
from torch import nn

from shared.compute import loop
from shared.compute.hardware import Hardware
from shared.compute.loop import Diverged, optimise
from shared.errors import Refusal
from tests.computing import EXACT, SCHEDULE, network_with, phantom_pixels, train_whole

STEPS = 8


class Killed(Exception):
    pass


@pytest.fixture(autouse=True)
def _checkpoint_every_step(monkeypatch):
    monkeypatch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", 0)


def fit(
    checkpoint=None, *, kill_at=None, nan_at=None, optimiser="sgd", in_terms=False, hardware=EXACT
):
    """Return the steps that were worked out, every loss, and the weights."""
    torch.manual_seed(0)
    module, worked = nn.Sequential(nn.Linear(5, 4), nn.BatchNorm1d(4)), []

    def loss_at(step, random):
        if step == kill_at:
            raise Killed
        worked.append(step)
        batches = torch.from_numpy(random.normal(size=(2, 6, 5))).float()
        terms = (module(it).exp().mean() * (torch.nan if step == nan_at else 1) for it in batches)
        return terms if in_terms else sum(terms)

    schedule = SCHEDULE.model_copy(update={"optimiser": optimiser})
    options = {"hardware": hardware, "seed": 0, "task": "Test", "checkpoint": checkpoint}
    losses = optimise(module, loss_at, schedule, STEPS, **options)
    return worked, losses, torch.cat([it.flatten() for it in module.state_dict().values()]).tolist()


@pytest.mark.parametrize(
    "options", [{}, {"optimiser": "adam"}, {"hardware": Hardware(EXACT.device, torch.float16)}]
)
def test_interrupted_run_carries_on_to_the_same_result(tmp_path, options):
    with pytest.raises(Killed):
        fit(tmp_path / "checkpoint", kill_at=5, **options)
    worked, *result = fit(tmp_path / "checkpoint", **options)
    assert worked == [5, 6, 7]
    assert result == list(fit(**options)[1:])


def test_checkpoint_damaged_anywhere_never_changes_the_result(tmp_path, capsys, monkeypatch):
    path, expected = tmp_path / "checkpoint", fit()[1:]
    with pytest.raises(Killed):
        fit(path, kill_at=5)
    whole = path.read_bytes()
    monkeypatch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", 1000)
    places = range(0, len(whole), 23)
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in places]
    for damaged in [b"", whole[:-9], *flipped]:
        path.write_bytes(damaged)
        assert fit(path)[1:] == expected
    assert "checkpoint was damaged" in capsys.readouterr().err


def test_nan_loss_is_refused_by_its_step_and_never_saved(tmp_path):
    with pytest.raises(Diverged, match=r"step 4: .* No model was written"):
        fit(tmp_path / "checkpoint", nan_at=3)
    assert fit(tmp_path / "checkpoint")[1:] == fit()[1:]


def test_loss_given_in_terms_trains_as_their_sum_does():
    assert fit(in_terms=True)[2] == pytest.approx(fit()[2], abs=1e-6)


def test_running_out_of_memory_mid_step_does_not_change_the_result(capsys):
    pixels, roomy, cramped = phantom_pixels(2), network_with("resnet18"), network_with("resnet18")

    def fail_after_the_backbone(module, inputs):
        if not cramped.backbone.short_of_memory:
            raise torch.OutOfMemoryError

    cramped.neck.register_forward_pre_hook(fail_after_the_backbone)
    assert train_whole(cramped, pixels, EXACT, 2) == train_whole(roomy, pixels, EXACT, 2)
    assert_equal(cramped.tensors(), roomy.tensors())
    assert "recomputed" in capsys.readouterr().err


def test_job_that_cannot_fit_at_all_names_the_way_out():
    def fail(step):
        raise torch.OutOfMemoryError

    with pytest.raises(Refusal, match="smaller --batch-size"):
        train_whole(network_with("tiny"), phantom_pixels(2), EXACT, 1, before_step=fail)
