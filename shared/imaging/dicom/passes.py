"""Separating the passes that one series can hold, such as breathing in and breathing out."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from shared.imaging.dicom.records import Located
from shared.imaging.spacing import SLAB_MM

Pass = list[Located]

_SHORTEST_SWEEP = 8
_MOST_OVERLAP = 0.2
_MOST_CONTINUED = 8


def position(each: Located) -> float:
    return each.frame.plane.position or 0.0


def separate(frames: list[Located]) -> list[Pass]:
    """Each pass runs from head to foot and meets no position twice. Earlier passes come first."""
    acquisitions: dict[str, Pass] = defaultdict(list)
    for each in _placed(sorted(frames, key=_as_acquired)):
        acquisitions[each.frame.acquisition].append(each)
    pieces = [
        sorted(piece, key=position, reverse=True)
        for acquisition in acquisitions.values()
        for piece in _sweeps(acquisition) or _layers(acquisition)
    ]
    passes = _joined(pieces)
    return sorted(passes, key=lambda frames: min(map(_as_acquired, frames)))


def is_ordered(frames: Pass) -> bool:
    """Whether positions, or else instance numbers, put the frames in one order."""
    numbers = {(frame.number, frame.plane.frame) for _, frame in frames}
    return _has_positions(frames) or len(numbers) == len(frames)


def _as_acquired(each: Located) -> tuple[bool, float, int, str]:
    return each.frame.lossy, each.frame.number, each.frame.plane.frame, each.file


def _has_positions(frames: Pass) -> bool:
    return all(each.frame.plane.position is not None for each in frames)


def _placed(frames: Pass) -> Pass:
    """Without positions, go by instance numbers, in which a missing slice still shows."""
    if _has_positions(frames):
        return frames
    step = frames[0].frame.series.thickness or SLAB_MM
    counts: Iterable[float] = [each.frame.number for each in frames]
    if len(set(counts)) < len(frames):
        counts = range(len(frames))
    return [
        Located(file, frame._replace(plane=frame.plane._replace(position=-count * abs(step))))
        for (file, frame), count in zip(frames, counts, strict=True)
    ]


def _sweeps(frames: Pass) -> list[Pass]:
    """Cut where the couch turns back. Short sweeps mean only that the numbering is shuffled."""
    sweeps = [frames[:1]]
    for each in frames[1:]:
        sweep = sweeps[-1]
        step = round(position(each) - position(sweep[-1]), 2)
        if step == 0 or step * (position(sweep[-1]) - position(sweep[0])) < 0:
            sweeps.append([each])
        else:
            sweep.append(each)
    return sweeps if min(map(len, sweeps)) >= _SHORTEST_SWEEP else []


def _layers(frames: Pass) -> list[Pass]:
    """The first frame at each position, then the second, and so on."""
    visits: Counter[float] = Counter()
    layers: dict[int, Pass] = defaultdict(list)
    for each in frames:
        place = round(position(each), 2)
        layers[visits[place]].append(each)
        visits[place] += 1
    return list(layers.values())


def _joined(pieces: list[Pass]) -> list[Pass]:
    """Join pieces that continue one another: a step-and-shoot scan numbers each rotation anew."""
    passes: list[Pass] = []
    for piece in sorted(pieces, key=lambda piece: -position(piece[0])):
        for earlier in passes[:_MOST_CONTINUED]:
            below = [each for each in piece if position(each) < position(earlier[-1]) - 0.01]
            if len(piece) - len(below) <= _MOST_OVERLAP * min(len(piece), len(earlier)):
                earlier += below
                break
        else:
            passes.append(piece)
    return passes
