"""The papers' losses. Each takes a batch's scores, whose softmax is its class probabilities."""

import math

from torch import Tensor
from torch.nn import functional


def focal(scores: Tensor, truth: Tensor, gamma: float, smoothing: float = 0) -> Tensor:
    """Each case's focal loss (CP3Net, Eq. 1, over all classes). γ = 0 is cross-entropy."""
    log_p = scores.log_softmax(dim=1)
    classes = scores.shape[1]
    wanted = functional.one_hot(truth, classes) * (1 - smoothing) + smoothing / classes
    focus = (1 - log_p.exp()) ** gamma if gamma else 1
    return -(wanted * focus * log_p).sum(dim=1)


def margin(scores: Tensor, truth: Tensor) -> Tensor:
    """Each case's margin loss (COVID-CAPS), where scores are the logarithms of lengths."""
    lengths, true = scores.exp(), functional.one_hot(truth, scores.shape[1])
    too_short, too_long = (0.9 - lengths).relu().square(), (lengths - 0.1).relu().square()
    return (true * too_short + 0.5 * (1 - true) * too_long).sum(dim=1)


def entropy(scores: Tensor) -> Tensor:
    """The mean entropy of the predictions (CP3Net, Eq. 4, over all classes)."""
    log_p = scores.log_softmax(dim=1)
    return -(log_p.exp() * log_p).sum(dim=1).mean()


def diversity(scores: Tensor, mix: Tensor | None = None) -> Tensor:
    """Negative entropy of the batch's mean prediction (CP3Net, Eq. 5).

    That pulls towards equal classes. Given a class `mix`, it is the divergence from that instead.
    """
    log_mean = scores.log_softmax(dim=1).logsumexp(dim=0) - math.log(len(scores))
    log_mix = 0 if mix is None else mix.clamp(min=1e-4).log()
    return (log_mean.exp() * (log_mean - log_mix)).sum()
