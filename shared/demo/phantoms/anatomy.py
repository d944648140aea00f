"""A chest in Hounsfield units, drawn slice by slice.

Lengths are millimetres, with x towards the patient's left and y towards the back, as in DICOM.
A level runs from 0 at the apex of the lungs to 1 at their base.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from scipy.ndimage import zoom

Plane = NDArray[np.float32]
Mask = NDArray[np.bool_]

AIR, FAT, MUSCLE, BLOOD, LIVER, MARROW, BONE = -1000, -100, 45, 40, 60, 250, 700
GROUND_GLASS, CONSOLIDATION = -330, 0
FEWEST_SLICES = 6
_VESSELS_PER_LUNG = 110


@dataclass(frozen=True)
class Section:
    tissue: Plane
    lungs: Mask
    lesions: Mask


@dataclass(frozen=True)
class _Lesion:
    side: int
    angle: float
    depth: float
    radius: float
    density: float


class Chest:
    """One person. A diseased chest differs from a healthy one of that seed only by its lesions."""

    def __init__(
        self, rng: np.random.Generator, *, diseased: bool, slices: int, size: int, field_mm: float
    ) -> None:
        self._size, self._pixel_mm = size, field_mm / size
        self._width, self._depth = rng.uniform(140, 168), rng.uniform(98, 120)
        self._fat, self._heart = rng.uniform(6, 16), rng.uniform(0.85, 1.15)
        self._lung_hu = rng.uniform(-890, -820)
        self._shift = rng.uniform(-10, 10, 2)
        axis = (np.arange(size, dtype=np.float32) - (size - 1) / 2) * np.float32(self._pixel_mm)
        self._x = axis[None, :] - np.float32(self._shift[0])
        self._y = axis[:, None] - np.float32(self._shift[1])
        self._texture: Plane = zoom(rng.standard_normal((32, 32), dtype=np.float32), size / 32)
        self._vessels = self._grow_vessels(rng)

        clear = max(1, round(slices / 20))
        self._step = 1 / (slices - 2 * clear)
        self._levels = (np.arange(slices) - clear + 0.5) * self._step

        most = math.ceil(slices / 5) - 1
        count = int(rng.integers(math.ceil(most / 2), most + 1))
        first = round(slices * rng.uniform(0.42, 0.62) - count / 2)
        self.lesion_slices = range(first, first + count) if diseased else range(0)
        side = int(rng.choice([-1, 1]))
        # Peripheral and mostly posterior, as viral pneumonia tends to be.
        self._lesions = [
            _Lesion(
                side * (-1) ** index,
                angle=rng.uniform(-0.5, 1.5),
                depth=rng.uniform(0.5, 0.7),
                radius=rng.uniform(22, 32),
                density=rng.uniform(0, 1),
            )
            for index in range(rng.integers(2, 5))
        ]

    def section(self, index: int) -> Section:
        level = float(self._levels[index])
        tissue = self._body(level)
        lungs = self._lungs(level)
        # Blood settles towards the back.
        aerated = self._lung_hu + 0.2 * self._y + 12 * self._texture
        aerated += self._vessel_shares(level) * (BLOOD - aerated)
        lesions = np.zeros_like(lungs)
        for lesion in self._lesions if index in self.lesion_slices else ():
            reach = self._reach(lesion, index)
            lesions |= lungs & (reach < 1)
            opacity = np.clip((1.1 - reach) * 5, 0, 1)
            core = np.clip((0.7 - reach) * 3, 0, 1) * lesion.density
            dense = GROUND_GLASS + core * (CONSOLIDATION - GROUND_GLASS) + 45 * self._texture.T
            aerated += opacity * np.maximum(dense - aerated, 0)
        tissue[lungs] = aerated[lungs]
        if level < 0.36:
            parting = max(0.0, level - 0.26) * 150
            tissue[self._inside(-parting, -5, 8, 8) | self._inside(parting, -5, 8, 8)] = AIR
        return Section(tissue, lungs, lesions)

    def _inside(self, x: float, y: float, half_width: float, half_depth: float) -> Mask:
        inside: Mask = ((self._x - x) / half_width) ** 2 + ((self._y - y) / half_depth) ** 2 < 1
        return inside

    def _body(self, level: float) -> Plane:
        width, depth = self._width, self._depth * (0.86 + 0.14 * min(1, 3 * level))

        def within(margin: float) -> Mask:
            across, along = np.abs(self._x) / (width - margin), np.abs(self._y) / (depth - margin)
            inside: Mask = across**2.6 + along**2.6 < 1
            return inside

        tissue = np.full((self._size, self._size), AIR, np.float32)
        tissue[self._inside(0, depth - 60, 190, 78) & ~self._inside(0, depth - 66, 196, 78)] = 100
        tissue[within(0)] = FAT
        tissue[within(self._fat)] = MUSCLE
        turn = np.arctan2(self._y, np.abs(self._x))
        ribs = np.sin(11 * turn + 40 * level) > 0.3
        tissue[within(self._fat + 5) & ~within(self._fat + 12) & ribs] = BONE
        tissue[self._inside(0, 0, 26, depth * 0.6)] = FAT
        if level > 0.8:
            tissue[self._inside(-0.3 * width, -5, 0.46 * width, 0.58 * depth)] = LIVER
        if 0.35 < level < 0.95:
            tissue[self._heart_at(level)] = BLOOD
        spine = depth - self._fat - 42
        tissue[self._inside(20, spine - 26, 13, 13)] = BLOOD
        tissue[self._inside(0, spine, 19, 17) | self._inside(0, spine + 23, 13, 12)] = BONE
        tissue[self._inside(0, spine, 15, 13)] = MARROW
        tissue[self._inside(0, spine + 21, 7, 6)] = BLOOD
        tissue[self._inside(0, self._fat + 10 - depth, 15, 5)] = MARROW
        return tissue

    def _heart_at(self, level: float) -> Mask:
        scale = self._heart * math.sqrt(max(0.01, 1 - ((level - 0.7) / 0.38) ** 2))
        return self._inside(16, -0.24 * self._depth, 56 * scale, 44 * scale)

    def _lung_outline(self, side: int, level: float) -> tuple[float, float, float, float]:
        """The centre and half axes. Lungs narrow to the apex, and slip behind the diaphragm."""
        apex = math.sqrt(1 - (1 - min(1, level / 0.5)) ** 2)
        base = math.sqrt(1 - (max(0, level - 0.72) / 0.28) ** 2)
        across, along = (self._width - self._fat - 26) / 2, self._depth - self._fat - 24
        x = side * (12 + across * (0.6 + 0.36 * apex))
        return x, along * 0.55 * (1 - base), across * apex * base**0.7, along * apex * base

    def _lungs(self, level: float) -> Mask:
        if not 0 < level < 1:
            return np.zeros((self._size, self._size), bool)
        left, right = (self._inside(*self._lung_outline(side, level)) for side in (1, -1))
        spine = self._depth - self._fat - 42
        middle = self._inside(0, spine + 5, 26, 40) | self._inside(20, spine - 26, 15, 15)
        return (left | right) & ~(middle | self._heart_at(level))

    def _reach(self, lesion: _Lesion, index: int) -> Plane:
        """The distance from a lesion's centre, where 1 is its ragged edge."""
        span = self.lesion_slices
        off_centre = (index - (span.start + span.stop - 1) / 2) / len(span)
        radius = lesion.radius * math.sqrt(1 - 2.4 * off_centre**2)
        x, y, across, along = self._lung_outline(lesion.side, float(self._levels[index]))
        x += lesion.side * across * lesion.depth * math.cos(lesion.angle)
        y += along * lesion.depth * math.sin(lesion.angle)
        reach: Plane = np.hypot(self._x - x, self._y - y) / radius + 0.12 * self._texture
        return reach

    def _grow_vessels(self, rng: np.random.Generator) -> NDArray[np.float64]:
        """Straight runs away from each hilum: start, end (x, y, level) and width."""
        count = 2 * _VESSELS_PER_LUNG
        side = np.resize([1, -1], count)
        direction = rng.standard_normal((count, 3))
        direction /= np.linalg.norm(direction, axis=1, keepdims=True)
        direction[:, 0] = np.abs(direction[:, 0]) * side
        extent = np.array([self._width * 0.62, self._depth * 0.8, 0.55])
        hilum = np.column_stack([side * 30, np.zeros(count), np.full(count, 0.48)])
        near = rng.uniform(0, 0.8, (count, 1))
        start = hilum + direction * near * extent
        end = start + (0.3 * direction + rng.normal(0, 0.06, (count, 3))) * extent
        return np.column_stack([start, end, 5 - 3.5 * near])

    def _vessel_shares(self, level: float) -> Plane:
        """How much of each pixel is vessel. Drawn at twice the size for smooth edges."""
        picture = Image.new("L", (2 * self._size, 2 * self._size))
        pen, per_mm = ImageDraw.Draw(picture), 2 / self._pixel_mm
        start, end, widths = self._vessels[:, :3], self._vessels[:, 3:6], self._vessels[:, 6]
        slab = level + np.array([-0.5, 0.5]) * max(self._step, 0.015)
        cuts = np.clip((slab - start[:, 2:]) / (end - start)[:, 2:], 0, 1)
        points = start[:, None, :2] + cuts[:, :, None] * (end - start)[:, None, :2]
        points = (points + self._shift) * per_mm + self._size
        for index in np.flatnonzero(cuts[:, 0] != cuts[:, 1]):
            pen.line(points[index].ravel().tolist(), 190, max(1, round(widths[index] * per_mm)))
        return np.asarray(picture.reduce(2), np.float32) / np.float32(255)
