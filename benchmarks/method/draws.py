"""Sites of other class mixes, drawn from a real one whose classes are covid, normal, pneumonia."""

import numpy as np

from shared.metrics.arrays import Integers

COVID, NORMAL, PNEUMONIA = range(3)
MIXES = (
    "1% covid",
    "70% covid",
    "96% normal",
    "no covid",
    "no normal",
    "no pneumonia",
    "60 scans",
    "20 scans",
)
_MOST = 300


def draw(mix: str, truth: Integers, random: np.random.Generator) -> Integers:
    """Indices of at most 300 scans, none of them twice."""

    def some(count: float, *classes: int) -> Integers:
        return random.permutation(np.flatnonzero(np.isin(truth, classes)))[: max(1, round(count))]

    if mix == "1% covid":
        rest = some(0.99 * _MOST, NORMAL, PNEUMONIA)
        return np.concatenate([rest, some(len(rest) / 99, COVID)])
    if mix == "70% covid":
        covid = some(0.7 * _MOST, COVID)
        return np.concatenate([covid, some(len(covid) * 3 / 7, NORMAL, PNEUMONIA)])
    if mix == "96% normal":
        normal = some(0.96 * _MOST, NORMAL)
        return np.concatenate([normal, *(some(len(normal) / 48, it) for it in (COVID, PNEUMONIA))])
    if mix.startswith("no "):
        return some(
            _MOST, *{COVID, NORMAL, PNEUMONIA} - {MIXES.index(mix) - MIXES.index("no covid")}
        )
    return some(int(mix.split()[0]), COVID, NORMAL, PNEUMONIA)
