import pytest
import torch

from target_site.adaptation.method import has_collapsed
from target_site.adaptation.pseudo_labels import by_centroids, by_neighbours


def clusters(sizes, seed=0):
    truth = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
    noise = torch.randn(len(truth), 16, generator=torch.Generator().manual_seed(seed))
    places = torch.eye(16)[truth] + 0.15 * noise
    return places - places.mean(dim=0), truth


def test_centroids_mend_a_case_that_lies_with_the_other_class():
    features = torch.tensor([[4.0, 0], [4, 1], [4, 0.5], [0, 4], [1, 4]])
    probabilities = torch.tensor([[0.9, 0.1], [0.9, 0.1], [0.4, 0.6], [0.1, 0.9], [0.1, 0.9]])
    assert by_centroids(features, probabilities).argmax(dim=1).tolist() == [0, 0, 0, 1, 1]


@pytest.mark.parametrize("sizes", [(150, 150), (270, 30), (100, 100, 100)])
def test_neighbours_mend_scattered_mistakes_at_any_class_mix(sizes):
    places, truth = clusters(sizes)
    scores = 2 * torch.eye(len(sizes))[truth]
    scores[::8] = 0.25 * scores[::8].roll(1, dims=1)
    assert (by_neighbours(places, scores).argmax(dim=1) == truth).all()


def test_a_rare_finding_is_never_outvoted_by_its_neighbours():
    places, truth = clusters((300,))
    scores = torch.tensor([[2.0, 0]]).repeat(len(truth), 1)
    scores[:3] = torch.tensor([0, 0.5])
    assert by_neighbours(places, scores).argmax(dim=1).tolist() == [1] * 3 + [0] * 297


def test_an_absent_class_is_not_invented():
    places, truth = clusters((150, 150))
    assert (by_neighbours(places, torch.eye(3)[truth]).argmax(dim=1) == truth).all()


@pytest.mark.parametrize(
    ("after", "collapsed"),
    [([0] * 85 + [1] * 15, False), ([0] * 98 + [1] * 2, True), ([0] * 30 + [1] * 70, True)],
)
def test_a_vanished_class_or_a_mass_change_is_a_collapse(after, collapsed):
    before = torch.eye(2)[[0] * 80 + [1] * 20]
    assert has_collapsed(before, torch.eye(2)[after]) == collapsed
