"""Which way a stored image lies. Upright is front or head up, the patient's left on the right."""

from shared.imaging.sources import Turn

_LEAST_AXIAL_COSINE = 0.8


def place_slice(
    cosines: list[float], corner: list[float]
) -> tuple[bool | None, Turn, float | None]:
    """Whether a slice is axial, how to turn it, and how far towards the head it lies."""
    if len(cosines) != 6 or not any(cosines):
        return None, Turn(), corner[2] if len(corner) == 3 else None
    (rx, ry, rz), (cx, cy, cz) = cosines[:3], cosines[3:]
    normal = (ry * cz - rz * cy, rz * cx - rx * cz, rx * cy - ry * cx)
    turn = Turn(False, cy < 0, rx < 0) if abs(rx) >= abs(ry) else Turn(True, ry < 0, cx < 0)
    position = None
    if len(corner) == 3:
        along = sum(a * b for a, b in zip(corner, normal, strict=True))
        position = round(along if normal[2] > 0 else -along, 3)
    return abs(normal[2]) >= _LEAST_AXIAL_COSINE, turn, position


def turn_radiograph(orientation: str) -> Turn | None:
    """Take Patient Orientation: the directions along a row and down a column, if it has them."""
    match [part[:1] for part in orientation.upper().split("\\")]:
        case ["L" | "R" as along, "F" | "H" as down]:
            return Turn(False, down == "H", along == "R")
        case ["F" | "H" as along, "L" | "R" as down]:
            return Turn(True, along == "H", down == "R")
    return None
